#include "Emit/Cpu/Multiplies.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

VectorType withFieldsOf(Value vector, int bits) {
  auto type = cast<VectorType>(vector.getType());
  return VectorType::get(type.getDimSize(0) * type.getElementTypeBitWidth() / bits,
                         IntegerType::get(type.getContext(), bits), type.isScalable());
}

Values orderFactors(Emitter &emitter, const Multiply &multiply, Value left, Value right) {
  if (!multiply.isLeftFirst)
    std::swap(left, right);
  return {inFieldsOf(emitter, left, multiply.instruction->first.bits),
          inFieldsOf(emitter, right, multiply.instruction->second.bits)};
}

} // namespace

Value callIntrinsic(Emitter &emitter, StringRef name, Type type, ValueRange operands) {
  ImplicitLocOpBuilder &builder = emitter.builder;
  return LLVM::CallIntrinsicOp::create(builder, type, builder.getStringAttr(name), operands)
      .getResult(0);
}

Value inFieldsOf(Emitter &emitter, Value vector, int bits) {
  VectorType type = withFieldsOf(vector, bits);
  return type == vector.getType() ? vector
                                  : vector::BitCastOp::create(emitter.builder, type, vector);
}

Value multiplyPairs(Emitter &emitter, const Multiply &multiply, Value left, Value right) {
  return callIntrinsic(emitter, multiply.instruction->intrinsic,
                       withFieldsOf(left, multiply.instruction->saturatesAt),
                       orderFactors(emitter, multiply, left, right));
}

Value addPairs(Emitter &emitter, const Multiply &multiply, Value pairs, Value sum) {
  Value ones = emitter.constant(emitter.builder.getOneAttr(pairs.getType()));
  return multiplyAdd(emitter, {multiply.widening, /*isLeftFirst=*/true}, pairs, ones, sum);
}

Value multiplyAdd(Emitter &emitter, const Multiply &multiply, Value left, Value right, Value sum) {
  ImplicitLocOpBuilder &builder = emitter.builder;
  if (isa<FloatType>(getElementTypeOrSelf(left))) {
    auto fusable = arith::FastMathFlags::contract;
    Value product = arith::MulFOp::create(builder, left, right, fusable);
    return sum ? arith::AddFOp::create(builder, product, sum, fusable) : product;
  }
  const MultiplyInstruction &instruction = *multiply.instruction;
  if (multiply.widening)
    return addPairs(emitter, multiply, multiplyPairs(emitter, multiply, left, right), sum);
  Value products;
  if (instruction.intrinsic.empty()) {
    products = arith::MulIOp::create(builder, left, right);
  } else {
    VectorType type = withFieldsOf(left, instruction.sumBits);
    Values operands = orderFactors(emitter, multiply, left, right);
    if (instruction.accumulates)
      operands.insert(operands.begin(),
                      sum ? std::exchange(sum, {}) : emitter.constant(builder.getZeroAttr(type)));
    products = callIntrinsic(emitter, instruction.intrinsic, type, operands);
  }
  return sum ? arith::AddIOp::create(builder, products, sum) : products;
}

} // namespace pleat::schedule
