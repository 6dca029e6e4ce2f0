"""The classic workloads: layered networks with their examples in columns, and a curve fit."""

from functools import partial
from itertools import pairwise

import numpy as np

from benchmarks.arrays import Array, Arrays
from benchmarks.workloads import textbook
from benchmarks.workloads.workload import Layers, Problem, Workload, coin_flips, equations, weights

LOGISTIC = equations("""
    X: input[n_x, m]
    Y: input[1, m]
    w: param[n_x, 1] = 0
    b: param = 0
    assert 0 <= Y <= 1
    Z = w.T @ X + b
    A: output = sigmoid(Z)
    L = -(Y * log(A) + (1 - Y) * log(1 - A))
    J: loss = mean(L)
""")


def logistic(name: str, features: int, examples: int) -> Workload:
    def draw(rng: np.random.Generator, m: int) -> Problem:
        return Problem(
            {"w": weights(rng, features, 1), "b": 0.1},
            {"X": rng.normal(size=(features, m)), "Y": coin_flips(rng, 1, m)},
        )

    def loss(xp: Arrays, w: Array, b: Array, X: Array, Y: Array) -> Array:
        return xp.binary_cross_entropy(xp.matmul(w.reshape((-1,)), X) + b, Y.reshape((-1,)))

    summary = f"{features}-1"
    return Workload(
        name, summary, examples, LOGISTIC, draw, loss, examples_axis=1, textbook=textbook.logistic
    )


def draw_layers(layers: Layers, rng: np.random.Generator, m: int) -> Problem:
    params = {}
    for number, (below, width) in enumerate(pairwise(layers.widths), 1):
        params[f"W{number}"] = weights(rng, width, below, fan_in=below)
        params[f"b{number}"] = 0.1 * rng.normal(size=(width, 1))
    classes = layers.widths[-1]
    if classes == 1:
        labels = coin_flips(rng, 1, m)
    else:
        labels = (np.arange(classes)[:, None] == rng.integers(classes, size=m)).astype(float)
    return Problem(params, {"X": rng.normal(size=(layers.widths[0], m)), "Y": labels})


def network(name: str, widths: tuple[int, ...], activation: str, examples: int) -> Workload:
    binary = widths[-1] == 1
    layers = Layers(widths, activation, f"{'binary' if binary else 'softmax'}_cross_entropy")
    names = [(f"W{number}", f"b{number}") for number in range(1, len(widths))]

    def logits(xp: Arrays, X: Array, params: dict[str, Array]) -> Array:
        A = X
        for W, b in names[:-1]:
            A = getattr(xp, activation)(xp.affine(params[W], A, params[b]))
        W, b = names[-1]
        return xp.affine(params[W], A, params[b])

    def loss(xp: Arrays, X: Array, Y: Array, **params: Array) -> Array:
        cross_entropy = xp.binary_cross_entropy if binary else xp.one_hot_cross_entropy
        return cross_entropy(logits(xp, X, params), Y)

    def output(xp: Arrays, X: Array, **params: Array) -> Array:
        Z = logits(xp, X, params)
        return xp.sigmoid(Z) if binary else xp.exp(xp.log_softmax_along(Z, xp.stored(0)))

    summary = f"{'-'.join(map(str, widths))}, {activation}{'' if binary else ', softmax'}"
    draw = partial(draw_layers, layers)
    return Workload(
        name,
        summary,
        examples,
        layers,
        draw,
        loss,
        output,
        ("X",),
        examples_axis=1,
        textbook=partial(textbook.network, layers),
    )


PEAKS = equations("""
    x: input[m]
    y: input[m]
    a0: param
    k: param
    a1: param
    c1: param
    s1: param
    a2: param
    c2: param
    s2: param
    a3: param
    c3: param
    s3: param
    def peak(x, a, c, s): return a * exp(-((x - c) / s) ** 2)
    f: output = a0 * exp(-k * x) + peak(x, a1, c1, s1) + peak(x, a2, c2, s2) + peak(x, a3, c3, s3)
    J: loss = mean((f - y) ** 2)
""")


def draw_peaks(rng: np.random.Generator, m: int) -> Problem:
    params = {"a0": 2.0, "k": 0.3}
    for number, center in enumerate((2.5, 5.0, 7.5), 1):
        params |= {f"a{number}": 1 / number, f"c{number}": center, f"s{number}": 1 + number / 4}
    return Problem(params, {"x": np.linspace(0, 10, m), "y": rng.random(m)})


def peaks_curve(xp: Arrays, x: Array, **p: Array) -> Array:
    curve = p["a0"] * xp.exp(-p["k"] * x)
    for n in "123":
        curve = curve + p["a" + n] * xp.exp(-(((x - p["c" + n]) / p["s" + n]) ** 2))
    return curve


def peaks_loss(xp: Arrays, y: Array, **arrays: Array) -> Array:
    return xp.squared_error(peaks_curve(xp, **arrays), y)


WORKLOADS = (
    logistic("cat-logistic", 12288, 209),
    logistic("tall-logistic", 32, 200_000),
    network("planar", (2, 4, 1), "tanh", 400),
    network("planar-large", (2, 4, 1), "tanh", 200_000),
    network("tabular", (20, 32, 16, 1), "relu", 50_000),
    network("cat-deep", (12288, 20, 7, 5, 1), "relu", 209),
    network("wide", (784, 256, 1), "relu", 512),
    network("digits", (784, 128, 10), "relu", 256),
    Workload(
        "peaks",
        "three Gaussians and an exponential",
        100_000,
        PEAKS,
        draw_peaks,
        peaks_loss,
        peaks_curve,
        ("x",),
        has_two_layouts=False,
        textbook=textbook.peaks,
    ),
)
