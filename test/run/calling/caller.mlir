!matrix = tensor<?x?xf32>
func.func @matmul(%a: !matrix, %b: !matrix, %c: !matrix) -> !matrix {
  %r = linalg.matmul ins(%a, %b : !matrix, !matrix) outs(%c : !matrix) -> !matrix
  return %r : !matrix
}

func.func @twice(%a: tensor<4xi32>) -> tensor<4xi32> {
  %r = arith.addi %a, %a : tensor<4xi32>
  return %r : tensor<4xi32>
}

!strided = memref<?xf32, strided<[?], offset: ?>>
func.func @fill(%value: f32, %m: !strided) attributes {llvm.emit_c_interface} {
  linalg.fill ins(%value : f32) outs(%m : !strided)
  return
}

func.func @count(%n: index) -> index {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %limit = arith.constant 100000 : index
  %m = memref.alloc(%n) : memref<?xindex>
  scf.parallel (%i) = (%c0) to (%n) step (%c1) {
    %near = arith.cmpi ult, %i, %limit : index
    cf.assert %near, "counted too far"
    memref.store %i, %m[%i] : memref<?xindex>
  }
  %last = arith.subi %n, %c1 : index
  %r = memref.load %m[%last] : memref<?xindex>
  memref.dealloc %m : memref<?xindex>
  return %r : index
}
