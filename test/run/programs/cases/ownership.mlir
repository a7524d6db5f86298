// case: either-tensor-or-argument
// given: a, c = ints(3000), np.False_
// expect: a + a, 3 * a
!t = tensor<?xi32>
func.func @f(%a: !t, %c: i1) -> (!t, !t) {
  %twice = arith.addi %a, %a : !t
  %r = scf.if %c -> !t {
    scf.yield %a : !t
  } else {
    scf.yield %twice : !t
  }
  %sum = linalg.add ins(%r, %a : !t, !t) outs(%r : !t) -> !t
  return %twice, %sum : !t, !t
}

// case: buffer-of-a-tensor-is-returned
// given: a = ints(3000)
// expect: 3 * a
!t = tensor<?xi32>
func.func private @twice(%a: !t) -> memref<?xi32> attributes {no_inline} {
  %r = arith.addi %a, %a : !t
  %m = bufferization.to_buffer %r : !t to memref<?xi32>
  return %m : memref<?xi32>
}
func.func @f(%a: !t) -> !t {
  %m = call @twice(%a) : (!t) -> memref<?xi32>
  %t = bufferization.to_tensor %m restrict : memref<?xi32> to !t
  %r = arith.addi %t, %a : !t
  return %r : !t
}

// case: callee-returns-a-view
// given: a = ints(3000)
// expect: 2 * a[1:2001], a[1:2001], np.full(2000, 5)
!t = tensor<3000xi32>
!s = tensor<2000xi32>
func.func private @slices(%a: !t) -> (!s, !s, !s) attributes {no_inline} {
  %twice = arith.addi %a, %a : !t
  %0 = tensor.extract_slice %twice[1][2000][1] : !t to !s
  %1 = tensor.extract_slice %a[1][2000][1] : !t to !s
  %2 = arith.constant dense<5> : !s
  return %0, %1, %2 : !s, !s, !s
}
func.func @f(%a: !t) -> (!s, !s, !s) {
  %r:3 = call @slices(%a) : (!t) -> (!s, !s, !s)
  return %r#0, %r#1, %r#2 : !s, !s, !s
}

// case: callee-updates-what-it-gets-twice
// given: a = ints(6)
// expect: a + a[::-1], a
!t = tensor<6xi32>
func.func private @mirror(%a: !t, %b: !t) -> !t attributes {no_inline} {
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (5 - i)>, affine_map<(i) -> (i)>],
                       iterator_types = ["parallel"]} ins(%a : !t) outs(%b : !t) {
  ^bb0(%x: i32, %y: i32):
    %s = arith.addi %x, %y : i32
    linalg.yield %s : i32
  } -> !t
  return %r : !t
}
func.func @f(%a: !t) -> (!t, !t) {
  %copy = bufferization.alloc_tensor() copy(%a) : !t
  %r = call @mirror(%copy, %copy) : (!t, !t) -> !t
  return %r, %a : !t, !t
}

// case: unranked-through-calls
// given: a = ints(40, 50)
// expect: 2 * a
func.func private @twice(%a: tensor<*xi32>) -> tensor<*xi32> attributes {no_inline} {
  %m = tensor.cast %a : tensor<*xi32> to tensor<?x?xi32>
  %r = arith.addi %m, %m : tensor<?x?xi32>
  %u = tensor.cast %r : tensor<?x?xi32> to tensor<*xi32>
  return %u : tensor<*xi32>
}
func.func @f(%a: tensor<?x?xi32>) -> tensor<?x?xi32> {
  %u = tensor.cast %a : tensor<?x?xi32> to tensor<*xi32>
  %r = call @twice(%u) : (tensor<*xi32>) -> tensor<*xi32>
  %m = tensor.cast %r : tensor<*xi32> to tensor<?x?xi32>
  return %m : tensor<?x?xi32>
}

// case: data-dependent-shape
// given: a = ints(3000)
// expect: a[a > 0]
!t = tensor<?xi32>
func.func @f(%a: !t) -> !t {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i32
  %n = tensor.dim %a, %c0 : !t
  %kept, %count = scf.for %i = %c0 to %n step %c1 iter_args(%t = %a, %k = %c0) -> (!t, index) {
    %x = tensor.extract %a[%i] : !t
    %keep = arith.cmpi sgt, %x, %zero : i32
    %next:2 = scf.if %keep -> (!t, index) {
      %u = tensor.insert %x into %t[%k] : !t
      %more = arith.addi %k, %c1 : index
      scf.yield %u, %more : !t, index
    } else {
      scf.yield %t, %k : !t, index
    }
    scf.yield %next#0, %next#1 : !t, index
  }
  %r = tensor.extract_slice %kept[0][%count][1] : !t to !t
  return %r : !t
}

// case: slices-carried-by-a-loop
// given: a = ints(2048)
// expect: a.sum(keepdims=True)
!t = tensor<?xi32>
func.func @f(%a: !t) -> !t {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %levels = arith.constant 11 : index
  %r = scf.for %i = %c0 to %levels step %c1 iter_args(%t = %a) -> !t {
    %n = tensor.dim %t, %c0 : !t
    %half = arith.shrui %n, %c1 : index
    %even = tensor.extract_slice %t[0][%half][2] : !t to !t
    %odd = tensor.extract_slice %t[1][%half][2] : !t to !t
    %sum = linalg.add ins(%even, %odd : !t, !t) outs(%odd : !t) -> !t
    scf.yield %sum : !t
  }
  return %r : !t
}

// case: buffers-carried-by-branches
// given: n = np.int32(4)
// expect: 10
!m = memref<i32>
func.func @f(%n: i32) -> i32 {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %first = memref.alloc() : !m
  memref.store %zero, %first[] : !m
  cf.br ^loop(%first, %n : !m, i32)
^loop(%old: !m, %i: i32):
  %new = memref.alloc() : !m
  %x = memref.load %old[] : !m
  %sum = arith.addi %x, %i : i32
  memref.store %sum, %new[] : !m
  memref.dealloc %old : !m
  %less = arith.subi %i, %one : i32
  %more = arith.cmpi sgt, %less, %zero : i32
  cf.cond_br %more, ^loop(%new, %less : !m, i32), ^done
^done:
  %r = memref.load %new[] : !m
  memref.dealloc %new : !m
  return %r : i32
}

// case: write-through-the-buffer-of-an-argument
// given: a = ints(5)
// expect: np.full(5, 9), a
func.func @f(%a: tensor<5xi32>) -> (memref<5xi32>, tensor<5xi32>) {
  %nine = arith.constant 9 : i32
  %m = bufferization.to_buffer %a : tensor<5xi32> to memref<5xi32>
  linalg.fill ins(%nine : i32) outs(%m : memref<5xi32>)
  return %m, %a : memref<5xi32>, tensor<5xi32>
}

// case: tensors-in-an-affine-loop
// given: a = ints(4, 6)
// expect: a.sum(0)
!row = tensor<6xi32>
func.func @f(%a: tensor<4x6xi32>) -> !row {
  %zeros = arith.constant dense<0> : !row
  %r = affine.for %i = 0 to 4 iter_args(%s = %zeros) -> !row {
    %row = tensor.extract_slice %a[%i, 0][1, 6][1, 1] : tensor<4x6xi32> to !row
    %t = arith.addi %s, %row : !row
    affine.yield %t : !row
  }
  return %r : !row
}

// case: calls-and-tensors-inside-a-linalg-body
// given: a, b = ints(7), ints(5)
// expect: a * b.sum()
func.func private @total(%b: tensor<5xi32>, %x: i32) -> i32 {
  %zero = arith.constant dense<0> : tensor<i32>
  %scale = tensor.splat %x : tensor<5xi32>
  %sum = linalg.dot ins(%b, %scale : tensor<5xi32>, tensor<5xi32>) outs(%zero : tensor<i32>) -> tensor<i32>
  %r = tensor.extract %sum[] : tensor<i32>
  return %r : i32
}
func.func @f(%a: tensor<7xi32>, %b: tensor<5xi32>) -> tensor<7xi32> {
  %r = linalg.map ins(%a : tensor<7xi32>) outs(%a : tensor<7xi32>) (%x: i32, %unused: i32) {
    %y = func.call @total(%b, %x) : (tensor<5xi32>, i32) -> i32
    linalg.yield %y : i32
  }
  return %r : tensor<7xi32>
}

// case: tensors-reduced-in-parallel
// given: a = ints(40, 6)
// expect: a.sum(0)
!row = tensor<6xi32>
func.func @f(%a: tensor<40x6xi32>) -> !row {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 40 : index
  %zeros = arith.constant dense<0> : !row
  %r = scf.parallel (%i) = (%c0) to (%n) step (%c1) init(%zeros) -> !row {
    %row = tensor.extract_slice %a[%i, 0][1, 6][1, 1] : tensor<40x6xi32> to !row
    scf.reduce(%row : !row) {
    ^bb0(%l: !row, %m: !row):
      %s = arith.addi %l, %m : !row
      scf.reduce.return %s : !row
    }
  }
  return %r : !row
}

// case: strided-buffer-of-a-tensor
// given: a, b = ints(9), ints(9)
// expect: 2 * a
func.func @f(%a: tensor<9xi32>, %b: memref<9xi32>) {
  %m = bufferization.to_buffer %a read_only : tensor<9xi32> to memref<9xi32, strided<[?], offset: ?>>
  linalg.add ins(%m, %m : memref<9xi32, strided<[?], offset: ?>>, memref<9xi32, strided<[?], offset: ?>>)
      outs(%b : memref<9xi32>)
  return
}

// case: updates-in-parallel-bodies
// given: a, n, m = ints(4), np.int64(3), ints(3)
// expect: [2 * a[1], 0, 2 * a[1], 2 * a[1]], [a[1] ** 2, 0, a[1] ** 2]
!t = tensor<4xi32>
func.func @f(%a: !t, %n: index, %m: memref<3xi32>) -> !t {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i32
  %squares = arith.muli %a, %a : !t
  scf.parallel (%i) = (%c0) to (%n) step (%c1) {
    %view = tensor.extract_slice %squares[0][%n][1] : !t to tensor<?xi32>
    %holed = tensor.insert %zero into %view[%i] : tensor<?xi32>
    %x = tensor.extract %holed[%c1] : tensor<?xi32>
    memref.store %x, %m[%i] : memref<3xi32>
  }
  %doubles = arith.addi %a, %a : !t
  %0 = tensor.generate {
  ^bb0(%i: index):
    %holed = tensor.insert %zero into %doubles[%i] : !t
    %x = tensor.extract %holed[%c1] : !t
    tensor.yield %x : i32
  } : !t
  return %0 : !t
}

// case: constant-passed-beside-tensors
// given: a, c = ints(4), np.True_
// expect: 6 * a
!t = tensor<4xi32>
func.func private @g(%x: !t, %flag: i1) -> (!t, !t) attributes {no_inline} {
  %twice = arith.addi %x, %x : !t
  return %x, %twice : !t, !t
}
func.func @f(%a: !t, %c: i1) -> !t {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %more = scf.for %i = %c0 to %c2 step %c1 iter_args(%x = %a) -> !t {
    %y = arith.addi %x, %a : !t
    scf.yield %y : !t
  }
  %0 = scf.if %c -> !t {
    %both:2 = func.call @g(%more, %c) : (!t, i1) -> (!t, !t)
    scf.yield %both#1 : !t
  } else {
    scf.yield %more : !t
  }
  return %0 : !t
}

// case: one-tensor-given-twice
// given: a, i = ints(4), np.int64(1)
// expect: [2 * a[0], 7, 2 * a[2], 2 * a[3]], 2 * a, np.where(np.arange(4) == 1, 7, a * a), a * a
!t = tensor<4xi32>
func.func private @g(%x: !t) -> (!t, !t) attributes {no_inline} {
  %twice = arith.addi %x, %x : !t
  return %twice, %twice : !t, !t
}
func.func @f(%a: !t, %i: index) -> (!t, !t, !t, !t) {
  %seven = arith.constant 7 : i32
  %x:2 = call @g(%a) : (!t) -> (!t, !t)
  %y:2 = scf.index_switch %i -> !t, !t
  case 1 {
    %square = arith.muli %a, %a : !t
    scf.yield %square, %square : !t, !t
  }
  default {
    scf.yield %a, %x#1 : !t, !t
  }
  %0 = tensor.insert %seven into %x#0[%i] : !t
  %1 = tensor.insert %seven into %y#0[%i] : !t
  return %0, %x#1, %1, %y#1 : !t, !t, !t, !t
}

// case: loop-that-yields-a-constant
// given: a, n, k = ints(4), np.int64(2), np.bool_(False)
// expect: [1, 2, a[0], 4], [1, 2, 3, 4]
!t = tensor<4xi32>
func.func @f(%a: !t, %n: index, %k: i1) -> (!t, !t) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %x = tensor.extract %a[%c0] : !t
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%t = %a) -> !t {
    %table = arith.constant dense<[1, 2, 3, 4]> : !t
    %next = scf.if %k -> !t {
      %twice = arith.addi %t, %t : !t
      scf.yield %twice : !t
    } else {
      scf.yield %table : !t
    }
    scf.yield %next : !t
  }
  %changed = tensor.insert %x into %last[%n] : !t
  %same = arith.constant dense<[1, 2, 3, 4]> : !t
  return %changed, %same : !t, !t
}

// case: rows-swapped-in-a-loop
// given: a, n = ints(5, 7), np.int64(4)
// expect: np.roll(a, -1, 0)
!t = tensor<5x7xi32>
!row = tensor<7xi32>
func.func @f(%a: !t, %n: index) -> !t {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%t = %a) -> !t {
    %j = arith.subi %n, %i : index
    %k = arith.subi %n, %j : index
    %l = arith.addi %i, %c1 : index
    %x = tensor.extract_slice %t[%k, 0][1, 7][1, 1] : !t to !row
    %y = tensor.extract_slice %t[%l, 0][1, 7][1, 1] : !t to !row
    %u = tensor.insert_slice %x into %t[%l, 0][1, 7][1, 1] : !row into !t
    %v = tensor.insert_slice %y into %u[%k, 0][1, 7][1, 1] : !row into !t
    scf.yield %v : !t
  }
  return %r : !t
}

// case: three-states-rotate
// given: a, b, n = ints(3000), ints(3000), np.int64(4)
// expect: 2 * a + 3 * b, 3 * a + 5 * b
!t = tensor<?xi32>
func.func @f(%a: !t, %b: !t, %n: index) -> (!t, !t) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r:3 = scf.while (%x = %a, %y = %b, %i = %c0) : (!t, !t, index) -> (!t, !t, index) {
    %more = arith.cmpi slt, %i, %n : index
    scf.condition(%more) %y, %x, %i : !t, !t, index
  } do {
  ^bb0(%y: !t, %x: !t, %i: index):
    %z = arith.addi %x, %y : !t
    %next = arith.addi %i, %c1 : index
    scf.yield %y, %z, %next : !t, !t, index
  }
  return %r#1, %r#0 : !t, !t
}

// case: stencil-steps
// given: a, n = ints(40), np.int64(2)
// expect: (s := lambda x: np.r_[x[0], x[:-2] + x[2:], x[-1]])(s(a))
!t = tensor<?xi32>
func.func @f(%a: !t, %n: index) -> !t {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %size = tensor.dim %a, %c0 : !t
  %inner = arith.subi %size, %c2 : index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%t = %a) -> !t {
    %left = tensor.extract_slice %t[0][%inner][1] : !t to !t
    %right = tensor.extract_slice %t[2][%inner][1] : !t to !t
    %sum = arith.addi %left, %right : !t
    %next = tensor.insert_slice %sum into %t[1][%inner][1] : !t into !t
    scf.yield %next : !t
  }
  return %r : !t
}

// case: threads-read-the-parts-of-others
// given: a = ints(8, 5)
// expect: 2 * a + 2 * a[::-1]
!t = tensor<8x5xi32>
!row = tensor<5xi32>
func.func @f(%a: !t) -> !t {
  %twice = arith.addi %a, %a : !t
  %r = scf.forall (%i) in (8) shared_outs(%t = %twice) -> !t {
    %j = affine.apply affine_map<(i) -> (7 - i)>(%i)
    %own = tensor.extract_slice %t[%i, 0][1, 5][1, 1] : !t to !row
    %other = tensor.extract_slice %t[%j, 0][1, 5][1, 1] : !t to !row
    %sum = arith.addi %own, %other : !row
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %sum into %t[%i, 0][1, 5][1, 1] : !row into !t
    }
  }
  return %r : !t
}

// case: tensor-sees-the-stores-before-each-use
// given: x = np.int32(7)
// expect: 7, 14, [14, 14]
func.func @f(%x: i32) -> (i32, i32, tensor<2xi32>) {
  %c0 = arith.constant 0 : index
  %m = memref.alloc() : memref<2xi32>
  %t = bufferization.to_tensor %m : memref<2xi32> to tensor<2xi32>
  linalg.fill ins(%x : i32) outs(%m : memref<2xi32>)
  %first = tensor.extract %t[%c0] : tensor<2xi32>
  %y = arith.addi %x, %x : i32
  linalg.fill ins(%y : i32) outs(%m : memref<2xi32>)
  %second = tensor.extract %t[%c0] : tensor<2xi32>
  memref.dealloc %m : memref<2xi32>
  return %first, %second, %t : i32, i32, tensor<2xi32>
}

// case: shifted-slice-stored-over-its-buffer
// given: a = ints(6)
// expect: np.r_[a[0], a[:5]]
func.func @f(%a: memref<6xi32>) {
  %t = bufferization.to_tensor %a restrict writable : memref<6xi32> to tensor<6xi32>
  %head = tensor.extract_slice %t[0][5][1] : tensor<6xi32> to tensor<5xi32>
  %tail = tensor.extract_slice %t[1][5][1] : tensor<6xi32> to tensor<5xi32>
  %r = bufferization.materialize_in_destination %head in %tail
      : (tensor<5xi32>, tensor<5xi32>) -> tensor<5xi32>
  return
}

// case: large-splat-is-updated-and-read
// given: i = np.int64(1500)
// expect: np.where(np.arange(3000) == i, 9, 4), 4, [4, 4]
!t = tensor<3000xi32>
func.func @f(%i: index) -> (!t, i32, tensor<2xi32>) {
  %fours = arith.constant dense<4> : !t
  %nine = arith.constant 9 : i32
  %0 = tensor.insert %nine into %fours[%i] : !t
  %1 = tensor.extract %fours[%i] : !t
  %2 = tensor.extract_slice %fours[%i][2][1] : !t to tensor<2xi32>
  return %0, %1, %2 : !t, i32, tensor<2xi32>
}

// case: unranked-tensor-is-carried-and-copied
// given: a, n = ints(3, 4), np.int64(3)
// expect: 4 * a, 8 * a
!u = tensor<*xi32>
!t = tensor<3x4xi32>
func.func @f(%a: !t, %n: index) -> (!t, !t) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %u = tensor.cast %a : !t to !u
  %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%x = %u, %y = %u) -> (!u, !u) {
    %twice = arith.addi %y, %y : !u
    scf.yield %y, %twice : !u, !u
  }
  %0 = tensor.cast %r#0 : !u to !t
  %1 = tensor.cast %r#1 : !u to !t
  return %0, %1 : !t, !t
}

// case: returned-memref-is-new-or-an-argument
// given: a, c = ints(3000), np.False_
// expect: a, a, a
!m = memref<3000xi32>
func.func private @either(%a: !m, %c: i1) -> !m {
  %r = scf.if %c -> !m {
    scf.yield %a : !m
  } else {
    %copy = bufferization.clone %a : !m to !m
    scf.yield %copy : !m
  }
  return %r : !m
}
func.func @f(%a: !m, %c: i1) -> (!m, !m) {
  %yes = arith.constant true
  %0 = call @either(%a, %c) : (!m, i1) -> !m
  %1 = call @either(%0, %yes) : (!m, i1) -> !m
  return %0, %1 : !m, !m
}

// case: threads-swap-the-parts-of-two-tensors
// given: a, b = ints(4, 5), ints(4, 5)
// expect: b, a
!t = tensor<4x5xi32>
!row = tensor<5xi32>
func.func @f(%a: !t, %b: !t) -> (!t, !t) {
  %r:2 = scf.forall (%i) in (4) shared_outs(%t = %a, %u = %b) -> (!t, !t) {
    %x = tensor.extract_slice %t[%i, 0][1, 5][1, 1] : !t to !row
    %y = tensor.extract_slice %u[%i, 0][1, 5][1, 1] : !t to !row
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %y into %t[%i, 0][1, 5][1, 1] : !row into !t
      tensor.parallel_insert_slice %x into %u[%i, 0][1, 5][1, 1] : !row into !t
    }
  }
  return %r#0, %r#1 : !t, !t
}

// case: threads-insert-tensors-of-their-buffers
// given: a = ints(3)
// expect: a
func.func @f(%a: tensor<3xi32>) -> tensor<3xi32> {
  %empty = tensor.empty() : tensor<3xi32>
  %r = scf.forall (%i) in (3) shared_outs(%t = %empty) -> tensor<3xi32> {
    %m = memref.alloc() : memref<i32>
    %part = bufferization.to_tensor %m restrict : memref<i32> to tensor<i32>
    %x = tensor.extract %a[%i] : tensor<3xi32>
    memref.store %x, %m[] : memref<i32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %part into %t[%i][1][1] : tensor<i32> into tensor<3xi32>
    }
  }
  return %r : tensor<3xi32>
}

// case: grown-tensor-is-inserted
// given: a, x = floats(16), floats(2)
// expect: np.r_[a[0], x, x, x, a[7:]]
func.func @f(%a: tensor<16xf32>, %x: tensor<2xf32>) -> tensor<16xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %e = tensor.empty(%c0) : tensor<?xf32>
  %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%acc = %e) -> tensor<?xf32> {
    %n = tensor.concat dim(0) %acc, %x : (tensor<?xf32>, tensor<2xf32>) -> tensor<?xf32>
    scf.yield %n : tensor<?xf32>
  }
  %c6 = arith.constant 6 : index
  %o = tensor.insert_slice %r into %a[1][%c6][1] : tensor<?xf32> into tensor<16xf32>
  return %o : tensor<16xf32>
}

// case: view-of-a-slice-outlives-an-update
// given: a, x, y, k = floats(8), np.float32(5), np.float32(7), np.False_
// expect: np.r_[a[:3], x, a[4:]], y
func.func @f(%a: tensor<8xf32>, %x: f32, %y: f32, %k: i1) -> (tensor<8xf32>, f32) {
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %t = tensor.insert %y into %a[%c3] : tensor<8xf32>
  %s = tensor.extract_slice %t[2][4][1] : tensor<8xf32> to tensor<4xf32>
  %m = bufferization.to_buffer %s read_only : tensor<4xf32> to memref<4xf32, strided<[?], offset: ?>>
  %k0 = arith.index_castui %k : i1 to index
  %k3 = arith.addi %k0, %c3 : index
  %k1 = arith.addi %k0, %c1 : index
  %u = tensor.insert %x into %t[%k3] : tensor<8xf32>
  %v = memref.load %m[%k1] : memref<4xf32, strided<[?], offset: ?>>
  return %u, %v : tensor<8xf32>, f32
}

// case: callee-frees-the-buffer-of-a-tensor
// given: a = floats(8)
// expect: 2 * a[1]
func.func private @eat(%m: memref<8xf32>) -> f32 attributes {no_inline} {
  %c1 = arith.constant 1 : index
  %v = memref.load %m[%c1] : memref<8xf32>
  memref.dealloc %m : memref<8xf32>
  return %v : f32
}
func.func @f(%a: tensor<8xf32>) -> f32 {
  %e = tensor.empty() : tensor<8xf32>
  %t = linalg.add ins(%a, %a : tensor<8xf32>, tensor<8xf32>) outs(%e : tensor<8xf32>) -> tensor<8xf32>
  %m = bufferization.to_buffer %t : tensor<8xf32> to memref<8xf32>
  %v = call @eat(%m) : (memref<8xf32>) -> f32
  return %v : f32
}

// case: column-major-buffer-of-a-tensor
// given: a, x = floats(4, 4), np.float32(0)
// expect: a[1, 2]
func.func @f(%a: tensor<4x4xf32>, %x: f32) -> f32 {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %m = bufferization.to_buffer %a : tensor<4x4xf32> to memref<4x4xf32, strided<[1, ?]>>
  %v = memref.load %m[%c1, %c2] : memref<4x4xf32, strided<[1, ?]>>
  return %v : f32
}

// case: tensor-is-reversed-into-its-own-buffer
// given: a, x = floats(8), np.float32(0)
// expect: a[::-1]
func.func @f(%a: tensor<8xf32>, %x: f32) -> tensor<8xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c7 = arith.constant 7 : index
  %c8 = arith.constant 8 : index
  %m = memref.alloc() : memref<8xf32>
  bufferization.materialize_in_destination %a in writable %m : (tensor<8xf32>, memref<8xf32>) -> ()
  %t = bufferization.to_tensor %m restrict : memref<8xf32> to tensor<8xf32>
  %e = tensor.empty() : tensor<8xf32>
  %r = scf.for %i = %c0 to %c8 step %c1 iter_args(%acc = %e) -> tensor<8xf32> {
    %j = arith.subi %c7, %i : index
    %v = tensor.extract %t[%j] : tensor<8xf32>
    %u = tensor.insert %v into %acc[%i] : tensor<8xf32>
    scf.yield %u : tensor<8xf32>
  }
  bufferization.materialize_in_destination %r in restrict writable %m : (tensor<8xf32>, memref<8xf32>) -> ()
  %o = bufferization.to_tensor %m : memref<8xf32> to tensor<8xf32>
  return %o : tensor<8xf32>
}

// case: what-is-materialized-stays
// given: a, x = ints(3), np.int32(7)
// expect: [x, x, a[2]], [x, a[1], a[2]]
!t = tensor<3xi32>
func.func @f(%a: memref<3xi32>, %x: i32) -> !t {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %t = bufferization.to_tensor %a restrict writable : memref<3xi32> to !t
  %u = tensor.insert %x into %t[%c0] : !t
  %stored = bufferization.materialize_in_destination %u in %t : (!t, !t) -> !t
  %v = tensor.insert %x into %stored[%c1] : !t
  return %v : !t
}
