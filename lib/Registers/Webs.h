// A function as layout assignment sees it: values that must share a layout, and the movements of
// lanes that lead from one such web, or from memory, to another.

#ifndef PLEAT_REGISTERS_WEBS_H
#define PLEAT_REGISTERS_WEBS_H

#include "Layout/RegisterLayout.h"
#include "Registers/VectorAccess.h"

#include <deque>

namespace pleat::registers {

class Signatures;

/// Only vectors of a fixed size join webs.
bool isVector(mlir::Value value);

enum class Role : uint8_t {
  /// Has no vectors.
  None,
  /// Constants, views and plain loads. Each user has them made in its own layout.
  Origin,
  Lanewise,
  Store,
  Relayout,
  /// Control flow, whose operands share a layout with the values that they become.
  Carrier,
  /// A function, call or return, which passes registers in row-major order.
  Signature,
  /// Any other op. It keeps its types, and its vectors are put together from their rows.
  Opaque,
};

/// Values that are joined by elementwise ops and by control flow.
struct Web {
  /// Something that costs more with each register of the web.
  struct RegisterCost {
    int maxLanes;
    double weight;
  };

  mlir::VectorType type;
  RegisterLayout layout;
  bool isPinned = false;
  /// The native lanes of the widest and of the narrowest element.
  int fewestLanes = std::numeric_limits<int>::max();
  int mostLanes = 0;
  std::vector<RegisterCost> ops;
  std::vector<RegisterCost> carried;
  /// The groups that it feeds or is fed by.
  llvm::SetVector<int> groups;
};

/// The layout of one value: that of a web, in registers of at most `maxLanes`, or else `fixed`.
struct ValueLayout {
  Web *web = nullptr;
  /// Zero for a mask, which has as few lanes as the web's widest element.
  int maxLanes = 0;
  RegisterLayout fixed;

  RegisterLayout getLayout() const;
};

/// A need for the lanes of `value`: in a placement, or to be stored.
struct Demand {
  mlir::Value value;
  /// Where each element comes from, seen through all views.
  std::vector<Lane> lanes;
  ValueLayout placement;
  Addresses *store = nullptr;
  mlir::Location user;
  int group = 0;
};

/// Demands on the same registers and loads. They are planned together, and share shuffles.
struct Group {
  llvm::SmallVector<mlir::Value, 2> sources;
  llvm::SmallVector<int> demands;
  double weight = 1;
};

/// How a vector operand reaches its op: by a demand, or as it lies in the op's own web.
struct Use {
  ValueLayout placement;
  std::optional<int> demand;
};

class Webs {
public:
  Webs(mlir::Operation *root, const Signatures &signatures, const Target &target);

  Role getRole(mlir::Operation *op) const;
  /// The layout in which a function passes `type`.
  RegisterLayout getPassedLayout(mlir::Type type) const;

  const Target &target;
  std::deque<Web> webs;
  std::vector<Demand> demands;
  std::vector<Group> groups;
  /// Every vector that is not an origin.
  llvm::DenseMap<mlir::Value, ValueLayout> placements;
  llvm::DenseMap<mlir::Operation *, Addresses *> accesses;
  llvm::DenseMap<mlir::OpOperand *, Use> uses;
  /// The demands for scalars that are taken from vectors.
  llvm::DenseMap<mlir::Value, int> extracted;

private:
  class Builder;

  const Signatures &signatures;
  std::deque<Addresses> addresses;
};

/// Visits the ops below `root` so that each comes after those that dominate it. `enter` is called
/// for each region before its ops. `visit` returns the op whose regions are to be visited next.
void walkInOrder(mlir::Operation *root, llvm::function_ref<void(mlir::Region &)> enter,
                 llvm::function_ref<mlir::Operation *(mlir::Operation *)> visit);

} // namespace pleat::registers

#endif // PLEAT_REGISTERS_WEBS_H
