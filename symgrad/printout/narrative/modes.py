"""What the forward pass says of noise, of state, and of the mode of `predict`."""

from symgrad.graph.elementwise import function_of
from symgrad.graph.leaves import variable
from symgrad.graph.network import Network
from symgrad.graph.node import Node
from symgrad.graph.noise import Noise
from symgrad.graph.stopping import stop_gradient
from symgrad.graph.traverse import topological
from symgrad.printout.blocks import Block, Code, Display, Equation, say
from symgrad.printout.notation import typeset as ts
from symgrad.printout.notation.formulas import Notation
from symgrad.printout.notation.noise import draws_in

_IS_DRAWN_FROM = ts.Piece(" ~ ", r" \sim ", 1.35, 0)


def noise_and_state(network: Network, notation: Notation) -> list[Block]:
    blocks: list[Block] = []
    if draws := draws_in(network):
        lines = [
            Equation((notation.whole(node), _distribution(node, notation)), sign=_IS_DRAWN_FROM)
            for _, node in sorted(draws.items())
        ]
        introduction = "Each call draws its noise anew, entry by entry. The backward pass keeps it:"
        blocks += [say(introduction), Display(lines)]
    if any(function_of(node) is stop_gradient for node in topological(network.steps)):
        held = notation.whole(stop_gradient(z := variable("z", "seed")))
        pattern = "{} equals {}, and every derivative takes it as a constant."
        blocks.append(say(pattern, held, notation.whole(z)))
    if network.next_state:
        lines = [
            Equation((notation.whole(network.named[name]), notation.whole(step)), sign=ts.BECOMES)
            for name, step in network.next_state.items()
        ]
        blocks += [say("The state has no gradient. For the next call:"), Display(lines)]
    if network.evaluation:
        pattern = "These are the equations of training. In {}, {} is false"
        pattern += ", and noise gives way to its mean." if draws else "."
        blocks.append(say(pattern, Code("predict"), Code("training")))
    return blocks


def _distribution(node: Node, notation: Notation) -> ts.Math:
    assert isinstance(node.op, Noise)
    if node.op.distribution == "dropout_mask":
        keep_prob = notation.whole(node.args[0])
        return ts.fraction(ts.call(ts.word("Bernoulli"), [keep_prob]), keep_prob)
    name = ts.word("Uniform") if node.op.distribution == "rand" else ts.atom("N", r"\mathcal{N}")
    return ts.call(name, [ts.decimal(0), ts.decimal(1)])
