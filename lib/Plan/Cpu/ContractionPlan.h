// Recognises a stage as a matrix product, whatever its loops are called, and sizes its register
// tile.
//
// The stage must add up products of two factors. A parallel loop that only the first factor depends
// on is a row, and one that only the second depends on is a column; a convolution has several rows
// and several reduction loops, and needs no other treatment.

#ifndef PLEAT_LIB_PLAN_CPU_CONTRACTIONPLAN_H
#define PLEAT_LIB_PLAN_CPU_CONTRACTIONPLAN_H

#include "Formula/Stage.h"
#include "pleat/Target/Target.h"

namespace pleat::schedule {

struct Contraction {
  /// Its elements are broadcast, one for each row of the register tile.
  const Node *left;
  /// Its elements are packed, and loaded as vectors along `column`.
  const Node *right;
  /// The multiplication in the stage's update.
  const Node *product;
  llvm::SmallVector<Var> rows;
  Var column;

  int64_t lanes;
  /// The register tile, in rows and in vectors.
  int64_t tileRows, tileVectors;
  /// `vscale` if the vectors are scalable: they then have that many times `lanes`.
  Index scale = 1;
  /// Whether matrix tiles hold the sums. The sizes above are then those of the packed panels.
  bool usesMatrixTiles = false;
};

/// What surrounds a contraction.
struct Setting {
  /// Whether the result will lie along whichever column is chosen.
  bool mayChooseLayout = false;
  /// The position in a run of a band's tiles, if it is in one.
  const Atom *run = nullptr;
};

/// Declines a product so thin that streaming its larger factor once is faster than packing it.
std::optional<Contraction> matchContraction(Program &program, const Stage &stage,
                                            const CodegenOptions &options,
                                            const Setting &setting = {});

/// Whether `factor` is the same for all tiles of a run, and so need be packed only once.
bool staysInRun(const Node *factor, const Atom *position);

/// Whether a left factor is a plain load that walks along cache lines as the depth advances.
bool canReadInPlace(Program &program, const Node *left, llvm::ArrayRef<Var> depth);

} // namespace pleat::schedule

#endif // PLEAT_LIB_PLAN_CPU_CONTRACTIONPLAN_H
