"""The sizes of convolutions' results, and shapes that do not fit."""

import random

import numpy as np
import pytest
import sympy
from support import compiled

import symgrad
from symgrad.graph.node import size_symbol
from symgrad.graph.quotients import as_typed, factored, rounded_down, without_rounding

HEAD = "X: input[m, 3, 8, 8]\nW: param[4, 3, 3, 3]\nS: input[m, c, h, w]\nK: param[f, c, 3, 3]\n"
FAULTS = {
    "conv2d(X, W, dilation=4)": r"spans 9 entries, and axis 2 of its input .* has only 8",
    "conv2d(X[:, :2], W)": "the images have 2 channels, and the kernel takes 3",
    'conv2d(X, W, layout="NHWC")': "the images have 8 channels",
    "conv2d(X, W, groups=2)": "3 channels in cannot be divided into 2 groups",
    "conv2d(X, W[:, :1], groups=3)": "4 channels out cannot be divided into 3 groups",
    "conv2d(X, W, ones(3))": r"the bias must have the shape \(4,\)",
    "conv1d(X, W)": r"must have the axes \(examples, channels, length\)",
    "conv2d(X, W, stride=0)": "the stride must be at least 1",
    'conv2d(X, W, stride=2, padding="same")': "needs a stride of 1",
    "conv2d(X, W, weight=W)": "give W or weight, not both",
    "max_pool2d(X, 3, padding=2)": "a padding of 2 is more than half of a pool of 3",
    "avg_pool2d(X, 9)": "the pool spans 9 entries",
    "max_pool2d(X, (2, 2, 2))": "one for each axis",
    "convolve(X, W)": "two vectors are needed",
    "sliding_window_view(X, 3)": "1 window lengths for 4 axes",
}


@pytest.mark.parametrize("call", FAULTS)
def test_a_shape_that_does_not_fit_is_located(call):
    with pytest.raises(symgrad.SymgradError, match=f":5:15: .*{FAULTS[call]}"):
        symgrad.parse(f"{HEAD}J: loss = sum({call})")


@pytest.mark.parametrize(
    "side",
    [
        "((h + 2 * 1 - 3) // 2 + 1) // 2",
        "(h + 1) // 2 // 2",
        "(h + 1) // 4",
        "((h - 1) // 2 - 1) // 2 + 1",
        "-(-h // 2) // 2",
        "int((h + 1) / 4)",
    ],
)
def test_any_spelling_of_a_flattened_size_fits(side):
    length = f"f * ({side}) * ({side.replace('h', 'w')})"
    layers = "max_pool2d(conv2d(S, K, stride=2, padding=1), 2).reshape(m, -1)"
    network = symgrad.parse(f"{HEAD}V: param[{length}, k]\nZ: output = {layers} @ V").network
    assert str(network.outputs[0].shape) == "(m, k)"


def test_a_size_that_does_not_fit_is_shown_as_it_would_be_declared():
    with pytest.raises(symgrad.SymgradError, match=r"f\*\(h - 2\)\*\(w - 2\) is not d"):
        symgrad.parse(f"{HEAD}V: param[d, k]\nZ: output = flatten(conv2d(S, K), 1) @ V")


def test_formulas_of_sizes_keep_their_values():
    rng, (h, f) = random.Random(0), map(size_symbol, "hf")
    for _ in range(25):
        size, text = h, "h"
        for _ in range(rng.randint(1, 3)):
            a, b, c, d = (
                rng.choice([1, 1, -1, 2]),
                rng.randint(-1, 1),
                rng.randint(-5, 5),
                rng.randint(1, 4),
            )
            size = rounded_down((a * size + b * f + c) / d)
            text = f"({a} * ({text}) + {b} * f + {c}) // {d}"
        area = sympy.expand(size * (f - 2))
        for numbers in ({"h": n, "f": n % 4 + 1} for n in range(1, 14)):
            value = eval(text, {}, numbers)
            assert eval(as_typed(size), {}, numbers) == value
            assert eval(as_typed(factored(area)), {}, numbers) == value * (numbers["f"] - 2)
            assert (eval(as_typed(without_rounding(size)), {}, numbers) >= 0) == (value >= 0)


def test_arrays_that_do_not_fit_are_named():
    net = compiled("""
X: input[N, c, h, w]; K: param[f, c // 2, 3, 3]
A = max_pool2d(conv2d(X, K, groups=2), 2)
V: param[A[0].size]
Z: output = flatten(A, 1) @ V
""")
    params = net.init_params(c=4, h=4, w=6, f=2)
    assert net.predict(params, np.ones((3, 4, 5, 7))).shape == (3,)
    for shape in [(3, 4, 2, 7), (3, 5, 4, 6), (3, 6, 4, 6), (3, 4, 8, 8)]:
        with pytest.raises(ValueError, match="from axis . of X"):
            net.predict(params, np.ones(shape))
    with pytest.raises(ValueError, match="needs h >= 4"):
        net.init_params(c=4, h=1, w=1, f=2)


def test_the_examples_are_not_taken_for_an_axis_of_the_images():
    text = "X: input[N, c, h, w]\nK: param[c, c, 3, 3]\nJ: loss = mean(conv2d(X, K) ** 2)"
    assert symgrad.parse(text).network.examples == size_symbol("N")
