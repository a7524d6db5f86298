// The members of a team merge their accumulators: within a subgroup by its own instructions, and
// otherwise in rounds through shared memory. All members merge in one order, and so agree.

#include "Emit/Gpu/Teams.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;

namespace pleat::schedule::grid {
namespace {

using Reduction = gpu::AllReduceOperation;

/// The members that meet in a round. A last round may take twice as many.
constexpr int64_t kRadix = 4;

/// Other widths need a feature of their own.
std::optional<Reduction> subgroupReductionOf(const Node *merged) {
  if (!merged->type.isF32() && !merged->type.isInteger(32))
    return std::nullopt;
  StringRef name = merged->name->stripDialect();
  return gpu::symbolizeAllReduceOperation(
      llvm::StringSwitch<StringRef>(name)
          .Cases({"addf", "addi", "mulf", "muli", "andi", "ori", "xori"}, name.drop_back())
          .Default(name));
}

} // namespace

Values mergeAcrossTeam(const Workgroup &group, const TeamPlan &plan, const Fold &fold,
                       Values state) {
  Emitter &emitter = group.emitter;
  Program &program = emitter.program;
  Limits limits(emitter);
  size_t count = fold.merged.size();
  int64_t met = 1;
  if (limits.reducesSubgroups && plan.membersAreNeighbours && plan.members >= limits.subgroup &&
      llvm::all_of(fold.merged, [](auto *each) { return subgroupReductionOf(each).has_value(); })) {
    for (auto [number, value] : llvm::enumerate(state))
      value = gpu::SubgroupReduceOp::create(emitter.builder, value,
                                            *subgroupReductionOf(fold.merged[number % count]),
                                            /*uniform=*/true);
    met = limits.subgroup;
  }
  if (met == plan.members)
    return state;

  int64_t lanes = plan.rows.lanes;
  Var lane = makeLane(program, lanes);
  auto slotOf = [&](const Index &invocation) {
    return invocation * lanes + (lane ? Index(lane) : 0);
  };
  auto shared = llvm::map_to_vector(state, [&](Value value) {
    return group.share(getElementTypeOrSelf(value), group.size * lanes);
  });
  while (met < plan.members) {
    Stores stores;
    for (auto [buffer, value] : llvm::zip_equal(shared, knownNodes(program, state, lane)))
      stores.push_back({buffer, {slotOf(group.invocation)}, value});
    Invocation(emitter).store(lane, stores);
    group.barrier();

    int64_t radix = plan.members / met <= 2 * kRadix ? plan.members / met : kRadix;
    int64_t stride = met * (plan.membersAreNeighbours ? 1 : group.size / plan.members);
    Index first =
        group.invocation - program.mod(program.floorDiv(group.invocation, stride), radix) * stride;
    Nodes totals;
    for (ArrayRef<Buffer *> rest = shared; !rest.empty(); rest = rest.drop_front(count)) {
      Nodes total;
      for (int64_t other : llvm::seq(radix)) {
        Nodes part = llvm::map_to_vector(rest.take_front(count), [&](Buffer *buffer) {
          return program.load(buffer, slotOf(first + other * stride));
        });
        total = total.empty() ? part : fold.merge(program, total, part);
      }
      totals.append(total);
    }
    state = Invocation(emitter).evaluate(lane, totals);
    met *= radix;
    if (met < plan.members)
      group.barrier();
  }
  return state;
}

} // namespace pleat::schedule::grid
