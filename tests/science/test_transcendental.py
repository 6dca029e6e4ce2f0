"""Incomplete gamma and beta functions, Bessel functions and Fourier transforms."""

import mpmath
import numpy as np
import pytest
from scipy import special, stats
from support import TARGET

import symgrad
from symgrad.errors import ModelError
from symgrad.language.reader import read
from symgrad.runtime.helpers import shape_slopes
from symgrad.targets.evaluate import evaluate

X = np.array([-np.inf, -30, -1, -0.2, 0, 1e-9, 0.004, 0.3, 0.5, 0.99, 1, 2, 7.5, 60, np.inf])


def assert_as_scipy(cases, x):
    lines = "".join(f"A{i}: output = {case}\n" for i, case in enumerate(cases))
    outputs = read(f"x: param[m]\n{lines}").outputs
    found = evaluate(outputs, {"x": x}, {"m": len(x)})
    for case, output in zip(cases, outputs, strict=True):
        with np.errstate(all="ignore"):
            expected = eval(case, {"np": np, "special": special, "stats": stats, "x": x})
        np.testing.assert_allclose(found[output], expected, 1e-11, 1e-14, err_msg=case)


def test_tails_hold_at_the_infinities():
    frozen = ["gamma(2.5)", "invgamma(0.4, 1, 2)", "t(1e9)", "poisson(3)", "nbinom(2.5, 0.4)"]
    assert_as_scipy([f"stats.{d}.{method}(x)" for d in frozen for method in ("cdf", "sf")], X)


def test_special_functions_are_scipys():
    calls = "gammainc(1.5,x) gammaincc(3,x) betainc(2,3,x) betaincc(0.5,3,x) j0(x) j1(x) jv(2.5,x)"
    calls += " y0(x) y1(x) iv(2,x) ive(1.5,x) kv(1.5,x) k0(x) k1e(x) exp1(x) expi(x) dawsn(x)"
    calls += " ellipk(x) ellipe(x) polygamma(2,x+40) lambertw(abs(x)-0.3).real eval_legendre(4,x)"
    calls += " lambertw(-0.3/(1+x**2),-1).real eval_chebyt(3,x) eval_chebyu(3,x) eval_hermite(5,x)"
    calls += " eval_hermitenorm(0,x) eval_laguerre(2,x) roots_hermite(9)[1] roots_legendre(4)[0]"
    calls += " erfi(x/3) stdtr(3,x) stdtrit(2.5,0.5+x/130) chdtr(3,abs(x)) chdtrc(3,abs(x))"
    calls += " gammaincinv(2,x) gammainccinv(2,x) betaincinv(2,3,x) betainccinv(2,3,x)"
    cases = [f"special.{call}" for call in calls.split()]
    series = ["hermite.hermval", "hermite_e.hermeval", "laguerre.lagval"]
    assert_as_scipy(cases + [f"np.polynomial.{name}(x, x[3:7])" for name in series], X[1:-1])


@pytest.mark.parametrize(("a", "x"), [(0.02, 0.5), (0.5, 1e-8), (3, 3.9), (3, 90), (800, 790)])
def test_slopes_by_shapes_have_their_digits_in_both_tails(a, x):
    def tail(a):
        return mpmath.gammainc(a, *((0, x) if x < a else (x,)), regularized=True)

    def beta(a, b):
        return mpmath.betainc(a, b, 0, x / (x + 4), regularized=True)

    for order in (1, 2):
        exact = mpmath.diff(tail, a, order) * (1 if x < a else -1)
        assert shape_slopes.gammainc_by_shape(order, a, x) == pytest.approx(exact, 1e-9, 0)
    for orders in ((1, 0), (0, 1), (1, 1)):
        found = shape_slopes.betainc_by_shapes(*orders, a, 2.5, x / (x + 4))
        assert found == pytest.approx(mpmath.diff(beta, (a, 2.5), orders), 1e-9, 0)


def test_a_delay_distribution_and_a_matern_kernel_pass_the_check():
    text = """
from scipy.special import j1, kv
y: input[3]
a: param
s: param
delay = diff(stats.gamma.cdf(arange(4), exp(a), scale=exp(s)))
J: loss = sum(y * delay) + kv(1.5, exp(s)) + j1(s)
"""
    report = symgrad.parse(text).check(target=TARGET)
    assert report.outcome == "passed", report


def test_an_order_without_a_slope_is_refused():
    with pytest.raises(ModelError, match=r"2:11: jv has no slope by its order"):
        read("v: param\nJ: loss = special.jv(v, 2)")


@pytest.mark.parametrize("length", [6, 7])
def test_fourier_transforms_are_numpys(length):
    z, square = "(x + 1j * x**2)", "np.outer(x, x[:4] + 1)"
    spectra = ["fft(x)", f"ifft({z}, norm='ortho')", f"fft({z}, 4)", "rfft(x, 11, norm='forward')"]
    spectra += [f"rfft({square}, axis=0)", f"ifft2({square})", f"fftshift({z})"]
    cases = [f"np.fft.{call}.{part}" for call in spectra for part in ("real", "imag")]
    real = [f"irfft({z})", f"irfft({z}, 5)", "irfft(x, 20)", "irfft(np.fft.rfft(x), len(x))"]
    real += ["fftfreq(len(x), 0.1)", "rfftfreq(len(x))", f"ifftshift({square})"]
    assert_as_scipy(cases + [f"np.fft.{call}" for call in real], np.sin(np.arange(length) + 1))
