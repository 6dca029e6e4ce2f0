"""Loops over one long series with a small state. A workload's size is its number of turns."""

from typing import Any

import numpy as np

from benchmarks.arrays import Array, Arrays
from benchmarks.workloads import by_hand
from benchmarks.workloads.workload import Problem, Workload, equations, weights


def garch_loss(xp: Arrays, mu: Array, omega: Array, alpha: Array, beta: Array, r: Array) -> Array:
    def turn(s2: Array, drive: Array, beta: Array) -> tuple:
        s2 = drive + beta * s2
        return (s2,), s2

    squares = (r - mu) ** 2
    _, later = xp.scan(turn, (r.var(),), (omega + alpha * squares[:-1],), (beta,))
    s2 = xp.library.concatenate([r.var()[None], later])
    return (xp.log(s2) + squares / s2).sum() / 2


GARCH = Workload(
    "garch",
    "GARCH(1, 1) volatility",
    5000,
    equations("""
        r: input[T]
        mu: param
        omega: param = 0.1
        alpha: param = 0.1
        beta: param = 0.8
        e = r - mu
        s2 = zeros(T)
        s2[0] = var(r)
        for t in range(1, T):
            s2[t] = omega + alpha * e[t - 1] ** 2 + beta * s2[t - 1]
        J: loss = sum(log(s2) + e**2 / s2) / 2
    """),
    lambda rng, T: Problem(
        {"mu": 0.05, "omega": 0.1, "alpha": 0.1, "beta": 0.8}, {"r": rng.normal(size=T)}
    ),
    garch_loss,
    textbook=by_hand.garch,
)


def runge_kutta_loss(xp: Arrays, rates: Array, u0: Array, Y: Array) -> Array:
    def turn(u: Array, _: Array, rates: Array) -> tuple:
        def slope(u: Array) -> Array:
            prey, predators = u[0], u[1]
            return xp.library.stack(
                [prey * (rates[0] - rates[1] * predators), predators * (rates[3] * prey - rates[2])]
            )

        k1 = slope(u)
        k2 = slope(u + 0.005 * k1)
        k3 = slope(u + 0.005 * k2)
        k4 = slope(u + 0.01 * k3)
        u = u + 0.01 / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return (u,), u

    return xp.squared_error(xp.scan(turn, (u0,), (Y,), (rates,))[1], Y)


RUNGE_KUTTA = Workload(
    "runge-kutta",
    "prey and predators by the Runge-Kutta method",
    1000,
    equations("""
        Y: input[T, 2]
        rates: param[4] = 1
        u0: param[2] = 1

        def slope(u):
            prey, predators = u
            a, b, c, d = rates
            return array([prey * (a - b * predators), predators * (d * prey - c)])

        u = u0
        us = []
        for t in range(T):
            k1 = slope(u)
            k2 = slope(u + 0.005 * k1)
            k3 = slope(u + 0.005 * k2)
            k4 = slope(u + 0.01 * k3)
            u = u + 0.01 / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
            us.append(u)
        J: loss = mean((stack(us) - Y) ** 2)
    """),
    lambda rng, T: Problem(
        {"rates": np.array([1.1, 0.9, 1.0, 0.8]), "u0": np.array([1.5, 1.0])},
        {"Y": rng.uniform(0.5, 2, size=(T, 2))},
    ),
    runge_kutta_loss,
    textbook=by_hand.runge_kutta,
)


def markov_loss(xp: Arrays, transition: Array, mu: Array, log_sigma: Array, y: Array) -> Array:
    def turn(log_alpha: Array, log_b: Array, log_A: Array) -> tuple:
        return (xp.shifted_logsumexp(log_alpha[:, None] + log_A) + log_b,), None

    log_B = -(((y[:, None] - mu) / xp.exp(log_sigma)) ** 2) / 2 - log_sigma
    (last,), _ = xp.scan(turn, (log_B[0],), (log_B[1:],), (xp.log_softmax_along(transition, 1),))
    return -xp.shifted_logsumexp(last)


MARKOV = Workload(
    "markov",
    "a hidden Markov model of 4 states",
    2000,
    equations("""
        y: input[T]
        transition: param[k, k]
        mu: param[k] = randn
        log_sigma: param[k]
        log_A = log_softmax(transition, axis=1)
        log_B = -((y[:, None] - mu[None, :]) / exp(log_sigma)) ** 2 / 2 - log_sigma
        log_alpha = log_B[0]
        for t in range(1, T):
            log_alpha = logsumexp(log_alpha[:, None] + log_A, axis=0) + log_B[t]
        J: loss = -logsumexp(log_alpha)
    """),
    lambda rng, T: Problem(
        {"transition": weights(rng, 4, 4), "mu": rng.normal(size=4), "log_sigma": weights(rng, 4)},
        {"y": rng.normal(size=T)},
    ),
    markov_loss,
    textbook=by_hand.markov,
)


def kalman_loss(xp: Arrays, F: Array, H: Array, log_q: Array, log_r: Array, Y: Array) -> Array:
    def turn(x: Array, P: Array, y: Array, *fixed: Any) -> tuple:
        F, H, Q, R = fixed
        v, C = y - H @ x, H @ P
        S = C @ H.T + R
        w, G = xp.solve(S, v), xp.solve(S, C)
        return (F @ (x + C.T @ w), F @ (P - C.T @ G) @ F.T + Q), v @ w + xp.logdet(S)

    Q, R = (xp.library.diag(xp.exp(log)) for log in (log_q, log_r))
    start = (xp.library.zeros_like(log_q), xp.identity(log_q))
    return xp.scan(turn, start, (Y,), (F, H, Q, R))[1].sum() / 2


KALMAN = Workload(
    "kalman",
    "a Kalman filter of 2 states and 2 measurements",
    1000,
    equations("""
        Y: input[T, p]
        F: param[n, n] = 0.5 * eye(n)
        H: param[p, n]
        log_q: param[n]
        log_r: param[p]
        Q, R = diag(exp(log_q)), diag(exp(log_r))
        x, P, J = zeros(n), eye(n), 0
        for t in range(T):
            v = Y[t] - H @ x
            C = H @ P
            S = C @ H.T + R
            w = solve(S, v)
            J += (v @ w + logdet(S)) / 2
            x = F @ (x + C.T @ w)
            P = F @ (P - C.T @ solve(S, C)) @ F.T + Q
        J: loss = J
    """),
    lambda rng, T: Problem(
        {
            "F": np.array([[0.7, 0.2], [-0.1, 0.6]]),
            "H": weights(rng, 2, 2),
            "log_q": weights(rng, 2),
            "log_r": weights(rng, 2),
        },
        {"Y": rng.normal(size=(T, 2))},
    ),
    kalman_loss,
    textbook=by_hand.kalman,
)

WORKLOADS = (GARCH, RUNGE_KUTTA, MARKOV, KALMAN)
