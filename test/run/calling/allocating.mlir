// Functions whose results have sizes that depend on the data.

!vector = tensor<?xf32>

func.func private @take_positive(%x: !vector) -> !vector {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %n = tensor.dim %x, %c0 : !vector
  %room = tensor.empty(%n) : !vector
  %all, %count = scf.for %i = %c0 to %n step %c1 iter_args(%kept = %room, %at = %c0) -> (!vector, index) {
    %value = tensor.extract %x[%i] : !vector
    %is = arith.cmpf ogt, %value, %zero : f32
    %more = tensor.insert %value into %kept[%at] : !vector
    %after = arith.addi %at, %c1 : index
    %next = arith.select %is, %after, %at : index
    scf.yield %more, %next : !vector, index
  }
  %taken = tensor.extract_slice %all[0] [%count] [1] : !vector to !vector
  return %taken : !vector
}

// Its shape function is small.
func.func @positive(%x: !vector) -> (!vector, !vector, index) {
  %c0 = arith.constant 0 : index
  %taken = call @take_positive(%x) : (!vector) -> !vector
  %twice = arith.addf %taken, %taken : !vector
  %count = tensor.dim %taken, %c0 : !vector
  return %taken, %twice, %count : !vector, !vector, index
}

// Its shape function would be most of it. It fails after it has allocated, unless `fine`.
func.func @deep(%x: !vector, %fine: i1) -> (!vector, !vector {pleat.updates = 0}) {
  %a = arith.negf %x : !vector
  %b = arith.addf %a, %a : !vector
  %c = arith.addf %b, %a : !vector
  %d = arith.addf %c, %a : !vector
  %e = arith.addf %d, %a : !vector
  %taken = call @take_positive(%e) : (!vector) -> !vector
  %c0 = arith.constant 0 : index
  %count = tensor.dim %taken, %c0 : !vector
  %scratch = memref.alloc() : memref<index>
  %roots = math.absf %taken : !vector
  memref.store %count, %scratch[] : memref<index>
  memref.dealloc %scratch : memref<index>
  cf.assert %fine, "it is not fine"
  return %roots, %a : !vector, !vector
}

memref.global "private" @calls : memref<index> = dense<0>

// Gives as many elements as there were calls before.
func.func @growing() -> tensor<?x2xi8> {
  %c1 = arith.constant 1 : index
  %seven = arith.constant 7 : i8
  %calls = memref.get_global @calls : memref<index>
  %count = memref.load %calls[] : memref<index>
  %next = arith.addi %count, %c1 : index
  memref.store %next, %calls[] : memref<index>
  %result = tensor.splat %seven[%count] : tensor<?x2xi8>
  return %result : tensor<?x2xi8>
}

// Its sizes follow from those of its argument.
func.func @twice(%x: !vector) -> !vector {
  %y = arith.addf %x, %x : !vector
  return %y : !vector
}
