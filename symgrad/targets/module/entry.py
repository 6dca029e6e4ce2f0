"""The checks on a generated function's arguments, and the signature that goes with them."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from symgrad.graph.network import Declaration, Network
from symgrad.graph.node import Node, Shape, Size, show_shape
from symgrad.graph.traverse import topological
from symgrad.targets.evaluate import evaluate
from symgrad.targets.identifiers import Identifiers
from symgrad.targets.module.asserts import Assertion, check_lines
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


class Entry:
    """A function that checks the parameters, the consts and the inputs that `roots` need."""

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
            self.call(names.values()),
            keyed(aliases) if aliases else "",
        )

    def call(self, arguments: Iterable[str]) -> str:
        return f"{self.name}({', '.join(['params', *arguments])})"

    @property
    def definition(self) -> dict[str, object]:
        """What the template of the checking function needs."""
        rename = self.rename
        arrays = [item for item in self.items if item.shape]
        # The argument whose type is the working type.
        floats = self.params or [item for item in arrays if item.role == "input"]
        leader = max(floats, key=lambda item: bool(item.shape), default=None)
        dtype = "_FLOAT64"
        if leader:
            name = rename(leader.name)
            dtype = f"{name}.dtype" if leader.shape else f'getattr({name}, "dtype", _FLOAT64)'
        lengths = {size: rename(str(size)) for size in self.sizes.measured}
        tests = [f"len(params) == {len(self.params)}", "dtype in _FLOATS"]
        if arrays:
            tests.append(" is ".join([*(f"type({rename(x.name)})" for x in arrays), "np.ndarray"]))
        for item in self.items:
            tests += self._tests(item, item is leader, lengths)
        values = [(item.name, self._value(item)) for item in self.items]
        values += [(str(size), identifier) for size, identifier in lengths.items()]
        return {
            "name": self.name,
            "arguments": list(map(rename, self.arguments)),
            "params": [(rename(item.name), quoted(item.name)) for item in self.params],
            "dtype": dtype,
            "lengths": [
                (lengths[size], f"{rename(name)}.shape[{axis}]")
                for size, (name, axis) in self.sizes.measured.items()
            ],
            "tests": " and ".join([*tests, *(f"{length} > 0" for length in lengths.values())]),
            "values": keyed(values),
            "data": keyed((x.name, rename(x.name)) for x in self.inputs + self.consts),
            "checks": self._size_lines() + self.assertion_lines(self.assertions),
        }

    def _tests(self, item: Declaration, is_leader: bool, lengths: dict[Size, str]) -> list[str]:
        """Comparisons which show that an argument needs no conversion."""
        name = self.rename(item.name)
        if not item.shape and item.role == "index":
            return [f"type({name}) is int"]
        if not item.shape and item.role != "param":
            return [f"isinstance({name}, (float, int))"]
        if not item.shape:
            return [f"_is_scalar({name}, dtype)"]
        shape = show_shape(item.shape, lambda size: lengths.get(size) or str(size))
        tests = [f"{name}.shape == {shape}"]
        if item.role == "index":
            tests.append(f"{name}.dtype == _INTP")
        elif self.params and self.network.examples in item.shape:
            tests.append(f"{name}.dtype in _REALS")
        elif not is_leader:
            tests.append(f"{name}.dtype == dtype")
        return tests

    def _value(self, item: Declaration) -> str:
        name = self.rename(item.name)
        if item.shape:
            return name
        return f"np.intp({name})" if item.role == "index" else f"dtype.type({name})"

    def _size_lines(self) -> list[str]:
        plan = self.sizes
        lines = [
            f"given[{quoted(name)}] = _size({quoted(name)}, {self.rename(name)})"
            for name in plan.keywords
        ]
        for name, formula in plan.solved.items():
            lines.append(f"given[{quoted(name)}] = max({spell_size(formula, given)}, 1)")
        for length in plan.measured:
            if not length.is_Symbol:
                sizes = tupled(quoted(name) for name in sorted(map(str, length.free_symbols)))
                value = spell_size(length, given)
                lines.append(f"_expect_length(given, {quoted(str(length))}, {value}, {sizes})")
        return lines + self.requirement_lines()

    def requirement_lines(self) -> list[str]:
        lines = []
        for requirement in dict.fromkeys(self.network.requirements):
            sizes = sorted(map(str, requirement.margin.free_symbols))
            if set(sizes) <= set(self.sizes.known):
                lines += [
                    f"if {spell_size(requirement.margin, given)} < 0:",
                    f"    _refuse_sizes(given, {quoted(requirement.text)}, "
                    f"{tupled(map(quoted, sizes))})",
                ]
        return lines

    def assertion_lines(self, assertions: Iterable[Assertion]) -> list[str]:
        return [line for item in assertions for line in check_lines(item, self.rename)]


def given(name: str) -> str:
    return f"given[{quoted(name)}]"


def declared_axes(shape: Shape) -> str:
    """A shape as the checks read it: a number for a literal length, text for any other."""
    return tupled(str(size) if size.is_number else quoted(str(size)) for size in shape)


def const_argument(item: Declaration, identifier: str) -> str:
    assert item.start is not None
    default = float(np.asarray(evaluate([item.start], {}, {})[item.start]))
    return f"{identifier}: float = {repr(default).replace('inf', 'np.inf')}"


def size_argument(network: Network, name: str, identifier: str) -> str:
    default = network.sizes[name]
    return f"{identifier}: int" if default is None else f"{identifier}: int = {default}"


def unpacking(names: Sequence[str], rename: Identifiers) -> list[str]:
    """A statement that takes checked values into local variables, in the working type."""
    if not names:
        return []
    targets = listed(map(rename, names)) if len(names) > 1 else f"({rename(names[0])},)"
    return [f"{targets} = given.take({', '.join(map(quoted, names))})"]
