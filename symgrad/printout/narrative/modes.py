"""What the forward pass says of noise, of state, and of the mode of `predict`."""

from dataclasses import replace

from symgrad.graph import elementwise as ew
from symgrad.graph.leaves import name_of, variable
from symgrad.graph.nesting import has_loops
from symgrad.graph.network import Network
from symgrad.graph.node import Node
from symgrad.graph.noise import Noise
from symgrad.graph.stopping import stop_gradient
from symgrad.graph.traverse import topological
from symgrad.printout.blocks import Block, Code, Display, Equation, listed, say
from symgrad.printout.notation import typeset as ts
from symgrad.printout.notation.equations import Equations
from symgrad.printout.notation.formulas import Notation
from symgrad.printout.notation.noise import draws_in
from symgrad.printout.notation.parts import as_typed


def noise_and_state(network: Network, equations: Equations) -> list[Block]:
    notation = equations.notation
    blocks = _noise(network, notation)
    if any(ew.function_of(node) is stop_gradient for node in topological(network.steps)):
        held = notation.whole(stop_gradient(z := variable("z", "seed")))
        pattern = "{} stops the gradient: it equals {}, and every derivative takes it as fixed."
        blocks.append(say(pattern, held, notation.whole(z)))
    if network.next_state:
        lines = [
            Equation((notation.whole(network.named[name]), notation.whole(step)), sign=ts.BECOMES)
            for name, step in network.next_state.items()
        ]
        blocks += [say("The state has no gradient. For the next call:"), Display(lines)]
    return blocks + _prediction(network, equations)


def _noise(network: Network, notation: Notation) -> list[Block]:
    draws = [node for _, node in sorted(draws_in(network).items())]
    if not draws:
        return []
    laws = [(node, _distribution(node, notation)) for node in draws]
    laws += [
        (step, _bernoulli(share, notation))
        for step in notation.turns.steps
        if (share := _share_of_ones(step))
    ]
    lines = [Equation((notation.whole(x), law), sign=ts.IS_DRAWN_FROM) for x, law in laws]
    introduction = "Each call draws its noise anew, entry by entry. The backward pass keeps it:"
    blocks: list[Block] = [say(introduction), Display(lines)]
    if masks := [notation.whole(x) for x in draws if _is_drawn(x, "dropout_mask")]:
        pattern = "Dropout multiplies by {}: 0 for what it drops, and for the rest a factor that "
        blocks.append(say(pattern + "keeps the mean.", listed(masks)))
    return blocks


def _is_drawn(node: Node, distribution: str) -> bool:
    return isinstance(node.op, Noise) and node.op.distribution == distribution


def _share_of_ones(step: Node) -> Node | None:
    """The p of a mask that is written as `rand(m, k) < p`."""
    test = step.args[0]
    test = test.args[0] if ew.function_of(test) is ew.cast else test
    is_mask = ew.function_of(test) in (ew.less, ew.less_equal) and _is_drawn(test.args[0], "rand")
    return test.args[1] if is_mask and not test.args[1].shape else None


def _bernoulli(share: Node, notation: Notation) -> ts.Math:
    return ts.call(ts.word("Bernoulli"), [notation.whole(share)])


def _distribution(node: Node, notation: Notation) -> ts.Math:
    if _is_drawn(node, "dropout_mask"):
        return ts.fraction(_bernoulli(node.args[0], notation), notation.whole(node.args[0]))
    name = ts.word("Uniform") if _is_drawn(node, "rand") else ts.NORMAL
    return ts.call(name, [ts.decimal(0), ts.decimal(1)])


def _prediction(network: Network, equations: Equations) -> list[Block]:
    if not (evaluation := network.evaluation):
        return []
    pattern = "These are the equations of training. In {}, {} is false"
    pattern += ", and noise gives way to its mean." if draws_in(network) else "."
    steps = [] if has_loops(evaluation.steps) else _changed(network, evaluation)
    own = Equations(Notation(evaluation), evaluation.steps, equations.taken)
    lines = [replace(x, sign=ts.EQUALS_APART) for step in steps for x in own.define(step)]
    equations.taken = own.taken
    sentence = say(
        pattern + " These steps change:" * bool(lines), Code("predict"), Code("training")
    )
    return [sentence, Display(lines)] if lines else [sentence]


def _changed(training: Network, evaluation: Network) -> list[Node]:
    """The steps that the results need, and that have another formula than in training."""
    before, after = _formulas(training), _formulas(evaluation)
    needed = set(topological([*evaluation.outputs, *filter(None, [evaluation.loss])]))
    return [
        step
        for step in evaluation.steps
        if step in needed and before.get(name_of(step)) is not after.get(name_of(step))
    ]


def _formulas(network: Network) -> dict[str | None, Node]:
    typed = as_typed(network.steps)
    return {name_of(step): typed[step.args[0]] for step in network.steps}
