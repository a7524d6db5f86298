// Loads the weights of layer.mlir, and calls it from C:
//   pleat compile layer.mlir --weights layer.safetensors -o liblayer.so --header layer.h
//   cc layer.c ./liblayer.so -o layer && ./layer liblayer.so.weights

#include "layer.h"

#include <stdio.h>

int main(int count, char **words) {
  float x[] = {1, 2, 3};
  float y[2];
  DLTensor in = {x, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, (int64_t[]){1, 3}};
  DLTensor out = {y, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, (int64_t[]){1, 2}};
  if ((count > 1 && pleat_layer_load(words[1]) != 0) || pleat_layer(&in, &out) != 0) {
    fprintf(stderr, "error: %s\n", pleat_layer_error());
    return 1;
  }
  printf("%g %g\n", y[0], y[1]);
  return 0;
}
