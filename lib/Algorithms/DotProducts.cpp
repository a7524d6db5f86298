#include "Algorithms/DotProducts.h"

#include "Analysis/Strides.h"
#include "Formula/Constants.h"
#include "Formula/Loops.h"

using namespace mlir;

namespace pleat::schedule {

const Node *packFields(Program &program, const Node *factor, Var single, const Index &first,
                       int64_t fields, int64_t step) {
  auto integer = [&](int64_t value) {
    return program.constant(IntegerAttr::get(factor->type, value));
  };
  int64_t bits = factor->type.getIntOrFloatBitWidth() / fields;
  const Node *packed = nullptr;
  for (int64_t field : llvm::seq(fields)) {
    Index position = first + field, exists = single->extent - 1 - position;
    const Node *part = program.rewrite(factor, {{{single, position}}});
    if ((field > 0 || step > fields) && !single->extent.isMultipleOf(step))
      part = program.choose({exists}, program.rewrite(part, {.protect = exists}), integer(0));
    if (field + 1 < fields)
      part =
          program.apply(arith::AndIOp::getOperationName(), part, integer((int64_t(1) << bits) - 1));
    if (packed) {
      part = program.apply(arith::ShLIOp::getOperationName(), part, integer(field * bits));
      part = program.apply(arith::OrIOp::getOperationName(), packed, part);
    }
    packed = part;
  }
  return packed;
}

const Node *testForSmallBytes(Program &program, const Node *factor) {
  constexpr int64_t kMost = INT16_MAX / (2 * UINT8_MAX);
  auto integer = [&](int64_t value) {
    return program.constant(IntegerAttr::get(factor->type, value));
  };
  if (!canPrepare(factor))
    return nullptr;
  const Node *peak = program.fresh(Node::Accumulator, factor->type);
  const Node *shifted = program.apply(arith::AddIOp::getOperationName(), factor, integer(kMost));
  Buffer *result = program.makeBuffer(factor->type, {});
  // In the order of memory, if the factor is one load.
  Stage stage{.reduction = largestLoad(program, factor).sort(program, factor->vars),
              .accumulators = {{peak, integer(0),
                                program.apply(arith::MaxUIOp::getOperationName(), peak, shifted)}},
              .stores = {{result, {}, peak}}};
  if (!tryToPrepare(program, withOwnLoops(program, stage)))
    return nullptr;
  return program.compare(arith::CmpIPredicate::ule, program.load(result, {}), integer(2 * kMost));
}

} // namespace pleat::schedule
