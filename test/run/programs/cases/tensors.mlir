// case: empty-operands
// given: a, b, c = floats(3, 0), floats(0, 4), floats(3, 4)
// expect: c, a.T, np.zeros((0, 4))
!m = tensor<?x?xf32>
func.func @f(%a: !m, %b: !m, %c: !m) -> (!m, tensor<0x3xf32>, !m) {
  %0 = linalg.matmul ins(%a, %b : !m, !m) outs(%c : !m) -> !m
  %e = tensor.empty() : tensor<0x3xf32>
  %s = tensor.cast %a : !m to tensor<3x0xf32>
  %1 = linalg.transpose ins(%s : tensor<3x0xf32>) outs(%e : tensor<0x3xf32>) permutation = [1, 0]
  %2 = math.exp %b : !m
  return %0, %1, %2 : !m, tensor<0x3xf32>, !m
}

// case: same-result-twice
// given: a = floats(5)
// expect: -a, -a, a, -a[1:3]
!t = tensor<5xf32>
func.func @f(%a: !t) -> (!t, !t, !t, tensor<2xf32>) {
  %r = arith.negf %a : !t
  %s = tensor.extract_slice %r[1][2][1] : !t to tensor<2xf32>
  return %r, %r, %a, %s : !t, !t, !t, tensor<2xf32>
}

// case: generators
// given: a, n = ints(2, 3), np.int64(4)
// expect: np.arange(4) ** 2, np.full((4, 2), 4), [[0, 1, 2, 3], [0, *a[0]], [0, *a[1]]]
func.func @f(%a: tensor<2x3xi32>, %n: index) -> (tensor<?xindex>, tensor<?x2xindex>, tensor<3x4xi32>) {
  %0 = tensor.generate %n {
  ^bb0(%i: index):
    %square = arith.muli %i, %i : index
    tensor.yield %square : index
  } : tensor<?xindex>
  %1 = tensor.splat %n[%n] : tensor<?x2xindex>
  %2 = tensor.pad %a low[1, 1] high[0, 0] {
  ^bb0(%i: index, %j: index):
    %x = arith.index_cast %j : index to i32
    tensor.yield %x : i32
  } : tensor<2x3xi32> to tensor<3x4xi32>
  return %0, %1, %2 : tensor<?xindex>, tensor<?x2xindex>, tensor<3x4xi32>
}

// case: reshapes
// given: a, shape = ints(4, 6), np.int32([2, 6])
// expect: a[:, ::2].reshape(2, 6), a[1:3, 1:4].ravel(), 2, a.view("f4"), a.view("u4")
func.func @f(%a: tensor<4x6xi32>, %shape: tensor<2xi32>)
    -> (tensor<?x?xi32>, tensor<6xi32>, index, tensor<4x6xf32>, tensor<4x6xui32>) {
  %s = tensor.extract_slice %a[0, 0][4, 3][1, 2] : tensor<4x6xi32> to tensor<4x3xi32>
  %0 = tensor.reshape %s(%shape) : (tensor<4x3xi32>, tensor<2xi32>) -> tensor<?x?xi32>
  %t = tensor.extract_slice %a[1, 1][2, 3][1, 1] : tensor<4x6xi32> to tensor<2x3xi32>
  %1 = tensor.collapse_shape %t [[0, 1]] : tensor<2x3xi32> into tensor<6xi32>
  %u = tensor.cast %a : tensor<4x6xi32> to tensor<*xi32>
  %2 = tensor.rank %u : tensor<*xi32>
  %3 = tensor.bitcast %a : tensor<4x6xi32> to tensor<4x6xf32>
  %4 = tensor.bitcast %a : tensor<4x6xi32> to tensor<4x6xui32>
  return %0, %1, %2, %3, %4 : tensor<?x?xi32>, tensor<6xi32>, index, tensor<4x6xf32>, tensor<4x6xui32>
}

// case: gather-and-scatter
// given: a, at = ints(4, 5, 3), np.int64([[3, 0], [1, 2]])
// expect: a[at[:, 0], :, at[:, 1]], a[at[:, 0], :, at[:, 1]].reshape(2, 1, 5, 1), a * np.isin(np.arange(12).reshape(4, 1, 3), at @ [3, 1])
!a = tensor<4x5x3xi32>
func.func @f(%a: !a, %at: tensor<2x2xindex>) -> (tensor<2x5xi32>, tensor<2x1x5x1xi32>, !a) {
  %0 = tensor.gather %a[%at] gather_dims([0, 2]) : (!a, tensor<2x2xindex>) -> tensor<2x5xi32>
  %1 = tensor.gather %a[%at] gather_dims([0, 2]) : (!a, tensor<2x2xindex>) -> tensor<2x1x5x1xi32>
  %zeros = arith.constant dense<0> : !a
  %2 = tensor.scatter %0 into %zeros[%at] scatter_dims([0, 2]) unique : (tensor<2x5xi32>, !a, tensor<2x2xindex>) -> !a
  return %0, %1, %2 : tensor<2x5xi32>, tensor<2x1x5x1xi32>, !a
}

// case: dynamic-packing
// given: a, tile = ints(7, 5), np.int64(3)
// expect: np.pad(a, ((0, 2), (0, 1))).reshape(3, 3, 3, 2).transpose(2, 0, 1, 3), a
!m = tensor<?x?xi32>
!p = tensor<?x?x?x2xi32>
func.func @f(%a: !m, %tile: index) -> (!p, !m) {
  %zero = arith.constant 0 : i32
  %e = tensor.empty(%tile, %tile, %tile) : !p
  %0 = linalg.pack %a padding_value(%zero : i32) outer_dims_perm = [1, 0] inner_dims_pos = [0, 1]
      inner_tiles = [%tile, 2] into %e : !m -> !p
  %1 = linalg.unpack %0 outer_dims_perm = [1, 0] inner_dims_pos = [0, 1] inner_tiles = [%tile, 2]
      into %a : !p -> !m
  return %0, %1 : !p, !m
}

// case: argmax
// given: a = floats(5, 37)
// expect: a.max(1), a.argmax(1)
#in = affine_map<(i, j) -> (i, j)>
#out = affine_map<(i, j) -> (i)>
func.func @f(%a: tensor<5x37xf32>) -> (tensor<5xf32>, tensor<5xindex>) {
  %low = arith.constant dense<0xFF800000> : tensor<5xf32>
  %none = arith.constant dense<0> : tensor<5xindex>
  %r:2 = linalg.generic {indexing_maps = [#in, #out, #out], iterator_types = ["parallel", "reduction"]}
      ins(%a : tensor<5x37xf32>) outs(%low, %none : tensor<5xf32>, tensor<5xindex>) {
  ^bb0(%x: f32, %best: f32, %at: index):
    %better = arith.cmpf ogt, %x, %best : f32
    %j = linalg.index 1 : index
    %next:2 = scf.if %better -> (f32, index) {
      scf.yield %x, %j : f32, index
    } else {
      scf.yield %best, %at : f32, index
    }
    linalg.yield %next#0, %next#1 : f32, index
  } -> (tensor<5xf32>, tensor<5xindex>)
  return %r#0, %r#1 : tensor<5xf32>, tensor<5xindex>
}

// case: linalg-on-memrefs
// given: a, b, c = floats(3, 9), floats(3, 9), floats(3)
// expect: a, np.exp(a) / np.exp(a).sum(1, keepdims=True), c + 1
func.func @f(%a: memref<3x?xf32>, %b: memref<3x?xf32>, %c: memref<3xf32>) {
  linalg.softmax dimension(1) ins(%a : memref<3x?xf32>) outs(%b : memref<3x?xf32>)
  linalg.reduce { arith.addf } ins(%b : memref<3x?xf32>) outs(%c : memref<3xf32>) dimensions = [1]
  return
}

// case: overlapping-views
// given: a = ints(40)
// expect: np.cumsum(a)
func.func @f(%a: memref<40xi32>) {
  %before = memref.subview %a[0][39][1] : memref<40xi32> to memref<39xi32, strided<[1]>>
  %after = memref.subview %a[1][39][1] : memref<40xi32> to memref<39xi32, strided<[1], offset: 1>>
  linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["reduction"]}
      ins(%before : memref<39xi32, strided<[1]>>) outs(%after : memref<39xi32, strided<[1], offset: 1>>) {
  ^bb0(%x: i32, %y: i32):
    %s = arith.addi %x, %y : i32
    linalg.yield %s : i32
  }
  return
}

// case: named-ops
// given: a, b, z = ints(3, 4).astype("i1"), ints(4, 5).astype("i1"), np.int32(3)
// expect: (a.astype(int) - 3) @ (b.astype(int) - 3), a.astype(int) @ b, np.maximum(a, b.T[:3])
func.func @f(%a: tensor<3x4xi8>, %b: tensor<4x5xi8>, %z: i32) -> (tensor<3x5xi32>, tensor<3x5xi32>, tensor<3x4xi8>) {
  %zeros = arith.constant dense<0> : tensor<3x5xi32>
  %0 = linalg.quantized_matmul ins(%a, %b, %z, %z : tensor<3x4xi8>, tensor<4x5xi8>, i32, i32)
      outs(%zeros : tensor<3x5xi32>) -> tensor<3x5xi32>
  %1 = linalg.contract indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>,
                                        affine_map<(i, j, k) -> (i, j)>]
      ins(%a, %b : tensor<3x4xi8>, tensor<4x5xi8>) outs(%zeros : tensor<3x5xi32>) -> tensor<3x5xi32>
  %s = tensor.extract_slice %b[0, 0][4, 3][1, 1] : tensor<4x5xi8> to tensor<4x3xi8>
  %2 = linalg.elementwise kind=#linalg.elementwise_kind<max_signed>
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j, i)>, affine_map<(i, j) -> (i, j)>]
      ins(%a, %s : tensor<3x4xi8>, tensor<4x3xi8>) outs(%a : tensor<3x4xi8>) -> tensor<3x4xi8>
  return %0, %1, %2 : tensor<3x5xi32>, tensor<3x5xi32>, tensor<3x4xi8>
}

// case: winograd
// given: x, w = floats(1, 4, 4, 1), floats(1, 3, 3, 1)
// expect: np.einsum("ijkl,kl", np.lib.stride_tricks.sliding_window_view(x[0, :, :, 0], (3, 3)), w[0, :, :, 0]).reshape(1, 2, 2, 1)
!tiles = tensor<4x4x1x1x1x1xf32>
func.func @f(%x: tensor<1x4x4x1xf32>, %w: tensor<1x3x3x1xf32>) -> tensor<1x2x2x1xf32> {
  %ew = tensor.empty() : tensor<4x4x1x1xf32>
  %u = linalg.winograd_filter_transform fmr(F_2_3) ins(%w : tensor<1x3x3x1xf32>) outs(%ew : tensor<4x4x1x1xf32>) -> tensor<4x4x1x1xf32>
  %ex = tensor.empty() : !tiles
  %v = linalg.winograd_input_transform fmr(F_2_3) ins(%x : tensor<1x4x4x1xf32>) outs(%ex : !tiles) -> !tiles
  %wide = tensor.expand_shape %u [[0], [1], [2], [3, 4, 5]] output_shape [4, 4, 1, 1, 1, 1] : tensor<4x4x1x1xf32> into !tiles
  %p = arith.mulf %wide, %v : !tiles
  %zeros = arith.constant dense<0.0> : tensor<1x2x2x1xf32>
  %r = linalg.winograd_output_transform fmr(F_2_3) ins(%p : !tiles) outs(%zeros : tensor<1x2x2x1xf32>) -> tensor<1x2x2x1xf32>
  return %r : tensor<1x2x2x1xf32>
}

// case: tensors-of-vectors
// given: a = floats(4)
// expect: a + a
!v = vector<4xf32>
func.func @f(%a: !v) -> !v {
  %c1 = arith.constant 1 : index
  %t = tensor.from_elements %a, %a : tensor<2x!v>
  %sum = linalg.map ins(%t : tensor<2x!v>) outs(%t : tensor<2x!v>) (%x: !v, %unused: !v) {
    %s = arith.addf %x, %x : !v
    linalg.yield %s : !v
  }
  %r = tensor.extract %sum[%c1] : tensor<2x!v>
  return %r : !v
}

// case: encodings
// given: a = floats(4)
// expect: a + a
func.func @f(%a: tensor<4xf32, "note">) -> tensor<4xf32, "note"> {
  %r = arith.addf %a, %a : tensor<4xf32, "note">
  return %r : tensor<4xf32, "note">
}

// case: vectors-on-tensors
// given: a, n, at = floats(3, 5), np.int64(2), np.int32([4, 0, 2, 1])
// expect: np.pad(a, ((0, 1), (0, 3))).T, np.r_[a[1, at[:2]], 0, 0], np.where(np.arange(15).reshape(3, 5) < 2, 0, a)
func.func @f(%a: tensor<?x?xf32>, %n: index, %at: vector<4xi32>) -> (vector<8x4xf32>, vector<4xf32>, tensor<?x?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %zeros = arith.constant dense<0.0> : vector<4xf32>
  %0 = vector.transfer_read %a[%c0, %c0], %zero {permutation_map = affine_map<(i, j) -> (j, i)>}
      : tensor<?x?xf32>, vector<8x4xf32>
  %mask = vector.create_mask %n : vector<4xi1>
  %1 = vector.gather %a[%c1, %c0][%at], %mask, %zeros : tensor<?x?xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  %2 = vector.mask %mask { vector.transfer_write %zeros, %a[%c0, %c0] : vector<4xf32>, tensor<?x?xf32> } : vector<4xi1> -> tensor<?x?xf32>
  return %0, %1, %2 : vector<8x4xf32>, vector<4xf32>, tensor<?x?xf32>
}

// case: select-between-sizes
// given: a, b, first = floats(3), floats(7), np.bool_(False)
// expect: b + b, a
!t = tensor<?xf32>
func.func @f(%a: !t, %b: !t, %first: i1) -> (!t, !t) {
  %0 = arith.select %first, %a, %b : !t
  %1 = arith.addf %0, %0 : !t
  %2 = arith.select %first, %1, %a : !t
  return %1, %2 : !t, !t
}

// case: reshape-of-an-unranked-slice
// given: a = ints(4, 4)
// expect: a[1:, 1:3].ravel()
func.func private @flatten(%a: tensor<*xi32>) -> tensor<6xi32> attributes {no_inline} {
  %shape = arith.constant dense<6> : tensor<1xindex>
  %0 = tensor.reshape %a(%shape) : (tensor<*xi32>, tensor<1xindex>) -> tensor<6xi32>
  return %0 : tensor<6xi32>
}
func.func @f(%a: tensor<4x4xi32>) -> tensor<6xi32> {
  %slice = tensor.extract_slice %a[1, 1][3, 2][1, 1] : tensor<4x4xi32> to tensor<3x2xi32>
  %any = tensor.cast %slice : tensor<3x2xi32> to tensor<*xi32>
  %0 = call @flatten(%any) : (tensor<*xi32>) -> tensor<6xi32>
  return %0 : tensor<6xi32>
}

// case: arithmetic-on-unranked-tensors
// given: a, b = floats(2, 3), floats(5)
// expect: np.exp(a) + a, np.exp(b[::2]) + b[::2]
!u = tensor<*xf32>
func.func private @g(%x: !u) -> !u attributes {no_inline} {
  %power = math.exp %x : !u
  %0 = arith.addf %power, %x : !u
  return %0 : !u
}
func.func @f(%a: tensor<2x3xf32>, %b: tensor<5xf32>) -> (tensor<2x3xf32>, tensor<3xf32>) {
  %even = tensor.extract_slice %b[0][3][2] : tensor<5xf32> to tensor<3xf32>
  %x = tensor.cast %a : tensor<2x3xf32> to !u
  %y = tensor.cast %even : tensor<3xf32> to !u
  %gx = call @g(%x) : (!u) -> !u
  %gy = call @g(%y) : (!u) -> !u
  %0 = tensor.cast %gx : !u to tensor<2x3xf32>
  %1 = tensor.cast %gy : !u to tensor<3xf32>
  return %0, %1 : tensor<2x3xf32>, tensor<3xf32>
}

// case: packs-of-vectors
// given: a, i = floats(2), np.int64(1)
// expect: -a[1]
!v = vector<2xf32>
!row = tensor<4xvector<2xf32>>
!tiles = tensor<2x2xvector<2xf32>>
func.func @f(%a: !v, %i: index) -> f32 {
  %c2 = arith.constant 2 : index
  %c0 = arith.constant 0 : index
  %minus = arith.negf %a : !v
  %row = tensor.from_elements %a, %minus, %a, %a : !row
  %empty = tensor.empty() : !tiles
  %tiles = linalg.pack %row inner_dims_pos = [0] inner_tiles = [2] into %empty : !row -> !tiles
  %picked = tensor.extract %tiles[%c0, %i] : !tiles
  %changed = tensor.insert %picked into %tiles[%i, %c0] : !tiles
  %back = linalg.unpack %changed inner_dims_pos = [0] inner_tiles = [2] into %row : !tiles -> !row
  %third = tensor.extract %back[%c2] : !row
  %0 = vector.extract %third[1] : f32 from !v
  return %0 : f32
}

// case: callee-updates-an-unranked-tensor
// given: a, i = ints(4), np.int64(1)
// expect: [a[0], 7, a[2], a[3]], a
!t = tensor<4xi32>
func.func private @g(%x: tensor<*xi32>, %i: index) -> !t attributes {no_inline} {
  %seven = arith.constant 7 : i32
  %ranked = tensor.cast %x : tensor<*xi32> to !t
  %0 = tensor.insert %seven into %ranked[%i] : !t
  return %0 : !t
}
func.func @f(%a: !t, %i: index) -> (!t, !t) {
  %any = tensor.cast %a : !t to tensor<*xi32>
  %0 = call @g(%any, %i) : (tensor<*xi32>, index) -> !t
  return %0, %a : !t, !t
}

// case: short-rows-joined-after-a-loop
// given: x = np.float32(5)
// expect: np.float32([987.182067871093750, 3.93847841769456863e-03, 5]), x
func.func @f(%b3: tensor<f32>) -> (tensor<3xf32>, tensor<f32>) {
  %a1 = arith.constant dense<[[9.87182067871093750e+02], [3.93847841769456863e-03]]> : tensor<2x1xf32>
  %a2 = arith.constant 0 : index
  %a3 = arith.constant 1 : index
  %a4 = arith.constant 0 : index
  %a12, %a13 = scf.while (%a6 = %a1, %a7 = %a1, %a5 = %a2) : (tensor<2x1xf32>, tensor<2x1xf32>, index) -> (tensor<2x1xf32>, index) {
    %a8 = arith.cmpi ult, %a5, %a4 : index
    scf.condition(%a8) %a1, %a5 : tensor<2x1xf32>, index
  } do { ^bb0(%a10: tensor<2x1xf32>, %a9: index):
    %a11 = arith.addi %a9, %a3 : index
    scf.yield %a10, %a10, %a11 : tensor<2x1xf32>, tensor<2x1xf32>, index
  }
  %b1 = arith.constant 0 : index
  %b2 = index.constant 0
  %b4 = tensor.insert_slice %b3 into %a1[%b1, %b2] [1, 1] [1, 1] : tensor<f32> into tensor<2x1xf32>
  %c1 = tensor.concat dim(0) %a12, %b4 : (tensor<2x1xf32>, tensor<2x1xf32>) -> tensor<4x1xf32>
  %d1 = arith.constant 1 : index
  %d2 = tensor.extract_slice %c1[0, 0] [3, 1] [%d1, 1] : tensor<4x1xf32> to tensor<3xf32>
  func.return %d2, %b3 : tensor<3xf32>, tensor<f32>
}
