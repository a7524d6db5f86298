// Under --keep-memory, these stand in for `malloc` and `free`. Each block is one of `malloc`'s, so
// `free` may still be given it. Blocks are shelved by size, with four sizes to each power of two.

#include "Support.h"

#include <stdatomic.h>

/// The smallest sizes still lie further apart than `malloc` rounds up.
constexpr int kLeastBits = 8, kMostBits = 26, kSteps = 4, kSlots = 16;
constexpr int kShelves = (kMostBits - kLeastBits) * kSteps;

static void *_Atomic shelves[kShelves][kSlots];

static size_t bytesOn(int shelf) {
  return (size_t)(kSteps + shelf % kSteps) << (kLeastBits - 2 + shelf / kSteps);
}

/// The last whose size is at most `bytes`, or -1.
static int findShelf(size_t bytes) {
  if (bytes < bytesOn(0))
    return -1;
  int bits = 63 - __builtin_clzl(bytes);
  return (bits - kLeastBits) * kSteps + (int)(bytes >> (bits - 2)) - kSteps;
}

void *__pleat_take(size_t bytes) {
  int shelf = findShelf(bytes - (bytes > 0)) + 1;
  if (shelf >= kShelves)
    return malloc(bytes);
  for (int slot = 0; slot < kSlots; ++slot) {
    void *block = shelves[shelf][slot] ? atomic_exchange(&shelves[shelf][slot], NULL) : NULL;
    if (block)
      return block;
  }
  return malloc(bytesOn(shelf));
}

void __pleat_give(void *block) {
  int shelf = findShelf(malloc_usable_size(block));
  for (int slot = 0; shelf >= 0 && shelf < kShelves && slot < kSlots; ++slot) {
    void *none = NULL;
    if (!shelves[shelf][slot] &&
        atomic_compare_exchange_strong(&shelves[shelf][slot], &none, block))
      return;
  }
  free(block);
}

__attribute__((destructor)) void __pleat_free_spares(void) {
  for (int shelf = 0; shelf < kShelves; ++shelf)
    for (int slot = 0; slot < kSlots; ++slot)
      free(atomic_exchange(&shelves[shelf][slot], NULL));
}
