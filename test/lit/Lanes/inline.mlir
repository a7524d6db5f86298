// RUN: pleat-opt %s --inline | FileCheck %s --implicit-check-not=call

func.func private @column(%v: vector<4xf32>) -> vector<4x1xf32> {
  %r = lanes.unsqueeze %v [1] : vector<4xf32> into vector<4x1xf32>
  return %r : vector<4x1xf32>
}

// CHECK-LABEL: @f
// CHECK-NEXT: lanes.unsqueeze
func.func @f(%v: vector<4xf32>) -> vector<4x1xf32> {
  %r = call @column(%v) : (vector<4xf32>) -> vector<4x1xf32>
  return %r : vector<4x1xf32>
}
