"""What `decode.py` leaves out: starting, memory, several sequences, and other architectures."""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from bench import pin

import pleat.llm

CONTEXT, STEPS, TOLERANCE = 1024, 32, 1e-4
# Each makes `model`, and then gives its first piece of text. `fill` goes on to a full context.
STARTS = {
    "pleat": """
import pleat.llm, tokenizers
imported = resident()
model = pleat.llm.load(path, threads=threads, context=context)
before = resident()
model.encode(prompt)
imported += resident() - before
next(model.generate(prompt))
fill = lambda: model.feed([5] * (context - model.lengths[0]))
""",
    "llama-cpp-python": """
import llama_cpp
imported = resident()
model = llama_cpp.Llama(path, n_ctx=context, n_threads=threads, n_threads_batch=threads,
                        verbose=False)
next(model(prompt, temperature=0, stream=True))
fill = lambda: model.eval([5] * (context - model.n_tokens))
""",
}
PROCESS = """
import sys
path, threads, context = sys.argv[1], *map(int, sys.argv[2:])
prompt = "The capital of France is"
def resident(kind="VmRSS"):
    return int(open("/proc/self/status").read().partition(kind + ":")[2].split()[0]) / 1e3 * 1.024
{}
print(flush=True)
fill()
print(resident("VmHWM") - imported)
"""


def start(code: str, path: Path, threads: int) -> tuple[float, float]:
    """The seconds to a new process's first token, and the most megabytes beyond its imports.

    Pleat's leave out the tokenizer, which llama.cpp does not load apart.
    """
    command = [sys.executable, "-c", PROCESS.format(code), str(path), str(threads), str(CONTEXT)]
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        process.stdout.readline()
        return time.perf_counter() - began, float(process.stdout.read())


def time_sequences(model: Any, count: int) -> float:
    """Tokens a second in all, after 128 tokens in each sequence."""
    for number in range(count):
        model.reset(sequence=number)
        model.feed(range(number, number + 128), sequence=number)
    times = []
    for token in range(STEPS):
        began = time.perf_counter()
        model.feed_many({number: [token] for number in range(count)})
        times.append(time.perf_counter() - began)
    return count / float(np.median(times))


def compare(name: str, threads: int) -> float:
    """The largest error in any step's logits, over the largest logit."""
    text = transformers.AutoTokenizer.from_pretrained(name)(argparse.__doc__)
    tokens = text.input_ids[: 2 * STEPS]
    model = pleat.llm.load(name, activations="f32", kv="f32", threads=threads)
    if "whisper" in name:
        theirs = transformers.WhisperForConditionalGeneration.from_pretrained(name)
        states = theirs.model.encoder(torch.randn(1, theirs.config.num_mel_bins, 3000))[0]
        inputs = {"decoder_input_ids": torch.tensor([tokens]), "encoder_outputs": (states,)}
        model.attend_to(states[0].numpy())
    else:
        theirs = transformers.AutoModelForCausalLM.from_pretrained(name)
        inputs = {"input_ids": torch.tensor([tokens])}
    expected = theirs(**inputs).logits[0, STEPS - 1 :].numpy()
    actual = [model.feed(tokens[:STEPS]), *(model.feed([token]) for token in tokens[STEPS:])]
    return float(np.abs(actual - expected).max() / np.abs(expected).max())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="a GGUF file, such as `decode.py --keep` leaves")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    pin(options.threads)
    torch.set_grad_enabled(False)
    model = pleat.llm.load(options.file, threads=options.threads, context=CONTEXT, sequences=16)
    print(f"the file has {options.file.stat().st_size / 1e6:.0f} MB")
    runs = [[start(code, options.file, options.threads) for code in STARTS.values()] for _ in "abc"]
    for label, (seconds, memory) in zip(STARTS, np.min(runs, axis=0), strict=True):
        print(f"{label:17} first token {seconds:.2f} s, {memory:.0f} MB at {CONTEXT} tokens")
    for count in 1, 2, 4, 16:
        print(f"{count:2} sequences: {time_sequences(model, count):.0f} tokens/s", flush=True)
    errors = {
        name: compare(name, options.threads)
        for name in ("openai-community/gpt2", "openai/whisper-tiny")
    }
    for name, error in errors.items():
        print(f"{name}: error {error:.1e} through {STEPS} steps")
    return int(not max(errors.values()) < TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
