// RUN: pleat-opt %s --pleat-unroll=native-shape=4 | FileCheck %s
// RUN: not pleat-opt %s --pleat-unroll 2>&1 | FileCheck %s --check-prefix=USAGE
// USAGE: pleat-unroll needs a native-shape of positive sizes

// No row of the result lies within a row of the source, yet only tiles are computed and moved.
// CHECK-LABEL: @coprime_rows
// CHECK-NOT: shape_cast
// CHECK-COUNT-4: arith.addf {{.*}} : vector<1x3xf32>
// CHECK-NOT: shape_cast
// CHECK-COUNT-3: arith.mulf {{.*}} : vector<1x4xf32>
func.func @coprime_rows(%a: vector<4x3xf32>, %b: vector<3x4xf32>) -> vector<3x4xf32> {
  %sum = arith.addf %a, %a : vector<4x3xf32>
  %cast = vector.shape_cast %sum : vector<4x3xf32> to vector<3x4xf32>
  %r = arith.mulf %cast, %b : vector<3x4xf32>
  return %r : vector<3x4xf32>
}

// Each tile goes straight from the add to the multiply.
// CHECK-LABEL: @whole_tiles
// CHECK: %[[LOW:.*]] = arith.addf {{.*}} : vector<4xf32>
// CHECK: %[[HIGH:.*]] = arith.addf {{.*}} : vector<4xf32>
// CHECK-DAG: %[[ROW0:.*]] = lanes.unsqueeze %[[LOW]] [0]
// CHECK-DAG: %[[ROW1:.*]] = lanes.unsqueeze %[[HIGH]] [0]
// CHECK-DAG: arith.mulf %[[ROW0]], %[[ROW0]] : vector<1x4xf32>
// CHECK-DAG: arith.mulf %[[ROW1]], %[[ROW1]] : vector<1x4xf32>
func.func @whole_tiles(%a: vector<8xf32>) -> vector<2x4xf32> {
  %sum = arith.addf %a, %a : vector<8xf32>
  %cast = lanes.expand_shape %sum [[0, 1]] : vector<8xf32> into vector<2x4xf32>
  %r = arith.mulf %cast, %cast : vector<2x4xf32>
  return %r : vector<2x4xf32>
}
