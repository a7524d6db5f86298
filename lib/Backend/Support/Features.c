// Whether this CPU has the instructions that the program may use.

#include "Support.h"

#include <stdatomic.h>

extern const struct FeatureRow __pleat_features[];

#if defined(__x86_64__)

static uint32_t cpuid(uint32_t leaf, uint32_t subleaf, int word) {
  uint32_t words[4];
  __asm__("cpuid"
          : "=a"(words[0]), "=b"(words[1]), "=c"(words[2]), "=d"(words[3])
          : "a"(leaf), "c"(subleaf));
  return words[word];
}

static uint64_t ask(const struct FeatureRow *row) {
  constexpr uint32_t kExtendedLeaves = 1U << 31, kHasXgetbv = 1U << 27;
  if (row->source == kSavedRegisters) {
    uint32_t saved = 0;
    if (cpuid(1, 0, 2) & kHasXgetbv)
      __asm__ volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
    return saved;
  }
  uint32_t leaf = row->source;
  return leaf <= cpuid(leaf & kExtendedLeaves, 0, 0) ? cpuid(leaf, row->subleaf, row->word) : 0;
}

#else

static uint64_t ask(const struct FeatureRow *row) {
#ifdef __riscv
  if (row->source == kHwprobe) {
    constexpr int64_t kExtensions = 4;
    int64_t keyThenValue[] = {kExtensions, 0};
    return syscall(SYS_riscv_hwprobe, keyThenValue, 1L, 0L, NULL, 0L) == 0 ? keyThenValue[1] : 0;
  }
#endif
  return getauxval(row->source == kHwcap ? AT_HWCAP : AT_HWCAP2);
}

#endif

static const struct FeatureRow *findMissing(void) {
  uint64_t bits = 0;
  const struct FeatureRow *row = __pleat_features;
  for (; row->name; ++row) {
    // In a virtual machine, each question takes microseconds.
    if (row == __pleat_features || row->source != row[-1].source ||
        row->subleaf != row[-1].subleaf || row->word != row[-1].word)
      bits = ask(row);
    if (~bits & row->bits)
      break;
  }
  return row;
}

const char *__pleat_missing_feature(void) {
  static _Atomic(const struct FeatureRow *) known;
  const struct FeatureRow *row = atomic_load_explicit(&known, memory_order_relaxed);
  if (!row)
    atomic_store_explicit(&known, row = findMissing(), memory_order_relaxed);
  return row->name;
}
