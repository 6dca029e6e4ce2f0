"""What each name in a formula stands for: as declared, or else by its spelling and its use."""

import ast
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from symgrad.language import namespace
from symgrad.language.advice import suggestion
from symgrad.language.source import Source

RANKS = {"scalar": 0, "vector": 1, "matrix": 2, "square": 2, "symmetric": 2}
_ROLES = ("input", "param", "index")
_GREEK = re.compile(
    "alpha|beta|gamma|delta|eps|epsilon|zeta|eta|theta|iota|kappa|lam|lambd|lambda|lmbda|mu|nu|xi"
    "|pi|omicron|rho|sigma|tau|upsilon|phi|chi|psi|omega"
)
# The letters that are scalars if they only divide, or only are exponents.
_COUNTS = {ast.Div: ("m", "n", "N"), ast.Pow: ("k", "m", "n", "p", "q")}
_TAKE_SIZES = ("eye", "identity", "ones", "zeros", "arange")
_READ_ONE_TRIANGLE = ("cholesky", "cho_factor", "eigh", "eigvalsh")


@dataclass
class Unknown:
    """A name that the formula does not define. Its `sizes` are None until they are declared."""

    rank: int
    role: str = "input"
    sizes: list[str] | None = None
    is_square: bool = False
    is_symmetric: bool = False


@dataclass
class Names:
    unknowns: dict[str, Unknown] = field(default_factory=dict)
    sizes: list[str] = field(default_factory=list)
    # The statements that are not declarations of unknowns.
    statements: list[ast.stmt] = field(default_factory=list)


def names_of(source: Source) -> Names:
    names, defined = Names(), {"I", "float", "int", *namespace.PRELUDE}
    for statement in source.tree.body:
        match statement:
            case ast.AnnAssign(ast.Name(name), annotation) if _kind(annotation) not in (
                "const",
                "size",
            ):
                if name in names.unknowns:
                    raise source.error(statement, f"{name} is declared after its use, or twice")
                names.unknowns[name] = _declared(annotation, source)
                names.sizes += [x.id for x in _loads(getattr(annotation, "slice", ast.Pass()))]
                continue
        names.statements.append(statement)
        names.sizes += [
            x for x in _size_arguments(statement) if x not in defined | {*names.unknowns}
        ]
        own = statement.value if isinstance(statement, ast.Assign | ast.AugAssign) else statement
        defined |= set(stores(own))
        for name in dict.fromkeys(x.id for x in _loads(statement)):
            if name not in {*defined, *names.sizes, *names.unknowns}:
                names.unknowns[name] = Unknown(_rank(name, source.tree))
        defined |= set(stores(statement))
    names.sizes = list(dict.fromkeys(names.sizes))
    for name in _symmetric(names.statements):
        if (unknown := names.unknowns.get(name)) and unknown.rank == 2:
            unknown.is_symmetric = unknown.is_square = True
    return names


def called_name(tree: ast.AST) -> str:
    match tree:
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name)):
            return name
    return ""


def _kind(annotation: ast.expr) -> str:
    return ast.unparse(annotation.value if isinstance(annotation, ast.Subscript) else annotation)


def _declared(annotation: ast.expr, source: Source) -> Unknown:
    kind, sizes = _kind(annotation), None
    if isinstance(annotation, ast.Subscript):
        sizes = list(map(ast.unparse, getattr(annotation.slice, "elts", [annotation.slice])))
    if kind in _ROLES:
        return Unknown(len(sizes or ()), kind, sizes or [])
    if kind not in RANKS:
        remedy = suggestion(kind, RANKS) or f"The kinds are {', '.join(RANKS)}."
        raise source.error(annotation, f"{kind} is not a kind of name", remedy)
    is_square = kind in ("square", "symmetric")
    sizes = sizes * 2 if sizes and is_square and len(sizes) == 1 else sizes
    if sizes and (len(sizes) != RANKS[kind] or (is_square and sizes[0] != sizes[1])):
        remedy = "Write vector[n], matrix[m, n], square[n] or symmetric[n]."
        raise source.error(annotation, f"these sizes do not suit the kind {kind}", remedy)
    return Unknown(RANKS[kind], "input", sizes, is_square, kind == "symmetric")


def _rank(name: str, tree: ast.AST) -> int:
    """A Greek name is a scalar, unless `@` multiplies it, which takes none."""
    if _only_counts(name, tree):
        return 0
    if name[0].isupper():
        return 2
    stem = re.split(r"[\d_]", name)[0]
    if not (_GREEK.fullmatch(stem) or unicodedata.name(name[0], "").startswith("GREEK")):
        return 1
    products = [x for x in ast.walk(tree) if isinstance(getattr(x, "op", None), ast.MatMult)]
    sides = [side for x in products if isinstance(x, ast.BinOp) for side in (x.left, x.right)]
    transposed = [x.value for x in ast.walk(tree) if isinstance(x, ast.Attribute) and x.attr == "T"]
    return int(any(getattr(x, "id", "") == name for x in sides + transposed))


def _only_counts(name: str, tree: ast.AST) -> bool:
    """As the m of 1 / (2 * m) and the p of x**p do."""
    counting: list[ast.Name] = []
    for part in ast.walk(tree):
        if isinstance(part, ast.BinOp) and name in _COUNTS.get(type(part.op), ()):
            is_plain = not is_exponential(part) and not any(map(called_name, ast.walk(part.right)))
            counting += [x for x in _loads(part.right) if x.id == name and is_plain]
    return set(counting) == {x for x in _loads(tree) if x.id == name}


def is_exponential(tree: ast.AST) -> bool:
    match tree:
        case ast.BinOp(ast.Name("e"), ast.Pow(), exponent):
            return not isinstance(exponent, ast.Constant)
    return False


def _loads(tree: ast.AST) -> list[ast.Name]:
    """The names that are read as values, from left to right."""
    parts = list(ast.walk(tree))
    others = {x.func for x in parts if isinstance(x, ast.Call)}
    others |= {x.left for x in parts if isinstance(x, ast.BinOp) and is_exponential(x)}
    others |= {x.annotation for x in parts if isinstance(x, ast.AnnAssign)}
    names = [x for x in parts if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Load)]
    return sorted((x for x in names if x not in others), key=lambda x: (x.lineno, x.col_offset))


def stores(tree: ast.AST) -> Iterator[str]:
    for part in ast.walk(tree):
        match part:
            case ast.Name(name, ast.Store()) | ast.arg(name) | ast.FunctionDef(name):
                yield name
            case ast.alias(name, alias):
                yield alias or name.partition(".")[0]


def _size_arguments(tree: ast.AST) -> Iterator[str]:
    for part in ast.walk(tree):
        if isinstance(part, ast.Call) and called_name(part) in _TAKE_SIZES and part.args:
            items = getattr(part.args[0], "elts", part.args[:1])
            yield from (item.id for item in items if isinstance(item, ast.Name))


def _symmetric(statements: Sequence[ast.stmt]) -> Iterator[str]:
    """Those asserted to be, and the terms of a matrix of which a function reads one triangle."""
    pending: list[ast.expr] = []
    values: dict[str, ast.expr] = {}
    for part in (part for statement in statements for part in ast.walk(statement)):
        match part:
            case ast.Assign([ast.Name(name)], value):
                values[name] = value
            case ast.Call(args=[matrix, *_]) if called_name(part) in _READ_ONE_TRIANGLE:
                pending.append(matrix)
            case ast.Assert(test):
                for inner in ast.walk(test):
                    match inner:
                        case ast.Compare(a, [ast.Eq()], [b]) | ast.Call(args=[a, b]):
                            short, long = sorted(map(ast.unparse, (a, b)), key=len)
                            yield from [short] if long == f"{short}.T" else []
    while pending:
        match pending.pop():
            case ast.Name(name) if name in values:
                pending.append(values.pop(name))
            case ast.Name(name):
                yield name
            case ast.BinOp(a, ast.Add() | ast.Sub(), b) if f"{ast.unparse(a)}.T" != ast.unparse(b):
                pending += [a, b]
