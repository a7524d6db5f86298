// Upstream folds (a + b) - b, exp(log(a)), a * 1 and the like to `a`, which is wrong for floats.
// Spelled in real arithmetic, complex ops are out of its reach.

#include "Load/Load.h"
#include "Support/Steps.h"

#include "mlir/Conversion/ComplexToStandard/ComplexToStandard.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace mlir;

namespace pleat {

static bool isComplexArithmetic(Operation *op) {
  return isa<complex::ComplexDialect>(op->getDialect()) &&
         !isa<complex::BitcastOp, complex::ConstantOp, complex::CreateOp, complex::ImOp,
              complex::ReOp>(op);
}

LogicalResult expandComplexOps(ModuleOp module) {
  SmallVector<Operation *> ops =
      llvm::filter_to_vector(collect<Operation *>(module), isComplexArithmetic);
  // The body of a named contraction must stay one product and one sum.
  for (Operation *op : ops) {
    if (!isa<linalg::ContractionOpInterface>(op->getParentOp()))
      continue;
    IRRewriter rewriter(op->getParentOp());
    if (failed(linalg::generalizeNamedOp(rewriter, cast<linalg::LinalgOp>(op->getParentOp()))))
      return op->getParentOp()->emitOpError("cannot be compiled on complex numbers");
  }
  ConversionTarget target(*module.getContext());
  target.markUnknownOpDynamicallyLegal([](Operation *op) { return !isComplexArithmetic(op); });
  RewritePatternSet patterns(module.getContext());
  populateComplexToStandardConversionPatterns(patterns);
  ConversionConfig config;
  config.foldingMode = DialectConversionFoldingMode::Never;
  if (failed(applyPartialConversion(ops, target, std::move(patterns), config)))
    return failure();
  // Folding these is exact, and leaves real numbers between two ops, which vectors can hold.
  applyToSome(module, RewritePatternSet(module.getContext()),
              llvm::IsaPred<complex::CreateOp, complex::ImOp, complex::ReOp>);
  return success();
}

} // namespace pleat
