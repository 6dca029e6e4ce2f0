"""Passes a user's function what its signature asks for."""

import inspect
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from symgrad.checking.comparison.calling import CodeFault, call
from symgrad.checking.handwritten.listing import Listing
from symgrad.graph.leaves import name_of
from symgrad.graph.network import Network

# Keys for what has no name in the model. No identifier equals them.
PARAMS, STATE, CACHE = "<params>", "<state>", "<cache>"
DOUT, SETTINGS = "<dout>", "<settings>"
_USUAL_NAMES = {
    PARAMS: "params|parameters|weights|theta|model",
    STATE: "state",
    CACHE: "caches?|memory|saved|ctx",
    DOUT: "d_?out(put)?|grad_out(put)?|upstream(_grad)?",
    SETTINGS: r"\w+_params?|h(yper)?param(eter)?s|config|options|settings",
}
_Parameter = inspect.Parameter


class Caller:
    def __init__(self, function: Callable, network: Network, offered: Collection[str]) -> None:
        """`offered` has the keys that each call will have. Raises CodeFault if they do not do."""
        self.function, self.network, self.offered = function, network, offered
        self.label = getattr(function, "__name__", "the function")
        self.listing = Listing(function)
        self._standard = [PARAMS, *[STATE] * (STATE in offered)]
        self._standard += [item.name for item in network.declared("input", "index")]
        self._standard += [DOUT] * (DOUT in offered)
        self._slots = _slots(function)
        # For each positional argument, then for each keyword: the key of its value.
        self.positional, self.keywords = self._standard_form() or self._by_name()
        # A dict that the function unpacks must come as a tuple, in the order of its names.
        self._tuples = {
            key: names
            for slot, key in self._bound()
            if key in (CACHE, PARAMS) and (names := self.listing.unpacked(slot))
        }

    def takes(self, key: str) -> bool:
        return key in self.positional or key in self.keywords.values()

    def __call__(self, values: Mapping[str, Any]) -> Any:
        def value(key: str) -> Any:
            if key in self._tuples and isinstance(values[key], _Ours):
                return tuple(values[key][self._entry(x, values[key])] for x in self._tuples[key])
            return values[key]

        named = {slot: value(key) for slot, key in self.keywords.items()}
        return call(self.label, self.function, *map(value, self.positional), **named)

    def _bound(self) -> Iterable[tuple[str, str]]:
        yield from zip((slot.name for slot in self._slots), self.positional, strict=False)
        yield from self.keywords.items()

    def _standard_form(self) -> tuple[list[str], dict[str, str]] | None:
        """`(params, X, Y)` under any names, unless a name tells of another order."""
        count = len(self._standard)
        leading = [x for x in self._slots[:count] if x.kind < _Parameter.VAR_POSITIONAL]
        is_open = any(x.kind is _Parameter.VAR_POSITIONAL for x in self._slots[:count])
        if len(leading) < count and not is_open:
            return None
        steps = {name_of(step) for step in self.network.steps}
        for slot, key in zip(leading, self._standard, strict=False):
            meant = self._key(slot.name)
            if meant not in (key, None) and (meant not in steps or key == PARAMS):
                return None
        rest = {x.name: self._key(x.name) for x in self._slots[len(leading) :] if _is_named(x)}
        if any(rest.get(x.name, "") is None and _is_required(x) for x in self._slots):
            return None
        return self._standard, {slot: key for slot, key in rest.items() if key}

    def _by_name(self) -> tuple[list[str], dict[str, str]]:
        keys = {slot.name: self._key(slot.name) for slot in self._slots if _is_named(slot)}
        unknown = [x.name for x in self._slots if _is_required(x) and not keys[x.name]]
        if len(unknown) == 1 and DOUT in self.offered and DOUT not in keys.values():
            keys[unknown.pop()] = DOUT
        if unknown:
            raise CodeFault(self._mismatch(unknown))
        found = {slot: key for slot, key in keys.items() if key}
        only = [x.name for x in self._slots if x.kind is _Parameter.POSITIONAL_ONLY]
        return [found.pop(slot) for slot in only if slot in found], found

    def _key(self, name: str) -> str | None:
        if self.listing.is_keyed(name) and not re.fullmatch("|".join(_USUAL_NAMES.values()), name):
            return PARAMS
        if name in self.offered:
            return name
        outputs = [f"d{name_of(output)}" for output in self.network.outputs]
        if [name] == outputs and DOUT in self.offered:
            return DOUT
        usual = (key for key, pattern in _USUAL_NAMES.items() if re.fullmatch(pattern, name))
        return next((key for key in usual if key in self.offered), None) or alike(
            name, self.offered
        )

    def _entry(self, name: str, values: Collection[str]) -> str:
        key = name if name in values else alike(name, values)
        if key is None and name.startswith("_"):
            return next(iter(values))
        if key is None:
            raise CodeFault(
                f"{self.label} unpacks {name}, which the model does not have. Use the model's "
                "names, or give the function that makes the cache: --forward FILE.py:NAME."
            )
        return key

    def _mismatch(self, unknown: list[str]) -> str:
        usual = ", ".join(key.strip("<>") for key in self._standard)
        names = [key.strip("<>") for key in self.offered]
        shown = ", ".join(names[:40] + ["..."] * (len(names) > 40))
        return (
            f"{self.label} takes {' and '.join(unknown)}, which the model does not have. "
            f"This signature would work:\n    def {self.label}({usual}):\n"
            f"So would any of these names, in any order: {shown}."
        )


class _Ours(dict):
    """A dict that the check made, and may therefore pass as a tuple."""


def bundle(values: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return _Ours({name: values[name] for name in names})


def alike(name: str, known: Iterable[str]) -> str | None:
    """The one known name that differs only in case and underscores, as `xhat` and `X_hat` do."""
    found = [key for key in known if _plain(key) == _plain(name)]
    return found[0] if len(found) == 1 else None


def _plain(name: str) -> str:
    return name.replace("_", "").lower()


def _slots(function: Callable) -> list[_Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return [_Parameter("args", _Parameter.VAR_POSITIONAL)]


def _is_named(slot: _Parameter) -> bool:
    return slot.kind not in (_Parameter.VAR_POSITIONAL, _Parameter.VAR_KEYWORD)


def _is_required(slot: _Parameter) -> bool:
    return _is_named(slot) and slot.default is _Parameter.empty
