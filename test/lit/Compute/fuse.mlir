// Upstream's transforms tile and fuse compute ops, and are stopped where they would lose sums.
// RUN: pleat-opt %s --split-input-file --transform-interpreter --canonicalize --verify-diagnostics=only-expected | FileCheck %s

!t = tensor<32x32xf32>
!op = !transform.any_op

// CHECK: scf.for
// CHECK: %[[P:.*]] = compute.matmul ins({{.*}} : tensor<4x32xf32>, tensor<32x32xf32>) outs(%{{.*}} : !abstract.tensor<4x32xf32>)
// CHECK: compute.tanh ins(%[[P]] :
module attributes {transform.with_named_sequence} {
  func.func @f(%a: !t, %s: !abstract.tensor<32x32xf32>) -> !t {
    %p = compute.matmul ins(%a, %a : !t, !t) outs(%s : !abstract.tensor<32x32xf32>) -> !t
    %r = compute.tanh ins(%p : !t) outs(%s : !abstract.tensor<32x32xf32>) -> !t
    return %r : !t
  }
  transform.named_sequence @__transform_main(%root: !op) {
    %last = transform.structured.match ops{["compute.tanh"]} in %root : (!op) -> !op
    %tile, %loop = transform.structured.fuse %last tile_sizes [4] : (!op) -> (!op, !op)
    transform.yield
  }
}

// -----

!t = tensor<32x32xf32>
!op = !transform.any_op

module attributes {transform.with_named_sequence} {
  func.func @f(%a: !t) -> !t {
    // expected-error @+1 {{needs 'scf.for' loops to carry the partial results}}
    %p = compute.matmul ins(%a, %a : !t, !t) outs(%a : !t) -> !t
    return %p : !t
  }
  transform.named_sequence @__transform_main(%root: !op) {
    %last = transform.structured.match ops{["compute.matmul"]} in %root : (!op) -> !op
    %tile, %loop = transform.structured.tile_using_forall %last tile_sizes [0, 0, 4] : (!op) -> (!op, !op)
    transform.yield
  }
}
