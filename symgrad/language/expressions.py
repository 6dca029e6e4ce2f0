"""Reads expressions into graph nodes. Nothing in a model is ever run."""

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from types import EllipsisType
from typing import cast

import numpy as np

from symgrad.graph import elementwise as ew
from symgrad.graph.leaves import Constant, as_node
from symgrad.graph.movement import matrix_transpose, transpose
from symgrad.graph.node import Node, ShapeError
from symgrad.language import advice, limits, namespace
from symgrad.language.comparisons import compare, compare_wholes
from symgrad.language.context import Context
from symgrad.language.creation import in_working_type
from symgrad.language.dictionaries import Dictionary, pairs_of
from symgrad.language.pointwise import condition
from symgrad.language.rows import joined
from symgrad.language.sequences import call_primitive, items_of
from symgrad.language.sharing import Sharing
from symgrad.language.source import Source
from symgrad.language.subscripts import subscript
from symgrad.language.table import PRIMITIVES
from symgrad.language.values import (
    Builtin,
    Defined,
    InLoop,
    Iterated,
    Lost,
    Module,
    Refusal,
    Rows,
    Scope,
    Value,
    as_item,
    describe,
    is_list,
)

_OF_COMPLEX = {
    "T": "transpose",
    "mT": "matrix_transpose",
    "shape": "shape",
    "size": "size",
    "ndim": "ndim",
}
_OPERATORS = {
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
}
_NEUTRAL = {ast.Add: 0, ast.Sub: 0, ast.Mult: 1, ast.Div: 1}
_SHAPE_REMEDY = (
    "Sizes fit when they are the same name or number, and only a literal 1 stretches. "
    "Check the declarations, and any .T or keepdims=True."
)


class Expressions:
    """The expressions that need no statements: subclasses add calls of a def, and loops."""

    def __init__(self, source: Source) -> None:
        # The text being read is the library's while one of its functions is written out.
        self.source = self.model = source
        self.context = Context()
        self.sharing = Sharing(self.context)
        # The name that is being called, as against used as a value.
        self.callee: ast.expr | None = None
        # What `from module import *` has brought in. The model's own names come first.
        self.starred: dict[str, Value] = {}
        # What is being read, and all that it is a part of.
        self.places: list[ast.AST] = []

    @contextmanager
    def at(self, place: ast.AST) -> Iterator[None]:
        """Places the faults found inside, and bounds the nesting."""
        self.places.append(place)
        try:
            if len(self.places) > limits.NESTING:
                raise Refusal(
                    f"this passes the limit of {limits.NESTING} levels of nesting",
                    "Split it into named steps.",
                )
            yield
        except Refusal as refusal:
            remedy = advice.settling_a_minimum(refusal.cause) or refusal.remedy
            raise self.source.error(place, refusal.cause, remedy) from None
        except ShapeError as error:
            remedy = advice.settling_a_minimum(str(error)) or _SHAPE_REMEDY
            raise self.source.error(place, str(error), remedy) from None
        finally:
            self.places.pop()

    def value(self, tree: ast.expr, scope: Scope) -> Value:
        with self.at(tree):
            self.context.spend(tokens=1)
            value = self._checked(self.read(tree, scope))
            self.sharing.note(tree, value, scope)
            return value

    def array(self, tree: ast.expr, scope: Scope) -> Node:
        value = self.value(tree, scope)
        with self.at(tree):
            return self.context.array(value)

    def _checked(self, value: Value) -> Value:
        if not isinstance(value, Node):
            return value
        context = self.context
        if value.shape:
            context.check_shape(value.shape)
        # A count that may change from turn to turn must not pass for a size.
        if value.static and context.counters.ends and self.source is self.model:
            return context.selections.lowered(value)
        return context.selections.settled(value)

    def read(self, tree: ast.expr, scope: Scope) -> Value:
        match tree:
            case ast.Constant(value=bool() | str() | EllipsisType() | None):
                return tree.value
            case ast.Constant(value=int() | float() as number):
                return self.context.literal(number)
            case ast.Constant(value=complex() as number):
                return namespace.complex_number(*map(self.context.literal, (0.0, number.imag)))
            case ast.Name(id=name):
                return self._named(name, scope, is_called=tree is self.callee)
            case ast.Tuple(elts=items):
                return tuple(self._items(items, scope))
            case ast.List(elts=items):
                return self._items(items, scope)
            case ast.Dict():
                return Dictionary.of(self.context, self._pairs(tree, scope))
            case ast.Slice():
                ends = (tree.lower, tree.upper, tree.step)
                return slice(*(end and self.value(end, scope) for end in ends))
            case ast.BinOp():
                return self._chain(tree, scope)
            case ast.UnaryOp():
                return self._unary(tree, scope)
            case ast.Compare():
                return self._comparison(tree, scope)
            case ast.BoolOp():
                return self._short_circuit(tree, scope)
            case ast.Attribute():
                return self._attribute(self._owner(tree, scope), tree.attr)
            case ast.Subscript():
                owner, key = self.value(tree.value, scope), self.value(tree.slice, scope)
                return self.subscripted(tree, owner, key)
            case ast.Call():
                return self._call(tree, scope)
        raise Refusal(
            "this kind of expression is not part of a model",
            "Use real numbers, arrays, operators and function calls.",
        )

    def _applied(self, function: Builtin, args: list[Value]) -> Value:
        """A function of the library that an operator or a subscript stands for."""
        return self.call(cast(ast.Call, self.places[-1]), function, args, {})

    def _is_defined(self, name: str, scope: Scope) -> bool:
        return name in scope or name in self.starred or namespace.is_known(name)

    def _named(self, name: str, scope: Scope, is_called: bool) -> Value:
        if name in scope:
            if isinstance(value := scope[name], Lost):
                raise Refusal(value.cause, value.remedy)
            if is_list(value) or not self._asks_for_sizes():
                self.sharing.check(self.sharing.of(name, scope), name)
            return value
        if name in self.starred and self.source is self.model:
            return self.starred[name]
        if namespace.is_known(name):
            return namespace.builtin(name)
        functions = [key for key in scope if isinstance(scope[key], Builtin | Defined)]
        if is_called:
            raise advice.undefined_function(name, [*functions, *namespace.function_names()])
        raise advice.undefined_value(name, scope)

    def _asks_for_sizes(self) -> bool:
        """Whether the name being read stands in `x.shape`, `len(x)` or the like."""
        match self.places[-2:-1]:
            case [ast.Attribute(attr=word) | ast.Call(ast.Name(word) | ast.Attribute(attr=word))]:
                return word in ("shape", "size", "ndim", "len", "zeros_like", "ones_like")
        return False

    def _owner(self, tree: ast.Attribute, scope: Scope) -> Value:
        """What stands before the dot."""
        if isinstance(tree.value, ast.Name) and not self._is_defined(tree.value.id, scope):
            if tree.value.id in namespace.distribution_names():
                raise advice.undefined_distribution(tree.value.id, tree.attr)
            functions = namespace.function_names()
            raise advice.undefined_owner(tree.value.id, tree.attr, scope, functions)
        owner = self.value(tree.value, scope)
        if isinstance(owner, Builtin):
            return namespace.methods_of(owner, tree.attr, self.source.quote(tree))
        if isinstance(owner, Defined) and not hasattr(np.ndarray, tree.attr):
            raise advice.unavailable(self.source.quote(tree), ())
        return owner

    def _items(self, trees: list[ast.expr], scope: Scope) -> list[Value]:
        items = []
        for tree in trees:
            if isinstance(tree, ast.Starred):
                items += items_of(self.context, self.value(tree.value, scope))
            else:
                items.append(self.value(tree, scope))
        return items

    def _pairs(self, tree: ast.Dict, scope: Scope) -> Iterator[tuple[Value, Value]]:
        for key, value in zip(tree.keys, tree.values, strict=True):
            if key is None:
                yield from pairs_of(self.context, self.value(value, scope))
            else:
                yield self.value(key, scope), self.value(value, scope)

    def _chain(self, tree: ast.expr, scope: Scope) -> Value:
        """`a + b + c + ...` nests to the left, so it is read in a loop."""
        links = []
        while isinstance(tree, ast.BinOp):
            if isinstance(tree.op, ast.BitXor):
                raise self.source.error(
                    self.source.after(tree.left),
                    "^ is not a power in Python",
                    "For a power write **, as in x**2. For either of two conditions but not both, "
                    "write !=.",
                )
            links.append(tree)
            tree = tree.left
        if len(links) >= limits.CHAIN:
            raise Refusal(
                f"this expression passes the limit of {limits.CHAIN:,} terms",
                "Split it into named steps, or use sum.",
            )
        left = self.value(tree, scope)
        for link in reversed(links):
            right = self.value(link.right, scope)
            with self.at(self.source.after(link.left)):
                left = self.operate(link.op, left, right)
        return left

    def operate(self, operator: ast.operator, left: Value, right: Value) -> Value:
        context = self.context
        context.spend(operations=1)
        if own := namespace.overloaded(_OPERATORS.get(type(operator), ""), [left, right]):
            return self._applied(own, [left, right])
        are_lists = all(isinstance(side, Rows | list) for side in (left, right))
        if isinstance(operator, ast.Add) and are_lists and Rows in (type(left), type(right)):
            return joined(context, left, right)
        lists = [side for side in (left, right) if isinstance(side, list | tuple | Rows)]
        if isinstance(operator, ast.Add) and len(lists) == 2:
            if isinstance(left, tuple) != isinstance(right, tuple):
                raise Refusal(
                    "a list and a tuple cannot be added",
                    "To join them, write list(a) + list(b). To add their entries, array(a) + b.",
                )
            context.spend(tokens=len(left) + len(right))
            return left + right
        if isinstance(operator, ast.Mult) and lists and any(map(self._is_count, (left, right))):
            raise Refusal(
                "a list times a whole number repeats the list in Python",
                "Write array([...]) to multiply its entries, or tile to repeat them.",
            )
        if type(operator) not in _OPERATORS:
            raise Refusal("this operator is not available", "Use + - * / // % ** or @.")
        definition = PRIMITIVES[_OPERATORS[type(operator)]]
        operands = [context.array(left), context.array(right)]
        if self.source is not self.model and (kept := self._unchanged(operator, *operands)):
            return kept
        if isinstance(operator, ast.BitAnd | ast.BitOr):
            operands = [condition(context, operand) for operand in operands]
        return self._checked(definition(context, *operands))

    def _is_count(self, value: Value) -> bool:
        is_scalar = isinstance(value, Node) and not value.shape
        return isinstance(value, bool) or (is_scalar and self.context.kinds(value) != "float")

    def _unchanged(self, operator: ast.operator, left: Node, right: Node) -> Node | None:
        """The x of x - 0 or x / 1, which the library's defaults, such as loc=0, leave behind."""
        context, neutral = self.context, _NEUTRAL.get(type(operator))
        pairs = [(left, right)] + [(right, left)] * isinstance(operator, ast.Add | ast.Mult)
        for kept, other in pairs:
            if neutral is not None and context.number(other) == neutral and other.static:
                if isinstance(operator, ast.Div) or context.kinds.widest([kept, other]) == "float":
                    return in_working_type(context, kept)
                return kept if context.kinds(kept) == "int" else None
        return None

    def _unary(self, tree: ast.UnaryOp, scope: Scope) -> Value:
        if isinstance(tree.op, ast.Not):
            return not self.decided(tree.operand, scope, "Write ~(x > 0) for arrays.")
        context, value = self.context, self.value(tree.operand, scope)
        if isinstance(tree.op, ast.USub) and (own := namespace.overloaded("negative", [value])):
            return self._applied(own, [value])
        with self.at(tree.operand):
            operand = context.array(value)
        if isinstance(tree.op, ast.Invert):
            if operand.static and context.kinds(operand) == "bool" and self.source is self.model:
                raise Refusal("in Python, ~True is -2 and ~False is -1", "To negate, write not.")
            context.spend(operations=1)
            return context.apply(ew.logical_not, condition(context, operand))
        if isinstance(tree.op, ast.UAdd):
            return context.counted(operand)
        op = context.kinds.unmarked(operand).op
        if isinstance(op, Constant) and op.value.is_number:
            negative = as_node(-op.value)
            return context.held_as(negative, context.kinds.widest([operand, negative]))
        context.spend(operations=1)
        return context.apply(ew.neg, operand)

    def _comparison(self, tree: ast.Compare, scope: Scope) -> Value:
        sides = [tree.left, *tree.comparators]
        for side in sides[1:-1]:
            if isinstance(side, ast.BinOp) and isinstance(side.op, ast.BitAnd | ast.BitOr):
                raise self.source.error(
                    self.source.after(side.left),
                    "& and | bind more tightly than a comparison",
                    "Bracket each comparison, as in (x > 0) & (x < 1).",
                )
        values = [self.value(side, scope) for side in sides]
        if len(values) == 2 and isinstance(tree.ops[0], ast.Is | ast.IsNot) and values[1] is None:
            return (values[0] is None) == isinstance(tree.ops[0], ast.Is)
        known = compare_wholes(self.context, tree.ops[0], *values) if len(values) == 2 else None
        if known is not None:
            return known
        result = None
        for operator, left, right in zip(tree.ops, values, values[1:], strict=False):
            link = compare(self.context, operator, left, right)
            result = link if result is None else self.context.apply(ew.logical_and, result, link)
        return result

    def _short_circuit(self, tree: ast.BoolOp, scope: Scope) -> Value:
        """As in Python, it gives the operand that decides."""
        remedy = "For arrays, write & for `and` and | for `or`, as in (x > 0) & (x < 1)."
        for part in tree.values[:-1]:
            value = self.value(part, scope)
            if self._truth(value, part, remedy) == isinstance(tree.op, ast.Or):
                return value
        return self.value(tree.values[-1], scope)

    def decided(self, tree: ast.expr, scope: Scope, remedy: str = "") -> bool:
        """A condition on literal values, such as a loop's counter."""
        return self._truth(self.value(tree, scope), tree, remedy)

    def _truth(self, value: Value, tree: ast.expr, remedy: str) -> bool:
        if isinstance(value, Iterated | Builtin | Defined):
            return True
        if isinstance(value, list | tuple | str | None):
            return bool(value)
        number = self.context.number(value)
        if number is None:
            raise self.source.error(
                tree,
                "this condition depends on values that are known only at run time",
                remedy or "Choose entry by entry with where, as in where(x > 0, x, 0).",
            )
        return bool(number)

    def _attribute(self, owner: Value, name: str) -> Value:
        if name in ("real", "imag") and type(owner) is not Module:
            return self._applied(Builtin(name), [owner])
        if own := namespace.overloaded(_OF_COMPLEX.get(name, ""), [owner]):
            return self._applied(own, [owner])
        if namespace.is_complex(owner):
            raise Refusal(owner.cause, owner.remedy)
        if isinstance(owner, namespace.Frozen):
            raise Refusal(f"this object's {name} must be called", f"Write .{name}(x).")
        if isinstance(owner, Module):
            return namespace.member(owner, name)
        if name in getattr(owner, "_fields", ()):
            return getattr(owner, name)
        if isinstance(owner, InLoop) and name in ("shape", "size", "ndim"):
            owner = owner.stand_in()
        x = self.context.array(owner)
        if name in ("shape", "size", "ndim"):
            return PRIMITIVES[name](self.context, x)
        if name == "dtype":
            return Builtin(self.context.kinds(x))
        self.context.spend(operations=1)
        if name == "T":
            return transpose(x)
        if name == "mT" and x.ndim > 1:
            return matrix_transpose(x)
        if name in namespace.function_names():
            raise Refusal(f".{name} is a function", f"Call it: .{name}().")
        raise Refusal(
            f"{describe(x)} has no attribute {name}",
            "Arrays have .T, .shape, .size and .ndim, and matrices .mT.",
        )

    def subscripted(self, tree: ast.Subscript, owner: Value, key: Value) -> Value:
        context = self.context
        context.spend(operations=1)
        if own := namespace.overloaded("subscript", [owner]):
            return self._applied(own, [owner, key])
        if isinstance(owner, Builtin) and owner in namespace.INDEXED:
            self._quote(tree)
            return self._applied(owner, [*key] if isinstance(key, tuple) else [key])
        if isinstance(owner, Dictionary):
            return owner.entry(context, key)
        if isinstance(owner, list | tuple) and isinstance(key, slice):
            ends = [x and context.integer(x, "an index") for x in (key.start, key.stop, key.step)]
            if ends[2] == 0:
                raise Refusal("a slice's step cannot be 0")
            context.spend(tokens=len(owner))
            return owner[slice(*ends)]
        if isinstance(owner, list | tuple) and context.exact(key) is not None:
            index = context.integer(key, "an index")
            if not -len(owner) <= index < len(owner):
                raise Refusal(f"{describe(owner)} has no item {index}", "Items count from 0.")
            return owner[index]
        if isinstance(owner, Builtin):
            raise Refusal(
                f"{describe(owner)} cannot be indexed",
                f"Call it in round brackets: {owner.name}(x).",
            )
        self._quote(tree)
        keys = key if isinstance(key, tuple) else [key]
        if isinstance(owner, InLoop):
            return owner.read(context, keys)
        part = subscript(context, context.array(owner), keys)
        if not isinstance(owner, Rows):
            return part
        return as_item(part, owner.depth + isinstance(key, slice))

    def _call(self, tree: ast.Call, scope: Scope) -> Value:
        args: list[Value] = []
        owner = None
        if isinstance(tree.func, ast.Attribute):
            owner, name = self._owner(tree.func, scope), tree.func.attr
            if isinstance(owner, Module) and not namespace.is_complex(owner):
                callee = namespace.member(owner, name)
            elif isinstance(owner, Dictionary):
                given = self._items([*tree.args, *(x.value for x in tree.keywords)], scope)
                return owner.method(self.context, name, given)
            elif isinstance(owner, list | Rows) and name == "copy":
                callee, args = Builtin("list"), [owner]
            else:
                callee, args = namespace.function(name, f"the method {name}"), [owner]
        else:
            self.callee = tree.func
            callee = self.value(tree.func, scope)
        args += self._items(tree.args, scope)
        keywords = self._keywords(tree, scope)
        self.context.spend(operations=1)
        if isinstance(callee, Lost):
            raise Refusal(callee.cause, callee.remedy)
        if isinstance(callee, Module):
            return namespace.frozen(callee, args, keywords)
        if isinstance(owner, namespace.Frozen) and not namespace.is_complex(owner):
            args, keywords = owner.completed(args, keywords)
        self._quote(tree)
        if not isinstance(callee, Builtin):
            return self.call(tree, callee, args, keywords)
        is_converted = namespace.took_complex_type(args, keywords)
        result = self.call(tree, namespace.overloaded_call(callee, args), args, keywords)
        return self._applied(Builtin("complex128"), [result]) if is_converted else result

    def _keywords(self, tree: ast.Call, scope: Scope) -> dict[str, Value]:
        keywords = {}
        for keyword in tree.keywords:
            given = self.value(keyword.value, scope)
            pairs = [(keyword.arg, given)] if keyword.arg else pairs_of(self.context, given)
            for name, value in pairs:
                if not isinstance(name, str) or name in keywords:
                    raise self.source.error(keyword, "give each argument once, by its own name")
                keywords[name] = value
        return keywords

    def _quote(self, tree: ast.expr) -> None:
        """Requirements speak of the model's own call, not of the library's text."""
        if self.source is self.model:
            self.context.text = self.source.quote(tree)

    def call(
        self, tree: ast.Call, callee: Value, args: list[Value], keywords: dict[str, Value]
    ) -> Value:
        if isinstance(callee, Builtin):
            return call_primitive(self.context, callee, args, keywords)
        name = self.source.quote(tree.func)
        raise advice.not_a_function(name, describe(callee), namespace.function_names())
