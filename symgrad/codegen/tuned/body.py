"""The statements of one function's body."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from symgrad.codegen.naming import Namer
from symgrad.codegen.optimize.graph import UNSCALED
from symgrad.codegen.program import Program
from symgrad.codegen.schedule import Schedule, Stage
from symgrad.codegen.spelling import spell, tidy
from symgrad.codegen.tuned.calls import AUGMENTED, Calls
from symgrad.codegen.tuned.memory import Memory
from symgrad.graph.elementwise import add, function_of, is_static, mul
from symgrad.graph.node import Node, SizeSpeller


@dataclass(frozen=True)
class Context:
    """What the bodies of one program share."""

    program: Program
    plan: Schedule
    namer: Namer
    orders: Mapping[Node, str]

    @cached_property
    def named(self) -> frozenset[Node]:
        """The model's own steps: they keep their names and their statements."""
        return frozenset(x for x, name in self.plan.names.items() if not name.endswith(UNSCALED))


class Body:
    def __init__(
        self,
        context: Context,
        memory: Memory,
        known: Mapping[Node, str],
        size: SizeSpeller,
        sweep: Stage | None = None,
    ) -> None:
        """`known` are the names that an enclosing function has chosen."""
        self.context, self.memory, self.known = context, memory, known
        self.stores = sweep.stores if sweep else ()
        self.calls = Calls(
            context.plan.axis,
            context.orders,
            context.program.network.sizes,
            size,
            context.namer.fresh,
            bool(sweep),
        )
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
                if dead and node in bulk and memory.allocates(node) and node not in self.stores:
                    names = textwrap.wrap(
                        ", ".join(dict.fromkeys(dead)), 80, break_long_words=False
                    )
                    lines += [f"del {line.rstrip(',')}" for line in names]
                    dead = []
                known_ones = len(self.calls.ones)
                statement = self._statement(node)
                for length, name in list(self.calls.ones.items())[known_ones:]:
                    lines.append(f"{name} = np.ones({length}, dtype)")
                lines.append(statement)
            for group in memory.releases.get(index, []):
                dead += [self.name(x) for x in group if x in bulk and memory.allocates(group[0])]
        return lines

    def _code(self, node: Node, out: str = "") -> str:
        return self.calls.code(node, [self.operand(arg) for arg in node.args], out)

    def _statement(self, node: Node) -> str:
        name, host, function = self.name(node), self.memory.host.get(node), function_of(node)
        if node in self.stores:
            if self.calls.can_write(node):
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
