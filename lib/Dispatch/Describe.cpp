// Spells what is left of a function as the steps of the description; see
// docs/reference/vulkan-format.md.

#include "ABI/Json.h"
#include "Dispatch/Aliases.h"
#include "Dispatch/Buffers.h"
#include "Dispatch/Expressions.h"
#include "Dispatch/Steps.h"
#include "Support/Steps.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
namespace json = llvm::json;

namespace pleat::dispatch {
namespace {

/// The last op of `block` that uses `buffer`, under any cast. Null if none does.
Operation *findLastUse(Value buffer, Block &block) {
  Operation *last = nullptr;
  for (Operation *user : buffer.getUsers()) {
    Operation *op =
        isAlias(user) ? findLastUse(user->getResult(0), block) : block.findAncestorOpInBlock(*user);
    if (op && (!last || last->isBeforeInBlock(op)))
      last = op;
  }
  return last;
}

json::Value times(const json::Value &count, int64_t factor) {
  if (std::optional<int64_t> known = count.getAsInteger())
    return *known * factor;
  return factor == 1 ? count : apply("mul", count, factor);
}

json::Object describeOperand(const Operand &operand, json::Value buffer, json::Array shape) {
  return json::Object{{"type", asUnicode(operand.type)},
                      {"name", asUnicode(operand.name)},
                      {"typeCode", static_cast<int>(operand.element.code)},
                      {"signless", operand.signless},
                      {"element", operand.element.name()},
                      {"elementBytes", operand.element.bytes},
                      {"buffer", std::move(buffer)},
                      {"shape", std::move(shape)}};
}

class Describer {
public:
  Describer(HostFunction &function, Globals &globals, const Device &device)
      : function(function), globals(globals), device(device) {}

  FailureOr<json::Object> run() {
    json::Array arguments;
    if (failed(describeArguments(arguments)))
      return failure();
    json::Array body;
    if (failed(addBlock(function.op.front(), body)))
      return failure();
    json::Array results;
    ValueRange returned = function.op.front().getTerminator()->getOperands();
    for (const Operand &operand : function.signature.results) {
      results.push_back(describeOperand(operand, spell(returned.front()),
                                        spellAll(returned.slice(1, operand.shape.size()))));
      returned = returned.drop_front(1 + operand.shape.size());
    }
    return json::Object{{"name", asUnicode(function.signature.name)},
                        {"place", asUnicode(function.signature.place)},
                        {"arguments", std::move(arguments)},
                        {"results", std::move(results)},
                        {"steps", std::move(body)}};
  }

private:
  LogicalResult describeArguments(json::Array &described) {
    auto *next = function.op.args_begin();
    for (auto [number, operand] : llvm::enumerate(function.signature.arguments)) {
      std::string name = "arg" + std::to_string(number);
      Value buffer = *next++;
      names.try_emplace(buffer, name);
      auto describeAll = [&](ArrayRef<int64_t> numbers, StringRef kind) {
        json::Array all;
        for (auto [dim, known] : llvm::enumerate(numbers))
          all.push_back(
              known != Operand::kDynamic
                  ? json::Value(known)
                  : names.try_emplace(*next++, (name + kind + Twine(dim)).str()).first->second);
        return all;
      };
      json::Object argument = describeOperand(operand, name, describeAll(operand.shape, "_size"));
      if (!operand.strides.empty())
        argument["strides"] = describeAll(operand.strides, "_stride");
      argument["writable"] = operand.isWritten();
      described.push_back(std::move(argument));
      if (operand.hasStaticShape() &&
          failed(checkFits(function.op.getLoc(), llvm::product_of(operand.shape),
                           operand.element.bytes, device)))
        return failure();
    }
    return success();
  }

  json::Value spell(Value value) const { return names.at(isMemRef(value) ? rootOf(value) : value); }

  json::Array spellAll(ValueRange values) const {
    return json::Array(llvm::map_range(values, [&](Value value) { return spell(value); }));
  }

  std::string makeName(Value value) {
    return isMemRef(value) ? "b" + std::to_string(bufferCount++)
                           : "v" + std::to_string(variableCount++);
  }

  json::Value define(Value value) {
    return names.try_emplace(value, makeName(value)).first->second;
  }

  static json::Object assign(bool isBuffer, json::Value name, json::Value source) {
    if (isBuffer)
      return json::Object{
          {"op", "alias"}, {"buffer", std::move(name)}, {"source", std::move(source)}};
    return json::Object{{"op", "set"}, {"variable", std::move(name)}, {"value", std::move(source)}};
  }

  static json::Object release(json::Value buffer) {
    return json::Object{{"op", "release"}, {"buffer", std::move(buffer)}};
  }

  static std::string placeOf(Operation *op) { return asUnicode(describePlace(op->getLoc())); }

  /// Sets the channels that `op` feeds, all at once, and gives their names.
  json::Array feedChannels(Operation *op, json::Array &steps) {
    json::Array targets;
    for (OpOperand &operand : op->getOpOperands())
      if (auto found = channels.find(&operand); found != channels.end())
        targets.push_back(found->second);
    json::Array assignments, releases;
    for (OpOperand &operand : op->getOpOperands()) {
      auto found = channels.find(&operand);
      if (found == channels.end() || found->second == spell(operand.get()))
        continue;
      json::Value source = spell(operand.get());
      bool isBuffer = isMemRef(operand.get());
      if (llvm::is_contained(targets, source)) {
        json::Value saved = makeName(operand.get());
        steps.push_back(assign(isBuffer, saved, std::exchange(source, saved)));
        if (isBuffer)
          releases.push_back(release(saved));
      }
      assignments.push_back(assign(isBuffer, found->second, source));
    }
    for (json::Value &step : llvm::concat<json::Value>(assignments, releases))
      steps.push_back(std::move(step));
    return targets;
  }

  void addReport(json::Array &steps) {
    if (mayHaveFailed)
      steps.push_back(json::Object{{"op", "report"}, {"buffer", spell(function.status)}});
  }

  LogicalResult addBlock(Block &block, json::Array &steps) {
    DenseMap<Operation *, Values> dying;
    auto planRelease = [&](ValueRange values, Operation *definition) {
      for (Value buffer : llvm::make_filter_range(values, isMemRef)) {
        Operation *last = findLastUse(buffer, block);
        if (buffer != function.status && !isa_and_present<func::ReturnOp>(last))
          dying[last ? last : definition].push_back(buffer);
      }
    };
    if (block.getParentOp() != function.op)
      planRelease(block.getArguments(), &block.front());
    for (Operation &op : block) {
      if (isa<memref::AllocOp, arith::SelectOp>(op) || op.getNumRegions() > 0)
        planRelease(op.getResults(), &op);
      json::Array passedOn;
      if (op.hasTrait<OpTrait::IsTerminator>())
        passedOn = feedChannels(&op, steps);
      else if (failed(add(&op, steps)))
        return failure();
      for (Value buffer : dying.lookup(&op))
        if (!llvm::is_contained(passedOn, spell(buffer)))
          steps.push_back(release(spell(buffer)));
    }
    if (block.getParentOp() == function.op && function.status) {
      addReport(steps);
      steps.push_back(release(spell(function.status)));
    }
    return success();
  }

  LogicalResult addControl(Operation *op, json::Array &steps) {
    for (const Channel &channel : channelsOf(op)) {
      json::Value name = makeName(channel.values.front());
      for (Value value : channel.values)
        names.try_emplace(value, name);
      for (OpOperand *source : channel.sources)
        channels.try_emplace(source, name);
    }
    feedChannels(op, steps);
    auto counted = dyn_cast<scf::ForOp>(op);
    if (counted)
      steps.push_back(
          assign(false, define(counted.getInductionVar()), spell(counted.getLowerBound())));
    // A later trip sees what an earlier one has dispatched.
    mayHaveFailed |=
        function.status && llvm::any_of(function.status.getUsers(),
                                        [&](Operation *user) { return op->isAncestor(user); });
    std::array<json::Array, 2> parts;
    for (auto [region, part] : llvm::zip(op->getRegions(), parts))
      if (!region.empty() && failed(addBlock(region.front(), part)))
        return failure();
    if (auto branch = dyn_cast<scf::IfOp>(op)) {
      steps.push_back(json::Object{{"op", "if"},
                                   {"condition", spell(branch.getCondition())},
                                   {"then", std::move(parts[0])},
                                   {"else", std::move(parts[1])}});
      return success();
    }
    json::Value condition = nullptr;
    if (counted) {
      json::Value counter = spell(counted.getInductionVar());
      condition =
          apply(counted.getUnsignedCmp() ? "ult" : "lt", counter, spell(counted.getUpperBound()));
      parts[0].push_back(assign(
          false, counter,
          narrow(apply("add", counter, spell(counted.getStep())), counted.getStep().getType())));
      std::swap(parts[0], parts[1]);
    } else {
      condition = spell(cast<scf::WhileOp>(op).getConditionOp().getCondition());
    }
    steps.push_back(json::Object{{"op", "while"},
                                 {"before", std::move(parts[0])},
                                 {"condition", std::move(condition)},
                                 {"steps", std::move(parts[1])}});
    return success();
  }

  json::Object dispatch(gpu::LaunchFuncOp launch) {
    json::Array buffers, words;
    for (Value operand : launch.getKernelOperands()) {
      (isMemRef(operand) ? buffers : words).push_back(spell(operand));
      mayHaveFailed |= operand == function.status;
    }
    gpu::KernelDim3 grid = launch.getGridSizeOperandValues();
    return json::Object{{"op", "dispatch"},
                        {"kernel", launch.getKernelName().str()},
                        {"workgroups", spellAll({grid.x, grid.y, grid.z})},
                        {"buffers", std::move(buffers)},
                        {"pushConstants", std::move(words)},
                        {"place", placeOf(launch)}};
  }

  json::Value inBytes(Value count, Value buffer) const {
    return times(spell(count), elementBytesOf(buffer));
  }

  json::Object copy(memref::CopyOp op) const {
    auto from = op.getSource().getDefiningOp<memref::ReinterpretCastOp>();
    auto to = op.getTarget().getDefiningOp<memref::ReinterpretCastOp>();
    return json::Object{{"op", "copy"},
                        {"source", spell(from)},
                        {"sourceOffset", inBytes(from.getOffsets().front(), from)},
                        {"buffer", spell(to)},
                        {"offset", inBytes(to.getOffsets().front(), to)},
                        {"bytes", inBytes(from.getSizes().front(), from)},
                        {"place", placeOf(op)}};
  }

  void addRead(memref::LoadOp load, json::Array &steps) {
    Value buffer = load.getMemRef();
    if (!isReadOnly(buffer))
      addReport(steps);
    json::Value name = define(load);
    steps.push_back(json::Object{{"op", "read"},
                                 {"variable", name},
                                 {"buffer", spell(buffer)},
                                 {"offset", inBytes(load.getIndices().front(), buffer)},
                                 {"bytes", elementBytesOf(buffer)},
                                 {"place", placeOf(load)}});
    if (json::Value value = narrow(name, load.getType()); value != name)
      steps.push_back(assign(false, name, std::move(value)));
  }

  LogicalResult addAllocation(memref::AllocOp alloc, json::Array &steps) {
    json::Value count = spell(alloc.getDynamicSizes().front());
    // One in a branch may never be made.
    if (count.getAsInteger() && alloc->getParentOp() == function.op &&
        failed(checkFits(alloc.getLoc(), *count.getAsInteger(), elementBytesOf(alloc), device)))
      return failure();
    steps.push_back(json::Object{{"op", "allocate"},
                                 {"buffer", define(alloc)},
                                 {"count", std::move(count)},
                                 {"elementBytes", elementBytesOf(alloc)},
                                 {"place", placeOf(alloc)}});
    return success();
  }

  LogicalResult add(Operation *op, json::Array &steps) {
    auto push = [&](json::Object step) {
      steps.push_back(std::move(step));
      return success();
    };
    if (isHostArithmetic(op)) {
      json::Array operands = spellAll(op->getOperands());
      json::Value value = express(op, ArrayRef(operands.data(), operands.size()));
      if (operands.empty())
        return success(names.try_emplace(op->getResult(0), std::move(value)).second);
      return push(assign(false, define(op->getResult(0)), std::move(value)));
    }
    return llvm::TypeSwitch<Operation *, LogicalResult>(op)
        .Case<UnrealizedConversionCastOp, memref::ReinterpretCastOp>([](auto) { return success(); })
        .Case<scf::ForOp, scf::WhileOp, scf::IfOp>([&](auto) { return addControl(op, steps); })
        .Case([&](gpu::LaunchFuncOp launch) { return push(dispatch(launch)); })
        .Case([&](memref::CopyOp both) {
          // A kernel may have found that a range is wrong.
          auto isFixed = [](Value range) {
            return llvm::all_of(range.getDefiningOp()->getOperands().drop_front(),
                                [](Value each) { return getConstantIntValue(each).has_value(); });
          };
          if (function.mayHalt && !llvm::all_of(both->getOperands(), isFixed))
            addReport(steps);
          return push(copy(both));
        })
        .Case([&](func::CallOp probe) {
          json::Object step{{"op", probe.getNumOperands() == 0 ? "enter" : "leave"}};
          for (auto [key, value] :
               llvm::zip(std::array{"group", "operations", "bytes"}, probe.getOperands()))
            step[key] = spell(value);
          return push(std::move(step));
        })
        .Case([&](memref::AllocOp alloc) { return addAllocation(alloc, steps); })
        .Case([&](memref::LoadOp load) {
          addRead(load, steps);
          return success();
        })
        .Case([&](memref::StoreOp store) {
          return push(
              json::Object{{"op", "write"},
                           {"buffer", spell(store.getMemRef())},
                           {"offset", inBytes(store.getIndices().front(), store.getMemRef())},
                           {"value", spell(store.getValue())}});
        })
        .Case([&](memref::DimOp size) {
          return push(assign(false, define(size),
                             apply("div", json::Array{"bytes", spell(size.getSource())},
                                   elementBytesOf(size.getSource()))));
        })
        .Case([&](memref::GetGlobalOp global) {
          FailureOr<std::string> name = globals.use(global);
          return success(succeeded(name) && names.try_emplace(global, *name).second);
        })
        .Case([&](arith::SelectOp select) {
          json::Value name = define(select);
          auto choose = [&](Value buffer) {
            return json::Array{assign(true, name, spell(buffer))};
          };
          return push(json::Object{{"op", "if"},
                                   {"condition", spell(select.getCondition())},
                                   {"then", choose(select.getTrueValue())},
                                   {"else", choose(select.getFalseValue())}});
        })
        .Case([&](cf::AssertOp assertion) {
          return push(json::Object{{"op", "check"},
                                   {"condition", spell(assertion.getArg())},
                                   {"message", placeOf(op) + asUnicode(assertion.getMsg())}});
        })
        .Default([](Operation *other) -> LogicalResult {
          return refuse(other) << "run '" << other->getName()
                               << "' around ops that allocate memory or run in parallel";
        });
  }

  HostFunction &function;
  Globals &globals;
  const Device &device;
  /// A name, or for a constant its number.
  DenseMap<Value, json::Value> names;
  DenseMap<OpOperand *, json::Value> channels;
  int bufferCount = 0;
  int variableCount = 0;
  bool mayHaveFailed = false;
};

} // namespace

FailureOr<json::Object> describe(HostFunction &function, Globals &globals, const Device &device) {
  return Describer(function, globals, device).run();
}

} // namespace pleat::dispatch
