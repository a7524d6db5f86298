// What upstream's lowering of `vector.print` calls.

#include "Support.h"

void printI64(int64_t number) { printf("%ld", number); }
void printU64(uint64_t number) { printf("%lu", number); }
void printF64(double number) { printf("%g", number); }
void printF32(float number) { printF64(number); }
void printBF16(uint16_t bits) { printF32((Float){.bits = (uint32_t)bits << 16}.value); }

/// Not every support library of GCC's can widen a `_Float16`.
void printF16(uint16_t bits) {
  Float wide = {.bits = (uint32_t)(bits & 0x8000) << 16 | (bits & 0x7fff) << 13};
  if ((bits & 0x7c00) == 0x7c00)
    wide.bits |= 0x7f800000;
  else
    wide.value *= 0x1p112F;
  printF32(wide.value);
}

void printString(const char *text) { printf("%s", text); }
void printOpen(void) { printString("( "); }
void printClose(void) { printString(" )"); }
void printComma(void) { printString(", "); }
void printNewline(void) { printString("\n"); }
