// The code for the layouts, swizzles and conversions of Layout/ThreadLayout.h.

#ifndef PLEAT_LIB_EMIT_GPU_SHAREDTILE_H
#define PLEAT_LIB_EMIT_GPU_SHAREDTILE_H

#include "Emit/Gpu/Invocation.h"
#include "Emit/Gpu/Launch.h"
#include "Layout/ThreadLayout.h"

namespace pleat::schedule::grid {

using Spot = Place<Index>;

/// As `PlainDigits`.
struct IndexDigits {
  Index operator()(const Index &number, int64_t weight, int64_t extent) const;
  Emitter &emitter;
};

/// What this invocation holds in a register of `layout`, across `lane` if that is given.
Spot spotOf(const Workgroup &group, const ThreadLayout &layout, int64_t reg, Var lane = nullptr);
/// At least zero if it holds anything.
Index takesPart(const Workgroup &group, const ThreadLayout &layout);

/// One or more copies of a tile in shared memory.
struct SharedTile {
  SharedTile(const Workgroup &group, mlir::Type element, const Swizzle &swizzle, int64_t copies = 1)
      : emitter(group.emitter), swizzle(swizzle),
        buffer(group.share(element, copies * swizzle.countElements())) {}
  SharedTile(Emitter &emitter, Buffer *buffer, const Swizzle &swizzle)
      : emitter(emitter), swizzle(swizzle), buffer(buffer) {}

  Index addressOf(const Spot &spot, const Index &copy = 0) const {
    return swizzle.addressOf(spot, IndexDigits{emitter}) + copy * swizzle.countElements();
  }
  const Node *load(const Spot &spot, const Index &copy = 0) const {
    return emitter.program.load(buffer, addressOf(spot, copy));
  }
  Store store(const Spot &spot, const Node *value, const Index &guard,
              const Index &copy = 0) const {
    return {buffer, {addressOf(spot, copy)}, value, {guard}};
  }

  Emitter &emitter;
  Swizzle swizzle;
  Buffer *buffer;
};

/// Its conversions use the same shared memory in turn, so the first must take the most.
class Converter {
public:
  explicit Converter(const Workgroup &group) : group(group) {}

  /// Each of `tiles` has a scalar for each slot. Every invocation must get here.
  llvm::SmallVector<Nodes> convert(const Conversion &conversion, llvm::ArrayRef<Nodes> tiles);

private:
  llvm::SmallVector<Nodes> throughMemory(const Conversion &conversion, llvm::ArrayRef<Nodes> tiles);
  const Node *fetch(const Conversion &conversion, int64_t slot, llvm::ArrayRef<const Node *> tile);

  const Workgroup &group;
  llvm::SmallVector<Buffer *> buffers;
};

} // namespace pleat::schedule::grid

#endif // PLEAT_LIB_EMIT_GPU_SHAREDTILE_H
