#!/usr/bin/env python3
"""Writes docs/reference/generated from the definitions of the dialects and the passes."""

import argparse
import re
import subprocess
import sys
import textwrap
from importlib import import_module
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NOTICE = "<!-- scripts/reference.py writes this page from {}. -->\n\n"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout


def table(*rows: tuple[str, ...]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |\n" for row in rows]
    return "".join([lines[0], "|" + "---|" * len(rows[0]) + "\n", *lines[1:]])


def dialect_page(tools: Path, source: Path) -> str:
    includes = [f"-I{tools.parent}/include", f"-I{ROOT}/include"]
    text = output_of(tools / "mlir-tblgen", "-gen-dialect-doc", *includes, source)
    # [TOC] is for MLIR's own site.
    text = re.sub(r"\n{3,}", "\n\n", text[text.index("# ") :].replace("[TOC]", ""))
    return NOTICE.format(source.relative_to(ROOT)) + text.rstrip() + "\n"


def compute_page(build: Path) -> str:
    rows = [("Op", "Meaning", "Definition", "Attributes")]
    for entry in re.split(r"^compute\.", output_of(build / "bin/pleat", "ops"), flags=re.M)[1:]:
        head, *lines = (line.strip() for line in entry.splitlines())
        defaults = [line for line in lines if re.match(r"\w+ defaults to ", line)]
        *doc, definition = lines[: len(lines) - len(defaults)]
        attributes = ", ".join(f"`{line.replace('defaults to', '=')}`" for line in defaults)
        rows.append((f"`{head}`", " ".join(doc), f"`{definition}`", attributes))
    return (
        NOTICE.format("ops/*.yaml") + "# 'compute' Dialect\n\n"
        "The built-in ops, in [the table language](../dialects/compute.md#definitions). "
        "Each attribute is shown with its default.\n\n" + table(*rows)
    )


def model_ops_page() -> str:
    text = NOTICE.format("the importers' tables") + "# The ops of models\n"
    for name, title, rest in [
        ("torch", "PyTorch", "Any other op works if PyTorch's decompositions lead to these."),
        ("onnx", "ONNX", "Any other op works if its function body is made of these."),
        ("jax", "JAX", "These are primitives, of which JAX's functions are made."),
    ]:
        ops = sorted(import_module(f"pleat.frontends.{name}").supported_ops(), key=str.lower)
        listing = textwrap.fill(", ".join(f"`{op}`" for op in ops), 100, break_on_hyphens=False)
        text += f"\n## {title}\n\nThe importer maps these {len(ops)}. {rest}\n\n{listing}\n"
    return text


def registered(listing: str) -> list[tuple[str, str, list[tuple[str, str]]]]:
    """The name, effect and options of each of Pleat's entries in a part of `pleat-opt --help`."""
    entries = re.findall(r"^ {6}(--pleat-\S+) +- +(.*)\n((?: {8}.*\n)*)", listing, re.M)
    return [
        (name, effect, re.findall(r"^ +--(\S+) +- +(.*)", details, re.M))
        for name, effect, details in entries
    ]


def options_table(options: list[tuple[str, str]]) -> str:
    return table(("Option", "Meaning"), *((f"`{name}`", meaning) for name, meaning in options))


def passes_page(tools: Path, build: Path) -> str:
    source = "include/pleat/Passes.td"
    declared = output_of(
        tools / "mlir-tblgen", "-gen-pass-doc", f"-I{tools.parent}/include", ROOT / source
    )
    descriptions = dict(re.findall(r"### `(-\S+)`\n\n.*\n\n((?s:.*?))(?=\n###|\Z)", declared))
    listing = output_of(build / "bin/pleat-opt", "--help")
    passes, pipelines = map(registered, listing.split("Pass Pipelines:"))

    text = NOTICE.format(f"{source} and pleat-opt --help")
    text += '# Passes\n\nGive options as `--pleat-NAME="option=value other"`.\n'
    for name, effect, options in passes:
        text += f"\n## `{name}`\n\n{effect}.\n\n{descriptions[name[1:]].strip()}\n"
        if options:
            text += f"\n{options_table(options)}"
    stages = table(("Name", "Effect"), *((f"`{name}`", effect) for name, effect, _ in pipelines))
    return text + (
        "\n## Pipelines\n\nThese are the [stages](../../internals/architecture.md#stages) of "
        f"`pleat`, and all take the same options.\n\n{stages}\n{options_table(pipelines[0][2])}"
    )


def make_pages(build: Path) -> dict[str, str]:
    tools = Path((build / "test/llvm-tools-dir").read_text())
    pages = {"compute.md": compute_page(build), "passes.md": passes_page(tools, build)}
    sys.path.insert(0, str(ROOT / "python"))
    pages["model-ops.md"] = model_ops_page()
    for source in ROOT.glob("include/pleat/Dialect/*/*.td"):
        pages[f"{source.parent.name.lower()}.md"] = dialect_page(tools, source)
    return pages


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="a finished build")
    parser.add_argument(
        "--output", type=Path, default=ROOT / "docs/reference/generated", help="the folder"
    )
    arguments = parser.parse_args()
    try:
        pages = make_pages(arguments.build)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {arguments.build} is not a finished build; run scripts/build ({error})")
    arguments.output.mkdir(exist_ok=True)
    for name, text in pages.items():
        (arguments.output / name).write_text(text)


if __name__ == "__main__":
    main()
