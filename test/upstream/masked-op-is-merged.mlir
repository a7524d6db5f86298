// The elimination of common subexpressions takes a masked op for the same op without its mask.
// Avoided in: lib/Upstream/Borrowed.cpp
// Passes: --cse --canonicalize
// Pleat: ( 15, 3 )
// Stock: \( 15, 15 \)
func.func @f(%x: vector<4xi32>, %m: vector<4xi1>) -> vector<2xi32> attributes {no_inline} {
  %all = vector.reduction <add>, %x : vector<4xi32> into i32
  %some = vector.mask %m { vector.reduction <add>, %x : vector<4xi32> into i32 } : vector<4xi1> -> i32
  %both = vector.from_elements %all, %some : vector<2xi32>
  return %both : vector<2xi32>
}
func.func @main() {
  %x = arith.constant dense<[1, 2, 4, 8]> : vector<4xi32>
  %m = vector.constant_mask [2] : vector<4xi1>
  %r = func.call @f(%x, %m) : (vector<4xi32>, vector<4xi1>) -> vector<2xi32>
  vector.print %r : vector<2xi32>
  return
}
