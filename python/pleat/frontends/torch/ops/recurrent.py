"""Recurrent layers, as loops. PyTorch's decompositions would repeat the cell for each step."""

from collections.abc import Sequence
from typing import Any

from pleat.frontends import builder as b
from pleat.frontends.builder import Tensor
from pleat.frontends.torch.ops.sampling import drop
from pleat.frontends.torch.registry import Call, translates


def _project(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    rows = list(range(x.ndim - 1))
    y = b.contract([(x, [*rows, "k"]), (weight, "nk")], [*rows, "n"])
    return y if bias is None else y + b.widen(bias)


def _cell(kind: str, given: Tensor, own: Tensor, state: list[Tensor]) -> list[Tensor]:
    """`given` and `own` are the projections of the input and of the hidden state."""

    def gates(x: Tensor, count: int) -> list[Tensor]:
        return b.split(x, [x.shape[-1] // count] * count, -1)

    if kind == "lstm":
        take, keep, new, show = gates(given + own, 4)
        memory = b.apply("sigmoid", keep) * state[1] + b.apply("sigmoid", take) * b.apply("tanh", new)
        return [b.apply("sigmoid", show) * b.apply("tanh", memory), memory]
    if kind == "gru":
        (reset, keep, new), (own_reset, own_keep, own_new) = gates(given, 3), gates(own, 3)
        new = b.apply("tanh", new + b.apply("sigmoid", reset + own_reset) * own_new)
        return [new + b.apply("sigmoid", keep + own_keep) * (state[0] - new)]
    return [b.apply(kind.removeprefix("rnn_"), given + own)]


def _sweep(
    kind: str, x: Tensor, start: list[Tensor], weights: Sequence[Tensor], *, reverse: bool
) -> tuple[list[Tensor], list[Tensor]]:
    """`weights` are the two matrices, perhaps two biases, and perhaps a last projection."""
    biases: Sequence[Tensor | None] = weights[2:4] if len(weights) > 3 else (None, None)

    def step(state: list[Tensor], rows: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        hidden, *rest = _cell(kind, rows[0], _project(state[0], weights[1], biases[1]), state)
        hidden = _project(hidden, weights[-1]) if len(weights) % 2 else hidden
        return [hidden, *rest], [hidden]

    return b.sweep(step, start, [_project(x, weights[0], biases[0])], reverse=reverse)


@translates("lstm.input gru.input rnn_tanh.input rnn_relu.input")
def _recur(
    call: Call,
    x: Tensor,
    start: Tensor | Sequence[Tensor],
    weights: Sequence[Tensor],
    _: bool,
    layers: int,
    dropout: float,
    is_training: bool,
    is_bidirectional: bool,
    is_batch_first: bool,
) -> Any:
    starts = [start] if isinstance(start, Tensor) else start
    x, directions = b.widen(b.swapaxes(x, 0, 1) if is_batch_first else x), 1 + is_bidirectional
    count, ends = len(weights) // (layers * directions), list[list[Tensor]]()
    for layer in range(layers):
        if layer and is_training and dropout:
            x = drop(call, x, dropout)[0]
        halves = []
        for direction in range(directions):
            state = [b.widen(b.pick(each, 0, len(ends))) for each in starts]
            own = weights[len(ends) * count :][:count]
            end, rows = _sweep(call.name, x, state, own, reverse=bool(direction))
            ends.append(end)
            halves += rows
        x = b.concatenate(halves, -1)
    return [b.swapaxes(x, 0, 1) if is_batch_first else x, *map(b.stack, zip(*ends, strict=True))]
