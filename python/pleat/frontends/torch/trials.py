"""Runs a module on small random arguments, to find where its traced graph is wrong.

`torch.export` traces as if each dynamic size were at least 2, and keeps no record of a test such as
`if length == 1`, nor of an attribute that the module sets for its next call. Most such tests only
pick a faster way to the same result, and most such attributes are never read. So only a difference
in the results counts.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind
from torch.fx import Interpreter, Node
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy

from pleat.frontends.torch import places
from pleat.frontends.torch.attributes import Assignment, undoing_assignments, undoing_writes
from pleat.frontends.torch.exporting import TRACED_MINIMUM
from pleat.frontends.torch.symbols import excludes_one_size, expression

# The value of each of some symbols.
Sizes = dict[Any, int]
Bounds = Mapping[Any, tuple[int, int]]

# The other dynamic sizes take this value in a trial, if the trace allows.
TRIAL_SIZE = 3
# A size at which a guard fails is sought below this.
MAX_BREACH = 130
# Of the largest magnitude in a result.
TOLERANCES = {2: 5e-2, 1: 2e-1}
TOLERANCE = 1e-3


def _numbers(inputs: Sequence[Node]) -> Iterator[Any]:
    for fake in (node.meta.get("val") for node in inputs):
        numbers = fake.shape if isinstance(fake, torch.Tensor) else [fake]
        yield from (n for n in numbers if isinstance(n, torch.SymInt))


def find_guards(inputs: Sequence[Node], bounds: Bounds) -> list[Any]:
    """What the trace took for granted of the sizes, beyond that each is at least 2."""
    shapes = next((number.node.shape_env for number in _numbers(inputs)), None)
    traced = {
        symbol: ValueRanges(min(max(low, TRACED_MINIMUM), high), high)
        for symbol, (low, high) in bounds.items()
    }

    def always_holds(guard: Any) -> bool:
        with contextlib.suppress(Exception):
            return guard.free_symbols <= traced.keys() and bool(bound_sympy(guard, traced).lower)
        return False

    guards = [shapes.replace(guard.expr) for guard in shapes.guards] if shapes else []
    return [guard for guard in guards if not always_holds(guard)]


def _is_from_pytorch(guard: Any) -> bool:
    """And not from a test in the module's own code."""
    return getattr(guard.sloc.framework_loc, "filename", "").startswith(places.LIBRARIES)


def _candidates(bounds: Bounds) -> list[Sizes]:
    alone = [{s: n} for s, (low, _) in bounds.items() for n in range(low, TRACED_MINIMUM)]
    ones = {symbol: 1 for each in alone for symbol in each}
    return [*alone, ones] if len(ones) > 1 else alone


def _may_hold(guard: Any, sizes: Sizes) -> bool:
    try:
        value = guard.xreplace(sizes)
    except ZeroDivisionError:
        return False
    return bool(getattr(value, "free_symbols", None) or value)


def _draw(example: Any, fake: Any, sizes: Sizes) -> Any:
    """Integers are taken from the example, as they may have to be indices or a mask."""

    def value_of(number: Any) -> Any:
        return int(expression(number).xreplace(sizes)) if type(number) is torch.SymInt else number

    if not isinstance(fake, torch.Tensor):
        return value_of(fake)
    shape = list(map(value_of, fake.shape))
    if fake.dtype.is_floating_point or fake.dtype.is_complex:
        return torch.rand(shape).to(fake.dtype)
    if example.is_meta or not example.numel():
        return torch.zeros(shape, dtype=fake.dtype)
    for axis, size in enumerate(shape):
        example = example.index_select(axis, torch.arange(size) % example.shape[axis])
    return example.clone()


def _is_close(ours: Any, theirs: Any, *, is_random: bool) -> bool:
    if ours.shape != theirs.shape or ours.dtype != theirs.dtype:
        return False
    if is_random or not ours.numel():
        return True
    if not ours.dtype.is_floating_point and not ours.dtype.is_complex:
        return bool(ours.equal(theirs))
    tolerance = TOLERANCES.get(ours.element_size(), TOLERANCE)
    ours, theirs = (x if x.element_size() > 2 else x.float() for x in (ours, theirs))
    largest = theirs.abs().nan_to_num(0, 0, 0).max().item()
    return bool(torch.allclose(ours, theirs, 0, tolerance * largest, equal_nan=True))


def _copy_tensors(values: Iterable[Any]) -> list[Any]:
    return [x.clone() for x in values if isinstance(x, torch.Tensor)]


class Trials:
    """`call` runs `module` itself on values for `inputs`, and gives its results and assignments."""

    def __init__(
        self,
        module: torch.nn.Module,
        call: Callable[[list[Any]], tuple[list[Any], list[Assignment]]],
        exported: ExportedProgram,
        inputs: Mapping[Node, Any],
        updates: Mapping[Node, Node],
    ) -> None:
        self._module, self._call, self._exported, self._inputs = module, call, exported, inputs
        held = {**exported.state_dict, **exported.constants}
        specs = exported.graph_signature.input_specs
        pairs = zip(specs, exported.graph.find_nodes(op="placeholder"), strict=True)
        self._held = {node: held.get(spec.target) for spec, node in pairs if node not in inputs}
        self._written = [tensor for node, tensor in self._held.items() if node in updates]
        shapes = next((number.node.shape_env for number in _numbers(list(inputs))), None)
        self._traced = {s: int(n) for s, n in shapes.backed_var_to_val.items()} if shapes else {}
        own = filter(_is_from_pytorch, shapes.guards if shapes else ())
        self._own_guards = {shapes.replace(each.expr) for each in own if shapes}

    def _run_graph(self, count: int, values: list[Any]) -> list[Any]:
        results = Interpreter(self._exported.graph_module).run(*self._held.values(), *values)
        pairs = zip(self._exported.graph_signature.output_specs, results, strict=True)
        return [x for spec, x in pairs if spec.kind == OutputKind.USER_OUTPUT][:count]

    def drop_idle_guards(self, guards: Sequence[Any], count: int) -> list[Any]:
        """To find strides, PyTorch's ops ask whether a size such as `n - 1` or `n // 32` is 1.

        The module's code may have asked the same later, so the graph must agree with it there.
        """
        loose = [g for g in guards if g in self._own_guards and excludes_one_size(g)]
        firm = [guard for guard in guards if guard not in loose]

        def agrees(sizes: Sizes) -> bool:
            runs = partial(self._run_graph, count), lambda values: self._call(values)[0]
            return self._differ(sizes, *runs) is False

        breaches = {guard: self._find_breach(guard, firm) for guard in loose}
        return [g for g in guards if not ((sizes := breaches.get(g)) and agrees(sizes))]

    def _find_breach(self, guard: Any, others: Sequence[Any]) -> Sizes | None:
        """Sizes less than the traced ones, at which the guard fails and the others hold."""
        symbols = sorted(guard.free_symbols & self._traced.keys(), key=str)
        most = max((self._traced[symbol] for symbol in symbols), default=0)
        for limit in reversed(range(1, min(most, MAX_BREACH))):
            sizes = self._traced | {s: min(limit, self._traced[s]) for s in symbols}
            if not _may_hold(guard, sizes) and all(_may_hold(each, sizes) for each in others):
                return sizes
        return None

    def find_wrong_sizes(self, bounds: Bounds, guards: Sequence[Any], count: int) -> list[Sizes]:
        """The first `count` outputs of the graph are the module's results."""

        run_graph = partial(self._run_graph, count)
        small = {s: min(max(low, TRIAL_SIZE), self._traced[s]) for s, (low, _) in bounds.items()}
        wrong = []
        for candidate in _candidates(bounds):
            options = (self._traced | others | candidate for others in (small, {}))
            allowed = (each for each in options if all(_may_hold(g, each) for g in guards))
            sizes = next(allowed, None)
            if sizes and self._differ(sizes, run_graph, lambda values: self._call(values)[0]):
                wrong.append(candidate)
        return wrong

    def find_hidden_state(self, function: Any) -> list[str]:
        """What `function` sets, other than its layers' tensors, if that changes the next call."""
        made: list[Assignment] = []

        def run_first(values: list[Any]) -> list[Any]:
            results, assignments = self._call(values)
            made.extend(each for each in assignments if not each.replaces_tensor)
            return results

        def run_second(values: list[Any]) -> list[Any]:
            with undoing_assignments(self._module, function):
                for each in made:
                    each.put(each.new)
                return self._call(values)[0]

        return [x.path for x in made] if self._differ(self._traced, run_first, run_second) else []

    def _differ(self, sizes: Sizes, *runs: Callable[[list[Any]], list[Any]]) -> bool | None:
        """None where a run fails, as there is then no value to be wrong about."""
        results, is_random = [], False
        # The faster attention reads past its keys if it is given more values than those.
        with torch.random.fork_rng(devices=[]), torch.no_grad(), sdpa_kernel(SDPBackend.MATH):
            for run in runs:
                torch.default_generator.manual_seed(0)
                try:
                    values = [_draw(x, node.meta["val"], sizes) for node, x in self._inputs.items()]
                    state = torch.get_rng_state()
                    with undoing_writes([*self._written, *self._module.buffers()]):
                        results.append(_copy_tensors(run(values)))
                except Exception:
                    return None
                is_random = is_random or not state.equal(torch.get_rng_state())
        first, second = results
        return len(first) != len(second) or not all(
            _is_close(*pair, is_random=is_random) for pair in zip(first, second, strict=True)
        )
