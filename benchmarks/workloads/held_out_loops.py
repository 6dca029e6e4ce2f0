"""Loops that nothing was tuned on. A workload's size is its number of turns."""

import numpy as np

from benchmarks.arrays import Array, Arrays
from benchmarks.workloads.workload import Named, Problem, Workload, equations


def smoothing_loss(xp: Arrays, alpha: Array, beta: Array, phi: Array, y: Array) -> Array:
    def turn(level: Array, trend: Array, y: Array, alpha: Array, beta: Array, phi: Array) -> tuple:
        forecast = level + phi * trend
        error = y - forecast
        return (forecast + alpha * error, phi * trend + beta * error), error

    _, errors = xp.scan(turn, (y[0], xp.library.zeros_like(phi)), (y,), (alpha, beta, phi))
    return (errors**2).mean()


def smoothing_by_hand(p: Named, y: Array) -> Named:
    alpha, beta, phi = (p[name][()] for name in ("alpha", "beta", "phi"))
    level, trend, saved = y[0], 0, []
    for value in y:
        forecast = level + phi * trend
        error = value - forecast
        saved.append((trend, error))
        level, trend = forecast + alpha * error, phi * trend + beta * error
    loss = dlevel = dtrend = dalpha = dbeta = dphi = 0
    scale = 2 / len(y)
    for trend, error in reversed(saved):
        loss += error**2
        dalpha += dlevel * error
        dbeta += dtrend * error
        dlevel -= scale * error + alpha * dlevel + beta * dtrend
        dphi += (dlevel + dtrend) * trend
        dtrend = phi * (dlevel + dtrend)
    return {"loss": loss / len(y), "alpha": dalpha, "beta": dbeta, "phi": dphi}


SMOOTHING = Workload(
    "smoothing",
    "exponential smoothing with a damped trend",
    3000,
    equations("""
        y: input[T]
        alpha: param = 0.3
        beta: param = 0.1
        phi: param = 0.9
        level, trend, J = y[0], 0, 0
        for value in y:
            forecast = level + phi * trend
            error = value - forecast
            J += error**2
            level, trend = forecast + alpha * error, phi * trend + beta * error
        J: loss = J / T
    """),
    lambda rng, T: Problem(
        {"alpha": 0.3, "beta": 0.1, "phi": 0.9}, {"y": rng.normal(size=T).cumsum()}
    ),
    smoothing_loss,
    textbook=smoothing_by_hand,
)


def learner_loss(xp: Arrays, rate: Array, sharpness: Array, choice: Array, reward: Array) -> Array:
    def turn(left: Array, right: Array, choice: Array, reward: Array, rate: Array) -> tuple:
        updated = (
            left + rate * (1 - choice) * (reward - left),
            right + rate * choice * (reward - right),
        )
        return updated, right - left

    zeros = xp.library.zeros_like(choice[:, 0])
    _, gaps = xp.scan(turn, (zeros, zeros), (choice.T, reward.T), (rate,))
    return xp.binary_cross_entropy(sharpness * gaps, choice.T)


def learner_by_hand(p: Named, choice: Array, reward: Array) -> Named:
    rate, sharpness = p["rate"][()], p["sharpness"][()]
    left = right = dleft = dright = np.zeros_like(choice[:, 0])
    loss, drate, dsharpness, saved = 0, 0, 0, []
    for c, r in zip(choice.T, reward.T, strict=True):
        z = sharpness * (right - left)
        loss += (np.logaddexp(0, z) - c * z).sum()
        saved.append((c, r, left, right, z))
        left, right = left + rate * (1 - c) * (r - left), right + rate * c * (r - right)
    for c, r, left, right, z in reversed(saved):
        dz = (1 / (1 + np.exp(-z)) - c) / choice.size
        drate += (dleft * (1 - c)) @ (r - left) + (dright * c) @ (r - right)
        dsharpness += dz @ (right - left)
        dleft = dleft * (1 - rate * (1 - c)) - sharpness * dz
        dright = dright * (1 - rate * c) + sharpness * dz
    return {"loss": loss / choice.size, "rate": drate, "sharpness": dsharpness}


LEARNER = Workload(
    "learner",
    "reinforcement learning of two choices by 200 subjects",
    300,
    equations("""
        B: examples
        choice: input[B, T]
        reward: input[B, T]
        rate: param = 0.2
        sharpness: param = 2
        left = right = zeros(B)
        J = 0
        for t in range(T):
            c = choice[:, t]
            z = sharpness * (right - left)
            J += sum(softplus(z) - c * z)
            left = left + rate * (1 - c) * (reward[:, t] - left)
            right = right + rate * c * (reward[:, t] - right)
        J: loss = J / (B * T)
    """),
    lambda rng, T: Problem(
        {"rate": 0.2, "sharpness": 2.0},
        {"choice": rng.integers(0, 2, (200, T)).astype(float), "reward": rng.random((200, T))},
    ),
    learner_loss,
    textbook=learner_by_hand,
)

WORKLOADS = (SMOOTHING, LEARNER)
