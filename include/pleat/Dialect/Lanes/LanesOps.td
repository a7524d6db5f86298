#ifndef PLEAT_DIALECT_LANES_OPS_TD
#define PLEAT_DIALECT_LANES_OPS_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Lanes_Dialect : Dialect {
  let name = "lanes";
  let cppNamespace = "::pleat::lanes";
  let summary = "Structured reshapes and general index maps on vectors";
  let description = [{
    Every op here only moves lanes. The reshapes keep them in row-major order and say which
    dimensions they split or merge; `lanes.view` expresses any other movement.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::ub::UBDialect"];
  let hasConstantMaterializer = 1;
  let useDefaultAttributePrinterParser = 1;
}

def Lanes_MapAttr : AttrDef<Lanes_Dialect, "IndexMap"> {
  let mnemonic = "map";
  let summary = "the source lane of each result lane";
  let description = [{
    `<strided [EXTENT by STRIDE, ...] offset N>` counts through its digits, the last one fastest.
    `[4]` means 4 * vscale. `<table [N, ...]>` lists the lanes, with -1 for poison.
  }];
  let parameters = (ins AttrParameter<"::pleat::IndexMap", "", "const ::pleat::IndexMap &">:$value);
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    /// The map that lists `lanes`, of which there is at least one. -1 stands for poison.
    static IndexMapAttr getTable(::mlir::MLIRContext *context, ::llvm::ArrayRef<int64_t> lanes);
    /// The fixed-size map with one positive extent and one non-negative stride for each digit.
    static IndexMapAttr getStrided(::mlir::MLIRContext *context, ::llvm::ArrayRef<int64_t> extents,
                                   ::llvm::ArrayRef<int64_t> strides, int64_t offset = 0);
    /// The source lane that result lane `lane` holds, or -1 for poison.
    int64_t getSourceLane(int64_t lane, int64_t vscale = 1) const;
  }];
}

def Lanes_Groups : TypedArrayAttrBase<I64ArrayAttr, "lists of dimensions">;

class Lanes_Op<string mnemonic, list<Trait> traits = []>
    : Op<Lanes_Dialect, mnemonic, traits # [Pure]> {
  let hasFolder = 1;
  let hasVerifier = 1;
}

class Lanes_ReshapeOp<string mnemonic, dag attributes, string format>
    : Lanes_Op<mnemonic, [AllElementTypesMatch<["source", "result"]>]> {
  let arguments = !con((ins AnyVectorOfAnyRank:$source), attributes);
  let results = (outs AnyVectorOfAnyRank:$result);
  let assemblyFormat = "$source " # format # " attr-dict `:` type($source) `into` type($result)";
}

def Lanes_ExpandShapeOp
    : Lanes_ReshapeOp<"expand_shape", (ins OptionalAttr<Lanes_Groups>:$groups),
                      "($groups^)?"> {
  let summary = "Splits each dimension into a group of dimensions";
  let description = [{
    Group i lists the result dimensions that source dimension i becomes. It keeps the product of
    the sizes and the number of scalable dimensions. With no groups, the source has rank 0 or 1.

    ```mlir
    %r = lanes.expand_shape %v [[0, 1], [2]] : vector<6x[4]xf32> into vector<2x3x[4]xf32>
    ```
  }];
}

def Lanes_CollapseShapeOp
    : Lanes_ReshapeOp<"collapse_shape", (ins OptionalAttr<Lanes_Groups>:$groups),
                      "($groups^)?"> {
  let summary = "Merges each group of dimensions into one";
  let description = [{
    The inverse of `lanes.expand_shape`. With no groups, the result has rank 0 or 1.

    ```mlir
    %r = lanes.collapse_shape %v [[0, 1, 2]] : vector<1x1x4xf32> into vector<4xf32>
    ```
  }];
}

def Lanes_UnsqueezeOp : Lanes_ReshapeOp<"unsqueeze", (ins DenseI64ArrayAttr:$dims), "$dims"> {
  let summary = "Adds unit dimensions";
  let description = [{
    `dims` are the new dimensions' places in the result, in increasing order.

    ```mlir
    %r = lanes.unsqueeze %v [1] : vector<4xf32> into vector<4x1xf32>
    ```
  }];
}

def Lanes_SqueezeOp : Lanes_ReshapeOp<"squeeze", (ins DenseI64ArrayAttr:$dims), "$dims"> {
  let summary = "Drops unit dimensions";
  let description = [{
    `dims` are their places in the source, in increasing order. `[1]` is not a unit dimension.

    ```mlir
    %r = lanes.squeeze %v [1] : vector<4x1x4xf32> into vector<4x4xf32>
    ```
  }];
}

def Lanes_ShapeCastOp
    : Lanes_ReshapeOp<"shape_cast",
                      (ins OptionalAttr<Lanes_Groups>:$collapse, OptionalAttr<Lanes_Groups>:$expand),
                      "(`collapse` $collapse^)? (`expand` $expand^)?"> {
  let summary = "Collapses groups of dimensions, then expands them anew";
  let description = [{
    Group i of the source has the lanes of group i of the result. Groups that are left out are
    one group of all dimensions.

    ```mlir
    %r = lanes.shape_cast %v collapse [[0, 1], [2]] expand [[0], [1, 2]]
        : vector<2x3x4xf32> into vector<6x2x2xf32>
    ```
  }];
}

def Lanes_ViewOp : Lanes_Op<"view"> {
  let summary = "Moves lanes by a general index map";
  let description = [{
    The sources' lanes are numbered in row-major order, one source after another. `map` gives
    the number of each result lane. A scalar counts as one lane, as a source or as the result.

    ```mlir
    %r = lanes.view %v <strided [3 by 1, 2 by 3]> : vector<2x3xf32> into vector<6xf32>
    %s = lanes.view %v, %x <table [6, 0, 5, -1]> : vector<2x3xf32>, f32 into vector<2x2xf32>
    ```
  }];
  let arguments = (ins Variadic<AnyType>:$sources, Lanes_MapAttr:$map);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$sources $map attr-dict `:` type($sources) `into` type($result)";
}

#endif // PLEAT_DIALECT_LANES_OPS_TD
