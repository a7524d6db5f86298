// What LLVM calls to round to bf16, and GCC's support library lacks before version 13.

#include "Support.h"

__bf16 __truncsfbf2(float number) {
  uint32_t bits = (Float){.value = number}.bits;
  uint16_t rounded =
      number != number ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  __bf16 result;
  __builtin_memcpy(&result, &rounded, sizeof result);
  return result;
}

/// Goes through a float that is rounded to odd, so that rounding twice does no harm.
__bf16 __truncdfbf2(double number) {
  Float narrow = {.value = (float)number};
  if (number == number && narrow.value != number)
    narrow.bits = (narrow.bits - (__builtin_fabs(narrow.value) > __builtin_fabs(number))) | 1;
  return __truncsfbf2(narrow.value);
}
