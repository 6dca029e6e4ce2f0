"""Whatever the reader accepts means what real NumPy, SciPy and Python make of the same text.

SYMGRAD_EXAMPLES sets the number of rounds, each of which tries every spelling of every function.
"""

import ast
import os
from functools import cache
from random import Random

import numpy as np
import pytest
import scipy.special
from random_expressions import HEADER, SIZES, Writer, as_numpy, sample_values, spellings
from support import TARGET, both_routes, compiled

import symgrad
from symgrad.checking.reference.arithmetic import Arithmetic, Precise
from symgrad.checking.reference.interpreter import run
from symgrad.errors import ModelError
from symgrad.graph.node import size_symbol
from symgrad.language.reader import read
from symgrad.targets.evaluate import evaluate

ROUNDS = int(os.environ.get("SYMGRAD_EXAMPLES", 1))
VALUES = sample_values(np.random.default_rng(0))


def adds_conditions(text, operands):
    """NumPy adds them by `or`. The format states that they count as 0 and 1."""
    tree = ast.parse(text, mode="eval").body
    name = ast.unparse(tree.func).rpartition(".")[2] if isinstance(tree, ast.Call) else ""
    adds = isinstance(getattr(tree, "op", None), ast.Add | ast.MatMult)
    adds |= name in ("add", "matmul", "dot", "vdot", "inner", "tensordot", "einsum")
    return adds and all(np.asarray(as_numpy(x, VALUES)).dtype == bool for x in operands)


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
    np.testing.assert_allclose(found, expected, 1e-7, 1e-9, err_msg=text, strict=True)


@cache
def trials(seed):
    """(text, NumPy's value, the network) of random expressions that both accept."""
    writer, found = Writer(Random(seed)), []
    functions = spellings() * 2 + [None] * 500
    writer.rng.shuffle(functions)
    for function in functions:
        for _ in range(40):
            text = writer.write(function)
            expected = as_numpy(text, VALUES)
            if expected is None or adds_conditions(text, writer.operands):
                continue
            if network := accepted(text):
                found.append((text, expected, network))
                # Beyond these, a last digit could decide a comparison, or an integer wrap.
                if np.all(np.abs(np.asarray(expected, float)) < 1e4):
                    writer.keep(text)
                break
    return found


@pytest.mark.parametrize("seed", range(ROUNDS))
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
