"""Where a formula means what a mathematician does, and NumPy does not."""

import ast
from collections.abc import Callable, Collection
from dataclasses import dataclass

from symgrad.errors import SymgradError
from symgrad.language.formulas.names import is_exponential

_SYNONYMS = {"tr": "trace", "Tr": "trace", "ln": "log", "inverse": "inv"}


@dataclass
class Rewriter(ast.NodeTransformer):
    # The names that the formula declares or assigns, which win over I and e.
    own_names: Collection[str]
    # The powers that were typed with ^.
    mathematical: Collection[ast.AST]
    # The number of axes of a part, if that can be told.
    rank: Callable[[ast.expr], int | None]
    new_size: Callable[[], str]

    def visit_Name(self, tree: ast.Name) -> ast.expr:
        is_identity = tree.id == "I" and "I" not in self.own_names
        return _call("eye", ast.Name(self.new_size())) if is_identity else tree

    def visit_Call(self, tree: ast.Call) -> ast.AST:
        if isinstance(tree.func, ast.Name):
            tree.func.id = _SYNONYMS.get(tree.func.id, tree.func.id)
        return self.generic_visit(tree)

    def visit_BinOp(self, tree: ast.BinOp) -> ast.expr:
        self.generic_visit(tree)
        left, right, rank = tree.left, tree.right, self.rank
        if is_exponential(tree) and "e" not in self.own_names:
            return _call("expm" if tree in self.mathematical and rank(right) == 2 else "exp", right)
        if tree in self.mathematical and rank(left) == 2:
            if ast.unparse(right) == "-1":
                return _call("inv", left)
            return _call("matrix_power", left, right)
        is_entrywise = isinstance(tree.op, ast.Mult) and self._is_row(left)
        if is_entrywise and rank(right) and not self._is_row(right):
            raise SymgradError(
                f"{ast.unparse(tree)[:80]} multiplies a row entry by entry\n"
                "For a matrix product write @, as in x.T @ A @ x. Otherwise drop the transpose."
            )
        is_outer = isinstance(tree.op, ast.MatMult) and self._is_row(right)
        if is_outer and rank(left) == 1 and not self._is_row(left):
            return _call("outer", left, right)
        return tree

    def _is_row(self, tree: ast.expr) -> bool:
        """NumPy's vectors do not turn, so only the text can tell."""
        match tree:
            case ast.Attribute(inner, "T") | ast.Call(ast.Name("transpose"), [inner]):
                is_turned = not self._is_row(inner)
            case ast.BinOp(left, ast.MatMult(), _):
                is_turned = self._is_row(left)
            case ast.BinOp(left, _, right):
                is_turned = self._is_row(left) or self._is_row(right)
            case ast.UnaryOp(_, inner) | ast.Call(args=[inner, *_]):
                is_turned = self._is_row(inner)
            case _:
                return False
        return is_turned and self.rank(tree) == 1


def _call(function: str, *args: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(function), list(args), [])
