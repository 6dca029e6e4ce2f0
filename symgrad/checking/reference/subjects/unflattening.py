"""The reference takes flattened scores as they are written."""

from symgrad.checking.reference.arithmetic import Array
from symgrad.checking.reference.operations import Operations


class Unflattening(Operations):
    def _unflattened(self, scores: Array, labels: Array) -> tuple[Array, Array]:
        return scores, labels
