"""Uses symgrad as the manual of version 0.1.0 says to, and reduces what it gives to a few numbers.

`models/` holds that version's model files, and `recorded.json` what it gave. Neither changes with
the product. To record a new case, run this file where that version is installed.
"""

import ast
import inspect
import json
import runpy
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

import symgrad

MODELS = Path(__file__).parent / "models"
RECORDED = Path(__file__).parent / "recorded.json"
EXTRAS = "hvp,hessian,hessian-diag,jacobian,per-example"


def wavy(shape, phase=0):
    """Irregular numbers between 0.1 and 0.9, which no random generator's changes can move."""
    return 0.5 + 0.4 * np.sin(phase + 1.7 * np.arange(np.prod(shape)) ** 1.3).reshape(shape)


def summary(value):
    """An array's type, shape and two weighted sums; likewise through dicts, lists and tuples."""
    if isinstance(value, dict):
        return {key: summary(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return summary(dict(enumerate(value)))
    array = np.asarray(value)
    sums = (np.sum(part * wavy(array.shape)) for part in (array, np.abs(array)))
    return [f"{array.dtype}{list(array.shape)}", *(float(f"{each:.12g}") for each in sums)]


def flattened(tree, path=""):
    if not isinstance(tree, dict):
        return {path.strip(): tree}
    return {k: v for key in tree for k, v in flattened(tree[key], f"{path} {key}").items()}


def declared_data(text):
    """Sizes for the model's axes, and data of the declared shapes."""
    sizes, inputs = {}, {}
    for line in ast.parse(text).body:
        kind = getattr(line, "annotation", None)
        role = ast.unparse(kind).partition("[")[0] if kind else ""
        for name in ast.walk(kind.slice) if isinstance(kind, ast.Subscript) else ():
            if isinstance(name, ast.Name):
                sizes.setdefault(name.id, 3 + len(sizes) % 3)
        if role in ("input", "index"):
            axes = kind.slice if isinstance(kind, ast.Subscript) else ast.Tuple([])
            lengths = map(ast.unparse, getattr(axes, "elts", [axes]))
            data = wavy([sizes.get(length) or int(length) for length in lengths], len(inputs))
            inputs[line.target.id] = (3 * data).astype(int) if role == "index" else data
    if "assert sum(Y, axis=0) == 1" in text:
        inputs["Y"] /= inputs["Y"].sum(axis=0)
    return sizes, inputs


def taken_by(function, values):
    return {k: v for k, v in values.items() if k in inspect.signature(function).parameters}


def model_file(path, build):
    text = path.read_text(encoding="utf-8")
    net, (sizes, inputs) = build(symgrad.load(path)), declared_data(text)
    start = net.init_params(**taken_by(net.init_params, sizes))
    # Many models start where half their gradients are 0.
    params = {name: value + 0.3 * wavy(np.shape(value)) for name, value in start.items()}
    out, cache = net.forward(params, **inputs)
    dout = {} if ": loss" in text else {"dout": wavy(out.shape)}
    return {
        "start": start,
        "forward": out,
        "backward": net.backward(params, cache, **dout),
        "value_and_grad": net.value_and_grad(params, **inputs, **dout),
        "predict": net.predict(params, **taken_by(net.predict, inputs))
        if ": output" in text
        else 0,
    }


def readme(build):
    net = build(symgrad.load("logistic_regression"))
    X, Y = np.array([[1.0, 2.0, -1.0], [3.0, 4.0, -3.2]]), np.array([1, 0, 1])
    params = net.init_params(n_x=2)
    first = net.value_and_grad(params, X, Y)
    params, losses = net.train(params, X, Y, steps=200, learning_rate=0.1)
    return first, params, np.asarray(losses), net.predict(params, X)


def python_interface(build):
    model = symgrad.parse("""
        x: input[m]
        y: input[m]
        w: param = 0
        J: loss = mean((w * x - y)**2)
    """)
    result = build(model).value_and_grad({"w": 1.0}, [1, 2], [2, 4])
    return result, model.check().passed, "dw" in str(model.derivation())


def tutorial(build):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "symgrad", "generate-code", "two_layer", "-o", "net.py"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        network = runpy.run_path(str(Path(folder, "net.py")))
    X = 6 * wavy((2, 400)) - 3
    Y = np.sum(X**2, axis=0, keepdims=True) < 1.4
    params = network["init_params"](n_x=2, n_h=8, seed=0)
    params, losses = network["train"](params, X, Y, steps=50, learning_rate=1.0)
    return params, np.asarray(losses), network["predict"](params, X)


def training(build):
    net = build(symgrad.load(MODELS / "classifier.sg"))
    data = wavy((23, 4)), np.arange(23) % 3
    params = net.init_params(n=4, k=3, h=5, seed=7)
    seen = []

    def until_the_fourth(step, loss, params):
        seen.append((step, loss, params["b2"]))
        return step == 3

    runs = {
        "momentum": {"optimizer": "momentum", "betas": (0.8, 0.999)},
        "adam": {"optimizer": "adam", "lambd": 0.1},
        "batches": {"optimizer": "adam", "batch_size": 10, "seed": 3},
        "callback": {"callback": until_the_fourth},
    }
    results = {}
    for name, options in runs.items():
        trained, losses = net.train(params, *data, steps=12, learning_rate=0.05, **options)
        results[name] = net.flatten(trained), np.asarray(losses)
    _, grads = net.value_and_grad(params, *data)
    single = net.init_params(n=4, k=3, dtype=np.float32)
    return results, seen, net.update(params, grads, 0.1), net.value_and_grad(single, *data)


def curvature(build):
    net = build(symgrad.mlp([3, 4, 2], "tanh", "softmax_cross_entropy"), extras=EXTRAS, wrt="X,Z1")
    params, X, Y = net.init_params(), wavy((3, 6)), np.eye(2)[:, [0, 1, 1, 0, 1, 0]]
    direction = net.unflatten(wavy(net.flatten(params).shape), like=params)
    names = ("value_and_grad", "hessian", "hessian_diag", "per_example_grads")
    results = {name: getattr(net, name)(params, X, Y) for name in names}
    norms = net.per_example_grad_norms(params, X, Y)
    return results, norms, net.hvp(params, direction, X, Y), net.jacobian(params, X)


def scipy_optimizers(build):
    X, y = wavy((40, 3)) - 0.4, wavy((40,), 1)
    net = build(symgrad.load(MODELS / "logit.sg"), extras=["hvp", "hessian"])
    fun, x0 = net.objective(net.init_params(n=3), X, y)
    newton = minimize(fun, x0, jac=True, hess=fun.hess, method="trust-exact", tol=1e-9)
    bounded = build(symgrad.load(MODELS / "nonnegative.sg"))
    limits = np.clip(bounded.bounds(bounded.init_params(n=3)), -99, 99)
    return fun(x0), fun.hessp(x0, wavy(x0.shape)), newton.fun, limits


def chunks(build):
    import dask.array as da

    from symgrad import chunked

    net = build(symgrad.load("logistic_regression"))
    X, Y = (da.from_array(x, chunks=(5, 30)) for x in (wavy((5, 100)), wavy((1, 100)) > 0.5))
    params = net.init_params(n_x=5)
    fun, x0 = chunked.objective(net, params, X, Y)
    return chunked.value_and_grad(net, params, X, Y), fun(x0 + 0.1)


def settings(build):
    net = build(symgrad.load("two_layer"))
    net.BLOCK_BYTES, net.THREADS = net.BLOCK_BYTES // 1024, min(net.THREADS, 2)
    return net.value_and_grad(net.init_params(n_x=2), wavy((2, 3000)), wavy((1, 3000)))


def hand_written_check(build):
    def gradients(params, X, Y, forget=False):
        dZ = 1 / (1 + np.exp(-(params["w"].T @ X + params["b"]))) - Y
        return {"dw": X @ dZ.T / (1 if forget else X.shape[1]), "db": np.mean(dZ)}

    def slip(params, X, Y):
        return gradients(params, X, Y, forget=True)

    model = symgrad.load("logistic_regression")
    return [model.check(against=function).passed for function in (gradients, slip)]


PROGRAMS = (
    readme,
    python_interface,
    tutorial,
    training,
    curvature,
    scipy_optimizers,
    chunks,
    settings,
    hand_written_check,
)
CASES = {path.name: partial(model_file, path) for path in sorted(MODELS.glob("*.sg"))}
CASES |= {program.__name__: program for program in PROGRAMS}


def observed(case, build):
    """`build(model, **options)` gives a model's module."""
    return flattened(summary(CASES[case](build)))


if __name__ == "__main__":
    lines = [f'"{case}": {json.dumps(observed(case, symgrad.Model.compile))}' for case in CASES]
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
