"""The types in the signatures of generated modules.

Were `Array` a `TypeAlias`, mypy would pick the wrong overloads of NumPy's functions for it.
"""

from __future__ import annotations

from typing import Any

Array: Any = Any  # a NumPy array or scalar
Arrays = dict[str, Array]
