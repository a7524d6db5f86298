"""Attention, and rotary positions."""

import math

from pleat.frontends import builder as b
from pleat.frontends.builder import Operand, Size, Tensor, Unsupported
from pleat.frontends.onnx.node import Node
from pleat.frontends.onnx.signatures import op


def split_heads(x: Tensor, heads: int | None) -> Tensor:
    """[batch, heads, length, size], from [batch, length, heads * size] or itself."""
    if x.ndim == 4:
        return x
    if x.ndim != 3 or not heads or heads < 0:
        raise Unsupported(f"{list(x.shape)} cannot be split into {heads} heads")
    return b.swapaxes(b.split_axis(x, 2, [heads, x.shape[2] // heads]), 1, 2)


def join_heads(x: Tensor) -> Tensor:
    return b.join_axes(b.swapaxes(x, 1, 2), 2, 2)


def after(past: Tensor | None, new: Tensor) -> Tensor:
    return new if past is None else b.concatenate([past, new], 2)


def default_scale(query: Tensor) -> Operand:
    if isinstance(size := query.shape[-1], int):
        return 1 / math.sqrt(size)
    return b.apply("rsqrt", b.full((), size, b.working_type(query.dtype)))


def restricted(mask: Tensor | None, is_seen: Tensor) -> Tensor:
    if mask is None:
        return is_seen
    return mask & is_seen if mask.dtype == b.BOOL else b.where(is_seen, mask, -math.inf)


def distances(queries: Size, keys: Size, offset: Tensor | Size) -> Tensor:
    """How far each key lies before each query, if `offset` keys lie before the first."""
    return b.positions(queries, 0, 2) + offset - b.positions(keys, 1, 2)


def _scores(n: Node, query: Tensor, key: Tensor, mask: Tensor | None, scale: Operand) -> Tensor:
    """The stage of the scores that the node asks for."""
    stage, cap = n.one_of("qk_matmul_output_mode", 0, 1, 2, 3), n.attr["softcap"]
    key = b.repeat(key, query.shape[1] // key.shape[1], 1)
    y = b.matmul(query, b.swapaxes(key, 2, 3), b.working_type(query.dtype)) * scale
    if stage >= 1 and cap > 0:
        y = b.apply("tanh", y / cap) * cap
    if stage >= 2 and mask is not None:
        y = y + (
            b.where(mask, 0, -math.inf, y.dtype) if mask.dtype == b.BOOL else b.cast(mask, y.dtype)
        )
    if stage == 3:
        y = b.where(b.eq(b.reduce("max", y, -1, keepdims=True), -math.inf), 0, b.softmax(y, -1))
    return b.cast(y, query.dtype)


@op("Attention")
def attention(n: Node) -> tuple[Tensor | None, ...]:
    query = split_heads(n["Q"], n.attr["q_num_heads"])
    key = after(n.get("past_key"), split_heads(n["K"], n.attr["kv_num_heads"]))
    value = after(n.get("past_value"), split_heads(n["V"], n.attr["kv_num_heads"]))
    queries, keys, mask = query.shape[2], key.shape[2], n.get("attn_mask")
    if mask is not None:
        is_flag = mask.dtype == b.BOOL
        mask = mask if is_flag else b.cast(mask, query.dtype)
        mask = b.pad(mask, [(0, keys - mask.shape[-1])], False if is_flag else -math.inf)
    offset: Tensor | Size = n["past_key"].shape[2] if n.has("past_key") else 0
    if n.has("nonpad_kv_seqlen"):
        lengths = b.along_channels(n["nonpad_kv_seqlen"], 4, 0)
        mask, offset = restricted(mask, b.positions(keys, 0, 1) < lengths), lengths - queries
    behind, is_causal = distances(queries, keys, offset), bool(n.attr["is_causal"])
    if is_causal and (offset != 0 or n.wants(3)):
        mask, is_causal = restricted(mask, behind >= 0), False
    for name, reach in (("left_window_size", behind), ("right_window_size", -behind)):
        if n.attr.get(name, -1) >= 0:
            mask = restricted(mask, reach <= n.attr[name])
    scale = default_scale(query) if n.attr["scale"] is None else n.attr["scale"]
    cap = max(n.attr["softcap"], 0.0)
    y = b.attention(
        query, key, b.cast(value, query.dtype), mask, scale=scale, causal=is_causal, softcap=cap
    )
    scores = _scores(n, query, key, mask, scale) if n.wants(3) else None
    return join_heads(y) if n["Q"].ndim == 3 else y, key, value, scores


def rotate(x: Tensor, cosines: Tensor, sines: Tensor, interleaved: bool) -> Tensor:
    """Turns the first pairs of each head. The angles are [batch, length, pairs]."""
    pairs, wide = cosines.shape[-1], b.widen(x)
    cosines, sines = (b.expand_dims(b.cast(each, wide.dtype), -3) for each in (cosines, sines))
    turned, rest = b.split(wide, [2 * pairs, x.shape[3] - 2 * pairs], 3)
    axis = 4 if interleaved else 3
    turned = b.split_axis(turned, 3, [pairs, 2] if interleaved else [2, pairs])
    first, second = b.pick(turned, axis, 0), b.pick(turned, axis, 1)
    cosines, sines = b.align(cosines, first.shape), b.align(sines, first.shape)
    turned = b.stack([first * cosines - second * sines, first * sines + second * cosines], axis)
    return b.cast(b.concatenate([b.join_axes(turned, 3, 2), rest], 3), x.dtype)


@op("RotaryEmbedding")
def rotary_embedding(n: Node) -> Tensor:
    x, tables = split_heads(n[0], n.attr["num_heads"]), [n["cos_cache"], n["sin_cache"]]
    pairs = (n.attr["rotary_embedding_dim"] or x.shape[3]) // 2
    if n.has("position_ids"):
        tables = [b.take(table, n["position_ids"], 0) for table in tables]
    cosines, sines = (b.narrow(table, -1, 0, pairs) for table in tables)
    y = rotate(x, cosines, sines, bool(n.attr["interleaved"]))
    return join_heads(y) if n[0].ndim == 3 else y
