"""Random losses of matrix algebra, over one set of names."""

import random

SHAPES = {
    "X": "nn", "A": "nn", "S": "nn", "B": "nk", "W": "nk", "R": "1n",
    "x": "n", "a": "n", "u": "k", "alpha": "",
}  # fmt: skip
UNKNOWNS = ("X", "W", "R", "x", "alpha")


def declarations(names):
    lines = []
    for name in names:
        sizes = f"[{', '.join(SHAPES[name])}]" * bool(SHAPES[name])
        lines.append(f"{name}: {'param' if name in UNKNOWNS else 'input'}{sizes}")
    return "\n".join(lines + ["assert S == S.T"] * ("S" in names))


class Drawn:
    """`text` is a model, in which some parts are named steps."""

    def __init__(self, seed, depth=3):
        self.rng, self.steps, self.names, self.made = random.Random(seed), [], {}, {}
        self.loss = self.array("", depth)
        while self.names.keys().isdisjoint(UNKNOWNS):
            self.loss += f" + {self.array('', depth)}"
        self.head = "\n".join([declarations(self.names), *self.steps])
        self.text = f"{self.head}\nJ: loss = {self.loss}"

    def array(self, shape, depth):
        """Parts come back, so that there are terms to collect."""
        earlier = self.made.setdefault(shape, [])
        if earlier and self.rng.random() < 0.25:
            return self.rng.choice(earlier)
        text = self.leaf(shape) if depth <= 0 else f"({self.compound(shape, depth - 1)})"
        if depth > 0 and shape and self.rng.random() < 0.2:
            name = f"{'Z' if len(shape) == 2 else 'z'}{len(self.steps) + 1}"
            self.steps.append(f"{name} = {text}")
            text = name
        earlier.append(text)
        return text

    def leaf(self, shape):
        options = [(x, x) for x in SHAPES if SHAPES[x] == shape]
        options += [(x, f"{x}.T") for x in SHAPES if len(shape) == 2 and SHAPES[x] == shape[::-1]]
        if not options:
            return f"({self.leaf(shape[0] + 'n')} @ {self.leaf('n' + shape[1])})"
        name, text = self.rng.choice(options)
        self.names[name] = None
        return text

    def compound(self, shape, depth):
        def part(own):
            return self.array(own, depth - self.rng.randrange(2))

        def regular(size):
            return f"{part(size * 2)} / 9 + 2 * eye({size})"

        size = self.rng.choice("nnk")
        if not shape:
            forms = [
                lambda: f"trace({part(size * 2)})",
                lambda: f"trace({part('nk')} @ {part('kn')})",
                lambda: f"{part(size)} @ {part(size)}",
                lambda: f"{part('n')} @ {part('n' + size)} @ {part(size)}",
                lambda: f"norm({part(self.rng.choice(['n', 'nk']))} + 1)**{self.rng.choice('12')}",
                lambda: f"sum({part('nk')} * {part('nk')})",
                lambda: f"sum({part(self.rng.choice(['n', 'nn', '1n']))}**2)",
                lambda: f"{self.rng.choice(['logdet', 'det'])}({regular(size)})",
                lambda: f"{part('')} {self.rng.choice('+-*')} {part('')}",
                lambda: f"{part('')} / (2 + {part('')}**2)",
            ]
            return self.rng.choice(forms)()
        rows, columns = shape[0], shape[1:]
        forms = [lambda: f"{part(rows + size)} @ {part(size + columns)}"] * 3
        forms += [lambda: f"{part(shape)} {self.rng.choice('+-+-*')} {part(shape)}"] * 2
        forms += [lambda: f"{self.rng.choice(['2', '-0.5', part('')])} * {part(shape)}"]
        forms += [lambda: f"tanh({part(shape)})"]
        if rows != "1":
            forms += [lambda: f"solve({regular(rows)}, {part(shape)})"]
        if not columns:
            forms += [
                lambda: f"{part(size)} @ {part(size + rows)}",
                lambda: f"diag({part(rows * 2)})",
            ]
        elif "1" not in shape:
            forms += [
                lambda: f"{part(shape[::-1])}.T",
                lambda: f"outer({part(rows)}, {part(columns)})",
            ]
            forms += [lambda: f"{part(shape)} {self.rng.choice('+*')} {part(columns)}"]
        if rows == columns != "1":
            forms += [lambda: f"inv({regular(rows)})", lambda: f"diag({part(rows)})"]
            forms += [lambda: "{0} @ {0}.T".format(part(rows + size))]  # noqa: UP032
        return self.rng.choice(forms)()
