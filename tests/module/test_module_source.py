"""The text of generated modules: names, layout, lint, types, and the committed copies."""

import ast
import inspect
import os
import pickle
import re
import subprocess
import sys
import traceback
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import symgrad
from symgrad.commands import HANDOUTS
from symgrad.language.files import builtin_names
from symgrad.targets.spelling import tidy
from symgrad.targets.wrapping import WIDTH, wrap_statement
from symgrad.writing import is_current, stamped

ROOT = Path(__file__).parents[2]
_AWKWARD = """
    E I S beta e θ l params cache np dW dw dtype given grads rng sigmoid softplus sum len float type
    epochs resume fun rule loss input time
    steps seed v dout forward flatten Array _arguments _require __x eps is_ready _sweep sweep block
"""
AWKWARD = _AWKWARD.split()
DOC = repr('Says """ \\input{x} <script> {{ 7*7 }} \0 ' + "_ " * 80) + "\n"


@cache
def source_of(text, **options):
    return symgrad.parse(text).source(**options)


def body_of(source, name):
    function = next(x for x in ast.parse(source).body if getattr(x, "name", "") == name)
    return [ast.unparse(statement) for statement in function.body]


def as_steps(names):
    lines = [f"{name} = tanh({last})" for last, name in zip(["w"] + names, names, strict=False)]
    return "\n".join(["w: param[2]", *lines, f"J: loss = mean({names[-1]})"])


def as_arguments(role, names):
    kind = {"input": "input[m]", "const": "const = 1", "param": "param[m]"}[role]
    lines = [f"{name}: {kind}\nassert {name} > 0" for name in names]
    total = " + ".join(f"{number} * {name}" for number, name in enumerate(names, 1))
    return "\n".join([*lines, "w: param = 1", f"y: output = w**2 * ({total})", "J: loss = mean(y)"])


def test_steps_may_have_any_name():
    net, params = symgrad.parse(as_steps(AWKWARD)).compile(), {"w": np.array([0.5, 1.0])}
    _, cache = net.forward(params)
    value, slope = params["w"], 0.5
    for name in AWKWARD:
        value = np.tanh(value)
        slope = slope * (1 - value**2)
        np.testing.assert_allclose(cache[name], value)
    np.testing.assert_allclose(net.backward(params, cache)["w"], slope)
    np.testing.assert_allclose(net.value_and_grad(params)[1]["w"], slope)


@pytest.mark.parametrize("role", ["input", "const", "param"])
def test_arguments_go_by_their_declared_names(role):
    net = symgrad.parse(as_arguments(role, AWKWARD)).compile(extras="hvp", check=False)
    values = dict.fromkeys(AWKWARD, 2.0 if role == "const" else np.full(3, 2.0))
    params, named = ({"w": 1.0} | values, {}) if role == "param" else ({"w": 1.0}, values)
    total = len(AWKWARD) * (len(AWKWARD) + 1)
    loss, cache = net.forward(params, **named)
    assert loss == total == net.objective(params, **named)[0](net.flatten(params))[0]
    assert (
        net.backward(params, cache)["w"] == net.value_and_grad(params, **named)[1]["w"] == 2 * total
    )
    assert np.all(net.predict(params, **named) == total)
    direction = {name: np.zeros_like(value) for name, value in params.items()} | {"w": 1}
    assert net.hvp(params, direction, **named)["w"] == 2 * total
    # train's own options keep their meaning.
    named = {f"{name}_" if name in ("steps", "seed") else name: x for name, x in named.items()}
    assert list(net.train(params, **named, steps=1, learning_rate=0)[1]) == [total]


def test_sizes_may_have_any_name():
    text = "x: input[np, len]\nW: param[np, seed, dtype]\nJ: loss = sum(W) * mean(x) / seed"
    net = symgrad.parse(text).compile()
    params = net.init_params(np=2, seed_=3, dtype_=4, seed=1, dtype=np.float32)
    assert params["W"].shape == (2, 3, 4)
    np.testing.assert_allclose(net.value_and_grad(params, np.ones((2, 5)))[1]["W"], 1 / 3)


def test_the_model_comes_first_and_exports_are_listed():
    source = symgrad.load("two_layer").source()
    model_part, fixed_part = source.split("\n# ---- The fixed part")
    defined = re.findall(r"(?m)^def (\w+)", model_part)
    assert defined[:4] == ["init_params", "forward", "backward", "value_and_grad"]
    assert "_value_and_grad" in defined and not re.search(r"\b(W1|n_h)\b", fixed_part)
    scope = {}
    exec(source, scope)
    imported = {x.split()[-1] for x in re.findall(r"(?m)^import .*", source)}
    imported |= {
        x for line in re.findall(r"(?m)^from .* import (.*)", source) for x in line.split(", ")
    }
    public = {name for name in scope if not name.startswith(("_", "Array"))} - imported
    public -= {"sigmoid", "softplus"}
    assert sorted(scope["__all__"]) == sorted(public)


def test_text_in_a_label_stays_text():
    assert tidy("f(('a\"b'), \"it's\", 'c\\\\')") == 'f("a\\"b", "it\'s", "c\\\\")'


def test_the_docstring_stays_text():
    net = symgrad.parse(DOC + "w: param\nJ: loss = w**2  # ''' \"\"\" \\").compile()
    assert net.__doc__.startswith('Says """ \\input{x} <script> {{ 7*7 }} \0 _ _')
    assert "J: loss = w**2  # ''' \"\"\" \\\n" in net.__doc__


def test_backward_reads_like_the_textbook():
    lines = body_of(symgrad.load("two_layer").source(), "backward")
    assert lines.index("dZ2 = A2 - Y") < lines.index("dW1 = dZ1 @ X.T / m")


def test_a_shared_costly_part_is_computed_once():
    source = source_of("X: input[n, m]\nW: param[k, n]\nJ: loss = sum(sin(W @ X) * (W @ X))")
    passes = body_of(source, "forward") + body_of(source, "backward")
    assert [line for line in passes if "W @ X" in line] == ["Z = W @ X"]


def test_the_text_is_linear_in_the_graph():
    def length(depth):
        nested = "f(" * depth + "w" + ")" * depth
        return len(source_of(f"def f(z): return sin(z) + z * cos(z)\nw: param\nJ: loss = {nested}"))

    assert length(18) - length(12) < 1.5 * (length(12) - length(6))


@pytest.mark.parametrize(
    "statement",
    [
        "a = " + " - ".join(["-b ** -2 * (c + d[:, None])"] * 9) + "  # (m,)",
        "a = f(" + "g(x, key=" * 12 + "1" + ")" * 13,
        ", ".join(f"a{i}" for i in range(40)) + " = f()",
        "f(lambda " + ", ".join(f"a{i}" for i in range(12)) + ": " + "a1 * " * 30 + "2, 3)",
        "f(" + repr("it's # a (long) text, " * 9) + ")",
        "a = {" + ", ".join(f'"k{i}": (x,)' for i in range(30)) + "}",
        "a = f([" + "b + " * 30 + "c for b, c in d])",
        "a = {" + repr("k" * 50) + ": " + "v" * 50 + "}",
        "变量 = " + " + ".join(["变量变量"] * 12),
        "a[" + "i + " * 20 + "i, j] += " + "b * " * 9 + "c",
    ],
)
def test_wrapping_keeps_the_meaning(statement):
    lines = wrap_statement(statement)
    assert 1 < len(lines) and max(map(len, lines)) <= WIDTH
    assert ast.dump(ast.parse("\n".join(lines))) == ast.dump(ast.parse(statement))


def test_a_general_function_is_refused_with_a_remedy():
    model = symgrad.parse("w: param\ndef g(z): ...\nJ: loss = g(w)")
    with pytest.raises(
        symgrad.ModelError, match=r"(?s)<model>:2:1: g is a general.*Give it a body"
    ):
        model.source()


def test_a_compiled_module_is_like_an_imported_one():
    model = pickle.loads(pickle.dumps(symgrad.load("delta_rule")))
    net = model.compile()
    assert net is not model.compile()
    assert inspect.getsource(net) == model.source()
    assert "y_hat = w * x" in inspect.getsource(net.forward)
    assert pickle.loads(pickle.dumps(net.value_and_grad)) is net.value_and_grad
    with pytest.raises(ValueError) as caught:
        net.forward({}, 1, 2)
    assert "given = _arguments(params, x, y)" in "".join(traceback.format_exception(caught.value))


def test_the_text_does_not_depend_on_the_hash_seed():
    command = "import symgrad; print(symgrad.load('gaussian_mixture').source(extras='hvp'), end='')"
    found = subprocess.check_output(
        [sys.executable, "-c", command], env=os.environ | {"PYTHONHASHSEED": "7"}, text=True
    )
    assert found == symgrad.load("gaussian_mixture").source(extras="hvp")


def test_modules_pass_ruff_and_mypy(tmp_path):
    sources = [
        source_of(DOC + as_steps(AWKWARD)),
        source_of(as_arguments("input", AWKWARD)),
        source_of(as_arguments("const", AWKWARD)),
        source_of(
            "x: input[2 * h]\nw: param[h]\nassert sum(w) == 1\nassert w > 0\nJ: loss = w @ x[:h]"
        ),
        symgrad.mlp([3, 4, 2]).source(extras="hvp,hessian,hessian-diag,jacobian,per-example"),
        *(symgrad.load(name).source() for name in ["batch_norm", "matrix_factorization"]),
    ]
    for number, source in enumerate(sources):
        (tmp_path / f"model_{number}.py").write_text(source, encoding="utf-8")
    ruff = ["ruff", "check", "--no-cache"]
    for tool in [*ruff, "--isolated"], [*ruff, "--config", "pyproject.toml"], ["mypy"]:
        run = subprocess.run(
            [sys.executable, "-m", *tool, tmp_path], cwd=ROOT, capture_output=True, text=True
        )
        assert run.returncode == 0, run.stdout + run.stderr


@pytest.mark.parametrize("name", builtin_names())
def test_generated_files_are_current(name):
    model, advice = symgrad.load(name), "run: symgrad models --generate generated"
    latex = stamped(model.derivation().render("latex").encode(), "latex")
    assert is_current(ROOT / "generated" / f"{name}.py", model.source().encode()), advice
    assert is_current(ROOT / "generated" / f"{name}.tex", latex), advice
    if name in HANDOUTS:
        minimal = model.source(minimal=True).encode()
        assert is_current(ROOT / "generated" / f"{name}_minimal.py", minimal), advice


@pytest.mark.parametrize("page", ["module.md", "commands.md"])
def test_the_examples_in_the_manual_run(page, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    scope = {}
    for code in re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8")):
        exec(code, scope)
    assert np.isfinite(scope["J"]) and "w" in scope["grads"]
