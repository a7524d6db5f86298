// RUN: pleat-opt %s --split-input-file --verify-diagnostics

func.func @lanes_change(%v: vector<4xf32>) {
  // expected-error @below {{group 0 turns 4 into 2x3, which changes the number of lanes from 4 to 6}}
  %r = lanes.expand_shape %v [[0, 1]] : vector<4xf32> into vector<2x3xf32>
  return
}

// -----

func.func @scalable_units_merge(%v: vector<[1]x[1]x[1]xf32>) {
  // expected-error @below {{group 0 turns [1]x[1] into [1], which changes the number of scalable dimensions from 2 to 1; each one, even [1], multiplies the number of lanes by vscale}}
  %r = lanes.collapse_shape %v [[0, 1], [2]] : vector<[1]x[1]x[1]xf32> into vector<[1]x[1]xf32>
  return
}

// -----

func.func @scalable_units_without_groups(%v: vector<[1]x[1]x[1]xf32>) {
  // expected-error @below {{turns [1]x[1]x[1] into [1]x[1], which changes the number of scalable dimensions from 3 to 2}}
  %r = lanes.shape_cast %v : vector<[1]x[1]x[1]xf32> into vector<[1]x[1]xf32>
  return
}

// -----

func.func @scalability_changes_group(%v: vector<[4]x[2]x6xf32>) {
  // expected-error @below {{group 0 turns [4]x[2] into [8], which changes the number of scalable dimensions from 2 to 1}}
  %r = lanes.collapse_shape %v [[0, 1], [2]] : vector<[4]x[2]x6xf32> into vector<[8]x[6]xf32>
  return
}

// -----

func.func @squeeze_scalable(%v: vector<4x[1]xf32>) {
  // expected-error @below {{to be a unit dimension, but it is [1], whose size is a multiple of vscale}}
  %r = lanes.squeeze %v [1] : vector<4x[1]xf32> into vector<4xf32>
  return
}

// -----

func.func @squeeze_long(%v: vector<4x2xf32>) {
  // expected-error @below {{needs dimension 1 of 'vector<4x2xf32>' to be a unit dimension, but it is 2}}
  %r = lanes.squeeze %v [1] : vector<4x2xf32> into vector<4xf32>
  return
}

// -----

func.func @dims_out_of_order(%v: vector<4xf32>) {
  // expected-error @below {{expects dimensions of 'vector<1x4x1xf32>' in increasing order}}
  %r = lanes.unsqueeze %v [2, 0] : vector<4xf32> into vector<1x4x1xf32>
  return
}

// -----

func.func @unsqueeze_reshapes(%v: vector<2x2xf32>) {
  // expected-error @below {{expects 'vector<4xf32>' in place of 'vector<2x2xf32>'}}
  %r = lanes.unsqueeze %v [0] : vector<2x2xf32> into vector<1x4xf32>
  return
}

// -----

func.func @groups_skip(%v: vector<2x3x4xf32>) {
  // expected-error @below {{expects groups that are not empty and list each dimension of the source 'vector<2x3x4xf32>' once, in order, but got [[0, 2], [1]]}}
  %r = lanes.collapse_shape %v [[0, 2], [1]] : vector<2x3x4xf32> into vector<8x3xf32>
  return
}

// -----

func.func @groups_needed(%v: vector<2x3x4xf32>) {
  // expected-error @below {{needs as many groups in the source as in the result}}
  %r = lanes.collapse_shape %v : vector<2x3x4xf32> into vector<6x4xf32>
  return
}

// -----

func.func @expand_collapses(%v: vector<2x2xf32>) {
  // expected-error @below {{needs the rank of 'vector<2x2xf32>' to be at most that of 'vector<4xf32>'}}
  %r = lanes.expand_shape %v : vector<2x2xf32> into vector<4xf32>
  return
}

// -----

func.func @zero_d_grows(%v: vector<f32>) {
  // expected-error @below {{as a whole turns no dimensions into [1]}}
  %r = lanes.expand_shape %v : vector<f32> into vector<[1]xf32>
  return
}

// -----

func.func @view_size(%v: vector<4xf32>) {
  // expected-error @below {{has a map of 3 lanes, but its result has 4}}
  %r = lanes.view %v <table [2, 1, 0]> : vector<4xf32> into vector<4xf32>
  return
}

// -----

func.func @view_reach(%v: vector<4xf32>) {
  // expected-error @below {{reads past the end of its sources, which have 4 lanes}}
  %r = lanes.view %v <strided [2 by 2] offset 2> : vector<4xf32> into vector<2xf32>
  return
}

// -----

func.func @view_reach_grows_with_vscale(%v: vector<64xf32>) {
  // expected-error @below {{reads past the end of its sources, which have 64 lanes}}
  %r = lanes.view %v <strided [[2] by 1]> : vector<64xf32> into vector<[2]xf32>
  return
}

// -----

func.func @view_element(%v: vector<4xf32>) {
  // expected-error @below {{cannot change the element type, from 'vector<4xf32>' to 'i32'}}
  %r = lanes.view %v <table [0]> : vector<4xf32> into i32
  return
}

// -----

func.func @view_of_tensor(%t: tensor<4xf32>) {
  // expected-error @below {{works on scalars and on vectors of at most 1099511627776 lanes, but got 'tensor<4xf32>'}}
  %r = lanes.view %t <table [0]> : tensor<4xf32> into f32
  return
}

// -----

func.func @view_overlaps_when_large(%v: vector<10000xf32>) {
  // expected-error @below {{needs sources of one type and a map that is a reshape, slice, transpose and broadcast of them}}
  %r = lanes.view %v <strided [3 by 1, 5000 by 1]> : vector<10000xf32> into vector<3x5000xf32>
  return
}

// -----

func.func @negative_lane(%v: vector<4xf32>) {
  // expected-error @below {{expected a lane number, or -1 for poison}}
  %r = lanes.view %v <table [-2]> : vector<4xf32> into f32
  return
}

// -----

func.func @empty_digit(%v: vector<4xf32>) {
  // expected-error @below {{an extent must be positive}}
  %r = lanes.view %v <strided [0 by 1]> : vector<4xf32> into f32
  return
}

// -----

func.func @huge_map(%v: vector<4xf32>) {
  // expected-error @below {{a map may span at most 1099511627776 lanes}}
  %r = lanes.view %v <strided [1099511627776 by 0, 2 by 0]> : vector<4xf32> into f32
  return
}
