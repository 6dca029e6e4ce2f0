"""What a model may require of its sizes."""

from __future__ import annotations

from symgrad.runtime.module.arguments import _Given, _origin


def _expect_length(given: _Given, axis: str, length: int, sizes: tuple[str, ...]) -> None:
    """Checks an axis such as "2*h", and drops it: the tuned functions take only `sizes`."""
    if given[axis] != length:
        origins = "; ".join(_origin(size, given) for size in sizes)
        raise ValueError(f"{_origin(axis, given)}, but {length} is expected: {origins}")
    del given[axis]


def _unsuited(given: _Given, requirement: str, sizes: tuple[str, ...]) -> ValueError:
    origins = "; ".join(_origin(size, given) for size in sizes)
    return ValueError(f"the sizes do not suit the model ({requirement}): {origins}")
