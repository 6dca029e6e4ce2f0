"""The model-independent code behind the kernels, of which each module gets what it uses."""

from functools import cache

from symgrad.targets.plumbing import definitions, used_by, words_in

_TEMPLATES = """
    lanes memory moving sums products outer vectors elementary trigonometric special threads
    sweeping compiling
"""
_MODULES = "contextlib copy functools itertools math numba operator os threading"
_ORIGINS = {
    "collections.abc": ("Callable", "Iterator"),
    "types": ("SimpleNamespace",),
    "numba": ("from_dtype", "types"),
    "numba.core": ("cgutils",),
    "numba.core.cgutils": ("ir",),
    "numba.core.compiler_lock": ("global_compiler_lock",),
    "numba.extending": ("intrinsic",),
}


@cache
def runtime_sources() -> dict[str, str]:
    """Each definition by its name."""
    return definitions(f"numba/{name}.py.j2" for name in _TEMPLATES.split())


def runtime_for(code: str) -> str:
    return "\n\n\n".join(used_by(code, runtime_sources()).values())


def imports_for(runtime: str) -> tuple[str, ...]:
    words = words_in(runtime)
    return (
        *(f"import {module}" for module in _MODULES.split() if module in words),
        *(f"from {x} import {name}" for x in _ORIGINS for name in _ORIGINS[x] if name in words),
    )
