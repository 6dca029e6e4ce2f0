"""The functions on request, such as the Hessian, as formulas where they are short enough."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from symgrad.calculus.record import Derivation, Extra
from symgrad.graph.movement import Concatenate, Transpose, reshape, transpose
from symgrad.graph.node import Node
from symgrad.graph.unit_axes import long_axes
from symgrad.printout.blocks import Block, Code, Display, Equation, Heading, listed, prose, say
from symgrad.printout.notation import typeset as ts
from symgrad.printout.notation.equations import Equations, Form
from symgrad.printout.notation.indices import Indices
from symgrad.printout.notation.parts import loops_read, parts
from symgrad.printout.notation.typeset import Math

_MOST_NODES = 40


@dataclass(frozen=True)
class _Formula:
    left: Callable[[Indices], Math]
    node: Node
    form: Form = Form.ENTRY


class ClosedForms:
    def __init__(self, derivation: Derivation, equations: Equations) -> None:
        self._network = network = derivation.network
        self._equations, self._notation = equations, equations.notation
        unknowns = network.declared("param") or network.declared("input")
        self._unknowns = {item.name: item.node for item in unknowns}
        self._loss = self._notation.whole(network.loss) if network.loss else ts.atom("J")

    def blocks(self, extra: Extra) -> list[Block]:
        title, formulas = {
            "hvp": ("Hessian times a vector", self._hvp),
            "hessian": ("Hessian", self._hessian),
            "hessian_diag": ("Diagonal of the Hessian", self._diagonal),
            "jacobian": ("Jacobian", self._jacobian),
            "per_example_grads": ("Per-example gradients", self._per_example),
            "per_example_grad_norms": ("Norms of the per-example gradients", self._norms),
        }[extra.name]
        found = list(formulas(extra))
        short = [x for x in found if _is_short(x.node)]
        lines: list[Equation] = []
        for formula in short:
            lines += self._equations.write([formula.node], formula.form, left=formula.left)
        blocks: list[Block] = [Heading((title,))]
        if lines:
            seeds = [self._notation.whole(seed) for seed in extra.seeds.values()]
            along = prose(", with a vector made of {}", listed(seeds)) if seeds else ()
            blocks += [say("The function {} computes{}", Code(extra.name), along), Display(lines)]
        if not lines or len(short) < len(found):
            what = "The other parts" if lines else "The formulas"
            blocks.append(say(what + " of {} are too long to print.", Code(extra.name)))
        return blocks

    def _derivative(self, top: Node, bottom: Sequence[Node], indices: Indices) -> Math:
        """`indices` are those of each of `bottom` in turn, and then those of `top`."""
        entries = []
        for node in [*bottom, top]:
            entries.append(self._notation.entry(node, indices[: node.ndim]))
            indices = indices[node.ndim :]
        return ts.partial(entries[-1], *entries[:-1])

    def _hvp(self, extra: Extra) -> Iterator[_Formula]:
        product = ts.bracketed(ts.atom("Hv", r"H\,v", 1.6))
        for name, node in extra.results.items():

            def left(indices: Indices, x: Node = self._unknowns[name]) -> Math:
                entry = self._notation.entry(x, indices)
                return ts.joined(
                    None, [product, ts.atom(f"[{entry.text}]", f"_{{{entry.latex}}}", entry.width)]
                )

            yield _Formula(left, node, Form.ARRAYS)

    def _hessian(self, extra: Extra) -> Iterator[_Formula]:
        """The blocks on and above the diagonal."""
        unknowns, loss, whole = (
            list(self._unknowns.values()),
            self._network.loss,
            self._notation.whole,
        )
        assert loss is not None
        for row, (a, strip) in enumerate(strips(extra.results[""], 0, unknowns)):
            for b, block in strips(strip, 1, unknowns)[row:]:
                block = reshape(block, a.shape + b.shape)
                matrix = reshape(block, [block.shape[axis] for axis in long_axes(block.shape)])
                are_vectors = len(long_axes(a.shape)) == len(long_axes(b.shape)) == 1
                if are_vectors and not self._equations.needs_indices(matrix):
                    left = ts.partial(self._loss, whole(a), ts.transposed(whole(b)))
                    yield _Formula(_always(left), matrix, Form.ARRAYS)
                else:
                    yield _Formula(partial(self._derivative, loss, [a, b]), block)

    def _diagonal(self, extra: Extra) -> Iterator[_Formula]:
        assert self._network.loss is not None
        for name, node in extra.results.items():
            twice = partial(self._derivative, self._network.loss, [self._unknowns[name]] * 2)
            yield _Formula(partial(_doubled, twice), node)

    def _jacobian(self, extra: Extra) -> Iterator[_Formula]:
        for output, strip in strips(extra.results[""], 0, self._network.outputs):
            for x, block in strips(transpose(strip), 0, list(self._unknowns.values())):
                left = partial(self._derivative, output, [x])
                yield _Formula(left, reshape(block, x.shape + output.shape))

    def _own_loss(self, indices: Indices) -> Math:
        assert indices[0] is not None
        return ts.superscripted(self._loss, ts.example_mark(indices[0]))

    def _per_example(self, extra: Extra) -> Iterator[_Formula]:
        def left(x: Node, indices: Indices) -> Math:
            return ts.partial(self._own_loss(indices), self._notation.entry(x, indices[1:]))

        for name, node in extra.results.items():
            yield _Formula(partial(left, self._unknowns[name]), node)

    def _norms(self, extra: Extra) -> Iterator[_Formula]:
        def left(indices: Indices) -> Math:
            gradient = ts.joined(None, [ts.atom("∇", r"\nabla "), self._own_loss(indices)])
            return ts.norm(gradient)

        yield _Formula(left, extra.results[""])


def _is_short(root: Node) -> bool:
    """A formula that needs a loop of its own is not."""
    return len(parts([root])) <= _MOST_NODES and not loops_read([root])


def _always(x: Math) -> Callable[[Indices], Math]:
    return lambda indices: x


def _doubled(left: Callable[[Indices], Math], indices: Indices) -> Math:
    return left(indices * 2)


def strips(matrix: Node, axis: int, owners: Sequence[Node]) -> list[tuple[Node, Node]]:
    """The strips that `matrix` was joined from along `axis`, each with the array it is for."""
    if len(owners) == 1:
        return [(owners[0], matrix)]
    if isinstance(matrix.op, Transpose):
        return [(x, transpose(part)) for x, part in strips(matrix.args[0], 1 - axis, owners)]
    is_joined = matrix.op == Concatenate(axis) and len(matrix.args) == len(owners)
    return list(zip(owners, matrix.args, strict=True)) if is_joined else []
