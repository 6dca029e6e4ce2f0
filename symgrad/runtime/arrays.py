"""The types in the signatures of generated modules."""

from __future__ import annotations

from typing import Any, TypeAlias

Array: TypeAlias = Any  # a NumPy array or scalar
Arrays: TypeAlias = dict[str, Array]
