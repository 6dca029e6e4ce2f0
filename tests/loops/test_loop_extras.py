"""Second derivatives, Jacobians and per-example gradients through loops."""

import numpy as np
import pytest
from loop_forms import FORMS, drawn

import symgrad
from symgrad.calculus.derive import derive
from symgrad.calculus.extras import extras
from symgrad.graph.node import size_symbol
from symgrad.graph.traverse import topological
from symgrad.targets.evaluate import evaluate

CLOSE = {"rtol": 1e-5, "atol": 1e-6}
SHARED_GAIN = """
X: input[B, T]; a: param; q: param[k]; B: examples
mu, P, J = zeros(B), 1, 0
for t in range(T):
    mu = mu + P / (P + 1) * (X[:, t] - mu)
    P = a**2 * P / (P + 1) + q @ q
    J += mean(mu**2)
J: loss = J + P"""
SERIES_OUT = {
    "series": FORMS["filled"].replace("J: loss", "out: output = s\nJ: loss"),
    "sequences": FORMS["carry, sum and list"],
    "nested": FORMS["nested carries"].replace("J: loss", "H: output = stack(out)\nJ: loss"),
    "last state": FORMS["a table"].replace("J: loss", "B: examples\nH: output = h\nJ: loss"),
    "no rows for turns": FORMS["rows"].replace("J: loss", "H: output = h\nJ: loss"),
}


class Case:
    def __init__(self, text, length=4):
        self.derivation = derive(symgrad.parse(text).network)
        self.network = self.derivation.network
        self.values = drawn(self.network, length)
        self.names = [item.name for item in self.network.declared("param")]
        self.gradients = [self.derivation.gradients[name] for name in self.names]

    def flat(self, nodes, **changed):
        values = self.values | changed
        found = evaluate(nodes, values, {name: values[name] for name in self.network.sizes})
        return np.concatenate([np.ravel(found[node]) for node in nodes])

    def direction(self):
        return {name: np.cos(7 * self.values[name]) for name in self.names}

    def change(self, nodes):
        """The direction as a vector, and the slope of the nodes along it."""
        direction = self.direction()
        up, down = (
            self.flat(nodes, **{x: self.values[x] + step * direction[x] for x in direction})
            for step in (1e-6, -1e-6)
        )
        return np.concatenate([np.ravel(x) for x in direction.values()]), (up - down) / 2e-6

    def results(self, option, position=0):
        return list(extras(self.derivation, option)[position].results.values())


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.costly
def test_second_derivatives(name):
    case = Case(FORMS[name])
    v, change = case.change(case.gradients)
    (hvp,) = extras(case.derivation, "hvp")
    seeds = {hvp.seeds[x].op.name: part for x, part in case.direction().items()}
    np.testing.assert_allclose(case.flat(list(hvp.results.values()), **seeds), change, **CLOSE)
    hessian = case.flat(case.results("hessian")).reshape(len(v), -1)
    np.testing.assert_allclose(hessian @ v, change, **CLOSE)
    np.testing.assert_allclose(case.flat(case.results("hessian-diag")), np.diag(hessian), **CLOSE)


@pytest.mark.parametrize("text", SERIES_OUT.values(), ids=list(SERIES_OUT))
def test_jacobian(text):
    case = Case(text)
    v, change = case.change(case.derivation.outputs)
    results = case.results("jacobian")
    np.testing.assert_allclose(case.flat(results).reshape(-1, len(v)) @ v, change, **CLOSE)


@pytest.mark.parametrize("option", ["jacobian", "hessian", "hessian-diag"])
@pytest.mark.parametrize("name", ["series", "sequences"])
def test_work_is_linear_in_the_length(name, option):
    length = size_symbol("T")
    for node in topological(Case(SERIES_OUT[name]).results(option)):
        assert (
            sum(size.has(length) for size in node.shape)
            + sum(x.length.has(length) for x in node.turns)
            <= 1
        )


def test_a_diagonal_takes_a_matrix_row_by_row():
    case = Case(FORMS["a table"])
    widest = max(node.ndim for node in topological(case.results("hessian-diag")))
    assert widest == 4  # the turns, the directions of one row, the examples and the units


@pytest.mark.parametrize(
    "text",
    [FORMS[x] + "\nB: examples" for x in ("carry, sum and list", "a mask", "a table")]
    + [SHARED_GAIN],
    ids=["sums", "mask", "table", "shared gain"],
)
def test_per_example_gradients_are_those_of_each_example_alone(text):
    case = Case(text)
    inputs = [item.name for item in case.network.declared("input", "index")]
    alone = [
        case.flat(case.gradients, B=1, **{x: case.values[x][[row]] for x in inputs})
        for row in range(4)
    ]
    found = np.hstack([case.flat([node]).reshape(4, -1) for node in case.results("per-example")])
    np.testing.assert_allclose(found, alone, atol=1e-12)
    norms = case.flat(case.results("per-example", 1))
    np.testing.assert_allclose(norms, np.linalg.norm(alone, axis=1))
