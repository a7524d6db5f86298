#include "Formula/Cost.h"

#include "llvm/ADT/StringSwitch.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// The cycles for 64 points of the stage's innermost loop.
int64_t cyclesPer64Points(const Stage &stage, const Target &target) {
  int64_t widest = 1;
  for (const Access &access : accessesOf(stage))
    widest = std::max(widest, bytesOf(access.buffer->element));
  // A reduction runs from registers, but a map also waits for memory.
  int cost = stage.reduction.empty() ? costOf(stage.getRoots()) + 4
                                     : (costOf(stage.accumulators.front().update) + 1) / 2;
  return std::max<int64_t>(cost * 64 * widest * 8 / target.vectorBits, 1);
}

} // namespace

int costOf(OperationName op) {
  StringRef dialect = op.getDialectNamespace(), name = op.stripDialect();
  if (dialect == "math")
    return llvm::StringSwitch<int>(name)
        .Cases({"absf", "absi", "fma", "copysign", "clampf", "floor", "ceil", "trunc", "roundeven"},
               1)
        .Cases({"sqrt", "rsqrt"}, 8)
        .Default(kMathCost);
  if (dialect == "complex")
    return 8;
  if (name == "constant" || name == "index" || name == "bitcast")
    return 0;
  return name.contains("div") || name.starts_with("rem") ? 6 : 1;
}

int costOf(ArrayRef<const Node *> roots) {
  int cost = 0;
  for (const Node *node : reachableFrom(roots))
    cost +=
        node->name ? costOf(*node->name) : node->kind == Node::Load || node->kind == Node::Choose;
  return cost;
}

double estimateCycles(const Stage &stage, const Target &target) {
  return static_cast<double>(estimatePoints(stage.parallel)) *
         static_cast<double>(estimatePoints(stage.reduction)) *
         static_cast<double>(cyclesPer64Points(stage, target)) / 64;
}

Index cyclesAtRunTime(Program &program, const Stage &stage, const Target &target) {
  Index work = cyclesPer64Points(stage, target);
  for (Var var : llvm::concat<const Var>(stage.parallel, stage.reduction))
    work = program.multiply(work, var->extent);
  return program.floorDiv(work, 64);
}

} // namespace pleat::schedule
