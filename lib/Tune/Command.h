#ifndef PLEAT_LIB_TUNE_COMMAND_H
#define PLEAT_LIB_TUNE_COMMAND_H

#include "Runtime/Commands.h"

namespace pleat {

/// `pleat tune`, under `supervise`. The request's one output is the file of plans. `trials` names a
/// log to add to, or is empty.
llvm::Error tuneCommand(const Request &request, double budgetSeconds, llvm::StringRef trials);

} // namespace pleat

#endif // PLEAT_LIB_TUNE_COMMAND_H
