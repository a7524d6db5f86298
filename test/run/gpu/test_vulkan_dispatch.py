"""What the host of a device does around its kernels."""

import numpy as np
import pytest
from differential.expressions import DIVISIONS, INTEGER_OPS, INTEGER_TESTS
from support.sampling import rarely

FOUR_BUFFERS = ["--device-limits", "portable"]
ROWS = np.random.default_rng(0).integers(-99, 99, (6, 500), "i4")


def in_parallel(parameters, before, body):
    return f"""!m = memref<500xi32>
    func.func @f({parameters}) {{
      {before}
      affine.parallel (%i) = (0) to (500) {{
        {body}
      }}
      return
    }}"""


def test_branches(run_on_device):
    source = """
    func.func private @choose(%wide: i64, %narrow: i32) -> i32 {
      %c1 = arith.constant 1 : i32
      %c2 = arith.constant 2 : i32
      %c3 = arith.constant 3 : i32
      cf.switch %wide : i64, [default: ^other, 1: ^done(%c1 : i32), 2: ^done(%c2 : i32)]
    ^other:
      cf.switch %narrow : i32, [default: ^never, 7: ^done(%c2 : i32), -1: ^done(%c3 : i32)]
    ^never:
      ub.unreachable
    ^done(%choice: i32):
      return %choice : i32
    }
    func.func @f(%wide: i64, %narrow: i32, %a: ui8, %b: ui8, %row: tensor<500xi32>)
        -> (i32, ui8, tensor<500xi32>) {
      %c0 = arith.constant 0 : i32
      %c1 = arith.constant 1 : i32
      %trips = func.call @choose(%wide, %narrow) : (i64, i32) -> i32
      %r:3 = scf.for %i = %c0 to %trips step %c1 iter_args(%x = %a, %y = %b, %t = %row)
          -> (ui8, ui8, tensor<500xi32>) : i32 {
        %twice = arith.addi %t, %t : tensor<500xi32>
        scf.yield %y, %x, %twice : ui8, ui8, tensor<500xi32>
      }
      return %trips, %r#0, %r#2 : i32, ui8, tensor<500xi32>
    }"""
    scalars = np.int64(2**32 + 1), np.int32(-1), np.uint8(3), np.uint8(200)
    trips, swapped, row = run_on_device(source, *scalars, ROWS[0], results=3)
    assert (trips, swapped) == (3, 200)
    np.testing.assert_array_equal(row, 8 * ROWS[0])


@pytest.mark.parametrize("bits", [1, 7, 33, *rarely(8, 16, 32, 63)])
def test_the_host_computes_as_a_cpu_does(run, run_on_device, bits):
    """The loop holds a kernel, so the host has its counter, and all that follows from that."""
    kind = f"i{bits}"
    ops = [f"{op} %x, %y" for op in sorted(set(INTEGER_OPS.split()))]
    ops += [f"{op} %x, %count" for op in ("shli", "shrsi", "shrui")]
    ops += [f"{op} %x, %divisor" for op in DIVISIONS.split() if bits > 1]
    ops += [f"cmpi {test}, %x, %y" for test in INTEGER_TESTS.split()]
    lines = [
        f"""%v{n} = arith.{op} : {kind}
        %w{n} = arith.ext{"su"[n % 2]}i %v{n} : {"i1" if "cmpi" in op else kind} to i64
        affine.store %w{n}, %all[%trip, {n}] : !all"""
        for n, op in enumerate(ops)
    ]
    source = f"""!all = memref<40x{len(ops)}xi64>
    func.func @f(%all: !all, %row: memref<500xi32>) {{
      %factor = arith.constant -7046029254386353131 : i64
      %high = arith.constant {64 - bits} : i64
      %few = arith.constant {bits // 2} : {kind}
      %two = arith.constant {2 % 2**bits} : {kind}
      %even = arith.constant {2**bits - 2} : {kind}
      affine.for %trip = 0 to 40 {{
        linalg.add ins(%row, %row : memref<500xi32>, memref<500xi32>) outs(%row : memref<500xi32>)
        %seed = arith.index_cast %trip : index to i64
        %mixed = arith.muli %seed, %factor : i64
        %top = arith.shrui %mixed, %high : i64
        %x = arith.trunci %top : i64 to {kind}
        %y = arith.trunci %mixed : i64 to {kind}
        %count = arith.andi %y, %few : {kind}
        %nonzero = arith.ori %y, %two : {kind}
        %divisor = arith.andi %nonzero, %even : {kind}
        {" ".join(lines)}
      }}
      return
    }}"""
    arrays = np.zeros((40, len(ops)), "i8"), ROWS[0]
    expected, _ = run(source, *arrays, results=2)
    np.testing.assert_array_equal(run_on_device(source, *arrays, results=2)[0], expected)


def test_a_global_overlaps_itself(run_on_device):
    source = """!part = memref<4999xf32, strided<[1], offset: ?>>
    memref.global "private" @g : memref<5000xf32> = dense<0.0>
    func.func private @from(%at: index) -> !part attributes {no_inline} {
      %g = memref.get_global @g : memref<5000xf32>
      %part = memref.subview %g[%at][4999][1] : memref<5000xf32> to !part
      return %part : !part
    }
    func.func @f(%x: f32) -> f32 {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %left = func.call @from(%c0) : (index) -> !part
      %right = func.call @from(%c1) : (index) -> !part
      affine.store %x, %left[0] : !part
      linalg.copy ins(%left : !part) outs(%right : !part)
      %last = affine.load %right[4998] : !part
      return %last : f32
    }"""
    assert run_on_device(source, np.float32(7)) == [7]


def test_ownership_of_buffers(run_on_device):
    source = """!m = memref<500xi32>
    func.func @f(%k: i1, %given: !m) -> (i1, i1) {
      %true = arith.constant true
      %a = memref.alloc() : !m
      %b = memref.alloc() : !m
      %x = arith.select %k, %a, %given : !m
      %y = arith.select %k, %given, %b : !m
      %owns:2 = bufferization.dealloc (%a, %b : !m, !m) if (%true, %true) retain (%x, %y : !m, !m)
      return %owns#0, %owns#1 : i1, i1
    }"""
    assert run_on_device(source, np.bool_(True), ROWS[0], results=2) == [True, False]


def test_packed_bytes_are_viewed_as_words(run_on_device):
    body = "%at = affine.apply affine_map<(i) -> (4 * i)>(%i)\n%s0 = arith.constant 0 : i32"
    for n in range(5):
        body += f"""
        %view{n} = memref.view %a{n}[%at][] : memref<2000xi8> to memref<i32>
        %x{n} = memref.load %view{n}[] : memref<i32>
        %s{n + 1} = arith.addi %s{n}, %x{n} : i32"""
    parameters = ", ".join(f"%a{n}: memref<2000xi8>" for n in range(5))
    source = in_parallel(parameters, "", body + "\nmemref.store %s5, %view4[] : memref<i32>")
    results = run_on_device(source, *ROWS[:5].view("i1"), results=5, flags=FOUR_BUFFERS)
    np.testing.assert_array_equal(np.stack(results).view("i4"), [*ROWS[:4], ROWS[:5].sum(0)])


def test_buffers_with_two_names_are_not_packed(run_on_device):

    source = in_parallel(
        "%k: i1, %a: !m, %b: !m, %c: !m, %d: !m, %e: !m",
        "%either = arith.select %k, %a, %b : !m",
        """%old = memref.load %either[%i] : !m
        %x = memref.load %c[%i] : !m
        %y = memref.load %d[%i] : !m
        %partial = arith.addi %x, %y : i32
        %sum = arith.addi %partial, %old : i32
        memref.store %sum, %a[%i] : !m
        %seen = memref.load %either[%i] : !m
        memref.store %seen, %e[%i] : !m""",
    )
    a, b, c, d, _ = ROWS[:5]
    results = run_on_device(source, np.bool_(True), *ROWS[:5], results=5, flags=FOUR_BUFFERS)
    np.testing.assert_array_equal(results, [a + c + d, b, c, d, a + c + d])


def test_buffers_that_a_kernel_chooses_from_are_not_packed(run_on_device):
    source = in_parallel(
        "%a: !m, %b: !m, %c: !m, %d: !m, %e: !m",
        "",
        """%odd = arith.index_cast %i : index to i1
        %either = arith.select %odd, %a, %b : !m
        %x = memref.load %either[%i] : !m
        memref.store %x, %c[%i] : !m
        memref.store %x, %d[%i] : !m
        memref.store %x, %e[%i] : !m""",
    )
    chosen = np.where(np.arange(500) % 2, ROWS[0], ROWS[1])
    results = run_on_device(source, *ROWS[:5], results=5, flags=FOUR_BUFFERS)
    np.testing.assert_array_equal(results, [*ROWS[:2], chosen, chosen, chosen])


@pytest.mark.parametrize(("second", "may_alias"), [("%x", False), ("%y", True)])
def test_a_loop_that_swaps_buffers_keeps_them_apart(pleat, second, may_alias):
    source = f"""!m = memref<500xi32>
    func.func @f(%n: index, %a: !m, %b: !m) {{
      affine.for %trip = 0 to %n iter_args(%x = %a, %y = %b) -> (!m, !m) {{
        affine.parallel (%i) = (0) to (500) {{
          %value = memref.load %x[%i] : !m
          memref.store %value, %y[%i] : !m
        }}
        %first = memref.assume_alignment %y, 4 : !m
        affine.yield %first, {second} : !m, !m
      }}
      return
    }}"""
    words = ["compile", "-", "--target", "vulkan", "-o", "k.spv", "--print-after", "dispatch"]
    assert ("pleat.may_alias" in pleat(*words, input=source).stderr) == may_alias


def test_a_failure_is_reported_from_a_kernel_with_too_many_buffers(run_on_device):
    body = "%s0 = memref.load %a0[%i] : !m"
    for n, element in enumerate(["i8", "i16"], 1):
        body += f"""
        %x{n} = memref.load %a{n}[%i] : memref<500x{element}>
        %wide{n} = arith.extsi %x{n} : {element} to i32
        %s{n} = arith.addi %s{n - 1}, %wide{n} : i32"""
    body += """
        %real = arith.sitofp %s2 : i32 to f32
        memref.store %real, %b[%i] : memref<500xf32>
        memref.store %real, %c[%i] : memref<500xf32>
        %grew = arith.cmpi sge, %s2, %s0 : i32
        cf.assert %grew, "it shrank"
    """
    parameters = "%a0: !m, %a1: memref<500xi8>, %a2: memref<500xi16>"
    source = in_parallel(f"{parameters}, %b: memref<500xf32>, %c: memref<500xf32>", "", body)
    arrays = map(np.astype, ROWS, ["i4", "i1", "i2", "f4", "f4"])
    flags = ["--device-limits", "maxPerStageDescriptorStorageBuffers=5"]
    with pytest.raises(AssertionError, match=r"error: <stdin>:\d+:\d+: it shrank"):
        run_on_device(source, *arrays, results=5, flags=flags)


def test_a_failure_ends_the_loops_of_later_kernels(run_on_device):
    source = """func.func @f(%m: memref<500xi32>) -> i32 {
      %c0 = arith.constant 0 : i32
      %c2 = arith.constant 2 : i32
      affine.parallel (%i) = (0) to (500) {
        %x = memref.load %m[%i] : memref<500xi32>
        %odd = arith.trunci %x : i32 to i1
        cf.assert %odd, "it is even"
      }
      %first = affine.load %m[0] : memref<500xi32>
      %r:2 = scf.while (%x = %first, %sum = %c0) : (i32, i32) -> (i32, i32) {
        %c1 = arith.constant 1 : i32
        %more = arith.cmpi ne, %x, %c1 : i32
        scf.condition(%more) %x, %sum : i32, i32
      } do {
      ^bb0(%x: i32, %sum: i32):
        %less = arith.subi %x, %c2 : i32
        %next = arith.xori %sum, %x : i32
        scf.yield %less, %next : i32, i32
      }
      return %r#1 : i32
    }"""
    with pytest.raises(AssertionError, match=r"error: <stdin>:7:9: it is even"):
        run_on_device(source, 2 * ROWS[0])


def test_an_index_argument_must_fit(run_on_device):
    source = """func.func @f(%n: index) -> i64 {
      %r = arith.index_cast %n : index to i64
      return %r : i64
    }"""
    assert run_on_device(source, np.int64(-(2**31))) == [-(2**31)]
    with pytest.raises(AssertionError, match="the index in argument 0 does not fit the 32 bits"):
        run_on_device(source, np.int64(2**32 + 5))
