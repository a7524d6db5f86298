"""A kernel stays within its operands, keeps every store, and frees what it allocates."""

import resource
from pathlib import Path

import numpy as np
import pytest
from isolation import SCALE, isolated, or_refused
from numpy.testing import assert_array_equal

import pleat

BAD_SIZE = (pleat.KernelError, pleat.OperandError)


def numbers(*shape):
    """The front of a longer buffer, so that an access just past the end finds other numbers."""
    return np.arange(1024, dtype="f4")[: np.prod(shape)].reshape(shape)


def resident_mib():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() >> 20


@isolated
def test_copy_into_a_shorter_memref_raises_and_spares_its_neighbours():
    copy = pleat.compile("""func.func @f(%x: memref<?xf32>, %d: memref<?xf32>) {
      memref.copy %x, %d : memref<?xf32> to memref<?xf32>
      return
    }""")
    buffer = np.zeros(16, "f4")
    with pytest.raises(BAD_SIZE):
        copy(numbers(8), buffer[:2])
    assert_array_equal(buffer[2:], 0)


@isolated
def test_slice_longer_than_its_destination_raises_and_spares_its_neighbours():
    insert = pleat.compile("""!t = tensor<?xf32>
    func.func @f(%x: !t, %d: !t) -> !t {
      %c0 = arith.constant 0 : index
      %n = tensor.dim %x, %c0 : !t
      %y = tensor.insert_slice %x into %d[0] [%n] [1] : !t into !t
      return %y : !t
    }""")
    buffer = np.zeros(16, "f4")
    with pytest.raises(BAD_SIZE):
        insert(numbers(8), numbers(2), out=buffer[:2])
    assert_array_equal(buffer[2:], 0)


@isolated
def test_cast_to_another_size_raises():
    cast = pleat.compile("""func.func @f(%x: tensor<?xf32>) -> tensor<8xf32> {
      %y = tensor.cast %x : tensor<?xf32> to tensor<8xf32>
      %z = arith.addf %y, %y : tensor<8xf32>
      return %z : tensor<8xf32>
    }""")
    assert_array_equal(cast(numbers(8)), 2 * numbers(8))
    with pytest.raises(BAD_SIZE):
        cast(numbers(2))


@pytest.mark.parametrize("index", [2, -1, 1 << 40])
@isolated
def test_index_out_of_range_raises(index):
    extract = pleat.compile("""func.func @f(%t: tensor<?xf32>, %i: index) -> f32 {
      %v = tensor.extract %t[%i] : tensor<?xf32>
      return %v : f32
    }""")
    assert extract(numbers(2), 1) == 1
    with pytest.raises(pleat.KernelError):
        extract(numbers(2), index)


@pytest.mark.parametrize("options", [{}, {"check_bounds": True}], ids=["default", "check_bounds"])
@isolated
def test_indexing_map_with_mod_out_of_range_raises(options):
    program = """!t = tensor<?xf32>
    func.func @f(%a: !t, %d: !t) -> !t {
      %o = linalg.generic {indexing_maps = [affine_map<(i) -> (i mod 8)>, affine_map<(i) -> (i)>],
                           iterator_types = ["parallel"]} ins(%a : !t) outs(%d : !t) {
      ^bb0(%x: f32, %y: f32):
        linalg.yield %x : f32
      } -> !t
      return %o : !t
    }"""
    wrap = pleat.compile(program, **options)
    assert_array_equal(wrap(numbers(8), numbers(9)), np.arange(9) % 8)
    with pytest.raises(BAD_SIZE):
        wrap(numbers(2), numbers(9))


@isolated
def test_last_token_of_an_empty_sequence_raises():
    last = pleat.compile("""func.func @f(%x: tensor<?x4xf32>) -> tensor<4xf32> {
      %c0 = arith.constant 0 : index
      %n = tensor.dim %x, %c0 : tensor<?x4xf32>
      %i = affine.apply affine_map<(n) -> (n - 1)>(%n)
      %y = tensor.extract_slice %x[%i, 0] [1, 4] [1, 1] : tensor<?x4xf32> to tensor<4xf32>
      return %y : tensor<4xf32>
    }""")
    assert_array_equal(last(numbers(3, 4)), [8, 9, 10, 11])
    with pytest.raises(BAD_SIZE):
        last(numbers(3, 4)[1:][:0])


@isolated
def test_value_cache_shorter_than_its_keys_raises():
    attend = pleat.compile("""func.func @f(%scores: tensor<?xf32>, %cache: tensor<?x4xf32>)
        -> tensor<4xf32> {
      %c0 = arith.constant 0 : index
      %keys = tensor.dim %scores, %c0 : tensor<?xf32>
      %values = tensor.extract_slice %cache[0, 0] [%keys, 4] [1, 1]
        : tensor<?x4xf32> to tensor<?x4xf32>
      %zero = arith.constant dense<0.0> : tensor<4xf32>
      %y = linalg.vecmat ins(%scores, %values : tensor<?xf32>, tensor<?x4xf32>)
                         outs(%zero : tensor<4xf32>) -> tensor<4xf32>
      return %y : tensor<4xf32>
    }""")
    assert_array_equal(attend(numbers(8), numbers(8, 4)), numbers(8) @ numbers(8, 4))
    with pytest.raises(BAD_SIZE):
        attend(numbers(8), numbers(5, 4))


@isolated
def test_memref_whose_strides_overlap_is_right_or_refused():
    add = pleat.compile("""!m = memref<?xf32, strided<[?]>>
    func.func @f(%x: memref<?xf32>, %o: !m) {
      linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
                      iterator_types = ["parallel"]} ins(%x : memref<?xf32>) outs(%o : !m) {
      ^bb0(%a: f32, %b: f32):
        %s = arith.addf %a, %b : f32
        linalg.yield %s : f32
      }
      return
    }""")
    total = np.zeros(1, "f4")
    with or_refused(pleat.OperandError):
        add(np.ones(64, "f4"), np.lib.stride_tricks.as_strided(total, (64,), (0,)))
        assert_array_equal(total, [64])


@isolated
def test_stores_after_a_plain_to_tensor_are_kept_or_refused():
    with or_refused(pleat.CompileError):
        fill = pleat.compile("""func.func @f(%x: i32) -> tensor<4xi32> {
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %c4 = arith.constant 4 : index
          %m = memref.alloc() : memref<4xi32>
          %t = bufferization.to_tensor %m : memref<4xi32> to tensor<4xi32>
          scf.for %i = %c0 to %c4 step %c1 {
            memref.store %x, %m[%i] : memref<4xi32>
          }
          return %t : tensor<4xi32>
        }""")
        assert_array_equal([fill(7), fill(9)], [[7] * 4, [9] * 4])


@isolated
def test_memref_returned_from_a_private_function_is_freed():
    ones = pleat.compile("""func.func private @make(%n: index) -> memref<?xf32> {
      %m = memref.alloc(%n) : memref<?xf32>
      %one = arith.constant 1.0 : f32
      linalg.fill ins(%one : f32) outs(%m : memref<?xf32>)
      return %m : memref<?xf32>
    }
    func.func @f(%n: index) -> memref<?xf32> {
      %m = call @make(%n) : (index) -> memref<?xf32>
      return %m : memref<?xf32>
    }""")
    assert_array_equal(ones(1 << 18), 1)
    before = resident_mib()
    for _ in range(100):
        ones(1 << 18)
    assert (growth := resident_mib() - before) < 30, (
        f"100 results of 1 MiB left {growth} MiB behind"
    )


@isolated
def test_alloca_scopes_in_a_row_do_not_overflow_the_stack():
    scope = """%r{next} = memref.alloca_scope -> f32 {{
      %m = memref.alloca() : memref<786432xf32>
      linalg.fill ins(%r0 : f32) outs(%m : memref<786432xf32>)
      memref.store %r{last}, %m[%j] : memref<786432xf32>
      %v = memref.load %m[%i] : memref<786432xf32>
      memref.alloca_scope.return %v : f32
    }}
    """
    body = "".join(scope.format(last=k, next=k + 1) for k in range(4))
    with or_refused(pleat.CompileError, MemoryError):
        run = pleat.compile(
            f"func.func @f(%r0: f32, %i: index, %j: index) -> f32 {{\n{body} return %r4 : f32\n}}"
        )
        resource.setrlimit(resource.RLIMIT_STACK, (8 << 20, 8 << 20))
        assert_array_equal(run(1.5, 5, 6), 1.5)


@isolated
def test_writing_a_tensor_that_autograd_saved_gives_no_wrong_gradient():
    import torch

    scale = pleat.compile(SCALE)
    weights, x = torch.ones(3, requires_grad=True), torch.ones(3)
    loss = (weights * x).sum()
    with or_refused(pleat.OperandError):
        scale(torch.full((3,), 50.0), out=x)
    try:
        loss.backward()
    except RuntimeError as error:
        assert "modified by an inplace operation" in str(error)
    else:
        assert_array_equal(weights.grad.numpy(), 1)
