// RUN: pleat-opt %s --split-input-file --verify-diagnostics

func.func @f(%n: index) {
  // expected-error @+1 {{expected 2, but got 1}}
  %s = abstract.make(%n) : !abstract.tensor<?x?xf32>
  return
}

// -----

func.func @f(%s: !abstract.tensor<4xf32>) {
  // expected-error @+1 {{are cast incompatible}}
  %r = abstract.cast %s : !abstract.tensor<4xf32> to !abstract.tensor<5xf32>
  return
}

// -----

func.func @f(%v: vector<[4]xf32>) {
  // expected-error @+1 {{'source' must be tensor}}
  %s = abstract.like %v : vector<[4]xf32>
  return
}

// -----

func.func @f(%t: tensor<4xf32>) {
  // expected-error @+1 {{must be abstract tensor}}
  %r = abstract.materialize %t : tensor<4xf32>
  return
}

// -----

// expected-error @+1 {{cannot have elements of type}}
func.func private @f(!abstract.tensor<4xtensor<4xf32>>)

// -----

// No upstream op takes an abstract tensor.
func.func @f(%t: tensor<4xf32>, %s: !abstract.tensor<4xf32>) {
  // expected-error @+1 {{must be variadic of shaped}}
  linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%s : !abstract.tensor<4xf32>) {
  ^body(%out: f32):
    linalg.yield %out : f32
  }
  return
}
