// Finds the point that is nearest to another, with the kernel of distances.mlir.

#include "distances.h"

#include <algorithm>
#include <iostream>
#include <vector>

static DLTensor describe(std::vector<float> &data, std::vector<int64_t> &shape) {
  return {.data = data.data(),
          .device = {kDLCPU, 0},
          .ndim = static_cast<int>(shape.size()),
          .dtype = {kDLFloat, 32, 1},
          .shape = shape.data(),
          .strides = nullptr,
          .byte_offset = 0};
}

int main() {
  std::vector<float> points{0, 0, 3, 4, 6, 8}, query{3, 1}, squares(3);
  std::vector<int64_t> pointsShape{3, 2}, queryShape{2}, squaresShape{3};
  DLTensor args[] = {describe(points, pointsShape), describe(query, queryShape)};
  DLTensor results[] = {describe(squares, squaresShape)};
  if (pleat_distances(args, results) != 0) {
    std::cerr << pleat_distances_error() << "\n";
    return 1;
  }
  auto nearest = std::min_element(squares.begin(), squares.end());
  std::cout << "point " << nearest - squares.begin() << ", at a squared distance of " << *nearest
            << "\n";
}
