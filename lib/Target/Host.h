// What `native` means on a machine.

#ifndef PLEAT_TARGET_HOST_H
#define PLEAT_TARGET_HOST_H

#include "pleat/Target/Target.h"

#include "llvm/ADT/StringMap.h"

namespace pleat {

/// The target with the most capable vectors that a machine with these LLVM features runs.
llvm::Expected<Target> describeHost(llvm::StringRef triple, llvm::StringRef cpu,
                                    const llvm::StringMap<bool> &features);

/// Whether the CPU of `target` has an LLVM feature, such as `+sme-f64f64`.
bool hasFeature(const Target &target, llvm::StringRef feature);

/// If `target` has this machine's vectors, gives it this machine's caches and rates too. The
/// instructions that it may use stay the same.
void tuneForHost(Target &target);

} // namespace pleat

#endif // PLEAT_TARGET_HOST_H
