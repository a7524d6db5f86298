#include "Analysis/Lifetimes.h"

using namespace mlir;

namespace pleat::schedule {

static SmallVector<Access> accessesWithCondition(const Stage &stage) {
  SmallVector<Access> accesses = accessesOf(stage);
  if (stage.condition.test)
    accesses.append(loadsUnder(stage.condition.test));
  return accesses;
}

Lifetimes::Lifetimes(ArrayRef<Stage> stages, ArrayRef<Buffer *> foreign) {
  for (const Stage &stage : stages)
    for (const Access &access : accessesWithCondition(stage))
      if (!access.buffer->memory && !access.buffer->recipe &&
          !llvm::is_contained(foreign, access.buffer))
        lives.try_emplace(access.buffer, &stage, &stage).first->second.second = &stage;
}

bool Lifetimes::isLocal(Buffer *buffer, ArrayRef<Stage> part) const {
  auto [first, last] = lives.lookup(buffer);
  return first && first >= part.begin() && last < part.end();
}

Temporaries Lifetimes::usedBy(ArrayRef<Stage> part) const {
  SetVector<Buffer *> used;
  for (const Stage &stage : part)
    for (const Access &access : accessesWithCondition(stage))
      if (lives.contains(access.buffer))
        used.insert(access.buffer);
  Temporaries temporaries;
  for (Buffer *buffer : used) {
    if (isLocal(buffer, part))
      temporaries.local.push_back(buffer);
    else if (lives.at(buffer).first >= part.begin())
      temporaries.starting.push_back(buffer);
    else if (lives.at(buffer).second < part.end())
      temporaries.ending.push_back(buffer);
  }
  return temporaries;
}

} // namespace pleat::schedule
