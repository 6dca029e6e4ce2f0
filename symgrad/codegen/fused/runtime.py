"""The model-independent code behind the kernels, of which each module gets what it uses."""

from functools import cache

import re
from symgrad.codegen.plumbing import words_in
from symgrad.templating import render


def definitions(templates):
    blocks = (b.strip() for t in templates for b in render(t).split("\n\n\n"))
    return {re.findall(r"^(?:def |class )?(\w+)", block, re.M)[0]: block for block in blocks}


def used_by(code, sources):
    needed, pending = set(), [code]
    while pending:
        fresh = (words_in(pending.pop()) & sources.keys()) - needed
        needed |= fresh
        pending += [sources[name] for name in fresh]
    return {name: source for name, source in sources.items() if name in needed}


_TEMPLATES = (
    *("lanes", "memory", "moving", "sums", "products", "elementary"),
    *("threads", "sweeping", "compiling"),
)
_MODULES = ("contextlib", "copy", "functools", "itertools", "math", "operator", "os", "threading")
_ORIGINS = {
    "collections.abc": ("Callable", "Iterator"),
    "types": ("SimpleNamespace",),
    "numba": ("config", "from_dtype", "njit", "types"),
    "numba.core": ("cgutils",),
    "numba.core.cgutils": ("ir",),
    "numba.core.compiler_lock": ("global_compiler_lock",),
    "numba.extending": ("intrinsic",),
}


@cache
def runtime_sources() -> dict[str, str]:
    """Each definition by its name."""
    return definitions(f"numba/{name}.py.j2" for name in _TEMPLATES)


def runtime_for(code: str) -> str:
    return "\n\n\n".join(used_by(code, runtime_sources()).values())


def imports_for(runtime: str) -> tuple[str, ...]:
    words = words_in(runtime)
    return (
        *(f"import {module}" for module in _MODULES if module in words),
        *(f"from {x} import {name}" for x in _ORIGINS for name in _ORIGINS[x] if name in words),
    )
