"""Calls a compiled program with pytrees of JAX's arrays."""

import ctypes
from collections import Counter
from typing import Any

import jax
import numpy as np

from pleat._compile import Options, PathLike, compile
from pleat._errors import OperandError
from pleat._types import Array
from pleat._vulkan import DeviceArray
from pleat.frontends.jax import internals
from pleat.frontends.jax.tracing import NUMBERS, Traced
from pleat.frontends.jax.values import is_key

# XLA hands over the memory of a donated array only if nothing else can see it, and else a copy.
_take_over = jax.jit(lambda arrays: arrays, donate_argnums=0)


def _to_numpy(value: Any, aval: Any, name: str) -> Array | DeviceArray:
    """Converts as JAX does: a number takes the example's type, and 64 bits may become 32."""
    if type(value) in NUMBERS and not is_key(aval.dtype):
        if jax.numpy.result_type(value, aval.dtype) == aval.dtype:
            value = np.asarray(value, aval.dtype)
    elif isinstance(value, np.ndarray | np.generic) and value.dtype != aval.dtype:
        value = value.astype(jax.dtypes.canonicalize_dtype(value.dtype))
    if isinstance(value, jax.core.Tracer):
        raise OperandError(f"'{name}' is being traced; call through jax.pure_callback")
    fits = getattr(value, "dtype", None) == aval.dtype and value.ndim == aval.ndim
    if not fits or (
        value.shape != aval.shape
        and any(type(n) is int and n != m for n, m in zip(aval.shape, value.shape, strict=True))
    ):
        given = f"{value.dtype}{list(value.shape)}" if hasattr(value, "dtype") else repr(value)
        raise OperandError(
            f"'{name}' is {given}, but was compiled as {aval.dtype}{list(aval.shape)}"
        )
    if aval.dtype == jax.dtypes.float0:
        return np.zeros(value.shape, bool)
    if isinstance(value, DeviceArray):
        return value
    return np.asarray(jax.random.key_data(value) if is_key(aval.dtype) else value)


def _is_same(value: Any, static: Any) -> bool:
    """2 equals 2.0, but gives results of another type."""
    return value is static or (type(value) is type(static) and np.array_equal(value, static))


def _open_for_writing(array: jax.Array) -> Array:
    if not array.size:
        return np.empty(array.shape, array.dtype)
    address = array.block_until_ready().unsafe_buffer_pointer()
    return np.ndarray(
        array.shape, array.dtype, (ctypes.c_char * array.nbytes).from_address(address)
    )


class CompiledFunction:
    """A compiled JAX function, as `from_jax` returns it. It can be pickled.

    Attributes:
        program (Program): The imported program, which `pleat.explain` and `pleat.tune` take.
            `program.text` is its MLIR.
        module (Module): The `pleat.Module` that runs the program. Its `save` writes a library.
    """

    def __init__(self, traced: Traced, cache: bool | PathLike, options: Options) -> None:
        self.program, self._traced = traced.program, traced
        self.module = compile(traced.program, cache=cache, **options)
        self._find_device()

    def _find_device(self) -> None:
        self._device = jax.local_devices(backend="cpu")[0]
        self._sharding = jax.sharding.SingleDeviceSharding(self._device)

    def __getstate__(self) -> tuple[Any, ...]:
        return self.program, self._traced, self.module

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.program, self._traced, self.module = state
        self._find_device()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Takes the original function's arguments, and returns its results as JAX arrays.

        On a GPU an array may be given as a `DeviceArray`, and the results then stay there.

        Raises:
            OperandError: An argument differs from its example in structure, type, a static size
                or a static value, or JAX is tracing it.
            KernelError: A run-time check failed.
        """
        traced, given, arrays = self._traced, list[Any](), list[Any]()
        for leaf, value in zip(
            traced.arguments.leaves, traced.arguments.flatten(args, kwargs), strict=True
        ):
            if not leaf.is_static:
                arrays.append(_to_numpy(value, traced.inputs[len(given)], leaf.name))
                given.append(value)
            elif not _is_same(value, leaf.value):
                raise OperandError(
                    f"'{leaf.name}' is {value!r}, but was compiled as {leaf.value!r}"
                )
        updated = self._take_donations(given, arrays) if traced.updates else {}
        made = self.module["main"](*arrays)
        results = iter(made if isinstance(made, tuple) else [made])
        return traced.result_tree.unflatten(
            updated[place] if place in updated else self._to_jax(next(results), aval)
            for place, aval in enumerate(traced.outputs)
        )

    def _take_donations(self, given: list[Any], arrays: list[Any]) -> dict[int, Any]:
        """Puts writable arrays in `arrays`, and gives the results that share their memory."""
        updates, sources, uses = dict(self._traced.updates), [], Counter(map(id, given))
        on_gpu = {
            result: given[updates.pop(result)]
            for result, place in self._traced.updates.items()
            if isinstance(given[place], DeviceArray)
        }
        for place in updates.values():
            value, array, arrays[place] = given[place], arrays[place], None
            is_free = isinstance(value, jax.Array) and value.devices() == {self._device}
            is_free = is_free and uses[id(value)] == 1
            sources.append(value if is_free else jax.device_put(array.copy(), self._device))
            # A view would keep XLA from handing over the memory.
            del array
        owned = _take_over(sources)
        for place, array in zip(updates.values(), owned, strict=True):
            arrays[place] = _open_for_writing(array)
        return on_gpu | dict(zip(updates, owned, strict=True))

    def _to_jax(self, result: Array | DeviceArray, aval: Any) -> Any:
        if aval.dtype == jax.dtypes.float0:
            return np.zeros(result.shape, aval.dtype)
        if isinstance(result, DeviceArray):
            if not is_key(aval.dtype):
                return result
            result = result.numpy()
        if aval.shape != result.shape:
            stored = jax.core.ShapedArray(result.shape, result.dtype, aval.weak_type)
        else:
            stored = aval
        array = internals.put_on_device(
            stored, self._sharding, [result], [self._device], False, True
        )
        if is_key(aval.dtype):
            return jax.random.wrap_key_data(array, impl=internals.generator_of(aval.dtype).name)
        return array
