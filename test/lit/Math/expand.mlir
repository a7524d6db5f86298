// RUN: pleat-opt %s --split-input-file --pleat-expand-math | FileCheck %s

// The functions of softmax, GELU and polar coordinates are straight-line code.
// CHECK-LABEL: func @no_branch
// CHECK-NOT: {{scf\.|call|fastmath|math\.(exp|erf|tanh|atan2)}}
// CHECK: return
func.func @no_branch(%x: vector<16xf32>) -> vector<16xf32> {
  %0 = math.exp %x fastmath<fast> : vector<16xf32>
  %1 = math.erf %0 : vector<16xf32>
  %2 = math.tanh %1 : vector<16xf32>
  %3 = math.atan2 %2, %x : vector<16xf32>
  return %3 : vector<16xf32>
}

// -----

// All uses on one type share one cold function, whose name avoids the program's own.
// CHECK-LABEL: func @rare_path
// CHECK: %[[ANY:.*]] = vector.reduction <or>
// CHECK-NEXT: scf.if %[[ANY]]
// CHECK-NEXT: call @[[HELPER:pleat.sin.v8xf32_[0-9]+]](
// CHECK: call @[[HELPER]](
// CHECK: func.func private @[[HELPER]]({{.*}}"cold"
// CHECK-NOT: func.func
func.func private @pleat.sin.v8xf32()
func.func @rare_path(%x: vector<8xf32>) -> vector<8xf32> {
  %0 = math.sin %x : vector<8xf32>
  %1 = math.sin %0 : vector<8xf32>
  return %1 : vector<8xf32>
}

// -----

// CHECK-LABEL: module @inner
// CHECK: call @pleat.log.f64
// CHECK: func.func private @pleat.log.f64
// CHECK: func.func private @after
module @inner {
  func.func @nested(%x: f64) -> f64 {
    %0 = math.log %x : f64
    return %0 : f64
  }
}
func.func private @after()

// -----

// CHECK-LABEL: func @scalable
// CHECK-NOT: math.{{cos|powf}}
// CHECK: call @pleat.cos.vs4xf32
// CHECK: vector.multi_reduction <or>
// CHECK: call @pleat.pow.v2xs2xf64
func.func @scalable(%x: vector<[4]xf16>, %y: vector<2x[2]xf64>) -> (vector<[4]xf16>, vector<2x[2]xf64>) {
  %0 = math.cos %x : vector<[4]xf16>
  %1 = math.powf %y, %y : vector<2x[2]xf64>
  return %0, %1 : vector<[4]xf16>, vector<2x[2]xf64>
}

// -----

// CHECK-LABEL: func @tensor
// CHECK: %[[ROWS:.*]] = tensor.dim
// CHECK: tensor.empty(%[[ROWS]]) : tensor<?x3xf32>
// CHECK: linalg.generic
// CHECK-NOT: math.sincos
// CHECK: linalg.yield %{{.*}}, %{{.*}} : f32, f32
func.func @tensor(%x: tensor<?x3xf32>) -> (tensor<?x3xf32>, tensor<?x3xf32>) {
  %sin, %cos = math.sincos %x : tensor<?x3xf32>
  return %sin, %cos : tensor<?x3xf32>, tensor<?x3xf32>
}

// -----

// CHECK-LABEL: func @square(
// CHECK-SAME: %[[X:.*]]: vector<4xf32>)
// CHECK: %[[SQUARE:.*]] = arith.mulf %[[X]], %[[X]]
// CHECK-NEXT: return %[[SQUARE]]
func.func @square(%x: vector<4xf32>) -> vector<4xf32> {
  %two = arith.constant dense<2.0> : vector<4xf32>
  %0 = math.powf %x, %two : vector<4xf32>
  return %0 : vector<4xf32>
}

// -----

// CHECK-LABEL: func @no_formula
// CHECK-NEXT: math.exp %{{.*}} : f128
// CHECK-NEXT: math.exp %{{.*}} : tensor<*xf32>
func.func @no_formula(%x: f128, %y: tensor<*xf32>) -> (f128, tensor<*xf32>) {
  %0 = math.exp %x : f128
  %1 = math.exp %y : tensor<*xf32>
  return %0, %1 : f128, tensor<*xf32>
}
