"""ONNX graphs against ONNX Runtime: dynamic sizes, loops, and what the standard's tests lack."""

import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from support.onnx_models import agree, floats, integers, parse, save

import pleat
from pleat.frontends.onnx import import_model, supported_ops
from pleat.frontends.onnx.ops.packed import FORMATS

pytestmark = pytest.mark.usefixtures("python_package")


def ints(name, *values):
    return f"{name} = Constant <value = int64[{len(values)}] {{{', '.join(map(str, values))}}}> ()"


def test_a_sample_of_the_standards_own_tests():
    script = Path(__file__).parents[3] / "benchmarks/conformance/onnx_nodes.py"
    done = subprocess.run([sys.executable, script, "--sample=40"], text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert all("image_decoder" in line for line in done.stdout.splitlines()[:-1]), done.stdout


def test_computed_shapes_stay_exact(tmp_path):
    text = f"""g (float[batch, length, 8] x, int64[batch, length] ids) => () {{
        {ints("zero", 0)} {ints("one", 1)} {ints("two", 2)} {ints("open", -1)}
        {ints("heads", 2, -1)}
        shape = Shape(x)
        front = Slice(shape, zero, two)
        length = Gather(shape, one)
        wanted = Concat <axis = 0> (front, heads)
        y_heads = Reshape(x, wanted)
        y_flat = Flatten <axis = 2> (y_heads)
        target = Concat <axis = 0> (open, length, open)
        is_open = Equal(target, open)
        spread = Where(is_open, one, target)
        wide = Expand(bias, spread)
        places = Slice(table, zero, length)
        words = Gather(table, ids)
        y_sum = Sum(x, wide, places, words)
        twice = Mul(length, two)
        odd = Sub(twice, one)
        tiles = Concat <axis = 0> (one, two, one)
        tiled = Tile(x, tiles)
        y_cut = Slice(tiled, length, odd, one)
        y_count = ReduceProd <keepdims = 0> (shape)
        real = Cast <to = 1> (length)
        y_root = Sqrt(real)
    }}"""
    model = parse(text, 11, bias=floats(1, 1, 8), table=floats(20, 8))
    calls = [(floats(b, n, 8), integers(-20, 20, b, n)) for b, n in ((1, 1), (3, 7))]
    module = agree(model, tmp_path, *calls)
    program = import_model(tmp_path / "model.onnx")
    assert "scf.if" not in program.text
    assert set(program.weights) == {"bias", "table"}
    with pytest.raises(pleat.KernelError, match="y_sum"):
        module(x=floats(1, 21, 8), ids=integers(0, 20, 1, 21))
    with pytest.raises(pleat.KernelError, match="words"):
        module(floats(1, 2, 8), np.array([[0, 20]]))


def test_sizes_that_depend_on_data(tmp_path):
    text = """g (float[n, 4] x, int64[2] shape, int64[1] k, float[m, 1] other) => () {
        y_shaped = Reshape(x, shape)
        y_top, y_places = TopK(x, k)
        zero = Constant <value = float {0}> ()
        positive = Greater(x, zero)
        y_found = NonZero(positive)
        y_broadcast = Add(x, other)
        rounded = Round(x)
        y_values, y_first, y_inverse, y_counts = Unique <sorted = 0> (rounded)
    }"""
    calls = [(6, [-1, 3], 2, 1), (1, [0, 4], 4, 5), (3, [2, 6], 1, 3)]
    feeds = [(floats(n, 4) + 1, np.array(s), np.array([k]), floats(m, 1)) for n, s, k, m in calls]
    agree(parse(text), tmp_path, *feeds)


def test_integers_beside_sizes_wrap_around(tmp_path):
    text = f"""g (int64[3] x, float[n] v) => () {{
        {ints("five", 5)} {ints("large", 6364136223846793005)} {ints("prime", 1000003)}
        length = Shape(v)
        all = Concat <axis = 0> (prime, length, x)
        y_less = Less(all, five)
        y_equal = Equal(all, five)
        y_true = Cast <to = 9> (all)
        mixed = Mul(all, large)
        y_hash = Mod(mixed, prime)
        y_back = Div(mixed, large)
        y_positive = Greater(mixed, five)
        short = Cast <to = 6> (mixed)
        y_short = Cast <to = 7> (short)
        y_real = Cast <to = 1> (all)
    }}"""
    extremes = np.array([-(2**63), 2**63 - 1, 2**40 + 1])
    agree(parse(text), tmp_path, [extremes, floats(5)], [np.array([5, 0, 5 - 2**63]), floats(2)])


def test_a_slice_backwards_from_before_the_start(tmp_path):
    text = f"""g (float[n] x) => () {{
        {ints("start", -3)} {ints("end", -(2**63))} {ints("axes", 0)} {ints("back", -1)}
        y = Slice(x, start, end, axes, back)
    }}"""
    agree(parse(text), tmp_path, [floats(5)], [floats(1)], [floats(0)])


def test_pytorchs_squeeze_of_a_dynamic_size(tmp_path):
    text = f"""g (float[n, m] x) => () {{
        {ints("one", 1)}
        size = Shape <start = 1> (x)
        is_one = Equal(size, one)
        y = If(is_one) <
            then_branch = t () => (float[n] a) {{ {ints("axes", 1)} a = Squeeze(x, axes) }},
            else_branch = e () => (float[n, m] b) {{ b = Identity(x) }}>
    }}"""
    module = agree(parse(text), tmp_path, [floats(3, 1)])
    with pytest.raises(pleat.KernelError, match=r"^[ay]: (the size|sizes) "):
        module(floats(3, 2))


def test_branches_and_loops(tmp_path):
    text = """g (float[n, 3] x, bool flag, int64 turns) => () {
        y_if = If(flag) <
            then_branch = t () => (float[?, 3] a) { a = Concat <axis = 0> (x, x) },
            else_branch = e () => (float[?, 3] b) { b = Mul(x, w) }>
        y_grown, y_sums = Loop(turns, , x) <
            body = counted (int64 i, bool c, float[?, 3] s) => (bool d, float[?, 3] t, float u) {
                d = Identity(c)
                t = Concat <axis = 0> (s, w)
                u = ReduceSum <keepdims = 0> (t)
            }>
        y_doubled, y_each = Loop(turns, flag, w) <
            body = tested (int64 i, bool c, float[1, 3] s)
                => (bool d, float[1, 3] t, float[n, 3] u) {
                t = Add(s, s)
                size = ReduceL1 <keepdims = 0> (t)
                most = Constant <value = float {100}> ()
                d = Less(size, most)
                u = Mul(x, t)
            }>
        y_state, y_scanned = Scan(w, x) <
            num_scan_inputs = 1, scan_input_directions = [1], scan_output_axes = [1],
            body = step (float[1, 3] s, float[3] row) => (float[1, 3] t, float[1, 3] u) {
                t = Add(s, row)
                u = Tanh(t)
            }>
    }"""
    calls = [(floats(n, 3), np.array(True), np.array(turns)) for n, turns in ((2, 3), (4, 30))]
    module = agree(parse(text, w=floats(1, 3)), tmp_path, *calls)
    chosen, _, _, _, each, *_ = module(floats(2, 3), np.array(False), np.array(3))
    assert (chosen.shape, each.shape) == ((2, 3), (0, 2, 3))


def test_functions_sequences_and_defaults(tmp_path):
    text = """g (float[3, n] x, float[3, 1] w) => () {
        rows = SplitToSequence <keepdims = 0> (x)
        empty = SequenceEmpty()
        count = SequenceLength(rows)
        done = Loop(count, , empty) <
            body = each (int64 i, bool c, seq(float[n]) s) => (bool d, seq(float[n]) t) {
                d = Identity(c)
                row = SequenceAt(rows, i)
                leaked = local.Leak <slope = 0.5> (row)
                t = SequenceInsert(s, leaked)
            }>
        y_stacked = ConcatFromSequence <axis = 1, new_axis = 1> (done)
        shifted = Add(x, w)
        y_default = local.Leak(shifted)
    }
    <domain: "local", opset_import: ["" : 20]>
    Leak <slope: float = 0.25> (a) => (b) { b = LeakyRelu <alpha: float = @slope> (a) }"""
    module = agree(parse(text, w=floats(3, 1)), tmp_path, [floats(3, 5)])
    assert len(module.main.arguments) == 1


def test_sequences_of_a_dynamic_length(tmp_path):
    text = f"""g (float[2, n] x, int64[n] repeats) => () {{
        {ints("one", 1)} two = Constant <value = int64 {{2}}> ()
        columns = SplitToSequence <axis = 1> (x)
        pairs = SplitToSequence <axis = -1> (x, two)
        y_count = SequenceLength(columns)
        y_last = SequenceAt(pairs, last)
        none = SequenceEmpty()
        repeated, rows = Loop(y_count, , none, none) <
            body = b (int64 i, bool c, seq(float) s, seq(float) t)
              => (bool d, seq(float) u, seq(float) v) {{
            d = Less(i, two)
            column = SequenceAt(columns, i)
            count = Gather(repeats, i)
            shape = Mul(count, one)
            wide = Expand(column, shape)
            u = SequenceInsert(s, wide)
            v = SequenceInsert(t, column)
        }}>
        y_repeated = ConcatFromSequence <axis = 1> (repeated)
        y_stacked = ConcatFromSequence <axis = -1, new_axis = 1> (rows)
    }}"""
    calls = [floats(2, 5), np.array([2, 0, 3, 1, 1])], [floats(2, 1), np.array([1])]
    agree(parse(text, last=np.int64(-1)), tmp_path, *calls)


def test_an_old_opset(tmp_path):
    text = """g (float[n, 4, h, w] x) => () {
        padded = Pad <pads = [0, 0, 1, 2, 0, 0, 2, 1], mode = "reflect"> (x)
        y_conv = Conv <auto_pad = "SAME_LOWER", strides = [2, 2], group = 2> (padded, filters)
        y_up = Upsample <scales = [1.0, 1.0, 2.0, 1.5]> (x)
        clipped = Clip <min = -0.5> (x)
        y_soft = Softmax <axis = 2> (clipped)
        y_slice = Slice <starts = [1], ends = [-1], axes = [3]> (x)
        y_left, y_right = Split <axis = 1, split = [1, 3]> (x)
        y_pool = AveragePool <kernel_shape = [3, 3], pads = [1, 1, 1, 1], strides = [2, 2]> (x)
        y_back = ConvTranspose <strides = [2, 3], pads = [1, 0, 0, 1], group = 2> (x, filters)
        y_scaled = ImageScaler <scale = 0.5, bias = [1.0, 2.0, 3.0, 4.0]> (x)
    }"""
    model = parse(text, 7, filters=floats(4, 2, 2, 2))
    agree(model, tmp_path, [floats(2, 4, 5, 6)], [floats(1, 4, 4, 3)])


def test_recurrent_layers_with_lengths(tmp_path):
    text = """g (float[t, n, 3] x, int32[n] lengths, float[1, n, 4] h) => () {
        y_lstm, y_h, y_c = LSTM <hidden_size = 4, direction = "bidirectional"> (x, w, r, b, lengths)
        y_gru, y_end = GRU
                    <hidden_size = 4, linear_before_reset = 1, direction = "reverse", clip = 0.9,
                     activations = ["HardSigmoid", "LeakyRelu"], activation_alpha = [0.3, 0.1],
                     activation_beta = [0.4]> (x, gw, gr, , lengths, h)
    }"""
    weights = {"w": floats(2, 16, 3), "r": floats(2, 16, 4), "b": floats(2, 32)}
    model = parse(text, gw=floats(1, 12, 3), gr=floats(1, 12, 4), **weights)
    agree(model, tmp_path, [floats(5, 4, 3), np.int32([5, 1, 0, 3]), floats(1, 4, 4)])


def test_a_detectors_last_ops(tmp_path):
    text = f"""g (float[b, n, 4] boxes, float[b, 2, n] scores, float[b, 2, h, w] x,
        float[r, 5] rois)
      => () {{
        {ints("most", 4)} {ints("parts", 1, 4)} {ints("sizes", 4, 9)} {ints("axes", 1)}
        overlap = Constant <value = float[1] {{0.2}}> ()
        y_kept = NonMaxSuppression(boxes, scores, most, overlap, overlap)
        y_pooled = MaxRoiPool <pooled_shape = [2, 3]> (x, rois)
        column, corners = Split <axis = 1> (rois, parts)
        flat = Squeeze(column, axes)
        images = Cast <to = 7> (flat)
        y_aligned = RoiAlign <output_height = 2, output_width = 3> (x, corners, images)
        y_mean = AveragePool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 0, 1, 0],
                              ceil_mode = 1, count_include_pad = 1> (x)
        y_resized = Resize <mode = "linear", axes = [2, 3]> (x, , , sizes)
    }}"""
    rois = np.float32([[0, 1, 0.2, 6, 7], [1, 3, 2, 12, 4], [1, 0, 0, 1, 1]])
    agree(parse(text), tmp_path, [floats(2, 30, 4), floats(2, 2, 30), floats(2, 2, 8, 7), rois])


def test_faint_bins_of_a_steady_signal_are_not_zero(tmp_path):
    """Kokoro's vocoder takes `atan(im / re)`, and would give nothing but NaN."""
    text = "g (float[1, n, 1] x) => () { y = STFT(x, step, window) }"
    window = np.float32(0.5 - 0.5 * np.cos(np.float32(np.arange(20) * np.pi / 10)))
    x = np.full((1, 20, 1), -0.0223751, "f4")
    module = pleat.compile(save(parse(text, step=np.int64(5), window=window), tmp_path))
    bins = np.fft.rfft(x.ravel().astype("f8") * window)
    np.testing.assert_allclose(module(x)[0, 0] @ [1, 1j], bins, 1e-5, 1e-15)


def test_quantized_products(tmp_path):
    text = """g (float[n, 2, 5, 16] x) => () {
        bytes, y_scale, zero = DynamicQuantizeLinear(x)
        y_product = MatMulInteger(bytes, w, zero, zeros)
        y_conv = ConvInteger <pads = [1, 0, 1, 2]> (bytes, filters, zero, middle)
        y_fused = com.microsoft.DynamicQuantizeMatMul(x, w, scales, zeros, scales)
        y_blocks = com.microsoft.MatMulNBits <K = 16, N = 6, block_size = 16>
            (x, codes, steps, offsets)
    }"""
    weights = {"w": integers(-64, 64, 16, 6, dtype="i1"), "zeros": integers(-9, 9, 6, dtype="i1")}
    weights |= {"filters": integers(0, 256, 3, 2, 3, 3, dtype="u1"), "middle": np.array(99, "u1")}
    weights |= {"codes": integers(0, 256, 6, 1, 8, dtype="u1"), "steps": floats(6, 1)}
    weights |= {"offsets": integers(0, 16, 6, 1, dtype="u1"), "scales": floats(6)}
    agree(parse(text, **weights), tmp_path, [floats(3, 2, 5, 16)], tolerance=1e-3)


def test_ops_between_bytes(tmp_path):
    """ONNX Runtime may round a tie the other way."""
    text = """g (uint8[n, 3, 6, 5] x, bool[5] flags) => () {
        y_joined = com.microsoft.QLinearConcat <axis = -2> (s, z, x, s, z, x, t, other)
        y_chosen = com.microsoft.QLinearWhere(flags, x, s, z, x, t, other, t, z)
        y_soft = com.microsoft.QLinearSoftmax <axis = 1, opset = 13> (x, s, z, step, other)
        y_flat = com.microsoft.QLinearSoftmax <axis = 2, opset = 11> (x, s, z, step, other)
        y_mean = com.microsoft.QLinearAveragePool
            <kernel_shape = [3, 2], pads = [1, 0, 1, 1], strides = [2, 2]> (x, s, z, t, other)
        y_last = com.microsoft.QLinearAveragePool <kernel_shape = [2, 2], channels_last = 1>
            (x, s, z, t, other)
    }"""
    scales = {"s": np.float32(0.031), "t": np.float32(0.023), "step": np.float32(1 / 256)}
    model = parse(text, z=np.uint8(120), other=np.uint8(7), **scales)
    arrays = integers(0, 256, 2, 3, 6, 5, dtype="u1"), floats(5) > 0
    agree(model, tmp_path, arrays, margin=1)


def test_quantized_tables_and_attention(tmp_path):
    text = """g (int32[b, n] ids, int32[b, n] mask, uint8[b, n, 8] x) => () {
        y_x, y_lengths = com.microsoft.QEmbedLayerNormalization
            (ids, ids, table, table, table, v, v, mask, s, t, s, t, s, z, z, z, z, z)
        y_a = com.microsoft.QAttention <num_heads = 2> (x, w, bias, s, t, y_lengths, z, z)
        y_bytes = com.microsoft.GatherBlockQuantized <block_size = 16> (bytes, ids, scales, zeros)
        y_middle = com.microsoft.GatherBlockQuantized <block_size = 16> (bytes, ids, scales)
        y_rows = com.microsoft.GatherBlockQuantized <block_size = 16> (nibbles, ids, scales)
        y_columns = com.microsoft.GatherBlockQuantized <block_size = 16, gather_axis = 1>
            (nibbles, ids, scales)
    }"""
    shapes = {"table": (9, 8), "v": (8,), "w": (8, 24), "bytes": (9, 24), "zeros": (9, 2)}
    weights = {name: integers(0, 256, *shape, dtype="u1") for name, shape in shapes.items()}
    weights |= {"s": np.float32(0.01), "t": np.float32(0.005), "z": np.uint8(120)}
    weights |= {"nibbles": integers(-8, 8, 9, 40, dtype=ml_dtypes.int4), "scales": floats(9, 3)}
    mask = np.int32([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0]])
    arrays = integers(0, 9, 2, 5, dtype="i4"), mask, integers(0, 256, 2, 5, 8, dtype="u1")
    agree(parse(text, 21, bias=floats(24), **weights), tmp_path, arrays)


def test_a_quantized_lstm(tmp_path):
    text = """g (float[t, n, 3] x) => () {
        y, y_h, y_c = com.microsoft.DynamicQuantizeLSTM
            <hidden_size = 4, direction = "bidirectional"> (x, w, r, b, , , , , s, z, s, z)
    }"""
    weights = {name: integers(-64, 64, 2, k, 16, dtype="i1") for name, k in (("w", 3), ("r", 4))}
    model = parse(text, b=floats(2, 32), s=floats(2, 16) / 64, z=np.zeros((2, 16), "i1"), **weights)
    agree(model, tmp_path, [floats(4, 1, 3)], tolerance=5e-3)


def test_packed_formats(tmp_path):
    """Bytes below 0x7C keep the scales finite."""
    inputs = ", ".join(f"uint8[{2 * size}] x{i}" for i, (*_, size) in enumerate(FORMATS.values()))
    nodes = "\n".join(
        f'y{i} = DequantizePacked <format = "{name}", shape = [2, {count}]> (x{i})'
        for i, (name, (_, count, _)) in enumerate(FORMATS.items())
    )
    model = parse(f"g ({inputs}) => () {{ {nodes} }}", 29)
    arrays = [integers(0, 256, 2 * size, dtype="u1") & 0xFB for *_, size in FORMATS.values()]
    agree(model, tmp_path, arrays, oracle=ReferenceEvaluator(model))


def test_the_ops_of_onnx_runtimes_optimizer(tmp_path):
    text = """g (int32[b, n] ids, int32[b, n] mask) => () {
        y_x, y_lengths = com.microsoft.EmbedLayerNormalization(ids, , table, table, , v, v, mask)
        y_a = com.microsoft.Attention <num_heads = 2> (y_x, w, bias, y_lengths)
        y_n, , , y_sum = com.microsoft.SkipLayerNormalization(y_a, y_x, v, v, v)
        y_g = com.microsoft.FastGelu(y_n, v)
        y_m = com.microsoft.MultiHeadAttention <num_heads = 2, unidirectional = 1>
            (y_g, y_x, y_a, bias, mask)
        y_r = SimplifiedLayerNormalization(y_m, v)
        y_p = com.microsoft.FusedMatMul <transA = 1, alpha = 0.5> (y_r, y_g)
        y_d = com.microsoft.FusedGemm <activation = "LeakyRelu", activation_alpha = 0.3> (table, w)
    }"""
    model = parse(text, table=floats(9, 8), v=floats(8), w=floats(8, 24) / 3, bias=floats(24))
    mask = np.int32([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0]])
    agree(model, tmp_path, [integers(0, 9, 2, 5, dtype="i4"), mask])


def test_grouped_attention_with_a_cache(tmp_path):
    text = """g (float[b, n, 64] x, float[b, 1, p, 16] k, float[b, 1, p, 16] v,
        int32[b] last, int32 total)
      => () {
        y, y_k, y_v = com.microsoft.GroupQueryAttention
            <num_heads = 2, kv_num_heads = 1, do_rotary = 1, local_window_size = 3>
            (x, , , k, v, last, total, cos, sin)
        start = Constant <value = int64[1] {2}> ()
        y_turned = com.microsoft.RotaryEmbedding <interleaved = 1> (x, start, cos, sin)
    }"""
    calls = [
        [
            floats(2, n, 64),
            *floats(2, 2, 1, past, 16),
            np.int32([past + n - 1] * 2),
            np.array(past + n, "i4"),
        ]
        for n, past in ((5, 0), (1, 5))
    ]
    agree(parse(text, cos=floats(9, 8), sin=floats(9, 8)), tmp_path, *calls)


def test_random_ops_follow_the_seed(tmp_path):
    text = """g (float[n] x, float[1, 3] logits) => () {
        y_normal = RandomNormalLike <mean = 2.0, scale = 3.0> (x)
        y_uniform = RandomUniform <shape = [20000], low = 1.0, high = 2.0> ()
        y_coins = Bernoulli(x)
        y_classes = Multinomial <sample_size = 20000> (logits)
    }"""
    module = pleat.compile(save(parse(text), tmp_path), cache=False)
    arrays = np.full(20000, 0.25, "f4"), np.log(np.float32([[1, 2, 5]]))
    module.seed(1)
    (normal, uniform, coins, classes), second = module(*arrays), module(*arrays)
    figures = [normal.mean(), normal.std(), uniform.min(), uniform.max(), coins.mean()]
    np.testing.assert_allclose(figures, [2, 3, 1, 2, 0.25], rtol=0.05)
    np.testing.assert_allclose(np.bincount(classes[0]) / 2500, [1, 2, 5], rtol=0.1)
    module.seed(1)
    assert np.array_equal(module(*arrays)[0], normal) and not np.array_equal(second[0], normal)


def test_one_error_lists_all_that_cannot_be_compiled(tmp_path):
    text = """g (float[2, 3] x, bool flag, int64[1] axes) => () {
        [first] a = local.Unknown(x)
        [second] b = StringSplit(a)
        y_if = If(flag) <
            then_branch = t () => (float[2] c) { [third] c = local.Other(b) },
            else_branch = e () => (float[2] d) { [outer] d = local.Wrapper(x) }>
        [fourth] y_sum = ReduceSum(x, axes)
        [dead] unused = local.Unknown(x)
    }
    <domain: "local", opset_import: ["" : 20, "local" : 1]>
    Wrapper (a) => (b) { [inner] b = local.Hidden(a) }"""
    with pytest.raises(pleat.CompileError) as caught:
        pleat.compile(save(parse(text), tmp_path))
    assert str(caught.value).splitlines() == [
        "first: error: cannot compile local.Unknown: the op is not supported",
        "second: error: cannot compile StringSplit: the op is not supported",
        "third: error: cannot compile local.Other: the op is not supported",
        "outer/inner: error: cannot compile local.Hidden: the op is not supported",
        "fourth: error: cannot compile ReduceSum: 'axes' must be known when the model is compiled",
    ]


def test_only_ops_on_strings_and_images_are_missing():
    standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    missing = standard - set(supported_ops())
    assert missing - {"ImageDecoder", "RegexFullMatch"} == {n for n in standard if "String" in n}
