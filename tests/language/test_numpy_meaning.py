"""Whatever the reader accepts means what real NumPy, SciPy and Python make of the same text.

SYMGRAD_EXAMPLES sets the number of rounds, each of which tries every spelling of every function.
"""

import ast
import importlib
import inspect
import os
import zlib
from functools import cache
from random import Random

import numpy as np
import pytest
from random_expressions import HEADER, LITERALS, SIZES, Writer, as_numpy, sample_values, spellings
from random_models import patterns
from support import TARGET, both_routes, compiled

import symgrad
from symgrad.checking.reference.arithmetic import Arithmetic
from symgrad.checking.reference.interpreter import run
from symgrad.errors import ModelError
from symgrad.graph.indexing import InRange
from symgrad.graph.leaves import Variable
from symgrad.graph.node import size_symbol
from symgrad.graph.traverse import topological
from symgrad.language.namespace import MODULES, star_import
from symgrad.language.reader import read
from symgrad.language.values import Module
from symgrad.targets.evaluate import evaluate

ROUNDS = int(os.environ.get("SYMGRAD_EXAMPLES", 1))
VALUES = sample_values(np.random.default_rng(0))


def adds_conditions(text, operands):
    """NumPy adds them by `or`. The format states that they count as 0 and 1."""
    tree = ast.parse(text, mode="eval").body
    name = ast.unparse(tree.func).rpartition(".")[2] if isinstance(tree, ast.Call) else ""
    adds = isinstance(getattr(tree, "op", None), ast.Add | ast.MatMult)
    adds |= name in ("add", "matmul", "dot", "vdot", "inner", "tensordot", "einsum")
    adds |= name in ("vecdot", "multi_dot", "matrix_power", "convolve", "correlate")
    operands = operands[:1] if name == "matrix_power" else operands
    return adds and all(np.asarray(as_numpy(x, VALUES)).dtype == bool for x in operands)


def hangs_on_a_scalars_type(text, operands):
    """The language has one kind of scalar, where `~True` is -2 and `~np.True_` is False."""
    types = {type(as_numpy(operand, VALUES)) for operand in operands}
    compares_list = "= " in text and types & {int, float} and types & {list, tuple}
    return (text.startswith("(~") and bool in types) or compares_list


def is_degenerate(text, operands):
    """NumPy's `1 // 0` is 0 with a warning, and rounding decides a singular matrix's factors."""
    tree = ast.parse(text, mode="eval").body
    name = ast.unparse(tree.func).rpartition(".")[2] if isinstance(tree, ast.Call) else ""
    divides = isinstance(getattr(tree, "op", None), ast.FloorDiv | ast.Mod)
    if operands and (divides or name in ("floor_divide", "mod", "fmod", "remainder")):
        divisor = tree.right if divides else tree.args[-1]
        return not np.all(as_numpy(ast.unparse(divisor), VALUES))
    if name not in ("pinv", "qr", "cond") or not operands:
        return False
    values = as_numpy(f"np.linalg.svdvals({ast.unparse(tree.args[0])})", VALUES)
    return values is None or np.min(values) < 1e-6


def hangs_on_a_last_digit(text, operands, expected):
    """As `floor(gamma(4))` does, where each library may round in its own way."""
    for operand in operands:
        value = as_numpy(operand, VALUES)
        is_computed = "(" in operand and operand not in patterns(LITERALS)
        if is_computed and isinstance(value, np.ndarray | np.floating) and value.dtype == float:
            for factor in (1 - 1e-14, 1 + 1e-14):
                moved = text.replace(f"({operand})", f"({factor} * ({operand}))", 1)
                found, right = (np.asarray(x, float) for x in (as_numpy(moved, VALUES), expected))
                if found.shape != right.shape or not np.allclose(found, right, 1e-8, 1e-10, True):
                    return True
    return False


def accepted(text):
    """The model of one expression, unless it is refused or its requirements rule out the sizes."""
    try:
        network = read(f"{HEADER}out: output = {text}")
    except ModelError:
        return None
    sizes = {size_symbol(name): size for name, size in SIZES.items()}
    return network if all(item.margin.subs(sizes) >= 0 for item in network.requirements) else None


def by_reference(network, arithmetic):
    with arithmetic.active(), np.errstate(all="ignore"):
        numbers = {k: x if x.dtype.kind == "i" else arithmetic.real(x) for k, x in VALUES.items()}
        return arithmetic.floats(run(network, arithmetic, SIZES, numbers, {})["out"])


def assert_same(found, expected, text):
    found, expected = np.asarray(found, float), np.asarray(expected, float)
    # The sign of a zero, and so of its reciprocal, is not promised.
    found, expected = (np.where(x == -np.inf, np.inf, x) for x in (found, expected))
    np.testing.assert_allclose(found, expected, 1e-7, 1e-9, err_msg=text, strict=True)


def trial(writer, function=None):
    """(text, NumPy's value, the network) of a random expression that both accept, or None."""
    for _ in range(40):
        text = writer.write(function)
        expected, operands = as_numpy(text, VALUES), writer.operands
        if expected is None or adds_conditions(text, operands):
            continue
        if hangs_on_a_scalars_type(text, operands) or is_degenerate(text, operands):
            continue
        if (network := accepted(text)) and not hangs_on_a_last_digit(text, operands, expected):
            # Beyond these, an integer could wrap.
            if np.all(np.abs(np.asarray(expected, float)) < 1e4):
                writer.keep(text)
            return text, expected, network
    return None


@cache
def trials(seed):
    """In the first round each function draws by itself, so a new one changes no other's trials.

    Later rounds also pass one function's results to the next.
    """
    writer, functions = Writer(Random(seed)), spellings()
    found = [trial(writer) for _ in range(250)]
    shared = writer.kept
    Random(seed).shuffle(functions)
    for function in functions:
        writer.rng, writer.kept = Random(f"{seed} {function}"), list(shared)
        found += [trial(writer, function), trial(writer, function)]
        writer.kept = writer.kept[len(shared) :]
        shared += writer.kept * (seed > 0)
        found.append(trial(writer) if writer.rng.random() < 0.5 else None)
    return list(filter(None, found))


@pytest.mark.parametrize("seed", range(ROUNDS))
@pytest.mark.costly
def test_the_graph_and_the_reference_give_numpys_value(seed):
    faults = []
    assert len(trials(seed)) > 700
    for text, expected, network in trials(seed):
        (out,) = network.outputs
        try:
            computed = evaluate([out], VALUES, SIZES)[out]
        except ValueError as error:
            assert "holds the index -" in str(error), text
            continue
        try:
            assert_same(computed, expected, text)
            if np.all(np.isfinite(computed)):
                assert_same(by_reference(network, Arithmetic()), expected, "reference " + text)
        except Exception as error:
            faults.append((text, "reference" in str(error), type(error).__name__))
    assert not faults, "\n".join(map(str, faults))


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_a_generated_module_gives_numpys_value(seed):
    def is_plain(text, expected, network):
        reads_floats = any(x.op.role == "input" for x in variables_in(network.outputs))
        has_index = any(isinstance(x.op, InRange) for x in topological(network.outputs))
        return reads_floats and not has_index and np.all(np.abs(np.asarray(expected, float)) < 1e4)

    chosen = [x for x in trials(seed) if is_plain(*x)]
    chosen = sorted(chosen, key=lambda trial: zlib.crc32(trial[0].encode()))[:16]
    net = compiled(
        HEADER + "".join(f"out{i}: output = {text}\n" for i, (text, *_) in enumerate(chosen))
    )
    wanted = list(inspect.signature(net.predict).parameters)[1:]
    tuned = net.predict({}, **{name: (VALUES | SIZES)[name] for name in wanted})
    for outputs in (tuned, net.forward({}, *VALUES.values())[0]):
        for found, (text, expected, _) in zip(outputs, chosen, strict=True):
            assert_same(found, expected, text)


def variables_in(roots):
    return [node for node in topological(roots) if isinstance(node.op, Variable)]


M = np.array([[4.0, 2.0], [0.0, 5.0]])
STEPS = np.arange(5000.0)
CUBE = np.arange(27.0).reshape(3, 3, 3)
# The statements that define `out`, the input x, and NumPy's value.
KNOWN = [
    ("t = arange(m) * 1000.0\nout = t * t * t + x", 0 * STEPS, (STEPS * 1000) ** 3),
    ("t = arange(m) * float(m)\nout = t * t * t + x", 0 * STEPS, (STEPS * 5000) ** 3),
    ("t = array([1e7, 2e7])\nout = t * t * t + x[0]", [0], [1e21, 8e21]),
    ("out = x[[True, False, True]]", [10, 20, 30], [10, 30]),
    ("out = np.linalg.trace(x)", CUBE, [12, 39, 66]),
    ("from numpy.linalg import *\nfrom numpy import *\nout = trace(x)", CUBE, [36, 39, 42]),
    ("from numpy import trace\nfrom numpy.linalg import *\nout = trace(x)", CUBE, [12, 39, 66]),
    ("s = 0\nout = x * (s or 0.5)", [2], [1]),
    ("from scipy.linalg import *\nout = cholesky(x)", M, [[2, 1], [0, 2]]),
    ("from scipy import *\nout = linalg.cholesky(x.T, lower=True)", M, [[2, 0], [1, 2]]),
    ("from math import *\nout = prod(x) * log(e, e**2)", M, [0, 5]),
    ("hs = [x, 2 * x]\nout = sum((h for h in hs), 1)", [1, 2], [4, 7]),
    ("hs = [x]\nhs += (x, x)\nout = stack(hs.copy() + [x])", [1], [[1]] * 4),
    ("out = diff(x == 20) * x[1:]", [10, 20, 30], [20, 30]),
    ("out = (log10(x) == 3) + x", [1000, 10], [1001, 10]),
    ("out = special.loggamma(x)", [-0.5, 3], [np.nan, np.log(2)]),
    ("out = roll(x, 5)", [1, 2, 3], [2, 3, 1]),
    ("out = x + (linspace(0, 1, m) > 0.3)", np.zeros(11), np.linspace(0, 1, 11) > 0.3),
    ("out = roll(x, -1)", [7], [7]),
    ("out = x * int(-2.7) + log(2.0**100)", [1], [100 * np.log(2) - 2]),
    ("out = x if 3 * 0.1 > 0.3 else -x", [1], [1]),
]


@pytest.mark.parametrize(("text", "x", "expected"), KNOWN, ids=[case[0] for case in KNOWN])
def test_a_module_of_a_slippery_expression_is_right_and_checked(text, x, expected):
    sizes = {1: "m", 2: "2, 2", 3: "3, 3, 3"}[np.ndim(x)]
    model = f"x: input[{sizes}]\nw: param\n{text}\nY: output = w * out\nJ: loss = sum(Y)"
    net, x = compiled(model), np.asarray(x, float)
    np.testing.assert_allclose(net.predict({"w": 1.0}, x), expected, rtol=1e-12)
    for loss, grads in both_routes(net, {"w": 1.0}, x):
        np.testing.assert_allclose([loss, grads["w"]], np.sum(expected), rtol=1e-12)
    assert symgrad.parse(model).check(target=TARGET).outcome == "passed"


@pytest.mark.parametrize("module", sorted(set(MODULES) - {"numpy.random"}))
def test_a_star_import_brings_in_what_the_real_module_has(module):
    real = dir(importlib.import_module(module))
    contested = {name for other in MODULES for name in star_import(Module(other))}
    assert set(star_import(Module(module))) == contested & set(real)
