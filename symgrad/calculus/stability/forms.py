"""Writes any exponential node as weight·exp(exponent): one case for each way to build one."""

import sympy

from symgrad.calculus.stability.exponents import ZERO
from symgrad.calculus.stability.factoring import Factoring
from symgrad.calculus.stability.growth import Growths
from symgrad.calculus.stability.weighted_exp import Scaled, Scaling
from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph import stable
from symgrad.graph.contraction import Contract
from symgrad.graph.leaves import Step
from symgrad.graph.movement import Concatenate, broadcast
from symgrad.graph.node import ONE, Node, make
from symgrad.graph.reduction import Cumsum, Extreme, Mean, Softmax, Sum, log_softmax

HALF = sympy.S.Half


class Forms:
    """Call it on a node for its Scaled form."""

    def __init__(self, scaling: Scaling, growths: Growths) -> None:
        self.scaling, self.growths = scaling, growths
        self.bench, self.exponents = scaling.bench, scaling.exponents
        self._known: dict[Node, Scaled] = {}

    def __call__(self, root: Node) -> Scaled:
        stack = [root]
        while stack:
            node = stack.pop()
            if node in self._known:
                continue
            if not self.growths(node):
                self._known[node] = self.scaling.plain(node)
            elif waiting := [
                part for part in self.growths.sources(node) if part not in self._known
            ]:
                stack += [node, *waiting]
            else:
                self._known[node] = self._of(node)
        return self._known[root]

    def factoring(self) -> Factoring:
        return Factoring(self.scaling, self.growths, self)

    def _of(self, node: Node) -> Scaled:
        op, scaling = node.op, self.scaling
        if node in self.growths.originals:
            return self(self.growths.originals[node])
        if isinstance(op, Softmax):
            return Scaled(ONE, self.bench.symbol(log_softmax(node.args[0], op.axes)))
        if not self.growths.sources(node):
            return self._of_source(node)
        if isinstance(op, Step):
            self.exponents.opened.add(node)
        args = [
            self(arg) for arg in (node.args[:1] if ew.function_of(node) is ew.power else node.args)
        ]
        is_sum = ew.function_of(node) in (ew.add, ew.sub)
        if not is_sum and args == [scaling.plain(arg) for arg in node.args[: len(args)]]:
            return scaling.plain(node)
        if isinstance(op, Step):
            return args[0]
        if op.moves:
            return scaling.moved(args[0], node)
        if isinstance(op, Sum | Mean):
            result = scaling.total(args[0], node.args[0].shape, op.axes, op.keepdims)
            return (
                Scaled(result.weight / op.terms(node), result.exponent)
                if isinstance(op, Mean)
                else result
            )
        if isinstance(op, Cumsum):
            terms, top = scaling.shifted(args[0], node.shape, op.axes)
            return Scaled(self.bench.symbol(make(op, terms)), self.bench.symbol(top))
        if isinstance(op, Contract):
            return scaling.contracted(node, args)
        if isinstance(op, Concatenate) or ew.function_of(node) is fn.where:
            return self._selected(node, args)
        if isinstance(op, Extreme) or ew.function_of(node) in (fn.maximum, fn.minimum):
            if any(scaling.sign(value.weight) != 1 for value in args):
                return scaling.plain(node)
            return self._selected(node, [scaling.folded(value) for value in args])
        return self._of_arithmetic(node, args)

    def _of_source(self, node: Node) -> Scaled:
        """A function that brings an exponential into being."""
        function, exponents, scaling = ew.function_of(node), self.exponents, self.scaling
        z = exponents.of(node.args[0])
        if function is fn.exp:
            return Scaled(ONE, z)
        if function in (fn.sigmoid, fn.silu):
            return Scaled(ONE if function is fn.sigmoid else z, -exponents.add_exp(-z, ZERO))
        if function is fn.softplus:
            return Scaled(ONE, self.bench.symbol(stable.log_softplus(node.args[0])))
        if function is fn.expm1:
            return scaling.sum([Scaled(ONE, z), Scaled(-ONE)])
        if function in (fn.sinh, fn.cosh):
            both = scaling.sum([Scaled(ONE, z), Scaled(ONE if function is fn.cosh else -ONE, -z)])
            return Scaled(both.weight / 2, both.exponent)
        if function is ew.power:
            return scaling.power(scaling.plain(node.args[0]), exponents.of(node.args[1]))
        return scaling.plain(node)

    def _of_arithmetic(self, node: Node, args: list[Scaled]) -> Scaled:
        function, scaling, first = ew.function_of(node), self.scaling, args[0]
        if function is ew.mul:
            return scaling.product(*args)
        if function is ew.div:
            return scaling.product(first, scaling.power(args[1], -ONE))
        if function is ew.neg:
            return Scaled(-first.weight, first.exponent)
        if function is fn.sqrt:
            return scaling.power(first, HALF)
        if function is ew.power:
            return scaling.power(first, self.exponents.of(node.args[1]))
        if function is fn.absolute:
            weight = self.bench.symbol(fn.absolute(self.bench.lower(first.weight)))
            return Scaled(abs(first.weight) if first.weight.is_number else weight, first.exponent)
        if function is ew.cast:
            return first
        if self.growths.may_cancel(node) and (factored := self.factoring().factored(node)):
            return factored
        if all(value.exponent == 0 for value in args):
            return scaling.plain(node)
        second = Scaled(-args[1].weight, args[1].exponent) if function is ew.sub else args[1]
        return scaling.sum([first, second])

    def _selected(self, node: Node, args: list[Scaled]) -> Scaled:
        """An operation that picks among its operands' entries picks their weights and exponents."""
        fixed = 1 if ew.function_of(node) is fn.where else 0

        def picked(parts: list[sympy.Expr]) -> sympy.Expr:
            if len(set(parts)) == 1 and parts[0].is_number:
                return parts[0]
            nodes = [self.exponents.lower(part) for part in parts]
            if function := ew.function_of(node):
                return self.bench.symbol(function(*node.args[:fixed], *nodes))
            stretched = (
                ew.as_array(broadcast(part, arg.shape))
                for part, arg in zip(nodes, node.args, strict=True)
            )
            return self.bench.symbol(make(node.op, *stretched))

        values = args[fixed:]
        return Scaled(picked([v.weight for v in values]), picked([v.exponent for v in values]))
