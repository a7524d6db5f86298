- name: o
  def: O[] *= conj(X[i]) + re(X[i]) * cast(2)
# program
func.func @f(%a: tensor<3xcomplex<f32>>, %b: tensor<complex<f64>>) {
  compute.o ins(%a : tensor<3xcomplex<f32>>) outs(%b : tensor<complex<f64>>) -> tensor<complex<f64>>
  return
}
