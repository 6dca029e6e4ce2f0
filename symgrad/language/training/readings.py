"""Makes one network of a model's two readings: for training, and with `training` False."""

from dataclasses import replace

from symgrad.graph.network import Declaration, Network
from symgrad.graph.node import make
from symgrad.graph.noise import ExampleIds, by_example_ids
from symgrad.graph.traverse import rewrite, topological
from symgrad.language.training.draws import Draws
from symgrad.language.training.quiet import Quiet


def without_noise(evaluation: Network, reader: Draws) -> Network:
    quiet = Quiet(evaluation.steps, {x.number for x in evaluation.draws.values() if x.is_quiet})
    for node in filter(quiet.unknown.__contains__, topological(evaluation.outputs)):
        raise reader.model.error(
            reader.draw_calls[quiet.unknown[node]],
            "predict has no noise, and a mean cannot stand in for a draw that is tested or rounded",
            "Put it under `if training:`, or write a mask as `rand(m, k) < p`, which counts as p.",
        )
    return evaluation.rebuilt(quiet.new)


def joined(training: Network, evaluation: Network, reader: Draws) -> Network:
    """Both have the declarations of `training`, and the variables that their noise reads."""
    for name in [*evaluation.sizes, *(item.name for item in evaluation.declarations)]:
        if name not in training.names or evaluation.named.get(name) is not training.named.get(name):
            raise reader.model.error(
                training.tree.body[-1],
                f"the declaration of {name} depends on `training`",
                "Declare it outside `if training:`.",
            )
    examples, networks = training.examples, [training, evaluation]
    ids = examples and make(ExampleIds(reader.unused_name("example_ids"), "index", (examples,)))
    if ids:
        networks = [
            x.rebuilt(rewrite(x.steps, lambda node: by_example_ids(node, ids))) for x in networks
        ]
    used = set(topological(step for network in networks for step in network.steps))
    training, evaluation = (
        replace(
            network,
            sizes=training.sizes,
            declarations=training.declarations,
            declared_examples=examples and examples.name,
            seed=Declaration(reader.seed) if reader.seed in used else None,
            example_ids=Declaration(ids) if ids in used else None,
        )
        for network in networks
    )
    return replace(training, evaluation=evaluation)
