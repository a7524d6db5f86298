// Named ops that are entries of a table; see docs/reference/dialects/compute.md.

#ifndef PLEAT_DIALECT_COMPUTE_COMPUTE_H
#define PLEAT_DIALECT_COMPUTE_COMPUTE_H

#include "pleat/Dialect/Compute/OpTable.h"

#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "mlir/Interfaces/TilingInterface.h"

#include <mutex>

namespace pleat::compute {

/// Starts with the built-in table.
class ComputeDialect : public mlir::Dialect {
public:
  explicit ComputeDialect(mlir::MLIRContext *context);
  static constexpr llvm::StringLiteral getDialectNamespace() { return "compute"; }

  /// Registers each entry as an op. One that has the name of an earlier op takes its place, so call
  /// this before any such op is made.
  void addOps(const OpTable &table);

  /// That of one of this dialect's ops. Null, with an error, for a faulty `compute.formula`.
  const Definition *findDefinition(mlir::Operation *op);

  std::optional<ParseOpHook> getParseOperationHook(llvm::StringRef name) const override;

private:
  void addOp(llvm::StringRef name, std::shared_ptr<const Definition> definition);

  mlir::TypeIDAllocator typeIDs;
  /// By name. That of `formula` is null.
  llvm::StringMap<std::shared_ptr<const Definition>> definitions;
  /// By text. Functions are verified in parallel.
  llvm::DenseMap<mlir::Attribute, std::shared_ptr<const Definition>> formulas;
  std::mutex formulasMutex;
};

/// Makes the dialect have the ops of `table` too, in each context that gets `registry`. The table
/// is read when the dialect loads. A registry holds one table; a later call changes nothing.
void registerOpTable(mlir::DialectRegistry &registry, std::shared_ptr<const OpTable> table);

/// Adds the repeatable option `--ops=TABLE.yaml` to LLVM's command line, for `registry`.
void registerOpsOption(mlir::DialectRegistry &registry);

/// Marks the ops of the dialect. Each has a name and a `TypeID` of its own.
template <typename ConcreteOp>
struct IsComputeOp : mlir::OpTrait::TraitBase<ConcreteOp, IsComputeOp> {};

/// Any op of the dialect. Patterns match it with `OpTraitRewritePattern<IsComputeOp>`, since
/// `OpRewritePattern` goes by one name.
///
/// It is not in destination style, which would hand an abstract `outs` to upstream's transforms.
class ComputeOp
    : public mlir::Op<ComputeOp, mlir::OpTrait::ZeroRegions, mlir::OpTrait::VariadicResults,
                      mlir::OpTrait::ZeroSuccessors, mlir::OpTrait::AtLeastNOperands<1>::Impl,
                      IsComputeOp, mlir::MemoryEffectOpInterface::Trait,
                      mlir::ReifyRankedShapedTypeOpInterface::Trait, mlir::TilingInterface::Trait> {
public:
  using Op::Op;
  using Op::print;

  static bool classof(mlir::Operation *op) { return op->hasTrait<IsComputeOp>(); }
  /// For MLIR's templates only: no op is registered under it.
  static constexpr llvm::StringLiteral getOperationName() { return "compute.op"; }

  /// `name` is a registered op's, such as `compute.matmul`.
  static ComputeOp create(mlir::OpBuilder &builder, mlir::Location loc, llvm::StringRef name,
                          mlir::ValueRange inputs, mlir::Value output,
                          llvm::ArrayRef<mlir::NamedAttribute> attributes = {});

  /// The flag of an op that has no `outs`, and takes the sizes of its result from its inputs.
  static constexpr llvm::StringLiteral kInferredAttr = "inferred";
  bool isInferred() { return (*this)->hasAttrOfType<mlir::UnitAttr>(kInferredAttr); }

  mlir::OperandRange getInputs() { return (*this)->getOperands().drop_back(!isInferred()); }
  /// The `outs`, or else the result.
  mlir::Value getOutput() {
    return isInferred() ? (*this)->getResult(0) : (*this)->getOperands().back();
  }

  static mlir::ParseResult parse(mlir::OpAsmParser &parser, mlir::OperationState &state);
  void print(mlir::OpAsmPrinter &printer);
  llvm::LogicalResult verify();

  void getEffects(llvm::SmallVectorImpl<mlir::MemoryEffects::EffectInstance> &effects);
  llvm::LogicalResult reifyResultShapes(mlir::OpBuilder &builder,
                                        mlir::ReifiedRankedShapedTypeDims &shapes);

  /// The loops are the output's indices, and then the reduced ones in order of first appearance.
  llvm::SmallVector<mlir::utils::IteratorType> getLoopIteratorTypes();
  llvm::SmallVector<mlir::Range> getIterationDomain(mlir::OpBuilder &builder);
  llvm::FailureOr<mlir::TilingResult>
  getTiledImplementation(mlir::OpBuilder &builder, llvm::ArrayRef<mlir::OpFoldResult> offsets,
                         llvm::ArrayRef<mlir::OpFoldResult> sizes);
  llvm::LogicalResult getResultTilePosition(mlir::OpBuilder &builder, unsigned result,
                                            llvm::ArrayRef<mlir::OpFoldResult> offsets,
                                            llvm::ArrayRef<mlir::OpFoldResult> sizes,
                                            llvm::SmallVector<mlir::OpFoldResult> &resultOffsets,
                                            llvm::SmallVector<mlir::OpFoldResult> &resultSizes);
  llvm::FailureOr<mlir::TilingResult>
  generateResultTileValue(mlir::OpBuilder &builder, unsigned result,
                          llvm::ArrayRef<mlir::OpFoldResult> offsets,
                          llvm::ArrayRef<mlir::OpFoldResult> sizes);
};

} // namespace pleat::compute

MLIR_DECLARE_EXPLICIT_TYPE_ID(pleat::compute::ComputeDialect)
MLIR_DECLARE_EXPLICIT_TYPE_ID(pleat::compute::ComputeOp)

#endif // PLEAT_DIALECT_COMPUTE_COMPUTE_H
