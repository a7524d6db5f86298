"""`--weights` on the command line, and the weights of a library in C."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal
from support.weighted_programs import apply_layers, dense_layers, whole_numbers

import pleat as package

EXAMPLES = Path(__file__).parents[3] / "examples"
SOURCE, WEIGHTS = dense_layers(2, 24, 48)
X = whole_numbers(24, 48, seed=9)
LAYER = {"weight": np.float32([[1, 0, 0], [0, 1, 1]]), "bias": np.float32([10, 20])}


@pytest.fixture
def weights(tmp_path):
    safetensors.numpy.save_file(WEIGHTS, tmp_path / "w.safetensors")
    safetensors.numpy.save_file(LAYER, tmp_path / "layer.safetensors")
    return f"--weights={tmp_path / 'w.safetensors'}"


def output_of(folder, *command):
    return subprocess.run(command, cwd=folder, text=True, stdout=subprocess.PIPE, check=True).stdout


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--random-plans=1"],
        *([f"--target={t}"] for t in ("aarch64-neon", "aarch64-sme", "riscv64-v")),
    ],
    ids=str,
)
def test_run_takes_weights(run, weights, flags):
    (y,) = run(SOURCE, X, flags=[weights, *flags])
    assert_array_equal(y, apply_layers(X, WEIGHTS))


def test_a_device_takes_weights(run_on_device, weights):
    assert_array_equal(run_on_device(SOURCE, X, flags=[weights])[0], apply_layers(X, WEIGHTS))


def test_check_and_bench_take_weights_or_draw_them(pleat, weights):
    source = dense_layers(1, 24, 48)[0]
    for flags in ([weights], []):
        assert "agrees with" in pleat("check", "-", *flags, input=source).stdout
    assert "GFLOP/s" in pleat("bench", "-", input=source).stdout


def test_weights_that_do_not_suit_are_listed_and_nothing_is_written(pleat, tmp_path):
    wrong = {"w0": WEIGHTS["w0"].astype(np.float16), "b0": WEIGHTS["b0"][1:], "w1": WEIGHTS["w1"]}
    safetensors.numpy.save_file(wrong, tmp_path / "w")
    error = pleat("compile", "-", "--weights=w", "-o", "m.so", input=SOURCE, status=1).stderr
    assert error.splitlines()[1:] == [
        "  'b0' (tensor<48xf32>) was given float32 of shape [47]",
        "  'b1' (tensor<48xf32>) is missing",
        "  'w0' (tensor<48x48xf32>) was given float16 of shape [48, 48]",
    ]
    assert os.listdir(tmp_path) == ["w"]
    np.save(tmp_path / "x.npy", X)
    assert "with --weights" in pleat("run", "-", "--input=x.npy", input=SOURCE, status=1).stderr


def with_header(header, data=bytes(8)):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def with_entry(**fields):
    return with_header({"bias": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]} | fields})


DAMAGED = [
    ("w", b"abc", "cut short"),
    ("w", b"\xff" * 64, "cut short"),
    ("w", with_header(b"{"), "no JSON object"),
    ("w", with_header(b"[" * 200_000), "no JSON object"),
    ("w", with_header(b'{"\xff": 1}'), "no JSON object"),
    ("w", with_header({"bias": 3}), "lacks a proper"),
    ("w", with_entry(shape=[-2]), "lacks a proper"),
    ("w", with_entry(data_offsets=[8, 0]), "lacks a proper"),
    ("w", with_entry(data_offsets=[4, 12]), "past the end"),
    ("w", with_entry(shape=[2**62, 2**62, 2]), "other bytes"),
    ("w", with_entry(dtype="F4"), "was given 'F4'"),
    ("w.json", b'{"weight_map": {"bias": "../w"}}', "not in its folder"),
    ("w.json", b"{}", "no 'weight_map'"),
    ("w", None, "not a regular file"),
]


@pytest.mark.usefixtures("python_package")
@pytest.mark.parametrize("name, contents, message", DAMAGED, ids=range(len(DAMAGED)))
def test_a_damaged_file_gets_a_clear_error(pleat, tmp_path, name, contents, message):
    path = tmp_path / name
    os.mkfifo(path) if contents is None else path.write_bytes(contents)
    assert message in pleat("check", EXAMPLES / "layer.mlir", "--weights", path, status=1).stderr
    with pytest.raises(package.WeightsError, match=message):
        package.compile(EXAMPLES / "layer.mlir", weights=path)


@pytest.mark.usefixtures("python_package")
def test_names_stay_text(pleat, tmp_path):
    name, t = '*/ #error "%n\n\x1b', "tensor<2xf32>"
    spelled = '@"' + "".join(f"\\{byte:02X}" for byte in name.encode()) + '"'
    source = f"""ml_program.global private {spelled}(#ml_program.extern<{t}>) : {t}
      func.func @f() -> {t} {{
        %w = ml_program.global_load_const {spelled} : {t}
        return %w : {t}
      }}"""
    (tmp_path / "parts").mkdir()
    safetensors.numpy.save_file({name: LAYER["bias"]}, tmp_path / "parts/a.safetensors")
    pleat("compile", "-", "--weights=parts", "-o", "f.so", "--header=f.h", input=source)
    output_of(tmp_path, "cc", "-Werror", "-fsyntax-only", "-xc", "f.h")
    assert_array_equal(package.load(tmp_path / "f.so")(), LAYER["bias"])
    assert "\x1b" not in pleat("run", "-", input=source, status=1).stderr


TWO_MODELS = r"""
#include "a.h"
#include "b.h"
#include <stdio.h>

static int fill(void *data, int64_t bytes, const char *name, void *context) {
  for (int64_t at = 0; at < bytes / 4; ++at)
    ((float *)data)[at] = name[0] == 'w' ? *(float *)context : 0;
  return 0;
}

int main(void) {
  float x[] = {1, 2, 3}, y[2], two = 2;
  DLTensor in = {x, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, (int64_t[]){1, 3}};
  DLTensor out = {y, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, (int64_t[]){1, 2}};
  printf("%d ", pleat_a_layer_load("a.o.weights"));
  printf("%d ", pleat_b_layer(&in, &out) == PLEAT_BAD_WEIGHTS);
  printf("%d ", pleat_b_layer_load("a.o.weights") == PLEAT_BAD_WEIGHTS);
  printf("%d ", pleat_b_layer_save(fileno(fopen("b.weights", "w")), fill, &two));
  printf("%d ", pleat_b_layer_load("b.weights"));
  pleat_a_layer(&in, &out);
  printf("%g ", y[1]);
  pleat_b_layer(&in, &out);
  printf("%g", y[1]);
}
"""


def test_two_models_share_an_executable(pleat, weights, tmp_path):
    for name, flags in (("a", ["--weights=layer.safetensors"]), ("b", [])):
        outputs = ["-o", f"{name}.o", f"--header={name}.h", f"--prefix={name}_"]
        pleat("compile", EXAMPLES / "layer.mlir", *outputs, *flags)
    assert "prepared" in safetensors.numpy.load_file(tmp_path / "a.o.weights")
    (tmp_path / "two.c").write_text(TWO_MODELS)
    output_of(tmp_path, "cc", "-Werror", "two.c", "a.o", "b.o", "-o", "two")
    assert output_of(tmp_path, "./two") == "0 1 1 0 0 25 12"


def test_a_cross_compiled_library_prepares_its_own_weights(pleat, weights, tmp_path):
    flags = ["--weights=layer.safetensors", "--header=layer.h", "--target=aarch64-neon"]
    pleat("compile", EXAMPLES / "layer.mlir", "-o", "layer.so", *flags)
    sources = ["-I.", "-idirafter", "/usr/include", EXAMPLES / "layer.c", "./layer.so"]
    output_of(tmp_path, "aarch64-linux-gnu-gcc", *sources, "-o", "layer")
    emulated = ["qemu-aarch64", "-cpu", "max,pauth=off", "-L", "/usr/aarch64-linux-gnu", "./layer"]
    assert output_of(tmp_path, *emulated, "layer.so.weights") == "11 25\n"
