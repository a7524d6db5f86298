// RUN: pleat-opt %s --pleat-llvm=threads=2 | FileCheck %s
// RUN: pleat-opt %s --pleat-llvm=threads=1 | FileCheck %s --check-prefix=SERIAL

// CHECK: loop_annotation<unroll
// CHECK-LABEL: llvm.func @annotated
// CHECK: llvm.br {{.*}}loop_annotation
func.func @annotated(%m: memref<?xindex>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    memref.store %i, %m[%i] : memref<?xindex>
  } {llvm.loop_annotation = #llvm.loop_annotation<unroll = <disable = true>>}
  return
}

// CHECK: llvm.func @threaded.body.parallel{{.*}}pleat.parallel
// SERIAL-NOT: pleat.parallel
func.func @threaded(%m: memref<?xindex>, %n: index) {
  scf.forall (%i) in (%n) {
    memref.store %i, %m[%i] : memref<?xindex>
  }
  return
}
