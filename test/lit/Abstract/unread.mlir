// RUN: pleat-opt %s --pleat-abstract-unread | FileCheck %s
// RUN: pleat-opt %s --pleat-load | FileCheck %s --check-prefix=LOAD --implicit-check-not=abstract.

!t = tensor<?x8xf32>

// CHECK-LABEL: @only_a_shape
// CHECK-NOT: linalg.matmul
// CHECK: %[[S:.*]] = abstract.like %arg2
// CHECK: %[[T:.*]] = abstract.materialize %[[S]]
// CHECK-NEXT: linalg.exp ins(%arg0 : tensor<?x8xf32>) outs(%[[T]] :
// LOAD-LABEL: @only_a_shape.entry
// LOAD-NOT: linalg.matmul ins
// LOAD: linalg.exp ins
func.func @only_a_shape(%x: !t, %w: tensor<8x8xf32>, %c: !t) -> !t {
  %p = linalg.matmul ins(%x, %w : !t, tensor<8x8xf32>) outs(%c : !t) -> !t
  %r = linalg.exp ins(%x : !t) outs(%p : !t) -> !t
  return %r : !t
}

// CHECK-LABEL: @accumulates
// CHECK-NEXT: %[[E:.*]] = linalg.exp ins(%arg0 : tensor<?x8xf32>) outs(%arg0 :
// CHECK-NEXT: linalg.matmul {{.*}} outs(%[[E]] :
// LOAD-LABEL: @accumulates.entry
func.func @accumulates(%x: !t, %w: tensor<8x8xf32>) -> !t {
  %e = linalg.exp ins(%x : !t) outs(%x : !t) -> !t
  %r = linalg.matmul ins(%x, %w : !t, tensor<8x8xf32>) outs(%e : !t) -> !t
  return %r : !t
}

// The tile of a loop's result stays the place to write to, and effects stay too.
// CHECK-LABEL: @destination
// CHECK-NOT: linalg.negf
// CHECK: linalg.fill {{.*}} outs(%arg3 : memref<4xf32>)
// CHECK: %[[TILE:.*]] = tensor.extract_slice
// CHECK-NEXT: linalg.fill {{.*}} outs(%[[TILE]] :
func.func @destination(%x: !t, %y: !t, %v: f32, %m: memref<4xf32>) -> !t {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %unread = linalg.negf ins(%y : !t) outs(%y : !t) -> !t
  %n = tensor.dim %unread, %c0 : !t
  linalg.fill ins(%v : f32) outs(%m : memref<4xf32>)
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%t = %x) -> !t {
    %tile = tensor.extract_slice %t[%i, 0] [1, 4] [1, 1] : !t to tensor<4xf32>
    %filled = linalg.fill ins(%v : f32) outs(%tile : tensor<4xf32>) -> tensor<4xf32>
    %next = tensor.insert_slice %filled into %t[%i, 0] [1, 4] [1, 1] : tensor<4xf32> into !t
    scf.yield %next : !t
  }
  return %r : !t
}
