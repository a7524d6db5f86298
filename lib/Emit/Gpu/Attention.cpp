// See Plan/Gpu/AttentionPlan.h. The weights are taken from a peak of at least the lowest finite
// number, so that a block which is all hidden adds zeros. The sums are brought to the true peak at
// the end, which makes NaN of them where the source would.

#include "Emit/Gpu/Methods.h"
#include "Emit/Gpu/TileSums.h"

using namespace mlir;

namespace pleat::schedule::grid {
namespace {

/// Keeps small weights above the least f16.
constexpr double kHalfWeightScale = 1 << 14;

class AttentionEmitter {
public:
  AttentionEmitter(const Workgroup &group, const AttentionPlan &plan)
      : group(group), emitter(group.emitter), program(emitter.program), plan(plan), form(plan.form),
        real(form.total->type), origin(originOf(group, plan.weighing, plan.weighing.tiles)),
        queries(group, plan.scoring, plan.scoring.rows),
        keys(group, plan.scoring, plan.scoring.columns),
        values(group, plan.weighing, plan.weighing.columns),
        scoring(group, plan.scoring, plan.scoring.merging),
        weighing(group, plan.weighing, plan.weighing.merging), scores(group, real, plan.scores),
        scales(group.share(real, plan.scoring.rows.size())), totals(group.share(real, group.size)),
        ownRow(spotOf(group, plan.owners, 0)[0]) {
    // A weight is the sum of two narrow floats, of which the second keeps its low bits.
    for (int part = 0; part <= plan.weighing.usesMatrices(); ++part)
      weights.emplace_back(group, values.tile.buffer->element, plan.weighing.rows.swizzle);
  }

  void emit() {
    Values state = Invocation(emitter).evaluate(nullptr, {form.peakStart, number(0)});
    state.append(weighing.pieces.size(),
                 Invocation(emitter).evaluate(weighing.lane, plan.weighing.merging.getInits())[0]);
    state = emitter.loop(0, program.ceilDiv(form.key->extent, plan.weighing.slab), 1, state,
                         [&](const Index &block, ValueRange now) { return addBlock(block, now); });
    storeResults(program.known(state[0]), program.known(state[1]), ArrayRef(state).drop_front(2));
  }

private:
  const Node *number(double value) { return program.constant(FloatAttr::get(real, value)); }
  template <typename Op>
  const Node *apply(const Node *left, const Node *right) {
    return program.apply(Op::getOperationName(), left, right);
  }
  const Node *atLeastLowest(const Node *peak) {
    return apply<arith::MaxNumFOp>(peak, number(std::numeric_limits<float>::lowest()));
  }
  const Node *weigh(const Node *score, const Node *peak) {
    return program.reapply(form.weight, program.reapply(form.weight->operands[0], {score, peak}));
  }
  double getWeightScale() const {
    return values.tile.buffer->element.isF16() ? kHalfWeightScale : 1;
  }
  Store storeScale(const Node *scale) {
    return {scales, {ownRow}, scale, {Index(plan.scoring.rows.size() - 1) - group.invocation}};
  }

  void storeScores(const Index &block) {
    TileSums::Origin first{origin.batch, origin.row, block * plan.weighing.slab};
    Index slabs = program.ceilDiv(countPoints(program, plan.scoring.depth), plan.scoring.slab);
    Values products = scoring.multiply(queries, keys, first, 0, slabs);
    const Stage &stage = plan.scoring.merging.stage;
    Stores stores;
    for (auto [piece, sum] :
         llvm::zip_equal(scoring.pieces, knownNodes(program, products, scoring.lane))) {
      Point point = scoring.pointAt(first, piece);
      point.bind(stage.accumulators, sum);
      const Node *score =
          program.choose(point.getGuards(), instantiate(program, stage.stores[0].value, point)[0],
                         number(-std::numeric_limits<double>::infinity()));
      stores.push_back(scores.store({piece[0], piece[1] + scoring.lane}, score, scoring.hasPieces));
    }
    Invocation(emitter).store(scoring.lane, stores);
  }

  void addWeight(const Spot &spot, const Node *weight, Stores &stores) {
    if (weights.size() == 1)
      return stores.push_back(weights[0].store(spot, weight, 0));
    Type narrow = weights[0].buffer->element;
    auto round = [&](const Node *wide) {
      return program.convert(arith::TruncFOp::getOperationName(), wide, narrow);
    };
    // Both parts are above zero, so that an infinite value makes no NaN.
    double shy = 1 - std::ldexp(2, -static_cast<int>(cast<FloatType>(narrow).getFPMantissaWidth()));
    const Node *high = round(apply<arith::MulFOp>(weight, number(getWeightScale() * shy)));
    const Node *low =
        round(apply<arith::SubFOp>(apply<arith::MulFOp>(weight, number(getWeightScale())),
                                   program.convert(arith::ExtFOp::getOperationName(), high, real)));
    stores.append({weights[0].store(spot, high, 0), weights[1].store(spot, low, 0)});
  }

  /// Gives the new peak of this invocation's row, and the total of its own keys.
  Values storeWeights(const Node *before, const Node *total) {
    const Node *peak = before;
    for (int64_t key : llvm::seq(plan.weighing.slab))
      peak = program.reapply(form.raise, {peak, scores.load({ownRow, key})});
    Invocation invocation(emitter);
    peak = program.known(invocation.evaluate(nullptr, peak)[0]);
    const Node *base = atLeastLowest(peak);
    const Node *scale =
        program.known(invocation.evaluate(nullptr, weigh(atLeastLowest(before), base))[0]);
    invocation.store(nullptr, storeScale(scale));
    total = apply<arith::MulFOp>(total, scale);
    Var lane = scoring.lane;
    for (int64_t reg : llvm::seq(plan.owners.countRegisters())) {
      Spot spot = spotOf(group, plan.owners, reg, lane);
      Value vector = invocation.evaluate(lane, weigh(scores.load(spot), base))[0];
      Stores stores;
      addWeight(spot, program.known(vector, lane), stores);
      invocation.store(lane, stores);
      for (const Node *weight : splitLanes(emitter, vector))
        total = apply<arith::AddFOp>(total, weight);
    }
    return invocation.evaluate(nullptr, {peak, total});
  }

  Values addBlock(const Index &block, ValueRange state) {
    storeScores(block);
    Values fetched = values.fetch(origin.batch, origin.column, block);
    group.barrier();
    Values next = storeWeights(program.known(state[0]), program.known(state[1]));
    ValueRange rest = fetched;
    values.share(rest);
    group.barrier();

    Var lane = weighing.lane;
    Values added =
        weighing.finish(weighing.add(weighing.start(origin), weights, values.tile, block));
    Nodes sums = knownNodes(program, state.drop_front(2), lane);
    for (auto [sum, piece, more] :
         llvm::zip_equal(sums, weighing.pieces, knownNodes(program, added, lane)))
      sum = apply<arith::AddFOp>(
          apply<arith::MulFOp>(sum, program.load(scales, piece[0])),
          getWeightScale() == 1 ? more : apply<arith::MulFOp>(more, number(1 / getWeightScale())));
    next.append(Invocation(emitter).evaluate(lane, sums));
    return next;
  }

  void storeResults(const Node *peak, const Node *total, ValueRange sums) {
    const Node *scale = weigh(atLeastLowest(peak), peak);
    group.barrier();
    Invocation(emitter).store(
        nullptr,
        {storeScale(scale), {totals, {group.invocation}, apply<arith::MulFOp>(total, scale)}});
    group.barrier();
    const Stage &stage = plan.weighing.merging.stage;
    Stores stores;
    for (auto [piece, sum] :
         llvm::zip_equal(weighing.pieces, knownNodes(program, sums, weighing.lane))) {
      Point point = weighing.pointAt(origin, piece);
      point.bind(stage.accumulators, apply<arith::MulFOp>(sum, program.load(scales, piece[0])));
      const Node *&whole = point.values[form.total] = program.load(totals, piece[0]);
      for (int64_t owner : llvm::seq<int64_t>(1, plan.countRowOwners()))
        whole = apply<arith::AddFOp>(
            whole, program.load(totals, piece[0] + owner * plan.scoring.rows.size()));
      stores.append(instantiate(program, stage.stores, point));
    }
    Invocation(emitter).store(weighing.lane, stores);
  }

  const Workgroup &group;
  Emitter &emitter;
  Program &program;
  const AttentionPlan &plan;
  const SoftmaxProduct &form;
  Type real;
  TileSums::Origin origin;
  Fetcher queries, keys, values;
  TileSums scoring, weighing;
  SharedTile scores;
  SmallVector<SharedTile, 2> weights;
  Buffer *scales, *totals;
  /// The row whose peak this invocation follows.
  Index ownRow;
};

} // namespace

void launchAttention(Emitter &emitter, const AttentionPlan &plan) {
  launch(emitter, plan.weighing.tiles.countTiles(emitter.program), plan.weighing.invocations(),
         [&](const Workgroup &group) { AttentionEmitter(group, plan).emit(); });
}

} // namespace pleat::schedule::grid
