"""The check finds points for recurrences, and sees the faults that only a loop can have."""

from types import SimpleNamespace

import numpy as np
import pytest

import symgrad
from symgrad.checking.check import check_module
from symgrad.checking.points.drawing import Drawer
from symgrad.checking.points.special import SpecialPoints

RECURRENCE = """
X: input[T, k]; U: param[k, k]; h0: param[k]
h = h0
J = sum(X[0] * h0)
for t in range(1, T):
    z = h @ U + X[t]
    h = tanh(z)
    J += sum(h * X[t - 1])
J: loss = J
"""
FAULTS = ["carry dropped", "a turn short", "saved a turn late", "last turn", "first turn"]


def by_hand(params, X, fault=""):
    """Backpropagation through time, with one of the FAULTS."""
    U, hs, T = params["U"], [params["h0"]], len(X)
    for t in range(1, T):
        hs.append(np.tanh(hs[-1] @ U + X[t]))
    dU, dh, dz = np.zeros_like(U), np.zeros_like(hs[0]), np.zeros((T - 1, len(U)))
    for t in reversed(range(1 + (fault == "a turn short"), T)):
        dz[t - 1] = (dh + X[t - 1]) * (1 - hs[t] ** 2)
        is_spoiled = (fault, t) in [("last turn", T - 1), ("first turn", 1)]
        saved = hs[t if fault == "saved a turn late" else t - 1]
        dU += np.outer(saved, dz[t - 1]) * (1.01 if is_spoiled else 1)
        dh = U @ dz[t - 1] * (fault != "carry dropped" or t == 1)
    J = X[0] @ hs[0] + sum(h @ x for h, x in zip(hs[1:], X, strict=False))
    return J, {"U": dU, "h0": dh + X[0], "z": dz}


@pytest.fixture(scope="module")
def model():
    return symgrad.parse(RECURRENCE)


@pytest.fixture(scope="module")
def module(model):
    return model.compile(check=False)


def with_tuned(model, module, fault_at):
    """The report on a module whose `value_and_grad` has the fault that `fault_at(X)` names."""

    def value_and_grad(params, X):
        J, grads = by_hand(params, X, fault_at(X))
        return J, {name: grads[name] for name in params}

    functions = {name: getattr(module, name) for name in ("forward", "backward", "init_params")}
    return check_module(model.network, SimpleNamespace(**functions, value_and_grad=value_and_grad))


def test_right_code_passes_at_every_length(model, module):
    lengths = set()
    assert with_tuned(model, module, lambda X: lengths.add(len(X) - 1)).passed
    assert lengths > {0, 1, 2} and max(lengths) > 200


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_at_any_length(model, module, fault):
    assert with_tuned(model, module, lambda X: fault)["U"].outcome == "failed"


@pytest.mark.parametrize("fault", ["last turn", "first turn"])
def test_a_fault_in_long_loops_alone(model, module, fault):
    report = with_tuned(model, module, lambda X: fault if len(X) > 128 else "")
    assert report["U"].outcome == "failed"


def test_a_fault_in_long_loops_in_float32_alone(model, module):
    def fault_at(X):
        return "a turn short" if len(X) > 128 and X.dtype == np.float32 else ""

    assert "float32" in with_tuned(model, module, fault_at)["U"].note


def test_a_fault_in_a_single_turn_alone(model, module):
    report = with_tuned(model, module, lambda X: "last turn" if len(X) == 2 else "")
    assert "T=2" in report["U"].note


def test_a_students_function_is_shown_its_first_wrong_step(model):
    assert model.check(against=lambda params, X: by_hand(params, X)).passed
    report = model.check(against=lambda params, X: by_hand(params, X, "carry dropped"))
    assert report["dz"].outcome == "failed"
    report = model.check(against=lambda params, X: by_hand(params, X, "saved a turn late"))
    assert (report["dz"].outcome, report["dU"].outcome) == ("passed", "failed")


def test_steps_inside_and_extras_through_a_loop(model):
    report = model.check(wrt=["z", "h"])
    assert report.passed and report["z"].shape == "(T - 1, k)", report
    report = model.check(extras=["hvp", "hessian"])
    assert report.passed and report["hessian U"].error is not None, report


def test_a_long_point_is_not_chaotic():
    text = "y: input[T]; r: param = 3.9\nassert r > 0\nx = 0.3\nfor t in range(T):\n"
    network = symgrad.parse(text + "    x = 5 * r * sin(x) + y[t]\nJ: loss = x").network
    drawer = Drawer(network, [], np.random.default_rng(0))
    (point,) = SpecialPoints(drawer, drawer.draw(0)[0]).long()
    x, slope = 0.3, 1.0
    for y in point.values["y"]:
        x, slope = 5 * point.values["r"] * np.sin(x) + y, slope * 5 * point.values["r"] * np.cos(x)
    assert point.sizes["T"] > 200 and abs(slope) < 1


def test_a_domain_inside_a_loop_is_met():
    text = "x: input[T]; a: param\nh = 1\nfor t in range(T):\n    h = log(x[t] - 9) + a * sin(h)"
    assert symgrad.parse(text + "\nJ: loss = h").check(minimal=True).passed


@pytest.mark.parametrize(("length", "outcome"), [(2000, "passed"), (10**7, "unverified")])
def test_a_literal_length_costs_few_runs(length, outcome):
    text = f"a: param\nh = 1\nfor _ in range({length}):\n    h = a * cos(h)\nJ: loss = h"
    model, calls = symgrad.parse(text), []
    module = model.compile(minimal=True, check=False)
    forward = module.forward
    module.forward = lambda params: calls.append(1) or forward(params)
    assert check_module(model.network, module).outcome == outcome
    assert len(calls) < 40
