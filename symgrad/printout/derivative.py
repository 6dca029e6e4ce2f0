"""The derivative of a bare formula: the result and its NumPy, without the steps on the way."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import NamedTuple

from numpy.typing import ArrayLike

from symgrad.calculus.derive import derive
from symgrad.calculus.extras import extras as derive_extras
from symgrad.checking.report import Report
from symgrad.checking.snippets import check_snippet
from symgrad.errors import SymgradError
from symgrad.graph import elementwise as ew
from symgrad.graph.domains import without_guards
from symgrad.graph.guards import length
from symgrad.graph.leaves import Step, name_of
from symgrad.graph.movement import Reshape, Transpose, reshape, transpose
from symgrad.graph.nesting import has_loops
from symgrad.graph.node import Node, show_shape
from symgrad.graph.norm import Norm
from symgrad.graph.traverse import rewrite, topological
from symgrad.graph.unit_axes import long_sizes
from symgrad.language.advice import suggestion
from symgrad.language.formulas.reading import DECLARE, Formula
from symgrad.printout.blocks import Block, Display, Equation, Listing, say
from symgrad.printout.narrative.assumptions import assumptions
from symgrad.printout.narrative.closed_forms import strips
from symgrad.printout.narrative.glossary import glossary
from symgrad.printout.narrative.point import Point, point_at
from symgrad.printout.notation import typeset as ts
from symgrad.printout.notation.equations import Equations
from symgrad.printout.notation.formulas import Notation
from symgrad.printout.notation.indices import Indices
from symgrad.printout.notation.numbers import array_math
from symgrad.printout.page import Page
from symgrad.targets.identifiers import unused
from symgrad.targets.snippet import snippet

# In em.
_SHORT = 9


class _Result(NamedTuple):
    """The derivative by `name`, once or twice, and the variable that the NumPy leaves it in."""

    name: str
    order: int
    node: Node
    variable: str


class Derivative(Page):
    """Raises if its NumPy fails the check. `report` tells how that went."""

    def __init__(
        self,
        text: str,
        wrt: Sequence[str] = (),
        at: Mapping[str, ArrayLike] | None = None,
        extras: Sequence[str] = (),
    ) -> None:
        self._formula = formula = Formula(text)
        self._wrt = _chosen(formula, wrt, extras)
        self.network = network = without_guards(formula.network(self._wrt))
        if has_loops(network.steps):
            raise SymgradError("a formula cannot hold a loop of this length; write a model file")
        self._record = derive(network, self._wrt, adds_steps=False)
        self._value = network.loss or network.outputs[0]
        self._point = point_at(self._record, at) if at else None
        self._notation = Notation(network, has_examples=False)
        self._equations = Equations(self._notation, network.steps, is_thorough=True)
        self._results = [*self._firsts(), *(self._seconds() if "hessian" in extras else ())]
        self._lines = snippet({x.variable: x.node for x in self._results}, network)
        firsts, seconds = (
            {x.name: x.variable for x in self._results if x.order == n} for n in (1, 2)
        )
        checked = formula.network(self._wrt, symmetrized=True)
        self.report: Report = check_snippet(checked, self._lines, firsts, seconds)
        if self.report.outcome == "failed":
            raise SymgradError(f"the derivative failed its check\n\n{self.code}\n\n{self.report}")
        self.is_unverified = not self.report.passed

    @property
    def code(self) -> str:
        """The lines of NumPy."""
        return "\n".join(self._lines)

    def equation(self, name: str) -> str:
        """The derivative by `name`, as text."""
        if name not in self._wrt:
            raise SymgradError(f"there are derivatives by {', '.join(self._wrt)}, not {name!r}")
        return " = ".join(x.text for x in self._line(self._results[self._wrt.index(name)]).sides)

    def __repr__(self) -> str:
        return self.text.rstrip()

    def _firsts(self) -> Iterator[_Result]:
        if self.network.loss:
            blocks, prefix = self._record.gradients, "d"
        else:
            blocks, prefix = self._strips(self._extra("jacobian"), 1), f"d{self._formula.name}_d"
        for name in self._wrt:
            yield self._result(name, 1, blocks[name], prefix + name)

    def _seconds(self) -> Iterator[_Result]:
        rows = self._strips(self._extra("hessian"), 0)
        for name in self._wrt:
            block = self._strips(rows[name], 1)[name]
            yield self._result(name, 2, block, f"d2{self._formula.name}_d{name}2")

    def _extra(self, option: str) -> Node:
        (extra,) = derive_extras(self._record, option)
        return extra.results[""]

    def _strips(self, matrix: Node, axis: int) -> dict[str, Node]:
        unknowns = [item.node for item in self.network.declared("param")]
        return {str(name_of(x)): strip for x, strip in strips(matrix, axis, unknowns)}

    def _result(self, name: str, order: int, derivative: Node, variable: str) -> _Result:
        """Simplified, and in the formula's own names alone."""

        shape = self._value.shape + self.network.named[name].shape * order
        node = reshape(derivative, shape)
        node = rewrite([node], self._as_typed)[node]
        if name in self._formula.unknowns and self._formula.unknowns[name].is_symmetric:
            node = self._equations.simplified(node)
            node = ew.div(ew.add(node, transpose(node)), 2)
        short = ew.as_float(self._equations.shortened(node))
        return _Result(name, order, short, unused(variable, self.network.names))

    def _as_typed(self, node: Node) -> Node | None:
        """Undoes what only the code needs: gradients' names, flattening, and norms as sums."""
        op, x = node.op, node.args[0] if node.args else node
        if isinstance(op, Step):
            return None if op.name in self._kept_steps else x
        if isinstance(op, Reshape):
            is_vector = isinstance(x.op, Transpose) and len(long_sizes(x.shape)) < 2
            return reshape(x.args[0] if is_vector else x, node.shape)
        if isinstance(op, Norm) and op.order == 2:
            return self._norms.get(op.textbook(node).args[0])
        if ew.function_of(node) is length and ew.function_of(x) is ew.power:
            return x.args[0] if ew.function_of(x.args[0]) is length else None
        return ew.power(norm, 2) if (norm := self._norms.get(node)) else None

    @cached_property
    def _kept_steps(self) -> list[str]:
        """A short scalar such as det(X) says more than its name f."""
        value = Equations(self._notation, self.network.steps).define(self._value)
        is_short = not self._value.shape and all(x.sides[-1].width < _SHORT for x in value)
        return [*self._formula.steps, *([] if is_short else [self._formula.name])]

    @cached_property
    def _norms(self) -> dict[Node, Node]:
        """Each norm that the formula has, by its sum of squares."""
        typed = topological(self.network.steps)
        roots = [(x.op.textbook(x) if isinstance(x.op, Norm) else x, x) for x in typed]
        return {root.args[0]: x for root, x in roots if ew.function_of(root) is length}

    def _left(self, result: _Result, indices: Indices) -> ts.Math:
        top, bottom, at = self._value, self.network.named[result.name], self._notation.at
        below = indices[top.ndim :]
        parts = [at(bottom, below[: bottom.ndim])]
        if result.order == 2:
            again = at(bottom, below[bottom.ndim :])
            parts.append(ts.transposed(again) if bottom.shape and not any(below) else again)
        return ts.partial(at(top, indices[: top.ndim]), *parts)

    def _line(self, result: _Result) -> Equation:
        return self._equations.equation(result.node, partial(self._left, result))

    @cached_property
    def blocks(self) -> list[Block]:
        network, notation = self.network, self._notation
        typed = Equations(notation, network.steps, self._equations.taken)
        lines = [line for step in network.steps for line in typed.define(step)]
        lines += [*map(self._line, self._results), *self._equations.definitions()]
        blocks: list[Block] = [Display(lines)]
        if definitions := glossary([*network.steps, *(x.node for x in self._results)], typed):
            blocks += [say("where"), Display(definitions)]
        blocks.append(Listing(self._lines))
        if self._point:
            blocks += [say("At the given values:"), Display(list(self._numbers(self._point)))]
        return blocks + assumptions(self._formula, network, notation, self._wrt, self.report)

    def _numbers(self, point: Point) -> Iterator[Equation]:
        values = point.compute([self._value, *(x.node for x in self._results)])
        yield Equation((self._notation.whole(self._value), array_math(values[self._value])))
        for result in self._results:
            left = self._left(result, (None,) * result.node.ndim)
            yield Equation((left, array_math(values[result.node])))


def _chosen(formula: Formula, wrt: Sequence[str], extras: Sequence[str]) -> list[str]:
    """The names to differentiate by. No derivative of an array, and no Hessian, has three axes."""
    rank, unknowns = len(long_sizes(formula.shape)), formula.unknowns
    if others := [x for x in extras if x != ("jacobian" if rank else "hessian")]:
        raise SymgradError(
            f"{others[0]} does not go with this formula: a scalar can have its hessian too, "
            "and an array gets its jacobian anyway"
        )
    names = [f"{name}_" if name == "lambda" else name for name in wrt]
    for name in names:
        if name not in unknowns and (rank or extras or name not in formula.steps):
            hint = suggestion(name, unknowns) or f"It has {', '.join(unknowns)}."
            raise SymgradError(f"the formula has no {name} to differentiate by. {hint}")
    if not rank and not extras:
        return names or formula.usual_unknowns
    axes = {name: rank + x.rank if rank else 2 * x.rank for name, x in unknowns.items()}
    names = names or [x for x in formula.usual_unknowns if axes[x] <= 2] or formula.usual_unknowns
    for name in names:
        if axes[name] > 2 and not rank:
            raise SymgradError(f"the Hessian by {name} would have {axes[name]} axes; use a vector")
        if axes[name] > 2:
            raise SymgradError(
                f"the formula has shape {show_shape(formula.shape)}, so its derivative by {name} "
                f"would have {axes[name]} axes\n"
                "Make it a scalar, as with sum(...), trace(...) or a.T @ (...) @ b. "
                f"A matrix product is @, while * multiplies entry by entry.\n{DECLARE}"
            )
    return names
