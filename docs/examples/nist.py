"""NIST's 27 nonlinear regression problems, by SciPy's least_squares with a generated Jacobian.

Usage: python nist.py [DATA], where DATA (by default $SYMGRAD_DATA) holds nist/*.dat.
"""

import os
import re
import sys
from functools import cache
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

import symgrad


def read_problem(path):
    """The curve as the file states it, the second start, the certified values and the data."""
    text = path.read_text()
    response, curve = re.search(r"^ +(y|log\[y\]) += (.*?)\+ +e$", text, re.M | re.S).groups()
    curve = "".join(curve.split()).replace("[", "(").replace("]", ")")
    rows = re.findall(r"^ +(b\d) += +\S+ +(\S+) +(\S+)", text, re.M)
    start = {name: float(value) for name, value, _ in rows}
    certified = np.array([float(value) for _, _, value in rows])

    header, *lines = text.rpartition("Data:")[2].splitlines()
    inputs = dict(zip(header.split(), np.loadtxt(lines, unpack=True), strict=True))
    y = inputs.pop("y")
    return curve, start, certified, inputs, y if response == "y" else np.log(y)


@cache  # Several problems share a curve.
def compile_curve(curve, input_names, param_names):
    lines = [f"{name}: input[m]" for name in (*input_names, "y")]
    lines += [f"{name}: param" for name in param_names]
    lines += [f"f: output = {curve}", "J: loss = sum((f - y) ** 2)"]
    model = symgrad.parse("\n".join(lines))
    return model.compile(extras=["jacobian"], check=False), model.check(extras=["jacobian"])


def fit(net, start, inputs, y):
    def residuals(vector):
        return net.predict(net.unflatten(vector, like=start), **inputs) - y

    def jacobian(vector):
        return net.jacobian(net.unflatten(vector, like=start), **inputs)

    tolerances = {"xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15}
    return least_squares(residuals, net.flatten(start), jacobian, method="lm", **tolerances).x


def main(data):
    paths = sorted(Path(data, "nist").glob("*.dat"))
    if not paths:
        sys.exit(f"No .dat files in {Path(data, 'nist')}")
    for path in paths:
        curve, start, certified, inputs, y = read_problem(path)
        net, report = compile_curve(curve, tuple(inputs), tuple(start))
        error = np.max(np.abs(fit(net, start, inputs, y) / certified - 1))
        digits = -np.log10(max(error, 1e-11))  # NIST certifies eleven.
        print(f"{path.stem:9} {digits:4.1f} digits, gradient check {report.outcome}")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else os.environ.get("SYMGRAD_DATA") or sys.exit(__doc__))
