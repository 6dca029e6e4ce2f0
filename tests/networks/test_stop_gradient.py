"""`stop_gradient`: its meaning at every order, and a check that can tell."""

import numpy as np
import pytest
from support import TARGET, both_routes, compiled

import symgrad
from symgrad.checking.check import check_module

MODEL = """
X: input[m, n]
W: param[n, n]
teacher: param[n]
Z = X @ W
hard = Z + stop_gradient(sign(Z) - Z)
h = tanh(Z)
for t in range(n):
    h = tanh(h.detach() @ W + h) + sum(stop_gradient(h * i) for i in range(2))
A: output = hard * stop_gradient(Z)**2 + h
J: loss = mean((A - teacher.detach())**2)
"""


def test_the_check_passes_at_every_order():
    report = symgrad.parse(MODEL).check(target=TARGET, extras="hvp,jacobian")
    assert report.passed, report


@pytest.mark.parametrize("n", ["n", "1500"])
def test_a_module_that_lets_the_gradient_through_fails(n):
    text = f"x: input[{n}]\nW: param[{n}, {n}]\nJ: loss = sum(tanh(W @ x) * {{}}(W)[0])"
    network = symgrad.parse(text.format("stop_gradient")).network
    assert check_module(network, compiled(text.format("stop_gradient"))).passed
    assert check_module(network, compiled(text.format(""))).outcome == "failed"


def test_a_straight_through_estimator():
    net = compiled("w: param[n]\nq = w + stop_gradient(sign(w) - w)\nJ: loss = sum(q**2)")
    for loss, grads in both_routes(net, {"w": np.array([0.25, -3.0])}):
        assert loss == 2
        np.testing.assert_array_equal(grads["w"], [2, -2])


def test_a_held_value_sends_nothing_back_even_from_a_pole():
    net = compiled("w: param[n]\nr = sqrt(w.detach())\nJ: loss = sum(r + w * r)")
    for _, grads in both_routes(net, {"w": np.array([0.0, 4.0])}):
        np.testing.assert_array_equal(grads["w"], [0, 2])


def test_an_output_shares_no_memory_with_its_argument():
    net, x = compiled("x: input[n]\ny: output = stop_gradient(x)"), np.ones(3)
    assert not np.shares_memory(net.forward({}, x)[0], x)
    assert not np.shares_memory(net.predict({}, x), x)
