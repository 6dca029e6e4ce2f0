"""Which values get a statement, which operand each overwrites, and when memory is given back."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

from symgrad.graph.elementwise import cast, function_of, is_static
from symgrad.graph.indexing import Gather
from symgrad.graph.loops import Result
from symgrad.graph.movement import Broadcast, Reshape, Transpose
from symgrad.graph.node import Node, Shape
from symgrad.optimize.schedule import Run, Stage
from symgrad.targets.numpy.calls import is_ufunc

# The most operations that one statement holds.
LONGEST_EXPRESSION = 5


def is_view(node: Node) -> bool:
    """Whether it may share memory with its first operand."""
    if isinstance(node.op, Gather):
        return not any(index.shape for index in node.args[1:])
    if node.args and is_static(node.args[0]):
        return isinstance(node.op, Broadcast) and node.kind != "float"
    return node.op.is_view or (function_of(node) is cast and node.args[0].kind == "float")


def _is_plain(node: Node) -> bool:
    """Whether it is one expression that would gain nothing from overwriting an operand."""
    return not is_ufunc(node) and not isinstance(node.op, Result)


class Memory:
    """The plan for one function's body. Operands that are not among `nodes` are only read."""

    def __init__(
        self,
        nodes: Sequence[Node],
        operands: Mapping[Node, Sequence[Node]],
        kept: Collection[Node],
        named: Collection[Node],
        placed: Collection[Node] = (),
        given: Collection[Node] = (),
        small: Collection[Node] = (),
        final: Sequence[Node] = (),
        once: Collection[Node] = (),
    ) -> None:
        """`kept` outlive the body, and `named` need a statement.

        `placed` are written into arrays that exist already; `given` are computed elsewhere.
        `small` ones are written as plain expressions, never in place, and are not deleted.
        `final` ones, which nothing reads, are written in the return statement.
        Those of the `kept` that are used only `once` need no statement if nothing here reads them.
        """
        read = {arg for args in operands.values() for arg in args}
        self.unread = [x for x in once if x in operands and x not in read]
        final = [
            *final,
            *(x for x in self.unread if _is_plain(x) and x not in named and x not in placed),
        ]
        nodes = [*(node for node in nodes if node not in final), *final]
        self.nodes, self.operands, self.small = nodes, operands, small
        self.final, self.given = final, given
        self.position = {node: index for index, node in enumerate(nodes)}
        self.readers: dict[Node, list[Node]] = {node: [] for node in nodes}
        # The node whose memory each one is, or is a view of.
        self.base: dict[Node, Node] = {}
        for node in nodes:
            shares = is_view(node) and node not in placed and node not in given
            self.base[node] = self.base.get(node.args[0], node.args[0]) if shares else node
            for arg in operands[node]:
                self.readers.get(arg, []).append(node)
        self._lasting = {self.base.get(node, node) for node in kept}
        # The operand that a node overwrites.
        self.host = self._hosts({*placed, *given, *small, *final})
        loops = [node for node in nodes if isinstance(node.op, Run)]
        looped = [x for loop in loops for x in (loop, *operands[loop], *self.readers[loop])]
        self.inlined = self._inlined({*kept, *named, *looped}) | dict.fromkeys(final, len(nodes))

    def _last_reads(self, position: Mapping[Node, int]) -> dict[Node, int]:
        last: dict[Node, int] = {}
        for node in self.nodes:
            for arg in self.operands[node]:
                if arg in self.base:
                    last[self.base[arg]] = max(position[node], last.get(self.base[arg], 0))
        return last

    def _hosts(self, excluded: Collection[Node]) -> dict[Node, Node]:
        last = self._last_reads(self.position)
        writable: set[Node] = set()
        hosts: dict[Node, Node] = {}
        for node in self.nodes:
            if self.base[node] is node:
                if node not in self._lasting:
                    writable.add(node)
            elif isinstance(node.op, Transpose | Reshape) and node.args[0] in writable:
                writable.add(node)
            if is_ufunc(node) and node not in excluded:
                for arg in node.args:
                    fits = (arg.shape, arg.kind) == (node.shape, node.kind)
                    if fits and arg in writable and last[self.base[arg]] == self.position[node]:
                        hosts.setdefault(node, arg)
        return hosts

    def _inlined(self, named: Collection[Node]) -> dict[Node, int]:
        """The nodes that are written inside another's statement, with that statement's position."""
        hosts = {*self.host, *self.host.values()}
        length: dict[Node, int] = {}
        for node in self.nodes:
            own = 1 + sum(length.get(arg, 0) for arg in self.operands[node])
            is_free = isinstance(node.op, Transpose) and own == 1
            is_single = len(self.readers[node]) == 1 and own < LONGEST_EXPRESSION
            if node not in named and node not in hosts and (is_free or is_single):
                length[node] = 0 if is_free else own
        overwritten = {self.base[host]: self.position[node] for node, host in self.host.items()}
        inlined: dict[Node, int] = {}
        for node in reversed(self.nodes):
            if node in length:
                at = max(inlined.get(x, self.position[x]) for x in self.readers[node])
                bases = (self.base.get(arg, arg) for arg in self.operands[node])
                if all(overwritten.get(base, at) >= at for base in bases):
                    inlined[node] = at
        return inlined

    @cached_property
    def releases(self) -> dict[int, list[list[Node]]]:
        """For the statement at each position: the arrays last read there, each as all its names."""
        # A loop reads and writes until its last result is made.
        loops = (x for x in self.nodes if isinstance(x.op, Run))
        ends = {x: max(map(self.position.__getitem__, self.readers[x])) for x in loops}
        last = self._last_reads({**self.position, **self.inlined, **ends})
        origin: dict[Node, Node] = {}
        names: dict[Node, list[Node]] = {}
        for node in self.nodes:
            source = self.host.get(node) or self.base[node]
            origin[node] = node if source is node else origin.get(source, source)
            if node not in self.inlined and origin[node] in self.position:
                names.setdefault(origin[node], []).append(node)
        releases: dict[int, list[list[Node]]] = {}
        for group in names.values():
            bases = [self.base[node] for node in group]
            if not self._lasting.intersection(bases):
                end = max(last.get(base, 0) for base in bases)
                releases.setdefault(end, []).append(group)
        return releases

    def is_rearranged(self, node: Node) -> bool:
        """Whether it has each entry of its base once."""
        while self.base[node] is not node:
            if not isinstance(node.op, Transpose | Reshape) or node.args[0] not in self.base:
                return False
            node = node.args[0]
        return True

    def allocates(self, node: Node) -> bool:
        return self.base[node] is node and node not in self.host

    def peak(self, counted: Collection[Node]) -> Counter[Shape]:
        """For each shape, the most arrays among `counted` that are alive at once."""
        alive: Counter[Shape] = Counter()
        peak: Counter[Shape] = Counter()
        for index, node in enumerate(self.nodes):
            if node in counted and self.allocates(node):
                peak[node.shape] = max(peak[node.shape], alive[node.shape] + 1)
                alive[node.shape] += node not in self.inlined
            for first, *_ in self.releases.get(index, []):
                if first in counted and self.allocates(first) and first not in self.small:
                    alive[first.shape] -= first not in self.inlined
        return peak


def sums_first(stage: Stage, axis: Mapping[Node, int]) -> dict[Node, Sequence[Node]]:
    """The stage's nodes with their operands, in the order of the code.

    Each sum over the examples follows its last operand, which then can be overwritten sooner.
    """
    place: dict[Node, tuple[int, int]] = {}
    for index, node in enumerate(stage.nodes):
        args = stage.operands(node)
        is_sum = node not in axis and any(arg in axis for arg in args)
        after = max((place[arg][0] for arg in args if arg in place), default=index)
        follows = is_sum or is_view(node) or isinstance(node.op, Result)
        place[node] = (after if follows else index, index)
    return {node: stage.operands(node) for node in sorted(place, key=place.__getitem__)}
