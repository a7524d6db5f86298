"""Generates text with a language model, from a GGUF file or from the Hugging Face Hub.

>>> model = pleat.llm.load("model.gguf")
>>> print(*model.generate("The capital of France is", max_tokens=8), sep="")
"""

from pleat.llm._errors import ContextError, ModelError
from pleat.llm._load import load
from pleat.llm._model import Model

__all__ = ["ContextError", "Model", "ModelError", "load"]

for _each in (ContextError, Model, ModelError, load):
    _each.__module__ = __name__
