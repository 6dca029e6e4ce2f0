"""Reads a printed equation back from its text and computes it, as a student with a pencil would.

It knows the notation and the values of the names, and nothing of how the printer works.
"""

import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

LOW = dict(zip("₀₁₂₃₄₅₆₇₈₉ᵢⱼₖₗₙₚᵣₛₜᵤᵥₕ", "0123456789ijklnprstuvh", strict=True))
HIGH = dict(zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁻ⁱʲᵏˡⁿᵖʳˢᵗᵘᵛʰ", "0123456789-ijklnprstuvh", strict=True))
SUBSCRIPTS, LETTERS = "[ᵢⱼₖₗₙₚᵣₛₜᵤᵥₕ]+", "[ijklnprstuvh]"
NUMPY_NAMES = ["exp", "log", "log1p", "expm1", "sin", "cos", "tanh", "sign", "floor", "logaddexp"]
FUNCTIONS = {
    **{name: getattr(np, name) for name in NUMPY_NAMES},
    "σ": special.expit,
    "sigmoid": special.expit,
    "softplus": lambda z: np.logaddexp(0, z),
    "relu": lambda z: np.maximum(z, 0),
    "max": np.maximum,
    "min": np.minimum,
    "√": np.sqrt,
    "det": np.linalg.det,
    "diag": lambda s: np.diag(np.ravel(s)) if 1 in s.shape else as_column(np.diag(s)),
    "tril": np.tril,
    "cholesky": np.linalg.cholesky,
    "log Φ": special.log_ndtr,
    "Φ": special.ndtr,
    "φ": stats.norm.pdf,
    "logΓ": special.gammaln,
    "log B": special.betaln,
    "round": np.round,
    "sort": lambda x: np.sort(x, axis=0),
    "erf": special.erf,
    "tr": np.trace,
    "where": np.where,
}
DENSITIES = {
    "𝒩": lambda x, mean, variance: stats.norm.logpdf(x, mean, np.sqrt(variance)),
    "Gamma": lambda x, a, loc, scale: stats.gamma.logpdf(x, a, loc, scale),
    "Student": stats.t.logpdf,
}
NORMALIZERS = {"softmax": special.softmax, "log_softmax": special.log_softmax}
REDUCERS = {"logsumexp": special.logsumexp, "max": np.max, "min": np.min}
RELATIONS = {
    " = ": np.equal, " ≠ ": np.not_equal, " > ": np.greater, " ≥ ": np.greater_equal,
    " < ": np.less, " ≤ ": np.less_equal,
}  # fmt: skip


class Reader:
    """Each method consumes text, and returns a function from the indices' values to a number."""

    def __init__(self, text, world):
        self.text, self.world = text, world
        self.compute = self.conditional()
        assert not self.text, f"cannot read {self.text!r} in {text!r}"

    def take(self, pattern):
        match = re.match(pattern, self.text)
        if match:
            self.text = self.text[match.end() :]
        return match and match[0]

    def closed(self, bracket):
        inside = self.conditional()
        assert self.take(re.escape(bracket)), self.text
        return inside

    def conditional(self):
        then = self.relation()
        if not self.take(" if "):
            return then
        condition = self.relation()
        assert self.take(" else ")
        otherwise = self.conditional()

        def chosen(at):
            if np.ndim(holds := condition(at)):
                return np.where(holds, then(at), otherwise(at))
            return then(at) if holds else otherwise(at)

        return chosen

    def relation(self):
        left = self.comparison()
        while sign := self.take(" and | or "):
            left = lifted(
                np.logical_or if "or" in sign else np.logical_and, left, self.comparison()
            )
        return left

    def comparison(self):
        if self.take("not "):
            return lifted(np.logical_not, self.atom())
        left, sign = self.sum(), self.take("|".join(RELATIONS))
        return lifted(RELATIONS[sign], left, self.sum()) if sign else left

    def sum(self):
        total = lifted(np.negative, self.term()) if self.take("-") else self.term()
        while sign := self.take(" [-+] "):
            total = lifted(np.add if "+" in sign else np.subtract, total, self.term())
        return total

    def term(self):
        result = self.product()
        while sign := self.take(" ([⊙⊗/]|mod) "):
            operation = {"⊙": np.multiply, "⊗": np.kron, "/": np.divide, "m": np.mod}[sign[1]]
            result = lifted(operation, result, self.product())
        return result

    def product(self):
        result = self.power()
        while sign := self.take(r"/| · | (?![-+⊙⊗/=≠<>≤≥|:] |if |else |mod |and |or )"):
            factor = self.power()
            result = lifted(np.divide, result, factor) if sign == "/" else times(result, factor)
        return result

    def power(self, result=None):
        result = result or self.atom()
        while mark := self.take(r"⁻?ᵀ|°?⁻?[⁰¹²³⁴⁵⁶⁷⁸⁹]+|°?\^"):
            if mark == "ᵀ":
                result = lifted(np.transpose, result)
            elif mark == "⁻ᵀ":
                result = lifted(lambda x: np.linalg.inv(x).T, result)
            elif mark == "⁻¹":
                result = lifted(np.linalg.inv, result)
            else:
                digits = "".join(HIGH.get(c, "") for c in mark)
                exponent = (lambda at, n=digits: float(n)) if digits else self.atom()
                result = lifted(np.power if "°" in mark else raised, result, exponent)
        if re.match(rf"{SUBSCRIPTS}|⁽|⟨|\[", self.text):
            place = self.place()
            return self.power(lambda at: picked(result(at), place, at))
        return result

    def atom(self):
        if self.take(r"\((?=∂[^()]*\)\[direct\])"):
            derivative = self.closed(")")
            self.take(r"\[direct\]")
            return derivative
        if self.take(r"\("):
            return self.closed(")")
        if self.take(r"𝟙\["):
            return lifted(np.float64, self.closed("]"))
        if self.take(r"sg\["):
            return self.closed("]")
        if self.take(r"log\|"):
            return lifted(lambda x: np.log(abs(x)), self.closed("|"))
        if self.take("⌊"):
            return lifted(np.floor, self.closed("⌋"))
        if self.take("‖"):
            inside = self.closed("‖")
            order = self.take(r"_F|[₂-₉]")
            return lifted(lambda x: np.linalg.norm(np.ravel(x), int(LOW.get(order, 2))), inside)
        if self.take(r"Σ\["):
            letter = self.take(". = ")[0]
            first, _, last = self.sum(), self.take(", …, "), self.closed("] ")
            body = self.term()
            return lambda at: sum(not_left_out(body, at, letter, int(first(at)), int(last(at)) + 1))
        if self.take(r"max\[(?=. < )"):
            return self.window_maximum()
        if call := self.take(rf"log ({'|'.join(DENSITIES)})\("):
            return lifted(DENSITIES[call[4:-1]], *self.arguments())
        if self.take(r"Concatₕ\("):
            return lifted(lambda blocks: np.hstack(list(blocks)), every("h", self.closed(")")))
        if self.take(r"flatten\("):
            by_example = not re.match(r"[^()]*⁽", self.text)
            return lifted(
                lambda x: as_column(x.reshape(*x.shape[: int(by_example)], -1)), self.closed(")")
            )
        if self.take(r"reshape\("):
            array, _ = self.conditional(), self.take(r", \(")
            sizes, _ = self.arguments(), self.take(r"\)")
            return lambda at: array(at).reshape([int(size(at)) for size in sizes])
        if self.take(r"mask\("):
            name, _ = self.reference()[0], self.take(r"\)")
            return lambda at: self.world.pool_mask(name)
        if self.take(r"\|"):
            return lifted(np.abs, self.closed("|"))
        if number := self.take(r"[0-9]+(\.[0-9]+)?(e-?[0-9]+)?|∞"):
            return lambda at: float(number.replace("∞", "inf"))
        if self.take("∂²?"):
            return self.derivative()
        if sign := self.take(f"Σ{SUBSCRIPTS} "):
            body = self.term()
            for letter in sign[1:-1]:
                body = lifted(lambda terms: sum(terms), every(LOW[letter], body))
            return body
        if call := self.take(rf"({'|'.join([*NORMALIZERS, *REDUCERS])}){SUBSCRIPTS}\("):
            name, letter = call[:-2], LOW[call[-2]]
            entries = every(letter, self.closed(")"))
            if name in REDUCERS:
                return lifted(lambda x: REDUCERS[name](x, axis=0), entries)
            return lambda at: NORMALIZERS[name](entries(at), axis=0)[at[letter]]
        if call := self.take(rf"({'|'.join([*FUNCTIONS, *NORMALIZERS])})\("):
            args = self.arguments()
            return lifted(FUNCTIONS.get(call[:-1]) or self.within_examples(call[:-1]), *args)
        if self.take("𝟏"):
            length = next(self.world.lengths_of_ones)
            return lambda at: np.ones((length, 1))
        if self.take(r"onehot\("):
            return lifted(
                lambda y: as_column(np.eye(self.world.classes)[np.squeeze(y)]),
                self.closed(")"),
            )
        if reference := self.reference():
            name, place = reference
            return lambda at: self.world.value(name, place, at)
        letter = self.take(f"{LETTERS}|π|I")
        assert letter, f"cannot read {self.text!r}"
        if letter == "I":
            return lambda at: Identity(1.0)
        return lambda at: np.pi if letter == "π" else at[letter]

    def arguments(self):
        args = [self.conditional()]
        while self.take(r", | \| "):
            args.append(self.conditional())
        assert self.take(r"\)")
        return args

    def window_maximum(self):
        letter, end = self.take(". < ")[0], self.sum()
        body = self.window_maximum() if self.take(", ") else self.take(r"\]\(") and self.closed(")")
        return lambda at: max(not_left_out(body, at, letter, 0, int(end(at))), default=-np.inf)

    def within_examples(self, name):
        def normalize(x):
            is_vector = x.size in x.shape
            axes = tuple(a for a, n in enumerate(x.shape) if is_vector or n != self.world.examples)
            return NORMALIZERS[name](x, axis=axes)

        return normalize

    def reference(self):
        symbol = self.take(self.world.pattern)
        return symbol and (self.world.names[symbol], self.place())

    def place(self):
        below = [lambda at, c=c: at[LOW[c]] for c in self.take(SUBSCRIPTS) or ""]
        is_reckoned = not below and getattr(self.world, "has_windows", False)
        below = below or self.bracketed()
        example, turns = self.take("⁽.⁾"), self.take("⟨[^⟩]*⟩")
        below = below or self.bracketed()
        marks = (
            re.split(r",(?! )", re.sub(r"(?<=[\w)⌋])([-+])", r" \1 ", turns[1:-1])) if turns else []
        )
        turns = [Reader(mark, self.world).compute for mark in marks]
        return Place(
            below,
            example and HIGH[example[1]],
            turns,
            self.world.examples,
            is_reckoned and bool(below),
        )

    def bracketed(self):
        indices = []
        if self.take(r"\["):
            while not self.take(r"\]"):
                index = (lambda at: slice(None)) if self.take(":") else self.sum()
                if self.take(" : "):
                    index = lifted(lambda a, b: slice(int(a), int(b)), index, self.sum())
                indices.append(index)
                self.take(", ")
        return indices

    def derivative(self):
        top = self.reference()
        is_mixed = self.take(r"/\(?∂") == "/(∂"
        bottom = [self.reference()]
        if is_mixed:
            assert self.take(" ∂")
            bottom.append(self.reference())
            assert self.take(r"\)")
        elif self.take("²"):
            bottom *= 2
        return lambda at: self.world.derivative(top, bottom, at)


class LeftOut(Exception):
    pass


def not_left_out(body, at, letter, start, stop):
    for position in range(start, stop):
        with suppress(LeftOut):
            yield body(at.new_child({letter: position}))


@dataclass
class Place:
    """Subscripts fill the long axes in order. The superscripts pick an example and a turn."""

    below: list
    example: str | None
    turns: list
    examples: int | None
    # Whether a term is left out where an index lies outside its array or is not whole.
    may_miss: bool = False

    def __call__(self, shape, at, time_axis=None):
        given, result = iter(self.below), []
        for axis, length in enumerate(shape):
            if axis == time_axis and self.turns:
                result.append(self.turns[0](at))
            elif self.example and length == self.examples:
                result.append(at[self.example])
            else:
                index = next(given, None) if length > 1 else None
                result.append(index(at) if index else slice(None))
        assert next(given, None) is None
        for i, n in zip(result, shape, strict=True) if self.may_miss else ():
            if not isinstance(i, slice) and i not in range(n):
                raise LeftOut
        if all(n == 1 or i != slice(None) for i, n in zip(result, shape, strict=True)):
            result = [0 if i == slice(None) else i for i in result]
        return tuple(i if isinstance(i, slice) else int(i) for i in result)


def picked(array, place, at, time_axis=None):
    return as_column(np.asarray(array)[place(np.shape(array), at, time_axis)])


def raised(x, exponent):
    if np.ndim(x) == 2 and x.shape[0] == x.shape[1] > 1:
        assert exponent == int(exponent), "a square matrix has only whole powers"
        return np.linalg.matrix_power(x, int(exponent))
    return np.power(x, exponent)


@dataclass
class Identity:
    """A multiple of I, which takes its size from the matrix that it meets."""

    weight: float

    def __array_ufunc__(self, function, method, *args):
        shape = next((x.shape for x in args if np.ndim(x) == 2 and x.size > 1), None)
        if shape is None:
            assert function not in (np.add, np.subtract) or all(type(x) is Identity for x in args)
            return Identity(function(*(getattr(x, "weight", x) for x in args)))
        assert shape[0] == shape[1], "I is square"
        return function(*(x.weight * np.eye(shape[0]) if type(x) is Identity else x for x in args))


def comparable(values):
    """The values of an equation's sides, with no axes of length 1."""
    zeros = np.zeros(np.shape(values[0]))
    return [np.squeeze(zeros + x if type(x) is Identity else x) for x in values]


def as_column(x):
    """With no vectors left, a product or a sum whose shapes do not conform is an error."""
    return x[:, None] if np.ndim(x) == 1 else x


def lifted(function, *parts):
    return lambda at: function(*(part(at) for part in parts))


def every(letter, body):
    """The values of `body` for each value of an index, which runs until an array ends."""

    def values(at):
        found = []
        for position in range(30):
            try:
                found.append(body(at.new_child({letter: position})))
            except LeftOut:
                found.append(0.0)
            except IndexError:
                if not position:
                    raise
                return np.array(found)
        assert not np.any(found[-1]), f"nothing says how far {letter} runs"
        return np.array(found)

    return values


def times(first, second):
    """Side by side. Behind an indicator that is 0, an index may be out of range."""

    def product(at):
        try:
            a = first(at)
        except LeftOut:
            second(at)  # where this array ends, so does the sum
            raise
        if np.ndim(a) == 0 and a == 0:
            return 0.0
        b = second(at)
        if Identity in (type(a), type(b)) and max(np.size(a), np.size(b)) > 1:
            return a.weight * b if type(a) is Identity else a * b.weight
        result = np.multiply(a, b) if 1 in (np.size(a), np.size(b)) else a @ b
        return result[0, 0] if np.shape(result) == (1, 1) else result

    return product
