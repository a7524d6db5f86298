// The few `llvm` ops that the stages themselves put into a program, by their vendors' manuals.

#include "Reference/Machine.h"

using namespace mlir;

namespace pleat::reference {
namespace {

/// Adds to each lane of `sums` the products of the adjacent narrow lanes that lie in its place.
void addDotProducts(const View &left, const View &right, const View &sums, bool isSigned) {
  int64_t fields = left.storage->size / sums.storage->size;
  unsigned width = sums.format->width;
  for (int64_t lane = 0; lane < left.storage->size; ++lane) {
    Cell a = left.get(lane), b = right.get(lane), sum = sums.get(lane / fields);
    auto widen = [&](const Cell &cell) {
      APInt bits = left.format->toBits(cell);
      return isSigned ? bits.sext(width) : bits.zext(width);
    };
    if (a.isKnown() && b.isKnown() && sum.isKnown())
      sum = sums.format->fromBits(sums.format->toBits(sum) + widen(a) * widen(b));
    sums.set(lane / fields, !a.isKnown() ? a : !b.isKnown() ? b : sum);
  }
}

void callIntrinsic(Machine &m, Operation *op) {
  StringRef name = op->getAttrOfType<StringAttr>("intrin");
  auto operand = [&](unsigned number) -> const View & { return m.view(op->getOperand(number)); };
  if (name == "llvm.arithmetic.fence")
    return m.define(op->getResult(0), m.take(op->getOperand(0)));
  bool addsPairs = name.starts_with("llvm.x86.") && name.contains("pmadd") && !name.contains("ub");
  bool addsDots =
      name.starts_with("llvm.aarch64.") && (name.ends_with(".sdot") || name.ends_with(".udot"));
  bool picksBytes = name == "llvm.x86.ssse3.pshuf.b.128";
  if (!addsPairs && !addsDots && !picksBytes && !name.starts_with("llvm.x86.avx512.permvar."))
    refuse("calls " + name + ", which has no semantics in the interpreter");
  View result = m.allocate(op->getResult(0).getType());
  int64_t lanes = result.storage->size;
  for (int64_t lane = 0; lane < lanes; ++lane) {
    if (addsPairs || addsDots) {
      result.set(lane, addsDots ? operand(0).get(lane) : Cell());
      continue;
    }
    Cell index = operand(1).get(lane);
    bool isCleared = picksBytes && index.bits >= 128;
    result.set(lane, !index.isKnown() ? index
                     : isCleared      ? Cell()
                                      : operand(0).get(static_cast<int64_t>(index.bits % lanes)));
  }
  if (addsPairs || addsDots)
    addDotProducts(operand(addsDots), operand(addsDots + 1), result, !name.ends_with(".udot"));
  m.define(op->getResult(0), std::move(result));
}

void freezeValue(Machine &m, Operation *op) {
  View result = m.copyOf(m.lanes(op->getOperand(0)));
  for (int64_t lane = 0; lane < result.storage->size; ++lane)
    if (!result.get(lane).isKnown())
      result.set(lane, {.error = kUnbounded});
  m.define(op->getResult(0), std::move(result));
}

} // namespace

void addIntrinsicRules(Rules &rules) {
  rules.ops["llvm.call_intrinsic"] = callIntrinsic;
  rules.ops["llvm.freeze"] = freezeValue;
}

} // namespace pleat::reference
