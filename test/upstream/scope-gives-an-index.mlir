// The lowering leaves the results of an alloca_scope in their old types.
// Avoided in: lib/Backend/Expand.cpp
// Pleat: 3
// Stock: error
func.func @main() {
  %three = arith.constant 3 : index
  %r = memref.alloca_scope -> index {
    memref.alloca_scope.return %three : index
  }
  vector.print %three : index
  cf.br ^end(%r : index)
^end(%unused: index):
  return
}
