"""The update rule: what one step of `train` does, for each of its optimizers."""

from collections.abc import Iterable
from functools import reduce

import numpy as np

from symgrad.calculus.record import Derivation
from symgrad.errors import SymgradError
from symgrad.printout.blocks import (
    Block,
    Code,
    Display,
    Equation,
    Heading,
    Prose,
    listed,
    prose,
    say,
)
from symgrad.printout.notation import typeset as ts
from symgrad.printout.notation.formulas import Notation
from symgrad.printout.notation.symbols import Symbols
from symgrad.printout.notation.typeset import Math
from symgrad.runtime.module.optimizers import _Optimizer

_ONE, _TWO = ts.decimal(1), ts.decimal(2)
_EPSILON = 1e-8
_IDEAS = {
    "momentum": "Momentum follows a decaying sum of the gradients.",
    "rmsprop": "RMSProp divides each entry of the gradient by its recent root mean square.",
    "adam": "Adam averages the gradients and their squares, and corrects both for starting at 0.",
    "adamw": "AdamW is Adam with a weight decay that passes by the averages.",
    "sparse_adam": "Sparse Adam is Adam, except in a parameter that the loss only looks up. There "
    "the rows that a batch does not look up keep their values and their averages.",
}


def update_section(
    derivation: Derivation, notation: Notation, optimizer: str | None = None
) -> list[Block]:
    """Without an `optimizer` it is gradient descent, if the model is one to train."""
    network = derivation.network
    gradients = {step.target: step.gradient for step in derivation.backward}
    parameters = [item for item in network.declared("param") if item.name in gradients]
    # One formula with no data to learn from is an exercise in calculus, and nothing to train.
    is_formula = len(network.steps) == 1 and notation.examples is None
    if network.loss is None or not parameters or (is_formula and optimizer is None):
        return []
    names = [notation.whole(item.node) for item in parameters]
    rule = _Rule(optimizer or "gd", notation.symbols)
    if optimizer in _IDEAS:
        return [Heading(("Update rule",)), *rule.blocks(names)]
    lines = [
        _becomes(name, _less(name, ts.product(rule.rate, notation.whole(gradients[item.name]))))
        for name, item in zip(names, parameters, strict=True)
    ]
    pattern = "Gradient descent moves each parameter against its gradient, with learning rate {}:"
    return [Heading(("Update rule",)), say(pattern, rule.rate), Display(lines)]


def check_optimizer(derivation: Derivation, optimizer: str) -> None:
    _defaults(optimizer)
    if derivation.network.loss is None or not derivation.network.declared("param"):
        raise SymgradError("an optimizer needs a model with a loss and parameters")


def _defaults(optimizer: str) -> _Optimizer:
    try:
        return _Optimizer(optimizer, 1, None, None, None, np.zeros(0), None)
    except ValueError as error:
        raise SymgradError(str(error)) from None


class _Rule:
    """In the usual letters, where the model leaves them free."""

    def __init__(self, optimizer: str, symbols: Symbols) -> None:
        self._name, self._symbols = optimizer, symbols
        self._defaults = _defaults(optimizer)
        self.rate = symbols.spare("alpha", "eta", "rho", "learning_rate")
        self._theta = symbols.spare("theta", "phi", "psi", "parameter")
        self._gradient = ts.joined(None, [ts.atom("d"), self._theta])
        self._step = symbols.spare("t", "tau", "step")
        self._floor = symbols.spare("epsilon", "delta", "tiny")
        self._decay = symbols.spare("lambda", "kappa", "weight_decay")
        self._mean = self._family(["v", "u", "p", "average"], "", "_hat")
        self._square = self._family(["s", "r", "q", "square"], "", "_hat")
        self._betas = self._family(["beta", "gamma", "omega", "decay"], "_1", "_2")

    def _family(self, stems: Iterable[str], *endings: str) -> list[Math]:
        options = [[self._symbols.unlayered(stem + x) for x in endings] for stem in stems]
        return next((x for x in options if all(map(self._symbols.is_free, x))), options[-1])

    def blocks(self, parameters: list[Math]) -> list[Block]:
        has_mean, has_square = self._name != "rmsprop", self._name != "momentum"
        kept = [self._mean[0]] * has_mean + [self._square[0]] * has_square
        introduction = say(
            "{} Each parameter {} among {} has its own {}, at first 0. {}, with learning rate {}:",
            _IDEAS[self._name],
            self._theta,
            listed(parameters),
            listed(kept),
            prose("In step {} = 1, 2, …", self._step) if len(kept) == 2 else "In each step",
            self.rate,
        )
        settings = [(self._betas[0], self._defaults.betas[0])] * has_mean
        settings += [
            (self._betas[1], self._defaults.betas[1]),
            (self._floor, _EPSILON),
        ] * has_square
        settings += [(self._decay, self._defaults.decay)] * (self._name == "adamw")
        values = [ts.joined(ts.EQUALS, [name, ts.decimal(value)]) for name, value in settings]
        defaults = say("The defaults of {} are {}.{}", Code("train"), listed(values), self._more())
        return [introduction, Display(self._equations()), defaults]

    def _more(self) -> Prose:
        if self._name == "adamw":
            return ()
        term = ts.product(self._decay, self._theta)
        pattern = " With a {} of {}, {} is first added to {}."
        return prose(pattern, Code("weight_decay"), self._decay, term, self._gradient)

    def _equations(self) -> list[Equation]:
        (v, v_hat), (s, s_hat), (first, second) = self._mean, self._square, self._betas
        gradient, squared = self._gradient, ts.raised(ts.bracketed(self._gradient), _TWO)
        if self._name == "momentum":
            return [_becomes(v, ts.added(ts.product(first, v), gradient)), self._move(v)]
        squares = _averaged(s, second, squared)
        if self._name == "rmsprop":
            return [squares, self._move(self._scaled(gradient, s))]
        corrected = [
            _becomes(hat, ts.fraction(plain, _less(_ONE, ts.raised(beta, self._step))))
            for hat, plain, beta in [(v_hat, v, first), (s_hat, s, second)]
        ]
        move = self._move(self._scaled(v_hat, s_hat))
        return [_averaged(v, first, gradient), squares, *corrected, move]

    def _scaled(self, direction: Math, square: Math) -> Math:
        return ts.fraction(direction, ts.added(ts.root(square), self._floor))

    def _move(self, direction: Math) -> Equation:
        shrunk = [_less(_ONE, ts.product(self.rate, self._decay))] * (self._name == "adamw")
        start = reduce(ts.product, [*shrunk, self._theta])
        return _becomes(self._theta, _less(start, ts.product(self.rate, direction)))


def _less(a: Math, b: Math) -> Math:
    return ts.added(a, ts.negated(b))


def _becomes(name: Math, value: Math) -> Equation:
    return Equation((name, value), sign=ts.BECOMES)


def _averaged(average: Math, decay: Math, new: Math) -> Equation:
    terms = ts.product(decay, average), ts.product(_less(_ONE, decay), new)
    return _becomes(average, ts.added(*terms))
