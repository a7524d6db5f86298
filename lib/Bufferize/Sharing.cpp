#include "Bufferize/Sharing.h"

#include "ABI/Signature.h"
#include "Bufferize/Claims.h"
#include "Bufferize/Steps.h"
#include "Support/Calls.h"
#include "Support/Memory.h"
#include "Support/States.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace pleat::bufferize {
namespace {

/// A choice among more buffers than this is a copy.
constexpr size_t kMaxChoices = 8;

/// What a function or a loop does with a tensor that it is given.
enum class Claim : uint8_t { Reads, Writes, Takes };

/// What callers know of a function. By default it only reads tensors, and returns new ones.
struct Summary {
  DenseMap<unsigned, Claim> claims;
  /// The results that lie where an argument does.
  DenseMap<unsigned, unsigned> ties;
  bool changesMemrefs = true;
};

using Summaries = DenseMap<StringRef, Summary>;

/// The uses by `op` that need a tensor's memory. Its sizes are known without that.
SmallVector<OpOperand *> tensorUses(Operation *op) {
  SmallVector<OpOperand *> uses;
  if (!isa<tensor::DimOp, tensor::RankOp>(op))
    for (OpOperand &use : op->getOpOperands())
      if (isTensor(use.get()))
        uses.push_back(&use);
  return uses;
}

/// Whether `op`, if it is a cast or a reshape, can work on a tensor at `site` as it lies.
bool canView(Operation *op, const Site &site) {
  if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op))
    return site.isContiguous || dropsOnlyUnitDims(collapse);
  return site.isDense ||
         (!isa<tensor::ReshapeOp>(op) && cast<TensorType>(op->getResultTypes()[0]).hasRank());
}

class Walk {
public:
  Walk(const Summaries &summaries, Sharing &sharing) : summaries(summaries), sharing(sharing) {}

  /// `isFixed` if the callers cannot be told anything.
  FailureOr<Summary> run(func::FuncOp function, bool isFixed) {
    if (failed(findCaptures(function)))
      return failure();
    for (BlockArgument argument : function.getArguments()) {
      if (isTensor(argument) && isFixed)
        occupancy.defineImmutable(argument);
      else if (isTensor(argument))
        occupancy.allocate(argument);
    }
    visit(function.getBody());
    Summary summary;
    summary.changesMemrefs = changesMemrefs;
    Operation *end = function.front().getTerminator();
    for (OpOperand *result : tensorUses(end)) {
      auto argument = dyn_cast<BlockArgument>(siteOf(result->get()).origin);
      if (!isFixed && argument && argument.getOwner() == &function.front()) {
        summary.ties[result->getOperandNumber()] = argument.getArgNumber();
        sharing.settled.insert(result);
      }
    }
    handOver(end);
    for (BlockArgument argument : function.getArguments())
      if (isTensor(argument) && !isFixed)
        summary.claims[argument.getArgNumber()] =
            settleArgument(argument, /*stays=*/bufferOf(argument).heirs.empty());
    claims.freeBuffers();
    return summary;
  }

private:
  Site &siteOf(Value tensor) { return occupancy.siteOf(tensor); }
  Buffer &bufferOf(Value tensor) { return *siteOf(tensor).soleBuffer(); }

  LogicalResult findCaptures(func::FuncOp function) {
    for (Operation *op : outsideKernels(function)) {
      SmallVector<OpOperand *> uses = tensorUses(op);
      if ((!uses.empty() || llvm::any_of(op->getResults(), isTensor)))
        for (Operation *outer = op; outer != function; outer = outer->getParentOp())
          if (!outer->getParentRegion()->hasOneBlock())
            return op->emitOpError("cannot be compiled among unstructured branches");
      for (OpOperand *use : uses) {
        Operation *outer = op;
        while (outer->getBlock() != use->get().getParentBlock() &&
               captures[outer->getParentOp()].insert(use->get()))
          outer = outer->getParentOp();
      }
    }
    return success();
  }

  void holdCaptures(Operation *op, int times) {
    if (auto found = captures.find(op); found != captures.end())
      for (Value tensor : found->second)
        occupancy.hold(tensor, times);
  }

  void expectUses(Operation *op) {
    for (OpOperand *use : tensorUses(op))
      occupancy.expect(*use);
  }

  void retireUses(Operation *op) {
    for (Value tensor : std::exchange(granted, {}))
      occupancy.hold(tensor, -1);
    for (OpOperand *use : tensorUses(op))
      occupancy.retire(*use, op);
  }

  void visit(Region &region) {
    for (Block &block : region) {
      SmallVector<Operation *> ops(llvm::make_pointer_range(block));
      for (Operation *op : ops) {
        expectUses(op);
        holdCaptures(op, 1);
      }
      for (Operation *op : ops) {
        visit(op);
        retireUses(op);
      }
    }
  }

  void visit(Operation *op) {
    TypeSwitch<Operation *>(op)
        .Case<scf::IfOp, scf::IndexSwitchOp, scf::ExecuteRegionOp, memref::AllocaScopeOp,
              vector::MaskOp>([&](auto) { visitBranches(op); })
        .Case([&](scf::ForOp loop) { visitFor(loop); })
        .Case([&](scf::WhileOp loop) { visitWhile(loop); })
        .Case([&](scf::ForallOp loop) { visitForall(loop); })
        .Case([&](func::CallOp call) { visitCall(call); })
        .Case([&](bufferization::ToTensorOp view) { visitToTensor(view); })
        .Case([&](tensor::InsertSliceOp insert) { visitInsertion(insert); })
        .Case<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp, tensor::ReshapeOp>(
            [&](auto) { visitReshape(op); })
        .Case([&](tensor::ExtractSliceOp slice) {
          Site &whole = siteOf(slice.getSource());
          occupancy.defineInside(whole, whole.slice(Window::of(op), slice));
        })
        .Case([&](tensor::EmptyOp empty) { claims.own(occupancy.allocate(empty)); })
        .Case([&](arith::ConstantOp constant) {
          if (isTensor(constant))
            occupancy.defineImmutable(constant);
        })
        .Case([&](bufferization::ToBufferOp view) {
          if (needsDenseSource(view) && !siteOf(view.getTensor()).isDense)
            replaceViewedTensor(view);
        })
        .Case([&](bufferization::MaterializeInDestinationOp store) { visitStore(store); })
        .Default([&](Operation *) { visitUpdates(op); });
  }

  void write(OpOperand &use, std::optional<Window> part = std::nullopt) {
    claims.write(use, std::move(part));
    // No other operand may be written in the same place.
    occupancy.hold(granted.emplace_back(use.get()), 1);
    // `restrict` says nothing of the tensors that lack it, nor of a forwarded destination.
    Buffer &target = bufferOf(use.get());
    if (target.memref && !states.contains(target.memref))
      detachIf([&](Buffer &other) {
        if (other.origin.getDefiningOp<bufferization::ToTensorOp>().getRestrict())
          return &other != &target && other.memref == target.memref;
        return !areDistinct(other.memref, target.memref);
      });
  }

  void claim(OpOperand &use, Claim what) {
    if (what == Claim::Takes)
      claims.take(use);
    else if (what == Claim::Writes)
      write(use);
    // What has been granted must stay where it is.
    if (what != Claim::Writes)
      occupancy.hold(granted.emplace_back(use.get()), 1);
  }

  void visitUpdates(Operation *op) {
    if (!isKernel(op)) {
      llvm::SaveAndRestore scope(claims.repeatingSince, occupancy.now());
      for (Region &region : op->getRegions())
        visit(region);
    }
    for (Value memref : changedBuffers(op))
      change(memref);
    if (isEndOfView(op))
      change(op->getOperand(1));
    for (OpOperand *use : tensorUses(op)) {
      // These count elements from their start, and may pass the end of a row.
      if (isa<vector::GatherOp, vector::ScatterOp>(op) && !siteOf(use->get()).isDense)
        claims.copy(*use);
      if (OpResult result = updateOf(*use)) {
        write(*use);
        occupancy.define(result, siteOf(use->get()));
      }
    }
    holdCaptures(op, -1);
  }

  /// This insertion cannot go to a copy. Only the sources of those after it can be in its way.
  void clearOwnPart(tensor::InsertSliceOp op) {
    Buffer *shared = &bufferOf(op.getDest());
    for (Operation *later = op; later; later = later->getNextNode())
      if (later->hasAttr(kOwnPartTag) &&
          llvm::is_contained(siteOf(later->getOperand(0)).buffers, shared))
        claims.copy(later->getOpOperand(0), op);
  }

  void visitInsertion(tensor::InsertSliceOp op) {
    Window part = Window::of(op);
    Site &source = siteOf(op.getSource());
    if (source.isSameAs(siteOf(op.getDest()).slice(part, op.getSource()))) {
      sharing.settled.insert(&op.getSourceMutable());
      source.pin();
      siteOf(op.getDest()).pin();
    } else if (op->hasAttr(kOwnPartTag)) {
      clearOwnPart(op);
    } else {
      write(op.getDestMutable(), part);
    }
    occupancy.define(op, siteOf(op.getDest()));
  }

  void visitReshape(Operation *op) {
    for (OpOperand *use : tensorUses(op))
      if (!canView(op, siteOf(use->get())))
        claims.copy(*use);
    Site &source = siteOf(op->getOperand(0));
    Site &unshaped = source.unshapedSite();
    auto result = cast<TypedValue<TensorType>>(op->getResult(0));
    if (isa<tensor::CastOp>(op))
      occupancy.define(result, source);
    else if (result.getType().hasStaticShape() && result.getType() == unshaped.origin.getType())
      occupancy.define(result, unshaped);
    else
      occupancy.defineInside(source, source.reshape(result));
  }

  //===--- The program's own memory ---===//

  void visitToTensor(bufferization::ToTensorOp op) {
    Buffer &buffer = occupancy.borrow(op, op.getBuffer());
    buffer.isWritable = op.getRestrict() && op.getWritable();
    claims.own(buffer);
    if (op->hasAttr(kStateTag))
      states[op.getBuffer()] = &buffer;
    // A tensor without a rank is always dense, which such a memref need not be.
    if (!isa<MemRefType>(op.getBuffer().getType()))
      detach(buffer);
  }

  void detach(Buffer &buffer) {
    sharing.snapshots.insert(buffer.origin);
    occupancy.detach(buffer);
  }

  void detachIf(function_ref<bool(Buffer &)> isHit) {
    changesMemrefs = true;
    for (Buffer *buffer : llvm::to_vector(occupancy.occupiedMemrefs()))
      if (!states.contains(buffer->memref) && isHit(*buffer))
        detach(*buffer);
  }

  /// A null `memref` stands for any.
  void change(Value memref) {
    detachIf([&](Buffer &buffer) { return !memref || !areDistinct(buffer.memref, memref); });
  }

  void visitStore(bufferization::MaterializeInDestinationOp op) {
    const Site &site = siteOf(op.getSource());
    if (op->hasAttr(kStateTag)) {
      Buffer *state = states.lookup(op.getDest());
      if (state && site.soleBuffer() == state && !site.unshaped().parent)
        sharing.settled.insert(&op.getSourceMutable());
      else if (state && !state->occupants.empty())
        detach(*state);
      return;
    }
    bool isThere = !site.parent && site.soleBuffer() && site.soleBuffer()->memref == op.getDest();
    // What was stored is to stay, whatever becomes of the tensor.
    if (isThere)
      site.soleBuffer()->isWritable = false;
    else if (!op->hasAttr(kResultTag))
      change(op.getDest());
  }

  /// The op that ends the view keeps the copy, in place of the tensor.
  void replaceViewedTensor(bufferization::ToBufferOp view) {
    claims.copy(view.getTensorMutable());
    OpOperand &kept = (*llvm::find_if(view->getUsers(), isEndOfView))->getOpOperand(0);
    occupancy.retire(kept, view);
    kept.set(view.getTensor());
    occupancy.expect(kept);
  }

  //===--- Joins ---===//

  /// Hands over the tensors that the terminator `end` passes, but for those that are settled.
  void handOver(Operation *end, const DenseSet<unsigned> &chosen = DenseSet<unsigned>()) {
    expectUses(end);
    for (OpOperand *use : tensorUses(end))
      if (!sharing.settled.contains(use) && !chosen.contains(use->getOperandNumber()))
        claims.take(*use);
    retireUses(end);
  }

  /// What the supplier of an `argument` must grant. It `stays` if it is never anywhere else.
  Claim settleArgument(Value argument, bool stays) {
    Buffer &buffer = bufferOf(argument);
    if (stays)
      return buffer.isWritten ? Claim::Writes : Claim::Reads;
    claims.own(buffer);
    return Claim::Takes;
  }

  void tie(Value tensor, Value earlier) {
    sharing.sameAs[tensor] = earlier;
    occupancy.define(tensor, siteOf(earlier));
  }

  /// Whether a branch that began at `start` may give `sites` as they are.
  static bool mayChoose(ArrayRef<Site *> sites, int start) {
    size_t count = 0;
    return llvm::all_of(sites, [&](const Site *site) {
      return (count += site->buffers.size()) <= kMaxChoices &&
             llvm::all_of(site->buffers, [&](Buffer *buffer) {
               return buffer->birth < start && buffer->heirs.empty();
             });
    });
  }

  /// Whether `site` is a whole buffer that only the terminators of a branch still need.
  bool isSpare(const Site &site) const {
    Buffer *buffer = site.soleBuffer();
    return buffer && buffer->birth >= claims.repeatingSince && !buffer->memref &&
           buffer->occupants.empty() && !site.unshaped().parent;
  }

  void visitBranches(Operation *op) {
    int start = occupancy.now();
    holdCaptures(op, -1);
    SmallVector<Operation *> ends;
    for (Region &region : op->getRegions()) {
      visit(region);
      if (!region.empty())
        ends.push_back(region.front().getTerminator());
    }
    DenseSet<unsigned> chosen;
    SmallVector<Value> owned;
    for (OpResult result : llvm::make_filter_range(op->getResults(), isTensor)) {
      unsigned number = result.getResultNumber();
      auto sites = llvm::map_to_vector(
          ends, [&](Operation *end) { return &siteOf(end->getOperand(number)); });
      if (llvm::all_equal(sites) && sites[0]->birth < start) {
        tie(result, sites[0]->origin);
        for (Operation *end : ends)
          sharing.settled.insert(&end->getOpOperand(number));
      } else if (mayChoose(sites, start) &&
                 !llvm::all_of(sites, [&](const Site *site) { return isSpare(*site); })) {
        occupancy.defineChoice(result, sites);
        chosen.insert(number);
      } else {
        owned.push_back(result);
      }
    }
    for (Operation *end : ends)
      handOver(end, chosen);
    for (Value result : owned)
      claims.own(occupancy.allocate(result));
  }

  /// Gives the argument of a region a buffer of its own, which lies no better than `supplied`.
  void receive(Value argument, Value supplied) {
    if (isTensor(argument))
      occupancy.allocate(argument, siteOf(supplied).isContiguous, siteOf(supplied).isDense);
  }

  bool liesAt(Value tensor, Value argument) { return &siteOf(tensor) == &siteOf(argument); }

  void visitFor(scf::ForOp loop) {
    MutableArrayRef<OpOperand> yielded = loop.getBody()->getTerminator()->getOpOperands();
    {
      llvm::SaveAndRestore scope(claims.repeatingSince, occupancy.now());
      for (auto [argument, init] : llvm::zip_equal(loop.getRegionIterArgs(), loop.getInitArgs()))
        receive(argument, init);
      visit(loop.getRegion());
      for (auto [argument, next] : llvm::zip_equal(loop.getRegionIterArgs(), yielded))
        if (isTensor(argument) && liesAt(next.get(), argument))
          sharing.settled.insert(&next);
      handOver(loop.getBody()->getTerminator());
    }
    for (auto [argument, init, next, result] : llvm::zip_equal(
             loop.getRegionIterArgs(), loop.getInitArgsMutable(), yielded, loop.getResults())) {
      if (!isTensor(argument))
        continue;
      bool stays = sharing.settled.contains(&next);
      claim(init, settleArgument(argument, stays));
      if (stays)
        stay(init, {argument}, result);
      else
        claims.own(occupancy.allocate(result));
    }
    holdCaptures(loop, -1);
  }

  /// Leaves the `arguments` and the `result` of a loop where `init` lies.
  void stay(OpOperand &init, ValueRange arguments, Value result) {
    sharing.settled.insert(&init);
    for (Value argument : arguments)
      sharing.sameAs[argument] = init.get();
    tie(result, init.get());
  }

  void visitWhile(scf::WhileOp loop) {
    auto passed = loop.getConditionOp()->getOpOperands().drop_front();
    auto yielded = loop.getYieldOp()->getOpOperands();
    // For each tensor that stays, its number in the second region.
    DenseMap<unsigned, unsigned> seconds;
    {
      llvm::SaveAndRestore scope(claims.repeatingSince, occupancy.now());
      for (auto [argument, init] : llvm::zip_equal(loop.getBeforeArguments(), loop.getInits()))
        receive(argument, init);
      visit(loop.getBefore());
      for (auto [argument, use] : llvm::zip_equal(loop.getAfterArguments(), passed))
        receive(argument, use.get());
      visit(loop.getAfter());
      for (OpOperand *next : tensorUses(loop.getYieldOp())) {
        auto second = dyn_cast<BlockArgument>(siteOf(next->get()).origin);
        if (!second || second.getOwner() != loop.getAfterBody() ||
            !liesAt(passed[second.getArgNumber()].get(),
                    loop.getBeforeArguments()[next->getOperandNumber()]))
          continue;
        seconds[next->getOperandNumber()] = second.getArgNumber();
        sharing.settled.insert(next);
        sharing.settled.insert(&passed[second.getArgNumber()]);
      }
      handOver(loop.getConditionOp());
      handOver(loop.getYieldOp());
    }
    for (OpOperand *init : tensorUses(loop)) {
      unsigned number = init->getOperandNumber();
      Value first = loop.getBeforeArguments()[number];
      if (!sharing.settled.contains(&yielded[number])) {
        claim(*init, settleArgument(first, /*stays=*/false));
        continue;
      }
      Value second = loop.getAfterArguments()[seconds[number]];
      claim(*init, std::max(settleArgument(first, true), settleArgument(second, true)));
      stay(*init, {first, second}, loop.getResult(seconds[number]));
    }
    for (auto [use, second, result] :
         llvm::zip_equal(passed, loop.getAfterArguments(), loop.getResults())) {
      if (isTensor(result) && !sharing.settled.contains(&use)) {
        claims.own(bufferOf(second));
        claims.own(occupancy.allocate(result));
      }
    }
    holdCaptures(loop, -1);
  }

  /// Each thread sees only its own part of a shared tensor, and ends by inserting that.
  void visitForall(scf::ForallOp loop) {
    {
      llvm::SaveAndRestore scope(claims.repeatingSince, occupancy.now());
      for (auto [argument, init] : llvm::zip_equal(loop.getRegionIterArgs(), loop.getOutputs()))
        receive(argument, init);
      visit(loop.getRegion());
    }
    for (auto [argument, init, result] :
         llvm::zip_equal(loop.getRegionIterArgs(), loop.getOutputsMutable(), loop.getResults())) {
      write(init);
      stay(init, {argument}, result);
    }
    holdCaptures(loop, -1);
  }

  void visitCall(func::CallOp call) {
    static const Summary kUnknown;
    auto found = summaries.find(call.getCallee());
    const Summary &callee = found == summaries.end() ? kUnknown : found->second;
    if (callee.changesMemrefs)
      change(Value());
    for (OpOperand *use : tensorUses(call))
      if (!siteOf(use->get()).isDense)
        claims.copy(*use);
    for (OpOperand *use : tensorUses(call))
      claim(*use, callee.claims.lookup(use->getOperandNumber()));
    for (OpResult result : llvm::make_filter_range(call->getResults(), isTensor)) {
      if (auto tied = callee.ties.find(result.getResultNumber()); tied != callee.ties.end())
        tie(result, call.getOperand(tied->second));
      else
        claims.own(occupancy.allocate(result));
    }
  }

  const Summaries &summaries;
  Sharing &sharing;
  Occupancy occupancy;
  Claims claims{occupancy, sharing.snapshots};
  /// The tensors from outside that the regions of each op use.
  DenseMap<Operation *, SetVector<Value>> captures;
  /// The operands that have been granted to the op at hand.
  SmallVector<Value> granted;
  /// The buffers of an entry's states, by their memrefs. Only its own last store can hit one.
  DenseMap<Value, Buffer *> states;
  bool changesMemrefs = false;
};

/// External code may write to a tensor, unless its declaration says otherwise.
Summary summarizeExternal(func::FuncOp function) {
  Summary summary;
  for (unsigned number = 0; number < function.getNumArguments(); ++number) {
    auto access = function.getArgAttrOfType<StringAttr>(number, "bufferization.access");
    if (!access || access.strref().contains("write"))
      summary.claims[number] = Claim::Writes;
  }
  return summary;
}

} // namespace

OpResult updateOf(OpOperand &use) {
  if (!isTensor(use.get()))
    return {};
  if (auto scatter = dyn_cast<vector::ScatterOp>(use.getOwner()))
    return scatter->getResult(0);
  auto op = dyn_cast<DestinationStyleOpInterface>(use.getOwner());
  return op && op.isDpsInit(&use) ? op.getTiedOpResult(&use) : OpResult();
}

FailureOr<Sharing> decideSharing(ModuleOp module) {
  Sharing sharing;
  Summaries summaries;
  for (auto function : module.getOps<func::FuncOp>())
    if (function.isExternal())
      summaries[function.getName()] = summarizeExternal(function);
  for (auto [function, isRecursive] : calleesFirst(module)) {
    bool isFixed = isRecursive || function.isPublic() || isExported(function);
    FailureOr<Summary> summary = Walk(summaries, sharing).run(function, isFixed);
    if (failed(summary))
      return failure();
    if (!isRecursive)
      summaries[function.getName()] = std::move(*summary);
  }
  return sharing;
}

} // namespace pleat::bufferize
