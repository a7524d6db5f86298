// Which op spells each kind of map.
// RUN: pleat-opt %s --pleat-canonicalize | FileCheck %s

// CHECK-LABEL: @row_to_column
// CHECK-NEXT: %[[R:.*]] = lanes.shape_cast %arg0 collapse {{\[}}[0, 1]] expand {{\[}}[0, 1]]
// CHECK-NEXT: return %[[R]], %[[R]]
func.func @row_to_column(%v: vector<1x4xf32>) -> (vector<4x1xf32>, vector<4x1xf32>) {
  %a = vector.transpose %v, [1, 0] : vector<1x4xf32> to vector<4x1xf32>
  %b = vector.shape_cast %v : vector<1x4xf32> to vector<4x1xf32>
  return %a, %b : vector<4x1xf32>, vector<4x1xf32>
}

// CHECK-LABEL: @finest_groups
// CHECK-NEXT: lanes.shape_cast %arg0 collapse {{\[}}[0, 1], [2]] expand {{\[}}[0], [1, 2]]
func.func @finest_groups(%v: vector<2x3x4xf32>) -> vector<6x2x2xf32> {
  %r = vector.shape_cast %v : vector<2x3x4xf32> to vector<6x2x2xf32>
  return %r : vector<6x2x2xf32>
}

// CHECK-LABEL: @specific_ops
// CHECK-NEXT: vector.extract %arg0[1] : vector<3xf32>
// CHECK-NEXT: vector.transpose %arg0, [1, 0]
// CHECK-NEXT: vector.extract_strided_slice %arg0 {offsets = [0, 1], sizes = [2, 2]
// CHECK-NEXT: vector.shuffle %arg0, %arg0 [1, 0]
// CHECK-NEXT: lanes.view %arg0 <strided [2 by 4]>
func.func @specific_ops(%v: vector<2x3xf32>)
    -> (vector<3xf32>, vector<3x2xf32>, vector<2x2xf32>, vector<2x3xf32>, vector<2xf32>) {
  %0 = lanes.view %v <table [3, 4, 5]> : vector<2x3xf32> into vector<3xf32>
  %1 = lanes.view %v <table [0, 3, 1, 4, 2, 5]> : vector<2x3xf32> into vector<3x2xf32>
  %2 = lanes.view %v <table [1, 2, 4, 5]> : vector<2x3xf32> into vector<2x2xf32>
  %3 = lanes.view %v <table [3, 4, 5, 0, 1, 2]> : vector<2x3xf32> into vector<2x3xf32>
  %4 = lanes.view %v <table [0, 4]> : vector<2x3xf32> into vector<2xf32>
  return %0, %1, %2, %3, %4
      : vector<3xf32>, vector<3x2xf32>, vector<2x2xf32>, vector<2x3xf32>, vector<2xf32>
}

// CHECK-LABEL: @zero_d
// CHECK-NEXT: %[[A:.*]] = vector.extract %arg0[] : f32 from vector<f32>
// CHECK-NEXT: %[[B:.*]] = vector.extract %arg1[0, 0] : f32 from vector<1x1xf32>
// CHECK-NEXT: return %[[A]], %[[B]]
func.func @zero_d(%a: vector<f32>, %b: vector<1x1xf32>) -> (f32, f32) {
  %0 = vector.shape_cast %a : vector<f32> to vector<1x1xf32>
  %1 = vector.extract %0[0, 0] : f32 from vector<1x1xf32>
  %2 = vector.shape_cast %b : vector<1x1xf32> to vector<f32>
  %3 = vector.extract %2[] : f32 from vector<f32>
  return %1, %3 : f32, f32
}

// CHECK-LABEL: @scalable
// CHECK-NEXT: %[[R:.*]] = lanes.expand_shape %arg0 {{\[}}[0, 1]] : vector<[8]xf32> into vector<[2]x4xf32>
// CHECK-NEXT: return %[[R]]
func.func @scalable(%v: vector<[8]xf32>) -> vector<[2]x4xf32> {
  %even, %odd = vector.deinterleave %v : vector<[8]xf32> -> vector<[4]xf32>
  %same = vector.interleave %even, %odd : vector<[4]xf32> -> vector<[8]xf32>
  %column = vector.shape_cast %same : vector<[8]xf32> to vector<[8]x1xf32>
  %row = vector.transpose %column, [1, 0] : vector<[8]x1xf32> to vector<1x[8]xf32>
  %r = vector.shape_cast %row : vector<1x[8]xf32> to vector<[2]x4xf32>
  return %r : vector<[2]x4xf32>
}

// Too large for tables: the quarters are put back with two of them exchanged.
// CHECK-LABEL: @large_tiles
// CHECK-NEXT: %[[R:.*]] = lanes.view %arg0 <strided [2 by 1000, 1000 by 2000, 2 by 2000000, 1000 by 1]>
// CHECK-NEXT: return %[[R]]
!tile = vector<1000x1000xi8>
!whole = vector<2000x2000xi8>
func.func @large_tiles(%v: !whole, %into: !whole) -> !whole {
  %a = vector.extract_strided_slice %v {offsets = [0, 0], sizes = [1000, 1000], strides = [1, 1]} : !whole to !tile
  %b = vector.extract_strided_slice %v {offsets = [0, 1000], sizes = [1000, 1000], strides = [1, 1]} : !whole to !tile
  %c = vector.extract_strided_slice %v {offsets = [1000, 0], sizes = [1000, 1000], strides = [1, 1]} : !whole to !tile
  %d = vector.extract_strided_slice %v {offsets = [1000, 1000], sizes = [1000, 1000], strides = [1, 1]} : !whole to !tile
  %0 = vector.insert_strided_slice %d, %into {offsets = [1000, 1000], strides = [1, 1]} : !tile into !whole
  %1 = vector.insert_strided_slice %b, %0 {offsets = [1000, 0], strides = [1, 1]} : !tile into !whole
  %2 = vector.insert_strided_slice %c, %1 {offsets = [0, 1000], strides = [1, 1]} : !tile into !whole
  %3 = vector.insert_strided_slice %a, %2 {offsets = [0, 0], strides = [1, 1]} : !tile into !whole
  return %3 : !whole
}

// CHECK-LABEL: @large_repeated_row
// CHECK-NEXT: %[[R:.*]] = vector.broadcast %arg0 : vector<9000xi8> to vector<2x9000xi8>
// CHECK-NEXT: return %[[R]]
func.func @large_repeated_row(%v: vector<9000xi8>, %into: vector<2x9000xi8>) -> vector<2x9000xi8> {
  %0 = vector.insert %v, %into[0] : vector<9000xi8> into vector<2x9000xi8>
  %1 = vector.insert %v, %0[1] : vector<9000xi8> into vector<2x9000xi8>
  return %1 : vector<2x9000xi8>
}

// CHECK-LABEL: @dynamic_position
// CHECK-NEXT: %[[T:.*]] = vector.transpose %arg0, [1, 0]
// CHECK-NEXT: %[[A:.*]] = vector.extract %[[T]][%arg1]
// CHECK-NEXT: return %[[A]]
func.func @dynamic_position(%v: vector<2x3xf32>, %i: index) -> vector<2xf32> {
  %t = vector.transpose %v, [1, 0] : vector<2x3xf32> to vector<3x2xf32>
  %r = vector.extract %t[%i] : vector<2xf32> from vector<3x2xf32>
  return %r : vector<2xf32>
}

// CHECK-LABEL: @constant
// CHECK-NEXT: %[[R:.*]] = arith.constant dense<[1, 3, 2, 4]>
// CHECK-NEXT: return %[[R]]
func.func @constant() -> vector<4xi32> {
  %v = arith.constant dense<[[1, 2], [3, 4]]> : vector<2x2xi32>
  %t = vector.transpose %v, [1, 0] : vector<2x2xi32> to vector<2x2xi32>
  %r = vector.shape_cast %t : vector<2x2xi32> to vector<4xi32>
  return %r : vector<4xi32>
}
