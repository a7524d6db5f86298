#ifndef PLEAT_DIALECT_ABSTRACT_ABSTRACT_TD
#define PLEAT_DIALECT_ABSTRACT_ABSTRACT_TD

include "mlir/IR/OpBase.td"
include "mlir/Interfaces/CastInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Abstract_Dialect : Dialect {
  let name = "abstract";
  let cppNamespace = "::pleat::abstract";
  let summary = "Tensors that have a shape and an element type, and no data";
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::tensor::TensorDialect"];
  let hasConstantMaterializer = 1;
  let extraClassDeclaration = [{
    ::mlir::Type parseType(::mlir::DialectAsmParser &parser) const override;
    void printType(::mlir::Type type, ::mlir::DialectAsmPrinter &printer) const override;
  }];
}

def Abstract_AnyTensor : Type<CPred<"::pleat::abstract::isAbstract($_self)">, "abstract tensor",
                              "::pleat::Shaped">;
def Abstract_RankedTensor : Type<CPred<"::llvm::isa<::pleat::abstract::RankedType>($_self)">,
                                 "ranked abstract tensor", "::pleat::abstract::RankedType">;

class Abstract_Op<string mnemonic, list<Trait> traits = []>
    : Op<Abstract_Dialect, mnemonic, traits>;

def Abstract_MakeOp : Abstract_Op<"make", [Pure]> {
  let summary = "An abstract tensor, from its dynamic sizes";
  let description = [{
    ```mlir
    %s = abstract.make(%m) : !abstract.tensor<?x4xf32>
    ```
  }];
  let arguments = (ins Variadic<Index>:$dynamicSizes);
  let results = (outs Abstract_RankedTensor:$result);
  let builders = [OpBuilder<(ins "::llvm::ArrayRef<::mlir::OpFoldResult>":$sizes,
                                 "::mlir::Type":$elementType)>];
  let assemblyFormat = "`(` $dynamicSizes `)` attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
}

def Abstract_LikeOp : Abstract_Op<"like", [Pure,
    TypesMatchWith<"the result has the shape and the element type of the source", "source",
                   "result", "::pleat::abstract::getAbstractType($_self)">]> {
  let summary = "The shape and the element type of a tensor or memref";
  let description = [{
    ```mlir
    %s = abstract.like %t : tensor<?x4xf32>
    ```
  }];
  let arguments = (ins AnyTypeOf<[AnyTensor, AnyRankedOrUnrankedMemRef]>:$source);
  let results = (outs Abstract_AnyTensor:$result);
  let assemblyFormat = "$source attr-dict `:` type($source)";
  let hasFolder = 1;
}

def Abstract_DimOp : Abstract_Op<"dim", [NoMemoryEffect, ConditionallySpeculatable]> {
  let summary = "One size of an abstract tensor";
  let description = [{
    The behavior is undefined unless `index` is less than the rank.

    ```mlir
    %d = abstract.dim %s, %c0 : !abstract.tensor<?x4xf32>
    ```
  }];
  let arguments = (ins Abstract_AnyTensor:$source, Index:$index);
  let results = (outs Index:$result);
  let assemblyFormat = "$source `,` $index attr-dict `:` qualified(type($source))";
  let extraClassDeclaration = [{ ::mlir::Speculation::Speculatability getSpeculatability(); }];
  let hasCanonicalizeMethod = 1;
  let hasFolder = 1;
}

def Abstract_RankOp : Abstract_Op<"rank", [Pure]> {
  let summary = "The rank of an abstract tensor";
  let description = [{
    ```mlir
    %r = abstract.rank %s : !abstract.tensor<*xf32>
    ```
  }];
  let arguments = (ins Abstract_AnyTensor:$source);
  let results = (outs Index:$result);
  let assemblyFormat = "$source attr-dict `:` qualified(type($source))";
  let hasCanonicalizeMethod = 1;
  let hasFolder = 1;
}

def Abstract_CastOp : Abstract_Op<"cast", [Pure, DeclareOpInterfaceMethods<CastOpInterface>]> {
  let summary = "The same abstract tensor, with more or less of its shape in its type";
  let description = [{
    The behavior is undefined unless the value has the shape that the result's type states.

    ```mlir
    %r = abstract.cast %s : !abstract.tensor<*xf32> to !abstract.tensor<?x4xf32>
    ```
  }];
  let arguments = (ins Abstract_AnyTensor:$source);
  let results = (outs Abstract_AnyTensor:$result);
  let assemblyFormat = [{
    $source attr-dict `:` qualified(type($source)) `to` qualified(type($result))
  }];
  let hasFolder = 1;
}

def Abstract_MaterializeOp : Abstract_Op<"materialize", [Pure,
    DeclareOpInterfaceMethods<ReifyRankedShapedTypeOpInterface, ["reifyResultShapes"]>,
    TypesMatchWith<"the result has the shape and the element type of the source", "source",
                   "result", "::pleat::abstract::getMaterializedType($_self)">]> {
  let summary = "A real tensor of this shape, whose elements are unspecified";
  let description = [{
    ```mlir
    %t = abstract.materialize %s : !abstract.tensor<?x4xf32>
    ```
  }];
  let arguments = (ins Abstract_AnyTensor:$source);
  let results = (outs AnyTensor:$result);
  let assemblyFormat = "$source attr-dict `:` qualified(type($source))";
  let hasCanonicalizer = 1;
}

#endif // PLEAT_DIALECT_ABSTRACT_ABSTRACT_TD
