"""The reference interpreter knows the whole language, in both of its arithmetics."""

import ast
from pathlib import Path

import numpy as np
import pytest
from language.test_expression_values import HEADER, PAIRS, SIZES, sample_values

import symgrad.checking.reference
from symgrad.checking.comparison.probe import Objective, Probe
from symgrad.checking.points.point import Point
from symgrad.checking.reference.arithmetic import ComplexStep, Precise
from symgrad.checking.reference.interpreter import run
from symgrad.checking.reference.names import library, operation_name
from symgrad.graph.leaves import name_of
from symgrad.language.namespace import function_names
from symgrad.language.reader import read
from symgrad.targets.evaluate import evaluate

VALUES = {name: np.asarray(value) for name, value in sample_values().items()}
STATEMENTS = """
import numpy as xp
from scipy.special import expit as squash, erf
def cell(h, x, gain=2, *, act=tanh):
    for turn in range(2):
        if turn == 1:
            return act(gain * h + x) * scale, h
        h = h / 2
scale = 0.3
rows, columns = X.shape
first, second, third = r
states = []
h = zeros(columns)
for j, (weight, sign) in enumerate(zip(reversed(r), [1, -1, 1])):
    h, _ = cell(h, weight * X[j], act=squash) if j % 2 else cell(h, sign * v, gain=first)
    h *= second
    states.append(h)
pi = a = xp.stack([erf(state) for state in states[1:]]) + np.pi
v = v + 1
out: output = pi * v / rows + sum(x**2 for x in states)
J: loss = sum(out, keepdims=True)
J += third
total = 0.0
total += s
count = m**2
count = count * s
flag = rows > 1
flag = flag * s
"""


def steps(network, arithmetic):
    with arithmetic.active(), np.errstate(all="ignore"):
        numbers = {k: x if x.dtype.kind == "i" else arithmetic.real(x) for k, x in VALUES.items()}
        found = run(network, arithmetic, SIZES, numbers, {})
        return {name: arithmetic.floats(value) for name, value in found.items()}


def assert_like_the_graph(network, nodes):
    expected = evaluate(nodes, VALUES, SIZES)
    for arithmetic in (Precise(30), ComplexStep()):
        found = steps(network, arithmetic)
        for node in nodes:
            value = np.asarray(expected[node], float)
            np.testing.assert_allclose(found[name_of(node)], value, 1e-10, 1e-15, strict=True)


def test_every_function_of_the_language_is_known():
    primitives = set(function_names()) - set(library())
    assert {name for name in primitives if not operation_name(name)} == set()


@pytest.mark.parametrize("expression", [written for written, _ in PAIRS])
def test_values_agree_with_the_graph_and_slopes_with_each_other(expression):
    network = read(f"{HEADER}out: output = {expression}")
    assert_like_the_graph(network, network.outputs)
    rng, point = np.random.default_rng(0), Point(SIZES, VALUES)
    direction = {k: rng.normal(size=x.shape) for k, x in VALUES.items() if x.dtype.kind == "f"}
    with np.errstate(all="ignore"):
        probe = Probe(network, point, 0, list(direction))
        objective = Objective([(point, {"out": rng.normal(size=probe.values["out"].shape)})])
        precise, plain = (probe.slope(objective, direction, in_float64=x) for x in (False, True))
    if probe.is_defined:
        assert plain.value == pytest.approx(precise.value, rel=1e-9, abs=1e-12)


def test_statements_give_every_step_under_its_own_name():
    network = read(HEADER + STATEMENTS)
    assert_like_the_graph(network, network.steps)


def test_a_long_sum_needs_no_recursion():
    network = read(HEADER + "out: output = " + " + ".join(["s"] * 900))
    assert steps(network, Precise(30))["out"] == pytest.approx(900 * VALUES["s"])


def test_it_shares_nothing_with_the_passes_and_runs_no_text():
    files = list(Path(symgrad.checking.reference.__file__).parent.glob("*.py"))
    assert len(files) > 4
    passes = ("sympy", "symgrad.calculus", "symgrad.optimize", "symgrad.targets")
    for file in files:
        nodes = list(ast.walk(ast.parse(file.read_text())))
        imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
        imported |= {x.name for node in nodes if isinstance(node, ast.Import) for x in node.names}
        assert not [x for x in imported if x.startswith(passes)]
        assert {x for x in imported if "language" in x} <= {"symgrad.language.library"}
        assert not {"eval", "exec"} & {node.id for node in nodes if isinstance(node, ast.Name)}
