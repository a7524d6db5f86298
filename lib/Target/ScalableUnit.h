// What a machine can do with the lanes of its scalable registers.

#ifndef PLEAT_TARGET_SCALABLEUNIT_H
#define PLEAT_TARGET_SCALABLEUNIT_H

#include "pleat/Target/Target.h"

namespace pleat {

struct ScalableUnit {
  /// The table of a target whose `scalableBits` is not 0.
  static ScalableUnit of(const Target &target);

  /// An LLVM intrinsic, and its instruction as people know it.
  struct Intrinsic {
    llvm::StringLiteral name = "";
    llvm::StringLiteral instruction = "";
    /// Whether it also takes what the unused lanes keep, first, and the number of lanes, last.
    bool takesLength = false;
  };

  /// LLVM has types from this many lanes for each unit of vscale.
  int minLanes = 1;
  /// How many registers an instruction can take as one operand.
  int groupRegisters = 1;
  /// One load or store can spread records of up to this many fields over as many registers.
  int maxFields = 1;
  bool hasGather = true;
  /// Whether one instruction sums floats in the order of their lanes.
  bool hasOrderedSum = true;
  bool reducesHalves = true;
  /// Whether LLVM has scalable vectors of bf16, if only to move them.
  bool holdsBFloats = true;

  llvm::StringLiteral zip = "";
  llvm::StringLiteral unzip = "";
  /// Takes the halves of a register apart, or puts them together.
  llvm::StringLiteral slide = "";
  llvm::StringLiteral broadcast = "";
  /// Picks lanes by their indices, and gives 0 for an index that is out of range.
  Intrinsic table;
  /// Gives the lanes of one register that a mask enables, and then those of another. May be absent.
  Intrinsic splice;
  /// The intrinsics that load and store masked records of `{0}` fields, a register each. Absent
  /// where LLVM finds these instructions by itself.
  llvm::StringLiteral loadRecords = "";
  llvm::StringLiteral storeRecords = "";
};

} // namespace pleat

#endif // PLEAT_TARGET_SCALABLEUNIT_H
