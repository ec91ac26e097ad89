"""Kernels that move values: from one layout to the other, and out to the caller's arrays."""

from contextlib import ExitStack

from lamella.engines.native.codegen.builder import Code, Value
from lamella.engines.native.codegen.frame import Frame, flatten
from lamella.engines.native.codegen.writers import Writer
from lamella.engines.native.plan import kernels
from lamella.engines.native.plan.einsum import is_grouped
from lamella.engines.native.plan.layout import lane_of


class PackWriter(Writer[kernels.PackKernel]):
    def emit(self, frame: Frame) -> None:
        code = frame.code
        node = self.kernel.node
        source = node.args[0]
        axis = self.kernel.axis or 0
        with ExitStack() as loops:
            group = loops.enter_context(code.loop(0, source.shape[1])) if is_grouped(node) else None
            piece = loops.enter_context(code.loop(frame.first, frame.last))
            position = loops.enter_context(code.loop(*frame.span(self.kernel.shape[axis], frame.panel), code.lanes))
            if group is None:
                corner = (piece * code.lanes, position) if axis else (position, piece * code.lanes)
                read, write = (frame.address(each, corner) for each in (source, node))
                ins, outs = (min(frame.layout(n).shape[0 if lane_of(n) else 1], code.lanes) for n in (source, node))
            else:  # A group's last square reads on into the next lines, which only fill lanes that are not live.
                read = frame.address(source, (position, group, piece * code.lanes))
                write = frame.address(node, (group, position, piece * code.lanes))
                ins = outs = code.lanes
            lines = [code.load(read.at(i * frame.layout(source).width), 1) for i in range(ins)]
            lines += [code.splat(code.constant(0.0))] * (code.lanes - ins)
            for i, line in enumerate(transposed(code, lines)[:outs]):
                code.store(line, write.at(i * frame.layout(node).width))


def transposed(code: Code, lines: list[Value]) -> list[Value]:
    """Interleave within groups of four lanes, then between the groups: each is one cheap shuffle."""
    size = code.lanes

    def shuffled(a: Value, b: Value, picks: list[int]) -> Value:
        # Without the fence, LLVM would search for a long time, and in vain, for shuffles to merge.
        return code.intrinsic("arithmetic.fence", code.shuffle(a, b, picks))

    for start in range(0, size, 4):
        four = lines[start : start + 4]
        for _ in range(2):
            four = [
                shuffled(four[i], four[i + 2], [j // 4 * 4 + half + j % 4 // 2 + j % 2 * size for j in range(size)])
                for i in range(2)
                for half in (0, 2)
            ]
        lines[start : start + 4] = four
    for offset in range(4):
        groups = lines[offset::4]
        for _ in range(len(groups).bit_length() - 1):
            groups = [
                shuffled(groups[i], groups[i + 1], [j // 4 * 8 + odd + j % 4 for j in range(size)])
                for odd in (0, 4)
                for i in range(0, len(groups), 2)
            ]
        lines[offset::4] = groups
    return lines


class ExportWriter(Writer[kernels.ExportKernel]):
    def emit(self, frame: Frame) -> None:
        code = frame.code
        with ExitStack() as loops:
            bounds = [
                (0, size) if isinstance(size, int) else frame.span(size, frame.panel) for size in self.kernel.shape
            ]
            index = tuple(loops.enter_context(code.loop(*pair)) for pair in bounds)
            if self.kernel.has_rows:
                offset = flatten([frame.start + index[0], *index[1:]], [1, *self.kernel.shape[1:]])
            else:
                offset = flatten([frame.step, *index], [1, *self.kernel.shape])
            value = self.expressions(frame).value(self.kernel.node.args[0], index)
            code.store(value, frame.array("out " + self.kernel.node.attrs["name"]).at(offset))
