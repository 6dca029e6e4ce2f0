"""What a model with state needs beside its parameters."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

from symgrad.runtime.module.model import _STATE


def _with_state(function: Callable[..., Any]) -> Callable[..., Any]:
    """Where the state is left out, Python would miss the last input instead, or nothing at all."""

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        state = arguments[1] if len(arguments) > 1 else keywords.get("state")
        keys = list(state) if isinstance(state, Mapping) else None
        if keys and set(keys) == set(_STATE):
            return function(*arguments, **keywords)
        use = f"call {function.__name__}(params, state, ...), at first with init_state(params)"
        if keys is None:
            raise TypeError(f"this model has state ({', '.join(_STATE)}): {use}")
        raise ValueError(f"state must have the keys {list(_STATE)}, not {keys}: {use}")

    return call
