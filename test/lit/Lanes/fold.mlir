// The ops' own folders, as upstream's canonicalizer runs them.
// RUN: pleat-opt %s --canonicalize | FileCheck %s --implicit-check-not=lanes.

// CHECK-LABEL: @there_and_back
// CHECK-NEXT: return %arg0, %arg0, %arg0, %arg0
func.func @there_and_back(%v: vector<4xf32>)
    -> (vector<4xf32>, vector<4xf32>, vector<4xf32>, vector<4xf32>) {
  %0 = lanes.expand_shape %v [[0, 1]] : vector<4xf32> into vector<2x2xf32>
  %1 = lanes.collapse_shape %0 [[0, 1]] : vector<2x2xf32> into vector<4xf32>
  %2 = lanes.unsqueeze %v [1] : vector<4xf32> into vector<4x1xf32>
  %3 = lanes.squeeze %2 [1] : vector<4x1xf32> into vector<4xf32>
  %4 = lanes.shape_cast %v : vector<4xf32> into vector<4xf32>
  %5 = lanes.view %v <table [0, 1, 2, 3]> : vector<4xf32> into vector<4xf32>
  return %1, %3, %4, %5 : vector<4xf32>, vector<4xf32>, vector<4xf32>, vector<4xf32>
}

// CHECK-LABEL: @constants
// CHECK-DAG: arith.constant dense<{{\[}}[1, 2], [3, 4]]>
// CHECK-DAG: arith.constant dense<[4, 9, 1]>
func.func @constants() -> (vector<2x2xi32>, vector<3xi32>) {
  %v = arith.constant dense<[1, 2, 3, 4]> : vector<4xi32>
  %x = arith.constant 9 : i32
  %0 = lanes.expand_shape %v : vector<4xi32> into vector<2x2xi32>
  %1 = lanes.view %v, %x <table [3, 4, 0]> : vector<4xi32>, i32 into vector<3xi32>
  return %0, %1 : vector<2x2xi32>, vector<3xi32>
}
