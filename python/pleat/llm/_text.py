"""From text to tokens and back, with `tokenizers` and `jinja2`."""

import json
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NoReturn

import tokenizers

from pleat.llm._errors import ModelError
from pleat.llm._store import Entry

_MOST_CHARACTER_BYTES = 4
# A tag of `transformers` that marks the replies, for training.
_GENERATION = re.compile(r"(\{%[-+]?\s*)(end)?generation(?=\s*[-+]?%\})")


def _refuse(message: str) -> NoReturn:
    raise ValueError(f"the chat template refuses these messages: {message}")


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own escapes HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


class Text:
    def __init__(self, entry: Entry) -> None:
        self._facts = entry.facts
        if entry.facts.tokenizer_fault:
            raise ModelError(f"the model has no tokenizer: {entry.facts.tokenizer_fault}")
        self._tokenizer = tokenizers.Tokenizer.from_buffer(entry.tokenizer)
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()

    @cached_property
    def _template(self) -> Any:
        """It comes with the model, so it runs in Jinja's sandbox."""
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        if self._facts.chat_template is None:
            raise ModelError("the model has no chat template; give it a text to continue")
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = _to_json
        environment.globals |= {"raise_exception": _refuse, "strftime_now": time.strftime}
        source = _GENERATION.sub(
            lambda tag: tag[1] + ("endif" if tag[2] else "if true"), self._facts.chat_template
        )
        return environment.from_string(source)

    def _render(self, messages: Sequence[Mapping[str, Any]]) -> str:
        from jinja2 import TemplateError

        if not all(isinstance(each, Mapping) and "role" in each for each in messages):
            raise TypeError("a prompt is a text, or messages that each have a 'role'")
        try:
            names = self._facts.special_tokens
            return str(
                self._template.render(messages=messages, add_generation_prompt=True, **names)
            )
        except TemplateError as error:
            raise ModelError(f"the model's chat template fails: {error}") from error

    def encode(self, prompt: str | Sequence[Mapping[str, Any]]) -> list[int]:
        text = prompt if isinstance(prompt, str) else self._render(prompt)
        text.encode()  # A lone surrogate gets a clearer error here.
        # A template writes the special tokens itself.
        return list(self._tokenizer.encode(text, add_special_tokens=isinstance(prompt, str)).ids)

    def decode(self, tokens: list[int]) -> str:
        return str(self._tokenizer.decode(tokens))

    def stream(self, prompt: list[int], tokens: Iterator[int]) -> Iterator[str]:
        """A token may be part of a character, and its spaces may depend on those before it."""
        # The library takes a last replacement character for half of one, and repeats the prompt.
        prompt = list(prompt)
        while self.decode(prompt[-_MOST_CHARACTER_BYTES:]).endswith("\ufffd"):
            prompt.pop()
        decoder = tokenizers.decoders.DecodeStream(prompt, skip_special_tokens=True)
        return (piece for token in tokens if (piece := decoder.step(self._tokenizer, token)))
