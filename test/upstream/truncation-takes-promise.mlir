// The folder joins two truncations under the outer one's nuw, which the inner one never made.
// Avoided in: lib/Upstream/List.cpp
// Pleat: 0
// Passes: --canonicalize
// Stock IR: trunc %arg0 overflow<nuw> : i32 to i8
func.func @f(%a: i32) -> i32 {
  %half = arith.trunci %a : i32 to i16
  %byte = arith.trunci %half overflow<nuw> : i16 to i8
  %back = arith.extui %byte : i8 to i32
  %same = arith.cmpi eq, %back, %a : i32
  %r = arith.extui %same : i1 to i32
  return %r : i32
}
func.func @main() {
  %a = arith.constant 65537 : i32
  %r = func.call @f(%a) : (i32) -> i32
  vector.print %r : i32
  return
}
