"""Keeps a tuned NumPy function fit for sparse inputs, at no cost to dense ones."""

from collections.abc import Sequence

from symgrad.graph.leaves import name_of
from symgrad.graph.node import Node, make
from symgrad.graph.sparsity import Reading, Sparsity, Unplaced
from symgrad.optimize.graph import Graph
from symgrad.targets.numpy.lowering import Gram
from symgrad.targets.program import Program
from symgrad.targets.wrapping import quoted


def for_sparse_inputs(program: Program, graph: Graph) -> tuple[Graph, list[str]]:
    """The graph, and statements that refuse the inputs which it needs dense after all."""
    use = program.sparse
    reading = Reading.PRODUCTS if use.is_plain else Reading.SCALINGS

    def follow(inputs: Sequence[Node]) -> Sparsity:
        # The product inside a Gram would stay a chain.
        sums = () if use.chains else (Gram,)
        return Sparsity(graph.results, inputs, reading, use.chains, sums=sums)

    refused = follow(use.inputs).culprits
    sparse = follow([node for node in use.inputs if node not in refused]).sources
    new: dict[Node, Node] = {}
    for node in graph.order:
        is_computed = node in sparse and node.args and not node.op.is_view
        args = (new[arg] for arg in node.args)
        new[node] = make(Unplaced(node.op) if is_computed else node.op, *args)
    label = quoted(program.name.strip("_").removesuffix("_numpy"))
    names = [str(name_of(node)) for node in use.inputs if node in refused]
    refusals = [f"_needs_dense({label}, {quoted(x)}, {program.rename(x)})" for x in names]
    return graph.replaced(new), refusals
