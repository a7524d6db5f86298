// Threefry-2x32-20, from "Parallel random numbers: as easy as 1, 2, 3" (Salmon and others, 2011).

#include "Dialect/Array/Lower/Lowerings.h"

using namespace mlir;

namespace pleat::array {

Values lower(Routine &b, ThreefryOp op) {
  constexpr int64_t kRounds = 20, kRoundsBetweenKeys = 4, kParity = 0x1BD11BDA, kBits = 32;
  constexpr int64_t kRotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
  Type word = b.getI32Type();
  auto inputs = llvm::to_vector_of<Operand>(op->getOperands());
  return b.map(b.sizesOf(op.getCounter0()), {word, word}, inputs, [&](ValueRange x) {
    Value keys[] = {x[0], x[1], b.with<arith::XOrIOp>(b.make<arith::XOrIOp>(x[0], x[1]), kParity)};
    Value left = b.plus(x[2], keys[0]), right = b.plus(x[3], keys[1]);
    for (int64_t round : llvm::seq(kRounds)) {
      int64_t rotation = kRotations[round % std::ssize(kRotations)];
      Value high = b.with<arith::ShLIOp>(right, rotation);
      Value low = b.with<arith::ShRUIOp>(right, kBits - rotation);
      left = b.plus(left, right);
      right = b.make<arith::XOrIOp>(b.make<arith::OrIOp>(high, low), left);
      if ((round + 1) % kRoundsBetweenKeys != 0)
        continue;
      int64_t injection = (round + 1) / kRoundsBetweenKeys;
      left = b.plus(left, keys[injection % 3]);
      right = b.plus(right, b.plus(keys[(injection + 1) % 3], injection));
    }
    return Values{left, right};
  });
}

} // namespace pleat::array
