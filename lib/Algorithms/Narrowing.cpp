#include "Algorithms/Narrowing.h"

#include "llvm/IR/ConstantRange.h"

using namespace mlir;
using llvm::ConstantRange;

namespace pleat::schedule {
namespace {

constexpr unsigned kNarrowBits = 16;

/// The low bits of a wide integer, and the range of the whole.
struct Narrowed {
  const Node *low;
  ConstantRange range;

  bool isUnsigned() const { return range.getActiveBits() <= kNarrowBits; }
  bool isSigned() const { return range.getMinSignedBits() <= kNarrowBits; }
};

class Narrower {
public:
  explicit Narrower(Program &program)
      : program(program), type(IntegerType::get(program.location.getContext(), kNarrowBits)) {}

  std::optional<Narrowed> operator()(const Node *node) {
    if (auto found = results.find(node); found != results.end())
      return found->second;
    std::optional<Narrowed> result = narrow(*node);
    return results.try_emplace(node, std::move(result)).first->second;
  }

private:
  std::optional<Narrowed> narrow(const Node &node) {
    if (node.kind == Node::Constant) {
      APInt value = cast<IntegerAttr>(node.attribute).getValue();
      return Narrowed{program.constant(IntegerAttr::get(type, value.trunc(kNarrowBits))), value};
    }
    if (node.is<arith::ExtSIOp, arith::ExtUIOp>())
      return narrowExtension(node);
    if (!node.name || node.operands.size() != 2 || node.operands[0]->type != node.type ||
        node.operands[1]->type != node.type)
      return std::nullopt;
    std::optional<Narrowed> left = (*this)(node.operands[0]), right = (*this)(node.operands[1]);
    return left && right ? narrowBinary(node, *left, *right) : std::nullopt;
  }

  std::optional<Narrowed> narrowExtension(const Node &node) {
    const Node *source = node.operands[0];
    unsigned from = source->type.getIntOrFloatBitWidth(), to = node.type.getIntOrFloatBitWidth();
    if (from > kNarrowBits)
      return std::nullopt;
    ConstantRange all = ConstantRange::getFull(from);
    return Narrowed{source->type == type ? source
                                         : program.convert(node.name->getStringRef(), source, type),
                    node.is<arith::ExtSIOp>() ? all.signExtend(to) : all.zeroExtend(to)};
  }

  std::optional<Narrowed> narrowBinary(const Node &node, const Narrowed &left,
                                       const Narrowed &right) {
    auto as = [&](StringRef name, ConstantRange range) {
      return Narrowed{program.apply(name, left.low, right.low), std::move(range)};
    };
    StringRef name = node.name->getStringRef();
    const ConstantRange &l = left.range, &r = right.range;
    // The low bits of these depend on no others.
    if (node.is<arith::AddIOp>())
      return as(name, l.add(r));
    if (node.is<arith::SubIOp>())
      return as(name, l.sub(r));
    if (node.is<arith::MulIOp>())
      return as(name, l.multiply(r));
    if (node.is<arith::AndIOp>())
      return as(name, l.binaryAnd(r));

    bool isShortShift = r.getUnsignedMax().ult(kNarrowBits);
    if (node.is<arith::ShLIOp>() && isShortShift)
      return as(name, l.shl(r));
    if (node.is<arith::ShRUIOp, arith::ShRSIOp>() && isShortShift && left.isUnsigned())
      return as(arith::ShRUIOp::getOperationName(), l.lshr(r));
    if (node.is<arith::ShRSIOp>() && isShortShift && left.isSigned())
      return as(name, l.ashr(r));
    if (left.isUnsigned() && right.isUnsigned() && node.is<arith::MinSIOp, arith::MinUIOp>())
      return as(arith::MinUIOp::getOperationName(), l.umin(r));
    if (left.isUnsigned() && right.isUnsigned() && node.is<arith::MaxSIOp, arith::MaxUIOp>())
      return as(arith::MaxUIOp::getOperationName(), l.umax(r));
    if (left.isSigned() && right.isSigned() && node.is<arith::MinSIOp, arith::MaxSIOp>())
      return as(name, node.is<arith::MinSIOp>() ? l.smin(r) : l.smax(r));
    return std::nullopt;
  }

  Program &program;
  Type type;
  DenseMap<const Node *, std::optional<Narrowed>> results;
};

} // namespace

Stage narrowIntegers(Program &program, const Stage &stage) {
  Narrower narrower(program);
  auto narrowTruncation = [&](const Node *node) -> const Node * {
    if (!node->is<arith::TruncIOp>() || node->type.getIntOrFloatBitWidth() > kNarrowBits ||
        node->operands[0]->type.getIntOrFloatBitWidth() <= kNarrowBits)
      return nullptr;
    std::optional<Narrowed> source = narrower(node->operands[0]);
    if (!source || source->low->type == node->type)
      return source ? source->low : nullptr;
    return program.convert(node->name->getStringRef(), source->low, node->type);
  };
  return program.rewrite(stage, {.replace = narrowTruncation});
}

} // namespace pleat::schedule
