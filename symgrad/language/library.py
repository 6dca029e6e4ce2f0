"""The bundled library: functions written in the model language, in library.sg."""

import ast
from functools import cache
from importlib import resources

from symgrad.language.source import Source

_FILE = "library.sg"


def library_text() -> str:
    return (resources.files("symgrad.language") / _FILE).read_text(encoding="utf-8")


@cache
def library_source() -> Source:
    return Source(library_text(), f"<symgrad's {_FILE}>")


@cache
def library_functions() -> dict[str, ast.FunctionDef]:
    """By name, as in `logit`; one module's own, as in `scipy.linalg.cholesky`."""
    return {
        ".".join([*map(ast.unparse, tree.decorator_list), tree.name]): tree
        for tree in library_source().tree.body
        if isinstance(tree, ast.FunctionDef)
    }
