// The model of the same name in test_models.py, as torch-mlir exports it.
#map = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map1 = affine_map<(d0, d1, d2, d3) -> (d0, d1)>
#map2 = affine_map<(d0, d1) -> (d0, d1)>
module {
  func.func @main(%arg0: tensor<2x3x60x60xf32>, %arg1: tensor<32x3x7x7xf32>, %arg2: tensor<32x32x3x3xf32>, %arg3: tensor<32x32x3x3xf32>, %arg4: tensor<10x32xf32>) -> tensor<2x10xf32> {
    %cst = arith.constant 0.000000e+00 : f32
    %cst_0 = arith.constant 0xFF800000 : f32
    %cst_1 = arith.constant 2.250000e+02 : f32
    %padded = tensor.pad %arg0 low[0, 0, 3, 3] high[0, 0, 3, 3] {
    ^bb0(%arg5: index, %arg6: index, %arg7: index, %arg8: index):
      tensor.yield %cst : f32
    } : tensor<2x3x60x60xf32> to tensor<2x3x66x66xf32>
    %0 = tensor.empty() : tensor<2x32x30x30xf32>
    %1 = linalg.fill ins(%cst : f32) outs(%0 : tensor<2x32x30x30xf32>) -> tensor<2x32x30x30xf32>
    %2 = linalg.conv_2d_nchw_fchw {dilations = dense<1> : vector<2xi64>, strides = dense<2> : vector<2xi64>} ins(%padded, %arg1 : tensor<2x3x66x66xf32>, tensor<32x3x7x7xf32>) outs(%1 : tensor<2x32x30x30xf32>) -> tensor<2x32x30x30xf32>
    %3 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%2 : tensor<2x32x30x30xf32>) outs(%0 : tensor<2x32x30x30xf32>) {
    ^bb0(%in: f32, %out: f32):
      %22 = arith.cmpf ugt, %in, %cst : f32
      %23 = arith.select %22, %in, %cst : f32
      linalg.yield %23 : f32
    } -> tensor<2x32x30x30xf32>
    %padded_2 = tensor.pad %3 low[0, 0, 1, 1] high[0, 0, 1, 1] {
    ^bb0(%arg5: index, %arg6: index, %arg7: index, %arg8: index):
      tensor.yield %cst_0 : f32
    } : tensor<2x32x30x30xf32> to tensor<2x32x32x32xf32>
    %4 = tensor.empty() : tensor<2x32x15x15xf32>
    %5 = linalg.fill ins(%cst_0 : f32) outs(%4 : tensor<2x32x15x15xf32>) -> tensor<2x32x15x15xf32>
    %6 = tensor.empty() : tensor<3x3xf32>
    %7 = linalg.pooling_nchw_max {dilations = dense<1> : vector<2xi64>, strides = dense<2> : vector<2xi64>} ins(%padded_2, %6 : tensor<2x32x32x32xf32>, tensor<3x3xf32>) outs(%5 : tensor<2x32x15x15xf32>) -> tensor<2x32x15x15xf32>
    %padded_3 = tensor.pad %7 low[0, 0, 1, 1] high[0, 0, 1, 1] {
    ^bb0(%arg5: index, %arg6: index, %arg7: index, %arg8: index):
      tensor.yield %cst : f32
    } : tensor<2x32x15x15xf32> to tensor<2x32x17x17xf32>
    %8 = linalg.fill ins(%cst : f32) outs(%4 : tensor<2x32x15x15xf32>) -> tensor<2x32x15x15xf32>
    %9 = linalg.conv_2d_nchw_fchw {dilations = dense<1> : vector<2xi64>, strides = dense<1> : vector<2xi64>} ins(%padded_3, %arg2 : tensor<2x32x17x17xf32>, tensor<32x32x3x3xf32>) outs(%8 : tensor<2x32x15x15xf32>) -> tensor<2x32x15x15xf32>
    %10 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%9 : tensor<2x32x15x15xf32>) outs(%4 : tensor<2x32x15x15xf32>) {
    ^bb0(%in: f32, %out: f32):
      %22 = arith.cmpf ugt, %in, %cst : f32
      %23 = arith.select %22, %in, %cst : f32
      linalg.yield %23 : f32
    } -> tensor<2x32x15x15xf32>
    %padded_4 = tensor.pad %10 low[0, 0, 1, 1] high[0, 0, 1, 1] {
    ^bb0(%arg5: index, %arg6: index, %arg7: index, %arg8: index):
      tensor.yield %cst : f32
    } : tensor<2x32x15x15xf32> to tensor<2x32x17x17xf32>
    %11 = linalg.conv_2d_nchw_fchw {dilations = dense<1> : vector<2xi64>, strides = dense<1> : vector<2xi64>} ins(%padded_4, %arg3 : tensor<2x32x17x17xf32>, tensor<32x32x3x3xf32>) outs(%8 : tensor<2x32x15x15xf32>) -> tensor<2x32x15x15xf32>
    %12 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%7, %11 : tensor<2x32x15x15xf32>, tensor<2x32x15x15xf32>) outs(%4 : tensor<2x32x15x15xf32>) {
    ^bb0(%in: f32, %in_5: f32, %out: f32):
      %22 = arith.addf %in, %in_5 : f32
      linalg.yield %22 : f32
    } -> tensor<2x32x15x15xf32>
    %13 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%12 : tensor<2x32x15x15xf32>) outs(%4 : tensor<2x32x15x15xf32>) {
    ^bb0(%in: f32, %out: f32):
      %22 = arith.cmpf ugt, %in, %cst : f32
      %23 = arith.select %22, %in, %cst : f32
      linalg.yield %23 : f32
    } -> tensor<2x32x15x15xf32>
    %14 = tensor.empty() : tensor<2x32xf32>
    %15 = linalg.fill ins(%cst : f32) outs(%14 : tensor<2x32xf32>) -> tensor<2x32xf32>
    %16 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "reduction", "reduction"]} ins(%13 : tensor<2x32x15x15xf32>) outs(%15 : tensor<2x32xf32>) {
    ^bb0(%in: f32, %out: f32):
      %22 = arith.addf %in, %out : f32
      linalg.yield %22 : f32
    } -> tensor<2x32xf32>
    %17 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel", "parallel"]} ins(%16 : tensor<2x32xf32>) outs(%14 : tensor<2x32xf32>) {
    ^bb0(%in: f32, %out: f32):
      %22 = arith.divf %in, %cst_1 : f32
      linalg.yield %22 : f32
    } -> tensor<2x32xf32>
    %18 = tensor.empty() : tensor<32x10xf32>
    %transposed = linalg.transpose ins(%arg4 : tensor<10x32xf32>) outs(%18 : tensor<32x10xf32>) permutation = [1, 0] 
    %19 = tensor.empty() : tensor<2x10xf32>
    %20 = linalg.fill ins(%cst : f32) outs(%19 : tensor<2x10xf32>) -> tensor<2x10xf32>
    %21 = linalg.matmul ins(%17, %transposed : tensor<2x32xf32>, tensor<32x10xf32>) outs(%20 : tensor<2x10xf32>) -> tensor<2x10xf32>
    return %21 : tensor<2x10xf32>
  }
}
