// The lowering takes the body of an atomic update for one block.
// Avoided in: lib/Backend/Atomics.cpp
// Pleat: 6
// Stock: error|Stack dump
func.func @f(%a: i32) -> i32 {
  %memory = memref.alloca() : memref<i32>
  memref.store %a, %memory[] : memref<i32>
  %old = memref.generic_atomic_rmw %memory[] : memref<i32> {
  ^bb0(%now: i32):
    %same = arith.cmpi eq, %now, %a : i32
    %new = scf.if %same -> i32 {
      %twice = arith.addi %now, %now : i32
      scf.yield %twice : i32
    } else {
      scf.yield %now : i32
    }
    memref.atomic_yield %new : i32
  }
  %r = memref.load %memory[] : memref<i32>
  return %r : i32
}
func.func @main() {
  %a = arith.constant 3 : i32
  %r = func.call @f(%a) : (i32) -> i32
  vector.print %r : i32
  return
}
