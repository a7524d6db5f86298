- name: o
  doc: |
    Two
    lines.
  def: O[i, j] += shl(X[(i + 1) / 2, j % 3, 4 - k], index(j)) - i8(Y[k]) % 7
# program
func.func @f(%a: memref<?x3x5xi16>, %b: memref<5xindex>, %c: memref<4x4xi64>) {
  compute.o {unsigned} ins(%a, %b : memref<?x3x5xi16>, memref<5xindex>) outs(%c : memref<4x4xi64>)
  return
}
