"""`init_params` meets the asserts that it can, says when it cannot, and counts a kernel's taps."""

from random import Random

import numpy as np
import pytest
from support import compiled

from symgrad.graph.node import size_symbol
from symgrad.language.reader import read
from symgrad.targets.evaluate import evaluate

HEADER = """
g: const = 0.3
a: param
b: param
d: param
c: param[k]
w: param[k]
r: param[3]
K: param[k, k]
P: param[k, 4]
given: param = 2 + rand
"""
LOSS = "J: loss = a + b + d + given + g + sum(c + w + K) + sum(r) + sum(P)"
MET = """
np.all(np.diff(c) > 0); np.all(c[1:] > c[:-1]); np.all(c[:-1] >= c[1:]); np.all(np.diff(c) > 2)
np.all(c[1:] > c[:-1] + 3)
np.all(np.diff(c) > 0) and np.all(c > 0); np.all(np.diff(c) < 0) and np.all((0 < c) & (c < 1))
np.all(np.diff(c) > 0) and c[0] == 0; np.all(np.diff(c) > 0) and c[-1] < -3
np.all(np.diff(c) > 0) and np.allclose(np.sum(c), 0); np.all(np.diff(P, axis=1) > g)
np.all(np.diff(c, 2) > 0); np.all(np.diff(c) > 0) and np.all(a < c) and np.all(c < b)
a > 0 and b > 0 and a + b < 1; a >= 0 and b >= 0 and d >= 0 and a + b + d / 2 < 1; a < b; b < a - 5
0 < a < b < d < 1; 0 < a < b and a + b < 1; a + b < 1 and b - a < 1 and abs(b) < 1
abs(a) < 0.1; a**2 < 1; a**2 + b**2 < 1; a * a > 9; abs(a - 5) < g; a > g; a < given - 9; g * a > 7
a > 0 and b > 0 and d > 0 and 2 * a * b > d**2; a > 0 and 0 < b < 2 and a * b > 1; a * b > 4
a > 0 and b > 0 and a / b > 10; np.exp(a) + np.exp(b) < 1; np.log(a) > 3; np.tanh(a) > 0.9
np.allclose(a + b, 1) and a > 0 and b > 0; a == 3; np.allclose(a, 2 * b); a > 5 or a < -5
2 * a * b > d**2; a > abs(b)
a**3 < -8; np.all(w > a); np.all(c < w); np.all(K > w); np.max(w) < -1; np.min(P) > a
np.all(w > 0) and np.sum(w) < 1; np.all(w > 0) and np.all(c > 0) and np.sum(w) + np.sum(c) < 1
np.allclose(np.sum(w), 0); np.allclose(np.mean(w), 1) and np.all(w > 0); np.allclose(w.sum(), 5)
np.allclose(np.sum(w), 1) and np.all(w > 0.01); np.allclose(np.sum(w), 1) and np.all(w < 0.4)
np.allclose(P.sum(1), 1) and np.all(P >= 0); np.allclose(P.sum(axis=0, keepdims=True), 2)
np.allclose(P.T.sum(0), 1); np.allclose(np.sum(w) + a, 1) and a > 0 and np.all(w > 0)
np.allclose(np.linalg.norm(w), 1); np.allclose(w @ w, 1); np.linalg.norm(w) <= 1
np.allclose(np.linalg.norm(P, axis=1), 1); np.sum(abs(w)) < 1; np.all(np.sum(P**2, 0) < g)
np.allclose(K, K.T); np.all(K - K.T == 0); np.allclose(K, -K.T); np.allclose(K, np.tril(K))
np.allclose(K, K.T) and np.all(K > 0); np.all(np.diag(K) > 0); np.all(np.triu(K, 1) == 0)
np.allclose(K, K.T) and np.all(np.diag(K) == 1)
np.allclose(K, np.tril(K)) and np.all(np.diag(K) > 0)
np.linalg.norm(w, 3) < 1; np.hypot(a, b) < 0.1
np.allclose(w, w[::-1]); r[0] > 0 and r[1] > 0 and r[0] + r[1] < 1; r[0] < r[1] < r[2]
np.all(r > 0) and r[1] + r[2] < 1; np.all(P[:, 0] == 0); w[0] == 1; np.all(w[1:] > 4)
np.all(np.all(P > 3, axis=0)); np.all(~(w < 3)); np.all(r > [1, 5, 9]); np.all(w > 1 / k)
"""
CASES = [case.strip() for line in MET.strip().split("\n") for case in line.split(";")]


def evaluated_starts(text, **sizes):
    params = read(text).declared("param")
    found = evaluate([param.start for param in params], {"g": 0.3}, sizes)
    lengths = {size_symbol(name): size for name, size in sizes.items()}
    return {
        x.name: np.broadcast_to(found[x.start], [int(size.subs(lengths)) for size in x.shape])
        for x in params
    }


@pytest.mark.parametrize("fact", CASES)
def test_the_starts_meet_an_assert(fact):
    for k in (3, 4, 7, 12, 40):
        starts = evaluated_starts(f"{HEADER}assert {fact}\n{LOSS}", k=k)
        assert all(np.isfinite(value).all() for value in starts.values())
        assert eval(fact, {"np": np, "g": 0.3, "k": k} | starts)


@pytest.mark.parametrize("seed", range(40))
def test_the_starts_meet_any_linear_system_with_room_inside(seed):
    rng = Random(seed)
    point, facts = [rng.uniform(-5, 5) for _ in "abd"], []
    for _ in range(rng.randint(2, 6)):
        weights = [rng.randint(-3, 3) for _ in point]
        terms = " + ".join(f"{weight} * {x}" for weight, x in zip(weights, "abd", strict=True))
        facts.append(f"{terms} < {np.dot(weights, point) + 0.1:.3f}")
    fact = " and ".join(facts)
    assert eval(fact, evaluated_starts(f"{HEADER}assert {fact}\n{LOSS}", k=3))


def test_a_default_that_meets_its_asserts_is_kept():
    plain = evaluated_starts(HEADER + LOSS, k=5)
    facts = "abs(a) < 100 and b != 0 and norm(w) > 0 and sum(abs(c)) < 1000 and max(K) < 50"
    asserted = evaluated_starts(f"{HEADER}assert {facts}\n{LOSS}", k=5)
    np.testing.assert_equal(asserted, plain)


IMAGE = "X: input[m, n, n]\nK: param[3, 3]\n"
WINDOW = "X[:, i : n - 2 + i, j : n - 2 + j]"
TAPS = "for i in range(3) for j in range(3)"
KERNELS = {
    f"{IMAGE}Z = sum({WINDOW} * K[i, j] {TAPS})": 9,
    f"{IMAGE}Z = sum(stack([K[i][j] * {WINDOW} {TAPS}]), axis=0)": 9,
    f"{IMAGE}Z = sum(K[i, j] * roll(X, (i, j), (1, 2)) {TAPS})": 9,
    f"{IMAGE}Z = 0\nfor i in range(3):\n for j in range(3):\n  S = {WINDOW}\n  Z += S * K[i, j]": 9,
    f"X: input[m, n, n, 5]\nK: param[3, 3, 5, 8]\nZ = sum({WINDOW} @ K[i, j] {TAPS})": 45,
    f"X: input[m, n, n, 5]\nK: param[3, 3, 5]\nZ = sum(sum({WINDOW} * K[i, j], -1) {TAPS})": 45,
    f"X: input[m, n, n]\nK: param[2, 3, 3]\nZ = stack([sum({WINDOW} * K[f, i, j] {TAPS}) "
    "for f in range(2)])": 9,
    "x: input[m]\nK: param[3]\nZ = K[0] * x + K[1] * x**2 + K[2] * x**3": 1,
}


@pytest.mark.parametrize(("text", "fan_in"), KERNELS.items())
def test_the_fan_in_counts_the_taps(text, fan_in):
    kernel = evaluated_starts(f"{text}\nJ: loss = sum(tanh(Z))")["K"]
    draws = np.random.default_rng(0).standard_normal(kernel.shape)
    np.testing.assert_allclose(kernel, draws / np.sqrt(fan_in))


@pytest.mark.parametrize("fact", CASES[::6])
def test_init_params_meets_an_assert_for_every_seed(fact):
    net = compiled(f"{HEADER}assert {fact}\n{LOSS}")
    for seed in range(20):
        params = net.init_params(k=3 + seed, seed=seed)
        assert eval(fact, {"np": np, "g": 0.3, "k": 3 + seed} | params)
        net.forward(net.init_params(k=3 + seed, seed=seed, dtype=np.float32))


@pytest.mark.parametrize("fact", ["np.allclose(K @ K.T, -eye(k))", "a < b < a"])
def test_init_params_asks_for_a_start_value_that_it_cannot_find(fact):
    with pytest.raises(ValueError, match="start value"):
        compiled(f"{HEADER}assert {fact}\n{LOSS}").init_params(k=3)


def test_a_seed_keeps_its_numbers_under_an_assert_that_they_meet():
    plain, asserted = (compiled(f"{HEADER}{x}\n{LOSS}") for x in ("", "assert sum(abs(w)) < 99"))
    np.testing.assert_equal(asserted.init_params(k=4, seed=5), plain.init_params(k=4, seed=5))


def test_a_draw_is_made_once():
    net = compiled("w: param[n] = logit(rand)\nJ: loss = sum(w)")
    draws = np.random.default_rng(0).random(4)
    np.testing.assert_allclose(net.init_params(4)["w"], np.log(draws / (1 - draws)))
