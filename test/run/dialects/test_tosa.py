"""Programs in `tosa`, against NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def spell(array):
    kind = {"f": "f", "i": "i", "u": "ui"}[array.dtype.kind]
    return f"tensor<{''.join(f'{n}x' for n in array.shape)}{kind}{8 * array.itemsize}>"


def const(name, values, dtype):
    array = np.array(values, dtype)
    value = f"dense<{array.tolist()}> : {spell(array)}"
    return f'{name} = "tosa.const"() {{values = {value}}} : () -> {spell(array)}\n'


def shape(name, values):
    value = f"dense<{values}> : tensor<{len(values)}xindex>"
    return f"{name} = tosa.const_shape {{values = {value}}} : () -> !tosa.shape<{len(values)}>\n"


def function(body, arguments, results):
    """The arguments are %x0 and so on, and the results %y0; `X0` and `Y0` stand for their types."""
    inputs = ", ".join(f"%x{n}: X{n}" for n in range(len(arguments)))
    names, types = (", ".join(f"{stem}{n}" for n in range(len(results))) for stem in ("%y", "Y"))
    text = f"func.func @f({inputs}) -> ({types}) {{\n{body}\nreturn {names} : {types}\n}}"
    for stem, arrays in (("X", arguments), ("Y", results)):
        for n, array in enumerate(arrays):
            text = text.replace(f"{stem}{n}", spell(array))
    return text


@pytest.fixture
def compare(run):
    def check(body, arguments, expected, edit=lambda text: text):
        source = edit(function(body, arguments, expected))
        results = run(source, *arguments, results=len(expected), flags=["--verify-each"])
        for result, wanted in zip(results, expected, strict=True):
            tolerance = 1e-4 * (wanted.dtype.kind == "f")
            np.testing.assert_allclose(result, wanted, tolerance, tolerance, strict=True)

    return check


ZERO, F1 = const("%zero", [0.0], "f4"), "tensor<1xf32>"
CNN = f"""{ZERO}
  %c = tosa.conv2d %x0, %x1, %x2, %zero, %zero {{acc_type = f32, pad = array<i64: 1, 1, 1, 1>,
      stride = array<i64: 1, 1>, dilation = array<i64: 1, 1>}}
      : (X0, X1, X2, {F1}, {F1}) -> tensor<2x6x6x4xf32>
  %r = tosa.clamp %c {{min_val = 0.0 : f32, max_val = 6.0 : f32}}
      : (tensor<2x6x6x4xf32>) -> tensor<2x6x6x4xf32>
  %y0 = tosa.max_pool2d %r {{kernel = array<i64: 2, 2>, stride = array<i64: 2, 2>,
      pad = array<i64: 0, 0, 0, 0>}} : (tensor<2x6x6x4xf32>) -> Y0
  %y1 = tosa.avg_pool2d %r, %zero, %zero {{acc_type = f32, kernel = array<i64: 3, 3>,
      stride = array<i64: 1, 1>, pad = array<i64: 1, 1, 1, 1>}}
      : (tensor<2x6x6x4xf32>, {F1}, {F1}) -> Y1"""


def windows(x, fill=0):
    padded = np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)], constant_values=fill)
    return sliding_window_view(padded, (3, 3), (1, 2))


def cnn():
    x, weights, bias = floats(2, 6, 6, 3), floats(4, 3, 3, 3), floats(4)
    r = (np.einsum("nhwcij,oijc->nhwo", windows(x), weights) + bias).clip(0, 6)
    pooled = [r.reshape(2, 3, 2, 3, 2, 4).max((2, 4)), np.nanmean(windows(r, np.nan), (4, 5))]
    return [x, weights, bias], pooled


@pytest.mark.parametrize("batch", ["2", "?"])
def test_convolution_and_pools(compare, batch):
    compare(CNN, *cnn(), lambda text: text.replace("<2x", f"<{batch}x"))


def test_check_covers_a_program(pleat):
    assert "agrees" in pleat("check", "-", input=function(CNN, *cnn())).stdout


def test_depthwise_and_transposed_convolutions(compare):
    x, filters, weights, bias = (
        floats(1, 4, 5, 3),
        floats(3, 3, 3, 1),
        floats(3, 3, 3, 3),
        floats(3),
    )
    spread = np.zeros((1, 9, 11, 3), "f4") + bias
    for i, j in np.ndindex(3, 3):
        spread[:, i : i + 7 : 2, j : j + 9 : 2] += x @ weights[:, i, j].T
    body = f"""{ZERO}
      %y0 = tosa.depthwise_conv2d %x0, %x1, %x3, %zero, %zero {{acc_type = f32,
          pad = array<i64: 1, 1, 1, 1>, stride = array<i64: 1, 1>, dilation = array<i64: 1, 1>}}
          : (X0, X1, X3, {F1}, {F1}) -> Y0
      %y1 = tosa.transpose_conv2d %x0, %x2, %x3, %zero, %zero {{acc_type = f32,
          out_pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 2, 2>}}
          : (X0, X2, X3, {F1}, {F1}) -> Y1"""
    filtered = np.einsum("nhwcij,ijc->nhwc", windows(x), filters[..., 0]) + bias
    compare(body, [x, filters, weights, bias], [filtered, spread])


def test_a_quantized_product_is_rescaled(compare):
    x, w = RANDOM.integers(0, 256, (1, 5, 40), "u1"), RANDOM.integers(-128, 128, (1, 40, 7), "i1")
    sums = (x.astype("i8") - 128 - 3) @ w.astype("i8")
    scaled = ((sums * 1_500_000_000 + (1 << 39) >> 40) + 100).clip(0, 255)
    numbers = [("%one", 1 << 30, "i4"), ("%by", 1_500_000_000, "i4"), ("%none", 0, "i4")]
    numbers += [(f"%b{n}".replace("-", "_"), n, "i1") for n in (-128, 0, 3, 30, 40, 100)]
    I8, I32 = "tensor<1xi8>", "tensor<1xi32>"
    flags = "scale32 = true, rounding_mode = SINGLE_ROUND, per_channel = false"
    body = "".join(const(name, [number], dtype) for name, number, dtype in numbers)
    body += f"""%signed = tosa.rescale %x0, %one, %b30, %b_128, %b0
          {{{flags}, input_unsigned = true, output_unsigned = false}}
          : (X0, {I32}, {I8}, {I8}, {I8}) -> tensor<1x5x40xi8>
      %sums = tosa.matmul %signed, %x1, %b3, %b0
          : (tensor<1x5x40xi8>, X1, {I8}, {I8}) -> tensor<1x5x7xi32>
      %y0 = tosa.rescale %sums, %by, %b40, %none, %b100
          {{{flags}, input_unsigned = false, output_unsigned = true}}
          : (tensor<1x5x7xi32>, {I32}, {I8}, {I32}, {I8}) -> Y0"""
    compare(body, [x, w], [scaled.astype("u1")])


GATHER = """%y0 = tosa.gather %x0, %x1 : (X0, X1) -> Y0
  %negated = tosa.sub %x2, %y0 : (X2, Y0) -> Y0
  %y1 = tosa.scatter %x0, %x1, %negated : (X0, X1, Y0) -> Y1"""


def test_gather_and_scatter(compare, pleat, tmp_path):
    x, at, offset = floats(2, 6, 9), np.int32([[5, 0, 2], [1, 4, 3]]), floats(1, 1, 9)
    taken, changed = np.take_along_axis(x, at[..., None], 1), x.copy()
    np.put_along_axis(changed, at[..., None], offset - taken, 1)
    compare(GATHER, [x, at, offset], [taken, changed])
    np.save(tmp_path / "in1.npy", at + 1)
    inputs = [f"--input=in{n}.npy" for n in range(3)]
    source = function(GATHER, [x, at, offset], [taken, changed])
    assert "out of range" in pleat("run", "-", *inputs, input=source, status=1).stderr


def test_movements_and_reductions(compare):
    x = floats(4, 6)
    x[1] = -np.inf
    body = ZERO + shape("%cube", [2, 3, 4]) + shape("%edges", [1, 0, 0, 2])
    body += shape("%start", [1, 2]) + shape("%size", [2, 3])
    body += f"""%cubic = tosa.reshape %x0, %cube : (X0, !tosa.shape<3>) -> tensor<2x3x4xf32>
      %y0 = tosa.transpose %cubic {{perms = array<i32: 2, 0, 1>}} : (tensor<2x3x4xf32>) -> Y0
      %y1 = tosa.pad %x0, %edges, %zero : (X0, !tosa.shape<4>, {F1}) -> Y1
      %y2 = tosa.slice %x0, %start, %size : (X0, !tosa.shape<2>, !tosa.shape<2>) -> Y2
      %y3 = tosa.tile %x0, %start : (X0, !tosa.shape<2>) -> Y3
      %back = tosa.reverse %x0 {{axis = 1 : i32}} : (X0) -> X0
      %y4 = tosa.concat %x0, %back {{axis = 0 : i32}} : (X0, X0) -> Y4
      %y5 = tosa.argmax %x0 {{axis = 1 : i32}} : (X0) -> Y5
      %y6 = tosa.reduce_max %x0 {{axis = 1 : i32}} : (X0) -> Y6
      %y7 = tosa.sigmoid %x0 : (X0) -> Y7"""
    expected = [x.reshape(2, 3, 4).transpose(2, 0, 1), np.pad(x, [(1, 0), (0, 2)]), x[1:3, 2:5]]
    expected += [np.tile(x, (1, 2)), np.vstack([x, x[:, ::-1]]), x.argmax(1).astype("i4")]
    compare(body, [x], [*expected, x.max(1, keepdims=True), 1 / (1 + np.exp(-x))])


def test_fourier_transforms(compare):
    re, im = floats(2, 4, 8), floats(2, 4, 8)
    body = """%y0, %y1 = tosa.fft2d %x0, %x1 {inverse = true} : (X0, X1) -> (Y0, Y1)
      %y2, %y3 = tosa.rfft2d %x0 : (X0) -> (Y2, Y3)"""
    both = [np.fft.ifft2(re + 1j * im, norm="forward"), np.fft.rfft2(re)]
    compare(body, [re, im], [part.astype("f4") for y in both for part in (y.real, y.imag)])


@pytest.mark.parametrize("turns", [0, 3])
def test_a_loop_with_a_branch(compare, turns):
    x, truth = floats(5), "tensor<i1>"
    body = f"""{const("%one", 1, "i4")}
      %y0, %left = tosa.while_loop (%x = %x0, %n = %x1) : (X0, X1) -> (X0, X1) {{
        %more = tosa.greater_equal %n, %one : (X1, X1) -> {truth}
        tosa.yield %more : {truth}
      }} do {{
      ^body(%x: X0, %n: X1):
        %last = tosa.equal %n, %one : (X1, X1) -> {truth}
        %next = tosa.cond_if %last (%a = %x) : {truth} (X0) -> X0 {{
        ^then(%a: X0):
          %size = tosa.abs %a : (X0) -> X0
          tosa.yield %size : X0
        }} else {{
        ^else(%a: X0):
          %twice = tosa.add %a, %a : (X0, X0) -> X0
          tosa.yield %twice : X0
        }}
        %fewer = tosa.sub %n, %one : (X1, X1) -> X1
        tosa.yield %next, %fewer : X0, X1
      }}"""
    compare(body, [x, np.array(turns, "i4")], [abs(4 * x) if turns else x])


def test_each_op_without_a_lowering_is_named(pleat):
    custom = '{domain_name = "a", operator_name = "b", implementation_attrs = ""} : (X0) -> X0'
    body = f"%y0 = tosa.custom %x0 {custom}\n%y1 = tosa.custom %y0 {custom}"
    source = function(body, [floats(2)], [floats(2)] * 2)
    errors = pleat("compile", "-", "-o", "f.o", input=source, status=1).stderr
    assert all(f":{line}:7: error: cannot compile 'tosa.custom'" in errors for line in (2, 3))
    unranked = function("%y0 = tosa.abs %x0 : (X0) -> Y0", [floats(2)], [floats(2)])
    unranked = unranked.replace("<2x", "<*x").replace("func @f", "func private @f")
    assert "it needs a rank" in pleat("compile", "-", "-o", "f.o", input=unranked, status=1).stderr
