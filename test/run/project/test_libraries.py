"""The libraries keep their layering, their sizes and the promises of their headers."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


def call(*command, **options):
    return subprocess.run(command, text=True, capture_output=True, check=False, **options)


def report(build, source=ROOT):
    return call(sys.executable, ROOT / "scripts/libraries.py", "--build", build, "--source", source)


def check_syntax(build, *arguments):
    commands = json.loads((build / "compile_commands.json").read_text())
    words = shlex.split(next(c["command"] for c in commands if "lib/Shaped/" in c["file"]))
    system = [words[index + 1] for index, word in enumerate(words) if word == "-isystem"]
    includes = [f"-isystem{path}" for path in [ROOT / "include", build / "include", *system]]
    done = call(words[0], "-std=c++20", "-fsyntax-only", *includes, *arguments)
    assert done.returncode == 0, done.stderr


def test_the_layering_holds(build):
    done = report(build)
    assert done.returncode == 0, done.stderr
    rows = {line.split()[0]: line.split()[1:] for line in done.stdout.splitlines()}
    assert rows["Shaped"][2:] == ["Upstream"]
    assert (rows["Abstract"][0], rows["Abstract"][2:]) == ("6", ["Upstream", "Shaped"])
    assert int(rows["Compute"][0]) > 80
    assert rows["Compute"][2:] == ["Upstream", "Shaped", "Abstract"]


def test_a_dependency_against_the_layering_fails(build, tmp_path):
    for folder in ["lib", "include"]:
        shutil.copytree(ROOT / folder, tmp_path / folder)
    faults = [
        ("Shaped/Extent.cpp", "pleat/Dialect/Abstract/Abstract.h", "which comes after it"),
        ("Reference/Cell.cpp", "Checks/Checks.h", "which comes after it"),
        ("Plan/Plan.cpp", "Plan/Cpu/Any.h", "which comes after it"),
        ("Plan/Cpu/Any.h", "Emit/Emitter.h", "which comes after it"),
        ("Plan/Choices.cpp", "Fusion/Fusion.h", "which builds IR"),
        ("Emit/Gpu/Any.h", "Plan/Cpu/Any.h", "which is for another kind of machine"),
        ("Emit/Cpu/Any.h", "Plan/Gpu/Any.h", "which is for another kind of machine"),
        ("Math/Passes.cpp", "Formula/Stage.h", "which is part of another stage"),
        ("Fusion/Group.cpp", "Bufferize/Sharing.h", "which is part of another stage"),
        (
            "Dialect/Compute/Op.cpp",
            "ABI/Signature.h",
            "which is neither a dialect nor a foundation",
        ),
    ]
    indirect = [("Analysis/Any.h", "Formula/Any.h"), ("Formula/Any.h", "Formula/IndexBuilder.h")]
    for source, header, *_ in faults + indirect:
        (tmp_path / "lib" / source).write_text(f'#include "{header}"\n')
    for number in range(100):
        (tmp_path / "lib/Layout" / f"{number}.h").touch()
    done = report(build, tmp_path)
    assert done.returncode == 1
    for source, header, rule in faults:
        assert f"{rule}: lib/{source} includes {header.removeprefix('pleat/')}" in done.stderr
    assert "PleatAnalysis sees Formula/IndexBuilder.h, which builds IR" in done.stderr
    assert re.search(r"lib/Layout has \d+ files", done.stderr)


def test_a_program_links_abstract_without_the_other_dialects(build):
    program = build / "bin" / "example-shapes"
    printed = call(program).stdout
    for op in ["tensor.dim", "memref.dim", "vector.vscale", "abstract.dim"]:
        assert op in printed
    symbols = call("nm", "--demangle", program).stdout
    assert set(re.findall(r"pleat::(\w+)::\w+Dialect\b", symbols)) == {"abstract"}


def test_misuse_of_a_shape_does_not_compile(build, tmp_path):
    """With -verify, Clang succeeds only if it finds exactly the errors that are expected."""
    (tmp_path / "misuse.cpp").write_text("""
        #include "pleat/Shaped/Shaped.h"
        void use(pleat::Shaped shaped, pleat::RankedShaped ranked, pleat::Extent extent) {
          (void)shaped.getShape(); // expected-error {{no member named 'getShape'}}
          (void)shaped.getRank(); // expected-error {{no member named 'getRank'}}
          (void)shaped.getDimSize(0); // expected-error {{no member named 'getDimSize'}}
          ranked = shaped; // expected-error {{no viable overloaded '='}}
          (void)(extent * 2); // expected-error {{invalid operands}}
          extent = -1; // expected-error {{no viable overloaded '='}}
          (void)ranked.getShape(), (void)ranked.getRank(), (void)ranked.getDimSize(0);
          (void)shaped.tryGetShape(), (void)ranked.tryGetShape(), (void)ranked.getElementType();
          shaped = ranked;
        }""")
    verify = ["-Xclang", "-verify", "-Xclang", "-verify-ignore-unexpected=note"]
    check_syntax(build, *verify, tmp_path / "misuse.cpp")


@pytest.mark.skipif(not os.environ.get("PLEAT_EXHAUSTIVE"), reason="needs PLEAT_EXHAUSTIVE=1")
@pytest.mark.parametrize("header", sorted(ROOT.glob("include/**/*.h")), ids=lambda path: path.stem)
def test_public_headers_need_no_precompiled_one(build, header):
    check_syntax(build, "-x", "c++", header)


def test_a_table_op_costs_at_most_300_bytes(build):
    """The table's text is all that the binary holds for an op."""
    table = (ROOT / "ops" / "builtin.yaml").read_bytes()
    assert (build / "bin" / "pleat").read_bytes().count(table) == 1
    assert (build / "lib" / "PleatPlugin.so").read_bytes().count(table) == 1
    entries = re.split(rb"(?=  - name:)", re.sub(rb" *(doc:|#).*\n", b"", table))[1:]
    assert len(entries) > 80
    assert max(map(len, entries)) <= 300


@pytest.mark.parametrize("threads", [1, 8])
def test_an_elementwise_kernel_is_under_32_kb(pleat, tmp_path, threads):
    source = """func.func @f(%x: tensor<?xf32>) -> tensor<?xf32> {
      %s = abstract.like %x : tensor<?xf32>
      %r = compute.tanh ins(%x : tensor<?xf32>) outs(%s : !abstract.tensor<?xf32>) -> tensor<?xf32>
      return %r : tensor<?xf32>
    }"""
    pleat("compile", "-", "-o", "k.so", f"--threads={threads}", input=source)
    assert (tmp_path / "k.so").stat().st_size < 32_000
