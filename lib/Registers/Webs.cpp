#include "Registers/Webs.h"

#include "Dialect/Registers/Registers.h"
#include "Registers/Signatures.h"

#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "llvm/ADT/EquivalenceClasses.h"

#include <map>

using namespace mlir;

namespace pleat::registers {

/// How many times a loop is taken to run.
constexpr double kTripCount = 8;
/// For an op that is slow, or on most machines several instructions.
constexpr double kSlowOpWeight = 3;

bool isVector(Value value) { return isFixedVector(value.getType()); }

static double getWeight(Block *block) {
  double weight = 1;
  for (Operation *op = block->getParentOp(); op; op = op->getParentOp())
    weight *= isa<LoopLikeOpInterface>(op) ? kTripCount : 1;
  return weight;
}

void walkInOrder(Operation *root, function_ref<void(Region &)> enter,
                 function_ref<Operation *(Operation *)> visit) {
  for (Region &region : root->getRegions()) {
    if (region.empty())
      continue;
    SmallVector<Operation *> ops;
    for (Block *block : getBlocksSortedByDominance(region))
      llvm::append_range(ops, llvm::make_pointer_range(*block));
    enter(region);
    for (Operation *op : ops)
      walkInOrder(visit(op), enter, visit);
  }
}

RegisterLayout ValueLayout::getLayout() const {
  if (!web)
    return fixed;
  int64_t lanes = maxLanes ? maxLanes : web->fewestLanes;
  return lanes < web->layout.getLanes() ? web->layout.withLanes(lanes) : web->layout;
}

Role Webs::getRole(Operation *op) const {
  if (signatures.mayChange(op))
    return Role::Signature;
  if (carriesValues(op))
    return Role::Carrier;
  if (llvm::none_of(op->getOperands(), isVector) && llvm::none_of(op->getResults(), isVector))
    return Role::None;
  if (touchesScalable(op))
    return Role::Opaque;
  if (isa<RelayoutOp>(op))
    return Role::Relayout;
  if (isLanewise(op))
    return Role::Lanewise;
  if (std::optional<VectorAccess> access = VectorAccess::of(op); access && !access->mask)
    return access->stored ? Role::Store : Role::Origin;
  bool isOrigin =
      op->getNumResults() > 0 && (isa<ub::PoisonOp>(op) || getConstant({op->getResult(0)}) ||
                                  lanes::getMovement(op->getResult(0)));
  return isOrigin ? Role::Origin : Role::Opaque;
}

RegisterLayout Webs::getPassedLayout(Type type) const {
  return RegisterLayout::flat(countElements(type), getNativeLanes(target, type));
}

class Webs::Builder {
public:
  explicit Builder(Webs &webs) : self(webs) {}

  void build(Operation *root) {
    walkInOrder(
        root, [&](Region &region) { placeArguments(region); },
        [&](Operation *op) {
          ops.emplace_back(op, self.getRole(op));
          describe(op, ops.back().second);
          return op;
        });
    DenseMap<Value, Value> firstUser;
    for (auto [use, destination] : joined) {
      if (members.contains(use->get()))
        members.unionSets(use->get(), destination);
      else if (isWorthSharing(use->get()))
        members.unionSets(firstUser.try_emplace(use->get(), destination).first->second,
                          destination);
    }
    for (auto [value, maxLanes] : computed)
      placeInWeb(value, maxLanes);
    for (auto [use, destination] : joined)
      join(*use, self.placements.at(destination));
    for (auto [op, role] : ops)
      addDemands(op, role);
    for (Web &web : self.webs) {
      if (web.mostLanes == 0)
        web.fewestLanes = web.mostLanes =
            getNativeLanes(self.target, IntegerType::get(root->getContext(), 32));
      if (!web.isPinned)
        web.layout = RegisterLayout::flat(web.type.getNumElements(), web.mostLanes);
    }
  }

private:
  /// Whether `value` is a view that takes more than a broadcast to make again for another user.
  bool isWorthSharing(Value value) const {
    auto lanes = resolved.find(value);
    return lanes != resolved.end() && !llvm::all_equal(lanes->second);
  }

  /// The most lanes that suit all of `types`. Masks suit any number.
  int getMaxLanes(TypeRange types, int lanes = 0) const {
    for (Type type : types)
      if (isa<VectorType>(type) && !getElementTypeOrSelf(type).isInteger(1))
        lanes = std::min(lanes ? lanes : std::numeric_limits<int>::max(),
                         getNativeLanes(self.target, type));
    return lanes;
  }

  RegisterLayout getRowLayout(Type type) const {
    int64_t row = shapeOf(type).empty() ? 1 : shapeOf(type).back();
    return RegisterLayout::ofRuns(
        llvm::to_vector(llvm::seq(countElements(type))), row,
        std::min<int64_t>(getNativeLanes(self.target, type), llvm::PowerOf2Ceil(row)),
        RegisterLayout::Tail::Padded);
  }

  /// The layout of a vector of `op` that belongs to no web.
  ValueLayout getFixed(Operation *op, Role role, Type type) const {
    if (role != Role::Relayout)
      return {.fixed = role == Role::Signature ? self.getPassedLayout(type) : getRowLayout(type)};
    RegisterLayout given = toLayout(cast<RelayoutOp>(op).getLayout());
    return {.fixed = given.withLanes(
                std::min<int64_t>(given.getLanes(), getNativeLanes(self.target, type)))};
  }

  void addMember(Value value, int maxLanes) {
    members.insert(value);
    computed.emplace_back(value, maxLanes);
  }

  void place(ValueRange values, Operation *op, Role role) {
    for (Value value : llvm::make_filter_range(values, isVector)) {
      if (role == Role::Carrier)
        addMember(value, getMaxLanes(value.getType()));
      else
        self.placements[value] = getFixed(op, role, value.getType());
    }
  }

  void placeArguments(Region &region) {
    Operation *op = region.getParentOp();
    for (Block &block : region)
      place(block.getArguments(), op, block.isEntryBlock() ? self.getRole(op) : Role::Carrier);
  }

  void describeCarrier(Operation *op) {
    if (auto branch = dyn_cast<BranchOpInterface>(op))
      for (OpOperand &use : op->getOpOperands())
        if (std::optional<BlockArgument> argument =
                branch.getSuccessorBlockArgument(use.getOperandNumber());
            argument && isVector(*argument))
          joined.emplace_back(&use, *argument);
    // The interface for regions leaves out flows that constants rule out, but their types must
    // agree.
    Operation *parent = op->getParentOp();
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      flow(loop.getInitArgsMutable(), loop.getRegionIterArgs(), loop.getResults());
    } else if (auto loop = dyn_cast<scf::WhileOp>(op)) {
      flow(loop.getInitsMutable(), loop.getBeforeArguments());
    } else if (auto condition = dyn_cast<scf::ConditionOp>(op)) {
      flow(condition.getArgsMutable(), cast<scf::WhileOp>(parent).getAfterArguments(),
           parent->getResults());
    } else if (isa<scf::YieldOp, memref::AllocaScopeReturnOp>(op)) {
      auto loop = dyn_cast<scf::WhileOp>(parent);
      flow(op->getOpOperands(),
           loop ? ValueRange(loop.getBeforeArguments()) : parent->getResults());
    }
  }

  void flow(MutableArrayRef<OpOperand> operands, ValueRange destinations, ValueRange others = {}) {
    for (auto [use, destination] : llvm::zip_equal(operands, destinations))
      if (isVector(destination))
        joined.emplace_back(&use, destination);
    for (auto [destination, other] : llvm::zip(destinations, others))
      if (isVector(destination))
        members.unionSets(destination, other);
  }

  void describe(Operation *op, Role role) {
    if (role == Role::Carrier)
      describeCarrier(op);
    if (role == Role::Lanewise) {
      int maxLanes = getMaxLanes(op->getOperandTypes(), getMaxLanes(op->getResultTypes()));
      for (Value result : op->getResults()) {
        addMember(result, maxLanes);
        members.unionSets(result, op->getResult(0));
      }
      for (OpOperand &use : op->getOpOperands())
        if (isVector(use.get()))
          joined.emplace_back(&use, op->getResult(0));
    } else if (role == Role::Origin || role == Role::Store) {
      if (std::optional<VectorAccess> access = VectorAccess::of(op))
        self.accesses[op] = &self.addresses.emplace_back(*access);
      else
        for (Value result : op->getResults())
          resolve(result);
    } else {
      place(op->getResults(), op, role);
    }
  }

  /// Notes the lanes of a view, or of poison.
  void resolve(Value value) {
    std::vector<Lane> lanes(countElements(value.getType()));
    if (std::optional<lanes::Movement> movement = lanes::getMovement(value))
      lanes = movement->getLanes();
    else if (!value.getDefiningOp<ub::PoisonOp>())
      return;
    for (Lane &lane : lanes) {
      if (auto inner = resolved.find(lane.source); inner != resolved.end())
        lane = inner->second[lane.index];
      else if (lane.source && lane.source.getDefiningOp<ub::PoisonOp>())
        lane = {};
    }
    resolved[value] = std::move(lanes);
  }

  void placeInWeb(Value value, int maxLanes) {
    Web *&web = webOf[members.getLeaderValue(value)];
    if (!web)
      web = &self.webs.emplace_back(Web{cast<VectorType>(value.getType())});
    self.placements[value] = {web, maxLanes};
    if (maxLanes) {
      web->fewestLanes = std::min(web->fewestLanes, maxLanes);
      web->mostLanes = std::max(web->mostLanes, maxLanes);
    }
    Web::RegisterCost cost{maxLanes, getWeight(value.getParentBlock())};
    if (isa_and_present<arith::MaximumFOp, arith::MinimumFOp, arith::MaxNumFOp, arith::MinNumFOp,
                        arith::DivFOp>(value.getDefiningOp()))
      cost.weight *= kSlowOpWeight;
    if (isa<BlockArgument>(value))
      web->carried.push_back(cost);
    else if (!carriesValues(value.getDefiningOp()))
      web->ops.push_back(cost);
  }

  void join(OpOperand &use, const ValueLayout &placement) {
    Value value = use.get();
    Use &entry = self.uses[&use] = {placement};
    if (members.contains(value))
      return;
    if (auto relayout = value.getDefiningOp<RelayoutOp>(); relayout && !placement.web->isPinned) {
      RegisterLayout given = toLayout(relayout.getLayout());
      placement.web->layout = given.withLanes(given.getLanes());
      placement.web->isPinned = true;
    }
    auto [known, isNew] = shared.try_emplace({value, placement.web, placement.maxLanes});
    if (isNew)
      known->second = demand(value, use.getOwner(), placement);
    entry.demand = known->second;
  }

  void addDemands(Operation *op, Role role) {
    if (role == Role::Store) {
      OpOperand &use =
          *llvm::find_if(op->getOpOperands(), [](OpOperand &each) { return isVector(each.get()); });
      self.uses[&use] = {{}, demand(use.get(), op, {}, self.accesses[op])};
    } else if (role == Role::Origin) {
      for (Value result : op->getResults())
        if (!isVector(result) && llvm::any_of(result.getUsers(), [&](Operation *user) {
              return user->getNumResults() == 0 || !resolved.contains(user->getResult(0)) ||
                     self.accesses.contains(user);
            }))
          self.extracted[result] = demand(result, op, {.fixed = RegisterLayout::flat(1, 1)});
    } else if (role != Role::None) {
      for (OpOperand &use : op->getOpOperands()) {
        if (!isVector(use.get()) || self.uses.contains(&use))
          continue;
        ValueLayout placement = getFixed(op, role, use.get().getType());
        self.uses[&use] = {placement, demand(use.get(), op, placement)};
      }
    }
  }

  int demand(Value value, Operation *user, const ValueLayout &placement,
             Addresses *store = nullptr) {
    Demand demand{value, resolved.lookup(value), placement, store, user->getLoc()};
    for (int64_t lane = std::ssize(demand.lanes); lane < countElements(value.getType()); ++lane)
      demand.lanes.push_back({value, lane});
    // Constants and scalars are added last, so they do not tell groups apart.
    llvm::SmallSetVector<Value, 8> sources;
    for (const Lane &lane : demand.lanes)
      if (lane.source && !sources.contains(lane.source) && isVector(lane.source) &&
          (self.placements.contains(lane.source) ||
           self.accesses.contains(lane.source.getDefiningOp())))
        sources.insert(lane.source);
    auto key =
        llvm::map_to_vector(sources, [](Value source) { return source.getAsOpaquePointer(); });
    llvm::sort(key);
    int fresh = static_cast<int>(self.groups.size());
    demand.group = key.empty() ? fresh : groupOf.try_emplace(key, fresh).first->second;
    if (demand.group == fresh) {
      Group &group = self.groups.emplace_back(Group{llvm::to_vector<2>(sources)});
      for (Value source : sources) {
        group.weight = std::max(group.weight, getWeight(source.getParentBlock()));
        if (auto held = self.placements.find(source);
            held != self.placements.end() && held->second.web)
          held->second.web->groups.insert(fresh);
      }
    }
    if (placement.web)
      placement.web->groups.insert(demand.group);
    int number = static_cast<int>(self.demands.size());
    self.groups[demand.group].demands.push_back(number);
    self.demands.push_back(std::move(demand));
    return number;
  }

  Webs &self;
  std::vector<std::pair<Operation *, Role>> ops;
  llvm::EquivalenceClasses<Value> members;
  std::vector<std::pair<Value, int>> computed;
  /// Operands, each with a value in whose web it is needed.
  std::vector<std::pair<OpOperand *, Value>> joined;
  DenseMap<Value, Web *> webOf;
  DenseMap<Value, std::vector<Lane>> resolved;
  DenseMap<std::tuple<Value, Web *, int>, int> shared;
  std::map<SmallVector<void *>, int> groupOf;
};

Webs::Webs(Operation *root, const Signatures &signatures, const Target &target)
    : target(target), signatures(signatures) {
  Builder(*this).build(root);
}

} // namespace pleat::registers
