// case: division-by-a-sum-in-spare-lanes
// given: a = np.abs(ints(20, 5)) + 1
// expect: 100000 // a.sum(0)
func.func @f(%a: tensor<20x5xi32>) -> tensor<5xi32> {
  %zeros = arith.constant dense<0> : tensor<5xi32>
  %total = arith.constant dense<100000> : tensor<5xi32>
  %sums = linalg.reduce { arith.addi } ins(%a : tensor<20x5xi32>) outs(%zeros : tensor<5xi32>) dimensions = [0]
  %0 = arith.divsi %total, %sums : tensor<5xi32>
  return %0 : tensor<5xi32>
}

// case: scratch-of-a-loop-with-no-trips
// given: a = floats(1)
// expect: a
func.func @f(%a: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c30 = arith.constant 30 : index
  %size = memref.dim %a, %c0 : memref<?xf32>
  %inner = arith.subi %size, %c30 : index
  scf.for %i = %c0 to %inner step %c1 {
    %saved = memref.alloc(%inner) : memref<?xf32>
    %from = memref.subview %a[0][%inner][1] : memref<?xf32> to memref<?xf32, strided<[1]>>
    %to = memref.subview %a[1][%inner][1] : memref<?xf32> to memref<?xf32, strided<[1], offset: 1>>
    memref.copy %from, %saved : memref<?xf32, strided<[1]>> to memref<?xf32>
    memref.copy %saved, %to : memref<?xf32> to memref<?xf32, strided<[1], offset: 1>>
    memref.dealloc %saved : memref<?xf32>
  }
  return
}

// case: skewed-read-of-a-stored-result
// given: a = floats(3, 9000, 4)
// expect: np.stack([np.pad(a[i, i:] * 2, ((0, i), (0, 0))) for i in range(3)])
func.func @f(%a: tensor<3x9000x4xf32>) -> tensor<3x9000x4xf32> {
  %zero = arith.constant 0.0 : f32
  %twice = arith.addf %a, %a : tensor<3x9000x4xf32>
  %padded = tensor.pad %twice low[0, 0, 0] high[0, 2, 0] {
  ^bb0(%i: index, %j: index, %k: index):
    tensor.yield %zero : f32
  } : tensor<3x9000x4xf32> to tensor<3x9002x4xf32>
  %0 = linalg.generic {
      indexing_maps = [affine_map<(i, j, k) -> (i, i + j, k)>, affine_map<(i, j, k) -> (i, j, k)>],
      iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%padded : tensor<3x9002x4xf32>) outs(%a : tensor<3x9000x4xf32>) {
  ^bb0(%x: f32, %unused: f32):
    linalg.yield %x : f32
  } -> tensor<3x9000x4xf32>
  return %0 : tensor<3x9000x4xf32>
}

// case: reversed-view-that-overlaps-the-sum
// given: a = np.arange(1, 27, dtype="int32")
// expect: [1 + a[1:25].sum() + a[2:25].sum(), 2 * (2 + a[2:25].sum()), *a[2:]]
!reversed = memref<24xi32, strided<[-1], offset: 24>>
func.func @f(%a: memref<26xi32>) {
  %from = memref.reinterpret_cast %a to offset: [24], sizes: [24], strides: [-1] : memref<26xi32> to !reversed
  %to = memref.reinterpret_cast %a to offset: [0], sizes: [2], strides: [1] : memref<26xi32> to memref<2xi32>
  linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (j)>],
                  iterator_types = ["reduction", "parallel"]}
      ins(%from : !reversed) outs(%to : memref<2xi32>) {
  ^bb0(%x: i32, %sum: i32):
    %0 = arith.addi %x, %sum : i32
    linalg.yield %0 : i32
  }
  return
}

// case: partial-output-of-argument
// given: a, b = floats(4), floats(4, 4)
// expect: b * (1 - np.eye(4)) + np.diag(a)
func.func @f(%a: tensor<4xf32>, %b: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i, i)>],
                       iterator_types = ["parallel"]}
      ins(%a : tensor<4xf32>) outs(%b : tensor<4x4xf32>) {
  ^bb0(%x: f32, %y: f32):
    linalg.yield %x : f32
  } -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}

// case: strided-output-dynamic
// given: a, b = floats(4), floats(9)
// expect: np.where((np.arange(9) % 2 == 0) & (np.arange(9) < 8), np.append(a.repeat(2), 0), b)
func.func @f(%a: tensor<?xf32>, %b: tensor<?xf32>) -> tensor<?xf32> {
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (2 * i)>],
                       iterator_types = ["parallel"]}
      ins(%a : tensor<?xf32>) outs(%b : tensor<?xf32>) {
  ^bb0(%x: f32, %y: f32):
    linalg.yield %x : f32
  } -> tensor<?xf32>
  return %0 : tensor<?xf32>
}

// case: vector-elements
// given: a = floats(4)
// expect: a * 3
func.func @f(%a: vector<4xf32>) -> vector<4xf32> {
  %e = tensor.empty() : tensor<3xvector<4xf32>>
  %t = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>],
                       iterator_types = ["parallel"]}
      outs(%e : tensor<3xvector<4xf32>>) {
  ^bb0(%y: vector<4xf32>):
    linalg.yield %a : vector<4xf32>
  } -> tensor<3xvector<4xf32>>
  %z = arith.constant dense<0.0> : vector<4xf32>
  %i = tensor.from_elements %z : tensor<vector<4xf32>>
  %r = linalg.reduce { arith.addf } ins(%t : tensor<3xvector<4xf32>>) outs(%i : tensor<vector<4xf32>>) dimensions = [0]
  %v = tensor.extract %r[] : tensor<vector<4xf32>>
  return %v : vector<4xf32>
}

// case: expand-into-two-dynamic-sizes
// given: a, n, m = floats(2, 26), np.int64(3), np.int64(4)
// expect: a[:, 1:25:2].reshape(2, 3, 4), a
!rows = memref<2x?xf32, strided<[26, 2], offset: 1>>
!cube = memref<2x?x?xf32, strided<[26, ?, 2], offset: 1>>
func.func @f(%a: memref<2x26xf32>, %n: index, %m: index) -> !cube {
  %count = arith.muli %n, %m : index
  %rows = memref.subview %a[0, 1][2, %count][1, 2] : memref<2x26xf32> to !rows
  %0 = memref.expand_shape %rows [[0], [1, 2]] output_shape [2, %n, %m] : !rows into !cube
  return %0 : !cube
}
