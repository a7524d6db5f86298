#include "Analysis/Ranges.h"

using namespace mlir;
using llvm::ConstantRange;

namespace pleat::schedule {

ConstantRange IntegerRanges::operator()(const Node *node) {
  if (auto found = known.find(node); found != known.end())
    return found->second;
  ConstantRange range = derive(*node);
  return known.try_emplace(node, std::move(range)).first->second;
}

ConstantRange IntegerRanges::derive(const Node &node) {
  unsigned bits = node.type.getIntOrFloatBitWidth();
  auto operand = [&](size_t number) { return (*this)(node.operands[number]); };
  if (node.kind == Node::Constant)
    return cast<IntegerAttr>(node.attribute).getValue();
  if (node.kind == Node::Choose)
    return operand(0).unionWith(operand(1));
  if (node.is<arith::SelectOp>())
    return operand(1).unionWith(operand(2), ConstantRange::Signed);
  if (node.is<arith::ExtSIOp>())
    return operand(0).signExtend(bits);
  if (node.is<arith::ExtUIOp>())
    return operand(0).zeroExtend(bits);
  if (node.is<arith::TruncIOp>())
    return operand(0).truncate(bits);
  // A shift by the width or more gives no defined value, and so no range.
  if (node.is<arith::ShLIOp, arith::ShRUIOp, arith::ShRSIOp>() &&
      operand(1).getUnsignedMax().uge(bits))
    return ConstantRange::getFull(bits);
  using Binary = ConstantRange (ConstantRange::*)(const ConstantRange &) const;
  static constexpr std::pair<StringLiteral, Binary> kBinaries[] = {
      {"arith.addi", &ConstantRange::add},       {"arith.subi", &ConstantRange::sub},
      {"arith.muli", &ConstantRange::multiply},  {"arith.andi", &ConstantRange::binaryAnd},
      {"arith.ori", &ConstantRange::binaryOr},   {"arith.shli", &ConstantRange::shl},
      {"arith.shrui", &ConstantRange::lshr},     {"arith.shrsi", &ConstantRange::ashr},
      {"arith.minsi", &ConstantRange::smin},     {"arith.maxsi", &ConstantRange::smax},
      {"arith.minui", &ConstantRange::umin},     {"arith.maxui", &ConstantRange::umax},
      {"arith.xori", &ConstantRange::binaryXor},
  };
  for (auto [name, binary] : kBinaries)
    if (node.name && node.name->getStringRef() == name)
      return (operand(0).*binary)(operand(1));
  return ConstantRange::getFull(bits);
}

} // namespace pleat::schedule
