// The syntax and the verifier of every op in the dialect.

#include "Dialect/Compute/Formula.h"
#include "Dialect/Compute/Structure.h"
#include "pleat/Dialect/Abstract/Abstract.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace pleat::compute {
namespace {

bool isNumber(Type type) {
  auto complex = dyn_cast<ComplexType>(type);
  return complex ? isa<FloatType>(complex.getElementType()) : type.isSignlessIntOrIndexOrFloat();
}

ParseResult parseOperands(OpAsmParser &parser, OperationState &state) {
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
  SmallVector<Type> types;
  SMLoc loc = parser.getCurrentLocation();
  return failure(parser.parseLParen() || parser.parseOperandList(operands) ||
                 parser.parseOptionalColonTypeList(types) || parser.parseRParen() ||
                 parser.resolveOperands(operands, types, loc, state.operands));
}

LogicalResult verifyKinds(ComputeOp op) {
  if (op.isInferred() &&
      (op->getNumResults() != 1 || !isa<RankedTensorType>(op->getResultTypes()[0])))
    return op.emitOpError("needs 'outs', or else a ranked tensor as its result");
  Type output = op.getOutput().getType();
  if (!isa<RankedTensorType, MemRefType, abstract::RankedType>(output))
    return op.emitOpError() << "needs a ranked tensor, memref or abstract tensor as 'outs', not "
                            << output;
  bool onMemory = isa<MemRefType>(output);
  Type result = abstract::getMaterializedType(output);
  if (onMemory && op->getNumResults() != 0)
    return op.emitOpError("has no result when 'outs' is a memref");
  if (!onMemory && (op->getNumResults() != 1 || op->getResult(0).getType() != result))
    return op.emitOpError() << "must have one result, of type " << result;
  for (Type type : op.getInputs().getTypes()) {
    bool suits =
        onMemory ? isa<MemRefType>(type) : isa<RankedTensorType, abstract::RankedType>(type);
    if (!suits && !isNumber(type))
      return op.emitOpError() << "needs scalars or ranked " << (onMemory ? "memrefs" : "tensors")
                              << " as 'ins', to go with its 'outs', not " << type;
  }
  return success();
}

LogicalResult verifyElements(ComputeOp op, const Definition &definition) {
  SmallVector<Value> operands(op.getInputs());
  operands.push_back(op.getOutput());
  for (auto [index, operand] : llvm::enumerate(operands)) {
    bool isInput = index < definition.inputs.size();
    if (isInput && !definition.inputs[index].isRead)
      continue;
    if (isInput && abstract::isAbstract(operand.getType()))
      return op.emitOpError() << "reads the elements of '" << definition.inputs[index].name
                              << "', but an abstract tensor has none";
    if (!isNumber(getScalarType(operand)))
      return op.emitOpError() << "computes with floats, complex numbers and signless integers, not "
                              << getScalarType(operand);
  }
  return success();
}

/// A name with a dot belongs to another dialect. Any other would be a misspelling, ignored.
LogicalResult verifyAttributeNames(ComputeOp op, const Definition &definition) {
  for (NamedAttribute attribute : op->getAttrs()) {
    StringRef name = attribute.getName();
    if (name == kUnsignedAttr && !isa<UnitAttr>(attribute.getValue()))
      return op.emitOpError("takes 'unsigned' without a value");
    bool isFlag = llvm::is_contained(
                      {kUnsignedAttr, kBroadcastAttr, kWideAttr, ComputeOp::kInferredAttr}, name) &&
                  isa<UnitAttr>(attribute.getValue());
    if (!isFlag && !name.contains('.') && !(definition.isInline && name == kDefinitionAttr) &&
        llvm::none_of(definition.parameters, [&](const Parameter &p) { return p.name == name; }))
      return op.emitOpError() << "has no attribute '" << name << "'";
  }
  return success();
}

LogicalResult verifySizes(ComputeOp op, const Structure &structure) {
  SmallVector<std::optional<int64_t>> extents = structure.getStaticExtents();
  SmallVector<AffineExpr> last;
  for (auto [loop, extent] : llvm::enumerate(extents))
    last.push_back(extent ? getAffineConstantExpr(*extent - 1, op.getContext())
                          : getAffineDimExpr(loop, op.getContext()));
  bool isEmpty = llvm::is_contained(extents, 0);
  for (const Structure::Use &use : structure.getUses()) {
    for (auto [dim, index] : llvm::enumerate(use.map.getResults())) {
      std::optional<int64_t> size =
          cast<RankedShaped>(use.operand.getType()).getDimSize(dim).tryGetSize();
      if (std::optional<unsigned> loop = use.spans[dim]) {
        if (size && size != extents[*loop])
          return op.emitOpError() << "has " << *extents[*loop] << " as the extent of '"
                                  << structure.getLoopName(*loop) << "', but dimension " << dim
                                  << " of '" << use.name << "' is " << *size;
        continue;
      }
      auto [least, greatest] = getBounds(index, last);
      for (AffineExpr bound : {least, greatest}) {
        auto reached = dyn_cast<AffineConstantExpr>(bound);
        if (!reached && bound.isSymbolicOrConstant())
          return op.emitOpError("has an index that overflows");
        if (reached && !isEmpty &&
            (reached.getValue() < 0 || (size && reached.getValue() >= *size)))
          return op.emitOpError() << "reaches index " << reached.getValue() << " in dimension "
                                  << dim << " of '" << use.name << "', which is "
                                  << use.operand.getType();
      }
    }
  }
  return success();
}

} // namespace

ComputeOp ComputeOp::create(OpBuilder &builder, Location loc, StringRef name, ValueRange inputs,
                            Value output, ArrayRef<NamedAttribute> attributes) {
  OperationState state(loc, name);
  state.addOperands(inputs);
  state.addOperands(output);
  state.addAttributes(attributes);
  if (!isa<MemRefType>(output.getType()))
    state.addTypes(abstract::getMaterializedType(output.getType()));
  return cast<ComputeOp>(builder.create(state));
}

ParseResult ComputeOp::parse(OpAsmParser &parser, OperationState &state) {
  if (parser.parseOptionalAttrDict(state.attributes) ||
      (succeeded(parser.parseOptionalKeyword("ins")) && parseOperands(parser, state)))
    return failure();
  size_t inputs = state.operands.size();
  SMLoc outs = parser.getCurrentLocation();
  if (failed(parser.parseOptionalKeyword("outs")))
    state.attributes.set(kInferredAttr, parser.getBuilder().getUnitAttr());
  else if (parseOperands(parser, state))
    return failure();
  else if (state.operands.size() != inputs + 1)
    return parser.emitError(outs, "takes one operand as 'outs'");
  return failure(parser.parseOptionalAttrDict(state.attributes) ||
                 parser.parseOptionalArrowTypeList(state.types));
}

void ComputeOp::print(OpAsmPrinter &printer) {
  printer.printOptionalAttrDict((*this)->getAttrs(),
                                ArrayRef<StringRef>{kInferredAttr}.take_front(isInferred()));
  if (!getInputs().empty())
    printer << " ins(" << getInputs() << " : " << getInputs().getTypes() << ")";
  if (!isInferred())
    printer << " outs(" << getOutput() << " : " << getOutput().getType() << ")";
  printer.printOptionalArrowTypeList(getResultTypes());
}

LogicalResult ComputeOp::verify() {
  if (failed(verifyKinds(*this)))
    return failure();
  FailureOr<Structure> structure = Structure::analyze(*this);
  return success(
      succeeded(structure) && succeeded(verifyAttributeNames(*this, structure->getDefinition())) &&
      succeeded(verifyElements(*this, structure->getDefinition())) &&
      succeeded(verifySizes(*this, *structure)) && succeeded(Formula::analyze(*this, *structure)));
}

void ComputeOp::getEffects(SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  for (OpOperand &operand : (*this)->getOpOperands())
    if (isa<MemRefType>(operand.get().getType()))
      effects.emplace_back(MemoryEffects::Read::get(), &operand);
  if (!isInferred() && isa<MemRefType>(getOutput().getType()))
    effects.emplace_back(MemoryEffects::Write::get(), &(*this)->getOpOperands().back());
}

LogicalResult ComputeOp::reifyResultShapes(OpBuilder &builder,
                                           ReifiedRankedShapedTypeDims &shapes) {
  for (Type type : getResultTypes()) {
    SmallVector<Value> sizes = Structure::of(*this).createOutputSizes(builder, getLoc());
    shapes.push_back(getMixedValues(cast<RankedTensorType>(type).getShape(), sizes, builder));
  }
  return success();
}

} // namespace pleat::compute
