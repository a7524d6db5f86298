#include "Dialect/Lanes/Lanes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Utils/ReshapeOpsUtils.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir;

#include "pleat/Dialect/Lanes/LanesDialect.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "pleat/Dialect/Lanes/LanesAttrs.cpp.inc"

#define GET_OP_CLASSES
#include "pleat/Dialect/Lanes/LanesOps.cpp.inc"

namespace pleat::lanes {

void LanesDialect::initialize() {
  // NOLINTNEXTLINE(clang-analyzer-core.StackAddressEscape): reported within MLIR's header.
  addAttributes<IndexMapAttr>();
  addOperations<
#define GET_OP_LIST
#include "pleat/Dialect/Lanes/LanesOps.cpp.inc"
      >();
}

Operation *LanesDialect::materializeConstant(OpBuilder &builder, Attribute value, Type type,
                                             Location loc) {
  if (auto poison = dyn_cast<ub::PoisonAttr>(value))
    return ub::PoisonOp::create(builder, loc, type, poison);
  return arith::ConstantOp::materialize(builder, value, type, loc);
}

//===--- Types and constants ---===//

bool hasLanes(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  if (!vector)
    return VectorType::isValidElementType(type);
  int64_t lanes = 1;
  for (int64_t size : vector.getShape())
    if (llvm::MulOverflow(lanes, size, lanes))
      return false;
  return lanes <= maxLanes;
}

Shape getShape(Type type) {
  Shape shape;
  if (auto vector = dyn_cast<VectorType>(type))
    for (auto [size, isScalable] : llvm::zip_equal(vector.getShape(), vector.getScalableDims()))
      shape.push_back(Count::term(size, isScalable ? 1 : 0));
  return shape;
}

Count countLanes(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return vector ? Count::term(vector.getNumElements(), vector.getNumScalableDims()) : 1;
}

VectorType getVectorType(ArrayRef<Count> shape, Type element) {
  SmallVector<int64_t> sizes;
  SmallVector<bool> scalable;
  for (const Count &size : shape) {
    sizes.push_back(size.getCoefficient());
    scalable.push_back(!size.isFixed());
  }
  return VectorType::get(sizes, element, scalable);
}

Type getVectorOrScalarType(ArrayRef<Count> shape, Type element) {
  return shape.empty() ? element : getVectorType(shape, element);
}

bool isReshape(Operation *op) {
  return isa<ExpandShapeOp, CollapseShapeOp, UnsqueezeOp, SqueezeOp, ShapeCastOp>(op);
}

ArrayAttr getGroupsAttr(Builder &builder, const Groups &groups) {
  return getReassociationIndicesAttribute(builder, groups);
}

TypedAttr moveConstants(ArrayRef<Attribute> sources, const IndexMap &map, Type type) {
  if (!llvm::all_of(sources,
                    llvm::IsaAndPresentPred<IntegerAttr, FloatAttr, DenseIntOrFPElementsAttr>))
    return {};
  auto getLane = [&](int64_t lane) -> Attribute {
    for (Attribute source : sources) {
      auto dense = dyn_cast<DenseElementsAttr>(source);
      int64_t size = dense ? dense.getNumElements() : 1;
      if (lane < size)
        return dense ? dense.getValues<Attribute>()[lane] : source;
      lane -= size;
    }
    llvm_unreachable("a map reads only its sources");
  };

  auto vector = dyn_cast<VectorType>(type);
  auto first = dyn_cast<DenseElementsAttr>(sources.front());
  if (sources.size() == 1 && (!first || first.isSplat()))
    return cast<TypedAttr>(vector ? DenseElementsAttr::get(vector, getLane(0)) : getLane(0));
  if (!llvm::all_of(sources, [](Attribute source) {
        return countLanes(cast<TypedAttr>(source).getType()).isFixed();
      }))
    return {};
  bool isNoLarger = first && map.getSize().isAtMost(first.getNumElements());
  if (!map.isSmall() && !isNoLarger)
    return {};
  SmallVector<Attribute> lanes;
  for (int64_t lane : map.tabulate())
    lanes.push_back(getLane(lane == IndexMap::poison ? 0 : lane));
  return cast<TypedAttr>(vector ? DenseElementsAttr::get(vector, lanes) : lanes.front());
}

//===--- The map attribute ---===//

IndexMapAttr IndexMapAttr::getTable(MLIRContext *context, ArrayRef<int64_t> lanes) {
  return get(context, IndexMap::table(lanes.vec()));
}

IndexMapAttr IndexMapAttr::getStrided(MLIRContext *context, ArrayRef<int64_t> extents,
                                      ArrayRef<int64_t> strides, int64_t offset) {
  SmallVector<Digit> digits;
  for (auto [extent, stride] : llvm::zip_equal(extents, strides))
    digits.push_back({extent, stride});
  return get(context, IndexMap::strided(digits, offset));
}

int64_t IndexMapAttr::getSourceLane(int64_t lane, int64_t vscale) const {
  return getValue().at(lane, vscale);
}

/// Parses `4`, `[4]`, `[[4]]` and so on.
static ParseResult parseTerm(AsmParser &parser, Count &term) {
  constexpr unsigned maxDegree = 16;
  unsigned degree = 0;
  while (degree < maxDegree && succeeded(parser.parseOptionalLSquare()))
    ++degree;
  SMLoc loc = parser.getCurrentLocation();
  int64_t coefficient = 0;
  if (parser.parseInteger(coefficient))
    return failure();
  if (coefficient < 0 || coefficient > maxLanes)
    return parser.emitError(loc, "expected a number from 0 to ") << maxLanes;
  term = Count::term(coefficient, degree);
  for (; degree > 0; --degree)
    if (parser.parseRSquare())
      return failure();
  return success();
}

static std::optional<IndexMap> parseStrided(AsmParser &parser) {
  SmallVector<Digit> digits;
  int64_t size = 1;
  auto parseDigit = [&]() -> ParseResult {
    SMLoc loc = parser.getCurrentLocation();
    Digit &digit = digits.emplace_back();
    if (parseTerm(parser, digit.extent) || parser.parseKeyword("by") ||
        parseTerm(parser, digit.stride))
      return failure();
    int64_t extent = digit.extent.getCoefficient();
    if (extent == 0)
      return parser.emitError(loc, "an extent must be positive");
    if (size > maxLanes / extent || digit.stride.getCoefficient() > 2 * maxLanes / extent)
      return parser.emitError(loc, "a map may span at most ") << maxLanes << " lanes";
    size *= extent;
    return success();
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseDigit))
    return std::nullopt;
  Count offset;
  bool hasTerm = succeeded(parser.parseOptionalKeyword("offset"));
  for (; hasTerm; hasTerm = succeeded(parser.parseOptionalPlus())) {
    Count term;
    if (parseTerm(parser, term))
      return std::nullopt;
    offset = offset + term;
  }
  return IndexMap::strided(digits, offset);
}

static std::optional<IndexMap> parseTable(AsmParser &parser) {
  std::vector<int64_t> entries;
  auto parseEntry = [&]() -> ParseResult {
    SMLoc loc = parser.getCurrentLocation();
    if (parser.parseInteger(entries.emplace_back()))
      return failure();
    if (entries.back() < IndexMap::poison || entries.back() > maxLanes)
      return parser.emitError(loc, "expected a lane number, or -1 for poison");
    return success();
  };
  if (parser.parseLSquare() || parser.parseCommaSeparatedList(parseEntry) || parser.parseRSquare())
    return std::nullopt;
  return IndexMap::table(std::move(entries));
}

Attribute IndexMapAttr::parse(AsmParser &parser, Type) {
  if (parser.parseLess())
    return {};
  std::optional<IndexMap> map;
  if (succeeded(parser.parseOptionalKeyword("table")))
    map = parseTable(parser);
  else if (succeeded(parser.parseKeyword("strided", " or 'table'")))
    map = parseStrided(parser);
  if (!map || parser.parseGreater())
    return {};
  return get(parser.getContext(), *map);
}

void IndexMapAttr::print(AsmPrinter &printer) const {
  printer.getStream() << '<' << getValue() << '>';
}

//===--- Verifiers ---===//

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

//===--- Folders ---===//

static OpFoldResult foldReshape(Operation *op, Attribute constant) {
  Value source = op->getOperand(0);
  Type type = op->getResult(0).getType();
  if (source.getType() == type)
    return source;
  Operation *producer = source.getDefiningOp();
  if (producer && isReshape(producer) && producer->getOperand(0).getType() == type)
    return producer->getOperand(0);
  if (auto dense = dyn_cast_if_present<DenseElementsAttr>(constant))
    return dense.reshape(cast<ShapedType>(type));
  return dyn_cast_if_present<ub::PoisonAttr>(constant);
}

OpFoldResult ExpandShapeOp::fold(FoldAdaptor adaptor) {
  return foldReshape(*this, adaptor.getSource());
}

OpFoldResult CollapseShapeOp::fold(FoldAdaptor adaptor) {
  return foldReshape(*this, adaptor.getSource());
}

OpFoldResult UnsqueezeOp::fold(FoldAdaptor adaptor) {
  return foldReshape(*this, adaptor.getSource());
}

OpFoldResult SqueezeOp::fold(FoldAdaptor adaptor) {
  return foldReshape(*this, adaptor.getSource());
}

OpFoldResult ShapeCastOp::fold(FoldAdaptor adaptor) {
  return foldReshape(*this, adaptor.getSource());
}

OpFoldResult ViewOp::fold(FoldAdaptor adaptor) {
  const IndexMap &map = getMap().getValue();
  if (map.isIdentity() && getSources().front().getType() == getType())
    return getSources().front();
  return moveConstants(adaptor.getSources(), map, getType());
}

} // namespace pleat::lanes
