// What a movement of lanes became, for people to read.

#ifndef PLEAT_REGISTERS_REPORT_H
#define PLEAT_REGISTERS_REPORT_H

#include "mlir/IR/Location.h"

#include <map>
#include <string>
#include <vector>

namespace pleat {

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
};

namespace registers {

class Webs;
struct Group;
struct Route;

/// Nothing, if `group` has no movement op and needs no shuffle.
std::optional<MovementReport> describe(const Webs &webs, const Group &group, const Route &route);

/// Warns at the places of a movement that needs shuffles.
void warnOfShuffles(const MovementReport &report);

/// Gathers the movements of a program, and tells what became of each.
class Explanation {
public:
  /// `program` is the source, before any stage has run.
  explicit Explanation(mlir::Operation *program);

  void add(const MovementReport &report) { reports.push_back(report); }
  void print(llvm::raw_ostream &os) const;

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
