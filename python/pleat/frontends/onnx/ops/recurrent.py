"""RNN, GRU and LSTM. The inputs of all steps are multiplied at once, before the loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from pleat.frontends import builder as b
from pleat.frontends.builder import Tensor, Unsupported
from pleat.frontends.onnx.node import Node
from pleat.frontends.onnx.signatures import op

Activation = Callable[[Tensor], Tensor]
# The defaults of alpha and beta, as far as it takes them, and the function.
_ACTIVATIONS: dict[str, tuple[list[float], Callable[..., Tensor]]] = {
    **{
        name: ([], partial(b.apply, name))
        for name in ("relu", "tanh", "sigmoid", "softsign", "softplus")
    },
    "affine": ([1, 0], lambda alpha, beta, x: x * alpha + beta),
    "leakyrelu": ([0.01], lambda alpha, x: b.apply("leaky_relu", x, alpha)),
    "thresholdedrelu": ([1], lambda alpha, x: b.where(x > alpha, x, 0)),
    "scaledtanh": ([1, 1], lambda alpha, beta, x: b.apply("tanh", x * beta) * alpha),
    "hardsigmoid": ([0.2, 0.5], lambda a, c, x: b.apply("hard_sigmoid", x, alpha=a, beta=c)),
    "elu": ([1.0], lambda alpha, x: b.apply("elu", x, alpha=alpha)),
}


@dataclass(frozen=True)
class _Direction:
    node: Node
    weights: Tensor
    # Only that of the hidden state.
    bias: Tensor
    peepholes: Tensor | None
    activations: Sequence[Activation]
    # What the hidden state passes on its way into a product.
    rounding: Activation | None

    def project(self, h: Tensor, first: int, count: int) -> Tensor:
        """The hidden state's share of some gates."""
        start, rows = first * h.shape[1], count * h.shape[1]
        h = self.rounding(h) if self.rounding else h
        product = b.contract([(h, "bk"), (b.narrow(self.weights, 0, start, rows), "nk")], "bn")
        return product + b.narrow(self.bias, 0, start, rows)

    def activate(self, which: int, x: Tensor) -> Tensor:
        bound = self.node.attr["clip"]
        return self.activations[which](x if bound is None else b.apply("clamp", x, -bound, bound))


def _gates(x: Tensor, count: int) -> list[Tensor]:
    return b.split(x, [x.shape[-1] // count] * count, -1)


def _rnn(d: _Direction, x: Tensor, h: Tensor) -> list[Tensor]:
    return [d.activate(0, x + d.project(h, 0, 1))]


def _gru(d: _Direction, x: Tensor, h: Tensor) -> list[Tensor]:
    both, own = b.split(x, [2 * h.shape[1], h.shape[1]], 1)
    update, reset = _gates(d.activate(0, both + d.project(h, 0, 2)), 2)
    is_late = d.node.attr["linear_before_reset"]
    new = d.activate(
        1, own + (reset * d.project(h, 2, 1) if is_late else d.project(reset * h, 2, 1))
    )
    return [(1 - update) * new + update * h]


def _lstm(d: _Direction, x: Tensor, h: Tensor, cell: Tensor) -> list[Tensor]:
    def gate(which: int, seen: Tensor) -> Tensor:
        peephole = None if d.peepholes is None else _gates(d.peepholes, 3)[which]
        return d.activate(0, sums[which] if peephole is None else sums[which] + peephole * seen)

    sums = _gates(x + d.project(h, 0, 4), 4)
    entering = gate(0, cell)
    kept = 1 - entering if d.node.attr["input_forget"] else gate(2, cell)
    cell = kept * cell + entering * d.activate(1, sums[3])
    return [gate(1, cell) * d.activations[2](cell), cell]


_CELLS: dict[str, tuple[Callable[..., list[Tensor]], int, list[str]]] = {
    "RNN": (_rnn, 1, ["Tanh"]),
    "GRU": (_gru, 3, ["Sigmoid", "Tanh"]),
    "LSTM": (_lstm, 4, ["Sigmoid", "Tanh", "Tanh"]),
}


def _activations(n: Node, defaults: list[str]) -> list[Activation]:
    supplies = [iter(n.attr[f"activation_{name}"] or []) for name in ("alpha", "beta")]
    found: list[Activation] = []
    for name in n.attr["activations"] or defaults:
        if name.lower() not in _ACTIVATIONS:
            raise Unsupported(f"'{name}' is no activation")
        own, function = _ACTIVATIONS[name.lower()]
        found.append(partial(function, *map(next, supplies, own)))
    return found


def _sweep(
    cell: Callable[..., list[Tensor]],
    x: Tensor,
    state: list[Tensor],
    live: Tensor | None,
    back: bool,
) -> tuple[list[Tensor], list[Tensor]]:
    def step(state: list[Tensor], now: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        following = cell(now[0], *state)
        if live is None:
            return following, following[:1]
        held = [b.where(now[1], new, old) for new, old in zip(following, state, strict=True)]
        return held, [b.where(now[1], following[0], 0)]

    inputs = [x] if live is None else [x, live]
    return b.sweep(step, state, inputs, reverse=back)


@op(*_CELLS)
def recur(n: Node, rounding: Activation | None = None) -> tuple[Tensor, ...]:
    (cell, gates, defaults), graph = _CELLS[n.op], b.current()
    ways = n.choice(
        "direction", {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
    )
    activations, is_batch_first = _activations(n, defaults * len(ways)), n.attr.get("layout")

    def by_time(x: Tensor) -> Tensor:
        return b.swapaxes(x, 0, 1) if is_batch_first else x

    x, hidden = by_time(b.widen(n["X"])), n["R"].shape[2]
    (length, batch, features), rows = x.shape, gates * hidden
    weights = graph.retype(b.widen(n["W"]), [len(ways), rows, features])
    recurrences = graph.retype(b.widen(n["R"]), [len(ways), rows, hidden])
    biases = b.widen(n["B"]) if n.has("B") else b.full([len(ways), 2 * rows], 0, x.dtype)
    starts = [
        graph.retype(by_time(b.widen(n[key])), [len(ways), batch, hidden])
        if n.has(key)
        else b.full([len(ways), batch, hidden], 0, x.dtype)
        for key in ("initial_h", "initial_c")[: 1 + (n.op == "LSTM")]
    ]
    live = None
    if n.has("sequence_lens"):
        lengths = b.expand_dims(graph.retype(n["sequence_lens"], [batch]), 1)
        live = b.positions(length, 0, 3, lengths.dtype) < lengths
    outputs, ends = [], []
    for way, is_backward in enumerate(ways):
        own_bias, bias = b.split(b.pick(biases, 0, way), [rows, rows], 0)
        peepholes = b.pick(b.widen(n["P"]), 0, way) if n.has("P") else None
        own = activations[way * len(defaults) : (way + 1) * len(defaults)]
        direction = _Direction(n, b.pick(recurrences, 0, way), bias, peepholes, own, rounding)
        inputs = b.contract([(x, "tbk"), (b.pick(weights, 0, way), "nk")], "tbn") + own_bias
        state = [b.pick(start, 0, way) for start in starts]
        state, (output,) = _sweep(partial(cell, direction), inputs, state, live, is_backward)
        if live is not None:
            # As in ONNX Runtime, an empty sequence ends with zeros.
            state = [b.where(lengths > 0, each, 0) for each in state]
        outputs.append(output)
        ends.append(state)
    y = b.stack(outputs, 1)
    results = [b.transpose(y, [2, 0, 1, 3]) if is_batch_first else y]
    results += [by_time(b.stack(each)) for each in zip(*ends, strict=True)]
    return tuple(b.cast(each, n["X"].dtype) for each in results)
