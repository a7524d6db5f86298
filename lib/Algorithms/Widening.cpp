#include "Algorithms/Widening.h"

#include "Analysis/Reordering.h"
#include "Formula/Loops.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

const Node *widen(Program &program, const Node *node) {
  Type wide = Float32Type::get(node->type.getContext());
  if (node->kind != Node::Constant)
    return program.convert(arith::ExtFOp::getOperationName(), node, wide);
  return program.constant(
      FloatAttr::get(wide, cast<FloatAttr>(node->attribute).getValueAsDouble()));
}

/// The op of `pattern`, with its flags, on wider operands.
const Node *applyWide(Program &program, const Node *pattern, const Node *left, const Node *right) {
  Node node = *pattern;
  node.operands = {left, right};
  node.resultTypes = {node.type = left->type};
  return program.make(std::move(node));
}

} // namespace

Stage widenHalfSums(Program &program, Stage stage, const CodegenOptions &options) {
  if (stage.accumulators.size() != 1 || estimatePoints(stage.reduction) <= kMaxUnrolledPoints)
    return stage;
  Accumulator narrow = stage.accumulators.front();
  std::optional<Combiner> sum = matchCombiner(stage, narrow, options);
  if (!sum || !narrow.update->is<arith::AddFOp>())
    return stage;
  bool isWide = narrow.self->type.isF32() && sum->term->is<arith::ExtFOp>();
  const Node *product = isWide ? sum->term->operands[0] : sum->term;
  if (!product->is<arith::MulFOp>() || !isa<Float16Type, BFloat16Type>(product->type))
    return stage;

  product = applyWide(program, product, widen(program, product->operands[0]),
                      widen(program, product->operands[1]));
  const Node *self = isWide ? narrow.self : program.fresh(Node::Accumulator, product->type);
  if (!isWide)
    stage.stores =
        epilogueOf(program, stage,
                   program.convert(arith::TruncFOp::getOperationName(), self, narrow.self->type))
            .stores;
  stage.accumulators = {{self, isWide ? narrow.init : widen(program, narrow.init),
                         applyWide(program, narrow.update, self, product)}};
  return stage;
}

} // namespace pleat::schedule
