"""Series' gradients typed in NumPy: the model's loop forwards, and one loop backwards."""

import numpy as np

from benchmarks.arrays import Array
from benchmarks.workloads.workload import Named


def garch(p: Named, r: Array) -> Named:
    omega, alpha, beta = (p[name][()] for name in ("omega", "alpha", "beta"))
    e = r - p["mu"]
    s2 = np.empty_like(r)
    s2[0] = r.var()
    for t in range(1, len(r)):
        s2[t] = omega + alpha * e[t - 1] ** 2 + beta * s2[t - 1]
    ds2 = (1 - e**2 / s2) / (2 * s2)
    for t in reversed(range(1, len(r))):
        ds2[t - 1] += beta * ds2[t]
    return {
        "loss": (np.log(s2) + e**2 / s2).sum() / 2,
        "mu": -(e / s2).sum() - 2 * alpha * ds2[1:] @ e[:-1],
        "omega": ds2[1:].sum(),
        "alpha": ds2[1:] @ e[:-1] ** 2,
        "beta": ds2[1:] @ s2[:-1],
    }


def runge_kutta(p: Named, Y: Array) -> Named:
    a, b, c, d = p["rates"]
    drates = np.zeros_like(p["rates"])

    def slope(u: Array) -> Array:
        prey, predators = u
        return np.array([prey * (a - b * predators), predators * (d * prey - c)])

    def back(u: Array, dk: Array) -> Array:
        (prey, predators), (first, second) = u, dk
        first_prey, second_predators = first * prey, second * predators
        drates[:] += first_prey, -first_prey * predators, -second_predators, second_predators * prey
        return np.array(
            [
                first * (a - b * predators) + d * second_predators,
                second * (d * prey - c) - b * first_prey,
            ]
        )

    u, U, stages = p["u0"], np.empty_like(Y), []
    for t in range(len(Y)):
        k1 = slope(u)
        k2 = slope(u2 := u + 0.005 * k1)
        k3 = slope(u3 := u + 0.005 * k2)
        k4 = slope(u4 := u + 0.01 * k3)
        stages.append((u, u2, u3, u4))
        U[t] = u = u + 0.01 / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    dU, du = 2 * (U - Y) / Y.size, np.zeros_like(u)
    for t in reversed(range(len(Y))):
        u, u2, u3, u4 = stages[t]
        du = du + dU[t]
        share = 0.01 / 6 * du
        du4 = back(u4, share)
        du3 = back(u3, 2 * share + 0.01 * du4)
        du2 = back(u2, 2 * share + 0.005 * du3)
        du = du + du4 + du3 + du2 + back(u, share + 0.005 * du2)
    return {"loss": ((U - Y) ** 2).mean(), "rates": drates, "u0": du}


def markov(p: Named, y: Array) -> Named:
    def logsumexp(z: Array) -> Array:
        top = z.max(axis=0)
        return top + np.log(np.exp(z - top).sum(axis=0))

    log_A = p["transition"] - logsumexp(p["transition"].T)[:, None]
    sigma = np.exp(p["log_sigma"])
    U = (y[:, None] - p["mu"]) / sigma
    log_B = -(U**2) / 2 - p["log_sigma"]
    log_alpha, dlog_B, dlog_A = log_B.copy(), np.empty_like(log_B), np.zeros_like(log_A)
    for t in range(1, len(y)):
        log_alpha[t] += logsumexp(log_alpha[t - 1][:, None] + log_A)
    loss = -logsumexp(log_alpha[-1])
    dlog_B[-1] = -np.exp(log_alpha[-1] + loss)
    for t in reversed(range(1, len(y))):
        pairs = np.exp(log_alpha[t - 1][:, None] + log_A - (log_alpha[t] - log_B[t])) * dlog_B[t]
        dlog_A += pairs
        dlog_B[t - 1] = pairs.sum(axis=1)
    return {
        "loss": loss,
        "transition": dlog_A - np.exp(log_A) * dlog_A.sum(axis=1, keepdims=True),
        "mu": (dlog_B * U).sum(axis=0) / sigma,
        "log_sigma": (dlog_B * (U**2 - 1)).sum(axis=0),
    }


def kalman(p: Named, Y: Array) -> Named:
    F, H, q, r = p["F"], p["H"], np.exp(p["log_q"]), np.exp(p["log_r"])
    Q, R = np.diag(q), np.diag(r)
    x, P, loss, saved = np.zeros_like(q), np.eye(len(q), dtype=q.dtype), 0, []
    for y in Y:
        v, C = y - H @ x, H @ P
        S = C @ H.T + R
        w, G = np.linalg.solve(S, v), np.linalg.solve(S, C)
        loss += (v @ w + np.linalg.slogdet(S).logabsdet) / 2
        x_filtered, P_filtered = x + C.T @ w, P - C.T @ G
        saved.append((x, P, C, S, w, G, x_filtered, P_filtered))
        x, P = F @ x_filtered, F @ P_filtered @ F.T + Q
    dx, dP, dF, dH, dQ, dR = map(np.zeros_like, (x, P, F, H, Q, R))
    for x, P, C, S, w, G, x_filtered, P_filtered in reversed(saved):
        dQ += dP
        dF += np.outer(dx, x_filtered) + (dP + dP.T) @ F @ P_filtered
        dx, dP = F.T @ dx, F.T @ dP @ F
        dv = G @ dx + w
        dS = (np.linalg.inv(S) + np.outer(w, w)) / 2 - np.outer(dv, w) + G @ dP @ G.T
        dC = np.outer(w, dx) - G @ (dP + dP.T) + dS @ H
        dR += dS
        dH += dS.T @ C + dC @ P - np.outer(dv, x)
        dx, dP = dx - H.T @ dv, dP + H.T @ dC
    return {"loss": loss, "F": dF, "H": dH, "log_q": q * dQ.diagonal(), "log_r": r * dR.diagonal()}
