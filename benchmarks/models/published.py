"""Runs ONNX files as their publishers ship them, compiled once for all sizes, beside peers."""

import argparse
import statistics
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from bench import Entry, pin, take_turn

Feed = dict[str, Any]
Model = Callable[[Feed], Any]
MINILM = "Xenova/all-MiniLM-L6-v2"


def sentences(batch: int, length: int) -> Feed:
    ids = np.random.default_rng(0).integers(1000, 20000, (batch, length))
    mask = np.arange(length) < length - np.arange(batch)[:, None] % length
    return {
        "input_ids": ids,
        "attention_mask": mask.astype(np.int64),
        "token_type_ids": np.zeros_like(ids),
    }


def phonemes(count: int) -> Feed:
    """With no noise, the speech and its length are a function of the phonemes."""
    ids = np.random.default_rng(0).integers(14, 60, (1, count))
    return {
        "input": ids,
        "input_lengths": np.array([count]),
        "scales": np.array([0, 1, 0], np.float32),
    }


# The repository, the file, the relative RMS difference allowed from ONNX Runtime, and the inputs.
# A quantized file is held to the f32 model instead, and may be a quarter further from it
# than ONNX Runtime is.
FILES = {
    "minilm": (
        MINILM,
        "onnx/model.onnx",
        1e-4,
        [sentences(1, 9), sentences(16, 128), sentences(1, 512)],
    ),
    "minilm_int8": (MINILM, "onnx/model_quantized.onnx", 0, [sentences(1, 128), sentences(8, 33)]),
    "piper": (
        "rhasspy/piper-voices",
        "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
        1e-2,
        [phonemes(60)],
    ),
}


def pleat(path: Path, threads: int) -> Model:
    module = import_module("pleat").compile(path, threads=threads, cache=False)
    return lambda feed: module(*feed.values())


def onnxruntime(path: Path, threads: int) -> Model:
    runtime = import_module("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    session = runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda feed: session.run(None, feed)[0]


def openvino(path: Path, threads: int) -> Model:
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
    }
    request = (
        import_module("openvino").Core().compile_model(path, "CPU", settings).create_infer_request()
    )
    return lambda feed: request.infer(feed, share_inputs=True, share_outputs=True)[0]


LOADERS = {f.__name__: f for f in (pleat, onnxruntime, openvino)}


def difference(actual: Any, expected: Any) -> float:
    same = np.shape(actual) == expected.shape
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected)) if same else np.inf


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--only", choices=FILES, action="append")
    parser.add_argument("--use", nargs="+", choices=LOADERS, default=list(LOADERS))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    pin(options.threads)
    download = import_module("huggingface_hub").hf_hub_download
    subject, ratios, total = options.use[0], [], 0
    for name in options.only or FILES:
        repository, file, tolerance, feeds = FILES[name]
        path = Path(download(repository, file))
        peer, models = onnxruntime(path, options.threads), {}
        exact = onnxruntime(
            Path(download(repository, file.replace("_quantized", ""))), options.threads
        )
        for label in options.use:
            try:
                models[label] = LOADERS[label](path, options.threads)
            except Exception as error:  # One failure should not hide the other results.
                print(f"note: {label} failed {name}: {str(error)[:400]}", file=sys.stderr)
        for feed in feeds:
            total += 1
            expected = exact(feed)
            limit = max(tolerance, 1.25 * difference(peer(feed), expected))
            errors = {label: difference(model(feed), expected) for label, model in models.items()}
            entries = {
                label: Entry(partial(models[label], feed), 0)
                for label in models
                if errors[label] <= limit
            }
            for entry in [*entries.values()] * options.rounds:
                take_turn(entry)
            best = {label: min(entry.times) * 1e3 for label, entry in entries.items()}
            cells = [
                f"{label} {best.get(label, np.nan):.1f} ms (off by {errors[label]:.1e})"
                for label in models
            ]
            print(f"{name:12}{next(iter(feed.values())).shape!s:10}", *cells, sep="  ", flush=True)
            if subject in best and len(best) > 1:
                ratios.append(
                    min(time for label, time in best.items() if label != subject) / best[subject]
                )
    figures = (
        f"geomean {statistics.geometric_mean(ratios):.3f} lowest {min(ratios):.3f}"
        if ratios
        else "no ratio"
    )
    print(f"{subject} passed {len(ratios)}/{total}; over the best peer: {figures}")
    return 0 if len(ratios) == total else 1


if __name__ == "__main__":
    sys.exit(main())
