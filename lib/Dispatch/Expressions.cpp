#include "Dispatch/Expressions.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
namespace json = llvm::json;

namespace pleat::dispatch {
namespace {

/// How an operator needs its operands extended.
enum class Sign : uint8_t { Any, Signed, Unsigned };

struct Operator {
  StringLiteral arith;
  /// Empty for a cast.
  StringLiteral name;
  Sign sign;
};

constexpr Operator kOperators[] = {
    {"arith.addi", "add", Sign::Any},
    {"arith.subi", "sub", Sign::Any},
    {"arith.muli", "mul", Sign::Any},
    {"arith.divsi", "div", Sign::Signed},
    {"arith.remsi", "rem", Sign::Signed},
    {"arith.divui", "udiv", Sign::Unsigned},
    {"arith.remui", "urem", Sign::Unsigned},
    {"arith.minsi", "min", Sign::Signed},
    {"arith.maxsi", "max", Sign::Signed},
    {"arith.minui", "umin", Sign::Unsigned},
    {"arith.maxui", "umax", Sign::Unsigned},
    {"arith.andi", "and", Sign::Any},
    {"arith.ori", "or", Sign::Any},
    {"arith.xori", "xor", Sign::Any},
    {"arith.shli", "shl", Sign::Any},
    {"arith.shrsi", "shr", Sign::Signed},
    {"arith.shrui", "ushr", Sign::Unsigned},
    {"arith.index_cast", "", Sign::Signed},
    {"arith.index_castui", "", Sign::Unsigned},
    {"arith.extsi", "", Sign::Signed},
    {"arith.extui", "", Sign::Unsigned},
    {"arith.trunci", "", Sign::Any},
};

const Operator *findOperator(Operation *op) {
  StringRef name = op->getName().getStringRef();
  const Operator *found =
      llvm::find_if(kOperators, [&](const Operator &entry) { return entry.arith == name; });
  return found == std::end(kOperators) ? nullptr : found;
}

unsigned widthOf(Type type) { return type.isIndex() ? 64 : type.getIntOrFloatBitWidth(); }

json::Value extend(const json::Value &value, Type type, Sign sign) {
  unsigned width = widthOf(type);
  if (sign == Sign::Signed && width == 1)
    return apply("sub", 0, value);
  if (sign == Sign::Unsigned && width > 1 && width < 64)
    return apply("and", value, static_cast<int64_t>(llvm::maskTrailingOnes<uint64_t>(width)));
  return value;
}

json::Value compare(arith::CmpIOp op, ArrayRef<json::Value> operands) {
  using enum arith::CmpIPredicate;
  arith::CmpIPredicate predicate = op.getPredicate();
  auto isAmong = [&](std::initializer_list<arith::CmpIPredicate> some) {
    return llvm::is_contained(some, predicate);
  };
  // Extending by the sign keeps the unsigned order too.
  Sign sign = isAmong({slt, sle, sgt, sge}) ? Sign::Signed : Sign::Any;
  json::Value left = extend(operands[0], op.getLhs().getType(), sign);
  json::Value right = extend(operands[1], op.getLhs().getType(), sign);
  if (isAmong({sgt, sle, ugt, ule}))
    std::swap(left, right);
  StringRef name = isAmong({eq, ne}) ? "eq" : sign == Sign::Signed ? "lt" : "ult";
  json::Value test = apply(name, left, right);
  return isAmong({ne, sle, sge, ule, uge}) ? apply("eq", test, 0) : test;
}

} // namespace

bool isHostInteger(Type type) { return type.isSignlessIntOrIndex() && widthOf(type) <= 64; }

bool isHostArithmetic(Operation *op) {
  return op->getNumResults() == 1 && isHostInteger(op->getResult(0).getType()) &&
         llvm::all_of(op->getOperandTypes(), isHostInteger) &&
         (findOperator(op) || isa<arith::CmpIOp, arith::SelectOp>(op) ||
          matchPattern(op, m_Constant()));
}

json::Value express(Operation *op, ArrayRef<json::Value> operands) {
  Type type = op->getResult(0).getType();
  if (operands.empty()) {
    // Poison is any number.
    APInt number(1, 0);
    matchPattern(op, m_ConstantInt(&number));
    return number.getBitWidth() == 1 ? int64_t{number.getBoolValue()} : number.getSExtValue();
  }
  if (auto comparison = dyn_cast<arith::CmpIOp>(op))
    return compare(comparison, operands);
  if (isa<arith::SelectOp>(op))
    return json::Array{"select", operands[0], operands[1], operands[2]};
  const Operator &entry = *findOperator(op);
  Type from = op->getOperand(0).getType();
  json::Value left = extend(operands[0], from, entry.sign);
  if (entry.name.empty())
    return widthOf(type) > widthOf(from) ? left : narrow(left, type);
  json::Value result = apply(entry.name, left, extend(operands[1], from, entry.sign));
  return isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp>(op) ? result : narrow(result, type);
}

json::Value narrow(json::Value bits, Type type) {
  int64_t spare = 64 - widthOf(type);
  if (spare == 0)
    return bits;
  return spare == 63 ? apply("and", std::move(bits), 1)
                     : apply("shr", apply("shl", std::move(bits), spare), spare);
}

json::Value apply(StringRef name, json::Value left, json::Value right) {
  return json::Array{name, std::move(left), std::move(right)};
}

} // namespace pleat::dispatch
