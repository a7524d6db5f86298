// RUN: pleat-opt %s --split-input-file --verify-diagnostics --pleat-lower-to-registers

func.func @missing(%v: vector<5xf32>) {
  // expected-error @below {{has a layout with no lane for element 4 of 'vector<5xf32>'}}
  %r = registers.relayout %v <4, <strided [4 by 1]>> : vector<5xf32>
  return
}

// -----

func.func @beyond(%v: vector<3xf32>) {
  // expected-error @below {{has a layout that names element 3 of 'vector<3xf32>'}}
  %r = registers.relayout %v <2x2, <strided [4 by 1]>> : vector<3xf32>
  return
}

// -----

func.func @unfilled(%v: vector<6xf32>) {
  // expected-error @below {{the map has 6 lanes, which do not fill registers of 4}}
  %r = registers.relayout %v <4, <strided [6 by 1]>> : vector<6xf32>
  return
}

// -----

func.func private @elsewhere(vector<1024xf32>)
func.func @too_large_to_pass(%v: vector<1024xf32>) {
  // expected-error @below {{cannot compile 'func.call' on a vector of more than 512 elements}}
  call @elsewhere(%v) : (vector<1024xf32>) -> ()
  return
}
