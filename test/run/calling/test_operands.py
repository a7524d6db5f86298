"""The names and the element types of operands, in Python, on the command line and in a header."""

import inspect
import json
import subprocess

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pleat as package

pytestmark = pytest.mark.usefixtures("python_package")

FLOATS = {
    "f8E3M4": "float8_e3m4",
    "f8E4M3": "float8_e4m3",
    "f8E4M3B11FNUZ": "float8_e4m3b11fnuz",
    "f8E4M3FN": "float8_e4m3fn",
    "f8E4M3FNUZ": "float8_e4m3fnuz",
    "f8E5M2": "float8_e5m2",
    "f8E5M2FNUZ": "float8_e5m2fnuz",
    "f8E8M0FNU": "float8_e8m0fnu",
    "f6E2M3FN": "float6_e2m3fn",
    "f6E3M2FN": "float6_e3m2fn",
    "f4E2M1FN": "float4_e2m1fn",
}
INTEGERS = {"si4": "int4", "ui4": "uint4", "si2": "int2", "ui2": "uint2"}


def float_function(name):
    small, wide = f"tensor<?x{name}>", "tensor<?xf32>"
    return f"""func.func @{name}(%x: {small}) -> ({wide}, {small}) {{
      %wide = arith.extf %x : {small} to {wide}
      %size = math.absf %wide : {wide}
      %back = arith.truncf %size : {wide} to {small}
      return %wide, %back : {wide}, {small}
    }}"""


def integer_function(name):
    signed, plain = f"tensor<?x{name}>", f"tensor<?x{name[1:]}>"
    return f"""func.func @{name}(%x: {signed}) -> ({signed}, {plain}) {{
      %a = tensor.bitcast %x : {signed} to {plain}
      %sum = arith.addi %a, %a : {plain}
      %y = tensor.bitcast %sum : {plain} to {signed}
      return %y, %sum : {signed}, {plain}
    }}"""


NAMED = r"""
func.func @main(%a: tensor<f32> {pleat.name = "out"}, %b: tensor<f32> {pleat.name = "self"},
                %c: tensor<f32> {pleat.name = "*/ a.b\0A??/"})
        -> (tensor<f32> {pleat.name = "\FF\\"}) {
  %d = arith.subf %a, %b : tensor<f32>
  %e = arith.divf %d, %c : tensor<f32>
  return %e : tensor<f32>
}
func.func @plain(%x: f32 {pleat.name = "x"}) -> f32 { return %x : f32 }
"""
ODD = "*/ a.b\n??/"


@pytest.fixture(scope="module")
def kernels(python_package):
    functions = [*map(float_function, FLOATS), *map(integer_function, INTEGERS), NAMED]
    return package.compile("\n".join(functions), threads=1)


def every_value(dtype):
    dtype = getattr(ml_dtypes, dtype)
    describe = ml_dtypes.iinfo if "int" in dtype.__name__ else ml_dtypes.finfo
    return np.arange(1 << describe(dtype).bits, dtype=np.uint8).view(dtype)


@pytest.mark.parametrize("name", FLOATS)
def test_small_floats_cross_both_ways(kernels, name):
    x = every_value(FLOATS[name])[::-1]
    wide, back = kernels[name](x)
    assert back.dtype == x.dtype
    assert_array_equal(wide, x.astype(np.float32))
    assert_array_equal(back.astype(np.float32), np.abs(wide))


@pytest.mark.parametrize("name", INTEGERS)
def test_narrow_integers_cross_both_ways(kernels, name):
    x = every_value(INTEGERS[name])
    for given in [x, x.astype(np.int8 if name[0] == "s" else np.uint8)]:
        own, signless = kernels[name](given)
        assert (own.dtype, signless.dtype) == (x.dtype, np.int8)
        assert own.tobytes() == (x + x).tobytes()


def test_small_types_are_never_converted(kernels):
    for name, given in [
        ("f8E5M2", "float8_e4m3fn"),
        ("si4", "uint4"),
        ("si4", "int2"),
        ("f4E2M1FN", "int4"),
    ]:
        with pytest.raises(package.OperandError, match=f"was given {given}"):
            kernels[name](every_value(given))


def test_pytorch_gets_its_own_types(kernels):
    import torch

    for name in ["f8E4M3FN", "f8E4M3FNUZ", "f8E5M2", "f8E5M2FNUZ", "f8E8M0FNU"]:
        x = torch.tensor([0.5, 2, 8]).to(getattr(torch, FLOATS[name]))
        wide, back = kernels[name](x)
        assert back.dtype == x.dtype
        assert wide.tolist() == back.float().tolist() == [0.5, 2, 8]
    own, _ = kernels.ui4(torch.tensor([3, 9], dtype=torch.uint8).view(torch.uint4))
    assert own.dtype == torch.uint4 and own.view(torch.uint8).tolist() == [6, 2]


def test_jax_gets_its_own_types(kernels):
    import jax

    jax.config.update("jax_platforms", "cpu")
    for name in ["f8E4M3FN", "f8E3M4", "f4E2M1FN"]:
        x = jax.device_put(np.array([0.5, -2, 3], FLOATS[name]))
        _, back = kernels[name](x)
        assert isinstance(back, jax.Array) and back.dtype == x.dtype
        assert np.asarray(back).astype(float).tolist() == [0.5, 2, 3]
    own, _ = kernels.si4(jax.device_put(np.array([1, -3, 5], "int4")))
    assert isinstance(own, jax.Array) and own.dtype == "int4" and own.tolist() == [2, -6, -6]


@pytest.mark.parametrize("name", ["f8E5M2", "f4E2M1FN"])
def test_npy_files_hold_small_floats(run, pleat, name):
    x = every_value(FLOATS[name])
    wide, back = run(float_function(name), x, results=2)
    assert_array_equal(wide, x.astype(np.float32))
    assert_array_equal(back.view(x.dtype).astype(np.float32), np.abs(wide))
    pleat("check", "-", input=float_function(name))


def test_a_bitcast_is_fused(explain, run):
    source = """func.func @f(%x: tensor<999xf32>) -> tensor<999xf32> {
      %square = arith.mulf %x, %x : tensor<999xf32>
      %bits = tensor.bitcast %square : tensor<999xf32> to tensor<999xui32>
      %plain = tensor.bitcast %bits : tensor<999xui32> to tensor<999xi32>
      %one = arith.constant dense<1> : tensor<999xi32>
      %next = arith.addi %plain, %one : tensor<999xi32>
      %y = tensor.bitcast %next : tensor<999xi32> to tensor<999xf32>
      %z = arith.negf %y : tensor<999xf32>
      return %z : tensor<999xf32>
    }"""
    report = explain(source)
    assert [len(group["stages"]) for group in report["groups"]] == [1] and not report["scalars"]
    x = np.arange(999, dtype=np.float32)
    assert_array_equal(run(source, x)[0], -np.nextafter(x * x, np.float32(np.inf)))


def test_any_name_is_a_keyword(kernels):
    result = kernels(**{"self": 1, ODD: np.float32(2), "out": 7})
    assert_array_equal(result, np.array(3, np.float32), strict=True)
    assert kernels.main(7, **{ODD: 4, "self": 1}) == 1.5
    assert kernels.main(7, 1, 3, out=result) is result and result == 2
    assert [x.name for x in kernels.main.arguments] == ["out", "self", ODD]
    assert str(inspect.signature(kernels.plain)).startswith("(x: f32, *, out=None)")
    for arguments, named, message in [
        ((1, 2, 3), {"other": 1}, "has no argument 'other'"),
        ((1, 2), {"self": 1}, "'self' twice"),
        ((), {"out": 1, ODD: 1}, r"lacks the argument\(s\) \['self'\]"),
        ((1, "2", 3), {}, "argument 1 'self' of @main .* str"),
        ((1, 2, np.zeros(3)), {}, r"argument 2 '\*/ a.b\\x0A\?\?/' of @main .* float64"),
    ]:
        with pytest.raises(package.OperandError, match=message):
            kernels.main(*arguments, **named)


def test_names_stay_text(pleat, tmp_path):
    done = pleat("compile", "-", "-o", "k.o", "--header=k.h", "--signatures=-", input=NAMED)
    main = json.loads(done.stdout)["functions"][0]
    assert [x["name"] for x in main["arguments"]] == ["out", "self", ODD]
    assert 'args[1] "self": tensor<f32>' in (tmp_path / "k.h").read_text()
    check = ["cc", "-fsyntax-only", "-Wall", "-Werror", "-trigraphs", "-xc", "k.h"]
    subprocess.run(check, cwd=tmp_path, check=True)


def test_a_name_is_a_string_and_unique(pleat):
    for second, message in [('"x"', "two arguments are named 'x'"), ("1", "must be a string")]:
        arguments = f'%a: f32 {{pleat.name = "x"}}, %b: f32 {{pleat.name = {second}}}'
        source = f"func.func @f({arguments}) {{ return }}"
        assert message in pleat("compile", "-", "-o", "k.o", input=source, status=1).stderr
