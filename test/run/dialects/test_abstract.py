"""Abstract tensors in programs, in the pipeline and in `pleat_f_shapes`; and --no-float."""

import ctypes

import numpy as np
import pytest
from support.c_calls import DLTensor, describe

T = "tensor<?xf32>"
A = f"!abstract.{T}"
CONSTANTS = "".join(f"%c{n} = arith.constant {n} : index\n" for n in range(3))


def function(body, name="f", head="func.func", attributes=""):
    return f"""{head} @{name}(%x: {T}, %n: index) -> {T} {attributes} {{
      {CONSTANTS} {body}
      return %r : {T}
    }}"""


def helper(name, body):
    return function(body, name, "func.func private", "attributes {no_inline}")


def concat(result, *parts):
    types = ", ".join([T] * len(parts))
    return f"{result} = tensor.concat dim(0) {', '.join(parts)} : ({types}) -> {T}\n"


def call(result, name, argument):
    return f"{result} = func.call @{name}({argument}, %n) : ({T}, index) -> {T}\n"


def exp(result, source):
    return f"{result} = linalg.exp ins({source} : {T}) outs({source} : {T}) -> {T}\n"


# Each program, and its result in NumPy.
PROGRAMS = {
    "for": (
        function(f"""%zero = arith.constant 0.0 : f32
          %r, %unused = scf.for %i = %c0 to %n step %c1
              iter_args(%t = %x, %sum = %zero) -> ({T}, f32) {{
            {concat("%u", "%t", "%x")}
            %e = tensor.extract %u[%i] : {T}
            %next = arith.addf %sum, %e : f32
            scf.yield %u, %next : {T}, f32
          }}"""),
        lambda x, n: np.tile(x, n + 1),
    ),
    "while": (
        function(f"""%r, %count = scf.while (%t = %x, %i = %c0) : ({T}, index) -> ({T}, index) {{
            %more = arith.cmpi slt, %i, %n : index
            scf.condition(%more) %t, %i : {T}, index
          }} do {{
          ^body(%t: {T}, %i: index):
            {concat("%u", "%t", "%t")}
            %j = arith.addi %i, %c1 : index
            scf.yield %u, %j : {T}, index
          }}"""),
        lambda x, n: np.tile(x, 2**n),
    ),
    "if": (
        function(f"""%big = arith.cmpi sgt, %n, %c1 : index
          %t = scf.if %big -> {T} {{
            {exp("%e", "%x")} {concat("%u", "%e", "%x")}
            scf.yield %u : {T}
          }} else {{
            scf.yield %x : {T}
          }}
          %r = arith.negf %t : {T}"""),
        lambda x, n: -np.concatenate([np.exp(x), x]),
    ),
    "calls": (
        helper("twice", concat("%r", "%x", "%x"))
        + helper("more", call("%a", "twice", "%x") + call("%r", "twice", "%a"))
        + function(call("%a", "more", "%x") + exp("%b", "%a") + call("%r", "twice", "%b")),
        lambda x, n: np.exp(np.tile(x, 8)),
    ),
    "size from a call": (
        """func.func private @less(%a: index, %b: index) -> index {
          %r = arith.subi %a, %b : index
          return %r : index
        }"""
        + function(f"""{exp("%e", "%x")}
          %m = tensor.dim %e, %c0 : {T}
          %k = call @less(%m, %n) : (index, index) -> index
          %r = tensor.extract_slice %e[%n] [%k] [1] : {T} to {T}"""),
        lambda x, n: np.exp(x[n:]),
    ),
    "compute": (
        function(f"""%s = abstract.like %x : {T}
          %m = abstract.dim %s, %c0 : {A}
          %k = arith.subi %m, %n : index
          %shorter = abstract.make(%k) : {A}
          %w = abstract.make(%n) : {A}
          %window = abstract.materialize %w : {A}
          %one = arith.constant 1.0 : f32
          %ones = compute.fill ins(%one : f32) outs(%window : {T}) -> {T}
          %r = compute.conv_1d ins(%x, %ones : {T}, {T}) outs(%shorter : {A}) -> {T}"""),
        lambda x, n: np.convolve(x, np.ones(n), "valid")[:-1],
    ),
}


@pytest.fixture
def shapes(pleat, tmp_path):
    """shapes(source, x, n) gives the length of the result, or None if the call is refused."""

    def find(source, x, n):
        pleat("compile", "-", "-o", "k.so", "--threads=1", "--verify-each", input=source)
        count = ctypes.c_int64(n)
        arguments = (DLTensor * 2)(x, describe([], "i8", ctypes.addressof(count)))
        result = describe([0], "f4")
        status = ctypes.CDLL(tmp_path / "k.so").pleat_f_shapes(arguments, ctypes.byref(result))
        return None if status else result.shape[0]

    return find


@pytest.mark.parametrize("name", PROGRAMS)
def test_shapes_need_no_data(run, shapes, name):
    source, reference = PROGRAMS[name]
    x, n = np.linspace(-1, 1, 10, dtype=np.float32), 3
    [result] = run(source, x, np.int64(n), flags=["--threads=1"])
    np.testing.assert_allclose(result, reference(x, n), atol=1e-5)
    # There is no data, and too little memory for any tensor on the way. Lengths are linear in x's.
    slope, length = len(reference(np.zeros(11), n)) - len(result), 2**40
    assert shapes(source, describe([length], "f4"), n) == len(result) + slope * (length - 10)


def test_shapes_read_data_where_they_depend_on_it(shapes):
    source = function(f"""{exp("%e", "%x")}
        %v = tensor.extract %e[%n] : {T}
        %i = arith.fptosi %v : f32 to i32
        %k = arith.index_cast %i : i32 to index
        %r = tensor.splat %v[%k] : {T}""")
    x = np.float32([0, 3])
    assert shapes(source, describe([2], "f4", x.ctypes.data), 1) == 20


def test_shapes_keep_the_assertions_that_guard_them(shapes):
    """The first is kept without its half that needs data. Each case would otherwise trap."""
    source = function(f"""%e = tensor.extract %x[%c0] : {T}
        %ordered = arith.cmpf ord, %e, %e : f32
        %some = arith.cmpi ne, %n, %c0 : index
        %both = arith.andi %ordered, %some : i1
        cf.assert %both, "no parts"
        %m = tensor.dim %x, %c0 : {T}
        %part = arith.divui %m, %n : index
        %k = scf.for %i = %c0 to %c2 step %c1 iter_args(%sum = %c0) -> index {{
          %more = arith.cmpi ugt, %part, %i : index
          cf.assert %more, "too short"
          %rest = arith.subi %part, %i : index
          %term = arith.divui %m, %rest : index
          %next = arith.addi %sum, %term : index
          scf.yield %next : index
        }}
        %r = tensor.splat %e[%k] : {T}""")
    lengths = [shapes(source, describe([12], "f4"), n) for n in [3, 0, 12]]
    assert lengths == [12 // 4 + 12 // 3, None, None]


def test_shapes_of_a_recursive_function(shapes):
    body = f"""%done = arith.cmpi eq, %n, %c0 : index
        %r = scf.if %done -> {T} {{ scf.yield %x : {T} }} else {{
          %m = arith.subi %n, %c1 : index
          {concat("%u", "%x", "%x")}
          %v = func.call @f(%u, %m) : ({T}, index) -> {T}
          scf.yield %v : {T}
        }}"""
    x = np.zeros(5, np.float32)
    assert shapes(function(body), describe([5], "f4", x.ctypes.data), 3) == 40


def test_a_producer_that_only_gives_a_shape_is_not_run(run):
    """The loop would need more memory than there is."""
    source = function(f"""%huge = arith.constant 46 : index
        %grown = scf.for %i = %c0 to %huge step %c1 iter_args(%t = %x) -> {T} {{
          {concat("%u", "%t", "%t")}
          scf.yield %u : {T}
        }}
        %outs = tensor.extract_slice %grown[0] [%n] [1] : {T} to {T}
        %size = tensor.dim %grown, %c0 : {T}
        %wide = arith.index_cast %size : index to i64
        %value = arith.sitofp %wide : i64 to f32
        %r = linalg.fill ins(%value : f32) outs(%outs : {T}) -> {T}""")
    [result] = run(source, np.zeros(2, np.float32), np.int64(3), flags=["--verify-each"])
    assert result.tolist() == [2.0**47] * 3


def test_an_outs_that_is_partly_overwritten_keeps_its_elements(run):
    source = """func.func @f(%x: tensor<3x3xf32>, %d: tensor<3xf32>) -> tensor<3x3xf32> {
      %e = linalg.negf ins(%x : tensor<3x3xf32>) outs(%x : tensor<3x3xf32>) -> tensor<3x3xf32>
      %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i, i)>],
                           iterator_types = ["parallel"]}
          ins(%d : tensor<3xf32>) outs(%e : tensor<3x3xf32>) {
      ^body(%in: f32, %out: f32):
        linalg.yield %in : f32
      } -> tensor<3x3xf32>
      return %r : tensor<3x3xf32>
    }"""
    [result] = run(source, np.ones((3, 3), np.float32), np.full(3, 7, np.float32))
    np.testing.assert_array_equal(result, 8 * np.eye(3) - 1)


def test_abstract_values_pass_through_calls_and_branches(run):
    source = """!any = !abstract.tensor<*xf32>
    func.func private @last(%s: !any) -> index attributes {no_inline} {
      %c1 = arith.constant 1 : index
      %rank = abstract.rank %s : !any
      %i = arith.subi %rank, %c1 : index
      %d = abstract.dim %s, %i : !any
      return %d : index
    }
    func.func private @pick(%c: i1, %a: !abstract.tensor<?x5xf32>, %b: !abstract.tensor<?x5xf32>)
        -> !abstract.tensor<?x5xf32> {
      cf.cond_br %c, ^done(%a : !abstract.tensor<?x5xf32>), ^done(%b : !abstract.tensor<?x5xf32>)
    ^done(%s: !abstract.tensor<?x5xf32>):
      return %s : !abstract.tensor<?x5xf32>
    }
    func.func @f(%x: tensor<2x?x?xf32>, %c: i1, %i: index) -> (index, index, index) {
      %erased = tensor.cast %x : tensor<2x?x?xf32> to tensor<*xf32>
      %s = abstract.like %erased : tensor<*xf32>
      %last = call @last(%s) : (!any) -> index
      %a = abstract.make(%last) : !abstract.tensor<?x5xf32>
      %b = abstract.make(%i) : !abstract.tensor<?x5xf32>
      %picked = call @pick(%c, %a, %b)
          : (i1, !abstract.tensor<?x5xf32>, !abstract.tensor<?x5xf32>) -> !abstract.tensor<?x5xf32>
      %size = abstract.dim %picked, %i : !abstract.tensor<?x5xf32>
      %any = abstract.cast %picked : !abstract.tensor<?x5xf32> to !any
      %five = call @last(%any) : (!any) -> index
      return %last, %size, %five : index, index, index
    }"""
    arguments = np.zeros((2, 3, 4), np.float32), np.True_, np.int64(0)
    assert run(source, *arguments, results=3, flags=["--verify-each"]) == [4, 4, 5]


def test_an_unranked_tensor_is_materialized(run):
    source = """func.func private @real(%s: !abstract.tensor<*xi32>) -> tensor<*xi32>
        attributes {no_inline} {
      %t = abstract.materialize %s : !abstract.tensor<*xi32>
      return %t : tensor<*xi32>
    }
    func.func @f(%n: index) -> tensor<?x?xi32> {
      %s = abstract.make(%n) : !abstract.tensor<2x?xi32>
      %any = abstract.cast %s : !abstract.tensor<2x?xi32> to !abstract.tensor<*xi32>
      %t = call @real(%any) : (!abstract.tensor<*xi32>) -> tensor<*xi32>
      %ranked = tensor.cast %t : tensor<*xi32> to tensor<?x?xi32>
      %seven = arith.constant 7 : i32
      %r = linalg.fill ins(%seven : i32) outs(%ranked : tensor<?x?xi32>) -> tensor<?x?xi32>
      return %r : tensor<?x?xi32>
    }"""
    [result] = run(source, np.int64(3), flags=["--verify-each"])
    assert result.tolist() == [[7] * 3] * 2


INTEGER_PROGRAM = """func.func private @unused(%x: f32) -> f32 { return %x : f32 }
func.func @f(%x: tensor<4xi32>) -> tensor<4xi32> {
  %dead = arith.constant 1.0 : f64
  %shape = abstract.make() : !abstract.tensor<4xf32>
  %r = compute.OP ins(%x : tensor<4xi32>) outs(%x : tensor<4xi32>) -> tensor<4xi32>
  return %r : tensor<4xi32>
}"""


def test_no_float_accepts_an_integer_program(run):
    [result] = run(
        INTEGER_PROGRAM.replace("OP", "square"), np.int32([1, 2, 3, 4]), flags=["--no-float"]
    )
    assert result.tolist() == [1, 4, 9, 16]


@pytest.mark.parametrize(
    ("source", "place", "element"),
    [
        (INTEGER_PROGRAM.replace("OP", "sqrt"), "5:8", "f64"),
        ("func.func @f(%m: memref<4xcomplex<f32>>) { return }", "1:1", "f32"),
        (
            "func.func @f(%v: vector<4xf16>) {\nvector.print %v : vector<4xf16>\nreturn }",
            "2:1",
            "f16",
        ),
    ],
)
def test_no_float_refuses_with_a_location(pleat, tmp_path, source, place, element):
    done = pleat("compile", "-", "-o", "k.o", "--no-float", input=source, status=1)
    assert f"<stdin>:{place}: error: this needs floating point, of type '{element}'" in done.stderr
    assert not (tmp_path / "k.o").exists()
