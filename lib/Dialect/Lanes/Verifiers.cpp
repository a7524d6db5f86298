#include "Dialect/Lanes/Lanes.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace pleat::lanes {

static std::string describe(const Count &count) { return llvm::formatv("{0}", count); }

static std::string describe(ArrayRef<Count> shape) {
  std::string text;
  llvm::raw_string_ostream os(text);
  llvm::interleave(shape, os, "x");
  return shape.empty() ? "no dimensions" : text;
}

static LogicalResult verifyLanes(Operation *op) {
  for (Type type : llvm::concat<Type>(op->getOperandTypes(), op->getResultTypes()))
    if (!hasLanes(type))
      return op->emitOpError("works on scalars and on vectors of at most ")
             << maxLanes << " lanes, but got " << type;
  return success();
}

/// The shape of each group of `type`'s dimensions.
static FailureOr<SmallVector<Shape>> splitIntoGroups(Operation *op, Type type, ArrayAttr groups,
                                                     StringRef side) {
  Shape shape = getShape(type);
  if (!groups)
    return SmallVector<Shape>{shape};
  if (groups.empty())
    return SmallVector<Shape>();
  auto refuse = [&] {
    return op->emitOpError("expects groups that are not empty and list each dimension of the ")
           << side << " " << type << " once, in order, but got " << groups;
  };
  SmallVector<Shape> shapes;
  int64_t next = 0;
  for (ArrayAttr group : groups.getAsRange<ArrayAttr>()) {
    if (group.empty())
      return refuse();
    shapes.emplace_back();
    for (IntegerAttr dim : group.getAsRange<IntegerAttr>()) {
      if (dim.getInt() != next || next == std::ssize(shape))
        return refuse();
      shapes.back().push_back(shape[next++]);
    }
  }
  if (next != std::ssize(shape))
    return refuse();
  return shapes;
}

static LogicalResult verifyGroup(Operation *op, const Twine &name, const Shape &from,
                                 const Shape &to) {
  Count before = getLaneCount(from);
  Count after = getLaneCount(to);
  if (before == after)
    return success();
  InFlightDiagnostic error = op->emitOpError()
                             << name << " turns " << describe(from) << " into " << describe(to);
  if (before.getDegree() != after.getDegree())
    return error << ", which changes the number of scalable dimensions from " << before.getDegree()
                 << " to " << after.getDegree()
                 << "; each one, even [1], multiplies the number of lanes by vscale";
  return error << ", which changes the number of lanes from " << describe(before) << " to "
               << describe(after);
}

/// Checks a reshape by `collapse` and then `expand`; null stands for one group of everything.
static LogicalResult verifyReshape(Operation *op, ArrayAttr collapse, ArrayAttr expand) {
  Type source = op->getOperand(0).getType();
  Type result = op->getResult(0).getType();
  if (failed(verifyLanes(op)))
    return failure();
  FailureOr<SmallVector<Shape>> from = splitIntoGroups(op, source, collapse, "source");
  if (failed(from))
    return failure();
  FailureOr<SmallVector<Shape>> to = splitIntoGroups(op, result, expand, "result");
  if (failed(to))
    return failure();

  // A 0-d vector has no dimension for a group to stand for.
  bool isZeroD = getShape(source).empty() || getShape(result).empty();
  auto isAbsent = [](ArrayAttr groups) { return !groups || groups.empty(); };
  if (isZeroD && isAbsent(collapse) && isAbsent(expand))
    return verifyGroup(op, "as a whole", getShape(source), getShape(result));
  if (from->size() != to->size() || from->empty())
    return op->emitOpError("needs as many groups in the source as in the result, and at least one "
                           "unless either is 0-d, but has ")
           << from->size() << " and " << to->size();
  for (auto [index, before, after] : llvm::enumerate(*from, *to))
    if (failed(verifyGroup(op, "group " + Twine(index), before, after)))
      return failure();
  return success();
}

/// One group for each dimension of `type`.
static ArrayAttr getSingletonGroups(VectorType type) {
  Groups groups;
  for (int64_t dim = 0; dim < type.getRank(); ++dim)
    groups.push_back({dim});
  Builder builder(type.getContext());
  return getGroupsAttr(builder, groups);
}

static LogicalResult verifyRanks(Operation *op, VectorType low, VectorType high) {
  if (low.getRank() <= high.getRank())
    return success();
  return op->emitOpError("needs the rank of ") << low << " to be at most that of " << high;
}

LogicalResult ExpandShapeOp::verify() {
  if (failed(verifyRanks(*this, getSource().getType(), getType())))
    return failure();
  return verifyReshape(*this, getSingletonGroups(getSource().getType()), getGroupsAttr());
}

LogicalResult CollapseShapeOp::verify() {
  if (failed(verifyRanks(*this, getType(), getSource().getType())))
    return failure();
  return verifyReshape(*this, getGroupsAttr(), getSingletonGroups(getType()));
}

LogicalResult ShapeCastOp::verify() {
  return verifyReshape(*this, getCollapseAttr(), getExpandAttr());
}

static LogicalResult verifyUnitDims(Operation *op, VectorType with, VectorType without,
                                    ArrayRef<int64_t> dims) {
  if (failed(verifyLanes(op)))
    return failure();
  Shape shape = getShape(with);
  int64_t end = with.getRank();
  for (int64_t dim : llvm::reverse(dims)) {
    if (dim < 0 || dim >= end)
      return op->emitOpError("expects dimensions of ") << with << " in increasing order";
    if (shape[dim] != 1)
      return op->emitOpError("needs dimension ")
             << dim << " of " << with << " to be a unit dimension, but it is "
             << describe(shape[dim])
             << (shape[dim].isFixed() ? "" : ", whose size is a multiple of vscale");
    shape.erase(shape.begin() + dim);
    end = dim;
  }
  if (shape != getShape(without))
    return op->emitOpError("expects ")
           << getVectorType(shape, with.getElementType()) << " in place of " << without;
  return success();
}

LogicalResult UnsqueezeOp::verify() {
  return verifyUnitDims(*this, getType(), getSource().getType(), getDims());
}

LogicalResult SqueezeOp::verify() {
  return verifyUnitDims(*this, getSource().getType(), getType(), getDims());
}

LogicalResult ViewOp::verify() {
  if (getSources().empty())
    return emitOpError("needs at least one source");
  if (failed(verifyLanes(*this)))
    return failure();
  Count available;
  for (Type type : getSources().getTypes()) {
    if (getElementTypeOrSelf(type) != getElementTypeOrSelf(getType()))
      return emitOpError("cannot change the element type, from ") << type << " to " << getType();
    available = available + countLanes(type);
  }
  const IndexMap &map = getMap().getValue();
  if (map.getSize() != countLanes(getType()))
    return emitOpError("has a map of ") << describe(map.getSize()) << " lanes, but its result has "
                                        << describe(countLanes(getType()));
  if (!map.getReach().isAtMost(available))
    return emitOpError("reads past the end of its sources, which have ")
           << describe(available) << " lanes";

  bool isListed = map.isSmall() || map.getForm() == IndexMap::Form::Table;
  if ((isListed && available.isFixed()) ||
      (llvm::all_equal(getSources().getTypes()) && Factoring::find(map, available)))
    return success();
  return emitOpError("on scalable vectors, or with strides over more than ")
         << IndexMap::maxTableSize
         << " lanes, needs sources of one type and a map that is a reshape, slice, transpose and "
            "broadcast of them";
}

} // namespace pleat::lanes
