// What upstream's lowering of `memref.copy` calls.

#include "Support.h"

typedef struct {
  int64_t rank;
  struct {
    char *allocated;
    char *aligned;
    int64_t offset;
    int64_t sizesThenStrides[];
  } *descriptor;
} UnrankedMemRef;

static void copyFrom(int64_t dim, int64_t bytes, const UnrankedMemRef *source, const char *from,
                     const UnrankedMemRef *target, char *to) {
  int64_t rank = source->rank;
  if (dim == rank) {
    memmove(to, from, bytes);
    return;
  }
  const int64_t *sizes = source->descriptor->sizesThenStrides;
  for (int64_t i = 0; i < sizes[dim]; ++i)
    copyFrom(dim + 1, bytes, source, from + i * sizes[rank + dim] * bytes, target,
             to + i * target->descriptor->sizesThenStrides[rank + dim] * bytes);
}

void memrefCopy(int64_t bytes, const UnrankedMemRef *source, const UnrankedMemRef *target) {
  copyFrom(0, bytes, source, source->descriptor->aligned + source->descriptor->offset * bytes,
           target, target->descriptor->aligned + target->descriptor->offset * bytes);
}
