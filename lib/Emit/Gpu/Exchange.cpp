// The invocations of a row merge their accumulators: within a subgroup by its own instructions, and
// otherwise in rounds through shared memory. All of them merge in one order, and so agree.

#include "Emit/Gpu/Methods.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;

namespace pleat::schedule::grid {
namespace {

/// The invocations that meet in a round. A last round may take twice as many.
constexpr int64_t kRadix = 4;

gpu::AllReduceOperation subgroupReductionOf(const Node *merged) {
  StringRef name = merged->name->stripDialect();
  return *gpu::symbolizeAllReduceOperation(
      llvm::StringSwitch<StringRef>(name)
          .Cases({"addf", "addi", "mulf", "muli", "andi", "ori", "xori"}, name.drop_back())
          .Default(name));
}

} // namespace

Values mergeAcrossRow(const Workgroup &group, const RowPlan &plan, const RowPass &pass,
                      Values state) {
  Emitter &emitter = group.emitter;
  Program &program = emitter.program;
  const MergingStage &merging = pass.merging;
  size_t count = merging.merged.size();
  int64_t met = 1;
  if (pass.usesSubgroups) {
    for (auto [number, value] : llvm::enumerate(state))
      value = gpu::SubgroupReduceOp::create(emitter.builder, value,
                                            subgroupReductionOf(merging.merged[number % count]),
                                            /*uniform=*/true);
    met = Limits(emitter.options.target).subgroup;
  }
  if (met == plan.perRow)
    return state;

  int64_t lanes = plan.rows.lanes;
  Var lane = makeLane(program, lanes);
  auto slotOf = [&](const Index &invocation) {
    return invocation * lanes + (lane ? Index(lane) : 0);
  };
  auto shared = llvm::map_to_vector(state, [&](Value value) {
    return group.share(getElementTypeOrSelf(value), group.size * lanes);
  });
  while (met < plan.perRow) {
    Stores stores;
    for (auto [buffer, value] : llvm::zip_equal(shared, knownNodes(program, state, lane)))
      stores.push_back({buffer, {slotOf(group.invocation)}, value});
    Invocation(emitter).store(lane, stores);
    group.barrier();

    int64_t radix = plan.perRow / met <= 2 * kRadix ? plan.perRow / met : kRadix;
    int64_t stride = met * (plan.neighboursShareRow ? 1 : group.size / plan.perRow);
    Index first =
        group.invocation - program.mod(program.floorDiv(group.invocation, stride), radix) * stride;
    Nodes totals;
    for (ArrayRef<Buffer *> rest = shared; !rest.empty(); rest = rest.drop_front(count)) {
      Nodes total;
      for (int64_t other : llvm::seq(radix)) {
        Nodes part = llvm::map_to_vector(rest.take_front(count), [&](Buffer *buffer) {
          return program.load(buffer, slotOf(first + other * stride));
        });
        total = total.empty() ? part : merging.merge(program, total, part);
      }
      totals.append(total);
    }
    state = Invocation(emitter).evaluate(lane, totals);
    met *= radix;
    if (met < plan.perRow)
      group.barrier();
  }
  return state;
}

} // namespace pleat::schedule::grid
