"""Recurrent networks that predict a number at each turn. A workload's size is its turns."""

from collections.abc import Callable

import numpy as np

from benchmarks.arrays import Array, Arrays
from benchmarks.workloads.workload import Named, Problem, Workload, equations, weights

INPUTS = 8
NETWORK = """B: examples
X: input[B, T, n]
Y: input[B, T]
{parameters}
v: param[k]
h = c = zeros((B, k))
hs = []
for t in range(T):
{cell}
    hs.append(h)
J: loss = mean((stack(hs, axis=1) @ v - Y) ** 2)
"""


def sigmoid(z: Array) -> Array:
    return 1 / (1 + np.exp(-z))


def read_out(H: Array, v: Array, Y: Array) -> tuple[Named, Array]:
    """The loss with the gradient of v, and the gradient of the states H, which are (T, B, k)."""
    error = H @ v - Y.T
    dY = 2 * error / error.size
    return {"loss": (error**2).mean(), "v": np.tensordot(dY, H, 2)}, dY[:, :, None] * v


def scanned(
    xp: Arrays, turn: Callable, states: int, drive: Array, fixed: tuple, v: Array, Y: Array
) -> Array:
    """The loss. `drive` is the inputs' part of each turn, which needs no loop."""
    zeros = xp.library.zeros((Y.shape[0], v.shape[0]), dtype=v.dtype)
    _, H = xp.scan(turn, (zeros,) * states, (drive.transpose(1, 0, 2),), fixed)
    return xp.squared_error(H @ v, Y.T)


def rnn_loss(xp: Arrays, W: Array, U: Array, b: Array, v: Array, X: Array, Y: Array) -> Array:
    def turn(h: Array, drive: Array, U: Array) -> tuple:
        h = xp.tanh(drive + h @ U)
        return (h,), h

    return scanned(xp, turn, 1, X @ W + b, (U,), v, Y)


def rnn_by_hand(p: Named, X: Array, Y: Array) -> Named:
    hs = [np.zeros((len(X), len(p["v"])), X.dtype)]
    for t in range(X.shape[1]):
        hs.append(np.tanh(X[:, t] @ p["W"] + hs[-1] @ p["U"] + p["b"]))
    found, dH = read_out(np.stack(hs[1:]), p["v"], Y)
    dh, dW, dU, db = map(np.zeros_like, (hs[0], p["W"], p["U"], p["b"]))
    for t in reversed(range(X.shape[1])):
        dz = (dh + dH[t]) * (1 - hs[t + 1] ** 2)
        dW += X[:, t].T @ dz
        dU += hs[t].T @ dz
        db += dz.sum(axis=0)
        dh = dz @ p["U"].T
    return found | {"W": dW, "U": dU, "b": db}


def lstm_loss(xp: Arrays, W: Array, U: Array, b: Array, v: Array, X: Array, Y: Array) -> Array:
    def turn(h: Array, c: Array, drive: Array, U: Array) -> tuple:
        i, f, g, o = xp.split(drive + h @ U, 4)
        c = xp.sigmoid(f) * c + xp.sigmoid(i) * xp.tanh(g)
        h = xp.sigmoid(o) * xp.tanh(c)
        return (h, c), h

    return scanned(xp, turn, 2, X @ W + b, (U,), v, Y)


def lstm_by_hand(p: Named, X: Array, Y: Array) -> Named:
    k, saved = len(p["v"]), []
    hs = [c := np.zeros((len(X), k), X.dtype)]
    for t in range(X.shape[1]):
        z = X[:, t] @ p["W"] + hs[-1] @ p["U"] + p["b"]
        i, f, o = sigmoid(z[:, :k]), sigmoid(z[:, k : 2 * k]), sigmoid(z[:, 3 * k :])
        g, c_before = np.tanh(z[:, 2 * k : 3 * k]), c
        c = f * c + i * g
        saved.append((i, f, g, o, c_before, squashed := np.tanh(c)))
        hs.append(o * squashed)
    found, dH = read_out(np.stack(hs[1:]), p["v"], Y)
    dh, dc, dW, dU, db = map(np.zeros_like, (c, c, p["W"], p["U"], p["b"]))
    for t in reversed(range(X.shape[1])):
        i, f, g, o, c_before, squashed = saved[t]
        dh = dh + dH[t]
        dc = dc + dh * o * (1 - squashed**2)
        di, df = dc * g * i * (1 - i), dc * c_before * f * (1 - f)
        dz = np.concatenate([di, df, dc * i * (1 - g**2), dh * squashed * o * (1 - o)], axis=1)
        dW += X[:, t].T @ dz
        dU += hs[t].T @ dz
        db += dz.sum(axis=0)
        dh, dc = dz @ p["U"].T, dc * f
    return found | {"W": dW, "U": dU, "b": db}


def gru_loss(xp: Arrays, W: Array, U: Array, b: Array, v: Array, X: Array, Y: Array) -> Array:
    def turn(h: Array, drive: Array, U: Array) -> tuple:
        (x_r, x_z, x_g), (h_r, h_z, h_g) = xp.split(drive, 3), xp.split(h @ U, 3)
        z = xp.sigmoid(x_z + h_z)
        h = (1 - z) * xp.tanh(x_g + xp.sigmoid(x_r + h_r) * h_g) + z * h
        return (h,), h

    return scanned(xp, turn, 1, X @ W + b, (U,), v, Y)


def gru_by_hand(p: Named, X: Array, Y: Array) -> Named:
    k, saved = len(p["v"]), []
    hs = [h := np.zeros((len(X), k), X.dtype)]
    for t in range(X.shape[1]):
        a, s = X[:, t] @ p["W"] + p["b"], h @ p["U"]
        r, z = sigmoid(a[:, :k] + s[:, :k]), sigmoid(a[:, k : 2 * k] + s[:, k : 2 * k])
        g = np.tanh(a[:, 2 * k :] + r * s[:, 2 * k :])
        saved.append((r, z, g, s[:, 2 * k :]))
        hs.append(h := (1 - z) * g + z * h)
    found, dH = read_out(np.stack(hs[1:]), p["v"], Y)
    dh, dW, dU, db = map(np.zeros_like, (h, p["W"], p["U"], p["b"]))
    for t in reversed(range(X.shape[1])):
        r, z, g, s_g = saved[t]
        dh = dh + dH[t]
        dg = dh * (1 - z) * (1 - g**2)
        dr, dz = dg * s_g * r * (1 - r), dh * (hs[t] - g) * z * (1 - z)
        da, ds = np.concatenate([dr, dz, dg], axis=1), np.concatenate([dr, dz, dg * r], axis=1)
        dW += X[:, t].T @ da
        dU += hs[t].T @ ds
        db += da.sum(axis=0)
        dh = dh * z + ds @ p["U"].T
    return found | {"W": dW, "U": dU, "b": db}


# For each of PyTorch's layers: its gates, its cell, and its loss for the peers and by hand.
LAYERS = {
    "RNN": (1, "h = tanh(X[:, t] @ W + h @ U + b)", rnn_loss, rnn_by_hand),
    "GRU": (
        3,
        """
        a, s = X[:, t] @ W + b, h @ U
        r = sigmoid(a[:, :k] + s[:, :k])
        z = sigmoid(a[:, k:2*k] + s[:, k:2*k])
        g = tanh(a[:, 2*k:] + r * s[:, 2*k:])
        h = (1 - z) * g + z * h
        """,
        gru_loss,
        gru_by_hand,
    ),
    "LSTM": (
        4,
        """
        z = X[:, t] @ W + h @ U + b
        i, f, o = sigmoid(z[:, :k]), sigmoid(z[:, k:2*k]), sigmoid(z[:, 3*k:])
        c = f * c + i * tanh(z[:, 2*k:3*k])
        h = o * tanh(c)
        """,
        lstm_loss,
        lstm_by_hand,
    ),
}


def network(layer: str, units: int, sequences: int, turns: int) -> Workload:
    gates, cell, loss, by_hand = LAYERS[layer]
    width = f"{gates}*k" if gates > 1 else "k"

    def draw(rng: np.random.Generator, T: int) -> Problem:
        params = {"W": weights(rng, INPUTS, gates * units), "U": weights(rng, units, gates * units)}
        params |= {"b": weights(rng, gates * units), "v": weights(rng, units)}
        X, Y = rng.normal(size=(sequences, T, INPUTS)), rng.normal(size=(sequences, T))
        return Problem(params, {"X": X, "Y": Y})

    return Workload(
        f"{layer.lower()}-{units}",
        f"{layer} of {units} units on {sequences} sequences",
        turns,
        NETWORK.format(
            parameters=f"W: param[n, {width}]\nU: param[k, {width}]\nb: param[{width}]",
            cell="\n".join(f"    {line}" for line in equations(cell).strip().split("\n")),
        ),
        draw,
        loss,
        textbook=by_hand,
        torch_layer=layer,
    )


WORKLOADS = (
    network("RNN", 32, 64, 100),
    network("GRU", 24, 128, 60),
    network("GRU", 128, 32, 50),
    network("LSTM", 32, 32, 50),
    network("LSTM", 128, 32, 50),
)
