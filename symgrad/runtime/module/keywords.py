"""Arguments whose declared names the module needs for itself."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any


def _by_name(identifiers: dict[str, str]) -> Callable[[Any], Any]:
    """Lets arguments go by their declared names where this module needs those for itself."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            return function(*arguments, **{identifiers.get(k, k): v for k, v in keywords.items()})

        return call

    return decorate
