"""The identifiers in one program's driver and kernels."""

from itertools import chain, count

from symgrad.graph.node import Node
from symgrad.optimize.graph import Graph
from symgrad.targets.naming import Namer
from symgrad.targets.numba.loops import SWEPT, Counter
from symgrad.targets.program import Program


class Names:
    """Call it on a node for the identifier by which the driver knows it."""

    def __init__(self, program: Program, graph: Graph) -> None:
        self.rename = program.rename
        self._namer = Namer(program, graph.names, graph.results)
        self._derived: dict[tuple[object, str], str] = {}
        self._counters: dict[Counter, str] = {}

    def __call__(self, node: Node) -> str:
        return self._namer(node)

    def unique(self, wish: str, key: object = None) -> str:
        """An identifier like `wish`; the same one whenever it is asked for with this key."""
        if (key, wish) not in self._derived:
            self._derived[key, wish] = self._namer.fresh(wish)
        return self._derived[key, wish]

    def counter(self, counter: Counter) -> str:
        if counter not in self._counters:
            letters = "tes" if counter == SWEPT else "ijkpqr"
            wishes = chain(letters, (f"{letters[0]}{number}" for number in count(2)))
            self._counters[counter] = next(x for x in wishes if self._namer.fresh(x) == x)
        return self._counters[counter]
