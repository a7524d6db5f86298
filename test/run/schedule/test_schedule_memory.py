"""Overlapping memrefs, atomic updates and the stack."""

import numpy as np
import pytest
from support.schedule_cases import THREADS


@pytest.mark.parametrize("shift", [0, 1, 100])
def test_overlapping_memrefs_keep_the_order_of_their_loops(run, shift):
    source = """
    !part = memref<100xi32, strided<[1], offset: ?>>
    func.func @f(%all: memref<200xi32>, %shift: index) {
      %from = memref.subview %all[0] [100] [1] : memref<200xi32> to memref<100xi32, strided<[1]>>
      %to = memref.subview %all[%shift] [100] [1] : memref<200xi32> to !part
      linalg.add ins(%from, %to : memref<100xi32, strided<[1]>>, !part) outs(%to : !part)
      return
    }"""
    expected = np.arange(200, dtype="int32")
    [result] = run(source, expected, np.int64(shift))
    for position in range(100):
        expected[shift + position] += expected[position]
    np.testing.assert_array_equal(result, expected)


def test_a_result_whose_rows_overlap_keeps_the_order_of_its_loops(run):
    source = """
    !frames = memref<64x4xi32, strided<[1, 1]>>
    func.func @f(%signal: memref<67xi32>, %terms: memref<64x4xi32>) {
      %frames = memref.reinterpret_cast %signal to offset: [0], sizes: [64, 4], strides: [1, 1]
          : memref<67xi32> to !frames
      linalg.add ins(%terms, %frames : memref<64x4xi32>, !frames) outs(%frames : !frames)
      return
    }"""
    expected, terms = np.zeros(67, "int32"), np.arange(256, dtype="int32").reshape(64, 4)
    result, _ = run(source, expected, terms, results=2)
    for frame, row in enumerate(terms):
        expected[frame : frame + 4] += row
    np.testing.assert_array_equal(result, expected)


ATOMICS = """
func.func @f(%terms: memref<300000xELEMENT>, %total: memref<ELEMENT>) {
  scf.forall (%i) in (300000) {
    %term = memref.load %terms[%i] : memref<300000xELEMENT>
    %old = memref.atomic_rmw KIND %term, %total[] : (ELEMENT, memref<ELEMENT>) -> ELEMENT
  }
  return
}"""


def test_atomic_updates_get_threads_only_if_they_commute(run, pleat, tmp_path):
    terms = np.random.default_rng(0).normal(size=300_000).astype("f4")
    source = ATOMICS.replace("ELEMENT", "f32").replace("KIND", "addf")
    _, total = run(source, terms, np.float32(0), results=2, flags=THREADS)
    assert total == np.cumsum(terms)[-1]
    source = ATOMICS.replace("ELEMENT", "i32").replace("KIND", "addi")
    pleat("compile", "-", "-o", "f.ll", *THREADS, input=source)
    assert "__pleat_parallel" in (tmp_path / "f.ll").read_text()


def test_a_recursion_keeps_freed_buffers_off_the_stack(run):
    source = """
    func.func private @count(%n: index) -> index {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c512 = arith.constant 512 : index
      %table = memref.alloc() : memref<512xi64>
      scf.for %i = %c0 to %c512 step %c1 {
        %word = arith.index_cast %i : index to i64
        memref.store %word, %table[%i] : memref<512xi64>
      }
      %place = arith.remui %n, %c512 : index
      %found = memref.load %table[%place] : memref<512xi64>
      memref.dealloc %table : memref<512xi64>
      %term = arith.index_cast %found : i64 to index
      %goes_on = arith.cmpi ne, %n, %c0 : index
      %r = scf.if %goes_on -> index {
        %next = arith.subi %n, %c1 : index
        %rest = func.call @count(%next) : (index) -> index
        %gap = arith.subi %term, %rest : index
        scf.yield %gap : index
      } else {
        scf.yield %c0 : index
      }
      return %r : index
    }
    func.func @main(%n: index) -> index {
      %r = func.call @count(%n) : (index) -> index
      return %r : index
    }"""
    terms = np.arange(200_000, 0, -1) % 512
    assert run(source, np.int64(len(terms))) == [terms[::2].sum() - terms[1::2].sum()]
