"""What a point must satisfy: the model's asserts, its index ranges and its functions' domains."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from symgrad.checking.points.point import Point, lengths
from symgrad.checking.reference.arithmetic import Arithmetic, Array
from symgrad.checking.reference.elementary import Elementary
from symgrad.checking.reference.functions import FUNCTIONS
from symgrad.graph import elementwise as ew
from symgrad.graph.bounds import Bounds
from symgrad.graph.domains import MARKERS, supports
from symgrad.graph.indexing import InRange
from symgrad.graph.leaves import Variable, unnamed
from symgrad.graph.linalg import Cholesky
from symgrad.graph.loops import Recurrence, stacked_over, turn_of
from symgrad.graph.nesting import without_idle_carries
from symgrad.graph.network import Network
from symgrad.graph.node import Node
from symgrad.graph.reduction import LogSoftmax, LogSumExp, Max, Softmax, reduced
from symgrad.graph.traverse import topological
from symgrad.graph.vectorize import without_needless_loops
from symgrad.targets.evaluate import evaluate

Values = Mapping[Node, Array]
# How nearly an equality must hold at a point that is drawn, in the user's data, and in float32.
ROUNDING, DATA_ROUNDING, FLOAT32_ROUNDING = 2e-15, 1e-12, 1e-5
ORDERS = {ew.greater: 1, ew.greater_equal: 1, ew.less: -1, ew.less_equal: -1}


@dataclass(frozen=True)
class Condition:
    """`distance(values, margin)` is 0 wherever the condition holds with `margin` to spare."""

    node: Node
    distance: Callable[[Values, float], Array]
    text: str = ""

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """Those that it depends on, the last used first."""
        parts = reversed(topological([self.node]))
        return tuple(part.op.name for part in parts if isinstance(part.op, Variable))

    @cached_property
    def is_discrete(self) -> bool:
        """Whether it is an equation for each entry alone, like `Y * (1 - Y) == 0`."""
        parts = topological([self.node])
        entrywise = all(part.op.broadcasts or not part.args for part in parts)
        return entrywise and len(self.variables) == 1 and ew.equal in map(ew.function_of, parts)

    def residual(self, point: Point, margin: float = 0.0) -> Array:
        try:
            values = evaluate([self.node], point.values, point.sizes)
            return np.ravel(self.distance(values, margin)).astype(np.float64)
        except (ValueError, IndexError, ArithmeticError):
            # An index out of range or a singular matrix, on the way to this condition.
            return np.array([np.nan])

    def holds(self, point: Point, rounding: float = ROUNDING) -> bool:
        return bool(np.all(np.abs(self.residual(point)) <= rounding))


def broken(
    conditions: Sequence[Condition],
    point: Point,
    rounding: float = ROUNDING,
    dtype: type = np.float64,
) -> list[Condition]:
    """Those that do not hold, found in one run of the equations."""
    try:
        values = evaluate([x.node for x in conditions], point.values, point.sizes, dtype)
        return [x for x in conditions if not np.all(np.abs(x.distance(values, 0.0)) <= rounding)]
    except (ValueError, IndexError, ArithmeticError):
        return [condition for condition in conditions if not condition.holds(point, rounding)]


def tied(network: Network) -> set[str]:
    """The variables in an asserted equality, which the least change would break."""
    parts = topological(fact.condition for fact in network.facts)
    equalities = [node for node in parts if ew.function_of(node) is ew.equal]
    return {node.op.name for node in topological(equalities) if isinstance(node.op, Variable)}


def required(network: Network) -> list[Condition]:
    """The asserts and the ranges of indices."""
    conditions = [_true(fact.condition, f"assert {fact.text}") for fact in network.facts]
    in_all_turns = _closing(network)
    for node in topological(network.steps):
        if isinstance(node.op, InRange):
            index, limit = in_all_turns(node.args[0]), node.op.limit
            inside = ew.logical_and(ew.greater_equal(index, 0), ew.less(index, limit))
            conditions.append(_true(inside, f"0 <= {node.op.label} < {limit}"))
    return conditions


def domains(network: Network) -> Iterator[Condition]:
    """Enough for every function to be defined. A `where` may make some of them needless."""
    in_all_turns = _closing(network)
    for condition in dict.fromkeys(supports(network.steps)):
        if condition.turns and (function := ew.function_of(condition)) in ORDERS:
            assert function is not None
            condition = function(in_all_turns(ew.sub(*condition.args)), 0)
        yield _true(in_all_turns(condition))
    for node in topological(network.steps):
        function = ew.function_of(node)
        if isinstance(node.op, Cholesky):
            yield _positive_definite(in_all_turns(node.args[0]))
        elif isinstance(node.op, Softmax | LogSoftmax | LogSumExp):
            # A mask must leave something in each row.
            yield _true(ew.greater(in_all_turns(reduced(Max, node.args[0], node.op.axes)), -np.inf))
        elif function is None or ew.is_static(node):
            continue
        elif function.name in FUNCTIONS:
            domain = FUNCTIONS[function.name].domain
            if domain.low > -np.inf:
                # The root of a distance to itself is fine.
                above = ew.greater_equal if _has_value(function, domain.low) else ew.greater
                yield _true(above(in_all_turns(node.args[0]), domain.low))
            if domain.high < np.inf:
                yield _true(ew.less(in_all_turns(node.args[0]), domain.high))
        elif function is ew.power and node.args[1].kind != "int":
            yield _true(ew.greater_equal(in_all_turns(node.args[0]), 0))
        elif function is ew.div and not ew.is_static(node.args[1]):
            yield _true(ew.not_equal(in_all_turns(node.args[1]), 0))


def index_limits(network: Network, sizes: Mapping[str, int]) -> dict[str, int]:
    """For each index input, the length of the shortest axis that it indexes."""
    limits: dict[str, int] = {}
    for node in topological(network.steps):
        if isinstance(node.op, InRange):
            (limit,) = lengths((node.op.limit,), sizes)
            for part in topological(node.args, lambda part: isinstance(part.op, InRange)):
                if isinstance(part.op, Variable):
                    limits[part.op.name] = min(limit, limits.get(part.op.name, limit))
    return limits


def special_values(network: Network) -> dict[str, float]:
    """The number with which the equations compare an input or const, as in `where(Y == 1, ...)`."""
    found = {}
    tests = topological(_guards(network), stop=lambda node: node.kind != "bool")
    # The library's tests for infinite data are no sign that the model has any.
    unusual = {x.args for x in tests if any(arg.static and _is_infinite(arg) for arg in x.args)}
    for node in topological(network.steps):
        if ew.function_of(node) in (ew.equal, ew.not_equal) and node.args not in unusual:
            for side, other in (node.args, node.args[::-1]):
                op, value = unnamed(side).op, ew.static_value(other)
                if isinstance(op, Variable) and op.role != "param" and value is not None:
                    found[op.name] = float(value) if value.is_number else 0.0
    return found


def crosses_a_guard(network: Network, point: Point, dtype: type) -> bool:
    """Whether rounding to this type moves a value over the edge of a density's support."""
    guards = list(map(_closing(network), _guards(network)))
    exact, rounded = (evaluate(guards, point.values, point.sizes, x) for x in (np.float64, dtype))
    return any(np.any(exact[guard] != rounded[guard]) for guard in guards)


def _guards(network: Network) -> list[Node]:
    return [node for node in topological(network.steps) if ew.function_of(node) in MARKERS]


def _is_infinite(number: Node) -> bool:
    return not Bounds()(number).bounded


def _closing(network: Network) -> Callable[[Node], Node]:
    """A function that stacks a value of a loop's body over the turns, and leaves any other."""
    loops = {turn_of(x): x for x in topological(network.steps) if isinstance(x.op, Recurrence)}

    def in_all_turns(node: Node) -> Node:
        if not node.turns:
            return node
        node = stacked_over(loops.values(), node)
        return without_needless_loops(without_idle_carries([node]))[0]

    return in_all_turns


def _has_value(function: ew.Function, x: float) -> bool:
    value = getattr(Elementary(Arithmetic()), function.name)(*[x] * function.arity)
    return bool(np.isfinite(value))


def _true(node: Node, text: str = "") -> Condition:
    return Condition(node, lambda values, margin: _distance(node, values, margin), text)


def _positive_definite(node: Node) -> Condition:
    def distance(values: Values, margin: float) -> Array:
        return np.minimum(np.linalg.eigvalsh(values[node]) - margin - 1e-6, 0)

    return Condition(node, distance)


def _distance(condition: Node, values: Values, margin: float) -> Array:
    condition = unnamed(condition)
    function = ew.function_of(condition)
    if function in (ew.logical_and, ew.logical_or):
        first, second = (_distance(arg, values, margin) for arg in condition.args)
        nearer = np.abs(first) <= np.abs(second)
        return np.where(nearer == (function is ew.logical_or), first, second)
    if function is not ew.equal and function not in ORDERS:
        return np.logical_not(values[condition]) * 1.0
    left, right = (np.asarray(values[arg], np.float64) for arg in condition.args)
    if function is ew.equal:
        return (left - right) / np.maximum(np.maximum(np.abs(left), np.abs(right)).max(), 1)
    if margin:
        return np.minimum(ORDERS[function] * (left - right) - margin, 0)
    return np.logical_not(values[condition]) * 1.0
