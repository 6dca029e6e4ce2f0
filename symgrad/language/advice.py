"""What to say of a name that a model cannot use.

Advice that is followed must give the model that was meant. So only a slip of the fingers is
corrected, and never a name that some array library really has.
"""

import builtins
import math
import re
from collections.abc import Collection, Iterable

import numpy as np

from symgrad.language import pytorch
from symgrad.language.library import library_functions
from symgrad.language.source import replacement_for
from symgrad.language.values import Refusal

_WRITE_IT = "Write it with def, from the other functions."
SOLVE_BY_A_LOOP = (
    "Minimize the generated module's objective. For a root inside the model, take a fixed number "
    "of Newton steps in a for loop."
)
_STEP_BY_A_LOOP = (
    "Take fixed steps in a for loop, as `symgrad models lotka_volterra` does. For a linear system, "
    "expm is exact."
)
# What gives the same numbers as a function that the language lacks.
_INSTEAD = {
    "ln": "Write log: it is the natural logarithm.",
    "normal": "For a draw, write np.random.normal. For the density, stats.norm.logpdf.",
    "uniform": "For a draw, write np.random.uniform. For the density, stats.uniform.logpdf.",
    "nan": "Write np.nan. To find NaN, write isnan(x).",
    "unique": "Number the groups from 0, declare `G: size`, and write `for g in range(G):`. "
    "For sums over groups, bincount(group, weights, G) is quicker.",
    "odeint": _STEP_BY_A_LOOP,
    "solve_ivp": _STEP_BY_A_LOOP,
    "quad": "Sample the integrand on a linspace, and use trapezoid.",
    "piecewise": "Write select(conditions, values), or where.",
    "swish": "Write silu.",
    "Σ": "Write sum(x).",
    "print": "A model is not run: read its steps in the cache that forward returns.",
}
_KINDS_OF_DATA = ("input", "index", "param")
_OTHER_PACKAGES = (*pytorch.MODULES, "jax", "jnp", "lax", "jsp", "tf", "pt", "sp", "pd")
# The names of SciPy, PyTorch and JAX that look like a slip for one of ours, and are not.
_LOOKALIKES = (
    "Array",
    "Flatten",
    "Identity",
    "RReLU",
    "Ref",
    "Size",
    "amp",
    "chndtr",
    "dgamma",
    "mood",
    "nbdtri",
    "radian",
    "ref",
    "rrelu",
)


def suggestion(word: str, known: Iterable[str]) -> str:
    """A remedy naming the one known word of which `word` is a misspelling, if there is one."""
    names = list(dict.fromkeys(known))
    close = [name for name in names if _folded(name) == _folded(word)]
    close = close or [name for name in names if _is_slip(_folded(word), _folded(name))]
    return f"Did you mean {close[0]}?" if len(close) == 1 else ""


def settling_a_minimum(cause: str) -> str:
    """For a fault with a size such as that of svd's values."""
    if not (found := re.search(r"\b[Mm]in\((\w+), (\w+)\)", cause)):
        return ""
    a, b = found.groups()
    return f"Say beforehand which is smaller: `assert {b} >= {a}` or `assert {a} >= {b}`."


def unavailable(shown: str, functions: Iterable[str]) -> Refusal:
    """For a missing function that is reached by a dot, as `np.median` is."""
    name = shown.replace(" ", ".").rpartition(".")[2]
    return Refusal(f"{shown} is not available", _for_function(name, functions))


def not_a_member(full: str, members: Collection[str]) -> Refusal:
    """For a module of which a model has only a few functions."""
    owner, _, name = full.rpartition(".")
    if name in _INSTEAD and owner != "scipy.stats":
        return Refusal(f"{full} is not available", _INSTEAD[name])
    return Refusal(
        f"{full} is not available",
        f"Of {owner}, there are: {', '.join(members)}. Write any other with def.",
    )


def undefined_distribution(name: str, method: str) -> Refusal:
    return Refusal(
        f"{name}.{method} is not defined",
        f"For the distribution, add `from scipy.stats import {name}`, or write stats.{name}.",
    )


def undefined_function(name: str, functions: Iterable[str]) -> Refusal:
    if f"scipy.special.{name}" in library_functions():
        remedy = f"Add `from scipy.special import {name}`, or write special.{name}."
        return Refusal(f"{name} is not defined", remedy)
    return Refusal(f"{name} is not defined", _for_function(name, functions))


def undefined_value(name: str, values: Iterable[str]) -> Refusal:
    remedy = (
        f"Data and parameters are declared before their use: `{name}: input[m]`, `{name}: param`."
    )
    if name in _KINDS_OF_DATA:
        remedy = f"Declare with a colon, as in `X: {name}[m]`."
    elif name == "e":
        remedy = f"Euler's number is np.e. {remedy}"
    elif _is_function_elsewhere(name):
        remedy = f"If it is the function: {_for_function(name, ())} {remedy}"
    else:
        remedy = f"{suggestion(name, values)} {remedy}".strip()
    return Refusal(f"{name} is not defined", replacement_for(name) or remedy)


def undefined_owner(
    name: str, attribute: str, values: Iterable[str], functions: Collection[str]
) -> Refusal:
    """For `name.attribute`, where `name` may be an array or some package."""
    if name == "self":
        return Refusal("a model has no self", f"Write {attribute} alone.")
    if name not in _OTHER_PACKAGES and hasattr(np.ndarray, attribute):
        return undefined_value(name, values)
    if name in pytorch.MODULES and (remedy := pytorch.remedy_for(attribute, functions)):
        return Refusal(f"{name}.{attribute} is not available", remedy)
    return Refusal(
        f"{name}.{attribute} is not available",
        "A model has functions of NumPy, math, scipy.special, scipy.linalg and scipy.stats. "
        "PyTorch's losses, norms and layers go by their bare names, as cross_entropy does. "
        "Write any other with def.",
    )


def not_a_function(name: str, described: str, functions: Collection[str]) -> Refusal:
    remedy = "A product needs its sign, as in 3 * (a + b)."
    if name in functions:
        remedy = f"The model's own {name} hides the function: write np.{name}, or rename it."
    elif name.isidentifier():
        remedy = f"If a product is meant, write {name} * (...). A function needs another name."
    return Refusal(f"{name} is {described}, not a function", remedy)


def _for_function(name: str, functions: Iterable[str]) -> str:
    if remedy := replacement_for(name) or _INSTEAD.get(name) or pytorch.INSTEAD.get(name):
        return remedy
    if name in _KINDS_OF_DATA:
        return f"Declare with a colon, as in `X: {name}[m]`."
    return _WRITE_IT if _is_real(name) else suggestion(name, functions) or _WRITE_IT


def _is_real(name: str) -> bool:
    owners = (np, np.linalg, np.random, np.ndarray, math, builtins)
    is_jax_primitive = name.endswith("_p")
    return is_jax_primitive or name in _LOOKALIKES or any(name in dir(owner) for owner in owners)


def _is_function_elsewhere(name: str) -> bool:
    return any(isinstance(vars(x).get(name), _FUNCTIONS) for x in (np, math))


_FUNCTIONS = (np.ufunc, type(np.sum), type(math.exp))


def _folded(word: str) -> str:
    return word.lower().replace("_", "")


def _is_slip(word: str, name: str) -> bool:
    """Two letters exchanged, one doubled, or one wrong inside a long name.

    A letter more or less at either end makes another function: erfc, selu, arctanh.
    """
    start = next((i for i, (a, b) in enumerate(zip(word, name, strict=False)) if a != b), None)
    start = min(len(word), len(name)) if start is None else start
    end = 0
    while end < min(len(word), len(name)) - start and word[-1 - end] == name[-1 - end]:
        end += 1
    typed, meant = word[start : len(word) - end], name[start : len(name) - end]
    if not (typed + meant).isalpha() or len(name) < 3:
        return False
    if len(typed) == 2 and typed == meant[::-1]:
        return True
    if len(typed) > 1 or len(meant) > 1:
        return False
    is_doubled = not meant and typed == name[start - 1 : start]
    is_plural = typed + meant == "s" and not end
    return is_doubled or (len(name) > 4 and (is_plural or (start > 0 and end > 0)))
