- name: o
  attrs: {s: [2, 1]}
  def: Y[i] max= unsigned(X[i * s[0] + k * s[1]]) over W[k]
# program
func.func @f(%a: tensor<9xi8>, %b: !abstract.tensor<3xi8>, %c: tensor<?xi32>) {
  compute.o {s = [3, 2]} ins(%a, %b : tensor<9xi8>, !abstract.tensor<3xi8>) outs(%c : tensor<?xi32>) -> tensor<?xi32>
  return
}
