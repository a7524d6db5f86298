"""Unusual forms of the vector ops, with fixed and scalable sizes, and those that are refused."""

import re
import subprocess

import numpy as np
import pytest

# Each is run where vscale is 2, or else with those sizes written out.
TARGETS = {
    "fixed": [],
    "sve": ["--target", "aarch64-sve", "--vector-bits", "256"],
    "sme": ["--target", "aarch64-sme", "--vector-bits", "256"],
}
DOT = """vector.contract {indexing_maps = [affine_map<(k) -> (k)>, affine_map<(k) -> (k)>,
    affine_map<(k) -> ()>], iterator_types = ["reduction"]}"""
PRODUCT = """vector.contract {indexing_maps = [affine_map<(m, n, k) -> (m, k)>,
    affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
    iterator_types = ["parallel", "parallel", "reduction"]}"""
# The programs read this as %ints, %reals and %bytes. Only its second element is zero.
DATA = np.random.default_rng(0).integers(1, 8, (32, 40))
DATA[0, 1] = 0
ROW = DATA[0]


def masked_product():
    total = DATA[:16, :32].copy()
    total[:3, :5] += DATA[:3, :2] @ DATA[:2, :5]
    return total[1]


# The text that prints one line, and the numbers on it.
CASES = {
    "fast-math flags do not meet the neutral value": (
        """%x = vector.load %reals[%c1, %c0] : !reals, vector<[3]xf32>
        %m = vector.create_mask %c3 : vector<[3]xi1>
        %r = vector.mask %m {
          vector.reduction <minnumf>, %x fastmath<fast> : vector<[3]xf32> into f32
        } : vector<[3]xi1> -> f32
        vector.print %r : f32""",
        DATA[1, :3].min(),
    ),
    "a transposed read that runs out of bounds passes through": (
        """%m = vector.create_mask %c3, %c3 : vector<4x[2]xi1>
        %nines = arith.constant dense<9> : vector<[2]x4xi32>
        %pad = arith.constant 8 : i32
        %last = arith.constant 38 : index
        %r = vector.mask %m, %nines {
          vector.transfer_read %ints[%c0, %last], %pad
            {permutation_map = affine_map<(i, j) -> (j, i)>} : !ints, vector<[2]x4xi32>
        } : vector<4x[2]xi1> -> vector<[2]x4xi32>
        vector.print %r : vector<[2]x4xi32>""",
        [*DATA[:3, 38], 9, *DATA[:3, 39], 9, 8, 8, 8, 9, 9, 9, 9, 9],
    ),
    "a divisor that is left out is not used": (
        """%x = vector.load %ints[%c0, %c0] : !ints, vector<4xi32>
        %y = vector.shuffle %x, %x [0, 2, 3, 3, 2, 0] : vector<4xi32>, vector<4xi32>
        %k = arith.constant dense<-100> : vector<6xi32>
        %r = arith.floordivsi %k, %y : vector<6xi32>
        vector.print %r : vector<6xi32>""",
        -100 // ROW[[0, 2, 3, 3, 2, 0]],
    ),
    "4-bit floats take a byte in memory": (
        """%x = vector.load %reals[%c0, %c0] : !reals, vector<[4]xf32>
        %four = arith.constant dense<4.0> : vector<[4]xf32>
        %y = arith.minimumf %x, %four : vector<[4]xf32>
        %small = arith.truncf %y : vector<[4]xf32> to vector<[4]xf4E2M1FN>
        %m = memref.alloca() : memref<8xf4E2M1FN>
        vector.store %small, %m[%c0] : memref<8xf4E2M1FN>, vector<[4]xf4E2M1FN>
        %back = vector.load %m[%c3] : memref<8xf4E2M1FN>, vector<[2]xf4E2M1FN>
        %r = arith.extf %back : vector<[2]xf4E2M1FN> to vector<[2]xf32>
        vector.print %r : vector<[2]xf32>""",
        np.minimum(ROW[3:7], 4),
    ),
    "integers are contracted into a float": (
        f"""%x = vector.load %bytes[%c0, %c0] : !bytes, vector<[4]xi8>
        %start = arith.constant 0.5 : f32
        %r = {DOT} %x, %x, %start : vector<[4]xi8>, vector<[4]xi8> into f32
        vector.print %r : f32""",
        ROW[:8] @ ROW[:8] + 0.5,
    ),
    "unsigned elements are reduced": (
        """%x = vector.load %ints[%c0, %c0] : !ints, vector<[11]xi32>
        %u = vector.bitcast %x : vector<[11]xi32> to vector<[11]xui32>
        %m = vector.create_mask %c5 : vector<[11]xi1>
        %r = vector.mask %m { vector.reduction <add>, %u : vector<[11]xui32> into ui32 }
          : vector<[11]xi1> -> ui32
        vector.print %r : ui32""",
        ROW[:5].sum(),
    ),
    "a matrix is cast to signed elements": (
        """%x = vector.load %ints[%c0, %c0] : !ints, vector<[1]x[1]xi32>
        %s = vector.bitcast %x : vector<[1]x[1]xi32> to vector<[1]x[2]xsi16>
        %r = vector.extract %s[%c1] : vector<[2]xsi16> from vector<[1]x[2]xsi16>
        vector.print %r : vector<[2]xsi16>""",
        [DATA[1, 0], 0, DATA[1, 1], 0],
    ),
    "a gather takes unsigned lane numbers, and a memref of rank 0": (
        """%m = memref.alloca() : memref<i32>
        %x = memref.load %ints[%c2, %c2] : !ints
        memref.store %x, %m[] : memref<i32>
        %at = arith.constant dense<0> : vector<[2]xui8>
        %on = vector.create_mask %c3 : vector<[2]xi1>
        %nines = arith.constant dense<9> : vector<[2]xi32>
        %r = vector.gather %m[][%at], %on, %nines : memref<i32>, vector<[2]xui8>, vector<[2]xi1>,
          vector<[2]xi32> into vector<[2]xi32>
        vector.print %r : vector<[2]xi32>""",
        [DATA[2, 2]] * 3 + [9],
    ),
    "lanes are expanded from and compressed into a column": (
        """%column = memref.subview %ints[0, 39] [32, 1] [1, 1] : !ints to !column
        %on = arith.constant dense<[true, false, true, true, false]> : vector<5xi1>
        %nines = arith.constant dense<9> : vector<5xi32>
        %x = vector.expandload %column[%c1], %on, %nines
          : !column, vector<5xi1>, vector<5xi32> into vector<5xi32>
        %far = arith.constant 20 : index
        vector.compressstore %column[%far], %on, %x : !column, vector<5xi1>, vector<5xi32>
        %pad = arith.constant 0 : i32
        %y = vector.transfer_read %column[%far], %pad : !column, vector<4xi32>
        %r = vector.shuffle %x, %y [0, 1, 2, 3, 4, 5, 6, 7, 8] : vector<5xi32>, vector<4xi32>
        vector.print %r : vector<9xi32>""",
        [DATA[1, 39], 9, *DATA[2:4, 39], 9, *DATA[1:4, 39], DATA[23, 39]],
    ),
    "only the mask of a product is large": (
        f"""%a = vector.load %ints[%c0, %c0] : !ints, vector<16x5xi32>
        %b = vector.load %ints[%c0, %c0] : !ints, vector<5x[16]xi32>
        %c = vector.load %ints[%c0, %c0] : !ints, vector<16x[16]xi32>
        %m = vector.create_mask %c3, %c5, %c2 : vector<16x[16]x5xi1>
        %p = vector.mask %m {{
          {PRODUCT} %a, %b, %c : vector<16x5xi32>, vector<5x[16]xi32> into vector<16x[16]xi32>
        }} : vector<16x[16]x5xi1> -> vector<16x[16]xi32>
        %r = vector.extract %p[1] : vector<[16]xi32> from vector<16x[16]xi32>
        vector.print %r : vector<[16]xi32>""",
        masked_product(),
    ),
    "a large vector is printed": (
        """%r = vector.step : vector<[1100]xindex>
        vector.print %r : vector<[1100]xindex>""",
        np.arange(2200),
    ),
    "a matrix of thousands of tiles is stored": (
        """%m = memref.alloc() : memref<256x256xf64>
        %x = arith.constant dense<3.0> : vector<[128]x[128]xf64>
        vector.store %x, %m[%c0, %c0] : memref<256x256xf64>, vector<[128]x[128]xf64>
        %far = arith.constant 255 : index
        %r = memref.load %m[%far, %far] : memref<256x256xf64>
        memref.dealloc %m : memref<256x256xf64>
        vector.print %r : f64""",
        3,
    ),
    "an odd integer from a lane is cut to a few bits": (
        """%x = vector.load %ints[%c0, %c0] : !ints, vector<[2]xi32>
        %lane = vector.extract %x[%c3] : i32 from vector<[2]xi32>
        %odd = arith.trunci %lane : i32 to i24
        %square = arith.muli %odd, %odd : i24
        %few = arith.trunci %square : i24 to i4
        %r = arith.extui %few : i4 to i32
        vector.print %r : i32""",
        ROW[3] ** 2 % 16,
    ),
    "pointers are moved": (
        """%x = memref.load %ints[%c2, %c2] : !ints
        %p = llvm.inttoptr %x : i32 to !llvm.ptr
        %null = llvm.mlir.zero : !llvm.ptr
        %nulls = vector.broadcast %null : !llvm.ptr to vector<[1]x3x!llvm.ptr>
        %some = vector.insert %p, %nulls[%c1, 2] : !llvm.ptr into vector<[1]x3x!llvm.ptr>
        %flat = vector.shape_cast %some : vector<[1]x3x!llvm.ptr> to vector<[3]x!llvm.ptr>
        %q = vector.extract %flat[%c5] : !llvm.ptr from vector<[3]x!llvm.ptr>
        %r = llvm.ptrtoint %q : !llvm.ptr to i32
        vector.print %r : i32""",
        DATA[2, 2],
    ),
}


@pytest.mark.parametrize("target", TARGETS)
def test_values(pleat, tmp_path, target):
    numbers = "\n".join(f"%c{n} = arith.constant {n} : index" for n in range(6))
    bodies = (f"scf.execute_region {{\n{text}\nscf.yield\n}}" for text, _ in CASES.values())
    source = f"""!ints = memref<32x40xi32>
    !reals = memref<32x40xf32>
    !bytes = memref<32x40xi8>
    !column = memref<32xi32, strided<[40], offset: 39>>
    func.func @main(%ints: !ints, %reals: !reals, %bytes: !bytes) {{
      {numbers}
      {" ".join(bodies)}
      return
    }}"""
    if target == "fixed":
        source = re.sub(r"\[(\d+)\]x", lambda size: f"{2 * int(size[1])}x", source)
    flags = ["--verify-each", *TARGETS[target]]
    for dtype in ("int32", "float32", "int8"):
        np.save(tmp_path / f"{dtype}.npy", DATA.astype(dtype))
        flags += ["--input", f"{dtype}.npy", "--output", f"{dtype}.out.npy"]
    lines = pleat("run", "-", *flags, input=source).stdout.splitlines()
    for (title, (_, wanted)), line in zip(CASES.items(), lines, strict=True):
        printed = [float(word) for word in re.findall(r"[^\s(),]+", line)]
        assert printed == np.ravel(wanted).tolist(), title


@pytest.mark.parametrize("target", ["x86-64", "aarch64-sve"])
@pytest.mark.parametrize(
    ("arguments", "op", "message"),
    [
        ("%a: vector<[4]xf32>", "vector.bitcast %a : vector<[4]xf32> to vector<4xi32>", "agree"),
        (
            "%a: vector<[4]x2xf32>",
            "vector.transpose %a, [1, 0] : vector<[4]x2xf32> to vector<[2]x4xf32>",
            "agree",
        ),
        (
            "%a: vector<7xf32>, %b: vector<2x4xf32>",
            "vector.insert %a, %b[1] : vector<7xf32> into vector<2x4xf32>",
            "agree",
        ),
        (
            "%a: memref<f32>, %b: vector<4xi1>, %c: vector<4x9xf32>",
            "vector.expandload %a[], %b, %c "
            ": memref<f32>, vector<4xi1>, vector<4x9xf32> into vector<4x9xf32>",
            "agree",
        ),
        (
            "%a: vector<4xf64>, %b: f32",
            f"{DOT} %a, %a, %b : vector<4xf64>, vector<4xf64> into f32",
            "cannot be promoted",
        ),
    ],
)
def test_refusals(pleat, target, arguments, op, message):
    result = re.split(r" (?:in)?to ", op)[-1]
    source = f"func.func @f({arguments}) {{\n%r = {op}\nvector.print %r : {result}\nreturn\n}}"
    done = pleat("compile", "-", "--target", target, "-o", "f.s", input=source, status=1)
    assert re.match(f"<stdin>:2:6: error: .*{message}", done.stderr)


def lower_to_registers(build, source):
    command = [build / "bin" / "pleat-opt", "--pleat-lower-to-registers=target=aarch64-sve"]
    return subprocess.run(command, input=source, text=True, capture_output=True, check=False)


def test_a_function_that_keeps_its_type_takes_no_large_vector(build):
    source = """func.func @f(%x: vector<600xf32>) -> f32 attributes {llvm.emit_c_interface} {
      %r = vector.reduction <add>, %x : vector<600xf32> into f32
      return %r : f32
    }"""
    message = "1:1: error: cannot compile 'func.func' on a vector of more than 512 elements"
    assert message in lower_to_registers(build, source).stderr


@pytest.mark.parametrize("shape", ["600", "[2]x[2]"])
def test_a_loop_that_reduces_a_vector_in_memory_runs_in_order(build, shape):
    source = f"""!v = vector<{shape}xf32>
    func.func @f(%x: !v, %n: index) -> !v {{
      %r = scf.parallel (%i) = (%n) to (%n) step (%n) init(%x) -> !v {{
        scf.reduce(%x : !v) {{
        ^terms(%a: !v, %b: !v):
          %sum = arith.addf %a, %b : !v
          scf.reduce.return %sum : !v
        }}
      }}
      return %r : !v
    }}"""
    done = lower_to_registers(build, source)
    assert done.returncode == 0, done.stderr
    assert "scf.parallel" not in done.stdout


def test_wide_numbers_are_printed(pleat):
    numbers = [0, 9, -10, 10**30, -(2**127), 2**127 - 1]
    source = f"""func.func @main() {{
      %signed = arith.constant dense<{numbers}> : vector<6xi128>
      %unsigned = vector.bitcast %signed : vector<6xi128> to vector<6xui128>
      %long = arith.constant -1.5 : f80
      vector.print %signed : vector<6xi128>
      vector.print %unsigned : vector<6xui128>
      vector.print %long : f80
      return
    }}"""
    printed = re.findall(r"[^\s(),]+", pleat("run", "-", input=source).stdout)
    assert printed == [*map(str, numbers), *(str(n % 2**128) for n in numbers), "-1.5"]
