#include "Algorithms/Invariants.h"

#include "Analysis/Facts.h"
#include "Analysis/Lookups.h"
#include "Analysis/Reordering.h"
#include "Analysis/Strides.h"
#include "Formula/Constants.h"
#include "Formula/Cost.h"
#include "Formula/Loops.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

constexpr int kMinCost = 8;
constexpr int64_t kMinRepeats = 8, kLongRow = 128;
/// A table in memory must serve this many lookups for each of its entries.
constexpr int64_t kMinLookups = 2;

class Tabulator {
public:
  Tabulator(Program &program, const Stage &stage, const Target &target, std::vector<Stage> &tables)
      : program(program), stage(stage), target(target), tables(tables),
        loops(llvm::to_vector(llvm::concat<const Var>(stage.parallel, stage.reduction))) {}

  const Node *costlyFormula(const Node *node) {
    if (!node->dependsOn(loops.back()) || !isRepeated(node, kMinRepeats) ||
        costOf(node) < kMinCost || !isMovable(node))
      return nullptr;
    return tabulate(node, loopsOf(node));
  }

  /// `along` is the loop that the lanes will take.
  const Node *stridedOperand(const Node *node, Var along) {
    auto isStrided = [&](const Access &load) {
      std::optional<int64_t> stride = program.addressOf(load).strideOf(along);
      return stride != 0 && stride != 1;
    };
    // Narrow integers multiply faster than wide ones.
    if (!node->dependsOn(along) || node->is<arith::ExtSIOp, arith::ExtUIOp>() ||
        !isRepeated(node, kMinRepeats) || !isMovable(node) ||
        estimatePoints(node->vars) > target.l2Bytes / 2 / bytesOf(node->type) ||
        llvm::none_of(loadsUnder(node), isStrided))
      return nullptr;
    return tabulate(node, loopsEndingIn(node, along));
  }

  /// A table that is built just before its use makes the lookups wait for all its conversions.
  const Node *lookupTable(const Node *node, const Node *nibble) {
    Var entry = program.makeLoop(kLookupEntries);
    const Node *entries = tabulateNibble(program, node, nibble, entry);
    if (!isRepeated(entries, kMinLookups) || !isMovable(entries))
      return nullptr;
    SmallVector<Var> order = loopsOf(entries);
    order.push_back(entry);
    Node load = *tabulate(entries, order);
    load.indices.back() = 0;
    load.dims = {static_cast<unsigned>(order.size() - 1)};
    load.operands = {program.convert(arith::IndexCastUIOp::getOperationName(), nibble,
                                     IndexType::get(node->type.getContext()))};
    return program.make(std::move(load));
  }

  const Node *stridedConstant(const Node *node, Var along) {
    if (node->kind != Node::Load || !node->dependsOn(along) || !isMovable(node) ||
        !canPrepare(node) || program.addressOf(*node->buffer, node->indices).strideOf(along) == 1 ||
        estimatePoints(node->vars) * bytesOf(node->type) > std::ssize(node->buffer->bytes) ||
        llvm::any_of(node->vars, [](Var var) { return !var->extent.getConstant(); }))
      return nullptr;
    return tabulate(node, loopsEndingIn(node, along));
  }

private:
  SmallVector<Var> loopsEndingIn(const Node *node, Var last) const {
    SmallVector<Var> order = loopsOf(node);
    llvm::erase(order, last);
    order.push_back(last);
    return order;
  }

  SmallVector<Var> loopsOf(const Node *node) const {
    return llvm::filter_to_vector(loops, [&](Var var) { return node->dependsOn(var); });
  }

  bool isRepeated(const Node *node, int64_t times) const {
    return estimatePoints(node->vars) * times <= estimatePoints(loops);
  }

  /// Whether `node` may be computed earlier, and even if the stage has no points.
  bool isMovable(const Node *node) const {
    bool hasPoints = llvm::all_of(
        loops, [&](Var var) { return node->dependsOn(var) || var->extent.getRange().low > 0; });
    return llvm::all_of(reachableFrom(node), [&](const Node *part) {
      return part->kind != Node::Accumulator && !part->canTrap() && part->guards.empty() &&
             (part->kind != Node::Load || (part->operands.empty() && hasPoints));
    });
  }

  const Node *tabulate(const Node *node, ArrayRef<Var> order) {
    Indices place(order.begin(), order.end());
    Buffer *table = program.makeBuffer(node->type, extentsOf(order));
    if (!stage.reduction.empty())
      program.setInnermost(*table, order.size() - 1);
    Stage fill{
        .parallel = SmallVector<Var>(order), .stores = {{table, place, node}}, .ops = stage.ops};
    if (fill = withOwnLoops(program, fill); !tryToPrepare(program, fill))
      tables.push_back(fill);
    return program.load(table, place);
  }

  Program &program;
  const Stage &stage;
  const Target &target;
  std::vector<Stage> &tables;
  SmallVector<Var> loops;
};

Stage tabulateIn(Program &program, const Stage &stage, const CodegenOptions &options,
                 std::vector<Stage> &tables) {
  Tabulator tabulator(program, stage, options.target, tables);
  if (stage.reduction.empty()) {
    auto replace = [&](const Node *node) { return tabulator.costlyFormula(node); };
    return stage.parallel.size() < 2 ? stage : program.rewrite(stage, {.replace = replace});
  }

  // A contraction packs its factors anyway.
  Var along = followSources(program, stage, stage.reduction);
  if (!along || estimate(along->extent) < kLookupEntries ||
      StageFacts(stage, options).isWideProduct())
    return stage;
  // The lookup tables come last, so that they can share the stage's outer loops.
  Stage rest = program.rewrite(
      stage, {.replace = [&](const Node *node) { return tabulator.stridedOperand(node, along); }});
  DenseMap<const Node *, const Node *> nibbles =
      findLookups(rest.getRoots(), along, options.target);
  return program.rewrite(rest, {.replace = [&](const Node *node) {
                           const Node *nibble = nibbles.lookup(node);
                           return nibble ? tabulator.lookupTable(node, nibble) : nullptr;
                         }});
}

/// The loop that the lanes of a reduction would take, if its constants lay along that.
Var findBestLanes(Program &program, const Stage &stage, const CodegenOptions &options) {
  // A contraction packs its factors anyway.
  if (stage.parallel.empty() || stage.reduction.empty() || stage.isEmpty() ||
      stage.isCodedProduct || findContraction(stage, options))
    return nullptr;
  auto updates = llvm::map_to_vector(stage.accumulators, [](auto &each) { return each.update; });
  bool isMatrix = stage.parallel.size() == 1 && stage.reduction.size() == 1 &&
                  llvm::all_of(loadsUnder(updates), [](const Access &load) {
                    return load.load->vars.size() < 2 || canPrepare(load.load);
                  });
  if (!isMatrix)
    return followSources(program, stage, stage.parallel) == stage.parallel.back()
               ? stage.parallel.back()
               : nullptr;
  // Long rows of a constant matrix are read as one stream.
  bool isLong =
      estimate(stage.reduction.back()->extent) >= kLongRow && hasCombiners(stage, options);
  return isLong ? stage.reduction.back() : stage.parallel.back();
}

} // namespace

void tabulateInvariants(Program &program, const CodegenOptions &options) {
  std::vector<Stage> stages;
  for (const Stage &stage : program.stages) {
    Stage rest = stage.isEmpty() || stage.isCodedProduct
                     ? stage
                     : tabulateIn(program, stage, options, stages);
    stages.push_back(std::move(rest));
  }
  program.stages = std::move(stages);
}

void layOutConstants(Program &program, const CodegenOptions &options) {
  for (Stage &stage : std::exchange(program.stages, {})) {
    Tabulator tabulator(program, stage, options.target, program.stages);
    if (Var along = findBestLanes(program, stage, options))
      stage = program.rewrite(stage, {.replace = [&](const Node *node) {
                                const Node *table = tabulator.stridedConstant(node, along);
                                return table || along != stage.reduction.back() ||
                                               node->kind != Node::Load
                                           ? table
                                           : tabulator.stridedOperand(node, along);
                              }});
    program.stages.push_back(std::move(stage));
  }
}

} // namespace pleat::schedule
