#include "Emit/Lookups.h"

#include "Emit/Evaluator.h"
#include "Formula/Cost.h"
#include "Target/VectorUnit.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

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

bool isHalf(const Node *node) { return node->type.isF16() || node->type.isBF16(); }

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
      paths[node] = {path->nibble, path->ops + isHalf(node)};
  }
  return paths;
}

/// A number of type `word` whose low four bits are those of `nibble`.
const Node *widenNibble(Program &program, const Node *nibble, Type word) {
  auto widen = [&](const Node *node) {
    return program.convert(arith::ExtUIOp::getOperationName(), node, word);
  };
  if (nibble->is<arith::AndIOp>() &&
      cast<IntegerAttr>(nibble->operands[1]->attribute).getInt() == kLookupEntries - 1)
    nibble = nibble->operands[0];
  if (!nibble->is<arith::ShRUIOp>())
    return widen(nibble);
  return program.apply(arith::ShRUIOp::getOperationName(), widen(nibble->operands[0]),
                       widen(nibble->operands[1]));
}

Value lookUpFloats(Emitter &emitter, Var lane, const Node *formula, const Node *nibble) {
  Program &program = emitter.program;
  ImplicitLocOpBuilder &builder = emitter.builder;
  Var entry = program.makeLoop(kLookupEntries);
  Value table = evaluate(emitter, entry, tabulateNibble(program, formula, nibble, entry))[0];
  Value indices = evaluate(emitter, lane, widenNibble(program, nibble, builder.getI32Type()))[0];
  StringAttr intrinsic = builder.getStringAttr(emitter.options.target.vectorUnit->floatLookup);

  int64_t lanes = lane->extent.getOffset();
  Value result = emitter.constant(builder.getZeroAttr(VectorType::get(lanes, formula->type)));
  for (int64_t first = 0; first < lanes; first += kLookupEntries) {
    Value part = vector::ExtractStridedSliceOp::create(builder, indices, first, kLookupEntries, 1);
    Operation *picked =
        LLVM::CallIntrinsicOp::create(builder, table.getType(), intrinsic, Values{table, part});
    result = vector::InsertStridedSliceOp::create(builder, picked->getResult(0), result, first, 1);
  }
  return result;
}

Value lookUpHalves(Emitter &emitter, Var lane, const Node *formula, const Node *nibble) {
  Program &program = emitter.program;
  ImplicitLocOpBuilder &builder = emitter.builder;
  Var entry = program.makeLoop(kLookupEntries);
  const Node *table = tabulateNibble(program, formula, nibble, entry);
  auto bytes = [&](int64_t count) { return VectorType::get(count, builder.getI8Type()); };
  Operation *planes = vector::DeinterleaveOp::create(
      builder, vector::BitCastOp::create(builder, bytes(2 * kLookupEntries),
                                         evaluate(emitter, entry, table)[0]));

  int64_t lanes = lane->extent.getOffset();
  Value indices = evaluate(emitter, lane, nibble)[0];
  Value result = emitter.constant(builder.getZeroAttr(bytes(2 * lanes)));
  for (int64_t first = 0; first < lanes; first += kLookupEntries) {
    Value part = vector::ExtractStridedSliceOp::create(builder, indices, first, kLookupEntries, 1);
    auto pick = [&](Value plane) {
      StringAttr intrinsic = builder.getStringAttr(emitter.options.target.vectorUnit->byteLookup);
      return LLVM::CallIntrinsicOp::create(builder, bytes(kLookupEntries), intrinsic,
                                           Values{plane, part})
          .getResult(0);
    };
    Value low = pick(planes->getResult(0)), high = pick(planes->getResult(1));
    result = vector::InsertStridedSliceOp::create(
        builder, vector::InterleaveOp::create(builder, low, high), result, 2 * first, 1);
  }
  return vector::BitCastOp::create(builder, VectorType::get(lanes, formula->type), result);
}

} // namespace

DenseMap<const Node *, const Node *> findLookups(ArrayRef<const Node *> roots, Var lane,
                                                 const Target &target) {
  DenseMap<const Node *, const Node *> nibbles;
  bool picksFloats = !target.vectorUnit->floatLookup.empty();
  if (!target.vectorUnit->byteLookup.empty())
    for (auto [node, path] : tracePaths(roots, lane))
      if (path.ops >= kMinOps && (isHalf(node) || (picksFloats && node->type.isF32())))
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

SmallVector<const Node *> emitLookups(Emitter &emitter, Var lane, ArrayRef<const Node *> roots) {
  if (!lane || !lane->extent.getConstant() || lane->extent.getOffset() % kLookupEntries != 0)
    return llvm::to_vector(roots);
  DenseMap<const Node *, const Node *> nibbles = findLookups(roots, lane, emitter.options.target);
  DenseMap<const Node *, const Node *> found;
  Rewrite change{.replace = [&](const Node *node) -> const Node * {
    const Node *nibble = nibbles.lookup(node);
    if (!nibble)
      return nullptr;
    const Node *&value = found[node];
    auto *lookUp = isHalf(node) ? lookUpHalves : lookUpFloats;
    return value ? value : value = emitter.program.known(lookUp(emitter, lane, node, nibble), lane);
  }};
  return llvm::map_to_vector(roots, [&](const Node *root) {
    return nibbles.empty() ? root : emitter.program.rewrite(root, change);
  });
}

} // namespace pleat::schedule
