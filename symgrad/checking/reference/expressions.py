"""The values of a model's expressions, for the reference. `interpreter.py` adds the statements."""

import ast
from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from symgrad.checking.reference import names
from symgrad.checking.reference.arithmetic import Arithmetic, Array
from symgrad.checking.reference.circumstances import Circumstances
from symgrad.checking.reference.names import operation_name
from symgrad.checking.reference.objects import Builtin, Module, is_complex
from symgrad.checking.reference.operations import Generated
from symgrad.checking.reference.steps import Steps
from symgrad.checking.reference.subjects import Vocabulary
from symgrad.errors import SymgradError
from symgrad.graph.network import Network

Scope = MutableMapping[str, Any]

_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "mod",
    ast.Pow: "power",
    ast.MatMult: "matmul",
    ast.BitAnd: "logical_and",
    ast.BitOr: "logical_or",
    ast.Invert: "logical_not",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
}
_ATTRIBUTES: dict[str, Callable] = {
    "T": np.transpose,
    "mT": np.matrix_transpose,
    "shape": np.shape,
    "size": np.size,
    "ndim": np.ndim,
}


@dataclass(frozen=True)
class _Defined:
    tree: ast.FunctionDef
    defaults: Mapping[str, Any]
    outside: Scope

    def arguments(self, args: list, named: dict[str, Any]) -> dict[str, Any]:
        spec = self.tree.args
        places = [x.arg for x in spec.posonlyargs + spec.args]
        own = {*places, *(x.arg for x in spec.kwonlyargs)}
        given = {**self.defaults, **dict(zip(places, args, strict=False))}
        given |= {key: value for key, value in named.items() if key in own}
        if spec.vararg:
            given[spec.vararg.arg] = tuple(args[len(places) :])
        if spec.kwarg:
            given[spec.kwarg.arg] = {key: value for key, value in named.items() if key not in own}
        return given


class _Floats(Arithmetic):
    """Plain float64, which also takes the numbers of another arithmetic."""

    def __init__(self, other: Arithmetic) -> None:
        super().__init__()
        self._other = other

    def real(self, x: Array) -> Array:
        return self._other.floats(x)

    floats = real


class Expressions(ABC):
    # Of the run in hand.
    made: Steps
    circumstances: Circumstances

    def __init__(self, network: Network, arithmetic: Arithmetic, leaky: bool) -> None:
        self.network, self.arithmetic = network, arithmetic
        self.operations = Vocabulary(arithmetic, leaky)
        self.in_floats = _Floats(arithmetic)

    @abstractmethod
    def _run(self, body: Sequence[ast.stmt], scope: Scope) -> list: ...

    @abstractmethod
    def _assign(self, target: ast.expr, value: Any, scope: Scope) -> None: ...

    def _defined(self, tree: ast.FunctionDef, outside: Scope) -> _Defined:
        spec = tree.args
        positional = (spec.posonlyargs + spec.args)[::-1]
        pairs = [
            *zip(positional, spec.defaults[::-1], strict=False),
            *zip(spec.kwonlyargs, spec.kw_defaults, strict=True),
        ]
        defaults = {x.arg: self._value(value, outside) for x, value in pairs if value}
        return _Defined(tree, defaults, outside)

    def _value(self, tree: ast.expr, scope: Scope) -> Any:
        match tree:
            case ast.Constant(complex() as number):
                return self.operations._instance(
                    "_complex_", (0, self.arithmetic.constant(number.imag))
                )
            case ast.Constant(value):
                is_real = type(value) is float or (type(value) is int and value >= 2**53)
                return self.arithmetic.constant(value) if is_real else value  # type: ignore[arg-type]
            case ast.Name(name):
                try:
                    return scope[name]
                except KeyError:
                    return self._builtin(name)
            case ast.Tuple(items):
                return tuple(self._items(items, scope))
            case ast.List(items):
                return self._items(items, scope)
            case ast.Dict(keys, values):
                entries: dict = {}
                for label, entry in zip(keys, self._items(values, scope), strict=True):
                    entries |= (
                        {self.operations.key(self._value(label, scope)): entry} if label else entry
                    )
                return entries
            case ast.DictComp(key, element, loops):
                pairs = self._comprehension(ast.Tuple([key, element]), loops, ChainMap({}, scope))
                return self.operations.dict(pairs)
            case ast.Lambda(spec, body):
                return self._defined(ast.FunctionDef("lambda", spec, [ast.Return(body)], []), scope)
            case ast.Slice(lower, upper, step):
                return slice(*(end and self._value(end, scope) for end in (lower, upper, step)))
            case ast.BinOp():
                return self._chain(tree, scope)
            case ast.UnaryOp(ast.Not(), operand):
                return not self._holds(operand, scope)
            case ast.UnaryOp(operator, operand):
                return self._operate(operator, self._value(operand, scope))
            case ast.Compare(left, [ast.Is() | ast.IsNot() as operator]):
                return (self._value(left, scope) is None) == isinstance(operator, ast.Is)
            case ast.Compare(left, operators, rest):
                sides = self._items([left, *rest], scope)
                if isinstance(operators[0], ast.In | ast.NotIn):
                    is_found = any(self._is_same(sides[0], item) for item in sides[1])
                    return is_found == isinstance(operators[0], ast.In)
                if _are_compared_whole(sides):
                    return self._is_same(*sides) == isinstance(operators[0], ast.Eq)
                links = map(self._operate, operators, sides, sides[1:])
                return np.all(np.broadcast_arrays(*links), axis=0) if rest[1:] else next(links)
            case ast.BoolOp(operator, parts):
                for part in parts[:-1]:
                    operand = self._value(part, scope)
                    if self._is_true(operand) == isinstance(operator, ast.Or):
                        return operand
                return self._value(parts[-1], scope)
            case ast.IfExp(test, body, otherwise):
                return self._value(body if self._holds(test, scope) else otherwise, scope)
            case ast.Attribute(owner, name):
                return self._attribute(self._value(owner, scope), name)
            case ast.Subscript(owner, key):
                whole, place = self._items([owner, key], scope)
                if isinstance(whole, dict):
                    return whole[self.operations.key(place)]
                if isinstance(whole, Builtin):
                    return self._invoke(whole, [*place] if type(place) is tuple else [place], {})
                if own := names.overloaded("subscript", [whole]):
                    return self._invoke(own, [whole, place], {})
                return self.operations.subscript(whole, place)
            case ast.ListComp(element, loops) | ast.GeneratorExp(element, loops):
                items = self._comprehension(element, loops, ChainMap({}, scope))
                return items if isinstance(tree, ast.ListComp) else Generated(items)
            case ast.Call():
                return self._call(tree, scope)
        raise unknown(ast.unparse(tree))

    def _of_dict(self, owner: dict, method: str, args: list) -> Any:
        if method == "get":
            return owner.get(self.operations.key(args[0]), *args[1:])
        return owner if method == "copy" else list(getattr(owner, method)())

    def _holds(self, tree: ast.expr, scope: Scope) -> bool:
        """Python decides in float64, where 3 * 0.1 is more than 0.3."""
        outer = self.arithmetic, self.operations
        self.arithmetic, self.operations = self.in_floats, Vocabulary(self.in_floats)
        try:
            return self._is_true(self._value(tree, scope))
        finally:
            self.arithmetic, self.operations = outer

    def _is_true(self, value: Any) -> bool:
        if isinstance(value, Generated):
            return True
        return bool(self.operations.to_bool(value) if _is_numeric(value) else value)

    def _is_same(self, left: Any, right: Any) -> bool:
        if isinstance(left, list | tuple) and isinstance(right, list | tuple):
            fits = len(left) == len(right) and isinstance(left, tuple) == isinstance(right, tuple)
            return fits and all(map(self._is_same, left, right))
        if _is_numeric(left) and _is_numeric(right):
            return bool(np.all(self.operations.equal(left, right)))
        return not _is_numeric(left) and not _is_numeric(right) and left == right

    def _items(self, trees: Sequence[ast.expr], scope: Scope) -> list:
        items: list = []
        for tree in trees:
            starred = isinstance(tree, ast.Starred)
            value = self._value(tree.value if isinstance(tree, ast.Starred) else tree, scope)
            items += list(value) if starred else [value]
        return items

    def _chain(self, tree: ast.expr, scope: Scope) -> Any:
        """A sum of many terms nests too deeply for recursion."""
        links = []
        while isinstance(tree, ast.BinOp):
            links.append(tree)
            tree = tree.left
        value = self._value(tree, scope)
        for link in reversed(links):
            value = self._operate(link.op, value, self._value(link.right, scope))
        return value

    def _operate(self, operator: ast.AST, *operands: Any) -> Any:
        if own := names.overloaded(_OPERATORS[type(operator)], operands):
            return self._invoke(own, list(operands), {})
        if isinstance(operator, ast.Add) and all(isinstance(x, list | tuple) for x in operands):
            joined = [*operands[0], *operands[1]]
            return tuple(joined) if isinstance(operands[0], tuple) else joined
        return self.operations.call(_OPERATORS[type(operator)], list(operands), {})

    def _comprehension(
        self, element: ast.expr, loops: Sequence[ast.comprehension], scope: Scope
    ) -> list:
        if not loops:
            return [self._value(element, scope)]
        items = []
        walked = list(self._value(loops[0].iter, scope))
        for number in self.made.turns(loops[0].iter, len(walked)):
            if number is None:
                continue
            self._assign(loops[0].target, walked[number], scope)
            if all(self._holds(test, scope) for test in loops[0].ifs):
                items += self._comprehension(element, loops[1:], scope)
        return items

    def _builtin(self, name: str) -> Any:
        return self._constant_or(name, names.MODULES.get(name) or Builtin(name, is_bare=True))

    def _constant_or(self, name: str, otherwise: Any) -> Any:
        constants: dict[str, Callable[[], Any]] = {
            "pi": self.arithmetic.pi,
            "π": self.arithmetic.pi,
            "e": lambda: self.operations.exp(1),
            "tau": lambda: self.operations.multiply(2, self.arithmetic.pi()),
            "euler_gamma": lambda: self.arithmetic.constant(0.5772156649015329),
            "inf": lambda: self.operations.to_float("inf"),
            "nan": lambda: self.operations.to_float("nan"),
            "newaxis": lambda: None,
            "training": lambda: self.network.is_training,
        }
        return constants[name]() if name in constants else otherwise

    def _attribute(self, owner: Any, name: str) -> Any:
        if name in ("real", "imag") and (is_complex(owner) or _is_numeric(owner)):
            return self._invoke(Builtin(name), [owner], {})
        if is_complex(owner):
            return self._invoke(Builtin(_ATTRIBUTES[name].__name__), [owner], {})
        if isinstance(owner, Module):
            if (full := f"{owner.name}.{name}") in names.constants():
                return self.arithmetic.constant(names.constants()[full])
            return self._constant_or(name, names.member(owner, name))
        if name in getattr(owner, "_fields", ()):
            return getattr(owner, name)
        array = self.operations.array(owner)
        if name == "dtype":
            return Builtin({"b": "bool", "i": "int"}.get(array.dtype.kind, "float"))
        return _ATTRIBUTES[name](array)

    def _call(self, tree: ast.Call, scope: Scope) -> Any:
        args, owner = [], None
        if isinstance(tree.func, ast.Attribute):
            owner, name = self._value(tree.func.value, scope), tree.func.attr
            if isinstance(owner, Builtin):
                owner = Module(f"ufunc.{owner.name}")
            if is_complex(owner):
                callee, args, owner = Builtin(name), [owner], None
            elif isinstance(owner, Module):
                callee = self._attribute(owner, name)
            elif isinstance(owner, dict):
                return self._of_dict(owner, name, self._items(tree.args, scope))
            else:
                is_list_copy = isinstance(owner, list) and name == "copy"
                callee, args = Builtin("list" if is_list_copy else name), [owner]
        else:
            callee = self._value(tree.func, scope)
        args += self._items(tree.args, scope)
        named: dict[str, Any] = {}
        for keyword in tree.keywords:
            value = self._value(keyword.value, scope)
            named |= {keyword.arg: value} if keyword.arg else value
        if isinstance(callee, Module):
            return Module(callee.name, tuple(args), tuple(named.items()))
        if isinstance(owner, Module):
            args, named = owner.completed(args, named)
        with self.made.within(tree):
            if isinstance(callee, Builtin) and _names_complex_type(named.get("dtype")):
                del named["dtype"]
            elif isinstance(callee, Builtin) and args[1:] and _names_complex_type(args[-1]):
                del args[-1]
            else:
                return self._invoke(callee, args, named)
            return self._invoke(Builtin("complex128"), [self._invoke(callee, args, named)], {})

    def _invoke(self, callee: Builtin | _Defined, args: list, named: dict[str, Any]) -> Any:
        if isinstance(callee, Builtin):
            callee = names.overloaded_call(callee, args)
            if callee.name in names.library():
                callee = self._defined(names.library()[callee.name], {})
        if isinstance(callee, _Defined):
            local = ChainMap(callee.arguments(args, named), callee.outside)
            if not (returned := self._run(callee.tree.body, local)):
                raise SymgradError(
                    f"{callee.tree.name} is a general function: it has no values to check"
                )
            return returned[0]
        if callee.name == "dict":
            return self.operations.dict(*args, **named)
        vars(self.operations)["circumstances"] = self.circumstances
        return self._apply(callee, args, named)

    def _apply(self, callee: Builtin, args: list, named: dict[str, Any]) -> Any:
        def plain(value: Any) -> Any:
            """A function given to a function is a type, as in `astype(float)`."""
            return value.name if isinstance(value, Builtin) else value

        name = operation_name(callee.name)
        if name is None:
            raise unknown(callee.name)
        operands = [named.pop(key) for key in ("x1", "x2") if key in named]
        args = [*map(plain, args), *operands]
        named = {key: plain(value) for key, value in named.items()}
        if callee.is_bare and callee.name in ("sum", "max", "min", "bool"):
            return self.operations.bare(name, args, named)
        return self.operations.call(name, args, named)


def _names_complex_type(value: Any) -> bool:
    name = value.name if isinstance(value, Builtin) else value
    return isinstance(name, str) and name in ("complex", "complex128")


def _is_numeric(value: Any) -> bool:
    return not isinstance(value, list | tuple | dict | str | None | Module | Builtin | _Defined)


def _are_compared_whole(sides: Sequence[Any]) -> bool:
    return any(isinstance(side, str) for side in sides) or not any(map(_is_numeric, sides))


def unknown(text: str) -> SymgradError:
    return SymgradError(f"the gradient check cannot evaluate `{text}`")
