#include "Dialect/Registers/Registers.h"

#include "Layout/IndexMap.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

#include "pleat/Dialect/Registers/RegistersDialect.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "pleat/Dialect/Registers/RegistersAttrs.cpp.inc"

#define GET_OP_CLASSES
#include "pleat/Dialect/Registers/RegistersOps.cpp.inc"

namespace pleat::registers {

void RegistersDialect::initialize() {
  addAttributes<LayoutAttr>();
  addOperations<RelayoutOp>();
}

LayoutAttr toAttribute(MLIRContext *context, const RegisterLayout &layout) {
  return LayoutAttr::get(context, layout.registerShape,
                         lanes::IndexMapAttr::getTable(context, layout.slots));
}

RegisterLayout toLayout(LayoutAttr attribute) {
  return {llvm::to_vector<2>(attribute.getRegisterShape()),
          attribute.getMap().getValue().tabulate()};
}

Attribute LayoutAttr::parse(AsmParser &parser, Type) {
  SMLoc loc = parser.getCurrentLocation();
  SmallVector<int64_t> shape;
  lanes::IndexMapAttr map;
  if (parser.parseLess() ||
      parser.parseDimensionList(shape, /*allowDynamic=*/false, /*withTrailingX=*/false) ||
      parser.parseComma() || parser.parseCustomAttributeWithFallback(map) || parser.parseGreater())
    return {};
  return parser.getChecked<LayoutAttr>(loc, parser.getContext(), shape, map);
}

void LayoutAttr::print(AsmPrinter &printer) const {
  printer << '<';
  printer.printDimensionList(getRegisterShape());
  printer << ", ";
  printer.printStrippedAttrOrType(getMap());
  printer << '>';
}

LogicalResult LayoutAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                 ArrayRef<int64_t> registerShape, lanes::IndexMapAttr map) {
  auto isFit = [](int64_t size) { return llvm::isPowerOf2_64(size) && size <= kMaxSlots; };
  if (registerShape.empty() || registerShape.size() > 2 || !llvm::all_of(registerShape, isFit))
    return emitError() << "a register has one or two dimensions, each a power of two";
  int64_t slots = map.getValue().getSize().getCoefficient();
  if (!map.getValue().isFixed() || slots > kMaxSlots)
    return emitError() << "a layout has a fixed number of lanes, at most " << kMaxSlots;
  if (int64_t lanes = llvm::product_of(registerShape); slots % lanes != 0)
    return emitError() << "the map has " << slots << " lanes, which do not fill registers of "
                       << lanes;
  return success();
}

LogicalResult RelayoutOp::verify() {
  if (getType().isScalable())
    return emitOpError("needs a vector of fixed size");
  RegisterLayout layout = toLayout(getLayout());
  int64_t elements = getType().getNumElements();
  if (int64_t highest = *llvm::max_element(layout.slots); highest >= elements)
    return emitOpError("has a layout that names element ") << highest << " of " << getType();
  if (int64_t missing = layout.findMissing(elements); missing != RegisterLayout::padding)
    return emitOpError("has a layout with no lane for element ") << missing << " of " << getType();
  return success();
}

} // namespace pleat::registers
