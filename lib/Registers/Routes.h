// Turns a group of demands, under the present layouts, into a problem for the shuffle planner.

#ifndef PLEAT_REGISTERS_ROUTES_H
#define PLEAT_REGISTERS_ROUTES_H

#include "Registers/Webs.h"

namespace pleat::registers {

/// The elements of a value that one register holds, or -1.
using Slots = llvm::SmallVector<int64_t, 16>;

/// One store instruction. It interleaves `fields` registers.
struct Piece {
  int position;
  int lanes;
  /// The lanes after these are written again by later pieces.
  int valid;
  int fields = 1;
  friend bool operator==(const Piece &lhs, const Piece &rhs) = default;
};

struct Route {
  /// The registers of one demand. They are the plan's results from `first` on.
  struct Part {
    size_t first;
    std::vector<Slots> registers;
    std::vector<Piece> pieces;
  };

  /// For each input of the problem: the value, and the number of its register.
  std::vector<std::pair<mlir::Value, int64_t>> inputs;
  /// For each stretch of the problem: the load, and the position at which it begins.
  std::vector<std::pair<Addresses *, int>> stretches;
  Problem problem;
  const ShufflePlan *plan = nullptr;
  /// In the order of the group's demands.
  std::vector<Part> parts;
  int cost = 0;
};

class Router {
public:
  explicit Router(Webs &webs) : webs(webs), planner(*webs.target.vectorUnit) {}

  Route route(const Group &group);

private:
  Webs &webs;
  ShufflePlanner planner;
};

/// Gives each web that is not pinned the layout under which the function costs least.
void assignLayouts(Webs &webs, Router &router);

} // namespace pleat::registers

#endif // PLEAT_REGISTERS_ROUTES_H
