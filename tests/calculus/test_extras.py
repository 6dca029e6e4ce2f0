"""Curvature, Jacobians and per-example gradients, against finite differences of the gradient."""

import numpy as np
import pytest

import symgrad
from symgrad.calculus.derive import derive
from symgrad.calculus.extras import extras
from symgrad.errors import SymgradError
from symgrad.graph.traverse import topological
from symgrad.targets.evaluate import evaluate

SIZES = {"m": 5, "n": 3, "h": 4, "k": 2, "v": 6, "T": 3}
SEPARABLE = {
    "logistic": """
        X: input[n, m]; Y: input[1, m]; w: param[n, 1]; b: param
        A: output = sigmoid(w.T @ X + b)
        J: loss = -mean(Y * log(A) + (1 - Y) * log(1 - A)) + 0.1 / m * sum(w**2)""",
    "softmax": """
        X: input[m, n]; y: index[m]; W1: param[n, h]; b1: param[h]; W2: param[h, k]
        P: output = softmax(tanh(X @ W1 + b1) @ W2, axis=1)
        J: loss = -mean(log(P[arange(m), y]))""",
    "tied": """
        X: input[m, n]; W: param[n, h]; s: param
        R: output = where(X @ W > 0, X @ W, 0.1 * (X @ W)) @ W.T
        J: loss = mean((R - X)**2) / exp(s) + s""",
    "embeddings": """
        t: index[m, T]; u: index[m]; E: param[v, h]; c: param[v]
        score: output = sum(mean(E[t], axis=1) * E[u], axis=1) + c[u]
        J: loss = sum(softplus(score)) + sum(E**2)""",
    "curve": """
        x: input[m]; y: input[m]; b: param[4]
        f: output = b[0] * exp(-(x - b[1])**2 / b[2]**2) + x**b[3]
        J: loss = sum((f - y)**2)""",
    "mixture": """
        x: input[m, 1]; a: param[k]; mu: param[k]
        p: output = sum(softmax(a) * exp(-(x - mu)**2), axis=1)
        J: loss = -mean(log(p))""",
    "structure": """
        X: input[m, n]; L: param[n, n]; g: param[2 * n]
        C = cholesky(L @ L.T + eye(n))
        H = concatenate([solve(C, X.T).T, cumsum(X * g[:n], axis=1)], axis=1) * g
        out: output = max(reshape(H, (m, 2, n)), axis=2)
        J: loss = mean(out**2) + sum(log(diag(C))) + trace(inv(C))""",
    "root of a branch": """
        X: input[m, n]; c: param
        out: output = where(X + c / 9 > 0.6, sqrt(X + c / 9 - 0.6), 1)
        J: loss = sum(tanh(out))""",
    "class weights": """
        X: input[m, n]; y: index[m]; weight: input[k]; W: param[n, k]
        logp: output = log_softmax(X @ W, axis=1)
        J: loss = -mean(weight[y] * logp[arange(m), y])""",
    "masked": """
        X: input[m, n]; v: param[n]
        s = sqrt(v**2 + 1)
        out: output = where(X > 0.4, s, 0)
        J: loss = mean(out * X)""",
    "attention": """
        X: input[m, T, n]; Q: param[n, h]; K: param[n, h]
        out: output = softmax((X @ Q) @ (X @ K).mT, axis=-1) @ X
        J: loss = mean(out**2)""",
}
COUPLED = {
    "sum over all the examples": """
        X: input[m, n]; W: param[n, h]
        Z = X @ W
        out: output = (Z - mean(Z, axis=0)) / sqrt(var(Z, axis=0) + 1e-5)
        J: loss = mean(sin(out))""",
    "nonlinear function of a sum": """
        x: input[m]; w: param
        out: output = sin(w * x)
        J: loss = sqrt(mean(out**2))""",
    "relates the examples": """
        X: input[m, n]; w: param[n]
        out: output = exp(-(X * w) @ (X * w).T)
        J: loss = logdet(out + 2 * eye(m))""",
}


class Case:
    def __init__(self, text):
        self.derivation = derive(symgrad.parse(text).network)
        network, rng = self.derivation.network, np.random.default_rng(0)
        self.values = {}
        for item in network.declarations:
            shape = [
                int(size.subs({s: SIZES[s.name] for s in size.free_symbols})) for size in item.shape
            ]
            low = -1 if item.role == "param" and item.name != "b" else 0.2
            self.values[item.name] = (
                rng.integers(0, 2, shape) if item.role == "index" else rng.uniform(low, 1, shape)
            )
        self.names = [item.name for item in network.declared("param")]
        self.gradients = [self.derivation.gradients[name] for name in self.names]

    def flat(self, nodes, sizes=SIZES, **changed):
        found = evaluate(nodes, self.values | changed, sizes)
        return np.concatenate([np.ravel(found[node]) for node in nodes])

    def differences(self, nodes):
        columns = []
        for name in self.names:
            point = self.values[name]
            for nudge in 1e-6 * np.eye(point.size).reshape(-1, *point.shape):
                up, down = (self.flat(nodes, **{name: point + sign * nudge}) for sign in (1, -1))
                columns.append((up - down) / 2e-6)
        return np.array(columns).T

    def results(self, option, position=0):
        return list(extras(self.derivation, option)[position].results.values())


@pytest.mark.parametrize("text", (SEPARABLE | COUPLED).values(), ids=list(SEPARABLE | COUPLED))
def test_second_derivatives_and_jacobian(text):
    case = Case(text)
    hessian = case.differences(case.gradients)
    close = {"rtol": 1e-5, "atol": 1e-7}
    np.testing.assert_allclose(case.flat(case.results("hessian")), hessian.ravel(), **close)
    np.testing.assert_allclose(case.flat(case.results("hessian-diag")), np.diag(hessian), **close)
    (hvp,) = extras(case.derivation, "hvp")
    seeds = {seed.op.name: np.cos(7 * case.values[name]) for name, seed in hvp.seeds.items()}
    v = np.concatenate([np.ravel(part) for part in seeds.values()])
    np.testing.assert_allclose(case.flat(list(hvp.results.values()), **seeds), hessian @ v, **close)
    jacobian = case.differences(case.derivation.outputs)
    np.testing.assert_allclose(case.flat(case.results("jacobian")), jacobian.ravel(), **close)


@pytest.mark.parametrize("text", SEPARABLE.values(), ids=list(SEPARABLE))
def test_per_example_gradients_are_those_of_each_example_alone(text):
    case = Case(text)
    network, m = case.derivation.network, SIZES["m"]
    alone = []
    for example in range(m):
        one = {
            item.name: np.take(
                case.values[item.name], [example], item.shape.index(network.examples)
            )
            for item in network.declared("input", "index")
            if network.examples in item.shape
        }
        alone.append(case.flat(case.gradients, SIZES | {"m": 1}, **one))
    found = np.hstack([case.flat([node]).reshape(m, -1) for node in case.results("per-example")])
    np.testing.assert_allclose(found, alone, atol=1e-12)
    np.testing.assert_allclose(
        case.flat(case.results("per-example", 1)), np.linalg.norm(alone, axis=1)
    )


@pytest.mark.parametrize("reason", COUPLED)
def test_coupled_examples_are_refused_with_the_reason(reason):
    with pytest.raises(SymgradError, match=reason):
        Case(COUPLED[reason]).results("per-example")


@pytest.mark.parametrize("name", ["logistic", "tied", "softmax"])
def test_norms_never_build_the_gradients(name):
    assert (
        max(
            sum(size != 1 for size in node.shape)
            for node in topological(Case(SEPARABLE[name]).results("per-example", 1))
        )
        == 2
    )


def test_a_diagonal_never_builds_the_matrix():
    case = Case("z: param[n]; y: input[n]\nJ: loss = sum(y * softplus(z)) + logsumexp(z)")
    assert max(node.ndim for node in topological(case.results("hessian-diag"))) == 1
