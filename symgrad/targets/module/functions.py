"""The functions of a generated module: what the templates say of each, and the programs behind."""

from collections.abc import Iterable, Sequence

from symgrad.calculus.record import Derivation, Extra
from symgrad.calculus.sparse_jacobian import SparseJacobian
from symgrad.graph.leaves import name_of
from symgrad.graph.nesting import without_idle_carries
from symgrad.graph.network import Declaration, Network
from symgrad.graph.node import Node
from symgrad.targets.identifiers import unused
from symgrad.targets.module.asserts import assertions
from symgrad.targets.module.bodies import Passes, backward_body, forward_body, taken, upstream
from symgrad.targets.module.entry import Entry, declared_axes, output_roots, whole_roots
from symgrad.targets.module.fitting import Constraints, sparse_jacobian
from symgrad.targets.module.readable import Listing
from symgrad.targets.module.starts import init_params
from symgrad.targets.module.state import InitState, next_state
from symgrad.targets.module.training import Training
from symgrad.targets.program import Program
from symgrad.targets.sparse.inputs import SparseInputs
from symgrad.targets.sparse.tables import Tables
from symgrad.targets.wrapping import keyed, listed, names_in, quoted, tupled


class Functions:
    """The public functions of one module, and the programs behind them."""

    def __init__(self, derivation: Derivation, listing: Listing, extras: Sequence[Extra]) -> None:
        self.sparse_jacobian = next((x for x in extras if isinstance(x, SparseJacobian)), None)
        extras = [extra for extra in extras if extra is not self.sparse_jacobian]
        self.derivation, self.listing, self.extras = derivation, listing, extras
        self.network = network = derivation.network
        self.rename = listing.identifiers
        self.assertions = assertions(network)
        self.sparse = SparseInputs(derivation, extras, self.assertions)
        self.constraints = Constraints(network, self.assertions, self.rename)
        self.entries: list[Entry] = []
        self.whole = self._entry("_arguments", network, whole_roots(network))
        self.whole.is_inline = False
        self.values = [derivation.loss] if derivation.loss else list(derivation.outputs)
        # Each program's way in, its seeds and its results.
        self._programs: dict[str, tuple[Entry, Sequence[Node], Sequence[Node]]] = {}
        results = [*self.values, *derivation.gradients.values(), *derivation.next_state.values()]
        self._programs["value_and_grad"] = (self.whole, derivation.seeds, results)
        if derivation.loss:
            self._programs["loss"] = (self.whole, (), self.values)
        self.outputs = self.validation = None
        predicting = derivation.predicting
        if predicting.outputs:
            roots = output_roots(predicting)
            self.outputs = self._entry("_output_arguments", predicting.network, roots)
            self._programs["predict"] = (self.outputs, (), predicting.outputs)
        if derivation.evaluation and derivation.loss and predicting.loss:
            roots = [*(item.node for item in network.declarations), predicting.loss]
            self.validation = self._entry("_validation_arguments", predicting.network, roots)
            self._programs["validation_loss"] = (self.validation, (), [predicting.loss])
        self.init_state = InitState(network, self.rename) if self.whole.states else None
        self.entries += [self.init_state.entry] if self.init_state else []
        for extra in extras:
            entry = self.outputs if extra.name == "jacobian" and self.outputs else self.whole
            self._programs[extra.name] = (entry, [*extra.seeds.values()], [*extra.results.values()])
            # Seeds get their identifiers before a target chooses its own.
            for seed in extra.seeds.values():
                self.rename(name_of(seed) or "")
        if self.outputs and self.sparse_jacobian and self.sparse_jacobian.parts:
            self._programs["sparse_jacobian"] = (self.outputs, (), self.sparse_jacobian.parts)
        self.training = (
            Training(self.whole, extras) if derivation.loss and self.whole.params else None
        )
        self.tables = Tables(network, self.rename)
        if self.training:
            self.whole.checks = self.training.entry_checks
            self.entries += filter(None, [self.training.bounds_entry])

    def _entry(self, name: str, network: Network, roots: Sequence[Node]) -> Entry:
        """Functions that take the same arguments share their checks."""
        asserted = self.assertions if network is self.network else assertions(network)
        entry = Entry(name, network, roots, asserted, self.rename)
        entry.sparse = self.sparse.use(outputs_only=name == "_output_arguments")
        for other in self.entries:
            is_alike = other.network is network or other.checks == entry.checks
            is_alike &= (other.items, other.sparse) == (entry.items, entry.sparse)
            if other.arguments == entry.arguments and is_alike:
                return other
        self.entries.append(entry)
        return entry

    def programs(self) -> list[Program]:
        programs = [
            Program(
                f"_{name}",
                tuple(without_idle_carries(results)),
                self.network,
                self.rename,
                self.rename.lasting,
                entry.sizes.known,
                (*seeds, *(item.node for item in entry.items)),
                entry.sparse,
            )
            for name, (entry, seeds, results) in self._programs.items()
        ]
        return programs + self.tables.programs(programs[0])

    def context(self) -> dict[str, object]:
        return (
            self._public() | self._private() | {"train": self.training and self.training.context()}
        )

    def _public(self) -> dict[str, object]:
        derivation, network, names = self.derivation, self.network, self.listing.names
        values = [names[node] for node in self.values]
        # Each gradient is unpacked into its step's name, if it has one to itself.
        gradients: dict[str, str] = {}
        in_use = {*values, *map(self.rename, self.whole.arguments)}
        for key, node in derivation.gradients.items():
            is_free = name_of(node) and names[node] not in in_use
            gradients[key] = names[node] if is_free else self.rename.fresh(f"d{key}")
            in_use.add(gradients[key])
        states = {key: self.rename.fresh(f"next_{key}") for key in derivation.next_state}
        passes = Passes(self.listing)
        return {
            "has_params": bool(network.declared("param")),
            "is_layer": derivation.loss is None,
            "is_scaled": any(step.scale != 1 for step in derivation.backward),
            "init": init_params(network, self.rename, self.assertions, self.constraints.search),
            "constraints": self.training and self.constraints.public(),
            "margins": self.constraints.definitions(),
            "sparse_jacobian": sparse_jacobian(self.sparse_jacobian, self.outputs),
            "signature": self.whole.signature(),
            "both": self.whole.signature([] if derivation.loss else ["dout"]),
            "forward": forward_body(passes, self.whole),
            "backward": backward_body(derivation, passes, self.whole),
            "upstream": f", *{upstream(derivation)}" if derivation.seeds else "",
            "value": values[0] if len(values) == 1 else tupled(values),
            "result": unused("result", in_use),
            "results": listed([*values, *gradients.values(), *states.values()]),
            "next_state": next_state(network, states, "given[{}]"),
            "init_state": self.init_state and self._init_state(self.init_state),
            "validation": self.validation and self._validation(self.validation),
            "gradients": keyed(gradients.items()),
            "predict": self.outputs and self.outputs.signature(),
            "output_count": len(derivation.predicting.outputs),
            "extras": {extra.name: self._extra(extra) for extra in self.extras},
        }

    def _init_state(self, init: InitState) -> dict[str, object]:
        signature = init.entry.signature(init.options)
        lines = [*taken(names_in("\n".join(init.lines)), init.entry), *init.lines]
        return {"signature": signature, "has_draws": init.has_draws, "lines": lines}

    def _validation(self, entry: Entry) -> dict[str, object]:
        option = unused("training", list(map(self.rename, self.whole.arguments)))
        return {"option": option, "check": entry.signature().check}

    def _extra(self, extra: Extra) -> dict[str, object]:
        entry = self._programs[extra.name][0]
        return {
            "signature": entry.signature(),
            "direction": unused("v", list(map(self.rename, entry.arguments))),
            "seeds": self._keys(extra.seeds),
            "names": "" if "" in extra.results else self._keys(extra.results),
        }

    def _keys(self, names: Iterable[str]) -> str:
        keys = tupled(map(quoted, names))
        return "_PARAMS" if keys == _names(self.whole.params) else keys

    def _private(self) -> dict[str, object]:
        network, whole = self.network, self.whole
        arrays = [item for item in network.declared("input") if item.shape]
        scalars = [item for item in whole.items if not item.shape]
        deciding = _names(arrays or network.declared("input", "const"))
        return {
            "axes": keyed((item.name, declared_axes(item.shape)) for item in whole.items),
            "params": _names(whole.params),
            "tables": self.tables.code,
            "dense": self.sparse.reasons,
            "state": _names(whole.states),
            "implicit": listed(
                quoted(x.name if x else "") for x in (whole.seed, whole.example_ids)
            ),
            "carries": bool(whole.states or whole.seed),
            "scalars": scalars and _names(scalars),
            "indices": _names(network.declared("index") + network.implicit),
            "deciding": "_PARAMS" if whole.params else deciding,
            "examples": quoted(str(network.examples or "")),
            "gradient_names": self._keys(self.derivation.gradients),
            "entries": [entry.definition for entry in self.entries if not entry.is_inline],
        }


def _names(items: Iterable[Declaration]) -> str:
    return tupled(quoted(item.name) for item in items)
