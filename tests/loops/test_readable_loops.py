"""`forward` and `backward` are backpropagation through time as a textbook writes it."""

import numpy as np
import pytest
from loop_forms import FORMS, drawn
from support import compiled

import symgrad
from symgrad.calculus.derive import derive
from symgrad.graph.loops import Recurrence
from symgrad.graph.traverse import topological
from symgrad.targets.identifiers import Identifiers
from symgrad.targets.module.readable import Listing

SERIES = "x: input[T]; a: param; b: param\n"


def lines(name):
    derivation = derive(symgrad.load(name).network)
    listing = Listing(derivation, Identifiers(derivation))
    return [[x.code.strip() for x in part] for part in (listing.forward, listing.backward)]


@pytest.mark.parametrize("name", ["rnn", "gru", "lstm", "garch", "kalman_filter", "hidden_markov"])
def test_each_pass_is_one_loop_that_saves_nothing_twice(name):
    for statements in lines(name):
        assert sum(line.startswith("for ") for line in statements) == 1
        assert not any("_prev_all" in line or "result" in line for line in statements)


def test_the_argument_of_an_activation_has_one_gradient():
    backward = lines("rnn")[1]
    assert "dh_raw = dh * (1 - h ** 2)" in backward
    assert "dW_hh += h_prev.T @ dh_raw" in backward


def test_a_filled_array_is_written_as_it_was_typed():
    assert "s2[t] = omega + alpha * e[t - 1] ** 2 + beta * s2[t - 1]" in lines("garch")[0]


def test_filling_an_array_leaves_an_equal_one_alone():
    text = SERIES + """
u = ones(T)
s = ones(T)
for t in range(1, T):
    s[t] = a * s[t - 1] + sum(u) * b * x[t]
J: loss = sum(s * u)"""  # fmt: skip
    loss, _ = compiled(text).forward({"a": 2.0, "b": 1.0}, np.ones(3))
    assert loss == 1 + 5 + 13


@pytest.mark.parametrize(
    "text, step",
    [
        (FORMS["nested carries"], "h"),
        (FORMS["a loop over the examples around one over time"], "h"),
        (SERIES + "h, J = a, 0\nfor u in x:\n    p = sigmoid(h + u)\n    J -= log(p)\n"
         "    h = b * p\nJ: loss = J", "p"),
    ],
    ids=["nested", "vectorized", "rewritten"],
)  # fmt: skip
def test_a_step_of_a_loop_has_a_gradient_in_each_turn(text, step):
    model = symgrad.parse(text)
    net, values = model.compile(wrt=[step]), drawn(model.network, 5)  # the check covers the step
    params = {item.name: values[item.name] for item in model.network.declared("param")}
    _, cache = net.forward(params, *(values[x.name] for x in model.network.declared("input")))
    assert net.backward(params, cache)[step].shape == cache[step].shape


def test_the_backward_loop_carries_nothing_idle():
    derivation = derive(symgrad.parse(FORMS["nested fills"]).network)
    nodes = topological(derivation.gradients.values())
    carries = [x for node in nodes if isinstance(node.op, Recurrence) for x in node.op.carries]
    assert {carry.kind for carry in carries} == {"float"}
