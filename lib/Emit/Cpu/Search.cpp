#include "Emit/Cpu/Search.h"

#include "Emit/Cpu/Threads.h"
#include "Emit/Evaluator.h"
#include "Formula/Loops.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

class SearchEmitter {
public:
  SearchEmitter(Emitter &emitter, const Search &planned)
      : emitter(emitter), program(emitter.program), planned(planned), stage(planned.stage) {}

  void emit(ArrayRef<Index> positions) {
    for (auto [var, position] : llvm::zip_equal(stage.parallel, positions))
      point[var] = position;
    Values finals = search(0, evaluateEach(&Accumulator::init, {}));
    Stage stores = epilogueOf(program, stage, knownNodes(finals));
    evaluateStores(emitter, nullptr, program.rewrite(stores, {point}).stores);
  }

private:
  SmallVector<const Node *> knownNodes(ValueRange values) {
    return llvm::map_to_vector(values, [&](Value value) { return program.known(value); });
  }

  const Node *atPoint(const Node *node, ValueRange state) {
    Rewrite change = state.empty() ? Rewrite() : withAccumulators(stage, knownNodes(state));
    change.substitution = point;
    return program.rewrite(node, change);
  }

  Values evaluateEach(const Node *Accumulator::*formula, ValueRange state) {
    return evaluate(emitter, nullptr, llvm::map_to_vector(stage.accumulators, [&](auto &each) {
                      return atPoint(each.*formula, state);
                    }));
  }

  Values visit(const Index &begin, const Index &end, ValueRange state) {
    return emitter.loop(begin, end, 1, state, [&](const Index &position, ValueRange now) {
      point[stage.reduction.back()] = position;
      return evaluateEach(&Accumulator::update, now);
    });
  }

  Values search(size_t level, ValueRange state) {
    Var var = stage.reduction[level];
    if (var != stage.reduction.back())
      return emitter.loop(0, var->extent, 1, state, [&](const Index &position, ValueRange now) {
        point[var] = position;
        return search(level + 1, now);
      });

    Index lanes = program.vscale * planned.lanes;
    Index size = lanes * planned.vectors;
    Index whole = program.multiply(emitter.floorDiv(var->extent, size), size);
    Values found = emitter.loop(0, whole, size, state, [&](const Index &origin, ValueRange now) {
      Var lane = program.makeLoop(lanes);
      const Node *any = nullptr;
      for (int64_t number : llvm::seq(planned.vectors)) {
        point[var] = origin + lanes * number + lane;
        const Node *here = atPoint(planned.test, now);
        any = any ? program.apply(arith::OrIOp::getOperationName(), any, here) : here;
      }
      Value changes = vector::ReductionOp::create(emitter.builder, vector::CombiningKind::OR,
                                                  evaluate(emitter, lane, any)[0]);
      return emitter.branch(
          changes, now.getTypes(), [&] { return visit(origin, origin + size, now); },
          [&] { return Values(now); });
    });
    return visit(whole, var->extent, found);
  }

  Emitter &emitter;
  Program &program;
  const Search &planned;
  const Stage &stage;
  Substitution point;
};

} // namespace

void emitSearch(Emitter &emitter, const Search &search) {
  auto axes = llvm::map_to_vector(search.stage.parallel, [](Var var) { return Axis{var->extent}; });
  forEachBlock(emitter, axes, search.work, [&](ArrayRef<Index> positions, Value) {
    SearchEmitter(emitter, search).emit(positions);
  });
}

} // namespace pleat::schedule
