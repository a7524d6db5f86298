#include "Bufferize/Memrefs.h"
#include "Bufferize/Sharing.h"
#include "Bufferize/Steps.h"
#include "Support/DeadOps.h"
#include "Support/Memory.h"
#include "Support/Placement.h"
#include "Upstream/Fold.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pleat::bufferize {
namespace {

Type withoutTensors(Type type) { return isa<TensorType>(type) ? denseTypeOf(type) : type; }

/// A type that memrefs of any of `types`, which have one shape, can be cast to.
Type joinLayouts(ArrayRef<Type> types) {
  if (llvm::all_equal(types))
    return types.front();
  auto type = cast<MemRefType>(types.front());
  SmallVector<int64_t> strides(type.getRank(), ShapedType::kDynamic);
  return MemRefType::get(type.getShape(), type.getElementType(),
                         StridedLayoutAttr::get(type.getContext(), ShapedType::kDynamic, strides));
}

class MemrefRewriter {
public:
  MemrefRewriter(ModuleOp module, const Sharing &sharing, int64_t alignment)
      : sharing(sharing), alignment(alignment), symbols(module),
        b(module.getLoc(), module.getContext()) {}

  void run(func::FuncOp function) {
    SmallVector<Type> results = llvm::map_to_vector(function.getResultTypes(), withoutTensors);
    if (!function.isExternal()) {
      rewriteRegions(function);
      if (auto end = dyn_cast<func::ReturnOp>(function.front().getTerminator()))
        results = llvm::to_vector(end.getOperandTypes());
    }
    if (results.size() != function.getNumResults())
      function.removeResAttrsAttr();
    function.setType(b.getFunctionType(
        llvm::map_to_vector(function.getArgumentTypes(), withoutTensors), results));
  }

  /// The decisions name the old ops and values, so those last until the end.
  TensorBuffers finish() {
    eraseSpent(spentOps, spentArguments);
    return std::move(buffers);
  }

private:
  Value lookUp(Value value) const { return isTensor(value) ? memrefs.at(value) : value; }

  /// Gives `tensor` its memref if it lies where an earlier one does.
  bool takeEarlier(Value tensor) {
    Value earlier = sharing.sameAs.lookup(tensor);
    if (earlier)
      memrefs[tensor] = castToShape(b, lookUp(earlier), tensor.getType());
    return earlier != nullptr;
  }

  SmallVector<Value> passedOperands(Operation *op) const {
    SmallVector<Value> operands;
    for (OpOperand &use : op->getOpOperands())
      if (!sharing.settled.contains(&use))
        operands.push_back(lookUp(use.get()));
    return operands;
  }

  void rewriteRegions(Operation *op) {
    for (Region &region : op->getRegions()) {
      for (Block &block : region) {
        SmallVector<Operation *> ops(llvm::make_pointer_range(block));
        b.setInsertionPointToStart(&block);
        for (BlockArgument argument : llvm::filter_to_vector(block.getArguments(), isTensor)) {
          if (!takeEarlier(argument))
            memrefs[argument] = block.insertArgument(
                argument.getArgNumber(), denseTypeOf(argument.getType()), argument.getLoc());
          spentArguments.push_back(argument);
        }
        for (Operation *inner : ops)
          rewrite(inner);
      }
    }
  }

  Value copyOf(Value memref) {
    Value copy = allocateLike(b, memref, alignment);
    buffers.allocations.insert(copy.getDefiningOp());
    memref::CopyOp::create(b, memref, copy);
    return copy;
  }

  Value convert(arith::ConstantOp op) {
    auto type = cast<MemRefType>(denseTypeOf(op.getType()));
    memref::GlobalOp &global = globals[op.getValue()];
    if (!global) {
      OpBuilder outside(b.getContext());
      global = memref::GlobalOp::create(outside, op.getLoc(),
                                        "pleat.constant." + std::to_string(globals.size()),
                                        b.getStringAttr("private"), type, op.getValue(),
                                        /*constant=*/true, b.getI64IntegerAttr(alignment));
      symbols.insert(global, symbols.getOp()->getRegion(0).front().begin());
    }
    return memref::GetGlobalOp::create(b, type, global.getName());
  }

  template <typename Allocation>
  Value allocate(Allocation op) {
    auto alloc = memref::AllocOp::create(b, cast<MemRefType>(denseTypeOf(op->getResultTypes()[0])),
                                         op.getDynamicSizes(), b.getI64IntegerAttr(alignment));
    buffers.allocations.insert(alloc);
    return alloc;
  }

  Value convert(tensor::EmptyOp op) { return allocate(op); }

  Value convert(bufferization::AllocTensorOp op) {
    return op.getCopy() ? copyOf(lookUp(op.getCopy())) : allocate(op);
  }

  Value convert(bufferization::ToTensorOp op) { return op.getBuffer(); }

  Value convert(bufferization::ToBufferOp op) {
    return castTo(b, lookUp(op.getTensor()), op.getType());
  }

  Value convert(bufferization::CloneOp op) {
    return castTo(b, copyOf(op.getInput()), op.getType());
  }

  Value convert(tensor::CastOp op) { return castToShape(b, lookUp(op.getSource()), op.getType()); }

  Value convert(tensor::DimOp op) {
    return folded<memref::DimOp>(b, lookUp(op.getSource()), op.getIndex());
  }

  Value convert(tensor::RankOp op) { return memref::RankOp::create(b, lookUp(op.getTensor())); }

  Value convert(tensor::ExtractOp op) {
    return memref::LoadOp::create(b, lookUp(op.getTensor()), op.getIndices());
  }

  Value convert(tensor::InsertOp op) {
    memref::StoreOp::create(b, op.getScalar(), lookUp(op.getDest()), op.getIndices());
    return lookUp(op.getDest());
  }

  Value convert(tensor::ExtractSliceOp op) {
    return makeSubview(b, lookUp(op.getSource()), op, op.getType().getShape());
  }

  Value convert(tensor::InsertSliceOp op) {
    Value whole = lookUp(op.getDest());
    if (!sharing.settled.contains(&op.getSourceMutable()))
      memref::CopyOp::create(b, lookUp(op.getSource()),
                             makeSubview(b, whole, op, op.getSourceType().getShape()));
    return whole;
  }

  Value convert(tensor::CollapseShapeOp op) {
    Value source = lookUp(op.getSrc());
    if (cast<MemRefType>(source.getType()).getLayout().isIdentity())
      return memref::CollapseShapeOp::create(b, denseTypeOf(op.getType()), source,
                                             op.getReassociation());
    if (dropsOnlyUnitDims(op))
      return dropUnitDims(b, source, op.getType().getShape());
    SmallVector<Value> parts = b.sizesOf(source);
    SmallVector<Value> sizes;
    for (const ReassociationIndices &group : op.getReassociationIndices())
      sizes.push_back(multiplyAll(b, ArrayRef(parts).slice(group.front(), group.size())));
    auto layout = memref::ExtractStridedMetadataOp::create(b, source);
    return viewRowMajor(b, layout.getBaseBuffer(), layout.getOffset(), op.getType().getShape(),
                        sizes);
  }

  Value convert(tensor::ExpandShapeOp op) {
    return memref::ExpandShapeOp::create(b, op.getType().getShape(), lookUp(op.getSrc()),
                                         op.getReassociationIndices(), op.getMixedOutputShape());
  }

  Value convert(tensor::ReshapeOp op) {
    return memref::ReshapeOp::create(b, denseTypeOf(op.getResult().getType()),
                                     lookUp(op.getSource()), lookUp(op.getShape()))
        .getResult();
  }

  void replace(Value result, Value replacement) {
    if (isTensor(result))
      memrefs[result] = sharing.snapshots.contains(result) ? copyOf(replacement) : replacement;
    else
      result.replaceAllUsesWith(replacement);
  }

  /// The types of the memrefs that the branches of `op` yield, which are made to agree.
  SmallVector<Type> joinBranches(Operation *op) {
    SmallVector<Operation *> ends;
    for (Region &region : op->getRegions())
      ends.push_back(region.front().getTerminator());
    SmallVector<Type> types;
    for (unsigned number = 0; number < ends.front()->getNumOperands(); ++number) {
      types.push_back(joinLayouts(llvm::map_to_vector(
          ends, [&](Operation *end) { return end->getOperand(number).getType(); })));
      for (Operation *end : ends) {
        b.setInsertionPoint(end);
        end->setOperand(number, castTo(b, end->getOperand(number), types.back()));
      }
    }
    return types;
  }

  /// Makes the same op on memrefs, without the results that lie where an earlier tensor does.
  void rebuildOnMemrefs(Operation *op) {
    SmallVector<Value> operands = passedOperands(op), kept;
    for (OpOperand &use : op->getOpOperands())
      if (OpResult result = updateOf(use))
        memrefs[result] = lookUp(use.get());
    for (Value result : op->getResults())
      if (!memrefs.contains(result) && !takeEarlier(result))
        kept.push_back(result);
    if (auto loop = dyn_cast<scf::ForallOp>(op))
      loop.getOutputsMutable().clear();
    SmallVector<Type> types = llvm::map_to_vector(ValueRange(kept).getTypes(), withoutTensors);
    if (isa<scf::IfOp, scf::IndexSwitchOp, scf::ExecuteRegionOp, memref::AllocaScopeOp>(op))
      types = joinBranches(op);
    b.setInsertionPoint(op);
    for (auto [result, made] : llvm::zip_equal(kept, rebuild(op, operands, types)->getResults()))
      replace(result, made);
    spentOps.push_back(op);
  }

  void rewrite(Operation *op) {
    if (!isKernel(op))
      rewriteRegions(op);
    bool givesTensors = llvm::any_of(op->getResults(), isTensor);
    if (!givesTensors && llvm::none_of(op->getOperands(), isTensor) &&
        !isa<bufferization::CloneOp>(op))
      return;
    b.moveTo(op);
    TypeSwitch<Operation *>(op)
        .Case<arith::ConstantOp, bufferization::AllocTensorOp, bufferization::CloneOp,
              bufferization::ToBufferOp, bufferization::ToTensorOp, tensor::CastOp,
              tensor::CollapseShapeOp, tensor::DimOp, tensor::EmptyOp, tensor::ExpandShapeOp,
              tensor::ExtractOp, tensor::ExtractSliceOp, tensor::InsertOp, tensor::InsertSliceOp,
              tensor::RankOp, tensor::ReshapeOp>([&](auto known) {
          replace(op->getResult(0), convert(known));
          spentOps.push_back(op);
        })
        .Case([&](bufferization::MaterializeInDestinationOp store) {
          if (lookUp(store.getSource()) != store.getDest() &&
              !sharing.settled.contains(&store.getSourceMutable()))
            memref::CopyOp::create(b, lookUp(store.getSource()), store.getDest());
          spentOps.push_back(op);
        })
        .Case([&](bufferization::DeallocTensorOp free) {
          buffers.frees.push_back(memref::DeallocOp::create(b, lookUp(free.getTensor())));
          spentOps.push_back(op);
        })
        .Default([&](Operation *) {
          if (isEndOfView(op))
            spentOps.push_back(op);
          else if (givesTensors || isa<scf::WhileOp>(op))
            rebuildOnMemrefs(op);
          else
            op->setOperands(passedOperands(op));
        });
  }

  const Sharing &sharing;
  int64_t alignment;
  SymbolTable symbols;
  FoldingBuilder b;
  DenseMap<Value, Value> memrefs;
  DenseMap<Attribute, memref::GlobalOp> globals;
  SmallVector<Operation *> spentOps;
  SmallVector<BlockArgument> spentArguments;
  TensorBuffers buffers;
};

} // namespace

TensorBuffers rewriteToMemrefs(ModuleOp module, const Sharing &sharing, int64_t alignment) {
  MemrefRewriter rewriter(module, sharing, alignment);
  for (auto function : llvm::to_vector(module.getOps<func::FuncOp>()))
    rewriter.run(function);
  return rewriter.finish();
}

} // namespace pleat::bufferize
