"""Which inputs can be sparse matrices, and what a graph then asks of them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.contraction import Contract
from symgrad.graph.leaves import Step, Variable, name_of
from symgrad.graph.movement import Transpose
from symgrad.graph.node import Kind, LostAxis, Node, Op, Shape, SizeSpeller
from symgrad.graph.reduction import Sum
from symgrad.graph.traverse import topological, users
from symgrad.graph.unit_axes import long_axes


class Reading(IntEnum):
    """What may read a sparse matrix. Each allows the earlier ones too."""

    # Names, transposes and matrix products: all that a model's own steps may do.
    PRODUCTS = 0
    # Sums, and element-wise steps that keep the zeros, as derivatives need them.
    SCALINGS = 1
    # Any element-wise step on the one matrix, whose zeros then all become one other value.
    ENTRIES = 2


@dataclass(frozen=True)
class Unplaced(Op):
    """An operation whose result may be sparse, and so cannot be written into an array."""

    op: Op

    def shape(self, args: Sequence[Node]) -> Shape:
        return self.op.shape(args)

    def kind(self, args: Sequence[Node]) -> Kind:
        return self.op.kind(args)

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return self.op.code(node, args, size)

    def result_axis(self, node: Node, index: int, axis: int) -> int | LostAxis:
        return self.op.result_axis(node, index, axis)


@dataclass(frozen=True)
class SparseUse:
    """How a function takes sparse matrices."""

    inputs: tuple[Node, ...] = ()
    # Whether the module only multiplies them by dense vectors and matrices.
    is_plain: bool = True
    # Whether a product of two stays a pair of factors.
    chains: bool = False

    def covers(self, node: Node) -> bool:
        """Whether a value of the tuned NumPy code may be sparse."""
        node = node.args[0] if isinstance(node.op, Transpose) else node
        return node in self.inputs or isinstance(node.op, Unplaced)

    def passed(self, arguments: Mapping[str, str]) -> dict[str, str]:
        """The code for what a function passes on, given that for each argument by its name."""
        kind = "" if self.is_plain else ", _SparseFactor" if self.chains else ", _SparseArray"
        names = [str(name_of(node)) for node in self.inputs]
        return {**arguments, **{x: f'_matrix("{x}", {arguments[x]}{kind})' for x in names}}


def input_matrices(nodes: Iterable[Node]) -> list[Node]:
    return [
        node
        for node in nodes
        if isinstance(node.op, Variable) and node.op.role == "input"
        if node.ndim == len(long_axes(node.shape)) == 2
    ]


def is_matrix_product(node: Node) -> bool:
    return isinstance(node.op, Contract) and len(node.op.summed) == 1 and not node.op.shared


def behind_views(node: Node, axis: int = 0) -> tuple[Node, int]:
    """The node behind any names and transposes, and where `axis` lies in it."""
    while isinstance(node.op, Step | Transpose):
        node, axis = node.args[0], node.op.order[axis] if isinstance(node.op, Transpose) else axis
    return node, axis


class Sparsity:
    """Follows the `inputs` through a graph whose `results` must be dense.

    If `chains`, a product of two sparse matrices stays a pair of factors. Otherwise it is dense.
    """

    def __init__(
        self,
        results: Sequence[Node],
        inputs: Iterable[Node],
        reading: Reading,
        chains: bool = False,
        steps: Sequence[Node] = (),
        sums: tuple[type, ...] = (),
    ) -> None:
        """`steps` are computed too, and may be sparse. `sums` are a target's own kinds of sum."""
        self.order = topological([*steps, *results])
        self._reading, self._chains, self._sums = reading, chains, (Sum, *sums)
        # For each node that may be sparse, the inputs that make it so.
        self.sources: dict[Node, tuple[Node, ...]] = {node: (node,) for node in inputs}
        # For each input that has to be dense, the first node that needs it so.
        self.culprits: dict[Node, Node] = {}
        # Those of the sparse nodes that have a value other than 0 between their entries.
        self._filled: set[Node] = set()
        self._chained: set[Node] = set()
        for node in self.order:
            if sparse := [arg for arg in node.args if arg in self.sources]:
                self._follow(node, sparse)
        for node in results if reading < Reading.ENTRIES else ():
            self._blame(node, [node] * (node in self.sources))

    @property
    def has_pairs(self) -> bool:
        """Whether two sparse matrices can meet in a product."""
        return any(self._is_pair(node) for node in self.order)

    @property
    def has_stacks(self) -> bool:
        """Whether one meets more than a matrix, as in all the turns of a loop at once."""
        readers = (x for x in self.order if not self.sources.keys().isdisjoint(x.args))
        return any(node.turns or node.ndim > 2 for node in readers)

    def obstacles(self) -> dict[Node, str]:
        """For each input that has to be dense, the words for the step that needs it so."""
        found, readers = {}, users(self.order) if self.culprits else {}
        for node, culprit in self.culprits.items():
            while not isinstance(culprit.op, Step) and readers[culprit]:
                culprit = readers[culprit][0]
            found[node] = f"the step {name_of(culprit) or name_of(node)}"
        return found

    def _is_pair(self, node: Node) -> bool:
        return is_matrix_product(node) and all(arg in self.sources for arg in node.args)

    def _follow(self, node: Node, sparse: list[Node]) -> None:
        is_filled = not self._filled.isdisjoint(sparse)
        is_chained = not self._chained.isdisjoint(sparse)
        may_scale = self._reading >= Reading.SCALINGS and not (is_filled or is_chained)
        # A plain sum is a product with ones.
        is_product = is_matrix_product(node) or (is_chained and isinstance(node.op, Sum))
        if self._chains and self._is_pair(node):
            is_chained = True
        elif (is_product and not is_filled) or (may_scale and self._is_sum(node)):
            return
        elif isinstance(node.op, Step | Transpose) or (may_scale and _keeps_zeros(node, sparse)):
            pass
        elif self._reading == Reading.ENTRIES and self._is_of_one_matrix(node):
            is_filled = True
        else:
            self._blame(node, sparse)
            return
        if node.turns and not isinstance(node.op, Step | Transpose):
            # A loop saves what its turns compute, in one dense array.
            self._blame(node, sparse)
        self.sources[node] = tuple(dict.fromkeys(x for arg in sparse for x in self.sources[arg]))
        self._filled.update([node] * is_filled)
        self._chained.update([node] * is_chained)

    def _is_sum(self, node: Node) -> bool:
        """Of a matrix along its axes, or of two matrices' products along one."""
        if isinstance(node.op, Contract):
            return set(node.op.left) == set(node.op.right) and node.ndim == 1
        return isinstance(node.op, self._sums)

    def _is_of_one_matrix(self, node: Node) -> bool:
        function = ew.function_of(node)
        origins = {self.sources.get(arg, ()) for arg in node.args if arg.shape}
        return bool(function and function.ufunc) and [len(x) for x in origins] == [1]

    def _blame(self, node: Node, sparse: Iterable[Node]) -> None:
        for source in (x for arg in sparse for x in self.sources[arg]):
            self.culprits.setdefault(source, node)


def _keeps_zeros(node: Node, sparse: Collection[Node]) -> bool:
    function, (first, *others) = ew.function_of(node), node.args
    if function is None or any(arg.shape != node.shape for arg in sparse):
        return False
    if function.family == "select":
        is_mask = len(others) == 1 or ew.static_value(others[1]) == 0
        return is_mask and list(sparse) == others[:1]
    if function is ew.power:
        exponent = ew.static_value(others[0])
        return bool(exponent is not None and exponent.is_positive)
    if function is ew.div:
        return list(sparse) == [first] and not others[0].shape
    return function in (ew.mul, ew.neg, fn.absolute, fn.sqrt)
