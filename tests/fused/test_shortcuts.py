"""A repeated call of `value_and_grad` skips Python's checks, and must not differ for it."""

import gc
import weakref
from functools import cache

import numpy as np
import pytest

import symgrad

MODEL = """
X: input[n, m]
Y: input[1, m]
group: index[m]
w: param[n, 1]
u: param[k]
s: param = 1
decay: const = 0.1
assert 0 <= Y <= 1
assert s > 0
J: loss = mean((w.T @ X + u[group] - Y)**2) / s + decay * sum(w**2)
"""


@cache
def modules():
    return [symgrad.parse(MODEL).compile(target=x, check=False) for x in ("numba", "numpy")]


def point(seed=0, m=40, dtype=np.float64, **changes):
    rng = np.random.default_rng(seed)
    w, u, X, Y = (rng.random(shape, dtype) for shape in [(3, 1), 5, (3, m), (1, m)])
    values = {"w": w, "u": u, "s": 1.5 + seed, "X": X, "Y": Y, "group": rng.integers(5, size=m)}
    values |= {"decay": 0.2 * seed} | {name: f(values[name]) for name, f in changes.items()}
    return {"params": {name: values.pop(name) for name in "wus"}, **values}


def assert_same(ours, theirs):
    pairs = [(ours[0], theirs[0]), *zip(ours[1].values(), theirs[1].values(), strict=True)]
    assert list(ours[1]) == list(theirs[1])
    for a, b in pairs:
        assert (type(a), a.dtype, a.shape) == (type(b), b.dtype, b.shape)
        np.testing.assert_allclose(a, b, 500 * np.finfo(a.dtype).eps)


def primed(**options):
    net = modules()[0]
    net._shortcuts.__init__()
    for _ in range(3):
        net.value_and_grad(**point(**options))
    assert net._shortcuts.last
    return net


READ_IN_PLACE = [
    {},
    {"dtype": np.float32},
    {"m": 30_000},
    {"Y": np.ravel, "w": np.ravel},
    {"X": np.asfortranarray, "s": np.array},
    {"X": lambda x: (9 * x).astype(np.uint8), "Y": lambda y: y > 0.5},
]
CONVERTED = [
    {"m": 41},
    {"X": lambda x: x[::-1]},
    {"X": lambda x: (9 * x).astype(np.int64)},
    {"X": lambda x: x.tolist()},
    {"u": np.float32},
    {"s": int},
    {"s": np.atleast_1d},
    {"group": np.int32},
    {"Y": np.float32},
    {"Y": lambda y: y * np.nan},
]


@pytest.mark.parametrize("options", READ_IN_PLACE)
def test_new_values_give_new_results_without_the_checks(options, monkeypatch):
    first = modules()[0].value_and_grad(**point(1, **options))
    net = primed(**options)
    monkeypatch.delattr(net, "_checked")
    results = {seed: net.value_and_grad(**point(seed, **options)) for seed in (1, 2, 3)}
    for seed, result in results.items():
        assert_same(result, modules()[1].value_and_grad(**point(seed, **options)))
    np.testing.assert_equal(results[1], first)


@pytest.mark.parametrize("options", READ_IN_PLACE + CONVERTED)
def test_other_arguments_are_not_taken_for_the_same(options):
    net = primed()
    for seed in range(1, 5):
        for arguments in (point(seed, **options), point(seed)):
            assert_same(net.value_and_grad(**arguments), modules()[1].value_and_grad(**arguments))


@pytest.mark.parametrize(
    "arguments",
    [
        point(Y=lambda y: y + (np.arange(40) == 39)),
        point(s=lambda s: 0.0),
        point(group=lambda group: group + 1),
        point(w=lambda w: np.ones((4, 1))),
        point(X=lambda x: None),
        point() | {"params": point()["params"] | {"other": 1.0}},
        point() | {"params": {"w": np.ones((3, 1)), "u": np.ones(5), "t": 1.0}},
    ],
)
def test_errors_stay_the_same(arguments):
    messages = []
    for net in (primed(), modules()[1]):
        with pytest.raises(ValueError) as caught:
            net.value_and_grad(**arguments)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


def test_an_assert_sees_the_digits_that_the_working_type_lacks():
    net = modules()[0]
    for _ in range(3):
        net.value_and_grad(**point(dtype=np.float32, Y=np.float64))
    with pytest.raises(ValueError, match="0 <= Y <= 1"):
        net.value_and_grad(**point(dtype=np.float32, Y=lambda y: np.full(y.shape, 1 + 1e-12)))


def test_no_argument_or_result_is_kept_alive():
    net, arguments = primed(), point(m=77)
    kept = [weakref.ref(x) for x in (arguments["X"], arguments["Y"], arguments["params"]["w"])]
    kept += [weakref.ref(net.value_and_grad(**arguments)[1]["w"]) for _ in range(4)]
    del arguments
    gc.collect()
    assert [x() for x in kept] == [None] * 7
