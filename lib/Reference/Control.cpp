// `func`, `cf` and `scf`. Parallel loops run in order.

#include "Reference/Machine.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"

using namespace mlir;

namespace pleat::reference {
namespace {

void runFor(Machine &m, scf::ForOp op) {
  // Two more bits hold any sum of the counter and the step, of either sign.
  const Format &format = m.format(op.getStep().getType());
  auto widen = [&](Value value) {
    APInt number = m.integer(value);
    return op.getUnsignedCmp() ? number.zext(format.width + 2) : number.sext(format.width + 2);
  };
  APInt counter = widen(op.getLowerBound()), end = widen(op.getUpperBound());
  APInt stride = widen(op.getStep());
  if (!stride.isStrictlyPositive())
    undefined("has a step that is not positive");
  Datums carried = m.take(op.getInitArgs());
  for (; counter.slt(end); counter += stride) {
    carried.insert(carried.begin(), format.fromBits(counter.trunc(format.width)));
    carried = m.run(op.getRegion(), std::move(carried));
  }
  m.define(op.getResults(), std::move(carried));
}

void runWhile(Machine &m, scf::WhileOp op) {
  Datums carried = m.take(op.getInits());
  while (true) {
    carried = m.run(op.getBefore(), std::move(carried));
    bool goesOn = m.truth(carried.front().cell);
    carried.erase(carried.begin());
    if (!goesOn)
      return m.define(op.getResults(), std::move(carried));
    carried = m.run(op.getAfter(), std::move(carried));
  }
}

void runParallel(Machine &m, scf::ParallelOp op) {
  Datums totals = m.take(op.getInitVals());
  MutableArrayRef<Region> combiners = op.getBody()->getTerminator()->getRegions();
  forEachIteration(m.indices(op.getLowerBound()), m.indices(op.getUpperBound()),
                   m.indices(op.getStep()), [&](Datums variables) {
                     Datums parts;
                     m.inStackScope([&] { parts = m.run(op.getRegion(), std::move(variables)); });
                     for (auto [total, part, combiner] : llvm::zip_equal(totals, parts, combiners))
                       total = m.run(combiner, {total, part}).front();
                   });
  m.define(op.getResults(), std::move(totals));
}

/// Each iteration sees the shared tensors as they were before the loop.
void runForall(Machine &m, scf::ForallOp op) {
  Datums before = m.take(op.getOutputs());
  Datums after;
  for (const Datum &shared : before) {
    m.observe(shared.cell);
    after.push_back(m.copyOf(shared.view));
  }
  const Plan &body = m.plan(*op.getBody());
  const Plan &writes = m.plan(op.getTerminator().getRegion().front());
  const Step *loop = m.step;
  auto iterate = [&](Datums arguments) {
    arguments.append(before);
    m.define(op.getBody()->getArguments(), std::move(arguments));
    m.inStackScope([&] { m.run(body); });
    for (const Step &write : ArrayRef(writes.steps).drop_back()) {
      m.step = &write;
      if (write.rule == refreshTensors) {
        refreshTensors(m, write.op);
        continue;
      }
      auto insert = dyn_cast<tensor::ParallelInsertSliceOp>(write.op);
      if (!insert)
        refuse("has no semantics in the interpreter");
      size_t number = cast<BlockArgument>(insert.getDest()).getArgNumber() - op.getRank();
      insertSlice(m, insert, after[number].view);
    }
    m.step = loop;
  };
  forEachIteration(m.indices(op.getStaticLowerBound(), op.getDynamicLowerBound()),
                   m.indices(op.getStaticUpperBound(), op.getDynamicUpperBound()),
                   m.indices(op.getStaticStep(), op.getDynamicStep()), iterate);
  m.define(op.getResults(), std::move(after));
}

void runOnce(Machine &m, Region &region) {
  if (!region.empty())
    m.define(region.getParentOp()->getResults(), m.run(region, {}));
}

void runByOwner(Machine &, Operation *) { refuse("stands where it has no meaning"); }

} // namespace

void forEachIteration(Sizes lower, Sizes upper, Sizes steps, function_ref<void(Datums)> visit) {
  Point trips;
  for (auto [from, to, step] : llvm::zip_equal(lower, upper, steps)) {
    if (step <= 0)
      undefined("has a step that is not positive");
    uint64_t distance = static_cast<uint64_t>(to) - static_cast<uint64_t>(from);
    trips.push_back(to > from ? static_cast<int64_t>((distance - 1) / step + 1) : 0);
  }
  forEachPoint(trips, [&](Sizes trip) {
    Datums variables;
    for (auto [from, count, step] : llvm::zip_equal(lower, trip, steps))
      variables.push_back(Cell::of(from + count * step));
    visit(std::move(variables));
  });
}

Block *chooseSuccessor(Machine &m, Operation *op, Datums &arguments) {
  auto jump = [&](Block *block, ValueRange operands) {
    arguments = m.take(operands);
    return block;
  };
  if (isa<ub::UnreachableOp>(op))
    undefined("is reached");
  if (op->getNumSuccessors() == 0) {
    if (m.step->rule != runByOwner)
      m.step->rule(m, op);
    return nullptr;
  }
  if (auto branch = dyn_cast<cf::BranchOp>(op))
    return jump(branch.getDest(), branch.getDestOperands());
  if (auto branch = dyn_cast<cf::CondBranchOp>(op))
    return m.truth(m.at(branch.getCondition()).cell)
               ? jump(branch.getTrueDest(), branch.getTrueDestOperands())
               : jump(branch.getFalseDest(), branch.getFalseDestOperands());
  auto choice = dyn_cast<cf::SwitchOp>(op);
  if (!choice)
    refuse("has no semantics in the interpreter");
  APInt flag = m.integer(choice.getFlag());
  if (std::optional<DenseIntElementsAttr> cases = choice.getCaseValues())
    for (auto [number, value] : llvm::enumerate(cases->getValues<APInt>()))
      if (value == flag)
        return jump(choice.getCaseDestinations()[number], choice.getCaseOperands(number));
  return jump(choice.getDefaultDestination(), choice.getDefaultOperands());
}

void addControlRules(Rules &rules) {
  // Their blocks' owners carry these out.
  for (StringRef name : {"affine.yield",
                         "cf.br",
                         "cf.cond_br",
                         "cf.switch",
                         "func.func",
                         "func.return",
                         "kernel.yield",
                         "linalg.yield",
                         "memref.alloca_scope.return",
                         "memref.atomic_yield",
                         "memref.global",
                         "scf.condition",
                         "scf.forall.in_parallel",
                         "scf.reduce",
                         "scf.reduce.return",
                         "scf.yield",
                         "tensor.parallel_insert_slice",
                         "tensor.yield",
                         "ub.unreachable",
                         "vector.yield"})
    rules.ops[name] = runByOwner;

  rules.add<func::CallOp>([](Machine &m, func::CallOp op) {
    Operation *callee = m.lookUp(op, op.getCalleeAttr().getAttr());
    m.define(op.getResults(), m.call(callee, m.take(op.getOperands())));
  });
  rules.add<func::ConstantOp>([](Machine &m, func::ConstantOp op) {
    Operation *function = m.lookUp(op, op.getValueAttr().getAttr());
    m.define(op, Cell{.bits = std::bit_cast<uintptr_t>(function)});
  });
  rules.add<func::CallIndirectOp>([](Machine &m, func::CallIndirectOp op) {
    Cell callee = m.at(op.getCallee()).cell;
    m.observe(callee);
    m.define(op.getResults(),
             m.call(std::bit_cast<Operation *>(callee.bits), m.take(op.getCalleeOperands())));
  });
  rules.add<cf::AssertOp>([](Machine &m, cf::AssertOp op) {
    if (!m.truth(m.at(op.getArg()).cell))
      stop(Fault::Kind::Assertion, "fails: " + op.getMsg());
  });

  rules.add<scf::ForOp>([](Machine &m, auto op) { runFor(m, op); });
  rules.add<scf::WhileOp>([](Machine &m, auto op) { runWhile(m, op); });
  rules.add<scf::ParallelOp>([](Machine &m, auto op) { runParallel(m, op); });
  rules.add<scf::ForallOp>([](Machine &m, auto op) { runForall(m, op); });
  rules.add<scf::ExecuteRegionOp>([](Machine &m, auto op) { runOnce(m, op.getRegion()); });
  rules.add<scf::IfOp>([](Machine &m, scf::IfOp op) {
    runOnce(m, m.truth(m.at(op.getCondition()).cell) ? op.getThenRegion() : op.getElseRegion());
  });
  rules.add<scf::IndexSwitchOp>([](Machine &m, scf::IndexSwitchOp op) {
    size_t number = llvm::find(op.getCases(), m.index(op.getArg())) - op.getCases().begin();
    runOnce(m, number < op.getCases().size() ? op.getCaseRegions()[number] : op.getDefaultRegion());
  });
}

} // namespace pleat::reference
