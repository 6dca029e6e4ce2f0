"""Assembles a generated module: the readable passes, the public functions and their plumbing."""

import importlib
import re
import sys
from collections.abc import Iterable, Sequence

from symgrad.calculus.record import Derivation, Extra
from symgrad.codegen.asserts import assertions, limit_line, param_limits
from symgrad.codegen.entry import Entry, declared_axes, given, unpacking
from symgrad.codegen.helpers import helpers_for
from symgrad.codegen.identifiers import Identifiers, unused
from symgrad.codegen.passes import backward_body, forward_body, init_params
from symgrad.codegen.plumbing import plumbing_for, words_in
from symgrad.codegen.program import Printed, Program
from symgrad.codegen.readable import Listing
from symgrad.codegen.spelling import spell_size
from symgrad.codegen.wrapping import docstring_lines, keyed, quoted, tupled, wrap_source
from symgrad.errors import ModelError, SymgradError
from symgrad.graph.elementwise import function_of
from symgrad.graph.leaves import name_of
from symgrad.graph.network import Network
from symgrad.graph.node import Node, show_shape
from symgrad.graph.traverse import topological
from symgrad.templating import render

TARGETS = {"numpy": "symgrad.codegen.numpy_target", "numba": "symgrad.codegen.fused.target"}
_TRAIN_OPTIONS = ("steps", "learning_rate", "optimizer", "betas", "batch_size", "seed", "callback")
_IMPORTS = {
    "functools": "import functools",
    "itertools": "import itertools",
    "Callable": "from collections.abc import Callable",
    "Iterator": "from collections.abc import Iterator",
    "Mapping": "from collections.abc import Mapping",
    "Any": "from typing import Any",
    "TypeAlias": "from typing import TypeAlias",
    "np": "import numpy as np",
    "special": "from scipy import special",
}


def module_source(
    derivation: Derivation, target: str = "numpy", extras: Sequence[Extra] = ()
) -> str:
    """The text of the standalone module."""
    network = derivation.network
    if target not in TARGETS:
        raise SymgradError(f"there is no target {target!r}; choose {' or '.join(TARGETS)}")
    _refuse_general_functions(network)
    rename = Identifiers(derivation)
    listing = Listing(derivation, rename)
    module = _Module(derivation, listing, extras)
    public = wrap_source(render("module/public.py.j2", **module.context()))
    private = wrap_source(render("module/private.py.j2", **module.context()))
    printed: Printed = importlib.import_module(TARGETS[target]).print_programs(module.programs())
    plumbing = plumbing_for(public + private)
    # A decorator must be defined before the functions that it decorates.
    early = [plumbing.pop("_by_name")] if "_by_name" in plumbing else []
    helpers = [
        wrap_source(text) for text in helpers_for("\n".join([public, private, printed.source]))
    ]
    sections = {
        "early": early,
        "public": public.strip(),
        "helpers": [text.strip() for text in helpers],
        "tuned": printed.source.strip(),
        "private": private.strip(),
        "plumbing": list(plumbing.values()),
    }
    body = render("module/body.py.j2", **sections)
    words = words_in(body)
    imports = [line for word, line in _IMPORTS.items() if word in words]
    return render(
        "module/module.py.j2",
        doc=docstring_lines(network.doc or f"The model {network.name}."),
        equations=docstring_lines(_equations(network), "    "),
        exemptions=_exemptions(body, words),
        imports=_import_groups([*imports, *printed.imports]),
        body=body,
    )


class _Module:
    """The public functions of one module, and the programs behind them."""

    def __init__(self, derivation: Derivation, listing: Listing, extras: Sequence[Extra]) -> None:
        self.derivation, self.listing, self.extras = derivation, listing, extras
        self.network = network = derivation.network
        self.rename = listing.identifiers
        self.assertions = assertions(network)
        self.entries: list[Entry] = []
        self.whole = self._entry(
            "_arguments", [*(item.node for item in network.declarations), *network.steps]
        )
        self.values = [derivation.loss] if derivation.loss else list(derivation.outputs)
        self.results: dict[str, tuple[Entry, list[Node]]] = {
            "value_and_grad": (self.whole, [*self.values, *derivation.gradients.values()])
        }
        outputs = self.whole
        if network.outputs:
            outputs = self._entry("_output_arguments", [*network.outputs, *derivation.outputs])
            self.results["predict"] = (outputs, list(derivation.outputs))
        for extra in extras:
            entry = outputs if extra.name == "jacobian" else self.whole
            self.results[extra.name] = (entry, list(extra.results.values()))
        self.is_trainable = bool(derivation.loss and network.declared("param"))
        self._context: dict[str, object] = {}

    def _entry(self, name: str, roots: Sequence[Node]) -> Entry:
        """Functions that take the same arguments share their checks."""
        entry = Entry(name, self.network, roots, self.assertions, self.rename)
        for other in self.entries:
            if other.arguments == entry.arguments:
                return other
        self.entries.append(entry)
        return entry

    def programs(self) -> list[Program]:
        return [self._program(name) for name in self.results]

    def _program(self, name: str) -> Program:
        entry, results = self.results[name]
        reserved = frozenset(self.rename.taken)
        return Program(
            f"_{name}", tuple(results), self.network, self.rename, reserved, entry.sizes.known
        )

    def _call(self, name: str) -> str:
        program = self._program(name)
        keys = [*(name_of(node) or "" for node in program.variables), *program.sizes]
        for key in keys:
            self.rename(key)
        return f"{program.name}({', '.join([*map(given, keys), 'given.dtype'])})"

    def context(self) -> dict[str, object]:
        if not self._context:
            self._context = self._public() | self._training() | self._private()
        return self._context

    def _public(self) -> dict[str, object]:
        derivation, network, names = self.derivation, self.network, self.listing.names
        values = [names[node] for node in self.values]
        gradients = {
            key: names[node] if name_of(node) and names[node] not in values else ""
            for key, node in derivation.gradients.items()
        }
        seen: set[str] = set()
        for key, identifier in gradients.items():
            if (
                not identifier
                or identifier in seen
                or identifier in map(self.rename, self.whole.arguments)
            ):
                gradients[key] = self.rename.fresh(f"d{key}")
            seen.add(gradients[key])
        outputs = self.results.get("predict", (None,))[0]
        backward, cached = backward_body(derivation, self.listing, self.whole)
        return {
            "has_params": bool(network.declared("param")),
            "is_layer": derivation.loss is None,
            "init": init_params(network, self.rename),
            "signature": self.whole.signature(),
            "forward": forward_body(derivation, self.listing, self.whole, cached),
            "backward": backward,
            "seeds": keyed((name_of(x) or "", self._seed_shape(x)) for x in derivation.seeds),
            "value": values[0] if len(values) == 1 else tupled(values),
            "results": tupled([*values, *gradients.values()]),
            "gradients": keyed(gradients.items()),
            "gradient_call": self._call("value_and_grad"),
            "predict": outputs and outputs.signature(),
            "predict_call": outputs and self._call("predict"),
            "output_count": len(network.outputs),
            "extras": {extra.name: self._extra(extra) for extra in self.extras},
        }

    def _seed_shape(self, seed: Node) -> str:
        return show_shape(seed.shape, lambda size: spell_size(size, given))

    def _extra(self, extra: Extra) -> dict[str, object]:
        entry = self.results[extra.name][0]
        keys = tupled(map(quoted, extra.results))
        call = self._call(extra.name)
        return {
            "signature": entry.signature(),
            "direction": unused("v", list(map(self.rename, entry.arguments))),
            "seeds": keyed((key, quoted(name_of(x) or "")) for key, x in extra.seeds.items()),
            "value": f"{call}[0]"
            if "" in extra.results
            else f"dict(zip({keys}, {call}, strict=True))",
            "is_keyed": "" not in extra.results,
        }

    def _training(self) -> dict[str, object]:
        if not self.is_trainable:
            return {"train": None}
        limits = param_limits(self.network)
        lines = [limit_line(limit, self.rename) for limit in limits]
        bounds = None
        if limits:
            roots = [node for limit in limits for node in (limit.subject, limit.value)]
            entry = Entry("_param_arguments", self.network, roots, (), self.rename)
            self.entries.append(entry)
            words = words_in("\n".join(lines))
            used = [n for n in [*entry.arguments, *entry.sizes.known] if self.rename(n) in words]
            bounds = {
                "signature": entry.signature(),
                "box": self.rename("<box>"),
                "lines": unpacking(list(dict.fromkeys(used)), self.rename)
                + ["dtype = given.dtype"] * ("dtype" in words)
                + lines,
            }
        fragile = [item for item in self.whole.assertions if item.is_fragile]
        return {
            "train": self.whole.signature(_TRAIN_OPTIONS),
            "bounds": bounds,
            "recheck": self.whole.requirement_lines() + self.whole.assertion_lines(fragile),
        }

    def _private(self) -> dict[str, object]:
        network, examples = self.network, self.network.examples
        lengths = {size for item in network.declarations for size in item.shape}
        can_batch = examples and not any(s.has(examples) and s != examples for s in lengths)
        return {
            "axes": [(quoted(x.name), declared_axes(x.shape)) for x in network.declarations],
            "params": tupled(quoted(item.name) for item in network.declared("param")),
            "indices": tupled(quoted(item.name) for item in network.declared("index")),
            "examples": quoted(str(examples)) if examples else '""',
            "can_batch": bool(can_batch),
            "entries": [entry.definition for entry in self.entries],
        }


def _refuse_general_functions(network: Network) -> None:
    for function in filter(None, map(function_of, topological(network.steps))):
        if function.general_order is not None:
            name = function.name
            raise ModelError(
                f"{name} is a general function, which can be derived but not computed",
                f"Give it a body, such as `def {name}(z): return tanh(z)`.",
                file=network.name,
            )


def _equations(network: Network) -> str:
    """The model's text without its docstring."""
    lines = network.text.split("\n")
    if network.doc:
        docstring = network.tree.body[0]
        if all(other.lineno > (docstring.end_lineno or 0) for other in network.tree.body[1:]):
            del lines[docstring.lineno - 1 : docstring.end_lineno]
    return "\n".join(lines).strip()


def _exemptions(body: str, words: set[str]) -> list[str]:
    """The lint rules that the model's own names would trip."""
    capital_compared = re.search(
        r"\b[A-Z]\w*(\.\w+)* (<|<=|>|>=|==|!=) [^\d-]|\d (<|>|=|!)=? ", body
    )
    return ["E741"] * bool(words & {"l", "I", "O"}) + ["SIM300"] * bool(capital_compared)


def _import_groups(lines: Iterable[str]) -> list[list[str]]:
    """The standard library's imports, then the others, merged and sorted as isort would."""
    plain: set[str] = set()
    names: dict[str, set[str]] = {}
    for line in lines:
        if line.startswith("from "):
            _, module, _, imported = line.split(maxsplit=3)
            names.setdefault(module, set()).update(imported.split(", "))
        else:
            plain.add(line)

    def order(name: str) -> tuple[bool, bool, str]:
        return not (name.isupper() and len(name) > 1), not name[0].isupper(), name.lower()

    merged = sorted(plain) + [
        f"from {module} import {', '.join(sorted(names[module], key=order))}"
        for module in sorted(names)
    ]

    def is_standard(line: str) -> bool:
        return line.split()[1].partition(".")[0] in sys.stdlib_module_names

    return [[line for line in merged if is_standard(line) == first] for first in (True, False)]
