"""A kernel's identifiers, and the arguments that it turns out to need."""

from collections.abc import Callable, Set
from itertools import chain, count

import sympy

from symgrad.graph.elementwise import is_static
from symgrad.graph.leaves import Constant, Variable
from symgrad.graph.node import Node, Size
from symgrad.graph.traverse import topological
from symgrad.targets.naming import Namer
from symgrad.targets.numba.entries import Index
from symgrad.targets.spelling import spell, spell_size


class Signature:
    """`given` are the values that earlier phases have left to the caller."""

    def __init__(
        self,
        namer: Namer,
        rename: Callable[[str], str],
        given: Set[Node],
        exports: tuple[Node, ...],
    ) -> None:
        self.namer, self.rename, self.given, self.exports = namer, rename, given, exports
        self.fresh = namer.fresh
        # Scalar results share one array, which is cheaper to make than one for each.
        self.scalars = [node for node in exports if not node.shape]
        self.scalars_name = namer.fresh("scalars") if self.scalars else ""
        self.operands: dict[Node, None] = {}
        # Sizes, and numbers made of sizes: each parameter with the caller's code for it.
        self.numbers: dict[str, str] = {}
        self._locals: dict[Node, str] = {}
        self._pieces: dict[sympy.Expr, sympy.Symbol] = {}
        self._loops: list[str] = []
        self.tile = self._letter("tes")

    def is_given(self, node: Node) -> bool:
        return isinstance(node.op, Variable) or node in self.given or is_static(node)

    def loop(self, depth: int) -> str:
        while len(self._loops) <= depth:
            self._loops.append(self._letter("ijkpqr"))
        return self._loops[depth]

    def local(self, node: Node) -> str:
        """The kernel's own copy of a value."""
        if node not in self._locals:
            name, is_argument = self.namer(node), self.is_given(node) or node in self.exports
            suffix = "tile" if self.is_given(node) else "value"
            self._locals[node] = self.fresh(f"{name}_{suffix}") if is_argument else name
        return self._locals[node]

    def external(self, node: Node, index: Index) -> tuple[str, Index]:
        if node in self.scalars:
            return self.scalars_name, (str(self.scalars.index(node)),)
        if node not in self.exports:
            self.operands[node] = None
        return self.namer(node), index

    def size(self, size: Size) -> str:
        """The kernel adds, multiplies and divides sizes. The caller does the rest."""
        rounded = (sympy.floor, sympy.ceiling, sympy.Max, sympy.Min)
        for piece in sorted(size.atoms(*rounded) - set(self._pieces), key=str):
            self._pieces[piece] = sympy.Symbol(self.fresh("length"), integer=True)
        size = size.xreplace(self._pieces)
        codes = {x.name: spell_size(piece, self.rename) for piece, x in self._pieces.items()}

        def passed(name: str) -> str:
            identifier = name if name in codes else self.rename(name)
            self.numbers[identifier] = codes.get(name, identifier)
            return identifier

        return spell_size(size, passed)

    def number(self, node: Node) -> str:
        constants = [x.op.value for x in topological([node]) if isinstance(x.op, Constant)]
        if all(value.is_number for value in constants):
            return spell(node, {})
        if isinstance(node.op, Constant) and node.op.value.is_Symbol:
            return self.size(node.op.value)
        code = spell(node, {}, self.rename)
        self.numbers[self.namer(node)] = code if node.kind == "bool" else f"{node.kind}({code})"
        return self.namer(node)

    def _letter(self, letters: str) -> str:
        wishes = chain(letters, (f"{letters[0]}{number}" for number in count(2)))
        return next(wish for wish in wishes if self.fresh(wish) == wish)
