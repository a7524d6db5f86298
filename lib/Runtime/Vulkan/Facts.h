// The features and limits of a device, by the names that Vulkan gives them.

#ifndef PLEAT_RUNTIME_VULKAN_FACTS_H
#define PLEAT_RUNTIME_VULKAN_FACTS_H

#include "Target/Device.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Error.h"

namespace pleat::vulkan {

/// Applies each `NAME=NUMBER`, or `portable`. A device that is to run the code can only be made
/// to seem less than it is.
llvm::Error applyLimits(Device &device, llvm::ArrayRef<std::string> settings, bool mayRaise);

/// Where widths of floats must have the same control, keeps it only if each of them can have it.
void tieFloatControls(Device &device);

llvm::StringMap<int64_t> listFacts(Device device);

/// One line for each, as `applyLimits` reads it, and then one for each multiply instruction.
void printFacts(const Device &device, llvm::raw_ostream &os);

} // namespace pleat::vulkan

#endif // PLEAT_RUNTIME_VULKAN_FACTS_H
