func.func @f(%a: tensor<2xf32>, %n: index) {
  %s = "abstract.make"(%n) : (index) -> !abstract.tensor<?xf32>
  %r = "compute.exp"(%a, %s) : (tensor<2xf32>, !abstract.tensor<?xf32>) -> tensor<?xf32>
  return
}
