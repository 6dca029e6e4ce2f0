"""Which inputs each function of a module takes as sparse matrices."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from symgrad.calculus.record import Derivation, Extra
from symgrad.graph.leaves import name_of
from symgrad.graph.node import Node
from symgrad.graph.sparsity import Reading, SparseUse, Sparsity, input_matrices
from symgrad.graph.traverse import topological
from symgrad.targets.module.asserts import Assertion
from symgrad.targets.wrapping import keyed, quoted


class _Work(NamedTuple):
    """What some functions return, and the steps that they keep."""

    results: Sequence[Node]
    steps: Sequence[Node] = ()

    def follow(self, inputs: Iterable[Node], reading: Reading, chains: bool = False) -> Sparsity:
        return Sparsity(self.results, inputs, reading, chains, self.steps)


class SparseInputs:
    """`predict` may take more of them than the other functions, since it computes less."""

    def __init__(
        self, derivation: Derivation, extras: Sequence[Extra], assertions: Sequence[Assertion]
    ) -> None:
        network, predicting = derivation.network, derivation.predicting
        self._arrays = [item.node for item in network.declared("input") if item.shape]
        self._matrices = input_matrices(self._arrays)
        broken = {
            node: f"the assert {item.text}"
            for item in reversed(assertions)
            for node in Sparsity(item.conditions, self._matrices, Reading.ENTRIES).culprits
        }
        steps = [step.computed for step in derivation.forward]
        values = [
            *derivation.outputs,
            *derivation.next_state.values(),
            *filter(None, [predicting.loss]),
        ]
        whole, outputs = (
            _Work([*values, *derivation.gradients.values()], steps),
            _Work(predicting.outputs),
        )
        written = _Work([*network.results, *filter(None, [predicting.network.loss])], network.steps)
        # What needs each of the other arrays dense.
        self._for_all = broken | self._obstacles(written, whole)
        self._for_outputs = broken | self._obstacles(_Work(predicting.network.outputs), outputs)
        read = topological(predicting.network.outputs)
        self._all = [x for x in self._matrices if x not in self._for_all]
        self._outputs = [x for x in self._matrices if x in read and x not in self._for_outputs]

        uses = [(whole, self._all), (outputs, self._outputs)]
        chained = [work.follow(inputs, Reading.SCALINGS, chains=True) for work, inputs in uses]
        self._chains = any(x.has_pairs for x in chained) and not any(x.culprits for x in chained)
        uses += [(_Work([*extra.results.values()]), self._all) for extra in extras]
        plain = [work.follow(inputs, Reading.PRODUCTS) for work, inputs in uses]
        asserted = {node for item in assertions for node in item.variables}
        self._is_plain = asserted.isdisjoint(self._all + self._outputs) and not any(
            x.culprits or x.has_stacks or x.has_pairs for x in plain
        )

    def _obstacles(self, written: _Work, computed: _Work) -> dict[Node, str]:
        in_text = written.follow(self._arrays, Reading.PRODUCTS).obstacles()
        in_code = computed.follow(self._matrices, Reading.SCALINGS).obstacles()
        return {
            node: f"unless {name_of(node)} is declared sparse, the stable form of {step}"
            for node, step in in_code.items()
        } | in_text

    def use(self, outputs_only: bool) -> SparseUse:
        inputs = self._outputs if outputs_only else self._all
        return SparseUse(tuple(inputs), self._is_plain, self._chains)

    @property
    def reasons(self) -> str:
        """The code for the runtime's `_DENSE`; "" if it is empty."""
        reasons = self._for_all | self._for_outputs
        refused = (x for x in self._arrays if x in reasons)
        items = [(str(name_of(x)), quoted(f"{reasons[x]} needs it dense")) for x in refused]
        return keyed(items) if items else ""
