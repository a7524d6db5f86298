"""Small programs, each with calls that give a value and calls that must be an error."""

from dataclasses import dataclass

import numpy as np

MIN, MAX = -(2**63), 2**63 - 1
MIN32 = -(2**31)

PRELUDE = """
!t = tensor<?xi32>
!t2 = tensor<?x?xi32>
!m = memref<?xi32>
!m2 = memref<?x?xi32>
!any = memref<?x?xi32, strided<[?, ?], offset: ?>>
!v = vector<4xi32>
#id = affine_map<(i) -> (i)>
memref.global "private" constant @table : memref<1xi32> = dense<7>
"""


@dataclass
class Case:
    """`body` ends with `%r`. A call is its arguments, then its result or a part of its message."""

    arguments: str
    result: str
    body: str
    calls: list

    def source(self, name):
        return f"""func.func @{name}({self.arguments}) -> {self.result} {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %zero = arith.constant 0 : i32
          {self.body}
          return %r : {self.result}
        }}\n"""


def count(*shape):
    return np.arange(np.prod(shape), dtype="int32").reshape(shape)


def ints(*numbers):
    return np.array(numbers, "int32")


def mapped(inputs, maps, body):
    """A generic into `%out`."""
    types = ", ".join(["!t"] * len(inputs))
    arguments = "".join(f"{name}e: i32, " for name in inputs)
    return f"""%r = linalg.generic {{indexing_maps = [{maps}, #id], iterator_types = ["parallel"]}}
        ins({", ".join(inputs)} : {types}) outs(%out : !t) {{
      ^bb0({arguments}%unused: i32):
        {body}
        linalg.yield %y : i32
      }} -> !t"""


def indexed(index, calls):
    body = mapped(["%x"], f"affine_map<(i) -> ({index})>", "%y = arith.addi %xe, %zero : i32")
    return Case("%x: !t, %out: !t", "!t", body, calls)


def division(op, calls):
    return Case("%x: !t, %y: !t", "!t", f"%r = {op} %x, %y : !t", calls)


MISMATCH = "does not match the other operands"
ROW = count(37)
LONG_ZERO = np.where(ROW == 36, 0, 3).astype("int32")

CASES = {
    "strided_slice": Case(
        "%x: !t, %at: index, %n: index, %step: index",
        "!t",
        "%r = tensor.extract_slice %x[%at] [%n] [%step] : !t to !t",
        [
            (count(8), 1, 3, 3, [1, 4, 7]),
            (count(8), 7, 3, -2, [7, 5, 3]),
            (count(8), 8, 0, 1, []),
            (count(8), 2, 3, 3, "'tensor.extract_slice' is out of range"),
            (count(8), 3, 3, -2, "'tensor.extract_slice' is out of range"),
            (count(8), 0, -1, 1, "'tensor.extract_slice' is out of range"),
            (count(8), 0, 5, 1 << 62, "'tensor.extract_slice' is out of range"),
            (count(8), MAX, 2, MIN + 1, "'tensor.extract_slice' is out of range"),
        ],
    ),
    "expansion": Case(
        "%x: !t, %a: index, %b: index",
        "!t2",
        "%r = tensor.expand_shape %x [[0, 1]] output_shape [%a, %b] : !t into !t2",
        [
            (count(6), 2, 3, count(2, 3)),
            (count(6), -2, -3, "do not make up"),
            (count(4), 4, (1 << 62) + 1, "do not make up"),
        ],
    ),
    "reshape": Case(
        "%x: !t, %shape: tensor<2xi32>",
        "!t2",
        "%r = tensor.reshape %x(%shape) : (!t, tensor<2xi32>) -> !t2",
        [
            (count(6), ints(3, 2), count(3, 2)),
            (count(6), ints(3, 3), "another number of elements"),
            (count(6), ints(-3, -2), "negative size"),
        ],
    ),
    "pad": Case(
        "%x: !t, %low: index",
        "tensor<5xi32>",
        """%r = tensor.pad %x low[%low] high[1] { ^bb0(%i: index): tensor.yield %zero : i32 }
            : !t to tensor<5xi32>""",
        [(count(3), 1, [0, 0, 1, 2, 0]), (count(3), 2, "'tensor.pad' is given a value that is no")],
    ),
    "cutting_pad": Case(
        "%x: !t, %low: index, %high: index",
        "!t",
        """%r = tensor.pad %x low[%low] high[%high] {
        ^bb0(%i: index):
          %v = arith.index_cast %i : index to i32
          tensor.yield %v : i32
        } : !t to !t""",
        [
            (ints(7, 8, 9), -1, 2, [8, 9, 2, 3]),
            (ints(7, 8, 9), 2, -2, [0, 1, 7]),
            (ints(7, 8, 9), -5, 4, [0, 1]),
            (ints(7, 8, 9), 4, -5, [0, 1]),
            (ints(7, 8, 9), -2, -2, "'tensor.pad' is"),
        ],
    ),
    "padded_rows": Case(
        "%x: memref<2x3xi32>, %which: i1",
        "vector<2x3xi32>",
        """%rows = vector.type_cast %x : memref<2x3xi32> to memref<vector<2x3xi32>>
        %own = memref.alloca() : memref<vector<2x3xi32>>
        %chosen = arith.select %which, %rows, %own : memref<vector<2x3xi32>>
        %r = memref.load %chosen[] : memref<vector<2x3xi32>>""",
        [(count(2, 3), True, "can only be loaded and stored")],
    ),
    "parallel_step": Case(
        "%start: index, %end: index, %step: index",
        "index",
        """%r = scf.parallel (%i) = (%start) to (%end) step (%step) init (%c0) -> index {
          scf.reduce(%i : index) {
          ^bb0(%a: index, %b: index):
            %sum = arith.addi %a, %b : index
            scf.reduce.return %sum : index
          }
        }""",
        [(-2, 5, 3, 3), (-2, 5, MAX, -2), (0, 5, 0, "'scf.parallel' has a step")],
    ),
    "pack": Case(
        "%x: !t, %out: tensor<?x2xi32>",
        "tensor<?x2xi32>",
        """%r = linalg.pack %x inner_dims_pos = [0] inner_tiles = [2] into %out
            : !t -> tensor<?x2xi32>""",
        [(count(4), count(2, 2), count(2, 2)), (count(3), count(2, 2), "number of tiles")],
    ),
    "unpack": Case(
        "%x: tensor<?x2xi32>, %out: !t",
        "!t",
        """%r = linalg.unpack %x inner_dims_pos = [0] inner_tiles = [2] into %out
            : tensor<?x2xi32> -> !t""",
        [(count(2, 2), count(3), count(3)), (count(2, 2), count(5), "number of tiles")],
    ),
    "materialize": Case(
        "%x: !t, %out: !t",
        "!t",
        "%r = bufferization.materialize_in_destination %x in %out : (!t, !t) -> !t",
        [(count(3), ints(7, 7, 7), count(3)), (count(3), count(2), "materialize_in_destination")],
    ),
    "elementwise": division(
        "arith.addi", [(count(2), count(2), [0, 2]), (count(2), count(3), "'arith.addi' finds")]
    ),
    "empty": Case(
        "%a: index, %b: index",
        "i32",
        """%e = tensor.empty(%a, %b) : !t2
        %f = linalg.fill ins(%zero : i32) outs(%e : !t2) -> !t2
        %r = tensor.extract %f[%c0, %c0] : !t2""",
        [(2, 2, 0), (-1, -1, "negative size"), (1 << 32, 1 << 32, "cannot allocate")],
    ),
    "dimension": Case(
        "%x: !t2, %d: index",
        "index",
        "%r = tensor.dim %x, %d : !t2",
        [(count(2, 3), 1, 3), (count(2, 3), 2, "'tensor.dim' asks for a dimension")],
    ),
    "reinterpret": Case(
        "%x: !m, %at: index, %step: index",
        "i32",
        """%v = memref.reinterpret_cast %x to offset: [%at], sizes: [2, 2], strides: [%step, 1] : !m
            to memref<2x2xi32, strided<[?, 1], offset: ?>>
        %r = memref.load %v[%c1, %c1] : memref<2x2xi32, strided<[?, 1], offset: ?>>""",
        [
            (count(8), 1, 5, 7),
            (count(8), 4, -4, 1),
            (count(8), 2, 5, "'memref.reinterpret_cast' reaches outside"),
            (count(8), 3, -4, "'memref.reinterpret_cast' reaches outside"),
        ],
    ),
    "view": Case(
        "%bytes: memref<?xi8>, %at: index, %n: index",
        "i32",
        """%v = memref.view %bytes[%at][%n] : memref<?xi8> to !m
        %r = memref.load %v[%c0] : !m""",
        [
            (count(3).view("int8"), 4, 2, 1),
            (count(3).view("int8"), 4, 3, "'memref.view' reaches outside"),
            (count(3).view("int8"), -4, 1, "'memref.view' reaches outside"),
        ],
    ),
    "stated_layout": Case(
        "%x: !m2, %n: index",
        "i32",
        """%s = memref.subview %x[0, 0] [2, %n] [1, 1] : !m2 to memref<2x?xi32, strided<[?, 1]>>
        %v = memref.cast %s : memref<2x?xi32, strided<[?, 1]>> to !m2
        %r = memref.load %v[%c1, %c0] : !m2""",
        [(count(2, 3), 3, 3), (count(2, 3), 2, "'memref.cast' is given a value that is no")],
    ),
    "affine_load": Case(
        "%x: !m, %n: index",
        "i32",
        "%r = affine.load %x[7 floordiv symbol(%n)] : !m",
        [
            (count(4), 2, 3),
            (count(4), 1, "'affine.load' is out of range"),
            (count(4), 0, "'affine.load' divides by a number that is not positive"),
        ],
    ),
    "step": Case(
        "%end: index, %step: index",
        "index",
        """%r = scf.for %i = %c0 to %end step %step iter_args(%sum = %c0) -> index {
          %next = arith.addi %sum, %i : index
          scf.yield %next : index
        }""",
        [
            (7, 3, 9),
            (0, 0, 0),
            (7, 0, "not positive"),
            (7, -1, "not positive"),
            (MAX, 3 << 61, "overflows"),
        ],
    ),
    "unreachable": Case(
        "%n: index",
        "index",
        """%bad = arith.cmpi eq, %n, %c0 : index
        cf.cond_br %bad, ^never, ^done
      ^never:
        ub.unreachable
      ^done:
        %r = arith.addi %n, %c1 : index""",
        [(1, 2), (0, "'ub.unreachable' is reached")],
    ),
    "freed": Case(
        "%early: i1, %late: i1",
        "i32",
        """%m = memref.alloc(%c1) : !m
        memref.store %zero, %m[%c0] : !m
        scf.if %early { memref.dealloc %m : !m }
        %r = memref.load %m[%c0] : !m
        scf.if %late { memref.dealloc %m : !m }
        memref.dealloc %m : !m""",
        [
            (False, False, 0),
            (True, False, "'memref.load' is given a buffer that has been freed"),
            (False, True, "'memref.dealloc' is given a buffer that has been freed"),
        ],
    ),
    "foreign": Case(
        "%x: !m, %frees: i1, %writes: i1",
        "i32",
        """%table = memref.get_global @table : memref<1xi32>
        scf.if %frees { memref.dealloc %x : !m }
        scf.if %writes { memref.store %zero, %table[%c0] : memref<1xi32> }
        %r = memref.load %table[%c0] : memref<1xi32>""",
        [
            (count(1), False, False, 7),
            (count(1), True, False, "'memref.dealloc' frees a buffer"),
            (count(1), False, True, "'memref.store' writes to a constant"),
        ],
    ),
    "masked_load": Case(
        "%x: !m, %at: index, %mask: vector<4xi1>",
        "!v",
        """%none = arith.constant dense<-1> : !v
        %r = vector.maskedload %x[%at], %mask, %none : !m, vector<4xi1>, !v into !v""",
        [
            (count(2), -1, np.bool_([0, 1, 1, 0]), [-1, 0, 1, -1]),
            (count(2), -1, np.bool_([0, 1, 1, 1]), "'vector.maskedload' is out of range"),
        ],
    ),
    "transfer": Case(
        "%x: !t2, %row: index, %n: index",
        "!v",
        """%mask = vector.create_mask %n : vector<4xi1>
        %r = vector.transfer_read %x[%row, %c1], %zero, %mask {in_bounds = [true]} : !t2, !v""",
        [
            (count(2, 3), 1, 2, [4, 5, 0, 0]),
            (count(2, 3), 9, 0, [0, 0, 0, 0]),
            (count(2, 3), 1, 3, "out of range in dimension 1"),
            (count(2, 3), 2, 1, "out of range in dimension 0"),
        ],
    ),
    "vector_gather": Case(
        "%x: !m, %at: !v",
        "!v",
        """%mask = arith.constant dense<[true, true, true, false]> : vector<4xi1>
        %r = vector.gather %x[%c1][%at], %mask, %at : !m, !v, vector<4xi1>, !v into !v""",
        [
            (count(4), ints(-1, 2, 0, 99), [0, 3, 1, 99]),
            (count(4), ints(-2, 2, 0, 0), "'vector.gather' reaches outside"),
        ],
    ),
    "gather_from_a_row_that_wraps": Case(
        "%x: memref<2x4xi32>, %row: index, %at: !v",
        "!v",
        """%mask = arith.constant dense<true> : vector<4xi1>
        %r = vector.gather %x[%row, %c0][%at], %mask, %at
            : memref<2x4xi32>, !v, vector<4xi1>, !v into !v""",
        [
            (count(2, 4), 1, ints(-1, 2, 0, 3), [3, 6, 4, 7]),
            (count(2, 4), 1 << 62, ints(0, 1, 2, 3), "out of range in dimension 0"),
        ],
    ),
    "lookup": Case(
        "%table: !t, %x: !t, %out: !t",
        "!t",
        mapped(
            ["%x"],
            "#id",
            """%at = arith.index_cast %xe : i32 to index
            %y = tensor.extract %table[%at] : !t""",
        ),
        [
            (ROW * 2, ROW[::-1].copy(), ROW, ROW[::-1] * 2),
            (count(0), count(0), count(0), []),
            (ROW[:36], ROW, ROW, "'tensor.extract' is out of range"),
            (ROW, ROW - 1, ROW, "'tensor.extract' is out of range"),
            (count(0), ROW * 0, ROW, "'tensor.extract' is out of range"),
        ],
    ),
    # The lanes past the end load zeros, which this makes negative indices and zero divisors.
    "shifted_lookup": Case(
        "%table: !t, %x: !t, %out: !t",
        "!t",
        mapped(
            ["%x"],
            "#id",
            """%one = arith.constant 1 : i32
            %less = arith.subi %xe, %one : i32
            %at = arith.index_cast %less : i32 to index
            %found = tensor.extract %table[%at] : !t
            %y = arith.divsi %found, %xe : i32""",
        ),
        [(ROW * 50, ROW + 1, ROW, ROW * 50 // (ROW + 1))],
    ),
    "gather_op": Case(
        "%x: tensor<4xi32>, %at: tensor<2x1xi32>",
        "tensor<2xi32>",
        """%r = tensor.gather %x[%at] gather_dims([0])
            : (tensor<4xi32>, tensor<2x1xi32>) -> tensor<2xi32>""",
        [
            (count(4), ints([3], [0]), [3, 0]),
            (count(4), ints([3], [4]), "'tensor.gather' is out of range"),
        ],
    ),
    "remainder_map": indexed(
        "i mod 8", [(count(3), count(3), count(3)), (count(7), count(9), MISMATCH)]
    ),
    "shifted_remainder_map": indexed(
        "(i * 2 + 1) mod 8",
        [(count(4), count(2), [1, 3]), (count(7), count(5), MISMATCH), (count(0), count(0), [])],
    ),
    "quotient_map": indexed(
        "(5 - i) floordiv 2",
        [
            (count(3), count(6), [2, 2, 1, 1, 0, 0]),
            (count(3), count(7), MISMATCH),
            (count(2), count(1), MISMATCH),
        ],
    ),
    "quotient_of_a_given_size": Case(
        "%x: !t, %n: index",
        "!t",
        "%out = tensor.empty(%n) : !t\n"
        + mapped(["%x"], "affine_map<(i) -> (i floordiv 2)>", "%y = arith.addi %xe, %zero : i32"),
        [(count(2), 4, [0, 0, 1, 1]), (count(2), 5, MISMATCH)],
    ),
    "divsi": division(
        "arith.divsi",
        [
            (ROW, ROW * 0 + 3, ROW // 3),
            (ROW, LONG_ZERO, "'arith.divsi' divides by zero"),
            (ints(MIN32), ints(-1), "'arith.divsi' overflows"),
        ],
    ),
    "remsi": division(
        "arith.remsi",
        [(ints(MIN32, -7), ints(-1, 4), [0, -3]), (ROW, LONG_ZERO, "divides by zero")],
    ),
    "ceildivui": division(
        "arith.ceildivui", [(ints(7), ints(2), [4]), (ints(7), ints(0), "divides by zero")]
    ),
    "ipowi": division(
        "math.ipowi", [(ints(0, 2), ints(0, 3), [1, 8]), (ints(0), ints(-1), "divides by zero")]
    ),
    "named_division": Case(
        "%x: !t, %y: !t",
        "!t",
        "%r = linalg.div ins(%x, %y : !t, !t) outs(%x : !t) -> !t",
        [(ints(-7), ints(2), [-3]), (ROW, LONG_ZERO, "divides by zero")],
    ),
    "vector_division": Case(
        "%x: !v, %y: !v",
        "!v",
        "%r = arith.floordivsi %x, %y : !v",
        [
            (ints(-7, 7, MIN32, 0), ints(2, -1, 1, 5), [-4, -7, MIN32, 0]),
            (ints(1, 1, 1, 1), ints(1, 1, 1, 0), "divides by zero"),
            (ints(1, MIN32, 1, 1), ints(1, -1, 1, 1), "overflows"),
        ],
    ),
    "index_division": Case(
        "%x: index, %y: index",
        "index",
        "%r = index.ceildivs %x, %y",
        [(7, 2, 4), (MAX, -1, -MAX), (7, 0, "'index.ceildivs' divides by"), (MIN, -1, "overflows")],
    ),
}
