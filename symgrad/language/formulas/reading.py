"""From a formula to the model that it stands for."""

import ast
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain, count

from symgrad.errors import ModelError, SymgradError
from symgrad.graph.network import Network
from symgrad.graph.node import Shape
from symgrad.graph.unit_axes import long_sizes
from symgrad.language.formulas.names import Unknown, names_of, stores
from symgrad.language.formulas.rewriting import Rewriter
from symgrad.language.formulas.sizes import Sizes, most_general, renamed
from symgrad.language.formulas.text import as_python
from symgrad.language.reader import read
from symgrad.language.source import Source

# Finding the sizes reads the formula a few times for each axis, so a long one belongs in a file.
_MOST_CHARACTERS, _MOST_AXES, _DEEPEST = 2000, 60, 60
_WIDEST_SIZE = 80
_USUAL_UNKNOWNS = ("x", "X", "w", "W", "theta", "θ", "beta", "β")
_SYNTAX = (
    "A formula has Python's syntax: write @ between matrices, * beside a scalar, "
    "and norm(x) or abs(x) for bars."
)
_KINDS = "Capitals are matrices, small letters vectors and Greek names scalars."
DECLARE = (
    f"{_KINDS} To say otherwise, begin with `c: scalar;`, or vector, matrix, square, symmetric."
)


class Formula:
    def __init__(self, text: str) -> None:
        source, mathematical = _parsed(text)
        names = names_of(source)
        self.unknowns: Mapping[str, Unknown] = names.unknowns
        self._named_sizes, self._taken = names.sizes, _identifiers(source.tree)
        *self._statements, last = names.statements or [ast.Pass()]
        match last:
            case ast.Assign([ast.Name(name)], result) if name not in self.unknowns:
                self.name = name
            case ast.Expr(result):
                self.name = next(self._spare(["f", "J", "g", "h"], "f"))
            case _:
                raise SymgradError("a formula ends with the expression to differentiate")
        self._fresh = self._spare([], "size")
        self._open: list[str] = []
        self._axes = {name: self._axes_of(unknown) for name, unknown in self.unknowns.items()}
        if not self.unknowns:
            raise SymgradError("the formula has no name to differentiate by")
        if len(self._open) > _MOST_AXES:
            raise SymgradError(f"a formula may have {_MOST_AXES} axes; write this as a model file")
        own_names = {*names.unknowns, *stores(source.tree)}
        rewriter = Rewriter(own_names, mathematical, cache(self._rank), self._new_size)
        self._result = self._rewritten(result, rewriter)
        self._sizes = self._general_sizes()
        # Reading it once more raises what no choice of sizes could mend.
        network = self._read(self._text(self._sizes))
        self.shape: Shape = network.outputs[0].shape
        self.steps = [name for name in network.named if name not in {*self.unknowns, self.name}]
        if len(self.shape) == 2 and isinstance(last, ast.Expr):
            self.name = next(self._spare(["F", "G", "M"], "F"))

    @property
    def usual_unknowns(self) -> list[str]:
        """What to differentiate by, if the user does not say."""
        floats = {name: x for name, x in self.unknowns.items() if x.role != "index"}
        declared = [name for name, unknown in floats.items() if unknown.role == "param"]
        usual = [name for name, x in floats.items() if name in _USUAL_UNKNOWNS and x.rank]
        return declared or usual or list(floats)

    def network(self, wrt: Collection[str], symmetrized: bool = False) -> Network:
        """If `symmetrized`, a symmetric matrix stays so when one of its entries moves."""
        kind = "loss" if not long_sizes(self.shape) else "output"
        return self._read(self._text(self._sizes, wrt, kind, symmetrized))

    def _spare(self, wishes: Sequence[str], stem: str) -> Iterator[str]:
        numbered = (f"{stem}{number}" for number in count(1))
        return (name for name in chain(wishes, numbered) if name not in self._taken)

    def _new_size(self) -> str:
        self._open.append(next(self._fresh))
        return self._open[-1]

    def _axes_of(self, unknown: Unknown) -> list[str]:
        if unknown.sizes is not None:
            return unknown.sizes
        if unknown.is_square:
            return [self._new_size()] * 2
        return [self._new_size() for _ in range(unknown.rank)]

    def _rewritten(self, result: ast.expr, rewriter: Rewriter) -> ast.expr:
        """The statements and the result in the model language, each knowing those before it."""
        typed, self._statements = self._statements, []
        for statement in typed:
            self._statements.append(rewriter.visit(statement))
        return rewriter.visit(result)

    def _rank(self, tree: ast.expr) -> int | None:
        """The number of axes of a part, if that can be read by itself."""
        self._result = tree
        alike = dict.fromkeys(self._open, (self._named_sizes or self._open or [""])[0])
        for sizes in (lambda: alike, self._general_sizes):
            with suppress(ModelError):
                return self._read(self._text(sizes())).outputs[0].ndim
        return None

    def _general_sizes(self) -> Sizes:
        sizes = most_general(
            self._open, self._named_sizes, lambda x: read(self._text(x, aligned=True))
        )
        distinct = [x for x in dict.fromkeys(sizes.values()) if x in self._open]
        letters = self._spare("n" if len(distinct) == 1 else "mnkpqrs", "n")
        spelled = dict(zip(distinct, letters, strict=False))
        return {size: renamed(now, spelled) for size, now in sizes.items()}

    def _text(
        self,
        sizes: Sizes,
        wrt: Collection[str] = (),
        kind: str = "output",
        symmetrized: bool = False,
        aligned: bool = False,
    ) -> str:
        """If `aligned`, each operation stands in the same line and column for any sizes."""
        shapes = {name: [sizes.get(x, x) for x in axes] for name, axes in self._axes.items()}
        told = {
            word for shape in shapes.values() for word in _identifiers(ast.parse(" + ".join(shape)))
        }
        loose = [x for x in dict.fromkeys([*sizes.values(), *self._named_sizes]) if x not in told]
        lines = [f"{size}: size = 3" for size in loose if size.isidentifier()]
        for name, unknown in self.unknowns.items():
            role = "index" if unknown.role == "index" else "param" if name in wrt else "input"
            lines.append(f"{name}: {role}" + f"[{', '.join(shapes[name])}]" * bool(shapes[name]))
        lines = ["; ".join(lines)] if aligned else lines
        sizes = {size: now.ljust(_WIDEST_SIZE) for size, now in sizes.items()} if aligned else sizes
        symmetric = [name for name, unknown in self.unknowns.items() if unknown.is_symmetric]
        lines += [f"assert {name} == {name}.T" for name in symmetric]
        asserts = [x for x in self._statements if isinstance(x, ast.Assert)] * symmetrized
        lines += [renamed(ast.unparse(x), sizes) for x in asserts]
        lines += [f"{x} = ({x} + {x}.T) / 2" for x in symmetric if symmetrized and x in wrt]
        lines += [renamed(ast.unparse(x), sizes) for x in self._statements if x not in asserts]
        return "\n".join(
            [*lines, f"{self.name}: {kind} = (", renamed(ast.unparse(self._result), sizes), ")"]
        )

    def _read(self, text: str) -> Network:
        try:
            return read(text, "formula")
        except ModelError as error:
            is_about_kinds = any(x in error.cause for x in ("scalar", "is needed", "broadcast"))
            raise _on_its_line(error, f"{error.remedy}\n{DECLARE * is_about_kinds}") from None


def _parsed(text: str) -> tuple[Source, set[ast.AST]]:
    """Also the powers that were typed with ^, which multiply a matrix by itself."""
    if len(text) > _MOST_CHARACTERS:
        raise SymgradError(
            f"a formula may have {_MOST_CHARACTERS:,} characters; write this as a model file"
        )
    python, are_mathematical = as_python(text.removeprefix("\ufeff"))
    try:
        source = Source(python, "formula")
    except ModelError as error:
        remedy = _SYNTAX if error.cause.startswith("invalid syntax") else error.remedy
        raise _on_its_line(error, remedy) from None
    level: list[ast.AST] = [source.tree]
    for _ in range(_DEEPEST):
        level = [child for tree in level for child in ast.iter_child_nodes(tree)]
    if level:
        raise SymgradError(
            "the formula is too long or nested too deeply; split it into named steps"
        )
    powers = [x for x in ast.walk(source.tree) if isinstance(getattr(x, "op", None), ast.Pow)]
    powers.sort(key=_operator_place)
    return source, {x for x, is_typed in zip(powers, are_mathematical, strict=False) if is_typed}


def _on_its_line(error: ModelError, remedy: str) -> ModelError:
    """It shows the formula's own line, and no place in a model that nobody typed."""
    return ModelError(
        error.cause, remedy.strip(), column=error.column, source_line=error.source_line
    )


def _operator_place(power: ast.AST) -> tuple[int, int]:
    left = power.left if isinstance(power, ast.BinOp) else power
    return getattr(left, "end_lineno", 0), getattr(left, "end_col_offset", 0)


def _identifiers(tree: ast.AST) -> set[str]:
    return {x.id for x in ast.walk(tree) if isinstance(x, ast.Name)}
