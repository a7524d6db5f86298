#include "Registers/VectorBuilder.h"

#include "Dialect/Lanes/Lanes.h"
#include "Dialect/Lanes/Transforms.h"
#include "Target/VectorUnit.h"
#include "Upstream/Combine.h"
#include "Upstream/Fold.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;
using vector::CombiningKind;

namespace pleat::registers {

/// Larger scratch memory comes from the heap.
constexpr int64_t kMaxStackBytes = 4096;

ArrayRef<int64_t> shapeOf(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.getShape() : ArrayRef<int64_t>();
}

int64_t countElements(Type type) { return llvm::product_of(shapeOf(type)); }

bool isLarge(Type type) {
  return isFixedVector(type) && countElements(type) > kMaxElementsInRegisters;
}

bool isFixedVector(Type type) { return isa<VectorType>(type) && !isScalable(type); }

bool touchesScalable(Operation *op) { return touches(op, isScalable); }

Type vectorOrScalar(ArrayRef<int64_t> shape, Type like) {
  Type element = getElementTypeOrSelf(like);
  return shape.empty() ? element : VectorType::get(shape, element);
}

Type registerType(int64_t lanes, Type like) {
  return vectorOrScalar(lanes == 1 ? ArrayRef<int64_t>() : lanes, like);
}

int getElementBits(Type type) {
  Type element = getElementTypeOrSelf(type);
  return element.isIndex() ? IndexType::kInternalStorageBitWidth : element.getIntOrFloatBitWidth();
}

int getLaneBits(Type type) {
  Type element = getElementTypeOrSelf(type);
  return element.isIntOrFloat() ? std::max(8U, llvm::bit_ceil(element.getIntOrFloatBitWidth()))
                                : 64;
}

int getNativeLanes(const Target &target, Type type) {
  int bits = getLaneBits(type);
  return bits > 64 ? 1 : std::min(target.vectorBits / bits, target.vectorUnit->maxLanes);
}

bool isRegister(const Target &target, Type type) {
  ArrayRef<int64_t> shape = shapeOf(type);
  return shape.size() == 1 && shape[0] > 1 && llvm::isPowerOf2_64(shape[0]) &&
         shape[0] <= getNativeLanes(target, type);
}

bool isLanewise(Operation *op) {
  if (!isa<vector::BitCastOp, UnrealizedConversionCastOp>(op))
    return lanes::isElementwise(op);
  if (op->getNumOperands() != 1 || op->getNumResults() != 1)
    return false;
  auto from = dyn_cast<VectorType>(op->getOperand(0).getType());
  auto to = dyn_cast<VectorType>(op->getResult(0).getType());
  return from && to && from.getShape() == to.getShape();
}

Attribute getConstant(const Lane &lane) {
  Attribute value;
  if (!lane.source || !matchPattern(lane.source, m_Constant(&value)))
    return {};
  if (auto dense = dyn_cast<DenseIntOrFPElementsAttr>(value))
    return dense.getValues<Attribute>()[lane.index];
  if (auto sparse = dyn_cast<SparseElementsAttr>(value))
    return *(sparse.value_begin<Attribute>() + lane.index);
  return isa<IntegerAttr, FloatAttr>(value) ? value : Attribute();
}

Region *getThreadScope(Region *region) {
  while (!isa<FunctionOpInterface, scf::ParallelOp, scf::ForallOp, ModuleOp>(region->getParentOp()))
    region = region->getParentRegion();
  return region;
}

//===--- Constants and masks ---===//

Value VectorBuilder::count(const Count &number) {
  if (number.isFixed())
    return index(number.getCoefficient());
  Value leading = index(number.getCoefficient());
  for (unsigned power = 0; power < number.getDegree(); ++power)
    leading = times(vector::VectorScaleOp::create(*this), leading);
  Count rest = number - Count::term(number.getCoefficient(), number.getDegree());
  return rest == 0 ? leading : arith::AddIOp::create(*this, leading, count(rest));
}

Value VectorBuilder::add(Value value, int64_t number) {
  return number == 0 ? value : plus(value, index(number));
}

Value VectorBuilder::constant(Type type, ArrayRef<Attribute> elements) {
  if (auto vector = dyn_cast<VectorType>(type))
    return arith::ConstantOp::create(*this, DenseElementsAttr::get(vector, elements));
  if (!lanes::hasSignedness(type))
    return arith::ConstantOp::create(*this, cast<TypedAttr>(elements.front()));
  // Only vector constants may be signed or unsigned.
  Value bits = arith::ConstantOp::create(
      *this, getIntegerAttr(getIntegerType(type.getIntOrFloatBitWidth()),
                            cast<IntegerAttr>(elements.front()).getValue()));
  return relabel(type, bits);
}

Value VectorBuilder::integers(Type type, ArrayRef<int64_t> elements) {
  return constant(type, llvm::map_to_vector(elements, [&](int64_t element) -> Attribute {
                    return getIntegerAttr(getElementTypeOrSelf(type), element);
                  }));
}

Value VectorBuilder::zero(Type type) {
  if (isa<LLVM::LLVMPointerType>(getElementTypeOrSelf(type)))
    return LLVM::ZeroOp::create(*this, type);
  return constant(type, Attribute(getZeroAttr(getElementTypeOrSelf(type))));
}

Value VectorBuilder::poison(Type type) { return ub::PoisonOp::create(*this, type); }

Value VectorBuilder::splat(Value scalar, Type type) {
  if (Attribute known = getConstant({scalar}))
    return constant(type, known);
  return type == scalar.getType() ? scalar : vector::BroadcastOp::create(*this, type, scalar);
}

Value VectorBuilder::recast(Value value, Type to) {
  Type from = getElementTypeOrSelf(value);
  if (from == to)
    return value;
  Type fromBits = getIntegerType(getElementBits(from));
  Type toBits = getIntegerType(getElementBits(to));
  if (from.isIndex() || to.isIndex() || fromBits != toBits) {
    value = castInteger(from.isIndex() ? value : recast(value, fromBits), toBits);
    return to.isIndex() ? castInteger(value, to) : recast(value, to);
  }
  Type type = withElement(value.getType(), to);
  if (!lanes::hasSignedness(from) && !lanes::hasSignedness(to))
    return folded<arith::BitcastOp>(*this, type, value);
  if (from.isFloat() || to.isFloat())
    return recast(recast(value, toBits), to);
  return relabel(type, value);
}

Value VectorBuilder::promote(Value value, Type element) {
  Type from = getElementTypeOrSelf(value);
  Type type = withElement(value.getType(), element);
  if (from == element || !element.isFloat())
    return castInteger(value, element);
  if (from.isFloat())
    return arith::ExtFOp::create(*this, type, value);
  return arith::SIToFPOp::create(*this, type, from.isIndex() ? recast(value, getI64Type()) : value);
}

Value VectorBuilder::coordinate(VectorType type, size_t dim) {
  int64_t size = type.getDimSize(dim);
  if (!isLarge(type)) {
    int64_t stride = computeStrides(type.getShape())[dim];
    return integers(type, llvm::map_to_vector(llvm::seq(type.getNumElements()),
                                              [&](int64_t lane) { return lane / stride % size; }));
  }
  VectorType line = VectorType::get(size, type.getElementType());
  Value ramp = isLarge(line)
                   ? castInteger(vector::StepOp::create(*this, line.clone(getIndexType())),
                                 type.getElementType())
                   : coordinate(line, 0);
  Sizes from(type.getRank(), -1);
  from[dim] = 0;
  return arrange(ramp, from, type);
}

Value VectorBuilder::maskBelow(ArrayRef<int64_t> shape, ArrayRef<Value> bounds) {
  Value mask;
  for (auto [dim, size, bound] : llvm::enumerate(shape, bounds)) {
    if (!bound || getConstantIntValue(bound).value_or(0) >= size)
      continue;
    // The bound is clamped, so that narrowing it cannot change the mask.
    auto type = VectorType::get(shape, getIntegerType(llvm::isInt<32>(size) ? 32 : 64));
    Value clamped =
        folded<arith::MinSIOp>(*this, folded<arith::MaxSIOp>(*this, bound, index(0)), index(size));
    Value limit = splat(castInteger(clamped, type.getElementType()), type);
    mask = both(mask, is(coordinate(type, dim), IntTest::slt, limit));
  }
  return mask;
}

Value VectorBuilder::maskBelow(Type like, ArrayRef<Value> bounds) {
  if (!isScalable(like) || llvm::all_of(bounds, std::logical_not()))
    return maskBelow(shapeOf(like), bounds);
  SmallVector<Value> all;
  for (auto [size, bound] : llvm::zip_equal(lanes::getShape(like), bounds))
    all.push_back(bound ? bound : count(size));
  return vector::CreateMaskOp::create(*this, cast<VectorType>(like).clone(getI1Type()), all);
}

Value VectorBuilder::countSet(Value mask) {
  Value ones =
      arith::ExtUIOp::create(*this, cast<VectorType>(mask.getType()).clone(getI8Type()), mask);
  return arith::IndexCastUIOp::create(*this, getIndexType(),
                                      vector::ReductionOp::create(*this, CombiningKind::ADD, ones));
}

//===--- Views ---===//

Value VectorBuilder::view(ArrayRef<Lane> lanes, Type type) {
  lanes::Movement movement = lanes::Movement::fromLanes(lanes);
  return movement.sources.empty() ? poison(type)
                                  : lanes::createView(*this, getLoc(), movement, type);
}

Value VectorBuilder::pick(Value source, ArrayRef<int64_t> elements, Value filler) {
  return view(llvm::map_to_vector(
                  elements, [&](int64_t at) { return at < 0 ? Lane{filler} : Lane{source, at}; }),
              vectorOrScalar(std::ssize(elements), source.getType()));
}

Value VectorBuilder::reshape(Value source, Type type) {
  return lanes::createView(*this, getLoc(), lanes::Movement::identity(source), type);
}

Value VectorBuilder::arrange(Value source, ArrayRef<int64_t> from, Type type,
                             ArrayRef<int64_t> origin) {
  Shape shape = lanes::getShape(source.getType());
  Axes axes{llvm::to_vector(from), llvm::to_vector(origin)};
  axes.offsets.resize(shape.size());
  IndexMap map = axes.toMap(shape, lanes::getShape(type));
  return lanes::createView(*this, getLoc(), {{source}, map}, type);
}

ValueRange VectorBuilder::cloneOn(Operation *op, ValueRange operands) {
  auto vector = dyn_cast<VectorType>(operands.back().getType());
  auto types = llvm::map_to_vector(op->getResultTypes(), [&](Type type) {
    return vector ? vector.clone(getElementTypeOrSelf(type)) : getElementTypeOrSelf(type);
  });
  if (!vector && isa<vector::FMAOp>(op))
    return math::FmaOp::create(*this, operands[0], operands[1], operands[2])->getResults();
  if (!vector && isa<vector::BitCastOp>(op)) {
    Value one = splat(operands[0], VectorType::get(1, operands[0].getType()));
    return vector::ExtractOp::create(
               *this, vector::BitCastOp::create(*this, VectorType::get(1, types[0]), one), 0)
        ->getResults();
  }
  return insert(Operation::create(op->getLoc(), op->getName(), types, operands,
                                  op->getDiscardableAttrDictionary(), op->getPropertiesStorage(),
                                  {}, 0))
      ->getResults();
}

//===--- Reductions ---===//

static Attribute getNeutralFloat(CombiningKind kind, FloatType type) {
  const llvm::fltSemantics &format = type.getFloatSemantics();
  if (kind == CombiningKind::ADD)
    return FloatAttr::get(type, APFloat::getZero(format, /*Negative=*/true));
  if (kind == CombiningKind::MUL)
    return FloatAttr::get(type, 1);
  // Small floats may lack NaN and infinity.
  bool skipsNaN = kind == CombiningKind::MINNUMF || kind == CombiningKind::MAXNUMF;
  if (skipsNaN && APFloat::semanticsHasNaN(format))
    return FloatAttr::get(type, APFloat::getQNaN(format));
  bool isLowest = kind == CombiningKind::MAXIMUMF || kind == CombiningKind::MAXNUMF;
  if (APFloat::semanticsHasInf(format))
    return FloatAttr::get(type, APFloat::getInf(format, isLowest));
  if (isLowest && !APFloat::semanticsHasSignedRepr(format))
    return FloatAttr::get(type, APFloat::getSmallest(format));
  return FloatAttr::get(type, APFloat::getLargest(format, isLowest));
}

static APInt getNeutralInteger(CombiningKind kind, unsigned bits) {
  switch (kind) {
  case CombiningKind::MUL:
    return APInt(bits, 1);
  case CombiningKind::MINUI:
  case CombiningKind::AND:
    return APInt::getAllOnes(bits);
  case CombiningKind::MINSI:
    return APInt::getSignedMaxValue(bits);
  case CombiningKind::MAXSI:
    return APInt::getSignedMinValue(bits);
  default:
    return APInt::getZero(bits);
  }
}

arith::FastMathFlags admitNeutrals(arith::FastMathFlags flags) {
  return bitEnumClear(flags, arith::FastMathFlags::nnan | arith::FastMathFlags::ninf);
}

Value VectorBuilder::neutral(CombiningKind kind, Type type) {
  Type element = getElementTypeOrSelf(type);
  if (auto real = dyn_cast<FloatType>(element))
    return constant(type, getNeutralFloat(kind, real));
  APInt bits = getNeutralInteger(kind, getElementBits(element));
  return constant(type, Attribute(getIntegerAttr(element, bits)));
}

Value VectorBuilder::combine(CombiningKind kind, Value a, Value b, arith::FastMathFlags flags) {
  return foldedCombination(*this, getLoc(), kind, a, b,
                           arith::FastMathFlagsAttr::get(getContext(), flags));
}

//===--- Memory ---===//

Value VectorBuilder::allocate(Type type) {
  Region *scope = getThreadScope(getInsertionBlock()->getParent());
  InsertionGuard guard(*this);
  setInsertionPointToStart(&scope->front());
  Sizes shape;
  SmallVector<Value> scaled;
  for (const Count &size : lanes::getShape(type)) {
    shape.push_back(size.isFixed() ? size.getCoefficient() : ShapedType::kDynamic);
    if (!size.isFixed())
      scaled.push_back(count(size));
  }
  auto memref = MemRefType::get(shape, getElementTypeOrSelf(type));
  if (countElements(type) <= kMaxStackBytes * 8 / getLaneBits(type))
    return memref::AllocaOp::create(*this, memref, scaled, getI64IntegerAttr(64));
  Value memory = memref::AllocOp::create(*this, memref, scaled);
  for (Block &block : *scope) {
    if (block.hasNoSuccessors() && block.mightHaveTerminator()) {
      setInsertionPoint(&block.back());
      memref::DeallocOp::create(*this, memory);
    }
  }
  return memory;
}

Value VectorBuilder::keepInMemory(Value vector) {
  InsertionGuard guard(*this);
  auto type = cast<VectorType>(vector.getType());
  ElementsAttr elements;
  if (!matchPattern(vector, m_Constant(&elements)) || elements.isSplat()) {
    setInsertionPointAfterValue(vector);
    Value memory = allocate(type);
    writeWhole(vector, memory);
    return memory;
  }
  Operation *module = SymbolTable::getNearestSymbolTable(vector.getDefiningOp());
  auto memref = MemRefType::get(type.getShape(), type.getElementType());
  auto tensor = RankedTensorType::get(type.getShape(), type.getElementType());
  if (auto dense = dyn_cast<DenseElementsAttr>(elements))
    elements = dense.reshape(tensor);
  else if (auto resource = dyn_cast<DenseResourceElementsAttr>(elements))
    elements = DenseResourceElementsAttr::get(tensor, resource.getRawHandle());
  else
    elements = DenseElementsAttr::get(tensor, llvm::to_vector(elements.getValues<Attribute>()));
  OpBuilder detached(getContext());
  auto global =
      memref::GlobalOp::create(detached, getLoc(), "pleat.vector", getStringAttr("private"), memref,
                               elements, /*constant=*/true, getI64IntegerAttr(64));
  StringAttr name = SymbolTable(module).insert(global, module->getRegion(0).front().begin());
  setInsertionPointAfterValue(vector);
  return memref::GetGlobalOp::create(*this, memref, name);
}

Value VectorBuilder::reinterpret(Value memory, OpFoldResult offset, ArrayRef<int64_t> sizes,
                                 ArrayRef<int64_t> strides) {
  return memref::ReinterpretCastOp::create(*this, memory, offset,
                                           getAsIndexOpFoldResult(getContext(), sizes),
                                           getAsIndexOpFoldResult(getContext(), strides));
}

Value VectorBuilder::readWhole(Value memory, Type type) {
  SmallVector<Value> origin(cast<MemRefType>(memory.getType()).getRank(), index(0));
  if (!isa<VectorType>(type))
    return memref::LoadOp::create(*this, memory, origin);
  return vector::LoadOp::create(*this, type, memory, origin);
}

void VectorBuilder::writeWhole(Value value, Value memory) {
  SmallVector<Value> origin(cast<MemRefType>(memory.getType()).getRank(), index(0));
  if (isa<VectorType>(value.getType()))
    vector::StoreOp::create(*this, value, memory, origin);
  else
    memref::StoreOp::create(*this, value, memory, origin);
}

} // namespace pleat::registers
