"""A program that wants more stack than its thread has gets a status."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from isolation import isolated

import pleat

PROGRAM = """
func.func private @depth(%n: index) -> index {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %done = arith.cmpi eq, %n, %c0 : index
  %r = scf.if %done -> index {
    scf.yield %c0 : index
  } else {
    %m = arith.subi %n, %c1 : index
    %f = func.constant @depth : (index) -> index
    %d = func.call_indirect %f(%m) : (index) -> index
    %e = arith.addi %d, %c1 : index
    scf.yield %e : index
  }
  return %r : index
}
func.func @recursive(%n: index) -> index {
  %r = call @depth(%n) : (index) -> index
  return %r : index
}
func.func @dynamic(%n: index, %i: index) -> index {
  %m = memref.alloca(%n, %n) : memref<?x?xindex>
  linalg.fill ins(%n : index) outs(%m : memref<?x?xindex>)
  %r = memref.load %m[%i, %i] : memref<?x?xindex>
  return %r : index
}
func.func @piled(%n: index) -> index {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %first = memref.alloca() : memref<64xindex>
  linalg.fill ins(%c0 : index) outs(%first : memref<64xindex>)
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%old = %first) -> memref<64xindex> {
    %new = memref.alloca() : memref<64xindex>
    %count = memref.load %old[%c0] : memref<64xindex>
    %more = arith.addi %count, %c1 : index
    linalg.fill ins(%more : index) outs(%new : memref<64xindex>)
    scf.yield %new : memref<64xindex>
  }
  %r = memref.load %last[%c1] : memref<64xindex>
  return %r : index
}"""
STATIC = """
func.func @{name}(%n: index, %i: index) -> index {{
  %m = memref.alloca() : memref<{size}xindex>
  linalg.fill ins(%n : index) outs(%m : memref<{size}xindex>)
  %r = memref.load %m[%i] : memref<{size}xindex>
  return %r : index
}}"""


@isolated
def test_each_way_to_take_stack_gives_its_value_or_a_status():
    sizes = {"medium": 1 << 16, "huge": 1 << 32}
    statics = (STATIC.format(name=name, size=size) for name, size in sizes.items())
    module = pleat.compile(PROGRAM + "".join(statics))

    def check():
        assert [module.recursive(100), module.dynamic(9, 8), module.piled(20)] == [100, 9, 20]
        for call in (
            lambda: module.recursive(1 << 40),
            lambda: module.dynamic(1 << 16, 0),
            lambda: module.piled(1 << 40),
            lambda: module.huge(1, 0),
        ):
            with pytest.raises(MemoryError, match="the stack has no room"):
                call()
        with pytest.raises((MemoryError, pleat.KernelError)):
            module.dynamic(1 << 32, 5)

    check()
    assert module.medium(7, 5) == 7
    threading.stack_size(256 << 10)
    with ThreadPoolExecutor(1) as small:
        small.submit(check).result()
        with pytest.raises(MemoryError, match="@medium needs more stack"):
            small.submit(module.medium, 7, 5).result()
