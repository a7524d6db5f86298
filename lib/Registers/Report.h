// What a movement of lanes became, for people to read.

#ifndef PLEAT_REGISTERS_REPORT_H
#define PLEAT_REGISTERS_REPORT_H

#include "Layout/RegisterLayout.h"

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Location.h"

#include <map>
#include <string>
#include <vector>

namespace pleat {

/// A drawing is cut short after this many registers.
constexpr size_t kMaxDrawnRegisters = 16;

/// How one value lies in registers.
struct HeldValue {
  mlir::Location place;
  mlir::VectorType type;
  RegisterLayout layout;
};

struct MovementReport {
  enum class Outcome : uint8_t { Free, FoldedIntoMemory, Shuffles, Loops };

  /// Such as "6 shuffles (4 unpck, 2 vperm2f128)".
  std::string summarize() const;
  /// The registers before and after, as indented lines.
  std::string draw() const;

  /// The movements that were planned together.
  llvm::SmallVector<mlir::Location, 1> places;
  Outcome outcome = Outcome::Free;
  /// How many there are of each shuffle instruction.
  std::map<std::string, int> shuffles;
  /// Whether lanes move between vectors, and not only from scalars into one.
  bool movesLanes = false;
  std::vector<std::string> before;
  std::vector<std::string> after;
  /// The values that all movements lead from and to, in one report that has no places.
  std::vector<HeldValue> held;
};

namespace registers {

class Webs;
struct Group;
struct Route;

/// Nothing, if `group` has no movement op and needs no shuffle.
std::optional<MovementReport> describe(const Webs &webs, const Group &group, const Route &route);

/// The layout of every vector below `root`.
MovementReport describeLayouts(mlir::Operation *root, const Webs &webs);

/// Warns at the places of a movement that needs shuffles.
void warnOfShuffles(const MovementReport &report);

/// Gathers the movements of a program, and tells what became of each.
class Explanation {
public:
  struct Item {
    mlir::Location place;
    std::string what;
    std::string outcome;
    bool isCostly;
    std::vector<std::string> before;
    std::vector<std::string> after;
    /// All of the above, as lines.
    std::string text;
  };

  /// `program` is the source, before any stage has run.
  explicit Explanation(mlir::Operation *program);

  void add(const MovementReport &report) { reports.push_back(report); }
  /// In the order of the source.
  std::vector<Item> list() const;

private:
  struct Entry {
    mlir::Location place;
    std::string text;
    bool touchesMemory;
  };

  std::vector<Entry> entries;
  std::vector<MovementReport> reports;
};

/// Remarks on each movement op below `root`: what it takes on a machine whose registers have
/// `shape`, if every value is tiled by them in row-major order.
void classifyMovements(mlir::Operation *root, llvm::ArrayRef<int64_t> shape);

} // namespace registers
} // namespace pleat

#endif // PLEAT_REGISTERS_REPORT_H
