// The packed weights of a coded product: how they are made before any call, and how they are read.
//
// Each field has a buffer of [panel, place along the depth, column in the panel], and the lines of
// the codes are dealt out among a few such. Codes of a few bits are cut into planes of 8, 4, 2 or 1
// of them, whose elements are words. A word is arranged so that one shift and one mask leave an
// operand of the multiply instruction. With 4 bytes to an operand, and 4 bits to a code, it holds
// these eight elements of the depth:
//
//     7 3 | 6 2 | 5 1 | 4 0

#ifndef PLEAT_LIB_EMIT_CPU_CODEDPANELS_H
#define PLEAT_LIB_EMIT_CPU_CODEDPANELS_H

#include "Emit/Emitter.h"
#include "Plan/Cpu/CodedProduct.h"

namespace pleat::schedule {

/// One vector of columns, from element `depth` on.
struct PanelSpot {
  Index panel, depth;
  /// In the panel. It depends on `lane`.
  Index column;
  Var lane;
};

class CodedPanels {
public:
  CodedPanels(Emitter &emitter, const CodedProduct &product);

  /// The depth of a spot must be a multiple of this, plus a constant.
  int64_t getStep() const;
  /// The operand of the multiply instruction: a few of the weights' numbers, or one whole weight.
  const Node *operandAt(const PanelSpot &spot) const;
  /// `formula`, which the weights of a group share.
  const Node *sharedAt(const Node *formula, const PanelSpot &spot) const;
  /// Fetches what lies the plan's distance ahead of `count` elements of the depth.
  void prefetch(const Index &panel, const Index &depth, int64_t count) const;

private:
  struct Packed {
    Buffer *buffer;
    /// The elements of the depth for each of its places.
    int64_t span;
    /// So many places in turn go to each stream.
    int64_t turn = 1, streams = 1;
  };
  struct Plane {
    Packed words;
    int bits, firstBit;
  };

  Packed makeBuffer(mlir::Type element, int64_t span, Stage &recipe, Index &depth);
  const Node *sourceAt(const Node *value, const Stage &recipe, const Index &depth) const;
  Packed packField(const Field &field, int64_t span);
  void packPlane(int bits, int firstBit);
  Indices placeOf(const Packed &packed, const PanelSpot &spot) const;
  const Node *load(const Packed &packed, const PanelSpot &spot) const;
  const Node *loadField(const Field &field, const PanelSpot &spot) const;
  const Node *codesAt(const PanelSpot &spot) const;
  const Node *lookUp(const Node *codes, Var lane) const;
  const Node *word(int64_t value) const;
  const Node *inEachField(int64_t value) const;

  Emitter &emitter;
  Program &program;
  const CodedProduct &product;
  const CodedFactor &factor;
  /// The planes hold each code less this, and a lookup gives each number less that.
  int64_t leastCode = 0, leastNumber = 0;
  llvm::SmallVector<Plane> planes;
  llvm::SmallMapVector<const Node *, Packed, 4> fields;
};

} // namespace pleat::schedule

#endif // PLEAT_LIB_EMIT_CPU_CODEDPANELS_H
