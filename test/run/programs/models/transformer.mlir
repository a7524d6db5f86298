// The model of the same name in test_models.py, as torch-mlir exports it.
#map = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map1 = affine_map<(d0, d1, d2) -> (d0, d1, 0)>
#map2 = affine_map<(d0, d1, d2) -> (d2)>
#map3 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map4 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2)>
#map5 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, 0)>
module {
  func.func @main(%arg0: tensor<2x40x64xf32>, %arg1: tensor<192x64xf32>, %arg2: tensor<64x64xf32>, %arg3: tensor<256x64xf32>, %arg4: tensor<64x256xf32>, %arg5: tensor<64xf32>, %arg6: tensor<64xf32>) -> tensor<2x40x64xf32> {
    %c0_i64 = arith.constant 0 : i64
    %cst = arith.constant 0.000000e+00 : f64
    %cst_0 = arith.constant 0.000000e+00 : f32
    %cst_1 = arith.constant 0xFF800000 : f32
    %cst_2 = arith.constant 1.000000e+00 : f32
    %cst_3 = arith.constant 5.000000e-01 : f32
    %cst_4 = arith.constant 1.000000e-05 : f64
    %cst_5 = arith.constant 6.400000e+01 : f64
    %cst_6 = arith.constant 6.400000e+01 : f32
    %cst_7 = arith.constant 2.500000e-01 : f32
    %cst_8 = arith.constant 1.41421354 : f32
    %0 = tensor.empty() : tensor<2x40x64xf64>
    %1 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg0 : tensor<2x40x64xf32>) outs(%0 : tensor<2x40x64xf64>) {
    ^bb0(%in: f32, %out: f64):
      %62 = arith.extf %in : f32 to f64
      linalg.yield %62 : f64
    } -> tensor<2x40x64xf64>
    %2 = tensor.empty() : tensor<2x40x1xf64>
    %3 = linalg.fill ins(%cst : f64) outs(%2 : tensor<2x40x1xf64>) -> tensor<2x40x1xf64>
    %4 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "reduction"]} ins(%1 : tensor<2x40x64xf64>) outs(%3 : tensor<2x40x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %62 = arith.addf %in, %out : f64
      linalg.yield %62 : f64
    } -> tensor<2x40x1xf64>
    %5 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%4 : tensor<2x40x1xf64>) outs(%2 : tensor<2x40x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %62 = arith.divf %in, %cst_5 : f64
      linalg.yield %62 : f64
    } -> tensor<2x40x1xf64>
    %6 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%1, %5 : tensor<2x40x64xf64>, tensor<2x40x1xf64>) outs(%0 : tensor<2x40x64xf64>) {
    ^bb0(%in: f64, %in_31: f64, %out: f64):
      %62 = arith.subf %in, %in_31 : f64
      linalg.yield %62 : f64
    } -> tensor<2x40x64xf64>
    %7 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%6, %6 : tensor<2x40x64xf64>, tensor<2x40x64xf64>) outs(%0 : tensor<2x40x64xf64>) {
    ^bb0(%in: f64, %in_31: f64, %out: f64):
      %62 = arith.mulf %in, %in_31 : f64
      linalg.yield %62 : f64
    } -> tensor<2x40x64xf64>
    %8 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "reduction"]} ins(%7 : tensor<2x40x64xf64>) outs(%3 : tensor<2x40x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %62 = arith.addf %in, %out : f64
      linalg.yield %62 : f64
    } -> tensor<2x40x1xf64>
    %9 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%8 : tensor<2x40x1xf64>) outs(%2 : tensor<2x40x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %62 = arith.divf %in, %cst_5 : f64
      linalg.yield %62 : f64
    } -> tensor<2x40x1xf64>
    %10 = tensor.empty() : tensor<2x40x1xf32>
    %11 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%9 : tensor<2x40x1xf64>) outs(%10 : tensor<2x40x1xf32>) {
    ^bb0(%in: f64, %out: f32):
      %62 = arith.truncf %in : f64 to f32
      linalg.yield %62 : f32
    } -> tensor<2x40x1xf32>
    %12 = linalg.fill ins(%cst_0 : f32) outs(%10 : tensor<2x40x1xf32>) -> tensor<2x40x1xf32>
    %13 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "reduction"]} ins(%arg0 : tensor<2x40x64xf32>) outs(%12 : tensor<2x40x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %62 = arith.addf %in, %out : f32
      linalg.yield %62 : f32
    } -> tensor<2x40x1xf32>
    %14 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%13 : tensor<2x40x1xf32>) outs(%10 : tensor<2x40x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %62 = arith.divf %in, %cst_6 : f32
      linalg.yield %62 : f32
    } -> tensor<2x40x1xf32>
    %15 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%11 : tensor<2x40x1xf32>) outs(%10 : tensor<2x40x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %62 = arith.truncf %cst_4 : f64 to f32
      %63 = arith.addf %in, %62 : f32
      linalg.yield %63 : f32
    } -> tensor<2x40x1xf32>
    %16 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%15 : tensor<2x40x1xf32>) outs(%10 : tensor<2x40x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %62 = math.rsqrt %in : f32
      linalg.yield %62 : f32
    } -> tensor<2x40x1xf32>
    %17 = tensor.empty() : tensor<2x40x64xf32>
    %18 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg0, %14 : tensor<2x40x64xf32>, tensor<2x40x1xf32>) outs(%17 : tensor<2x40x64xf32>) {
    ^bb0(%in: f32, %in_31: f32, %out: f32):
      %62 = arith.subf %in, %in_31 : f32
      linalg.yield %62 : f32
    } -> tensor<2x40x64xf32>
    %19 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%18, %16 : tensor<2x40x64xf32>, tensor<2x40x1xf32>) outs(%17 : tensor<2x40x64xf32>) {
    ^bb0(%in: f32, %in_31: f32, %out: f32):
      %62 = arith.mulf %in, %in_31 : f32
      linalg.yield %62 : f32
    } -> tensor<2x40x64xf32>
    %20 = linalg.generic {indexing_maps = [#map, #map2, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%19, %arg5 : tensor<2x40x64xf32>, tensor<64xf32>) outs(%17 : tensor<2x40x64xf32>) {
    ^bb0(%in: f32, %in_31: f32, %out: f32):
      %62 = arith.mulf %in, %in_31 : f32
      linalg.yield %62 : f32
    } -> tensor<2x40x64xf32>
    %21 = linalg.generic {indexing_maps = [#map, #map2, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%20, %arg6 : tensor<2x40x64xf32>, tensor<64xf32>) outs(%17 : tensor<2x40x64xf32>) {
    ^bb0(%in: f32, %in_31: f32, %out: f32):
      %62 = arith.addf %in, %in_31 : f32
      linalg.yield %62 : f32
    } -> tensor<2x40x64xf32>
    %22 = tensor.empty() : tensor<64x192xf32>
    %transposed = linalg.transpose ins(%arg1 : tensor<192x64xf32>) outs(%22 : tensor<64x192xf32>) permutation = [1, 0] 
    %collapsed = tensor.collapse_shape %21 [[0, 1], [2]] : tensor<2x40x64xf32> into tensor<80x64xf32>
    %23 = tensor.empty() : tensor<80x192xf32>
    %24 = linalg.fill ins(%cst_0 : f32) outs(%23 : tensor<80x192xf32>) -> tensor<80x192xf32>
    %25 = linalg.matmul ins(%collapsed, %transposed : tensor<80x64xf32>, tensor<64x192xf32>) outs(%24 : tensor<80x192xf32>) -> tensor<80x192xf32>
    %expanded = tensor.expand_shape %25 [[0, 1], [2, 3, 4]] output_shape [2, 40, 3, 4, 16] : tensor<80x192xf32> into tensor<2x40x3x4x16xf32>
    %26 = tensor.empty() : tensor<3x2x4x40x16xf32>
    %transposed_9 = linalg.transpose ins(%expanded : tensor<2x40x3x4x16xf32>) outs(%26 : tensor<3x2x4x40x16xf32>) permutation = [2, 0, 3, 1, 4] 
    %extracted_slice = tensor.extract_slice %transposed_9[0, 0, 0, 0, 0] [1, 2, 4, 40, 16] [1, 1, 1, 1, 1] : tensor<3x2x4x40x16xf32> to tensor<1x2x4x40x16xf32>
    %extracted_slice_10 = tensor.extract_slice %transposed_9[1, 0, 0, 0, 0] [1, 2, 4, 40, 16] [1, 1, 1, 1, 1] : tensor<3x2x4x40x16xf32> to tensor<1x2x4x40x16xf32>
    %extracted_slice_11 = tensor.extract_slice %transposed_9[2, 0, 0, 0, 0] [1, 2, 4, 40, 16] [1, 1, 1, 1, 1] : tensor<3x2x4x40x16xf32> to tensor<1x2x4x40x16xf32>
    %collapsed_12 = tensor.collapse_shape %extracted_slice_10 [[0, 1], [2], [3], [4]] : tensor<1x2x4x40x16xf32> into tensor<2x4x40x16xf32>
    %27 = tensor.empty() : tensor<2x4x16x40xf32>
    %transposed_13 = linalg.transpose ins(%collapsed_12 : tensor<2x4x40x16xf32>) outs(%27 : tensor<2x4x16x40xf32>) permutation = [0, 1, 3, 2] 
    %collapsed_14 = tensor.collapse_shape %extracted_slice [[0, 1, 2], [3], [4]] : tensor<1x2x4x40x16xf32> into tensor<8x40x16xf32>
    %collapsed_15 = tensor.collapse_shape %transposed_13 [[0, 1], [2], [3]] : tensor<2x4x16x40xf32> into tensor<8x16x40xf32>
    %28 = tensor.empty() : tensor<8x40x40xf32>
    %29 = linalg.fill ins(%cst_0 : f32) outs(%28 : tensor<8x40x40xf32>) -> tensor<8x40x40xf32>
    %30 = linalg.batch_matmul ins(%collapsed_14, %collapsed_15 : tensor<8x40x16xf32>, tensor<8x16x40xf32>) outs(%29 : tensor<8x40x40xf32>) -> tensor<8x40x40xf32>
    %expanded_16 = tensor.expand_shape %30 [[0, 1], [2], [3]] output_shape [2, 4, 40, 40] : tensor<8x40x40xf32> into tensor<2x4x40x40xf32>
    %31 = tensor.empty() : tensor<2x4x40x40xf32>
    %32 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_16 : tensor<2x4x40x40xf32>) outs(%31 : tensor<2x4x40x40xf32>) {
    ^bb0(%in: f32, %out: f32):
      %62 = arith.mulf %in, %cst_7 : f32
      linalg.yield %62 : f32
    } -> tensor<2x4x40x40xf32>
    %33 = tensor.empty() : tensor<2x4x40xi64>
    %34 = linalg.fill ins(%c0_i64 : i64) outs(%33 : tensor<2x4x40xi64>) -> tensor<2x4x40xi64>
    %35 = tensor.empty() : tensor<2x4x40xf32>
    %36 = linalg.fill ins(%cst_1 : f32) outs(%35 : tensor<2x4x40xf32>) -> tensor<2x4x40xf32>
    %37:2 = linalg.generic {indexing_maps = [#map3, #map4, #map4], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%32 : tensor<2x4x40x40xf32>) outs(%36, %34 : tensor<2x4x40xf32>, tensor<2x4x40xi64>) {
    ^bb0(%in: f32, %out: f32, %out_31: i64):
      %62 = linalg.index 3 : index
      %63 = arith.index_cast %62 : index to i64
      %64 = arith.maximumf %in, %out : f32
      %65 = arith.cmpf ogt, %in, %out : f32
      %66 = arith.select %65, %63, %out_31 : i64
      linalg.yield %64, %66 : f32, i64
    } -> (tensor<2x4x40xf32>, tensor<2x4x40xi64>)
    %expanded_17 = tensor.expand_shape %37#0 [[0], [1], [2, 3]] output_shape [2, 4, 40, 1] : tensor<2x4x40xf32> into tensor<2x4x40x1xf32>
    %38 = linalg.generic {indexing_maps = [#map3, #map5, #map3], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%32, %expanded_17 : tensor<2x4x40x40xf32>, tensor<2x4x40x1xf32>) outs(%31 : tensor<2x4x40x40xf32>) {
    ^bb0(%in: f32, %in_31: f32, %out: f32):
      %62 = arith.subf %in, %in_31 : f32
      linalg.yield %62 : f32
    } -> tensor<2x4x40x40xf32>
    %39 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%38 : tensor<2x4x40x40xf32>) outs(%31 : tensor<2x4x40x40xf32>) {
    ^bb0(%in: f32, %out: f32):
      %62 = math.exp %in : f32
      linalg.yield %62 : f32
    } -> tensor<2x4x40x40xf32>
    %40 = tensor.empty() : tensor<2x4x40x1xf32>
    %41 = linalg.fill ins(%cst_0 : f32) outs(%40 : tensor<2x4x40x1xf32>) -> tensor<2x4x40x1xf32>
    %42 = linalg.generic {indexing_maps = [#map3, #map5], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%39 : tensor<2x4x40x40xf32>) outs(%41 : tensor<2x4x40x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %62 = arith.addf %in, %out : f32
      linalg.yield %62 : f32
    } -> tensor<2x4x40x1xf32>
    %43 = linalg.generic {indexing_maps = [#map3, #map5, #map3], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%39, %42 : tensor<2x4x40x40xf32>, tensor<2x4x40x1xf32>) outs(%31 : tensor<2x4x40x40xf32>) {
    ^bb0(%in: f32, %in_31: f32, %out: f32):
      %62 = arith.divf %in, %in_31 : f32
      linalg.yield %62 : f32
    } -> tensor<2x4x40x40xf32>
    %collapsed_18 = tensor.collapse_shape %43 [[0, 1], [2], [3]] : tensor<2x4x40x40xf32> into tensor<8x40x40xf32>
    %collapsed_19 = tensor.collapse_shape %extracted_slice_11 [[0, 1, 2], [3], [4]] : tensor<1x2x4x40x16xf32> into tensor<8x40x16xf32>
    %44 = tensor.empty() : tensor<8x40x16xf32>
    %45 = linalg.fill ins(%cst_0 : f32) outs(%44 : tensor<8x40x16xf32>) -> tensor<8x40x16xf32>
    %46 = linalg.batch_matmul ins(%collapsed_18, %collapsed_19 : tensor<8x40x40xf32>, tensor<8x40x16xf32>) outs(%45 : tensor<8x40x16xf32>) -> tensor<8x40x16xf32>
    %expanded_20 = tensor.expand_shape %46 [[0, 1], [2], [3]] output_shape [2, 4, 40, 16] : tensor<8x40x16xf32> into tensor<2x4x40x16xf32>
    %47 = tensor.empty() : tensor<2x40x4x16xf32>
    %transposed_21 = linalg.transpose ins(%expanded_20 : tensor<2x4x40x16xf32>) outs(%47 : tensor<2x40x4x16xf32>) permutation = [0, 2, 1, 3] 
    %48 = tensor.empty() : tensor<64x64xf32>
    %transposed_22 = linalg.transpose ins(%arg2 : tensor<64x64xf32>) outs(%48 : tensor<64x64xf32>) permutation = [1, 0] 
    %collapsed_23 = tensor.collapse_shape %transposed_21 [[0, 1], [2, 3]] : tensor<2x40x4x16xf32> into tensor<80x64xf32>
    %49 = tensor.empty() : tensor<80x64xf32>
    %50 = linalg.fill ins(%cst_0 : f32) outs(%49 : tensor<80x64xf32>) -> tensor<80x64xf32>
    %51 = linalg.matmul ins(%collapsed_23, %transposed_22 : tensor<80x64xf32>, tensor<64x64xf32>) outs(%50 : tensor<80x64xf32>) -> tensor<80x64xf32>
    %expanded_24 = tensor.expand_shape %51 [[0, 1], [2]] output_shape [2, 40, 64] : tensor<80x64xf32> into tensor<2x40x64xf32>
    %52 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg0, %expanded_24 : tensor<2x40x64xf32>, tensor<2x40x64xf32>) outs(%17 : tensor<2x40x64xf32>) {
    ^bb0(%in: f32, %in_31: f32, %out: f32):
      %62 = arith.addf %in, %in_31 : f32
      linalg.yield %62 : f32
    } -> tensor<2x40x64xf32>
    %53 = tensor.empty() : tensor<64x256xf32>
    %transposed_25 = linalg.transpose ins(%arg3 : tensor<256x64xf32>) outs(%53 : tensor<64x256xf32>) permutation = [1, 0] 
    %collapsed_26 = tensor.collapse_shape %52 [[0, 1], [2]] : tensor<2x40x64xf32> into tensor<80x64xf32>
    %54 = tensor.empty() : tensor<80x256xf32>
    %55 = linalg.fill ins(%cst_0 : f32) outs(%54 : tensor<80x256xf32>) -> tensor<80x256xf32>
    %56 = linalg.matmul ins(%collapsed_26, %transposed_25 : tensor<80x64xf32>, tensor<64x256xf32>) outs(%55 : tensor<80x256xf32>) -> tensor<80x256xf32>
    %expanded_27 = tensor.expand_shape %56 [[0, 1], [2]] output_shape [2, 40, 256] : tensor<80x256xf32> into tensor<2x40x256xf32>
    %57 = tensor.empty() : tensor<2x40x256xf32>
    %58 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_27 : tensor<2x40x256xf32>) outs(%57 : tensor<2x40x256xf32>) {
    ^bb0(%in: f32, %out: f32):
      %62 = arith.divf %in, %cst_8 : f32
      %63 = math.erf %62 : f32
      %64 = arith.addf %63, %cst_2 : f32
      %65 = arith.mulf %64, %cst_3 : f32
      %66 = arith.mulf %in, %65 : f32
      linalg.yield %66 : f32
    } -> tensor<2x40x256xf32>
    %59 = tensor.empty() : tensor<256x64xf32>
    %transposed_28 = linalg.transpose ins(%arg4 : tensor<64x256xf32>) outs(%59 : tensor<256x64xf32>) permutation = [1, 0] 
    %collapsed_29 = tensor.collapse_shape %58 [[0, 1], [2]] : tensor<2x40x256xf32> into tensor<80x256xf32>
    %60 = linalg.matmul ins(%collapsed_29, %transposed_28 : tensor<80x256xf32>, tensor<256x64xf32>) outs(%50 : tensor<80x64xf32>) -> tensor<80x64xf32>
    %expanded_30 = tensor.expand_shape %60 [[0, 1], [2]] output_shape [2, 40, 64] : tensor<80x64xf32> into tensor<2x40x64xf32>
    %61 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%52, %expanded_30 : tensor<2x40x64xf32>, tensor<2x40x64xf32>) outs(%17 : tensor<2x40x64xf32>) {
    ^bb0(%in: f32, %in_31: f32, %out: f32):
      %62 = arith.addf %in, %in_31 : f32
      linalg.yield %62 : f32
    } -> tensor<2x40x64xf32>
    return %61 : tensor<2x40x64xf32>
  }
}
