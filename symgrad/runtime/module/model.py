"""What the fixed code expects of the model's part of a module, which defines these names."""

from __future__ import annotations

from typing import Any

from symgrad.runtime.arrays import Array

# The declared shape of each parameter, input and const: a number or a size's name for each axis.
_AXES: dict[str, tuple[int | str, ...]] = {}
_PARAMS: tuple[str, ...] = ()
_STATE: tuple[str, ...] = ()
_SCALARS: tuple[str, ...] = ()
_INDICES: tuple[str, ...] = ()
# The arguments that set the float type.
_DECIDING: tuple[str, ...] = ()
# The size that counts the examples, or "".
_EXAMPLES = ""


def _value_and_grad(*arguments: Any) -> tuple[Array, ...]:
    """The loss, then the gradients, those of the parameters first."""
    raise NotImplementedError("each generated module has its own")
