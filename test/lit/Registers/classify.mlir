// RUN: pleat-opt %s --pleat-classify-movement="register=4x4" --verify-diagnostics -o /dev/null
// RUN: not pleat-opt %s --pleat-classify-movement="register=4x0" 2>&1 | FileCheck %s

// CHECK: error: pleat-classify-movement needs a register of one or two sizes

func.func @reshapes(%row: vector<4xf32>, %column: vector<4x1xf32>, %tile: vector<4x4xf32>,
                    %deep: vector<1x1x4x4xf32>, %rows: vector<4x1x4xf32>,
                    %long: vector<13x1xf32>, %odd: vector<2x3xf32>, %scalable: vector<[4]xf32>) {
  // expected-remark @below {{free}}
  %0 = vector.shape_cast %row : vector<4xf32> to vector<1x4xf32>
  // expected-remark @below {{free}}
  %1 = vector.shape_cast %deep : vector<1x1x4x4xf32> to vector<4x4xf32>
  // expected-remark @below {{free}}
  %2 = lanes.unsqueeze %tile [0, 1] : vector<4x4xf32> into vector<1x1x4x4xf32>
  // expected-remark @below {{a transpose}}
  %3 = vector.shape_cast %column : vector<4x1xf32> to vector<4xf32>
  // expected-remark @below {{a transpose}}
  %4 = vector.shape_cast %row : vector<4xf32> to vector<4x1xf32>
  // expected-remark @below {{regroups whole rows into 1 register}}
  %5 = vector.shape_cast %rows : vector<4x1x4xf32> to vector<4x4xf32>
  // expected-remark @below {{regroups whole rows into 3 registers}}
  %6 = vector.shape_cast %tile : vector<4x4xf32> to vector<4x1x4xf32>
  // expected-remark @below {{4 independent transposes}}
  %7 = vector.shape_cast %long : vector<13x1xf32> to vector<13xf32>
  // expected-remark @below {{a general shuffle}}
  %8 = vector.shape_cast %odd : vector<2x3xf32> to vector<6xf32>
  // expected-remark @below {{a broadcast}}
  %9 = vector.broadcast %column : vector<4x1xf32> to vector<4x4xf32>
  // expected-remark @below {{not classified}}
  %10 = vector.shape_cast %scalable : vector<[4]xf32> to vector<1x[4]xf32>
  return
}
