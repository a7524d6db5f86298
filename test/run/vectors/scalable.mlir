// Scalable vectors beside the rest of the compiler. test_scalable.py knows what this prints.

func.func private @twice(%v: vector<[3]x2xf16>, %on: vector<[3]x2xi1>) -> (vector<2x[3]xf16>, index) {
  %sum = arith.addf %v, %v : vector<[3]x2xf16>
  %chosen = arith.select %on, %sum, %v : vector<[3]x2xi1>, vector<[3]x2xf16>
  %t = vector.transpose %chosen, [1, 0] : vector<[3]x2xf16> to vector<2x[3]xf16>
  %vscale = vector.vscale
  return %t, %vscale : vector<2x[3]xf16>, index
}

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c9 = arith.constant 9 : index
  %step = vector.step : vector<[6]xindex>
  %pairs = vector.shape_cast %step : vector<[6]xindex> to vector<[3]x2xindex>
  vector.print %pairs : vector<[3]x2xindex>

  %bytes = arith.index_cast %pairs : vector<[3]x2xindex> to vector<[3]x2xi8>
  %halves = arith.sitofp %bytes : vector<[3]x2xi8> to vector<[3]x2xf16>
  %on = vector.create_mask %c2, %c1 : vector<[3]x2xi1>
  vector.print %on : vector<[3]x2xi1>
  %rows, %vscale = call @twice(%halves, %on)
      : (vector<[3]x2xf16>, vector<[3]x2xi1>) -> (vector<2x[3]xf16>, index)
  vector.print %rows : vector<2x[3]xf16>

  // Threads share a vector, and a loop reduces vectors.
  %sums = memref.alloc() : memref<9xindex>
  scf.parallel (%i) = (%c0) to (%c9) step (%c1) {
    %sum = vector.multi_reduction <add>, %pairs, %i [0, 1] : vector<[3]x2xindex> to index
    memref.store %sum, %sums[%i] : memref<9xindex>
  }
  %all = vector.load %sums[%c0] : memref<9xindex>, vector<9xindex>
  vector.print %all : vector<9xindex>
  memref.dealloc %sums : memref<9xindex>
  %total = scf.parallel (%i) = (%c0) to (%c9) step (%c1) init (%pairs) -> vector<[3]x2xindex> {
    %term = vector.broadcast %i : index to vector<[3]x2xindex>
    scf.reduce(%term : vector<[3]x2xindex>) {
    ^bb0(%a: vector<[3]x2xindex>, %b: vector<[3]x2xindex>):
      %sum = arith.addi %a, %b : vector<[3]x2xindex>
      scf.reduce.return %sum : vector<[3]x2xindex>
    }
  }
  vector.print %total : vector<[3]x2xindex>

  // Through a tensor of scalars that is too short, and through a tensor of vectors.
  %nine = arith.constant 9 : i8
  %short = tensor.empty(%c2) : tensor<?x2xi8>
  %written = vector.transfer_write %bytes, %short[%c0, %c0] : vector<[3]x2xi8>, tensor<?x2xi8>
  %column = vector.transfer_read %written[%c0, %c1], %nine : tensor<?x2xi8>, vector<[1]x1xi8>
  %two = tensor.from_elements %column, %column : tensor<2xvector<[1]x1xi8>>
  %which = arith.remui %vscale, %c2 : index
  %again = tensor.extract %two[%which] : tensor<2xvector<[1]x1xi8>>
  vector.print %again : vector<[1]x1xi8>

  %last = arith.subi %vscale, %c1 : index
  %reals = arith.sitofp %again : vector<[1]x1xi8> to vector<[1]x1xbf16>
  %real = vector.extract %reals[%last, 0] : bf16 from vector<[1]x1xbf16>
  %spread = vector.broadcast %real : bf16 to vector<[1]xbf16>
  vector.print %spread : vector<[1]xbf16>
  return
}
