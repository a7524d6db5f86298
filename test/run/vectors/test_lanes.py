"""The lanes dialect and its canonical form, compiled and run."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

CHECK = Path(__file__).parents[3] / "benchmarks" / "movement" / "check.py"


def spell(kind, shape):
    return f"{kind}<{''.join(f'{size}x' for size in shape)}f32>"


def on_tensors(body, source, result):
    """A function that reads a tensor as %v, and returns the %r that `body` makes of it."""

    def origin(shape):
        return ", ".join(["%c0"] * len(shape))

    return f"""
      !from = {spell("vector", source)}
      !to = {spell("vector", result)}
      func.func @f(%t: {spell("tensor", source)}) -> {spell("tensor", result)} {{
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %c3 = arith.constant 3 : index
        %pad = arith.constant -1.0 : f32
        %v = vector.transfer_read %t[{origin(source)}], %pad : {spell("tensor", source)}, !from
        {body}
        %empty = tensor.empty() : {spell("tensor", result)}
        %out = vector.transfer_write %r, %empty[{origin(result)}] : !to, {spell("tensor", result)}
        return %out : {spell("tensor", result)}
      }}"""


LOOP_THAT_TRANSPOSES_ITS_VALUE = """
  %t0 = vector.transpose %v, [1, 0] : !from to !to
  %last = scf.for %i = %c0 to %c3 step %c1 iter_args(%acc = %t0) -> !to {
    %flipped = vector.transpose %acc, [1, 0] : !to to !to
    %next = arith.subf %flipped, %v : !to
    scf.yield %next : !to
  }
  %r = vector.transpose %last, [1, 0] : !to to !to"""

WHILE_BETWEEN_TRANSPOSES = """
  %first = vector.transpose %v, [1, 0] : !from to vector<3x2xf32>
  %last:2 = scf.while (%a = %first, %i = %c0)
      : (vector<3x2xf32>, index) -> (vector<3x2xf32>, index) {
    %more = arith.cmpi ult, %i, %c3 : index
    scf.condition(%more) %a, %i : vector<3x2xf32>, index
  } do {
  ^bb0(%a: vector<3x2xf32>, %i: index):
    %next = vector.fma %a, %first, %a : vector<3x2xf32>
    %j = arith.addi %i, %c1 : index
    scf.yield %next, %j : vector<3x2xf32>, index
  }
  %r = vector.transpose %last#0, [1, 0] : vector<3x2xf32> to !to"""

PROGRAMS = {
    "expand": (
        (6, 4),
        "%r = lanes.expand_shape %v [[0, 1], [2]] : !from into !to",
        lambda v: v.reshape(2, 3, 4),
    ),
    "collapse": ((1, 1), "%r = lanes.collapse_shape %v : !from into !to", lambda v: v.reshape(())),
    "unsqueeze": ((5,), "%r = lanes.unsqueeze %v [1] : !from into !to", lambda v: v[:, None]),
    "squeeze": ((4, 1, 4), "%r = lanes.squeeze %v [1] : !from into !to", lambda v: v[:, 0]),
    "shape_cast": ((3, 5), "%r = lanes.shape_cast %v : !from into !to", lambda v: v.reshape(5, 3)),
    "view": (
        (2, 3),
        "%r = lanes.view %v, %pad <table [6, 0, 5, 5]> : !from, f32 into !to",
        lambda v: np.float32([[-1, v[0, 0]], [v[1, 2], v[1, 2]]]),
    ),
    "sliding_window": (
        (6,),
        """%w = lanes.view %v <strided [4 by 1, 3 by 1]> : !from into !to
           %r = arith.mulf %w, %w : !to""",
        lambda v: np.lib.stride_tricks.sliding_window_view(v, 3) ** 2,
    ),
    "padded_transposed_read": (
        (2, 3),
        """%r = vector.transfer_read %t[%c0, %c1], %pad
             {permutation_map = affine_map<(i, j) -> (j, 0, i)>, in_bounds = [false, true, false]}
             : tensor<2x3xf32>, !to""",
        lambda v: np.pad(v[:, 1:], [(0, 1), (0, 2)], constant_values=-1).T[:, None].repeat(2, 1),
    ),
    # Upstream's folder takes this slice to lie within the inserted value.
    "slice_of_a_narrower_insertion": (
        (2, 4),
        """%narrow = arith.constant dense<9.0> : vector<2x2xf32>
           %both = vector.insert_strided_slice %narrow, %v {offsets = [0, 1], strides = [1, 1]}
             : vector<2x2xf32> into !from
           %r = vector.extract_strided_slice %both {offsets = [1], sizes = [1], strides = [1]}
             : !from to !to""",
        lambda v: np.float32([[v[1, 0], 9, 9, v[1, 3]]]),
    ),
    "while": ((2, 3), WHILE_BETWEEN_TRANSPOSES, lambda v: v * (v + 1) ** 3),
    "loop": ((3, 3), LOOP_THAT_TRANSPOSES_ITS_VALUE, lambda v: (((v - v).T - v).T - v).T),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_program_gives_numpys_result(run, name):
    shape, body, formula = PROGRAMS[name]
    data = np.arange(1, 1 + np.prod(shape), dtype=np.float32).reshape(shape)
    expected = formula(data)
    [result] = run(on_tensors(body, shape, expected.shape), data)
    np.testing.assert_array_equal(result, expected, strict=True)


def test_zero_d_vector_compiles_to_the_code_of_a_scalar(build, tmp_path):
    def assemble(type_, load, store):
        source = f"""
          func.func @f(%m: memref<f32>, %n: index) {{
            %c0 = arith.constant 0 : index
            %c1 = arith.constant 1 : index
            %pad = arith.constant 0.0 : f32
            %x = {load}
            %r = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %x) -> {type_} {{
              %root = math.sqrt %acc : {type_}
              %next = arith.addf %root, %x : {type_}
              scf.yield %next : {type_}
            }}
            {store}
            return
          }}"""
        command = [build / "bin" / "pleat", "compile", "-", "-o", tmp_path / "f.s"]
        subprocess.run(command, input=source, text=True, check=True)
        return (tmp_path / "f.s").read_text()

    scalar = assemble(
        "f32", "memref.load %m[] : memref<f32>", "memref.store %r, %m[] : memref<f32>"
    )
    assert re.search(r"sqrt", scalar)
    assert scalar == assemble(
        "vector<f32>",
        "vector.transfer_read %m[], %pad : memref<f32>, vector<f32>",
        "vector.transfer_write %r, %m[] : vector<f32>, memref<f32>",
    )


@pytest.mark.parametrize(("command", "count"), [("confluence", 48), ("correct", 20)])
def test_sample_of_the_movement_benchmark_passes(build, command, count):
    flags = ["--compiler", "pleat", "--bin", build / "bin", "--suite", "random", "--seed", "7"]
    report = subprocess.check_output(
        [sys.executable, CHECK, command, "--count", str(count), *flags], text=True
    )
    assert report.endswith(f"{count}/{count} (100.0%)\n"), report
