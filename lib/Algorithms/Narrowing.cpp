#include "Algorithms/Narrowing.h"

#include "Analysis/Codes.h"
#include "Analysis/Ranges.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

constexpr unsigned kNarrowBits = 16;

/// Gives a formula for the low bits of a wide integer, or null.
class Narrower {
public:
  explicit Narrower(Program &program)
      : program(program), type(IntegerType::get(program.location.getContext(), kNarrowBits)) {}

  const Node *operator()(const Node *node) {
    if (auto found = results.find(node); found != results.end())
      return found->second;
    const Node *result = narrow(*node);
    return results[node] = result;
  }

private:
  const Node *narrow(const Node &node) {
    if (node.kind == Node::Constant)
      return program.constant(
          IntegerAttr::get(type, cast<IntegerAttr>(node.attribute).getValue().trunc(kNarrowBits)));
    if (node.is<arith::ExtSIOp, arith::ExtUIOp>()) {
      const Node *source = node.operands[0];
      if (source->type.getIntOrFloatBitWidth() > kNarrowBits)
        return nullptr;
      return source->type == type ? source
                                  : program.convert(node.name->getStringRef(), source, type);
    }
    if (!node.name || node.operands.size() != 2 || node.operands[0]->type != node.type ||
        node.operands[1]->type != node.type)
      return nullptr;
    const Node *left = (*this)(node.operands[0]), *right = (*this)(node.operands[1]);
    StringRef op = left && right ? findNarrowOp(node) : "";
    return op.empty() ? nullptr : program.apply(op, left, right);
  }

  StringRef findNarrowOp(const Node &node) {
    auto isUnsigned = [&](const Node *each) { return ranges(each).getActiveBits() <= kNarrowBits; };
    auto isSigned = [&](const Node *each) {
      return ranges(each).getMinSignedBits() <= kNarrowBits;
    };
    StringRef same = node.name->getStringRef();
    // The low bits of these depend on no others.
    if (node.is<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::AndIOp>())
      return same;
    if (ranges(node.operands[1]).getUnsignedMax().ult(kNarrowBits)) {
      if (node.is<arith::ShRUIOp, arith::ShRSIOp>() && isUnsigned(node.operands[0]))
        return arith::ShRUIOp::getOperationName();
      if (node.is<arith::ShLIOp>() || (node.is<arith::ShRSIOp>() && isSigned(node.operands[0])))
        return same;
    }
    if (node.is<arith::MinSIOp, arith::MinUIOp>() && llvm::all_of(node.operands, isUnsigned))
      return arith::MinUIOp::getOperationName();
    if (node.is<arith::MaxSIOp, arith::MaxUIOp>() && llvm::all_of(node.operands, isUnsigned))
      return arith::MaxUIOp::getOperationName();
    return node.is<arith::MinSIOp, arith::MaxSIOp>() && llvm::all_of(node.operands, isSigned) ? same
                                                                                              : "";
  }

  Program &program;
  Type type;
  IntegerRanges ranges;
  DenseMap<const Node *, const Node *> results;
};

} // namespace

const Node *truncateEarly(Program &program, const Node *integer, Type type) {
  if (integer->is<arith::ExtSIOp, arith::ExtUIOp>() && integer->operands[0]->type == type)
    return integer->operands[0];
  const Node *low = Narrower(program)(integer);
  return resizeInteger(program, low ? low : integer, type);
}

Stage narrowIntegers(Program &program, const Stage &stage) {
  Narrower narrower(program);
  auto narrowTruncation = [&](const Node *node) -> const Node * {
    if (!node->is<arith::TruncIOp>() || node->type.getIntOrFloatBitWidth() > kNarrowBits ||
        node->operands[0]->type.getIntOrFloatBitWidth() <= kNarrowBits)
      return nullptr;
    const Node *low = narrower(node->operands[0]);
    return !low || low->type == node->type
               ? low
               : program.convert(node->name->getStringRef(), low, node->type);
  };
  return program.rewrite(stage, {.replace = narrowTruncation});
}

} // namespace pleat::schedule
