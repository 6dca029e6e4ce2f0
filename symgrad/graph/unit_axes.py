"""Shapes without their axes of length 1."""

from symgrad.graph.movement import Reshape, reshape
from symgrad.graph.node import Node, Shape


def long_axes(shape: Shape) -> list[int]:
    """The positions of the axes whose length is not 1."""
    return [axis for axis, size in enumerate(shape) if size != 1]


def long_sizes(shape: Shape) -> Shape:
    """The lengths of those axes."""
    return tuple(size for size in shape if size != 1)


def only_adds_unit_axes(node: Node) -> bool:
    """A reshape that leaves every axis longer than 1 as it is."""
    return isinstance(node.op, Reshape) and long_sizes(node.args[0].shape) == long_sizes(node.shape)


def unstretched(x: Node, shape: Shape) -> tuple[Node, list[int]]:
    """`x` without the axes that stretch to `shape`, and the axes of `shape` that it keeps."""
    kept = [
        axis
        for axis in range(len(shape) - x.ndim, len(shape))
        if x.shape[axis - len(shape)] == shape[axis]
    ]
    return reshape(x, [shape[axis] for axis in kept]), kept
