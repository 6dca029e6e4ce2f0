"""Assembles a generated module: the model's part, and after it the fixed code that this uses."""

import ast
import importlib
from collections.abc import Iterable, Sequence

from symgrad.calculus.record import Derivation, Extra
from symgrad.errors import ModelError, SymgradError
from symgrad.graph.elementwise import function_of
from symgrad.graph.network import Network
from symgrad.graph.traverse import topological
from symgrad.targets.fixed_code import Excerpt, fixed_code, global_names, import_groups
from symgrad.targets.helpers import helpers_for
from symgrad.targets.identifiers import Identifiers
from symgrad.targets.module.functions import Functions
from symgrad.targets.module.minimal import minimal_context, without_annotations
from symgrad.targets.module.readable import Listing
from symgrad.targets.program import Printed, Program
from symgrad.targets.wrapping import docstring_lines, quoted, wrap_source
from symgrad.templating import render

TARGETS = {"numpy": "symgrad.targets.numpy.target", "numba": "symgrad.targets.numba.target"}
_ALWAYS = ("update", "flatten", "unflatten")
_DECORATORS = ("_by_name", "_with_state")


def module_source(
    derivation: Derivation,
    target: str = "numpy",
    extras: Sequence[Extra] = (),
    minimal: bool = False,
) -> str:
    """The text of the standalone module. A `minimal` one is a handout, in plain NumPy."""
    if target not in TARGETS:
        raise SymgradError(f"there is no target {target!r}; choose {' or '.join(TARGETS)}")
    if minimal and (extras or target != "numpy"):
        raise SymgradError("a minimal module is plain NumPy, without extras or another target")
    listing = Listing(derivation, Identifiers(derivation))
    if minimal:
        body, imports = _minimal(minimal_context(derivation, listing))
    else:
        body, imports = _whole(Functions(derivation, listing, extras), target)
    network = derivation.network
    header = render(
        "module/header.py.j2",
        doc=docstring_lines(network.doc or f"The model {network.name}."),
        equations=docstring_lines(_equations(network, minimal), "    "),
        is_minimal=minimal,
        has_ambiguous_names=bool(listing.identifiers.taken & {"l", "I", "O"}),
        imports=import_groups(imports),
    )
    return header + body


def module_programs(derivation: Derivation, extras: Sequence[Extra] = ()) -> list[Program]:
    """What the module's target is asked to print."""
    return Functions(derivation, Listing(derivation, Identifiers(derivation)), extras).programs()


def _whole(functions: Functions, target: str) -> tuple[str, list[str]]:
    """The module after its imports, and these."""
    context = functions.context()
    printed: Printed = importlib.import_module(TARGETS[target]).print_programs(functions.programs())
    context["objective"] = printed.objective
    context["is_chunkable"] = _sums_over_blocks(printed.source)
    context["has_shortcuts"] = printed.has_shortcuts and not context["carries"]
    context["carried"] = printed.objective.replace("Objective", "Carried")
    public = wrap_source(render("module/public.py.j2", **context)).strip()
    private = wrap_source(render("module/private.py.j2", **context)).strip()
    library = fixed_code("module", "sparse", *printed.runtime)
    # Only decorators must be defined before the model's functions.
    used = global_names(public)
    decorator = "\n\n\n".join(library.sources[name] for name in _DECORATORS if name in used)
    own = "\n".join([decorator, public, printed.source, private])
    helpers = [wrap_source(text).strip() for text in helpers_for(own)]
    code = "\n".join([own, *helpers])
    fixed = library.excerpt(code, [*_ALWAYS, *printed.settings])
    body = render(
        "module/module.py.j2",
        exports=_exports([public, private], fixed),
        decorator=decorator,
        public=public,
        tuned=printed.source.strip(),
        private=private,
        helpers=helpers,
        fixed=fixed.source,
    )
    return body, [*printed.imports, *fixed.imports, *_scipy_import(code)]


def _minimal(context: dict[str, object]) -> tuple[str, list[str]]:
    own = render("module/minimal.py.j2", **context)
    fixed = fixed_code("handout").sources
    parts = [own, fixed["update"], *helpers_for(own), fixed["_checked"]]
    parts = [without_annotations(text.strip()) for text in parts]
    # Of a whole module's code it may need a function or two. One is a decorator, so they lead.
    library = fixed_code("module")
    names = sorted(global_names("\n".join(parts)) & library.sources.keys())
    shared = [without_annotations(library.sources[name]) for name in names]
    body = wrap_source("\n\n\n".join([*shared, *parts])) + "\n"
    return "\n" * bool(shared) + body, [*library.excerpt(body).imports, *_scipy_import(body)]


def _sums_over_blocks(tuned: str) -> bool:
    """Whether the gradient's NumPy route has a `_sweep`, which its last argument can replace."""
    return any(
        isinstance(node, ast.Name) and node.id == "_sweep"
        for item in ast.parse(tuned).body
        if isinstance(item, ast.FunctionDef) and item.name.startswith("_value_and_grad")
        for node in ast.walk(item)
    )


def _exports(parts: Iterable[str], fixed: Excerpt) -> str:
    statements = [item for text in parts for item in ast.parse(text).body]
    names = [item.name for item in statements if isinstance(item, ast.FunctionDef)]
    names += [name for item in fixed.definitions for name in item.names]
    public = [name for name in names if not name.startswith(("_", "Array"))]
    public.sort(key=lambda name: (not name.isupper(), name))
    return wrap_source(f"__all__ = [{', '.join(map(quoted, public))}]")


def _scipy_import(code: str) -> list[str]:
    return ["from scipy import special"] if "special" in global_names(code) else []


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


def _equations(network: Network, steps_only: bool) -> str:
    """The model's text without its docstring, and perhaps without declarations and asserts."""
    declared = {*network.sizes, *(item.name for item in network.declarations)}
    dropped: set[int] = set()
    kept: set[int] = set()
    for position, statement in enumerate(network.tree.body):
        target = ast.unparse(statement.target) if isinstance(statement, ast.AnnAssign) else ""
        is_heading = target in declared or isinstance(statement, ast.Assert)
        is_dropped = (position == 0 and network.doc) or (steps_only and is_heading)
        numbers = range(statement.lineno, (statement.end_lineno or statement.lineno) + 1)
        (dropped if is_dropped else kept).update(numbers)
    lines = enumerate(network.text.split("\n"), 1)
    return "\n".join(line for n, line in lines if n in kept or n not in dropped).strip()
