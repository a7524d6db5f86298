#include "Support/ParallelLoops.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace pleat {

/// Copies `block` with other arguments, and gives the operands of its terminator.
static SmallVector<Value> cloneBlock(OpBuilder &builder, Block &block, ValueRange arguments) {
  IRMapping mapping;
  mapping.map(block.getArguments(), arguments);
  for (Operation &op : block.without_terminator())
    builder.clone(op, mapping);
  return llvm::map_to_vector(block.getTerminator()->getOperands(),
                             [&](Value value) { return mapping.lookupOrDefault(value); });
}

SmallVector<Value> cloneParallelBody(OpBuilder &builder, scf::ParallelOp loop, ValueRange at) {
  return cloneBlock(builder, *loop.getBody(), at);
}

SmallVector<Value> combineReductions(OpBuilder &builder, scf::ParallelOp loop, ValueRange left,
                                     ValueRange right) {
  SmallVector<Value> combined;
  for (auto [index, region] : llvm::enumerate(loop.getBody()->getTerminator()->getRegions()))
    combined.append(cloneBlock(builder, region.front(), {left[index], right[index]}));
  return combined;
}

} // namespace pleat
