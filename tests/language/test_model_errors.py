"""A fault in a model names its place, its cause and its remedy."""

import pytest

from symgrad.errors import ModelError
from symgrad.language import limits
from symgrad.language.files import builtin_text, load_network
from symgrad.language.layered import layered_text
from symgrad.language.reader import read

HEADER = "X: input[m, n]\nC: input[m, 1]\nu: input[m]\ny: index[m]\nw: param[n]\nx: param\n"


def refusal(text):
    with pytest.raises(ModelError) as caught:
        read(text, file="net.sg")
    return caught.value


# The caret belongs just after the § sign.
FAULTS = {
    "a = x§^2": "**",
    "a = 3 * (x) §^ 2 + 1": "**",
    "§lambda = 0.1": "lambd",
    "§lambda: const = 0.1": "lambd",
    "a = §lambda * x": "lambd",
    "§in = x": "in_",
    "a = u if §u > 0 else 0": "where",
    "if §u > 0:\n    a = u": "where",
    "a = §sigmod(x)": "sigmoid",
    "a = §np.sigmod(x)": "sigmoid",
    "a = §ln(x)": "log",
    "a = §W * 2": "Did you mean w?",
    "a = §np.random.power(x, 2)": "not available",
    "a = §int(0.29 * 100)": "28",
    "a = §reciprocal(y)": "1 / x",
    "a = §full_like(y, 0.5)": "dtype=float",
    "a = §~(m > 2)": "not",
    "a = §[1, 2] < [2, 1]": "array(",
    "a = §u[[True, False], 0]": "too many",
    "a = §C[0][[True, False]]": "does not fit",
    "a = §sum([u, u], 1)": "start=1 or axis=1",
    "a = §np.sum(z for z in [u, u])": "axis=0",
    "a = §np.size(z for z in [u, u])": "list",
    "p = zip([x], [x])\na = list(p)\nb = §list(p)": "second time",
    "g = (x * z for z in [u])\nx = 2\na = §sum(g)": "square brackets",
    "a = (u > 0) §^ (u > 1)": "!=",
    "a = §clip(u, 0, min=1)": "twice",
    "a = §inner(u, w)": "cannot multiply",
    "a = §scipy.linalg.cholesky(X)": "square",
    "a = §square(u, u)": "square(x)",
    "a = §_either(u, u)": "not defined",
    "def f(z):\n    return §clip(z, w)\na = f(u)": "called on line 9",
    "§raise ValueError()": "cannot stand",
    "θ = x; a = θ + §θθθθ": "not defined",
    "a = x §× x": "@",
    "a = §x·x": "@",
    "a = x§²": "**",
    "a = einsum(§“i->”, w)": "straight quotes",
    "a = x +§\u200b x": "zero width space",
    "a = §2x": "2 * x",
    "a = §3(x + 1)": "3 * (",
    "a = X§' @ u": ".T",
    "a = C §- u": "None",
    "a = §maximum(u, C)": "(m, m)",
    "a = X §+ u": "[m, 1]",
    "a = w §+ u": "(n,) and (m,)",
    "a = log §x": "log(x)",
    "a = §|x|": "abs(x)",
    "§f(z) = z**2": "def",
    "§a, b: param": "one name",
    "a = §input[n]": "colon",
    "a = X §@ u": "Transposing the left",
    "a = X §@ x": "Use *",
    "a = §softmax(X)": "axis=0",
    "a = §sum(X, axis=2)": "out of range",
    "a = §sum(X, dim=0)": "axis",
    "a = §exp(x, x)": "exp(x)",
    "a = §max(u, 0)": "maximum(x, 0)",
    "a = §sum([u, u])": "axis=0",
    "a = §X.reshape(m, m)": "cannot reshape",
    "a = §zeros(m / 2)": "//",
    "a = §zeros(m, n)": "tuple",
    "a = §w[u]": "u: index",
    "a = §u[u > 0][1:]": "where",
    "a = §w[0, 0]": "too many indices",
    "a = §C[:, 1]": "out of range",
    "a = §u[2:2]": "empty",
    "a = u > 0 §& u < 1": "Bracket",
    "a = §u > 0 and u < 1": "&",
    'a = §einsum("ij,i->j", X, w)': "both m and n",
    'a = §einsum("i->", X)': "one letter for each axis",
    "a = §inv(X)": "square",
    "a = 2 §* [1, 2]": "array(",
    "a = [[1, 2], [3]] §@ w": "differ in shape",
    "mean = mean(u)\na = §mean(w)": "np.mean",
    "§a, b = X.shape + (1,)": "3 values",
    "§x + 1": "not used",
    "§while True:\n    pass": "range",
    "§import os": "cannot import",
    'a = §__import__("os")': "not defined",
    "a = §x.__class__": "no attribute",
    "def f(z):\n    return §f(z)\na = f(x)": "calls itself",
    "def f(z):\n    return z §+ u\na = f(w)": "called on line 9",
    "def f(z):\n    q = z\na = §f(x)": "return",
    "§w: param[n]": "already",
    "§m: param": "already a size",
    "b: §parm[n]": "param",
    "b: §param(n)": "square brackets",
    "b: param[§0]": "at least 1",
    "b: param[§x]": "x: size",
    "b: param[2] = §[1, 2, 3]": "cannot stretch",
    "b: param = §x": "cannot depend",
    "§c: const": "default",
    "§b: input = 3": "no value",
    "§k: size\nJ: loss = x * k": "k: size = 4",
    "J: loss = §u * x": "mean(",
    "J: loss = x\n§K: loss = x": "already has a loss",
    "§J = x": "J: loss",
    "a = x * 2\nassert §a > 0": "is a step",
    "assert §x": "comparison",
    "assert §X.shape == (n, m)": "holds only if",
    "assert §m < 1": "never true",
    "a = m §/ 0": "divides by 0",
    "a = m §// (n - n)": "divides by 0",
    "a = 1 §/ 0": "infinite",
    "a = (-8) §** 0.5": "not a real number",
    "a = 9§**9**9": "too large",
    "a = §1e999": "too large",
    "a = sin(§{1, 2})": "real numbers",
    "a = §zeros((10**6, 10**6))": "limit",
    "for _ in §zip([x, x], range(m)):\n    x = x": "named length",
}


@pytest.mark.parametrize(("marked", "expected"), FAULTS.items())
def test_a_fault_is_located_and_explained(marked, expected):
    before = (HEADER + marked.partition("§")[0]).split("\n")
    message = str(refusal(HEADER + marked.replace("§", "")))
    assert message.startswith(f"net.sg:{len(before)}:{len(before[-1]) + 1}: ")
    first, line, caret, *remedy = message.split("\n")
    assert caret == " " * (4 + len(before[-1])) + "^"
    assert expected in " ".join([first, *remedy])


def test_the_place_holds_in_indented_text():
    error = refusal("\n\t\tx: param\n\t\tJ: loss = sigmod(x)\n")
    assert (error.line, error.column) == (3, 13)


DOUBLING = "def f0(z): return z + 1\n" + "".join(
    f"def f{i + 1}(z): return f{i}(f{i}(z))\n" for i in range(24)
)
EXCESSES = {
    "brackets": "a = " + "(" * 10_000 + "x" + ")" * 10_000,
    "calls": "a = " + "exp(" * 150 + "x" + ")" * 150,
    "signs": "a = " + "-" * 100_000 + "x",
    "powers": "a = " + "**".join("x" * 900),
    "terms": "a = " + "+".join("x" * (limits.CHAIN + 1)),
    "more terms": "a = " + "+".join("x" * 90_000),
    "attributes": "a = X" + ".T" * 500,
    "digits": "a = " + "9" * 5000,
    "length": "# " + "x" * limits.CHARACTERS,
    "steps": "x = x\n" * (limits.STEPS + 1),
    "loops": "[0 for " + " for ".join(f"{i} in range(16)" for i in "ijkl") + "]",
    "functions": DOUBLING + "a = f24(x)",
    "lists": "a = [1]\n" + "a = a + a\n" * 99,
    "nested lists": "a = [x]\nfor _ in range(15):\n    a = [a, a, a]\nb = array(a)",
    "a list in itself": "a = []\na.append(a)\nb = array(a)",
    "squaring": "k = 9\n" + "k = k * k\n" * 99,
    "axes": "x = x[None]\n" * 99,
}


@pytest.mark.parametrize("excess", EXCESSES)
def test_a_model_past_a_limit_is_refused(excess):
    error = refusal(f"{HEADER}{EXCESSES[excess]}\nJ: loss = x")
    assert any(word in error.cause for word in ("limit", "too "))
    assert len(str(error)) < 700


def test_large_real_models_are_within_the_limits():
    assert len(read(layered_text([3] * 201)).steps) == 402
    assert read("x: param\nJ: loss = " + " + ".join(f"x**{i}" for i in range(500))).loss


@pytest.mark.parametrize("text", ["", "# nothing\n", '"""Only words."""', "J: loss = 3"])
def test_a_model_needs_something_to_differentiate(text):
    assert refusal(text).remedy


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_another_encoding_is_named(tmp_path, encoding):
    (tmp_path / "net.sg").write_text("# Müller\n" + builtin_text("neuron"), encoding=encoding)
    with pytest.raises(ModelError, match="UTF-8"):
        load_network(tmp_path / "net.sg")


def test_a_missing_model_is_named(tmp_path):
    with pytest.raises(ModelError, match="Did you mean two_layer"):
        load_network("two_layers")
    with pytest.raises(ModelError, match="cannot read"):
        load_network(tmp_path)
    with pytest.raises(ModelError, match="no built-in"):
        builtin_text("../cli")


@pytest.mark.parametrize(
    "arguments",
    [([3],), ([3, 0],), ([3, 1.5],), ([3, 1], "rleu"), ([3, 1], "relu", "softmax_cross_entropy")],
)
def test_bad_layers_are_refused(arguments):
    with pytest.raises(ModelError):
        layered_text(*arguments)
