// Replaces each memref by a view. Only buffers and integers then pass between the host and its
// kernels.

#include "Dispatch/Aliases.h"
#include "Dispatch/Buffers.h"
#include "Dispatch/Steps.h"
#include "Dispatch/ViewBuilder.h"
#include "Support/DeadOps.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pleat::dispatch {
namespace {

Type elementOf(Value memref) { return cast<BaseMemRefType>(memref.getType()).getElementType(); }

bool isDense(Value memref) {
  auto type = dyn_cast<MemRefType>(memref.getType());
  return type && type.getLayout().isIdentity();
}

LogicalResult refuseTypes(Operation *op) {
  return refuse(op) << "run '" << op->getName() << "' of type "
                    << FunctionType::get(op->getContext(), op->getOperandTypes(),
                                         op->getResultTypes());
}

class ViewLowering {
public:
  ViewLowering(HostFunction &function, SymbolTable &symbols)
      : function(function), symbols(symbols), b(function.op) {}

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
    eraseSpent(replaced, replacedArguments);
    function.op.setType(
        b.getFunctionType(body.getArgumentTypes(), body.getTerminator()->getOperandTypes()));
    for (unsigned number : readOnly)
      function.op.setArgAttr(number, kReadOnlyTag, b.getUnitAttr());
    return success();
  }

private:
  void define(Value memref, View view) {
    if (auto type = dyn_cast<MemRefType>(memref.getType()))
      view.placement.sharpen(b, type);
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
          return ShapedType::isStatic(known) ? b.index(known)
                                             : body.addArgument(b.getIndexType(), b.getLoc());
        });
      };
      if (!operand.isWritten())
        readOnly.push_back(body.getNumArguments() - count);
      Value buffer = body.addArgument(bufferOf(scalarOf(elementOf(argument))), b.getLoc());
      View view = b.whole(buffer, takeAll(operand.shape));
      if (!operand.strides.empty())
        view.placement.strides = takeAll(operand.strides);
      // The buffer begins at the first element, whatever offset the layout claims.
      view.start = b.index(-operand.offset * countScalars(elementOf(argument)));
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
      parts.push_back(&view.placement.offset);
    for (int64_t dim : llvm::seq(type.getRank())) {
      if (type.isDynamicDim(dim))
        parts.push_back(&view.placement.sizes[dim]);
      if (ShapedType::isDynamic(strides[dim]) && !type.getLayout().isIdentity())
        parts.push_back(&view.placement.strides[dim]);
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
      View blank{.placement = {{}, Values(memref.getRank()), Values(memref.getRank())}};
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
      Value zero = b.index(0);
      Values zeros(type.getRank(), zero);
      View view{{}, zero, zero, {zero, zeros, zeros}};
      for (Value *part : openParts(view, type))
        *part = *next++;
      view.placement.sharpen(b, type);
      if (type.getLayout().isIdentity())
        view.placement = Placement::dense(b, view.placement.sizes);
      define(value, view);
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
    Operation *flat =
        rebuild(op, takeApart(op->getOperands()), takeTypesApart(op->getResultTypes()));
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

  FailureOr<View> reshape(memref::ReshapeOp op, View view) {
    // The op's own `getType` takes a rank for granted.
    auto type = dyn_cast<MemRefType>(op.getResult().getType());
    if (!type)
      return refuse(op) << "reshape to a dynamic rank";
    Values sizes;
    for (int64_t dim : llvm::seq(type.getRank())) {
      Value size = b.load(views[op.getShape()], elementOf(op.getShape()), b.index(dim));
      sizes.push_back(b.castInteger(size, b.getIndexType()));
    }
    view.placement = Placement::dense(b, sizes);
    return view;
  }

  /// A global has one view, as it must have one address.
  View viewGlobal(memref::GetGlobalOp op) {
    auto [place, isNew] = globals.try_emplace(op.getName());
    if (!isNew)
      return place->second;
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(&function.op.front());
    Operation *hoisted = b.clone(*op);
    if (symbols.lookup<memref::GlobalOp>(op.getName()).getConstant())
      hoisted->setAttr(kReadOnlyTag, b.getUnitAttr());
    return place->second =
               b.whole(b.retype(hoisted->getResult(0), elementOf(op)),
                       b.valuesOf(getAsIndexOpFoldResult(b.getContext(), op.getType().getShape())));
  }

  /// The view that is the one result of `op`.
  FailureOr<View> derive(Operation *op) {
    Type element = elementOf(op->getResult(0));
    View source = op->getNumOperands() > 0 ? views.lookup(op->getOperand(0)) : View();
    if (std::optional<Placement> placement = source.placement.through(b, op)) {
      source.placement = std::move(*placement);
      return source;
    }
    return llvm::TypeSwitch<Operation *, FailureOr<View>>(op)
        .Case([&](memref::ReshapeOp shape) { return reshape(shape, source); })
        .Case([&](memref::GetGlobalOp global) { return viewGlobal(global); })
        .Case([&](memref::ViewOp view) {
          return b.viewBytes(
              source, view.getByteShift(), element,
              b.valuesOf(getMixedValues(view.getType().getShape(), view.getSizes(), b)));
        })
        .Case<memref::AllocOp, memref::AllocaOp>(
            [&](auto alloc) { return b.allocate(element, b.valuesOf(alloc.getMixedSizes())); })
        .Case([&](ub::PoisonOp) { return b.allocate(element, b.index(0)); })
        .Case([&](vector::TypeCastOp) {
          source.start = b.positionOf(source, elementOf(op->getOperand(0)), {});
          source.placement = Placement::dense(b, {});
          return source;
        })
        .Default(refuseTypes);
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
        .Case([&](memref::RankOp) { return Values{b.index(std::ssize(view.placement.sizes))}; })
        .Case([&](memref::DimOp dim) { return Values{view.placement.sizeOf(b, dim.getIndex())}; })
        .Case([&](memref::LoadOp load) { return Values{b.load(view, element, load.getIndices())}; })
        .Case([&](memref::StoreOp store) {
          b.store(store.getValue(), view, store.getIndices());
          return Values();
        })
        .Case([&](memref::CopyOp both) {
          b.copy(element, view, views[both.getTarget()], llvm::all_of(op->getOperands(), isDense));
          return Values();
        })
        .Case([&](memref::ExtractAlignedPointerAsIndexOp) {
          return Values{b.addressOf(view, element)};
        })
        .Case([&](memref::ExtractStridedMetadataOp metadata) {
          define(metadata.getBaseBuffer(), view);
          Values results{metadata.getBaseBuffer(), view.placement.offset};
          results.append(view.placement.sizes);
          results.append(view.placement.strides);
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
  LogicalResult castOperand(OpOperand &operand) {
    Operation *op = operand.getOwner();
    auto type = dyn_cast<MemRefType>(operand.get().getType());
    if (!type || scalarOf(type.getElementType()) != type.getElementType())
      return refuseTypes(op);
    const View &view = views[operand.get()];
    // The mask's region may hold nothing but the access.
    b.setInsertionPoint(withItsMask(op));
    if (!isZeroInteger(view.start))
      op->removeAttr("alignment");
    operand.set(b.castFor(op, view, type));
    return success();
  }

  LogicalResult lowerLaunch(gpu::LaunchOp launch) {
    b.setInsertionPointToStart(&launch.getBody().front());
    Operation *first = &launch.getBody().front().front();
    for (Value memory : llvm::make_filter_range(launch.getBody().getArguments(), isMemRef))
      define(memory, b.whole(memory, b.index(0)));
    for (Operation &inner : llvm::make_early_inc_range(
             llvm::make_range(first->getIterator(), first->getBlock()->end())))
      if (failed(lower(&inner)))
        return failure();
    return success();
  }

  void lowerReturn(Operation *op) {
    Values parts;
    for (Value result : op->getOperands()) {
      parts.push_back(views[result].buffer);
      parts.append(views[result].placement.sizes);
    }
    op->setOperands(parts);
  }

  LogicalResult lower(Operation *op) {
    b.moveTo(op);
    if (auto launch = dyn_cast<gpu::LaunchOp>(op))
      return lowerLaunch(launch);
    Values memrefs = llvm::filter_to_vector(op->getOperands(), isMemRef);
    llvm::append_range(memrefs, llvm::make_filter_range(op->getResults(), isMemRef));
    if (memrefs.empty())
      return lowerRegions(op);
    bool carries = isa<scf::SCFDialect>(op->getDialect()) || isa<arith::SelectOp>(op);
    for (Value memref : memrefs)
      if (!scalarOf(elementOf(memref)) || (carries && !isa<MemRefType>(memref.getType())))
        return refuseTypes(op);

    if (isa<func::ReturnOp>(op)) {
      lowerReturn(op);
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
        part = b.select(select.getCondition(), part, other);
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
        if (isMemRef(operand.get()) && failed(castOperand(operand)))
          return failure();
      return lowerRegions(op);
    }
    replaced.push_back(op);
    return success();
  }

  HostFunction &function;
  SymbolTable &symbols;
  ViewBuilder b;
  DenseMap<Value, View> views;
  DenseMap<StringRef, View> globals;
  SmallVector<Operation *> replaced;
  SmallVector<BlockArgument> replacedArguments;
  bool carriesAddresses = false;
  bool carriesStarts = false;
};

} // namespace

LogicalResult lowerViews(HostFunction &function, SymbolTable &symbols) {
  return ViewLowering(function, symbols).run();
}

} // namespace pleat::dispatch
