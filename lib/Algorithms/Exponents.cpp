#include "Algorithms/Exponents.h"

#include "Analysis/Reordering.h"
#include "Formula/Loops.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

class PeakFinder {
public:
  PeakFinder(Program &program, const CodegenOptions &options)
      : program(program), options(options) {}

  void pass(const Stage &stage) {
    for (const Store &store : stage.stores)
      lastWriters[placeOf(store.buffer)] = &stage;
  }

  /// Whether `peak` loads a maximum that takes in `value`, at each point of `reader`.
  bool isPeakOf(const Node *peak, const Node *value, const Stage &reader) {
    const Stage *writer =
        peak->kind == Node::Load ? lastWriters.lookup(placeOf(peak->buffer)) : nullptr;
    if (!writer || !isPlainReduction(*writer) || isChangedSince(value, *writer))
      return false;
    std::optional<Stage> stage = storingWhatIsLoaded(program, *writer, peak);
    if (!stage)
      return false;
    Var reduced = stage->reduction.front();
    return llvm::any_of(llvm::concat<const Var>(reader.parallel, reader.reduction), [&](Var var) {
      return var->extent == reduced->extent && !peak->dependsOn(var) &&
             storesMaximumOf(program.replaceVar(*stage, reduced, var, var), value);
    });
  }

private:
  /// Two buffers may share their memory.
  static const void *placeOf(const Buffer *buffer) {
    return buffer->memory ? buffer->memory.getAsOpaquePointer() : buffer;
  }

  static bool isPlainReduction(const Stage &stage) {
    return stage.accumulators.size() == 1 && stage.reduction.size() == 1 &&
           stage.stores.size() == 1 && stage.stores.front().guards.empty() && fillsBuffer(stage);
  }

  bool isChangedSince(const Node *value, const Stage &stage) const {
    return llvm::any_of(loadsUnder(value), [&](const Access &load) {
      const Stage *writer = lastWriters.lookup(placeOf(load.buffer));
      return writer && writer >= &stage;
    });
  }

  bool storesMaximumOf(const Stage &stage, const Node *value) const {
    const Accumulator &maximum = stage.accumulators.front();
    std::optional<Combiner> combiner = matchCombiner(stage, maximum, options);
    const Node *stored = stage.stores.front().value;
    // An online softmax also takes in the peak of earlier blocks.
    return combiner && combiner->term == value &&
           maximum.update->is<arith::MaximumFOp, arith::MaxNumFOp>() &&
           (stored == maximum.self || (stored->name == maximum.update->name &&
                                       llvm::is_contained(stored->operands, maximum.self)));
  }

  Program &program;
  const CodegenOptions &options;
  DenseMap<const void *, const Stage *> lastWriters;
};

} // namespace

void capExponents(Program &program, const CodegenOptions &options) {
  PeakFinder finder(program, options);
  for (Stage &stage : program.stages) {
    auto cap = [&](const Node *node) -> const Node * {
      const Node *power = node->is<math::ExpOp>() ? node->operands[0] : nullptr;
      if (!power || !power->is<arith::SubFOp>() ||
          !finder.isPeakOf(power->operands[1], power->operands[0], stage))
        return nullptr;
      return program.reapply(node, program.apply(arith::MinimumFOp::getOperationName(), power,
                                                 program.zero(power->type)));
    };
    if (llvm::any_of(reachableFrom(stage.getRoots()), cap))
      stage = program.rewrite(stage, {.replace = cap});
    finder.pass(stage);
  }
}

} // namespace pleat::schedule
