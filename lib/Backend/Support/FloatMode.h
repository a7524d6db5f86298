// A thread's rounding, traps and treatment of denormals, without its record of exceptions.

#ifndef PLEAT_BACKEND_SUPPORT_FLOATMODE_H
#define PLEAT_BACKEND_SUPPORT_FLOATMODE_H

#include <stdint.h>

typedef uint64_t FloatMode;

#if defined(__x86_64__)

// MXCSR, and above it the control word of the x87.
constexpr FloatMode kStandardMode = 0x037f'0000'1f80;
constexpr uint32_t kExceptionBits = 0x3f;

static inline FloatMode getFloatMode(void) {
  uint16_t x87;
  __asm__ volatile("fnstcw %0" : "=m"(x87));
  return (FloatMode)x87 << 32 | (__builtin_ia32_stmxcsr() & ~kExceptionBits);
}

static inline void setFloatMode(FloatMode mode) {
  uint16_t x87 = mode >> 32;
  // The x87 would raise a recorded exception as soon as it is unmasked.
  if (~x87 & kExceptionBits)
    __asm__ volatile("fnclex");
  __asm__ volatile("fldcw %0" : : "m"(x87));
  __builtin_ia32_ldmxcsr((uint32_t)mode | (__builtin_ia32_stmxcsr() & kExceptionBits));
}

#elif defined(__aarch64__)

constexpr FloatMode kStandardMode = 0;

static inline FloatMode getFloatMode(void) { return __builtin_arm_rsr64("fpcr"); }
static inline void setFloatMode(FloatMode mode) { __builtin_arm_wsr64("fpcr", mode); }

#else

constexpr FloatMode kStandardMode = 0;

static inline FloatMode getFloatMode(void) {
  FloatMode mode;
  __asm__ volatile("frrm %0" : "=r"(mode));
  return mode;
}

static inline void setFloatMode(FloatMode mode) { __asm__ volatile("fsrm %0" : : "r"(mode)); }

#endif

/// Gives the mode that the thread had. Setting a mode is slow, and reading one is not.
static inline FloatMode switchFloatMode(FloatMode mode) {
  FloatMode old = getFloatMode();
  if (old != mode)
    setFloatMode(mode);
  return old;
}

#endif // PLEAT_BACKEND_SUPPORT_FLOATMODE_H
