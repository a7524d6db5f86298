// Functions that update their arguments in place.

!cache = tensor<2x?x16xf32>
!vector = tensor<?xf32>
!matrix = tensor<96x96xf32>

// One step of decoding: the new key goes into the cache, and the query meets all of it.
func.func @decode(%cache: !cache {pleat.name = "cache"}, %key: tensor<2x1x16xf32>, %query: tensor<2x16x1xf32>,
                  %at: tensor<i64>) -> (tensor<2x?x1xf32>, !cache {pleat.updates = 0}) {
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %number = tensor.extract %at[] : tensor<i64>
  %row = arith.index_cast %number : i64 to index
  %twice = arith.addf %key, %key : tensor<2x1x16xf32>
  %new = tensor.insert_slice %twice into %cache[0, %row, 0] [2, 1, 16] [1, 1, 1] : tensor<2x1x16xf32> into !cache
  %length = tensor.dim %new, %c1 : !cache
  %empty = tensor.empty(%length) : tensor<2x?x1xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<2x?x1xf32>) -> tensor<2x?x1xf32>
  %scores = linalg.batch_matmul ins(%new, %query : !cache, tensor<2x16x1xf32>) outs(%zeros : tensor<2x?x1xf32>) -> tensor<2x?x1xf32>
  return %scores, %new : tensor<2x?x1xf32>, !cache
}

// An optimizer's step, in which each state depends on the old parameter.
func.func @step(%p: !vector, %m: !vector, %v: !vector, %g: !vector)
    -> (!vector {pleat.updates = 0}, !vector {pleat.updates = 1}, !vector {pleat.updates = 2}) {
  %decayed = arith.addf %g, %p : !vector
  %m2 = arith.addf %decayed, %m : !vector
  %square = arith.mulf %decayed, %decayed : !vector
  %v2 = arith.addf %square, %v : !vector
  %move = arith.mulf %m2, %v2 : !vector
  %p2 = arith.subf %p, %move : !vector
  return %p2, %m2, %v2 : !vector, !vector, !vector
}

// The old weights are multiplied before they change.
func.func @train(%w: !matrix, %x: !matrix) -> (!matrix, !matrix {pleat.updates = 0}) {
  %zeros = arith.constant dense<0.0> : !matrix
  %y = linalg.matmul ins(%x, %w : !matrix, !matrix) outs(%zeros : !matrix) -> !matrix
  %new = arith.subf %w, %y : !matrix
  return %y, %new : !matrix, !matrix
}

func.func @bytes(%x: tensor<?xui8>, %y: tensor<?xui8>) -> (tensor<?xui8> {pleat.updates = 0}, tensor<?xui8>) {
  %a = tensor.bitcast %x : tensor<?xui8> to tensor<?xi8>
  %b = tensor.bitcast %y : tensor<?xui8> to tensor<?xi8>
  %most = arith.maxui %a, %b : tensor<?xi8>
  %sum = arith.addi %b, %most : tensor<?xi8>
  %new = tensor.bitcast %most : tensor<?xi8> to tensor<?xui8>
  %result = tensor.bitcast %sum : tensor<?xi8> to tensor<?xui8>
  return %new, %result : tensor<?xui8>, tensor<?xui8>
}

memref.global "private" @calls : memref<f32> = dense<0.0>

// A store to a global cannot hit a state.
func.func @counted(%x: !vector, %at: index) -> (!vector {pleat.updates = 0}) {
  %one = arith.constant 1.0 : f32
  %calls = memref.get_global @calls : memref<f32>
  %old = memref.load %calls[] : memref<f32>
  %count = arith.addf %old, %one : f32
  memref.store %count, %calls[] : memref<f32>
  %new = tensor.insert %count into %x[%at] : !vector
  return %new : !vector
}

// The rest need copies.

func.func @keeps_old(%x: !vector) -> (!vector {pleat.updates = 0}, !vector, !vector) {
  %new = arith.addf %x, %x : !vector
  %late = arith.mulf %x, %new : !vector
  return %new, %x, %late : !vector, !vector, !vector
}

func.func @swap(%a: !vector, %b: !vector) -> (!vector {pleat.updates = 1}, !vector {pleat.updates = 0}) {
  return %a, %b : !vector, !vector
}

func.func @cross(%a: !vector, %b: !vector) -> (!vector {pleat.updates = 0}, !vector {pleat.updates = 1}) {
  %x = arith.negf %b : !vector
  %y = arith.addf %a, %a : !vector
  return %x, %y : !vector, !vector
}

func.func @assign(%state: !vector {pleat.name = "state"}, %value: !vector) -> (!vector {pleat.updates = 0}) {
  return %value : !vector
}

func.func @negate_into(%state: tensor<40xf32>, %value: !vector) -> (!vector {pleat.updates = 0}) {
  %new = arith.negf %value : !vector
  return %new : !vector
}

func.func @transpose(%x: !matrix) -> (!matrix {pleat.updates = 0}) {
  %empty = tensor.empty() : !matrix
  %new = linalg.transpose ins(%x : !matrix) outs(%empty : !matrix) permutation = [1, 0]
  return %new : !matrix
}

func.func @shift(%x: tensor<40xf32>, %next: tensor<1xf32>) -> (tensor<40xf32> {pleat.updates = 0}) {
  %rest = tensor.extract_slice %x[1] [39] [1] : tensor<40xf32> to tensor<39xf32>
  %new = tensor.concat dim(0) %rest, %next : (tensor<39xf32>, tensor<1xf32>) -> tensor<40xf32>
  return %new : tensor<40xf32>
}

// Two small windows, of which the first reads the old state, and the second comes after the new.
func.func @windows(%x: tensor<40xf32>) -> (tensor<40xf32> {pleat.updates = 0}, tensor<38xf32>) {
  %ones = arith.constant dense<1.0> : tensor<3xf32>
  %zeros = arith.constant dense<0.0> : tensor<38xf32>
  %first = linalg.conv_1d ins(%x, %ones : tensor<40xf32>, tensor<3xf32>) outs(%zeros : tensor<38xf32>) -> tensor<38xf32>
  %new = arith.addf %x, %x : tensor<40xf32>
  %second = linalg.conv_1d ins(%new, %ones : tensor<40xf32>, tensor<3xf32>) outs(%first : tensor<38xf32>) -> tensor<38xf32>
  return %new, %second : tensor<40xf32>, tensor<38xf32>
}

func.func @maybe(%x: !vector, %wanted: i1) -> (!vector {pleat.updates = 0}) {
  %new = scf.if %wanted -> !vector {
    %negated = arith.negf %x : !vector
    scf.yield %negated : !vector
  } else {
    scf.yield %x : !vector
  }
  return %new : !vector
}

// It fails at its ninth call, unless the position is put back.
func.func @advance(%log: tensor<8xi64>, %at: tensor<i64>) -> (tensor<8xi64> {pleat.updates = 0}, tensor<i64> {pleat.updates = 1}) {
  %one = arith.constant dense<1> : tensor<i64>
  %number = tensor.extract %at[] : tensor<i64>
  %row = arith.index_cast %number : i64 to index
  %new = tensor.insert %number into %log[%row] : tensor<8xi64>
  %next = arith.addi %at, %one : tensor<i64>
  return %new, %next : tensor<8xi64>, tensor<i64>
}
