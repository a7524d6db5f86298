// Calls the functions of caller.mlir through their generated header.

#include "caller.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition)                                                                          \
  do {                                                                                             \
    if (!(condition)) {                                                                            \
      fprintf(stderr, "line %d: %s\n", __LINE__, #condition);                                      \
      exit(1);                                                                                     \
    }                                                                                              \
  } while (0)

static const DLDataType kFloat = {kDLFloat, 32, 1};
static const DLDataType kLong = {kDLInt, 64, 1};

static DLTensor tensor(void *data, DLDataType type, int rank, int64_t *shape) {
  return (DLTensor){
      .data = data, .device = {kDLCPU, 0}, .ndim = rank, .dtype = type, .shape = shape};
}

static void *multiply(void *unused) {
  enum { kM = 67, kK = 300, kN = 131 };
  // One element in, so that nothing is aligned to a vector.
  float *a = (float *)malloc(4 * (kM * kK + kK * kN + 2 * kM * kN + 1)) + 1;
  float *b = a + kM * kK, *c = b + kK * kN, *r = c + kM * kN;
  for (int i = 0; a + i < r; ++i)
    a[i] = i % 7 - 3;
  int64_t aShape[] = {kM, kK}, bShape[] = {kK, kN}, cShape[] = {kM, kN}, rShape[2];
  DLTensor args[] = {tensor(a, kFloat, 2, aShape), tensor(b, kFloat, 2, bShape),
                     tensor(c, kFloat, 2, cShape)};
  DLTensor result = {.data = r, .device = {kDLCPU, 0}, .shape = rShape};
  EXPECT(pleat_matmul_shapes(args, &result) == 0);
  EXPECT(result.ndim == 2 && rShape[0] == kM && rShape[1] == kN && result.dtype.code == kDLFloat);
  EXPECT(pleat_matmul(args, &result) == 0);
  for (int i = 0; a + i < r; ++i)
    EXPECT(a[i] == i % 7 - 3);
  for (int i = 0; i < kM * kN; ++i) {
    float sum = c[i];
    for (int k = 0; k < kK; ++k)
      sum += a[i / kN * kK + k] * b[k * kN + i % kN];
    EXPECT(r[i] == sum);
  }

  --rShape[0];
  EXPECT(pleat_matmul(args, &result) == PLEAT_BAD_OPERAND);
  ++rShape[0];
  --bShape[0];
  EXPECT(pleat_matmul(args, &result) == PLEAT_ASSERTION_FAILED);
  EXPECT(strstr(pleat_matmul_error(), "caller.mlir:"));
  free(a - 1);
  return unused;
}

static void expectRefusal(DLTensor argument, DLTensor result, const char *message) {
  EXPECT(pleat_twice(&argument, &result) == PLEAT_BAD_OPERAND);
  EXPECT(strstr(pleat_twice_error(), message));
}

static void checksOperands(void) {
  int32_t in[8] = {0, 1, 2, 3, 4}, out[4];
  int64_t four = 4, five = 5, two = 2;
  DLTensor good = tensor(in, (DLDataType){kDLUInt, 32, 1}, 1, &four);
  DLTensor result = tensor(out, (DLDataType){kDLInt, 32, 1}, 1, &four);
  good.byte_offset = sizeof in[0];
  EXPECT(pleat_twice(&good, &result) == 0 && out[0] == 2 && out[3] == 8);

  expectRefusal(tensor(in, kFloat, 1, &four), result, "(tensor<4xi32>) was given float32");
  expectRefusal(tensor(in, good.dtype, 1, &five), result, "of shape [5]");
  expectRefusal(tensor(in, good.dtype, 0, NULL), result, "of shape []");
  expectRefusal(tensor(NULL, good.dtype, 1, &four), result, "has no data");
  expectRefusal(result, result, "overlaps argument 0");
  good.strides = &two;
  expectRefusal(good, result, "is not contiguous");
  EXPECT(pleat_twice(NULL, &result) == PLEAT_BAD_OPERAND);

#ifdef WITH_BARE_SYMBOLS
  twice(in, out);
  EXPECT(out[0] == 0 && out[3] == 6);
#endif
}

static void updatesStridedMemrefs(void) {
  float data[6] = {0}, value = 9;
  int64_t three = 3, stride = -2;
  DLTensor args[] = {tensor(&value, kFloat, 0, NULL), tensor(data + 5, kFloat, 1, &three)};
  args[1].strides = &stride;
  EXPECT(pleat_fill(args, NULL) == 0);
  EXPECT(memcmp(data, (float[]){0, 9, 0, 9, 0, 9}, sizeof data) == 0);
}

static void reportsFailures(void) {
  int64_t count = 1000, last = 0;
  DLTensor argument = tensor(&count, kLong, 0, NULL), result = tensor(&last, kLong, 0, NULL);
  EXPECT(pleat_count(&argument, &result) == 0 && last == 999);
  count = 100001;
  EXPECT(pleat_count(&argument, &result) == PLEAT_ASSERTION_FAILED);
  EXPECT(strstr(pleat_count_error(), "counted too far"));
  count = INT64_MAX / 4;
  EXPECT(pleat_count(&argument, &result) == PLEAT_OUT_OF_MEMORY);
}

static void hasUpstreamInterface(void) {
  struct {
    float *allocated, *aligned;
    int64_t offset, size, stride;
  } view = {NULL, (float[4]){0}, 1, 2, 2};
  void _mlir_ciface_fill(float, void *);
  _mlir_ciface_fill(5, &view);
  EXPECT(memcmp(view.aligned, (float[]){0, 5, 0, 5}, 16) == 0);
}

int main(void) {
  pthread_t threads[4];
  for (int i = 0; i < 4; ++i)
    EXPECT(pthread_create(&threads[i], NULL, multiply, NULL) == 0);
  for (int i = 0; i < 4; ++i)
    pthread_join(threads[i], NULL);
  checksOperands();
  updatesStridedMemrefs();
  reportsFailures();
  hasUpstreamInterface();
  puts("done");
  return 0;
}
