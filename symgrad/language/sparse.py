"""`X: sparse[m, n]` promises that X can be a sparse matrix."""

import ast
from collections.abc import Mapping

from symgrad.graph.network import Network
from symgrad.graph.sparsity import Reading, Sparsity, input_matrices
from symgrad.language.source import Source


def check_sparse(network: Network, declarations: Mapping[str, ast.AST], source: Source) -> None:
    for name, statement in declarations.items():
        node = network.named[name]
        if not input_matrices([node]):
            remedy = f"Declare {name} as an input."
            raise source.error(
                statement, "a sparse input has two axes, neither of length 1", remedy
            )
        reading = Sparsity(network.results, [node], Reading.PRODUCTS, steps=network.steps)
        for obstacle in reading.obstacles().values():
            raise source.error(
                statement,
                f"{name} is declared sparse, but {obstacle} needs it dense",
                f"Read {name} only in matrix products, or declare it as an input.",
            )
