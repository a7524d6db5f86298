// Plans a product whose weights stay narrow in memory. Before any call, their fields are packed
// into panels: a few vectors of columns, side by side at each point of the depth. The loops are
//
//     chunk of rows, share of the panels   shared among threads; pack the chunk's left factor
//       panel                              decode it into the cache, if a whole tile of rows
//       follows
//         tile of rows                     sums over the whole depth, and the stage's own stores
//         each row that is left            the same, decoding in registers
//
// So one row, as in a step of generating text, reads the weights once and in order.

#ifndef PLEAT_LIB_PLAN_CPU_CODEDPRODUCT_H
#define PLEAT_LIB_PLAN_CPU_CODEDPRODUCT_H

#include "Analysis/CodedProducts.h"
#include "Analysis/Multiplies.h"
#include "Plan/Cpu/Planning.h"

namespace pleat::schedule {

struct CodedProduct : CodedForm {
  Multiply multiply;
  /// The instruction is given the weights' numbers less this.
  int64_t least = 0;
  /// So many results of a saturating instruction can be added in its own narrow type.
  int64_t run = 1;
  int64_t lanes = 1, tileRows = 1, tileVectors = 1, chunkRows = 1;
  /// The codes are dealt out among so many regions of memory, which are read side by side.
  int64_t streams = 1;
  /// How many bytes ahead the weights are fetched.
  int64_t ahead = 0;
  Workload work;
  double cycles = 0;

  /// The elements of the depth in each lane of a factor.
  int64_t countFields() const { return multiply.instruction->countFields(); }
  int64_t getPanelWidth() const { return lanes * tileVectors; }
  /// Whether decoding is so cheap that each tile does its own.
  bool decodesInTiles() const { return !right.packed && right.shared.empty(); }
};

CodedProduct planCodedProduct(const Planning &planning, const CodedForm &form, Choices &choices);

} // namespace pleat::schedule

#endif // PLEAT_LIB_PLAN_CPU_CODEDPRODUCT_H
