"""Runs each function by all of its routes, and compares it with one that the equations verified.

A gap is a fault only if nothing explains it. In order of cost, the explanations are plain
rounding, the conditioning of the point, a kink that one rounding crosses, and equations that lose
these digits in this float type, just as written.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from symgrad.checking.comparison.calling import CodeFault, Visit
from symgrad.checking.comparison.directions import Finding, Verdict
from symgrad.checking.comparison.generated import Form, Generated, Order
from symgrad.checking.comparison.ledger import VALUE_ROWS
from symgrad.checking.comparison.sparse import is_refused_as_sparse
from symgrad.checking.points.conditions import FLOAT32_ROUNDING, broken, crosses_a_guard
from symgrad.checking.points.point import Arrays, Point, gaps_between, largest
from symgrad.checking.reference.arithmetic import Array
from symgrad.checking.reference.taping import calls_grad

# Plain rounding, relative to an array's largest entry.
_ROUNDING: dict[type, float] = {np.float64: 1e-11, np.float32: 2e-5}
# How many times the measured effect of one rounding is allowed.
_MARGIN = 30
# Far above float64's rounding, and so small that curvature does not show.
_PROBING_STEP = 2.0**-30
# Enough to leave any kink that rounding could cross.
_NUDGE = 1e-3
# Past this many examples, blocks of two take too long.
_SMALLEST_BLOCKS_UP_TO = 70


@dataclass(frozen=True)
class Function:
    name: str
    # Its results, keyed by their rows in the report.
    run: Callable[[Point], Arrays]
    # Whether the module's settings matter to it, and whether it only wraps a tuned one.
    is_tuned: bool = True
    is_wrapper: bool = False
    # The forms to try, if not the usual ones.
    forms: Sequence[Form] = ()


class Routes:
    """The comparisons at one point. `turn` rotates the forms from one point to the next."""

    def __init__(self, visit: Visit, code: Generated, turn: int) -> None:
        self.visit, self.code, self.point, self.turn = visit, code, visit.point, turn
        self._is_slow = visit.drawer.sizes.is_slow(self.point.sizes)

    def compare(self, anchor: Function, functions: Sequence[Function], truth: Arrays) -> None:
        """`truth` is what `anchor` gives here in float64."""
        if not all(
            np.all(np.isfinite(x) | row.startswith("output ") & (x < 0)) for row, x in truth.items()
        ):
            # Finite differences have judged it, and routes may differ in how far a NaN spreads.
            return
        standard = _Standard(self.visit, anchor, self.point, truth)
        for function in functions:
            for form in function.forms or [*self._forms(function), *self._sparse_forms(function)]:
                if function is not anchor or form != Form():
                    self._compare(function, form, standard)
                if self.visit.ledger.has_fault:
                    return
            if function.is_tuned and not function.is_wrapper and self.turn == 0:
                self._compare_repeated(function, standard)

    def _compare_repeated(self, function: Function, standard: "_Standard") -> None:
        """A module may take a shortcut when calls repeat, and must not keep the earlier values."""
        for form in (Form(), Form(np.float32)):
            with suppress(CodeFault):
                for point in self.visit.drawer.jittered(self.point, _NUDGE):
                    self._run(function, form, point)
            self._compare(function, form, standard)

    def _forms(self, function: Function) -> list[Form]:
        if self._is_slow:
            return self._few_forms(function)
        if self.point.origin in ("edge", "extreme", "start"):
            forms = [Form(np.float32), Form(), Form(block_bytes=1)]
            # Without parameters the data sets the type, so there is nothing to mix.
            if self.point.has_narrow_data and self.visit.params:
                mixed = [Form(is_mixed=True), Form(np.float32, block_bytes=1, is_mixed=True)]
                return [*forms, *mixed] if function.is_tuned else [forms[0], mixed[0]]
            is_wanted = self.point.origin == "start" or not function.is_wrapper
            return (forms if function.is_tuned else forms[:1]) if is_wanted else []
        forms = [Form(), Form(order="F"), Form(np.float32), Form(np.float32, "F")]
        if not function.is_tuned:
            return forms[1:3] if self.turn % 2 else forms[3:]
        forms += self._forced()
        forms += [Form(np.float32, is_mixed=True)] * (self.turn == 0 and bool(self.visit.params))
        return forms[self.turn % 3 :: 3] if function.is_wrapper else forms

    def _sparse_forms(self, function: Function) -> list[Form]:
        """At the first point, and at those with zeros."""
        if not self.code.sparse or (self.turn and self.point.origin != "edge"):
            return []
        in_blocks = itertools.islice(self._forced(), 1, 2 * (function.is_tuned and not self.turn))
        return [replace(form, is_sparse=True) for form in (Form(), *in_blocks)]

    def _few_forms(self, function: Function) -> list[Form]:
        """Each turn of each block takes its time, so long loops run in just a few forms."""
        if function.is_wrapper:
            return []
        if not function.is_tuned:
            return [Form(np.float32)]
        return [Form(), Form(np.float32, "F"), *itertools.islice(self._forced(), 1)]

    def _forced(self) -> Iterator[Form]:
        """Settings for a few blocks, many blocks and the smallest, with and without threads."""
        if not self.code.has("BLOCK_BYTES"):
            return
        sizes, examples = self.point.sizes, self.visit.network.examples
        held = int(8 * self.visit.drawer.sizes.held(sizes))
        count = sizes[examples.name] if examples else 1
        ladder = [held // 3 + 2, held // 50 + 2] + [1] * (count <= _SMALLEST_BLOCKS_UP_TO)
        settings = itertools.product(ladder, (np.float64, np.float32))
        for index, (block_bytes, dtype) in enumerate(settings):
            order: Order = "F" if (self.turn + index // 2 + index) % 2 else "C"
            yield Form(dtype, order, block_bytes, 1 if (self.turn // 2 + index) % 2 else 3)

    def _run(self, function: Function, form: Form, point: Point) -> Arrays:
        with self.code.taking(form):
            return function.run(point)

    def _compare(self, function: Function, form: Form, standard: "_Standard") -> None:
        try:
            result = self._run(function, form, self.point)
        except CodeFault as fault:
            if is_refused_as_sparse(fault) or self._is_out_of_reach(form, fault):
                return
            raise
        rows = standard.missed(result, form.dtype)
        if rows and all(np.all(np.isfinite(result[row])) for row in rows):
            rows = self._persisting(function, form, standard, rows)
        for row in rows:
            truth = standard.truth[row]
            gaps = gaps_between(result[row], truth)
            error = float(np.max(gaps)) / (largest(truth) or largest(result[row]) or 1)
            lost = self.visit.lost_digits(form.dtype, row)
            is_outside = error == np.inf and (
                self.visit.probe.is_outside
                or crosses_a_guard(self.visit.network, self.point, form.dtype)
            )
            if min(error, 0.1) > 100 * lost and not is_outside:
                found, right = (np.ravel(x)[np.argmax(gaps)] for x in (result[row], truth))
                note = f"{form.describe(function.name)}: {found:.7g} for {right:.7g}"
                self.visit.ledger.add(row, Finding(Verdict.WRONG, error, note), self.point)

    def _persisting(
        self, function: Function, form: Form, standard: "_Standard", rows: list[str]
    ) -> list[str]:
        """The rows that are also wrong nearby, or that differ from call to call."""
        if standard.missed(self._run(function, form, self.point), form.dtype) != rows:
            return rows
        wrong: set[str] = set()
        # Twice, since a rounding error may be small at one point by chance.
        for _ in range(2):
            on_both_sides = set(rows)
            for point in self.visit.drawer.jittered(self.point, _NUDGE):
                # The nudge may cross an assert's bound.
                with suppress(CodeFault):
                    on_both_sides &= self._missed_at(point, function, form, standard)
            wrong |= on_both_sides
        return [row for row in rows if row in wrong]

    def _missed_at(
        self, point: Point, function: Function, form: Form, standard: "_Standard"
    ) -> set[str]:
        if self.point.has_narrow_data and form.is_mixed:
            # Data that has moved would no longer come in its type.
            point = self.point.moved({name: point.values[name] for name in self.visit.params})
        if seed := self.visit.network.seed:
            # A draw may lie on a kink too, and moves only with the seed.
            point = point.moved({seed.name: np.array(self.visit.rng.integers(2**63))})
        nearby = _Standard(self.visit, standard.anchor, point, standard.anchor.run(point))
        return set(nearby.missed(self._run(function, form, point), form.dtype))

    def _is_out_of_reach(self, form: Form, fault: CodeFault) -> bool:
        """Whether rounding to this type breaks an assert, or makes a matrix singular, say."""
        if broken(self.visit.drawer.required, self.point, FLOAT32_ROUNDING, form.dtype):
            return True
        if crosses_a_guard(self.visit.network, self.point, form.dtype):
            return True
        if fault.is_singular and self.visit.probe.loses_a_step(form.dtype):
            return True
        return self.visit.lost_digits(form.dtype) > 1e-3


class _Standard:
    """The right results at a point, and how far rounding may leave them."""

    def __init__(self, visit: Visit, anchor: Function, point: Point, truth: Arrays) -> None:
        self.visit, self.anchor, self.point, self.truth = visit, anchor, point, truth
        self._scales = {row: largest(value) for row, value in truth.items()}
        self._sensitivities: dict[str, Array] | None = None

    def missed(self, result: Arrays, dtype: type) -> list[str]:
        eps = float(np.finfo(dtype).eps)
        # A gradient that cancels to 0 keeps a rounding of the terms that it shares with others.
        floor = max(4 * eps * max(self._scales.values()), float(np.finfo(dtype).tiny))
        rows = []
        for row, value in result.items():
            allowed = _ROUNDING[dtype] * self._scales[row] + floor
            if np.max(np.abs(value - self.truth[row]), initial=0) <= allowed:
                continue
            gap = np.max(gaps_between(value, self.truth[row]))
            if gap > allowed:
                arguments, operations = (_MARGIN * eps * x for x in self._sensitivity(row))
                # A backward pass may cancel digits that the equations keep; a forward one may not.
                is_backward = not row.startswith(VALUE_ROWS) or calls_grad(self.visit.network.tree)
                if gap > allowed + arguments + operations * is_backward:
                    rows.append(row)
        return rows

    def _sensitivity(self, row: str) -> Array:
        """The errors that one rounding of each argument, and of each operation, make, over eps.

        First differences show the arguments' part. Second differences are the operations' rounding.
        """
        if self._sensitivities is None:
            found = self._sensitivities = dict.fromkeys(self.truth, np.zeros(2))
            for _ in range(3):
                try:
                    points = self.visit.drawer.jittered(self.point, _PROBING_STEP)
                    right, left = map(self.anchor.run, points)
                except CodeFault:
                    continue
                for name, centre in self.truth.items():
                    slope = largest(right[name] - left[name]) / _PROBING_STEP
                    noise = largest(right[name] + left[name] - 2 * centre) / np.finfo(float).eps
                    found[name] = np.maximum(found[name], [slope, noise])
        return self._sensitivities[row]
