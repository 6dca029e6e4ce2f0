"""Logistic regression element by element, on Python's own lists and floats."""

import math
from functools import partial

from benchmarks.cases import DECLARED, Call, Calls, Case
from benchmarks.workloads.workload import Named, Problem


def prepare(contender: str, case: Case, problem: Problem) -> Calls:
    w, b = problem.params["w"].ravel().tolist(), float(problem.params["b"])
    examples, labels = problem.inputs["X"].T.tolist(), problem.inputs["Y"].ravel().tolist()
    return {DECLARED: Call(partial(logistic, w, b, examples, labels), dict)}


def logistic(w: list[float], b: float, examples: list[list[float]], labels: list[float]) -> Named:
    m, n = len(examples), len(w)
    J, dw, db = 0.0, [0.0] * n, 0.0
    for x, y in zip(examples, labels, strict=True):
        z = b
        for j in range(n):
            z += w[j] * x[j]
        a = 1 / (1 + math.exp(-z))
        J -= y * math.log(a) + (1 - y) * math.log(1 - a)
        dz = a - y
        for j in range(n):
            dw[j] += x[j] * dz
        db += dz
    return {"loss": J / m, "w": [[total / m] for total in dw], "b": db / m}
