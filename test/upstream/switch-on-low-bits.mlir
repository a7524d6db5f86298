// The lowering compares only the low 32 bits of an index.
// Avoided in: lib/Backend/Expand.cpp
// Pleat: 0
// Stock: 1
func.func @f(%a: index) -> i32 {
  %r = scf.index_switch %a -> i32
  case 1 {
    %one = arith.constant 1 : i32
    scf.yield %one : i32
  }
  default {
    %zero = arith.constant 0 : i32
    scf.yield %zero : i32
  }
  return %r : i32
}
func.func @main() {
  %a = arith.constant 4294967297 : index
  %r = func.call @f(%a) : (index) -> i32
  vector.print %r : i32
  return
}
