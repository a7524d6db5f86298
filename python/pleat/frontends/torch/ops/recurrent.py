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
        memory = b.apply("sigmoid", keep) * state[1] + b.apply("sigmoid", take) * b.apply(
            "tanh", new
        )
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


@translates("lstm.input gru.input rnn_tanh.input rnn_relu.input pleat.recur")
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
    kind: str = "",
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
            end, rows = _sweep(kind or call.name, x, state, own, reverse=bool(direction))
            ends.append(end)
            halves += rows
        x = b.concatenate(halves, -1)
    return [b.swapaxes(x, 0, 1) if is_batch_first else x, *map(b.stack, zip(*ends, strict=True))]


@translates("_ctc_loss")
def _ctc_loss(
    call: Call, scores: Tensor, targets: Tensor, steps: Any, lengths: Any, blank: int, _: bool
) -> Any:
    """The forward algorithm over the labels, with a blank before and after each."""
    steps, lengths = (
        x.astype(b.I64) if isinstance(x, Tensor) else b.from_sizes(x) for x in (steps, lengths)
    )
    steps, lengths = (b.reshape(x, [scores.shape[1], 1]) for x in (steps, lengths))
    b.check(b.reduce("min", (steps >= 0) & (steps <= scores.shape[0])), "an input length is wrong")
    places, never = b.positions(2 * targets.shape[-1] + 1, 1, 2), float("-inf")
    is_label = b.eq(places & 1, 1) & (places / 2 < lengths)
    first = b.scan("sum", lengths, 0, exclusive=True) if targets.ndim == 1 else lengths * 0
    # The label in front stands for the blanks.
    chosen = b.where(is_label, first + places / 2 + 1, 0)
    rows = [b.Along(0)] * (targets.ndim - 1)
    labels = b.gather(b.pad(targets.astype(b.I64), [(1, 0)], blank), [*rows, chosen], chosen.shape)
    may_skip = b.ne(labels, b.pad(labels, [(2, -2)], blank))

    def advance(turn: b.Size, state: list[Tensor]) -> list[Tensor]:
        (paths,) = state
        skipped = b.where(may_skip, b.pad(paths, [(2, -2)], never), never)
        moved = b.apply("log_add_exp", b.pad(paths, [(1, -1)], never), skipped)
        own = b.take_along_axis(b.pick(scores, 0, turn), labels, 1)
        return [b.where(steps > turn, b.apply("log_add_exp", paths, moved) + own, paths)]

    start = b.broadcast_to(b.where(b.eq(places, 0), 0, never, scores.dtype), labels.shape)
    (paths,) = b.for_loop(scores.shape[0], advance, [start])
    ends = (b.take_along_axis(b.pad(paths, [(1, 0)], never), 2 * lengths + n, 1) for n in (0, 1))
    return -b.squeeze(b.apply("log_add_exp", *ends), 1), None
