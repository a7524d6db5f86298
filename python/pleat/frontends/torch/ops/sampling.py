"""Random ops. Their numbers follow from PyTorch's generator, but are not the ones that it gives."""

from typing import Any

from pleat.frontends import builder as b
from pleat.frontends.builder import Operand, Tensor
from pleat.frontends.torch.ops.counting import search_sorted
from pleat.frontends.torch.registry import Call, translates


def _key(call: Call) -> Tensor:
    names = (each.name for each in call.op._schema.arguments)
    if dict(zip(names, call.arguments, strict=True)).get("generator") is not None:
        raise b.Unsupported("it draws from a generator of its own")
    return call.translation.next_key()


def _chances(call: Call, shape: b.Shape) -> Tensor:
    return b.uniform(shape, b.F32, _key(call))


@translates("rand rand_like")
def _rand(call: Call, *_: Any) -> Tensor:
    if b.is_complex(call.dtype):
        part = b.real_type(call.dtype)
        return b.make_complex(*(b.uniform(call.shape, part, _key(call)) for _ in range(2)))
    return b.uniform(call.shape, call.dtype, _key(call))


@translates("uniform prims.uniform")
def _uniform(call: Call, _: Any, low: float, high: float, *rest: Any) -> Tensor:
    values = call.promoted(call.wide(_rand(call)) * (high - low) + low)
    return b.where(values < high, values, low)


@translates("randn randn_like")
def _randn(call: Call, *_: Any) -> Tensor:
    dtype = b.working_type(b.real_type(call.dtype))
    if b.is_complex(call.dtype):
        return b.make_complex(
            *(b.normal(call.shape, dtype, _key(call)) * 0.5**0.5 for _ in range(2))
        )
    return b.normal(call.shape, dtype, _key(call))


@translates("normal")
def _normal(call: Call, center: Operand, spread: Operand, *_: Any) -> Tensor:
    return _randn(call) * call.wide(spread) + call.wide(center)


@translates("normal_functional prims.normal")
def _normal_like(call: Call, _: Any, center: Operand, spread: Operand, *rest: Any) -> Tensor:
    return _normal(call, center, spread)


def _words(call: Call) -> Tensor:
    high, low = (b.random_bits(call.shape, _key(call)).astype(b.U64) for _ in range(2))
    return (high << 32) | low


@translates("randint randint_like")
def _randint(call: Call, *arguments: Any) -> Tensor:
    given = dict(zip((each.name for each in call.op._schema.arguments), arguments, strict=True))
    return _integers(call, given.get("low", 0), given["high"])


def _integers(call: Call, *ends: Operand) -> Tensor:
    low, high = (b.full((), end, b.I64) for end in ends)
    return call.promoted((_words(call) % (high - low).astype(b.U64)).astype(b.I64) + low)


@translates("random.to")
def _random(call: Call, x: Tensor, high: int, _: Any) -> Tensor:
    return _integers(call, 0, high)


@translates("randperm")
def _permutation(call: Call, *_: Any) -> Tensor:
    return call.promoted(b.sort([_words(call), b.iota(call.shape)], 0)[1])


@translates("bernoulli")
def _bernoulli(call: Call, x: Tensor, *rest: Any) -> Tensor:
    chance = x if call.op._overloadname == "default" else rest[0]
    chance = chance.astype(b.F32) if isinstance(chance, Tensor) else chance
    return call.promoted(_chances(call, call.shape) < chance)


@translates("multinomial")
def _multinomial(call: Call, weights: Tensor, count: b.Size, replaces: bool, _: Any) -> Tensor:
    """The greatest weight over an exponential variable has the wanted chance."""
    weights = b.widen(weights)
    is_valid = b.reduce("min", (weights >= 0) & b.apply("is_finite", weights, dtype=b.BOOL), -1)
    is_valid = is_valid & (b.reduce("max", weights, -1) > 0)
    b.check(b.reduce("min", is_valid), "the weights are negative, not finite, or all zero")
    if replaces:
        totals = b.scan("sum", weights.astype(b.F64), -1)
        draws = b.uniform(call.shape, b.F64, _key(call)) * b.narrow(
            totals, -1, totals.shape[-1] - 1, 1
        )
        return search_sorted(totals, draws, right=True)
    waits = -b.apply("log1p", -_chances(call, weights.shape)).astype(weights.dtype)
    return b.top_k(b.where(weights > 0, weights / waits, -1), count, -1)[1]


@translates("native_dropout")
def _native_dropout(call: Call, x: Tensor, chance: float, is_training: bool | None) -> Any:
    if is_training is False or chance == 0:
        return x, b.full(x.shape, True, b.BOOL)
    return drop(call, x, chance)


def drop(call: Call, x: Tensor, chance: float) -> tuple[Tensor, Tensor]:
    kept = _chances(call, x.shape) >= chance
    return x * kept.astype(x.dtype) * (0 if chance == 1 else 1 / (1 - chance)), kept


@translates("dropout")
def _dropout(call: Call, x: Tensor, chance: float, is_training: bool) -> Any:
    return _native_dropout(call, x, chance, is_training)[0]
