"""Read the caller's rows, in the run's order, as float32."""

from collections.abc import Iterator

from lamella.engines.native.codegen.bfloat16 import pair_neighbours
from lamella.engines.native.codegen.builder import Code, Int, Value
from lamella.engines.native.codegen.frame import Frame
from lamella.engines.native.codegen.microkernels import Microkernel
from lamella.engines.native.codegen.prefetch import CACHE_LINE, Stream
from lamella.engines.native.codegen.transfer import transposed
from lamella.engines.native.codegen.writers import Writer
from lamella.engines.native.plan import kernels
from lamella.engines.native.plan.layout import ceil_div
from lamella.ir.graph import Node
from lamella.ir.trace import ROWS

_LONG_ROW = 512  # bytes; past this, the product that takes the rows does the prefetching
_CACHED_BATCH = 2**20  # bytes
_ROWS_AHEAD = 24


class InputRows:
    """The array behind a `load` node."""

    def __init__(self, frame: Frame, load: Node) -> None:
        self._frame = frame
        self._code = frame.code
        self._load = load
        self._dtype = load.attrs["dtype"]
        self.columns = load.shape[1]
        if self._dtype.kind not in "biuf" or not self._dtype.isnative or self._dtype.char in "eg":
            raise TypeError(f"The native engine cannot read {self._dtype}; convert the data to float32.")
        self._bytes = self.columns * self._dtype.itemsize
        # Prefetch this block's rows of the next step; or, if the cache would not keep them so long, the next block.
        fits = frame.geometry.batch * self._bytes <= _CACHED_BATCH
        self._ahead: Int = frame.job("batch") if fits else frame.geometry.width(ROWS)

    def address(self, row: Int) -> Value:
        """Of a row of this batch, or of one to come."""
        frame = self._frame
        position = frame.code.least(frame.start + row, frame.job("rows") - 1)
        number = frame.code.load(frame.job("order").at(position, "i64"), kind="i64")
        return frame.array("in " + self._load.attrs["name"]).at(number * self._bytes, "i8")

    def read(self, row: Value, column: Int, count: int) -> Value:
        """Exactly `count` elements, so that the last row is never read past its end."""
        code = self._code
        dtype = self._dtype
        scale = self._load.attrs["scale"]
        kind = {"f": "float", "d": "double"}.get(dtype.char, f"i{8 * dtype.itemsize}")
        short = f"<{count} x {kind}>"
        pointer = row.at(column * dtype.itemsize, "i8")
        loaded = code.pinned(kind, [f"load {short}, {pointer}, align 1"]).registers[0]
        picks = f"<{code.lanes} x i32> <{', '.join(f'i32 {min(i, count)}' for i in range(code.lanes))}>"
        value = code.pinned(kind, [f"shufflevector {short} {loaded}, {short} zeroinitializer, {picks}"], True)
        if self._load.attrs.get("remainder"):
            rounded = value.cast("fptrunc", "float").cast("fpext", "double")
            value = code.op("fsub {type} {0}, {1}", value, rounded)
        if kind != "float":
            value = value.cast({"f": "fptrunc", "i": "sitofp"}.get(dtype.kind, "uitofp"), "float")
        return value if scale == 1 else value * scale

    def read_pairs(self, row: Value, column: Int, count: int) -> Value:
        """Up to two vectors of elements, as one vector of words in bfloat16. Zeros follow them."""
        code = self._code
        first = self.read(row, column, min(count, code.lanes))
        if count <= code.lanes:
            return pair_neighbours(first, code.splat(code.constant(0.0)))
        return pair_neighbours(first, self.read(row, column + code.lanes, count - code.lanes))

    def prefetch_start(self, row: Int) -> None:
        """The first bytes of the row that will take this one's place."""
        size = min(self._bytes, _LONG_ROW)
        for offset in sorted({*range(0, size, CACHE_LINE), size - self._dtype.itemsize}):
            self._code.prefetch(self.address(row + self._ahead).at(offset, "i8"), level=2)

    def prefetch_along(self, row: Value, column: Int) -> None:
        if self._bytes > _LONG_ROW:
            self._code.prefetch(row.at(column * self._dtype.itemsize + 3 * CACHE_LINE, "i8"))

    def next_block(self, turn: Int, turns: int, length: int) -> list[Stream]:
        """One turn's share of the rows that this thread takes next."""
        frame = self._frame
        rows = self._frame.geometry.width(ROWS)
        if self._bytes <= _LONG_ROW or turns < rows:
            return []
        each = turns // rows
        size = min(ceil_div(self._bytes, each * length), CACHE_LINE) * length
        row = self.address(frame.panel * rows + self._ahead + frame.code.least(turn // each, rows - 1))
        return [Stream(row.at(turn % each * size, "i8"), size, length, level=2)]

    def copy_panel(self, panel: Int, width: int, micro: Microkernel) -> None:
        """`width` columns of every live row, into the thread's workspace, as the product reads them."""
        code = self._code
        (whole, rest) = divmod(self.columns, width)
        panel = code.constant(panel, "i64") if isinstance(panel, int) else panel
        for count, applies in ((width if whole else 0, panel < whole), (rest, panel >= whole)):
            if count:
                with code.when(applies), code.loop(0, micro.words(self._frame.rows)) as line:
                    rows = [line * micro.depth + number for number in range(micro.depth)]
                    for row in rows:
                        coming = self.address(row + _ROWS_AHEAD).at(panel * width * self._dtype.itemsize, "i8")
                        for offset in range(0, count * self._dtype.itemsize + CACHE_LINE, CACHE_LINE):
                            code.prefetch(coming.at(offset, "i8"))
                    for at in range(0, count, code.lanes):
                        size = min(count - at, code.lanes)
                        values = [self.read(self.address(row), panel * width + at, size) for row in rows]
                        for number in range(1, micro.depth):  # The last word may reach past the live rows.
                            values[number] = code.select(self._frame.rows > rows[number], values[number], 0.0)
                        code.store(micro.interleave(*values), self._frame.workspace().at(line * width).at(at))


class LoadWriter(Writer[kernels.LoadKernel]):
    def emit(self, frame: Frame) -> None:
        code = frame.code
        rows = InputRows(frame, self.kernel.node)
        if not self.kernel.has_rows:  # a single row has its features along the lanes
            for column, count in _runs_of(code, rows.columns, code.lanes):
                code.store(rows.read(rows.address(0), column, count), frame.address(self.kernel.node, (0, column)))
            return
        sources = code.stack(f"[{code.lanes} x ptr]")
        with code.loop(*frame.span(ROWS, frame.panel), code.lanes) as first:
            with code.loop(0, code.lanes) as row:
                code.store(rows.address(first + row), sources.at(row, "ptr"))
                rows.prefetch_start(first + row)
            depth = 2 if "paired" in self.kernel.node.attrs else 1  # columns in a word
            for column, count in _runs_of(code, rows.columns, depth * code.lanes):
                places = [code.load(sources.at(row, "ptr"), kind="ptr", changing=True) for row in range(code.lanes)]
                for place in places:
                    for start in range(0, count - code.lanes + 1, code.lanes):
                        rows.prefetch_along(place, column + start)
                read = rows.read_pairs if depth == 2 else rows.read
                square = transposed(code, [read(place, column, count) for place in places])
                corner = frame.address(self.kernel.node, (first, column))
                for number, line in enumerate(square[: ceil_div(count, depth)]):
                    code.store(line, corner.at(number * self.kernel.width))


def _runs_of(code: Code, columns: int, length: int) -> Iterator[tuple[Int, int]]:
    """A loop over whole runs of columns, then the rest: the first column, and how many."""
    whole, rest = divmod(columns, length)
    if whole:
        with code.loop(0, whole * length, length) as column:
            yield column, length
    if rest:
        yield whole * length, rest
