"""Identifiers for the values of an optimized graph, which say what they hold."""

from collections.abc import Mapping

from symgrad.codegen.identifiers import unused
from symgrad.codegen.optimize.graph import UNSCALED
from symgrad.codegen.program import Program
from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.contraction import Contract
from symgrad.graph.indexing import Gather, OneHot, Pick
from symgrad.graph.leaves import Constant, Variable
from symgrad.graph.movement import Broadcast
from symgrad.graph.node import Node
from symgrad.graph.reduction import Reduce
from symgrad.graph.traverse import topological

LONGEST = 24
_INFIXES = {ew.add: "plus", ew.sub: "minus", ew.mul: "times", ew.div: "over"}
_NOUNS = {ew.add: "sum", ew.sub: "gap", ew.mul: "product", ew.div: "ratio"}


class Namer:
    """Call it on a node for an identifier of its own: the model's name, or one like `exp_Z`."""

    def __init__(self, program: Program, names: Mapping[Node, str], results: tuple[Node, ...]):
        self._taken = set(program.reserved)
        self._given: dict[Node, str] = {}
        self._wishes: dict[Node, str] = {}
        # The model's identifiers are reserved, for the first node that asks for each.
        self._unclaimed: set[str] = set()
        order = topological(results)
        for node in order:
            if isinstance(node.op, Variable):
                self._given[node] = self._wishes[node] = program.rename(node.op.name)
            elif node in names:
                stem = names[node].removesuffix(UNSCALED)
                self._wishes[node] = program.rename(stem) + names[node].removeprefix(stem)
                self._unclaimed.add(program.rename(stem))
        self._unclaimed -= set(self._given.values())
        self._taken |= {
            *self._unclaimed,
            *self._given.values(),
            *map(program.rename, program.sizes),
        }
        # The next named value that each one goes into.
        owners = {node: self._wishes.get(node, "result") for node in results}
        for node in reversed(order):
            for arg in node.args:
                owners[arg] = self._wishes.get(arg) or owners[node].removesuffix(UNSCALED)
        for node in order:
            if node not in self._wishes:
                wish = self._described(node)
                fits = wish and len(wish) <= LONGEST
                self._wishes[node] = wish if fits else f"{owners[node]}_{_noun(node)}"

    def __call__(self, node: Node) -> str:
        if node not in self._given:
            wish = self._wishes[node]
            self._given[node] = wish if wish in self._unclaimed else self.fresh(wish)
            self._unclaimed.discard(wish)
        return self._given[node]

    def fresh(self, wish: str) -> str:
        """An identifier like `wish` for something that is not a node."""
        self._taken.add(identifier := unused(wish, self._taken))
        return identifier

    def _described(self, node: Node) -> str:
        """A name made of the operands' names; "" if there is no good one."""
        op, function = node.op, ew.function_of(node)
        if isinstance(op, Broadcast) and ew.is_static(node.args[0]):
            return {0: "zeros", 1: "ones"}.get(ew.static_value(node.args[0]), "")
        parts = [
            self._wishes[arg].removesuffix(UNSCALED) for arg in node.args if not ew.is_static(arg)
        ]
        if isinstance(op, Constant) or not parts:
            return ""
        if function is ew.mul and node.args[0] is node.args[1]:
            return f"{parts[0]}_squared"
        if function in _INFIXES and len(parts) == 2:
            return f"_{_INFIXES[function]}_".join(parts)
        if function is ew.mul or (function is ew.div and ew.is_static(node.args[1])):
            return f"scaled_{parts[0]}"
        if function is ew.div:
            return f"inverse_{parts[0]}"
        if function in _INFIXES:
            is_one = 1 in map(ew.static_value, node.args[:1])
            return f"one_{_INFIXES[function]}_{parts[0]}" if is_one else f"shifted_{parts[0]}"
        if function is ew.cast or (op.is_view and not function):
            return parts[0]
        if function and function.family in ("real", "arithmetic"):
            return f"{function.name}_{parts[0]}"
        if isinstance(op, Gather | Pick):
            return f"{parts[0]}_at_{parts[1]}"
        if isinstance(op, OneHot):
            return f"one_hot_{parts[0]}"
        return f"{parts[0]}_{_noun(node)}" if isinstance(op, Reduce) or node.kind == "bool" else ""


def _noun(node: Node) -> str:
    function = ew.function_of(node)
    if node.kind == "bool":
        return "mask"
    if function is fn.where:
        return "choice"
    if function:
        return _NOUNS.get(function, function.name)
    return "sum" if isinstance(node.op, Contract) else type(node.op).__name__.lower()
