// Maps move across other ops until they cancel or fold.
// RUN: pleat-opt %s --pleat-canonicalize | FileCheck %s --implicit-check-not=vector.transpose \
// RUN:   --implicit-check-not=shape_cast --implicit-check-not=lanes.

!wide = vector<4x8xf32>
!tall = vector<8x4xf32>

// CHECK-LABEL: @loop_and_branch
// CHECK: scf.for {{.*}} -> (vector<4x8xf32>)
// CHECK: scf.if {{.*}} -> (vector<4x8xf32>)
func.func @loop_and_branch(%a: !wide, %b: !wide, %n: index, %flag: i1) -> !wide {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %init = vector.transpose %a, [1, 0] : !wide to !tall
  %sum = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %init) -> !tall {
    %next = scf.if %flag -> !tall {
      %t = vector.transpose %b, [1, 0] : !wide to !tall
      %more = arith.addf %acc, %t : !tall
      scf.yield %more : !tall
    } else {
      scf.yield %acc : !tall
    }
    scf.yield %next : !tall
  }
  %r = vector.transpose %sum, [1, 0] : !tall to !wide
  return %r : !wide
}

// CHECK-LABEL: @reduction
// CHECK-NEXT: vector.multi_reduction <add>, %arg0, %arg1 [0] : vector<4x8xf32> to vector<8xf32>
func.func @reduction(%v: !wide, %acc: vector<8xf32>) -> vector<8xf32> {
  %t = vector.transpose %v, [1, 0] : !wide to !tall
  %r = vector.multi_reduction <add>, %t, %acc [1] : !tall to vector<8xf32>
  return %r : vector<8xf32>
}

// CHECK-LABEL: @single_value
// CHECK-NEXT: %[[R:.*]] = vector.reduction <add>, %arg0, %arg1 : vector<8xf32> into f32
// CHECK-NEXT: return %[[R]]
func.func @single_value(%v: vector<8xf32>, %x: f32) -> f32 {
  %box = vector.shape_cast %v : vector<8xf32> to vector<1x8x1xf32>
  %acc = vector.broadcast %x : f32 to vector<1x1xf32>
  %sum = vector.multi_reduction <add>, %box, %acc [1] : vector<1x8x1xf32> to vector<1x1xf32>
  %r = vector.extract %sum[0, 0] : f32 from vector<1x1xf32>
  return %r : f32
}

#matmul = {
  indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>,
                   affine_map<(m, n, k) -> (m, n)>],
  iterator_types = ["parallel", "parallel", "reduction"]
}

// CHECK-LABEL: @contraction
// CHECK-NEXT: vector.contract {{.*}} %arg0, %arg0, %arg1 : vector<4x8xf32>, vector<4x8xf32> into
func.func @contraction(%v: !wide, %acc: vector<4x4xf32>) -> vector<4x4xf32> {
  %t = vector.transpose %v, [1, 0] : !wide to !tall
  %r = vector.contract #matmul %v, %t, %acc : !wide, !tall into vector<4x4xf32>
  return %r : vector<4x4xf32>
}

// CHECK-LABEL: @dot_product
// CHECK-NEXT: %[[R:.*]] = vector.contract {{.*}} : vector<8xf32>, vector<8xf32> into f32
// CHECK-NEXT: return %[[R]]
func.func @dot_product(%v: vector<8xf32>, %x: f32) -> f32 {
  %row = vector.shape_cast %v : vector<8xf32> to vector<1x8xf32>
  %column = vector.shape_cast %v : vector<8xf32> to vector<8x1xf32>
  %acc = vector.broadcast %x : f32 to vector<1x1xf32>
  %dot = vector.contract #matmul %row, %column, %acc
      : vector<1x8xf32>, vector<8x1xf32> into vector<1x1xf32>
  %r = vector.extract %dot[0, 0] : f32 from vector<1x1xf32>
  return %r : f32
}

// CHECK-LABEL: @mask
// CHECK-NEXT: vector.create_mask %arg1, %arg0 : vector<8x4xi1>
func.func @mask(%m: index, %n: index) -> vector<8x4xi1> {
  %mask = vector.create_mask %m, %n : vector<4x8xi1>
  %r = vector.transpose %mask, [1, 0] : vector<4x8xi1> to vector<8x4xi1>
  return %r : vector<8x4xi1>
}

// CHECK-LABEL: @one_row_is_loaded
// CHECK: %[[ROW:.*]] = vector.load %arg0{{.*}} vector<8xf32>
// CHECK-NEXT: %[[R:.*]] = math.sqrt %[[ROW]]
// CHECK-NEXT: return %[[R]]
func.func @one_row_is_loaded(%m: memref<?x8xf32>, %i: index) -> vector<8xf32> {
  %c0 = arith.constant 0 : index
  %v = vector.load %m[%i, %c0] : memref<?x8xf32>, !wide
  %roots = math.sqrt %v : !wide
  %r = vector.extract %roots[2] : vector<8xf32> from !wide
  return %r : vector<8xf32>
}

// CHECK-LABEL: @transposed_transfers
// CHECK-NOT: permutation_map
// CHECK: arith.negf %{{.*}} : vector<4x8xf32>
// CHECK-NOT: permutation_map
// CHECK: return
#swap = affine_map<(i, j) -> (j, i)>
func.func @transposed_transfers(%from: memref<?x?xf32>, %to: memref<?x?xf32>, %i: index, %pad: f32) {
  %v = vector.transfer_read %from[%i, %i], %pad {permutation_map = #swap} : memref<?x?xf32>, !tall
  %r = arith.negf %v : !tall
  vector.transfer_write %r, %to[%i, %i] {permutation_map = #swap} : !tall, memref<?x?xf32>
  return
}

// Computing before the shuffle would divide by lane 1, which may be zero.
// CHECK-LABEL: @unused_divisor
// CHECK: arith.divsi {{.*}} : vector<4xi32>
func.func @unused_divisor(%v: vector<3xi32>) -> vector<4xi32> {
  %picks = vector.shuffle %v, %v [2, 0, 0, 2] : vector<3xi32>, vector<3xi32>
  %ten = arith.constant dense<10> : vector<4xi32>
  %r = arith.divsi %ten, %picks : vector<4xi32>
  return %r : vector<4xi32>
}

// A tuned loop keeps each broadcast next to its use.
// CHECK-LABEL: @broadcasts_wait
// CHECK-NEXT: vector.broadcast %arg0
// CHECK-NEXT: vector.fma
// CHECK-NEXT: vector.broadcast %arg1
// CHECK-NEXT: vector.fma
func.func @broadcasts_wait(%x: f32, %y: f32, %v: vector<8xf32>) -> vector<8xf32> {
  %xs = vector.broadcast %x : f32 to vector<8xf32>
  %0 = vector.fma %xs, %v, %v : vector<8xf32>
  %ys = vector.broadcast %y : f32 to vector<8xf32>
  %1 = vector.fma %ys, %v, %0 : vector<8xf32>
  return %1 : vector<8xf32>
}
