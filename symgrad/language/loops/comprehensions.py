"""Comprehensions, read as the loops that they stand for."""

import ast
from collections import ChainMap
from functools import partial, reduce
from operator import or_

from symgrad.graph.leaves import as_node
from symgrad.language.dictionaries import dictionary
from symgrad.language.loops.body import Body
from symgrad.language.loops.branches import Block
from symgrad.language.loops.rolling import Rolling
from symgrad.language.namespace import is_complex
from symgrad.language.sharing import Held, Region
from symgrad.language.values import Scope, Value, own_names

# What a comprehension collects. No model can have this name.
_COLLECTED = "<items>"


class Comprehensions(Rolling):
    def read(self, tree: ast.expr, scope: Scope) -> Value:
        match tree:
            case ast.Call(ast.Name("sum"), [ast.GeneratorExp(element, loops)], []) if (
                "sum" not in scope and "sum" not in self.starred
            ):
                total = self._collected(element, loops, scope, is_sum=True)
                return total if is_complex(total) else self.context.counted(total)
            case ast.ListComp(element, loops):
                return self._collected(element, loops, scope)
            case ast.DictComp(key, value, loops):
                pair = ast.copy_location(ast.Tuple([key, value]), tree)
                return dictionary(self.context, self._collected(pair, loops, scope))
            case ast.GeneratorExp(element, loops):
                items = self._collected(element, loops, scope)
                return self.generated(items, tree, scope) if isinstance(items, list) else items
        return super().read(tree, scope)

    def _collected(
        self, element: ast.expr, loops: list[ast.comprehension], outer: Scope, is_sum: bool = False
    ) -> Value:
        nothing = as_node(0)
        scope: Scope = ChainMap({_COLLECTED: nothing if is_sum else []}, outer)

        held = [Held()]

        def collect() -> None:
            value, so_far = self.value(element, scope), scope[_COLLECTED]
            held.append(self.sharing.held[element])
            if not is_sum:
                self.add_item(_COLLECTED, value, scope)
            elif so_far is nothing and not self.context.counters.ends and not is_complex(value):
                scope[_COLLECTED] = self.context.array(value)
            else:
                scope[_COLLECTED] = self.operate(ast.Add(), so_far, value)

        def only_if(test: ast.expr, block: Block) -> Block:
            return lambda: self.branch(self.truth(test, scope), scope, block, lambda: None)

        block: Block = collect
        for loop in reversed(loops):
            for test in reversed(loop.ifs):
                block = only_if(test, block)
            block = partial(
                self._each_anew, loop, block, {} if is_sum else {_COLLECTED: False}, scope
            )
        block()
        self.sharing.held[element] = reduce(or_, held).mapped(lambda x: Region(x.memory, (), True))
        self.sharing.release(own_names(scope))
        return scope[_COLLECTED]

    def _each_anew(
        self, loop: ast.comprehension, block: Block, appended: dict[str, bool], scope: Scope
    ) -> None:
        with self.at(loop.iter):
            self.each(loop.iter, Body(loop.target, block, appended), scope)
