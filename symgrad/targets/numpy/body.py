"""The statements of one function's body."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from symgrad.graph.elementwise import add, function_of, is_static, mul
from symgrad.graph.leaves import Variable
from symgrad.graph.node import Node, Size, SizeSpeller
from symgrad.graph.traverse import topological
from symgrad.optimize.graph import HINT, UNSCALED
from symgrad.optimize.schedule import Schedule, Stage
from symgrad.targets.naming import Namer
from symgrad.targets.numpy.calls import AUGMENTED, Calls, takes_out
from symgrad.targets.numpy.memory import Memory
from symgrad.targets.numpy.memory_order import Group, groups
from symgrad.targets.program import Program
from symgrad.targets.spelling import spell, spell_size, tidy

TYPES = {"float": "dtype", "int": "np.intp", "bool": "np.bool_"}


@dataclass(frozen=True)
class Context:
    """What the bodies of one program share."""

    program: Program
    plan: Schedule

    @cached_property
    def namer(self) -> Namer:
        return Namer(self.program, self.plan.names, self.plan.results)

    @cached_property
    def named(self) -> frozenset[Node]:
        """The model's own steps: they keep their names and their statements."""
        names = self.plan.names.items()
        return frozenset(x for x, name in names if name[0] != HINT and not name.endswith(UNSCALED))

    @cached_property
    def groups(self) -> list[Group]:
        return [x for x in groups(topological(self.plan.results), self.plan.axis) if x.is_free]

    @cached_property
    def leaders(self) -> dict[Node, str]:
        """The inputs in rows whose layout may decide their group's, and the variable for that."""
        axis = self.plan.axis
        in_rows = (x for x in self.groups if x.inputs and not any(map(axis.get, x.nodes)))
        return {group.inputs[0]: self.namer.fresh("order") for group in in_rows}

    @cached_property
    def orders(self) -> dict[Node, str]:
        """Code for each array's memory order."""
        orders = {}
        for group in self.groups:
            chosen = self.leaders.get(group.inputs[0]) if group.inputs else None
            for node in group.nodes:
                if node in group.inputs or not isinstance(node.op, Variable):
                    orders[node] = chosen or ('"C"' if self.plan.axis[node] else '"F"')
        return orders

    def size(self, size: Size) -> str:
        return spell_size(size, self.program.rename)

    def conversions(self, used: Sequence[Node]) -> list[str]:
        """Inputs that hold the examples come in the user's type and layout."""
        lines = []
        for node in dict.fromkeys(used):
            is_data = isinstance(node.op, Variable) and node.op.role != "seed"
            if is_data and self.plan.examples in node.shape:
                name, order = self.namer(node), self.orders.get(node)
                option = f", order={order}" if order else ""
                lines.append(f"{name} = np.asarray({name}, {TYPES[node.kind]}{option})")
        return lines


class Body:
    def __init__(
        self,
        context: Context,
        memory: Memory,
        size: SizeSpeller,
        sweep: Stage | None = None,
        known: Mapping[Node, str] | None = None,
    ) -> None:
        """For a `sweep`, `known` are the names that the enclosing function has chosen."""
        self.context, self.memory, self.known = context, memory, known or {}
        self.stores = sweep.stores if sweep else ()
        self.calls = Calls(context.plan.axis, context.orders, size, is_blocked=bool(sweep))
        # A value that is only a stage on the way to another, in one array, goes by that one's name.
        self._goal: dict[Node, Node] = {}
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

    def lines(self, ready: Mapping[Node, list[str]]) -> list[str]:
        """`ready` holds the statements of nodes that are computed elsewhere."""
        memory, bulk = self.memory, self.context.plan.axis
        lines: list[str] = []
        dead: list[str] = []
        for index, node in enumerate(memory.nodes):
            if node in ready:
                lines += ready[node]
            elif node not in memory.inlined:
                if node in bulk and memory.allocates(node) and node not in self.stores:
                    # The new array then gets memory that is still in the cache.
                    names = textwrap.wrap(
                        ", ".join(dict.fromkeys(dead)), 80, break_long_words=False
                    )
                    lines += [f"del {line.rstrip(',')}" for line in names]
                    dead = []
                lines.append(self._statement(node))
            for group in memory.releases.get(index, []):
                dead += [self.name(x) for x in group if x in bulk and memory.allocates(group[0])]
        return lines

    def _code(self, node: Node, out: str = "") -> str:
        return self.calls.code(node, [self.operand(arg) for arg in node.args], out)

    def _statement(self, node: Node) -> str:
        name, host, function = self.name(node), self.memory.host.get(node), function_of(node)
        if node in self.stores:
            if takes_out(node):
                return tidy(self._code(node, name))
            return f"{name}[...] = {tidy(self._code(node))}"
        if host is None:
            return f"{name} = {tidy(self._code(node))}"
        if self.name(host) != name:
            return f"{name} = {tidy(self._code(node, self.name(host)))}"
        if function in AUGMENTED and (host is node.args[0] or function in (add, mul)):
            other = node.args[host is node.args[0]]
            return f"{name} {AUGMENTED[function]} {tidy(self.operand(other))}"
        return tidy(self._code(node, name))
