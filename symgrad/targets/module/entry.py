"""The checks on a generated function's arguments, and the signature that goes with them."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import sympy

from symgrad.calculus.record import Derivation
from symgrad.graph.elementwise import is_static, static_value
from symgrad.graph.nesting import without_idle_carries
from symgrad.graph.network import Declaration, Network, Requirement
from symgrad.graph.node import Node, Shape
from symgrad.graph.noise import Seed
from symgrad.graph.quotients import as_typed
from symgrad.graph.separation import separate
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
    # The argument for the state, with a comma in front; "" if it takes none.
    state: str = ""


class Entry:
    """The way in for the parameters, the state, the consts, and what else `roots` need.

    It yields `given`: those arrays in the order of `items`, and then `sizes.known`.
    """

    def __init__(
        self,
        name: str,
        network: Network,
        roots: Sequence[Node],
        assertions: Iterable[Assertion],
        rename: Identifiers,
        takes_state: bool = True,
        checks_all_lengths: bool = True,
    ) -> None:
        """Without `checks_all_lengths`, it asks for no size that only a shape's check reads."""
        self.name, self.network, self.rename = name, network, rename
        used = set(topological(roots))
        self.params = network.declared("param")
        self.inputs = tuple(x for x in network.declared("input", "index") if x.node in used)
        self.consts = network.declared("const")
        self.states = network.declared("state") if takes_state else ()
        # Whatever evaluates the model takes the seed, as it takes every const.
        self.seed = network.seed if takes_state else None
        ids = network.example_ids
        self.example_ids = ids if ids and ids.node in used else None
        # Those that the caller passes in arrays, and then those that noise reads.
        self.declared = self.params + self.states + self.inputs + self.consts
        self.items = self.declared + tuple(filter(None, [self.seed, self.example_ids]))
        at_hand = {item.node for item in self.items}
        self.assertions = [item for item in assertions if at_hand.issuperset(item.variables)]
        conditions = [condition for item in self.assertions for condition in item.conditions]
        needed = sizes_in([*roots, *conditions])
        self.sizes = plan_sizes(network, self.declared, needed)
        if not checks_all_lengths:
            idle = set(self.sizes.keywords) - needed
            arrays = [x for x in self.declared if idle.isdisjoint(sizes_in([x.node]))]
            self.sizes = plan_sizes(network, arrays, needed)
        waived = _size_for_training_only(network, roots)
        self.requirements = [
            item
            for item in dict.fromkeys(network.requirements)
            if set(_sizes_of(item)) <= set(self.sizes.known) - waived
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
        seed = [self.seed.name] if self.seed else []
        return [*(item.name for item in self.inputs + self.consts), *self.sizes.keywords, *seed]

    def signature(self, own: Collection[str] = ()) -> Signature:
        """`own` are the function's other arguments, whose names the model's must leave to them."""
        names = {name: self.rename.beside(own, name) for name in self.arguments}
        if self.seed and "seed" in own:
            names[self.seed.name] = "seed"
        keywords = [const_argument(item, names[item.name]) for item in self.consts]
        keywords += [size_argument(self.network, n, names[n]) for n in self.sizes.keywords]
        if self.seed and "seed" not in own:
            keywords.append(f"{names[self.seed.name]}: Any = None")
        aliases = [(n, quoted(names[n])) for n in names if names[n] != n and n not in own]
        return Signature(
            "".join(f", {names[item.name]}: Array" for item in self.inputs),
            "".join(f", {keyword}" for keyword in keywords),
            self.call(names),
            keyed(aliases) if aliases else "",
            "".join(f", {name}" for name in names.values()),
            ", state: Arrays" if self.states else "",
        )

    def call(self, values: Mapping[str, str], state: str = "state") -> str:
        """`values` has the code for each of `arguments`."""
        if self.is_inline:
            return self._checked_call(values, state)
        dicts = ["params", state] if self.states else ["params"]
        return f"{self.name}({', '.join([*dicts, *map(values.__getitem__, self.arguments)])})"

    def _checked_call(self, values: Mapping[str, str], state: str = "state") -> str:
        states = {item.name: f"{state}[{quoted(item.name)}]" for item in self.states}
        values = {**self.sparse.passed(values), **states}
        return checked_call(
            [x for x in self.items if x.role != "param" and x.name in values], values
        )

    @property
    def definition(self) -> dict[str, object]:
        names = {name: self.rename(name) for name in self.arguments}
        call = self._checked_call(names)
        lines = [f"given = {call}", *self.checks, "return given"]
        return {
            "name": self.name,
            "arguments": [*["state"] * bool(self.states), *names.values()],
            "lines": lines if self.checks else [f"return {call}"],
        }

    def size_lines(self) -> list[str]:
        """Statements that add the sizes which no axis shows by itself, and the examples' ids."""
        plan = self.sizes
        lines = [f"{given(x)} = _count({quoted(x)}, {self.rename(x)})" for x in plan.keywords]
        for name, formula in plan.solved.items():
            lines.append(f"{given(name)} = max({spell_size(formula, given)}, 1)")
        for length in plan.measured:
            if not length.is_Symbol:
                sizes = tupled(quoted(name) for name in sorted(map(str, length.free_symbols)))
                value = spell_size(length, given)
                lines.append(f"_expect_length(given, {quoted(as_typed(length))}, {value}, {sizes})")
        if self.example_ids:
            lines.append(f"_number_examples(given, {quoted(self.example_ids.name)})")
        return lines


def _size_for_training_only(network: Network, roots: Sequence[Node]) -> set[str]:
    """Outside training, any number of examples will do if each is computed by itself."""
    if network.is_training or network.examples is None:
        return set()
    split = separate(roots, network.examples)
    numbers = filter(None, map(static_value, filter(is_static, topological(roots))))
    may_be_zero = any(x.has(network.examples) and not x.is_positive for x in numbers)
    return set() if split.coupling or split.feedback or may_be_zero else {network.examples.name}


def whole_roots(network: Network) -> list[Node]:
    """What decides the arguments of `forward`. `loss` takes the same, in either mode."""
    validation = network.evaluation.loss if network.evaluation else None
    variables = (item.node for item in network.declarations + network.implicit)
    return [*variables, *network.steps, *filter(None, [validation])]


def output_roots(derivation: Derivation) -> list[Node]:
    """What decides the arguments of `predict`: the outputs, as written and as computed."""
    return without_idle_carries([*derivation.network.outputs, *derivation.outputs])


def checked_call(data: Iterable[Declaration], values: Mapping[str, str]) -> str:
    def value(item: Declaration) -> str:
        code = values[item.name]
        if isinstance(item.variable, Seed):
            return f"_seed({code})"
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
    return tupled(str(size) if size.is_number else quoted(as_typed(size)) for size in shape)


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
