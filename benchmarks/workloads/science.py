"""Statisticians' and physicists' models: special functions, no examples' axis, linear algebra."""

import numpy as np

from benchmarks.arrays import Array, Arrays
from benchmarks.workloads.regressions import linear_model
from benchmarks.workloads.workload import Problem, Workload, coin_flips, equations, weights

PROBIT = linear_model(
    "probit",
    "probit regression",
    (20_000, 10),
    """
    assert 0 <= y <= 1
    p: output = 0.5 * (1 + erf(z / sqrt(2)))
    J: loss = -mean(y * log(p) + (1 - y) * log(1 - p))
    """,
    coin_flips,
    lambda xp, z, y, w: -(y * xp.log_ndtr(z) + (1 - y) * xp.log_ndtr(-z)).mean(),
)


def tobit_loss(xp: Arrays, w: Array, log_s: Array, X: Array, y: Array) -> Array:
    r = (y - xp.matmul(X, w)) * xp.exp(-log_s)
    return -xp.library.where(y > 0, -0.5 * r**2 - log_s, xp.log_ndtr(r)).mean()


TOBIT = Workload(
    "tobit",
    "regression censored at 0, 8 features",
    10_000,
    equations("""
        X: input[m, n]
        y: input[m]
        w: param[n]
        log_s: param
        r = (y - X @ w) / exp(log_s)
        censored = 0.5 * (1 + erf(r / sqrt(2)))
        J: loss = -mean(where(y > 0, -0.5 * r**2 - log_s, log(censored)))
    """),
    lambda rng, m: Problem(
        {"w": weights(rng, 8), "log_s": 0.2},
        {"X": rng.normal(size=(m, 8)), "y": np.maximum(rng.normal(0.4, size=m), 0)},
    ),
    tobit_loss,
)


def hierarchical_loss(xp: Arrays, group: Array, x: Array, y: Array, **p: Array) -> Array:
    intercept = p["mu"] + xp.exp(p["log_tau"]) * p["offset"]
    r = (y - xp.take(intercept, group) - p["slope"] * x) * xp.exp(-p["log_s"])
    prior = (p["offset"] ** 2).sum() + p["mu"] ** 2 + p["log_tau"] ** 2
    return (0.5 * r**2 + p["log_s"]).sum() + 0.5 * prior


HIERARCHICAL = Workload(
    "hierarchical",
    "varying intercepts in 12 groups, with priors",
    200,
    equations("""
        group: index[m]
        x: input[m]
        y: input[m]
        offset: param[groups]
        mu: param
        log_tau: param
        slope: param
        log_s: param
        intercept = mu + exp(log_tau) * offset
        r = (y - intercept[group] - slope * x) / exp(log_s)
        J: loss = sum(0.5 * r**2 + log_s) + 0.5 * (sum(offset**2) + mu**2 + log_tau**2)
    """),
    lambda rng, m: Problem(
        {"offset": rng.normal(size=12), "mu": 0.3, "log_tau": -0.5, "slope": 0.7, "log_s": 0.1},
        {"group": rng.integers(12, size=m), "x": rng.normal(size=m), "y": rng.normal(size=m)},
    ),
    hierarchical_loss,
    has_two_layouts=False,
)


def pairs_loss(xp: Arrays, P: Array, mass: Array) -> Array:
    if xp.transposed:
        squared = ((P[:, :, None] - P[:, None, :]) ** 2).sum(0)
    else:
        squared = ((P[:, None, :] - P[None, :, :]) ** 2).sum(2)
    return -0.5 * (mass[:, None] * mass / xp.library.sqrt(squared + 0.01)).sum()


PAIRS = Workload(
    "pairs",
    "softened gravity between all pairs of particles",
    256,
    equations("""
        mass: input[n]
        P: param[n, 3]
        squared = sum((P[:, None, :] - P[None, :, :]) ** 2, axis=2)
        J: loss = -0.5 * sum(mass[:, None] * mass / sqrt(squared + 0.01))
    """),
    lambda rng, n: Problem({"P": rng.normal(size=(n, 3))}, {"mass": 0.5 + rng.random(n)}),
    pairs_loss,
)


def process_loss(xp: Arrays, x: Array, y: Array, **p: Array) -> Array:
    shape = xp.exp(-0.5 * ((x[:, None] - x) * xp.exp(-p["log_l"])) ** 2)
    L = xp.cholesky(xp.exp(p["log_a"]) * shape + xp.exp(p["log_noise"]) * xp.identity(y))
    return 0.5 * (xp.solve_lower(L, y) ** 2).sum() + xp.log(L.diagonal()).sum()


PROCESS = Workload(
    "process",
    "a Gaussian process's marginal likelihood",
    150,
    equations("""
        x: input[m]
        y: input[m]
        log_a: param
        log_l: param
        log_noise: param
        K = exp(log_a) * exp(-0.5 * ((x[:, None] - x) / exp(log_l)) ** 2) + exp(log_noise) * eye(m)
        L = cholesky(K)
        z = solve_triangular(L, y, lower=True)
        J: loss = 0.5 * sum(z**2) + sum(log(diagonal(L)))
    """),
    lambda rng, m: Problem(
        {"log_a": 0.1, "log_l": 0.3, "log_noise": -1.0},
        {"x": np.linspace(0, 10, m), "y": rng.normal(size=m)},
    ),
    process_loss,
    has_two_layouts=False,
)


def pose_output(xp: Arrays, angle: Array, tx: Array, depth: Array, x: Array, z: Array) -> Array:
    c, s = xp.cos(angle), xp.sin(angle)
    return (c * x - s * z + tx) / (s * x + c * z + depth)


POSE = Workload(
    "pose",
    "points seen by a camera in the plane",
    5,
    equations("""
        x: input[m]
        z: input[m]
        seen: input[m]
        angle: param
        tx: param
        depth: param
        c = cos(angle)
        s = sin(angle)
        u: output = (c * x - s * z + tx) / (s * x + c * z + depth)
        J: loss = mean((u - seen) ** 2)
    """),
    lambda rng, m: Problem(
        {"angle": 0.3, "tx": 0.2, "depth": 6.0},
        {"x": rng.normal(size=m), "z": rng.normal(size=m), "seen": rng.normal(size=m)},
    ),
    lambda xp, seen, **arrays: xp.squared_error(pose_output(xp, **arrays), seen),
    pose_output,
    ("x", "z"),
    has_two_layouts=False,
)

WORKLOADS = (PROBIT, TOBIT, HIERARCHICAL, PAIRS, PROCESS)
