// Each thread's list of the buffers that roam. A buffer that an earlier call never freed is left
// alone, as it is older than any running function; its entry goes when its address or its place is
// needed.

#include "Support.h"

struct RoamingList *__pleat_roaming_list(void);

int64_t __pleat_listings(void) { return __pleat_roaming_list()->listings; }

static void unlist(struct RoamingList *list, void *buffer) {
  for (int64_t i = list->count; i-- > 0;)
    if (list->entries[i].buffer == buffer)
      list->entries[i] = list->entries[--list->count];
}

void __pleat_unlist(void *buffer) { unlist(__pleat_roaming_list(), buffer); }

void __pleat_list(void *buffer) {
  struct RoamingList *list = __pleat_roaming_list();
  constexpr int64_t kMost = sizeof list->entries / sizeof *list->entries;
  unlist(list, buffer);
  int64_t place = list->count < kMost ? list->count++ : list->listings % kMost;
  list->entries[place].buffer = buffer;
  list->entries[place].number = list->listings++;
}

/// Frees the buffers that were listed since `__pleat_listings` gave `start`.
void __pleat_free_listed(int64_t start) {
  struct RoamingList *list = __pleat_roaming_list();
  for (int64_t i = list->count; i-- > 0;) {
    if (list->entries[i].number >= start) {
      free(list->entries[i].buffer);
      list->entries[i] = list->entries[--list->count];
    }
  }
}
