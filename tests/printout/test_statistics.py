"""A gradient that passes through a mean and a spread is also given as one fraction."""

import numpy as np
import pytest

import symgrad
from symgrad.calculus.chain import chain_rule
from symgrad.calculus.derive import derive
from symgrad.printout.algebra.statistics import in_one_formula
from symgrad.targets.evaluate import evaluate

SPREADS = [
    "v = var(x, axis=0)\nx_hat = (x - mu) / sqrt(v + eps)",
    "v = mean((x - mu) ** 2, axis=0)\nx_hat = (x - mu) / sqrt(v + eps)",
    "s = std(x, axis=0)\nx_hat = (x - mu) / s",
]


def normalized(spread):
    head = "eps: const = 0.1\nx: input[m, n]\ngamma: param[n]\nmu = mean(x, axis=0)"
    return symgrad.parse(f"{head}\n{spread}\nout: output = gamma * x_hat")


@pytest.mark.parametrize("spread", SPREADS)
def test_the_fraction_equals_the_gradient(spread):
    *_, step = chain_rule(derive(normalized(spread).network))
    _, fraction = in_one_formula(step)
    x, dout = np.random.default_rng(0).normal(size=(2, 5, 3))
    point = {"x": x, "dout": dout, "gamma": x[0], "eps": 0.1}
    values = evaluate([fraction, step.gradient], point, {"m": 5, "n": 3})
    np.testing.assert_allclose(values[fraction], values[step.gradient], atol=1e-13)


def test_it_reads_as_in_a_textbook():
    expected = "(1/(m √(vⱼ + ε))) (m dx̂ⱼ⁽ⁱ⁾ - Σₖ dx̂ⱼ⁽ᵏ⁾ - (Σₖ dx̂ⱼ⁽ᵏ⁾ x̂ⱼ⁽ᵏ⁾) x̂ⱼ⁽ⁱ⁾)"
    assert expected in str(normalized(SPREADS[0]).derivation())
