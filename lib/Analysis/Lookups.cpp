#include "Analysis/Lookups.h"

#include "Target/VectorUnit.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// Half-precision ops, each a conversion to f32 and back, that make a lookup pay.
constexpr int kMinOps = 2;

bool isNibble(const Node *node) {
  if (node->is<arith::ExtUIOp>())
    return node->operands[0]->type.isInteger(4) && node->type.isInteger(8);
  if (!node->is<arith::AndIOp, arith::ShRUIOp>() || !node->type.isInteger(8) ||
      node->operands[1]->kind != Node::Constant)
    return false;
  uint64_t constant = cast<IntegerAttr>(node->operands[1]->attribute).getValue().getZExtValue();
  return node->is<arith::AndIOp>() ? constant < kLookupEntries : constant >= 4 && constant < 8;
}

bool isHalfFloat(const Node *node) { return node->type.isF16() || node->type.isBF16(); }

/// Whether `node` picks by a computed index from sixteen neighbours, the same in every lane.
bool picksFromTable(const Node *node, Var lane) {
  if (node->kind != Node::Load || node->operands.size() != 1 || !node->guards.empty() ||
      !node->operands[0]->is<arith::IndexCastOp, arith::IndexCastUIOp>())
    return false;
  unsigned dim = node->dims[0];
  return node->buffer->shape[dim] == kLookupEntries && node->buffer->strides[dim] == 1 &&
         isNibble(node->operands[0]->operands[0]) &&
         llvm::none_of(node->indices, [&](const Index &index) { return index.dependsOn(lane); });
}

/// The one nibble through which a node depends on the lane, and the ops since.
struct Path {
  const Node *nibble = nullptr;
  int ops = 0;
};

DenseMap<const Node *, Path> tracePaths(ArrayRef<const Node *> roots, Var lane) {
  DenseMap<const Node *, Path> paths;
  for (const Node *node : reachableFrom(roots)) {
    if (node->dependsOn(lane) && picksFromTable(node, lane))
      paths[node] = {node->operands[0]->operands[0], kMinOps};
    if (!node->name || !node->dependsOn(lane) || node->canTrap())
      continue;
    if (isNibble(node)) {
      paths[node] = {node};
      continue;
    }
    std::optional<Path> path;
    for (const Node *operand : node->operands) {
      if (!operand->dependsOn(lane))
        continue;
      Path own = paths.lookup(operand);
      path = !path || path->nibble == own.nibble ? own : Path();
    }
    if (path && path->nibble)
      paths[node] = {path->nibble, path->ops + isHalfFloat(node)};
  }
  return paths;
}

} // namespace

DenseMap<const Node *, const Node *> findLookups(ArrayRef<const Node *> roots, Var lane,
                                                 const Target &target) {
  DenseMap<const Node *, const Node *> nibbles;
  bool picksFloats = !target.vectorUnit->floatLookup.empty();
  if (!target.vectorUnit->byteLookup.empty())
    for (auto [node, path] : tracePaths(roots, lane))
      if (path.ops >= kMinOps && (isHalfFloat(node) || (picksFloats && node->type.isF32())))
        nibbles[node] = path.nibble;
  return nibbles;
}

const Node *tabulateNibble(Program &program, const Node *formula, const Node *nibble, Var entry) {
  auto replace = [&](const Node *node) -> const Node * {
    if (node == nibble)
      return program.convert(arith::IndexCastOp::getOperationName(), program.position(entry),
                             nibble->type);
    if (!picksFromTable(node, entry) || node->operands[0]->operands[0] != nibble)
      return nullptr;
    Indices place = node->indices;
    place[node->dims[0]] = place[node->dims[0]] + entry;
    return program.load(node->buffer, place);
  };
  return program.rewrite(formula, {.replace = replace});
}

} // namespace pleat::schedule
