"""Start values that meet asserts between entries or parameters, by Fourier-Motzkin elimination.

The last unknown gets limits in terms of the earlier ones, which must leave it room: that is a new
demand on them. Values are then drawn from the first unknown on, each between its limits.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import islice, product

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.bounds import Bounds
from symgrad.graph.leaves import variable
from symgrad.graph.movement import broadcast
from symgrad.graph.network import Fact
from symgrad.graph.node import Node, Shape
from symgrad.graph.traverse import substitute
from symgrad.language.starts.defaults import Defaults, between, inside
from symgrad.language.starts.demands import (
    as_projection,
    by_increments,
    by_parts,
    parts_of,
    within,
)
from symgrad.language.starts.isolation import Demand, Isolation, Side

# Elimination can square the number of demands at each turn, so it keeps no more than these.
_MOST_DEMANDS = 16
# Differences of differences and parts of parts are followed this deep.
_MOST_CHANGES = 4


class Elimination:
    def __init__(self, defaults: Defaults, settings: Sequence[Fact]) -> None:
        """`settings` tell the consts' signs."""
        self._defaults, self._settings = defaults, settings
        # For each unknown, in the order of drawing, its noise.
        self._noise: dict[Node, Node] = {}
        # The unknowns that are formulas of others.
        self._changed: dict[Node, Node] = {}

    def starts(self, params: Sequence[Node], demands: list[Demand]) -> dict[Node, Node]:
        for param in params:
            demands += within(param, self._defaults.domain(param))
        bounds = self._bounds(demands)
        demands = self._change_variables(params, demands, bounds)
        formulas = self._eliminate(demands) | dict(reversed(self._changed.items()))
        values: dict[Node, Node] = {}
        wanted = set(params)
        for unknown, formula in formulas.items():
            value = broadcast(substitute([formula], values)[formula], unknown.shape)
            values[unknown] = value if unknown in wanted else ew.as_array(value)
        return {param: values[param] for param in params}

    def _bounds(self, demands: Sequence[Demand]) -> Bounds:
        tests = {Side.BELOW: ew.less, Side.ABOVE: ew.greater}
        conditions = [tests[x.side](x.value, x.limit) for x in demands if x.side in tests]
        return Bounds([*self._settings, *(Fact(condition, "") for condition in conditions)])

    def _new(self, shape: Shape) -> Node:
        unknown = variable(f"{len(self._noise) + len(self._changed)}", "param", shape)
        self._noise[unknown] = self._defaults.draw(shape)
        return unknown

    def _change_variables(
        self, params: Sequence[Node], demands: list[Demand], bounds: Bounds
    ) -> list[Demand]:
        self._noise = {param: self._defaults.noise(param) for param in params}
        fresh, plain = list(params), set(params)
        for _ in range(_MOST_CHANGES):
            known = set(self._noise)
            demands = self._change_each([x for x in fresh if x.shape], demands, bounds)
            fresh = [unknown for unknown in self._noise if unknown not in known]
            bounds = self._bounds(demands)
        # A plain parameter adapts to a running sum more easily than the other way round.
        self._noise = dict(sorted(self._noise.items(), key=lambda item: item[0] in plain))
        return demands

    def _change_each(
        self, arrays: Sequence[Node], demands: Sequence[Demand], bounds: Bounds
    ) -> list[Demand]:
        current: dict[Demand, None] = {}
        mentions: dict[Node, list[Demand]] = {array: [] for array in arrays}

        def enter(more: Sequence[Demand]) -> None:
            for demand in more:
                current[demand] = None
                for part in filter(mentions.__contains__, parts_of([demand])):
                    mentions[part].append(demand)

        enter(demands)
        for array in arrays:
            own = [demand for demand in dict.fromkeys(mentions[array]) if demand in current]
            arguments = array, own, bounds(array), self._new
            if change := by_increments(*arguments) or by_parts(*arguments):
                for demand in own:
                    del current[demand]
                enter(change.demands)
                self._changed[array] = change.value
                del self._noise[array]
        return list(current)

    def _eliminate(self, demands: Sequence[Demand]) -> dict[Node, Node]:
        """Each unknown's value, in terms of those before it."""
        bounds, rank = self._bounds(demands), {x: i for i, x in enumerate(self._noise)}
        by_last: dict[Node, dict[Demand, None]] = defaultdict(dict)

        def enter(demand: Demand) -> None:
            unknowns = [part for part in parts_of([demand]) if part in rank]
            if unknowns:
                by_last[max(unknowns, key=rank.__getitem__)][demand] = None

        for demand in demands:
            enter(demand)
        formulas = {}
        for unknown in reversed(self._noise):
            formulas[unknown] = self._formula(unknown, list(by_last[unknown]), bounds, enter)
        return dict(reversed(formulas.items()))

    def _formula(
        self,
        unknown: Node,
        demands: Sequence[Demand],
        bounds: Bounds,
        require: Callable[[Demand], None],
    ) -> Node:
        noise, span = self._noise[unknown], bounds(unknown)
        isolate = Isolation(unknown, inside(span, noise), bounds)
        limits: dict[Side, dict[Node, None]] = {side: {} for side in Side}
        projections = []
        for demand in demands:
            if projection := as_projection(unknown, demand):
                projections.append(projection)
                continue
            for implied in isolate(demand):
                if implied.value is unknown:
                    limits[implied.side][implied.limit] = None
                else:
                    require(implied)
        lows, highs, targets = (list(limits[side]) for side in (Side.ABOVE, Side.BELOW, Side.AT))
        pairs = [*product(lows, targets), *product(targets, highs), *product(lows, highs)]
        for low, high in islice(pairs, _MOST_DEMANDS):
            require(Demand(low, Side.BELOW, high))
        if targets:
            value = targets[0]
        else:
            value = between(noise, _tightest(lows, Side.ABOVE), _tightest(highs, Side.BELOW))
        for projection in projections:
            value = substitute([projection], {unknown: broadcast(value, unknown.shape)})[projection]
        return value


def _tightest(limits: Sequence[Node], side: Side) -> Node | None:
    values = {limit: ew.static_value(limit) for limit in limits}
    numbers = {x: value for x, value in values.items() if value is not None and value.is_number}
    kept = [limit for limit in limits if limit not in numbers]
    if numbers:
        tightest = max(numbers, key=lambda limit: side * numbers[limit])
        kept += [tightest] if numbers[tightest].is_finite else []
    return reduce(fn.maximum if side is Side.ABOVE else fn.minimum, kept) if kept else None
