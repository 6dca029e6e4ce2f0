"""The bundled library: functions written in the model language, one `.sg` file to a subject.

They see each other and the primitives, never a model's names. A decorator gives a function to one
module alone. A name that starts with _ is hidden from models. `raise` refuses the model's call,
with a cause and a remedy.
"""

import ast
from functools import cache
from importlib import resources

from symgrad.language.source import Source


@cache
def library_chapters() -> dict[str, str]:
    """The text of each file, by its subject."""
    files = sorted(resources.files(__name__).iterdir(), key=lambda file: file.name)
    return {
        file.name.removesuffix(".sg"): file.read_text(encoding="utf-8")
        for file in files
        if file.name.endswith(".sg")
    }


def library_text() -> str:
    return "\n\n".join(library_chapters().values())


@cache
def library_source() -> Source:
    return Source(library_text(), "<symgrad's library>")


@cache
def library_functions() -> dict[str, ast.FunctionDef]:
    """By name, as in `logit`; one module's own, as in `scipy.linalg.cholesky`."""
    return {
        ".".join([*map(ast.unparse, tree.decorator_list), tree.name]): tree
        for tree in library_source().tree.body
        if isinstance(tree, ast.FunctionDef)
    }


def library_excerpt(name: str) -> str:
    """All of it for "library", a chapter, or the functions with that name; else ""."""
    if name == "library" or name in library_chapters():
        return library_chapters().get(name) or library_text()
    lines = library_text().splitlines(keepends=True)
    return "\n\n".join(
        "".join(lines[tree.lineno - len(tree.decorator_list) - 1 : tree.end_lineno])
        for full, tree in library_functions().items()
        if f".{name}." in f".{full}."
    )
