// DEFINE: %{ops} = --ops=%S/../../../examples/ops.yaml
// RUN: pleat-opt %s %{ops} --cse --emit-bytecode | pleat-opt %{ops} | FileCheck %s
// RUN: pleat-opt %s %{ops} --cse --mlir-print-op-generic | pleat-opt %{ops} | FileCheck %s
// RUN: mlir-opt %s --load-dialect-plugin=%plugin %{ops} --cse | FileCheck %s
// What lowering leaves needs no plugin.
// RUN: mlir-opt %s --load-dialect-plugin=%plugin --load-pass-plugin=%plugin %{ops} \
// RUN:   --pass-pipeline='builtin.module(pleat-lower-compute,pleat-lower-abstract)' \
// RUN:   | mlir-opt | FileCheck %s --check-prefix=STOCK
// RUN: not mlir-opt %s --load-dialect-plugin=%plugin --ops=%s 2>&1 | FileCheck %s --check-prefix=BAD
// RUN: not pleat-opt %s 2>&1 | FileCheck %s --check-prefix=MISSING

// BAD: ops.mlir:{{[0-9]+}}:{{[0-9]+}}: error:
// MISSING: error: custom op 'compute.distances' is in no table

// CHECK-LABEL: @product
// CHECK-NEXT: compute.matmul ins(%arg0, %arg1 : tensor<?x8xf32>, tensor<8x4xf32>) outs(%arg2 : !abstract.tensor<?x4xf32>) -> tensor<?x4xf32>
// STOCK-LABEL: @product
// STOCK: %[[EMPTY:.*]] = tensor.empty(%arg2)
// STOCK: %[[ZERO:.*]] = linalg.fill {{.*}} outs(%[[EMPTY]]
// STOCK: linalg.generic {{.*}}["parallel", "parallel", "reduction"]{{.*}} outs(%[[ZERO]]
// STOCK-NEXT: ^bb0
// STOCK-NEXT: arith.mulf
// STOCK-NEXT: arith.addf
// STOCK-NEXT: linalg.yield
func.func @product(%a: tensor<?x8xf32>, %b: tensor<8x4xf32>, %s: !abstract.tensor<?x4xf32>) -> tensor<?x4xf32> {
  %c = compute.matmul ins(%a, %b : tensor<?x8xf32>, tensor<8x4xf32>) outs(%s : !abstract.tensor<?x4xf32>) -> tensor<?x4xf32>
  return %c : tensor<?x4xf32>
}

// Equal ops merge. Ops that differ in name or attributes do not, nor do those on memrefs.
// CHECK-LABEL: @merges
// CHECK-NEXT: %[[A:.*]] = compute.leaky_relu ins
// CHECK-NEXT: %[[B:.*]] = compute.leaky_relu {alpha = 5.000000e-01 : f64} ins
// CHECK-NEXT: %[[C:.*]] = compute.exp ins
// CHECK-NEXT: compute.exp ins(%arg1 : memref<4xf32>) outs(%arg1 : memref<4xf32>){{$}}
// CHECK-NEXT: compute.exp ins(%arg1
// CHECK-NEXT: return %[[A]], %[[A]], %[[B]], %[[C]]
!t = tensor<4xf32>
func.func @merges(%x: !t, %m: memref<4xf32>) -> (!t, !t, !t, !t) {
  %a = compute.leaky_relu ins(%x : !t) outs(%x : !t) -> !t
  %same = compute.leaky_relu ins(%x : !t) outs(%x : !t) -> !t
  %b = compute.leaky_relu {alpha = 0.5} ins(%x : !t) outs(%x : !t) -> !t
  %c = compute.exp ins(%x : !t) outs(%x : !t) -> !t
  %dead = compute.log ins(%x : !t) outs(%x : !t) -> !t
  compute.exp ins(%m : memref<4xf32>) outs(%m : memref<4xf32>)
  compute.exp ins(%m : memref<4xf32>) outs(%m : memref<4xf32>)
  return %a, %same, %b, %c : !t, !t, !t, !t
}

// CHECK-LABEL: @of_a_table
// CHECK-NEXT: compute.distances ins
func.func @of_a_table(%p: tensor<2x3xf32>) -> tensor<2x2xf32> {
  %d = compute.distances ins(%p, %p : tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x2xf32>
  return %d : tensor<2x2xf32>
}
