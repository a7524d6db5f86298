// Squares one channel and interleaves it with another. Try `pleat explain` on it.

func.func @zip(%left: memref<8xf32>, %right: memref<8xf32>, %both: memref<16xf32>) {
  %c0 = arith.constant 0 : index
  %a = vector.load %left[%c0] : memref<8xf32>, vector<8xf32>
  %b = vector.load %right[%c0] : memref<8xf32>, vector<8xf32>
  %column = vector.shape_cast %a : vector<8xf32> to vector<8x1xf32>
  %squares = arith.mulf %column, %column : vector<8x1xf32>
  %row = vector.shape_cast %squares : vector<8x1xf32> to vector<8xf32>
  %pairs = vector.interleave %row, %b : vector<8xf32> -> vector<16xf32>
  vector.store %pairs, %both[%c0] : memref<16xf32>, vector<16xf32>
  return
}
