// case: masked-reductions
// given: a, n = ints(3, 5), np.int64(2)
// expect: np.r_[a[:2, :2].min(1).clip(max=7), 7], np.cumsum(a, 1), a[0, :2].sum()
func.func @f(%a: vector<3x5xi32>, %n: index) -> (vector<3xi32>, vector<3x5xi32>, i32) {
  %mask = vector.create_mask %n, %n : vector<3x5xi1>
  %sevens = arith.constant dense<7> : vector<3xi32>
  %0 = vector.mask %mask { vector.multi_reduction <minsi>, %a, %sevens [1] : vector<3x5xi32> to vector<3xi32> } : vector<3x5xi1> -> vector<3xi32>
  %1:2 = vector.scan <add>, %a, %sevens {inclusive = true, reduction_dim = 1 : i64} : vector<3x5xi32>, vector<3xi32>
  %row = vector.extract %a[0] : vector<5xi32> from vector<3x5xi32>
  %few = vector.extract %mask[0] : vector<5xi1> from vector<3x5xi1>
  %2 = vector.mask %few { vector.reduction <add>, %row : vector<5xi32> into i32 } : vector<5xi1> -> i32
  return %0, %1#0, %2 : vector<3xi32>, vector<3x5xi32>, i32
}

// case: compress-expand-scatter
// given: a, m, out = ints(8), bools(8), np.zeros((2, 8), "i4")
// expect: a * m, [np.r_[a[m], [0] * (~m).sum()], (a * m)[::-1]]
func.func @f(%a: vector<8xi32>, %m: vector<8xi1>, %out: memref<2x8xi32>) -> vector<8xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zeros = arith.constant dense<0> : vector<8xi32>
  %back = arith.constant dense<[7, 6, 5, 4, 3, 2, 1, 0]> : vector<8xindex>
  vector.compressstore %out[%c0, %c0], %m, %a : memref<2x8xi32>, vector<8xi1>, vector<8xi32>
  %0 = vector.expandload %out[%c0, %c0], %m, %zeros : memref<2x8xi32>, vector<8xi1>, vector<8xi32> into vector<8xi32>
  vector.scatter %out[%c1, %c0][%back], %m, %a : memref<2x8xi32>, vector<8xindex>, vector<8xi1>, vector<8xi32>
  return %0 : vector<8xi32>
}

// case: sub-byte-memory
// given: a, b = (ints(2, 9) % 4 - 2).astype("i1"), bools(2, 9)
// expect: a[:, 1:6], b[:, 1:6], a[0, 0] & 3 | (a[0, 1] & 3) << 2 | (a[0, 2] & 3) << 4 | (a[0, 3] & 3) << 6
func.func @f(%a: tensor<2x9xi2>, %b: tensor<2x9xi1>) -> (vector<2x5xi2>, vector<2x5xi1>, i8) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %pad = arith.constant 0 : i2
  %false = arith.constant false
  %0 = vector.transfer_read %a[%c0, %c1], %pad : tensor<2x9xi2>, vector<2x5xi2>
  %1 = vector.transfer_read %b[%c0, %c1], %false : tensor<2x9xi1>, vector<2x5xi1>
  %four = vector.transfer_read %a[%c0, %c0], %pad : tensor<2x9xi2>, vector<4xi2>
  %byte = vector.bitcast %four : vector<4xi2> to vector<1xi8>
  %2 = vector.extract %byte[0] : i8 from vector<1xi8>
  return %0, %1, %2 : vector<2x5xi2>, vector<2x5xi1>, i8
}

// case: mixed-contraction
// given: a, b, c = floats(3, 5).astype(bf16), floats(2, 5).astype(bf16), floats(3, 2)
// expect: a.astype("f4") @ b.astype("f4").T + c
func.func @f(%a: vector<3x5xbf16>, %b: vector<2x5xbf16>, %c: vector<3x2xf32>) -> vector<3x2xf32> {
  %r = vector.contract {indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (j, k)>,
                                         affine_map<(i, j, k) -> (i, j)>],
                        iterator_types = ["parallel", "parallel", "reduction"]}
      %a, %b, %c : vector<3x5xbf16>, vector<2x5xbf16> into vector<3x2xf32>
  return %r : vector<3x2xf32>
}

// case: extended-results
// given: a, b = ints(2, 4) << 24, ints(2, 4) << 24
// expect: a.astype(int) * b >> 32, a.view("u4").astype(int) + b.view("u4") >= 2**32, a.astype(int) * b >> 32
!v = vector<2x4xi32>
func.func @f(%a: !v, %b: !v) -> (!v, vector<2x4xi1>, tensor<2x4xi32>) {
  %low, %high = arith.mulsi_extended %a, %b : !v
  %sum, %carry = arith.addui_extended %a, %b : !v, vector<2x4xi1>
  %c0 = arith.constant 0 : index
  %e = tensor.empty() : tensor<2x4xi32>
  %ta = vector.transfer_write %a, %e[%c0, %c0] : !v, tensor<2x4xi32>
  %tb = vector.transfer_write %b, %e[%c0, %c0] : !v, tensor<2x4xi32>
  %tlow, %thigh = arith.mulsi_extended %ta, %tb : tensor<2x4xi32>
  return %high, %carry, %thigh : !v, vector<2x4xi1>, tensor<2x4xi32>
}

// case: dynamic-positions
// given: a, i = ints(3, 4), np.int64(2)
// expect: a[2], a[2, 2], np.r_[a[:2], a[:1]]
func.func @f(%a: vector<3x4xi32>, %i: index) -> (vector<4xi32>, i32, vector<3x4xi32>) {
  %0 = vector.extract %a[%i] : vector<4xi32> from vector<3x4xi32>
  %1 = vector.extract %a[%i, %i] : i32 from vector<3x4xi32>
  %first = vector.extract %a[0] : vector<4xi32> from vector<3x4xi32>
  %2 = vector.insert %first, %a[%i] : vector<4xi32> into vector<3x4xi32>
  return %0, %1, %2 : vector<4xi32>, i32, vector<3x4xi32>
}

// case: gather-by-unsigned-bytes
// given: a, at = ints(300), np.uint8([200, 3])
// expect: a[at], a
func.func @f(%a: memref<300xi32>, %at: vector<2xui8>) -> vector<2xi32> {
  %c0 = arith.constant 0 : index
  %all = arith.constant dense<true> : vector<2xi1>
  %zeros = arith.constant dense<0> : vector<2xi32>
  %r = vector.gather %a[%c0][%at], %all, %zeros
      : memref<300xi32>, vector<2xui8>, vector<2xi1>, vector<2xi32> into vector<2xi32>
  return %r : vector<2xi32>
}
