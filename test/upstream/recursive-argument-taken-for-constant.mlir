// LLVM's IPSCCP misses that a recursive call moves a run-time value into an earlier argument.
// Avoided in: lib/Backend/Optimizer.cpp
// Pleat: 7
memref.global @inputs : memref<2xi64> = dense<[7, 2]>
func.func private @shift(%a: i64, %b: i64, %depth: i64, %c: i64) -> i64 {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %goes_on = arith.cmpi sgt, %depth, %c0 : i64
  %r = scf.if %goes_on -> i64 {
    %less = arith.subi %depth, %c1 : i64
    %deeper = func.call @shift(%b, %c, %less, %c) : (i64, i64, i64, i64) -> i64
    scf.yield %deeper : i64
  } else {
    scf.yield %a : i64
  }
  return %r : i64
}
func.func @main() {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %first = arith.constant 0 : index
  %second = arith.constant 1 : index
  %inputs = memref.get_global @inputs : memref<2xi64>
  %x = memref.atomic_rmw addi %c0, %inputs[%first] : (i64, memref<2xi64>) -> i64
  %depth = memref.atomic_rmw addi %c0, %inputs[%second] : (i64, memref<2xi64>) -> i64
  %r = call @shift(%c1, %c1, %depth, %x) : (i64, i64, i64, i64) -> i64
  vector.print %r : i64
  return
}
