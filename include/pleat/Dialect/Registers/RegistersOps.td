#ifndef PLEAT_DIALECT_REGISTERS_OPS_TD
#define PLEAT_DIALECT_REGISTERS_OPS_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Registers_Dialect : Dialect {
  let name = "registers";
  let cppNamespace = "::pleat::registers";
  let summary = "How vectors lie in the registers of a machine";
  let dependentDialects = ["::pleat::lanes::LanesDialect"];
  let useDefaultAttributePrinterParser = 1;
}

def Registers_LayoutAttr : AttrDef<Registers_Dialect, "Layout"> {
  let mnemonic = "layout";
  let summary = "the element in each lane of each register";
  let description = [{
    `<SHAPE, MAP>` gives the shape of one register, such as `8` or `4x4`, and a `#lanes.map` from
    the lanes of all registers in turn to the value's elements. -1 is padding. An element may lie
    in several lanes.
  }];
  let parameters = (ins ArrayRefParameter<"int64_t">:$registerShape,
                        "::pleat::lanes::IndexMapAttr":$map);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def Registers_RelayoutOp
    : Op<Registers_Dialect, "relayout", [Pure, AllTypesMatch<["source", "result"]>]> {
  let summary = "Puts a vector in registers by a given layout";
  let description = [{
    The result is the source's value. Elementwise ops and loops that use it work in this layout.

    ```mlir
    %r = registers.relayout %v <4, <table [0, 1, 2, -1, 3, 4, 5, -1]>> : vector<2x3xf32>
    ```
  }];
  let arguments = (ins AnyVectorOfAnyRank:$source, Registers_LayoutAttr:$layout);
  let results = (outs AnyVectorOfAnyRank:$result);
  let assemblyFormat = "$source $layout attr-dict `:` type($source)";
  let hasVerifier = 1;
}

#endif // PLEAT_DIALECT_REGISTERS_OPS_TD
