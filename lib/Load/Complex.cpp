// Upstream folds (a + b) - b, exp(log(a)), a * 1 and the like to `a`, which is wrong for floats.
// Spelled in real arithmetic, these ops are out of its reach.

#include "Load/Load.h"

#include "mlir/Conversion/ComplexToStandard/ComplexToStandard.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace mlir;

namespace pleat {

LogicalResult expandFoldableComplexOps(ModuleOp module) {
  SmallVector<Operation *> ops;
  module.walk([&](Operation *op) {
    if (isa<complex::AddOp, complex::SubOp, complex::LogOp>(op) ||
        (isa<complex::MulOp, complex::DivOp>(op) && matchPattern(op->getOperand(1), m_Constant())))
      ops.push_back(op);
  });
  if (ops.empty())
    return success();
  ConversionTarget target(*module.getContext());
  target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  target.addIllegalOp<complex::AddOp, complex::SubOp, complex::LogOp, complex::MulOp,
                      complex::DivOp>();
  RewritePatternSet patterns(module.getContext());
  populateComplexToStandardConversionPatterns(patterns);
  ConversionConfig config;
  config.foldingMode = DialectConversionFoldingMode::Never;
  return applyPartialConversion(ops, target, std::move(patterns), config);
}

} // namespace pleat
