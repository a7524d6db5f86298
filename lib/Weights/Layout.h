// The order in which a program's weights are made, and where those that it keeps lie.

#ifndef PLEAT_WEIGHTS_LAYOUT_H
#define PLEAT_WEIGHTS_LAYOUT_H

#include "ABI/Parameters.h"
#include "Weights/Table.h"

namespace pleat::weights {

/// Each weight starts at a multiple of this, in memory and in a file.
constexpr int64_t kWeightAlignment = 64;

struct Placed {
  /// Its inputs are positions in the layout.
  Weight weight;
  int64_t bytes = 0;
  /// In the one block of all that the program reads. -1 for a weight that only steps read.
  int64_t offset = -1;
  /// The position of the last weight that is made of it, or else its own.
  int32_t lastReader = 0;
};

struct Layout {
  /// Follows `detachWeights`. Few weights that are not kept are alive at any point of the order.
  /// The parameters in `first` are asked for in that order.
  explicit Layout(mlir::ModuleOp module, llvm::ArrayRef<Parameter> first = {});

  /// Without a fingerprint.
  Parameters listParameters() const;

  std::vector<Placed> order;
  int64_t blockBytes = 0;
};

} // namespace pleat::weights

#endif // PLEAT_WEIGHTS_LAYOUT_H
