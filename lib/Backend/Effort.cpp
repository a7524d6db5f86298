#include "Backend/Effort.h"

#include "llvm/Analysis/CFG.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"

using namespace llvm;

namespace pleat {
namespace {

constexpr unsigned kDeepNest = 16;
constexpr size_t kLongGlue = 1000;

/// These ask, at each block, about all the branches or loops around it.
struct BlockLimit {
  StringLiteral pass;
  size_t blocks;
};
constexpr BlockLimit kBlockLimits[] = {
    {"ConstraintEliminationPass", 256}, {"CorrelatedValuePropagationPass", 256},
    {"JumpThreadingPass", 256},         {"LoopDistributePass", 256},
    {"LoopLoadEliminationPass", 256},   {"GVNPass", 2048},
    {"InstCombinePass", 2048}};

bool isDeepNest(const Loop *loop) {
  unsigned depth = 0;
  for (; !loop->isInnermost() && depth < kDeepNest; ++depth)
    loop = loop->getSubLoops().front();
  return depth == kDeepNest;
}

/// Whether `function` has no loop, and does little but load values and call others with them.
bool isLongGlue(const Function &function) {
  size_t all = 0, computing = 0;
  for (const Instruction &instruction : instructions(function)) {
    if (instruction.getType()->isVectorTy())
      return false;
    ++all;
    computing += isa<BinaryOperator, UnaryOperator, SelectInst, IntrinsicInst>(instruction);
  }
  if (all < kLongGlue || computing > all / 8)
    return false;
  SmallVector<std::pair<const BasicBlock *, const BasicBlock *>> backEdges;
  FindFunctionBackedges(function, backEdges);
  return backEdges.empty();
}

} // namespace

bool isWorthRunning(StringRef pass, const Any &unit) {
  // It only annotates indirect calls, in a time that is quadratic in the arguments of any call.
  if (pass == "CalledValuePropagationPass")
    return false;
  if (const auto *const *loop = any_cast<const Loop *>(&unit))
    return !isDeepNest(*loop);
  const auto *const *function = any_cast<const Function *>(&unit);
  // The scheduler has left these nothing to find in its kernels.
  if (function && (*function)->getName().starts_with("pleat.kernel.") &&
      is_contained({"LoopLoadEliminationPass", "LoopDistributePass", "SLPVectorizerPass"}, pass))
    return false;
  return !function || none_of(kBlockLimits, [&](const BlockLimit &limit) {
    return limit.pass == pass && (*function)->size() >= limit.blocks;
  });
}

void hurryThroughGlue(Module &module) {
  for (Function &function : module) {
    if (!isLongGlue(function))
      continue;
    function.removeFnAttr(Attribute::AlwaysInline);
    function.removeFnAttr(Attribute::MinSize);
    function.removeFnAttr(Attribute::OptimizeForSize);
    function.addFnAttr(Attribute::NoInline);
    function.addFnAttr(Attribute::OptimizeNone);
  }
}

} // namespace pleat
