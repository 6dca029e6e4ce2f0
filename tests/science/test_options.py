"""Each option of NumPy's and SciPy's own functions works, or is refused by its name."""

import ast
import inspect
import pkgutil
import re
import textwrap

import pytest

from symgrad.errors import ModelError
from symgrad.language import namespace
from symgrad.language.library import library_functions
from symgrad.language.reader import read
from symgrad.language.table import PRIMITIVES
from symgrad.language.values import Builtin, Module, Refusal

MODULES = ["numpy", "numpy.linalg", "scipy.linalg", "scipy.special", "scipy.spatial.distance"]
# No value of these can change a result.
IDLE = {"overwrite_a", "overwrite_b", "check_finite", "optimize", "stable"}
# Types, and functions of any number of arguments, whose positions have no names.
IRREGULAR = {"arange", "bool", "einsum", "float32", "float64", "reshape", "transpose"}


def shared_functions():
    for module in MODULES:
        for name in sorted(set(dir(real := pkgutil.resolve_name(module))) - IRREGULAR):
            try:
                ours = namespace.member(Module(module), name)
                if isinstance(ours, Builtin) and callable(getattr(real, name)):  # np.c_ is not
                    yield f"{module}.{name}", ours.name, inspect.signature(getattr(real, name))
            except (Refusal, ValueError):
                continue


def definition(name):
    """Its arguments by position, those by name alone, their defaults, and the names it reads."""
    if name in library_functions():
        tree = library_functions()[name]
        positional, named = ([x.arg for x in y] for y in (tree.args.args, tree.args.kwonlyargs))
        pairs = [
            *zip(positional[::-1], tree.args.defaults[::-1], strict=False),
            *zip(named, tree.args.kw_defaults, strict=True),
        ]
        defaults = {key: x.value for key, x in pairs if isinstance(x, ast.Constant)}
    else:
        function = PRIMITIVES[name]
        _, *own = inspect.signature(function).parameters.values()
        positional = [x.name for x in own if x.kind <= x.VAR_POSITIONAL]
        named = [x.name for x in own if x.kind == x.KEYWORD_ONLY]
        defaults = {x.name: x.default for x in own if x.default is not x.empty}
        tree = ast.parse(textwrap.dedent(inspect.getsource(getattr(function, "func", function))))
    return positional, named, defaults, {x.id for x in ast.walk(tree) if isinstance(x, ast.Name)}


def refusal(call):
    with pytest.raises(ModelError) as caught:
        read(f"x: param[3, 3]\nJ: loss = sum({call})")
    assert caught.value.line == 2
    return caught.value.cause


FUNCTIONS = list(shared_functions())


def test_the_audit_finds_the_functions():
    assert len(FUNCTIONS) > 200


@pytest.mark.parametrize("module", MODULES)
def test_no_option_is_ignored_shifted_or_given_another_default(module):
    faults = []
    for called, name, theirs in (x for x in FUNCTIONS if x[0].rpartition(".")[0] == module):
        positional, named, defaults, used = definition(name)
        faults += [f"{called} ignores {x}" for x in {*positional, *named} - used - IDLE]
        for place, option in enumerate(theirs.parameters.values()):
            if option.default is option.empty:
                continue
            if option.kind < option.VAR_POSITIONAL and place < len(positional):
                faults += [f"{called} shifts {option.name}"] * (positional[place] != option.name)
            elif option.kind < option.VAR_POSITIONAL and place == len(positional):
                cause = refusal(f"{called}({', '.join('x' * (place + 1))})")
                faults += [f"{called}: {cause}"] * (not re.search(rf"\b{option.name}\b", cause))
            if option.name not in (*positional, *named):
                cause = refusal(f"{called}({option.name}=x)")
                faults += [f"{called}: {cause}"] * (not cause.endswith(f" {option.name}"))
            elif isinstance(option.default, int | str) and defaults.get(option.name) is not None:
                differs = defaults[option.name] != option.default
                faults += [f"{called} has another default for {option.name}"] * differs
    assert faults == []


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("pad(x, 1, 'median')", "mode must be"),
        ("pad(x, 1, 'edge', constant_values=1)", "constant_values"),
        ("norm(x, 3)", "its ord"),
        ("quantile(x, 0.5, method='lower')", "method"),
        ("qr(x, mode='raw')[0]", "mode must be"),
        ("scipy.linalg.solve(x, x, assume_a='banded')", "assume_a"),
        ("solve_triangular(x, x, True + 2)", "trans"),
        ("bincount([0, 1])", "minlength"),
        ("np.fill_diagonal(x, 0)", "has no value"),
    ],
)
def test_a_value_that_is_not_available_names_its_option(call, words):
    assert words in refusal(call)
