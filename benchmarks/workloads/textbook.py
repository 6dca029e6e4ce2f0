"""The classic workloads in textbook NumPy: one equation a line, with no checks or safeguards."""

import numpy as np

from benchmarks.workloads.workload import Layers, Named


def logistic(p: Named, X: np.ndarray, Y: np.ndarray) -> Named:
    m = X.shape[1]
    A = 1 / (1 + np.exp(-(p["w"].T @ X + p["b"])))
    J = -np.mean(Y * np.log(A) + (1 - Y) * np.log(1 - A))
    dZ = A - Y
    return {"loss": J, "w": X @ dZ.T / m, "b": np.sum(dZ) / m}


def network(layers: Layers, p: Named, X: np.ndarray, Y: np.ndarray) -> Named:
    m, depth, relu = X.shape[1], len(layers.widths) - 1, layers.activation == "relu"
    A = [X]
    for l in range(1, depth):
        Z = p[f"W{l}"] @ A[-1] + p[f"b{l}"]
        A.append(np.maximum(Z, 0) if relu else np.tanh(Z))
    Z = p[f"W{depth}"] @ A[-1] + p[f"b{depth}"]
    if layers.loss == "binary_cross_entropy":
        P = 1 / (1 + np.exp(-Z))
        J = -np.mean(Y * np.log(P) + (1 - Y) * np.log(1 - P))
    else:
        E = np.exp(Z)
        P = E / np.sum(E, axis=0)
        J = -np.sum(Y * np.log(P)) / m

    result = {"loss": J}
    dZ = P - Y
    for l in range(depth, 0, -1):
        result[f"W{l}"] = dZ @ A[l - 1].T / m
        result[f"b{l}"] = np.sum(dZ, axis=1, keepdims=True) / m
        if l > 1:
            dZ = np.dot(p[f"W{l}"].T, dZ) * (A[l - 1] > 0 if relu else 1 - A[l - 1] ** 2)
    return result


def peaks(p: Named, x: np.ndarray, y: np.ndarray) -> Named:
    decay = np.exp(-p["k"] * x)
    u = {n: (x - p["c" + n]) / p["s" + n] for n in "123"}
    bump = {n: np.exp(-(u[n] ** 2)) for n in "123"}
    r = p["a0"] * decay + p["a1"] * bump["1"] + p["a2"] * bump["2"] + p["a3"] * bump["3"] - y
    df = 2 * r / len(x)

    result = {"loss": np.mean(r**2)}
    result["a0"] = np.sum(df * decay)
    result["k"] = -p["a0"] * np.sum(df * decay * x)
    for n in "123":
        weighted = df * bump[n]
        result["a" + n] = np.sum(weighted)
        result["c" + n] = 2 * p["a" + n] / p["s" + n] * np.sum(weighted * u[n])
        result["s" + n] = 2 * p["a" + n] / p["s" + n] * np.sum(weighted * u[n] ** 2)
    return result
