#include "Analysis/Lifetimes.h"

using namespace mlir;

namespace pleat::schedule {

Lifetimes::Lifetimes(ArrayRef<Stage> stages, ArrayRef<Buffer *> foreign) {
  for (const Stage &stage : stages)
    for (const Access &access : accessesOf(stage))
      if (!access.buffer->memory && !llvm::is_contained(foreign, access.buffer))
        lives.try_emplace(access.buffer, &stage, &stage).first->second.second = &stage;
}

bool Lifetimes::isLocal(Buffer *buffer, ArrayRef<Stage> part) const {
  auto [first, last] = lives.lookup(buffer);
  return first && first >= part.begin() && last < part.end();
}

Temporaries Lifetimes::usedBy(ArrayRef<Stage> part) const {
  SetVector<Buffer *> used;
  for (const Stage &stage : part)
    for (const Access &access : accessesOf(stage))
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
