// The folder makes a constant of dynamic shape.
// Avoided in: lib/Upstream/List.cpp
// Pleat: 0
// Passes: --canonicalize
// Stock: static shape|Stack dump
func.func @f(%a: tensor<?xi32>) -> tensor<?xi32> {
  %r = arith.xori %a, %a : tensor<?xi32>
  return %r : tensor<?xi32>
}
func.func @main() {
  %c0 = arith.constant 0 : index
  %fixed = arith.constant dense<[5, 6]> : tensor<2xi32>
  %a = tensor.cast %fixed : tensor<2xi32> to tensor<?xi32>
  %r = func.call @f(%a) : (tensor<?xi32>) -> tensor<?xi32>
  %x = tensor.extract %r[%c0] : tensor<?xi32>
  vector.print %x : i32
  return
}
