"""Writes random models in which layers, noise, densities, sorting and `grad` meet the basics."""

from random_models import CLASS_LOSSES, LOSSES, Writer, patterns

# The fields are those of `random_models`, and more, such as data of {counts}.
ELEMENTWISE = """
dropout({x}, p=0.3); dropout({x}, keep_prob=c); {x} + {p} * randn_like({x}); {x} * rand_like({x})
np.random.normal({x}, softplus({p})); where(rand_like({x}) < c, {x}, {p})
{x} + np.random.gumbel(size={x}.shape); {x} * np.random.binomial(1, c, {x}.shape)
({x} if training else {x} / 2); stop_gradient({x}) * {other} + {x}; {x} - {other}.detach() / 2
{x} + stop_gradient(round({x}) - {x}); log(sigmoid({x}) + stop_gradient(sigmoid({other})))
exp({x} - stop_gradient(max({x}))); {x} - floor({data} * 3); {x} % 1.5; {x} * ({counts} // 2)
{x} + {counts} % 3; fmod({x}, 2 + sin({p})); ceil({x}) * {p} + {x}; heaviside({data}, 0.5) * {x}
xlogy({target}, sigmoid({x})); xlog1py({target}, -sigmoid({x})); entr(sigmoid({x})); sinc({x})
rel_entr({target}, sigmoid({x})); exprel(tanh({x})); boxcox({positive}, tanh({x})); i0e({x})
log(i0({x})); betaln(softplus({x}), {positive}); ndtri(0.1 + 0.8 * sigmoid({x})); mish({x})
selu({x}); hardswish({x}); softsign({x}); logsigmoid({x}); gelu({x}, approximate="tanh")
cbrt(1 + {x} ** 2); polyval([{p}, 1, c], {x}); interp({x}, [-1.0, 0.5, 2.0], [0.0, 1.0, -1.0])
stats.norm.logpdf({data}, {x}, exp({p})); stats.norm.logcdf({x}, {p}); stats.t.logpdf({x}, 3 + c)
stats.t.logpdf({data}, exp({p}), {x}); stats.laplace.cdf({data}, {x}); stats.cauchy.logsf({x})
stats.logistic.pdf({x}, {p}); stats.gumbel_r.cdf({x}); stats.skewnorm.logpdf({data}, {p}, {x})
stats.vonmises.logpdf({data}, softplus({p}), {x}); stats.expon.logsf({positive}, scale=exp({x}))
stats.gamma.logpdf({positive}, softplus({x})); stats.lognorm.logcdf({positive}, c, scale=exp({x}))
stats.weibull_min.logpdf({positive}, softplus({p}), scale=softplus({x}))
stats.beta.logpdf(sigmoid({x}), 1 + c, softplus({p})); stats.poisson.logpmf({counts}, exp({x}))
stats.poisson.pmf({counts}, softplus({x})); stats.binom.pmf({counts}, {counts} + 2, sigmoid({x}))
stats.nbinom.logpmf({counts}, softplus({p}), sigmoid({x})); stats.geom.pmf({counts}, sigmoid({x}))
stats.bernoulli.logpmf({data} > 0, sigmoid({x})); stats.truncnorm.logpdf(tanh({x}), -2, 3, sin({p}))
huber_loss({x}, {data}, reduction="none"); smooth_l1_loss({x}, {p} + 0 * {data}, reduction="none")
binary_cross_entropy(sigmoid({x}), {target}, reduction="none")
grad(sin({x}) * {p}, {x}); grad(grad(tanh({x} * {p}), {x}), {x}); {x} + grad(logsumexp({x}), {x})
{x} * sum(grad({x}, {first}) ** 2); {x} + tanh(mean(grad(tanh({x}), {first})))
"""
ALONG_AN_AXIS = """
sort({x}, axis={a}); median({x}, axis={a}); {x} - median({x}, axis={a}, keepdims=True) / 2
quantile({x}, 0.3, axis={a}); take_along_axis({other}, argsort({x}, axis={a}), {a}) + {x}
take_along_axis({x}, argmax({data}, axis={a}, keepdims=True), {a}); {x} * argmin({data})
prod(cos({x}), axis={a}); cumprod(sin({x}), axis={a}); np.logaddexp.accumulate({x}, axis={a})
nanmean(where({data} > 1, np.nan, {x}), axis={a}); average({x}, axis={a}, weights={positive})
normalize({x}, dim={a}); cosine_similarity({x}, {data}, dim={a}); layer_norm({x} + {data})
rms_norm({x}, eps=0.1); trapezoid({doubled}, axis={a}); entr(softmax({x}, axis={a}))
kl_div(log_softmax({x}, axis={a}), softmax({other} * 2, axis={a}).detach(), reduction="none")
sliding_window_view({doubled}, 2, axis={a}).prod(-1)
take({x}, argsort({series}) % {n}, axis={a})
np.pad({x}, 1, mode="edge"); cumsum(sort({x}, axis={a}), axis={a}); ptp({x}, {a})
"""
ON_MATRICES = """
eigvalsh({gram}); sum(svdvals({x}) ** 3, -1); det({gram} / 4); slogdet({gram})[1]
{x} @ matrix_power({gram} / 4, 2); solve_triangular(cholesky({gram}), {x}.mT, lower=True)
{x} @ pinv({gram}); qr({gram})[1]; norm({gram}, "nuc", axis=(-2, -1)); {x} @ expm(-{gram} / 9)
conv1d({x}[..., None, :].reshape(-1, 1, {x}.shape[-1]), {kernel}, padding=1)
max_pool1d({x}, 2, padding=1); avg_pool1d({x}, 3, stride=1, padding=1, count_include_pad=False)
"""
ON_ROWS = """
conv1d({x}[:, None], {kernel}, padding="same").sum(1); cdist({x}, {centres}); cdist({x}, {x})
flatten(conv_transpose1d({x}[:, :, None], {spread}, stride=2), 1)
max_pool2d(conv2d({image}, {filters}, padding=1), 2, 1, 1).mean((1, 3))
{x} + {centres}[argmin(cdist({x}, {centres}), axis=1)]; {x} + {embedded}; {x} * {embedded}
{x} - bincount({y} % 3, {x}[:, 0], minlength=3)[{y} % 3, None] / m; {x}[argsort({x}[:, 0])]
{x} * searchsorted(sort({x}[:, 0]), {x}[:, -1])[:, None] / m
stats.multivariate_normal.logpdf({x}, {vector}, {gram})[:, None] + {x}
stats.dirichlet.logpdf(softmax({x}, axis=1).T, softplus({vector}))[:, None] + {x}
"""
STATEMENTS = [
    "h = {x}\nfor z in {series}:\n    h = dropout(tanh(h * {p} + z), p=0.2)",
    "h = {x}\nfor z in {series}:\n    h = h + sin(h * {p}) / 4 + z * randn_like(h)",
    "h = {x}\nfor z in {series}:\n    h = tanh(stop_gradient(h) * {p} + h * z)",
    "h = {x}\nfor z in {series}:\n    h = h.copy()\n    h = h - grad(log(cosh(h * {p} - z)), h)",
    "h = {x}\nfor z in {series}:\n    h = tanh(stats.norm.logcdf(z, h, exp({p})))",
    "h = {x}\nfor z in sort({series}):\n    h = sin(h * z + median(h) * {p})",
    "h = {x}[None].copy()\nh[h < 0] = c\nh = h[0]",
    "{state} = 0.9 * {state} + 0.1 * mean({x})\nh = {x} - {state}",
    "h = {x} * cos({state})\nif training:\n    {state} = max({x})",
]
STATEMENTS_ON_ROWS = [
    "h, {means}, {variances} = batch_norm({x}, {means}, {variances})\nh = h * {vector}",
    "h = zeros((3, {x}.shape[1]))\nnp.add.at(h, {y} % 3, {x})\nh = {x} * h[{y} % 3] / m",
    "h = {x}\nfor z in {series}:\n    h = tanh(conv1d(h[:, None], {kernel}, padding=1)[:, 0] + z)",
    "w, V = eigh({gram})\nh = {x} @ (V / sqrt(w)) @ V.T",
]
# Any one line, on `u`: first where all the turns can run at once, then where they cannot.
LOOPS = [
    "vs = []\nfor z in {series}:\n    u = {x} * cos(z)\n    vs.append({body})\n"
    "h = mean(vs, axis=0)",
    "vs, a = [], 0.5\nfor z in {series}:\n    u = {x} * a + z\n    v = {body}\n"
    "    vs.append(v)\n    a = cos(mean(v))\nh = mean(vs, axis=0)",
]
MORE_LOSSES = """
mse_loss({x}, {data}); l1_loss({x}, {data}, reduction="sum"); median(({x} - {data}) ** 2)
binary_cross_entropy_with_logits({x}, {target}); -sum(stats.norm.logpdf({data}, {x}, softplus({p})))
-mean(stats.poisson.logpmf({counts}, softplus({x}))); soft_margin_loss({x}, sign({data}))
"""
LOSSES_ON_ROWS = """
cross_entropy({x}, {y}); cross_entropy({x}, {y}, label_smoothing=0.1, reduction="sum")
cross_entropy({x}, {y}, softplus({vector}), ignore_index=1); nll_loss(log(softmax({x}, 1)), {y})
"""


class _MixingWriter(Writer):
    def text(self, *last):
        return "from scipy.spatial.distance import cdist\n" + super().text(*last)

    def add(self, pattern):
        if not self.lines or "\n" in pattern or "{first}" in pattern or self.rng.random() < 0.65:
            super().add(pattern)
            return
        loop = self.rng.choice(LOOPS).replace("{x}", self.x).replace("{body}", pattern)
        self.shapes["u"], self.x = self.shape, "u"
        super().add(loop)
        del self.shapes["u"]

    def choices(self):
        tables = [patterns(ELEMENTWISE)] * 3 + [STATEMENTS] * 2
        if 0 < len(self.shape) < 4 and len("".join(self.shape)) < 14:
            tables += [patterns(ALONG_AN_AXIS)] * 3
        if 1 < len(self.shape) < 4 and len("".join(self.shape)) < 8:
            tables += [patterns(ON_MATRICES)]
        tables += [patterns(ON_ROWS), patterns(ON_ROWS), STATEMENTS_ON_ROWS] * self.has_rows()
        return super().choices() if self.rng.random() < 0.3 else tables

    def has_rows(self):
        return self.has_classes() and self.shape[0] == "m" and "m" not in self.shape[1]

    def losses(self):
        on_rows = [LOSSES_ON_ROWS, CLASS_LOSSES] * self.has_rows()
        return self.rng.choice([LOSSES, MORE_LOSSES, *on_rows])

    def _field(self, field):
        match field:
            case "counts" | "positive":
                name = self.declare("input", self.shape)
                rule = "{0} > 0" if field == "positive" else "{0} >= 0 and {0} % 1 == 0"
                self.declarations.append("assert " + rule.format(name))
                return name
            case "first":
                return next(iter(self.shapes))
            case "doubled":
                return f"concatenate([{self.x}, {self['other']}], {self['a']})"
            case "image":
                return f"{self.x}[:, None, :, None] * {self.x}[:, None, None]"
            case "kernel":
                return self.declare("param", ["2", "1", "3"])
            case "filters":
                return self.declare("param", ["2", "1", "3", "2"])
            case "spread":
                return self.declare("param", [self.shape[1], "2", "2"])
            case "centres":
                return self.declare("param", ["k", self.shape[1]])
            case "state" | "means" | "variances":
                return self.declare("state", self.shape[1:] * (field != "state"))
        return super()._field(field)


def random_mixture(rng, examples_in_rows):
    return _MixingWriter(rng, examples_in_rows).model()
