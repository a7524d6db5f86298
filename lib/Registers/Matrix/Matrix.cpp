// The steps that take each matrix into tiles, or else into memory.

#include "Dialect/Lanes/Transforms.h"
#include "Registers/Matrix/Slices.h"
#include "Registers/Steps.h"
#include "Support/Steps.h"
#include "Support/VectorLength.h"
#include "Target/Host.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;
using namespace mlir::vector;

namespace pleat::registers {
namespace {

/// A contraction of more steps than this is a loop.
constexpr int64_t kMaxUnrolledSteps = 64;

constexpr StringLiteral kUpstreamModes[] = {
    "arm_streaming", "arm_locally_streaming", "arm_streaming_compatible", "arm_new_za", "arm_in_za",
    "arm_out_za",    "arm_inout_za",          "arm_preserves_za"};

bool usesMatrices(func::FuncOp function) {
  return llvm::any_of(function.getArgumentTypes(), isMatrix) ||
         anyOp(function, [](Operation *op) { return touchesMatrix(op); });
}

/// The tiles have a length of their own. A program that sees it, outside the functions that the
/// scheduler made for them, must see it as `vscale` everywhere.
void chooseModes(ModuleOp module, const Target &target) {
  bool seesTiles = module.lookupSymbol(kLengthSetters[1]) != nullptr;
  for (auto function : module.getOps<func::FuncOp>()) {
    for (StringRef mode : kUpstreamModes) {
      seesTiles |= function->hasAttr(mode);
      if (!function.isExternal() || !target.hasMatrixTiles)
        function->removeAttr(mode);
    }
    if (!target.hasMatrixTiles)
      function->removeAttr(kStreamingTag);
    else if (!seesTiles && !function->hasAttr(kStreamingTag))
      seesTiles = usesMatrices(function);
  }
  if (seesTiles && target.hasMatrixTiles)
    for (auto function : module.getOps<func::FuncOp>())
      if (!function.isExternal())
        function->setAttr(kStreamingTag, UnitAttr::get(module.getContext()));
}

/// Rewrites a product of matrices that fits the tiles as a sum of outer products.
void sumOuterProducts(ContractionOp op) {
  auto [root, mask] = getRootAndMask(op);
  SmallVector<AffineMap, 4> maps = op.getIndexingMapsArray();
  auto hasTwoOfThree = [](AffineMap map) {
    return map.getNumDims() == 3 && map.getNumResults() == 2;
  };
  if (!getTileLanes(op.getAccType()) || !llvm::all_of(maps, hasTwoOfThree) ||
      (mask && !MatrixBuilder::hasBounds(mask)))
    return;
  unsigned rows = maps[2].getDimPosition(0);
  unsigned columns = maps[2].getDimPosition(1);
  unsigned depth = 3 - rows - columns;
  size_t left = maps[0].isFunctionOfDim(rows) ? 0 : 1;
  if (!maps[0].isFunctionOfDim(depth) || !maps[1].isFunctionOfDim(depth) ||
      !maps[1 - left].isFunctionOfDim(columns))
    return;

  MatrixBuilder b(root);
  auto type = cast<VectorType>(op.getAccType());
  auto byDepth = [&](size_t side) {
    Value operand = op->getOperand(side);
    return maps[side].getDimPosition(0) == depth ? operand : b.transposed(operand);
  };
  Value factors[] = {byDepth(left), byDepth(1 - left)};
  Values bounds = mask ? b.getBounds(mask) : Values();
  auto step = [&](Value number, Value sum) -> Value {
    auto take = [&](Value factor) {
      return b.promote(ExtractOp::create(b, factor, getAsOpFoldResult(number)),
                       type.getElementType());
    };
    Value column = take(factors[0]);
    Value row = take(factors[1]);
    Value enabled;
    if (!bounds.empty()) {
      Value isActive = b.is(number, IntTest::slt, bounds[depth]);
      Value height = b.choose(isActive, bounds[rows], b.index(0));
      enabled =
          CreateMaskOp::create(b, type.clone(b.getI1Type()), ValueRange{height, bounds[columns]});
    }
    return maskOperation(b, OuterProductOp::create(b, type, column, row, sum, op.getKind()),
                         enabled)
        ->getResult(0);
  };
  Count steps = lanes::getShape(factors[0].getType()).front();
  Value sum = op.getAcc();
  if (steps.isAtMost(kMaxUnrolledSteps)) {
    for (int64_t number : llvm::seq(steps.getCoefficient()))
      sum = step(b.index(number), sum);
  } else {
    sum = b.accumulate(b.count(steps), sum, step);
  }
  replaceOp(root, sum);
}

/// Whether `op` is one instruction for each tile.
bool fitsTiles(OuterProductOp op, const Target &target) {
  Value mask = getRootAndMask(op).second;
  Type element = op.getResultVectorType().getElementType();
  return target.hasMatrixTiles && getTileLanes(op.getType()) &&
         op.getKind() == CombiningKind::ADD && (!mask || MatrixBuilder::hasBounds(mask)) &&
         (element.isF32() || (element.isF64() && hasFeature(target, "+sme-f64f64")));
}

void expandOuterProducts(Operation *function, function_ref<bool(OuterProductOp)> stays) {
  for (OuterProductOp op : collect<OuterProductOp>(function))
    if (isMatrix(op.getType()) && !stays(op))
      expandOuterProduct(op);
}

} // namespace

LogicalResult lowerMatrices(ModuleOp module, const CodegenOptions &options) {
  chooseModes(module, options.target);
  SmallVector<func::FuncOp> functions =
      llvm::filter_to_vector(module.getOps<func::FuncOp>(), usesMatrices);
  for (func::FuncOp function : functions) {
    if (options.target.hasMatrixTiles) {
      if (!options.strictFP)
        llvm::for_each(collect<ContractionOp>(function), sumOuterProducts);
      expandOuterProducts(function,
                          [&](OuterProductOp op) { return fitsTiles(op, options.target); });
      lanes::eraseDeadOps(function);
      mapToTiles(function);
    }
    expandOuterProducts(function, [](OuterProductOp) { return false; });
    lanes::eraseDeadOps(function);
  }
  return functions.empty() ? success() : lowerToLoops(module);
}

} // namespace pleat::registers
