"""Chooses each start value: the default for the parameter's use, unless that breaks an assert."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.bounds import Bounds
from symgrad.graph.contraction import Contract
from symgrad.graph.leaves import Random, Variable
from symgrad.graph.movement import broadcast
from symgrad.graph.network import Declaration, Fact
from symgrad.graph.node import Node, count
from symgrad.graph.reduction import Min, Softmax, Sum, reduced
from symgrad.graph.traverse import substitute, topological
from symgrad.language.context import Context
from symgrad.language.starts.defaults import Defaults, simplex_of
from symgrad.language.starts.demands import SIDES, comparisons, demand_of, parts_of, with_values
from symgrad.language.starts.elimination import Elimination
from symgrad.language.starts.isolation import Side
from symgrad.language.starts.supports import implied_facts

# One normal draw in 500 million lies further out.
_WIDEST_DRAW = 6


def chosen_starts(
    context: Context,
    declarations: Sequence[Declaration],
    steps: Sequence[Node],
    facts: Sequence[Fact],
) -> dict[Node, Node]:
    """For each parameter that declares none. What they still break, `init_params` reports."""
    params = [item for item in declarations if item.role == "param"]
    facts = [*facts, *implied_facts(steps, facts)]
    defaults = Defaults(context, steps, facts)
    starts = {item.node: defaults.start(item.node) for item in params if item.start is None}
    declared = {item.node: broadcast(item.start, item.shape) for item in params if item.start}
    tests = {
        test: unknowns
        for fact in facts
        for test in comparisons(fact.condition)
        if (unknowns := _unknowns_in(context, test, starts))
    }
    if not tests:
        return starts
    signs = _signs_of_consts(declarations)
    values = declared | {param: broadcast(start, param.shape) for param, start in starts.items()}
    at_defaults = substitute(tests, values)
    bounds = Bounds([*facts, *_ranges_of_draws(values.values())])
    broken = {x: None for x in tests if not _holds(at_defaults[x], bounds)}
    place = {param: i for i, param in enumerate(starts)}
    for group in _linked(broken, tests):
        linked = {param for test in group for param in tests[test]}
        demands = with_values(map(demand_of, group), declared)
        unknowns = sorted(linked, key=place.__getitem__)
        settings = [signs[part] for part in parts_of(demands) if part in signs]
        solved = Elimination(defaults, settings).starts(unknowns, demands)
        open_tests = [test for test in group if test in broken]
        if all(map(_hangs_on_sizes, open_tests)):
            entries = (reduced(Min, ew.cast(at_defaults[test])) for test in open_tests)
            is_met = reduce(fn.minimum, entries)
            solved = {x: fn.where(is_met, starts[x], start) for x, start in solved.items()}
        starts |= solved
    return starts


def _unknowns_in(context: Context, test: Node, starts: Mapping[Node, Node]) -> list[Node]:
    """None if the test needs data, or a size that `init_params` is not told."""
    parts = topological([test])
    for part in parts:
        if isinstance(part.op, Variable) and part.op.role in ("input", "index"):
            return []
        value = ew.static_value(part) if not part.args else None
        sizes = (count(part.shape) if value is None else value).free_symbols
        if not all(size in context.param_sizes or context.sizes[size.name] for size in sizes):
            return []
    return [part for part in parts if part in starts]


def _signs_of_consts(declarations: Sequence[Declaration]) -> dict[Node, Fact]:
    """A const is taken to keep the sign of its default."""
    spans = {x.node: Bounds()(x.start) for x in declarations if x.role == "const" and x.start}
    return {
        const: Fact((ew.greater if span.positive else ew.less)(const, 0), "")
        for const, span in spans.items()
        if span.avoids_zero
    }


def _ranges_of_draws(starts: Iterable[Node]) -> Iterator[Fact]:
    for node in topological(starts):
        if isinstance(node.op, Random):
            yield Fact(ew.greater(node, -_WIDEST_DRAW), "")
            yield Fact(ew.less(node, _WIDEST_DRAW), "")


def _holds(at_defaults: Node, bounds: Bounds) -> bool:
    """For all draws. A value that varies is taken never to land exactly on a limit."""
    if simplex := simplex_of(at_defaults):
        return simplex[0].op == Softmax(simplex[1])
    function, gap = ew.function_of(at_defaults), bounds(ew.sub(*at_defaults.args))
    if gap.low == gap.high == 0:
        return function in (ew.equal, ew.less_equal, ew.greater_equal)
    if function is ew.not_equal or function is None:
        return True
    side = SIDES[function]
    return side is not Side.AT and (gap.low >= 0 if side is Side.ABOVE else gap.high <= 0)


def _hangs_on_sizes(test: Node) -> bool:
    """A limit on a sum may hold of the defaults anyway, which shows once the sizes are known."""
    is_sum = any(isinstance(part.op, Sum | Contract) for part in topological([test]))
    return is_sum and ew.function_of(test) is not ew.equal


def _linked(broken: Iterable[Node], tests: Mapping[Node, list[Node]]) -> Iterator[dict[Node, None]]:
    """Each broken test, with all that share a parameter with it, directly or not."""
    by_param = defaultdict(list)
    for test, params in tests.items():
        for param in params:
            by_param[param].append(test)
    place = {test: i for i, test in enumerate(tests)}
    for first in broken:
        group, waiting = set(), [first]
        while waiting:
            for param in tests[waiting.pop()]:
                waiting += by_param[param]
                group.update(by_param.pop(param))
        if group:
            yield dict.fromkeys(sorted(group, key=place.__getitem__))
