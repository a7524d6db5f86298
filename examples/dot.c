// Calls dot.mlir from C:
//   pleat compile dot.mlir -o libdot.so --header dot.h
//   cc dot.c ./libdot.so -o dot && ./dot

#include "dot.h"

#include <stdio.h>

static DLTensor floats(float *data, int rank, int64_t *shape) {
  return (DLTensor){.data = data,
                    .device = {kDLCPU, 0},
                    .ndim = rank,
                    .dtype = {kDLFloat, 32, 1},
                    .shape = shape};
}

int main(void) {
  float a[] = {1, 2, 3};
  float b[] = {4, 5, 6};
  float sum = 0;
  int64_t length = 3;
  DLTensor args[] = {floats(a, 1, &length), floats(b, 1, &length)};
  DLTensor results[] = {floats(&sum, 0, NULL)};
  if (pleat_dot(args, results) != 0) {
    fprintf(stderr, "%s\n", pleat_dot_error());
    return 1;
  }
  printf("%g\n", sum);
  return 0;
}
