// RUN: split-file %s %t
// DEFINE: %{schedule} = pleat compile --cpu x86-64-v3 --threads 1 --print-after schedule -o %t/out.mlir
// RUN: %{schedule} %t/generic.mlir 2>&1 | FileCheck %s --check-prefix=GENERIC
// RUN: pleat explain --cpu x86-64-v3 %t/generic.mlir | FileCheck %s --check-prefix=PLAN
// RUN: %{schedule} %t/fused.mlir 2>&1 | FileCheck %s --check-prefix=FUSED --implicit-check-not=alloc
// RUN: %{schedule} %t/padded.mlir 2>&1 | FileCheck %s --check-prefix=PADDED
// RUN: %{schedule} %t/layers.mlir 2>&1 | FileCheck %s --check-prefix=LAYERS
// RUN: %{schedule} %t/wrapped.mlir 2>&1 | FileCheck %s --check-prefix=WRAPPED --implicit-check-not=alloc
// RUN: %{schedule} --threads 2 %t/threads.mlir 2>&1 | FileCheck %s --check-prefix=THREADS

// A contraction in an unusual spelling is a product, and its code has the sums of its plan's tile.
// PLAN: for i < 80, j < 48:
// PLAN: "method": "product", "lanes": "j", {{.*}} "tile": [6, 16],
// GENERIC: scf.for {{.*}} -> ({{(vector<8xf32>, ){11}v}}ector<8xf32>)
//--- generic.mlir
func.func @f(%a: tensor<96x80xf32>, %b: tensor<48x96xf32>, %c: tensor<80x48xf32>) -> tensor<80x48xf32> {
  %r = linalg.generic {
      indexing_maps = [affine_map<(k, n, m) -> (n, k)>, affine_map<(k, n, m) -> (k, m)>, affine_map<(k, n, m) -> (m, n)>],
      iterator_types = ["reduction", "parallel", "parallel"]}
      ins(%b, %a : tensor<48x96xf32>, tensor<96x80xf32>) outs(%c : tensor<80x48xf32>) {
  ^bb0(%x: f32, %y: f32, %sum: f32):
    %p = arith.mulf %x, %y : f32
    %s = arith.addf %p, %sum : f32
    linalg.yield %s : f32
  } -> tensor<80x48xf32>
  return %r : tensor<80x48xf32>
}

// Nothing is stored between a reshape, a transposition and arithmetic.
// FUSED-DAG: vector.transpose
// FUSED-DAG: arith.mulf {{.*}} : vector<8xf32>
//--- fused.mlir
func.func @f(%a: tensor<8x8x128xf32>) -> tensor<128x64xf32> {
  %flat = tensor.collapse_shape %a [[0, 1], [2]] : tensor<8x8x128xf32> into tensor<64x128xf32>
  %empty = tensor.empty() : tensor<128x64xf32>
  %t = linalg.transpose ins(%flat : tensor<64x128xf32>) outs(%empty : tensor<128x64xf32>) permutation = [1, 0]
  %r = arith.mulf %t, %t : tensor<128x64xf32>
  return %r : tensor<128x64xf32>
}

// The padded image would have 2,130,048 elements. No buffer has six digits' worth of floats, or
// seven of bytes.
// PADDED: func.func
// PADDED-NOT: memref.alloc{{.*}} memref<{{[0-9]{6,}xf32|[0-9]{7,}x}}
//--- padded.mlir
func.func @f(%x: tensor<1x256x256x32xf32>, %w: tensor<3x3x32x32xf32>, %y: tensor<1x256x256x32xf32>) -> tensor<1x256x256x32xf32> {
  %zero = arith.constant 0.0 : f32
  %p = tensor.pad %x low[0, 1, 1, 0] high[0, 1, 1, 0] {
  ^bb0(%n: index, %h: index, %v: index, %c: index):
    tensor.yield %zero : f32
  } : tensor<1x256x256x32xf32> to tensor<1x258x258x32xf32>
  %r = linalg.conv_2d_nhwc_hwcf ins(%p, %w : tensor<1x258x258x32xf32>, tensor<3x3x32x32xf32>)
      outs(%y : tensor<1x256x256x32xf32>) -> tensor<1x256x256x32xf32>
  return %r : tensor<1x256x256x32xf32>
}

// Layers that differ only in their weights are one function.
// LAYERS: call @[[LAYER:pleat.kernel.[0-9]+]](
// LAYERS: call @[[LAYER]](
// LAYERS-NOT: call
//--- layers.mlir
!m = tensor<512x512xf32>
func.func @f(%x: !m, %first: !m, %second: !m, %bias: !m) -> (!m, !m) {
  %y = linalg.matmul ins(%x, %first : !m, !m) outs(%bias : !m) -> !m
  %z = linalg.matmul ins(%y, %second : !m, !m) outs(%bias : !m) -> !m
  return %y, %z : !m, !m
}

// Threads start only for work that pays for them.
// THREADS: func.func {{.*}}@small
// THREADS-NOT: scf.parallel
// THREADS: func.func {{.*}}@large
// THREADS: scf.parallel
//--- threads.mlir
func.func @small(%a: tensor<1000xf32>) -> tensor<1000xf32> {
  %r = arith.addf %a, %a : tensor<1000xf32>
  return %r : tensor<1000xf32>
}
func.func @large(%a: tensor<1000000xf32>) -> tensor<1000000xf32> {
  %r = arith.addf %a, %a : tensor<1000000xf32>
  return %r : tensor<1000000xf32>
}

// Scalars that a body wraps in tensors, as JAX does, do not keep it from being vectorized.
// WRAPPED: arith.mulf {{.*}} vector<8xf32>
//--- wrapped.mlir
!t = tensor<64xf32>
func.func @f(%a: !t) -> !t {
  %r = linalg.map ins(%a : !t) outs(%a : !t) (%x: f32, %unused: f32) {
    %wrapped = tensor.from_elements %x : tensor<f32>
    %y = tensor.extract %wrapped[] : tensor<f32>
    %square = arith.mulf %y, %y : f32
    linalg.yield %square : f32
  }
  return %r : !t
}
