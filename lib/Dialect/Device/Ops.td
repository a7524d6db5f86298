include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Device_Dialect : Dialect {
  let name = "device";
  let cppNamespace = "::pleat::device";
  let summary = "The multiply instructions of GPUs. Internal to the pipeline.";
  let useDefaultTypePrinterParser = 1;
}

class Device_Op<string mnemonic, list<Trait> traits = []> : Op<Device_Dialect, mnemonic, traits> {
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

class Device_WordOp<string mnemonic>
    : Device_Op<mnemonic, [Pure, Elementwise, Scalarizable, Vectorizable]> {
  let results = (outs AnyType:$result);
}

def Device_PackOp : Device_WordOp<"pack"> {
  let summary = "The `i32` of four `i8`, of which the first is the lowest";
  let arguments = (ins Variadic<AnyType>:$bytes);
}

class Device_DotOp<string mnemonic, string what> : Device_WordOp<mnemonic> {
  let summary = "The sum of the products of the four bytes of two `i32`, " # what;
  let arguments = (ins AnyType:$left, AnyType:$right);
}
def Device_SDotOp : Device_DotOp<"sdot", "which have signs">;
def Device_UDotOp : Device_DotOp<"udot", "which have no signs">;
def Device_SUDotOp : Device_DotOp<"sudot", "of which only the first has signs">;

def Device_MatrixType : TypeDef<Device_Dialect, "Matrix"> {
  let mnemonic = "matrix";
  let summary = "a matrix that a subgroup holds in a layout of the driver's";
  let description = [{
    Its `role` is 0 for a left factor, 1 for a right one, and 2 for sums. Unsigned bytes are `ui8`.
  }];
  let parameters = (ins "int64_t":$rows, "int64_t":$columns, "::mlir::Type":$element,
                        "int64_t":$role);
  let assemblyFormat = "`<` params `>`";
}

def Device_MatrixSplatOp : Device_Op<"matrix_splat", [Pure]> {
  let arguments = (ins AnyType:$value);
  let results = (outs Device_MatrixType:$result);
}

def Device_MatrixLoadOp : Device_Op<"matrix_load"> {
  let summary = "Reads rows, or else columns, that start `pitch` elements apart in shared memory";
  let arguments = (ins Arg<AnyMemRef, "", [MemRead]>:$memory, Variadic<Index>:$indices,
                       I64Attr:$pitch, UnitAttr:$by_columns);
  let results = (outs Device_MatrixType:$result);
}

def Device_MatrixStoreOp : Device_Op<"matrix_store"> {
  let summary = "Writes rows that start `pitch` elements apart in shared memory";
  let arguments = (ins Device_MatrixType:$value, Arg<AnyMemRef, "", [MemWrite]>:$memory,
                       Variadic<Index>:$indices, I64Attr:$pitch);
}

def Device_MatrixMultiplyOp : Device_Op<"matrix_multiply", [NoMemoryEffect]> {
  let summary = "`left * right + sums`, by a row of the device's table";
  let arguments = (ins Device_MatrixType:$left, Device_MatrixType:$right, Device_MatrixType:$sums,
                       StrAttr:$instruction);
  let results = (outs Device_MatrixType:$result);
}
