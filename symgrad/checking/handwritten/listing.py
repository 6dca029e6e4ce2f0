"""What the text of a user's function tells about its arguments and results."""

import ast
import inspect
from collections.abc import Callable, Iterator
from textwrap import dedent


class Listing:
    """A function without source, such as one typed at the prompt, tells nothing."""

    def __init__(self, function: Callable) -> None:
        try:
            self._body = getattr(ast.parse(dedent(inspect.getsource(function))).body[0], "body", [])
        except (OSError, TypeError, SyntaxError):
            self._body = []

    def unpacked(self, argument: str) -> list[str]:
        """The names in `Z1, A1, W1 = argument`."""
        for node in self._nodes():
            match node:
                case ast.Assign([ast.Tuple(names) | ast.List(names)], ast.Name(id)):
                    if id == argument:
                        return [*map(ast.unparse, names)]
        return []

    def is_keyed(self, argument: str) -> bool:
        """Whether it is read as a dict, as in `argument["W1"]`."""
        for node in self._nodes():
            match node:
                case ast.Subscript(ast.Name(id), ast.Constant(str())) if id == argument:
                    return True
        return False

    def returned(self, count: int) -> list[str]:
        """The texts of the results in the last `return` that has this many, or else blanks."""
        values = [x.value for x in self._body if isinstance(x, ast.Return) and x.value]
        for value in reversed(values):
            parts = value.elts if isinstance(value, ast.Tuple | ast.List) else [value]
            if len(parts) == count:
                return [*map(ast.unparse, parts)]
        return [""] * count

    def _nodes(self) -> Iterator[ast.AST]:
        return (node for statement in self._body for node in ast.walk(statement))
