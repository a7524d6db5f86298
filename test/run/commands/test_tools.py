"""Help, versions, `pleat target`, `--signatures` and the language server."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[3] / "examples"
COMMANDS = ["run", "bench", "compile", "explain", "ops", "target", "devices"]
TOOLS = ["pleat", "pleat-opt", "pleat-lsp-server"]


def output_of(build, tool, *words, **options):
    options = {"input": b"", "capture_output": True, "timeout": 120} | options
    return subprocess.run([build / "bin" / tool, *words], **options)


def test_the_tools_have_one_version(build):
    (line,) = {output_of(build, tool, "--version", check=True).stdout for tool in TOOLS}
    assert re.fullmatch(rb"pleat \d+\.\d+\.\d+ \(MLIR 22\.\d+\.\d+\)\n", line)


@pytest.mark.parametrize("command", [*TOOLS[:2], *(f"pleat {name}" for name in COMMANDS)])
def test_the_examples_under_help_work(build, tmp_path, command):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    for name in "ab":
        np.save(tmp_path / f"{name}.npy", np.ones(3, np.float32))
    text = output_of(build, *command.split(), "--help", check=True).stdout.decode()
    examples = re.findall(rf"^  ({command} .*|{command})$", text.split("EXAMPLES:")[1], re.M)
    assert examples
    for example in examples:
        done = output_of(build, *shlex.split(example), cwd=tmp_path)
        assert done.returncode == 0, done.stderr


def test_a_target_is_described(pleat):
    def facts(*words):
        return dict(line.split(": ", 1) for line in pleat("target", *words).stdout.splitlines())

    assert facts()["runs here"] == "yes"
    widest = facts("--cpu", "x86-64-v4")
    assert (widest["cpu"], widest["vector bits"]) == ("x86-64-v4", "512")
    assert (widest["runs here"] == "yes") == ("+avx512bw" in facts()["features"])
    assert facts("--target", "aarch64-neon")["runs here"] == "under an emulator"
    assert "unknown target" in pleat("target", "--target", "vax", status=2).stderr


def test_signatures_are_json(pleat, tmp_path):
    source = 'func.func @"a \\"ü\\""(%m: memref<?x3xi4, strided<[?, 2]>>) { return }'
    pleat("compile", "-", "-o", "f.o", "--signatures", "f.json", input=source)
    (function,) = json.loads((tmp_path / "f.json").read_text())["functions"]
    assert (function["name"], function["results"]) == ('a "ü"', [])
    assert function["symbol"].encode() in (tmp_path / "f.o").read_bytes()
    layout = {"kind": "memref", "shape": [None, 3], "strides": [None, 2]}
    element = {"dtype": "int8", "bits": 4, "signless": True, "name": None, "updated": False}
    assert function["arguments"] == [{"type": "memref<?x3xi4, strided<[?, 2]>>"} | layout | element]


def test_the_language_server_knows_the_dialects_and_a_table(build):
    def opened(name, text):
        document = {"uri": f"file:///{name}", "languageId": "mlir", "version": 1, "text": text}
        return {"method": "textDocument/didOpen", "params": {"textDocument": document}}

    squeeze = """func.func @f(%v: vector<2x4xf32>) {
      %r = lanes.squeeze %v [0] : vector<2x4xf32> into vector<4xf32>
      return }"""
    place = {"textDocument": {"uri": "file:///good"}, "position": {"line": 5, "character": 12}}
    requests = [
        {"id": 0, "method": "initialize", "params": {"capabilities": {}}},
        opened("good", (EXAMPLES / "ops.mlir").read_text()),
        opened("bad", squeeze),
        {"id": 1, "method": "textDocument/hover", "params": place},
        {"id": 2, "method": "shutdown"},
        {"method": "exit"},
    ]
    bodies = [json.dumps({"jsonrpc": "2.0"} | request) for request in requests]
    stream = "".join(f"Content-Length: {len(body)}\r\n\r\n{body}" for body in bodies).encode()
    done = output_of(build, TOOLS[2], "--ops", EXAMPLES / "ops.yaml", input=stream, check=True)
    _, good, bad, hover, _ = map(json.loads, re.split(rb"Content-Length: \d+", done.stdout)[1:])
    assert good["params"]["diagnostics"] == []
    (fault,) = bad["params"]["diagnostics"]
    assert "'lanes.squeeze' op" in fault["message"] and fault["range"]["start"]["line"] == 1
    assert "compute.distances" in hover["result"]["contents"]["value"]
