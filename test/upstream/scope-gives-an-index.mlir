// The lowering leaves the results of an alloca_scope in their old types.
// Avoided in: lib/Backend/Expand.cpp
// Pleat: 3
// Stock: error
func.func @main() {
  %three = arith.constant 3 : index
  cf.br ^loop(%three : index)
^loop(%last: index):
  vector.print %last : index
  %again = arith.cmpi ne, %last, %three : index
  %r = memref.alloca_scope -> index {
    memref.alloca_scope.return %three : index
  }
  cf.cond_br %again, ^loop(%r : index), ^end
^end:
  return
}
