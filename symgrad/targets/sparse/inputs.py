"""Which inputs each function of a module takes as sparse matrices."""

from collections.abc import Iterable, Sequence

from symgrad.calculus.record import Derivation, Extra
from symgrad.graph.leaves import name_of
from symgrad.graph.node import Node
from symgrad.graph.sparsity import Reading, SparseUse, Sparsity, input_matrices
from symgrad.graph.traverse import topological
from symgrad.targets.module.asserts import Assertion
from symgrad.targets.wrapping import keyed, quoted


class SparseInputs:
    def __init__(
        self, derivation: Derivation, extras: Sequence[Extra], assertions: Iterable[Assertion]
    ) -> None:
        self.network = network = derivation.network
        self._matrices = input_matrices(item.node for item in network.declarations)
        # What needs each of the other matrices dense: in `predict`, and in the other functions.
        self._for_outputs: dict[Node, str] = {}
        asserted: set[Node] = set()
        for item in assertions:
            asserted.update(item.variables)
            for node in Sparsity(item.conditions, self._matrices, Reading.ENTRIES).culprits:
                self._for_outputs.setdefault(node, f"the assert {item.text}")
        self._for_all = dict(self._for_outputs)
        self._note(self._for_outputs, self._matrices, network.outputs, Reading.PRODUCTS)
        values = [*network.outputs, *filter(None, [network.loss])]
        self._note(self._for_all, self._matrices, values, Reading.PRODUCTS, network.steps)
        steps = [step.computed for step in derivation.forward]
        results = [*derivation.outputs, *derivation.gradients.values()]
        self._note(self._for_all, self._matrices, results, Reading.SCALINGS, steps)

        taken = [x for x in self._matrices if x not in self._for_all or self._is_for_outputs(x)]
        whole = [x for x in taken if x not in self._for_all]
        chained = [
            Sparsity(results, whole, Reading.SCALINGS, True, steps),
            Sparsity(derivation.outputs, taken, Reading.SCALINGS, True),
        ]
        has_pairs = any(x.has_pairs for x in chained)
        self.chains = has_pairs and not any(x.culprits for x in chained)
        results += [node for extra in extras for node in extra.results.values()]
        plain = [
            Sparsity(results, whole, Reading.PRODUCTS, steps=steps),
            Sparsity(derivation.outputs, taken, Reading.PRODUCTS),
        ]
        self.is_plain = not (
            has_pairs
            or asserted.intersection(taken)
            or any(x.culprits or x.has_stacks or x.has_pairs for x in plain)
        )

    def _is_for_outputs(self, node: Node) -> bool:
        return node not in self._for_outputs and node in topological(self.network.outputs)

    @staticmethod
    def _note(
        reasons: dict[Node, str],
        matrices: Sequence[Node],
        results: Sequence[Node],
        reading: Reading,
        steps: Sequence[Node] = (),
    ) -> None:
        found = Sparsity(results, matrices, reading, steps=steps)
        for node, culprit in found.culprits.items():
            reasons.setdefault(node, f"the step {name_of(found.step_of(culprit)) or name_of(node)}")

    def use(self, outputs_only: bool) -> SparseUse:
        if outputs_only:
            inputs = tuple(filter(self._is_for_outputs, self._matrices))
        else:
            inputs = tuple(x for x in self._matrices if x not in self._for_all)
        return SparseUse(inputs, self.is_plain, self.chains)

    @property
    def reasons(self) -> str:
        """The code for a dict that tells what needs each of the other matrices dense."""
        reasons = self._for_all | self._for_outputs
        items = [
            (str(name_of(x)), quoted(f"{reasons[x]} needs it dense"))
            for x in self._matrices
            if x in reasons
        ]
        return keyed(items) if items else ""
