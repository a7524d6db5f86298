// Calls the functions of allocating.mlir in each way.

#include "allocating.h"

#include <assert.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kCount = 5000 };

static DLTensor vector(float *data, int64_t *size) {
  return (DLTensor){data, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, size, NULL, 0};
}

static void *first(DLTensor tensor) { return (char *)tensor.data + tensor.byte_offset; }

static void callPositiveAndTwice(void) {
  float x[] = {1, -2, 3};
  int64_t size = 3, sizes[2];
  DLTensor argument = vector(x, &size);
  DLTensor results[3] = {{.shape = &sizes[0]}, {.shape = &sizes[1]}};
  assert(pleat_positive_allocating(&argument, results) == 0);
  assert(sizes[0] == 2 && sizes[1] == 2 && results[2].ndim == 0 && results[2].dtype.bits == 64);
  assert(((float *)first(results[0]))[1] == 3 && ((float *)first(results[1]))[1] == 6);
  assert(*(int64_t *)first(results[2]) == 2);
  for (int i = 0; i < 3; ++i) {
    assert((uintptr_t)first(results[i]) % 64 == 0);
    free(results[i].data);
  }
  assert(pleat_twice_allocating(&argument, results) == 0);
  assert(sizes[0] == 3 && ((float *)first(results[0]))[1] == -4);
  free(results[0].data);
  assert(pleat_twice_allocating(NULL, results) == PLEAT_BAD_OPERAND && !results[0].data);
  assert(pleat_twice_allocating(&argument, NULL) == PLEAT_BAD_OPERAND);
}

static void callDeep(void) {
  static float x[kCount], y[kCount];
  for (int i = 0; i < kCount; ++i)
    x[i] = i % 2 ? 1 : -2;
  uint8_t fine = 1;
  int64_t size = kCount, found = 0;
  DLTensor args[] = {vector(x, &size), {&fine, {kDLCPU, 0}, 0, {6, 8, 1}, NULL, NULL, 0}};
  DLTensor result = vector(y, &found);
  assert(pleat_deep_shapes(args, &result) == 0 && found == kCount / 2);
  assert(result.data == y && x[0] == -2);
  assert(pleat_deep(args, &result) == 0 && y[found - 1] == 10 && x[0] == 2);
  --found;
  assert(pleat_deep(args, &result) == PLEAT_BAD_OPERAND);
  assert(strstr(pleat_deep_error(), "does not have the shape"));
  fine = 0;
  assert(pleat_deep_allocating(args, &result) == PLEAT_ASSERTION_FAILED && !result.data);
}

int main(void) {
  size_t used = 0;
  for (int round = 0; round < 50; ++round) {
    if (round == 20)
      used = mallinfo2().uordblks;
    callPositiveAndTwice();
    callDeep();
  }
  assert(mallinfo2().uordblks <= used + 1024);

  int64_t shape[2];
  DLTensor result = {.shape = shape};
  assert(pleat_growing_shapes(NULL, &result) == PLEAT_SIZES_UNKNOWN);
  for (int calls = 0; calls < 3; ++calls) {
    assert(pleat_growing_allocating(NULL, &result) == 0 && shape[0] == calls && shape[1] == 2);
    free(result.data);
  }
  puts("done");
}
