// Recognises a product with weights that are stored in fewer bits than its sums have.

#ifndef PLEAT_LIB_ANALYSIS_CODEDPRODUCTS_H
#define PLEAT_LIB_ANALYSIS_CODEDPRODUCTS_H

#include "Analysis/Codes.h"
#include "pleat/Target/Target.h"

namespace pleat::schedule {

/// The depth of a product with packed codes is a multiple of this, so that each bit of the codes
/// fills whole words.
constexpr int64_t kCodesPerStep = 32;

/// For each point of `outer`, `row` and `column`, the sum over `group` and `within` of `left` times
/// `right`. Only the weights depend on `column`, and they on no other parallel loop.
struct CodedForm {
  Stage stage;
  llvm::SmallVector<Var> outer;
  Var row, column, group, within;
  const Node *left;
  CodedFactor right;
  /// Set if both factors are scaled integers, so that a group can be summed as such.
  struct Scaled {
    Linear left, right;
  };
  std::optional<Scaled> scaled;

  int64_t getGroupSize() const { return within->extent.getOffset(); }
  int64_t getDepth() const { return group->extent.getOffset() * getGroupSize(); }
};

std::optional<CodedForm> findCodedForm(Program &program, const Stage &given,
                                       const CodegenOptions &options);

} // namespace pleat::schedule

#endif // PLEAT_LIB_ANALYSIS_CODEDPRODUCTS_H
