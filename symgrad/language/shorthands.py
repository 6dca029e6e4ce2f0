"""Spells out the forms of Python that others can say, so that nothing else needs to know them."""

import ast
from collections import deque
from collections.abc import Iterator
from itertools import count

import numpy as np

Block = list[ast.stmt]
_NEW_ARRAYS = ("zeros", "ones", "full", "empty", "copy")


def spell_out(tree: ast.Module) -> None:
    """Changes the tree in place, the inner parts first."""
    parts = list(ast.walk(tree))
    taken = {x.id for x in parts if isinstance(x, ast.Name)}
    for part in reversed(parts):
        if isinstance(part, ast.Call):
            _without_out(part)
        for field in ("body", "orelse"):
            if isinstance(block := getattr(part, field, None), list):
                block[:] = [new for old in block for new in _without_exits(old, taken)]


def _without_out(call: ast.Call) -> None:
    """`np.log(x, out=np.zeros(m), where=c)` is `np.where(c, np.log(x), np.zeros(m))`."""
    match call.func, {keyword.arg: keyword.value for keyword in call.keywords}:
        case ast.Attribute(ast.Name("np" | "numpy") as module, name), {
            "out": ast.Call(ast.Name(maker) | ast.Attribute(attr=maker)) as out,
            "where": condition,
            **others,
        } if maker.startswith(_NEW_ARRAYS) and type(vars(np).get(name)) is np.ufunc and not others:
            plain = ast.copy_location(ast.Call(call.func, call.args, []), call)
            call.func = ast.copy_location(ast.Attribute(module, "where", ast.Load()), call.func)
            call.args, call.keywords = [condition, plain, out], []


def _without_exits(loop: ast.stmt, taken: set[str]) -> Block:
    """A loop without `break` and `continue`: every turn runs, and flags tell what counts."""
    if not isinstance(loop, ast.For) or loop.orelse or not (exits := list(_exits(loop.body))):
        return [loop]
    flags = _Flags(taken)
    loop.body = flags.within_turn(loop.body)
    if flags.skips:
        loop.body.insert(0, _set(flags.in_turn, True, loop))
    if not any(isinstance(x, ast.Break) for x in exits):
        return [loop]
    loop.body = [_only_if(flags.running, loop.body, loop)]
    # They would hold the last turn's items, and not those at the `break`.
    items = [x for x in ast.walk(loop.target) if isinstance(x, ast.Name)]
    return [_set(flags.running, True, loop), loop, _placed(ast.Delete([*items]), loop)]


def _exits(block: Block) -> Iterator[ast.stmt]:
    """Those that belong to the loop around the block."""
    pending = list(block)
    while pending:
        statement = pending.pop()
        if isinstance(statement, ast.Break | ast.Continue):
            yield statement
        elif isinstance(statement, ast.If):
            pending += [*statement.body, *statement.orelse]


class _Flags:
    def __init__(self, taken: set[str]) -> None:
        self.running, self.in_turn = (_new_name(x, taken) for x in ("is_running", "is_in_turn"))
        # Whether some statement asks if the turn is still going on.
        self.skips = False

    def within_turn(self, body: Block) -> Block:
        body = list(body)
        pending = deque([body])
        while pending:
            block = pending.popleft()
            first = next((i for i, x in enumerate(block) if any(_exits([x]))), None)
            if first is not None:
                statement, rest = block[first], block[first + 1 :]
                block[first:], inner = self._leaving(statement, rest)
                pending += inner
        return body

    def _leaving(self, statement: ast.stmt, rest: Block) -> tuple[Block, list[Block]]:
        """In place of a statement that may exit and those after it, and the blocks in that."""
        if not isinstance(statement, ast.If):
            names = [self.running] * isinstance(statement, ast.Break) + [self.in_turn] * self.skips
            return [_set(x, False, statement) for x in names] or [
                _placed(ast.Pass(), statement)
            ], []
        ways = [statement.body, statement.orelse]
        if rest and isinstance(statement.body[-1], ast.Break | ast.Continue):
            statement.orelse += rest
        elif rest:
            self.skips = True
            return [statement, _only_if(self.in_turn, rest, statement)], [*ways, rest]
        return [statement], ways


def _new_name(stem: str, taken: set[str]) -> str:
    names = (f"{stem}{number}" if number > 1 else stem for number in count(1))
    taken.add(name := next(x for x in names if x not in taken))
    return name


def _set(flag: str, value: bool, place: ast.AST) -> ast.stmt:
    return _placed(ast.Assign([ast.Name(flag, ast.Store())], ast.Constant(value)), place)


def _only_if(flag: str, block: Block, place: ast.AST) -> ast.stmt:
    choice = ast.If(ast.Name(flag, ast.Load()), [], [])
    _placed(choice, place)
    choice.body = block
    return choice


def _placed(statement: ast.stmt, place: ast.AST) -> ast.stmt:
    return ast.fix_missing_locations(ast.copy_location(statement, place))
