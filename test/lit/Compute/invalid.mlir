// RUN: pleat-opt %s --split-input-file --verify-diagnostics

func.func @f(%a: tensor<4x8xf32>) {
  // expected-error @+1 {{has 8 as the extent of 'k', but dimension 0 of 'B' is 4}}
  %r = compute.matmul ins(%a, %a : tensor<4x8xf32>, tensor<4x8xf32>) outs(%a : tensor<4x8xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%m: memref<4xf32>) {
  // expected-error @+1 {{takes ins(A, B), but has 1 input}}
  compute.matmul ins(%m : memref<4xf32>) outs(%m : memref<4xf32>)
  return
}

// -----

func.func @f(%m: memref<4xf32>) {
  // expected-error @+1 {{needs 'A' to have rank 2}}
  compute.matvec ins(%m, %m : memref<4xf32>, memref<4xf32>) outs(%m : memref<4xf32>)
  return
}

// -----

func.func @f(%m: memref<4xf32>, %n: memref<4x4xf32>) {
  // expected-error @+1 {{needs 'X' to have rank 1}}
  compute.exp ins(%n : memref<4x4xf32>) outs(%m : memref<4xf32>)
  return
}

// -----

func.func @f(%m: memref<4xf32>) {
  // expected-error @+1 {{reaches index 6 in dimension 0 of 'I'}}
  compute.conv_1d ins(%m, %m : memref<4xf32>, memref<4xf32>) outs(%m : memref<4xf32>)
  return
}

// -----

func.func @f(%m: memref<4xf32>) {
  // expected-error @+1 {{has no attribute 'stride'}}
  compute.exp {stride = 2} ins(%m : memref<4xf32>) outs(%m : memref<4xf32>)
  return
}

// -----

func.func @f(%m: memref<?x?x?xf32>) {
  // expected-error @+1 {{needs 1 integer as 'strides', but has [1, 2]}}
  compute.conv_1d_nwc_wcf {strides = [1, 2]} ins(%m, %m : memref<?x?x?xf32>, memref<?x?x?xf32>) outs(%m : memref<?x?x?xf32>)
  return
}

// -----

func.func @f(%t: tensor<4xf32>, %m: memref<4xf32>) {
  // expected-error @+1 {{needs scalars or ranked memrefs as 'ins'}}
  compute.exp ins(%t : tensor<4xf32>) outs(%m : memref<4xf32>)
  return
}

// -----

func.func @f(%s: !abstract.tensor<4xf32>) {
  // expected-error @+1 {{reads the elements of 'X', but an abstract tensor has none}}
  %r = compute.exp ins(%s : !abstract.tensor<4xf32>) outs(%s : !abstract.tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%t: tensor<4xf32>) {
  // expected-error @+1 {{must have one result, of type 'tensor<4xf32>'}}
  %r = compute.exp ins(%t : tensor<4xf32>) outs(%t : tensor<4xf32>) -> tensor<?xf32>
  return
}

// -----

func.func @f(%t: tensor<*xf32>) {
  // expected-error @+1 {{needs a ranked tensor, memref or abstract tensor as 'outs'}}
  %r = compute.exp ins(%t : tensor<*xf32>) outs(%t : tensor<*xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @f(%m: memref<4xui8>) {
  // expected-error @+1 {{signless integers, not 'ui8'}}
  compute.copy ins(%m : memref<4xui8>) outs(%m : memref<4xui8>)
  return
}

// -----

func.func @f(%m: memref<4xcomplex<f32>>) {
  // expected-error @+1 {{cannot apply 'erf' to 'complex<f32>'}}
  compute.erf ins(%m : memref<4xcomplex<f32>>) outs(%m : memref<4xcomplex<f32>>)
  return
}

// -----

func.func @f(%z: complex<f32>, %m: memref<4xf32>) {
  // expected-error @+1 {{cannot convert 'complex<f32>' to 'f32'}}
  compute.fill ins(%z : complex<f32>) outs(%m : memref<4xf32>)
  return
}
