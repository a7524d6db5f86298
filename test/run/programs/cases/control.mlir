// case: swapping-loop
// given: a, b, n = floats(5), floats(5), np.int64(3)
// expect: a + 2 * b, 2 * a + 3 * b
!t = tensor<?xf32>
func.func @f(%a: !t, %b: !t, %n: index) -> (!t, !t) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%x = %a, %y = %b) -> (!t, !t) {
    %sum = linalg.add ins(%x, %y : !t, !t) outs(%x : !t) -> !t
    scf.yield %y, %sum : !t, !t
  }
  return %r#0, %r#1 : !t, !t
}

// case: growing-while
// given: a = ints(3)
// expect: np.tile(a, 8)
!t = tensor<?xi32>
func.func @f(%a: !t) -> !t {
  %c0 = arith.constant 0 : index
  %limit = arith.constant 20 : index
  %r = scf.while (%x = %a) : (!t) -> !t {
    %n = tensor.dim %x, %c0 : !t
    %short = arith.cmpi ult, %n, %limit : index
    scf.condition(%short) %x : !t
  } do {
  ^bb0(%x: !t):
    %twice = tensor.concat dim(0) %x, %x : (!t, !t) -> !t
    scf.yield %twice : !t
  }
  return %r : !t
}

// case: branches-on-tensors
// given: a, n = ints(4), np.int32(5)
// expect: a * 32
!t = tensor<4xi32>
func.func @f(%a: !t, %n: i32) -> !t {
  %one = arith.constant 1 : i32
  cf.br ^head(%a, %n : !t, i32)
^head(%x: !t, %left: i32):
  cf.switch %left : i32, [default: ^body, 0: ^done, -1: ^other]
^body:
  %twice = linalg.add ins(%x, %x : !t, !t) outs(%x : !t) -> !t
  %less = arith.subi %left, %one : i32
  cf.br ^head(%twice, %less : !t, i32)
^done:
  return %x : !t
^other:
  return %a : !t
}

// case: switch-and-regions
// given: a, i = ints(4), np.int64(2)
// expect: a + a, a
!t = tensor<4xi32>
func.func @f(%a: !t, %i: index) -> (!t, !t) {
  %r = scf.index_switch %i -> !t
  case 2 {
    %s = scf.execute_region -> !t {
      %c0 = arith.constant 0 : index
      %zero = arith.cmpi eq, %i, %c0 : index
      cf.cond_br %zero, ^same, ^double
    ^same:
      scf.yield %a : !t
    ^double:
      %sum = linalg.add ins(%a, %a : !t, !t) outs(%a : !t) -> !t
      scf.yield %sum : !t
    }
    scf.yield %s : !t
  }
  default {
    scf.yield %a : !t
  }
  return %r, %a : !t, !t
}

// case: recursion-on-tensors
// given: a, n = ints(6), np.int32(3)
// expect: a * 8, a
!t = tensor<?xi32>
func.func private @double(%a: !t, %n: i32) -> !t {
  %zero = arith.constant 0 : i32
  %done = arith.cmpi eq, %n, %zero : i32
  %r = scf.if %done -> !t {
    scf.yield %a : !t
  } else {
    %one = arith.constant 1 : i32
    %less = arith.subi %n, %one : i32
    %sum = linalg.add ins(%a, %a : !t, !t) outs(%a : !t) -> !t
    %rest = func.call @double(%sum, %less) : (!t, i32) -> !t
    scf.yield %rest : !t
  }
  return %r : !t
}
func.func @f(%a: !t, %n: i32) -> (!t, !t) {
  %r = call @double(%a, %n) : (!t, i32) -> !t
  return %r, %a : !t, !t
}

// case: indirect-calls
// given: c, x = np.False_, np.float32(3)
// expect: 9
func.func private @same(%x: f32) -> f32 { return %x : f32 }
func.func private @square(%x: f32) -> f32 {
  %number = arith.cmpf ord, %x, %x : f32
  cf.assert %number, "not a number"
  %r = arith.mulf %x, %x : f32
  return %r : f32
}
func.func @f(%c: i1, %x: f32) -> f32 {
  %a = constant @same : (f32) -> f32
  %b = constant @square : (f32) -> f32
  %callee = arith.select %c, %a, %b : (f32) -> f32
  %r = call_indirect %callee(%x) : (f32) -> f32
  return %r : f32
}

// case: indirect-calls-on-tensors
// given: c, a = np.False_, ints(4)
// expect: a + a, a
!t = tensor<4xi32>
func.func private @same(%x: !t) -> !t { return %x : !t }
func.func private @twice(%x: !t) -> !t {
  %r = linalg.add ins(%x, %x : !t, !t) outs(%x : !t) -> !t
  return %r : !t
}
func.func @f(%c: i1, %x: !t) -> (!t, !t) {
  %a = constant @same : (!t) -> !t
  %b = constant @twice : (!t) -> !t
  %callee = arith.select %c, %a, %b : (!t) -> !t
  %r = call_indirect %callee(%x) : (!t) -> !t
  return %r, %x : !t, !t
}

// case: forall
// given: a = floats(6, 40)
// expect: a * a
func.func @f(%a: tensor<6x40xf32>) -> tensor<6x40xf32> {
  %e = tensor.empty() : tensor<6x40xf32>
  %r = scf.forall (%i, %j) = (0, 0) to (6, 40) step (1, 8) shared_outs(%o = %e) -> tensor<6x40xf32> {
    %s = tensor.extract_slice %a[%i, %j][1, 8][1, 1] : tensor<6x40xf32> to tensor<8xf32>
    %p = arith.mulf %s, %s : tensor<8xf32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %p into %o[%i, %j][1, 8][1, 1] : tensor<8xf32> into tensor<6x40xf32>
    }
  }
  return %r : tensor<6x40xf32>
}

// case: parallel-reductions
// given: a = ints(70, 900)
// expect: a[1:, ::2].sum() + 5, a.sum(), a
func.func @f(%a: memref<70x900xi32>) -> (i32, i32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %rows = arith.constant 70 : index
  %columns = arith.constant 900 : index
  %five = arith.constant 5 : i32
  %sum = scf.parallel (%i, %j) = (%c1, %c0) to (%rows, %columns) step (%c1, %c2) init(%five) -> i32 {
    %x = memref.load %a[%i, %j] : memref<70x900xi32>
    scf.reduce(%x : i32) {
    ^bb0(%l: i32, %r: i32):
      %s = arith.addi %l, %r : i32
      scf.reduce.return %s : i32
    }
  }
  %all = affine.parallel (%i, %j) = (0, 0) to (70, 900) reduce("addi") -> i32 {
    %x = affine.load %a[%i, %j] : memref<70x900xi32>
    affine.yield %x : i32
  }
  return %sum, %all : i32, i32
}

// case: affine
// given: a, n = floats(12), np.int64(23)
// expect: a[3:9:2].sum(), 1, 2, 3, 23, a[4:8]
func.func @f(%t: tensor<12xf32>, %n: index) -> (f32, index, index, index, index, vector<4xf32>) {
  %a = bufferization.to_buffer %t read_only : tensor<12xf32> to memref<12xf32>
  %zero = arith.constant 0.0 : f32
  %sum = affine.for %i = 1 to min affine_map<()[n] -> (n, 9)>()[%n] step 2 iter_args(%s = %zero) -> f32 {
    %next = affine.if affine_set<(i) : (i - 2 >= 0)>(%i) -> f32 {
      %x = affine.load %a[%i] : memref<12xf32>
      affine.prefetch %a[%i], read, locality<3>, data : memref<12xf32>
      %more = arith.addf %s, %x : f32
      affine.yield %more : f32
    } else {
      affine.yield %s : f32
    }
    affine.yield %next : f32
  }
  %d:3 = affine.delinearize_index %n into (3, 4) : index, index, index
  %l = affine.linearize_index [%d#0, %d#1, %d#2] by (3, 4) : index
  %v = affine.vector_load %a[symbol(%n) floordiv 5] : memref<12xf32>, vector<4xf32>
  return %sum, %d#0, %d#1, %d#2, %l, %v : f32, index, index, index, index, vector<4xf32>
}

// case: unsigned-loop
// given: n = np.uint8(200)
// expect: sum(range(100, 200, 3))
func.func @f(%n: i8) -> i32 {
  %from = arith.constant 100 : i8
  %step = arith.constant 3 : i8
  %zero = arith.constant 0 : i32
  %r = scf.for unsigned %i = %from to %n step %step iter_args(%s = %zero) -> i32 : i8 {
    %x = arith.extui %i : i8 to i32
    %t = arith.addi %s, %x : i32
    scf.yield %t : i32
  }
  return %r : i32
}

// case: unreachable
// given: c, a = np.True_, ints(3)
// expect: a + a
func.func @f(%c: i1, %a: tensor<3xi32>) -> tensor<3xi32> {
  cf.cond_br %c, ^fine, ^never
^fine:
  %r = arith.addi %a, %a : tensor<3xi32>
  return %r : tensor<3xi32>
^never:
  ub.unreachable
}

// case: unreachable-in-callees
// given: k, t = np.bool_(True), ints(5)
// expect: 2 * t, t[1]
func.func private @give_up(%holds: i1) -> tensor<5xi32> {
  cf.assert %holds, "gave up"
  ub.unreachable
}
func.func private @copy(%holds: i1, %t: tensor<5xi32>) -> memref<5xi32> attributes {no_inline} {
  cf.cond_br %holds, ^make, ^never
^make:
  %m = memref.alloc() : memref<5xi32>
  bufferization.materialize_in_destination %t in writable %m : (tensor<5xi32>, memref<5xi32>) -> ()
  return %m : memref<5xi32>
^never:
  ub.unreachable
}
func.func @f(%k: i1, %t: tensor<5xi32>) -> (tensor<5xi32>, i32) {
  %r = scf.if %k -> tensor<5xi32> {
    %twice = arith.addi %t, %t : tensor<5xi32>
    scf.yield %twice : tensor<5xi32>
  } else {
    %none = func.call @give_up(%k) : (i1) -> tensor<5xi32>
    scf.yield %none : tensor<5xi32>
  }
  %m = func.call @copy(%k, %t) : (i1, tensor<5xi32>) -> memref<5xi32>
  %x = affine.load %m[1] : memref<5xi32>
  memref.dealloc %m : memref<5xi32>
  return %r, %x : tensor<5xi32>, i32
}

// case: switch-on-64-bits
// given: a = np.int64([3, 2**32 + 3, 2**33 + 3, -1, 2**32 - 1])
// expect: [1, 2, 0, 3, 0]
func.func @f(%a: tensor<5xi64>) -> tensor<5xi64> {
  %0 = linalg.map ins(%a : tensor<5xi64>) outs(%a : tensor<5xi64>) (%x: i64, %old: i64) {
    %none = arith.constant 0 : i64
    %one = arith.constant 1 : i64
    %two = arith.constant 2 : i64
    %three = arith.constant 3 : i64
    %flag = arith.index_castui %x : i64 to index
    %which = scf.index_switch %flag -> i64
    case 3 { scf.yield %one : i64 }
    case 4294967299 { scf.yield %two : i64 }
    case -1 { scf.yield %three : i64 }
    default { scf.yield %none : i64 }
    linalg.yield %which : i64
  }
  return %0 : tensor<5xi64>
}

// case: branches-in-regions
// given: a, n = ints(4), np.int32(3)
// expect: a + a, 192, 9
!t = tensor<4xi32>
func.func private @choose(%n: i32) -> i32 {
  %0 = scf.execute_region -> i32 {
    %odd = arith.trunci %n : i32 to i1
    cf.cond_br %odd, ^square, ^keep
  ^square:
    %square = arith.muli %n, %n : i32
    scf.yield %square : i32
  ^keep:
    scf.yield %n : i32
  }
  return %0 : i32
}
func.func private @double(%a: !t, %n: i32) -> (!t, i32) attributes {no_inline} {
  %limit = arith.constant 100 : i32
  %0 = scf.execute_region -> i32 {
    cf.br ^loop(%n : i32)
  ^loop(%i: i32):
    %next = arith.addi %i, %i : i32
    %more = arith.cmpi slt, %next, %limit : i32
    cf.cond_br %more, ^loop(%next : i32), ^done
  ^done:
    scf.yield %next : i32
  }
  %1 = arith.addi %a, %a : !t
  return %1, %0 : !t, i32
^dead:
  return %a, %n : !t, i32
}
func.func @f(%a: !t, %n: i32) -> (!t, i32, i32) {
  %0:2 = call @double(%a, %n) : (!t, i32) -> (!t, i32)
  %1 = call @choose(%n) : (i32) -> i32
  return %0#0, %0#1, %1 : !t, i32, i32
}

// case: update-of-what-a-switch-yields
// given: a, i = ints(4), np.int64(1)
// expect: [a[0], 7, a[2], a[3]], [2 * a[0], 7, 2 * a[2], 2 * a[3]], a, 2 * a
!t = tensor<4xi32>
func.func @f(%a: !t, %i: index) -> (!t, !t, !t, !t) {
  %seven = arith.constant 7 : i32
  %twice = arith.addi %a, %a : !t
  %x, %y = scf.index_switch %i -> !t, !t
  case 1 {
    scf.yield %a, %twice : !t, !t
  }
  default {
    scf.yield %twice, %a : !t, !t
  }
  %0 = tensor.insert %seven into %x[%i] : !t
  %1 = tensor.insert %seven into %y[%i] : !t
  return %0, %1, %a, %twice : !t, !t, !t, !t
}

// case: while-starts-over
// given: a, b, n = ints(4), ints(4), np.int64(2)
// expect: [a[0], a[1], 7, a[3]], a
!t = tensor<4xi32>
func.func @f(%a: !t, %b: !t, %n: index) -> (!t, !t) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %seven = arith.constant 7 : i32
  %0:2 = scf.while (%x = %b, %i = %c0) : (!t, index) -> (!t, index) {
    %y = tensor.insert %seven into %x[%i] : !t
    %more = arith.cmpi slt, %i, %n : index
    scf.condition(%more) %y, %i : !t, index
  } do {
  ^bb0(%y: !t, %i: index):
    %next = arith.addi %i, %c1 : index
    scf.yield %a, %next : !t, index
  }
  return %0#0, %a : !t, !t
}

// case: for-starts-over
// given: a, b, n = ints(4), ints(4), np.int64(3)
// expect: [2 * b[0], 2 * b[1], 7, 2 * b[3]], 2 * b
!t = tensor<4xi32>
func.func private @same(%x: !t) -> !t attributes {no_inline} {
  return %x : !t
}
func.func @f(%a: !t, %b: !t, %n: index) -> (!t, !t) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %seven = arith.constant 7 : i32
  %twice = arith.addi %b, %b : !t
  %start = call @same(%twice) : (!t) -> !t
  %0:2 = scf.for %i = %c0 to %n step %c1 iter_args(%x = %twice, %last = %a) -> (!t, !t) {
    %y = tensor.insert %seven into %x[%i] : !t
    scf.yield %start, %y : !t, !t
  }
  return %0#1, %start : !t, !t
}

// case: recursion-shifts-its-arguments
// given: x, m, n = np.float32(5), np.int64(1), np.int64(2)
// expect: x
func.func private @a2(%a3: f32, %a4: f32, %a5: f32, %a6: index, %a12: f32) -> (f32) attributes {no_inline} {
    %a7 = arith.constant 0 : index
    %a8 = arith.constant 1 : index
    %a9 = arith.cmpi sgt, %a6, %a7 : index
    %a10 = scf.if %a9 -> (f32) {
      %a11 = arith.subi %a6, %a8 : index
      %a13 = func.call @a2(%a5, %a4, %a12, %a11, %a12) : (f32, f32, f32, index, f32) -> (f32)
      scf.yield %a13 : f32
    } else {
      scf.yield %a3 : f32
    }
    func.return %a10 : f32
}
func.func @f(%a12: f32, %index_1: index, %index_2: index) -> (f32) {
  %a1 = arith.constant 1.00000001490116119e-01 : f32
  %a14 = func.call @a2(%a1, %a1, %a1, %index_1, %a12) : (f32, f32, f32, index, f32) -> (f32)
  %a15 = func.call @a2(%a1, %a14, %a14, %index_2, %a12) : (f32, f32, f32, index, f32) -> (f32)
  func.return %a15 : f32
}

// case: branches-before-a-result-of-dynamic-size
// given: a, c = ints(4), np.True_
// expect: a[:2], a
func.func @f(%a: memref<?xi32>, %c: i1) -> memref<?xi32> {
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  cf.cond_br %c, ^cut(%c2 : index), ^longer
^longer:
  cf.br ^cut(%c3 : index)
^cut(%n: index):
  %head = memref.subview %a[0][%n][1] : memref<?xi32> to memref<?xi32, strided<[1]>>
  %r = memref.alloc(%n) : memref<?xi32>
  memref.copy %head, %r : memref<?xi32, strided<[1]>> to memref<?xi32>
  return %r : memref<?xi32>
}
