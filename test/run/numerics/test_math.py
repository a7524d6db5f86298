"""The math dialect, by running. The sweep tool judges accuracy; the rest, shapes and types."""

import ctypes
import math
import re
import subprocess
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

NO_FMA = ("--target", "x86-64", "--cpu", "x86-64")
PRECISE = ("--math=precise",)
TYPES = {"f16": np.float16, "f32": np.float32, "f64": np.float64}
SPECIAL = [0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan]
UNARY = {
    **{op: getattr(np, op) for op in ["exp", "exp2", "expm1", "log", "log2", "log10", "log1p"]},
    **{op: getattr(np, op) for op in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]},
    **{"a" + op: getattr(np, "arc" + op) for op in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]},
    **{op: getattr(np, op) for op in ["cbrt", "floor", "ceil", "trunc"]},
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "roundeven": np.rint,
}
# Rare operands among ordinary ones.
MIXED = [1e30, 0.5, 1e-42, 3, 0, 70, -2, np.inf, 0.1, np.nan, 88.5, -0.0, 1e6]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def function(arguments, results, lines):
    """A function of %a0, %a1, ... that returns %r0, %r1, ..."""
    parameters = ", ".join(f"%a{i}: {each}" for i, each in enumerate(arguments))
    returned = ", ".join(f"%r{i}" for i in range(len(results)))
    types = ", ".join(results)
    body = "\n".join(lines)
    return f"func.func @main({parameters}) -> ({types}) {{\n{body}\nreturn {returned} : {types}\n}}"


def assert_within(got, truth, ulp, label=""):
    """`truth` is in a wider type than `got`."""
    nearest = truth.astype(got.dtype)
    ordinary = np.isfinite(nearest) & (truth != 0)
    np.testing.assert_array_equal(got[~ordinary], nearest[~ordinary], label)
    assert (np.signbit(got) == np.signbit(nearest))[~np.isnan(nearest)].all(), label
    errors = (np.abs(got - truth) / np.spacing(np.abs(nearest)))[ordinary]
    assert errors.max(initial=0) <= ulp, label


def test_a_seeded_sample_and_all_special_values_are_within_bounds(build):
    sweep = [build / "bin" / "pleat-math-sweep", "--samples", "10000", "--seed", "1"]
    done = subprocess.run(sweep, text=True, capture_output=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("| atan2") == 2


def true_value(op, x):
    """In a wider type. The C library's erf is within 1 ULP of an f64."""
    if op == "erf":
        return np.longdouble([math.erf(each) for each in x])
    return UNARY[op](x.astype(np.longdouble))


@pytest.mark.parametrize("name", ["f32", "f64"])
@pytest.mark.parametrize("shape", [(), (1,), (7,), (3, 5), (2, 3, 16)], ids=str)
def test_vectors_of_any_rank_with_rare_lanes_among_ordinary_ones(run, shape, name):
    x = np.resize(TYPES[name](MIXED), shape)
    extents = "".join(f"{extent}x" for extent in shape)
    tensor, vector = f"tensor<{extents}{name}>", f"vector<{extents}{name}>"
    origin = ", ".join("%c0" for _ in shape)
    ops = ["sin", "log", "sinh", "erf"]
    lines = [
        "%c0 = arith.constant 0 : index",
        f"%pad = arith.constant 0.0 : {name}",
        f"%x = vector.transfer_read %a0[{origin}], %pad : {tensor}, {vector}",
    ]
    for i, op in enumerate(ops):
        lines.append(f"%y{i} = math.{op} %x : {vector}")
        lines.append(f"%r{i} = vector.transfer_write %y{i}, %a0[{origin}] : {vector}, {tensor}")
    results = run(function([tensor], [tensor] * len(ops), lines), x, results=len(ops))
    for op, got in zip(ops, results, strict=True):
        assert_within(got.ravel(), true_value(op, x.ravel()), 3.5, op)


@pytest.mark.parametrize("flags", [(), NO_FMA], ids=str)
@pytest.mark.parametrize(("name", "edge"), [("f32", 110), ("f64", 750)])
def test_the_shorter_exponentials_have_the_bits_of_the_usual_one(run, name, edge, flags):
    dtype = TYPES[name]
    overflow = np.log(np.finfo(dtype).max) + np.linspace(-1, 1, 4001)
    x = dtype([*SPECIAL, *MIXED, -1e30, *np.linspace(-edge, edge, 50001), *overflow])
    tensor = f"tensor<{x.size}x{name}>"

    def evaluate(constant, *lines):
        lines = [f"%c = arith.constant dense<{float(constant):.17e}>", *lines]
        source = function([tensor], [tensor], [f"{line} : {tensor}" for line in lines])
        return run(source, x, flags=flags)[0]

    usual = evaluate(0, "%r0 = math.exp %a0")
    assert_within(usual, true_value("exp", x), 3.5)
    for addend in dtype([1, -1, 2**-60, -(2**60), 2**-120]):
        total = evaluate(addend, "%e = math.exp %a0", "%r0 = arith.addf %c, %e")
        np.testing.assert_array_equal(total, usual + addend)
    for limit in [0, -1, -np.finfo(dtype).max, 88.5]:
        capped = evaluate(limit, "%m = arith.minimumf %a0, %c", "%r0 = math.exp %m")
        at_limit = evaluate(limit, "%m = arith.minnumf %a0, %c", "%r0 = math.exp %m")[
            SPECIAL.index(np.inf)
        ]
        np.testing.assert_array_equal(capped, np.where(x > limit, at_limit, usual))


@pytest.mark.parametrize("name", ["f32", "f64"])
def test_scalable_vectors_through_stock_lowering_on_an_emulated_arm(build, tmp_path, name):
    x = np.resize(TYPES[name](MIXED), 32)
    ops = ["sin", "log", "exp", "tanh", "erf"]
    vector = f"vector<[{16 // x.itemsize}]x{name}>"
    lines = [f"%x = llvm.load %in {{alignment = 4}} : !llvm.ptr -> {vector}"]
    for i, op in enumerate(ops):
        lines += [
            f"%y{i} = math.{op} %x : {vector}",
            f"%to{i} = llvm.getelementptr %out[{i * x.size}] : (!llvm.ptr) -> !llvm.ptr, {name}",
            f"llvm.store %y{i}, %to{i} {{alignment = 4}} : {vector}, !llvm.ptr",
        ]
    source = "\n".join(["func.func @apply(%in: !llvm.ptr, %out: !llvm.ptr) {", *lines, "return }"])
    (tmp_path / "main.c").write_text(f"""
        #include <stdio.h>
        void apply(void *, void *);
        char in[{x.nbytes}], out[{x.nbytes * len(ops)}];
        int main(void) {{
          if (!fread(in, sizeof in, 1, stdin)) return 1;
          for (int i = 0; i < sizeof in; i += 64) apply(in + i, out + i);
          return !fwrite(out, sizeof out, 1, stdout);
        }}""")
    tools = Path((build / "test" / "llvm-tools-dir").read_text())
    lowering = ["--convert-scf-to-cf", "--convert-to-llvm", "--reconcile-unrealized-casts"]
    data = source.encode()
    for command in [
        [build / "bin" / "pleat-opt", "--pleat-expand-math=gather"],
        [tools / "mlir-opt", "--convert-vector-to-llvm", *lowering],
        [tools / "mlir-translate", "--mlir-to-llvmir"],
        [tools / "llc", "-mtriple=aarch64-linux-gnu", "-mattr=+sve", "-filetype=obj", "-o=-"],
    ]:
        data = subprocess.check_output(command, input=data)
    (tmp_path / "apply.o").write_bytes(data)
    subprocess.check_call(["aarch64-linux-gnu-gcc", "-static", "main.c", "apply.o"], cwd=tmp_path)
    qemu = ["qemu-aarch64", "-cpu", "max,sve-default-vector-length=64", tmp_path / "a.out"]
    results = np.frombuffer(subprocess.check_output(qemu, input=x.tobytes()), x.dtype)
    for op, got in zip(ops, results.reshape(len(ops), -1), strict=True):
        assert_within(got, true_value(op, x), 3.5, op)


@pytest.mark.parametrize("flags", [(), NO_FMA, PRECISE], ids=str)
def test_nothing_is_left_to_the_c_library(build, tmp_path, flags):
    lines, types = [], []
    for index, name in enumerate(["f32", "f64"]):
        unary = [f"{op} %a{index}" for op in [*UNARY, "erf", "erfc", "round", "sqrt"]]
        for op in [*unary, f"atan2 %a{index}, %a{index}", f"powf %a{index}, %a{index}"]:
            lines.append(f"%r{len(types)} = math.{op} : {name}")
            types.append(name)
    source = function(["f32", "f64"], types, lines)
    command = [build / "bin" / "pleat", "compile", "-", "-o", tmp_path / "all.s", *flags]
    subprocess.run(command, input=source, text=True, check=True)
    called = set(re.findall(r"(\w+)@PLT", (tmp_path / "all.s").read_text()))
    libm = ctypes.CDLL("libm.so.6")
    libc = ctypes.CDLL("libc.so.6")
    assert called, "the wrappers call the C library to word their errors"
    assert not {each for each in called if hasattr(libm, each) and not hasattr(libc, each)}


@pytest.mark.parametrize("name", ["f32", "f64"])
@pytest.mark.parametrize("flags", [(), NO_FMA], ids=str)
def test_landmarks_are_exact_and_ranges_are_kept(run, name, flags):
    dtype = TYPES[name]
    whole = np.arange(11 if name == "f32" else 23)
    peak = np.pi / 2 + np.linspace(-1, 1, 4001) * math.sqrt(np.finfo(dtype).eps) * 4
    tails = np.linspace(-30, 30, 20001)
    operands = {
        "log10": 10.0**whole,
        "sin": peak,
        "cos": peak - np.pi / 2,
        "tanh": tails,
        "erf": tails,
    }
    tensor = f"tensor<?x{name}>"
    lines = [f"%r{i} = math.{op} %a{i} : {tensor}" for i, op in enumerate(operands)]
    source = function([tensor] * 5, [tensor] * 5, lines)
    digits, *bounded = run(source, *map(dtype, operands.values()), results=5, flags=flags)
    np.testing.assert_array_equal(digits, whole)
    assert [np.abs(each).max() for each in bounded] == [1] * 4
    assert bounded[0][2000] == bounded[1][2000] == 1


@pytest.mark.parametrize("value", [0.75, 1e300])
def test_scalars(run, value):
    lines = ["%r0, %r1 = math.sincos %a0 : f64"]
    results = run(function(["f64"], ["f64"] * 2, lines), np.float64(value), results=2)
    x = np.longdouble(value)
    assert_within(np.array(results), np.array([np.sin(x), np.cos(x)]), 3.5)


def test_every_f16_through_a_tensor_of_dynamic_shape(run):
    x = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    tensor = "tensor<?xf16>"
    lines = [f"%r{i} = math.{op} %a0 : {tensor}" for i, op in enumerate(UNARY)]
    results = run(function([tensor], [tensor] * len(UNARY), lines), x, results=len(UNARY))
    for (op, reference), got in zip(UNARY.items(), results, strict=True):
        assert_within(got, reference(x.astype(np.float64)), 0.501, op)


def test_bf16_is_worked_in_f32(run):
    bits = np.arange(0x3000, 0x4200, dtype=np.uint16)
    lines = [
        "%x = arith.bitcast %a0 : tensor<?xi16> to tensor<?xbf16>",
        "%y = math.exp %x : tensor<?xbf16>",
        "%r0 = arith.extf %y : tensor<?xbf16> to tensor<?xf32>",
    ]
    (got,) = run(function(["tensor<?xi16>"], ["tensor<?xf32>"], lines), bits)
    truth = np.exp((bits.astype(np.uint32) << 16).view(np.float32).astype(np.float64))
    assert (np.abs(got - truth) <= 0.501 * 2**16 * np.spacing(got)).all()


def test_f16_fma_rounds_once(run):
    random = np.random.default_rng(1)
    # Short operands make products that are ties, which the tiny addend must break.
    a, b = random.integers(32, 128, (2, 2000)).astype(np.float16)
    c = (random.choice([-1, 1], 2000) * 2.0 ** random.integers(-24, 0, 2000)).astype(np.float16)
    tensor = "tensor<2000xf16>"
    lines = [f"%r0 = math.fma %a0, %a1, %a2 : {tensor}"]
    (got,) = run(function([tensor] * 3, [tensor], lines), a, b, c)
    truth = (a.astype(np.float64) * b + c).astype(np.float16)
    assert (truth != (a.astype(np.float32) * b + c).astype(np.float16)).any()
    np.testing.assert_array_equal(got, truth)


@pytest.mark.parametrize("name", TYPES)
def test_classification_and_clamping(run, name):
    limits = np.finfo(TYPES[name])
    x = TYPES[name]([*SPECIAL, limits.max, limits.tiny, -limits.tiny / 2, 0.25])
    tensor, flags = f"tensor<{x.size}x{name}>", f"tensor<{x.size}xi1>"
    truths = {
        "isnan": np.isnan(x),
        "isinf": np.isinf(x),
        "isfinite": np.isfinite(x),
        "isnormal": np.isfinite(x) & (np.abs(x) >= limits.tiny),
    }
    lines = [f"%r{i} = math.{op} %a0 : {tensor}" for i, op in enumerate(truths)] + [
        f"%low = arith.constant dense<-0.5> : {tensor}",
        f"%high = arith.constant dense<2.0> : {tensor}",
        f"%r4 = math.clampf %a0 to [%low, %high] : {tensor}",
    ]
    results = run(function([tensor], [flags] * 4 + [tensor], lines), x, results=5)
    for got, truth in zip(results, [*truths.values(), np.clip(x, -0.5, 2)], strict=True):
        np.testing.assert_array_equal(got, truth)


@pytest.mark.parametrize("bits", [8, 32, 64])
def test_integer_ops(run, bits):
    top = 2 ** (bits - 1)
    values = [0, 1, -1, 2, -2, 3, -7, 40, 63, top - 1, -top]
    pairs = [(b, e) for b in values for e in values if b != 0 or e >= 0]
    base, exponent = np.array(pairs, f"int{bits}").T.copy()
    tensor = f"tensor<{len(pairs)}xi{bits}>"
    truths = {
        "ipowi %a0, %a1": lambda b, e: 0 if e < 0 and abs(b) != 1 else pow(b, abs(e), 2 * top),
        "absi %a0": lambda b, _: abs(b),
        "ctpop %a0": lambda b, _: (b % (2 * top)).bit_count(),
        "ctlz %a0": lambda b, _: bits - (b % (2 * top)).bit_length(),
        "cttz %a0": lambda b, _: (b & -b).bit_length() - 1 if b else bits,
    }
    lines = [f"%r{i} = math.{op} : {tensor}" for i, op in enumerate(truths)]
    results = run(function([tensor] * 2, [tensor] * 5, lines), base, exponent, results=5)
    for (op, truth), got in zip(truths.items(), results, strict=True):
        assert got.view(f"uint{bits}").tolist() == [truth(*pair) for pair in pairs], op


@pytest.mark.parametrize(
    ("name", "bits", "flags"),
    [("f32", 8, ()), ("f32", 32, NO_FMA), ("f32", 64, ()), ("f64", 64, ()), ("f64", 64, PRECISE)],
    ids=str,
)
def test_fpowi_keeps_every_bit_of_its_exponent(run, name, bits, flags):
    dtype = TYPES[name]
    step = np.finfo(dtype).eps
    top = 2 ** (bits - 1)
    bases = [*SPECIAL, 1 + step, step / 2 - 1, 1.001, -3, 0.3]
    exponents = [0, 1, -1, 2, -5, 77, 12345, 2**29 + 31, -(2**29) - 31, 2**60 + 127, top - 1, -top]
    pairs = [(b, e) for b in bases for e in exponents if -top <= e < top]
    x = np.array([b for b, _ in pairs], dtype)
    n = np.array([e for _, e in pairs], f"int{bits}")
    reals, integers = f"tensor<?x{name}>", f"tensor<?xi{bits}>"
    lines = [f"%r0 = math.fpowi %a0, %a1 : {reals}, {integers}"]
    (got,) = run(function([reals, integers], [reals], lines), x, n, flags=flags)
    # The sign is apart because glibc's powl is wrong for -inf to the power -2^63.
    size = np.abs(x).astype(np.longdouble) ** n.astype(np.longdouble)
    assert_within(got, np.where(n % 2, np.copysign(size, x), size), 1)


@pytest.mark.parametrize("name", ["f32", "f64"])
@pytest.mark.parametrize(("flags", "bound"), [((), 3.5), (PRECISE, 1)], ids=str)
def test_constant_exponents(run, name, flags, bound):
    random = np.random.default_rng(2)
    x = TYPES[name]([*SPECIAL, 1e-20, 1e15, 3e20, 1e-41, 1e155, *random.normal(size=2000)])
    tensor = f"tensor<{x.size}x{name}>"
    exponents = [0.0, 1.0, -1.0, 2.0, -2.0, 3.0, 4.0, 0.5, -0.5, 1.5]
    lines = []
    for i, exponent in enumerate(exponents):
        lines.append(f"%e{i} = arith.constant dense<{exponent}> : {tensor}")
        lines.append(f"%r{i} = math.powf %a0, %e{i} : {tensor}")
    results = run(
        function([tensor], [tensor] * len(exponents), lines), x, results=len(exponents), flags=flags
    )
    for exponent, got in zip(exponents, results, strict=True):
        truth = np.power(x.astype(np.longdouble), np.full(x.size, exponent))
        assert_within(got, truth, bound, str(exponent))


@pytest.mark.parametrize("name", ["f32", "f64"])
@pytest.mark.parametrize("flags", [(), NO_FMA], ids=str)
def test_powers_that_are_representable_are_exact(run, name, flags):
    pairs = [(b, e) for b in range(-40, 41) for e in range(-4, 16) if b != 0]
    pairs = [
        (b, e) for b, e in pairs if Fraction(float(np.float32(float(b) ** e))) == Fraction(b) ** e
    ]
    x, y = np.array(pairs, TYPES[name]).T.copy()
    tensor = f"tensor<?x{name}>"
    lines = [f"%r0 = math.powf %a0, %a1 : {tensor}"]
    (got,) = run(function([tensor] * 2, [tensor], lines), x, y, flags=flags)
    assert got.tolist() == [float(b) ** e for b, e in pairs]


@pytest.mark.parametrize("name", ["f32", "f64"])
@pytest.mark.parametrize(("flags", "bound"), [((), 3.5), (PRECISE, 1)], ids=str)
def test_folded_constants_are_within_the_same_bound(run, name, flags, bound):
    """Folding an op gives up on a whole vector for one bad lane, so there is one of each kind."""
    random = np.random.default_rng(3)
    groups = [random.uniform(0, 1, 64), random.uniform(1, 60, 64), [*SPECIAL, 1e30, 1e-40]]
    lines, types, truths = [], [], []
    for g, group in enumerate(groups):
        x = TYPES[name](group)
        tensor = f"tensor<{x.size}x{name}>"
        lines.append(f'%x{g} = arith.constant dense<"0x{x.tobytes().hex()}"> : {tensor}')
        for op, reference in UNARY.items():
            lines.append(f"%r{len(types)} = math.{op} %x{g} : {tensor}")
            types.append(tensor)
            truths.append((op, reference(x.astype(np.longdouble))))
    results = run(function([], types, lines), results=len(types), flags=flags)
    for (op, truth), got in zip(truths, results, strict=True):
        assert_within(got, truth, bound, op)
