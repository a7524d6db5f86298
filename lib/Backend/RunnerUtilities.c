// MLIR's runner utilities, for where they are not installed: in the wheel, and for other targets,
// where the cross compiler builds this into each program that calls one. They print exactly what
// MLIR's do.

#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>

#ifndef PLEAT_EXPORTS_UTILITIES
#pragma GCC visibility push(hidden)
#endif

// Elements.

typedef struct {
  int64_t bytes;
  void (*print)(FILE *, const void *);
  /// Null if equal elements have equal bytes.
  bool (*matches)(const void *actual, const void *expected);
} Element;

#define SCALAR(name, type, format, matches)                                                        \
  static void show##name(FILE *out, const void *at) { fprintf(out, format, *(const type *)at); }   \
  static const Element k##name = {sizeof(type), show##name, matches};

#define REAL(name, complexName, type, tolerance)                                                   \
  static bool matches##name(const void *actual, const void *expected) {                            \
    type a = *(const type *)actual;                                                                \
    type b = *(const type *)expected;                                                              \
    return isfinite(a) && isfinite(b) && fabs(a - b) <= (type)(tolerance) * (type)fabs(b);         \
  }                                                                                                \
  SCALAR(name, type, "%g", matches##name)                                                          \
  static void show##complexName(FILE *out, const void *at) {                                       \
    fprintf(out, "(%g,%g)", ((const type *)at)[0], ((const type *)at)[1]);                         \
  }                                                                                                \
  static bool matches##complexName(const void *actual, const void *expected) {                     \
    return *(const type _Complex *)actual == *(const type _Complex *)expected;                     \
  }                                                                                                \
  static const Element k##complexName = {2 * sizeof(type), show##complexName, matches##complexName};

SCALAR(I8, int8_t, "%c", NULL)
SCALAR(I16, int16_t, "%d", NULL)
SCALAR(I32, int32_t, "%d", NULL)
SCALAR(I64, int64_t, "%" PRId64, NULL)
SCALAR(Ind, uint64_t, "%" PRIu64, NULL)
REAL(F32, C32, float, 1e-6)
REAL(F64, C64, double, 1e-12)

static void showBF16(FILE *out, const void *at) {
  uint32_t bits = (uint32_t)*(const uint16_t *)at << 16;
  float number;
  memcpy(&number, &bits, sizeof number);
  showF32(out, &number);
}

/// Not every cross compiler has `_Float16`.
static void showF16(FILE *out, const void *at) {
  int bits = *(const uint16_t *)at;
  int exponent = bits >> 10 & 31;
  int fraction = bits & 1023;
  double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                : exponent     ? ldexp(1024 + fraction, exponent - 25)
                               : ldexp(fraction, -24);
  fprintf(out, "%g", copysign(size, bits >> 15 ? -1 : 1));
}

static void showVector4x4(FILE *out, const void *at) {
  static const char *const kBefore[] = {"(", ",   ", ",   ", ",  "};
  const float (*rows)[4] = at;
  for (int row = 0; row < 4; ++row)
    fprintf(out, "%s(%g, %g, %g, %g)", kBefore[row], rows[row][0], rows[row][1], rows[row][2],
            rows[row][3]);
  fputc(')', out);
}

static const Element kBF16 = {2, showBF16, NULL};
static const Element kF16 = {2, showF16, NULL};
static const Element kVector4x4 = {64, showVector4x4, NULL};

// Memrefs.

typedef struct {
  char *allocated;
  char *aligned;
  int64_t offset;
  int64_t sizesThenStrides[];
} Descriptor;

typedef struct {
  int64_t rank;
  const Descriptor *descriptor;
} MemRef;

static void showList(FILE *out, const char *name, const int64_t *numbers, int64_t count) {
  fprintf(out, " %s = [", name);
  for (int64_t i = 0; i < count; ++i)
    fprintf(out, i ? ", %" PRId64 : "%" PRId64, numbers[i]);
  fputc(']', out);
}

static void showShape(FILE *out, MemRef memref) {
  const Descriptor *fields = memref.descriptor;
  fprintf(out, "base@ = %#" PRIxPTR " rank = %" PRId64 " offset = %" PRId64,
          (uintptr_t)fields->aligned, memref.rank, fields->offset);
  showList(out, "sizes", fields->sizesThenStrides, memref.rank);
  showList(out, "strides", fields->sizesThenStrides + memref.rank, memref.rank);
}

static void showData(const Element *element, MemRef memref, int64_t dim, int64_t offset) {
  if (dim == memref.rank) {
    element->print(stdout, memref.descriptor->aligned + offset * element->bytes);
    return;
  }
  const int64_t *sizes = memref.descriptor->sizesThenStrides;
  putchar('[');
  for (int64_t i = 0; i < sizes[dim]; ++i) {
    if (i > 0)
      printf(", %s%*s", dim + 1 < memref.rank ? "\n" : "", (int)dim + 1, "");
    showData(element, memref, dim + 1, offset + i * sizes[memref.rank + dim]);
  }
  putchar(']');
}

static void printMemRef(const char *kind, const Element *element, MemRef memref) {
  printf("%s ", kind);
  showShape(stdout, memref);
  if (element) {
    printf(" data = \n%s", memref.rank ? "" : "[");
    showData(element, memref, 0, memref.descriptor->offset);
  }
  printf("%s\n", element && !memref.rank ? "]" : "");
  fflush(stdout);
}

enum { kMostReports = 10 };

static void compare(const Element *element, MemRef actual, MemRef expected, int64_t dim,
                    int64_t offset, int64_t *errors) {
  const int64_t *sizes = actual.descriptor->sizesThenStrides;
  if (dim < actual.rank) {
    for (int64_t i = 0; i < sizes[dim]; ++i)
      compare(element, actual, expected, dim + 1, offset + i * sizes[actual.rank + dim], errors);
    return;
  }
  const char *a = actual.descriptor->aligned + offset * element->bytes;
  const char *b = expected.descriptor->aligned + offset * element->bytes;
  bool matches = element->matches ? element->matches(a, b) : memcmp(a, b, element->bytes) == 0;
  if (matches || ++*errors > kMostReports)
    return;
  element->print(stderr, a);
  fputs(" != ", stderr);
  element->print(stderr, b);
  fprintf(stderr, " offset = %" PRId64 "\n", offset);
}

/// The count of elements that differ, or -1 if the layouts do.
static int64_t verify(const Element *element, MemRef actual, MemRef expected) {
  if (actual.rank > 0 &&
      (actual.rank != expected.rank || actual.descriptor->offset != expected.descriptor->offset ||
       memcmp(actual.descriptor->sizesThenStrides, expected.descriptor->sizesThenStrides,
              2 * actual.rank * sizeof(int64_t)) != 0)) {
    showShape(stderr, actual);
    showShape(stderr, expected);
    return -1;
  }
  int64_t errors = 0;
  compare(element, actual, expected, 0, actual.descriptor->offset, &errors);
  return errors;
}

#define UNRANKED(name)                                                                             \
  void printMemref##name(MemRef memref) { printMemRef("Unranked Memref", &k##name, memref); }      \
  void _mlir_ciface_printMemref##name(const MemRef *memref) { printMemref##name(*memref); }        \
  void _mlir_ciface_printMemrefShape##name(const MemRef *memref) {                                 \
    printMemRef("Unranked Memref", NULL, *memref);                                                 \
  }                                                                                                \
  int64_t verifyMemRef##name(int64_t rank, const Descriptor *actual, const Descriptor *expected) { \
    return verify(&k##name, (MemRef){rank, actual}, (MemRef){rank, expected});                     \
  }                                                                                                \
  int64_t _mlir_ciface_verifyMemRef##name(const MemRef *actual, const MemRef *expected) {          \
    return verify(&k##name, *actual, *expected);                                                   \
  }

#define RANKED(symbol, rank, name)                                                                 \
  void _mlir_ciface_printMemref##symbol(const Descriptor *descriptor) {                            \
    printMemRef("Memref", &k##name, (MemRef){rank, descriptor});                                   \
  }

#define ALL(name) UNRANKED(name) RANKED(1d##name, 1, name)

ALL(I8)
ALL(I16)
ALL(I32)
ALL(I64)
ALL(Ind)
ALL(BF16)
ALL(F16)
ALL(F32)
ALL(F64)
ALL(C32)
ALL(C64)
RANKED(0dF32, 0, F32)
RANKED(2dF32, 2, F32)
RANKED(3dF32, 3, F32)
RANKED(4dF32, 4, F32)
RANKED(Vector4x4xf32, 2, Vector4x4)

// Time and memory.

int64_t _mlir_ciface_nanoTime(void) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

double rtclock(void) { return 1e-9 * (double)_mlir_ciface_nanoTime(); }
void printFlops(double flops) { fprintf(stderr, "%f GFLOPS\n", 1e-9 * flops); }

void *mlirAlloc(uint64_t bytes) { return malloc(bytes); }
void *mlirAlignedAlloc(uint64_t alignment, uint64_t bytes) {
  return aligned_alloc(alignment, bytes);
}
void mlirFree(void *memory) { free(memory); }
void mlirAlignedFree(void *memory) { free(memory); }

// The lengths of Arm's vectors.

static void setLength(const char *caller, int request, uint32_t bits) {
  int length = bits % 128 == 0 ? prctl(request, (unsigned long)bits / 8, 0UL, 0UL, 0UL) : -1;
  if (length >= 0 && (length & PR_SVE_VL_LEN_MASK) * 8U == bits)
    return;
  fflush(stdout);
  fprintf(stderr, "error: %s: this machine has no vectors of %" PRIu32 " bits\n", caller, bits);
  exit(1);
}

void setArmVLBits(uint32_t bits) { setLength(__func__, PR_SVE_SET_VL, bits); }
void setArmSVLBits(uint32_t bits) { setLength(__func__, PR_SME_SET_VL, bits); }
