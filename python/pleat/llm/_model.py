"""A compiled model, with the keys and values of its sequences."""

import math
import mmap
import operator
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from pleat._types import Array, numpy_dtype
from pleat._vulkan import to_device
from pleat.llm._errors import ContextError, ModelError
from pleat.llm._sampling import Sampler
from pleat.llm._store import Entry

if TYPE_CHECKING:
    from pleat.llm._text import Text

# The most tokens in one call. More would gain little speed, and take more memory.
CALL_TOKENS = 192
# For a model that names no limit, and on a GPU.
USUAL_CONTEXT = 4096
# The arguments of the program start with these. The caches follow.
TOKENS, EMBEDDINGS, POSITIONS, KEPT, RUNS = "tokens", "embeddings", "positions", "kept", "runs"
SOURCES, SOURCE_RUNS, SOURCE_CACHE = "sources", "source_runs", "source_"

Messages = Sequence[Mapping[str, Any]]


def _reserve(shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    """Zeros that take memory only once they are written, a small page at a time."""
    size = math.prod(shape) * dtype.itemsize
    try:
        return np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE), dtype).reshape(shape)
    except (OSError, OverflowError) as error:
        raise MemoryError(f"no room for a cache of shape {list(shape)}; lower `context`") from error


class Model:
    """A language model, as `load` returns it. Calls from several threads take turns.

    Attributes:
        context (int): The most tokens in a sequence.
        vocabulary (int): The number of distinct tokens.
    """

    def __init__(self, entry: Entry, context: int | None, sequences: int) -> None:
        facts = entry.facts
        self._entry, self._function = entry, entry.module["main"]
        self.vocabulary, self.context = facts.vocabulary, context or facts.context or USUAL_CONTEXT
        if entry.device is not None and context is None:
            self.context = min(self.context, USUAL_CONTEXT)
        if facts.is_context_fixed and facts.context:
            self.context = min(self.context, facts.context)
        types = {each.name or "": each for each in self._function.arguments}
        self._row_type = numpy_dtype(types[EMBEDDINGS])
        self._source_width = types[SOURCES].shape[-1] if facts.sources else 0
        self._caches: list[Any] = []
        for name, each in types.items():
            if each.updated:
                room = facts.sources if name.startswith(SOURCE_CACHE) else self.context
                shape = sequences, each.shape[1] or 0, room, each.shape[3] or 0
                zeros = _reserve(shape, numpy_dtype(each))
                self._caches.append(
                    zeros if entry.device is None else to_device(zeros, entry.device)
                )
        self._lengths = [0] * sequences
        # For each sequence, how many rows of an encoder it has, and those that are not cached yet.
        self._source_lengths, self._sources = [0] * sequences, dict[int, Array]()
        self._lock = threading.RLock()

    @property
    def lengths(self) -> tuple[int, ...]:
        """How many tokens each sequence has."""
        return tuple(self._lengths)

    def feed(self, tokens: Iterable[int], *, sequence: int = 0) -> Array:
        """Appends tokens to a sequence, and gives the logits of the token that follows them.

        Raises:
            ContextError: The sequence would be longer than the context.
        """
        return self.feed_many({sequence: tokens})[sequence]

    def feed_many(self, tokens: Mapping[int, Iterable[int]]) -> dict[int, Array]:
        """As `feed` for several sequences, by their numbers. They share the weights' reads."""
        with self._lock:
            pending = {n: self._check_tokens(n, each) for n, each in tokens.items()}
            lengths, logits = self._lengths.copy(), dict[int, Array]()
            while pending:
                batch, room = {}, CALL_TOKENS
                for number, rest in pending.items():
                    if room > 0:
                        batch[number], pending[number] = rest[:room], rest[room:]
                        room -= len(batch[number])
                pending = {number: rest for number, rest in pending.items() if rest}
                logits |= self._call(batch, lengths, [n for n in batch if n not in pending])
            self._lengths = lengths
            return logits

    def reset(self, length: int = 0, *, sequence: int = 0) -> None:
        """Cuts a sequence back to its first `length` tokens."""
        with self._lock:
            if not 0 <= operator.index(length) <= (now := self._length_of(sequence)):
                raise ValueError(f"cannot cut a sequence of {now} tokens back to {length}")
            self._lengths[sequence] = int(length)

    def attend_to(self, states: Any, *, sequence: int = 0) -> None:
        """Gives a decoder such as Whisper's the output of its encoder, and empties the sequence.

        Args:
            states: An array with a row for each of the encoder's positions.
            sequence: The number of the sequence.
        """
        rows, most = np.array(states, np.float32, order="C"), self._entry.facts.sources
        if not most:
            raise ModelError("this model has no encoder")
        if rows.ndim != 2 or rows.shape[1] != self._source_width or not 0 < len(rows) <= most:
            wanted = f"1 to {most} rows of {self._source_width}"
            raise ValueError(f"the states have the shape {list(rows.shape)}, and not {wanted}")
        with self._lock:
            self.reset(sequence=sequence)
            self._sources[sequence], self._source_lengths[sequence] = rows, len(rows)

    def encode(self, prompt: str | Messages) -> list[int]:
        """The tokens of a text, or of messages in the chat template with the start of a reply."""
        return self._text.encode(prompt)

    def decode(self, tokens: Iterable[int]) -> str:
        """The text of some tokens, without the special ones."""
        return self._text.decode(list(map(int, tokens)))

    @property
    def has_chat_template(self) -> bool:
        """Whether a prompt may be a list of messages."""
        return self._entry.facts.chat_template is not None

    def generate(
        self,
        prompt: str | Messages,
        *,
        max_tokens: int | None = 256,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        sequence: int = 0,
    ) -> Iterator[str]:
        """Starts a sequence anew with `prompt`, and yields the text that follows, piece by piece.

        Args:
            prompt: A text to continue, or messages such as `[{"role": "user", "content": "Hi"}]`.
            max_tokens: The most tokens to generate, or None to go on until the model stops.
            temperature: 0 picks the likeliest token. By default it is 1 if `top_k`, `top_p` or
                `seed` is given, and otherwise 0.
            top_k: Only so many of the likeliest tokens may be drawn.
            top_p: Of those, only the fewest whose chances add up to this.
            seed: Makes the draws repeat.
            sequence: The number of the sequence.

        Raises:
            ContextError: The prompt, or the text so far, does not fit the context.
        """
        if max_tokens is not None and max_tokens < 0:
            raise ValueError(f"max_tokens must not be negative, but is {max_tokens}")
        sampler, tokens = Sampler(temperature, top_k, top_p, seed), self.encode(prompt)
        self._length_of(sequence)
        self._check_room(0, len(tokens))
        return self._text.stream(tokens, self._continue(tokens, max_tokens, sampler, sequence))

    def _continue(
        self, tokens: list[int], most: int | None, sampler: Sampler, sequence: int
    ) -> Iterator[int]:
        self.reset(sequence=sequence)
        count = length = 0
        while most is None or count < most:
            if self._lengths[sequence] != length:
                raise RuntimeError(f"sequence {sequence} was changed while it was being generated")
            token = sampler.draw(self.feed(tokens, sequence=sequence))
            if token in self._entry.facts.stops:
                return
            tokens, count, length = [token], count + 1, length + len(tokens)
            yield token

    @cached_property
    def _text(self) -> "Text":
        from pleat.llm._text import Text

        return Text(self._entry)

    def _length_of(self, sequence: int) -> int:
        if not 0 <= operator.index(sequence) < len(self._lengths):
            count = len(self._lengths)
            raise ValueError(f"there is no sequence {sequence}, as `load` made room for {count}")
        return self._lengths[sequence]

    def _check_room(self, length: int, count: int) -> None:
        if length + count > self.context:
            raise ContextError(
                f"the context of {self.context} tokens is full: "
                f"the sequence has {length}, and {count} more were given"
            )

    def _check_tokens(self, sequence: int, given: Iterable[int]) -> list[int]:
        tokens = list(map(operator.index, given))
        if not tokens:
            raise ValueError("there are no tokens to feed")
        if not 0 <= min(tokens) <= max(tokens) < self.vocabulary:
            wrong = next(token for token in tokens if not 0 <= token < self.vocabulary)
            raise ValueError(f"there is no token {wrong}; the model has {self.vocabulary}")
        self._check_room(self._length_of(sequence), len(tokens))
        if self._source_width and not self._source_lengths[sequence]:
            raise ValueError("this model is a decoder; first give `attend_to` its encoder's output")
        return tokens

    def _call(
        self, batch: Mapping[int, list[int]], lengths: list[int], ending: list[int]
    ) -> dict[int, Array]:
        """Advances `lengths`, and gives the logits of the sequences in `ending`."""
        tokens, positions, kept, runs = list[int](), list[int](), [], []
        for number, some in batch.items():
            runs.append((number, len(tokens), len(some), lengths[number]))
            tokens += some
            positions += range(lengths[number], lengths[number] + len(some))
            lengths[number] += len(some)
            kept += [len(tokens) - 1] * (number in ending)
        first, *rest = (np.array(each, np.int64) for each in (tokens, positions, kept, runs))
        arguments = [first, self._entry.rows.read(tokens, self._row_type), *rest]
        if self._source_width:
            arguments += self._gather_sources(batch)
        logits = np.asarray(self._function(*arguments, *self._caches))
        for number in batch:
            self._sources.pop(number, None)
        return dict(zip(ending, logits, strict=True))

    def _gather_sources(self, numbers: Iterable[int]) -> list[Array]:
        none = np.empty((0, self._source_width or 0), np.float32)
        parts, runs, first = [], [], 0
        for number in numbers:
            parts.append(rows := self._sources.get(number, none))
            runs.append((number, first, len(rows), self._source_lengths[number] - len(rows)))
            first += len(rows)
        return [np.concatenate(parts), np.array(runs, np.int64)]
