// The program of test_explain.py: one function for each kind of finding.

func.func @layer(%x: tensor<96x64xf32>, %w: tensor<48x64xf32>) -> tensor<96x48xf32> {
  %zero = arith.constant 0.0 : f32
  %flipped = tensor.empty() : tensor<64x48xf32>
  %wt = linalg.transpose ins(%w : tensor<48x64xf32>) outs(%flipped : tensor<64x48xf32>) permutation = [1, 0]
  %empty = tensor.empty() : tensor<96x48xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<96x48xf32>) -> tensor<96x48xf32>
  %product = linalg.matmul ins(%x, %wt : tensor<96x64xf32>, tensor<64x48xf32>)
                           outs(%zeros : tensor<96x48xf32>) -> tensor<96x48xf32>
  %size = linalg.abs ins(%product : tensor<96x48xf32>) outs(%empty : tensor<96x48xf32>) -> tensor<96x48xf32>
  return %size : tensor<96x48xf32>
}

func.func @softmax(%x: tensor<512x256xf32>) -> tensor<512x256xf32> {
  %empty = tensor.empty() : tensor<512x256xf32>
  %shares = linalg.softmax dimension(1) ins(%x : tensor<512x256xf32>)
                           outs(%empty : tensor<512x256xf32>) -> tensor<512x256xf32>
  return %shares : tensor<512x256xf32>
}

func.func @flip(%in: memref<3x4xf32>, %out: memref<4x3xf32>) {
  %c0 = arith.constant 0 : index
  %rows = vector.load %in[%c0, %c0] : memref<3x4xf32>, vector<3x4xf32>
  %squares = arith.mulf %rows, %rows : vector<3x4xf32>
  %columns = vector.transpose %squares, [1, 0] : vector<3x4xf32> to vector<4x3xf32>
  vector.store %columns, %out[%c0, %c0] : memref<4x3xf32>, vector<4x3xf32>
  return
}

func.func @scan(%x: memref<100xf32>, %start: f32) {
  %last = affine.for %i = 0 to 100 iter_args(%sum = %start) -> f32 {
    %term = affine.load %x[%i] : memref<100xf32>
    %next = arith.addf %sum, %term : f32
    affine.store %next, %x[%i] : memref<100xf32>
    affine.yield %next : f32
  }
  return
}

func.func @huge(%x: memref<50xi128>, %y: memref<50xi128>) {
  linalg.mul ins(%x, %x : memref<50xi128>, memref<50xi128>) outs(%y : memref<50xi128>)
  return
}

func.func @noisy(%x: memref<50xf32>) {
  linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%x : memref<50xf32>) {
  ^bb0(%value: f32):
    vector.print %value : f32
    linalg.yield %value : f32
  }
  return
}
