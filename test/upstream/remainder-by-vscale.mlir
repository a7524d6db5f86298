// LLVM takes SVE's vscale for a power of two, and turns a remainder into a mask.
// Avoided in: lib/Backend/Machines.cpp
// Flags: --target aarch64-sve --vector-bits=384
// Pleat: 1
func.func @main() {
  %seven = arith.constant 7 : index
  %vscale = vector.vscale
  %r = arith.remui %seven, %vscale : index
  vector.print %r : index
  return
}
