"""Equations in; a checked NumPy gradient module and its derivation out."""

import importlib
from typing import TYPE_CHECKING

from symgrad.errors import ModelError, SymgradError

if TYPE_CHECKING:
    from symgrad.model import Model, derive, load, mlp, parse

__all__ = ["Model", "ModelError", "SymgradError", "derive", "load", "mlp", "parse"]


def __getattr__(name: str) -> object:
    # SymPy takes half a second to import, so the compiler loads on first use.
    if name in __all__:
        return getattr(importlib.import_module("symgrad.model"), name)
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("symgrad")
    raise AttributeError(f"module 'symgrad' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
