#include "Upstream/Tosa.h"

#include "Upstream/List.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/Dialect/Tosa/Transforms/Passes.h"

using namespace mlir;

namespace pleat::upstream {
namespace {

LogicalResult convertSelected(ModuleOp module, Selector selects) {
  TypeConverter converter;
  tosa::populateTosaTypeConversion(converter);
  // Each group makes ops that only the later ones take.
  for (const auto &group : conversions()) {
    if (group.use != Conversion::Tosa)
      continue;
    RewritePatternSet patterns(module.getContext());
    addLogged(patterns, group.name, [&] { group.add(patterns, &converter); });
    DenseSet<OperationName> taken;
    for (const auto &pattern : patterns.getNativePatterns())
      if (std::optional<OperationName> name = pattern->getRootKind())
        taken.insert(*name);
    ConversionTarget target(*module.getContext());
    target.markUnknownOpDynamicallyLegal([&](Operation *op) {
      return taken.contains(op->getName()) && selects(op) ? std::nullopt : std::optional(true);
    });
    if (failed(convert(module.getOperation(), target, std::move(patterns))))
      return failure();
  }
  return success();
}

/// Upstream starts an extreme from the last finite number, which then hides an infinity.
LogicalResult convertExtremes(ModuleOp module) {
  DenseSet<Operation *> earlier;
  module.walk([&](arith::ConstantOp constant) { earlier.insert(constant); });
  if (failed(convertSelected(
          module,
          llvm::IsaPred<tosa::ArgMaxOp, tosa::MaxPool2dOp, tosa::ReduceMaxOp, tosa::ReduceMinOp>)))
    return failure();
  module.walk([&](arith::ConstantOp constant) {
    auto start = dyn_cast<FloatAttr>(constant.getValue());
    if (!start || earlier.contains(constant))
      return;
    APFloat number = start.getValue();
    if (number.isLargest() && APFloat::semanticsHasInf(number.getSemantics()))
      constant.setValueAttr(FloatAttr::get(
          start.getType(), APFloat::getInf(number.getSemantics(), number.isNegative())));
  });
  return success();
}

} // namespace

LogicalResult convertTosa(ModuleOp module) {
  return success(succeeded(convertExtremes(module)) &&
                 succeeded(convertSelected(module, [](Operation *) { return true; })));
}

} // namespace pleat::upstream
