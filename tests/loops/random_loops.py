"""Writes random programs with loops. Many of them change arrays and lists in place."""

HEADER = """x: input[T]; X: input[T, k]; a: param; b: param; w: param[k]
p: size = 3
u, v = a, 0.5
h, g = w * 2, zeros(k)
s, M = b * x, X * w
us, hs = [b], [w * a]
"""
DEFS = """def same(z): return z
def cell(z, c):
    gate = sin(z + c)
    return gate * w
def smoothed(z):
    for row in X[1:]:
        z = sin(z + row)
    return z"""
LOSS = """
J: loss = u + sin(v) + np.sum(h * w) + np.sum(sin(g + 1)) + s @ x + np.sum(M * X) + a * b
J += np.sum(cumsum(array(us)) ** 2) + np.sum(cumsum(array(hs), axis=0) ** 2)
"""
# {i} is an index, {c} a scalar, {v} a vector, {t} a counter and {n} a small number.
PATTERNS = {
    "range": """range(T); range(T); range(1, T); range(1, T); range({n}, T); range(T - 1)
        reversed(range(T)); range(T - 2, -1, -1); range(T - 1, 0, -1); range(0, T, 2)
        range(1, T - 1); range(-T, 0)""",
    "inner": """range(2); range(p); range({t}); range({t}, T); range(max(0, {t} - 2), {t})
        range(min({t}, p)); reversed(range({t} + 1)); range(T)""",
    "i": "{t}; {t}; {t}; {t}; {t}; {t} - 1; {t} - 1; {t} - 1; {t} + 1; {t} - 2; T - 1 - {t}; 0; -1",
    "c": """u; v; a; x[{i}]; s[{i}]; s[{t} - 1]; us[-1]; h[0]; M[{i}, -1]; sin({c} + {c}); 0.3 * {t}
        sin({c} * b); np.sum(sin({v})); ({c} if {test} else {c}); 0
        {window}""",
    "v": """h; g; w; X[{i}]; M[{i}]; hs[-1]; sin({v} + {c}); sin({v} * {v}); h.copy(); h[::-1]
        ({v} if {test} else {v}); same({v}); sin({v} + w); sin({v} + h)
        cell({v}, {c}); smoothed({v})""",
    "test": """{t} > 0; {t} == 0; {t} < T - 1; {t} >= 2; {t} % 2; {t} != T - 1; x[{t}] > 0; u > 0.2
        not {t}; {t} > 0 and x[{t} - 1] > 0; {t} == 0 or v < 0.4; 0 < {t} < T - 1""",
    "statement": """u = {c}; v = {c}; u += {c}; v -= {c}; u, v = {c}, {c}; h = {v}; g = {v}
        s[{i}] = {c}; s[{t}] = {c}; s[{t}] += {c}; M[{i}] = {v}; M[{t}] = {v}; M[{t}, 0] = {c}
        us.append({c}); hs.append({v}); h += {v}; g *= {c}; h[0] = {c}; g[:] = {v}; h, g = g, h
        h = sin({v}); u = sin({c}); us.insert(0, {c}); g = 0 if {test} else {v}""",
}
_CHOICES = {
    field: [pattern.strip() for line in table.splitlines() for pattern in line.split(";")]
    for field, table in PATTERNS.items()
}


class _Writer:
    """`writer[field]` is a new random text for the field."""

    def __init__(self, rng):
        self.rng, self.counters, self.depth = rng, [], 0

    def __getitem__(self, field):
        if field == "t":
            return self.rng.choice(self.counters[-1:] + self.counters)
        if field == "n":
            return self.rng.randint(0, 3)
        if field == "window":
            return "(np.sum(s[{0} - 2:{0}]) if {0} >= 2 else a)".format(self["t"])
        choices = _CHOICES[field][:3] if self.depth > 2 else _CHOICES[field]
        self.depth += 1
        text = self.rng.choice(choices).format_map(self)
        self.depth -= 1
        return text

    def loop(self):
        counter = "tjq"[len(self.counters)]
        head = f"for {counter} in {self['inner' if self.counters else 'range']}:"
        self.counters.append(counter)
        lines = self.block(head, self.rng.randint(1, 4 - len(self.counters)))
        self.counters.pop()
        return lines

    def block(self, head, count):
        return [head, *(f"    {line}" for _ in range(count) for line in self.statement())]

    def statement(self):
        chance = self.rng.random()
        if chance < 0.12 and len(self.counters) < 2:
            return self.loop()
        if chance < 0.3:
            lines = self.block(f"if {self['test']}:", 1)
            return lines + (self.block("else:", 1) if self.rng.random() < 0.4 else [])
        return [self["statement"]]


def random_program(rng):
    writer = _Writer(rng)
    lines = [line for _ in range(rng.choice([1, 1, 2])) for line in writer.loop()]
    return "\n".join([HEADER + DEFS, *lines]) + LOSS
