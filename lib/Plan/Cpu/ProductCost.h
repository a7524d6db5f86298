// What a blocked product costs: its register tiles, its packing, and the bytes that its blocks read
// again.

#ifndef PLEAT_LIB_PLAN_CPU_PRODUCTCOST_H
#define PLEAT_LIB_PLAN_CPU_PRODUCTCOST_H

#include "Plan/Cpu/Product.h"

namespace pleat::schedule {

/// What a tile of scalable vectors is planned for. It is right at any length.
constexpr int64_t kUsualVscale = 2;

/// The most rows whose partial sums are kept between blocks of the depth.
constexpr int64_t kMostChunkRows = 1024;

class ProductCost {
public:
  ProductCost(const Planning &planning, const ProductForm &form, bool mayChooseLayout);

  double cycles(const Blocking &blocking) const;
  /// The columns of a block, which are whole panels.
  int64_t levelColumns(const Blocking &blocking) const;

  int64_t rows, columns, outerDepth, innerDepth, elementBytes;
  /// Whether the stage's stores run along the columns, and the left factor along the rows.
  bool storesAlongColumns = true, leftAlongRows = false;

private:
  /// A factor, or the stage's stores.
  struct Operand {
    /// The cycles to copy one vector of it, and to compute it where it is used.
    double copy = 0, inPlace = 0;
    /// Of memory, for each element and in all.
    double elementBytes = 0, bytes = 0;
    /// The bytes between its runs of memory.
    int64_t pitch = 0;
    bool isContiguous = true, canMask = true;
  };

  /// What follows from a `Blocking`, for one product of the batch.
  struct Shape : Blocking {
    double tall, panel, strips, depthBlocks, columnBlocks, chunks, depthPerBlock, columnsPerBlock;
    /// The bytes of cache that a strip of the left factor takes, and a block of the right.
    double stripRoom, blockRoom;
  };

  Operand describe(llvm::ArrayRef<Access> accesses, int arithmetic, Var along, Var other) const;
  double costStep(const Shape &shape, double vectors, double arriving) const;
  double costTiles(const Shape &shape) const;
  double waitForConstant(double bytes, bool isAhead) const;
  double costLeft(const Shape &shape) const;
  double costRight(const Shape &shape) const;
  double costResult(const Shape &shape) const;

  const Planning &planning;
  const ProductForm &form;
  Operand left, right, result;
  double batch, depth, innermostLoop = 1, repeats = 1;
  /// The columns of one vector.
  int64_t width;
  int epilogueCost;
  bool isLeftConstant, isRightConstant;
  /// What a byte costs when it is first read.
  double firstPerByte;
};

} // namespace pleat::schedule

#endif // PLEAT_LIB_PLAN_CPU_PRODUCTCOST_H
