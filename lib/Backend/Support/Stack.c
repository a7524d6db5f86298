// How much of its stack the thread has left.

#include "Support.h"

/// For spilled registers, the C library and a signal's handler.
constexpr uint64_t kReserveBytes = 32 << 10;
/// With no limit on the stack, an endless recursion would take all memory.
constexpr uint64_t kMostBytes = 1 << 30;

struct StackBounds *__pleat_stack_bounds(void);
/// The most that the frames of any chain of calls take, without going round a recursion.
extern const uint64_t __pleat_frame_bytes;

static void findBounds(struct StackBounds *bounds) {
  pthread_attr_t attributes;
  void *low = NULL;
  size_t bytes = 0;
  if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
    pthread_attr_getstack(&attributes, &low, &bytes);
    pthread_attr_destroy(&attributes);
  }
  // Where the C library cannot tell, the bounds are empty but set.
  bounds->high = bytes ? (uintptr_t)low + bytes : 1;
  bounds->low = bounds->high - min(bytes, kMostBytes);
}

static bool hasRoom(uint64_t frames, uint64_t bytes) {
  struct StackBounds *bounds = __pleat_stack_bounds();
  if (!bounds->high)
    findBounds(bounds);
  uintptr_t top = (uintptr_t)__builtin_frame_address(0);
  // Of a stack that the host made for a coroutine, nothing is known.
  uint64_t left = top > bounds->low && top <= bounds->high ? top - bounds->low : kMostBytes;
  return left >= frames + kReserveBytes && left - frames - kReserveBytes >= bytes;
}

/// Whether `bytes` more would leave room for the calls up to the next such question.
bool __pleat_has_stack(uint64_t bytes) { return hasRoom(__pleat_frame_bytes, bytes); }

/// Is asked before an exported function starts. The host may have changed its limit since the last.
bool __pleat_has_stack_for_call(uint64_t frames) {
  struct StackBounds *bounds = __pleat_stack_bounds();
  struct rlimit limit;
  if (getrlimit(RLIMIT_STACK, &limit) == 0 && limit.current != bounds->limit)
    *bounds = (struct StackBounds){.limit = limit.current};
  return hasRoom(frames, 0);
}
