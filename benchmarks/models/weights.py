"""The time and memory that BERT-base takes to compile and load, each in a process of its own."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

# The same twelve layers, with a two-hundredth of the weights.
TINY = {"hidden_size": 48, "intermediate_size": 192, "vocab_size": 1000}
EXPORT = """
import json, sys, torch, transformers
class Encoder(transformers.BertModel):
    def forward(self, ids, mask):
        return super().forward(input_ids=ids, attention_mask=mask).last_hidden_state
model = Encoder(transformers.BertConfig(**json.loads(sys.argv[2]))).eval()
examples = tuple(torch.ones(1, 128, dtype=torch.int64) for _ in range(2))
torch.onnx.export(model, examples, sys.argv[1], dynamo=True, verbose=False)
"""
# What follows the imports counts. The compiler's peak is that of a child.
MEASURE = """
import json, resource, sys, time
import numpy as np, {imports}
path, saved = sys.argv[1:]
ones = np.ones((1, 128), np.int64)
peak = lambda who: resource.getrusage(who).ru_maxrss * 1024
before, start = peak(resource.RUSAGE_SELF), time.perf_counter()
model = {make}
seconds = time.perf_counter() - start
{use}
print(json.dumps([seconds, peak(resource.RUSAGE_SELF) - before, peak(resource.RUSAGE_CHILDREN)]))
"""
COMPILE = {
    "imports": "pleat, pleat.frontends.onnx",
    "make": "pleat.compile(path, cache=False)",
    "use": "model(ones, ones); model.save(saved)",
}
LOAD = {"imports": "pleat", "make": "pleat.load(saved)", "use": "model(ones, ones)"}
PEER = {
    "imports": "onnxruntime",
    "make": "onnxruntime.InferenceSession(path)",
    "use": "model.run(None, {given.name: ones for given in model.get_inputs()})",
}


def export(folder: Path, sizes: dict[str, int]) -> Path:
    path = folder / "model.onnx"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run([sys.executable, "-c", EXPORT, path, json.dumps(sizes)], check=True)
    return path


def measure(job: dict[str, str], path: Path, saved: Path, rounds: int) -> list[float]:
    """The least of each figure."""
    command = [sys.executable, "-c", MEASURE.format(**job), str(path), str(saved)]
    runs = [json.loads(subprocess.check_output(command)) for _ in range(rounds)]
    return [min(figures) for figures in zip(*runs, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the exported models there")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, saved = options.keep or Path(scratch), Path(scratch, "model.so")
        full, tiny = export(folder / "bert_base", {}), export(folder / "bert_tiny", TINY)
        weights = os.path.getsize(f"{full}.data")
        print(f"{weights / 1e6:.0f} MB of weights; peaks are after one call, less the imports'")
        print(f"{'':28}{'seconds':>8}{'peak MB':>9}{'/ weights':>11}{'compiler MB':>13}")
        for label, job, path in [
            ("pleat.compile, tiny weights", COMPILE, tiny),
            ("pleat.compile", COMPILE, full),
            ("pleat.load", LOAD, full),
            ("ONNX Runtime", PEER, full),
        ]:
            seconds, own, compiler = measure(job, path, saved, options.rounds)
            child = f"{compiler / 1e6:13.0f}" if job is COMPILE else ""
            print(f"{label:28}{seconds:8.3f}{own / 1e6:9.0f}{own / weights:11.2f}{child}")


if __name__ == "__main__":
    main()
