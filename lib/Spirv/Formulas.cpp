#include "Spirv/Formulas.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace mlir::arith;

namespace pleat::vulkan {
namespace {

/// Turns the biased exponent of an f16 into that of an f32.
constexpr int64_t kHalfRebias = (127 - 15) << 23;
constexpr int64_t kHalfInfinity = 0x7c00;

Value isNaN(KernelBuilder &b, Value x) { return math::IsNaNOp::create(b, x); }
Value absolute(KernelBuilder &b, Value x) { return b.make<math::AbsFOp>(x); }

Value compare(KernelBuilder &b, Value x, FloatTest test, double y) {
  return b.is(x, test, b.real(x.getType(), y));
}

Value copySign(KernelBuilder &b, Value size, Value sign) {
  int64_t top = llvm::minIntN(widthOf(size.getType()));
  return b.fromBits(
      b.make<OrIOp>(b.with<AndIOp>(b.bitsOf(size), ~top), b.with<AndIOp>(b.bitsOf(sign), top)),
      getElementTypeOrSelf(size));
}

/// Vulkan's maximum may give either operand if one is NaN, or if both are zero.
Value extreme(KernelBuilder &b, Value x, Value y, bool isMaximum, bool keepsNaN) {
  Value isFirst = b.make<OrIOp>(b.is(x, isMaximum ? FloatTest::OGT : FloatTest::OLT, y),
                                isNaN(b, keepsNaN ? x : y));
  Value result = b.select(isFirst, x, y);
  if (!keepsNaN)
    return result;
  // Equal numbers differ at most in the sign of zero.
  Value bits = isMaximum ? b.make<AndIOp>(b.bitsOf(x), b.bitsOf(y))
                         : b.make<OrIOp>(b.bitsOf(x), b.bitsOf(y));
  return b.select(b.is(x, FloatTest::OEQ, y), b.fromBits(bits, getElementTypeOrSelf(x)), result);
}

/// Long division, in which each step is exact. Vulkan's remainder rounds the quotient.
Value remainder(KernelBuilder &b, Value x, Value y) {
  Type type = x.getType();
  Value size = absolute(b, x);
  Value divisor = absolute(b, y);
  Value isDefined = b.make<AndIOp>(compare(b, size, FloatTest::OLT, INFINITY),
                                   compare(b, divisor, FloatTest::OGT, 0));
  auto divide = [&]() -> Values {
    auto twice = [&](ValueRange state) { return b.make<AddFOp>(state[0], state[0]); };
    Values largest = b.repeatWhile(
        divisor, [&](ValueRange state) { return b.is(twice(state), FloatTest::OLE, size); },
        [&](ValueRange state) { return Values{twice(state)}; });
    Values rest = b.repeatWhile(
        {size, largest[0]},
        [&](ValueRange state) { return b.is(state[0], FloatTest::OGE, divisor); },
        [&](ValueRange state) {
          return Values{b.select(b.is(state[0], FloatTest::OGE, state[1]),
                                 b.make<SubFOp>(state[0], state[1]), state[0]),
                        b.make<MulFOp>(state[1], b.real(type, 0.5))};
        });
    return {copySign(b, rest[0], x)};
  };
  return b.branch(isDefined, type, divide, [&] { return Values{b.real(type, NAN)}; })[0];
}

/// Vulkan's rounding may take a tie either way.
Value roundAway(KernelBuilder &b, Value x) {
  Value size = absolute(b, x);
  Value below = b.make<math::FloorOp>(size);
  Value above = b.make<AddFOp>(below, b.real(x.getType(), 1));
  Value goesUp = compare(b, b.make<SubFOp>(size, below), FloatTest::OGE, 0.5);
  return copySign(b, b.select(goesUp, above, below), x);
}

/// Vulkan counts the bits of 32-bit integers only.
Value countBits(KernelBuilder &b, Operation *op) {
  Value x = op->getOperand(0);
  int64_t width = widthOf(x.getType());
  Value low = b.resize(x, b.getI32Type());
  auto count = [&](Value word) {
    return b.create(b.getLoc(), op->getName().getIdentifier(), word, word.getType())->getResult(0);
  };
  bool isLeading = isa<math::CountLeadingZerosOp>(op);
  Value total = count(low);
  if (width > 32) {
    Value high = b.resize(b.with<ShRUIOp>(x, 32), b.getI32Type());
    Value sum = b.plus(total, count(high));
    total = isa<math::CtPopOp>(op) ? sum
                                   : b.select(b.is(isLeading ? high : low, IntTest::eq, 0), sum,
                                              isLeading ? count(high) : total);
  }
  total = isLeading ? b.with<SubIOp>(total, (width > 32 ? 64 : 32) - width)
                    : b.with<MinUIOp>(total, width);
  return b.resize(total, getElementTypeOrSelf(x));
}

/// The low and the high half of a product, for any width up to 64.
Values multiplyInFull(KernelBuilder &b, Value x, Value y, bool isSigned) {
  Type element = getElementTypeOrSelf(x);
  int64_t width = widthOf(element);
  int64_t carrier = width > 32 ? 64 : 32;
  x = b.resize(x, b.getIntegerType(carrier), isSigned);
  y = b.resize(y, b.getIntegerType(carrier), isSigned);
  Value low = b.times(x, y);
  if (2 * width <= carrier)
    return {b.resize(low, element), b.resize(b.with<ShRUIOp>(low, width), element)};
  Value high;
  if (carrier == 32) {
    high = isSigned ? MulSIExtendedOp::create(b, x, y).getHigh()
                    : MulUIExtendedOp::create(b, x, y).getHigh();
  } else {
    // Not every driver has the instruction for 64 bits.
    auto top = [&](Value each) { return b.with<ShRUIOp>(each, 32); };
    auto bottom = [&](Value each) { return b.with<AndIOp>(each, 0xffffffff); };
    auto mulAdd = [&](Value p, Value q, Value r) { return b.plus(b.times(p, q), r); };
    Value first = mulAdd(top(x), bottom(y), top(b.times(bottom(x), bottom(y))));
    Value second = mulAdd(bottom(x), top(y), bottom(first));
    high = mulAdd(top(x), top(y), b.plus(top(first), top(second)));
    if (isSigned)
      for (auto [sign, other] : {std::pair(x, y), std::pair(y, x)})
        high = b.minus(high, b.make<AndIOp>(b.with<ShRSIOp>(sign, 63), other));
  }
  if (width < carrier)
    high = b.make<OrIOp>(b.with<ShLIOp>(high, carrier - width), b.with<ShRUIOp>(low, width));
  return {b.resize(low, element), b.resize(high, element)};
}

std::optional<Values> expandComparison(KernelBuilder &b, CmpFOp op) {
  FloatTest test = op.getPredicate();
  if (test == FloatTest::AlwaysTrue || test == FloatTest::AlwaysFalse)
    return Values{b.integer(op.getType(), test == FloatTest::AlwaysTrue)};
  if (test != FloatTest::ORD && test != FloatTest::UNO)
    return std::nullopt;
  Value either = b.make<OrIOp>(isNaN(b, op.getLhs()), isNaN(b, op.getRhs()));
  return Values{test == FloatTest::UNO ? either : b.with<XOrIOp>(either, 1)};
}

} // namespace

Value widenFloat(KernelBuilder &b, Value narrow) {
  Value bits = b.resize(b.bitsOf(narrow), b.getI32Type());
  if (getElementTypeOrSelf(narrow).isBF16())
    return b.fromBits(b.with<ShLIOp>(bits, 16), b.getF32Type());
  Type real = withElement(bits.getType(), b.getF32Type());
  Value code = b.with<AndIOp>(bits, 0x7fff);
  Value normal = b.with<AddIOp>(b.with<ShLIOp>(code, 13), kHalfRebias);
  Value denormal = b.make<MulFOp>(b.make<SIToFPOp>(real, code), b.real(real, 0x1p-24));
  Value size = b.select(b.is(code, IntTest::ult, 1 << 10), b.bitsOf(denormal), normal);
  size =
      b.select(b.is(code, IntTest::uge, kHalfInfinity), b.with<AddIOp>(normal, kHalfRebias), size);
  return b.fromBits(b.make<OrIOp>(size, b.with<ShLIOp>(b.with<AndIOp>(bits, 0x8000), 16)),
                    b.getF32Type());
}

Value narrowFloat(KernelBuilder &b, Value wide, Type element) {
  Value bits = b.bitsOf(wide);
  Value size = b.with<AndIOp>(bits, 0x7fffffff);
  int64_t dropped = element.isBF16() ? 16 : 13;
  Value odd = b.with<AndIOp>(b.with<ShRUIOp>(size, dropped), 1);
  int64_t addend = (int64_t{1} << (dropped - 1)) - 1 - (element.isBF16() ? 0 : kHalfRebias);
  Value code = b.with<ShRUIOp>(b.with<AddIOp>(b.plus(size, odd), addend), dropped);
  if (element.isF16()) {
    // The last place of a half is the least denormal, so adding one does the rounding.
    Value half = b.real(wide.getType(), 0.5);
    Value sum = b.make<AddFOp>(absolute(b, wide), half);
    code = b.select(b.is(size, IntTest::ult, kHalfRebias + (1 << 23)),
                    b.minus(b.bitsOf(sum), b.bitsOf(half)), b.with<MinUIOp>(code, kHalfInfinity));
  }
  code = b.select(b.is(size, IntTest::ugt, 0x7f800000),
                  b.integer(code.getType(), element.isBF16() ? 0x7fc0 : 0x7e00), code);
  return b.fromBits(b.make<OrIOp>(code, b.with<AndIOp>(b.with<ShRUIOp>(bits, 16), 0x8000)),
                    element);
}

std::optional<Values> expandOp(KernelBuilder &b, Operation *each) {
  using Result = std::optional<Values>;
  return TypeSwitch<Operation *, Result>(each)
      .Case([&](RemSIOp op) {
        // Vulkan leaves the remainder of a negative number undefined.
        Value quotient = b.make<DivSIOp>(op.getLhs(), op.getRhs());
        return Values{b.minus(op.getLhs(), b.times(quotient, op.getRhs()))};
      })
      .Case([&](AddUIExtendedOp op) {
        Value sum = b.plus(op.getLhs(), op.getRhs());
        return Values{sum, b.make<CmpIOp>(IntTest::ult, sum, op.getLhs())};
      })
      .Case<MulSIExtendedOp, MulUIExtendedOp>([&](auto op) {
        return widthOf(op.getLhs().getType()) == 32
                   ? Result()
                   : multiplyInFull(b, op.getLhs(), op.getRhs(), isa<MulSIExtendedOp>(each));
      })
      .Case<math::CountLeadingZerosOp, math::CountTrailingZerosOp, math::CtPopOp>([&](auto op) {
        return widthOf(op.getType()) == 32 ? Result() : Values{countBits(b, op)};
      })
      .Case<MaximumFOp, MinimumFOp, MaxNumFOp, MinNumFOp>([&](auto op) {
        return Values{extreme(b, op.getLhs(), op.getRhs(), isa<MaximumFOp, MaxNumFOp>(each),
                              isa<MaximumFOp, MinimumFOp>(each))};
      })
      .Case([&](RemFOp op) {
        Values lanes = b.lanesOf(op.getLhs());
        for (auto [lane, divisor] : llvm::zip_equal(lanes, b.lanesOf(op.getRhs())))
          lane = remainder(b, lane, divisor);
        return Values{b.join(lanes, op.getType())};
      })
      .Case([&](CmpFOp op) { return expandComparison(b, op); })
      .Case([&](math::CopySignOp op) { return Values{copySign(b, op.getLhs(), op.getRhs())}; })
      .Case([&](math::TruncOp op) {
        Value x = op.getOperand();
        return Values{copySign(b, b.make<math::FloorOp>(absolute(b, x)), x)};
      })
      .Case([&](math::RoundOp op) { return Values{roundAway(b, op.getOperand())}; })
      .Default(std::nullopt);
}

} // namespace pleat::vulkan
