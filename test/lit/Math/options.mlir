// RUN: pleat-opt %s --pleat-expand-math | FileCheck %s --check-prefix=NATIVE
// RUN: pleat-opt %s --pleat-expand-math="fma=false rounding=false" \
// RUN:   | FileCheck %s --implicit-check-not="math.{{fma|floor|round|exp}}"
// RUN: mlir-opt %s --load-pass-plugin=%plugin --pass-pipeline="builtin.module(pleat-expand-math)" \
// RUN:   | FileCheck %s --check-prefix=NATIVE
// RUN: pleat-opt %s --pleat-expand-math=precise | FileCheck %s --check-prefix=PRECISE
// RUN: not pleat-opt %s --pass-pipeline="builtin.module(func.func(pleat-expand-math))" 2>&1 \
// RUN:   | FileCheck %s --check-prefix=MISPLACED

// CHECK: func @instructions

// NATIVE: math.floor
// NATIVE-NEXT: math.fma
// NATIVE-NEXT: math.sqrt
// NATIVE-NOT: {{f64|math\.exp}}

// PRECISE: math.sqrt %{{.*}} : vector<8xf32>
// PRECISE-NEXT: arith.extf %{{.*}} to vector<8xf64>

// MISPLACED: options.mlir:[[@LINE+1]]:1: error: pleat-expand-math adds functions, so it must run on a module
func.func @instructions(%x: vector<8xf32>) -> vector<8xf32> {
  %0 = math.floor %x : vector<8xf32>
  %1 = math.fma %0, %x, %x : vector<8xf32>
  %2 = math.sqrt %1 : vector<8xf32>
  %3 = math.exp %2 : vector<8xf32>
  return %3 : vector<8xf32>
}
