"""Names the places of a kernel's values, and declares those that need memory."""

from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager

from symgrad.graph.loops import Stacked
from symgrad.graph.node import Node
from symgrad.targets.numba.arrangement import Arrangement
from symgrad.targets.numba.loops import (
    SWEPT,
    TRUE,
    ZERO,
    Access,
    Array,
    Assign,
    Counter,
    Expression,
    Line,
    Name,
    Statement,
    Subscript,
    affine,
    call,
)
from symgrad.targets.numba.naming import Names
from symgrad.targets.numba.storage import placed


class Places:
    """`operands` are the arrays that the kernel reads from its caller, and `locals` its own.

    A scalar that a kernel hands back lies in an array of one entry: those nodes are `boxed`.
    """

    def __init__(self, kernel: Arrangement, names: Names, boxed: Set[Node]) -> None:
        self.kernel, self.names, self.boxed = kernel, names, boxed
        self.homes = kernel.storage.homes
        statements = [x for _, x in placed(kernel.prologue + kernel.sweep + kernel.epilogue)]
        outputs = {x.target.array.node for x in statements if x.target.array.is_argument}
        reads = (access.array for statement in statements for access in statement.reads)
        read = dict.fromkeys(array.node for array in reads if array not in self.homes)
        self.operands = [node for node in read if node not in outputs]
        self.locals = self._local_names({*read, *outputs})
        # The variables that hold entries of integer arguments, for the loops within.
        self._labels: dict[Expression, Name] = {}

    def _local_names(self, arguments: Set[Node]) -> dict[Array, str]:
        """The kernel's own copy of a value has the value's name, unless that is taken."""
        found: dict[Array, str] = {}
        taken = set(arguments)
        for array in self.homes:
            name = self.names(array.node)
            if array.is_precise:
                found[array] = self.names.unique(f"{name}_so_far", array)
                continue
            if array.node in taken:
                suffix = "again" if array.repeat else "value" if array.lanes is None else "tile"
                name = self.names.unique(f"{name}_{suffix}", array)
            found[array] = name
            taken.add(array.node)
        return found

    def declarations(self) -> Iterator[Assign]:
        kernel = self.kernel
        for array, *heirs in [*kernel.storage.shared, *([array] for array in kernel.sums)]:
            name, shape = Name(self.locals[array]), map(affine, self.homes[array].shape)
            options = {"is_precise": TRUE} if array.is_precise else {}
            yield Assign(name, call(self._array_type(array), *shape, **options))
            yield from (Assign(Name(self.locals[heir]), name) for heir in heirs)

    def _array_type(self, array: Array) -> str:
        kernel, node = self.kernel, array.node
        if array in kernel.sums:
            return kernel.sum_type(array)
        if array in kernel.streams:
            return "_Stream"
        if array in kernel.kept:
            return "_Kept"
        if array.lanes is not None:
            is_long = any(map(kernel.axis.is_duration, self.homes[array].shape))
            is_image = kernel.axis.has_images and len(self.homes[array].shape) > 1
            return (
                "_Series" if is_long else "_Image" if is_image and not array.is_precise else "_Tile"
            )
        is_in_turn = array.is_precise or (node.turns and not isinstance(node.op, Stacked))
        return "_Registers" if is_in_turn and kernel.axis.fixed is not None else "_scratch"

    @contextmanager
    def labels_before(self, statements: Sequence[Statement], depth: int) -> Iterator[list[Line]]:
        """Gives the lines that stand before a loop. Meanwhile, its statements read their names."""
        outer = dict(self._labels)
        yield list(self._steady_labels(statements, depth))
        self._labels = outer

    def _steady_labels(self, statements: Sequence[Statement], depth: int) -> Iterator[Line]:
        """Each lane's label is fetched by itself, so that comes before loops that share it."""
        for access in (x for statement in statements for x in statement.reads):
            parts, node = list(access.walk())[1:], access.array.node
            if node.kind == "float" or access.array in self.homes or SWEPT not in parts:
                continue
            is_inner = (isinstance(x, Counter) and x.depth >= depth for x in parts)
            if any(is_inner) or any(isinstance(x, Access) for x in parts):
                continue
            if isinstance(entry := self.resolved(access), Subscript):
                name = Name(self.names.unique(f"{self.names(node)}_entry", entry))
                self._labels[entry] = name
                yield Assign(name, entry)

    def resolved(self, expression: Expression) -> Expression:
        return expression.mapped(lambda x: self._place(x) if isinstance(x, Access) else x)

    def _place(self, access: Access) -> Expression:
        array, node = access.array, access.array.node
        if home := self.homes.get(array):
            name, index = self.locals[array], tuple(access.index[axis] for axis in home.axes)
        else:
            name, index = self.names(node), (ZERO,) if node in self.boxed else access.index
        if not index and array not in self.kernel.sums:
            return Name(name)
        entry = Subscript(f"_Padded({name})" if access.is_padded else name, index)
        return self._labels.get(entry, entry)
