#include "Analysis/Multiplies.h"

#include "Analysis/Ranges.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

constexpr NumberKind kAnyNumber{NumberKind::Signed, 1};
constexpr MultiplyInstruction kPlainMultiply{
    "multiply and add",   "",    kAnyNumber, kAnyNumber, 1, kAnyRegister,
    MultiplyShape::Lanes, false, 0,          2,          ""};

} // namespace

SmallVector<Multiply> findMultiplies(const Node *left, const Node *right, int bits,
                                     const Target &target, bool takesBlocks) {
  Type type = left->type;
  IntegerRanges ranges;
  auto fits = [&](const Node *factor, NumberKind number) {
    if (number.kind == NumberKind::Float)
      return isa<Float16Type, Float32Type, Float64Type>(type);
    return type.isSignlessInteger() &&
           std::cmp_less_equal(number.kind == NumberKind::Signed ? ranges(factor).getMinSignedBits()
                                                                 : ranges(factor).getActiveBits(),
                               number.bits);
  };
  SmallVector<Multiply> found;
  for (const MultiplyInstruction &row : target.core->multiplies) {
    // Only the last operand can be a lane of a vector, or come straight from memory.
    bool isLeftLast = fits(right, row.first) && fits(left, row.second);
    if ((!isLeftLast && !(fits(left, row.first) && fits(right, row.second))) ||
        !std::cmp_equal(type.getIntOrFloatBitWidth(), row.sumBits) ||
        (row.shape == MultiplyShape::Blocks && !takesBlocks) ||
        (row.registerBits != kAnyRegister && row.registerBits != bits))
      continue;
    Multiply multiply{&row, !isLeftLast};
    if (row.saturatesAt) {
      llvm::ConstantRange product = ranges(left).multiply(ranges(right));
      for (const MultiplyInstruction &other : target.core->multiplies)
        if (other.registerBits == bits && other.first.bits == row.saturatesAt &&
            other.sumBits == row.sumBits)
          multiply.widening = &other;
      multiply.maySaturate =
          std::cmp_greater(product.add(product).getMinSignedBits(), row.saturatesAt);
      if (!multiply.widening || (multiply.maySaturate && !multiply.isLeftFirst))
        continue;
    }
    found.push_back(multiply);
  }
  if (llvm::none_of(found, [](Multiply each) {
        return each.instruction->countFields() == 1 &&
               each.instruction->shape != MultiplyShape::Outer;
      }))
    found.push_back({&kPlainMultiply});
  return found;
}

SmallVector<const Node *> listAddends(const Node *sum) {
  constexpr size_t kMostAddends = 16;
  SmallVector<const Node *> addends{sum};
  for (size_t next = 0; next < addends.size() && addends.size() < kMostAddends;) {
    if (const Node *node = addends[next]; node->is<arith::AddIOp>()) {
      addends[next] = node->operands[0];
      addends.push_back(node->operands[1]);
    } else {
      ++next;
    }
  }
  return addends;
}

std::optional<Multiply> findExactMultiply(const Node *product, const MultiplyInstruction &row,
                                          const Target &target) {
  if (product->is<arith::MulIOp>())
    for (Multiply multiply :
         findMultiplies(product->operands[0], product->operands[1], target.vectorBits, target))
      if (multiply.instruction == &row && !multiply.maySaturate)
        return multiply;
  return std::nullopt;
}

} // namespace pleat::schedule
