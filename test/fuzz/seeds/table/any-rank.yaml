- name: o
  attrs: {a: 0.5}
  ins: [b, X]
  def: O[...] = select(X[...] < 0.5, fma(X[...], a, 1e3), -exp(f64(b))) / 3
# program
func.func @f(%a: f16, %b: tensor<2x?xf32>, %c: !abstract.tensor<2x?xbf16>) {
  compute.o ins(%a, %b : f16, tensor<2x?xf32>) outs(%c : !abstract.tensor<2x?xbf16>) -> tensor<2x?xbf16>
  return
}
