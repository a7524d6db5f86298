// Integers of any width. An `index` has 64 bits.

#include "Reference/Scalar.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace pleat::reference {
namespace {

using Operand = const APInt &;
/// Empty for poison.
using MaybePoison = std::optional<APInt>;

/// `Function` takes the op and two integers.
template <typename Function>
Cell onIntegers(const Scalar &op, const Cell *x) {
  MaybePoison result = Function()(op, op.in->toBits(x[0]), op.last->toBits(x[op.cells - 1]));
  return result ? op.out->fromBits(*result) : op.poison();
}

/// A divisor that is not known may be zero.
template <typename Function>
Cell onDivisor(const Scalar &op, const Cell *x) {
  if (!x[1].isKnown())
    stop(Fault::Kind::Unknown, x[1].state == Cell::State::Poison
                                   ? "divides by poison"
                                   : "divides by an uninitialized value");
  bool isOpen = x[0].error != 0 || x[1].error != 0;
  if (op.in->toBits(x[1]).isZero())
    undefined("divides by zero");
  if (!x[0].isKnown())
    return x[0];
  Cell result = onIntegers<Function>(op, x);
  return isOpen ? Cell{.bits = result.isKnown() ? result.bits : 0, .error = kUnbounded} : result;
}

using CheckedOp = APInt (APInt::*)(Operand, bool &) const;

MaybePoison wrap(const Scalar &op, Operand a, Operand b, APInt result, CheckedOp asSigned,
                 CheckedOp asUnsigned) {
  bool overflows = false;
  if (op.noSignedWrap)
    (void)(a.*asSigned)(b, overflows);
  if (op.noUnsignedWrap && !overflows)
    (void)(a.*asUnsigned)(b, overflows);
  return overflows ? MaybePoison() : std::move(result);
}

APInt divideSigned(Operand a, Operand b, APInt::Rounding rounding) {
  if (a.isMinSignedValue() && b.isAllOnes())
    undefined("overflows: it divides the least integer by -1");
  return llvm::APIntOps::RoundingSDiv(a, b, rounding);
}

MaybePoison shiftRight(const Scalar &op, Operand a, Operand b, bool isSigned) {
  if (b.uge(a.getBitWidth()) || (op.isExact && b.ugt(a.countr_zero())))
    return std::nullopt;
  return isSigned ? a.ashr(b) : a.lshr(b);
}

bool compareIntegers(arith::CmpIPredicate predicate, Operand a, Operand b) {
  using enum arith::CmpIPredicate;
  switch (predicate) {
  case eq:
    return a == b;
  case ne:
    return a != b;
  case slt:
    return a.slt(b);
  case sle:
    return a.sle(b);
  case sgt:
    return a.sgt(b);
  case sge:
    return a.sge(b);
  case ult:
    return a.ult(b);
  case ule:
    return a.ule(b);
  case ugt:
    return a.ugt(b);
  case uge:
    return a.uge(b);
  }
  llvm_unreachable("unknown predicate");
}

/// A negative power is a division, rounded towards zero.
APInt raiseInteger(APInt base, Operand power) {
  APInt result(base.getBitWidth(), 1);
  if (power.isNegative() && base.isZero())
    undefined("divides by zero: it raises 0 to a negative power");
  if (power.isNegative() && !base.isOne() && !base.isAllOnes())
    return APInt::getZero(base.getBitWidth());
  for (unsigned bit = 0; bit < power.getActiveBits(); ++bit, base *= APInt(base))
    if (power[bit])
      result *= base;
  return result;
}

Cell selectCell(const Scalar &op, const Cell *x) {
  if (!x[0].isKnown())
    return x[0];
  unsigned width = op.cells / 2;
  const Cell &chosen = x[1 + op.part + (x[0].bits ? 0 : width)];
  const Cell &other = x[1 + op.part + (x[0].bits ? width : 0)];
  if (x[0].error == 0 || !chosen.isKnown())
    return chosen;
  Cell either = chosen.settled();
  either.error = kUnbounded;
  if (other.isKnown() && op.out->toBits(chosen) == op.out->toBits(other))
    either.error = std::max(chosen.error, other.error);
  else if (other.isKnown() && op.out->isFloat())
    if (double gap = std::abs(op.out->toDouble(chosen) - op.out->toDouble(other)); gap < kUnbounded)
      either.error = std::max({chosen.error, gap + other.error, kOpenBits});
  return either;
}

} // namespace

void addIntegerRules(ScalarRules &rules) {
  using Names = std::initializer_list<StringRef>;
  using Op = const Scalar &;
  auto add = [&]<typename Function>(Names names, Function) {
    for (StringRef name : names)
      rules[name] = {onIntegers<Function>};
  };
  auto addDivision = [&]<typename Function>(Names names, Function) {
    for (StringRef name : names)
      rules[name] = {onDivisor<Function>, /*seesAll=*/true};
  };

  add({"arith.addi", "index.add"}, [](Op op, Operand a, Operand b) {
    return wrap(op, a, b, a + b, &APInt::sadd_ov, &APInt::uadd_ov);
  });
  add({"arith.subi", "index.sub"}, [](Op op, Operand a, Operand b) {
    return wrap(op, a, b, a - b, &APInt::ssub_ov, &APInt::usub_ov);
  });
  add({"arith.muli", "index.mul"}, [](Op op, Operand a, Operand b) {
    return wrap(op, a, b, a * b, &APInt::smul_ov, &APInt::umul_ov);
  });
  add({"arith.addui_extended"},
      [](Op op, Operand a, Operand b) { return op.part ? APInt(1, (a + b).ult(a)) : a + b; });
  add({"arith.mulsi_extended"},
      [](Op op, Operand a, Operand b) { return op.part ? llvm::APIntOps::mulhs(a, b) : a * b; });
  add({"arith.mului_extended"},
      [](Op op, Operand a, Operand b) { return op.part ? llvm::APIntOps::mulhu(a, b) : a * b; });
  add({"math.ipowi"}, [](Op, Operand a, Operand b) { return raiseInteger(a, b); });

  addDivision({"arith.divsi", "index.divs"}, [](Op op, Operand a, Operand b) {
    APInt quotient = divideSigned(a, b, APInt::Rounding::TOWARD_ZERO);
    return op.isExact && quotient * b != a ? MaybePoison() : quotient;
  });
  addDivision({"arith.divui", "index.divu"}, [](Op op, Operand a, Operand b) {
    return op.isExact && !a.urem(b).isZero() ? MaybePoison() : a.udiv(b);
  });
  addDivision({"arith.ceildivsi", "index.ceildivs"},
              [](Op, Operand a, Operand b) { return divideSigned(a, b, APInt::Rounding::UP); });
  addDivision({"arith.floordivsi", "index.floordivs"},
              [](Op, Operand a, Operand b) { return divideSigned(a, b, APInt::Rounding::DOWN); });
  addDivision({"arith.ceildivui", "index.ceildivu"}, [](Op, Operand a, Operand b) {
    return llvm::APIntOps::RoundingUDiv(a, b, APInt::Rounding::UP);
  });
  addDivision({"arith.remsi", "index.rems"}, [](Op, Operand a, Operand b) { return a.srem(b); });
  addDivision({"arith.remui", "index.remu"}, [](Op, Operand a, Operand b) { return a.urem(b); });

  add({"arith.andi", "index.and"}, [](Op, Operand a, Operand b) { return a & b; });
  add({"arith.ori", "index.or"}, [](Op, Operand a, Operand b) { return a | b; });
  add({"arith.xori", "index.xor"}, [](Op, Operand a, Operand b) { return a ^ b; });
  add({"arith.shli", "index.shl"}, [](Op op, Operand a, Operand b) {
    return b.uge(a.getBitWidth()) ? MaybePoison()
                                  : wrap(op, a, b, a.shl(b), &APInt::sshl_ov, &APInt::ushl_ov);
  });
  add({"arith.shrsi", "index.shrs"},
      [](Op op, Operand a, Operand b) { return shiftRight(op, a, b, true); });
  add({"arith.shrui", "index.shru"},
      [](Op op, Operand a, Operand b) { return shiftRight(op, a, b, false); });

  add({"arith.maxsi", "index.maxs"}, [](Op, Operand a, Operand b) { return a.sgt(b) ? a : b; });
  add({"arith.maxui", "index.maxu"}, [](Op, Operand a, Operand b) { return a.ugt(b) ? a : b; });
  add({"arith.minsi", "index.mins"}, [](Op, Operand a, Operand b) { return a.slt(b) ? a : b; });
  add({"arith.minui", "index.minu"}, [](Op, Operand a, Operand b) { return a.ult(b) ? a : b; });
  add({"arith.cmpi", "index.cmp"}, [](Op op, Operand a, Operand b) {
    return APInt(1, compareIntegers(static_cast<arith::CmpIPredicate>(op.predicate), a, b));
  });
  rules["arith.select"] = {selectCell, /*seesAll=*/true};

  add({"arith.extsi", "arith.index_cast", "index.casts"},
      [](Op op, Operand a, Operand) { return a.sextOrTrunc(op.out->width); });
  add({"arith.extui", "arith.index_castui", "index.castu"},
      [](Op op, Operand a, Operand) { return a.zextOrTrunc(op.out->width); });
  add({"arith.trunci"}, [](Op op, Operand a, Operand) {
    unsigned width = op.out->width;
    bool loses =
        (op.noSignedWrap && !a.isSignedIntN(width)) || (op.noUnsignedWrap && !a.isIntN(width));
    return loses ? MaybePoison() : a.trunc(width);
  });

  add({"math.absi"}, [](Op, Operand a, Operand) { return a.abs(); });
  add({"math.ctlz"},
      [](Op, Operand a, Operand) { return APInt(a.getBitWidth(), a.countl_zero()); });
  add({"math.cttz"},
      [](Op, Operand a, Operand) { return APInt(a.getBitWidth(), a.countr_zero()); });
  add({"math.ctpop"}, [](Op, Operand a, Operand) { return APInt(a.getBitWidth(), a.popcount()); });
}

} // namespace pleat::reference
