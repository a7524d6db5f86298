// RUN: pleat-opt %s --pleat-load --pleat-normalize --pleat-group --pleat-bufferize | FileCheck %s
// RUN: mlir-opt %s --load-dialect-plugin=%plugin --load-pass-plugin=%plugin \
// RUN:   --pass-pipeline='builtin.module(pleat-load,pleat-normalize,pleat-group,pleat-bufferize)' \
// RUN:   | FileCheck %s

// The result is computed in the caller's buffer.
// CHECK-LABEL: func @square.entry
// CHECK-SAME:    memref<?xf32>
// CHECK-NOT:     memref.alloc
// CHECK-NOT:     memref.copy
// CHECK:         return
func.func @square(%a: tensor<?xf32>) -> tensor<?xf32> {
  %r = arith.mulf %a, %a : tensor<?xf32>
  return %r : tensor<?xf32>
}

// An argument is never written: the update goes to its copy in the result.
// CHECK-LABEL: func @update.entry
// CHECK-SAME:    (%[[A:[^:]*]]: memref<4096xf32>{{.*}}, %[[R:[^:]*]]: memref<4096xf32>)
// CHECK-NOT:     memref.alloc
// CHECK:         memref.copy %[[A]], %[[R]]
// CHECK:         memref.store %{{.*}}, %[[R]]
// CHECK-NOT:     memref.copy
// CHECK:         return
func.func @update(%a: tensor<4096xf32>, %x: f32, %i: index) -> tensor<4096xf32> {
  %r = tensor.insert %x into %a[%i] : tensor<4096xf32>
  return %r : tensor<4096xf32>
}

// CHECK-LABEL: func @temporary.entry
// CHECK:         %[[T:.*]] = memref.alloc
// CHECK:         memref.dealloc %[[T]]
func.func @temporary(%a: tensor<4096xf32>, %x: f32, %i: index, %j: index) -> f32 {
  %t = tensor.insert %x into %a[%i] : tensor<4096xf32>
  %r = tensor.extract %t[%j] : tensor<4096xf32>
  return %r : f32
}
