// The functions of test_python.py.

func.func @matmul(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = tensor.dim %a, %c0 : tensor<?x?xf32>
  %n = tensor.dim %b, %c1 : tensor<?x?xf32>
  %s = abstract.make(%m, %n) : !abstract.tensor<?x?xf32>
  %c = compute.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x?xf32>)
                      outs(%s : !abstract.tensor<?x?xf32>) -> tensor<?x?xf32>
  return %c : tensor<?x?xf32>
}

func.func @twice(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = arith.addf %x, %x : tensor<?xf32>
  return %y : tensor<?xf32>
}

func.func @twice_bf16(%x: tensor<?xbf16>) -> tensor<?xbf16> {
  %y = arith.addf %x, %x : tensor<?xbf16>
  return %y : tensor<?xbf16>
}

func.func @twice_i4(%x: tensor<4xi4>) -> tensor<4xi4> {
  %y = arith.addi %x, %x : tensor<4xi4>
  return %y : tensor<4xi4>
}

func.func @widen(%x: tensor<2xi32>) -> tensor<2xi64> {
  %y = arith.extsi %x : tensor<2xi32> to tensor<2xi64>
  %square = arith.muli %y, %y : tensor<2xi64>
  return %square : tensor<2xi64>
}

func.func @arrays(%a: tensor<3xi1>, %b: tensor<3xui8>, %c: tensor<3xf16>, %d: tensor<3xcomplex<f64>>,
                  %e: tensor<f64>, %f: vector<2x2xi16>)
    -> (tensor<3xi1>, tensor<3xui8>, tensor<3xf16>, tensor<3xcomplex<f64>>, tensor<f64>, vector<2x2xi16>) {
  return %a, %b, %c, %d, %e, %f
      : tensor<3xi1>, tensor<3xui8>, tensor<3xf16>, tensor<3xcomplex<f64>>, tensor<f64>, vector<2x2xi16>
}

func.func @scalars(%a: i1, %b: i8, %c: ui8, %d: f32, %e: complex<f32>, %f: bf16)
    -> (i1, i8, ui8, f32, complex<f32>, bf16) {
  return %a, %b, %c, %d, %e, %f : i1, i8, ui8, f32, complex<f32>, bf16
}

func.func @wide(%a: i128) -> i128 {
  return %a : i128
}

func.func @filled(%count: index, %value: f32) -> tensor<?xf32> {
  %r = tensor.splat %value[%count] : tensor<?xf32>
  return %r : tensor<?xf32>
}

func.func @increment(%x: memref<?xf32, strided<[?], offset: ?>>, %by: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %x, %c0 : memref<?xf32, strided<[?], offset: ?>>
  scf.for %i = %c0 to %n step %c1 {
    %old = memref.load %x[%i] : memref<?xf32, strided<[?], offset: ?>>
    %new = arith.addf %old, %by : f32
    memref.store %new, %x[%i] : memref<?xf32, strided<[?], offset: ?>>
  }
  return
}

func.func @clear(%x: memref<?xf32>) {
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%zero : f32) outs(%x : memref<?xf32>)
  return
}

func.func @address(%x: tensor<?xf32>) -> index {
  %buffer = bufferization.to_buffer %x read_only : tensor<?xf32> to memref<?xf32>
  %address = memref.extract_aligned_pointer_as_index %buffer : memref<?xf32> -> index
  return %address : index
}

func.func @"must hold"(%condition: i1) {
  cf.assert %condition, "it does not hold"
  return
}

memref.global "private" @calls : memref<i32> = dense<0>
func.func @count() -> i32 {
  %one = arith.constant 1 : i32
  %calls = memref.get_global @calls : memref<i32>
  %before = memref.atomic_rmw addi %one, %calls[] : (i32, memref<i32>) -> i32
  return %before : i32
}

// Sets the first flag, and gives the second once that is set or after a long while.
func.func @handshake(%flags: memref<2xi32>) -> i32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %patience = arith.constant 4000000000 : index
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %old = memref.atomic_rmw addi %one, %flags[%c0] : (i32, memref<2xi32>) -> i32
  %last:2 = scf.while (%tries = %c0) : (index) -> (index, i32) {
    %flag = memref.atomic_rmw addi %zero, %flags[%c1] : (i32, memref<2xi32>) -> i32
    %unset = arith.cmpi eq, %flag, %zero : i32
    %early = arith.cmpi ult, %tries, %patience : index
    %again = arith.andi %unset, %early : i1
    scf.condition(%again) %tries, %flag : index, i32
  } do {
  ^bb0(%tries: index, %flag: i32):
    %next = arith.addi %tries, %c1 : index
    scf.yield %next : index
  }
  return %last#1 : i32
}
