"""Writes random well-shaped models, whose every function stays inside its domain."""

from symgrad.language.reader import read
from symgrad.targets.spelling import spell_size

# In a pattern, {x} is the latest step and {other} any earlier array of its shape. {p} and {q} are
# parameters and {data} an input, each broadcasting against it. {a} is one of its axes, {n} that
# axis's length, and {at} the colons that lead up to it.
ELEMENTWISE = """
{x} + {p}; {p} - {x}; {x} * {p} + {q}; {x} * {other}; {x} - {other} / 2; -{x} * {data}; c * {x}
{x} / (1 + {p}**2); {p} / (2 + sin({x})); {x} ** 2; (1 + {x} ** 2) ** tanh({p}); 2 ** tanh({x})
exp(-square({x})); log(1 + exp({x})); log1p({x} ** 2); expm1(tanh({x})); logaddexp({x}, {p})
sqrt({x} ** 2 + c); abs({x} + {p}); sign({data}) * {x}; sin({x}); cos({x}); tan(tanh({x}))
arctan({x}); arcsin(tanh({x}) / 2); arccos(sin({x}) / 2); arctan2({x}, 1 + {p} ** 2); tanh({x})
sinh(tanh({x})); log(cosh({x})); erf({x}); gammaln(1 + softplus({x})); maximum({x}, {p})
minimum({x}, {data}); maximum(0, {x} + {p}); clip({x}, -0.5, 2) + {other}; hypot({x}, {p})
where({x} > {p}, {x}, {other} * {q}); where({x} > 0, sqrt({x}), {p}); ({data} > 0) * {x} + {p}
where(({data} > 0) & ~({x} > 1), {x}, -{other}); sigmoid({x}); softplus({x}); relu({x} + {p})
leaky_relu({x}, 0.1); elu({x}); gelu({x}); silu({x}); 1 / (1 + exp(-{x})); log(sigmoid({x}))
log(1 - sigmoid({x})); exp({x}) / (exp({x}) + exp({p})); log2(2 + cos({x})); swish({x}, {p})
log(sigmoid({p}) * exp({x}) + (1 - sigmoid({p})) * exp({other})); {x} / m + pi
log10(1 + {x} ** 2); erfc({x}); ndtr({x} - {p}); log_ndtr({x}); arcsinh({x}); arccosh(2 + {x} ** 2)
arctanh(tanh({x}) / 2); digamma(1 + softplus({x})); exp2(sin({x})); logit(0.1 + 0.8 * sigmoid({x}))
(1 + c * exp(tanh({x}))) ** 7; log1p({p} ** 2 * exp(tanh({x}))); {x} * (({data} > 0) * ({x} < 1))
"""
ALONG_AN_AXIS = """
sum({x}, axis={a}); {x}.mean({a}); np.max({x}, {a}); {x} - min({x}, axis={a}, keepdims=True) / 2
{x} - mean({x}, axis={a}, keepdims=True) + {p}; var({x}, axis={a}); norm({x}, axis={a})
{x} / (c + std({x}, axis={a}, keepdims=True)); logsumexp({x}, axis={a}); softmax({x}, axis={a})
log_softmax({x}, axis={a}); log(softmax({x}, axis={a})); cumsum({x}, axis={a}); flip({x}, {a})
exp({x}) / sum(exp({x}), axis={a}, keepdims=True); log(sum(exp({x}), axis={a})); {x} * mean({x})
{x}[{at}0]; {x}[{at}-1]; {x}[{at}::2]; {x}[{at}None]; {x}[{at}{index}]; {x}.T; {x}.ravel()
concatenate([{x}, tanh({other})], axis={a}); concatenate([{x}, {other}], {a})[{at}1:]
stack([{x}, {other}], axis={a}); swapaxes({x}, {a}, -1); moveaxis({x}, {a}, 0)
squeeze({x}[{at}:1], axis={a}); {x}.reshape({n}, -1); {x}.reshape(-1, 1).reshape({x}.shape) * {p}
pad({x}, (1, 0)); prod(stack([{x}, {other}]), axis=0)
tile({x}, 2); repeat({x}, 2, axis={a}); {x} * zeros({x}.shape) + ones({x}.shape) * {p} + {other}
roll({x}, -2, axis={a}) * {other}; diff(concatenate([{x}, {other} ** 2], {a}), axis={a})
norm({x}, 3, axis={a}); norm({x} + {p}, 1, axis={a}); {x}[{at}[0, -1, 0]]
log(cumsum(exp({x}), axis={a})); {x} * any({data} > 0, axis={a}, keepdims=True)
moveaxis({x}, {a}, -1) * (arange({n}) * 0.5 + 1.0)
moveaxis({x}, {a}, -1) * linspace(0, 1, {n} + 1)[1:]
moveaxis({x}, {a}, -1) * arange({n}); tensordot({x}, {weights}, ([{a}], [0]))
"""
ON_MATRICES = """
{left} @ {x}; {x} @ {right}; tanh({left} @ {x}); np.dot({x}, {right}); {x} @ {vector}
{x} @ {other}.mT; {x}.mT @ {x}; tril({x}); triu({x}, 1) + {p}; {x} @ {right} @ {right}.T
einsum("...ij,jk,...ij->...ik", {x}, {right}, {other}); einsum("...ij,...ij->...j", {x}, {other})
einsum("...ii->...i", {gram}); solve({gram}, {x}.mT); inv({gram}); logdet({gram})
{x} @ cholesky({gram}); trace({gram}, axis1=-2, axis2=-1); {x} @ diag({vector})
outer({x}.sum(-1), {vector}); np.linalg.trace({gram}); {x} @ scipy.linalg.cholesky({gram})
inner({x}, {vector}); norm({x}, inf, axis=(-2, -1))
"""
ON_EXAMPLES = """
{x} + {embedded}; {x} * {labels}; {x} + {labels} * {p}
"""
LOSSES = """
mean({x} ** 2); sum({x} * {data}) / m; mean(({x} - {data}) ** 2) + c * sum({p} ** 2)
sqrt(mean(({x} - {data}) ** 2)); logsumexp({x}); mean(abs({x} - {data})); norm({x} - {data})
-mean({target} * log(sigmoid({x})) + (1 - {target}) * log(1 - sigmoid({x})))
mean(exp(tanh({x})) - {target} * tanh({x})); sum(tanh({x}))
"""
CLASS_LOSSES = """
-mean(log_softmax({x}, axis={classes})[{pick}]); -sum(log(softmax({x}, axis={classes})[{pick}]))
-sum({labels} * log(softmax({x}, axis={classes}))) / m
"""
# Reassigning a name: `h` starts as the latest step.
STATEMENTS = [
    "h = {x}\nfor _ in range(2):\n    h = tanh(h * {p} + {other})",
    "h = {x}\nh += {p}\nh *= cos(h)",
    "h = {x}\nfor t in range(1, 3):\n    h = h + sin(h) / t",
    "h = {x}\nfor t in range(1, len({series})):\n    h = tanh(h * {p} + {series}[t - 1] * {other})",
    "h = {x}\nfor z in {series}[::-1]:\n    if z > 0:\n        h = sin(h + z * {p})",
    "hs = [{x}]\nfor z in {series}:\n    hs.append(cos(hs[-1] * {p} + z))\nh = mean(hs, axis=0)",
    "H = zeros((len({series}), *{x}.shape))\nH[0] = {x}\nfor t in range(1, len(H)):\n"
    "    H[t] = tanh(H[t - 1] + {series}[t] * {p})\nh = sum(H, axis=0)",
    "h = {x}\nfor t in range(20):\n    h = h + sin(h * {p} + t) / 20",
]


def patterns(table):
    return [pattern.strip() for line in table.strip().split("\n") for pattern in line.split(";")]


class Writer:
    """Fills patterns, declaring what they need. `writer[field]` is a field's text."""

    def __init__(self, rng, examples_in_rows):
        self.rng = rng
        self.declarations = ["c: const = 0.5", "def swish(z, beta=1): return z * sigmoid(beta * z)"]
        self.lines, self.shapes, self.fields = [], {}, {}
        features = rng.choice([["n"], ["n"], ["n"], ["3"], ["T", "n"]])
        shape = ["m", *features] if examples_in_rows else [*features, "m"]
        self.x = self.declare("input", shape)
        self.shapes[self.x] = shape
        self.add("{x} @ {right} + {p}" if examples_in_rows else "{left} @ {x} + {p}")

    @property
    def shape(self):
        return self.shapes[self.x]

    def declare(self, role, shape):
        name = {"input": "X", "index": "y", "param": "W", "state": "S"}[role] + str(
            len(self.declarations)
        )
        self.declarations.append(f"{name}: {role}" + (f"[{', '.join(shape)}]" if shape else ""))
        return name

    def text(self, *last):
        return "\n".join([*self.declarations, *self.lines, *last]) + "\n"

    def fill(self, pattern):
        self.fields = {}
        return pattern.format_map(self)

    def add(self, pattern):
        name, code = f"Z{len(self.lines)}", self.fill(pattern)
        self.lines.append(f"{code}\n{name} = h" if "\n" in code else f"{name} = {code}")
        (output,) = read(self.text(f"out: output = {name}")).outputs
        self.x, self.shapes[name] = name, [spell_size(size) for size in output.shape]

    def choices(self):
        tables = [patterns(ELEMENTWISE)] * 4 + [STATEMENTS] * 2
        if 0 < len(self.shape) < 4 and len("".join(self.shape)) < 14:
            tables += [patterns(ALONG_AN_AXIS)] * 3
        if 1 < len(self.shape) < 4 and len("".join(self.shape)) < 8:
            tables += [patterns(ON_MATRICES)] * 2
        return tables + [patterns(ON_EXAMPLES)] * self.has_classes()

    def losses(self):
        return CLASS_LOSSES if self.has_classes() and self.rng.random() < 0.3 else LOSSES

    def model(self):
        """The text of a model with a loss or, now and then, of a layer."""
        for _ in range(self.rng.randint(1, 5)):
            self.add(self.rng.choice(self.rng.choice(self.choices())))
        output = f"out: output = {self.x}"
        if self.rng.random() < 0.15:
            return self.text(output)
        loss = f"J: loss = {self.fill(self.rng.choice(patterns(self.losses())))}"
        return self.text(*[output] * (self.rng.random() < 0.5), loss)

    def has_classes(self):
        return len(self.shape) == 2 and self.shape.count("m") == 1

    def __getitem__(self, field):
        if field not in self.fields:
            self.fields[field] = self._field(field)
        return self.fields[field]

    def _field(self, field):
        rng, shape, x = self.rng, self.shape, self.x
        width = rng.choice(["h1", "h2", "h1", "1", "2"])
        in_rows = shape[:1] == ["m"]
        match field:
            case "x":
                return x
            case "other":
                return rng.choice([name for name, own in self.shapes.items() if own == shape])
            case "p" | "q":
                # Before a first product, the bias must fit the product instead.
                own = shape if self.lines else []
                own = [size if "m" not in size and rng.random() < 0.8 else "1" for size in own]
                own = own[rng.choice([0, 0, 0, len(own) // 2, len(own)]) :]
                is_slip = len(own) == 1 and shape[-2:] == [own[0], "1"]
                return self.declare("param", [] if is_slip else own)
            case "data" | "target":
                name = self.declare("input", shape)
                self.declarations += [f"assert 0 <= {name} <= 1"] * (field == "target")
                return name
            case "series":
                return self.declare("input", ["L"])
            case "a":
                return rng.randrange(-len(shape), len(shape))
            case "n":
                return shape[self["a"]]
            case "at":
                return ":, " * (self["a"] % len(shape))
            case "index":
                return self.declare("index", [rng.choice(["k", "m"])])
            case "weights":
                return self._factor([self["n"], width])
            case "left":
                return self._factor([width, shape[-2]])
            case "right":
                return self._factor([shape[-1], width])
            case "vector":
                return self._factor([shape[-1]])
            case "gram":
                return f"({x}.mT @ {x} + eye({shape[-1]}))"
            case "y":
                return self.declare("index", ["m"])
            case "classes":
                return int(in_rows)
            case "pick":
                return f"arange(m), {self['y']}" if in_rows else f"{self['y']}, arange(m)"
            case "labels":
                return f"one_hot({self['y']}, {shape[in_rows]})" + ("" if in_rows else ".T")
            case "embedded":
                table = self._factor(["v", shape[1]] if in_rows else [shape[0], "v"])
                return f"{table}[{'' if in_rows else ':, '}{self['y']}]"
        raise KeyError(field)

    def _factor(self, shape):
        """A parameter, unless it would grow with the examples."""
        return self.declare("input" if "m" in "".join(shape) else "param", shape)


def random_model(rng, examples_in_rows):
    return Writer(rng, examples_in_rows).model()
