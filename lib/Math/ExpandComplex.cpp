// Chooses the formula for each complex op, and the format to work it in.

#include "Math/Complex.h"
#include "Math/Expand.h"
#include "Upstream/Fold.h"
#include "Upstream/Rewrite.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace pleat::formula;

namespace pleat {
namespace {

bool isComplexArithmetic(Operation *op) {
  return isa_and_present<complex::ComplexDialect>(op->getDialect()) &&
         !isa<complex::BitcastOp, complex::ConstantOp, complex::CreateOp, complex::ImOp,
              complex::ReOp>(op);
}

Complex raiseToInteger(Complex z, Value exponent) {
  if (APInt known; matchPattern(exponent, m_ConstantInt(&known)))
    return complexPower(z, known);
  const MathSite &e = *z.re.site;
  return complexPower(
      z, Complex{{e, arith::SIToFPOp::create(e.builder, e.loc, e.type, exponent)}, constant(e, 0)});
}

Complex applyComplexOp(Operation *op, ArrayRef<Complex> z) {
  return TypeSwitch<Operation *, Complex>(op)
      .Case([&](complex::AddOp) { return z[0] + z[1]; })
      .Case([&](complex::SubOp) { return z[0] - z[1]; })
      .Case([&](complex::MulOp) { return z[0] * z[1]; })
      .Case([&](complex::DivOp) { return z[0] / z[1]; })
      .Case([&](complex::Atan2Op) { return complexAtan2(z[0], z[1]); })
      .Case([&](complex::PowOp) { return complexPower(z[0], z[1]); })
      .Case([&](complex::PowiOp power) { return raiseToInteger(z[0], power.getRhs()); })
      .Default([&](Operation *) { return complexFunction(op->getName().stripDialect())(z[0]); });
}

Value expandComplexOp(Operation *op, Helpers &helpers) {
  OpBuilder b(op);
  Location loc = op->getLoc();
  auto type = cast<ComplexType>(op->getOperand(0).getType());
  Type element = type.getElementType();
  // Sums and products round each step in their own format, as real ones do.
  bool widens =
      element.getIntOrFloatBitWidth() < 32 &&
      !isa<complex::AddOp, complex::SubOp, complex::MulOp, complex::NegOp, complex::ConjOp>(op);
  MathSite site{b, loc, widens ? b.getF32Type() : element, {}, helpers};
  auto widen = [&](Value part) -> Real {
    return {site, widens ? arith::ExtFOp::create(b, loc, site.type, part) : part};
  };
  auto narrow = [&](Real part) -> Value {
    return widens ? arith::TruncFOp::create(b, loc, element, part.value) : part.value;
  };
  SmallVector<Complex, 2> z;
  for (Value operand : op->getOperands())
    if (operand.getType() == type)
      z.push_back({widen(folded<complex::ReOp>(b, loc, element, operand)),
                   widen(folded<complex::ImOp>(b, loc, element, operand))});

  if (isa<complex::AbsOp, complex::AngleOp>(op))
    return narrow(isa<complex::AbsOp>(op) ? magnitude(z[0]) : angle(z[0]));
  if (isa<complex::EqualOp, complex::NotEqualOp>(op)) {
    Mask differs = z[0].re != z[1].re;
    differs = differs | (z[0].im != z[1].im);
    return (isa<complex::EqualOp>(op) ? !differs : differs).value;
  }
  Complex result = applyComplexOp(op, z);
  Value real = narrow(result.re);
  return complex::CreateOp::create(b, loc, type, real, narrow(result.im));
}

} // namespace

LogicalResult expandComplex(Operation *module) {
  SmallVector<Operation *> ops;
  module->walk([&](Operation *op) {
    if (isComplexArithmetic(op))
      ops.push_back(op);
  });
  if (ops.empty())
    return success();
  Helpers helpers(module);
  for (Operation *op : ops) {
    // The body of a named op is fixed.
    Operation *owner = op->getParentOp();
    if (isa<linalg::LinalgOp>(owner) &&
        !isa<linalg::GenericOp, linalg::MapOp, linalg::ReduceOp>(owner) &&
        failed(upstream::generalize(owner)))
      return owner->emitOpError("cannot be compiled on complex numbers");
    op->getResult(0).replaceAllUsesWith(expandComplexOp(op, helpers));
    op->erase();
  }
  // This leaves real numbers between two ops, which vectors can hold.
  upstream::simplify(module, llvm::IsaPred<complex::CreateOp, complex::ImOp, complex::ReOp>);
  return success();
}

} // namespace pleat
