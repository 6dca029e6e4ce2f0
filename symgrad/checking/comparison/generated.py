"""A generated module's public functions, called at a point."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from symgrad.checking.comparison.calling import argument, as_array, call, keywords
from symgrad.checking.comparison.survey import CodeFault
from symgrad.checking.points.point import Arrays, Point
from symgrad.graph.network import Network

# Past this many examples, blocks of 2 or 3 take too long, and the module makes blocks unasked.
_FORCED_BLOCKS_UP_TO = 2000
# The function whose inputs, consts and sizes each other one shares.
_LIKE = {"predict": "predict", "jacobian": "predict", "backward": "backward"}


class Generated:
    def __init__(self, network: Network, module: ModuleType) -> None:
        self.network, self.module = network, module

    def has(self, function: str) -> bool:
        return hasattr(self.module, function)

    def call(self, function: str, point: Point, /, *own: Any, **named: Any) -> Any:
        """`own` and `named` are the function's arguments beyond those of the model."""
        params = {x.name: argument(point.values[x.name]) for x in self.network.declared("param")}
        like = _LIKE.get(function, "forward")
        for identifier in keywords(getattr(self.module, like if self.has(like) else "forward")):
            name = self._declared_name(identifier, point)
            if name is not None:
                named[identifier] = point.sizes.get(name) or argument(point.values[name])
        return call(function, getattr(self.module, function), params, *own, **named)

    def routes(self, function: str, point: Point) -> Iterator[str]:
        """A label for the function whole, and one during which it runs in blocks of examples."""
        yield function
        examples = self.network.examples
        count = point.sizes[examples.name] if examples else 0
        if self.has("BLOCK_BYTES") and 0 < count <= _FORCED_BLOCKS_UP_TO:
            yield f"{function} in blocks"

    @contextmanager
    def taking(self, route: str) -> Iterator[None]:
        if not route.endswith(" in blocks"):
            yield
            return
        usual = vars(self.module)["BLOCK_BYTES"]
        vars(self.module)["BLOCK_BYTES"] = 1
        try:
            yield
        finally:
            vars(self.module)["BLOCK_BYTES"] = usual

    def by_route(self, function: str, point: Point, /, *own: Any, **named: Any) -> dict[str, Any]:
        results = {}
        for route in self.routes(function, point):
            with self.taking(route):
                results[route] = self.call(function, point, *own, **named)
        return results

    def _declared_name(self, identifier: str, point: Point) -> str | None:
        """The module adds `_`, `_2`, ... to a name that it needs for itself."""
        if identifier in ("cache", "dout"):
            return None
        stem = re.sub(r"_\d*$", "", identifier)
        known = (*point.values, *point.sizes)
        return next((n for n in (identifier, stem, identifier[1:]) if n in known), None)


def keyed_arrays(label: str, result: Any, shapes: Mapping[str, tuple[int, ...]]) -> Arrays:
    """A dict with just these keys and shapes, or a fault."""
    if not isinstance(result, Mapping) or set(result) != set(shapes):
        found = ", ".join(map(str, result)) if isinstance(result, Mapping) else "no dict"
        raise CodeFault(f"{label} should return {', '.join(shapes)}, and returned {found}")
    return {name: as_array(f"{name} from {label}", result[name], shapes[name]) for name in shapes}
