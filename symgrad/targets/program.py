"""What a target is asked to print, and what it hands back."""

from collections.abc import Callable, Container
from dataclasses import dataclass, field
from functools import cached_property

from symgrad.graph.leaves import Variable, name_of
from symgrad.graph.network import Network
from symgrad.graph.node import Node
from symgrad.graph.sparsity import SparseUse
from symgrad.graph.traverse import topological
from symgrad.optimize.graph import Graph
from symgrad.optimize.passes import optimize


@dataclass(frozen=True)
class Program:
    """A private function `name(*variables, *sizes, dtype)` that returns its results as a tuple.

    Its caller has checked the arguments and silenced floating-point warnings. Every array comes in
    its declared shape, in any layout; a scalar is a NumPy scalar or has no axes. Params, consts and
    seeds have the working type `dtype` (`np.float32` or `np.float64`); indices are `np.intp`.
    Inputs that hold the examples' axis keep the type that the user passed, and so do large indices
    on it, so that a block of them can be converted at a time. No argument may be modified. Each
    result is fresh memory of its node's shape, a scalar one a NumPy scalar.
    """

    name: str
    results: tuple[Node, ...]
    network: Network
    # The identifier for each of the model's names, and for each seed's.
    rename: Callable[[str], str]
    # Identifiers in use in the module, which the function's own must avoid.
    reserved: frozenset[str]
    # The sizes that it is passed: those that its caller can know.
    sizes: tuple[str, ...]
    # The variables that it is passed, needed or not. By default, just those that it needs.
    passed: tuple[Node, ...] = ()
    # The inputs that may come as the runtime's `_Sparse`, which only NumPy's route can read.
    sparse: SparseUse = field(default_factory=SparseUse)

    def are_dense(self, nodes: Container[Node] | None = None) -> str:
        """The code to test this of its inputs, or of those among `nodes`; "" if they must be."""
        inputs = [x for x in self.sparse.inputs if nodes is None or x in nodes]
        names = (self.rename(str(name_of(node))) for node in inputs)
        return " and ".join(f"isinstance({name}, np.ndarray)" for name in names)

    @cached_property
    def optimized(self) -> Graph:
        return optimize(Graph(self.results, {}, self.network.examples))

    @cached_property
    def variables(self) -> tuple[Node, ...]:
        if self.passed:
            return self.passed
        used = [node for node in topological(self.results) if is_argument(node)]
        declared = [item.node for item in self.network.declarations]
        return tuple(node for node in dict.fromkeys(declared + used) if node in used)


def is_argument(node: Node) -> bool:
    return isinstance(node.op, Variable) and not node.turns


@dataclass(frozen=True)
class Printed:
    """Programs as source. The module adds the fixed code and the imports that the text uses.

    The fixed code comes later in the file, so the text may use it only inside functions.
    """

    source: str
    imports: tuple[str, ...] = ()
    # The packages under `symgrad/runtime/` that the text draws on.
    runtime: tuple[str, ...] = ()
    # Their public names, which the module holds whether or not the text uses them.
    settings: tuple[str, ...] = ()
    # The class of the runtime that `train` and `objective` work on: `_Objective`, or a subclass.
    objective: str = "_Objective"
    # Whether `value_and_grad` may try the runtime's `_shortcuts` before it checks its arguments.
    has_shortcuts: bool = False
