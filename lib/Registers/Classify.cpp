#include "Layout/RegisterLayout.h"
#include "Registers/Report.h"
#include "Registers/VectorBuilder.h"

#include "mlir/IR/Diagnostics.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace pleat::registers {
namespace {

/// Larger values are not classified.
constexpr int64_t kMaxClassified = 1 << 20;

/// What it takes to make one register, from least to most.
enum class Kind : uint8_t { Free, Rows, Transpose, Broadcast, General };

/// A lane of a register of some value.
struct Spot {
  Value value;
  int64_t number;
  int64_t row;
  int64_t column;
};

class Classifier {
public:
  explicit Classifier(ArrayRef<int64_t> shape) : shape(shape) {}

  std::string classify(Value result, const lanes::Movement &movement) {
    std::vector<Lane> lanes = movement.getLanes();
    RegisterLayout layout = RegisterLayout::tiled(shapeOf(result.getType()), shape);
    std::map<Kind, int64_t> counts;
    int64_t lone = 0;
    for (int64_t number : llvm::seq(layout.countRegisters())) {
      SmallVector<std::pair<Spot, Spot>> moves;
      for (auto [slot, element] : llvm::enumerate(layout.getRegister(number)))
        if (element >= 0 && lanes[element].source)
          moves.emplace_back(locate(lanes[element]), spot(result, static_cast<int64_t>(slot)));
      ++counts[classify(moves)];
      lone += moves.size() == 1 && classify(moves) == Kind::Free;
    }
    if (counts.contains(Kind::General))
      return "a general shuffle";
    // An element alone in the corner of a register is its own transpose.
    if (counts.contains(Kind::Transpose))
      counts[Kind::Transpose] += lone;
    counts.erase(Kind::Free);
    SmallVector<std::string> parts;
    for (auto [kind, count] : counts)
      parts.push_back(describe(kind, count));
    return parts.empty() ? "free" : llvm::join(parts, ", ");
  }

private:
  Spot spot(Value value, int64_t slot) const {
    int64_t lanes = llvm::product_of(shape);
    return {value, slot / lanes, slot % lanes / shape.back(), slot % shape.back()};
  }

  Spot locate(const Lane &lane) {
    std::vector<int64_t> &slots = slotsOf[lane.source];
    if (slots.empty()) {
      slots.resize(countElements(lane.source.getType()));
      RegisterLayout layout = RegisterLayout::tiled(shapeOf(lane.source.getType()), shape);
      for (auto [slot, element] : llvm::enumerate(layout.slots))
        if (element >= 0)
          slots[element] = static_cast<int64_t>(slot);
    }
    return spot(lane.source, slots[lane.index]);
  }

  static Kind classify(ArrayRef<std::pair<Spot, Spot>> moves) {
    auto all = [&](auto holds) {
      return llvm::all_of(moves, [&](const auto &move) { return holds(move.first, move.second); });
    };
    auto isBeside = [](const Spot &a, const Spot &b) {
      return a.value == b.value && a.number == b.number;
    };
    bool hasOneSource =
        all([&](const Spot &from, const Spot &) { return isBeside(from, moves[0].first); });
    if (hasOneSource && all([](const Spot &from, const Spot &to) {
          return from.row == to.row && from.column == to.column;
        }))
      return Kind::Free;
    llvm::SmallDenseMap<int64_t, Spot> rows;
    if (all([&](const Spot &from, const Spot &to) {
          const Spot &first = rows.try_emplace(to.row, from).first->second;
          return from.column == to.column && isBeside(from, first) && from.row == first.row;
        }))
      return Kind::Rows;
    if (hasOneSource && all([](const Spot &from, const Spot &to) {
          return from.row == to.column && from.column == to.row;
        }))
      return Kind::Transpose;
    bool repeatsOneColumn = all([&](const Spot &from, const Spot &to) {
      return from.column == moves[0].first.column &&
             (from.row == to.row || from.row == moves[0].first.row);
    });
    return hasOneSource && repeatsOneColumn && moves.back().second.column > 0 ? Kind::Broadcast
                                                                              : Kind::General;
  }

  static std::string describe(Kind kind, int64_t count) {
    if (kind == Kind::Rows)
      return llvm::formatv("regroups whole rows into {0} register{1}", count,
                           count == 1 ? "" : "s");
    StringRef noun = kind == Kind::Transpose ? "transpose" : "broadcast";
    if (count == 1)
      return ("a " + noun).str();
    return llvm::formatv("{0} {1}{2}s", count, kind == Kind::Transpose ? "independent " : "", noun);
  }

  ArrayRef<int64_t> shape;
  DenseMap<Value, std::vector<int64_t>> slotsOf;
};

} // namespace

void classifyMovements(Operation *root, ArrayRef<int64_t> shape) {
  auto isTooLarge = [&](Type type) { return countElements(type) > kMaxClassified / shape.front(); };
  root->walk([&](Operation *op) {
    for (Value result : op->getResults()) {
      std::optional<lanes::Movement> movement = lanes::getMovement(result);
      if (!movement)
        continue;
      if (!movement->isFixed() || isTooLarge(result.getType()) ||
          llvm::any_of(op->getOperandTypes(), isTooLarge))
        emitRemark(op->getLoc(), "not classified: the vector is scalable or too large");
      else
        emitRemark(op->getLoc(), Classifier(shape).classify(result, *movement));
    }
  });
}

} // namespace pleat::registers
