"""Answers a question with MiniLM, a published ONNX model, and times it beside ONNX Runtime."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import pleat

MODEL = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "Loops run faster when they use the processor's vector instructions.",
    "Sourdough rises overnight, and bakes best in a very hot oven.",
    "The night train to Vienna leaves from platform nine.",
    "Tomatoes need six hours of sun and plenty of water.",
]
TOLERANCE = 1e-4


def encode(texts: list[str]) -> dict[str, Any]:
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_padding()
    rows = tokenizer.encode_batch(texts)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {name: np.array([getattr(row, key) for row in rows]) for name, key in fields.items()}


def time_in_turns(*runs: Callable[[], Any]) -> list[float]:
    """The median milliseconds of each."""
    times: list[list[float]] = [[] for _ in runs]
    for _ in range(5):
        for run, own in zip(runs, times, strict=True):
            # Until the other's threads have stopped spinning.
            time.sleep(0.1)
            for _ in range(10):
                start = time.perf_counter()
                run()
                own.append(1e3 * (time.perf_counter() - start))
    return list(map(statistics.median, times))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", nargs="?", default="How can I speed up my program?")
    question = parser.parse_args().question
    path, inputs = hf_hub_download(MODEL, "onnx/model.onnx"), encode([question, *SENTENCES])

    start = time.perf_counter()
    model = pleat.compile(path)
    print(f"Compiled {MODEL} for any batch and length in {time.perf_counter() - start:.1f} s.\n")
    hidden, peer = model(**inputs), onnxruntime.InferenceSession(path)
    error = abs(hidden - peer.run(None, inputs)[0]).max()

    meanings = (hidden * inputs["attention_mask"][..., None]).sum(1)
    meanings /= np.linalg.norm(meanings, axis=1, keepdims=True)
    print(question)
    for score, sentence in sorted(zip(meanings[1:] @ meanings[0], SENTENCES, strict=True))[::-1]:
        print(f"  {score:5.2f}  {sentence}")
    ours, theirs = time_in_turns(lambda: model(**inputs), lambda: peer.run(None, inputs))
    print(f"\nPleat {ours:.1f} ms, ONNX Runtime {theirs:.1f} ms; they differ by {error:.0e}.")
    return 0 if error <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
