// Each function fails if %stop is a step that it reaches, with buffers of another kind alive.

!row = tensor<?xf32>

func.func private @check(%step: index, %stop: index) {
  %goes_on = arith.cmpi ne, %step, %stop : index
  cf.assert %goes_on, "told to stop"
  return
}

func.func private @doubled(%x: !row) -> !row attributes {no_inline} {
  %r = arith.addf %x, %x : !row
  return %r : !row
}

func.func private @total(%x: !row) -> f32 attributes {no_inline} {
  %zero = arith.constant dense<0.0> : tensor<f32>
  %sum = linalg.reduce { arith.addf } ins(%x : !row) outs(%zero : tensor<f32>) dimensions = [0]
  %r = tensor.extract %sum[] : tensor<f32>
  return %r : f32
}

func.func @local(%x: !row, %stop: index) -> f32 {
  %c1 = arith.constant 1 : index
  %twice = arith.addf %x, %x : !row
  %first = func.call @total(%twice) : (!row) -> f32
  func.call @check(%c1, %stop) : (index, index) -> ()
  %second = func.call @total(%twice) : (!row) -> f32
  %r = arith.addf %first, %second : f32
  return %r : f32
}

func.func @returned(%x: !row, %stop: index) -> f32 {
  %c1 = arith.constant 1 : index
  %twice = func.call @doubled(%x) : (!row) -> !row
  %more = func.call @doubled(%twice) : (!row) -> !row
  func.call @check(%c1, %stop) : (index, index) -> ()
  %r = func.call @total(%more) : (!row) -> f32
  return %r : f32
}

func.func @carried(%x: !row, %stop: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %grown = scf.for %i = %c0 to %c2 step %c1 iter_args(%t = %x) -> !row {
    %longer = tensor.concat dim(0) %t, %t : (!row, !row) -> !row
    func.call @check(%i, %stop) : (index, index) -> ()
    scf.yield %longer : !row
  }
  %r = func.call @total(%grown) : (!row) -> f32
  return %r : f32
}

func.func @chosen(%x: !row, %stop: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %keeps = arith.cmpi eq, %stop, %c0 : index
  %choice = scf.if %keeps -> !row {
    scf.yield %x : !row
  } else {
    %twice = arith.addf %x, %x : !row
    %more = arith.addf %twice, %twice : !row
    scf.yield %more : !row
  }
  func.call @check(%c1, %stop) : (index, index) -> ()
  %r = func.call @total(%choice) : (!row) -> f32
  return %r : f32
}

func.func private @replace(%m: memref<?xf32>, %stop: index) -> memref<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %m, %c0 : memref<?xf32>
  %new = memref.alloc(%n) : memref<?xf32>
  func.call @check(%c1, %stop) : (index, index) -> ()
  linalg.add ins(%m, %m : memref<?xf32>, memref<?xf32>) outs(%new : memref<?xf32>)
  memref.dealloc %m : memref<?xf32>
  return %new : memref<?xf32>
}

func.func private @doubled_in_memory(%x: !row) -> memref<?xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : !row
  %m = memref.alloc(%n) : memref<?xf32>
  %twice = arith.addf %x, %x : !row
  bufferization.materialize_in_destination %twice in writable %m : (!row, memref<?xf32>) -> ()
  return %m : memref<?xf32>
}

func.func private @total_and_free(%m: memref<?xf32>) -> f32 {
  %t = bufferization.to_tensor %m restrict : memref<?xf32> to !row
  %r = func.call @total(%t) : (!row) -> f32
  memref.dealloc %m : memref<?xf32>
  return %r : f32
}

// A callee frees what it is given.
func.func @handed(%x: !row, %stop: index) -> f32 {
  %twice = func.call @doubled_in_memory(%x) : (!row) -> memref<?xf32>
  %more = func.call @replace(%twice, %stop) : (memref<?xf32>, index) -> memref<?xf32>
  %r = func.call @total_and_free(%more) : (memref<?xf32>) -> f32
  return %r : f32
}

// The last turn's buffer is freed after the loop, and the others within it.
func.func @renewed(%x: !row, %stop: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %n = tensor.dim %x, %c0 : !row
  %last:2 = scf.while (%i = %c0) : (index) -> (index, memref<?xf32>) {
    %m = memref.alloc(%n) : memref<?xf32>
    %twice = func.call @doubled(%x) : (!row) -> !row
    %more = arith.addf %twice, %twice : !row
    bufferization.materialize_in_destination %more in writable %m : (!row, memref<?xf32>) -> ()
    %goes_on = arith.cmpi ne, %i, %c3 : index
    scf.condition(%goes_on) %i, %m : index, memref<?xf32>
  } do {
  ^bb0(%i: index, %m: memref<?xf32>):
    memref.dealloc %m : memref<?xf32>
    func.call @check(%i, %stop) : (index, index) -> ()
    %next = arith.addi %i, %c1 : index
    scf.yield %next : index
  }
  %t = bufferization.to_tensor %last#1 restrict : memref<?xf32> to !row
  %r = func.call @total(%t) : (!row) -> f32
  memref.dealloc %last#1 : memref<?xf32>
  return %r : f32
}

func.func private @look(%m: memref<*xf32>, %stop: index) attributes {no_inline} {
  %rank = memref.rank %m : memref<*xf32>
  func.call @check(%rank, %stop) : (index, index) -> ()
  return
}

func.func @unranked(%x: !row, %stop: index) -> f32 {
  %twice = func.call @doubled_in_memory(%x) : (!row) -> memref<?xf32>
  %any = memref.cast %twice : memref<?xf32> to memref<*xf32>
  func.call @look(%any, %stop) : (memref<*xf32>, index) -> ()
  %back = memref.cast %any : memref<*xf32> to memref<?xf32>
  %half = func.call @total_and_free(%back) : (memref<?xf32>) -> f32
  %r = arith.addf %half, %half : f32
  return %r : f32
}

// One thread fails while the others still read a buffer of the caller's.
func.func @threaded(%x: !row, %stop: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %zero = arith.constant 0.0 : f32
  %quarter = arith.constant 0.25 : f32
  %twice = func.call @doubled(%x) : (!row) -> !row
  %sum = scf.parallel (%i) = (%c0) to (%c4) step (%c1) init(%zero) -> f32 {
    %more = func.call @doubled(%twice) : (!row) -> !row
    func.call @check(%i, %stop) : (index, index) -> ()
    %part = func.call @total(%more) : (!row) -> f32
    scf.reduce(%part : f32) {
    ^bb0(%a: f32, %b: f32):
      %both = arith.addf %a, %b : f32
      scf.reduce.return %both : f32
    }
  }
  %r = arith.mulf %sum, %quarter : f32
  return %r : f32
}

// The product is packed in scratch memory, and its result's size is checked late.
func.func @product(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %square = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x?xf32>)
      outs(%a : tensor<?x?xf32>) -> tensor<?x?xf32>
  %r = linalg.matmul ins(%square, %b : tensor<?x?xf32>, tensor<?x?xf32>)
      outs(%a : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %r : tensor<?x?xf32>
}

// A buffer that the program keeps must outlive a failure.
memref.global "private" @kept : memref<memref<?xf32>> = uninitialized

func.func @keep(%size: index, %stop: index) {
  %c1 = arith.constant 1 : index
  %seven = arith.constant 7.0 : f32
  %buffer = memref.alloc(%size) : memref<?xf32>
  linalg.fill ins(%seven : f32) outs(%buffer : memref<?xf32>)
  %place = memref.get_global @kept : memref<memref<?xf32>>
  memref.store %buffer, %place[] : memref<memref<?xf32>>
  func.call @check(%c1, %stop) : (index, index) -> ()
  return
}

func.func @release() -> f32 {
  %c0 = arith.constant 0 : index
  %place = memref.get_global @kept : memref<memref<?xf32>>
  %buffer = memref.load %place[] : memref<memref<?xf32>>
  %r = memref.load %buffer[%c0] : memref<?xf32>
  memref.dealloc %buffer : memref<?xf32>
  return %r : f32
}

!view = memref<?x?xf32, strided<[?, ?], offset: ?>>

func.func @add_views(%a: !view, %b: !view) {
  linalg.add ins(%a, %b : !view, !view) outs(%b : !view)
  return
}

func.func @add_rows(%a: memref<5x19xf32, strided<[?, 1], offset: ?>>, %b: tensor<5x19xf32>)
    -> tensor<5x19xf32> {
  %t = bufferization.to_tensor %a restrict
      : memref<5x19xf32, strided<[?, 1], offset: ?>> to tensor<5x19xf32>
  %r = arith.addf %t, %b : tensor<5x19xf32>
  return %r : tensor<5x19xf32>
}
