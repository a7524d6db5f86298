// What is found out once about each stage, before any is planned.

#ifndef PLEAT_LIB_ANALYSIS_FACTS_H
#define PLEAT_LIB_ANALYSIS_FACTS_H

#include "Analysis/Contraction.h"

namespace pleat::schedule {

struct StageFacts {
  StageFacts(const Stage &stage, const CodegenOptions &options)
      : stage(stage), accesses(accessesOf(stage)), contraction(findContraction(stage, options)) {}

  bool isWideProduct() const { return contraction && contraction->isWide; }

  const Stage &stage;
  llvm::SmallVector<Access> accesses;
  std::optional<Contraction> contraction;
};

} // namespace pleat::schedule

#endif // PLEAT_LIB_ANALYSIS_FACTS_H
