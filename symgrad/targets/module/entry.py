"""The checks on a generated function's arguments, and the signature that goes with them."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import sympy

from symgrad.calculus.record import Derivation
from symgrad.graph.nesting import without_idle_carries
from symgrad.graph.network import Declaration, Network, Requirement
from symgrad.graph.node import Node, Shape
from symgrad.graph.sparsity import SparseUse
from symgrad.graph.traverse import topological
from symgrad.targets.evaluate import evaluate
from symgrad.targets.identifiers import Identifiers
from symgrad.targets.module.asserts import Assertion, check_lines, given
from symgrad.targets.module.sizes import plan_sizes, sizes_in
from symgrad.targets.spelling import spell_size
from symgrad.targets.wrapping import keyed, listed, quoted, tupled


@dataclass(frozen=True)
class Signature:
    """The model's part of a function's arguments, as code."""

    # Each with a comma in front.
    inputs: str
    keywords: str
    # The call that checks them.
    check: str
    # The declared names that are not the arguments' identifiers, as a dict; "" if there are none.
    aliases: str
    # The identifiers of the inputs and the keywords, each with a comma in front.
    names: str


class Entry:
    """The way in for the parameters, the consts and the inputs that `roots` need.

    It yields `given`: those arrays in the order of `items`, and then `sizes.known`.
    """

    def __init__(
        self,
        name: str,
        network: Network,
        roots: Sequence[Node],
        assertions: Iterable[Assertion],
        rename: Identifiers,
    ) -> None:
        self.name, self.network, self.rename = name, network, rename
        used = set(topological(roots))
        self.params = network.declared("param")
        self.inputs = tuple(x for x in network.declared("input", "index") if x.node in used)
        self.consts = network.declared("const")
        self.items = self.params + self.inputs + self.consts
        at_hand = {item.node for item in self.items}
        self.assertions = [item for item in assertions if at_hand.issuperset(item.variables)]
        conditions = [condition for item in self.assertions for condition in item.conditions]
        self.sizes = plan_sizes(network, self.items, sizes_in([*roots, *conditions]))
        self.requirements = [
            item
            for item in dict.fromkeys(network.requirements)
            if set(_sizes_of(item)) <= set(self.sizes.known)
        ]
        self.checks = [
            *self.size_lines(),
            *requirement_lines(self.requirements),
            *assertion_lines(self.assertions, rename),
        ]
        # Without checks of its own, it needs no function.
        self.is_inline = not self.checks
        self.sparse = SparseUse()

    @property
    def arguments(self) -> list[str]:
        return [*(item.name for item in self.inputs + self.consts), *self.sizes.keywords]

    def signature(self, own: Collection[str] = ()) -> Signature:
        """`own` are the function's other arguments, whose names the model's must leave to them."""
        names = {name: self.rename.beside(own, name) for name in self.arguments}
        keywords = [const_argument(item, names[item.name]) for item in self.consts]
        keywords += [size_argument(self.network, n, names[n]) for n in self.sizes.keywords]
        aliases = [(n, quoted(names[n])) for n in names if names[n] != n and n not in own]
        return Signature(
            "".join(f", {names[item.name]}: Array" for item in self.inputs),
            "".join(f", {keyword}" for keyword in keywords),
            self.call(names),
            keyed(aliases) if aliases else "",
            "".join(f", {name}" for name in names.values()),
        )

    def call(self, values: Mapping[str, str]) -> str:
        """`values` has the code for each of `arguments`."""
        if self.is_inline:
            return checked_call(self.inputs + self.consts, self.sparse.passed(values))
        return f"{self.name}({', '.join(['params', *map(values.__getitem__, self.arguments)])})"

    @property
    def definition(self) -> dict[str, object]:
        names = {name: self.rename(name) for name in self.arguments}
        call = checked_call(self.inputs + self.consts, self.sparse.passed(names))
        lines = [f"given = {call}", *self.checks, "return given"]
        return {
            "name": self.name,
            "arguments": list(names.values()),
            "lines": lines if self.checks else [f"return {call}"],
        }

    def size_lines(self) -> list[str]:
        """Statements that add the sizes which no axis shows by itself."""
        plan = self.sizes
        lines = [f"{given(x)} = _count({quoted(x)}, {self.rename(x)})" for x in plan.keywords]
        for name, formula in plan.solved.items():
            lines.append(f"{given(name)} = max({spell_size(formula, given)}, 1)")
        for length in plan.measured:
            if not length.is_Symbol:
                sizes = tupled(quoted(name) for name in sorted(map(str, length.free_symbols)))
                value = spell_size(length, given)
                lines.append(f"_expect_length(given, {quoted(str(length))}, {value}, {sizes})")
        return lines


def output_roots(derivation: Derivation) -> list[Node]:
    """What decides the arguments of `predict`: the outputs, as written and as computed."""
    return without_idle_carries([*derivation.network.outputs, *derivation.outputs])


def checked_call(data: Iterable[Declaration], values: Mapping[str, str]) -> str:
    def value(item: Declaration) -> str:
        code = values[item.name]
        return f"_integers({quoted(item.name)}, {code})" if item.role == "index" else code

    return f"_checked(params, {keyed((item.name, value(item)) for item in data)})"


def requirement_lines(requirements: Iterable[Requirement]) -> list[str]:
    lines = []
    for item in requirements:
        sizes = tupled(map(quoted, _sizes_of(item)))
        lines += [
            f"if {unmet(item, given)}:",
            f"    raise _unsuited(given, {quoted(item.text)}, {sizes})",
        ]
    return lines


def unmet(requirement: Requirement, rename: Callable[[str], str]) -> str:
    """A test that the sizes fail it, with no negative term on either side."""
    terms = requirement.margin.as_ordered_terms()
    needed = -sum((term for term in terms if term.could_extract_minus_sign()), sympy.Integer(0))
    return f"{spell_size(requirement.margin + needed, rename)} < {spell_size(needed, rename)}"


def _sizes_of(requirement: Requirement) -> list[str]:
    return sorted(map(str, requirement.margin.free_symbols))


def assertion_lines(assertions: Iterable[Assertion], rename: Identifiers) -> list[str]:
    return [line for item in assertions for line in check_lines(item, rename)]


def declared_axes(shape: Shape) -> str:
    """A shape as the checks read it: a number for a literal length, text for any other."""
    return tupled(str(size) if size.is_number else quoted(str(size)) for size in shape)


def const_default(item: Declaration) -> str:
    assert item.start is not None
    return repr(float(np.asarray(evaluate([item.start], {}, {})[item.start]))).replace(
        "inf", "np.inf"
    )


def const_argument(item: Declaration, identifier: str) -> str:
    return f"{identifier}: float = {const_default(item)}"


def size_argument(network: Network, name: str, identifier: str) -> str:
    default = network.sizes[name]
    return f"{identifier}: int" if default is None else f"{identifier}: int = {default}"


def unpacking(names: Sequence[str], rename: Identifiers) -> list[str]:
    """A statement that takes checked values into local variables, in the working type."""
    if not names:
        return []
    targets = listed(map(rename, names)) if len(names) > 1 else f"({rename(names[0])},)"
    return [f"{targets} = given.take({', '.join(map(quoted, names))})"]
