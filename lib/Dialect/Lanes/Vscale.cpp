#include "Dialect/Lanes/Vscale.h"

#include "Dialect/Lanes/Lanes.h"
#include "Support/FoldingBuilder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pleat::lanes {
namespace {

constexpr int64_t kBlockBits = 128;
constexpr int64_t kMaxArmBits = 2048;

/// Erases the calls that set the vector length, and gives the length in `bits`.
LogicalResult takeRequestedLength(ModuleOp module, ArrayRef<StringLiteral> setters, int64_t &bits) {
  SmallVector<func::CallOp> calls;
  module.walk([&](func::CallOp call) {
    if (!llvm::is_contained(setters, call.getCallee()) || call.getNumOperands() != 1 ||
        call.getNumResults() != 0)
      return;
    if (auto callee = module.lookupSymbol<func::FuncOp>(call.getCallee());
        callee && callee.isExternal())
      calls.push_back(call);
  });
  for (auto [number, call] : llvm::enumerate(calls)) {
    std::optional<int64_t> asked = getConstantIntValue(call.getOperand(0));
    if (!asked || (number > 0 && *asked != bits))
      return emitError(call.getLoc())
             << "this target fixes the vector length when it compiles, so every call of "
             << call.getCallee()
             << " must ask for the same constant; --target aarch64-sve and aarch64-sme can "
                "change it as they run";
    bits = *asked;
    if (bits < kBlockBits || bits > kMaxArmBits || bits % kBlockBits != 0)
      return emitError(call.getLoc()) << call.getCallee() << " needs a multiple of " << kBlockBits
                                      << " up to " << kMaxArmBits << ", but got " << bits;
  }
  for (func::CallOp call : calls)
    call.erase();
  return success();
}

class Fixer {
public:
  explicit Fixer(int64_t vscale) : vscale(vscale) {
    replacer.addReplacement([this](VectorType type) { return fix(type); });
    replacer.addReplacement([this](DenseElementsAttr elements) -> Attribute {
      auto type = dyn_cast<VectorType>(elements.getType());
      return type && type.isScalable() && elements.isSplat() ? elements.resizeSplat(fix(type))
                                                             : elements;
    });
    replacer.addReplacement([vscale](IndexMapAttr attribute) -> Attribute {
      const IndexMap &map = attribute.getValue();
      if (map.isFixed())
        return attribute;
      auto digits = llvm::map_to_vector(map.getDigits(), [&](const Digit &digit) {
        return Digit{digit.extent.at(vscale), digit.stride.at(vscale)};
      });
      return IndexMapAttr::get(attribute.getContext(),
                               IndexMap::strided(digits, map.getOffset().at(vscale)));
    });
  }

  LogicalResult run(ModuleOp module) {
    // Sizes go first, while the types still say which of them scale.
    module.walk([&](Operation *op) { scaleSizes(op); });
    WalkResult result = module.walk([&](Operation *op) -> WalkResult {
      replacer.replaceElementsIn(op, /*replaceAttrs=*/true, /*replaceLocs=*/false,
                                 /*replaceTypes=*/true);
      if (tooLarge)
        return emitError(op->getLoc()) << "cannot compile " << tooLarge << ": with a vscale of "
                                       << vscale << " it has more than " << maxLanes << " elements";
      return success();
    });
    if (result.wasInterrupted())
      return failure();
    module.walk([&](Operation *op) { replaceScalableOnly(op); });
    return success();
  }

  /// Whether a copy of `op`, which has no regions, verifies once its vectors are fixed.
  bool keepsValid(Operation *op) {
    Block block;
    Operation *copy = op->clone();
    block.push_back(copy);
    for (OpOperand &operand : copy->getOpOperands())
      operand.set(block.addArgument(replacer.replace(operand.get().getType()), op->getLoc()));
    scaleSizes(copy);
    replacer.replaceElementsIn(copy, /*replaceAttrs=*/false, /*replaceLocs=*/false,
                               /*replaceTypes=*/true);
    ScopedDiagnosticHandler silence(op->getContext(), [](Diagnostic &) {});
    return succeeded(copy->getName().verifyInvariants(copy));
  }

private:
  SmallVector<int64_t> scale(ArrayRef<int64_t> sizes, VectorType type) const {
    SmallVector<int64_t> scaled(sizes);
    for (auto [size, isScalable] : llvm::zip(scaled, type.getScalableDims()))
      size = static_cast<int64_t>(std::min<uint64_t>(
          llvm::SaturatingMultiply<uint64_t>(size, isScalable ? vscale : 1), maxLanes + 1));
    return scaled;
  }

  VectorType fix(VectorType type) {
    if (!type.isScalable())
      return type;
    auto fixed = VectorType::get(scale(type.getShape(), type), type.getElementType());
    if (!hasLanes(fixed))
      tooLarge = type;
    return fixed;
  }

  void scaleSizes(Operation *each) const {
    auto scalePosition = [&](auto op, Value part) {
      op.setPos(op.getPos() * (cast<VectorType>(part.getType()).isScalable() ? vscale : 1));
    };
    TypeSwitch<Operation *>(each)
        .Case([&](vector::ConstantMaskOp op) {
          op.setMaskDimSizes(scale(op.getMaskDimSizes(), op.getType()));
        })
        .Case([&](vector::ExtractStridedSliceOp op) {
          op.setSizesAttr(Builder(op).getI64ArrayAttr(
              scale(extractFromIntegerArrayAttr<int64_t>(op.getSizes()), op.getType())));
        })
        .Case<vector::ScalableExtractOp, LLVM::vector_extract>(
            [&](auto op) { scalePosition(op, op->getResult(0)); })
        .Case([&](vector::ScalableInsertOp op) { scalePosition(op, op.getValueToStore()); })
        .Case([&](LLVM::vector_insert op) { scalePosition(op, op.getSrcvec()); });
  }

  /// Replaces the ops that have no form on vectors of a fixed size.
  void replaceScalableOnly(Operation *each) const {
    FoldingBuilder b(each);
    auto sizeOf = [](Value vector) { return cast<VectorType>(vector.getType()).getDimSize(0); };
    auto insert = [&](Value part, Value whole, int64_t at) -> Value {
      if (at < 0 || at > sizeOf(whole) - sizeOf(part))
        return ub::PoisonOp::create(b, whole.getType());
      return vector::InsertStridedSliceOp::create(b, part, whole, at, 1);
    };
    Value replacement =
        TypeSwitch<Operation *, Value>(each)
            .Case<vector::VectorScaleOp, LLVM::vscale>([&](auto op) {
              return arith::ConstantOp::create(b, b.getIntegerAttr(op.getType(), vscale));
            })
            .Case<vector::ScalableExtractOp, LLVM::vector_extract>([&](auto op) -> Value {
              Value whole = each->getOperand(0);
              auto at = static_cast<int64_t>(op.getPos());
              if (at < 0 || at > sizeOf(whole) - sizeOf(op))
                return ub::PoisonOp::create(b, op.getType());
              return vector::ExtractStridedSliceOp::create(b, whole, at, sizeOf(op), 1);
            })
            .Case([&](vector::ScalableInsertOp op) {
              return insert(op.getValueToStore(), op.getDest(), op.getPos());
            })
            .Case([&](LLVM::vector_insert op) {
              return insert(op.getSrcvec(), op.getDstvec(), op.getPos());
            })
            .Default(Value());
    if (!replacement)
      return;
    replaceOp(each, replacement);
  }

  int64_t vscale;
  AttrTypeReplacer replacer;
  VectorType tooLarge;
};

/// Upstream compares only the ranks of an insertion, and only the first dimension of the others.
bool hasMatchingShapes(Operation *each) {
  return TypeSwitch<Operation *, bool>(each)
      .Case([](vector::InsertOp op) {
        Shape whole = getShape(op.getType());
        return getShape(op.getValueToStoreType()) == ArrayRef(whole).drop_front(op.getNumIndices());
      })
      .Case<vector::ExpandLoadOp, vector::CompressStoreOp>(
          [](auto op) { return getShape(op.getMaskVectorType()) == getShape(op.getVectorType()); })
      .Default(true);
}

/// Upstream's verifiers compare sizes, and often overlook which of them scale.
bool mayMixScalability(Operation *op) {
  return isa_and_present<vector::VectorDialect>(op->getDialect()) &&
         !isa<vector::MaskOp, vector::YieldOp, vector::ScalableExtractOp, vector::ScalableInsertOp>(
             op) &&
         touches(op, isScalable);
}

} // namespace

LogicalResult checkShapes(Operation *root) {
  // Sizes that agree at two values of vscale agree at all.
  Fixer doubler(2);
  WalkResult result = root->walk([&](Operation *op) -> WalkResult {
    if (hasMatchingShapes(op) && (!mayMixScalability(op) || doubler.keepsValid(op)))
      return success();
    return emitError(op->getLoc())
           << "the shapes of '" << op->getName() << "' do not agree: "
           << FunctionType::get(op->getContext(), op->getOperandTypes(), op->getResultTypes());
  });
  return failure(result.wasInterrupted());
}

LogicalResult fixVscale(ModuleOp module, int vectorBits, ArrayRef<StringLiteral> setters) {
  int64_t bits = std::max<int64_t>(vectorBits, kBlockBits);
  if (failed(checkShapes(module)) || failed(takeRequestedLength(module, setters, bits)))
    return failure();
  return Fixer(bits / kBlockBits).run(module);
}

} // namespace pleat::lanes
