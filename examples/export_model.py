"""Exports a pretrained PyTorch model to linalg, with its weights, an input and PyTorch's result.

pip install torch timm transformers torch-mlir
python examples/export_model.py resnet18 out/
pleat run out/model.mlir --input out/input0.npy --output out/result.npy
"""

import argparse
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

Model = tuple[Any, tuple[Any, ...]]  # a torch.nn.Module and its example arguments


def resnet18() -> Model:
    """ImageNet logits of one 224x224 image."""
    torch = import_module("torch")
    model = import_module("timm").create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True)
    return model.eval(), (torch.randn(1, 3, 224, 224, generator=torch.manual_seed(0)),)


def minilm(**settings: Any) -> Model:
    """The embeddings of 128 tokens, of which the last are padding."""
    torch, transformers = import_module("torch"), import_module("transformers")
    name = "sentence-transformers/all-MiniLM-L6-v2"
    text = "A reshape is an index map and not an instruction. " * 9
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokens = tokenizer(text, padding="max_length", max_length=128, return_tensors="pt")
    encoder = torch.nn.Module()
    encoder.model = transformers.AutoModel.from_pretrained(name, **settings)
    encoder.forward = lambda ids, mask: encoder.model(ids, mask).last_hidden_state
    return encoder.eval(), (tokens["input_ids"], tokens["attention_mask"])


MODELS: dict[str, Callable[[], Model]] = {"resnet18": resnet18, "minilm": minilm}


def export(model: Any, arguments: tuple[Any, ...], folder: Path) -> None:
    torch = import_module("torch")
    # The importer finds only those buffers that are saved with the model.
    for layer in model.modules():
        for name, buffer in layer.named_buffers(recurse=False):
            layer.register_buffer(name, buffer, persistent=True)
    module = import_module("torch_mlir.fx").export_and_import(
        model, *arguments, output_type="linalg-on-tensors"
    )

    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.mlir").write_text(str(module))
    for index, argument in enumerate(arguments):
        np.save(folder / f"input{index}.npy", argument.numpy())
    with torch.no_grad():
        np.save(folder / "expected.npy", model(*arguments).numpy())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    export(*MODELS[options.model](), options.folder)
