include "mlir/IR/OpBase.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Kernel_Dialect : Dialect {
  let name = "kernel";
  let cppNamespace = "::pleat::kernel";
  let summary = "Carries groups of tensor ops across bufferization. Internal to the pipeline.";
}

def Kernel_GroupOp : Op<Kernel_Dialect, "group", [
    AttrSizedOperandSegments, IsolatedFromAbove, SingleBlock, DestinationStyleOpInterface,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Tensor ops that are scheduled together";
  let description = [{
    The body takes one argument for each operand, and yields one tensor for each output.
    Bufferization turns the operands into memrefs and leaves the body on tensors. So the scheduler
    sees values, which it can fuse freely, and also the real strides of the memory around them.
  }];
  let arguments = (ins Variadic<AnyType>:$inputs, Variadic<AnyShaped>:$outputs);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    (`ins` `(` $inputs^ `:` type($inputs) `)`)? `outs` `(` $outputs `:` type($outputs) `)`
    $region attr-dict (`->` type($results)^)?
  }];
  let extraClassDeclaration = [{
    ::mlir::MutableOperandRange getDpsInitsMutable() { return getOutputsMutable(); }
  }];
  let hasVerifier = 1;
}

def Kernel_YieldOp : Op<Kernel_Dialect, "yield", [Pure, ReturnLike, Terminator,
                                                   HasParent<"GroupOp">]> {
  let summary = "The values that a group stores to its outputs";
  let arguments = (ins Variadic<AnyRankedTensor>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

def Kernel_CheckedOp : Op<Kernel_Dialect, "checked", [
    Elementwise, Vectorizable, NoMemoryEffect, AllTypesMatch<["value", "harmless", "result"]>]> {
  let summary = "An assertion that is part of a formula";
  let description = [{
    Gives `value`, and fails with `message` unless `holds`. A device cannot stop, and goes on with
    `harmless`. Having no effect, the test is made just where its result is computed.
  }];
  let arguments = (ins AnyType:$holds, AnyType:$value, AnyType:$harmless, StrAttr:$message,
                       LocationAttr:$place);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$holds `,` $value `,` $harmless attr-dict `:` type($holds) `,` type($result)";
}
