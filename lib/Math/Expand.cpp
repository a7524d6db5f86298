// Chooses the formula for each op, and the format to work it in.

#include "Math/Expand.h"

#include "Math/Functions.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace pleat::formula;

namespace pleat {
namespace {

using Unary = Real (*)(Real);

template <typename Number>
Unary elementaryFunction(StringRef name) {
  return llvm::StringSwitch<Unary>(name)
      .Case("exp", Exponential<Number>::exp)
      .Case("exp2", Exponential<Number>::exp2)
      .Case("expm1", Exponential<Number>::expm1)
      .Case("sinh", Exponential<Number>::sinh)
      .Case("cosh", Exponential<Number>::cosh)
      .Case("tanh", Exponential<Number>::tanh)
      .Case("erf", Exponential<Number>::erf)
      .Case("erfc", Exponential<Number>::erfc)
      .Case("log", Logarithmic<Number>::log)
      .Case("log2", Logarithmic<Number>::log2)
      .Case("log10", Logarithmic<Number>::log10)
      .Case("log1p", Logarithmic<Number>::log1p)
      .Case("asinh", Logarithmic<Number>::asinh)
      .Case("acosh", Logarithmic<Number>::acosh)
      .Case("atanh", Logarithmic<Number>::atanh)
      .Case("sin", Circular<Number>::sin)
      .Case("cos", Circular<Number>::cos)
      .Case("tan", Circular<Number>::tan)
      .Case("asin", Circular<Number>::asin)
      .Case("acos", Circular<Number>::acos)
      .Case("atan", Circular<Number>::atan)
      .Case("cbrt", Power<Number>::cbrt)
      .Case("rsqrt", Power<Number>::rsqrt)
      .Default(nullptr);
}

Unary roundingFunction(Operation *op) {
  return llvm::StringSwitch<Unary>(op->getName().stripDialect())
      .Case("floor", formula::floor)
      .Case("ceil", formula::ceil)
      .Case("trunc", formula::trunc)
      .Case("round", formula::round)
      .Case("roundeven", roundEven)
      .Default(nullptr);
}

bool isElementary(Operation *op) {
  return elementaryFunction<Real>(op->getName().stripDialect()) ||
         isa<math::SincosOp, math::Atan2Op, math::PowFOp, math::FPowIOp>(op);
}

bool isClassification(Operation *op) {
  return isa<math::IsNaNOp, math::IsInfOp, math::IsFiniteOp, math::IsNormalOp>(op);
}

Type elementOf(Operation *op) { return getElementTypeOrSelf(op->getOperand(0)); }

bool hasFormula(Operation *op, Instructions instructions) {
  if (!isa_and_present<math::MathDialect>(op->getDialect()) ||
      isa<UnrankedTensorType>(op->getResult(0).getType()))
    return false;
  if (isa<math::IPowIOp, math::ClampFOp>(op))
    return true;
  auto element = dyn_cast<FloatType>(elementOf(op));
  if (!element || element.getWidth() > 64)
    return false;
  if (isa<math::FmaOp>(op))
    return !instructions.hasFMA || !(element.isF32() || element.isF64());
  if (roundingFunction(op))
    return !instructions.hasRounding;
  return isElementary(op) || isClassification(op);
}

/// Turns an op on tensors into a linalg.generic, and returns the op on scalars in its body.
Operation *moveIntoGeneric(Operation *op) {
  OpBuilder b(op);
  Location loc = op->getLoc();
  auto shape = cast<RankedTensorType>(op->getResult(0).getType());
  SmallVector<Value> extents;
  for (int64_t dim : llvm::seq(shape.getRank()))
    if (shape.isDynamicDim(dim))
      extents.push_back(tensor::DimOp::create(b, loc, op->getOperand(0), dim));
  auto empties = llvm::map_to_vector(op->getResultTypes(), [&](Type type) -> Value {
    return tensor::EmptyOp::create(b, loc, type, extents);
  });
  SmallVector<AffineMap> maps(op->getNumOperands() + op->getNumResults(),
                              b.getMultiDimIdentityMap(shape.getRank()));
  SmallVector<utils::IteratorType> iterators(shape.getRank(), utils::IteratorType::parallel);
  Operation *scalar = nullptr;
  auto generic =
      linalg::GenericOp::create(b, loc, op->getResultTypes(), op->getOperands(), empties, maps,
                                iterators, [&](OpBuilder &body, Location, ValueRange elements) {
                                  scalar = body.clone(*op);
                                  scalar->setOperands(elements.take_front(op->getNumOperands()));
                                  for (Value result : scalar->getResults())
                                    result.setType(getElementTypeOrSelf(result));
                                  linalg::YieldOp::create(body, loc, scalar->getResults());
                                });
  op->replaceAllUsesWith(generic);
  op->erase();
  return scalar;
}

std::optional<double> uniformConstant(Value value) {
  if (auto broadcast = value.getDefiningOp<vector::BroadcastOp>())
    return uniformConstant(broadcast.getSource());
  APFloat real(0.0);
  APInt integer;
  if (matchPattern(value, m_ConstantFloat(&real)))
    return FloatAttr::getValueAsDouble(real);
  if (matchPattern(value, m_ConstantInt(&integer)))
    return integer.signedRoundToDouble();
  return std::nullopt;
}

/// x^n for integers `n` of any width.
template <typename Number>
Real powerOfInteger(Real x, Value n) {
  OpBuilder &b = x->builder;
  Location loc = x->loc;
  Type i64 = withElement(x->type, b.getI64Type());
  Type element = getElementTypeOrSelf(n);
  if (element.isIndex())
    n = arith::IndexCastOp::create(b, loc, i64, n);
  else if (element.getIntOrFloatBitWidth() < 32)
    n = arith::ExtSIOp::create(b, loc, withElement(x->type, b.getI32Type()), n);
  auto bitsOfN = [&](int64_t mask) -> Real {
    Type integer = getElementTypeOrSelf(n);
    APInt extended(integer.getIntOrFloatBitWidth(), static_cast<uint64_t>(mask), /*isSigned=*/true);
    Value bits = splat(b, loc, n.getType(), b.getIntegerAttr(integer, extended));
    return {*x.site,
            arith::SIToFPOp::create(b, loc, x->type, arith::AndIOp::create(b, loc, n, bits))};
  };
  // Both parts convert exactly for any n that can give a result in range.
  constexpr int64_t kLowBits = 0xfff;
  Real high = bitsOfN(~kLowBits);
  Real power = Power<Number>::magnitudeToWhole(x, twoSum(high, bitsOfN(kLowBits)));
  return select(bitsOfN(1) == 1, copySign(power, x), power);
}

template <typename Number>
Reals elementary(Operation *op, Operands x) {
  if (isa<math::SincosOp>(op))
    return {Circular<Number>::sin(x[0]), Circular<Number>::cos(x[0])};
  if (isa<math::Atan2Op>(op))
    return {Circular<Number>::atan2(x[0], x[1])};
  if (!isa<math::PowFOp, math::FPowIOp>(op))
    return {elementaryFunction<Number>(op->getName().stripDialect())(x[0])};
  if (std::optional<double> exponent = uniformConstant(op->getOperand(1)))
    if (std::optional<Real> power = Power<Number>::toSimpleConstant(x[0], *exponent))
      return {*power};
  return {isa<math::PowFOp>(op) ? Power<Number>::pow(x[0], x[1])
                                : powerOfInteger<Number>(x[0], op->getOperand(1))};
}

/// The other operand of `op`, if one is a constant.
std::optional<std::pair<Value, double>> besideConstant(Operation *op) {
  for (int side : {1, 0})
    if (std::optional<double> constant = uniformConstant(op->getOperand(side)))
      return std::pair(op->getOperand(1 - side), *constant);
  return std::nullopt;
}

/// Expands an exponential whose neighbour leaves it only a part of its range, as in a softmax or a
/// sigmoid. Where its only reader is a sum, this replaces that, and leaves `op` unused.
std::optional<Real> expandBoundedExp(math::ExpOp op, const MathSite &site) {
  auto cap = op.getOperand().getDefiningOp<arith::MinimumFOp>();
  if (auto capped = cap ? besideConstant(cap) : std::nullopt; capped && capped->second <= 0)
    return expUpTo({site, capped->first}, capped->second);
  auto sum = op->hasOneUse() ? dyn_cast<arith::AddFOp>(*op->user_begin()) : nullptr;
  auto added = sum ? besideConstant(sum) : std::nullopt;
  double size = added ? std::abs(added->second) : 0;
  if (std::isnan(size) || size < 1 / kAddendRange || size > kAddendRange)
    return std::nullopt;
  Real total = expPlus({site, op.getOperand()}, added->second);
  sum.replaceAllUsesWith(total.value);
  sum.erase();
  return total;
}

Mask classify(Operation *op, Real x) {
  if (isa<math::IsNaNOp>(op))
    return isNaN(x);
  Real size = abs(x);
  if (isa<math::IsInfOp>(op))
    return size == kInfinity;
  Mask finite = size < kInfinity;
  if (isa<math::IsFiniteOp>(op))
    return finite;
  APFloat least =
      APFloat::getSmallestNormalized(cast<FloatType>(elementOf(op)).getFloatSemantics());
  return finite & (size >= FloatAttr::getValueAsDouble(least));
}

/// The results of an op on scalars or vectors of floats.
SmallVector<Value> expandFloats(OpBuilder &b, Operation *op, Instructions instructions,
                                bool precise, Helpers &helpers) {
  Location loc = op->getLoc();
  Type type = op->getOperand(0).getType();
  Type element = elementOf(op);
  // The default formulas of a wider format are all but correctly rounded in a narrower one.
  bool inF64 = element.isF64() || (element.isF32() && precise && isElementary(op));
  MathSite site{b, loc, withElement(type, inF64 ? b.getF64Type() : b.getF32Type()), instructions,
                helpers};
  if (auto exp = dyn_cast<math::ExpOp>(op); exp && !precise && type == site.type)
    if (std::optional<Real> bounded = expandBoundedExp(exp, site))
      return {bounded->value};
  Reals x;
  for (Value operand : op->getOperands())
    if (operand.getType() == type)
      x.emplace_back(site, type == site.type ? operand
                                             : arith::ExtFOp::create(b, loc, site.type, operand));

  if (isClassification(op))
    return {classify(op, x[0]).value};
  if (isa<math::FmaOp>(op))
    return {fusedMulAdd(x[0], x[1], x[2], element)};
  Reals results;
  if (Unary rounding = roundingFunction(op)) {
    results = {rounding(x[0])};
  } else if (precise && element.isF64()) {
    site.variant = ".precise";
    results = elementary<Wide>(op, x);
  } else {
    results = elementary<Real>(op, x);
  }
  return llvm::map_to_vector(results, [&](Real result) -> Value {
    return type == site.type ? result.value : arith::TruncFOp::create(b, loc, type, result.value);
  });
}

} // namespace

void expandMath(Operation *module, Instructions instructions, bool precise) {
  // Gathered first, because formulas use the math ops that are single instructions.
  SmallVector<Operation *> ops;
  module->walk([&](Operation *op) {
    if (hasFormula(op, instructions))
      ops.push_back(op);
  });
  DenseMap<Operation *, std::unique_ptr<Helpers>> helpersOfModule;
  for (Operation *op : ops) {
    if (isa<TensorType>(op->getResult(0).getType()))
      op = moveIntoGeneric(op);
    OpBuilder b(op);
    SmallVector<Value> results;
    if (auto power = dyn_cast<math::IPowIOp>(op)) {
      results = {integerPower(b, op->getLoc(), power.getLhs(), power.getRhs())};
    } else if (auto clamp = dyn_cast<math::ClampFOp>(op)) {
      Value capped = arith::MinimumFOp::create(b, op->getLoc(), clamp.getValue(), clamp.getMax());
      results = {arith::MaximumFOp::create(b, op->getLoc(), capped, clamp.getMin())};
    } else {
      Operation *owner = op->getParentWithTrait<OpTrait::SymbolTable>();
      std::unique_ptr<Helpers> &helpers = helpersOfModule[owner];
      if (!helpers)
        helpers = std::make_unique<Helpers>(owner);
      results = expandFloats(b, op, instructions, precise, *helpers);
    }
    op->replaceAllUsesWith(results);
    op->erase();
  }
}

} // namespace pleat
