#include "Emit/Group.h"

#include "Support/Elements.h"
#include "Support/Steps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "llvm/ADT/MapVector.h"

#include <set>

using namespace mlir;

namespace pleat::schedule {
namespace {

/// On the declaration of `kLeaveGroup`: how many groups have a number.
constexpr StringLiteral kGroupCountTag = "pleat.groups";

Index countPoints(Program &program, ArrayRef<Var> vars) {
  Index points = 1;
  for (Var var : vars)
    points = program.multiply(points, var->extent);
  return points;
}

/// The operations of `stages`, by type. As in `pleat bench`, conversions and indices do not count.
/// Each op counts once for each point of the loops that it depends on, wherever it is computed.
llvm::MapVector<Type, Index> countOperations(Program &program, ArrayRef<Stage> stages) {
  llvm::MapVector<Type, Index> counts;
  for (const Stage &stage : stages) {
    SmallVector<const Node *> repeated = reachableFrom(
        llvm::map_to_vector(stage.accumulators, [](auto &each) { return each.update; }));
    DenseSet<const Node *> readsSums;
    for (const Node *node : reachableFrom(stage.getRoots())) {
      if (node->kind == Node::Accumulator ||
          llvm::any_of(node->operands, [&](const Node *each) { return readsSums.contains(each); }))
        readsSums.insert(node);
      if (node->kind != Node::Apply || node->operands.empty() || node->number > 0 ||
          node->name->hasInterface<CastOpInterface>() || node->operands.back()->type.isIndex())
        continue;
      Index points =
          countPoints(program, readsSums.contains(node) ? stage.parallel : ArrayRef(node->vars));
      if (readsSums.contains(node) && llvm::is_contained(repeated, node))
        points = program.multiply(points, countPoints(program, stage.reduction));
      Index &count = counts[node->operands.back()->type];
      count = count + points * (node->name->stripDialect() == "fma" ? 2 : 1);
    }
  }
  return counts;
}

/// Accesses of one stage that differ only by constants, as the taps of a filter do.
struct Taps {
  SmallVector<Var, 4> vars;
  std::set<SmallVector<int64_t>> offsets;
};

Index countReached(Program &program, const Buffer &buffer, ArrayRef<Index> indices,
                   const Taps &taps, ArrayRef<unsigned> gathered) {
  Index box = 1;
  for (auto [dim, index] : llvm::enumerate(indices)) {
    std::set<int64_t> offsets;
    for (ArrayRef<int64_t> tap : taps.offsets)
      offsets.insert(tap[dim]);
    SmallVector<Var> vars;
    index.collectVars(vars);
    Index reach = countPoints(program, vars) * std::ssize(offsets);
    if (llvm::all_of(vars, [&](Var var) { return index.strideOf(var).has_value(); })) {
      Index span = *offsets.rbegin() - *offsets.begin() + 1;
      for (Var var : vars)
        span = span + (var->extent - 1) * std::abs(index.strideOf(var).value_or(0));
      reach = program.min(reach, program.max(span, 0));
    }
    box = program.multiply(box, llvm::is_contained(gathered, dim)
                                    ? buffer.shape[dim]
                                    : program.min(reach, buffer.shape[dim]));
  }
  return program.min(box, countPoints(program, taps.vars) * std::ssize(taps.offsets));
}

/// The bytes that `stages` read or write, but for the temporaries that live only among them.
Index countBytes(Program &program, ArrayRef<Stage> stages) {
  struct Reached {
    Index read, written;
  };
  llvm::MapVector<Buffer *, Reached> buffers;
  for (const Stage &stage : stages) {
    using Pattern = std::tuple<Buffer *, bool, Indices, SmallVector<unsigned, 1>>;
    llvm::MapVector<Pattern, Taps, std::map<Pattern, unsigned>> patterns;
    for (const auto &[buffer, indices, load] : accessesOf(stage)) {
      Taps &taps = patterns[{
          buffer, load != nullptr,
          llvm::map_to_vector<4>(indices, [](const Index &at) { return at - at.getOffset(); }),
          load ? load->dims : SmallVector<unsigned, 1>()}];
      taps.offsets.insert(SmallVector<int64_t>(
          llvm::map_range(indices, [](const Index &at) { return at.getOffset(); })));
      for (const Index &index : indices)
        index.collectVars(taps.vars);
      if (load && !load->dims.empty())
        taps.vars = load->vars;
    }
    llvm::MapVector<Buffer *, Index> reads;
    for (const auto &[pattern, taps] : patterns) {
      const auto &[buffer, isRead, indices, gathered] = pattern;
      Index &count = isRead ? reads[buffer] : buffers[buffer].written;
      count = count + countReached(program, *buffer, indices, taps, gathered);
    }
    // Stages mostly read the same elements, and write different ones.
    for (const auto &[buffer, count] : reads)
      buffers[buffer].read = program.max(buffers[buffer].read, count);
  }
  Index bytes;
  for (const auto &[buffer, reached] : buffers)
    if (buffer->memory || reached.read == 0 || reached.written == 0)
      bytes = bytes + program.min(program.max(reached.read, reached.written),
                                  program.countElements(*buffer)) *
                          bytesOf(buffer->element);
  return bytes;
}

/// Tells `report` the type of most operations, and gives the count of all that are of its kind.
Index findArithmetic(Program &program, ArrayRef<Stage> stages, GroupReport &report) {
  llvm::MapVector<Type, Index> counts = countOperations(program, stages);
  if (counts.empty())
    return {};
  Type type = llvm::max_element(counts, [](auto &left, auto &right) {
                return estimate(left.second) < estimate(right.second);
              })->first;
  Index total;
  for (const auto &[other, count] : counts)
    if (other.isInteger() == type.isInteger())
      total = total + count;
  // Bytes are multiplied faster than the sums that they are widened to.
  for (const Stage &stage : stages)
    for (const Access &load : loadsUnder(stage.getRoots()))
      if (Type element = load.buffer->element; type.isInteger() && element.isInteger() &&
                                               !element.isInteger(1) &&
                                               bytesOf(element) < bytesOf(type))
        type = element;
  report.arithmetic = type;
  for (const Stage &stage : stages)
    for (const Accumulator &sum : stage.accumulators)
      report.sumsIntegerProducts |=
          type.isInteger() && llvm::any_of(sum.update->operands, [](const Node *term) {
            return term->is<arith::MulIOp>();
          });
  return total;
}

func::FuncOp declareProbe(Operation *user, StringRef name, size_t operands) {
  auto module = user->getParentOfType<ModuleOp>();
  if (auto known = module.lookupSymbol<func::FuncOp>(name))
    return known;
  auto b = ImplicitLocOpBuilder::atBlockBegin(user->getLoc(), module.getBody());
  auto probe = func::FuncOp::create(
      b, name, b.getFunctionType(SmallVector<Type>(operands, b.getIndexType()), {}));
  probe.setPrivate();
  return probe;
}

} // namespace

void emitGroup(Emitter &emitter, const GroupReport &report, ArrayRef<Stage> stages,
               function_ref<void()> body) {
  if (!emitter.options.onGroup && !emitter.options.profile)
    return body();
  ImplicitLocOpBuilder &b = emitter.builder;
  GroupReport whole = report;
  Index operations = findArithmetic(emitter.program, stages, whole);
  whole.parent = b.getInsertionBlock()->getParentOp();
  if (emitter.options.onGroup)
    emitter.options.onGroup(whole);
  if (!emitter.options.profile)
    return body();

  func::FuncOp leave = declareProbe(whole.parent, kLeaveGroup, 3);
  auto known = leave->getAttrOfType<IntegerAttr>(kGroupCountTag);
  int64_t number = known ? known.getInt() : 0;
  leave->setAttr(kGroupCountTag, b.getI64IntegerAttr(number + 1));
  Values work{emitter.valueOf(Index(number)), emitter.valueOf(operations),
              emitter.valueOf(countBytes(emitter.program, stages))};
  func::CallOp::create(b, declareProbe(whole.parent, kEnterGroup, 0), ValueRange());
  body();
  func::CallOp::create(b, leave, work);
}

void timeOwnLoops(Region &region, const CodegenOptions &options) {
  auto calls = [](Operation *op, StringRef probe) {
    auto call = dyn_cast<func::CallOp>(op);
    return call && call.getCallee() == probe;
  };
  int depth = 0;
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(region.getOps()))) {
    depth += calls(op, kEnterGroup) - calls(op, kLeaveGroup);
    if (depth > 0)
      continue;
    if (!isa<LoopLikeOpInterface, memref::CopyOp>(op) ||
        llvm::any_of(collect<Operation *>(op),
                     [&](Operation *inner) { return calls(inner, kEnterGroup); })) {
      for (Region &inner : op->getRegions())
        timeOwnLoops(inner, options);
      continue;
    }
    Program program(op->getLoc());
    Emitter emitter(op, program, options);
    StageReport stage{.ops = {op->getLoc()},
                      .instruction = isa<memref::CopyOp>(op) ? "memcpy" : ""};
    emitGroup(emitter, {.stages = {stage}}, {},
              [&] { emitter.builder.setInsertionPointAfter(op); });
  }
}

} // namespace pleat::schedule
