// Each rule rewrites one op, and the ops that it builds meet the rules in turn. That ends, as a
// rule builds only ops of wider types, or simpler ops of the same type.

#include "Dialect/Device/Ops.h"
#include "Spirv/Formulas.h"
#include "Spirv/Steps.h"
#include "Support/Steps.h"
#include "Upstream/Combine.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::arith;

namespace pleat::vulkan {
namespace {

using Result = std::optional<Values>;

bool mayContract(Operation *op) {
  return bitEnumContainsAll(cast<ArithFastMathInterface>(op).getFastMathFlagsAttr().getValue(),
                            FastMathFlags::contract);
}

class Legalizer : public OpBuilder::Listener {
public:
  explicit Legalizer(const Device &device) : device(device) {}

  void run(func::FuncOp function) {
    pending = collect<Operation *>(function);
    std::reverse(pending.begin(), pending.end());
    while (!pending.empty()) {
      Operation *op = pending.pop_back_val();
      if (op->getNumResults() == 0 || op->getNumRegions() > 0 || op->use_empty())
        continue;
      KernelBuilder b(op, this);
      if (Result results = rewrite(b, op))
        replaceOp(op, *results);
    }
  }

private:
  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override {
    pending.push_back(op);
  }

  /// The element in which the device computes for that of `type`. Null if that is the same, or if
  /// there is none.
  Type findStandIn(Type type) const {
    Type element = getElementTypeOrSelf(type);
    Builder b(type.getContext());
    if (element.isF16() || element.isBF16())
      return isNative(device, element) ? Type() : b.getF32Type();
    if (!element.isSignlessInteger() || widthOf(element) >= 64 ||
        (isNative(device, element) && !element.isInteger(1)))
      return nullptr;
    return b.getIntegerType(widthOf(element) < 32 ? 32 : 64);
  }

  static Value convert(KernelBuilder &b, Value value, Type element, bool isSigned = false) {
    Type type = withElement(value.getType(), element);
    if (!isa<FloatType>(element) || type == value.getType())
      return b.resize(value, element, isSigned);
    return widthOf(type) > widthOf(value.getType()) ? b.make<ExtFOp>(type, value)
                                                    : b.make<TruncFOp>(type, value);
  }

  /// f32 has more than twice the precision of the floats that it stands in for, so rounding twice
  /// is safe.
  static Result computeWider(KernelBuilder &b, Operation *op, function_ref<Type(Type)> widen) {
    bool givesTruth = isa<CmpIOp, CmpFOp, math::IsNaNOp>(op);
    Type result = op->getResult(0).getType();
    Type wider = givesTruth ? Type() : widen(result);
    if (!wider && llvm::none_of(op->getOperandTypes(), widen))
      return std::nullopt;
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      Type element = widen(operand.getType());
      return element ? convert(b, operand, element, takesSigned(op)) : operand;
    });
    Operation *copy = b.clone(*op);
    copy->setOperands(operands);
    if (!wider)
      return Values(copy->getResults());
    // A promise about overflow was one about the narrow type.
    if (isa<ArithIntegerOverflowFlagsInterface>(copy))
      copy->setAttr("overflowFlags",
                    IntegerOverflowFlagsAttr::get(b.getContext(), IntegerOverflowFlags::none));
    copy->getResult(0).setType(withElement(result, wider));
    return Values{convert(b, copy->getResult(0), getElementTypeOrSelf(result))};
  }

  Result convertFloat(KernelBuilder &b, Value value, Type to) const {
    Type element = getElementTypeOrSelf(to);
    // Front ends write an epsilon in f64, which a device need not have.
    if (APFloat number(0.0);
        widthOf(value.getType()) == 64 && matchPattern(value, m_ConstantFloat(&number)))
      return Values{b.real(to, number.convertToDouble())};
    if (findStandIn(value.getType()))
      return Values{convert(b, widenFloat(b, value), element)};
    if (findStandIn(to) && widthOf(value.getType()) == 32)
      return Values{narrowFloat(b, value, element)};
    return std::nullopt;
  }

  Result castLanes(KernelBuilder &b, vector::BitCastOp op) const {
    Type element = op.getType().getElementType();
    unsigned from = widthOf(op.getSource().getType());
    unsigned to = widthOf(element);
    if (from == to || (!findStandIn(element) && !findStandIn(op.getSource().getType())))
      return std::nullopt;
    Values source = b.lanesOf(b.bitsOf(op.getSource()));
    Values lanes;
    for (int64_t lane : llvm::seq(countLanes(op.getType()))) {
      Value bits = from > to ? b.with<ShRUIOp>(source[lane * to / from], lane * to % from)
                             : b.integer(b.getIntegerType(to), 0);
      for (unsigned part = 0; part < to / from; ++part) {
        Value wide = b.resize(source[lane * to / from + part], bits.getType());
        bits = b.make<OrIOp>(b.with<ShLIOp>(wide, part * from), bits);
      }
      lanes.push_back(b.fromBits(bits, element));
    }
    return Values{b.join(lanes, op.getType())};
  }

  static Value reduceLanes(KernelBuilder &b, vector::ReductionOp op) {
    Value sum = op.getAcc();
    for (Value lane : b.lanesOf(op.getVector()))
      sum = sum ? foldedCombination(b, b.getLoc(), op.getKind(), sum, lane, op.getFastmathAttr())
                : lane;
    return sum;
  }

  /// `registers` shuffles a lane to the front to read it, as a CPU must.
  static Result extractFromSource(KernelBuilder &b, vector::ExtractOp op) {
    auto shuffle = op.getSource().getDefiningOp<vector::ShuffleOp>();
    if (!shuffle || op.hasDynamicPosition() || op.getNumIndices() != 1 ||
        op.getStaticPosition()[0] < 0 || shuffle.getV1VectorType().getRank() != 1)
      return std::nullopt;
    int64_t lane = std::max<int64_t>(shuffle.getMask()[op.getStaticPosition()[0]], 0);
    int64_t first = countLanes(shuffle.getV1VectorType());
    return Values{lane < first ? vector::ExtractOp::create(b, shuffle.getV1(), lane)
                               : vector::ExtractOp::create(b, shuffle.getV2(), lane - first)};
  }

  /// The extremes of floats are taken of integers in the same order, with NaN at one end.
  static Result reduceSubgroup(KernelBuilder &b, gpu::SubgroupReduceOp op) {
    using enum gpu::AllReduceOperation;
    if (Result wider = computeWider(b, op, [&](Type type) -> Type {
          if (widthOf(type) >= 32)
            return nullptr;
          return isa<FloatType>(getElementTypeOrSelf(type)) ? Type(b.getF32Type()) : b.getI32Type();
        }))
      return wider;
    bool isMaximum = op.getOp() == MAXIMUMF || op.getOp() == MAXNUMF;
    bool keepsNaN = op.getOp() == MAXIMUMF || op.getOp() == MINIMUMF;
    if (!isMaximum && !keepsNaN && op.getOp() != MINNUMF)
      return std::nullopt;
    int64_t width = widthOf(op.getType());
    auto reorder = [&](Value bits) {
      return b.make<XOrIOp>(bits, b.with<ShRUIOp>(b.with<ShRSIOp>(bits, width - 1), 1));
    };
    Value key = reorder(b.bitsOf(op.getValue()));
    int64_t end = isMaximum == keepsNaN ? llvm::maxIntN(width) : llvm::minIntN(width);
    key = b.select(math::IsNaNOp::create(b, op.getValue()), b.integer(key.getType(), end), key);
    auto copy = cast<gpu::SubgroupReduceOp>(b.clone(*op));
    copy.setOp(isMaximum ? MAXSI : MINSI);
    copy.getValueMutable().set(key);
    copy.getResult().setType(key.getType());
    return Values{b.fromBits(reorder(copy), getElementTypeOrSelf(op.getType()))};
  }

  /// Vulkan cannot be told that it may fuse but not reorder, so what may be fused is fused here.
  static Result fuse(KernelBuilder &b, AddFOp op) {
    for (auto [term, other] :
         {std::pair(op.getLhs(), op.getRhs()), std::pair(op.getRhs(), op.getLhs())})
      if (auto product = term.getDefiningOp<MulFOp>();
          product && mayContract(product) && mayContract(op))
        return Values{math::FmaOp::create(b, product.getLhs(), product.getRhs(), other)};
    return std::nullopt;
  }

  /// These take one word at a time.
  static Result computeWords(KernelBuilder &b, Operation *op) {
    Type type = op->getResult(0).getType(), word = getElementTypeOrSelf(type);
    bool packs = isa<pleat::device::PackOp>(op);
    if (!packs && type == word)
      return std::nullopt;
    auto operands =
        llvm::map_to_vector(op->getOperands(), [&](Value each) { return b.lanesOf(each); });
    Values words = llvm::map_to_vector(llvm::seq(countLanes(type)), [&](int64_t lane) -> Value {
      Values own = llvm::map_to_vector(operands, [&](const Values &each) { return each[lane]; });
      if (packs)
        return b.repack(b.join(own, withLanes(own[0].getType(), std::ssize(own))), word);
      return b.OpBuilder::create(b.getLoc(), op->getName().getIdentifier(), own, word)
          ->getResult(0);
    });
    return Values{b.join(words, type)};
  }

  Result rewrite(KernelBuilder &b, Operation *each) const {
    if (isa<pleat::device::DeviceDialect>(each->getDialect()))
      return each->hasTrait<OpTrait::Elementwise>() ? computeWords(b, each) : std::nullopt;
    if (isa<ExtFOp, TruncFOp>(each))
      return convertFloat(b, each->getOperand(0), each->getResult(0).getType());
    bool isLogic = isa<AndIOp, OrIOp, XOrIOp>(each);
    bool needsItsWidth =
        isa<AddUIExtendedOp, MulSIExtendedOp, MulUIExtendedOp, math::CountLeadingZerosOp,
            math::CountTrailingZerosOp, math::CtPopOp>(each);
    bool onlyMoves =
        isa<SelectOp, arith::BitcastOp, ExtSIOp, ExtUIOp, TruncIOp, IndexCastOp, IndexCastUIOp>(
            each);
    if (each->hasTrait<OpTrait::Elementwise>() && !isLogic && !needsItsWidth && !onlyMoves)
      if (Result wider = computeWider(b, each, [&](Type type) { return findStandIn(type); }))
        return wider;
    return TypeSwitch<Operation *, Result>(each)
        .Case([&](AddFOp op) { return fuse(b, op); })
        .Case([&](vector::BitCastOp op) { return castLanes(b, op); })
        .Case([&](vector::ExtractOp op) { return extractFromSource(b, op); })
        .Case([&](vector::ReductionOp op) { return Values{reduceLanes(b, op)}; })
        .Case([&](vector::ToElementsOp op) {
          return llvm::map_to_vector(llvm::seq(countLanes(op.getSource().getType())),
                                     [&](int64_t lane) -> Value {
                                       return vector::ExtractOp::create(b, op.getSource(), lane);
                                     });
        })
        .Case([&](gpu::SubgroupReduceOp op) { return reduceSubgroup(b, op); })
        .Default([&](Operation *op) { return expandOp(b, op); });
  }

  const Device &device;
  SmallVector<Operation *> pending;
};

} // namespace

bool takesSigned(Operation *op) {
  if (auto test = dyn_cast<CmpIOp>(op))
    return stringifyEnum(test.getPredicate()).starts_with("s");
  if (auto reduction = dyn_cast<gpu::SubgroupReduceOp>(op))
    return stringifyEnum(reduction.getOp()).ends_with("si");
  return isa<DivSIOp, RemSIOp, ShRSIOp, MinSIOp, MaxSIOp, SIToFPOp, math::AbsIOp>(op);
}

void legalizeArithmetic(func::FuncOp function, const Device &device) {
  Legalizer(device).run(function);
}

} // namespace pleat::vulkan
