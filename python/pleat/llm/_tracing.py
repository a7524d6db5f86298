"""Traces a model's own code, and makes one program of it for the prompt and for each step."""

from typing import Any

import torch
from torch.export import Dim

from pleat._errors import CompileError
from pleat._program import Program
from pleat.frontends import builder as b
from pleat.frontends.builder import Tensor
from pleat.frontends.torch import places
from pleat.frontends.torch.elements import as_array
from pleat.frontends.torch.exporting import export
from pleat.frontends.torch.registry import Call, translates
from pleat.frontends.torch.respelling import Respelling
from pleat.frontends.torch.symbols import expression
from pleat.frontends.torch.translation import Translation, live_nodes
from pleat.frontends.torch.trials import find_guards
from pleat.llm import _attention
from pleat.llm import _model as names
from pleat.llm._errors import ModelError
from pleat.llm._load import Recipe
from pleat.llm._sources import Source, Stored, first_line

aten = torch.ops.aten
# The numbers of a row that share a scale, as in llama.cpp.
ROUNDED_GROUP = 32
_MOST_SOURCES = 1 << 20
# Along the tokens, these would take a call's first token for the sequence's.
_COUNTING = (aten.arange, aten.cumsum, aten.conv1d, aten.convolution, aten.roll)


class _Step(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        setattr(self, places.ROOT, model)

    def forward(self, inputs: dict[str, Any]) -> tuple[Any]:
        model = getattr(self, places.ROOT)
        options = {"position_ids": inputs[names.POSITIONS][None], "use_cache": False}
        if names.SOURCES in inputs:
            options["encoder_outputs"] = (inputs[names.SOURCES][None],)

        def keep(_: Any, given: tuple[Any]) -> Any:
            return given[0].index_select(1, inputs[names.KEPT])

        with Respelling(), model.get_output_embeddings().register_forward_pre_hook(keep):
            return (model(input_ids=inputs[names.TOKENS][None], **options).logits[0],)


def _decode(stored: Stored, data: Tensor) -> Tensor:
    if stored.format:
        return b.decode_blocks(data, stored.format, *stored.block)
    return data.astype(b.F32) if b.is_float(data.dtype) else data


class _Translation(Translation):
    """Reads weights as they are stored, and keeps the caches."""

    def __init__(self, recipe: Recipe, table: Stored) -> None:
        super().__init__(places.ROOT)
        self.inputs: dict[str, Tensor] = {}
        self.updates: list[tuple[Tensor, Tensor]] = []
        self._recipe, self._table = recipe, table
        # By the value that the model sees: how it is stored, the data, and the decoded rows.
        self._weights: dict[str, tuple[Stored, Tensor, Tensor]] = {}
        self._sequences = b.symbol("sequences", 1)
        self._rooms = b.symbol("context", 1), b.symbol("source_context", 1)

    def add_weight(self, name: str, stored: Stored) -> Tensor:
        data = b.current().parameter(name, stored.shape, stored.dtype, stored.fetch)
        rows = _decode(stored, data)
        value = b.swapaxes(rows, 0, 1) if stored.is_transposed else rows
        self._weights[value.name] = stored, data, rows
        return value

    def call(self, op: Any, values: Any, fakes: Any, expected: Any) -> Any:
        args, result = values[0], None
        if op is aten.embedding.default:
            result = self._embed(*args[:2])
        elif op is aten.linear.default:
            result = self._multiply(*args, is_transposed=False)
        elif op is aten.addmm.default and not values[1]:
            result = self._multiply(args[1], args[2], args[0], is_transposed=True)
        if result is None:
            return super().call(op, values, fakes, expected)
        return self.conform(result, expected)

    def _embed(self, table: Tensor, tokens: Tensor) -> Tensor | None:
        if table.name not in self._weights or self._weights[table.name][0].is_transposed:
            return None
        stored, data, _ = self._weights[table.name]
        origin = tokens if tokens.reshaped_from is None else tokens.reshaped_from
        if stored is self._table and origin.name == self.inputs[names.TOKENS].name:
            rows = _decode(stored, self.inputs[names.EMBEDDINGS])
            return b.reshape(rows, (*tokens.shape, rows.shape[-1]))
        return _decode(stored, b.take(data, tokens, 0))

    def _multiply(
        self, x: Tensor, weight: Tensor, bias: Tensor | None = None, *, is_transposed: bool
    ) -> Tensor | None:
        if weight.name not in self._weights or self._recipe.activations != "i8":
            return None
        stored, _, rows = self._weights[weight.name]
        if not stored.format or stored.is_transposed != is_transposed:
            return None
        product = b.rounded_product(x, rows, ROUNDED_GROUP)
        return product if bias is None else product + bias

    def attend(self, query: Tensor, key: Tensor, value: Tensor, *options: Any) -> Tensor:
        scale, softcap, window, is_causal = options
        is_cross = key.shape[2] != query.shape[2]
        if is_cross == is_causal:
            raise b.Unsupported("its attention is not causal")
        prefix, dtype = names.SOURCE_CACHE * is_cross, {"f16": "float16", "f32": "float32"}
        caches = [
            b.current().argument(
                f"{prefix}{role}.{len(self.updates) // 2}",
                (self._sequences, x.shape[1], self._rooms[is_cross], x.shape[3]),
                dtype[self._recipe.kv],
            )
            for role, x in (("keys", key), ("values", value))
        ]
        runs = self.inputs[names.RUNS], self.inputs[names.SOURCE_RUNS if is_cross else names.RUNS]
        result, *written = _attention.attend_in_runs(
            query,
            (key, value),
            caches,
            runs,
            scale=scale,
            softcap=softcap,
            causal=is_causal,
            last=is_causal,
            window=window * is_causal,
        )
        self.updates += zip(caches, written, strict=True)
        return result


@translates("pleat.cached_attention")
def _translate_attention(call: Call, *arguments: Any) -> Tensor:
    assert isinstance(call.translation, _Translation)
    return call.translation.attend(*arguments)


def _export(model: Any) -> tuple[Any, dict[str, tuple[str, int, int]]]:
    """Also gives the name and the bounds of each input's first size."""
    tokens = names.TOKENS, 1, names.CALL_TOKENS
    sizes = {names.TOKENS: tokens, names.POSITIONS: tokens, names.KEPT: (names.KEPT, 0, tokens[2])}
    examples = {
        name: torch.zeros(3 if name == names.KEPT else 5, dtype=torch.int64) for name in sizes
    }
    if getattr(model.config, "max_source_positions", 0):
        sizes[names.SOURCES] = names.SOURCES, 0, _MOST_SOURCES
        examples[names.SOURCES] = torch.zeros(7, model.config.hidden_size)
    dims = {each: Dim(each[0], min=each[1], max=each[2]) for each in sizes.values()}
    exported, updates = export(_Step(model), examples, {k: {0: dims[v]} for k, v in sizes.items()})
    if updates:
        raise b.Unsupported("it keeps a state of its own")
    return exported, sizes


def _check_positions(graph: Any, positions: Any) -> None:
    live = live_nodes(graph)
    if not any(user in live for user in positions.users):
        raise b.Unsupported("it takes no 'position_ids'")
    for node in live:
        if getattr(node.target, "overloadpacket", None) in _COUNTING and any(
            isinstance(size, torch.SymInt) for size in node.meta["val"].shape
        ):
            raise b.Unsupported(f"it applies {node.target} along the tokens")


def _find_stored(source: Source) -> dict[int, Stored]:
    """By the identity of each of the model's tensors, of which a tied one has several names."""
    found = {}
    for name, tensor in source.model.state_dict(keep_vars=True).items():
        if (stored := source.tensors.get(name)) and id(tensor) not in found:
            if stored.model_shape != tensor.shape:
                shapes = list(stored.model_shape), list(tensor.shape)
                raise ModelError(f"'{name}' has the shape {shapes[0]}, and should have {shapes[1]}")
            found[id(tensor)] = stored
    for name, tensor in source.model.named_parameters():
        if id(tensor) not in found:
            raise ModelError(f"the model lacks the weights '{name}'")
    return found


def _translate(source: Source, recipe: Recipe) -> tuple[Program, Stored]:
    model, stored = source.model, _find_stored(source)
    table = stored[id(model.get_input_embeddings().weight)]
    exported, sizes = _export(model)
    nodes = exported.graph.find_nodes(op="placeholder")
    given = dict(zip(sizes, nodes[-len(sizes) :], strict=True))
    _check_positions(exported.graph, given[names.POSITIONS])
    symbols = {expression(given[name].meta["val"].shape[0]): each for name, each in sizes.items()}
    with b.Graph() as graph:
        translation = _Translation(recipe, table)
        inputs, runs = translation.inputs, (b.symbol(names.RUNS, 1, names.CALL_TOKENS), 4)
        for name, node in given.items():
            x = inputs[name] = translation.argument(name, node.meta["val"], symbols)
            extra, shape, dtype = {
                names.TOKENS: (names.EMBEDDINGS, (x.shape[0], table.shape[1]), table.dtype),
                names.KEPT: (names.RUNS, runs, b.I64),
                names.SOURCES: (names.SOURCE_RUNS, runs, b.I64),
            }.get(name, (None, (), None))
            if extra:
                inputs[extra] = graph.argument(extra, shape, dtype)
        bounds = {symbol: each[1:] for symbol, each in symbols.items()}
        for guard in find_guards(list(given.values()), bounds):
            translation.symbols.assume(guard, "the model was traced only where")
        held, weights, values = {**exported.state_dict, **exported.constants}, {}, []
        for spec in exported.graph_signature.input_specs[: -len(sizes)]:
            tensor, name = held[spec.target], places.without_root(spec.target)
            if id(tensor) not in weights:
                with graph.at(name):
                    own = stored.get(id(tensor))
                    weights[id(tensor)] = (
                        translation.add_weight(name, own) if own else b.constant(as_array(tensor))
                    )
            values.append(weights[id(tensor)])
        results = translation.run(exported.graph_module, [*values, *map(inputs.get, given)])
        graph.raise_refusals()
        if not translation.updates:
            raise b.Unsupported("it does not use the attention interface of `transformers`")
        return graph.finish(results, ["logits"], translation.updates), table


def trace(source: Source, recipe: Recipe) -> tuple[Program, Stored]:
    """Gives the program, and the table from whose rows a call's embeddings come."""
    try:
        _attention.install(source.model)
        source.fix_rotations()
        return _translate(source, recipe)
    except (CompileError, MemoryError):
        raise
    except Exception as error:
        kind = source.model.config.model_type
        raise ModelError(
            f"the architecture '{kind}' is not supported: {first_line(error)}"
        ) from error
