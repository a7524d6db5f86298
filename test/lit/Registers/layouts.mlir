// RUN: pleat-opt %s --pleat-assign-layouts="cpu=znver3" | pleat-opt | FileCheck %s
// RUN: pleat-opt %s --pleat-lower-to-registers="cpu=znver3" | FileCheck %s --check-prefix=LOW
// RUN: pleat-opt %s --pleat-assign-layouts="cpu=znver3" --emit-bytecode \
// RUN:   | pleat-opt --pleat-lower-to-registers="cpu=znver3" | FileCheck %s --check-prefix=LOW
// RUN: mlir-opt %s --load-dialect-plugin=%plugin --load-pass-plugin=%plugin \
// RUN:   --pass-pipeline='builtin.module(pleat-lower-to-registers{target=x86-64 cpu=znver3})' \
// RUN:   | mlir-opt | FileCheck %s --check-prefix=LOW

// CHECK-LABEL: @tails_overlap
//       CHECK:   registers.relayout %{{.*}} <8, <strided [2 by 5, 8 by 1]>> : vector<13x1xf32>
//   LOW-LABEL: @tails_overlap
// LOW-COUNT-2:   arith.mulf %{{.*}} : vector<8xf32>
//     LOW-NOT:   vector.shuffle
func.func @tails_overlap(%memory: memref<13x1xf32>) {
  %c0 = arith.constant 0 : index
  %v = vector.load %memory[%c0, %c0] : memref<13x1xf32>, vector<13x1xf32>
  %r = arith.mulf %v, %v : vector<13x1xf32>
  vector.store %r, %memory[%c0, %c0] : memref<13x1xf32>, vector<13x1xf32>
  return
}

// A column is one register, in a loop and between functions.
//   LOW-LABEL: @loop(%{{.*}}: vector<8xf32>, %{{.*}}: index) -> vector<8xf32>
//         LOW:   scf.for {{.*}} -> (vector<8xf32>)
//    LOW-NEXT:     arith.addf
//    LOW-NEXT:     scf.yield
func.func @loop(%start: vector<8x1xf32>, %count: index) -> vector<1x8xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %last = scf.for %i = %c0 to %count step %c1 iter_args(%sum = %start) -> vector<8x1xf32> {
    %row = vector.transpose %sum, [1, 0] : vector<8x1xf32> to vector<1x8xf32>
    %twice = arith.addf %row, %row : vector<1x8xf32>
    %column = vector.shape_cast %twice : vector<1x8xf32> to vector<8x1xf32>
    scf.yield %column : vector<8x1xf32>
  }
  %r = vector.shape_cast %last : vector<8x1xf32> to vector<1x8xf32>
  return %r : vector<1x8xf32>
}

// A given layout is kept, and its padding is not divided by.
// CHECK-LABEL: @given
//       CHECK:   registers.relayout %{{.*}} <4, <table [0, 1, 2, -1, 3, 4, 5, -1]>>
//   CHECK-NOT:   registers.relayout
//   LOW-LABEL: @given
// LOW-COUNT-2:   arith.divsi %{{.*}} : vector<4xi32>
func.func @given(%v: vector<2x3xi32>) -> vector<2x3xi32> {
  %rows = registers.relayout %v <4, <table [0, 1, 2, -1, 3, 4, 5, -1]>> : vector<2x3xi32>
  %r = arith.divsi %rows, %rows : vector<2x3xi32>
  return %r : vector<2x3xi32>
}

// CHECK-LABEL: @zero_d
//   LOW-LABEL: @zero_d(%{{.*}}: f32) -> f32
//    LOW-NEXT:   arith.addf %{{.*}} : f32
//    LOW-NEXT:   return
func.func @zero_d(%v: vector<f32>) -> vector<f32> {
  %r = arith.addf %v, %v : vector<f32>
  return %r : vector<f32>
}

//   LOW-LABEL: @large(%{{.*}}: memref<4096x4096xf32>) -> memref<4096x4096xf32>
//         LOW:   scf.for
func.func @large(%v: vector<4096x4096xf32>) -> vector<4096x4096xf32> {
  %r = vector.transpose %v, [1, 0] : vector<4096x4096xf32> to vector<4096x4096xf32>
  return %r : vector<4096x4096xf32>
}
