// RUN: pleat-opt %s --emit-bytecode | pleat-opt | FileCheck %s
// RUN: pleat-opt %s --canonicalize | FileCheck %s --check-prefix=FOLD

// CHECK-LABEL: @sizes
// CHECK: abstract.make(%arg0) : !abstract.tensor<4x?xf32>
// CHECK: abstract.cast %{{.*}} : !abstract.tensor<4x?xf32> to !abstract.tensor<*xf32>
// CHECK: abstract.dim %{{.*}}, %c0 : !abstract.tensor<*xf32>
// CHECK: abstract.rank %{{.*}} : !abstract.tensor<*xf32>
// FOLD-LABEL: @sizes
// FOLD-NOT: abstract.
// FOLD: return %c4, %arg0, %c2
func.func @sizes(%n: index) -> (index, index, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %s = abstract.make(%n) : !abstract.tensor<4x?xf32>
  %any = abstract.cast %s : !abstract.tensor<4x?xf32> to !abstract.tensor<*xf32>
  %rows = abstract.dim %any, %c0 : !abstract.tensor<*xf32>
  %columns = abstract.dim %any, %c1 : !abstract.tensor<*xf32>
  %rank = abstract.rank %any : !abstract.tensor<*xf32>
  return %rows, %columns, %rank : index, index, index
}

// CHECK-LABEL: @bridge
// CHECK: abstract.like %arg0 : tensor<*xcomplex<f32>>
// CHECK: abstract.materialize %{{.*}} : !abstract.tensor<*xcomplex<f32>>
// FOLD-LABEL: @bridge
// FOLD-NEXT: %[[S:.*]] = abstract.like %arg0
// FOLD-NEXT: %[[D:.*]] = tensor.dim %arg0, %arg1
// FOLD-NEXT: return %[[S]], %[[D]]
func.func @bridge(%t: tensor<*xcomplex<f32>>, %i: index) -> (!abstract.tensor<*xcomplex<f32>>, index) {
  %s = abstract.like %t : tensor<*xcomplex<f32>>
  %real = abstract.materialize %s : !abstract.tensor<*xcomplex<f32>>
  %again = abstract.like %real : tensor<*xcomplex<f32>>
  %d = tensor.dim %real, %i : tensor<*xcomplex<f32>>
  return %again, %d : !abstract.tensor<*xcomplex<f32>>, index
}
