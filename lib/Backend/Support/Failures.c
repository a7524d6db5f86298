// What a function does on its way out after a failure.

#include "Support.h"

/// For callers that take no status.
void __pleat_abort(Failure failure) {
  fflush(NULL);
  dprintf(2, "%s\n", failure + 1);
  abort();
}

void __pleat_free_all(void **blocks, int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    free(blocks[i]);
}
