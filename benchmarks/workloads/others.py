"""Workloads of other kinds than the classic ones: small networks, mixtures, curves, embeddings."""

import numpy as np

from benchmarks.arrays import Array, Arrays
from benchmarks.workloads.regressions import FOCAL, POISSON, RIDGE, SOFTMAX
from benchmarks.workloads.workload import Problem, Workload, equations, weights


def tiny_loss(xp: Arrays, W1: Array, b1: Array, W2: Array, b2: Array, X: Array, y: Array) -> Array:
    logits = xp.affine(xp.relu(xp.affine(X, W1, xp.row(b1))), W2, xp.row(b2))
    return xp.cross_entropy(logits, y) + 0.001 * ((W1**2).sum() + (W2**2).sum())


TINY = Workload(
    "tiny",
    "4-8-3 in rows, relu, softmax, L2 penalty",
    32,
    equations("""
        X: input[m, n]
        y: index[m]
        W1: param[n, h]
        b1: param[h]
        W2: param[h, k]
        b2: param[k]
        H = relu(X @ W1 + b1)
        P: output = softmax(H @ W2 + b2, axis=1)
        J: loss = -mean(log(P[arange(m), y])) + 0.001 * (sum(W1**2) + sum(W2**2))
    """),
    lambda rng, m: Problem(
        {
            "W1": weights(rng, 4, 8),
            "b1": weights(rng, 8),
            "W2": weights(rng, 8, 3),
            "b2": weights(rng, 3),
        },
        {"X": rng.normal(size=(m, 4)), "y": rng.integers(3, size=m)},
    ),
    tiny_loss,
)


def regressor_output(xp: Arrays, W: Array, b: Array, v: Array, c: Array, X: Array) -> Array:
    return xp.matmul(xp.tanh(xp.affine(X, W, xp.row(b))), v) + c


REGRESSOR = Workload(
    "regressor",
    "10-32-1 in rows, tanh, squared error",
    64,
    equations("""
        X: input[m, n]
        y: input[m]
        W: param[n, h]
        b: param[h]
        v: param[h]
        c: param
        H = tanh(X @ W + b)
        f: output = H @ v + c
        J: loss = mean((f - y) ** 2)
    """),
    lambda rng, m: Problem(
        {"W": weights(rng, 10, 32), "b": weights(rng, 32), "v": weights(rng, 32), "c": 0.5},
        {"X": rng.normal(size=(m, 10)), "y": rng.normal(size=m)},
    ),
    lambda xp, y, **arrays: xp.squared_error(regressor_output(xp, **arrays), y),
    regressor_output,
    ("X",),
)


def mixture_loss(xp: Arrays, a: Array, mu: Array, log_s: Array, x: Array) -> Array:
    u = (xp.column(x) - xp.row(mu)) * xp.row(xp.exp(-log_s))
    log_height = xp.log_softmax_along(a, 0) - log_s - 0.9189385332046727  # log(sqrt(2 pi))
    return -xp.logsumexp(xp.row(log_height) - 0.5 * u**2, 1).mean()


MIXTURE = Workload(
    "mixture",
    "mixture of five Gaussians",
    50_000,
    equations("""
        x: input[m]
        a: param[k]
        mu: param[k]
        log_s: param[k]
        s = exp(log_s)
        density = exp(-0.5 * ((x[:, None] - mu) / s) ** 2) / (s * sqrt(2 * pi))
        J: loss = -mean(log(sum(softmax(a) * density, axis=1)))
    """),
    lambda rng, m: Problem(
        {"a": weights(rng, 5), "mu": np.linspace(-2, 2, 5), "log_s": weights(rng, 5)},
        {"x": rng.normal(size=m)},
    ),
    mixture_loss,
)


def waves_curve(xp: Arrays, t: Array, **p: Array) -> Array:
    damped = p["a"] * xp.exp(-p["k"] * t) * xp.sin(p["omega"] * t + p["phi"])
    return damped + p["b"] * xp.cos(p["nu"] * t) + p["c"]


WAVES = Workload(
    "waves",
    "a damped sine and a cosine",
    20_000,
    equations("""
        t: input[m]
        y: input[m]
        a: param
        k: param
        omega: param
        phi: param
        b: param
        nu: param
        c: param
        f: output = a * exp(-k * t) * sin(omega * t + phi) + b * cos(nu * t) + c
        J: loss = mean((f - y) ** 2)
    """),
    lambda rng, m: Problem(
        {"a": 2.0, "k": 0.2, "omega": 3.0, "phi": 0.4, "b": 0.7, "nu": 1.3, "c": 0.1},
        {"t": np.linspace(0, 10, m), "y": rng.random(m)},
    ),
    lambda xp, y, **arrays: xp.squared_error(waves_curve(xp, **arrays), y),
    waves_curve,
    ("t",),
    has_two_layouts=False,
)


def autoencoder_loss(xp: Arrays, W: Array, b: Array, c: Array, X: Array) -> Array:
    code = xp.sigmoid(xp.affine(X, W, xp.row(b)))
    return xp.squared_error(xp.affine(code, W.T, xp.row(c)), X)


AUTOENCODER = Workload(
    "autoencoder",
    "64-16-64, tied weights",
    5_000,
    equations("""
        X: input[m, n]
        W: param[n, h]
        b: param[h]
        c: param[n]
        H = sigmoid(X @ W + b)
        R: output = H @ W.T + c
        J: loss = mean((R - X) ** 2)
    """),
    lambda rng, m: Problem(
        {"W": weights(rng, 64, 16), "b": weights(rng, 16), "c": weights(rng, 64)},
        {"X": rng.normal(size=(m, 64))},
    ),
    autoencoder_loss,
)

FACTORIZATION = Workload(
    "factorization",
    "embeddings of 2,000 users and 1,000 items, rank 16",
    100_000,
    equations("""
        user: index[m]
        item: index[m]
        rating: input[m]
        U: param[users, k]
        V: param[items, k]
        score: output = sum(U[user] * V[item], axis=1)
        J: loss = mean((score - rating) ** 2)
    """),
    lambda rng, m: Problem(
        {"U": weights(rng, 2000, 16, fan_in=4), "V": weights(rng, 1000, 16, fan_in=4)},
        {
            "user": rng.integers(2000, size=m),
            "item": rng.integers(1000, size=m),
            "rating": rng.normal(size=m),
        },
    ),
    lambda xp, U, V, user, item, rating: xp.squared_error(
        xp.sum(xp.take(U, user) * xp.take(V, item), 1), rating
    ),
    has_two_layouts=False,
)


def residual_loss(xp: Arrays, X: Array, y: Array, **p: Array) -> Array:
    hidden = xp.silu(xp.matmul(xp.layer_norm(X, p["gain"], p["shift"]), p["W1"]))
    return xp.squared_error(xp.matmul(xp.affine(hidden, p["W2"], X), p["v"]), y)


RESIDUAL = Workload(
    "residual",
    "layer norm and a residual block 32-64-32, silu",
    2_048,
    equations("""
        X: input[m, n]
        y: input[m]
        gain: param[n] = 1
        shift: param[n] = 0
        W1: param[n, h]
        W2: param[h, n]
        v: param[n]
        N = (X - mean(X, axis=1, keepdims=True)) / sqrt(var(X, axis=1, keepdims=True) + 1e-5)
        H = silu((N * gain + shift) @ W1)
        f: output = (X + H @ W2) @ v
        J: loss = mean((f - y) ** 2)
    """),
    lambda rng, m: Problem(
        {
            "gain": 1 + weights(rng, 32),
            "shift": weights(rng, 32),
            "W1": weights(rng, 32, 64),
            "W2": weights(rng, 64, 32),
            "v": weights(rng, 32),
        },
        {"X": rng.normal(size=(m, 32)), "y": rng.normal(size=m)},
    ),
    residual_loss,
)

WORKLOADS = (
    TINY,
    REGRESSOR,
    RESIDUAL,
    AUTOENCODER,
    SOFTMAX,
    WAVES,
    FOCAL,
    MIXTURE,
    POISSON,
    FACTORIZATION,
    RIDGE,
)
