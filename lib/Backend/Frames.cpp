#include "Backend/Frames.h"

#include "Backend/Rows.h"
#include "Backend/Steps.h"

#include "llvm/IR/InstIterator.h"

using namespace llvm;

namespace pleat {

Frames::Need Frames::needOf(const Function &function) {
  if (auto [known, isNew] = needs.try_emplace(&function); !isNew)
    return known->second;
  Need need{.asksForMore = function.getName() == kHasStackFunction};
  int64_t frame = 0;
  for (const Instruction &instruction : instructions(function)) {
    if (const auto *slot = dyn_cast<AllocaInst>(&instruction); slot && slot->isStaticAlloca()) {
      TypeSize size = *slot->getAllocationSize(function.getDataLayout());
      frame += size.getKnownMinValue() * (size.isScalable() ? kAssumedVscale : 1);
    }
    for (const Value *operand : instruction.operands())
      if (const auto *callee = dyn_cast<Function>(operand))
        need.include(needOf(*callee));
  }
  need.bytes += frame;
  return needs[&function] = need;
}

void Frames::describeAll(Module &module) {
  Need most;
  if (const Function *question = module.getFunction(kHasStackFunction))
    for (const User *call : question->users())
      most.include(needOf(*cast<Instruction>(call)->getFunction()));
  RowBuilder b(module);
  b.define("__pleat_frame_bytes", b.getInt64(most.bytes));
}

} // namespace pleat
