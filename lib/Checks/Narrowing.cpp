// A GPU's kernels have an `index` of 32 bits. Sums, products and bitwise ops still get the low bits
// right, so they may wrap round; it is an error only when such a value is used for more.

#include "Checks/Checker.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::arith;

namespace pleat::checks {
namespace {

/// A longer chain of ops that may wrap is tested on its way, which keeps the work linear.
constexpr unsigned kMaxChain = 24;

bool isIndexValue(Value value) {
  return getElementTypeOrSelf(value).isIndex() && !isa<TensorType, BaseMemRefType>(value.getType());
}

bool needsOnlyLowBits(OpOperand &use) {
  Operation *op = use.getOwner();
  if (isa<IndexCastOp, IndexCastUIOp>(op))
    return bitsOf(op->getResult(0).getType()) <= 32;
  return isa<AddIOp, SubIOp, MulIOp, AndIOp, OrIOp, XOrIOp>(op) ||
         (isa<ShLIOp>(op) && use.getOperandNumber() == 0);
}

/// `holds`, or else true where `index` has 64 bits, as on the host.
Value orIsWide(FoldingBuilder &b, Value holds, Value index) {
  Value half = b.integer(index.getType(), 16);
  Value odd = OrIOp::create(b, index, b.integer(index.getType(), 1));
  Value isWide = b.is(ShLIOp::create(b, ShLIOp::create(b, odd, half), half), IntTest::ne, 0);
  return holds ? OrIOp::create(b, holds, isWide) : isWide;
}

/// Whether `op` has the result that it would have with 64 bits, given that its operands do.
Value isFaithful(FoldingBuilder &b, Operation *op, unsigned indexBits) {
  Value result = op->getResult(0);
  if (isa<AddIOp, SubIOp, MulIOp>(op))
    return staysInRange(b, op);
  if (isa<ShLIOp>(op))
    return CmpIOp::create(b, CmpIPredicate::eq, ShRSIOp::create(b, result, op->getOperand(1)),
                          op->getOperand(0));
  if (!isa<IndexCastOp, IndexCastUIOp>(op))
    return nullptr;
  Value source = op->getOperand(0);
  Value shifted =
      isa<IndexCastOp>(op)
          ? AddIOp::create(b, source, b.integer(source.getType(), 1LL << (indexBits - 1)))
          : source;
  auto most = static_cast<int64_t>(llvm::maxUIntN(indexBits - (isa<IndexCastOp>(op) ? 0 : 1)));
  return orIsWide(b, b.is(shifted, IntTest::ule, most), result);
}

std::string needsMoreBits() { return "needs an index of more than the 32 bits that a device has"; }

} // namespace

void Narrowing::requireExact(Checker &checker, OpOperand &use) {
  FoldingBuilder &b = checker.b;
  Interval word = Interval::ofSigned(checker.options.indexBits);
  // The other checks have tested the value that the source gives.
  Value value = checker.operands[use.getOperandNumber()];
  if (!suspects.contains(value) ||
      checker.known.facts.provesWithin(checker.known.wrapping(value), word))
    return;
  // A large constant fails to compile if it ends up in a kernel. But the ends of the range become
  // the ends of the narrow one, which is right only for a comparison.
  if (isConstant(value)) {
    APInt number(64, 0);
    matchPattern(value, m_ConstantInt(&number));
    if ((number.isMaxSignedValue() && !isa<CmpIOp, MinSIOp>(checker.op)) ||
        (number.isMinSignedValue() && !isa<CmpIOp, MaxSIOp>(checker.op)))
      checker.require(b.truth(false), needsMoreBits);
    return;
  }
  SetVector<Value> chain;
  chain.insert(value);
  Value holds;
  for (size_t next = 0; next < chain.size(); ++next) {
    Operation *op = chain[next].getDefiningOp();
    // A mask of 32 bits needs only the low ones, and gives a number that is not negative.
    auto isMask = [&](Value operand) {
      APInt number;
      return matchPattern(operand, m_ConstantInt(&number)) &&
             number.isIntN(checker.options.indexBits);
    };
    if (isa<AndIOp>(op) && llvm::any_of(op->getOperands(), isMask)) {
      holds = b.both(holds, b.is(chain[next], IntTest::sge, 0));
      continue;
    }
    holds = b.both(holds, isFaithful(b, op, checker.options.indexBits));
    for (Value operand : op->getOperands()) {
      if (!suspects.contains(operand))
        continue;
      if (!isConstant(operand))
        chain.insert(operand);
      else
        holds = b.both(holds, orIsWide(b, nullptr, chain[next]));
    }
  }
  if (holds)
    checker.protect(use, holds, 1, needsMoreBits);
}

void Narrowing::check(Checker &checker) {
  Operation *op = checker.op;
  FoldingBuilder &b = checker.b;
  Knowledge &known = checker.known;
  unsigned bits = checker.options.indexBits, chain = 0;
  for (OpOperand &use : op->getOpOperands()) {
    if (!isIndexValue(use.get()))
      continue;
    unsigned length = suspects.lookup(checker.operands[use.getOperandNumber()]);
    if (needsOnlyLowBits(use) && length < kMaxChain)
      chain += length;
    else
      requireExact(checker, use);
    // Without its sign, a negative number depends on its width. So does a long shift.
    bool isAmount = isa<ShLIOp, ShRSIOp, ShRUIOp>(op) && use.getOperandNumber() == 1;
    bool isUnsigned = isa<DivUIOp, RemUIOp, CeilDivUIOp, ShRUIOp>(op) ||
                      (isa<IndexCastUIOp>(op) && !needsOnlyLowBits(use));
    Interval harmless = Interval::of(0, isAmount ? bits - 1 : llvm::maxIntN(64));
    if ((!isAmount && !isUnsigned) || known.facts.provesWithin(known.exact(use.get()), harmless))
      continue;
    Value holds = isAmount ? b.is(use.get(), IntTest::ult, bits) : b.is(use.get(), IntTest::sge, 0);
    // The op runs on the host only if all its operands are there.
    Value all = op->getNumOperands() == 1 ? use.get()
                                          : XOrIOp::create(b, op->getOperand(0), op->getOperand(1));
    checker.protect(use, orIsWide(b, holds, all), 1, needsMoreBits);
  }
  if (auto view = dyn_cast<memref::ViewOp>(op);
      view && view.getType().getElementType().isIndex() &&
      !isa_and_present<memref::AllocOp, memref::AllocaOp>(view.getSource().getDefiningOp()))
    checker.require(b.truth(false), needsMoreBits);
  // The elements of a tensor are taken to fit.
  if (DenseIntElementsAttr all; matchPattern(op, m_Constant(&all)) && !op->use_empty() &&
                                isa<TensorType>(all.getType()) && all.getElementType().isIndex() &&
                                all.isSplat() && !all.getSplatValue<APInt>().isSignedIntN(bits))
    checker.require(b.truth(false), needsMoreBits);
  if (op->getNumResults() == 0 || !isIndexValue(op->getResult(0)))
    return;
  bool isCast = isa<IndexCastOp, IndexCastUIOp>(op) &&
                bitsOf(op->getOperand(0).getType()) + (isa<IndexCastUIOp>(op) ? 1 : 0) > bits;
  if (!isCast && !isa<ConstantOp>(op) &&
      (op->getNumOperands() != 2 || !needsOnlyLowBits(op->getOpOperand(0))))
    return;
  known.learn(op);
  if (!known.facts.provesWithin(known.wrapping(op->getResult(0)), Interval::ofSigned(bits)) &&
      (chain > 0 || !isa<AndIOp, OrIOp, XOrIOp>(op)))
    suspects[op->getResult(0)] = chain + 1;
}

} // namespace pleat::checks
