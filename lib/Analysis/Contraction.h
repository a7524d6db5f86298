// Recognises a stage as a matrix product, whatever its loops are called.
//
// Its update must join the accumulator with a term of two factors. The parallel loops that only one
// factor depends on are the rows, and those of the other are the columns. A convolution has several
// rows and several reduction loops, and needs no other treatment.

#ifndef PLEAT_LIB_ANALYSIS_CONTRACTION_H
#define PLEAT_LIB_ANALYSIS_CONTRACTION_H

#include "Formula/Stage.h"
#include "pleat/Target/Target.h"

namespace pleat::schedule {

struct Contraction {
  /// Its two operands are the factors.
  const Node *term;
  /// For each factor, the parallel loops that only it depends on. Neither list is empty.
  std::array<llvm::SmallVector<Var>, 2> ownLoops;
  /// Whether the ops are a sum and a product, and the sum may take any order.
  bool isSumOfProducts;
  /// Whether it is such a sum, and uses each element of both factors many times.
  bool isWide;

  const Node *factor(int side) const { return term->operands[side]; }
};

std::optional<Contraction> findContraction(const Stage &stage, const CodegenOptions &options);

} // namespace pleat::schedule

#endif // PLEAT_LIB_ANALYSIS_CONTRACTION_H
