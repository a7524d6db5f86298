// RUN: pleat explain %s --cpu znver3 | FileCheck %s
// RUN: pleat compile %s --cpu znver3 --warn-shuffles -o %t.s 2>&1 \
// RUN:   | FileCheck %s --check-prefix=WARN --implicit-check-not=warning

func.func @f(%a: memref<8xf32>, %b: memref<8xf32>, %out: memref<16xf32>, %half: memref<4xf32>) {
  %c0 = arith.constant 0 : index
  %x = vector.load %a[%c0] : memref<8xf32>, vector<8xf32>
  %y = vector.load %b[%c0] : memref<8xf32>, vector<8xf32>
  %sum = arith.addf %x, %y : vector<8xf32>
  // CHECK: explain.mlir:[[#@LINE+1]]:13: vector.shape_cast vector<8xf32> -> vector<8x1xf32>: free
  %column = vector.shape_cast %sum : vector<8xf32> to vector<8x1xf32>
  %square = arith.mulf %column, %column : vector<8x1xf32>
  // CHECK: explain.mlir:[[#@LINE+1]]:10: vector.shape_cast {{.*}}: free
  %row = vector.shape_cast %square : vector<8x1xf32> to vector<8xf32>
  //      CHECK: explain.mlir:[[#@LINE+6]]:11: vector.interleave {{.*}}: 4 shuffles (2 unpck, 2 vperm2f128)
  // CHECK-NEXT:   before [a0 a1 a2 a3 a4 a5 a6 a7]
  // CHECK-NEXT:          [b0 b1 b2 b3 b4 b5 b6 b7]
  // CHECK-NEXT:   after  [a0 b0 a1 b1 a2 b2 a3 b3] stored
  // CHECK-NEXT:          [a4 b4 a5 b5 a6 b6 a7 b7] stored
  // WARN: explain.mlir:[[#@LINE+1]]:11: warning: this movement is not free: it takes 4 shuffles
  %both = vector.interleave %sum, %row : vector<8xf32> -> vector<16xf32>
  vector.store %both, %out[%c0] : memref<16xf32>, vector<16xf32>
  // CHECK: explain.mlir:[[#@LINE+1]]:11: vector.extract_strided_slice {{.*}}: folded into memory
  %some = vector.extract_strided_slice %x {offsets = [3], sizes = [4], strides = [1]} : vector<8xf32> to vector<4xf32>
  vector.store %some, %half[%c0] : memref<4xf32>, vector<4xf32>
  return
}
