// SPIR-V has no pointers to compute with, so a memref becomes numbers: which memory it shows, and
// where in that its elements lie. The program's own views are gone since the `dispatch` stage;
// these are the casts that it leaves, and the views that the stages after it make.

#include "Spirv/KernelAccess.h"
#include "Spirv/KernelBuilder.h"
#include "Spirv/Steps.h"
#include "Support/DeadOps.h"
#include "Support/Placement.h"
#include "Support/Steps.h"
#include "Upstream/Rewrite.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/DialectConversion.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pleat::vulkan {
namespace {

struct KernelView {
  static constexpr size_t kScalarFields = 2;

  static KernelView ofFields(ValueRange fields) {
    ValueRange shape = fields.drop_front(kScalarFields);
    return {fields[0],
            {fields[1], shape.take_front(shape.size() / 2), shape.drop_front(shape.size() / 2)}};
  }

  Values getFields() const {
    Values fields{root, placement.offset};
    fields.append(placement.sizes);
    fields.append(placement.strides);
    return fields;
  }

  /// The number of an argument, allocation or global.
  Value root;
  Placement placement;
};

bool isMemref(Type type) { return isa<MemRefType>(type); }

/// Whether a loop around `allocation` may pass its memory on.
bool mayOutliveIteration(Operation *allocation) {
  llvm::SetVector<Operation *> givers;
  givers.insert(allocation);
  for (size_t next = 0; next < givers.size(); ++next) {
    Operation *giver = givers[next];
    if (isa<LoopLikeOpInterface>(giver) && giver->isAncestor(allocation))
      return true;
    for (Value view : giver->getResults())
      if (isMemref(view.getType()))
        for (Operation *user : view.getUsers())
          givers.insert(user->hasTrait<OpTrait::IsTerminator>() ? user->getParentOp() : user);
  }
  return false;
}

/// Makes loops and branches pass on the fields of a view, with a cast on either side.
LogicalResult carryFields(func::FuncOp function) {
  MLIRContext *context = function.getContext();
  TypeConverter converter;
  converter.addConversion([](Type type) { return type; });
  converter.addConversion([&](MemRefType type, SmallVectorImpl<Type> &fields) {
    fields.append(KernelView::kScalarFields + 2 * type.getRank(), IndexType::get(context));
    return success();
  });
  RewritePatternSet patterns(context);
  ConversionTarget target(*context);
  target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  upstream::addLoopRetyping(converter, patterns, target);
  ConversionConfig config;
  config.buildMaterializations = false;
  return upstream::convert({function}, target, std::move(patterns), config);
}

class Flattener {
public:
  explicit Flattener(func::FuncOp function) : function(function), b(&function.front().front()) {}

  LogicalResult run() {
    SmallVector<Operation *> ops;
    function.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) { ops.push_back(op); });
    for (Value argument : function.getArguments())
      if (isMemref(argument.getType()))
        views[argument] = addRoot(argument);
    for (Operation *op : ops) {
      b.moveTo(op);
      if (failed(visit(op)))
        return failure();
    }
    for (Operation *op : accesses)
      flatten(op);
    for (auto &[op, results] : replaced)
      op->replaceAllUsesWith(results);
    eraseSpent(spent);
    return success();
  }

private:
  KernelView dense(Value root, ArrayRef<Value> sizes) { return {root, Placement::dense(b, sizes)}; }

  KernelView addRoot(Value memory) {
    auto dims = llvm::seq(cast<MemRefType>(memory.getType()).getRank());
    roots.push_back(memory);
    return dense(b.index(std::ssize(roots) - 1), llvm::map_to_vector(dims, [&](int64_t dim) {
                   return b.make<memref::DimOp>(memory, b.index(dim));
                 }));
  }

  /// Notes that an access may meet this view without knowing its root.
  Values carry(const KernelView &view) {
    if (std::optional<int64_t> number = getConstantIntValue(view.root); number && *number >= 0)
      carried.insert(*number);
    return view.getFields();
  }

  /// The view that `each` gives, if it is one of the ops that only derive a view.
  std::optional<KernelView> derive(Operation *each) {
    auto *source = llvm::find_if(each->getOpOperands(),
                                 [](OpOperand &use) { return isMemref(use.get().getType()); });
    KernelView from =
        source == each->getOpOperands().end() ? KernelView() : views.at(source->get());
    if (std::optional<Placement> placement = from.placement.through(b, each))
      return KernelView{from.root, *placement};
    auto type = cast<MemRefType>(each->getResult(0).getType());
    return TypeSwitch<Operation *, std::optional<KernelView>>(each)
        .Case([&](UnrealizedConversionCastOp op) {
          return from.root ? from : KernelView::ofFields(op.getOperands());
        })
        .Case([&](ub::PoisonOp) { return dense(b.index(-1), Values(type.getRank(), b.index(0))); })
        .Case([&](arith::SelectOp op) {
          Values fields = carry(from);
          for (auto [field, other] : llvm::zip_equal(fields, carry(views.at(op.getFalseValue()))))
            field = b.select(op.getCondition(), field, other);
          return KernelView::ofFields(fields);
        })
        .Default(std::nullopt);
  }

  /// Constants let alignment be proved.
  void define(Value memory, KernelView view) {
    view.placement.sharpen(b, cast<MemRefType>(memory.getType()));
    views[memory] = std::move(view);
  }

  /// Memory lives as long as the kernel, so each root moves to where all accesses can name it.
  LogicalResult hoist(Operation *op) {
    Value memory = op->getResult(0);
    auto type = cast<MemRefType>(memory.getType());
    if (!type.hasStaticShape() || !type.getLayout().isIdentity())
      return refuse(op, "the memory of a kernel must be dense, and of a static size");
    if (auto global = dyn_cast<memref::GetGlobalOp>(op)) {
      Value first = globals.try_emplace(global.getNameAttr(), memory).first->second;
      if (first != memory) {
        define(memory, views.at(first));
        spent.push_back(op);
        return success();
      }
    }
    op->moveBefore(&function.front().front());
    b.setInsertionPointAfter(op);
    views[memory] = addRoot(memory);
    return success();
  }

  /// What an op gives that asks about a view. Fails for any other op.
  FailureOr<Values> answer(Operation *each, const KernelView &view) {
    return TypeSwitch<Operation *, FailureOr<Values>>(each)
        .Case([&](memref::DimOp op) { return Values{view.placement.sizeOf(b, op.getIndex())}; })
        .Case([&](memref::ExtractStridedMetadataOp op) {
          views[op.getBaseBuffer()] = dense(view.root, {});
          Values results = view.getFields();
          results[0] = op.getBaseBuffer();
          return results;
        })
        .Case([&](UnrealizedConversionCastOp) { return carry(view); })
        .Case([](memref::DeallocOp) { return Values(); })
        .Default(failure());
  }

  LogicalResult visit(Operation *op) {
    auto isOdd = [](Type type) {
      return isa<UnrankedMemRefType>(type) ||
             (isMemref(type) && !cast<MemRefType>(type).isStrided());
    };
    if (touches(op, isOdd))
      return refuse(op, "a memref must have a rank and strides");
    if (isa<memref::AllocOp, memref::AllocaOp, memref::GetGlobalOp>(op))
      return hoist(op);
    if (KernelAccess::of(op)) {
      accesses.push_back(op);
      return success();
    }
    if (op->getNumResults() == 1 && isMemref(op->getResult(0).getType())) {
      std::optional<KernelView> view = derive(op);
      if (!view)
        return refuse(op);
      define(op->getResult(0), *view);
    } else if (llvm::any_of(op->getOperandTypes(), isMemref)) {
      auto view = views.find(op->getOperand(0));
      if (view == views.end())
        return refuse(op);
      FailureOr<Values> results = answer(op, KernelView(view->second));
      if (failed(results))
        return refuse(op);
      for (auto [result, value] : llvm::zip_equal(op->getResults(), *results))
        if (result != value)
          result.replaceAllUsesWith(value);
    } else {
      return success();
    }
    spent.push_back(op);
    return success();
  }

  Values accessOneOf(Operation *op, ArrayRef<int64_t> candidates, Value root, Value position) {
    auto accessFirst = [&]() -> Values {
      KernelAccess access = *KernelAccess::of(b.clone(*op));
      OpBuilder::InsertionGuard guard(b);
      b.setInsertionPoint(access.op);
      auto flat = MemRefType::get(ShapedType::kDynamic, getElementTypeOrSelf(access.memory->get()));
      access.memory->set(b.relabel(flat, roots[candidates.front()]));
      access.indices.assign(position);
      return access.op->getResults();
    };
    if (candidates.empty())
      return llvm::map_to_vector(op->getResultTypes(),
                                 [&](Type type) -> Value { return ub::PoisonOp::create(b, type); });
    if (candidates.size() == 1)
      return accessFirst();
    return b.branch(b.is(root, IntTest::eq, candidates.front()), op->getResultTypes(), accessFirst,
                    [&] { return accessOneOf(op, candidates.drop_front(), root, position); });
  }

  void flatten(Operation *op) {
    KernelAccess access = *KernelAccess::of(op);
    const KernelView &view = views.at(access.memory->get());
    b.moveTo(op);
    Value position = view.placement.locate(b, OperandRange(access.indices));
    std::optional<int64_t> known = getConstantIntValue(view.root);
    ArrayRef<int64_t> candidates = known >= 0 ? ArrayRef<int64_t>(*known) : carried.getArrayRef();
    // Views may hold its result, so it goes only at the end.
    replaced.emplace_back(op, accessOneOf(op, candidates, view.root, position));
    spent.push_back(op);
  }

  func::FuncOp function;
  KernelBuilder b;
  Values roots;
  DenseMap<Attribute, Value> globals;
  DenseMap<Value, KernelView> views;
  llvm::SetVector<int64_t> carried;
  SmallVector<std::pair<Operation *, Values>> replaced;
  SmallVector<Operation *> accesses;
  SmallVector<Operation *> spent;
};

} // namespace

LogicalResult flattenViews(func::FuncOp function) {
  for (Operation *op : collect<Operation *>(function))
    if (isa<memref::AllocOp, memref::AllocaOp>(op) && mayOutliveIteration(op))
      return refuse(op, "it may outlive an iteration of its loop, and a kernel has no heap");
  return failed(carryFields(function)) ? failure() : Flattener(function).run();
}

} // namespace pleat::vulkan
