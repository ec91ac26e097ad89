"""Group nodes into kernels, so that few values pass through memory.

A group is one loop nest over one shape. It holds element-wise operations, reductions with the
arithmetic that feeds them, and at most one matrix product, whose tiles the rest then finishes.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from lamella.engines.native.plan.costs import COSTS
from lamella.engines.native.plan.lower import is_blockwise, is_row_major
from lamella.ir.graph import Node, count_uses
from lamella.ir.shapes import fixed_size, row_axis
from lamella.ops.names import Op
from lamella.ops.reference import ELEMENTWISE

VIEWS = {Op.TRANSPOSE, Op.RESHAPE, Op.BROADCAST, Op.SLICE, Op.CONCATENATE, Op.TAKE}
REDUCTIONS = {Op.SUM, Op.MAX}
_POINTWISE = {*ELEMENTWISE, Op.COPY, Op.COMMIT}
_UNFUSED = {Op.LOAD, Op.PACK, Op.PAIR, Op.EXPORT, Op.SCATTER_ADD}
_MOST_REPEATED = 6  # operations worth doing again, to save storing a large value
_DEEPEST = 40  # expressions are emitted by recursion


@dataclass(frozen=True)
class _Read:
    reader: Node
    source: Node
    aligned: bool  # element i of the reader needs only element i of the source


@dataclass(eq=False)
class Group:
    nodes: list[Node]  # the first has the group's shape
    reads: list[_Read] = field(default_factory=list)
    needs: set["Group"] = field(default_factory=set)  # groups that must finish first
    stored: list[Node] = field(default_factory=list)

    @property
    def inputs(self) -> set[Node]:
        return {read.source for read in self.reads} - set(self.nodes)

    def having(self, op: Op) -> list[Node]:
        return [node for node in self.nodes if node.op == op]


class Fusion:
    """`groups` in an order that can run, and the `inline` nodes that each reader computes for itself."""

    def __init__(self, roots: list[Node]) -> None:
        self.uses = count_uses(roots)
        self.inline = _inline_nodes(list(self.uses))
        self._home: dict[Node, Group] = {}
        self._inside: dict[Node, Node | None] = {}  # the reduction whose loop a node is computed in
        groups = self._absorb()
        self._link(groups)
        for group in list(groups):
            for earlier in sorted(group.needs, key=lambda g: -g.nodes[0].serial):
                if self._can_merge(earlier, group):
                    self._merge(earlier, group, groups)
        self.groups = _in_running_order(groups)
        wanted = {node for group in groups for node in group.inputs}
        for group in groups:
            group.stored = [node for node in group.nodes if node in wanted or node.op == Op.COMMIT]

    def _reads(self, reader: Node) -> Iterator[_Read]:
        waiting = [(reader, reader.op in _POINTWISE | REDUCTIONS)]
        seen = set(waiting)
        for node, aligned in waiting:
            for arg in node.args:
                same = aligned and (node.op in REDUCTIONS or arg.shape == node.shape)
                if arg not in self.inline:
                    yield _Read(reader, arg, same)
                elif (entry := (arg, same and arg.op in _POINTWISE)) not in seen:
                    seen.add(entry)
                    waiting.append(entry)

    def _loop_of(self, read: _Read) -> Node | None:
        return read.reader if read.reader.op in REDUCTIONS else self._inside[read.reader]

    def _absorb(self) -> list[Group]:
        """From the results backwards: a node joins its readers if they all sit in one loop."""
        groups: list[Group] = []
        readers: dict[Node, list[_Read]] = defaultdict(list)
        depth: dict[Node, int] = {}
        for node in reversed(self.uses):
            if node in self.inline or node.op == Op.STATE:
                continue
            reads = readers[node]
            places = {(self._home[read.reader], self._loop_of(read)) for read in reads}
            depth[node] = 1 + max((depth[read.reader] for read in reads), default=0)
            fits = all(read.aligned and read.reader.op != Op.COMMIT for read in reads)
            if fits and len(places) == 1 and depth[node] < _DEEPEST and _can_join(node, *min(places)):
                group, loop = places.pop()
                group.nodes.append(node)
            else:
                group = Group([node])
                loop = None
                depth[node] = 0
                groups.append(group)
            self._home[node] = group
            self._inside[node] = loop
            for read in self._reads(node):
                group.reads.append(read)
                readers[read.source].append(read)
        return groups[::-1]

    def _link(self, groups: list[Group]) -> None:
        state_readers = defaultdict(set)
        for group in groups:
            for node in group.inputs:
                if node.op == Op.STATE:
                    state_readers[node.attrs["name"]].add(group)
                elif node in self._home:
                    group.needs.add(self._home[node])
        for group in groups:  # a state is overwritten only after its last reader
            for node in group.having(Op.COMMIT):
                group.needs |= state_readers[node.attrs["name"]] - {group}

    def _can_merge(self, earlier: Group, later: Group) -> bool:
        nodes = earlier.nodes + later.nodes
        if earlier.nodes[0].shape != later.nodes[0].shape or any(map(_stands_alone, nodes)):
            return False
        if earlier.having(Op.PRODUCT) and later.having(Op.PRODUCT):
            return False
        replaced = {node.attrs["name"] for node in nodes if node.op == Op.COMMIT}
        shared = [read for read in later.reads if self._home.get(read.source) is earlier] + [
            read
            for read in earlier.reads + later.reads
            if read.source.op == Op.STATE and read.source.attrs["name"] in replaced
        ]
        in_step = all(read.aligned and self._loop_of(read) is None for read in shared)
        return in_step and earlier not in _ancestors(later.needs - {earlier})

    def _merge(self, earlier: Group, later: Group, groups: list[Group]) -> None:
        later.nodes = earlier.nodes + later.nodes
        later.reads += earlier.reads
        later.needs = (later.needs | earlier.needs) - {earlier}
        self._home.update(dict.fromkeys(earlier.nodes, later))
        groups.remove(earlier)
        for group in groups:
            if earlier in group.needs:
                group.needs = (group.needs - {earlier}) | {later}


def _stands_alone(node: Node) -> bool:
    return node.op in _UNFUSED or is_blockwise(node) or is_row_major(node)


def _can_join(node: Node, group: Group, loop: Node | None) -> bool:
    if _stands_alone(node):
        return False
    if node.op == Op.PRODUCT:
        return loop is None and not group.having(Op.PRODUCT)
    return loop is None or node.op not in REDUCTIONS


def _inline_nodes(nodes: list[Node]) -> set[Node]:
    """Numbers, views, and cheap arithmetic that is larger than everything it reads."""
    in_memory = {arg for node in nodes if node.op in (Op.PRODUCT, Op.PACK, Op.PAIR, Op.COMMIT) for arg in node.args}
    cost: dict[Node, int] = {}
    largest: dict[Node, int] = {}  # the largest stored value that a node reads
    for node in nodes:
        size = fixed_size(node.shape) * (1 if row_axis(node.shape) is None else 2**32)
        work = COSTS.get(node.op, node.op in ELEMENTWISE) + sum(cost.get(arg, 0) for arg in node.args)
        source = max((largest[arg] for arg in node.args), default=0)
        grows = node.op in ELEMENTWISE and work <= _MOST_REPEATED and size > source
        if (node.op in VIEWS or node.op in (Op.CONSTANT, Op.COLUMN) or grows) and node not in in_memory:
            cost[node] = work
            largest[node] = source
        else:
            largest[node] = size
    return {*cost, *(node for node in nodes if node.op == Op.RELOAD)}


def _ancestors(groups: set[Group]) -> set[Group]:
    found = set(groups)
    waiting = list(groups)
    for group in waiting:
        waiting += group.needs - found
        found |= group.needs
    return found


def _in_running_order(groups: list[Group]) -> list[Group]:
    ordered: dict[Group, None] = {}
    for last in groups:
        waiting = [last]
        while waiting:
            missing = [group for group in waiting[-1].needs if group not in ordered]
            if missing:
                waiting.append(min(missing, key=lambda group: group.nodes[0].serial))
            else:
                ordered[waiting.pop()] = None
    return list(ordered)
