"""The passes, in order."""

from collections.abc import Callable

from symgrad.optimize.decompositions import share_decompositions
from symgrad.optimize.expansion import drop_steps, expand_composites, merge_softplus_pairs
from symgrad.optimize.factors import pull_factors
from symgrad.optimize.graph import Graph
from symgrad.optimize.hoist_scale import scale_at_source
from symgrad.optimize.peephole import mask_from_output, merge_commuted, merge_sums, simplify
from symgrad.optimize.products import share_products
from symgrad.optimize.totals import split_totals

PASSES: tuple[Callable[[Graph], Graph], ...] = (
    drop_steps,
    share_decompositions,
    merge_softplus_pairs,
    expand_composites,
    simplify,
    merge_commuted,
    mask_from_output,
    pull_factors,
    share_products,
    scale_at_source,
    merge_sums,
    split_totals,
)


def optimize(graph: Graph) -> Graph:
    for run in PASSES:
        graph = run(graph)
    return graph
