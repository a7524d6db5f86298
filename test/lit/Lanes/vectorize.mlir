// RUN: pleat-opt %s --pleat-vectorize-reshapes | FileCheck %s

// The finest groups would be [[0], [1, 2]].
// CHECK-LABEL: @expand
// CHECK: %[[V:.*]] = vector.transfer_read %arg0
// CHECK: %[[R:.*]] = lanes.expand_shape %[[V]] {{\[}}[0, 1], [2]] : vector<2x3xf32> into vector<2x1x3xf32>
// CHECK: vector.transfer_write %[[R]]
func.func @expand(%t: tensor<2x3xf32>) -> tensor<2x1x3xf32> {
  %r = tensor.expand_shape %t [[0, 1], [2]] output_shape [2, 1, 3]
      : tensor<2x3xf32> into tensor<2x1x3xf32>
  return %r : tensor<2x1x3xf32>
}

// CHECK-LABEL: @collapse
// CHECK: lanes.collapse_shape %{{.*}} {{\[}}[0], [1, 2]] : vector<2x3x4xi8> into vector<2x12xi8>
// CHECK: lanes.collapse_shape %{{.*}} [] : vector<1x1xi8> into vector<i8>
func.func @collapse(%t: tensor<2x3x4xi8>, %u: tensor<1x1xi8>) -> (tensor<2x12xi8>, tensor<i8>) {
  %r = tensor.collapse_shape %t [[0], [1, 2]] : tensor<2x3x4xi8> into tensor<2x12xi8>
  %s = tensor.collapse_shape %u [] : tensor<1x1xi8> into tensor<i8>
  return %r, %s : tensor<2x12xi8>, tensor<i8>
}

// CHECK-LABEL: @dynamic
// CHECK-NEXT: tensor.collapse_shape
func.func @dynamic(%t: tensor<?x4xf32>) -> tensor<?xf32> {
  %r = tensor.collapse_shape %t [[0, 1]] : tensor<?x4xf32> into tensor<?xf32>
  return %r : tensor<?xf32>
}
