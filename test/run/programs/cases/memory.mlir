// case: updated-in-place
// given: a, b = floats(4, 6), floats(2, 3)
// expect: np.where((np.indices((4, 6)) % 2).sum(0) == 0, b.repeat(2, 0).repeat(2, 1), a), b
func.func @f(%a: memref<4x6xf32>, %b: memref<?x?xf32>) {
  %v = memref.subview %a[0, 0][2, 3][2, 2] : memref<4x6xf32> to memref<2x3xf32, strided<[12, 2]>>
  memref.copy %b, %v : memref<?x?xf32> to memref<2x3xf32, strided<[12, 2]>>
  return
}

// case: views
// given: a = ints(4, 6)
// expect: a.T, a.reshape(2, 12), a.ravel()[2:5].view("f4"), 6, a
func.func @f(%a: memref<4x6xi32>) -> (memref<6x4xi32, strided<[1, 6]>>, memref<?x?xi32>, memref<3xf32>, index) {
  %0 = memref.transpose %a (i, j) -> (j, i) : memref<4x6xi32> to memref<6x4xi32, strided<[1, 6]>>
  %shape = memref.get_global @shape : memref<2xindex>
  %1 = memref.reshape %a(%shape) : (memref<4x6xi32>, memref<2xindex>) -> memref<?x?xi32>
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  %bytes = memref.alloc() : memref<96xi8>
  %ints = memref.view %bytes[%c0][] : memref<96xi8> to memref<4x6xi32>
  memref.copy %a, %ints : memref<4x6xi32> to memref<4x6xi32>
  %2 = memref.view %bytes[%c8][] : memref<96xi8> to memref<3xf32>
  %base, %offset, %sizes:2, %strides:2 = memref.extract_strided_metadata %a
      : memref<4x6xi32> -> memref<i32>, index, index, index, index, index
  return %0, %1, %2, %strides#0 : memref<6x4xi32, strided<[1, 6]>>, memref<?x?xi32>, memref<3xf32>, index
}
memref.global "private" constant @shape : memref<2xindex> = dense<[2, 12]>

// case: atomics
// given: a, x = np.float32([1, 2, 3]), np.float32(5)
// expect: [6, 5, 15]
func.func @f(%a: memref<3xf32>, %x: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %0 = memref.atomic_rmw addf %x, %a[%c0] : (f32, memref<3xf32>) -> f32
  %1 = memref.atomic_rmw maximumf %x, %a[%c1] : (f32, memref<3xf32>) -> f32
  %2 = memref.atomic_rmw mulf %x, %a[%c2] : (f32, memref<3xf32>) -> f32
  return
}

// case: generic-atomic
// given: a, b = np.float32([3]), np.int32([4])
// expect: [9], [16]
func.func @f(%a: memref<1xf32>, %b: memref<1xi32>) {
  %c0 = arith.constant 0 : index
  %0 = memref.generic_atomic_rmw %a[%c0] : memref<1xf32> {
  ^bb0(%x: f32):
    %r = arith.mulf %x, %x : f32
    memref.atomic_yield %r : f32
  }
  %1 = memref.generic_atomic_rmw %b[%c0] : memref<1xi32> {
  ^bb0(%x: i32):
    %r = arith.muli %x, %x : i32
    memref.atomic_yield %r : i32
  }
  return
}

// case: layouts
// given: a = ints(4, 8)
// expect: a, a, a
#tiled = affine_map<(i, j) -> (i floordiv 2, j floordiv 4, i mod 2, j mod 4)>
#transposed = affine_map<(i, j) -> (j, i)>
func.func @f(%a: memref<4x8xi32>) -> (memref<4x8xi32>, memref<4x8xi32>) {
  %tiles = memref.alloc() : memref<4x8xi32, #tiled>
  %columns = memref.alloca() : memref<4x8xi32, #transposed>
  %padded = memref.alloc() : memref<4x8xi32, strided<[10, 1], offset: 3>>
  %0 = memref.alloc() : memref<4x8xi32>
  %1 = memref.alloc() : memref<4x8xi32>
  affine.for %i = 0 to 4 {
    affine.for %j = 0 to 8 {
      %x = affine.load %a[%i, %j] : memref<4x8xi32>
      affine.store %x, %tiles[%i, %j] : memref<4x8xi32, #tiled>
      affine.store %x, %columns[%i, %j] : memref<4x8xi32, #transposed>
    }
  }
  affine.for %i = 0 to 4 {
    affine.for %j = 0 to 8 {
      %x = affine.load %tiles[%i, %j] : memref<4x8xi32, #tiled>
      affine.store %x, %0[%i, %j] : memref<4x8xi32>
      %y = affine.load %columns[%i, %j] : memref<4x8xi32, #transposed>
      affine.store %y, %padded[%i, %j] : memref<4x8xi32, strided<[10, 1], offset: 3>>
    }
  }
  memref.copy %padded, %1 : memref<4x8xi32, strided<[10, 1], offset: 3>> to memref<4x8xi32>
  memref.dealloc %tiles : memref<4x8xi32, #tiled>
  memref.dealloc %padded : memref<4x8xi32, strided<[10, 1], offset: 3>>
  return %0, %1 : memref<4x8xi32>, memref<4x8xi32>
}

// case: memory-spaces
// given: a = ints(8)
// expect: a + a, a
func.func @f(%a: memref<8xi32>) -> memref<8xi32> {
  %near = memref.alloc() : memref<8xi32, 1>
  %named = memref.alloca() : memref<8xi32, "scratch">
  memref.copy %a, %near : memref<8xi32> to memref<8xi32, 1>
  linalg.add ins(%near, %a : memref<8xi32, 1>, memref<8xi32>) outs(%named : memref<8xi32, "scratch">)
  memref.copy %named, %near : memref<8xi32, "scratch"> to memref<8xi32, 1>
  %r = memref.memory_space_cast %near : memref<8xi32, 1> to memref<8xi32>
  return %r : memref<8xi32>
}

// case: dma
// given: a, b = ints(8), ints(8)
// expect: a, np.r_[a[2:5], b[3], a[0:2], a[4:6]]
func.func @f(%a: memref<8xi32>, %b: memref<8xi32>) {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %tag = memref.alloca() : memref<1xi32>
  %near = memref.alloca() : memref<4xi32, 1>
  affine.dma_start %a[2], %near[0], %tag[0], %c3 : memref<8xi32>, memref<4xi32, 1>, memref<1xi32>
  affine.dma_wait %tag[0], %c3 : memref<1xi32>
  memref.dma_start %near[%c0], %b[%c0], %c3, %tag[%c0] : memref<4xi32, 1>, memref<8xi32>, memref<1xi32>
  memref.dma_wait %tag[%c0], %c3 : memref<1xi32>
  memref.dma_start %a[%c0], %near[%c0], %c4, %tag[%c0], %c4, %c2 : memref<8xi32>, memref<4xi32, 1>, memref<1xi32>
  memref.dma_wait %tag[%c0], %c4 : memref<1xi32>
  memref.dma_start %near[%c0], %b[%c4], %c4, %tag[%c0] : memref<4xi32, 1>, memref<8xi32>, memref<1xi32>
  memref.dma_wait %tag[%c0], %c4 : memref<1xi32>
  return
}

// case: realloc-and-scopes
// given: a, n = ints(5), np.int64(1000)
// expect: a, 3 * 1000
memref.global "private" @total : memref<i32> = dense<0>
func.func @f(%a: tensor<5xi32>, %n: index) -> (tensor<5xi32>, i32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %three = arith.constant 3 : i32
  %small = memref.alloc() : memref<5xi32>
  bufferization.materialize_in_destination %a in writable %small : (tensor<5xi32>, memref<5xi32>) -> ()
  %large = memref.realloc %small(%n) : memref<5xi32> to memref<?xi32>
  %total = memref.get_global @total : memref<i32>
  scf.for %i = %c0 to %n step %c1 {
    %x = memref.alloca_scope -> i32 {
      %s = memref.alloca(%n) : memref<?xi32>
      linalg.fill ins(%three : i32) outs(%s : memref<?xi32>)
      %y = memref.load %s[%i] : memref<?xi32>
      memref.alloca_scope.return %y : i32
    }
    %old = memref.atomic_rmw addi %x, %total[] : (i32, memref<i32>) -> i32
  }
  %t = bufferization.to_tensor %large restrict : memref<?xi32> to tensor<?xi32>
  %0 = tensor.extract_slice %t[0][5][1] : tensor<?xi32> to tensor<5xi32>
  %1 = memref.load %total[] : memref<i32>
  return %0, %1 : tensor<5xi32>, i32
}

// case: tensor-of-a-memref
// given: a = ints(4)
// expect: a + a, a, a
func.func @f(%a: memref<4xi32>) -> (memref<4xi32>, memref<4xi32>) {
  %t = bufferization.to_tensor %a : memref<4xi32> to tensor<4xi32>
  %sum = linalg.add ins(%t, %t : tensor<4xi32>, tensor<4xi32>) outs(%t : tensor<4xi32>) -> tensor<4xi32>
  %0 = bufferization.to_buffer %sum : tensor<4xi32> to memref<4xi32>
  %1 = bufferization.clone %a : memref<4xi32> to memref<4xi32>
  return %0, %1 : memref<4xi32>, memref<4xi32>
}

// case: bufferization-ops
// given: a, c = ints(4), np.True_
// expect: a + a, a, True
func.func @f(%a: tensor<4xi32>, %c: i1) -> (tensor<4xi32>, tensor<4xi32>, i1) {
  %copy = bufferization.alloc_tensor() copy(%a) : tensor<4xi32>
  %sum = arith.addi %copy, %a : tensor<4xi32>
  %0 = bufferization.materialize_in_destination %sum in %copy : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
  %kept = memref.alloc() : memref<4xi32>
  %freed = memref.alloc() : memref<4xi32>
  %owned = bufferization.dealloc (%kept, %freed : memref<4xi32>, memref<4xi32>) if (%c, %c) retain (%kept : memref<4xi32>)
  memref.dealloc %kept : memref<4xi32>
  return %0, %a, %owned : tensor<4xi32>, tensor<4xi32>, i1
}

// case: memref-of-memrefs
// given: a, b = ints(3), ints(3)
// expect: b[1], a, b
func.func @f(%a: memref<3xi32>, %b: memref<3xi32>) -> i32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %list = memref.alloc() : memref<2xmemref<3xi32>>
  %x, %y = memref.distinct_objects %a, %b : memref<3xi32>, memref<3xi32>
  %aligned = memref.assume_alignment %y, 4 : memref<3xi32>
  memref.store %x, %list[%c0] : memref<2xmemref<3xi32>>
  memref.store %aligned, %list[%c1] : memref<2xmemref<3xi32>>
  %second = memref.load %list[%c1] : memref<2xmemref<3xi32>>
  %r = memref.load %second[%c1] : memref<3xi32>
  memref.dealloc %list : memref<2xmemref<3xi32>>
  return %r : i32
}

// case: atomic-update-that-branches
// given: a, m = floats(4), floats(2)
// expect: -a, m[0], [np.sin(m[0]), m[1]]
!t = tensor<4xf32>
func.func private @update(%a: !t, %m: memref<2xf32>) -> (!t, f32) attributes {no_inline} {
  %c0 = arith.constant 0 : index
  %old = memref.generic_atomic_rmw %m[%c0] : memref<2xf32> {
  ^bb0(%x: f32):
    %sine = math.sin %x : f32
    memref.atomic_yield %sine : f32
  }
  %0 = arith.negf %a : !t
  return %0, %old : !t, f32
}
func.func @f(%a: !t, %m: memref<2xf32>) -> (!t, f32) {
  %0:2 = call @update(%a, %m) : (!t, memref<2xf32>) -> (!t, f32)
  return %0#0, %0#1 : !t, f32
}

// case: tensor-in-a-memory-space
// given: a, i = ints(4), np.int64(1)
// expect: [a[0], 7, a[2], a[3]]
func.func @f(%a: tensor<4xi32>, %i: index) -> tensor<4xi32> {
  %seven = arith.constant 7 : i32
  %copy = bufferization.alloc_tensor() copy(%a) {memory_space = 1 : i64} : tensor<4xi32>
  %0 = tensor.insert %seven into %copy[%i] : tensor<4xi32>
  return %0 : tensor<4xi32>
}

// case: destination-that-is-still-read
// given: a, b = ints(4), ints(4)
// expect: a + a, b
!t = tensor<4xi32>
func.func @f(%a: !t, %b: !t) -> (!t, !t) {
  %sum = arith.addi %a, %a : !t
  %0 = bufferization.materialize_in_destination %sum in %b : (!t, !t) -> !t
  return %0, %b : !t, !t
}

// case: tensor-out-of-a-scope
// given: a = ints(4)
// expect: a + a
func.func @f(%a: tensor<4xi32>) -> tensor<4xi32> {
  %0 = memref.alloca_scope -> tensor<4xi32> {
    %sum = arith.addi %a, %a : tensor<4xi32>
    memref.alloca_scope.return %sum : tensor<4xi32>
  }
  return %0 : tensor<4xi32>
}

// case: atomics-on-odd-widths
// given: a, x = np.array([True, False, True]), np.True_
// expect: True, -3, [False, True, True]
func.func @f(%a: memref<3xi1>, %x: i1) -> (i1, i32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %0 = memref.atomic_rmw addi %x, %a[%c0] : (i1, memref<3xi1>) -> i1
  %1 = memref.atomic_rmw assign %x, %a[%c1] : (i1, memref<3xi1>) -> i1
  %2 = memref.atomic_rmw ori %x, %a[%c2] : (i1, memref<3xi1>) -> i1
  %five = arith.constant 5 : i24
  %negative = arith.constant -3 : i24
  %cells = memref.alloca() : memref<2xi24>
  memref.store %five, %cells[%c1] : memref<2xi24>
  %3 = memref.atomic_rmw mins %negative, %cells[%c1] : (i24, memref<2xi24>) -> i24
  %least = memref.load %cells[%c1] : memref<2xi24>
  %4 = arith.extsi %least : i24 to i32
  return %0, %4 : i1, i32
}

// case: heap-of-zero-d-vectors
// given: x, i = np.int32(5), np.int64(2)
// expect: x
func.func @f(%x: i32, %i: index) -> i32 {
  %m = memref.alloc() : memref<3xvector<i32>>
  %v = vector.broadcast %x : i32 to vector<i32>
  memref.store %v, %m[%i] : memref<3xvector<i32>>
  %w = affine.load %m[2] : memref<3xvector<i32>>
  %r = vector.extract %w[] : i32 from vector<i32>
  memref.dealloc %m : memref<3xvector<i32>>
  return %r : i32
}
