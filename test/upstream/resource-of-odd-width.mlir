// A resource is read only if its numbers fill a power of two of bytes.
// Avoided in: lib/Load/Resources.cpp
// Pleat: 2
// Stock: error|Stack dump|(?!2$)\d+
memref.global constant @data : memref<2xi24> = dense_resource<numbers>
func.func @main() {
  %c1 = arith.constant 1 : index
  %data = memref.get_global @data : memref<2xi24>
  %r = memref.load %data[%c1] : memref<2xi24>
  vector.print %r : i24
  return
}
{-#
  dialect_resources: {builtin: {numbers: "0x04000000010000020000"}}
#-}
