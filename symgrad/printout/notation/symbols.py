"""How names are written: W1 as a layer's W, y_hat with its hat, lambd as a Greek letter."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from symgrad.calculus.naming.wishes import RAW
from symgrad.graph.elementwise import function_of
from symgrad.graph.functions import exp
from symgrad.graph.guards import length
from symgrad.graph.indexing import Diagonal
from symgrad.graph.leaves import Step, name_of
from symgrad.graph.network import Network
from symgrad.graph.node import Node
from symgrad.graph.norm import Norm
from symgrad.graph.reduction import AlongAxes
from symgrad.graph.traverse import topological
from symgrad.graph.windows import slid_sizes
from symgrad.printout.notation.typeset import (
    Level,
    Math,
    Piece,
    atom,
    bracketed,
    example_mark,
    joined,
    subscripted,
    superscripted,
    turn_mark,
    word,
)

_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
GREEK = dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", _GREEK_NAMES.split(), strict=True))
_LETTERS = {name: letter for letter, name in GREEK.items()}
_LETTERS |= {"lambd": "λ", "lam": "λ", "lmbda": "λ", "eps": "ε", "ell": "ℓ"}
_COMMANDS = GREEK | {"ε": "varepsilon", "ℓ": "ell"}
_ACCENTS = {"hat": "\u0302", "bar": "\u0304", "tilde": "\u0303"}
_MARKED = [f"_{accent}" for accent in _ACCENTS]
_NAME = re.compile(
    rf"(?P<stem>[^\W\d_]+?)(?:_?(?P<accent>{'|'.join(_ACCENTS)}))?"
    r"(?:_?(?P<number>[0-9]+))?(?:_(?P<label>[^\W_]\w*))?_?"
)
# Not D, I, L and O, whose small letters are the gradient's, an index, or look like digits.
_CAPITAL = re.compile(r"[A-CE-HKMNP-Z](_?(hat|bar|tilde))?[0-9]*(_\w+)?")
# Wf, bf and Waa are a letter and its subscript, and so is no word such as bias.
_WEIGHTS = re.compile(r"[WUb][a-z]|[WU][a-z]{2}")
_LATE_ACCENT = re.compile(rf"(\D+)([0-9]+)_({'|'.join(_ACCENTS)})")
_SQUARES = ("sigma2", "σ2", "tau2", "τ2", "s2")
_LOG = "log_"
_LONGEST_NAME = 24


@dataclass(frozen=True)
class Symbol:
    base: Math
    label: Math | None = None
    layer: str = ""
    turns: tuple[Math, ...] = ()

    def at(self, indices: Sequence[Math] = (), example: Math | None = None) -> Math:
        result = subscripted(self.base, indices, self.label)
        if self.base.latex.endswith("^2}") and (example or self.turns):
            # The mark must not run into the exponent of σ².
            result = bracketed(result, ("", ""))
        if self.layer:
            result = superscripted(result, atom("", f"[{self.layer}]", 0.6 + len(self.layer) / 2))
        result = superscripted(result, example_mark(example)) if example else result
        return superscripted(result, turn_mark(self.turns)) if self.turns else result

    def prefixed(self, prefix: str) -> "Symbol":
        """The d of a word joins it, as in dout."""
        is_word = self.base.latex.startswith((r"\mathrm", r"\text"))
        sign = word("d") if is_word and prefix == "d" else _spelled(prefix, False).at()
        return replace(self, base=joined(None, [sign, self.base], self.base.level))


def letter(name: str) -> Math | None:
    """One Latin or Greek letter, typed as itself or by its name."""
    name = _LETTERS.get(name, name)
    if name in _COMMANDS:
        return atom(name, f"\\{_COMMANDS[name]} ", 0.7)
    if len(name) == 1 and name.isascii():
        return atom(name, width=1.08 if name in "WMm" else 0.85 if name.isupper() else 0.56)
    return None


def _parts(name: str) -> re.Match[str] | None:
    """Z1_tilde is read as Z_tilde1."""
    late = _LATE_ACCENT.fullmatch(name)
    return _NAME.fullmatch(late.expand(r"\1_\3\2") if late else name)


def _spelled(name: str, layered: bool) -> Symbol:
    decomposed = unicodedata.normalize("NFD", name)
    for accent, mark in _ACCENTS.items():
        if decomposed[1:2] == mark:
            name = f"{decomposed[0]}_{accent}{decomposed[2:]}"
    parts = _parts(name)
    if parts is None:
        return Symbol(word(name))
    stem, accent, number, label = parts.groups("")
    base = letter(stem)
    is_joined = base is None and not label and bool(_WEIGHTS.fullmatch(stem))
    if is_joined:
        base, label = letter(stem[0]), stem[1:]
    if base is None and (label or accent):
        return Symbol(word(name))
    base = base or word(stem)
    text, latex = base.text, base.latex
    if accent:
        text, latex = (
            unicodedata.normalize("NFC", text + _ACCENTS[accent]),
            rf"\{accent}{{{latex}}}",
        )
    labels = [] if layered or not number else [atom(number)]
    text += number if layered else "".join(subscripted(atom(""), [atom(d)]).text for d in number)
    if label:
        inner = _spelled(label, False).at() if label.endswith(tuple(_MARKED)) else None
        labels.append(inner or _subscript(label))
        text += label if is_joined else f"_{inner.text if inner else label}"
    below = atom("", ",".join(x.latex for x in labels), sum(x.width for x in labels))
    return Symbol(atom(text, latex, base.width), below if labels else None, number * layered)


def _subscript(label: str) -> Math:
    """The x_H2 of u_x_H2 is a list: x, H2."""
    items = []
    for part in label.split("_") if all(label.split("_")) else [label]:
        is_numbered = re.fullmatch("[A-Z]?[0-9]+", part)
        items.append(atom(part) if is_numbered else letter(part) or word(part))
    return joined(Piece(",", ",", 0.3), items)


class Symbols:
    """The symbols of one model. No two of its names share one."""

    def __init__(
        self, network: Network, counters: Collection[str] = (), has_examples: bool = True
    ) -> None:
        nodes = [*(item.node for item in network.declarations), *network.steps]
        # Without parameters, a size that all inputs have is seldom a count of examples.
        is_trained = network.declared("param") or str(network.examples) == "m"
        # Nor are the turns of a loop examples, or the places of a window.
        walked = network.looped_sizes | slid_sizes(topological(network.steps))
        is_apart = is_trained and network.examples not in walked
        is_told = has_examples and _goes_by_examples(network)
        self.examples = network.examples if is_apart and is_told else None
        weights = [
            x.name for x in network.declared("param") if len(x.shape) > 1 and x.shape[-1] != 1
        ]
        self._layers = {_number(name) for name in weights if has_examples} - {""}
        # H1 is of a layer if H2 is, though its own weights have no number.
        numbered = [x for node in nodes if node.shape and (x := _parts(name_of(node) or ""))]
        stems = {x["stem"] for x in numbered if x["number"] in self._layers}
        self._layers |= {x["number"] for x in numbered if x["stem"] in stems and x["number"]}
        self._scalars = {name_of(node) for node in nodes if not node.shape}
        self._scalars -= {item.name for item in network.declared("param")}
        self._names = dict.fromkeys([*network.sizes, *(name_of(node) or "" for node in nodes)])
        self._names |= dict.fromkeys(counters)
        self._aliases = _argument_names(self._names)
        # The next value of a state has a prime, unless the model has a name of its own for it.
        self._next_of = {
            name_of(step): name
            for name, step in network.next_state.items()
            if getattr(step.op, "written", "") == name != name_of(step)
        }
        self._logarithms = _logarithms(network)
        plain = [self._by_rule(name).at() for name in self._names]
        self._uses = Counter(form for math in plain for form in {math.text, math.latex.strip()})
        # Beside log α, an α would be read as its exponential.
        for name in {x.removeprefix(_LOG) for x in self._logarithms} - self._names.keys():
            math = self._by_rule(name).at()
            self._uses |= Counter({math.text, math.latex.strip()})
        self._shortened: dict[str, str] = {}
        # One example of a matrix is a vector, and takes the small letter where that is free.
        self._small: dict[str, Symbol] = {}
        for node in nodes:
            name = name_of(node) or ""
            is_by_example = node.ndim <= 2 and node.shape.count(self.examples) == 1
            if is_by_example and _CAPITAL.fullmatch(name) and name not in self._aliases:
                symbol = self._by_rule(name[0].lower() + name[1:])
                if self.is_free(small := symbol.at()):
                    self._small[name] = symbol
                    self._uses.update({small.text, small.latex.strip()})

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def _by_rule(self, name: str) -> Symbol:
        name = self._aliases.get(name, name)
        if name in self._next_of:
            return _primed(self._by_rule(self._next_of[name]))
        if name in self._logarithms:
            symbol = self._by_rule(name.removeprefix(_LOG))
            base = joined(None, [atom("log ", r"\log ", 1.45), symbol.base], Level.PRODUCT)
            return replace(symbol, base=replace(base, greedy=True))
        is_alone = "2" not in self._layers and all(name[:-1] + n not in self._names for n in "013")
        if name in _SQUARES and is_alone:
            # A variance, unless it is one of a numbered family.
            root = _spelled(name[:-1], False).base
            return Symbol(atom(f"{root.text}²", f"{{{root.latex}^2}}", 1.1))
        number = _number(name)
        in_layer = number in self._layers or (number == "0" and bool(self._layers))
        return _spelled(name, in_layer and name not in self._scalars)

    def unlayered(self, name: str) -> Math:
        """For a name that is not the model's, whose number is no layer."""
        return _spelled(name, False).at()

    def is_free(self, math: Math) -> bool:
        return not (self._uses[math.text] or self._uses[math.latex.strip()])

    def spare(self, *names: str) -> Math:
        """The first of `names` whose symbol the model does not use."""
        options = [self._by_rule(name).at() for name in names]
        return next(filter(self.is_free, options), word(names[-1]))

    def unused_stem(self) -> str:
        """A letter for numbered abbreviations, which starts none of the model's names."""
        taken = {name[0].lower() for name in self._names}
        return next((stem for stem in "qcfoz" if stem not in taken), "part")

    def named(self, name: str) -> Symbol:
        if len(name) > _LONGEST_NAME:
            serial = self._shortened.setdefault(name, str(len(self._shortened) + 1))
            return Symbol(word(f"{name[: _LONGEST_NAME - 8]}...{serial}"))
        symbol = self._by_rule(name)
        plain = symbol.at()
        others = max(self._uses[plain.text], self._uses[plain.latex.strip()])
        return Symbol(word(name)) if others > (name in self._names) else symbol

    def of(self, node: Node, one_example: bool = False) -> Symbol:
        op, name = node.op, name_of(node) or ""
        target = op.gradient_of if isinstance(op, Step) else ""
        if not target and name not in self._names and name[1:] in self._names and name[0] == "d":
            target = name[1:]
        if not target or name != f"d{target}":
            return self._of_name(name, one_example)
        return self._of_name(target, one_example).prefixed("d")

    def _of_name(self, name: str, one_example: bool) -> Symbol:
        return self._small[name] if one_example and name in self._small else self.named(name)


def _primed(symbol: Symbol) -> Symbol:
    base = symbol.base
    return replace(symbol, base=atom(f"{base.text}′", f"{{{base.latex}'}}", base.width + 0.3))


def _logarithms(network: Network) -> set[str]:
    """The names that read as log σ. If there is a σ too, it must be their exponential."""
    found, taken = set(), {name.lower() for name in network.names}
    for name, node in network.named.items():
        rest = name.removeprefix(_LOG)
        if rest != name and (parts := _parts(rest)) and letter(parts["stem"]):
            is_inverse = rest in network.named and network.named[rest].args == (exp(node),)
            found |= {name} if is_inverse or rest.lower() not in taken else set()
    return found


def _goes_by_examples(network: Network) -> bool:
    """One formula of products, traces and norms says nothing of any one row of its matrices."""
    if network.declared_examples or any(network.examples in x.shape for x in network.steps):
        return True
    nodes = topological(network.steps)
    squares = {x.args[0] for x in nodes if function_of(x) is length}
    return any(x.turns for x in nodes) or any(
        network.examples in x.args[0].shape
        for x in nodes
        if isinstance(x.op, AlongAxes) and not isinstance(x.op, Norm) and x not in squares
        if not isinstance(x.args[0].op, Diagonal)
    )


def _argument_names(names: Collection[str]) -> dict[str, str]:
    """An activation's argument is z, or z_f for the gate f where there are several."""
    steps = [x.removesuffix(RAW) for x in names if x.endswith(RAW) and x[: -len(RAW)] in names]
    stem = next((x for x in "zaus" if not any(re.match(rf"{x}(\d|_|$)", n) for n in names)), None)
    if stem is None:
        return {}
    is_alone = len(steps) == 1 and stem.upper() not in names
    return {step + RAW: stem if is_alone else f"{stem}_{step}" for step in steps}


def _number(name: str) -> str:
    parts = _parts(name)
    return parts and parts["number"] or ""
