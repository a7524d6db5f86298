// RUN: pleat-opt %s --pleat-tile-compute=sizes=4,8,16 --canonicalize | FileCheck %s

// Only a tile is materialized and filled, and the innermost loop carries its partial sums.
// CHECK-LABEL: @product
// CHECK-NOT: abstract.materialize
// CHECK: scf.for
// CHECK: scf.for
// CHECK: %[[S:.*]] = abstract.make() : !abstract.tensor<4x8xf32>
// CHECK: %[[T:.*]] = abstract.materialize %[[S]]
// CHECK: %[[ZERO:.*]] = linalg.fill {{.*}} outs(%[[T]] :
// CHECK: scf.for {{.*}} iter_args(%[[SUM:.*]] = %[[ZERO]])
// CHECK: %[[NEXT:.*]] = compute.matmul ins({{.*}} : tensor<4x16xf32>, tensor<16x8xf32>) outs(%[[SUM]] :
// CHECK-NEXT: scf.yield %[[NEXT]]
func.func @product(%a: tensor<32x64xf32>, %b: tensor<64x32xf32>) -> tensor<32x32xf32> {
  %s = abstract.make() : !abstract.tensor<32x32xf32>
  %c = compute.matmul ins(%a, %b : tensor<32x64xf32>, tensor<64x32xf32>) outs(%s : !abstract.tensor<32x32xf32>) -> tensor<32x32xf32>
  return %c : tensor<32x32xf32>
}

// CHECK-LABEL: @elementwise
// CHECK-NOT: abstract.materialize
// CHECK: compute.exp ins(%{{.*}} : tensor<4xf32>) outs(%{{.*}} : !abstract.tensor<4xf32>)
func.func @elementwise(%x: tensor<32xf32>, %s: !abstract.tensor<32xf32>) -> tensor<32xf32> {
  %r = compute.exp ins(%x : tensor<32xf32>) outs(%s : !abstract.tensor<32xf32>) -> tensor<32xf32>
  return %r : tensor<32xf32>
}
