// Each operation works in the widest of its operands' types and of the type that its result goes
// to: that of the nearest conversion around it, or else the output's. So `i8 * i8` into `i32` does
// not wrap, and `round(x / scale)` into `i8` divides floats.

#include "Dialect/Compute/Formula.h"

#include "Dialect/Compute/Lower.h"
#include "pleat/Shaped/Shaped.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace pleat::compute {
namespace {

using Kind = Term::Kind;

/// Indices are computed with as integers.
Type withoutIndex(Type type) {
  return type.isIndex() ? IntegerType::get(type.getContext(), 64) : type;
}

Type realPart(Type type) {
  auto complex = dyn_cast_if_present<ComplexType>(type);
  return complex ? complex.getElementType() : type;
}

/// Either may be null.
Type widest(Type left, Type right) {
  if (!left || !right || left == right)
    return left ? left : right;
  if (isa<ComplexType>(left) || isa<ComplexType>(right))
    return ComplexType::get(widest(realPart(left), realPart(right)));
  if (isa<FloatType>(left) != isa<FloatType>(right))
    return isa<FloatType>(left) ? left : right;
  if (left.getIntOrFloatBitWidth() == right.getIntOrFloatBitWidth())
    return Float32Type::get(left.getContext());
  return left.getIntOrFloatBitWidth() > right.getIntOrFloatBitWidth() ? left : right;
}

StringRef chooseOp(const Function &function, Type type, bool isUnsigned) {
  if (isa<ComplexType>(type))
    return function.complexOp;
  if (isa<FloatType>(type))
    return function.floatOp;
  return isUnsigned || type.isInteger(1) ? function.unsignedOp : function.signedOp;
}

Value constant(ImplicitLocOpBuilder &b, TypedAttr value) {
  return arith::ConstantOp::create(b, value);
}

/// An `i1` is a truth value: it reads as 0 or 1, and anything but 0 converts to true.
Value convert(ImplicitLocOpBuilder &b, Value value, bool isUnsigned, Type to) {
  Type from = value.getType();
  if (from == to)
    return value;
  if (from.isIndex())
    return convert(b, arith::IndexCastOp::create(b, b.getI64Type(), value), isUnsigned, to);
  if (to.isIndex())
    return arith::IndexCastOp::create(b, to, convert(b, value, isUnsigned, b.getI64Type()));
  if (to.isInteger(1)) {
    Value zero = constant(b, b.getZeroAttr(from));
    if (isa<FloatType>(from))
      return arith::CmpFOp::create(b, arith::CmpFPredicate::UNE, value, zero);
    return arith::CmpIOp::create(b, arith::CmpIPredicate::ne, value, zero);
  }
  Type fromPart = realPart(from);
  Type toPart = realPart(to);
  // No op converts between two float types of one width.
  if (isa<FloatType>(fromPart) && isa<FloatType>(toPart) && fromPart != toPart &&
      fromPart.getIntOrFloatBitWidth() == toPart.getIntOrFloatBitWidth())
    value = convert(b, value, isUnsigned, widest(from, b.getF32Type()));
  return convertScalarToDtype(b, b.getLoc(), value, to, isUnsigned || from.isInteger(1));
}

Value emitNumber(ImplicitLocOpBuilder &b, Number number, Type type) {
  double real = std::visit([](auto n) { return static_cast<double>(n); }, number);
  if (isa<FloatType>(realPart(type)))
    return convert(b, constant(b, b.getFloatAttr(realPart(type), real)), false, type);
  if (type.isInteger(1))
    return constant(b, b.getBoolAttr(real != 0));
  const int64_t *integer = std::get_if<int64_t>(&number);
  APInt whole = integer ? APInt(64, *integer, /*isSigned=*/true)
                        : llvm::APIntOps::RoundDoubleToAPInt(real, 64);
  return constant(
      b, b.getIntegerAttr(type, whole.sextOrTrunc(withoutIndex(type).getIntOrFloatBitWidth())));
}

Value apply(ImplicitLocOpBuilder &b, const Function &function, SmallVector<Value> operands,
            bool isUnsigned, Type resultType) {
  Type type = operands.back().getType();
  StringRef name = chooseOp(function, type, isUnsigned);
  if (function.kind == Function::Kind::Comparison) {
    if (isa<FloatType>(type))
      return arith::CmpFOp::create(b, *arith::symbolizeCmpFPredicate(name), operands[0],
                                   operands[1]);
    return arith::CmpIOp::create(b, *arith::symbolizeCmpIPredicate(name), operands[0], operands[1]);
  }
  if (type.isInteger() && function.name == "abs" && isUnsigned)
    return operands[0];
  if (type.isInteger() && function.name == "neg")
    operands.insert(operands.begin(), constant(b, b.getZeroAttr(type)));
  return b.OpBuilder::create(b.getLoc(), b.getStringAttr(name), operands, resultType)->getResult(0);
}

} // namespace

Type getScalarType(Value value) {
  auto shaped = dyn_cast<Shaped>(value.getType());
  return shaped ? shaped.getElementType() : value.getType();
}

Formula::Formula(ComputeOp op, const Structure &structure)
    : op(op), structure(&structure), outputType(getScalarType(op.getOutput())),
      typings(structure.getDefinition().terms.size()) {}

FailureOr<Formula> Formula::analyze(ComputeOp op, const Structure &structure) {
  Formula formula(op, structure);
  const Definition &definition = structure.getDefinition();
  Type output = withoutIndex(formula.outputType);
  bool isWide = hasFlag(op, kWideAttr) && isa<FloatType>(output);
  Type least = isWide ? widest(output, Float32Type::get(op.getContext())) : output;
  if (failed(formula.infer(definition.value, least, op->hasAttr(kUnsignedAttr))) ||
      failed(formula.checkConversion(definition.value, output)))
    return failure();
  if (definition.combiner && chooseOp(*definition.combiner, output, false).empty())
    return op.emitOpError() << "cannot apply '" << definition.combiner->name << "=' to " << output;
  return formula;
}

LogicalResult Formula::checkConversion(unsigned id, Type to) {
  Type from = typings[id].type;
  if (isa_and_present<ComplexType>(from) && !isa<ComplexType>(to))
    return op.emitOpError() << "cannot convert " << from << " to " << to;
  return success();
}

LogicalResult Formula::infer(unsigned id, Type least, bool isUnsigned) {
  const Term &node = term(id);
  Typing &typing = typings[id];
  typing.isUnsigned = isUnsigned;
  switch (node.kind) {
  case Kind::Literal:
  case Kind::Parameter:
    return success();
  case Kind::Lookup:
    return inferLookup(id, isUnsigned);
  case Kind::Bind:
    if (failed(infer(node.operands[0], least, isUnsigned)) ||
        failed(infer(node.operands[1], least, isUnsigned)))
      return failure();
    typing = typings[node.operands[1]];
    return success();
  case Kind::Local:
    typing.type = typings[node.id].type;
    typing.isUnsigned |= typings[node.id].isUnsigned;
    return success();
  case Kind::At:
    llvm_unreachable("only a lookup has such an operand");
  case Kind::Loop:
  case Kind::Extent:
    typing.type = IntegerType::get(op.getContext(), 64);
    return success();
  case Kind::Read:
    typing.type = withoutIndex(getScalarType(structure->getUses()[node.id].operand));
    return success();
  case Kind::Call:
    return inferCall(id, least, isUnsigned);
  case Kind::Convert:
    typing.type = node.typeName.empty() ? withoutIndex(outputType)
                                        : parseType(node.typeName, op.getContext());
    return success(succeeded(infer(node.operands[0], typing.type, isUnsigned)) &&
                   succeeded(checkConversion(node.operands[0], typing.type)));
  case Kind::Unsigned:
    if (failed(infer(node.operands[0], least, true)))
      return failure();
    typing.isUnsigned = true;
    unify(node.operands, {}, typing);
    typing.type = typing.operandType;
    return success();
  }
  llvm_unreachable("unknown kind of term");
}

LogicalResult Formula::inferLookup(unsigned id, bool isUnsigned) {
  const Structure::Lookup &lookup = structure->getLookup(id);
  Type wholeNumber = IntegerType::get(op.getContext(), 64);
  for (const auto &index : lookup.indices) {
    const unsigned *value = std::get_if<unsigned>(&index);
    if (value && failed(infer(*value, wholeNumber, isUnsigned)))
      return failure();
    if (Type type = value ? typings[*value].type : nullptr; type && !type.isInteger())
      return op.emitOpError() << "needs an integer inside 'at', not " << type;
  }
  typings[id].type = withoutIndex(getScalarType(lookup.operand));
  return success();
}

/// Sets the type and the signedness in which an operation on `operands` works.
void Formula::unify(ArrayRef<unsigned> operands, Type least, Typing &typing) const {
  Builder b(op->getContext());
  Type type = least;
  for (unsigned operand : operands)
    type = widest(type, typings[operand].type);
  if (!type)
    type = b.getI64Type();

  // An unsigned operand that is widened is a signed one that is not negative.
  bool hasUnsigned = false;
  bool hasSigned = false;
  for (unsigned operand : operands) {
    const Typing &own = typings[operand];
    hasUnsigned |= own.isUnsigned && own.type == type;
    hasSigned |= !own.isUnsigned && own.type && !own.type.isInteger(1);
  }
  bool isUnsigned = typing.isUnsigned || (hasUnsigned && !hasSigned);
  bool mustWiden = hasUnsigned && !isUnsigned;
  for (unsigned operand : operands) {
    if (typings[operand].type || !type.isInteger())
      continue;
    Number number = structure->getNumber(term(operand));
    unsigned bits = std::min(type.getIntOrFloatBitWidth(), 64U);
    if (const int64_t *integer = std::get_if<int64_t>(&number))
      mustWiden |=
          isUnsigned || bits == 1 ? !llvm::isUIntN(bits, *integer) : !llvm::isIntN(bits, *integer);
    else
      type = b.getF64Type();
  }
  if (mustWiden && type.isInteger() && type.getIntOrFloatBitWidth() < 64)
    type = b.getI64Type();
  else
    typing.isUnsigned = isUnsigned;
  typing.operandType = type;
}

LogicalResult Formula::inferCall(unsigned id, Type least, bool isUnsigned) {
  using FunctionKind = Function::Kind;
  const Function &function = *term(id).function;
  Typing &typing = typings[id];
  Builder b(op.getContext());
  if (function.complexOp.empty() || function.kind == FunctionKind::ComplexToReal)
    least = realPart(least);
  if (function.kind == FunctionKind::Comparison || function.kind == FunctionKind::Bitwise ||
      function.kind == FunctionKind::BitsToFloat ||
      (function.floatOp.empty() && isa_and_present<FloatType>(least)))
    least = {};

  ArrayRef<unsigned> operands = term(id).operands;
  if (function.kind == FunctionKind::Select) {
    unsigned condition = operands.consume_front();
    if (failed(infer(condition, {}, isUnsigned)) ||
        failed(checkConversion(condition, b.getI1Type())))
      return failure();
  }
  for (unsigned operand : operands)
    if (failed(infer(operand, least, isUnsigned)))
      return failure();
  unify(operands, least, typing);

  Type &type = typing.operandType;
  bool isArithmetic =
      function.kind == FunctionKind::Arithmetic || function.kind == FunctionKind::ComplexToReal;
  if (type.isInteger(1) && isArithmetic)
    type = b.getI32Type();
  if (type.isInteger() && function.signedOp.empty())
    type = b.getF64Type();
  if (isa<FloatType>(type) && function.floatOp.empty() && !function.complexOp.empty())
    type = ComplexType::get(type);
  if (chooseOp(function, type, false).empty())
    return op.emitOpError() << "cannot apply '" << function.name << "' to " << type;
  if (function.kind == FunctionKind::BitsToFloat) {
    for (Type real : {b.getF16Type(), b.getF32Type(), b.getF64Type()})
      if (type.isInteger(real.getIntOrFloatBitWidth()))
        typing.type = real;
    return typing.type ? success() : op.emitOpError() << "has no float with the bits of " << type;
  }
  typing.type = function.kind == FunctionKind::Comparison      ? b.getI1Type()
                : function.kind == FunctionKind::ComplexToReal ? realPart(type)
                : function.kind == FunctionKind::RealToComplex ? ComplexType::get(type)
                                                               : type;
  return success();
}

bool Formula::combinesUnsigned() const {
  const Typing &value = typings[structure->getDefinition().value];
  return op->hasAttr(kUnsignedAttr) || outputType.isInteger(1) ||
         (value.isUnsigned && !(value.type && value.type.isInteger(1)));
}

/// Builds the ops of one body.
class Formula::Emission {
public:
  Emission(const Formula &formula, ImplicitLocOpBuilder &b, ValueRange elements,
           function_ref<Value(unsigned)> position, ArrayRef<OpFoldResult> extents)
      : formula(formula), b(b), elements(elements), position(position), extents(extents) {}

  /// `toUnsigned` says how a float becomes an integer.
  Value emitAs(unsigned id, Type type, bool toUnsigned) {
    const Typing &typing = formula.typings[id];
    if (!typing.type)
      return emitNumber(b, formula.structure->getNumber(formula.term(id)), type);
    return convert(b, emit(id), typing.type.isInteger() ? typing.isUnsigned : toUnsigned, type);
  }

private:
  Value emitLookup(const Structure::Lookup &lookup) {
    SmallVector<Value> indices;
    for (const auto &index : lookup.indices) {
      if (const unsigned *value = std::get_if<unsigned>(&index)) {
        indices.push_back(emitAs(*value, b.getIndexType(), /*toUnsigned=*/false));
        continue;
      }
      SmallVector<OpFoldResult> loops;
      for (unsigned loop : llvm::seq(formula.structure->getNumLoops()))
        loops.push_back(std::get<AffineExpr>(index).isFunctionOfDim(loop)
                            ? OpFoldResult(position(loop))
                            : b.getIndexAttr(0));
      indices.push_back(asValue(evaluate(b, std::get<AffineExpr>(index), loops)));
    }
    if (isa<MemRefType>(lookup.operand.getType()))
      return memref::LoadOp::create(b, lookup.operand, indices);
    return tensor::ExtractOp::create(b, lookup.operand, indices);
  }

  Value asValue(OpFoldResult index) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(), index);
  }

  Value emit(unsigned id) {
    const Term &node = formula.term(id);
    const Typing &typing = formula.typings[id];
    if (node.kind == Kind::Read)
      return elements[node.id];
    if (node.kind == Kind::Loop)
      return position(formula.structure->getLoop(node));
    if (node.kind == Kind::Extent)
      return asValue(extents[formula.structure->getLoop(node)]);
    if (node.kind == Kind::Lookup)
      return emitLookup(formula.structure->getLookup(id));
    if (node.kind == Kind::Local)
      return locals.at(node.id);
    if (node.kind == Kind::Bind) {
      locals.insert({node.operands[0], emit(node.operands[0])});
      return emit(node.operands[1]);
    }
    if (node.kind != Kind::Call)
      return emitAs(node.operands[0], typing.type,
                    typing.isUnsigned || formula.typings[node.operands[0]].isUnsigned);
    SmallVector<Value> operands;
    for (unsigned operand : node.operands) {
      bool isCondition = operands.empty() && node.function->kind == Function::Kind::Select;
      operands.push_back(
          emitAs(operand, isCondition ? b.getI1Type() : typing.operandType, typing.isUnsigned));
    }
    return apply(b, *node.function, operands, typing.isUnsigned, typing.type);
  }

  const Formula &formula;
  ImplicitLocOpBuilder &b;
  ValueRange elements;
  function_ref<Value(unsigned)> position;
  ArrayRef<OpFoldResult> extents;
  DenseMap<unsigned, Value> locals;
};

Value Formula::emit(ImplicitLocOpBuilder &b, ValueRange elements,
                    function_ref<Value(unsigned)> position, ArrayRef<OpFoldResult> extents) const {
  const Definition &definition = structure->getDefinition();
  Value value = Emission(*this, b, elements, position, extents)
                    .emitAs(definition.value, outputType, combinesUnsigned());
  const Function *combiner = definition.combiner;
  if (!combiner)
    return value;
  if (outputType.isInteger(1))
    combiner = findFunction(combiner->name == "+" || combiner->name == "max" ? "or" : "and");
  return apply(b, *combiner, {elements.back(), value}, combinesUnsigned(), outputType);
}

Value Formula::emitIdentity(ImplicitLocOpBuilder &b) const {
  StringRef name = structure->getDefinition().combiner->name;
  if (name == "+" || name == "*")
    return emitNumber(b, int64_t{name == "*"}, outputType);
  bool isLeast = name == "max";
  if (auto real = dyn_cast<FloatType>(outputType)) {
    const llvm::fltSemantics &semantics = real.getFloatSemantics();
    return constant(b, b.getFloatAttr(real, APFloat::semanticsHasInf(semantics)
                                                ? APFloat::getInf(semantics, isLeast)
                                                : APFloat::getLargest(semantics, isLeast)));
  }
  unsigned bits = withoutIndex(outputType).getIntOrFloatBitWidth();
  APInt identity = isLeast ? llvm::APSInt::getMinValue(bits, combinesUnsigned())
                           : llvm::APSInt::getMaxValue(bits, combinesUnsigned());
  return constant(b, b.getIntegerAttr(outputType, identity));
}

} // namespace pleat::compute
