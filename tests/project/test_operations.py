"""Walks the records of all operations through every pass, target and format."""

import importlib
import pkgutil
from pathlib import Path

import numpy as np
import pytest
import sympy
from support import TARGET, both_routes, compiled

import symgrad
import symgrad.graph
from symgrad.calculus.derive import derive
from symgrad.graph.densities import DensityOfNumbers, DensityOfVectors
from symgrad.graph.derivatives import Distinct, Grad
from symgrad.graph.elementwise import FUNCTIONS
from symgrad.graph.interval import Interval
from symgrad.graph.leaves import Random, variable
from symgrad.graph.matrix_functions import CofactorsSlope
from symgrad.graph.node import Op
from symgrad.graph.sparsity import Unplaced
from symgrad.graph.traverse import topological
from symgrad.targets.evaluate import evaluate

EXTRAS = "hvp,hessian,hessian-diag,jacobian,per-example"
FORMATS = ["text", "latex", "markdown", "html"]
CALLED = [function for function in FUNCTIONS if function.called]
COMPUTED = [f for f in FUNCTIONS if f.general_order is None and f.name != "polygamma"]
POINTS = [-30, -2.5, -1, -0.6, 0, 0.3, 1, 1.7, 30]

STRUCTURES = {
    "products": "A: output = tanh(X @ W).T\nJ: loss = mean(A**2) + trace(W @ W) + norm(W)",
    "reductions": """
Z = X @ W
A: output = softmax(Z, axis=1) + max(Z, axis=1, keepdims=True) * min(Z, axis=1)[:, None]
J: loss = sum(A * cumsum(Z, axis=1)) + sum(logsumexp(Z, axis=1))""",
    "indices": """
A: output = log_softmax(W[y] * X, axis=1)
J: loss = -mean(A[arange(m), y]) + sum(W[[0, 1]] * arange(n))""",
    "rearranging": """
Z = roll(X @ W, 1, axis=1)
A: output = concatenate([Z[:, 1:], ones((m, 1)), Z], axis=1)
J: loss = sum(sin(A).reshape(m, 2, n) * W[0])""",
    "matrices": """
K = W[:3] @ W[:3].T + eye(3)
A: output = X[:, :3] @ inv(cholesky(K))
J: loss = sum(A * solve(K, X[:, :3].T).T) + logdet(K)""",
    "loops": """
h = zeros((m, n))
total = 0
states = []
for t in range(n):
    h = tanh(h @ W + X[:, t][:, None])
    states.append(h)
    total += t * mean(h**2)
A: output = stack(states, axis=1)
J: loss = total + mean(h) + mean(A**2)""",
    "windows": """
Z = conv1d(X[:, None], W[:, None, :2], padding=1)
A: output = max_pool1d(Z, 2)
J: loss = mean(A**2) + mean(avg_pool1d(Z, 2) ** 3)""",
    "running sums": "A: output = log(cumsum(exp(X @ W), axis=1))\nJ: loss = mean(A**2)",
}
# Each subject may add a model in a file, which follows HEAD unless it has its own parameters.
FILES = sorted((Path(__file__).parent / "structures").glob("*.sg"))
STRUCTURES |= {file.stem: file.read_text(encoding="utf-8") for file in FILES}
HEAD = "X: input[m, n]\ny: index[m]\nW: param[n, n]\n"


def declared(text):
    return text if ": param" in text else HEAD + text


def call(function, *operands):
    return f"{function.called.split()[0]}({', '.join(operands[: function.arity])})"


def on_grid(function, build=None):
    """The operands at every combination of the points, and the values there."""
    nodes = [variable(name, "input", (sympy.Integer(2),)) for name in "abc"[: function.arity]]
    grids = [grid.ravel() for grid in np.meshgrid(*[np.array(POINTS, float)] * function.arity)]
    root = (build or function)(*nodes)
    return grids, evaluate([root], dict(zip("abc", grids, strict=False)), {})[root]


def goes_through_everything(text):
    model = symgrad.parse(text)
    report = model.check(target=TARGET, extras=EXTRAS)
    assert report.passed, report
    if TARGET != "numpy":
        return  # A printout is the same for every target.
    document = model.derivation(extras="hessian")
    for format in FORMATS:
        assert document.render(format)
    assert model.graph("dot")


@pytest.mark.parametrize("start", range(0, len(CALLED), 4))
@pytest.mark.costly
def test_each_function_goes_through_every_pass_and_format(start):
    group = dict(enumerate(CALLED[start : start + 4]))
    declared = "".join(f"x{i}: input[m]\nw{i}: param\n" for i in group)
    terms = " + ".join(f"w{i} * x{i} + {call(f, f'w{i} * x{i}', 'v')}" for i, f in group.items())
    goes_through_everything(f"{declared}v: param\nA: output = {terms} + v\nJ: loss = mean(A**2)")


@pytest.mark.parametrize("name", STRUCTURES)
@pytest.mark.costly
def test_each_structural_operation_goes_through_every_pass_and_format(name):
    goes_through_everything(declared(STRUCTURES[name]))


def test_no_structural_operation_is_left_out():
    for module in pkgutil.iter_modules(symgrad.graph.__path__):
        importlib.import_module(f"symgrad.graph.{module.name}")
    kinds = [Op]
    for kind in kinds:
        kinds += [
            sub for sub in kind.__subclasses__() if sub.__module__.startswith("symgrad.graph")
        ]
    met = {Random, Grad, Distinct}  # in start values, or gone once `grad` is written out
    met |= {CofactorsSlope, Unplaced}  # only in a Hessian, or in a sparse Jacobian
    met |= {DensityOfNumbers, DensityOfVectors}  # only printed; the code has their formulas
    for text in STRUCTURES.values():
        record = derive(symgrad.parse(declared(text)).network)
        roots = [*(step.computed for step in record.forward), *record.gradients.values()]
        met |= {type(node.op) for node in topological(roots)}
    kinds = [kind for kind in kinds if not kind.__name__.startswith("_")]  # one function's markers
    assert [kind for kind in kinds if not any(issubclass(own, kind) for own in met)] == []


@pytest.mark.parametrize("function", COMPUTED, ids=repr)
def test_a_record_tells_the_truth_about_its_values(function):
    grids, values = on_grid(function)
    if function.family in ("real", "arithmetic") and function.bounds is not None:
        for *operands, value in zip(*grids, values, strict=True):
            bounds = function.bounds
            ranges = [Interval(operand, operand) for operand in map(float, operands)]
            bounds = bounds if isinstance(bounds, Interval) else bounds(*ranges)
            slack = 1e-12 * abs(value)
            assert not np.isfinite(value) or bounds.low - slack <= value <= bounds.high + slack
    if function.arity == 1:
        inside = (function.domain.low < grids[0]) & (grids[0] < function.domain.high)
        # Far out, a value may overflow, as erfcx(-30) does.
        assert np.isfinite(values[inside & (np.abs(grids[0]) < 30)]).all()
        assert not np.isnan(values[inside]).any()
    moderate = np.all(np.abs(grids) < 3, axis=0) & np.isfinite(values)
    if function.textbook and function.called:
        plain = on_grid(function, function.textbook)[1]
        domain = function.domain
        moderate &= np.all([(domain.low <= x) & (x <= domain.high) for x in grids], axis=0)
        np.testing.assert_allclose(values[moderate], plain[moderate], atol=1e-12)
    if function.in_exp:
        np.testing.assert_allclose(values, function.in_exp(np.exp(grids[0])), atol=1e-12)


@pytest.mark.parametrize("function", [f for f in CALLED if f.arity == 1], ids=repr)
def test_a_discarded_entry_has_slope_0_and_a_record_knows_its_poles(function):
    x = np.array([*POINTS, -800, 800], float)
    chosen = compiled(
        f"x: param[n]\nk: input[n]\nJ: loss = sum(where(k, {call(function, 'x')}, 0))"
    )
    for _, grads in both_routes(chosen, {"x": x}, 0 * x):
        assert not grads["x"].any()
    is_safe = [not function.may_be_steep(Interval(point, point)) for point in POINTS]
    for _, grads in both_routes(chosen, {"x": x}, np.ones_like(x)):
        assert np.isfinite(grads["x"][: len(POINTS)][is_safe]).all()
