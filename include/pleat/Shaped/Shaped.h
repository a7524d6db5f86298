// Shaped types that cannot be misused; see docs/internals/shaped-types.md.
//
//   auto shaped = cast<Shaped>(type);                  // tensor<*xf32>, vector<[4]xf32>, ...
//   shaped.getShape();                                 // does not compile
//   if (auto ranked = dyn_cast<RankedShaped>(type))
//     ranked.getShape();                               // cannot fail
//   Value rows = createDimOp(builder, loc, value, 0);  // whatever the type of `value`

#ifndef PLEAT_SHAPED_SHAPED_H
#define PLEAT_SHAPED_SHAPED_H

#include "pleat/Shaped/Extent.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/Types.h"

#include "pleat/Shaped/Shaped.h.inc"

namespace pleat {

/// Makes the builtin tensor, memref and vector types `Shaped` in each context that gets
/// `registry`. Until then `isa<Shaped>` is false for them.
void registerShapedModels(mlir::DialectRegistry &registry);

/// The same for a context that exists already. Loading the `abstract` dialect does this too.
void attachShapedModels(mlir::MLIRContext &context);

/// For `getDependentDialects` of a pass that calls the functions below: adds the dialects of the
/// ops that they build for builtin types, and the models.
void insertShapedDependencies(mlir::DialectRegistry &registry);

/// One client's way to read a size. It is asked for each size that is not static, and returns null
/// to leave the choice to the type.
using DimBuilder = llvm::function_ref<mlir::Value(mlir::OpBuilder &builder, mlir::Location loc,
                                                  mlir::Value value, mlir::Value index)>;

/// Size `index` of `value`, whose type is `Shaped`: a constant, a multiple of `vector.vscale`, or
/// the folded dim op of the type's dialect.
mlir::Value createDimOp(mlir::OpBuilder &builder, mlir::Location loc, mlir::Value value,
                        mlir::OpFoldResult index, DimBuilder custom = nullptr);
mlir::Value createDimOp(mlir::OpBuilder &builder, mlir::Location loc, mlir::Value value,
                        int64_t index, DimBuilder custom = nullptr);

/// The rank of `value`, whose type is `Shaped`: a constant, or the rank op of the type's dialect.
mlir::Value createRankOp(mlir::OpBuilder &builder, mlir::Location loc, mlir::Value value);

/// Every size of `value`, as an attribute where it folds to a constant.
llvm::SmallVector<mlir::OpFoldResult> createSizes(mlir::OpBuilder &builder, mlir::Location loc,
                                                  mlir::TypedValue<RankedShaped> value,
                                                  DimBuilder custom = nullptr);

/// The sizes of `value` whose extents are dynamic, in order, as `tensor.empty` takes them.
llvm::SmallVector<mlir::Value> createDynamicSizes(mlir::OpBuilder &builder, mlir::Location loc,
                                                  mlir::TypedValue<RankedShaped> value,
                                                  DimBuilder custom = nullptr);

/// Whether values of the two types can have the same shape at run time.
bool haveCompatibleShapes(Shaped left, Shaped right);

} // namespace pleat

#endif // PLEAT_SHAPED_SHAPED_H
