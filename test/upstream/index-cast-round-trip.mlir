// A pattern drops two index casts, though the first one loses bits.
// Avoided in: lib/Upstream/Values.cpp
// Pleat: 44
// Passes: --canonicalize
// Stock: 300
func.func @f(%a: index) -> index {
  %byte = arith.index_cast %a : index to i8
  %r = arith.index_cast %byte : i8 to index
  return %r : index
}
func.func @main() {
  %a = arith.constant 300 : index
  %r = func.call @f(%a) : (index) -> index
  vector.print %r : index
  return
}
