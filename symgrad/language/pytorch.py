"""How to say in a model what PyTorch spells otherwise. Each way gives PyTorch's numbers."""

from collections.abc import Collection

# Its modules, as programs name them.
MODULES = ("torch", "F", "nn")
IMPORT = (
    "Leave it out: PyTorch's layers, losses and activations go by their bare names, as "
    "conv2d(X, W, b) does, and arrays have NumPy's methods."
)
_ONE_TYPE = "Leave it out: arrays have the parameters' float type, and lie on the CPU."
_STATISTICS = "A, mu_run, var_run = batch_norm(Z, mu_run, var_run, gamma, beta)"
_RECURRENT = "Write the loop: `symgrad models {}` prints one to start from."
_ATTENTION = "`symgrad models transformer_block` prints one to start from."
_SPELLINGS = {
    "view": "Write x.reshape(m, -1).",
    "view_as reshape_as": "Write x.reshape(other.shape).",
    "unflatten": "Write x.reshape(...) with all the sizes.",
    "permute": "Write x.transpose(0, 2, 1), with all the axes.",
    "t": "For a transpose, write x.T.",
    "unsqueeze": "Write expand_dims(x, axis), or x[:, None].",
    "expand": "Write broadcast_to(x, shape), or let the operator broadcast.",
    "expand_as": "Write broadcast_to(x, other.shape).",
    "contiguous": "Leave it out: reshape takes any array.",
    "clone": "Write x.copy().",
    "to cuda cpu double half type_as": _ONE_TYPE,
    "cat": "Write concatenate([a, b], axis=1).",
    "chunk": "Write split(x, 3, axis=-1), which makes equal parts.",
    "unbind": "Write moveaxis(x, axis, 0), and unpack it or loop over it.",
    "repeat_interleave": "Write repeat(x, 2, axis=1).",
    "gather": "Write take_along_axis(x, index, axis=1), or x[arange(m), y].",
    "index_select": "Write take(x, index, axis=0).",
    "masked_fill masked_fill_": "Write where(mask, value, x).",
    "clamp clamp_min clamp_max": "Write clip(x, min=0, max=1).",
    "mm bmm mv": "Write a @ b.",
    "mul": "Write a * b.",
    "div": "For a quotient, write a / b.",
    "sub": "Write a - b.",
    "neg": "Write -x.",
    "numel": "Write x.size.",
    "dim": "Write x.ndim.",
    "tensor Tensor as_tensor": "Write array([...]).",
    "upsample Upsample": "Write interpolate(x, scale_factor=2).",
    "no_grad": "Write stop_gradient(x) around what is to have no gradient.",
    "functional": "Leave the prefix out: its functions go by their bare names, as relu(x) does.",
    "Parameter": "Declare it, as in `W: param[n, h]`.",
    "Sequential": "Write one step for each layer.",
    "Linear": "Declare `W: param[h, n]` and `b: param[h]`, and write linear(x, W, b).",
    "Embedding": "Declare `E: param[V, d]`, and write E[tokens].",
    "BatchNorm1d BatchNorm2d": f"Declare the statistics as state, and write `{_STATISTICS}`.",
    "RNN RNNCell": _RECURRENT.format("rnn"),
    "GRU GRUCell": _RECURRENT.format("gru"),
    "LSTM LSTMCell": _RECURRENT.format("lstm"),
    "MultiheadAttention TransformerEncoderLayer": _ATTENTION,
    "BCELoss": "Write binary_cross_entropy(P, Y).",
    "BCEWithLogitsLoss": "Write binary_cross_entropy_with_logits(Z, Y).",
}
INSTEAD = {name: remedy for names, remedy in _SPELLINGS.items() for name in names.split()}
# NumPy has these too, with another meaning.
CAVEATS = {
    **dict.fromkeys(["var", "std"], "PyTorch's default also needs ddof=1."),
    "split": "It takes the number of parts, where PyTorch's takes their length.",
    "transpose": "To exchange two axes, write swapaxes(x, 1, 2).",
    "pad": "It takes a pair for each axis, from the first: pad(x, ((0, 0), (1, 1))).",
    "meshgrid": 'For PyTorch\'s order, add indexing="ij".',
    "svd": "Its third result is the transpose of PyTorch's.",
    "median": "Of an even number of entries it is the mean of the middle two.",
}


def remedy_for(name: str, functions: Collection[str]) -> str:
    """For `F.name`, `torch.name` or `nn.Name`."""
    if name in INSTEAD:
        return INSTEAD[name]
    if name in functions:
        return f"Write {name}(...) without the prefix. {CAVEATS.get(name, '')}".strip()
    folded = {function.replace("_", ""): function for function in functions}
    function = folded.get(name.lower()) or folded.get(name.lower().removesuffix("loss"))
    if function and name[0].isupper():
        return f"Call the function {function}(...), and declare any weights as param."
    return ""
