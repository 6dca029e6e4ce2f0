"""The statements of one function's body."""

import textwrap
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from symgrad.graph.contraction import Contract
from symgrad.graph.elementwise import add, cast, function_of, is_static, mul
from symgrad.graph.indexing import ScatterAdd
from symgrad.graph.node import LostAxis, Node, Size, SizeSpeller, show_shape
from symgrad.graph.reduction import Sum
from symgrad.optimize.schedule import Schedule, Stage
from symgrad.targets.numpy.calls import AUGMENTED, Calls, is_ufunc, takes_out
from symgrad.targets.numpy.context import LONGEST_LINE, Context
from symgrad.targets.numpy.memory import Memory
from symgrad.targets.numpy.workspace import Workspace
from symgrad.targets.spelling import spell, tidy
from symgrad.targets.wrapping import tupled


class Body:
    def __init__(
        self,
        context: Context,
        memory: Memory,
        size: SizeSpeller,
        large: Collection[Node],
        sweep: Stage | None = None,
        known: Mapping[Node, str] | None = None,
        places: Mapping[Node, str] | None = None,
    ) -> None:
        """`large` arrays may lie in a workspace.

        For a `sweep` or a loop, `known` are the names that the enclosing code has chosen.
        `places` has the code for the part of a stack that a value is written into.
        """
        self.context, self.memory, self.known = context, memory, known or {}
        self.large, self.sweep = large, sweep
        self.stores = sweep.stores if sweep else ()
        self.places = places or {}
        self.calls = Calls(context.plan.axis, context.orders, size, context.program.sparse)
        self.workspace = Workspace(memory, large, context.orders)
        # A value that is only a stage on the way to another, in one array, goes by that one's name.
        self._goal: dict[Node, Node] = {}
        # So does a gradient's sum that is scaled on the way out.
        for node in memory.final:
            sums = [x for x in node.args if x in memory.given and memory.readers[x] == [node]]
            is_gradient = node is not context.plan.results[0]
            if (
                is_gradient
                and sums
                and sums[0] not in context.named
                and sums[0].shape == node.shape
            ):
                self._goal[sums[0]] = node
        for node in reversed(memory.nodes):
            host = memory.host.get(node)
            if host and host not in context.named and set(memory.readers[host]) == {node}:
                self._goal[host] = self._goal.get(node, node)

    def name(self, node: Node) -> str:
        goal = self._goal.get(node, node)
        return self.known.get(goal) or self.context.namer(goal)

    def operand(self, node: Node) -> str:
        if is_static(node):
            return f"({spell(node, {}, self.context.program.rename)})"
        return f"({self._code(node)})" if node in self.memory.inlined else self.name(node)

    def lines(self, ready: Mapping[Node, Iterable[str]]) -> list[str]:
        """`ready` holds the statements of nodes that are computed elsewhere."""
        memory, in_workspace = self.memory, self.workspace.replaced

        def is_own(node: Node) -> bool:
            """Whether it is a large array that NumPy allocates."""
            return node in self.large and memory.allocates(node) and node not in in_workspace

        lines: list[str] = []
        dead: list[str] = []
        for index, node in enumerate(memory.nodes):
            if node in ready:
                lines += ready[node]
            elif node not in memory.inlined:
                if is_own(node) and node not in self.stores:
                    # The new array then gets memory that is still in the cache.
                    names = ", ".join(dict.fromkeys(dead))
                    rows = textwrap.wrap(names, LONGEST_LINE, break_long_words=False)
                    lines += [f"del {row.rstrip(',')}" for row in rows]
                    dead = []
                lines.append(self._statement(node))
            for group in memory.releases.get(index, []):
                dead += map(self.name, group) if is_own(group[0]) else []
        return lines

    def _operands(self, node: Node) -> list[str]:
        """Beside an array of floats, NumPy converts a condition by itself."""
        args = list(node.args)
        if is_ufunc(node) and len(args) == 2:
            for index, arg in enumerate(node.args):
                other = args[1 - index]
                is_mask = function_of(arg) is cast and arg.args[0].kind == "bool"
                if is_mask and arg in self.memory.inlined and other.kind == "float" and other.shape:
                    args[index] = arg.args[0]
        return list(map(self.operand, args))

    def _code(self, node: Node, out: str = "") -> str:
        operands = self._operands(node)
        axes = [] if self.sweep or out else _summed_examples(node, self.context.plan)
        if not axes:
            return self.calls.code(node, operands, out)
        if isinstance(node.op, Sum):
            total = self.calls.reduction(node, node.op, operands[0], "dtype=np.float64")
            return f"{total}.astype(dtype)"
        parts = self.context.part_names[: len(axes)]
        calls = replace(self.calls, size=self.context.size_in_part(f"{parts[0]}.shape[{axes[0]}]"))
        total = f"lambda {', '.join(parts)}: {calls.code(node, parts)}"
        return f"_in_runs({total}, {tupled(operands)}, {tupled(map(str, axes))}, dtype)"

    def place(self, node: Node) -> str:
        """The part of a stack or of the workspace that `node` is written into, if any."""
        if node not in self.workspace.replaced:
            return self.places.get(node, "")
        if previous := self.workspace.replaced[node]:
            return self.name(previous)
        shape = show_shape(node.shape, self.calls.size)
        return f"{self.context.empty}({shape}, dtype{self.calls.order_option(node)})"

    def _statement(self, node: Node) -> str:
        name, host, function = self.name(node), self.memory.host.get(node), function_of(node)
        if node in self.stores:
            if takes_out(node):
                return tidy(self._code(node, name))
            return f"{name}[...] = {tidy(self._code(node))}"
        if place := self.place(node):
            return f"{name} = " * (node not in self.memory.unread) + tidy(self._code(node, place))
        if host is None:
            return f"{name} = {tidy(self._code(node))}"
        if self.name(host) != name:
            return f"{name} = {tidy(self._code(node, self.name(host)))}"
        if function in AUGMENTED and (host is node.args[0] or function in (add, mul)):
            other = self._operands(node)[host is node.args[0]]
            return f"{name} {AUGMENTED[function]} {tidy(other)}"
        return tidy(self._code(node, name))


def _summed_examples(node: Node, plan: Schedule) -> list[int]:
    """If it adds up one example after another, the examples' axis in each operand."""
    # NumPy adds up a whole array in pairs, which is accurate.
    is_serial = isinstance(node.op, Sum | Contract | ScatterAdd) and bool(node.shape)
    if not is_serial or node.kind != "float" or len(node.args) > 2:
        return []

    def with_examples(x: Node) -> list[Size]:
        return [size for size in x.shape if plan.examples in size.free_symbols]

    if with_examples(node) or any(with_examples(arg) != [plan.examples] for arg in node.args):
        return []
    axes = [arg.shape.index(plan.examples) for arg in node.args]
    arrivals = {node.op.result_axis(node, index, axis) for index, axis in enumerate(axes)}
    return axes if arrivals == {LostAxis.SUMMED} else []
