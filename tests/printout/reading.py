"""Reads a printed equation back from its text and computes it, as a student with a pencil would.

It knows the notation and the values of the names, and nothing of how the printer works.
"""

import re

import numpy as np
from scipy import special

LOW = dict(zip("₀₁₂₃₄₅₆₇₈₉ᵢⱼₖₗₙₚᵣₛₜᵤᵥₕ", "0123456789ijklnprstuvh", strict=True))
HIGH = dict(zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁻ⁱʲᵏˡⁿᵖʳˢᵗᵘᵛʰ", "0123456789-ijklnprstuvh", strict=True))
SUBSCRIPTS, LETTERS = "[ᵢⱼₖₗₙₚᵣₛₜᵤᵥₕ]+", "[ijklnprstuvh]"
NUMPY_NAMES = ["exp", "log", "log1p", "expm1", "sin", "cos", "tanh", "sign"]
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
    "diag": lambda s: np.diag(np.ravel(s)),
    "erf": special.erf,
    "nonzero": lambda z: np.where(z == 0, 1, z),
    "where": np.where,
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
        return lifted(np.where, condition, then, self.conditional())

    def relation(self):
        left, sign = self.sum(), self.take("|".join(RELATIONS))
        return lifted(RELATIONS[sign], left, self.sum()) if sign else left

    def sum(self):
        total = lifted(np.negative, self.term()) if self.take("-") else self.term()
        while sign := self.take(" [-+] "):
            total = lifted(entrywise(np.add if "+" in sign else np.subtract), total, self.term())
        return total

    def term(self):
        result = self.product()
        while sign := self.take(" [⊙/] "):
            operation = np.multiply if "⊙" in sign else np.divide
            result = lifted(entrywise(operation), result, self.product())
        return result

    def product(self):
        result = self.power()
        while sign := self.take(r"/| · | (?![-+⊙/=≠<>≤≥] |if |else )"):
            operation = entrywise(np.divide) if sign == "/" else side_by_side
            result = lifted(operation, result, self.power())
        return result

    def power(self):
        result = self.atom()
        while mark := self.take(r"ᵀ|⁻?[⁰¹²³⁴⁵⁶⁷⁸⁹]+|\^"):
            if mark == "ᵀ":
                result = lifted(lambda x: np.atleast_2d(x) if np.ndim(x) < 2 else x.T, result)
            elif mark == "⁻¹":
                result = lifted(np.linalg.inv, result)
            elif mark == "^":
                result = lifted(np.power, result, self.atom())
            else:
                exponent = float("".join(HIGH[c] for c in mark))
                result = lifted(np.power, result, lambda at, exponent=exponent: exponent)
        if re.match(rf"{SUBSCRIPTS}|⁽|\[", self.text):
            place = self.place()
            return lambda at: result(at)[place(np.shape(result(at)), at)]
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
        if self.take(r"log\|"):
            return lifted(lambda x: np.log(abs(x)), self.closed("|"))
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
            args = [self.conditional()]
            while self.take(", "):
                args.append(self.conditional())
            assert self.take(r"\)")
            return lifted(FUNCTIONS.get(call[:-1]) or self.within_examples(call[:-1]), *args)
        if self.take(r"onehot\("):
            return lifted(lambda y: np.eye(self.world.point.sizes["c"])[y], self.closed(")"))
        if reference := self.reference():
            name, place = reference
            array = self.world.values[name]
            return lambda at: array[place(np.shape(array), at)]
        letter = self.take(f"{LETTERS}|π|I")
        assert letter, f"cannot read {self.text!r}"
        if letter == "I":
            return lambda at: np.eye(self.world.examples)
        return lambda at: np.pi if letter == "π" else at[letter]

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
        """Subscripts fill the long axes in order, and the superscript picks an example."""
        below = [lambda at, c=c: at[LOW[c]] for c in self.take(SUBSCRIPTS) or ""]
        if not below and self.take(r"\["):
            while not self.take(r"\]"):
                below.append((lambda at: slice(None)) if self.take(":") else self.sum())
                self.take(", ")
        mark = self.take("⁽.⁾")

        def index(shape, at):
            given = iter(below)
            result = []
            for length in shape:
                if mark and length == self.world.examples:
                    result.append(at[HIGH[mark[1]]])
                else:
                    result.append(next(given)(at) if below and length > 1 else slice(None))
            assert next(given, None) is None
            if all(n == 1 or i != slice(None) for i, n in zip(result, shape, strict=True)):
                return tuple(0 if i == slice(None) else int(i) for i in result)
            if len(shape) > 2:
                return tuple(result)
            # A column stays a column.
            return tuple(i if i == slice(None) else [int(i)] for i in result)

        return index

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


def lifted(function, *parts):
    return lambda at: function(*(part(at) for part in parts))


def every(letter, body):
    """The values of `body` for each value of an index, which runs until an array ends."""

    def values(at):
        found = []
        for position in range(20):
            try:
                found.append(body(at.new_child({letter: position})))
            except IndexError:
                if not position:
                    raise
                return np.array(found)
        assert not np.any(found[-1]), f"nothing says how far {letter} runs"
        return np.array(found)

    return values


def entrywise(operation):
    """A vector beside a single column is that column's neighbour, not a row."""

    def apply(a, b):
        if {np.shape(a), np.shape(b)} == {(np.size(a),), (np.size(a), 1)}:
            a, b = np.ravel(a), np.ravel(b)
        return operation(a, b)

    return apply


def side_by_side(a, b):
    if np.size(a) == 1 or np.size(b) == 1:
        return np.multiply(a, b)
    return np.outer(a, b) if np.ndim(a) == 1 and np.shape(b)[:-1] == (1,) else a @ b
