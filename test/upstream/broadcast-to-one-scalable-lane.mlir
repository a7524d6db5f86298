// The lowering takes [1] for one lane, and fills only that.
// Avoided in: lib/Registers/Scalable/Lowering.cpp
// Flags: --target aarch64-sve
// Pleat: 7
func.func @f(%a: i64) -> i64 {
  %all = vector.broadcast %a : i64 to vector<[1]xi64>
  %r = vector.reduction <minsi>, %all : vector<[1]xi64> into i64
  return %r : i64
}
func.func @main() {
  %a = arith.constant 7 : i64
  %r = func.call @f(%a) : (i64) -> i64
  vector.print %r : i64
  return
}
