"""The steps that hold a density or a `grad`, as the author stated them."""

from dataclasses import replace

from symgrad.graph.densities import Density
from symgrad.graph.derivatives import Grad
from symgrad.graph.domains import without_guards
from symgrad.graph.leaves import is_invented, name_of
from symgrad.graph.network import Network
from symgrad.graph.node import Node, make
from symgrad.graph.traverse import substitute, topological
from symgrad.language.reader import read
from symgrad.language.stated import read_as_stated
from symgrad.printout.blocks import Block, Display, Equation, say
from symgrad.printout.notation import typeset as ts
from symgrad.printout.notation.equations import Equations, Form
from symgrad.printout.notation.formulas import Notation
from symgrad.printout.notation.parts import as_typed, names_in, parts

# The letters of a formula, where SciPy's argument has none.
_LETTERS = {"loc": "mu", "scale": "sigma", "df": "nu", "mean": "mu", "cov": "Sigma"}
# The sizes of the arguments of the densities of vectors.
_SHAPES = {
    "multivariate_normal": {"x": "[d]", "mean": "[d]", "cov": "[d, d]"},
    "dirichlet": {"x": "[d]", "alpha": "[d]"},
    "multinomial": {"x": "[d]", "p": "[d]"},
}
# The library computes it by a Cholesky factor.
_NORMAL_OF_VECTORS = "-((x - mu) @ solve(Sigma, x - mu) + log(det(Sigma)) + d * log(2 * pi)) / 2"


class Stated:
    def __init__(self, network: Network, equations: Equations) -> None:
        self._written = equations
        stated = read_as_stated(network.text)
        self._own, steps = equations, _with_steps_of(network, stated) if stated else []
        if stated and equations.notation.turns.loops:
            # Each reading has loops of its own.
            self._own = Equations(Notation(stated), stated.steps)
            steps = self._own.notation.turns.steps
        self._densities, self._derivatives = (
            {name_of(x): x for x in steps if any(isinstance(y.op, kind) for y in parts(x.args))}
            for kind in (Density, Grad)
        )
        # The steps that a `grad` has become, besides its result.
        added = (x for x in network.steps if stated and name_of(x) not in stated.names)
        self.added = {x for x in added if self._derivatives and not is_invented(x)}

    def define(self, step: Node, form: Form = Form.ARRAYS) -> list[Equation]:
        """With its densities whole. It is written out too, if it hides a step."""
        own = self._densities.get(name_of(step))
        if own is None or name_of(step) in self._derivatives:
            return self._written.define(step, form)
        lines = [replace(line, nodes=(step,)) for line in self._in_own_terms(own, form)]
        shown = set(map(name_of, names_in(*own.args)))
        has_parts = any(is_invented(x) and name_of(x) not in shown for x in names_in(*step.args))
        return lines + self._written.define(step, form) if has_parts else lines

    def _in_own_terms(self, step: Node, form: Form = Form.ARRAYS) -> list[Equation]:
        self._own.taken = self._written.taken
        lines = self._own.define(step, form)
        self._written.taken = self._own.taken
        return lines

    def derivatives(self) -> list[Block]:
        lines = [x for step in self._derivatives.values() for x in self._in_own_terms(step)]
        explanation = say(
            "Each is the gradient of the sum of the entries above the line, so where the examples "
            "do not mix, it holds each example's own derivative. The chain rule writes them out as "
            "further steps. A subscript names what such a step is the gradient by, or numbers it."
        )
        display = Display([replace(line, sign=ts.EQUALS_APART) for line in lines])
        return [say("The model takes derivatives:"), display, explanation] if lines else []

    def formulas(self) -> list[Equation]:
        """Of each density, once."""
        ops = [x.op for x in topological(self._densities.values()) if isinstance(x.op, Density)]
        calls = {(op.distribution, op.method, _arguments(op)): op for op in ops}
        return [line for key, op in calls.items() for line in _formula(op, key[2])]


def _with_steps_of(network: Network, stated: Network) -> list[Node]:
    """The steps of `stated`, which now read those that symgrad has added to `network`."""
    ours, theirs = as_typed(network.steps), as_typed(stated.steps)
    invented = {ours[step]: step for step in network.steps if is_invented(step)}
    known = {x: invented[y] for x, y in theirs.items() if y in invented and not name_of(x)}
    new = substitute(stated.steps, known)
    return [new[step] for step in stated.steps]


def _arguments(op: Density) -> tuple[str, ...]:
    whole = {"norm": ("x", "loc", "scale"), "multivariate_normal": ("x", "mean", "cov")}
    return whole.get(op.distribution, op.arguments)


def _formula(op: Density, arguments: tuple[str, ...]) -> list[Equation]:
    """From the library's own text, as a model of one step."""
    shapes = _SHAPES.get(op.distribution, {})
    letters = {x: _LETTERS.get(x, x) for x in arguments}
    letters |= {"mu": "lam"} if "mu" in letters else {}
    call = f"stats.{op.distribution}.{op.method}({', '.join(map('='.join, letters.items()))})"
    if op.distribution == "multivariate_normal":
        call = _NORMAL_OF_VECTORS if op.method == "logpdf" else f"exp({_NORMAL_OF_VECTORS})"
    declarations = [f"{letter}: input{shapes.get(x, '')}" for x, letter in letters.items()]
    network = without_guards(read("\n".join([*declarations, f"out: output = {call}"])))
    whole = make(
        replace(op, arguments=arguments, sizes=()), *(item.node for item in network.declarations)
    )
    notation = Notation(network, has_examples=False)
    sides = [notation.whole(x) for x in (whole, network.outputs[0].args[0])]
    return [Equation(tuple(sides), sign=ts.EQUALS_APART)]
