"""Assembles a generated module: the readable passes, the public functions and their plumbing."""

import ast
import importlib
from collections.abc import Sequence

from symgrad.calculus.record import Derivation, Extra
from symgrad.errors import ModelError, SymgradError
from symgrad.graph.elementwise import function_of
from symgrad.graph.network import Network
from symgrad.graph.traverse import topological
from symgrad.targets.fixed_code import fixed_code, import_groups
from symgrad.targets.helpers import helpers_for
from symgrad.targets.identifiers import Identifiers
from symgrad.targets.module.functions import Functions
from symgrad.targets.module.readable import Listing
from symgrad.targets.plumbing import joined, plumbing_sources, used_by, words_in
from symgrad.targets.program import Printed
from symgrad.targets.wrapping import docstring_lines, wrap_source
from symgrad.templating import render

TARGETS = {"numpy": "symgrad.targets.numpy.target", "numba": "symgrad.targets.numba.target"}
_IMPORTS = {
    "functools": "import functools",
    "itertools": "import itertools",
    "Callable": "from collections.abc import Callable",
    "Iterator": "from collections.abc import Iterator",
    "Mapping": "from collections.abc import Mapping",
    "Any": "from typing import Any",
    "TypeAlias": "from typing import TypeAlias",
    "np": "import numpy as np",
    "special": "from scipy import special",
}


def module_source(
    derivation: Derivation, target: str = "numpy", extras: Sequence[Extra] = ()
) -> str:
    """The text of the standalone module."""
    network = derivation.network
    if target not in TARGETS:
        raise SymgradError(f"there is no target {target!r}; choose {' or '.join(TARGETS)}")
    module = Functions(derivation, Listing(derivation, Identifiers(derivation)), extras)
    context = module.context()
    public = wrap_source(render("module/public.py.j2", **context))
    private = wrap_source(render("module/private.py.j2", **context))
    printed: Printed = importlib.import_module(TARGETS[target]).print_programs(module.programs())
    plumbing = used_by(public + private, plumbing_sources())
    # A decorator must be defined before the functions that it decorates.
    early = [plumbing.pop("_by_name")] if "_by_name" in plumbing else []
    helpers = [
        wrap_source(text) for text in helpers_for("\n".join([public, private, printed.source]))
    ]
    fixed = fixed_code(*printed.runtime).excerpt(printed.source, printed.settings)
    sections = {
        "early": early,
        "public": public.strip(),
        "helpers": [text.strip() for text in helpers],
        "tuned": printed.source.strip(),
        "private": private.strip(),
        "plumbing": "\n\n\n".join([joined(plumbing.values()), fixed.source]).strip(),
    }
    body = render("module/body.py.j2", **sections)
    words = words_in(body)
    imports = [line for word, line in _IMPORTS.items() if word in words]
    return render(
        "module/module.py.j2",
        doc=docstring_lines(network.doc or f"The model {network.name}."),
        equations=docstring_lines(_equations(network), "    "),
        has_ambiguous_names=bool(words & {"l", "I", "O"}),
        imports=import_groups([*imports, *printed.imports, *fixed.imports]),
        body=body,
    )


def refuse_general_functions(network: Network, file: str) -> None:
    """A module needs every function's body."""
    for function in filter(None, map(function_of, topological(network.steps))):
        if function.general_order is None:
            continue
        name, definitions = function.name, ast.walk(network.tree)
        place = next(x for x in definitions if isinstance(x, ast.FunctionDef) and x.name == name)
        raise ModelError(
            f"{name} is a general function, which can be derived but not computed",
            f"Give it a body, such as `def {name}(z): return tanh(z)`.",
            file=file,
            line=place.lineno,
            column=place.col_offset + 1,
            source_line=network.text.split("\n")[place.lineno - 1],
        )


def _equations(network: Network) -> str:
    """The model's text without its docstring."""
    lines = network.text.split("\n")
    if network.doc:
        docstring = network.tree.body[0]
        if all(other.lineno > (docstring.end_lineno or 0) for other in network.tree.body[1:]):
            del lines[docstring.lineno - 1 : docstring.end_lineno]
    return "\n".join(lines).strip()
