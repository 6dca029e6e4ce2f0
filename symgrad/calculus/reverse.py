"""The reverse sweep: carries a gradient from a node back to its sources."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import sympy

from symgrad.calculus.loops.reversal import Reversal, Reversed
from symgrad.calculus.pieces import joined
from symgrad.calculus.poles import Poles, with_bare_logarithm
from symgrad.calculus.repeats import pullback_at_repeats
from symgrad.calculus.simplify import Simplifier, leaves
from symgrad.calculus.slopes import slope
from symgrad.calculus.unused_rows import rows_used, without_unused_rows
from symgrad.calculus.workbench import Workbench
from symgrad.calculus.zero_masks import Masked, ZeroMasks, is_data_mask
from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.contraction import Contract
from symgrad.graph.decompositions import Vectors
from symgrad.graph.leaves import Variable, as_node
from symgrad.graph.loops import Recurrence, Result
from symgrad.graph.movement import Broadcast, Reshape, Slice, Span, Transpose, broadcast, sliced
from symgrad.graph.nesting import OUTSIDE, Loop, Within, influenced, nested_order
from symgrad.graph.network import Network
from symgrad.graph.node import Node, Shape, count, padded
from symgrad.graph.reduction import AlongAxes, Mean, Reduce, Sum, total
from symgrad.graph.traverse import topological

# A longer product becomes a node, so that expressions cannot grow with the model's depth.
_LONGEST_PRODUCT = 8


@dataclass(frozen=True)
class Term:
    """A gradient, `scale * expr`. The scale is the 1/m of a mean, held back for the parameters.

    `expr` need only broadcast to the shape of the node that it is the gradient of.
    """

    expr: sympy.Expr
    scale: sympy.Expr = sympy.S.One


Arrived = dict[Node, list[Term]]


class Sweep:
    def __init__(
        self,
        network: Network,
        roots: Iterable[Node],
        sources: Iterable[Node],
        names: Iterable[Node] = (),
    ) -> None:
        """`names` are further Steps, by which gradients may refer to the values that they need."""
        roots = list(roots)
        order = topological([*names, *roots])
        self.examples = network.examples
        self.bench = Workbench(network.facts, order)
        self.algebra = Simplifier(self.bench, network.facts)
        self.zeros = ZeroMasks(self.bench)
        self.active = {node for node in influenced(order, sources) if node.kind == "float"}
        self.poles = Poles(network, self.bench, roots, self.active)

    def gradients(
        self, seeds: Sequence[tuple[Node, Node]], unknowns: Mapping[str, Node]
    ) -> dict[str, Node]:
        """Of the sum of the products root · seed, with no step named on the way."""
        starts: Arrived = {}
        for root, seed in seeds:
            starts.setdefault(root, []).append(Term(self.bench.symbol(seed)))
        reached = self.through(starts, lambda node: isinstance(node.op, Variable))
        return {
            name: ew.as_array(self.finished(reached.get(node, []), node.shape))
            for name, node in unknowns.items()
        }

    def through(
        self,
        starts: Arrived,
        stop: Callable[[Node], bool],
        elementwise: bool = False,
        within: Within = OUTSIDE,
    ) -> Arrived:
        """The terms that arrive where `stop` holds. With `elementwise`, none is summed to shape."""
        arrived = {node: list(terms) for node, terms in starts.items()}
        order = nested_order(starts, within, lambda node: stop(node) or self._is_fixed(node))
        for node in reversed(order):
            if isinstance(node, Loop):
                given = {x: arrived.pop(x) for x in node.results if x in arrived}
                for read, gradient in self.reversed(node, given).gradients if given else ():
                    arrived.setdefault(read, []).append(Term(self.zeros.symbol(gradient)))
                continue
            if node not in arrived or stop(node) or isinstance(node.op, Result):
                continue
            term = self.gathered(node, arrived.pop(node))
            indices = [index for index, arg in enumerate(node.args) if arg in self.active]
            if term.expr == 0 or not indices:
                continue
            if not node.op.broadcasts:
                for index in indices:
                    arrived.setdefault(node.args[index], []).append(self._pulled(term, node, index))
                continue
            expr = term.expr
            if len(indices) > 1 or leaves(expr) > _LONGEST_PRODUCT:
                expr = self._shared(expr, node.shape)
            for index in indices:
                arg = node.args[index]
                part = self.passed_on(expr, node, index) if ew.function_of(node) else expr
                if part != 0:
                    part = part if elementwise else self._unbroadcast(part, node.shape, arg.shape)
                    arrived.setdefault(arg, []).append(self._deferred(Term(part, term.scale)))
        return arrived

    def gathered(self, node: Node, terms: Sequence[Term]) -> Term:
        """The whole gradient of a node, before it is passed on."""
        return self.merged(terms)

    def _is_fixed(self, node: Node) -> bool:
        return node not in self.active and not isinstance(node.op, Recurrence)

    def reversed(
        self,
        loop: Loop,
        given: Mapping[Node, Sequence[Term]],
        through_body: Callable[[Arrived], Arrived] | None = None,
    ) -> Reversed:
        """The loop that carries the gradients of this one's results back to what it reads."""

        def body_gradients(seeds: list[tuple[Node, Masked]]) -> Mapping[Node, Masked]:
            starts: Arrived = {}
            for root, seed in seeds:
                if root in self.active:
                    starts.setdefault(root, []).append(Term(self.zeros.symbol(seed)))
            if through_body:
                return self._masked(through_body(starts))
            return self._masked(self.through(starts, loop.is_read, within=loop.inside))

        return Reversal(loop, self._masked(given), self.active).run(body_gradients)

    def _masked(self, arrived: Mapping[Node, Sequence[Term]]) -> dict[Node, Masked]:
        return {
            node: self.zeros.masked(
                self.finished(terms, node.shape),
                sympy.Add(*(term.expr for term in terms), evaluate=False),
            )
            for node, terms in arrived.items()
        }

    def passed_on(self, gradient: sympy.Expr, node: Node, index: int) -> sympy.Expr:
        """What an element-wise function sends to one operand: its gradient times its slope."""
        own = slope(self.bench, with_bare_logarithm(node, index), index)
        product = self.zeros.guarded(gradient, node, own)
        conditions = self.poles.conditions(node, index, own) if self.bench.guards else []
        if product == 0 or not conditions:
            return product
        return self._only_where(reduce(ew.logical_and, conditions), product)

    def _only_where(self, condition: Node, expr: sympy.Expr) -> sympy.Expr:
        """`expr` or else 0, as one node. Unlike a selector, it does not overrule later poles."""
        value = ew.as_array(self.bench.lower(self.algebra.simplified(expr)))
        return self.standing_for(fn.where(condition, value, 0), expr)

    def merged(self, terms: Sequence[Term], scale: sympy.Expr | None = None) -> Term:
        """The simplified sum of `terms`, at `scale` or else at the one that suits them best."""
        if scale is None:
            scales = [term.scale for term in terms]
            per_example = [s for s in scales if self.examples and s.has(self.examples)]
            scale = min(per_example or scales, key=leaves)
        expr = sympy.Add(*(term.expr * (term.scale / scale) for term in terms))
        return Term(self.algebra.simplified(joined(self.bench, expr)), scale)

    def standing_for(self, node: Node, expr: sympy.Expr) -> sympy.Expr:
        """The symbol of `node`, which is known to equal `expr`."""
        symbol = self.bench.symbol(node)
        self.zeros.remember(symbol, self.zeros.masks(expr))
        return symbol

    def finished(self, terms: Sequence[Term], shape: Shape) -> Node:
        """The true gradient, in exactly this shape."""
        scaled = [
            self.merged([t for t in terms if t.scale == s])
            for s in dict.fromkeys(t.scale for t in terms)
        ]
        expr = sympy.Add(*(term.expr * term.scale for term in scaled))
        return broadcast(ew.as_float(self.bench.lower(expr)), shape)

    def _shared(self, expr: sympy.Expr, shape: Shape) -> sympy.Expr:
        """`expr` with its full-size factors as one node, for several operands to share."""
        bench = self.bench

        def is_large(factor: sympy.Expr) -> bool:
            shapes = [bench.node(s).shape for s in bench.symbols(factor)]
            stretched = [sum(size != 1 for size in own) for own in shapes]
            waits = bench.is_selector(factor) or bench.is_waiting_exp(factor)
            return not waits and max(stretched, default=-1) >= largest

        factors = sympy.Mul.make_args(expr)
        largest = sum(size != 1 for size in shape) if leaves(expr) <= _LONGEST_PRODUCT else 0
        inside = sympy.Mul(*filter(is_large, factors))
        if inside.is_Atom or (inside.is_Pow and inside.base.is_Atom):
            return expr
        symbol = self.standing_for(bench.lower(inside), inside)
        if symbol.is_Symbol and bench.node(symbol) not in bench.forward:
            self.algebra.definitions.setdefault(symbol, inside)
        return symbol * sympy.Mul(*(factor for factor in factors if not is_large(factor)))

    def _unbroadcast(self, expr: sympy.Expr, shape: Shape, target: Shape) -> sympy.Expr:
        """An operand that was stretched gets the sum over its copies."""
        if shape == target:
            return expr
        axes = [axis for axis, size in enumerate(padded(target, len(shape))) if size == 1]
        result = self.algebra.summed(expr, shape, axes, len(target))
        for mask in filter(self.bench.is_selector, self.zeros.masks(expr)):
            plain = self.bench.symbol(ew.cast(self.bench.node(mask)))
            uses = self.bench.lower(self.algebra.summed(plain, shape, axes, len(target)))
            self.zeros.pass_on(result, self.bench.selector(ew.greater(uses, 0)))
        return result

    def _deferred(self, term: Term) -> Term:
        """Holds back a division by sizes while the gradient is still the same for every entry."""
        if not self._is_uniform(term.expr):
            return term
        factors = sympy.Mul.make_args(term.expr)
        sizes = sympy.Mul(
            *(
                f
                for f in factors
                if f.is_Pow and f.exp == -1 and not self.bench.symbols(f) and f.free_symbols
            )
        )
        return Term(term.expr / sizes, term.scale * sizes)

    def _is_uniform(self, expr: sympy.Expr) -> bool:
        return all(count(self.bench.node(s).shape) == 1 for s in self.bench.symbols(expr))

    def _pulled(self, term: Term, node: Node, index: int) -> Term:
        """The gradient of an operand of a structural operation, by that operation's rule."""
        bench, op, scale = self.bench, node.op, term.scale
        if isinstance(op, Mean) and self._is_uniform(term.expr):
            op, scale = Sum(op.axes, op.keepdims), scale / op.terms(node)
        missing = self._data_masks(term.expr)
        if isinstance(op, Contract):
            node = reduce(partial(without_unused_rows, 1 - index), missing, node)

        def pull(gradient: Node) -> Node:
            gradient = ew.as_float(gradient)
            if not op.accepts_unstretched:
                gradient = ew.as_array(broadcast(gradient, node.shape))
            if isinstance(op, Vectors) and bench.guards:
                return pullback_at_repeats(bench, node, gradient)
            return _without_kept_axes(op.pullback(node, index, gradient))

        # Every rule is linear, so scalar factors can wait outside.
        factors = sympy.Mul.make_args(term.expr)
        inside = sympy.Mul(
            *(
                f
                for f in factors
                if any(bench.node(s).shape or bench.is_mask(s) for s in bench.symbols(f))
            )
        )
        if op.moves and not node.shape:
            inside = term.expr  # one entry's gradient is finished before it is put in its place
        outside = sympy.Mul(*(f for f in factors if f not in sympy.Mul.make_args(inside)))
        gradient = bench.lower(inside)
        result = self._lifted(pull(gradient), {gradient: inside})
        masks = self.zeros.masks(inside)
        kind = bench.selector if masks and bench.is_selector(masks[0]) else bench.symbol
        if masks and isinstance(op, Sum | Mean):
            self.zeros.pass_on(result, kind(op.restored(node, bench.node(masks[0]))))
        elif masks and isinstance(op, Reshape) and not bench.node(masks[0]).shape:
            self.zeros.pass_on(result, kind(bench.node(masks[0])))
        elif masks and isinstance(op, Transpose | Reshape):
            mask = bench.node(masks[0])
            mask = mask if isinstance(op, Transpose) else broadcast(mask, node.shape)
            self.zeros.pass_on(result, kind(op.pullback(node, index, mask)))
        elif (masks and (op.moves or op.is_additive())) or (
            op.moves and count(node.shape) != count(node.args[0].shape)
        ):
            # The entries that a slice or an index leaves out are unused too.
            used = pull(bench.node(masks[0]) if masks else as_node(1))
            self.zeros.pass_on(result, kind(ew.greater(used, 0)))
        elif isinstance(op, AlongAxes) and not op.is_linear_in(index) and bench.guards:
            result = self._of_used_rows(result, node, masks)
        if not (op.moves or op.is_additive() or isinstance(op, Sum | Mean)):
            for rows in filter(None, (rows_used(index, node, mask) for mask in missing)):
                if isinstance(op, Contract) and rows.shape:
                    self.zeros.pass_on(result, bench.selector(rows))  # they are 0 already
                else:
                    result *= bench.selector(rows)
        return Term(outside * result, scale)

    def _data_masks(self, expr: sympy.Expr) -> list[Node]:
        """The conditions on the data under which a `where` has kept this gradient."""
        bench = self.bench
        selectors = filter(bench.is_selector, self.zeros.masks(expr) if bench.guards else ())
        return [mask for mask in map(bench.node, selectors) if is_data_mask(mask, self.active)]

    def _of_used_rows(
        self, result: sympy.Expr, node: Node, masks: Sequence[sympy.Symbol]
    ) -> sympy.Expr:
        """An unused row sends 0, even if it is -inf throughout and its softmax is NaN."""
        bench, op = self.bench, node.op
        assert isinstance(op, AlongAxes)

        def by_rows(mask: Node) -> Node:
            return op.restored(node, mask) if isinstance(op, Reduce) else mask

        for mask in filter(bench.is_selector, masks):
            rows = by_rows(bench.node(mask))
            if all(padded(rows.shape, node.args[0].ndim)[axis] == 1 for axis in op.axes):
                result *= bench.selector(rows)
        has_terms = self.poles.has_terms(node) if isinstance(op, Reduce) else None
        return self._only_where(by_rows(has_terms), result) if has_terms else result

    def _lifted(self, root: Node, given: dict[Node, sympy.Expr]) -> sympy.Expr:
        """The arithmetic that a structural rule has built, as an expression that can cancel."""
        found, needed = dict(given), {root}
        order = topological([root], lambda node: node in given or not self._lifted_args(node))
        for node in reversed(order):
            if node in needed and node not in given:
                needed.update(self._lifted_args(node))
        for node in filter(needed.__contains__, order):
            if node not in found:
                found[node] = self._lifted_node(node, [found[x] for x in self._lifted_args(node)])
        return found[root]

    def _lifted_args(self, node: Node) -> Sequence[Node]:
        function = ew.function_of(node)
        if isinstance(node.op, Broadcast):
            return node.args
        if node in self.bench.forward:
            return ()
        if function is fn.where and ew.static_value(node.args[2]) == 0:
            return node.args[1:2]
        is_arithmetic = function in (ew.add, ew.sub, ew.mul, ew.div, ew.neg, ew.cast)
        return node.args if is_arithmetic or (isinstance(node.op, Sum) and node.op.keepdims) else ()

    def _lifted_node(self, node: Node, args: Sequence[sympy.Expr]) -> sympy.Expr:
        bench, function = self.bench, ew.function_of(node)
        if not args:
            return bench.symbol(node if node in bench.forward else bench.with_names(node))
        if isinstance(node.op, Sum):
            return self.algebra.summed(args[0], node.args[0].shape, node.op.axes, node.ndim)
        if function is fn.where:
            return bench.selector(node.args[0]) * args[0]
        return function.formula(*args) if function and function.formula else args[0]


def _without_kept_axes(node: Node) -> Node:
    """A sum or a slice that keeps an axis only for a reshape to drop it, without that axis."""
    inner = node.args[0] if isinstance(node.op, Reshape) else None
    if inner and isinstance(inner.op, Sum):
        plain = total(inner.args[0], inner.op.axes)
    elif inner and isinstance(inner.op, Slice):
        spans = [Span(x.start, None) if x.length == 1 else x for x in inner.op.spans]
        plain = sliced(inner.args[0], spans)
    else:
        return node
    return plain if plain.shape == node.shape else node
