#ifndef PLEAT_SHAPED_SHAPED_TD
#define PLEAT_SHAPED_SHAPED_TD

include "mlir/IR/OpBase.td"

def Pleat_Shaped : TypeInterface<"Shaped"> {
  let cppNamespace = "::pleat";
  let description = [{
    A container of elements, whose rank may be unknown. It has no `getShape`: use `tryGetShape`,
    or cast to `RankedShaped`.
  }];
  let methods = [
    InterfaceMethod<"The type of the elements.", "::mlir::Type", "getElementType">,
    InterfaceMethod<[{
      The same kind of container with these elements and, if one is given, this shape. Fails where
      there is no such type, as for a vector with a dynamic extent.
    }], "::llvm::FailureOr<::pleat::Shaped>", "cloneWith",
      (ins "::std::optional<::llvm::ArrayRef<::pleat::Extent>>":$shape,
           "::mlir::Type":$elementType)>,
    InterfaceMethod<[{
      Builds the op that reads size `index` of `value` at run time. Clients call `createDimOp`,
      which comes here only for what the type does not say.
    }], "::mlir::Value", "buildDim",
      (ins "::mlir::OpBuilder &":$builder, "::mlir::Location":$loc, "::mlir::Value":$value,
           "::mlir::Value":$index)>,
    InterfaceMethod<[{
      Builds the op that reads the rank of `value` at run time. Clients call `createRankOp`. A
      ranked type needs no implementation.
    }], "::mlir::Value", "buildRank",
      (ins "::mlir::OpBuilder &":$builder, "::mlir::Location":$loc, "::mlir::Value":$value),
      /*methodBody=*/"",
      [{ ::llvm::report_fatal_error("an unranked Shaped type must implement buildRank"); }]>,
  ];
  let extraClassDeclaration = [{
    /// The shape, unless the rank is unknown.
    ::std::optional<::pleat::Shape> tryGetShape() const;
  }];
}

def Pleat_RankedShaped : TypeInterface<"RankedShaped", [Pleat_Shaped]> {
  let cppNamespace = "::pleat";
  let description = [{ A `Shaped` type whose rank is known. }];
  let methods = [InterfaceMethod<"The extent of each dimension.", "::pleat::Shape", "getShape">];
  let extraSharedClassDeclaration = [{
    int64_t getRank() const { return static_cast<int64_t>($_type.getShape().size()); }

    /// `dim` must be less than the rank.
    ::pleat::Extent getDimSize(int64_t dim) const { return $_type.getShape()[dim]; }

    bool hasStaticShape() const {
      return ::llvm::all_of($_type.getShape(), [](::pleat::Extent e) { return e.isStatic(); });
    }
  }];
}

#endif // PLEAT_SHAPED_SHAPED_TD
