"""The kinds of program that upstream's rewrites change, and the corners of Pleat's own."""

import itertools

import numpy as np
import pytest


def gather(values, element):
    """A function's last lines, which return `values` in one tensor."""
    result = f"tensor<{len(values)}x{element}>"
    return f"%all = tensor.from_elements {', '.join(values)} : {result}\n return %all : {result}"


def wrap(number, bits, is_signed):
    return (number + is_signed * 2 ** (bits - 1)) % 2**bits - is_signed * 2 ** (bits - 1)


@pytest.mark.parametrize("mode", ["", "unsigned"])
@pytest.mark.parametrize(("kind", "bits"), [("i8", 8), ("i32", 32), ("i64", 64)])
def test_loops_at_the_ends_of_their_type(run, kind, bits, mode):
    low, high = (0, 2**bits - 1) if mode else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
    third = (high - low) // 3
    loops = [(low, high, third), (low + 1, high, third - 2), (high - 5, high, 4), (high, low, 3)]
    loops += [(low, high, 2 ** (bits - 1) - 1), (high - 1, high, third), (5, 5, 2)]
    bounds = np.array([[wrap(n, bits, True) for n in loop] for loop in loops], f"i{bits // 8}")
    lines, sums = [], []
    for number, (row, is_known) in enumerate(itertools.product(range(len(loops)), [True, False])):
        lines.append(f"%row{number} = arith.constant {row} : index")
        for place, name in enumerate(["low", "high", "step"]):
            known = f"arith.constant {bounds[row, place]} : {kind}"
            given = f"tensor.extract %bounds[%row{number}, %c{place}] : tensor<?x3x{kind}>"
            lines.append(f"%{name}{number} = {known if is_known else given}")
        lines.append(f"""%sum{number} = scf.for {mode} %i = %low{number} to %high{number}
            step %step{number} iter_args(%sum = %one) -> {kind} : {kind} {{
          %twice = arith.addi %sum, %sum : {kind}
          %next = arith.addi %twice, %i : {kind}
          scf.yield %next : {kind}
        }}""")
        sums.append(1)
        for counter in range(*loops[row]):
            sums[-1] = wrap(2 * sums[-1] + counter, bits, True)
    body = "\n".join([*lines, gather([f"%sum{n}" for n in range(len(sums))], kind)])
    source = f"""func.func @f(%bounds: tensor<?x3x{kind}>) -> tensor<{len(sums)}x{kind}> {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %one = arith.constant 1 : {kind}
      {body}
    }}"""
    assert run(source, bounds)[0].tolist() == sums


def test_index_casts_there_and_back(run):
    casts = {"index_cast": True, "index_castui": False}
    cases = list(itertools.product(casts, casts, [1, 8, 32, 64], ["%given", "%known"]))
    number = -(2**40) + 2**31 + 201
    body = "\n".join(
        f"""%narrow{n} = arith.{there} {start} : index to i{bits}
        %wide{n} = arith.{back} %narrow{n} : i{bits} to index"""
        for n, (there, back, bits, start) in enumerate(cases)
    )
    source = f"""func.func @f(%given: index) -> tensor<{len(cases)}xindex> {{
      %known = arith.constant {number} : index
      {body}
      {gather([f"%wide{n}" for n in range(len(cases))], "index")}
    }}"""
    expected = [wrap(wrap(number, bits, casts[back]), 64, True) for _, back, bits, _ in cases]
    assert run(source, np.int64(number))[0].tolist() == expected


def test_divisions_that_round_up_or_down(run):
    a, b = np.int8(list(itertools.product(range(-128, 128), [-128, -7, -2, 1, 2, 3, 127]))).T.copy()
    source = """!t = tensor<?xi8>
    func.func @f(%a: !t, %b: !t) -> (!t, !t, !t) {
      %0 = arith.floordivsi %a, %b : !t
      %1 = arith.ceildivsi %a, %b : !t
      %2 = arith.ceildivui %a, %b : !t
      return %0, %1, %2 : !t, !t, !t
    }"""
    down, up, unsigned = run(source, a, b, results=3)
    np.testing.assert_array_equal(down, np.floor(a / b))
    np.testing.assert_array_equal(up, np.ceil(a / b))
    np.testing.assert_array_equal(unsigned.view("u1"), np.ceil(a.view("u1") / b.view("u1")))


TRANSFERS = """
#turned = affine_map<(i, j) -> (j, i)>
func.func @f(%a: tensor<?x?xi32>, %i: index, %j: index) -> (tensor<4x3xi32>, tensor<?x?xi32>) {
  %c0 = arith.constant 0 : index
  %padding = arith.constant -1 : i32
  %mask = vector.constant_mask [3, 3] : vector<3x4xi1>
  %read = vector.mask %mask {
    vector.transfer_read %a[%i, %j], %padding {permutation_map = #turned}
        : tensor<?x?xi32>, vector<4x3xi32>
  } : vector<3x4xi1> -> vector<4x3xi32>
  %empty = tensor.empty() : tensor<4x3xi32>
  %0 = vector.transfer_write %read, %empty[%c0, %c0] : vector<4x3xi32>, tensor<4x3xi32>
  %block = arith.constant dense<[[-1, -2, -3], [-4, -5, -6]]> : vector<2x3xi32>
  %1 = vector.transfer_write %block, %a[%i, %j] : vector<2x3xi32>, tensor<?x?xi32>
  return %0, %1 : tensor<4x3xi32>, tensor<?x?xi32>
}
"""


@pytest.mark.parametrize(
    ("where", "i", "j"),
    [("run", -1, -2), ("run", 3, -1), ("run", -(2**63), 1), ("run_on_device", -1, -2)],
)
def test_lanes_before_the_start(request, where, i, j):
    a = np.arange(20, dtype="i4").reshape(4, 5)
    read, written = request.getfixturevalue(where)(
        TRANSFERS, a, np.int64(i), np.int64(j), results=2
    )
    expected_read, expected_written = np.full((3, 4), -1), a.copy()
    for row, column in np.ndindex(3, 3):
        if 0 <= i + row < 4 and 0 <= j + column < 5:
            expected_read[row, column] = a[i + row, j + column]
            if row < 2:
                expected_written[i + row, j + column] = -1 - 3 * row - column
    np.testing.assert_array_equal(read, expected_read.T)
    np.testing.assert_array_equal(written, expected_written)


@pytest.mark.parametrize("body", ["tensor.yield %nine : index", "tensor.yield %i : index"])
@pytest.mark.parametrize(("low", "high"), [(2, -2), (-1, 1), (-1, -2), (3, -5)])
def test_a_pad_that_crops(run, body, low, high):
    size = 5 + low + high
    source = f"""func.func @f(%a: tensor<5xindex>) -> tensor<{size}xindex> {{
      %nine = arith.constant 9 : index
      %r = tensor.pad %a low[{low}] high[{high}] {{
      ^bb0(%i: index):
        {body}
      }} : tensor<5xindex> to tensor<{size}xindex>
      return %r : tensor<{size}xindex>
    }}"""
    outside = [9] * size if "nine" in body else range(size)
    expected = [100 + i - low if 0 <= i - low < 5 else outside[i] for i in range(size)]
    assert run(source, np.arange(100, 105))[0].tolist() == expected


def test_a_size_is_traced_once(pleat):
    """Followed afresh for each operand, the size of the last result would take 2^40 steps."""
    steps = "\n".join(
        f"%t{n + 1} = tensor.concat dim(0) %t{n}, %t{n} : (!t, !t) -> !t" for n in range(40)
    )
    source = f"""!t = tensor<?xi8>
    func.func @f(%t0: !t) -> index {{
      %c0 = arith.constant 0 : index
      {steps}
      %r = tensor.dim %t40, %c0 : !t
      return %r : index
    }}"""
    done = pleat("compile", "-", "-o", "f.ll", "--print-after", "normalize", input=source)
    assert "= tensor.concat" not in done.stdout + done.stderr


def test_vectors_before_the_start_of_a_memref_of_vectors(pleat):
    source = """!memory = memref<2x2xvector<2xi32>>
    func.func @main() {
      %c1 = arith.constant 1 : index
      %before = arith.constant -1 : index
      %memory = memref.alloca() : !memory
      %seven = arith.constant dense<7> : vector<2xi32>
      %padding = arith.constant dense<-1> : vector<2xi32>
      linalg.fill ins(%seven : vector<2xi32>) outs(%memory : !memory)
      %r = vector.transfer_read %memory[%c1, %before], %padding : !memory, vector<2x2xi32>
      vector.print %r : vector<2x2xi32>
      return
    }"""
    assert pleat("run", "-", input=source).stdout == "( ( -1, -1 ), ( 7, 7 ) )\n"
