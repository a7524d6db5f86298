// The lowering forgets that the vectors are scalable.
// Avoided in: lib/Registers/Scalable/Arithmetic.cpp
// Flags: --target aarch64-sve
// Pleat: 1
// Stock: error
func.func @f(%a: i32) -> i32 {
  %all = vector.broadcast %a : i32 to vector<[4]xi32>
  %low, %high = arith.mului_extended %all, %all : vector<[4]xi32>
  %r = vector.extract %high[0] : i32 from vector<[4]xi32>
  return %r : i32
}
func.func @main() {
  %a = arith.constant 65536 : i32
  %r = func.call @f(%a) : (i32) -> i32
  vector.print %r : i32
  return
}
