#include "Emit/Lookups.h"

#include "Analysis/Lookups.h"
#include "Emit/Evaluator.h"
#include "Target/VectorUnit.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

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
    auto *lookUp = node->type.isF32() ? lookUpFloats : lookUpHalves;
    return value ? value : value = emitter.program.known(lookUp(emitter, lane, node, nibble), lane);
  }};
  return llvm::map_to_vector(roots, [&](const Node *root) {
    return nibbles.empty() ? root : emitter.program.rewrite(root, change);
  });
}

} // namespace pleat::schedule
