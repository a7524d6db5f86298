#include "LanesInterpreter.h"

#include "Dialect/Lanes/Lanes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <gtest/gtest.h>

using namespace mlir;

namespace pleat::test {
namespace {

using Lane = std::optional<uint64_t>;
using Point = SmallVector<int64_t>;

template <typename Function>
Lane combine(Lane lhs, Lane rhs, Function function) {
  return lhs && rhs ? Lane(function(*lhs, *rhs)) : std::nullopt;
}

Point select(ArrayRef<int64_t> point, AffineMap map) { return applyPermutationMap(map, point); }

Point join(ArrayRef<int64_t> front, ArrayRef<int64_t> back) {
  return llvm::to_vector(llvm::concat<const int64_t>(front, back));
}

class Interpreter {
public:
  explicit Interpreter(int64_t vscale) : vscale(vscale) {}

  std::vector<Lanes> runFunction(Block &body) {
    uint64_t next = 1000;
    for (Value argument : body.getArguments())
      define(argument, [&](const Point &) { return next += 7; });
    std::vector<Lanes> results = runBlock(body);
    for (Value argument : body.getArguments())
      if (isa<MemRefType>(argument.getType()))
        results.push_back(values[argument]);
    return results;
  }

private:
  Point getShape(Value value) const {
    auto shaped = dyn_cast<ShapedType>(value.getType());
    Point shape(shaped ? shaped.getShape() : ArrayRef<int64_t>());
    if (auto vector = dyn_cast<VectorType>(value.getType()))
      for (auto [size, isScalable] : llvm::zip_equal(shape, vector.getScalableDims()))
        size *= isScalable ? vscale : 1;
    return shape;
  }

  static void forEachPoint(const Point &shape, function_ref<void(const Point &)> visit) {
    Point strides = computeStrides(shape);
    for (int64_t lane = 0; lane < llvm::product_of(shape); ++lane)
      visit(delinearize(lane, strides));
  }

  void define(Value value, function_ref<Lane(const Point &)> getLane) {
    Lanes lanes;
    forEachPoint(getShape(value), [&](const Point &point) { lanes.push_back(getLane(point)); });
    values[value] = std::move(lanes);
  }

  void copy(Value to, Lanes lanes) { values[to] = std::move(lanes); }

  bool contains(Value value, ArrayRef<int64_t> point) const {
    return llvm::all_of_zip(point, getShape(value),
                            [](int64_t index, int64_t size) { return index >= 0 && index < size; });
  }

  Lane &at(Value value, ArrayRef<int64_t> point) {
    EXPECT_TRUE(contains(value, point));
    auto alias = value.getDefiningOp<memref::CollapseShapeOp>();
    return values[alias ? alias.getSrc() : value].at(
        linearize(point, computeStrides(getShape(value))));
  }

  int64_t getInteger(Value value) { return static_cast<int64_t>(at(value, {}).value_or(0)); }

  Point getPoint(ArrayRef<OpFoldResult> position) {
    return llvm::map_to_vector(position, [&](OpFoldResult index) {
      auto value = dyn_cast<Value>(index);
      return value ? getInteger(value) : cast<IntegerAttr>(cast<Attribute>(index)).getInt();
    });
  }
  Point getPoint(ValueRange indices) { return getPoint(SmallVector<OpFoldResult>(indices)); }

  Lanes concatenate(ValueRange sources) {
    Lanes lanes;
    for (Value source : sources)
      llvm::append_range(lanes, values[source]);
    return lanes;
  }

  std::vector<Lanes> runBlock(Block &block) {
    for (Operation &op : block.without_terminator())
      if (!runMovement(&op) && !runArithmetic(&op) && !runReduction(&op) && !runMemory(&op) &&
          !runControl(&op))
        ADD_FAILURE() << "cannot interpret " << op.getName().getStringRef().str();
    std::vector<Lanes> results;
    for (Value operand : block.getTerminator()->getOperands())
      results.push_back(values[operand]);
    return results;
  }

  void runView(lanes::ViewOp view);
  void runInsertion(Operation *op, const Point &offsets);
  bool runMovement(Operation *op);
  bool runArithmetic(Operation *op);
  bool runReduction(Operation *op);
  void runAccess(Value base, ValueRange indices, Value vector, AffineMap map, bool reads,
                 VectorTransferOpInterface transfer = {});
  bool runMemory(Operation *op);
  bool runControl(Operation *op);

  int64_t vscale;
  DenseMap<Value, Lanes> values;
};

void Interpreter::runView(lanes::ViewOp view) {
  const IndexMap &map = view.getMap().getValue();
  std::vector<int64_t> picks{map.getOffset().at(vscale)};
  for (const Digit &digit : map.getDigits()) {
    std::vector<int64_t> longer;
    for (int64_t pick : picks)
      for (int64_t step = 0; step < digit.extent.at(vscale); ++step)
        longer.push_back(pick + step * digit.stride.at(vscale));
    picks = longer;
  }
  Lanes all = concatenate(view.getSources());
  Lanes lanes;
  for (int64_t pick : map.isStrided() ? picks : map.tabulate())
    lanes.push_back(pick < 0 ? std::nullopt : all.at(pick));
  copy(view, lanes);
}

void Interpreter::runInsertion(Operation *op, const Point &offsets) {
  Value part = op->getOperand(0);
  Value result = op->getResult(0);
  copy(result, values[op->getOperand(1)]);
  forEachPoint(getShape(part), [&](const Point &point) {
    Point target = offsets;
    target.resize(getShape(result).size());
    for (auto [index, step] : llvm::zip(llvm::reverse(target), llvm::reverse(point)))
      index += step;
    at(result, target) = at(part, point);
  });
}

bool Interpreter::runMovement(Operation *op) {
  if (op->getNumOperands() == 0 || op->getNumResults() == 0)
    return false;
  Value source = op->getOperand(0);
  Value result = op->getResult(0);
  if (lanes::isReshape(op) || isa<vector::ShapeCastOp, vector::FromElementsOp>(op)) {
    copy(result, concatenate(op->getOperands()));
  } else if (auto view = dyn_cast<lanes::ViewOp>(op)) {
    runView(view);
  } else if (auto transpose = dyn_cast<vector::TransposeOp>(op)) {
    Point inverse = invertPermutationVector(transpose.getPermutation());
    define(result, [&](const Point &p) { return at(source, applyPermutation(p, inverse)); });
  } else if (isa<vector::BroadcastOp>(op)) {
    define(result, [&](const Point &point) {
      Point from = getShape(source);
      for (auto [size, index] : llvm::zip(llvm::reverse(from), llvm::reverse(point)))
        size = size == 1 ? 0 : index;
      return at(source, from);
    });
  } else if (auto extract = dyn_cast<vector::ExtractOp>(op)) {
    Point position = getPoint(extract.getMixedPosition());
    define(result, [&](const Point &point) { return at(source, join(position, point)); });
  } else if (auto insert = dyn_cast<vector::InsertOp>(op)) {
    runInsertion(op, getPoint(insert.getMixedPosition()));
  } else if (auto slice = dyn_cast<vector::ExtractStridedSliceOp>(op)) {
    define(result, [&](Point point) {
      for (auto [index, offset] : llvm::zip(point, getI64SubArray(slice.getOffsets())))
        index += offset;
      return at(source, point);
    });
  } else if (auto slice = dyn_cast<vector::InsertStridedSliceOp>(op)) {
    runInsertion(op, getI64SubArray(slice.getOffsets()));
  } else if (auto shuffle = dyn_cast<vector::ShuffleOp>(op)) {
    Lanes all = concatenate(op->getOperands());
    define(result, [&](Point point) {
      point[0] = shuffle.getMask()[point[0]];
      return point[0] < 0 ? std::nullopt
                          : all.at(linearize(point, computeStrides(getShape(result))));
    });
  } else if (isa<vector::InterleaveOp>(op)) {
    Lanes lanes;
    for (auto [even, odd] : llvm::zip_equal(values[source], values[op->getOperand(1)]))
      lanes.insert(lanes.end(), {even, odd});
    copy(result, lanes);
  } else if (isa<vector::DeinterleaveOp, vector::ToElementsOp>(op)) {
    for (OpResult part : op->getResults()) {
      Lanes lanes;
      for (size_t i = part.getResultNumber(); i < values[source].size(); i += op->getNumResults())
        lanes.push_back(values[source][i]);
      copy(part, lanes);
    }
  } else {
    return false;
  }
  return true;
}

bool Interpreter::runArithmetic(Operation *op) {
  if (op->getNumResults() != 1)
    return false;
  Value result = op->getResult(0);
  auto runBinary = [&](auto function) {
    define(result, [&](const Point &point) {
      return combine(at(op->getOperand(0), point), at(op->getOperand(1), point), function);
    });
  };
  auto runMask = [&](const Point &bounds) {
    define(result, [&](const Point &p) { return llvm::all_of_zip(p, bounds, std::less<>()); });
  };
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    auto dense = dyn_cast<DenseElementsAttr>(constant.getValue());
    size_t next = 0;
    define(result, [&](const Point &) {
      return (dense ? dense.getValues<APInt>()[next++]
                    : cast<IntegerAttr>(constant.getValue()).getValue())
          .getZExtValue();
    });
  } else if (isa<ub::PoisonOp>(op)) {
    define(result, [](const Point &) { return std::nullopt; });
  } else if (isa<vector::VectorScaleOp>(op)) {
    copy(result, {vscale});
  } else if (auto mask = dyn_cast<vector::CreateMaskOp>(op)) {
    runMask(getPoint(mask.getOperands()));
  } else if (auto mask = dyn_cast<vector::ConstantMaskOp>(op)) {
    Point bounds(mask.getMaskDimSizes());
    for (auto [bound, isScalable] : llvm::zip(bounds, mask.getVectorType().getScalableDims()))
      bound *= isScalable ? vscale : 1;
    runMask(bounds);
  } else if (auto apply = dyn_cast<affine::AffineApplyOp>(op)) {
    copy(result, {apply.getMap().compose(getPoint(apply.getOperands())).front()});
  } else if (isa<arith::AddIOp>(op)) {
    runBinary(std::plus<>());
  } else if (isa<arith::SubIOp>(op)) {
    runBinary(std::minus<>());
  } else if (isa<arith::MulIOp>(op)) {
    runBinary(std::multiplies<>());
  } else if (isa<arith::RemUIOp>(op)) {
    runBinary(std::modulus<>());
  } else if (isa<arith::MinSIOp>(op)) {
    runBinary([](int64_t lhs, int64_t rhs) { return std::min(lhs, rhs); });
  } else if (isa<arith::MaxSIOp>(op)) {
    runBinary([](int64_t lhs, int64_t rhs) { return std::max(lhs, rhs); });
  } else if (auto compare = dyn_cast<arith::CmpIOp>(op)) {
    runBinary([&](uint64_t lhs, uint64_t rhs) {
      return arith::applyCmpPredicate(compare.getPredicate(), APInt(64, lhs), APInt(64, rhs));
    });
  } else if (auto choice = dyn_cast<arith::SelectOp>(op)) {
    define(result, [&](const Point &point) {
      Value condition = choice.getCondition();
      Lane isTrue = at(condition, ArrayRef(point).take_front(getShape(condition).size()));
      return isTrue ? at(op->getOperand(*isTrue ? 1 : 2), point) : std::nullopt;
    });
  } else {
    return false;
  }
  return true;
}

/// Every reduction is taken to add.
bool Interpreter::runReduction(Operation *op) {
  if (!isa<vector::ReductionOp, vector::MultiDimReductionOp, vector::ContractionOp>(op))
    return false;
  Value source = op->getOperand(0);
  Value result = op->getResult(0);
  copy(result, op->getNumOperands() > 1 ? values[op->getOperands().back()] : Lanes{0});
  auto masking = dyn_cast<vector::MaskOp>(op->getParentOp());
  auto add = [&](const Point &loop, const Point &target, Lane term) {
    if (!masking || at(masking.getMask(), loop) != 0)
      at(result, target) = combine(at(result, target), term, std::plus<>());
  };
  if (auto contraction = dyn_cast<vector::ContractionOp>(op)) {
    SmallVector<AffineMap> maps = contraction.getIndexingMapsArray();
    Point bounds;
    contraction.getIterationBounds(bounds);
    forEachPoint(bounds, [&](const Point &loop) {
      add(loop, select(loop, maps[2]),
          combine(at(source, select(loop, maps[0])), at(op->getOperand(1), select(loop, maps[1])),
                  std::multiplies<>()));
    });
    return true;
  }
  auto multi = dyn_cast<vector::MultiDimReductionOp>(op);
  forEachPoint(getShape(source), [&](const Point &loop) {
    Point target;
    for (auto [dim, index] : llvm::enumerate(loop))
      if (multi && !multi.isReducedDim(static_cast<int64_t>(dim)))
        target.push_back(index);
    add(loop, target, at(source, loop));
  });
  return true;
}

void Interpreter::runAccess(Value base, ValueRange indices, Value vector, AffineMap map, bool reads,
                            VectorTransferOpInterface transfer) {
  auto masking = transfer ? dyn_cast<vector::MaskOp>(transfer->getParentOp()) : nullptr;
  Value mask = masking ? masking.getMask() : transfer ? transfer.getMask() : Value();
  if (reads)
    define(vector, [&](const Point &) {
      auto read = dyn_cast_if_present<vector::TransferReadOp>(transfer.getOperation());
      return read ? at(read.getPadding(), {}) : std::nullopt;
    });
  forEachPoint(getShape(vector), [&](const Point &point) {
    Point address = getPoint(indices);
    bool isOn = true;
    for (auto [dim, step] : llvm::enumerate(point)) {
      if (isa<AffineConstantExpr>(map.getResult(dim)))
        continue;
      unsigned walked = map.getDimPosition(dim);
      address[walked] += step;
      if (transfer && !transfer.isDimInBounds(dim))
        isOn = isOn && address[walked] < getShape(base)[walked];
    }
    if (mask)
      isOn = isOn && at(mask, select(point, inversePermutation(compressUnusedDims(map)))) != 0;
    if (isOn && reads)
      at(vector, point) = at(base, address);
    else if (isOn)
      at(base, address) = at(vector, point);
  });
}

bool Interpreter::runMemory(Operation *op) {
  auto runDirect = [&](Value base, ValueRange indices, Value vector, bool reads) {
    runAccess(
        base, indices, vector,
        AffineMap::getMinorIdentityMap(indices.size(), getShape(vector).size(), op->getContext()),
        reads);
  };
  if (auto transfer = dyn_cast<VectorTransferOpInterface>(op))
    runAccess(transfer.getBase(), transfer.getIndices(), transfer.getVector(),
              transfer.getPermutationMap(), isa<vector::TransferReadOp>(op), transfer);
  else if (isa<vector::LoadOp, memref::LoadOp>(op))
    runDirect(op->getOperand(0), op->getOperands().drop_front(), op->getResult(0), true);
  else if (isa<vector::StoreOp, memref::StoreOp>(op))
    runDirect(op->getOperand(1), op->getOperands().drop_front(2), op->getOperand(0), false);
  else
    return isa<memref::CollapseShapeOp>(op);
  return true;
}

bool Interpreter::runControl(Operation *op) {
  std::vector<Lanes> results;
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    for (Value init : loop.getInitArgs())
      results.push_back(values[init]);
    for (int64_t index = getInteger(loop.getLowerBound()); index < getInteger(loop.getUpperBound());
         index += getInteger(loop.getStep())) {
      copy(loop.getInductionVar(), {index});
      for (auto [carried, lanes] : llvm::zip_equal(loop.getRegionIterArgs(), results))
        copy(carried, lanes);
      results = runBlock(*loop.getBody());
    }
  } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
    results = runBlock(op->getRegion(getInteger(branch.getCondition()) ? 0 : 1).front());
  } else if (auto masking = dyn_cast<vector::MaskOp>(op)) {
    results = runBlock(*masking.getMaskBlock());
  } else {
    return false;
  }
  for (auto [result, lanes] : llvm::zip_equal(op->getResults(), results))
    copy(result, lanes);
  return true;
}

} // namespace

std::vector<Lanes> interpret(Operation *function, int64_t vscale) {
  return Interpreter(vscale).runFunction(function->getRegion(0).front());
}

} // namespace pleat::test
