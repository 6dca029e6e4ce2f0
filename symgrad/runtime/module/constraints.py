"""The asserts on parameters as constraints for an optimizer."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from symgrad.runtime.arrays import Array, Arrays
from symgrad.runtime.module.arguments import _fitted, _Given
from symgrad.runtime.module.model import _PARAMS
from symgrad.runtime.module.parameters import _views, flatten

_CONSULTED = [0]  # how often an optimizer has evaluated a constraint
_WITH_BOUNDS = (
    "pass bounds=bounds(params) to L-BFGS-B, TNC or SLSQP. trust-constr needs "
    "Bounds(*np.transpose(bounds(params)), keep_feasible=True), "
    "and BFGS and Newton-CG ignore bounds"
)
_WITH_CONSTRAINTS = (
    "pass bounds=bounds(params) and constraints=constraints(params) to SLSQP or trust-constr. "
    "L-BFGS-B ignores constraints, and BFGS and Newton-CG ignore both"
)


class _Margin(NamedTuple):
    """An assert holds where `value` stands in this `relation` to 0."""

    value: Array
    relation: str
    # The parameters' gradients of `sum(weights * value)`, given the weights.
    gradients: Callable[[Array], Arrays]
    is_linear: bool = False


class _Constraint:
    """A margin as a function of the parameters in one vector, in float64."""

    def __init__(self, given: _Given, margin: Callable[[_Given], _Margin]) -> None:
        self.given, self.margin = given, margin

    @np.errstate(all="ignore")
    def at(self, x: Array) -> _Margin:
        given = self.given.replaced(_views(np.asarray(x, np.float64), self.given))
        given.dtype = np.float64
        return self.margin(given)

    @np.errstate(all="ignore")
    def slope(self, margin: _Margin, weights: Array) -> Array:
        found = margin.gradients(weights.reshape(np.shape(margin.value)))
        parts = [found.get(name, np.zeros(self.given[name].shape)) for name in _PARAMS]
        return np.concatenate(parts, axis=None)

    def jacobian(self, x: Array, rows: Any) -> Array:
        margin = self.at(x)
        entries = np.arange(np.size(margin.value))
        return np.reshape([self.slope(margin, 1.0 * (entries == i)) for i in rows], (-1, len(x)))


def _for_scipy(given: _Given, *margins: Callable[[_Given], _Margin]) -> list[Any]:
    from scipy import optimize

    class Curvature(optimize.BFGS):
        """0 while the slope has not changed. SLSQP would warn of any other way to say so."""

        is_curved = False

        def update(self, delta_x: Array, delta_grad: Array) -> None:
            if delta_grad.any():
                self.is_curved = True
                super().update(delta_x, delta_grad)

        def dot(self, p: Array) -> Array:
            return self.is_curved * super().dot(p)

        def get_matrix(self) -> Array:
            return self.is_curved * super().get_matrix()

    x0 = flatten(given).astype(np.float64)
    constraints, equations = [], np.zeros((0, len(x0)))

    def add(constraint: _Constraint) -> None:
        nonlocal equations
        start = constraint.at(x0)
        values = np.ravel(start.value)
        rows = np.flatnonzero(~np.isinf(values))
        jacobian = constraint.jacobian(x0, rows)
        if start.relation == "==":
            new, equations = _independent(jacobian, equations)
            rows, jacobian, low, high = rows[new], jacobian[new], 0.0, 0.0
        else:
            # An optimizer stops a little outside, so it aims a little inside.
            gap = 1e-9 if start.is_linear else 1e-6
            low, high = gap * np.minimum(np.abs(np.nan_to_num(values[rows])), 1), np.inf

        def fun(x: Array) -> Array:
            _CONSULTED[0] += 1
            return np.ravel(constraint.at(x).value)[rows]

        def jac(x: Array) -> Array:
            return jacobian if start.is_linear else constraint.jacobian(x, rows)

        if len(rows):
            constraints.append(optimize.NonlinearConstraint(fun, low, high, jac, Curvature()))

    for margin in margins:
        add(_Constraint(given, margin))
    return constraints


def _independent(jacobian: Array, basis: Array) -> tuple[list[int], Array]:
    """The equations that say something new, as half of `K == K.T` does not, and a wider basis."""
    new = []
    for position, row in enumerate(jacobian):
        rest = row - basis @ row @ basis
        if np.linalg.norm(rest) > 1e-8 * np.linalg.norm(row):
            new.append(position)
            basis = np.vstack([basis, rest / np.linalg.norm(rest)])
    return new, basis


class _Guarded:
    """An objective that refuses a point which breaks an assert, unless constraints are in use.

    An optimizer that takes constraints also tries points outside them, on its way.
    """

    def __init__(self, objective: Any, check: Callable[[_Given], None], advice: str) -> None:
        self.objective, self.check, self.advice = objective, check, advice
        self.x, self.consulted = objective.x.copy(), _CONSULTED[0]

    def __call__(self, x: Array) -> tuple[float, Array]:
        x = _fitted("x", x, self.x.shape, self.x.dtype)
        if np.array_equal(x, self.x):
            self.consulted = _CONSULTED[0]  # another optimizer may be starting
        try:
            with np.errstate(all="ignore"):
                self.check(self.objective.at(x))
        except ValueError as error:
            if self.consulted == _CONSULTED[0]:
                raise ValueError(f"{error}; {self.advice}") from None
            return self.outside(x)
        return self.objective(x)

    def outside(self, x: Array) -> tuple[float, Array]:
        """Where the loss has no value, an infinite one sends the optimizer back."""
        try:
            loss, slope = self.objective(x)
        except ValueError:  # such as a matrix without a Cholesky factor
            loss = math.nan
        if math.isfinite(loss) and np.isfinite(slope).all():
            return loss, slope
        return math.inf, np.zeros(len(x))

    def at(self, x: Array) -> _Given:
        return self.objective.at(x)
