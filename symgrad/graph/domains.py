"""The library's guards: for a support, for invalid parameters, and for limits such as 0·log 0.

A guard that the asserts decide never enters the graph. The others are marked, so that a derivation
can leave them out, and the check and the start values can stay where they hold.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.bounds import Bounds
from symgrad.graph.contraction import Contract
from symgrad.graph.interval import Interval
from symgrad.graph.leaves import Step, Table, unnamed
from symgrad.graph.movement import Concatenate, broadcast
from symgrad.graph.network import Fact, Network
from symgrad.graph.node import Node, make
from symgrad.graph.reduction import Cumsum, Extreme, Mean, Softmax, Sum
from symgrad.graph.stopping import stop_gradient
from symgrad.graph.traverse import topological


def _marker(name: str) -> ew.Function:
    """Its operand: the condition under which a `where` takes the textbook's formula."""
    return ew.define(
        name,
        None,
        definition=lambda condition: condition,
        spelling="{0}",
        family="logic",
        has_finite_slope=True,
        textbook=lambda condition: condition,
        cost=1,
    )


ordinary = _marker("ordinary")
# Here the formula's slopes are finite on both sides, so a gradient is merely multiplied by it.
inside = _marker("inside")
MARKERS = (ordinary, inside)
nan_unless = ew.define(
    "nan_unless",
    lambda is_valid, value: value,
    spelling="np.where({0}, {1}, np.nan)",
    arity=2,
    family="select",
    bounds=lambda is_valid, value: value,
    has_finite_slope=True,
    textbook=lambda is_valid, value: value,
    cost=1,
)
epsilon_of = ew.define(
    "epsilon_of",
    None,
    spelling="np.spacing(np.ones_like({0}))",
    bounds=Interval(2.0**-52, 2.0**-23),
    has_finite_slope=True,
    notation=("eps", r"\operatorname{eps}"),
    cost=0,
)
# SymPy would spread a NaN through any formula, so it is an array and no constant.
NAN = make(Table((math.nan,), (), "float"))

_NEUTRAL: dict[ew.Function | None, int] = {ew.add: 0, ew.mul: 1}
_SUMS = (Sum, Mean, Cumsum, Contract)
_REMARK = (
    "The equations hold at ordinary points. The code treats the others apart: those outside a "
    "density's support, invalid parameters, and limits such as 0 log 0."
)
# For each comparison, the signs of left - right at which it holds.
_SIGNS = {
    ew.less: {-1},
    ew.less_equal: {-1, 0},
    ew.equal: {0},
    ew.not_equal: {-1, 1},
    ew.greater_equal: {0, 1},
    ew.greater: {1},
}
_OPPOSITE = {f: g for f in _SIGNS for g in _SIGNS if _SIGNS[f] ^ _SIGNS[g] == {-1, 0, 1}}


class _OpenBounds(Bounds):
    """As in mathematics, where exp is never 0 and a sigmoid never 1.

    Floats do reach those ends, so this holds only as far as the stability rewrites see.
    """

    def __init__(self, facts: Sequence[Fact]) -> None:
        self._closed = Bounds(facts)
        super().__init__(facts)

    def __call__(self, node: Node) -> Interval:
        for part in topological([node], stop=self._known.__contains__):
            span, function = super().__call__(part), ew.function_of(part)
            if not _is_seen_through(part):
                self._known[part] = self._closed(part)
            elif isinstance(part.op, _SUMS):
                self._known[part] = replace(span, high=self._closed(part).high)
            elif function and function.tail != "plain" and span.low == 0:
                is_reached = function.tail in ("grows", "saturates") and function is not fn.exp
                high = math.nextafter(span.high, 0) if function.tail == "decays" else span.high
                self._known[part] = replace(span, high=high, nonzero=span.nonzero or not is_reached)
            elif function is ew.div:
                self._known[part] = span & self._of_share(part.args[0], unnamed(part.args[1]))
        return self._known[node]

    def _of_share(self, share: Node, whole: Node) -> Interval:
        """Of a / (a + b)."""
        terms = whole.args if ew.function_of(whole) is ew.add else ()
        if share not in terms or not all(self._known[term].nonnegative for term in terms):
            return Interval()
        rest = self._known[terms[terms[0] is share]]
        return Interval(0, math.nextafter(1, 0) if rest.positive else 1)


def _is_seen_through(node: Node) -> bool:
    if function := ew.function_of(node):
        return function is not stop_gradient
    return node.op.moves or isinstance(node.op, (Step, Softmax, Concatenate, Extreme, *_SUMS))


class Knowledge:
    """What the asserts so far, and the ranges of functions, tell of a condition."""

    def __init__(self) -> None:
        self._facts: list[Fact] = []
        self._bounds: Bounds | None = None
        self._signs: dict[tuple[Node, ...], set[int]] = {}

    def learn(self, facts: Iterable[Fact]) -> None:
        for fact in facts:
            self._facts.append(fact)
            self._bounds = None
            if (function := ew.function_of(fact.condition)) in _SIGNS:
                left, right = fact.condition.args
                if ew.function_of(left) is ew.mod and _are(left.args[1], 1) and _are(right, 0):
                    left, right = left.args[0], fn.floor(left.args[0])
                self._signs[left, right] = _SIGNS[function]
                self._signs[right, left] = {-sign for sign in _SIGNS[function]}

    def decided(self, condition: Node) -> Node | bool:
        """True, False, or the part of the condition that stays open."""
        found: dict[Node, Node | bool] = {}
        for node in topological([condition], stop=lambda x: not _is_logic(x)):
            function = ew.function_of(node)
            if _is_logic(node):
                found[node] = _combined(node, [found[arg] for arg in node.args])
            elif function in _SIGNS:
                signs, holding = self._possible_signs(*node.args), _SIGNS[function]
                found[node] = signs <= holding or (node if signs & holding else False)
            else:
                found[node] = node
        return found[condition]

    def _possible_signs(self, left: Node, right: Node) -> set[int]:
        if left is right:
            return {0}
        self._bounds = self._bounds or _OpenBounds(self._facts)
        a, b = self._bounds(left), self._bounds(right)
        misses = (_are(right, 0) and a.nonzero) or (_are(left, 0) and b.nonzero)
        meet = a.low <= b.high and b.low <= a.high and not misses
        signs = {
            sign for sign, may in ((-1, a.low < b.high), (0, meet), (1, a.high > b.low)) if may
        }
        return signs & self._signs.get((unnamed(left), unnamed(right)), signs)


def _are(node: Node, number: int) -> bool:
    return bool(ew.static_value(node) == number)


def _is_logic(node: Node) -> bool:
    return ew.function_of(node) in (ew.logical_and, ew.logical_or, ew.logical_not)


def _combined(node: Node, parts: list[Node | bool]) -> Node | bool:
    function = ew.function_of(node)
    assert function is not None
    if function is ew.logical_not:
        return not parts[0] if isinstance(parts[0], bool) else function(parts[0])
    deciding = function is ew.logical_or
    if any(part is deciding for part in parts):
        return deciding
    rest = [part for part in parts if isinstance(part, Node)]
    return function(*rest) if len(rest) == 2 else next(iter(rest), not deciding)


def supports(roots: Iterable[Node]) -> Iterator[Node]:
    """The conditions under which no guard gives NaN or a log-density of -inf."""
    for node in topological(roots):
        if ew.function_of(node) is nan_unless:
            yield from _conjuncts(node.args[0])
        elif is_guarded(node) and node.args[2].static and Bounds()(node.args[2]).high == -math.inf:
            yield from _conjuncts(node.args[0].args[0])


def without_guards(network: Network) -> Network:
    """The model at ordinary points, as a textbook writes it."""
    if not any(
        is_guarded(x) or ew.function_of(x) is nan_unless for x in topological(network.steps)
    ):
        return network
    new: dict[Node, Node] = {}
    for node in topological(network.steps):
        args = [new[arg] for arg in node.args]
        plain = _formula_alone(node, args) or make(node.op, *args)
        new[node] = (
            plain if plain.shape == node.shape else ew.as_array(broadcast(plain, node.shape))
        )
    return replace(network.rebuilt(new), doc=f"{network.doc}\n\n{_REMARK}".strip())


def _formula_alone(node: Node, args: list[Node]) -> Node | None:
    function = ew.function_of(node)
    if function is nan_unless or is_guarded(node):
        return args[1]
    # A guard may be a term or a factor of its own.
    for guard, other in zip(node.args, args[::-1], strict=True) if function in _NEUTRAL else ():
        value = guard.args[1] if is_guarded(guard) else guard
        value = value.args[0] if ew.function_of(value) is ew.cast else value
        if is_guarded(guard) and _are(value, _NEUTRAL[function]):
            return other
    return None


def is_guarded(node: Node) -> bool:
    return ew.function_of(node) is fn.where and ew.function_of(node.args[0]) in MARKERS


def _conjuncts(condition: Node) -> Iterator[Node]:
    """With negations moved into the comparisons, as if no value were NaN."""
    pending = [(condition, True)]
    while pending:
        node, holds = pending.pop()
        function = ew.function_of(node)
        if function is ew.logical_not:
            pending.append((node.args[0], not holds))
        elif function is (ew.logical_and if holds else ew.logical_or):
            pending += [(arg, holds) for arg in reversed(node.args)]
        elif holds:
            yield node
        else:
            yield _OPPOSITE[function](*node.args) if function in _SIGNS else ew.logical_not(node)
