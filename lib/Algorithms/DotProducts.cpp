#include "Algorithms/DotProducts.h"

#include "Target/Core.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

constexpr int64_t kSumBits = 32;

template <typename... Extensions>
bool isWidenedFrom(const Node *node, unsigned bits) {
  return node->is<Extensions...>() && node->operands[0]->type.getIntOrFloatBitWidth() <= bits;
}

bool fitsSigned(const Node *factor, unsigned bits) {
  return isWidenedFrom<arith::ExtSIOp>(factor, bits) ||
         isWidenedFrom<arith::ExtUIOp>(factor, bits - 1);
}

/// Whether `factor` is a widened integer, perhaps less its zero point, that fits in a signed 16-bit
/// one.
bool fitsHalfWord(const Node *factor) {
  if (!factor->is<arith::AddIOp, arith::SubIOp>())
    return fitsSigned(factor, 16);
  return llvm::all_of(factor->operands, [](const Node *part) {
    if (part->kind == Node::Constant)
      return cast<IntegerAttr>(part->attribute).getValue().isSignedIntN(15);
    return isWidenedFrom<arith::ExtSIOp, arith::ExtUIOp>(part, 8);
  });
}

} // namespace

DotProduct chooseDotProduct(const Node *left, const Node *right, const Target &target) {
  auto fits = [](const Node *factor, NumberKind kind) {
    return kind.kind == NumberKind::Unsigned ? isWidenedFrom<arith::ExtUIOp>(factor, kind.bits)
           : kind.bits == 16                 ? fitsHalfWord(factor)
                                             : fitsSigned(factor, kind.bits);
  };
  for (const MultiplyInstruction &row : target.core->multiplies)
    if (row.countFields() > 1 && !row.saturatesAt &&
        row.registerBits == (target.scalableBits ? 0 : target.vectorBits) &&
        fits(right, row.first) && fits(left, row.second))
      return {row.countFields(), row.intrinsic, row.accumulates};
  return {};
}

const Node *packFields(Program &program, const Node *factor, Var single, Var group,
                       int64_t fields) {
  auto integer = [&](int64_t value) {
    return program.constant(IntegerAttr::get(factor->type, value));
  };
  int64_t bits = kSumBits / fields;
  const Node *packed = nullptr;
  for (int64_t field : llvm::seq(fields)) {
    Index position = Index(group) * fields + field, exists = single->extent - 1 - position;
    const Node *part = program.rewrite(factor, {{{single, position}}});
    if (field > 0 && !single->extent.isMultipleOf(fields))
      part = program.choose({exists}, program.rewrite(part, {.protect = exists}), integer(0));
    if (field + 1 < fields)
      part = program.apply(arith::AndIOp::getOperationName(), part, integer((1 << bits) - 1));
    if (packed) {
      part = program.apply(arith::ShLIOp::getOperationName(), part, integer(field * bits));
      part = program.apply(arith::OrIOp::getOperationName(), packed, part);
    }
    packed = part;
  }
  return packed;
}

Value emitDotProduct(ImplicitLocOpBuilder &builder, const DotProduct &dot, Value left, Value right,
                     Value sum) {
  if (dot.fields == 1)
    return arith::AddIOp::create(builder, arith::MulIOp::create(builder, left, right), sum);
  auto type = cast<VectorType>(sum.getType());
  auto narrow = VectorType::get(dot.fields * type.getDimSize(0),
                                builder.getIntegerType(kSumBits / dot.fields), type.isScalable());
  // Only the last operand can be a lane of a vector, or come straight from memory.
  SmallVector<Value> operands{vector::BitCastOp::create(builder, narrow, right),
                              vector::BitCastOp::create(builder, narrow, left)};
  if (dot.accumulates)
    operands.insert(operands.begin(), sum);
  Value result =
      LLVM::CallIntrinsicOp::create(builder, type, builder.getStringAttr(dot.intrinsic), operands)
          .getResult(0);
  return dot.accumulates ? result : arith::AddIOp::create(builder, result, sum);
}

} // namespace pleat::schedule
