"""Random formulas of the kinds that the stability rewrites take up, and points to try them at."""

import random

import numpy as np

DECLARATIONS = "z: param[3]\nw: param[3]\na: param\ns: param\ny: input[3]\nn: input\n"

_EXPONENTS = ["z", "z", "z", "-z", "2 * z", "z / 2", "s", "z - s", "s * z", "z[::-1]", "z[0]"]
_WEIGHTS = ["w", "w", "a", "a", "y", "(1 - y)", "w[1]", "2", "0.5", "0.001", "1e-12", "1000"]
_SOURCES = ["exp({})"] * 8 + ["sigmoid({})"] * 4 + ["2**({})", "(1 - sigmoid({}))"]
_SOURCES += ["tanh({})", "expm1({})", "sinh({})", "cosh({})", "softplus({})", "erf({})"]
_POWERS = ["2", "3", "-1", "-2", "0.5", "1.5", "-0.5", "7", "40", "365", "-120", "n", "n", "-n"]
_POWERS += ["y", "s", "(-1 / a)"]
_OUTERMOST = ["log({0})"] * 3 + ["log1p({0})", "log1p({0}) / a", "log1p(-{0})", "{0}", "{0}"]
_OUTERMOST += ["{0}**{power}", "{0}**{power}", "{0} / {1}", "{0} / {1}", "{0} * {1}"]


def random_formula(seed):
    rng = random.Random(seed)

    def value(depth):
        if depth == 0:
            source = rng.choice(_SOURCES).format(rng.choice(_EXPONENTS))
            return "softmax(z)" if rng.random() < 0.05 else source
        x, other = value(depth - 1), value(rng.randrange(depth))
        weight, sign = rng.choice(_WEIGHTS), rng.choice("++-")
        forms = [
            f"({weight} * {x})",
            f"(1 {sign} {x})",
            f"(1 {sign} {weight} * {x})",
            f"(1 {sign} {weight} * {x})",
            f"({weight} {sign} {x})",
            f"({x} {sign} {other})",
            f"({weight} * {x} {sign} {rng.choice(_WEIGHTS)} * {other})",
            f"({x} * {other})",
            f"({x} / {other})",
            f"({x}**{rng.choice(_POWERS)})",
            rng.choice(["sum(w * {})", "mean(y * {})", "cumsum(w * {})", "(w @ (y * {}))"]).format(
                x
            ),
        ]
        return rng.choice(forms)

    operands = value(rng.choice([1, 1, 2, 2, 3])), value(rng.choice([0, 1, 2]))
    return rng.choice(_OUTERMOST).format(*operands, power=rng.choice(_POWERS))


def random_point(rng, dtype):
    """Parameters and inputs: ordinary numbers, with zeros and tiny or large ones mixed in."""
    far = 0.9 * np.log(np.finfo(dtype).max)

    def drawn(ordinary, unusual):
        is_unusual = rng.random(len(ordinary)) < rng.choice([0, 0.3, 0.9])
        return np.where(is_unusual, rng.choice(unusual, len(ordinary)), ordinary).astype(dtype)

    z = drawn(rng.normal(0, 2, 4), [0, 0, 1e-6, -1e-3, 12, -12, far / 2, -far / 2, far, -far])
    tiny = [0, 0, 0, 1, 1e-3, 5e-3, 1e-4, 1e-6, 1e-12, 1e-25, np.exp(-far), -1e-3, -0.7, 1e6]
    w = drawn(rng.uniform(0.05, 1.5, 4), tiny)
    y = drawn(rng.uniform(0, 1, 3), [0, 0, 1, 1, 1e-8])
    n = dtype(rng.choice([0, 1, 2, 2.5, 0.3, 12, 120, 365, 5000]))
    return {"z": z[:3], "w": w[:3], "a": w[3], "s": z[3]}, {"y": y, "n": n}
