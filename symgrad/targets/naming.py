"""Identifiers for the values of an optimized graph, which say what they hold."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.contraction import Contract
from symgrad.graph.indexing import Gather, InRange, OneHot, Pick
from symgrad.graph.leaves import Variable
from symgrad.graph.loops import Final, LoopVariable, Recurrence, Result, Stacked
from symgrad.graph.movement import Concatenate
from symgrad.graph.node import Node
from symgrad.graph.reduction import Reduce
from symgrad.graph.traverse import topological
from symgrad.optimize.graph import HINT, UNSCALED
from symgrad.optimize.histories import History
from symgrad.targets.program import Program

LONGEST = 20
_INFIXES = {ew.add: "plus", ew.sub: "minus", ew.mul: "times", ew.div: "over"}
_NOUNS = {
    ew.add: "terms",
    ew.sub: "gap",
    ew.mul: "product",
    ew.div: "ratio",
    ew.cast: "factor",
    fn.where: "choice",
}
_OPERATION_NOUNS: dict[type, str] = {
    Contract: "dot",
    Concatenate: "parts",
    Stacked: "all",
    History: "all",
    Final: "last",
}


class Namer:
    """Call it on a node for an identifier of its own: the model's name, or one like `exp_Z`."""

    def __init__(
        self,
        program: Program,
        names: Mapping[Node, str],
        results: tuple[Node, ...],
        wholes: Mapping[Node, Node] | None = None,
    ) -> None:
        """`wholes` are further values to name, each with the node that it is a part of."""
        wholes = wholes or {}
        self._given: dict[Node, str] = {}
        self._wishes: dict[Node, str] = {}
        self._counts: dict[str, int] = {}
        # The model's identifiers are reserved, for the first node that asks for each.
        self._unclaimed: set[str] = set()
        order = topological([*wholes, *results])
        counters = [node.op.turn.counter for node in order if isinstance(node.op, Recurrence)]
        for node in order + counters:
            if isinstance(node.op, LoopVariable):
                self._wishes[node] = program.rename(node.op.name)
                self._unclaimed.add(self._wishes[node])
            elif isinstance(node.op, Variable):
                self._given[node] = self._wishes[node] = program.rename(node.op.name)
            elif isinstance(node.op, Result) and names.get(node) == names.get(node.args[1]):
                continue  # The name is that of one turn's value.
            elif node in names and not names[node].startswith(HINT):
                stem = names[node].removesuffix(UNSCALED)
                self._wishes[node] = program.rename(stem) + names[node].removeprefix(stem)
                self._unclaimed.add(program.rename(stem))
        self._unclaimed -= set(self._given.values())
        self._taken = {*program.reserved, *self._unclaimed, *self._given.values()}
        self._taken.update(map(program.rename, program.sizes))
        for node, wish in zip(results, _result_names(program), strict=True):
            self._wishes.setdefault(node, wish)
        # The next named value that each one goes into.
        self._owners = {node: self._wishes[node] for node in results}
        for node in reversed(order):
            owner = self._wishes.get(node) or self._owners.setdefault(
                node, self._owners.get(wholes.get(node, node), "turn")
            )
            owner = owner.removesuffix(UNSCALED).removesuffix("_values")
            self._owners.update(dict.fromkeys(node.args, owner))
            if isinstance(node.op, Recurrence):
                self._owners |= {
                    x: _stem(self._wishes.get(carry, owner))
                    for carry, x in node.op.updates(node).items()
                }
        for node in order:
            hint = names.get(node, "") if names.get(node, "").startswith(HINT) else ""
            wish = hint.removeprefix(HINT) or self._described(node)
            if node not in self._wishes and 0 < len(wish) <= LONGEST:
                self._wishes[node] = wish

    def __call__(self, node: Node) -> str:
        if node not in self._given:
            wish = self._wish(node)
            self._given[node] = wish if wish in self._unclaimed else self.fresh(wish)
            self._unclaimed.discard(wish)
        return self._given[node]

    def _wish(self, node: Node) -> str:
        return self._wishes.get(node) or f"{self._owners[node]}_{_noun(node)}"

    @contextmanager
    def in_loop(self) -> Iterator[None]:
        """The identifiers that are given meanwhile become free again afterwards."""
        before = dict(self._given), set(self._taken), set(self._unclaimed), dict(self._counts)
        yield
        self._given, self._taken, self._unclaimed, self._counts = before

    def fresh(self, wish: str) -> str:
        """An identifier like `wish` for something that is not a node."""
        identifier = wish
        while identifier in self._taken:
            self._counts[wish] = self._counts.get(wish, 1) + 1
            identifier = f"{wish}_{self._counts[wish]}"
        self._taken.add(identifier)
        return identifier

    def _described(self, node: Node) -> str:
        """A name made of the operands' names; "" if there is no good one."""
        op, function = node.op, ew.function_of(node)
        if isinstance(op, Result):
            return f"{_stem(self._wish(node.args[1]))}_{_noun(node)}"
        operands = [arg for arg in node.args if not ew.is_static(arg)]
        parts = [self._wishes.get(arg, "").removesuffix(UNSCALED) for arg in operands]
        if not parts or not all(parts):
            return ""
        if function in _INFIXES:
            return _arithmetic_name(node, parts)
        if isinstance(op, InRange):
            return f"{parts[0]}_checked"
        if op.is_view:
            return f"{parts[0].removesuffix('_view')}_view"
        if function and function is not ew.cast and function.family in ("real", "arithmetic"):
            return f"{function.name}_{parts[0]}"
        if isinstance(op, Gather | Pick) and len(parts) == 2:
            return f"{parts[0]}_at_{parts[1].removesuffix('_checked')}"
        if isinstance(op, OneHot):
            return f"one_hot_{parts[0].removesuffix('_checked')}"
        return f"{parts[0]}_{_noun(node)}" if isinstance(op, Reduce) or node.kind == "bool" else ""


def _stem(name: str) -> str:
    """`h` for the carry `h_prev`, `dh` for `dh_next`."""
    return name.removesuffix("_prev").removesuffix("_next").removesuffix(UNSCALED)


def _result_names(program: Program) -> list[str]:
    """Such as `hvp_W1`, for results that are not steps of the model."""
    stem, params = (
        program.name.removesuffix("_numpy").rpartition("_")[2],
        program.network.declared("param"),
    )
    if len(params) == len(program.results) > 1:
        return [f"{stem}_{program.rename(item.name)}" for item in params]
    return [f"{stem}_values"] * len(program.results)


def _arithmetic_name(node: Node, parts: list[str]) -> str:
    function, (left, right) = ew.function_of(node), node.args
    assert function is not None
    if function is ew.mul and left is right:
        return f"{parts[0]}_squared"
    if len(parts) == 2:
        return f"_{_INFIXES[function]}_".join(parts)
    if function is ew.div and ew.is_static(left):
        return f"inverse_{parts[0]}"
    if function in (ew.mul, ew.div):
        return f"scaled_{parts[0]}"
    is_one = ew.static_value(left) == 1
    return f"one_{_INFIXES[function]}_{parts[0]}" if is_one else f"shifted_{parts[0]}"


def _noun(node: Node) -> str:
    function = ew.function_of(node)
    if node.kind == "bool":
        return "mask"
    if function:
        return _NOUNS.get(function, function.name)
    return _OPERATION_NOUNS.get(type(node.op), type(node.op).__name__.lower())
