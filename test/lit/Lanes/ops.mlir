// Text and bytecode give the ops back as written.
// RUN: pleat-opt %s | pleat-opt | FileCheck %s
// RUN: pleat-opt %s --emit-bytecode | pleat-opt | FileCheck %s
// RUN: pleat-opt %s --pleat-lanes-to-vector | FileCheck %s --check-prefix=LOW --implicit-check-not=lanes.

// CHECK-LABEL: @reshapes
// LOW-LABEL: @reshapes
func.func @reshapes(%row: vector<4xf32>, %box: vector<2x3x4xf32>) {
  // CHECK: lanes.expand_shape %arg0 {{\[}}[0, 1]] : vector<4xf32> into vector<1x4xf32>
  // LOW: vector.broadcast %arg0 : vector<4xf32> to vector<1x4xf32>
  %0 = lanes.expand_shape %row [[0, 1]] : vector<4xf32> into vector<1x4xf32>
  // CHECK: lanes.expand_shape %arg0 : vector<4xf32> into vector<2x2xf32>
  // LOW: vector.shape_cast %arg0 : vector<4xf32> to vector<2x2xf32>
  %1 = lanes.expand_shape %row : vector<4xf32> into vector<2x2xf32>
  // CHECK: lanes.collapse_shape %arg1 : vector<2x3x4xf32> into vector<24xf32>
  %2 = lanes.collapse_shape %box : vector<2x3x4xf32> into vector<24xf32>
  // CHECK: lanes.unsqueeze %arg0 [1] : vector<4xf32> into vector<4x1xf32>
  %3 = lanes.unsqueeze %row [1] : vector<4xf32> into vector<4x1xf32>
  // CHECK: lanes.squeeze %{{.*}} [1] : vector<4x1xf32> into vector<4xf32>
  %4 = lanes.squeeze %3 [1] : vector<4x1xf32> into vector<4xf32>
  // CHECK: lanes.shape_cast %arg1 collapse {{\[}}[0, 1], [2]] expand {{\[}}[0], [1, 2]] :
  %5 = lanes.shape_cast %box collapse [[0, 1], [2]] expand [[0], [1, 2]]
      : vector<2x3x4xf32> into vector<6x2x2xf32>
  // CHECK: lanes.shape_cast %arg1 : vector<2x3x4xf32> into vector<3x8xf32>
  %6 = lanes.shape_cast %box : vector<2x3x4xf32> into vector<3x8xf32>
  return
}

// CHECK-LABEL: @scalable
func.func @scalable(%v: vector<[4]xf32>) {
  // CHECK: into vector<1x[4]xf32>
  %0 = lanes.expand_shape %v [[0, 1]] : vector<[4]xf32> into vector<1x[4]xf32>
  // CHECK: into vector<[1]x4xf32>
  %1 = lanes.expand_shape %v [[0, 1]] : vector<[4]xf32> into vector<[1]x4xf32>
  // CHECK: into vector<[2]x2xf32>
  %2 = lanes.expand_shape %v [[0, 1]] : vector<[4]xf32> into vector<[2]x2xf32>
  // CHECK: lanes.view %arg0, %arg0 <strided {{\[}}[4] by 1, 2 by [4]]>
  %3 = lanes.view %v, %v <strided [[4] by 1, 2 by [4]]>
      : vector<[4]xf32>, vector<[4]xf32> into vector<[8]xf32>
  return
}

// CHECK-LABEL: @zero_d
func.func @zero_d(%v: vector<f32>) {
  // CHECK: lanes.expand_shape %arg0 [] : vector<f32> into vector<1x1xf32>
  %0 = lanes.expand_shape %v [] : vector<f32> into vector<1x1xf32>
  // CHECK: lanes.collapse_shape %{{.*}} : vector<1x1xf32> into vector<f32>
  %1 = lanes.collapse_shape %0 : vector<1x1xf32> into vector<f32>
  // CHECK: lanes.unsqueeze %arg0 [0] : vector<f32> into vector<1xf32>
  %2 = lanes.unsqueeze %v [0] : vector<f32> into vector<1xf32>
  // CHECK: lanes.squeeze %{{.*}} [0] : vector<1xf32> into vector<f32>
  %3 = lanes.squeeze %2 [0] : vector<1xf32> into vector<f32>
  // CHECK: lanes.shape_cast %arg0 : vector<f32> into vector<f32>
  %4 = lanes.shape_cast %v : vector<f32> into vector<f32>
  // CHECK: lanes.view %arg0 <strided []> : vector<f32> into vector<f32>
  %5 = lanes.view %v <table [0]> : vector<f32> into vector<f32>
  return
}

// A map is brought to its normal form as it is read.
// CHECK-LABEL: @maps
func.func @maps(%v: vector<2x3xf32>, %x: f32) {
  // CHECK: lanes.view %arg0 <strided [3 by 1, 2 by 3]>
  %0 = lanes.view %v <table [0, 3, 1, 4, 2, 5]> : vector<2x3xf32> into vector<6xf32>
  // CHECK: lanes.view %arg0 <strided [4 by 1] offset 2>
  %1 = lanes.view %v <strided [2 by 2, 2 by 1] offset 2> : vector<2x3xf32> into vector<4xf32>
  // CHECK: lanes.view %arg0, %arg1 <table [6, 0, 5, -1]> : vector<2x3xf32>, f32 into vector<2x2xf32>
  %2 = lanes.view %v, %x <table [6, 0, 5, -1]> : vector<2x3xf32>, f32 into vector<2x2xf32>
  return
}
