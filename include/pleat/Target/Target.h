#ifndef PLEAT_TARGET_TARGET_H
#define PLEAT_TARGET_TARGET_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

namespace pleat {

struct Core;
struct Device;
struct GroupReport;
struct MovementReport;
struct PlanBook;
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
  /// The shuffle instructions, and the costs of moving lanes.
  std::shared_ptr<const VectorUnit> vectorUnit;
  /// The multiply instructions, and the rates that costs are computed from.
  std::shared_ptr<const Core> core;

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
  /// Keep the memory of temporaries from call to call.
  bool keepsMemory = false;
  /// Plans that take the place of the cost model's. May be null.
  std::shared_ptr<PlanBook> plans;
  /// Count the time and the work of each fusion group as the code runs.
  bool profile = false;
  /// If set, is told each fusion group's formula and plan.
  std::function<void(const GroupReport &)> onGroup;
  /// If set, is told what each movement of lanes became.
  std::function<void(const MovementReport &)> onMovement;
};

} // namespace pleat

#endif // PLEAT_TARGET_TARGET_H
