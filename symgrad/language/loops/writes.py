"""Statements that change a part of an array or a list: `x[i] = ...` and `xs.append(...)`."""

import ast
from collections.abc import Sequence
from dataclasses import replace

from symgrad.graph.leaves import name_of
from symgrad.graph.node import Node
from symgrad.graph.origins import Origin
from symgrad.language.assignment import assigned
from symgrad.language.dictionaries import Dictionary
from symgrad.language.loops.branches import Branches
from symgrad.language.loops.filling import Filling
from symgrad.language.loops.histories import Growing, innermost, with_innermost
from symgrad.language.namespace import Complex
from symgrad.language.positions import moves
from symgrad.language.rows import joined
from symgrad.language.sharing import Held
from symgrad.language.statements import Returned, unused_value, written_place
from symgrad.language.values import Changed, Refusal, Scope, Value, describe, is_list, own_names


def added(statement: ast.AST) -> tuple[ast.expr, ast.expr, bool] | None:
    """The list that a statement lengthens, the new item, and whether it goes to the front."""
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(owner, "append"), [item], [])):
            return owner, item, False
        case ast.Expr(ast.Call(ast.Attribute(owner, "insert"), [ast.Constant(0), item], [])):
            return owner, item, True
    return None


def changed_by(statement: ast.AST) -> tuple[ast.Name, ast.Call] | None:
    """The name that a call such as `np.add.at(x, i, v)` would change, and the call."""
    match statement:
        case ast.Expr(ast.Call(_, [ast.Name() as first, *_]) as call) if not added(statement):
            return first, call
    return None


def summed_on(statement: ast.AST) -> tuple[ast.expr, ast.expr, bool] | None:
    """Likewise for `hs += [h]` and `hs = [h] + hs`, which do so only if `hs` is a list."""
    match statement:
        case ast.AugAssign(ast.Name() as owner, ast.Add(), ast.List([item])):
            return owner, item, False
        case ast.Assign([ast.Name(name) as owner], ast.BinOp(left, ast.Add(), right)):
            for own, other in [(left, right), (right, left)]:
                match own, other:
                    case ast.Name(same), ast.List([item]) if same == name:
                        return owner, item, own is right
    return None


class Writes(Branches):
    def execute(self, statement: ast.stmt, scope: Scope) -> Returned | None:
        if (
            (found := added(statement))
            or (found := summed_on(statement))
            and isinstance(scope.get(ast.unparse(found[0])), Growing)
        ):
            self._lengthen(*found, scope)
        elif change := changed_by(statement):
            self._change(*change, scope)
        else:
            return super().execute(statement, scope)
        return None

    def _change(self, target: ast.Name, call: ast.Call, scope: Scope) -> None:
        if not isinstance(result := self.value(call, scope), Changed):
            raise unused_value()
        with self.at(target):
            self._claim(target.id, self.sharing.held[target], scope)
            scope[target.id] = self.step(target.id, result.array, scope)

    def _lengthen(self, tree: ast.expr, new: ast.expr, at_front: bool, scope: Scope) -> None:
        owner, item = self.value(tree, scope), self.value(new, scope)
        if not is_list(owner) or isinstance(owner, tuple):
            raise Refusal("only a list has append", "Start one, as in `states = []`.")
        held, name = self.sharing.held[tree], getattr(tree, "id", "")
        if self._is_replaced(owner):
            self._claim(name, held, scope)
            self.add_item(name, self._as_item(name, item, scope), scope, at_front)
        else:
            owner.insert(0 if at_front else len(owner), item)
        self.sharing.put(held, self.sharing.held[new])

    def _as_item(self, name: str, item: Value, scope: Scope) -> Value:
        """In a loop, an item without a name is named after its list."""
        turns = list(self.context.counters.ends)
        is_call = isinstance(self.places[-1], ast.Expr)
        if is_call and isinstance(item, Node) and item.turns and name_of(item) is None:
            return self.step(f"{name}_{turns[-1].name}", item, scope)
        return item

    def _is_replaced(self, items: Value) -> bool:
        """Whether a change makes a new list here, where Python has only one."""
        return not isinstance(items, list) or bool(
            self.context.counters.ends or self.rolled or self.has_branched
        )

    def add_item(self, name: str, item: Value, scope: Scope, at_front: bool = False) -> None:
        owner = scope[name]
        if isinstance(owner, list):
            return owner.insert(0 if at_front else len(owner), item)
        if isinstance(owner, Growing) and owner.at_front != at_front:
            raise Refusal(f"this loop lengthens {name} at both ends", "Use two lists.")
        parts = [[item], innermost(owner)] if at_front else [innermost(owner), [item]]
        scope[name] = with_innermost(owner, joined(self.context, *parts))
        return None

    def assign(
        self, target: ast.expr, value: Value, scope: Scope, origin: ast.AST | None, held: Held
    ) -> None:
        if not isinstance(target, ast.Subscript):
            return super().assign(target, value, scope, origin, held)
        base, trees = written_place(target)
        with self.at(target):
            name, owner = self.target_name(base), self.value(base, scope)
            subscripts = [self.value(tree, scope) for tree in trees]
            self.context.text = self.source.quote(target)
            whole = self.sharing.held[base]
            if isinstance(owner, list):
                self._assign_item(name, subscripts, value, scope)
                return self.sharing.put(whole, held)
            if isinstance(owner, Dictionary) and len(subscripts) == 1:
                self._claim(name, whole, scope)
                pairs = [*owner.entries.items(), (subscripts[0], value)]
                scope[name] = Dictionary.of(self.context, pairs)
                return self.sharing.put(whole, held)
            if not isinstance(owner, Node | Filling | Complex):
                raise Refusal(
                    f"{name} is {describe(owner)}, which cannot be assigned into",
                    "Fill an array of zeros instead.",
                )
            keys = _as_one_subscript(subscripts)
            self._claim(name, whole.view(*self.sharing.extents(keys, len(owner.shape))), scope)
            if isinstance(owner, Complex):
                scope[name] = owner.with_part(self.context, keys, value)
            else:
                scope[name] = self._written(name, owner, keys, self.context.array(value), scope)
        return None

    def _assign_item(self, name: str, keys: Sequence[Value], value: Value, scope: Scope) -> None:
        if len(keys) > 1 or moves(keys[0]):
            raise Refusal(
                f"{name} is a list, and takes one literal index in an assignment",
                "Fill an array of zeros instead, or append.",
            )
        items, index = scope[name], self.context.integer(keys[0], "an index into a list")
        if not -len(items) <= index < len(items):
            raise Refusal(f"{describe(items)} has no such item to assign to", "Items count from 0.")
        if self._is_replaced(items):
            self._claim(name, self.sharing.of(name, scope), scope)
        items[index] = self.step(f"{name}_{index % len(items)}", value, scope)

    def _written(
        self, name: str, owner: Node | Filling, keys: Sequence[Value], value: Node, scope: Scope
    ) -> Node | Filling:
        if isinstance(owner, Node):
            return self.step(name, assigned(self.context, owner, keys, value), scope)
        rest = owner.within_entry(self.context, keys)
        entry = self._written(f"{name}_{owner.turn.name}", owner.current, rest, value, scope)
        return replace(owner, current=entry)

    def _claim(self, name: str, part: Held, scope: Scope) -> None:
        """Before `part` of `name` changes."""
        if not name:
            raise Refusal("a loop can lengthen only a list with a name", "Give each list its own.")
        first = self.calls[-1].first_memory if self.calls else -1
        is_older = (isinstance(x.memory, str) or x.memory < first for x in part.own)
        if self.calls and (name not in own_names(scope) or any(is_older)):
            raise Refusal(
                f"this would change the caller's {name}",
                f"Pass it in, work on a copy, as in `{name} = {name}.copy()`, and return that.",
            )
        self.sharing.change(part, name, scope)

    def origin(self, name: str) -> Origin:
        tree = self.places[-1]
        if isinstance(tree, ast.Subscript):
            name = self.target_name(written_place(tree)[0])
        entry, value = [], None if self.calls else self.names.get(name)
        while isinstance(value, Filling):
            entry.append((value.axis, value.place))
            value = value.current
        return replace(super().origin(name), entry=tuple(entry))


def _as_one_subscript(subscripts: Sequence[Value]) -> list[Value]:
    """`x[i][j]` as `x[i, j]`."""
    keys = [[*key] if isinstance(key, tuple) else [key] for key in subscripts]
    if any(not isinstance(key, Node) or key.shape for part in keys[:-1] for key in part):
        raise Refusal("this assigns into a part of a part", "Write one subscript, as in x[i, j].")
    return [key for part in keys for key in part]
