#include "Dialect/Lanes/Lanes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Utils/ReshapeOpsUtils.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/InliningUtils.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir;

#include "pleat/Dialect/Lanes/LanesDialect.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "pleat/Dialect/Lanes/LanesAttrs.cpp.inc"

#define GET_OP_CLASSES
#include "pleat/Dialect/Lanes/LanesOps.cpp.inc"

namespace pleat::lanes {
namespace {

struct AlwaysInline : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;
  bool isLegalToInline(Operation *, Region *, bool, IRMapping &) const final { return true; }
};

} // namespace

void LanesDialect::initialize() {
  // NOLINTNEXTLINE(clang-analyzer-core.StackAddressEscape): reported within MLIR's header.
  addAttributes<IndexMapAttr>();
  addOperations<
#define GET_OP_LIST
#include "pleat/Dialect/Lanes/LanesOps.cpp.inc"
      >();
  addInterfaces<AlwaysInline>();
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

bool hasSignedness(Type type) {
  Type element = getElementTypeOrSelf(type);
  return element.isInteger() && !element.isSignlessInteger();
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
