// Tensors without data; see docs/reference/dialects/abstract.md.

#ifndef PLEAT_DIALECT_ABSTRACT_ABSTRACT_H
#define PLEAT_DIALECT_ABSTRACT_ABSTRACT_H

#include "pleat/Shaped/Shaped.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Interfaces/CastInterfaces.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "pleat/Dialect/Abstract/AbstractDialect.h.inc"

namespace pleat::abstract {
namespace detail {
struct TypeStorage;
} // namespace detail

/// `!abstract.tensor<?x4xf32>`. No extent is scalable.
class RankedType : public mlir::Type::TypeBase<RankedType, mlir::Type, detail::TypeStorage,
                                               Shaped::Trait, RankedShaped::Trait> {
public:
  using Base::Base;
  static constexpr llvm::StringLiteral name = "abstract.tensor";

  static RankedType get(llvm::ArrayRef<Extent> shape, mlir::Type elementType);

  Shape getShape() const;
  mlir::Type getElementType() const;
  llvm::FailureOr<Shaped> cloneWith(std::optional<llvm::ArrayRef<Extent>> shape,
                                    mlir::Type elementType) const;
  static mlir::Value buildDim(mlir::OpBuilder &builder, mlir::Location loc, mlir::Value value,
                              mlir::Value index);
};

/// `!abstract.tensor<*xf32>`.
class UnrankedType
    : public mlir::Type::TypeBase<UnrankedType, mlir::Type, detail::TypeStorage, Shaped::Trait> {
public:
  using Base::Base;
  static constexpr llvm::StringLiteral name = "abstract.unranked_tensor";

  static UnrankedType get(mlir::Type elementType);

  mlir::Type getElementType() const;
  static llvm::FailureOr<Shaped> cloneWith(std::optional<llvm::ArrayRef<Extent>> shape,
                                           mlir::Type elementType);
  static mlir::Value buildDim(mlir::OpBuilder &builder, mlir::Location loc, mlir::Value value,
                              mlir::Value index);
  static mlir::Value buildRank(mlir::OpBuilder &builder, mlir::Location loc, mlir::Value value);
};

bool isAbstract(mlir::Type type);

/// The abstract tensor with the shape and the element type of a `Shaped` type. Any other type, and
/// one that no tensor resembles, comes back as it is.
mlir::Type getAbstractType(mlir::Type type);

/// The tensor that an abstract tensor stands for. Any other type comes back as it is.
mlir::Type getMaterializedType(mlir::Type type);

} // namespace pleat::abstract

MLIR_DECLARE_EXPLICIT_TYPE_ID(pleat::abstract::RankedType)
MLIR_DECLARE_EXPLICIT_TYPE_ID(pleat::abstract::UnrankedType)

#define GET_OP_CLASSES
#include "pleat/Dialect/Abstract/AbstractOps.h.inc"

#endif // PLEAT_DIALECT_ABSTRACT_ABSTRACT_H
