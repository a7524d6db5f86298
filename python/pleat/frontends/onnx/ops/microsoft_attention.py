"""ONNX Runtime's fused attention ops."""

from pleat.frontends import builder as b
from pleat.frontends.builder import Operand, Size, Tensor, Unsupported, sizes
from pleat.frontends.onnx.node import Node
from pleat.frontends.onnx.ops.attention import (
    after,
    default_scale,
    distances,
    join_heads,
    restricted,
    rotate,
    split_heads,
)
from pleat.frontends.onnx.ops.microsoft import plus
from pleat.frontends.onnx.ops.microsoft_quantization import matmul_integer_to_float
from pleat.frontends.onnx.signatures import extension

_SHARED = {"num_heads": int, "scale": 0.0, "mask_filter_value": -10000.0, "unidirectional": 0}


def _scale(n: Node, query: Tensor) -> Operand:
    scale: float = n.attr["scale"]
    return scale or default_scale(query)


def _unpadded(mask: Tensor, batch: Size, keys: Size) -> Tensor:
    """From lengths, or from a 1 for each key that is seen."""
    if mask.ndim == 1:
        lengths = b.along_channels(b.current().retype(mask, [batch]), 4, 0)
        return b.positions(keys, 0, 1, mask.dtype) < lengths
    if mask.ndim not in (2, 3):
        raise Unsupported(f"a mask of rank {mask.ndim} is not supported")
    return b.expand_dims(mask > 0, range(1, 5 - mask.ndim))


def _attend(n: Node, query: Tensor, key: Tensor, value: Tensor, past: Size) -> Tensor:
    """A hidden key gets a low score here, and not an infinite one."""
    (batch, _, queries, _), keys, bias = query.shape, key.shape[2], n.get("attention_bias")
    if n.has("mask"):
        is_seen = _unpadded(n["mask"], batch, keys)
        bias = plus(b.where(is_seen, 0, n.attr["mask_filter_value"], query.dtype), bias)
    is_causal = bool(n.attr["unidirectional"])
    if is_causal and past != 0:
        bias, is_causal = restricted(bias, distances(queries, keys, past) >= 0), False
    return join_heads(
        b.attention(query, key, value, bias, scale=_scale(n, query), causal=is_causal)
    )


@extension(
    "com.microsoft.Attention",
    "input weights bias? mask? past? attention_bias?",
    qkv_hidden_sizes=list[int],
    **_SHARED,
)
@extension(
    "com.microsoft.QAttention",
    "input weights bias a_scale b_scale mask? a_zero_point? b_zero_point? past?",
    **_SHARED,
)
def attention(n: Node) -> tuple[Tensor, Tensor | None]:
    if n.op == "QAttention":
        projected = matmul_integer_to_float(n)
    else:
        projected = plus(b.matmul(n[0], n["weights"]), n.get("bias"))
    parts = b.split(projected, n.attr.get("qkv_hidden_sizes") or [projected.shape[2] // 3] * 3, 2)
    query, key, value = (split_heads(part, n.attr["num_heads"]) for part in parts)
    past = n["past"].shape[3] if n.has("past") else 0
    if n.has("past"):
        key, value = after(b.pick(n["past"], 0, 0), key), after(b.pick(n["past"], 0, 1), value)
    return _attend(n, query, key, value, past), b.stack([key, value]) if n.wants(1) else None


@extension(
    "com.microsoft.MultiHeadAttention",
    "query key value bias? mask? attention_bias? past_key? past_value?",
    **_SHARED,
)
def multi_head_attention(n: Node) -> tuple[Tensor, Tensor, Tensor]:
    parts = [n[place] for place in range(3)]
    if n.has("bias"):
        hidden, bias = parts[0].shape[2], n["bias"]
        biases = b.split(bias, [hidden, hidden, bias.size - 2 * hidden], 0)
        # Keys and values that come as heads have had theirs.
        parts = [x + own if x.ndim == 3 else x for x, own in zip(parts, biases, strict=True)]
    query, key, value = (split_heads(part, n.attr["num_heads"]) for part in parts)
    past = n["past_key"].shape[2] if n.has("past_key") else 0
    key, value = after(n.get("past_key"), key), after(n.get("past_value"), value)
    return _attend(n, query, key, value, past), key, value


def _rotate_at(n: Node, x: Tensor, places: Tensor, interleaved: int) -> Tensor:
    cosines, sines = (b.take(n[name], places, 0) for name in ("cos_cache", "sin_cache"))
    return rotate(x, cosines, sines, bool(interleaved))


@extension(
    "com.microsoft.RotaryEmbedding",
    "input position_ids cos_cache sin_cache",
    interleaved=0,
    num_heads=0,
    rotary_embedding_dim=0,
    is_packed_batching=0,
    scale=1.0,
)
def rotary_embedding(n: Node) -> Tensor:
    n.one_of("is_packed_batching", 0)
    n.one_of("scale", 1.0)
    turned, places = 2 * n["cos_cache"].shape[1], n["position_ids"]
    b.current().require(n.attr["rotary_embedding_dim"] or turned, "==", turned, "the tables differ")
    x = split_heads(n[0], n.attr["num_heads"] or int(n[0].shape[-1] // turned))
    if places.ndim < 2:
        places = b.reshape(places, ()) + b.iota([x.shape[2]])
    y = _rotate_at(n, x, places, n.attr["interleaved"])
    return join_heads(y) if n[0].ndim == 3 else y


def _write_behind(past: Tensor | None, new: Tensor, starts: Tensor, room: Size) -> Tensor:
    """The cache, with `new` from each sequence's start on."""
    if past is None:
        past = b.full(b.with_size(new.shape, 2, 0), 0, new.dtype)
    cache = b.pad(past, [(0, room - past.shape[2]), (0, 0)])
    return b.scatter(cache, [b.Along(0), b.Along(1), b.Along(2, starts), b.Along(3)], new)


@extension(
    "com.microsoft.GroupQueryAttention",
    "query key? value? past_key? past_value? seqlens_k total cos_cache? sin_cache? position_ids?"
    " attention_bias?",
    num_heads=int,
    kv_num_heads=int,
    scale=0.0,
    softcap=0.0,
    local_window_size=-1,
    do_rotary=0,
    rotary_interleaved=0,
    smooth_softmax=-1,
)
def group_query_attention(n: Node) -> tuple[Tensor, Tensor, Tensor]:
    n.one_of("smooth_softmax", -1, 0)
    heads = [n.attr["num_heads"], n.attr["kv_num_heads"], n.attr["kv_num_heads"]]
    if n.has("key"):
        query, key, value = (split_heads(n[place], heads[place]) for place in range(3))
    else:
        query, key, value = b.split(split_heads(n[0], sum(heads)), heads, 1)
    queries, total = query.shape[2], b.as_extent(n.size("total"))
    room = sizes.maximum(total, n["past_key"].shape[2]) if n.has("past_key") else total
    lengths = b.along_channels(b.cast(n["seqlens_k"], b.I64), 4, 0) + 1
    # A first prompt is padded on the right.
    starts = b.apply("max", lengths - queries, 0)
    if n.attr["do_rotary"]:
        places = b.reshape(starts, [starts.size, 1]) + b.iota([queries])
        if n.has("position_ids"):
            given, is_first = n["position_ids"], b.eq(b.full((), total, b.I64), queries)
            places = b.where(is_first, b.extract(given, [0, 0], [1, 1]) + b.iota([queries]), given)
        query, key = (_rotate_at(n, x, places, n.attr["rotary_interleaved"]) for x in (query, key))
    key = _write_behind(n.get("past_key"), key, starts, room)
    value = _write_behind(n.get("past_value"), value, starts, room)
    behind = distances(queries, total, starts)
    is_seen = (behind >= 0) & (b.positions(total, 0, 1) < lengths)
    if n.attr["local_window_size"] > 0:
        is_seen = is_seen & (behind < n.attr["local_window_size"])
    y = b.attention(
        query,
        b.narrow(key, 2, 0, total),
        b.narrow(value, 2, 0, total),
        restricted(n.get("attention_bias"), is_seen),
        scale=_scale(n, query),
        softcap=max(n.attr["softcap"], 0.0),
    )
    return join_heads(y), key, value
