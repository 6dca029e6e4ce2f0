"""Lines of NumPy to paste: they need `np`, the formula's own names, and nothing of a module."""

import ast
import re
from collections.abc import Callable, Mapping, Sequence

from symgrad.graph import elementwise as ew
from symgrad.graph.contraction import Contract
from symgrad.graph.decompositions import Part, Vectors
from symgrad.graph.guards import length
from symgrad.graph.indexing import Diagonal, InRange, diagonal_matrix
from symgrad.graph.leaves import Step, Variable, name_of
from symgrad.graph.linalg import Cholesky, Inverse, Solve
from symgrad.graph.matrix_functions import Pinv
from symgrad.graph.movement import Reshape
from symgrad.graph.network import Network
from symgrad.graph.node import Node
from symgrad.graph.norm import Norm
from symgrad.graph.reduction import Sum
from symgrad.graph.traverse import topological
from symgrad.targets.fixed_code import global_names
from symgrad.targets.helpers import helpers_for
from symgrad.targets.spelling import spell, tidy


def snippet(results: Mapping[str, Node], network: Network) -> list[str]:
    """Assigns each result to its name, after the steps and the helpers that it needs."""
    variables = [item.node for item in network.declarations]
    # The helpers choose the signs of eigenvectors. NumPy's own serve if the formula reads none.
    reads_vectors = any(isinstance(x.op, Vectors) for x in topological(network.steps))
    measured = _measured(variables)

    def size(name: str) -> str:
        return measured.get(name, name)

    def code(node: Node) -> str:
        return codes.get(node) or spell(node, codes, size)

    codes: dict[Node, str] = {}
    lines: dict[str, str] = {}
    for node in topological(results.values()):
        if isinstance(node.op, Step):
            lines.setdefault(node.op.name, spell(node, codes, size))
        is_signed = reads_vectors and isinstance(node.op, Vectors)
        if plain := name_of(node) or (not is_signed and _plainly(node, code)):
            codes[node] = plain
    lines |= {name: code(node) for name, node in results.items()}
    body = "\n".join(f"{name} = {_in_float64(value)}" for name, value in lines.items())
    own = {*lines, *map(name_of, variables)}
    helpers = [_bare(x) for x in helpers_for(" + ".join(sorted(global_names(body) - own)) or "0")]
    text = "\n".join([*helpers, body])
    return ["from scipy import special"] * ("special." in text) + text.splitlines()


def _in_float64(code: str) -> str:
    """Without the module's `dtype`, which NumPy's default serves for."""
    tree = ast.parse(code, mode="eval")
    for call in ast.walk(tree):
        if isinstance(call, ast.Call) and ast.unparse(call.func) in (
            "np.eye",
            "np.ones",
            "np.zeros",
        ):
            sizes = getattr(call.args[0], "elts", [])
            call.args, call.keywords = sizes if len(sizes) == 1 else call.args[:1], []
    return re.sub(r"(?<![.\w])dtype\b(?!=)", "float", tidy(ast.unparse(tree)))


def _measured(variables: Sequence[Node]) -> dict[str, str]:
    """Each size as the length of the first array that has it."""
    found: dict[str, str] = {}
    for node in variables:
        assert isinstance(node.op, Variable)
        for axis, size in enumerate(node.shape):
            name = node.op.name
            found.setdefault(str(size), f"{name}.shape[{axis}]" if axis else f"len({name})")
    return found


def _plainly(node: Node, code: Callable[[Node], str]) -> str | None:
    """NumPy's own function, where a module would call a helper or spell the parts."""
    op, function, args = node.op, ew.function_of(node), node.args
    if isinstance(op, InRange):
        return code(args[0])
    if isinstance(op, Reshape) and node.ndim == 1:
        column, calls = args[0], list[str]()
        while isinstance(column.op, Solve):
            calls.append(f"np.linalg.solve({code(column.args[0])}, ")
            column = column.args[1]
        if calls and isinstance(column.op, Reshape) and column.args[0].shape == node.shape:
            return "".join(calls) + code(column.args[0]) + ")" * len(calls)
    if isinstance(op, Inverse | Solve | Cholesky | Pinv):
        return f"np.linalg.{op.spelling}({', '.join(map(code, args))})"
    if isinstance(op, Part) and not op.alone:
        thin = ", full_matrices=False" * (op.spelling == "svd")
        return f"np.linalg.{op.spelling}({code(args[0])}{thin})[{op.siblings(node).index(node)}]"
    if isinstance(op, Sum) and isinstance(args[0].op, Diagonal) and args[0].ndim == 1:
        return f"np.trace({code(args[0].args[0])})"
    if isinstance(op, Norm) and not node.shape and (op.order == 2 or args[0].ndim == 1):
        return f"np.linalg.norm({code(args[0])}{f', {op.order}' * (op.order != 2)})"
    if function is length and not node.shape and isinstance(args[0].op, Sum):
        squares = args[0].args[0]
        if ew.function_of(squares) is ew.power and ew.static_value(squares.args[1]) == 2:
            return f"np.linalg.norm({code(squares.args[0])})"
    if isinstance(op, Contract) and node.ndim <= 2 and len(op.summed) == 1:
        # A product with diag(v) scales rows or columns, and need not make the matrix.
        sides = list(zip(args, (op.left, op.right), strict=True))
        for (diagonal, own), (other, labels) in (sides, sides[::-1]):
            if (vector := _on_diagonal(diagonal)) and other.ndim == 1:
                return f"({code(vector)}) * ({code(other)})"
            if vector and other.ndim == 2:
                axis = next(axis for axis, label in enumerate(op.out) if label in own)
                turn = ".T" * (labels[axis] not in op.summed)
                return f"({code(other)}){turn} * ({code(vector)}){'[:, None]' * (axis == 0)}"
    vector = _on_diagonal(node)
    return f"np.diag({code(vector)})" if vector else None


def _on_diagonal(node: Node) -> Node | None:
    is_vector = ew.function_of(node) is ew.mul and node.args[0].ndim == 1
    return node.args[0] if is_vector and node is diagonal_matrix(node.args[0]) else None


def _bare(source: str) -> str:
    """A helper without its annotations and its docstring."""
    tree = ast.parse(source)
    for part in ast.walk(tree):
        if isinstance(part, ast.FunctionDef):
            part.returns = None
            part.body = part.body[ast.get_docstring(part) is not None :]
        elif isinstance(part, ast.arg):
            part.annotation = None
    return ast.unparse(tree)
