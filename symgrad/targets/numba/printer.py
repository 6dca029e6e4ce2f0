"""Prints the loop form as the Python that the runtime traces."""

from collections.abc import Iterable, Iterator

import sympy

from symgrad.graph.leaves import Constant
from symgrad.graph.node import Node, Size, SizeSpeller
from symgrad.graph.traverse import topological
from symgrad.targets.numba.loops import (
    Affine,
    Assign,
    Call,
    Count,
    Counter,
    Digit,
    Expression,
    Line,
    Loop,
    Name,
    Static,
    Subscript,
    WholeAxis,
)
from symgrad.targets.numba.naming import Names
from symgrad.targets.numba.vector_forms import is_operator, routine_for
from symgrad.targets.spelling import spell, spell_size, tidy
from symgrad.targets.wrapping import INDENT

_ROUNDED = (sympy.floor, sympy.ceiling, sympy.Max, sympy.Min)


class Printer:
    """Printing collects `numbers`: the sizes and the numbers made of them that the kernel takes.

    `length` gives the caller's code for the length of an axis, which in a block is not the size.
    """

    def __init__(self, names: Names, length: SizeSpeller) -> None:
        self.names, self._length = names, length
        # Each parameter, with the caller's code for it.
        self.numbers: dict[str, str] = {}
        self._sizes: dict[Size, str] = {}

    def lines(self, body: Iterable[Line]) -> Iterator[str]:
        for line in body:
            match line:
                case Loop(counter, turns, inner):
                    yield f"for {self._code(counter)} in {self._text(turns)}:"
                    yield from (INDENT + text for text in self.lines(inner))
                case Assign(target, value, adds):
                    yield f"{self._text(target)} {'+=' if adds else '='} {self._text(value)}"
                case _:
                    yield self._text(line)

    def _text(self, expression: Expression) -> str:
        code = self._code(expression)
        return tidy(code) if "(" in code else code

    def _code(self, expression: Expression) -> str:
        """With parentheses wherever they might be needed."""
        match expression:
            case Name(identifier):
                return identifier
            case Counter() | Count():
                return self.names.counter(expression)
            case Static(node):
                return f"({self._number(node)})"
            case Affine():
                return f"({self._affine(expression)})"
            case Digit(flat, unit, base):
                code = (
                    self._code(flat) if unit == 1 else f"{self._code(flat)} // {self._size(unit)}"
                )
                return f"({code})" if base is None else f"({code} % {self._size(base)})"
            case Subscript():
                return self._subscript(expression)
            case Call():
                return self._call(expression)
        raise TypeError(f"{expression} has no place in a kernel's lines")

    def _affine(self, place: Affine) -> str:
        """What is added comes before what is subtracted."""
        added: list[str] = []
        subtracted: list[str] = []
        for step, part in [(place.offset, None), *zip(place.steps, place.places, strict=True)]:
            is_negative = step.is_negative
            factors = (
                [] if part and step in (1, -1) else [self._size(-step if is_negative else step)]
            )
            if step != 0:
                term = " * ".join([*factors, self._code(part)] if part else factors)
                (subtracted if is_negative else added).append(term)
        return " - ".join([" + ".join(added), *subtracted]).strip() or "0"

    def _subscript(self, access: Subscript) -> str:
        ranks = [place.rank for place in access.index if isinstance(place, WholeAxis)]
        places = [":" if isinstance(x, WholeAxis) else self._code(x) for x in access.index]
        is_whole = 0 < len(ranks) == len(places)
        code = access.identifier + ("" if is_whole else f"[{', '.join(places) or '()'}]")
        return code if ranks == sorted(ranks) else f"{code}.T"

    def _call(self, call: Call) -> str:
        callee, operands = call.callee, [self._code(operand) for operand in call.operands]
        if not isinstance(callee, str) and is_operator(callee):
            return f"({callee.spelling.format(*operands)})"
        operands += [f"{name}={self._code(value)}" for name, value in call.options]
        return (
            f"{callee if isinstance(callee, str) else routine_for(callee)}({', '.join(operands)})"
        )

    def _size(self, size: Size) -> str:
        if size not in self._sizes:
            self._sizes[size] = self._new_size(size)
        return self._sizes[size]

    def _new_size(self, size: Size) -> str:
        """The kernel adds, multiplies and divides sizes. The caller does the rest."""
        parts = {symbol.name: symbol for symbol in size.free_symbols}
        pieces = {}
        for piece in sorted(size.atoms(*_ROUNDED), key=str):
            pieces[piece] = sympy.Symbol(self.names.unique("length", piece), integer=True)
            parts[pieces[piece].name] = piece

        def passed(name: str) -> str:
            identifier = self.names.rename(name) if parts[name].is_Symbol else name
            self.numbers[identifier] = self._length(parts[name])
            return identifier

        return f"({spell_size(size.xreplace(pieces), passed)})"

    def _number(self, node: Node) -> str:
        constants = [x.op.value for x in topological([node]) if isinstance(x.op, Constant)]
        if all(value.is_number for value in constants):
            return spell(node, {})
        code = spell(node, {}, self.names.rename)
        if not node.args and constants[0].is_Symbol and code == self._length(constants[0]):
            return self._size(constants[0])
        self.numbers[self.names(node)] = code if node.kind == "bool" else f"{node.kind}({code})"
        return self.names(node)
