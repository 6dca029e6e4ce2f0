"""Workloads that run only on request, so that they show how the tuning carries over.

One that has been tuned on belongs with the other kinds, and a fresh one here.
"""

import numpy as np

from benchmarks.arrays import Array, Arrays
from benchmarks.workloads.workload import Named, Problem, Workload, coin_flips, equations, weights


def weibull_loss(xp: Arrays, w: Array, log_k: Array, X: Array, t: Array, event: Array) -> Array:
    z = xp.exp(log_k) * (xp.log(t) - xp.matmul(X, w))
    return (xp.exp(z) - event * (log_k + z)).mean()


def weibull_by_hand(p: Named, X: np.ndarray, t: np.ndarray, event: np.ndarray) -> Named:
    k = np.exp(p["log_k"])
    z = k * (np.log(t) - X @ p["w"])
    hazard = np.exp(z)
    dz = (hazard - event) / len(t)
    return {
        "loss": np.mean(hazard - event * (p["log_k"] + z)),
        "w": -k * (X.T @ dz),
        "log_k": np.sum(dz * z) - np.mean(event),
    }


WEIBULL = Workload(
    "weibull",
    "censored Weibull survival times, 12 features",
    40_000,
    equations("""
        X: input[m, n]
        t: input[m]
        event: input[m]
        w: param[n]
        log_k: param
        z = exp(log_k) * (log(t) - X @ w)
        J: loss = mean(exp(z) - event * (log_k + z))
    """),
    lambda rng, m: Problem(
        {"w": weights(rng, 12, fan_in=50), "log_k": 0.2},
        {"X": rng.normal(size=(m, 12)), "t": 0.1 + rng.random(m), "event": coin_flips(rng, m)},
    ),
    weibull_loss,
    textbook=weibull_by_hand,
)


def gated_loss(xp: Arrays, W: Array, G: Array, V: Array, X: Array, Y: Array) -> Array:
    hidden = xp.tanh(xp.matmul(X, W)) * xp.sigmoid(xp.matmul(X, G))
    return xp.squared_error(xp.matmul(hidden, V), Y)


def gated_by_hand(p: Named, X: np.ndarray, Y: np.ndarray) -> Named:
    T = np.tanh(X @ p["W"])
    S = 1 / (1 + np.exp(-(X @ p["G"])))
    H = T * S
    R = H @ p["V"] - Y
    dR = 2 * R / R.size
    dH = dR @ p["V"].T
    return {
        "loss": np.mean(R**2),
        "W": X.T @ (dH * S * (1 - T**2)),
        "G": X.T @ (dH * H * (1 - S)),
        "V": H.T @ dR,
    }


GATED = Workload(
    "gated",
    "a gated layer 18-40-3",
    3_000,
    equations("""
        X: input[m, n]
        Y: input[m, k]
        W: param[n, h]
        G: param[n, h]
        V: param[h, k]
        H = tanh(X @ W) * sigmoid(X @ G)
        J: loss = mean((H @ V - Y) ** 2)
    """),
    lambda rng, m: Problem(
        {"W": weights(rng, 18, 40), "G": weights(rng, 18, 40), "V": weights(rng, 40, 3)},
        {"X": rng.normal(size=(m, 18)), "Y": rng.normal(size=(m, 3))},
    ),
    gated_loss,
    textbook=gated_by_hand,
)


def answers_loss(xp: Arrays, person: Array, item: Array, y: Array, **p: Array) -> Array:
    gap = xp.take(p["ability"], person) - xp.take(p["difficulty"], item)
    return xp.binary_cross_entropy(xp.take(p["sharpness"], item) * gap, y)


def answers_by_hand(p: Named, person: np.ndarray, item: np.ndarray, y: np.ndarray) -> Named:
    gap, sharpness = p["ability"][person] - p["difficulty"][item], p["sharpness"][item]
    right = 1 / (1 + np.exp(-sharpness * gap))
    dz = (right - y) / len(y)
    grads = {name: np.zeros_like(value) for name, value in p.items()}
    np.add.at(grads["ability"], person, dz * sharpness)
    np.add.at(grads["difficulty"], item, -dz * sharpness)
    np.add.at(grads["sharpness"], item, dz * gap)
    return {"loss": -np.mean(y * np.log(right) + (1 - y) * np.log(1 - right)), **grads}


ANSWERS = Workload(
    "answers",
    "item response theory: 800 people, 60 items",
    25_000,
    equations("""
        person: index[m]
        item: index[m]
        y: input[m]
        ability: param[people]
        difficulty: param[items]
        sharpness: param[items]
        right = sigmoid(sharpness[item] * (ability[person] - difficulty[item]))
        J: loss = -mean(y * log(right) + (1 - y) * log(1 - right))
    """),
    lambda rng, m: Problem(
        {
            "ability": rng.normal(size=800),
            "difficulty": rng.normal(size=60),
            "sharpness": 0.5 + rng.random(60),
        },
        {
            "person": rng.integers(800, size=m),
            "item": rng.integers(60, size=m),
            "y": coin_flips(rng, m),
        },
    ),
    answers_loss,
    has_two_layouts=False,
    textbook=answers_by_hand,
)


def spectrum_loss(xp: Arrays, height: Array, center: Array, width: Array, **data: Array) -> Array:
    u = (xp.column(data["x"]) - xp.row(center)) / xp.row(width)
    r = xp.sum(xp.row(height) / (1 + u**2), 1) - data["y"]
    return xp.library.sqrt(1 + r**2).mean()


def spectrum_by_hand(p: Named, x: np.ndarray, y: np.ndarray) -> Named:
    u = (x[:, None] - p["center"]) / p["width"]
    line = 1 / (1 + u**2)
    r = line @ p["height"] - y
    penalty = np.sqrt(1 + r**2)
    dr = r / penalty / len(x)
    slope = 2 * p["height"] / p["width"] * u * line**2
    return {
        "loss": np.mean(penalty),
        "height": dr @ line,
        "center": dr @ slope,
        "width": dr @ (slope * u),
    }


SPECTRUM = Workload(
    "spectrum",
    "six Lorentzian lines, pseudo-Huber loss",
    4_000,
    equations("""
        x: input[m]
        y: input[m]
        height: param[k]
        center: param[k]
        width: param[k] = 1
        f: output = sum(height / (1 + ((x[:, None] - center) / width) ** 2), axis=1)
        J: loss = mean(sqrt(1 + (f - y) ** 2))
    """),
    lambda rng, m: Problem(
        {"height": rng.random(6), "center": np.linspace(1, 9, 6), "width": 0.3 + rng.random(6)},
        {"x": np.linspace(0, 10, m), "y": rng.random(m)},
    ),
    spectrum_loss,
    textbook=spectrum_by_hand,
)


def dose_loss(xp: Arrays, log_dose: Array, y: Array, **p: Array) -> Array:
    share = xp.sigmoid(p["hill"] * (log_dose - p["middle"]))
    return xp.squared_error(p["low"] + (p["high"] - p["low"]) * share, y)


def dose_by_hand(p: Named, log_dose: np.ndarray, y: np.ndarray) -> Named:
    share = 1 / (1 + np.exp(-p["hill"] * (log_dose - p["middle"])))
    r = p["low"] + (p["high"] - p["low"]) * share - y
    df = 2 * r / len(y)
    dz = df * (p["high"] - p["low"]) * share * (1 - share)
    return {
        "loss": np.mean(r**2),
        "low": np.sum(df * (1 - share)),
        "high": np.sum(df * share),
        "hill": np.sum(dz * (log_dose - p["middle"])),
        "middle": -p["hill"] * np.sum(dz),
    }


DOSE = Workload(
    "dose",
    "a four-parameter dose-response curve",
    96,
    equations("""
        log_dose: input[m]
        y: input[m]
        low: param
        high: param
        hill: param
        middle: param
        f: output = low + (high - low) / (1 + exp(-hill * (log_dose - middle)))
        J: loss = mean((f - y) ** 2)
    """),
    lambda rng, m: Problem(
        {"low": 0.1, "high": 1.2, "hill": 1.5, "middle": 0.3},
        {"log_dose": np.linspace(-3, 3, m), "y": rng.random(m)},
    ),
    dose_loss,
    has_two_layouts=False,
    textbook=dose_by_hand,
)

WORKLOADS = (DOSE, SPECTRUM, GATED, ANSWERS, WEIBULL)
