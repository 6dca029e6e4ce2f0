"""What the library asks of a value that need not be an array, and the limits of floats."""

from collections import namedtuple
from typing import Any

import numpy as np

from symgrad.checking.reference.objects import Module, is_complex
from symgrad.checking.reference.operations import Operations

_Limits = namedtuple("_Limits", "eps tiny max min")


class Inspecting(Operations):
    def finfo(self, dtype: str) -> _Limits:
        numbers = (float(getattr(np.finfo(dtype), field)) for field in _Limits._fields)
        return _Limits(*map(self._arithmetic.constant, numbers))

    def dict(self, items: Any = (), /, **named: Any) -> Any:
        pairs = items.items() if isinstance(items, dict) else items
        return {self.key(key): value for key, value in pairs} | named

    def key(self, key: Any) -> str | int:
        return key if isinstance(key, str) else self.to_int(key)

    def _instance(self, kind: str, held: Any) -> Module:
        return Module(kind, named=(("self", held),))

    def _parts(self, z: Any) -> tuple:
        return z.named[0][1] if is_complex(z) else (self.array(z), None)

    def _is_list(self, x: Any) -> bool:
        return isinstance(x, list | tuple)

    def _letters(self, word: str) -> list[str]:
        return list(word)

    def _slice_ends(self, part: Any) -> tuple | None:
        if not isinstance(part, slice):
            return None
        start, step = (0 if part.start is None else part.start), part.step
        return start, part.stop, 1 if step is None else step

    def _is_mask(self, x: Any) -> bool:
        return bool(self._array(x).dtype == bool)

    def _is_literal(self, x: Any, number: int) -> bool:
        return type(x) is int and x == number
