#ifndef PLEAT_RUNTIME_VULKAN_ADDRESSES_H
#define PLEAT_RUNTIME_VULKAN_ADDRESSES_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <vector>

namespace pleat::vulkan {

/// Rewrites the SPIR-V of one of Pleat's kernels, so that each of `bindings` holds the address of a
/// buffer in place of the buffer. That reaches one which is too large to bind.
std::vector<uint32_t> accessByAddress(llvm::StringRef code, llvm::ArrayRef<uint32_t> bindings);

} // namespace pleat::vulkan

#endif // PLEAT_RUNTIME_VULKAN_ADDRESSES_H
