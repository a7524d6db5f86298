#ifndef PLEAT_TARGET_TARGET_H
#define PLEAT_TARGET_TARGET_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

namespace pleat {

struct Device;
struct MovementReport;
struct ScheduleReport;
struct VectorUnit;

/// The facts about a machine that passes decide by. No pass tests a target's name.
struct Target {
  /// Finds `name`, as `--target` spells it. `cpu` is an LLVM CPU name, or empty for the default.
  static llvm::Expected<Target> lookup(llvm::StringRef name, llvm::StringRef cpu = "");

  /// What LLVM needs to make a TargetMachine.
  std::string triple;
  std::string cpu;
  std::string features;

  int vectorBits = 128;
  int vectorRegisters = 16;
  /// The narrowest element that a masked load or store handles in one instruction; 0 for none.
  int maskedElementBits = 0;
  bool hasFMA = false;
  /// Whether one instruction rounds a vector of floats to whole numbers.
  bool hasRounding = false;
  bool hasGather = false;
  /// The LLVM intrinsic that multiplies two registers of i16 and adds each pair of products into an
  /// i32. Empty if there is none.
  std::string pairwiseDot;
  /// The LLVM intrinsic that picks 16 bytes from 16 by their indices. Empty if there is none.
  std::string byteLookup;
  /// The shuffle instructions, and the costs of moving lanes.
  std::shared_ptr<const VectorUnit> vectorUnit;

  int64_t cacheLineBytes = 64;
  int64_t l1Bytes = 32 << 10;
  int64_t l2Bytes = 256 << 10;

  /// A scalable register holds this many bits times `vscale`; 0 if there are none. Vectors of a
  /// fixed size still lie in registers of `vectorBits`.
  int scalableBits = 0;
  int maxVscale = 1;
  /// Whether there are square tiles, one scalable register on a side, that sum outer products.
  bool hasMatrixTiles = false;
  /// The features and limits of a GPU. Null for a CPU.
  std::shared_ptr<const Device> device;
};

/// What every stage of the pipeline is told.
struct CodegenOptions {
  Target target;
  int threads = 1;
  /// Keep the source's order of floating-point operations, and its roundings.
  bool strictFP = false;
  /// Math functions err by at most 1 ULP, in place of 3.5.
  bool preciseMath = false;
  /// Turn an out-of-range access into a located error at run time.
  bool checkBounds = true;
  /// If set, is told what each movement of lanes became.
  std::function<void(const MovementReport &)> onMovement;
  /// If set, is told how each run of tensor ops was fused and tiled.
  std::function<void(const ScheduleReport &)> onSchedule;
};

} // namespace pleat

#endif // PLEAT_TARGET_TARGET_H
