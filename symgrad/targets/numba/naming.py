"""The identifiers in one program's driver and kernels."""

from itertools import chain, count

from symgrad.graph.loops import Result, turn_of
from symgrad.graph.node import Node
from symgrad.optimize.graph import Graph
from symgrad.targets.naming import Namer
from symgrad.targets.numba.loops import SWEPT, Count, Counter
from symgrad.targets.program import Program


class Names:
    """Call it on a node for the identifier by which the driver knows it."""

    def __init__(self, program: Program, graph: Graph) -> None:
        self.rename = program.rename
        self._namer = Namer(program, graph.names, graph.results)
        self._derived: dict[tuple[object, str], str] = {}
        self._counters: dict[Counter | Count, str] = {}
        # The model's loops have their own letters. Loops that follow each other can share one.
        for node in graph.order:
            if isinstance(node.op, Result):
                turn = turn_of(node.args[0])
                key = turn.name, tuple(sorted(outer.name for outer in node.turns))
                self._counters[Count(turn)] = self._letter(key, turn.counter)

    def _letter(self, key: object, counter: Node) -> str:
        if (key, "") not in self._derived:
            self._derived[key, ""] = self._namer(counter)
        return self._derived[key, ""]

    def __call__(self, node: Node) -> str:
        return self._namer(node)

    def unique(self, wish: str, key: object = None) -> str:
        """An identifier like `wish`; the same one whenever it is asked for with this key."""
        if (key, wish) not in self._derived:
            self._derived[key, wish] = self._namer.fresh(wish)
        return self._derived[key, wish]

    def counter(self, counter: Counter | Count) -> str:
        if counter not in self._counters:
            letters = "tes" if counter == SWEPT else "ijkpqr"
            wishes = chain(letters, (f"{letters[0]}{number}" for number in count(2)))
            self._counters[counter] = next(x for x in wishes if self._namer.fresh(x) == x)
        return self._counters[counter]
