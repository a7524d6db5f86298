#ifndef PLEAT_LAYOUT_REGISTERLAYOUT_H
#define PLEAT_LAYOUT_REGISTERLAYOUT_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/SmallVector.h"

#include <cstdint>
#include <string>
#include <vector>

namespace pleat {

/// Says which element of a value each lane of each register holds. Elements are numbered in
/// row-major order. In this direction a layout can repeat an element, or hold none. Here is a
/// 2x3 value in registers of four lanes:
///
///   flat, padded          [0 1 2 3] [4 5 . .]
///   flat, overlapping     [0 1 2 3] [2 3 4 5]
///   by rows               [0 1 2 .] [3 4 5 .]
///   by columns            [0 3 1 4] [2 5 . .]
///
/// Values of different element widths share a layout by cutting the same slots into registers of
/// different lengths.
struct RegisterLayout {
  static constexpr int64_t padding = -1;

  /// What becomes of the last elements of a run, where they do not fill a register.
  enum class Tail : uint8_t { Padded, Overlapping };

  /// Cuts `order` into runs of `run` elements, each of which starts a register of `lanes` lanes.
  static RegisterLayout ofRuns(llvm::ArrayRef<int64_t> order, int64_t run, int64_t lanes,
                               Tail tail);
  /// The elements in order, in padded registers of at most `lanes` lanes.
  static RegisterLayout flat(int64_t elements, int64_t lanes);
  /// Tiles the last dimensions of `shape` with registers of `registerShape`.
  static RegisterLayout tiled(llvm::ArrayRef<int64_t> shape, llvm::ArrayRef<int64_t> registerShape);

  int64_t getLanes() const;
  int64_t countRegisters() const;
  llvm::ArrayRef<int64_t> getRegister(int64_t number) const;
  /// The same slots in registers of `lanes` lanes, the last of them padded.
  RegisterLayout withLanes(int64_t lanes) const;
  /// The first of the elements below `elements` that no lane holds, or `padding`.
  int64_t findMissing(int64_t elements) const;
  /// The registers as lines of text, in which `name` stands for an element.
  std::vector<std::string> draw(llvm::function_ref<std::string(int64_t)> name) const;

  friend bool operator==(const RegisterLayout &lhs, const RegisterLayout &rhs) = default;

  /// The lanes of one register, or its rows and columns.
  llvm::SmallVector<int64_t, 2> registerShape;
  /// The lanes of all registers in turn.
  std::vector<int64_t> slots;
};

} // namespace pleat

#endif // PLEAT_LAYOUT_REGISTERLAYOUT_H
