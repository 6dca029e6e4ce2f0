"""The passes, in order."""

from collections.abc import Callable

from symgrad.codegen.optimize.expansion import drop_steps, expand_composites, merge_softplus_pairs
from symgrad.codegen.optimize.factors import pull_factors
from symgrad.codegen.optimize.graph import Graph
from symgrad.codegen.optimize.peephole import mask_from_output, merge_commuted, merge_sums, simplify
from symgrad.codegen.optimize.products import share_products
from symgrad.codegen.optimize.scaling import scale_at_source
from symgrad.codegen.program import Program

PASSES: tuple[Callable[[Graph], Graph], ...] = (
    drop_steps,
    merge_softplus_pairs,
    expand_composites,
    simplify,
    merge_commuted,
    mask_from_output,
    pull_factors,
    share_products,
    scale_at_source,
    merge_sums,
)


def optimize(program: Program) -> Graph:
    graph = Graph(program.results, {}, program.network.examples)
    for run in PASSES:
        graph = run(graph)
    return graph
