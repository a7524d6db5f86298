// Takes each memref apart into a buffer and integers, as a CPU's descriptor does. Only buffers then
// pass between the host and its kernels.

#include "Dispatch/Buffers.h"
#include "Dispatch/Steps.h"
#include "Support/Steps.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pleat::dispatch {
namespace {

using Values = SmallVector<Value>;

/// Inside a loop or branch, a copy of more elements than this is left to the host.
constexpr int64_t kMaxCopyInKernel = 4096;
/// Buffers have no addresses. These made-up ones keep them apart, even in their low 32 bits.
constexpr int64_t kAddressStep = (int64_t{1} << 40) + 64;

/// Element `i` begins at the scalar `start + (offset + i * strides) * countScalars(element)`.
struct View {
  Value buffer;
  Value address;
  Value start;
  Value offset;
  Values sizes;
  Values strides;
};

Type elementOf(Value memref) { return cast<BaseMemRefType>(memref.getType()).getElementType(); }

bool isZero(Value value) { return isZeroInteger(value); }

/// Whether `op` may look at the size of a 1-D memref.
bool needsSize(Operation *op) {
  if (auto transfer = dyn_cast<VectorTransferOpInterface>(op))
    return transfer.hasOutOfBoundsDim();
  return !isa<vector::LoadOp, vector::StoreOp, vector::MaskedLoadOp, vector::MaskedStoreOp,
              vector::GatherOp, vector::ScatterOp, vector::ExpandLoadOp, vector::CompressStoreOp,
              memref::AtomicRMWOp, memref::GenericAtomicRMWOp>(op);
}

class ViewLowering {
public:
  ViewLowering(HostFunction &function, SymbolTable &symbols)
      : function(function), symbols(symbols), b(function.op.getLoc(), function.op.getContext()) {}

  LogicalResult run() {
    function.op.walk([&](Operation *op) {
      carriesAddresses |= isa<memref::ExtractAlignedPointerAsIndexOp>(op);
      carriesStarts |= isa<memref::ViewOp, vector::TypeCastOp>(op);
    });
    Block &body = function.op.front();
    SmallVector<Operation *> ops(llvm::make_pointer_range(body));
    SmallVector<unsigned> readOnly = lowerArguments(body);
    if (!llvm::all_of(ops, [&](Operation *op) { return succeeded(lower(op)); }))
      return failure();
    for (Operation *op : replaced)
      op->dropAllReferences();
    for (Operation *op : replaced)
      op->erase();
    for (BlockArgument argument : replacedArguments)
      argument.getOwner()->eraseArgument(argument.getArgNumber());
    function.op.setType(
        b.getFunctionType(body.getArgumentTypes(), body.getTerminator()->getOperandTypes()));
    for (unsigned number : readOnly)
      function.op.setArgAttr(number, kReadOnlyTag, b.getUnitAttr());
    return success();
  }

private:
  Value constant(int64_t number) { return arith::ConstantIndexOp::create(b, number); }
  Value valueOf(OpFoldResult mixed) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(), mixed);
  }
  Values valuesOf(ArrayRef<OpFoldResult> mixed) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(), mixed);
  }
  Value add(Value left, Value right) { return b.createOrFold<arith::AddIOp>(left, right); }
  Value multiply(Value left, Value right) { return b.createOrFold<arith::MulIOp>(left, right); }
  Value multiply(Value left, int64_t right) { return multiply(left, constant(right)); }
  Value product(ArrayRef<Value> factors) {
    Value result = constant(1);
    for (Value factor : factors)
      result = multiply(result, factor);
    return result;
  }
  Value equals(Value left, int64_t right) {
    return b.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::eq, left, constant(right));
  }

  Values rowMajor(ArrayRef<Value> sizes, Value innermost) {
    Values strides(sizes.size(), innermost);
    for (size_t dim = sizes.size(); dim-- > 1;)
      strides[dim - 1] = multiply(strides[dim], sizes[dim]);
    return strides;
  }

  View makeDense(View view, Values sizes) {
    view.offset = constant(0);
    view.strides = rowMajor(sizes, constant(1));
    view.sizes = std::move(sizes);
    return view;
  }

  View makeWhole(Value buffer, Values sizes) {
    return makeDense({buffer, constant(++bufferCount * kAddressStep), constant(0)},
                     std::move(sizes));
  }

  Value retype(Value buffer, Type element) {
    Type type = bufferOf(scalarOf(element));
    return buffer.getType() == type
               ? buffer
               : UnrealizedConversionCastOp::create(b, type, buffer).getResult(0);
  }

  Value positionOf(const View &view, Type element, ValueRange indices) {
    Value position = view.offset;
    for (auto [index, stride] : llvm::zip(indices, view.strides))
      position = add(position, multiply(index, stride));
    return add(view.start, multiply(position, countScalars(element)));
  }

  /// Records `view`, sharpened by what the type of `memref` knows.
  void define(Value memref, View view) {
    if (auto type = dyn_cast<MemRefType>(memref.getType())) {
      auto sharpen = [&](Value &value, int64_t known) {
        if (ShapedType::isStatic(known))
          value = constant(known);
      };
      auto [strides, offset] = type.getStridesAndOffset();
      view.sizes.resize(type.getRank(), view.offset);
      view.strides.resize(type.getRank(), view.offset);
      sharpen(view.offset, offset);
      for (int64_t dim : llvm::seq(type.getRank())) {
        sharpen(view.sizes[dim], type.getDimSize(dim));
        sharpen(view.strides[dim], strides[dim]);
      }
    }
    views[memref] = std::move(view);
  }

  /// Gives the positions of the buffers that are never written.
  SmallVector<unsigned> lowerArguments(Block &body) {
    b.setInsertionPointToStart(&body);
    SmallVector<unsigned> readOnly;
    unsigned count = body.getNumArguments();
    for (auto [number, operand] : llvm::enumerate(function.signature.arguments)) {
      BlockArgument argument = body.getArgument(number);
      auto takeAll = [&](ArrayRef<int64_t> numbers) {
        return llvm::map_to_vector(numbers, [&](int64_t known) -> Value {
          return ShapedType::isStatic(known) ? constant(known)
                                             : body.addArgument(b.getIndexType(), b.getLoc());
        });
      };
      if (operand.kind != Operand::Kind::MemRef)
        readOnly.push_back(body.getNumArguments() - count);
      Value buffer = body.addArgument(bufferOf(scalarOf(elementOf(argument))), b.getLoc());
      View view = makeWhole(buffer, takeAll(operand.shape));
      if (!operand.strides.empty())
        view.strides = takeAll(operand.strides);
      // The buffer begins at the first element, whatever offset the layout claims.
      view.start = constant(-operand.offset * countScalars(elementOf(argument)));
      carriesStarts |= operand.offset != 0;
      define(argument, view);
      replacedArguments.push_back(argument);
    }
    return readOnly;
  }

  /// The parts of `view` that its type leaves open.
  SmallVector<Value *> openParts(View &view, MemRefType type) const {
    SmallVector<Value *> parts{&view.buffer};
    if (carriesAddresses)
      parts.push_back(&view.address);
    if (carriesStarts)
      parts.push_back(&view.start);
    auto [strides, offset] = type.getStridesAndOffset();
    if (ShapedType::isDynamic(offset))
      parts.push_back(&view.offset);
    for (int64_t dim : llvm::seq(type.getRank())) {
      if (type.isDynamicDim(dim))
        parts.push_back(&view.sizes[dim]);
      if (ShapedType::isDynamic(strides[dim]) && !type.getLayout().isIdentity())
        parts.push_back(&view.strides[dim]);
    }
    return parts;
  }

  Values takeApart(ValueRange values) {
    Values flat;
    for (Value value : values) {
      if (!isMemRef(value))
        flat.push_back(value);
      else
        for (Value *part : openParts(views[value], cast<MemRefType>(value.getType())))
          flat.push_back(*part);
    }
    return flat;
  }

  SmallVector<Type> takeTypesApart(TypeRange types) {
    SmallVector<Type> flat;
    for (Type type : types) {
      auto memref = dyn_cast<MemRefType>(type);
      flat.push_back(memref ? bufferOf(scalarOf(memref.getElementType())) : type);
      if (!memref)
        continue;
      View blank{.sizes = Values(memref.getRank()), .strides = Values(memref.getRank())};
      flat.append(openParts(blank, memref).size() - 1, b.getIndexType());
    }
    return flat;
  }

  /// Lets `flat` stand for `values`.
  void putTogether(ValueRange values, ValueRange flat) {
    auto next = flat.begin();
    for (Value value : values) {
      auto type = dyn_cast<MemRefType>(value.getType());
      if (!type) {
        value.replaceAllUsesWith(*next++);
        continue;
      }
      Value zero = constant(0);
      View view{{}, zero, zero, zero, Values(type.getRank(), zero), Values(type.getRank(), zero)};
      for (Value *part : openParts(view, type))
        *part = *next++;
      define(value, view);
      if (type.getLayout().isIdentity())
        define(value, makeDense(view, views[value].sizes));
    }
  }

  LogicalResult lowerRegions(Operation *op) {
    for (Region &region : op->getRegions())
      for (Operation &inner : llvm::make_early_inc_range(region.getOps()))
        if (failed(lower(&inner)))
          return failure();
    return success();
  }

  LogicalResult lowerCarried(Operation *op) {
    OperationState state(op->getLoc(), op->getName(), takeApart(op->getOperands()),
                         takeTypesApart(op->getResultTypes()), op->getAttrs());
    for (Region &region : op->getRegions())
      state.addRegion()->takeBody(region);
    Operation *flat = b.create(state);
    putTogether(op->getResults(), flat->getResults());
    replaced.push_back(op);
    for (Region &region : flat->getRegions()) {
      if (region.empty())
        continue;
      SmallVector<BlockArgument> before(region.getArguments());
      SmallVector<Type> types = takeTypesApart(region.getArgumentTypes());
      region.addArguments(types, SmallVector<Location>(types.size(), op->getLoc()));
      b.setInsertionPointToStart(&region.front());
      putTogether(ArrayRef(before), region.getArguments().drop_front(before.size()));
      replacedArguments.append(before);
    }
    return lowerRegions(flat);
  }

  FailureOr<View> allocate(Operation *op, Type element, const Values &sizes) {
    // Saturating, so that a size which is negative or overflows is too large.
    Value most = constant(kTooManyElements);
    Value count = constant(countScalars(element));
    for (Value size : sizes) {
      Value factor = b.createOrFold<arith::MinUIOp>(size, most);
      count = isOneInteger(count) ? factor
                                  : b.createOrFold<arith::MinUIOp>(multiply(count, factor), most);
    }
    if (!op->getParentOfType<gpu::LaunchOp>())
      return makeWhole(memref::AllocOp::create(b, bufferOf(scalarOf(element)), count), sizes);
    std::optional<int64_t> known = getConstantIntValue(count);
    if (!known)
      return emitError(op->getLoc(), "a kernel cannot allocate a buffer of dynamic size");
    return makeWhole(memref::AllocaOp::create(b, MemRefType::get({*known}, scalarOf(element))),
                     sizes);
  }

  void copy(Operation *op, Type element, const View &from, const View &to, bool areDense) {
    Value count = multiply(product(from.sizes), countScalars(element));
    bool isSmall = getConstantIntValue(count).value_or(kTooManyElements) <= kMaxCopyInKernel;
    if (areDense && !op->getParentOfType<gpu::LaunchOp>() &&
        (!isSmall || op->getParentOp() == function.op)) {
      Value source = takeRange(b, from.buffer, from.start, count);
      memref::CopyOp::create(b, source, takeRange(b, to.buffer, to.start, count));
      return;
    }
    size_t rank = from.sizes.size();
    scf::buildLoopNest(b, b.getLoc(), Values(rank, constant(0)), from.sizes,
                       Values(rank, constant(1)), [&](OpBuilder &, Location, ValueRange at) {
                         Value value =
                             loadElement(b, element, from.buffer, positionOf(from, element, at));
                         storeElement(b, value, to.buffer, positionOf(to, element, at));
                       });
  }

  View subview(memref::SubViewOp op, const View &source) {
    View view{source.buffer, source.address, source.start, source.offset};
    llvm::SmallBitVector dropped = op.getDroppedDims();
    for (auto [dim, offset, size, step] :
         llvm::enumerate(op.getMixedOffsets(), op.getMixedSizes(), op.getMixedStrides())) {
      view.offset = add(view.offset, multiply(valueOf(offset), source.strides[dim]));
      if (dropped.test(dim))
        continue;
      view.sizes.push_back(valueOf(size));
      view.strides.push_back(multiply(valueOf(step), source.strides[dim]));
    }
    return view;
  }

  View expand(memref::ExpandShapeOp op, const View &source) {
    View view{source.buffer, source.address, source.start, source.offset,
              valuesOf(getMixedValues(op.getStaticOutputShape(), op.getOutputShape(), b))};
    for (auto [group, stride] : llvm::zip(op.getReassociationIndices(), source.strides))
      view.strides.append(
          rowMajor(ArrayRef(view.sizes).slice(group.front(), group.size()), stride));
    view.strides.resize(view.sizes.size(), constant(1));
    return view;
  }

  View collapse(memref::CollapseShapeOp op, const View &source) {
    View view{source.buffer, source.address, source.start, source.offset};
    for (const ReassociationIndices &group : op.getReassociationIndices()) {
      view.sizes.push_back(product(ArrayRef(source.sizes).slice(group.front(), group.size())));
      // The stride of a dimension of size one means nothing.
      Value stride = source.strides[group.front()];
      for (int64_t dim : llvm::drop_begin(group))
        stride = b.createOrFold<arith::SelectOp>(equals(source.sizes[dim], 1), stride,
                                                 source.strides[dim]);
      view.strides.push_back(stride);
    }
    return op.getResultType().getLayout().isIdentity() ? makeDense(view, view.sizes) : view;
  }

  FailureOr<View> reshape(memref::ReshapeOp op, const View &source) {
    auto type = dyn_cast<MemRefType>(op.getType());
    if (!type)
      return emitError(op.getLoc(), "a Vulkan device cannot reshape to a dynamic rank");
    const View &shape = views[op.getShape()];
    Values sizes;
    for (int64_t dim : llvm::seq(type.getRank())) {
      Type element = elementOf(op.getShape());
      Value size = loadElement(b, element, shape.buffer, positionOf(shape, element, constant(dim)));
      sizes.push_back(getValueOrCreateCastToIndexLike(b, b.getLoc(), b.getIndexType(), size));
    }
    return makeDense(source, sizes);
  }

  View viewBytes(memref::ViewOp op, View view) {
    Value bytes = add(view.start, op.getByteShift());
    Value unit = constant(bytesOf(scalarOf(elementOf(op))));
    cf::AssertOp::create(b, equals(b.createOrFold<arith::RemSIOp>(bytes, unit), 0),
                         "on a device, a view must begin at a multiple of its element's size");
    view.buffer = retype(view.buffer, elementOf(op));
    view.start = b.createOrFold<arith::DivSIOp>(bytes, unit);
    return makeDense(view, valuesOf(getMixedValues(op.getType().getShape(), op.getSizes(), b)));
  }

  /// The view that is the one result of `op`.
  FailureOr<View> derive(Operation *op) {
    Value result = op->getResult(0);
    auto type = dyn_cast<MemRefType>(result.getType());
    View source = op->getNumOperands() > 0 ? views.lookup(op->getOperand(0)) : View();
    return llvm::TypeSwitch<Operation *, FailureOr<View>>(op)
        .Case<memref::CastOp, memref::AssumeAlignmentOp>([&](auto) { return source; })
        .Case([&](memref::SubViewOp slice) { return subview(slice, source); })
        .Case([&](memref::ExpandShapeOp shape) { return expand(shape, source); })
        .Case([&](memref::CollapseShapeOp shape) { return collapse(shape, source); })
        .Case([&](memref::ReshapeOp shape) { return reshape(shape, source); })
        .Case([&](memref::ViewOp view) { return viewBytes(view, source); })
        .Case<memref::AllocOp, memref::AllocaOp>([&](auto alloc) {
          return allocate(op, type.getElementType(), valuesOf(alloc.getMixedSizes()));
        })
        .Case([&](ub::PoisonOp) { return allocate(op, elementOf(result), {constant(0)}); })
        .Case([&](bufferization::CloneOp) {
          FailureOr<View> view = allocate(op, elementOf(result), source.sizes);
          if (succeeded(view))
            copy(op, elementOf(result), source, *view, isDense(op->getOperand(0)));
          return view;
        })
        .Case([&](memref::ReinterpretCastOp cast) {
          source.offset = valueOf(cast.getMixedOffsets().front());
          source.sizes = valuesOf(cast.getMixedSizes());
          source.strides = valuesOf(cast.getMixedStrides());
          return source;
        })
        .Case([&](memref::TransposeOp transpose) {
          source.sizes = applyPermutationMap<Value>(transpose.getPermutation(), source.sizes);
          source.strides = applyPermutationMap<Value>(transpose.getPermutation(), source.strides);
          return source;
        })
        .Case([&](vector::TypeCastOp) {
          source.start = positionOf(source, elementOf(op->getOperand(0)), {});
          return makeDense(source, {});
        })
        .Case([&](memref::GetGlobalOp global) {
          OpBuilder::InsertionGuard guard(b);
          b.setInsertionPointToStart(&function.op.front());
          Operation *hoisted = b.clone(*global);
          if (symbols.lookup<memref::GlobalOp>(global.getName()).getConstant())
            hoisted->setAttr(kReadOnlyTag, b.getUnitAttr());
          return makeWhole(retype(hoisted->getResult(0), type.getElementType()),
                           valuesOf(getAsIndexOpFoldResult(b.getContext(), type.getShape())));
        })
        .Default([&](Operation *) { return refuse(op); });
  }

  static bool isDense(Value memref) {
    auto type = dyn_cast<MemRefType>(memref.getType());
    return type && type.getLayout().isIdentity();
  }

  static LogicalResult refuse(Operation *op) {
    return emitError(op->getLoc())
           << "a Vulkan device cannot run '" << op->getName() << "' of type "
           << FunctionType::get(op->getContext(), op->getOperandTypes(), op->getResultTypes());
  }

  /// What `op` gives in place of its results, if it only looks at a view or at one element.
  std::optional<Values> inspect(Operation *op) {
    Value memref = op->getOperand(isa<memref::StoreOp>(op) ? 1 : 0);
    if (!isMemRef(memref))
      return std::nullopt;
    View view = views[memref];
    Type element = elementOf(memref);
    return llvm::TypeSwitch<Operation *, std::optional<Values>>(op)
        .Case<memref::DeallocOp, memref::PrefetchOp>([&](auto) { return Values(); })
        .Case([&](memref::RankOp) { return Values{constant(std::ssize(view.sizes))}; })
        .Case([&](memref::DimOp dim) {
          Value size = constant(0);
          for (auto [number, candidate] : llvm::enumerate(view.sizes))
            size = b.createOrFold<arith::SelectOp>(equals(dim.getIndex(), number), candidate, size);
          return Values{size};
        })
        .Case([&](memref::LoadOp load) {
          return Values{
              loadElement(b, element, view.buffer, positionOf(view, element, load.getIndices()))};
        })
        .Case([&](memref::StoreOp store) {
          storeElement(b, store.getValue(), view.buffer,
                       positionOf(view, element, store.getIndices()));
          return Values();
        })
        .Case([&](memref::CopyOp both) {
          copy(op, element, view, views[both.getTarget()],
               llvm::all_of(op->getOperands(), isDense));
          return Values();
        })
        .Case([&](memref::ExtractAlignedPointerAsIndexOp) {
          return Values{add(view.address, multiply(view.start, bytesOf(scalarOf(element))))};
        })
        .Case([&](memref::ExtractStridedMetadataOp metadata) {
          define(metadata.getBaseBuffer(), makeDense(view, {}));
          Values results{metadata.getBaseBuffer(), view.offset};
          results.append(view.sizes);
          results.append(view.strides);
          return results;
        })
        .Case([&](memref::DistinctObjectsOp) {
          for (auto [operand, result] : llvm::zip_equal(op->getOperands(), op->getResults()))
            define(result, views[operand]);
          return Values(op->getResults());
        })
        .Default(std::nullopt);
  }

  /// Gives an access a memref that is cast straight from its buffer.
  LogicalResult rebuild(OpOperand &operand) {
    Operation *op = operand.getOwner();
    auto type = dyn_cast<MemRefType>(operand.get().getType());
    if (!type || scalarOf(type.getElementType()) != type.getElementType())
      return refuse(op);
    const View &view = views[operand.get()];
    // The mask's region may hold nothing but the access.
    if (isa<vector::MaskOp>(op->getParentOp()))
      b.setInsertionPoint(op->getParentOp());
    if (!isZero(view.start))
      op->removeAttr("alignment");
    Value offset = add(view.start, view.offset);
    auto whole = cast<MemRefType>(view.buffer.getType());
    if (type.getRank() == 1 && isZero(offset) && isOneInteger(view.strides.front()) &&
        (type.hasStaticShape() ? type.getShape() == whole.getShape() : !needsSize(op))) {
      operand.set(view.buffer);
      return success();
    }
    auto knownOf = [](ValueRange values) {
      return decomposeMixedValues(getAsOpFoldResult(values)).first;
    };
    MemRefType cast =
        MemRefType::get(
            knownOf(view.sizes), type.getElementType(),
            StridedLayoutAttr::get(b.getContext(), knownOf(offset).front(), knownOf(view.strides)),
            whole.getMemorySpace())
            .canonicalizeStridedLayout();
    operand.set(memref::ReinterpretCastOp::create(b, cast, view.buffer, getAsOpFoldResult(offset),
                                                  getAsOpFoldResult(view.sizes),
                                                  getAsOpFoldResult(view.strides)));
    return success();
  }

  LogicalResult lowerLaunch(gpu::LaunchOp launch) {
    b.setInsertionPointToStart(&launch.getBody().front());
    Operation *first = &launch.getBody().front().front();
    for (Value memory : llvm::make_filter_range(launch.getBody().getArguments(), isMemRef))
      define(memory, makeWhole(memory, {constant(0)}));
    for (Operation &inner : llvm::make_early_inc_range(
             llvm::make_range(first->getIterator(), first->getBlock()->end())))
      if (failed(lower(&inner)))
        return failure();
    return success();
  }

  LogicalResult lower(Operation *op) {
    b.setInsertionPoint(op);
    b.setLoc(op->getLoc());
    if (auto launch = dyn_cast<gpu::LaunchOp>(op))
      return lowerLaunch(launch);
    Values memrefs = llvm::filter_to_vector(op->getOperands(), isMemRef);
    llvm::append_range(memrefs, llvm::make_filter_range(op->getResults(), isMemRef));
    if (memrefs.empty())
      return lowerRegions(op);
    bool carries = isa<scf::SCFDialect>(op->getDialect()) || isa<arith::SelectOp>(op);
    for (Value memref : memrefs)
      if (!scalarOf(elementOf(memref)) || (carries && !isa<MemRefType>(memref.getType())))
        return refuse(op);

    if (isa<func::ReturnOp>(op)) {
      Values parts;
      for (Value result : memrefs) {
        parts.push_back(views[result].buffer);
        parts.append(views[result].sizes);
      }
      op->setOperands(parts);
      return success();
    }
    if (isa<scf::YieldOp, scf::ConditionOp>(op)) {
      op->setOperands(takeApart(op->getOperands()));
      return success();
    }
    if (isa<scf::ForOp, scf::WhileOp, scf::IfOp>(op))
      return lowerCarried(op);
    if (auto select = dyn_cast<arith::SelectOp>(op)) {
      Values parts = takeApart(select.getTrueValue());
      for (auto [part, other] : llvm::zip_equal(parts, takeApart(select.getFalseValue())))
        part = b.createOrFold<arith::SelectOp>(select.getCondition(), part, other);
      putTogether(op->getResults(), parts);
    } else if (auto results = op->getNumOperands() > 0 ? inspect(op) : std::nullopt) {
      for (auto [result, value] : llvm::zip_equal(op->getResults(), *results))
        if (result != value)
          result.replaceAllUsesWith(value);
    } else if (llvm::any_of(op->getResults(), isMemRef)) {
      FailureOr<View> view = derive(op);
      if (failed(view))
        return failure();
      define(op->getResult(0), *view);
    } else {
      for (OpOperand &operand : op->getOpOperands())
        if (isMemRef(operand.get()) && failed(rebuild(operand)))
          return failure();
      return lowerRegions(op);
    }
    replaced.push_back(op);
    return success();
  }

  HostFunction &function;
  SymbolTable &symbols;
  ImplicitLocOpBuilder b;
  DenseMap<Value, View> views;
  SmallVector<Operation *> replaced;
  SmallVector<BlockArgument> replacedArguments;
  int64_t bufferCount = 0;
  bool carriesAddresses = false;
  bool carriesStarts = false;
};

} // namespace

LogicalResult lowerViews(HostFunction &function, SymbolTable &symbols) {
  return ViewLowering(function, symbols).run();
}

} // namespace pleat::dispatch
