"""Curvature, Jacobians and per-example gradients: the same sweep, run on the gradient's graph."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce

import sympy

from symgrad.calculus.batching.products import (
    Batch,
    Dummy,
    Product,
    Products,
    Value,
    product_of,
    relabelled,
)
from symgrad.calculus.batching.propagate import NotLinear, Propagation
from symgrad.calculus.batching.units import Units, directions
from symgrad.calculus.curvature import gradients_for_curvature
from symgrad.calculus.forwards import change_of_output
from symgrad.calculus.record import Derivation, Extra
from symgrad.calculus.reverse import Sweep
from symgrad.calculus.sparse_jacobian import SparseJacobian, sparse_jacobian
from symgrad.errors import SymgradError
from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.leaves import Constant, as_node, name_of, variable
from symgrad.graph.loops import Recurrence
from symgrad.graph.movement import broadcast, concatenate, reshape, transpose
from symgrad.graph.nesting import has_loops, without_idle_carries
from symgrad.graph.network import Network
from symgrad.graph.node import LostAxis, Node, Size, count
from symgrad.graph.reduction import Mean
from symgrad.graph.separation import Separation, separate
from symgrad.graph.traverse import rewrite, topological


def extras(derivation: Derivation, option: str) -> tuple[Extra, ...]:
    """The functions that one of OPTIONS stands for."""
    if derivation.loss is None and not option.endswith("jacobian"):
        raise SymgradError(
            f"{option} needs a loss, and this model is a layer. "
            "Mark a scalar step, as in `J: loss = ...`."
        )
    if not _unknowns(derivation.network):
        raise SymgradError(f"{option} needs a parameter or an input to differentiate by")
    return tuple(map(_without_idle_carries, OPTIONS[option](derivation)))


def _without_idle_carries(extra: Extra) -> Extra:
    results = without_idle_carries(list(extra.results.values()))
    return replace(extra, results=dict(zip(extra.results, results, strict=True)))


def _unknowns(network: Network) -> dict[str, Node]:
    return {item.name: item.node for item in network.declared("param") or network.declared("input")}


def _seed(network: Network, name: str, like: Node) -> Node:
    while name in network.names:
        name = "v" + name
    return variable(name, "seed", like.shape)


def _pullback(derivation: Derivation, seeds: Sequence[tuple[Node, Node]]) -> dict[str, Node]:
    """The gradient of the sum of the products root · seed."""
    network, unknowns = derivation.network, _unknowns(derivation.network)
    names = [step.computed for step in derivation.forward]
    sweep = Sweep(network, [root for root, _ in seeds], unknowns.values(), names)
    return sweep.gradients(seeds, unknowns)


def _hvp(derivation: Derivation) -> tuple[Extra]:
    network = derivation.network
    seeds = {name: _seed(network, f"v_{name}", node) for name, node in _unknowns(network).items()}
    gradients = gradients_for_curvature(derivation, _unknowns(network))
    pairs = [(gradients[name], seed) for name, seed in seeds.items()]
    return (Extra("hvp", seeds, _pullback(derivation, pairs)),)


def _hessian_rows(
    derivation: Derivation, units: Units, gradient: Node, columns: Sequence[str]
) -> dict[str, Value]:
    """The Hessian times every unit direction of one parameter."""
    seed = _seed(derivation.network, "direction", gradient)
    linear = _pullback(derivation, [(gradient, seed)])
    values = Propagation(units.products, derivation.network.examples).run(
        [linear[column] for column in columns], {seed: units.value}
    )
    return {column: values.get(linear[column], []) for column in columns}


def _hessian(derivation: Derivation) -> tuple[Extra]:
    unknowns, products = _unknowns(derivation.network), Products(derivation.network.nominal)
    names, gradients = list(unknowns), gradients_for_curvature(derivation, unknowns)
    blocks: dict[tuple[str, str], Node] = {}
    for position, row in enumerate(names):
        units = Units(products, unknowns[row].shape, by_rows=has_loops([gradients[row]]))
        values = _hessian_rows(derivation, units, gradients[row], names[position:])
        for column, value in values.items():
            shapes = unknowns[row].shape, unknowns[column].shape
            block = reshape(units.all_pairs(value, shapes[1]), [count(shape) for shape in shapes])
            blocks[column, row], blocks[row, column] = transpose(block), block
    matrix = concatenate(
        [concatenate([blocks[row, column] for column in names], 1) for row in names], 0
    )
    return (Extra("hessian", {}, {"": matrix}),)


def _hessian_diag(derivation: Derivation) -> tuple[Extra]:
    products, results = Products(derivation.network.nominal), {}
    unknowns = _unknowns(derivation.network)
    gradients = gradients_for_curvature(derivation, unknowns)
    for name, node in unknowns.items():
        units = Units(products, node.shape, by_rows=has_loops([gradients[name]]))
        values = _hessian_rows(derivation, units, gradients[name], [name])
        results[name] = units.diagonal(values[name])
    return (Extra("hessian_diag", {}, results),)


def _jacobian(derivation: Derivation) -> tuple[Extra]:
    derivation = derivation.predicting
    if not derivation.outputs:
        raise SymgradError("jacobian needs an output. Mark one, as in `y_hat: output = ...`.")
    return (
        Extra(
            "jacobian",
            {},
            {
                "": concatenate(
                    [_jacobian_of(derivation, output) for output in derivation.outputs], 0
                )
            },
        ),
    )


def _sparse_jacobian(derivation: Derivation) -> tuple[Extra]:
    predicting = derivation.predicting
    if predicting.outputs and (found := sparse_jacobian(predicting, _unknowns(predicting.network))):
        return (found,)
    return (SparseJacobian("sparse_jacobian", {}, {}, [_jacobian(derivation)[0].results[""]]),)


def _jacobian_of(derivation: Derivation, output: Node) -> Node:
    network, unknowns = derivation.network, _unknowns(derivation.network)
    products, examples = Products(network.nominal), network.examples
    seed = _seed(network, "direction", output)
    linear = _pullback(derivation, [(output, seed)])
    if _grows_faster(output, unknowns.values()):
        columns = [_columns(derivation, products, linear[name], seed) for name in unknowns]
        return concatenate(columns, 1)
    axis: int | None = None
    unsummed: Sequence[Node] = ()
    if examples and network.declared("param") and examples in output.shape:
        # Where examples do not mix, one pass that leaves them unsummed gives all their rows.
        forward, backward = separate([output], examples), separate(linear.values(), examples)
        if not (forward.coupling or forward.feedback or backward.coupling or backward.feedback):
            axis, unsummed = forward.axis[output], _sums_over(linear.values(), examples)
    batches, units = directions(output.shape, skip=axis)
    each = None if axis is None else batches[axis]
    values = Propagation(products, examples, unsummed, each).run(linear.values(), {seed: units})
    # Built transposed, so that each parameter's entries are written side by side.
    rows = []
    for name, node in unknowns.items():
        block = products.total(
            values.get(linear[name], []), [*range(node.ndim), *batches], node.shape + output.shape
        )
        rows.append(reshape(block, [count(node.shape), count(output.shape)]))
    return transpose(concatenate(rows, 0))


def _grows_faster(output: Node, unknowns: Iterable[Node]) -> bool:
    """Whether the Jacobian gains rows faster than columns as the loops get longer."""
    loops = (node.op for node in topological([output]) if isinstance(node.op, Recurrence))
    lengths = {size for loop in loops for size in loop.turn.length.free_symbols}

    def degree(shape: Sequence[Size]) -> int:
        return sum(not lengths.isdisjoint(size.free_symbols) for size in shape)

    return degree(output.shape) > max(degree(node.shape) for node in unknowns)


def _columns(derivation: Derivation, products: Products, gradient: Node, seed: Node) -> Node:
    """One parameter's columns of the Jacobian, from a loop that runs forwards."""
    network = derivation.network
    nudge = _seed(network, "nudge", gradient)
    change = change_of_output(network, gradient, seed, nudge)
    units = Units(products, nudge.shape, by_rows=True)
    values = Propagation(products, network.examples).run([change], {nudge: units.value})
    block = units.all_pairs(values.get(change, []), seed.shape)
    return transpose(reshape(block, [count(nudge.shape), count(seed.shape)]))


def _sums_over(roots: Iterable[Node], examples: sympy.Symbol) -> list[Node]:
    """The nodes that add up one term per example, in loops too."""

    def is_summed(node: Node, index: int, axis: int) -> bool:
        is_mean = isinstance(node.op, Mean) and axis in node.op.axes
        return is_mean or node.op.result_axis(node, index, axis) is LostAxis.SUMMED

    return [
        node
        for node in topological(roots)
        if examples not in node.shape
        and any(
            is_summed(node, index, arg.shape.index(examples))
            for index, arg in enumerate(node.args)
            if examples in arg.shape
        )
    ]


def _per_example(derivation: Derivation) -> tuple[Extra, Extra]:
    network, products = derivation.network, Products(derivation.network.nominal)
    examples = _separable_examples(derivation, products)
    each, unknowns = Batch("example", examples), _unknowns(network)

    def alone(node: Node) -> Node | None:
        return as_node(node.op.value.subs(examples, 1)) if isinstance(node.op, Constant) else None

    new = rewrite([derivation.gradients[name] for name in unknowns], alone)
    roots = {name: new[derivation.gradients[name]] for name in unknowns}
    unsummed = _sums_over(roots.values(), examples)
    values = Propagation(products, examples, unsummed, each).run(roots.values(), {})
    gradients, squares = {}, []
    for name, root in roots.items():
        value = values.get(root, [product_of(root, range(root.ndim))])
        gradients[name] = products.total(value, [each, *range(root.ndim)], (examples, *root.shape))
        squares.append(products.total(_squared_norm(products, value, root), [each], [examples]))
    # Cross terms can round a zero norm to just below 0.
    norms = fn.sqrt(fn.maximum(reduce(ew.add, squares), 0))
    return Extra("per_example_grads", {}, gradients), Extra(
        "per_example_grad_norms", {}, {"": broadcast(norms, [examples])}
    )


def _squared_norm(products: Products, value: Value, like: Node) -> Value:
    """The sum of the squares along every axis: one inner product for each pair of products."""
    result = []
    for position, first in enumerate(value):
        for offset, second in enumerate(value[position:]):
            axes: dict[Hashable, Dummy] = {
                axis: products.dummy(size) for axis, size in enumerate(like.shape)
            }
            fresh: dict[Hashable, Dummy] = {
                label: products.dummy(label.size)
                for label in second.labels
                if isinstance(label, Dummy)
            }
            a, b = relabelled(first, dict(axes)), relabelled(second, {**axes, **fresh})
            both = Product(
                a.factors + b.factors, a.coefficient * b.coefficient * (2 if offset else 1)
            )
            result.append(products.summed(both, axes.values()))
    return result


def _separable_examples(derivation: Derivation, products: Products) -> sympy.Symbol:
    """The examples' size, if the loss is a sum of one term per example and a term for none."""
    network, loss = derivation.network, derivation.loss
    assert loss is not None
    examples = network.examples
    if not network.declared("param"):
        reason = "the model has no parameters"
    elif examples is None:
        reason = (
            "the model has no examples' axis: a size that every array input has "
            "and no parameter has (of several, name one, as in `B: examples`)"
        )
    else:
        split = separate([loss], examples)
        reason = split.coupling or split.feedback
        if not reason and _is_linear_in_sums(loss, split, products, examples):
            return examples
        reason = reason or f"{name_of(loss)} is a nonlinear function of a sum over the examples"
        reason = f"the loss couples the examples: {reason}"
    raise SymgradError(f"per-example gradients do not exist here, because {reason}")


def _is_linear_in_sums(
    loss: Node, split: Separation, products: Products, examples: sympy.Symbol
) -> bool:
    unsummed = _sums_over([loss], examples)
    try:
        Propagation(products, examples, unsummed, Batch("example", examples)).run([loss], {})
    except NotLinear:
        return False
    return not any(depth and node.kind == "bool" for node, depth in split.depth.items())


OPTIONS: Mapping[str, Callable[[Derivation], tuple[Extra, ...]]] = {
    "hvp": _hvp,
    "hessian": _hessian,
    "hessian-diag": _hessian_diag,
    "jacobian": _jacobian,
    "sparse-jacobian": _sparse_jacobian,
    "per-example": _per_example,
}
