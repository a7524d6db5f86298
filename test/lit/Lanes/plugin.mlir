// Stock mlir-opt gets the dialect and the passes from the plugin.
// RUN: mlir-opt %s --load-dialect-plugin=%plugin --load-pass-plugin=%plugin \
// RUN:   --pass-pipeline='builtin.module(func.func(pleat-canonicalize))' | FileCheck %s
// What the way back leaves needs no plugin.
// RUN: mlir-opt %s --load-dialect-plugin=%plugin --load-pass-plugin=%plugin \
// RUN:   --pass-pipeline='builtin.module(pleat-vectorize-reshapes,pleat-unroll{native-shape=4},pleat-canonicalize,pleat-lanes-to-vector)' \
// RUN:   | mlir-opt | FileCheck %s --check-prefix=STOCK

// CHECK: %[[R:.*]] = lanes.expand_shape %arg0 {{\[}}[0, 1]] : vector<4xf32> into vector<2x2xf32>
// CHECK-NEXT: return %[[R]]
// STOCK: %[[R:.*]] = vector.shape_cast %arg0 : vector<4xf32> to vector<2x2xf32>
// STOCK-NEXT: return %[[R]]
func.func @f(%v: vector<4xf32>) -> vector<2x2xf32> {
  %row = lanes.unsqueeze %v [0] : vector<4xf32> into vector<1x4xf32>
  %column = vector.transpose %row, [1, 0] : vector<1x4xf32> to vector<4x1xf32>
  %r = vector.shape_cast %column : vector<4x1xf32> to vector<2x2xf32>
  return %r : vector<2x2xf32>
}
