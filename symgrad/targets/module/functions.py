"""The functions of a generated module: what the templates say of each, and the programs behind."""

from collections.abc import Sequence

from symgrad.calculus.record import Derivation, Extra
from symgrad.graph.leaves import name_of
from symgrad.graph.node import Node, show_shape
from symgrad.targets.identifiers import unused
from symgrad.targets.module.asserts import assertions, limit_line, param_limits
from symgrad.targets.module.bodies import backward_body, forward_body, init_params
from symgrad.targets.module.entry import Entry, declared_axes, given, unpacking
from symgrad.targets.module.readable import Listing
from symgrad.targets.plumbing import words_in
from symgrad.targets.program import Program
from symgrad.targets.spelling import spell_size
from symgrad.targets.wrapping import keyed, listed, quoted, tupled

_TRAIN_OPTIONS = ("steps", "learning_rate", "optimizer", "betas", "batch_size", "seed", "callback")


class Functions:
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
        # Seeds get their identifiers before a target chooses its own.
        for seed in (seed for extra in extras for seed in extra.seeds.values()):
            self.rename(name_of(seed) or "")
        self.is_trainable = bool(derivation.loss and network.declared("param"))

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

    def _call(self, name: str, *more: str) -> str:
        program = self._program(name)
        keys = [*(name_of(node) or "" for node in program.variables), *program.sizes]
        return f"{program.name}({', '.join([*map(given, keys), 'given.dtype', *more])})"

    def context(self) -> dict[str, object]:
        return self._public() | self._training() | self._private()

    def _public(self) -> dict[str, object]:
        derivation, network, names = self.derivation, self.network, self.listing.names
        values = [names[node] for node in self.values]
        # Each gradient is unpacked into its step's name, if it has one to itself.
        gradients: dict[str, str] = {}
        taken = {*values, *map(self.rename, self.whole.arguments)}
        for key, node in derivation.gradients.items():
            is_free = name_of(node) and names[node] not in taken
            gradients[key] = names[node] if is_free else self.rename.fresh(f"d{key}")
            taken.add(gradients[key])
        outputs = self.results.get("predict", (None,))[0]
        backward, cached = backward_body(derivation, self.listing, self.whole)
        return {
            "has_params": bool(network.declared("param")),
            "is_layer": derivation.loss is None,
            "init": init_params(network, self.rename),
            "signature": self.whole.signature(),
            "both": self.whole.signature([] if derivation.loss else ["dout"]),
            "forward": forward_body(self.listing, self.whole, cached),
            "backward": backward,
            "seeds": keyed((name_of(x) or "", self._seed_shape(x)) for x in derivation.seeds),
            "value": values[0] if len(values) == 1 else tupled(values),
            "results": listed([*values, *gradients.values()]),
            "gradients": keyed(gradients.items()),
            "gradient_call": self._call("value_and_grad", "*sweep"),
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
