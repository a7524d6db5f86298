// RUN: pleat-opt %s --pleat-load --pleat-normalize --pleat-group --pleat-bufferize | FileCheck %s
// RUN: pleat-opt %s --pleat-load=check-bounds=false --pleat-normalize --pleat-group \
// RUN:   --pleat-bufferize | FileCheck %s
// RUN: mlir-opt %s --load-dialect-plugin=%plugin --load-pass-plugin=%plugin \
// RUN:   --pass-pipeline='builtin.module(pleat-load,pleat-normalize,pleat-group,pleat-bufferize)' \
// RUN:   | FileCheck %s

// The result is computed in the caller's buffer.
// CHECK-LABEL: func @square.entry
// CHECK-SAME:    memref<?xf32>
// CHECK-NOT:     memref.alloc
// CHECK-NOT:     memref.copy
// CHECK:         return
func.func @square(%a: tensor<?xf32>) -> tensor<?xf32> {
  %r = arith.mulf %a, %a : tensor<?xf32>
  return %r : tensor<?xf32>
}

// An argument is never written: the update goes to its copy in the result.
// CHECK-LABEL: func @update.entry
// CHECK-SAME:    (%[[A:[^:]*]]: memref<4096xf32>{{.*}}, %[[R:[^:]*]]: memref<4096xf32>)
// CHECK-NOT:     memref.alloc
// CHECK:         memref.copy %[[A]], %[[R]]
// CHECK:         memref.store %{{.*}}, %[[R]]
// CHECK-NOT:     memref.copy
// CHECK:         return
func.func @update(%a: tensor<4096xf32>, %x: f32, %i: index) -> tensor<4096xf32> {
  %r = tensor.insert %x into %a[%i] : tensor<4096xf32>
  return %r : tensor<4096xf32>
}

// CHECK-LABEL: func @temporary.entry
// CHECK:         %[[T:.*]] = memref.alloc
// CHECK:         memref.dealloc %[[T]]
func.func @temporary(%a: tensor<4096xf32>, %x: f32, %i: index, %j: index) -> f32 {
  %t = tensor.insert %x into %a[%i] : tensor<4096xf32>
  %r = tensor.extract %t[%j] : tensor<4096xf32>
  return %r : f32
}

// A tile is updated where it lies, through a branch and a call.
// CHECK-LABEL: func private @poke
// CHECK-NOT:     memref.{{alloc|copy}}
// CHECK-LABEL: func @tiles.entry
// CHECK-NOT:     memref.alloc
// CHECK:         memref.copy
// CHECK-NOT:     memref.{{alloc|copy}}
// CHECK:         return
!t = tensor<64x64xf32>
!row = tensor<64xf32>
func.func private @poke(%t: !t, %x: f32, %i: index) -> !t attributes {no_inline} {
  %r = tensor.insert %x into %t[%i, %i] : !t
  return %r : !t
}
func.func @tiles(%a: !t, %x: f32, %c: i1) -> !t {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 63 : index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%t = %a) -> !t {
    %j = arith.addi %i, %c1 : index
    %above = tensor.extract_slice %t[%i, 0][1, 64][1, 1] : !t to !row
    %row = tensor.extract_slice %t[%j, 0][1, 64][1, 1] : !t to !row
    %sum = arith.addf %above, %row : !row
    %u = tensor.insert_slice %sum into %t[%j, 0][1, 64][1, 1] : !row into !t
    %v = scf.if %c -> !t {
      %poked = func.call @poke(%u, %x, %i) : (!t, f32, index) -> !t
      scf.yield %poked : !t
    } else {
      scf.yield %u : !t
    }
    scf.yield %v : !t
  }
  return %r : !t
}

// The steps of a stencil swap two buffers.
// CHECK-LABEL: func @stencil.entry
// CHECK:         scf.for {{.*}} iter_args(%[[OLD:[^ ]*]] = %{{.*}}, %[[NEW:[^ ]*]] = %{{.*}})
// CHECK-NOT:       memref.{{alloc|copy}}
// CHECK:           scf.yield %[[NEW]], %[[OLD]]
func.func @stencil(%a: tensor<4096xf32>, %n: index) -> tensor<4096xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%t = %a) -> tensor<4096xf32> {
    %left = tensor.extract_slice %t[0][4094][1] : tensor<4096xf32> to tensor<4094xf32>
    %right = tensor.extract_slice %t[2][4094][1] : tensor<4096xf32> to tensor<4094xf32>
    %sum = arith.addf %left, %right : tensor<4094xf32>
    %next = tensor.insert_slice %sum into %t[1][4094][1] : tensor<4094xf32> into tensor<4096xf32>
    scf.yield %next : tensor<4096xf32>
  }
  return %r : tensor<4096xf32>
}

// A large splat is not stored.
// CHECK-LABEL: func @splat.entry
// CHECK-NOT:     memref.{{get_global|alloc|copy}}
// CHECK:         return
func.func @splat(%x: f32, %i: index) -> tensor<1000000xf32> {
  %ones = arith.constant dense<1.0> : tensor<1000000xf32>
  %r = tensor.insert %x into %ones[%i] : tensor<1000000xf32>
  return %r : tensor<1000000xf32>
}

// A pivot row that is still needed is copied, and not its matrix.
// CHECK-LABEL: func @pivot.entry
// CHECK-NOT:     memref.alloc{{.*}}64x64
// CHECK:         memref.alloc() {{.*}} memref<64xf32>
// CHECK-NOT:     memref.alloc
// CHECK:         return
func.func @pivot(%a: !t, %n: index) -> !t {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%outer = %a) -> !t {
    %row = tensor.extract_slice %outer[%i, 0][1, 64][1, 1] : !t to !row
    %next = scf.for %j = %c0 to %n step %c1 iter_args(%inner = %outer) -> !t {
      %x = tensor.extract %row[%j] : !row
      %u = tensor.insert %x into %inner[%j, %i] : !t
      scf.yield %u : !t
    }
    scf.yield %next : !t
  }
  return %r : !t
}

// A loop whose tensor grows cannot begin as the slice that it ends up in.
// CHECK-LABEL: func @grow.entry
// CHECK-NOT:     memref.subview
// CHECK:         scf.for
func.func @grow(%a: tensor<16xf32>, %x: tensor<2xf32>, %n: index) -> tensor<16xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %none = tensor.empty(%c0) : tensor<?xf32>
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%t = %none) -> tensor<?xf32> {
    %longer = tensor.concat dim(0) %t, %x : (tensor<?xf32>, tensor<2xf32>) -> tensor<?xf32>
    scf.yield %longer : tensor<?xf32>
  }
  %size = arith.addi %n, %n : index
  %u = tensor.insert_slice %r into %a[1][%size][1] : tensor<?xf32> into tensor<16xf32>
  return %u : tensor<16xf32>
}
