#include "Emulate/Floats.h"

#include "Support/Atomics.h"
#include "Support/Elements.h"
#include "Support/FoldingBuilder.h"
#include "Support/Steps.h"
#include "Upstream/Rewrite.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>

using namespace mlir;

namespace pleat {
namespace {

unsigned widthOf(Type type) { return getElementTypeOrSelf(type).getIntOrFloatBitWidth(); }

bool isSmallFloat(Type type) {
  return isa<FloatType>(getElementTypeOrSelf(type)) && widthOf(type) <= 8;
}

/// How a float is encoded. A code is its bits without the sign.
struct Encoding {
  explicit Encoding(Type type)
      : semantics(cast<FloatType>(getElementTypeOrSelf(type)).getFloatSemantics()) {}

  static int64_t bitsOf(const APFloat &value) {
    return static_cast<int64_t>(value.bitcastToAPInt().getZExtValue());
  }

  const llvm::fltSemantics &semantics;
  int width = static_cast<int>(APFloat::getSizeInBits(semantics));
  int fractionBits = static_cast<int>(APFloat::semanticsPrecision(semantics)) - 1;
  int minExponent = APFloat::semanticsMinExponent(semantics);
  bool hasInfinity = APFloat::semanticsHasInf(semantics);
  int64_t largest = bitsOf(APFloat::getLargest(semantics));
  /// A format without NaN saturates.
  int64_t nan = APFloat::semanticsHasNaN(semantics) ? bitsOf(APFloat::getNaN(semantics)) : largest;
  int64_t overflow = hasInfinity ? largest + 1 : nan;
  /// Whether NaN has taken the place of negative zero.
  bool hasOneZero = APFloat::getZero(semantics, /*Negative=*/true).isPosZero();
};

/// Builds scalar or vector arithmetic just before one op.
class FloatEmulator : FoldingBuilder {
public:
  explicit FloatEmulator(Operation *op) : FoldingBuilder(op) {}

  /// From a small float to f32, which holds every one exactly.
  Value widen(Value small) {
    Encoding format(small.getType());
    Type single = withElement(small.getType(), getF32Type());
    Value bits = make<arith::ExtUIOp>(withElement(single, getI32Type()), bitsOf(small));
    int64_t sign = int64_t{1} << (format.width - 1);
    Value code = with<arith::AndIOp>(bits, sign - 1);
    Value shifted =
        with<arith::AddIOp>(code, int64_t{126 + format.minExponent} << format.fractionBits);
    Value normal =
        make<arith::BitcastOp>(single, with<arith::ShLIOp>(shifted, 23 - format.fractionBits));
    Value denormal = make<arith::MulFOp>(
        make<arith::SIToFPOp>(single, code),
        real(single, std::ldexp(1.0, format.minExponent - format.fractionBits)));
    Value size =
        select(is(code, IntTest::ult, int64_t{1} << format.fractionBits), denormal, normal);
    size = select(format.hasOneZero ? is(bits, IntTest::eq, sign)
                                    : is(code, IntTest::ugt, format.largest),
                  real(single, NAN), size);
    if (format.hasInfinity)
      size = select(is(code, IntTest::eq, format.overflow), real(single, INFINITY), size);
    return select(is(bits, IntTest::uge, sign), make<arith::NegFOp>(size), size);
  }

  /// The least scale is a denormal of f32, which upstream takes for zero.
  Value widenScale(Value scale) {
    constexpr int64_t kNaN = 255, kFirstFractionBit = 1 << 22;
    Type single = withElement(scale.getType(), getF32Type());
    Value code = make<arith::ExtUIOp>(withElement(single, getI32Type()), bitsOf(scale));
    Value bits = with<arith::MaxUIOp>(with<arith::ShLIOp>(code, 23), kFirstFractionBit);
    return select(is(code, IntTest::eq, kNaN), real(single, NAN),
                  make<arith::BitcastOp>(single, bits));
  }

  /// From f32 or wider to a small float, to nearest even.
  Value narrow(Value wide, Type type) {
    Encoding format(type);
    Encoding source(withElement(type, widthOf(wide.getType()) == 32 ? getF32Type() : getF64Type()));
    Type from = wide.getType();
    Value size = make<math::AbsFOp>(wide);
    Value bits = bitsOf(size);
    int dropped = source.fractionBits - format.fractionBits;
    Value odd = with<arith::AndIOp>(with<arith::ShRUIOp>(bits, dropped), 1);
    Value rounded = with<arith::AddIOp>(plus(bits, odd), (int64_t{1} << (dropped - 1)) - 1);
    Value normal = with<arith::SubIOp>(with<arith::ShRUIOp>(rounded, dropped),
                                       int64_t{format.minExponent - source.minExponent}
                                           << format.fractionBits);
    // Adding a number whose last place is the smallest denormal does the rounding.
    Value magic = real(from, std::ldexp(1.0, format.minExponent + dropped));
    Value denormal = minus(bitsOf(make<arith::AddFOp>(size, magic)), bitsOf(magic));
    Value code = select(is(size, FloatTest::OLT, real(from, std::ldexp(1.0, format.minExponent))),
                        denormal, normal);
    code = select(is(code, IntTest::ugt, format.largest), integer(code.getType(), format.overflow),
                  code);
    code = select(is(size, FloatTest::UNO, size), integer(code.getType(), format.nan), code);
    return withSignOf(
        wide, make<arith::TruncIOp>(withElement(type, getIntegerType(format.width)), code), type);
  }

  Value round(Value exact, Type type, arith::RoundingMode mode) {
    if (isa<Float8E8M0FNUType>(getElementTypeOrSelf(type)))
      return roundToScale(exact, type, mode);
    if (mode == arith::RoundingMode::to_nearest_even)
      return convert(exact, type);
    if (!isSmallFloat(type))
      return stepFrom(convert(exact, type), exact, mode);
    // The sign comes last, as a small float may lack a negative zero to step from or to.
    if (widthOf(exact.getType()) < 32)
      exact = convert(exact, withElement(type, getF32Type()));
    Value size = stepFrom(convert(make<math::AbsFOp>(exact), type), exact, mode);
    return withSignOf(exact, bitsOf(size), type);
  }

  /// Between any two floats, to nearest even.
  Value convert(Value value, Type type) {
    if (isSmallFloat(value.getType()))
      value = widen(value);
    unsigned width = widthOf(value.getType());
    if (isSmallFloat(type))
      return narrow(convert(value, withElement(type, width <= 32 ? getF32Type() : getF64Type())),
                    type);
    if (value.getType() == type)
      return value;
    return width < widthOf(type) ? make<arith::ExtFOp>(type, value)
                                 : make<arith::TruncFOp>(type, value);
  }

  Value widenBFloat(Value half) {
    Value bits = make<arith::ExtUIOp>(withElement(half.getType(), getI32Type()), bitsOf(half));
    return make<arith::BitcastOp>(withElement(half.getType(), getF32Type()),
                                  with<arith::ShLIOp>(bits, 16));
  }

  /// From f32 to the nearest even bf16, which is given both as such and as an f32.
  std::pair<Value, Value> roundToBFloat(Value single, bool mayBeLongNaN) {
    Value bits = bitsOf(single);
    Value odd = with<arith::AndIOp>(with<arith::ShRUIOp>(bits, 16), 1);
    bits = plus(with<arith::AddIOp>(bits, 0x7fff), odd);
    if (mayBeLongNaN)
      bits = select(is(single, FloatTest::UNO, single), integer(bits.getType(), 0x7fc00000), bits);
    Type type = single.getType();
    Value half =
        make<arith::TruncIOp>(withElement(type, getI16Type()), with<arith::ShRUIOp>(bits, 16));
    return {make<arith::BitcastOp>(withElement(type, getBF16Type()), half),
            make<arith::BitcastOp>(type, with<arith::AndIOp>(bits, -0x10000))};
  }

  /// Whether `single`, an f32 that holds a number of the type `small`, is normal in that type.
  Value isNormal(Value single, Type small) {
    APFloat least = APFloat::getSmallestNormalized(
        cast<FloatType>(getElementTypeOrSelf(small)).getFloatSemantics());
    Value size = make<math::AbsFOp>(single);
    Value isLarge =
        is(size, FloatTest::OGE, real(single.getType(), FloatAttr::getValueAsDouble(least)));
    return make<arith::AndIOp>(isLarge, is(size, FloatTest::OLT, real(single.getType(), INFINITY)));
  }

  /// `x * y + z` for small floats held in f32. An inexact sum is made odd, so that it is no tie
  /// when it is rounded again.
  Value multiplyAdd(Value x, Value y, Value z) {
    Value product = make<arith::MulFOp>(x, y);
    Value sum = make<arith::AddFOp>(product, z);
    Value added = make<arith::SubFOp>(sum, product);
    Value lost = make<arith::SubFOp>(product, make<arith::SubFOp>(sum, added));
    Value error = make<arith::AddFOp>(lost, make<arith::SubFOp>(z, added));
    Value bits = bitsOf(sum);
    Value overshoots = with<arith::ShRUIOp>(make<arith::XOrIOp>(bits, bitsOf(error)), 31);
    Value odd =
        make<arith::BitcastOp>(sum.getType(), with<arith::OrIOp>(minus(bits, overshoots), 1));
    return select(is(error, FloatTest::ONE, real(sum.getType(), 0)), odd, sum);
  }

  /// From a wider float to f32. An inexact result is made odd, so that rounding it again, in any
  /// direction, is like rounding `wide`.
  Value narrowToOdd(Value wide) {
    Value nearest = make<arith::TruncFOp>(withElement(wide.getType(), getF32Type()), wide);
    Value back = make<arith::ExtFOp>(wide.getType(), nearest);
    Value bits = bitsOf(nearest);
    Value got = make<math::AbsFOp>(back);
    Value overshoots = is(got, FloatTest::OGT, make<math::AbsFOp>(wide));
    Value inward = minus(bits, make<arith::ExtUIOp>(bits.getType(), overshoots));
    Value odd = make<arith::BitcastOp>(nearest.getType(), with<arith::OrIOp>(inward, 1));
    return select(is(back, FloatTest::ONE, wide), odd, nearest);
  }

  /// Likewise for an integer, of which from 11 to 24 leading bits stay, so that f32 holds it.
  Value shortenToOdd(Value whole, bool isSigned) {
    constexpr unsigned kMostKept = 24;
    constexpr unsigned kLeastKept = 11;
    unsigned width = widthOf(whole.getType());
    auto lowBits = [&](unsigned count) {
      return uniform(whole.getType(), getIntegerAttr(getElementTypeOrSelf(whole),
                                                     APInt::getLowBitsSet(width, count)));
    };
    Value size = isSigned ? make<math::AbsIOp>(whole) : whole;
    Value lost = lowBits(0);
    for (unsigned length = kMostKept; length < width; length += kMostKept - kLeastKept + 1)
      lost = select(make<arith::CmpIOp>(IntTest::ugt, size, lowBits(length)),
                    lowBits(length + 1 - kLeastKept), lost);
    Value carried = plus(make<arith::AndIOp>(whole, lost), lost);
    Value sticky = make<arith::OrIOp>(whole, carried);
    return make<arith::AndIOp>(sticky, make<arith::XOrIOp>(lost, lowBits(width)));
  }

  /// The real part lies in the low bits, as it does in memory.
  Value bitcast(Value value, Type type) {
    if (auto from = dyn_cast<ComplexType>(value.getType())) {
      unsigned half = widthOf(from.getElementType());
      Type whole = getIntegerType(2 * half);
      Value low = make<arith::ExtUIOp>(whole, bitsOf(make<complex::ReOp>(value)));
      Value high = make<arith::ExtUIOp>(whole, bitsOf(make<complex::ImOp>(value)));
      value = make<arith::OrIOp>(low, with<arith::ShLIOp>(high, half));
    }
    auto to = dyn_cast<ComplexType>(type);
    if (!to)
      return make<arith::BitcastOp>(type, value);
    unsigned half = widthOf(to.getElementType());
    auto part = [&](int64_t shift) {
      Value bits = with<arith::ShRUIOp>(bitsOf(value), shift);
      return make<arith::BitcastOp>(to.getElementType(),
                                    make<arith::TruncIOp>(getIntegerType(half), bits));
    };
    Value first = part(0);
    return make<complex::CreateOp>(to, first, part(half));
  }

private:
  /// The small float that has `code` and the sign of `wide`.
  Value withSignOf(Value wide, Value code, Type type) {
    Encoding format(type);
    Value isNegative = is(bitsOf(wide), IntTest::slt, 0);
    if (format.hasOneZero)
      isNegative = make<arith::AndIOp>(isNegative, is(code, IntTest::ne, 0));
    Value negated = with<arith::OrIOp>(code, -(int64_t{1} << (format.width - 1)));
    return make<arith::BitcastOp>(type, select(isNegative, negated, code));
  }

  /// The float that is `nearest` in size to `exact`, or its neighbour if `mode` wants that one.
  Value stepFrom(Value nearest, Value exact, arith::RoundingMode mode) {
    Type type = nearest.getType();
    Value bits = bitsOf(nearest);
    Value larger = make<arith::BitcastOp>(type, with<arith::AddIOp>(bits, 1));
    Value smaller = make<arith::BitcastOp>(type, with<arith::SubIOp>(bits, 1));
    Value size = make<math::AbsFOp>(exact);
    auto sizeOf = [&](Value value) { return make<math::AbsFOp>(convert(value, exact.getType())); };
    Value got = sizeOf(nearest);
    Value isTooLarge = is(got, FloatTest::OGT, size);
    if (isSmallFloat(type)) {
      // Without infinity, a finite number overflows to NaN or stays at the largest.
      Encoding format(type);
      Value isFinite = is(size, FloatTest::OLT, real(size.getType(), INFINITY));
      isTooLarge = make<arith::AndIOp>(isFinite, is(got, FloatTest::UGT, size));
      if (format.overflow == format.largest)
        larger = select(is(bits, IntTest::eq, format.largest), nearest, larger);
    }
    if (mode == arith::RoundingMode::to_nearest_away) {
      Value isTie = is(make<arith::SubFOp>(size, got), FloatTest::OEQ,
                       make<arith::SubFOp>(sizeOf(larger), size));
      return select(isTie, larger, nearest);
    }
    Value inward = select(isTooLarge, smaller, nearest);
    if (mode == arith::RoundingMode::toward_zero)
      return inward;
    Value outward = select(is(got, FloatTest::OLT, size), larger, nearest);
    FloatTest goesOut = mode == arith::RoundingMode::upward ? FloatTest::OGT : FloatTest::OLT;
    return select(is(exact, goesOut, real(exact.getType(), 0)), outward, inward);
  }

  /// Rounds the size of `exact` to a power of two. A tie goes up.
  Value roundToScale(Value exact, Type type, arith::RoundingMode mode) {
    constexpr int64_t kFractionBits = 52;
    constexpr int64_t kUnit = int64_t{1} << kFractionBits;
    constexpr int64_t kNaN = 255;
    bool goesIn = mode == arith::RoundingMode::toward_zero || mode == arith::RoundingMode::downward;
    int64_t push = mode == arith::RoundingMode::upward ? kUnit - 1 : kUnit / 2;
    Value bits = bitsOf(make<math::AbsFOp>(convert(exact, withElement(type, getF64Type()))));
    Value exponent =
        with<arith::ShRUIOp>(with<arith::AddIOp>(bits, goesIn ? 0 : push), kFractionBits);
    Value code = with<arith::MaxSIOp>(with<arith::SubIOp>(exponent, 1023 - 127), 0);
    code = with<arith::MinSIOp>(code, goesIn ? kNaN - 1 : kNaN);
    code = select(is(bits, IntTest::uge, 0x7ff * kUnit), integer(code.getType(), kNaN), code);
    return make<arith::BitcastOp>(type,
                                  make<arith::TruncIOp>(withElement(type, getI8Type()), code));
  }

  Value bitsOf(Value value) {
    Type type = value.getType();
    return make<arith::BitcastOp>(withElement(type, getIntegerType(widthOf(type))), value);
  }
};

/// Makes `op` compute in f32, which has more than twice the precision, so rounding twice is safe.
void computeInF32(Operation *op, function_ref<bool(Type)> isNarrow) {
  computeIn<arith::ExtFOp, arith::TruncFOp>(Float32Type::get(op->getContext()), op, isNarrow);
}

void computeElementwise(Operation *op) {
  Type first = op->getOperand(0).getType();
  computeInF32(op, isSmallFloat);
  Value corrected;
  if (isa<math::IsNormalOp>(op))
    corrected = FloatEmulator(op).isNormal(op->getOperand(0), first);
  else if (isa<math::FmaOp, vector::FMAOp>(op))
    corrected =
        FloatEmulator(op).multiplyAdd(op->getOperand(0), op->getOperand(1), op->getOperand(2));
  if (corrected)
    replaceOp(op, corrected);
}

/// LLVM, devices and this file all reach the narrow floats by way of f32.
void avoidRoundingTwice(Operation *op) {
  // This one has a formula that rounds once.
  if (auto fma = dyn_cast<vector::FMAOp>(op); fma && widthOf(fma.getType()) == 16) {
    FoldingBuilder b(op);
    return replaceOp(op, math::FmaOp::create(b, fma.getLhs(), fma.getRhs(), fma.getAcc()));
  }
  if (!isa<arith::SIToFPOp, arith::TruncFOp, arith::UIToFPOp>(op))
    return;
  Value from = op->getOperand(0);
  Type to = getElementTypeOrSelf(op->getResult(0));
  if (auto truncation = dyn_cast<arith::TruncFOp>(op)) {
    // A constant is rounded as it is compiled, which needs no f64 on a device.
    bool folds =
        widthOf(to) == 16 && !truncation.getRoundingmode() && matchPattern(from, m_Constant());
    if (widthOf(to) < 32 && widthOf(from.getType()) > 32 && !folds)
      op->setOperand(0, FloatEmulator(op).narrowToOdd(from));
  } else if (isa<BFloat16Type, Float8E8M0FNUType>(to) && widthOf(from.getType()) > 24) {
    // The others overflow before f32 begins to round.
    op->setOperand(0, FloatEmulator(op).shortenToOdd(from, isa<arith::SIToFPOp>(op)));
  }
}

/// The value that stands for `op`, or null if it can stay.
Value emulate(Operation *op) {
  if (isa<complex::BitcastOp>(op))
    return FloatEmulator(op).bitcast(op->getOperand(0), op->getResult(0).getType());
  auto truncation = dyn_cast<arith::TruncFOp>(op);
  if (truncation && truncation.getRoundingmode())
    return FloatEmulator(op).round(truncation.getIn(), truncation.getType(),
                                   *truncation.getRoundingmode());
  if (isa<arith::ExtFOp, arith::TruncFOp>(op) && touches(op, isSmallFloat))
    return FloatEmulator(op).convert(op->getOperand(0), op->getResult(0).getType());
  return nullptr;
}

} // namespace

LogicalResult emulateFloats(ModuleOp module) {
  llvm::for_each(collect<Operation *>(module), avoidRoundingTwice);
  for (memref::AtomicRMWOp op : collect<memref::AtomicRMWOp>(module))
    if (isSmallFloat(op.getType()))
      spellOutUpdate(op);
  for (Operation *op : collect<Operation *>(module)) {
    if (!touches(op, isSmallFloat))
      continue;
    // As upstream's emulation does, these round once, at the end.
    if (isa<vector::ContractionOp, vector::MultiDimReductionOp, vector::OuterProductOp,
            vector::ReductionOp, vector::ScanOp>(op))
      computeInF32(op, [](Type type) {
        return isa<FloatType>(getElementTypeOrSelf(type)) && widthOf(type) < 32;
      });
    else if (op->hasTrait<OpTrait::Elementwise>() &&
             !isa<arith::BitcastOp, arith::ExtFOp, arith::ScalingExtFOp, arith::ScalingTruncFOp,
                  arith::SelectOp, arith::TruncFOp, complex::CreateOp, complex::ImOp,
                  complex::ReOp>(op))
      computeElementwise(op);
  }

  // Scales are bare exponents, with neither sign nor zero, which `Encoding` does not describe.
  for (arith::ExtFOp op : collect<arith::ExtFOp>(module))
    if (FloatEmulator b(op); isa<Float8E8M0FNUType>(getElementTypeOrSelf(op.getIn())))
      replaceOp(op, b.convert(b.widenScale(op.getIn()), op.getType()));
  upstream::expand(module, upstream::Expansion::Scales, [](Operation *op) {
    return isa<arith::ScalingExtFOp, arith::ScalingTruncFOp>(op) ||
           (isa<arith::ExtFOp, arith::TruncFOp>(op) && touches(op, isSmallFloat));
  });

  for (Operation *op : collect<Operation *>(module)) {
    if (Value replacement = emulate(op))
      replaceOp(op, replacement);
  }
  return success();
}

LogicalResult expandBFloat(ModuleOp module, bool isCPU) {
  auto isBFloat = [](Type type) { return getElementTypeOrSelf(type).isBF16(); };
  DenseSet<Value> computed;
  for (Operation *op : collect<Operation *>(module)) {
    // A choice of a rounded result, as in a ReLU, would otherwise narrow it only to widen it again.
    bool choosesResult =
        isa<arith::SelectOp>(op) && llvm::any_of(op->getOperands(), [](Value each) {
          return each.getDefiningOp<arith::TruncFOp>();
        });
    if ((choosesResult ||
         isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp, arith::CmpFOp,
             arith::MaximumFOp, arith::MinimumFOp, arith::MaxNumFOp, arith::MinNumFOp>(op)) &&
        llvm::any_of(op->getOperandTypes(), isBFloat)) {
      computeInF32(op, isBFloat);
      computed.insert(op->getResult(0));
    }
  }

  // Between two ops, a value stays in the upper half of an f32.
  for (arith::TruncFOp op : collect<arith::TruncFOp>(module)) {
    if (!isBFloat(op.getType()) || widthOf(op.getIn().getType()) != 32)
      continue;
    auto [half, wide] =
        FloatEmulator(op).roundToBFloat(op.getIn(), !isCPU || !computed.contains(op.getIn()));
    if (computed.contains(op.getIn()) && op.getIn().getDefiningOp<arith::SelectOp>())
      wide = op.getIn();
    for (Operation *user : llvm::to_vector(op->getUsers())) {
      if (isa<arith::ExtFOp>(user) && user->getResultTypes()[0] == wide.getType())
        replaceOp(user, wide);
    }
    replaceOp(op, half);
  }
  for (arith::ExtFOp op : collect<arith::ExtFOp>(module)) {
    if (!isBFloat(op.getIn().getType()))
      continue;
    FloatEmulator emulator(op);
    replaceOp(op, emulator.convert(emulator.widenBFloat(op.getIn()), op.getType()));
  }
  return success();
}

} // namespace pleat
