"""More workloads of other kinds: shared weights, basis functions, rankings, heavy tails."""

from benchmarks.arrays import Array, Arrays
from benchmarks.workloads.workload import Problem, Workload, coin_flips, equations, weights


def recurrent_loss(xp: Arrays, U: Array, W: Array, b: Array, v: Array, X: Array, y: Array) -> Array:
    drive = xp.affine(X, U, xp.row(b))
    state = xp.tanh(drive)
    for _ in range(3):
        state = xp.tanh(xp.affine(state, W, drive))
    return xp.binary_cross_entropy(xp.matmul(state, v), y)


RECURRENT = Workload(
    "recurrent",
    "12-24-1, one tanh layer applied four times",
    256,
    equations("""
        X: input[m, n]
        y: input[m]
        U: param[n, h]
        W: param[h, h]
        b: param[h]
        v: param[h]
        D = X @ U + b
        H = tanh(D)
        for _ in range(3):
            H = tanh(H @ W + D)
        p: output = sigmoid(H @ v)
        J: loss = -mean(y * log(p) + (1 - y) * log(1 - p))
    """),
    lambda rng, m: Problem(
        {
            "U": weights(rng, 12, 24),
            "W": weights(rng, 24, 24),
            "b": weights(rng, 24),
            "v": weights(rng, 24),
        },
        {"X": rng.normal(size=(m, 12)), "y": coin_flips(rng, m)},
    ),
    recurrent_loss,
)


def radial_loss(xp: Arrays, c: Array, g: Array, v: Array, x: Array, y: Array) -> Array:
    bumps = xp.exp(-xp.row(g) * (xp.column(x) - xp.row(c)) ** 2)
    return xp.squared_error(xp.matmul(bumps, v), y)


RADIAL = Workload(
    "radial",
    "twelve radial basis functions",
    8_000,
    equations("""
        x: input[m]
        y: input[m]
        c: param[k]
        g: param[k] = 1
        v: param[k]
        f: output = exp(-g * (x[:, None] - c) ** 2) @ v
        J: loss = mean((f - y) ** 2)
    """),
    lambda rng, m: Problem(
        {"c": rng.normal(size=12), "g": 0.5 + rng.random(12), "v": weights(rng, 12)},
        {"x": rng.normal(size=m), "y": rng.normal(size=m)},
    ),
    radial_loss,
)


def student_loss(xp: Arrays, w: Array, u: Array, X: Array, y: Array) -> Array:
    log_scale = xp.matmul(X, u)
    residual = (y - xp.matmul(X, w)) * xp.exp(-log_scale)
    return (log_scale + 2.5 * xp.log1p(residual**2 / 4)).mean()


STUDENT = Workload(
    "student",
    "Student-t regression with a fitted scale, 6 features",
    300_000,
    equations("""
        X: input[m, n]
        y: input[m]
        w: param[n]
        u: param[n]
        scale = exp(X @ u)
        r = (y - X @ w) / scale
        J: loss = mean(log(scale) + 2.5 * log1p(r**2 / 4))
    """),
    lambda rng, m: Problem(
        {"w": weights(rng, 6), "u": weights(rng, 6, fan_in=60)},
        {"X": rng.normal(size=(m, 6)), "y": rng.standard_t(4, m)},
    ),
    student_loss,
)

RANKING = Workload(
    "ranking",
    "Bradley-Terry skills of 500 players",
    60_000,
    equations("""
        winner: index[m]
        loser: index[m]
        skill: param[players]
        J: loss = -mean(log(sigmoid(skill[winner] - skill[loser]))) + 0.001 * sum(skill**2)
    """),
    lambda rng, m: Problem(
        {"skill": rng.normal(size=500)},
        {"winner": rng.integers(500, size=m), "loser": rng.integers(500, size=m)},
    ),
    lambda xp, skill, winner, loser: (
        xp.softplus(xp.take(skill, loser) - xp.take(skill, winner)).mean()
        + 0.001 * (skill**2).sum()
    ),
    has_two_layouts=False,
)

WORKLOADS = (RECURRENT, RADIAL, RANKING, STUDENT)
