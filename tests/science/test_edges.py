"""Values and slopes at the edges of the library's functions, and where two features meet."""

import numpy as np
import pytest
import scipy.special
import scipy.stats
from support import TARGET, both_routes, compiled

import symgrad

COUNTS = np.array([-1, 0, 1, 1.5, 2, 3, 4])


@pytest.mark.parametrize(
    ("name", "shapes", "edge"),
    [
        ("binom", "3, ", 0),
        ("binom", "3, ", 1),
        ("binom", "2000, ", 0),
        ("poisson", "", 0),
        ("nbinom", "2, ", 1),
        ("geom", "", 1),
    ],
)
def test_a_mass_has_its_one_sided_slope_at_the_edge_of_its_parameter(name, shapes, edge):
    text = f"k: input[m]\np: param[m]\nJ: loss = sum(stats.{name}.pmf(k, {shapes}p))"
    sizes, step = [int(x) for x in shapes.split(",")[:-1]], 1e-9 * (1 - 2 * edge)
    at, near = (getattr(scipy.stats, name).pmf(COUNTS, *sizes, edge + x) for x in (0, step))
    for loss, grads in both_routes(compiled(text), {"p": np.full(7, float(edge))}, COUNTS):
        assert loss == pytest.approx(at.sum())
        np.testing.assert_allclose(grads["p"], (near - at) / step, rtol=1e-4, atol=1e-2)


def test_edges_may_be_literals():
    calls = [
        *(f"bernoulli.logpmf(k, {p})" for p in (0, 1.0)),
        *(f"binom.{f}(k, 3, {p})" for f in ("logpmf", "pmf") for p in (0, 1)),
        *(f"poisson.{f}(k, 0)" for f in ("logpmf", "pmf")),
        "geom.logpmf(k, 1)",
        "nbinom.logpmf(k, 2, 1)",
        "t.logpdf(k, np.inf, 1, 2)",
    ]
    lines = "".join(f"out{i}: output = stats.{call}\n" for i, call in enumerate(calls))
    for found, call in zip(
        compiled(f"k: input[m]\n{lines}").predict({}, COUNTS), calls, strict=True
    ):
        expected = eval(f"stats.{call}", {"stats": scipy.stats, "np": np, "k": COUNTS})
        np.testing.assert_allclose(found, expected, atol=1e-12, err_msg=call)


def test_beta_at_the_poles_of_gamma():
    a, b = (x.ravel() for x in np.meshgrid(*[[-3, -2, -1.5, -1, -0.5, 0, 0.5, 1, 2]] * 2))
    found = compiled("a: input[m]\nb: input[m]\nout: output = special.beta(a, b)").predict({}, a, b)
    expected = scipy.special.beta(a, b)
    np.testing.assert_allclose(found, np.where(np.isinf(expected), np.inf, expected))


@pytest.mark.parametrize(
    "p", ["sigmoid(z).detach()", "max_pool1d(sigmoid(z), 1)", "mean(sigmoid(z), axis=1)[:, None]"]
)
def test_a_guard_stays_where_no_rewrite_keeps_a_probability_from_1(p):
    net = compiled(f"z: input[m, 2]\nw: param\nJ: loss = w * binary_cross_entropy({p}, 0)")
    assert net.loss({"w": 1.0}, np.full((3, 2), 50.0)) == pytest.approx(100)


def test_nan_can_be_written():
    text = """
x: input[m]
w: param
a: output = where(x > 0, w * x, np.nan)
J: loss = nanmean(a) + nansum(w * array([1, float("nan"), 2])) + isnan(math.nan)
"""
    net, x = compiled(text), np.array([-1.0, 2, 4])
    np.testing.assert_array_equal(net.predict({"w": 1.0}, x), [np.nan, 2, 4])
    assert both_routes(net, {"w": 1.0}, x) == [(7, {"w": 6})] * 2
    assert symgrad.parse(text).check(target=TARGET).passed


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_eps_of_rms_norm_follows_the_type(dtype):
    text = "X: input[m, n]\nw: param[n]\nout: output = rms_norm(X * w)\nJ: loss = sum(out * X)"
    X = np.full((2, 3), 1e-4, dtype)
    found = compiled(text).predict({"w": np.ones(3, dtype)}, X)
    np.testing.assert_allclose(found, X / np.sqrt(X**2 + np.finfo(dtype).eps), rtol=1e-6)
    assert found.dtype == dtype
    assert dtype is np.float64 or symgrad.parse(text).check(target=TARGET).passed


def test_a_label_of_minus_100_is_told_how_to_be_skipped():
    net = compiled("Z: param[m, k]\ny: index[m]\nJ: loss = cross_entropy(Z, y)")
    with pytest.raises(ValueError, match="ignore_index=-100"):
        net.loss({"Z": np.zeros((2, 3))}, [0, -100])


def test_a_mask_joined_with_a_test_of_the_data_counts_as_its_mean():
    net = compiled("x: input[m]\nout: output = x * ((rand(m) < 0.25) & (x > 1))")
    np.testing.assert_allclose(net.predict({}, [1.0, 2, 4]), [0, 0.5, 1])


def test_a_mask_of_infinities_has_no_mean():
    with pytest.raises(symgrad.ModelError, match="if training"):
        symgrad.parse("x: input[m]\nout: output = softmax(where(rand(m) < 0.9, x, -inf))")


def test_a_state_behind_a_guard_is_printed():
    text = "x: input[m]\nw: param\ns: state\nJ: loss = sum(xlogy(x, w))\ns = J / 2"
    assert "xlogy" not in symgrad.parse(text).derivation().equation("J")


def test_the_position_of_an_only_entry_is_0():
    net = compiled("X: input[m, 1]\nout: output = argmax(X, axis=1) + argmin(X, 1) + X[:, 0]")
    np.testing.assert_array_equal(net.predict({}, [[3.0], [5.0]]), [3, 5])


def test_both_jacobians_pass_a_loop_with_guards():
    text = """
x: input[L]
h0: param[k]
s: param
hs = [h0]
for z in x:
    hs.append(tanh(stats.norm.logcdf(z, hs[-1], exp(s))))
out: output = stack(hs)
J: loss = sum(out)
"""
    net = compiled(text, extras=("jacobian", "sparse-jacobian"))
    assert symgrad.parse(text).check(target=TARGET, extras="jacobian").passed
    arguments = {"h0": np.array([0.5, -1]), "s": 0.2}, [0.3, -0.4, 1]
    np.testing.assert_allclose(net.sparse_jacobian(*arguments).toarray(), net.jacobian(*arguments))


def test_the_check_follows_an_assignment_under_a_mask_beside_grad():
    text = """
X: input[m, 2]
w: param[2]
Z = X * w
h = grad(sin(Z), Z).copy()
h[h < 0] = 0.5
J: loss = sum(h * X)
"""
    assert symgrad.parse(text).check(target=TARGET).passed


@pytest.mark.parametrize("knots", [[1.0], [0.0, 1.0, 1.0, 2.0]])
def test_interp_takes_any_number_of_knots(knots):
    net = compiled("x: input[m]\nxp: input[n]\nfp: input[n]\nout: output = interp(x, xp, fp)")
    arguments = COUNTS, knots, 2.0 ** np.arange(len(knots))
    np.testing.assert_allclose(net.predict({}, *arguments), np.interp(*arguments))


@pytest.mark.parametrize("step", ["sin(Z)", "grad(sin(Z), Z)"])
def test_the_check_knows_the_mean_of_a_mask(step):
    text = f"""
x: input[m]
w: param
Z = x * w
kept = rand(m) < 0.3
out: output = where(kept, {step}, w) + Z * (kept & (x > 0)) + where((x > 0) | ~kept, Z, 1)
J: loss = sum(out**2)
"""
    assert symgrad.parse(text).check(target=TARGET).passed
