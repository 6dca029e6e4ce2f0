"""Random models that mix all that decides a kernel's shape: pairs, couplings, lookups, NumPy."""

import random

HEADS = {
    "examples": "X: input[m, d]\nx: input[m]\nP: input[m, m]\n",
    "no examples": "X: param[m, d]\nx: param[m]\nP: param[m, m]\n",
}
COMMON = "g: index[m]\nW: param[d, h]\nE: param[h, d]\nw: param[d]\nb: param[h]\ns: param\n"
START = {"md": ["X"], "m": ["x"], "mm": ["P"], "dh": ["W"], "hd": ["E"], "d": ["w"], "h": ["b"]}
# A step's shape, its operands' shapes, and its text.
SEPARATE = [
    ("mh", "md dh", "tanh({0} @ {1})"),
    ("md", "mh dh", "{0} @ {1}.T"),
    ("hm", "md hd", "{1} @ {0}.T"),
    ("mh", "hm h", "{0}.T + {1}"),
    ("m", "md d", "{0} @ {1}"),
    ("m", "mh", "logsumexp({0}, axis=1)"),
    ("m", "hm", "max({0}, axis=0)"),
    ("m", "mh", "{0}[arange(m), g]"),
    ("m", "h m", "{0}[g] * {1}"),
    ("md", "hd md", "{0}[g] - {1}"),
    ("mh", "mh", "cumsum({0}[:, ::-1], axis=1)"),
    ("mh", "mh m", "concatenate([{1}[:, None], {0}[:, 1:] * {0}[:, :-1]], axis=1)"),
    ("md", "md m", "where({1}[:, None] > 0.5, {0}, sin({0}))"),
    ("mdh", "md mh", "{0}[:, :, None] * {1}[:, None, :]"),
    ("mh", "mdh", "sum({0}.reshape(m, h, d), axis=2)"),
    ("md", "mdh mh", 'einsum("mdh,mh->md", {0}, {1})'),
    ("m", "mdh", "logdet({0} @ {0}.mT + eye(d))"),
    ("dh", "md mh", "{0}.T @ {1} / m"),
    ("d", "md m", "{1} @ {0} / m"),
    ("h", "mh", "mean({0}, axis=0)"),
    ("dh", "dh hd", "solve({0} @ {0}.T + eye(d), {1}.T)"),
    ("h", "dh d", "cumsum({1} @ {0})"),
    ("hd", "dh h", "softmax({0} * {1}, axis=0).T"),
    ("d", "hd", "min({0}, axis=0)"),
    ("dh", "hd", "{0}.reshape(d, h)"),
    ("md", "md", "roll({0}, -7, axis=1) * {0}"),
    ("hm", "hm", "log(cumsum(exp({0}), axis=0))"),
]
COUPLED = [
    ("m", "m", "cumsum({0}) / m"),
    ("md", "md", "cumsum({0}, axis=0) / m"),
    ("mh", "mh", "softmax({0}, axis=0)"),
    ("m", "m m", "concatenate([{0}[:1], {0}[1:] * {1}[:-1]])"),
    ("md", "md", "{0}[::-1] * arange(m)[:, None] / m"),
    ("d", "md m", "{1}[1:] @ {0}[:-1] / m"),
    ("m", "m", "{0}[g]"),
    ("h", "mh", "sum({0}[1:] * {0}[:-1], axis=0) * mean({0}[1:, :-1]) / m"),
    ("m", "mm", "sum({0}[1:] * {0}[:-1], axis=0) / m"),
    ("m", "m", "log(cumsum(exp(3 * {0})[::-1]))"),
    ("mh", "mh", "roll({0}, 1, axis=0) * {0}"),
    ("mm", "m m", "{0}[:, None] - {1}"),
    ("mm", "md md", "{0} @ {1}.T"),
    ("mm", "md", "exp(-sum(({0}[:, None] - {0}) ** 2, axis=2))"),
    ("mm", "mm mm", "{0} * {1}.T"),
    ("mm", "mm", "softmax({0}, axis=1)"),
    ("mm", "mm", "tril({0}) + eye(m)"),
    ("md", "mm md", "{0} @ {1} / m"),
    ("hm", "mm hm", "{1} @ {0} / m"),
    ("m", "mm m", "{0}.T @ {1} / m"),
    ("m", "mm", "mean({0}, axis=0)"),
    ("m", "mm", "mean({0}, axis=1)"),
    ("m", "mm", "diagonal({0})"),
    ("m", "mm m", "{1} * logsumexp({0})"),
    ("mm", "mm mm", "{0} @ {1} / m"),
]


def tangled_model(seed, steps=7):
    """Its indices must be below both m and h."""
    rng = random.Random(seed)
    known = {shape: list(names) for shape, names in START.items()}
    choices = SEPARATE + COUPLED * (seed % 3 > 0)
    head = HEADS["no examples" if seed % 4 == 3 else "examples"]
    lines, names = [head if seed % 3 else head.rpartition("P:")[0], COMMON], []
    for number in range(steps):
        shape, operands, text = rng.choice([x for x in choices if set(x[1].split()) <= set(known)])
        # Recent values are the likeliest operands, so that steps form chains.
        picked = [rng.choice(known[x][-2:]) for x in operands.split()]
        value = text.format(*picked)
        if rng.random() < 0.4:
            value = f"sin(s * ({value})) * {rng.choice(known.get(shape, ['s']))}"
        names.append(f"v{number}")
        lines.append(f"{names[-1]} = {value}\n")
        known.setdefault(shape, []).append(names[-1])
    terms = " + ".join(f"mean(cos({name} + s))" for name in names[-3:])
    return "".join(lines) + f"out: output = s * {names[-1]}\nJ: loss = {terms}\n"
