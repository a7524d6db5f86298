// Replaces each vector by its registers. Old ops stay until the end, so that the analysis remains
// valid. A movement is emitted when it is first needed, just after the last of its sources.

#include "Registers/RegisterBuilder.h"
#include "Registers/Report.h"
#include "Registers/Signatures.h"
#include "Registers/Steps.h"
#include "Support/DeadOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace pleat::registers {
namespace {

/// Notes the ops that are built while it listens.
struct Recorder : OpBuilder::Listener {
  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override { ops.insert(op); }
  DenseSet<Operation *> ops;
};

class RegisterEmitter {
public:
  RegisterEmitter(Webs &webs, Router &router, const CodegenOptions &options)
      : webs(webs), router(router), options(options), planned(webs.groups.size()),
        completed(webs.demands.size()) {}

  void emit(Operation *root) {
    walkInOrder(
        root, [&](Region &region) { enter(region); }, [&](Operation *op) { return visit(op); });
    for (auto [before, after] : replaced)
      before.replaceAllUsesWith(after);
    eraseSpent(spent, spentArguments);
    for (auto [function, attributes] : functions) {
      retype(function, getPassedTypes(function.getResultTypes()));
      function.setAllArgAttrs(attributes);
    }
    sinkToFirstUse(root, floating.ops);
  }

private:
  /// A place just after a definition. Of two that both dominate a use, the later is the higher.
  struct Point {
    int number = -1;
    Operation *before = nullptr;
  };

  struct Planned {
    Route route;
    Registers results;
  };

  /// Builds ops that may sink to their first use.
  RegisterBuilder floatBefore(Operation *op, Location loc) {
    return RegisterBuilder(loc, OpBuilder(op, &floating), *webs.target.vectorUnit);
  }

  RegisterBuilder anchorBefore(Operation *op) const {
    return RegisterBuilder(op->getLoc(), OpBuilder(op), *webs.target.vectorUnit);
  }

  void advance(Point &point, Value value) const {
    Point defined = value.getDefiningOp() ? afterOp.at(value.getDefiningOp())
                                          : inBlock.at(value.getParentBlock());
    point = defined.number > point.number ? defined : point;
  }

  static SmallVector<Type> getTypes(const RegisterLayout &layout, Type type) {
    return SmallVector<Type>(layout.countRegisters(), registerType(layout.getLanes(), type));
  }

  SmallVector<Type> getTypes(Value value) const {
    return isVector(value) ? getTypes(webs.placements.at(value).getLayout(), value.getType())
                           : SmallVector<Type>{value.getType()};
  }

  SmallVector<Type> getPassedTypes(TypeRange types) const {
    SmallVector<Type> passed;
    for (Type type : types)
      passed.append(isFixedVector(type) ? getTypes(webs.getPassedLayout(type), type)
                                        : SmallVector<Type>{type});
    return passed;
  }

  //===--- Movements ---===//

  Value emitLoad(const Route &route, const Step &step,
                 DenseMap<std::pair<int, int>, Value> &records) {
    size_t number = llvm::partition_point(route.problem.memory,
                                          [&](Stretch each) { return each.end <= step.first; }) -
                    route.problem.memory.begin();
    auto [load, start] = route.stretches[number];
    RegisterBuilder b = floatBefore(load->access.op, load->access.op->getLoc());
    int count = step.lanes * step.fields;
    Value &loaded = records[{step.first, count}];
    if (!loaded) {
      loaded = load->load(b, start + step.first - route.problem.memory[number].begin,
                          registerType(count, load->access.type));
      // Whoever wrote a load of one register has chosen its place. Where loads cannot be folded, a
      // few stay together, so that they can be paired.
      bool areFew = load->access.type.getNumElements() <=
                    route.problem.lanes * webs.target.vectorRegisters / 4;
      if (count == load->access.type.getNumElements() ||
          (areFew && !webs.target.vectorUnit->foldsLoads && count == route.problem.lanes))
        floating.ops.erase(loaded.getDefiningOp());
    }
    if (step.fields == 1)
      return loaded;
    return vector::ShuffleOp::create(b, loaded, loaded,
                                     llvm::map_to_vector(llvm::seq(step.lanes), [&](int64_t lane) {
                                       return lane * step.fields + step.field;
                                     }));
  }

  const Planned &emitGroup(int number) {
    if (planned[number])
      return *planned[number];
    const Group &group = webs.groups[number];
    Planned &result = planned[number].emplace(Planned{router.route(group)});
    const Route &route = result.route;
    if (options.onMovement)
      if (std::optional<MovementReport> report = describe(webs, group, route))
        options.onMovement(*report);
    Point point;
    for (Value source : group.sources)
      advance(point, source);
    Location loc = webs.demands[group.demands.front()].value.getLoc();
    DenseMap<std::pair<int, int>, Value> records;
    Registers values;
    auto valueOf = [&](int step) { return step == kAny ? Value() : values[step]; };
    std::vector<bool> isMergeable = route.plan->findMergeable();
    for (auto [at, step] : llvm::enumerate(route.plan->steps)) {
      if (step.kind == Step::Kind::Input)
        values.push_back(
            registers.at(route.inputs[step.first].first)[route.inputs[step.first].second]);
      else if (step.kind == Step::Kind::Load)
        values.push_back(emitLoad(route, step, records));
      else
        values.push_back(
            floatBefore(point.before, loc).shuffle(step, values[step.first], valueOf(step.second)));
      // LLVM would lower the merged shuffle by itself, with no regard to what others share.
      if (isMergeable[at])
        values.back() =
            floatBefore(point.before, loc)
                .fence(values.back(), step.instruction->pattern != ShufflePattern::LoadBroadcast);
    }
    result.results = llvm::map_to_vector<4>(route.plan->results, valueOf);
    return result;
  }

  const Route::Part &getPart(int number) {
    int group = webs.demands[number].group;
    ArrayRef<int> demands = webs.groups[group].demands;
    return emitGroup(group).route.parts[llvm::lower_bound(demands, number) - demands.begin()];
  }

  Registers emitDemand(int number, Operation *user) {
    if (!completed[number].empty())
      return completed[number];
    const Demand &demand = webs.demands[number];
    const Route::Part &part = getPart(number);
    Point point;
    for (const Lane &lane : demand.lanes)
      if (lane.source && (llvm::is_contained(webs.groups[demand.group].sources, lane.source) ||
                          !getConstant(lane)))
        advance(point, lane.source);
    for (Value source : webs.groups[demand.group].sources)
      advance(point, source);
    // Constants are made anew for each user.
    RegisterBuilder b = floatBefore(point.before ? point.before : user, demand.value.getLoc());
    Registers result;
    SmallVector<Lane> previous;
    for (auto [each, slots] : llvm::enumerate(part.registers)) {
      auto lanes = llvm::map_to_vector(
          slots, [&](int64_t element) { return element < 0 ? Lane() : demand.lanes[element]; });
      result.push_back(lanes == previous
                           ? result.back()
                           : b.complete(planned[demand.group]->results[part.first + each], lanes,
                                        registerType(std::ssize(slots), demand.value.getType())));
      previous = lanes;
    }
    return point.before ? completed[number] = result : result;
  }

  /// The registers of an operand, as its op needs them.
  Registers fetch(OpOperand &operand) {
    const Use &use = webs.uses.at(&operand);
    if (use.demand)
      return emitDemand(*use.demand, operand.getOwner());
    const ValueLayout &held = webs.placements.at(operand.get());
    if (held.maxLanes == use.placement.maxLanes)
      return registers.at(operand.get());
    RegisterLayout layout = use.placement.getLayout();
    return floatBefore(operand.getOwner(), operand.getOwner()->getLoc())
        .regroup(registers.at(operand.get()), held.getLayout().getLanes(), layout.getLanes(),
                 layout.countRegisters());
  }

  /// The operands with each vector replaced by all its registers.
  SmallVector<Value> fetchAll(MutableArrayRef<OpOperand> operands) {
    SmallVector<Value> values;
    for (OpOperand &operand : operands) {
      if (!isVector(operand.get())) {
        values.push_back(operand.get());
        continue;
      }
      Type type = registerType(webs.uses.at(&operand).placement.getLayout().getLanes(),
                               operand.get().getType());
      for (Value value : fetch(operand))
        values.push_back(value ? value : VectorBuilder(operand.getOwner()).poison(type));
    }
    return values;
  }

  //===--- Ops ---===//

  void enter(Region &region) {
    Operation *op = region.getParentOp();
    Role role = webs.getRole(op);
    auto function = role == Role::Signature ? dyn_cast<func::FuncOp>(op) : nullptr;
    if (function)
      functions.emplace_back(function, SmallVector<DictionaryAttr>());
    for (Block &block : region) {
      inBlock[&block] = {0, block.empty() ? nullptr : &block.front()};
      for (auto [number, argument] :
           llvm::enumerate(SmallVector<BlockArgument>(block.getArguments()))) {
        SmallVector<Type> types = getTypes(argument);
        if (function && block.isEntryBlock())
          functions.back().second.append(
              types.size(), isVector(argument) ? nullptr : function.getArgAttrDict(number));
        if (!isVector(argument))
          continue;
        if (block.isEntryBlock() && role != Role::Carrier && role != Role::Signature) {
          disassemble(argument, inBlock[&block].before);
          continue;
        }
        for (Type type : types)
          registers[argument].push_back(
              block.insertArgument(argument.getArgNumber(), type, argument.getLoc()));
        spentArguments.push_back(argument);
      }
    }
  }

  void disassemble(Value vector, Operation *before) {
    registers[vector] = floatBefore(before, vector.getLoc())
                            .disassemble(vector, webs.placements.at(vector).getLayout().getLanes());
  }

  Operation *visit(Operation *op) {
    // Blocks are numbered as they are reached, which is in the order of dominance.
    if (Point &start = inBlock[op->getBlock()]; start.before == op)
      start.number = ++clock;
    afterOp[op] = {++clock, op->getNextNode()};
    switch (webs.getRole(op)) {
    case Role::None:
      return op;
    case Role::Carrier:
    case Role::Signature:
      return emitPassing(op);
    case Role::Opaque:
      emitOpaque(op);
      return op;
    case Role::Origin:
      for (Value result : op->getResults())
        if (auto demand = webs.extracted.find(result); demand != webs.extracted.end())
          replaced.emplace_back(
              result, orPoison(emitDemand(demand->second, op).front(), result.getType(), op));
      break;
    case Role::Relayout: {
      Registers laidOut = fetch(op->getOpOperand(0));
      registers[op->getResult(0)] = laidOut;
      break;
    }
    case Role::Lanewise:
      emitLanewise(op);
      break;
    case Role::Store:
      emitStore(op);
      break;
    }
    spent.push_back(op);
    return op;
  }

  static Value orPoison(Value value, Type type, Operation *before) {
    return value ? value : VectorBuilder(before).poison(type);
  }

  Operation *emitPassing(Operation *op) {
    if (llvm::none_of(op->getOperands(), isVector) && llvm::none_of(op->getResults(), isVector))
      return op;
    replacePassedOperands(op,
                          [&](MutableArrayRef<OpOperand> operands) { return fetchAll(operands); });
    if (llvm::none_of(op->getResults(), isVector))
      return op;
    SmallVector<Type> types;
    for (Value result : op->getResults())
      types.append(getTypes(result));
    Operation *copy = moveToCopy(op, types);
    ValueRange rest = copy->getResults();
    for (Value result : op->getResults()) {
      size_t count = getTypes(result).size();
      if (isVector(result))
        registers[result] = Registers(rest.take_front(count));
      else
        replaced.emplace_back(result, rest.front());
      rest = rest.drop_front(count);
    }
    spent.push_back(op);
    return copy;
  }

  void emitOpaque(Operation *op) {
    for (OpOperand &operand : op->getOpOperands())
      if (auto type = dyn_cast<VectorType>(operand.get().getType()); type && !type.isScalable())
        operand.set(floatBefore(op, op->getLoc())
                        .assemble(fetch(operand),
                                  webs.uses.at(&operand).placement.getLayout().getLanes(), type));
    for (Value result : op->getResults())
      if (isVector(result))
        disassemble(result, afterOp[op].before);
  }

  void emitStore(Operation *op) {
    OpOperand &operand =
        *llvm::find_if(op->getOpOperands(), [](OpOperand &each) { return isVector(each.get()); });
    Registers values = fetch(operand);
    ArrayRef<Value> rest = values;
    RegisterBuilder b = anchorBefore(op);
    for (const Piece &piece : getPart(*webs.uses.at(&operand).demand).pieces) {
      Type type = registerType(piece.lanes, operand.get().getType());
      auto fields = llvm::map_to_vector(rest.take_front(piece.fields),
                                        [&](Value field) { return orPoison(field, type, op); });
      webs.accesses.at(op)->store(b, piece.position, b.interleave(fields));
      rest = rest.drop_front(piece.fields);
    }
  }

  void emitLanewise(Operation *op) {
    RegisterLayout layout = webs.placements.at(op->getResult(0)).getLayout();
    int64_t lanes = layout.getLanes();
    SmallVector<Registers> operands;
    for (OpOperand &operand : op->getOpOperands())
      operands.push_back(isVector(operand.get())
                             ? fetch(operand)
                             : Registers(layout.countRegisters(), operand.get()));
    // A value that fills the register file is computed a register at a time, as it is needed.
    RegisterBuilder b = layout.countRegisters() >= webs.target.vectorRegisters
                            ? floatBefore(op, op->getLoc())
                            : anchorBefore(op);
    for (int64_t number : llvm::seq(layout.countRegisters())) {
      ArrayRef<int64_t> slots = layout.getRegister(number);
      SmallVector<Value> results(op->getNumResults());
      if (*llvm::max_element(slots) >= 0) {
        SmallVector<Value> values;
        for (auto [all, type] : llvm::zip_equal(operands, op->getOperandTypes()))
          values.push_back(orPoison(all[number], registerType(lanes, type), op));
        if (mayTrap(op) && llvm::is_contained(slots, RegisterLayout::padding)) {
          Value one = b.integers(getElementTypeOrSelf(values[0]), 1);
          auto ones = llvm::map_to_vector(
              slots, [&](int64_t element) { return element < 0 ? Lane{one} : Lane(); });
          for (Value &value : values)
            value = b.complete(value, ones, value.getType());
        }
        results = b.cloneOn(op, values);
      }
      for (auto [result, value] : llvm::zip_equal(op->getResults(), results))
        registers[result].push_back(value);
    }
  }

  Webs &webs;
  Router &router;
  const CodegenOptions &options;
  DenseMap<Value, Registers> registers;
  std::vector<std::optional<Planned>> planned;
  std::vector<Registers> completed;
  int clock = 0;
  DenseMap<Operation *, Point> afterOp;
  DenseMap<Block *, Point> inBlock;
  Recorder floating;
  SmallVector<std::pair<Value, Value>> replaced;
  SmallVector<Operation *> spent;
  SmallVector<BlockArgument> spentArguments;
  SmallVector<std::pair<func::FuncOp, SmallVector<DictionaryAttr>>> functions;
};

} // namespace

void emitRegisters(ModuleOp module, const Signatures &signatures, const CodegenOptions &options) {
  Webs webs(module, signatures, options.target);
  Router router(webs);
  assignLayouts(webs, router);
  if (options.onMovement)
    options.onMovement(describeLayouts(module, webs));
  RegisterEmitter(webs, router, options).emit(module);
}

} // namespace pleat::registers
