#include "Registers/Matrix/Residents.h"

#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace pleat::registers {

/// Bounds the recursion of `Slicer`.
constexpr int kMaxSlicedDepth = 256;

bool isZero(Value value) {
  return matchPattern(value, m_PosZeroFloat()) || matchPattern(value, m_Zero()) ||
         value.getDefiningOp<ub::PoisonOp>();
}

Residents::Residents(Operation *function) {
  int number = 0;
  function->walk([&](Operation *op) {
    // An op ends after the ops within it.
    ends[op] = ++number;
    if (!isSliceable(op))
      return;
    int depth = 1;
    for (Value operand : op->getOperands())
      depth = std::max(depth, fused.lookup(operand) + 1);
    if (depth <= kMaxSlicedDepth)
      fused[op->getResult(0)] = depth;
  });
}

void Residents::settle(MatrixBuilder &b, Value value, const TileGrid &grid) {
  Value standIn = UnrealizedConversionCastOp::create(b, grid.type, ValueRange()).getResult(0);
  value.replaceAllUsesWith(standIn);
  Resident &resident = residents.emplace_back(Resident{standIn, grid});
  residentOf[standIn] = &resident;
  live.push_back(&resident);
  SetVector<Value> readers;
  readers.insert(standIn);
  for (size_t next = 0; next < readers.size(); ++next) {
    for (Operation *user : readers[next].getUsers()) {
      if (user->getNumResults() == 1 && fused.contains(user->getResult(0))) {
        readers.insert(user->getResult(0));
        continue;
      }
      int end = ends.lookup(standIn.getParentBlock()->findAncestorOpInBlock(*user));
      if (end > resident.until)
        resident.lastUses = 0;
      resident.until = std::max(resident.until, end);
      resident.lastUses += end == resident.until ? 1 : 0;
    }
  }
}

Slicer Residents::slice(Value matrix, int64_t lanes, Operation *user) const {
  return {matrix, lanes, fused, [&](Value value) -> const TileGrid * {
            const Resident *resident = residentOf.lookup(value);
            bool isHeld =
                resident && value.getParentBlock()->findAncestorOpInBlock(*user) &&
                getThreadScope(value.getParentRegion()) == getThreadScope(user->getParentRegion());
            return isHeld ? &resident->grid : nullptr;
          }};
}

Slicer Residents::slice(Value matrix, Operation *user) const {
  return slice(matrix, getTileLanes(matrix.getType()), user);
}

std::optional<TileGrid> Residents::allocate(Type type, Operation *op) {
  int start = ends.lookup(op);
  op->walk([&](Operation *inner) { start = std::min(start, ends.lookup_or(inner, start)); });
  llvm::erase_if(live, [&](const Resident *resident) { return resident->until < start; });
  unsigned used = reserved;
  for (const Resident *resident : live)
    used |= resident->grid.getParts();
  return TileGrid::allocate(cast<VectorType>(type), used);
}

void Residents::fill(MatrixBuilder &b, const TileGrid &grid, Value value, Slicer &slicer) {
  const TileGrid *own = slicer.getLeaves().lookup({value, 0});
  if ((own && *own == grid) || value.getDefiningOp<ub::PoisonOp>())
    return;
  if (isZero(value))
    return grid.clear(b);
  slicer.prepare(b, /*byColumns=*/false);
  forEachSlice(b, grid.type, /*byColumns=*/false,
               [&](const Slice &slice) { grid.write(b, slice, slicer.get(b, slice)); });
}

std::optional<TileGrid> Residents::own(MatrixBuilder &b, Value value, Operation *op) {
  if (!getTileLanes(value.getType()))
    return std::nullopt;
  Slicer slicer = slice(value, op);
  std::optional<TileGrid> grid;
  for (auto [leaf, tiles] : slicer.getLeaves()) {
    const Resident *resident = residentOf.lookup(leaf.first);
    if (!grid && tiles && leaf.first.getParentBlock() == op->getBlock() &&
        resident->until == ends.lookup(op) && resident->lastUses == 1 &&
        slicer.mayOverwrite(*tiles))
      grid = TileGrid{cast<VectorType>(value.getType()), tiles->numbers};
  }
  if (!grid)
    grid = allocate(value.getType(), op);
  if (grid)
    fill(b, *grid, value, slicer);
  return grid;
}

void Residents::finish() {
  for (Resident &resident : residents) {
    Operation *standIn = resident.value.getDefiningOp();
    if (!standIn->use_empty()) {
      MatrixBuilder b(standIn);
      Value buffer = saveSlices(b, resident.grid.type,
                                [&](const Slice &slice) { return resident.grid.read(b, slice); });
      resident.value.replaceAllUsesWith(b.readLanes(buffer, resident.grid.type));
    }
    standIn->erase();
  }
}

} // namespace pleat::registers
