#ifndef PLEAT_TARGET_TARGET_H
#define PLEAT_TARGET_TARGET_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

namespace pleat {

struct MovementReport;
struct VectorUnit;

/// The facts about a machine that passes decide by. No pass tests a target's name.
struct Target {
  /// Finds `name`: `native`, `x86-64` or `aarch64-neon`. `cpu` is an LLVM CPU name, or empty for
  /// the default.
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
  bool checkBounds = false;
  /// If set, is told what each movement of lanes became.
  std::function<void(const MovementReport &)> onMovement;
};

} // namespace pleat

#endif // PLEAT_TARGET_TARGET_H
