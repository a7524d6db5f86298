// jacobi.mlir as one would write it in C, on two arrays that are allocated once.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { kSize = 1024, kSteps = 50, kCalls = 41 };
typedef float Row[kSize];

static void step(const Row *restrict from, Row *restrict to) {
  for (int i = 1; i < kSize - 1; ++i)
    for (int j = 1; j < kSize - 1; ++j)
      to[i][j] = ((from[i - 1][j] + from[i + 1][j]) + (from[i][j - 1] + from[i][j + 1])) * 0.25F;
}

__attribute__((noinline)) void jacobi(const Row *start, Row *result, Row *spare) {
  memcpy(result, start, sizeof(Row) * kSize);
  memcpy(spare, start, sizeof(Row) * kSize);
  for (int done = 0; done < kSteps; done += 2) {
    step(result, spare);
    step(spare, result);
  }
}

static int compare(const void *left, const void *right) {
  return (*(const double *)left > *(const double *)right) -
         (*(const double *)left < *(const double *)right);
}

int main(void) {
  Row *start = malloc(3 * sizeof(Row) * kSize);
  for (int i = 0; i < kSize; ++i)
    for (int j = 0; j < kSize; ++j)
      start[i][j] = (float)drand48();
  double times[kCalls];
  for (int call = 0; call < kCalls; ++call) {
    struct timespec before, after;
    clock_gettime(CLOCK_MONOTONIC, &before);
    jacobi(start, start + kSize, start + 2 * kSize);
    clock_gettime(CLOCK_MONOTONIC, &after);
    times[call] = 1e3 * (after.tv_sec - before.tv_sec) + 1e-6 * (after.tv_nsec - before.tv_nsec);
  }
  qsort(times, kCalls, sizeof(double), compare);
  printf("C: %.3f ms (median of %d calls; best %.3f ms)\n", times[kCalls / 2], kCalls, times[0]);
}
