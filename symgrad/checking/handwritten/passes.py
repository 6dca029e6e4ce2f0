"""Runs the user's passes at a point, and sorts out what they return."""

import difflib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from symgrad.checking.comparison.calling import CodeFault, Visit, argument, as_array
from symgrad.checking.handwritten.arguments import (
    CACHE,
    DOUT,
    PARAMS,
    SETTINGS,
    STATE,
    Caller,
    alike,
    bundle,
)
from symgrad.checking.handwritten.listing import Listing
from symgrad.checking.points.point import Arrays, Point
from symgrad.checking.reference.arithmetic import Arithmetic
from symgrad.checking.reference.interpreter import run
from symgrad.graph.network import Network


@dataclass(frozen=True)
class Results:
    # By the model's name for what each is the gradient of.
    gradients: Arrays
    # The loss, and the first result of the user's forward pass, where they were returned.
    loss: Any = None
    forward: Any = None


class Passes:
    def __init__(
        self,
        network: Network,
        backward: Callable,
        forward: Callable | None,
        required: Sequence[str],
        keys: Mapping[str, str],
    ) -> None:
        """`keys` gives the model's name behind each key that a gradient may have."""
        self.network, self.required, self.keys = network, required, keys
        # The keys that named nothing.
        self.strays: dict[Any, None] = {}
        variables = [item.name for item in network.declarations]
        self._states = [item.name for item in network.declared("state")]
        offered = [PARAMS, *[STATE] * bool(self._states), *variables, *network.sizes, SETTINGS]
        self.forward = Caller(forward, network, offered) if forward else None
        steps = [name for name in network.named if name not in variables]
        handed_on = filter(str.isidentifier, Listing(forward).returned(2)) if forward else ()
        offered = [*offered, CACHE, *[DOUT] * (not network.loss), *steps, *handed_on]
        self.backward = Caller(backward, network, list(dict.fromkeys(offered)))
        self.reads_steps = any(map(self.backward.takes, steps + [CACHE] * (not forward)))

    def takes(self, const: str) -> bool:
        """Whether every pass is told this const, which may then leave its default."""
        return all(caller.takes(const) for caller in (self.forward, self.backward) if caller)

    def __call__(self, visit: Visit, point: Point) -> Results:
        values, first = self._values(visit, point), None
        if self.forward:
            made = self._guarded(self.forward, values, point)
            parts = made if isinstance(made, tuple) and len(made) == 2 else (None, made)
            first, values[CACHE] = parts
            values |= dict(zip(self.forward.listing.returned(2), parts, strict=True))
        loss, gradients = self._sorted(self._guarded(self.backward, values, point))
        return Results(gradients, loss, first)

    def _values(self, visit: Visit, point: Point) -> dict[str, Any]:
        arrays = dict(point.values)
        if self.reads_steps:
            arrays = run(self.network, Arithmetic(), point.sizes, point.values, {}) | arrays
        values = {name: argument(value) for name, value in arrays.items()} | dict(point.sizes)
        consts = [item.name for item in self.network.declared("const")]
        return values | {
            PARAMS: bundle(values, visit.params),
            STATE: bundle(values, self._states),
            CACHE: bundle(values, values),
            SETTINGS: {"mode": "train"} | bundle(values, [*consts, *point.sizes]),
            DOUT: visit.dout,
        }

    def _guarded(self, caller: Caller, values: Mapping[str, Any], point: Point) -> Any:
        result = caller(values)
        params = self.network.declared("param")
        now = {**values, **{x.name: values[PARAMS].get(x.name, ()) for x in params}}
        for name, value in point.values.items():
            if not np.array_equal(np.ravel(now[name]), np.ravel(value), equal_nan=True):
                raise CodeFault(
                    f"{caller.label} changed its argument {name}. An update such as "
                    f"`{name} -= ...` writes into the caller's array: compute a new one instead."
                )
        return result

    def _sorted(self, result: Any) -> tuple[Any, Arrays]:
        """The loss, if it is there, and the gradients."""
        parts = list(result) if isinstance(result, tuple | list) else [result]
        if dicts := [part for part in parts if isinstance(part, Mapping)]:
            others = [part for part in parts if not isinstance(part, Mapping)]
            gradients = max(dicts, key=self._likeness)
            loss = others[0] if len(others) == 1 else None
        else:
            loss, gradients = self._labelled(parts)
        names = self._names(gradients)
        return loss, {name: as_array(repr(key), gradients[key]).copy() for key, name in names}

    def _likeness(self, found: Mapping) -> tuple[int, ...]:
        """To a dict of gradients, as against a cache or a state."""
        return tuple(sum(d + name in found for name in self.required) for d in ("d", ""))

    def _labelled(self, parts: list[Any]) -> tuple[Any, dict[str, Any]]:
        """Bare arrays go by their variables' names, or else as inputs, then parameters."""
        label, texts = self.backward.label, self.backward.listing.returned(len(parts))
        keys = [text if text in self.keys else alike(text, self.keys) or "" for text in texts]
        keys = [key if key.startswith("d") and key != self.keys[key] else "" for key in keys]
        params = [item.name for item in self.network.declared("param")]
        inputs = [item.name for item in self.network.declared("input")]
        usual = sorted(self.required, key=lambda name: (name not in inputs, name not in params))
        if {self.keys[key] for key in keys if key} >= set(self.required):
            others = [part for key, part in zip(keys, parts, strict=True) if not key]
            is_loss = len(others) == 1 and np.size(others[0]) == 1
            named = {key: part for key, part in zip(keys, parts, strict=True) if key}
            return others[0] if is_loss else None, named
        for order in (usual, list(dict.fromkeys(inputs[:1] + usual))):
            if len(order) == len(parts) and not all(part is None for part in parts):
                return None, {f"d{name}": part for name, part in zip(order, parts, strict=True)}
        what = f"{len(parts)} results" if len(parts) > 1 else type(parts[0]).__name__
        raise CodeFault(
            f"{label} returned {what}. It should return a dict of gradients, with or without the "
            f"loss, or else: return {', '.join(f'd{name}' for name in usual)}"
        )

    def _names(self, gradients: Mapping) -> list[tuple[str, str]]:
        """Each key that stands for a gradient, with the model's name behind it."""
        known = dict(self.keys)
        known |= {name: name for name in self.required if f"d{name}" not in gradients}
        # Beside dZ, a plain Z is the step's value.
        found = [(key, known[key]) for key in gradients if key in known]
        found = [(key, name) for key, name in found if name != key or f"d{key}" not in gradients]
        missing = set(self.required) - {name for _, name in found}
        wanted = [key for key in known if known[key] in missing]
        for key in (key for key in gradients if key not in known):
            close = alike(str(key), wanted) or "".join(
                difflib.get_close_matches(str(key), wanted, n=1)
            )
            if close:
                raise CodeFault(
                    f"{self.backward.label} returned the key {key!r}, which names no parameter, "
                    f"input or step of the model that has a gradient. Did you mean {close!r}?"
                )
            self.strays[key] = None
        return found
