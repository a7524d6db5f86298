"""Generates text with a language model."""

import argparse
import signal
import sys
from typing import Any

from pleat import llm
from pleat._errors import Error

_EXAMPLES = """EXAMPLES:
  pleat generate model.gguf --prompt "What is the capital of France?"
      Prints the model's reply.
  pleat generate HuggingFaceTB/SmolLM2-135M-Instruct --quantize q4_0 --raw --prompt "Once upon"
      Downloads a model, quantizes it, and continues the text.
"""
_LOADING = ("context", "quantize", "activations", "kv", "cache")
_COMPILING = ("target", "device", "threads", "cpu", "ops", "plans")
_SAMPLING = ("max_tokens", "temperature", "top_k", "top_p", "seed")


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "pleat generate",
        description=__doc__,
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("model", metavar="MODEL", help="a GGUF file, a folder, or the name of a model on the hub")
    add("--prompt", required=True, metavar="TEXT", help="what to say, or - for standard input")
    wrapping = parser.add_mutually_exclusive_group().add_argument
    wrapping("--system", metavar="TEXT", help="a system message for the chat template")
    wrapping("--raw", action="store_true", help="continue the text, with no chat template")
    add("--max-tokens", type=int, metavar="N", help="the most tokens to generate (default: 256)")
    add("--temperature", type=float, metavar="T", help="0 picks the likeliest token")
    add("--top-k", type=int, metavar="K", help="draw from so many of the likeliest tokens")
    add("--top-p", type=float, metavar="P", help="draw from the likeliest that add up to this")
    add("--seed", type=int, metavar="N", help="make the draws repeat")
    add("--context", type=int, metavar="N", help="the most tokens in all (default: the model's)")
    add("--quantize", metavar="FORMAT", help="such as q4_0, for a model that is no GGUF file")
    add("--activations", choices=["i8", "f32"], help="what quantized weights multiply (i8)")
    add("--kv", choices=["f16", "f32"], help="the type of the cached keys and values (f16)")
    add("--target", choices=["native", "vulkan"], help="this CPU (the default) or a GPU")
    add("--device", metavar="N|NAME", help="the GPU, by its number or a part of its name")
    add("--threads", type=int, metavar="N", help="the most threads to use (default: no cap)")
    add("--cpu", metavar="NAME", help="LLVM's name of the CPU to compile for")
    add("--ops", action="append", metavar="TABLE.yaml", help="a table with more formats")
    add("--plans", metavar="PLANS.json", help="use these plans in place of the cost model's")
    add("--no-cache", dest="cache", action="store_false", help="keep nothing on disk")
    return parser.parse_args()


def _generate(options: argparse.Namespace) -> None:
    def given(names: tuple[str, ...]) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(options, name)) is not None}

    prompt: Any = (
        sys.stdin.buffer.read().decode("utf-8-sig") if options.prompt == "-" else options.prompt
    )
    model = llm.load(options.model, **given(_LOADING + _COMPILING))
    if options.system is not None or (model.has_chat_template and not options.raw):
        roles = {"system": options.system, "user": prompt}
        prompt = [{"role": role, "content": x} for role, x in roles.items() if x is not None]
    pieces = model.generate(prompt, **given(_SAMPLING))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        for piece in pieces:
            sys.stdout.buffer.write(piece.encode())
            sys.stdout.buffer.flush()
    finally:
        print()


def main() -> int:
    try:
        _generate(_parse())
    except (Error, ValueError, OSError, MemoryError) as error:
        print(error if "error: " in str(error) else f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


if __name__ == "__main__":
    sys.exit(main())
