// Chooses the shape and the order of lanes, the "frame", in which to compute.
//
// Values that are joined by elementwise ops, loops and branches form a web, and any permutation
// can be applied to all of them at once. The views on the web's boundary suggest frames: each one
// that permutes has a frame in which it disappears. The frame that leaves least to move wins.

#include "Dialect/Lanes/Transforms.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/IntEqClasses.h"

using namespace mlir;

namespace pleat::lanes {
namespace {

constexpr int64_t reshapeCost = 1;
constexpr int64_t shuffleCost = 4;
constexpr int64_t assumedTripCount = 8;
constexpr int maxLoopDepth = 6;
/// Every frame is priced on the whole boundary, so this keeps the time linear.
constexpr size_t maxFrames = 8;

/// Values and operands that must share a frame.
struct Web {
  SmallVector<Value> values;
  SmallVector<OpOperand *> uses;
  /// Another web has changed the users of these values, so their price is not known.
  bool isStale = false;
};

struct Frame {
  Shape shape;
  /// Gives a value in this frame from one in the present frame; `leave` is its inverse.
  IndexMap enter;
  IndexMap leave;
  /// Whether an input then comes straight from another web, which merges the two.
  bool joins = false;
};

/// A map between the web and a value outside it, which has shape `shape`.
struct Crossing {
  IndexMap map;
  Shape shape;
  int64_t weight;
  bool isInput;
  bool permutes;
  /// The view is needed elsewhere too, so it costs nothing as it is.
  bool isShared = false;
};

struct Boundary {
  std::vector<Crossing> crossings;
  std::vector<Frame> frames;
};

class FrameChooser {
public:
  explicit FrameChooser(Operation *function);
  bool run();

private:
  bool contains(const Web &web, Value value) const { return webOfValue.lookup(value) == &web; }
  bool contains(const Web &web, OpOperand &use) const { return webOfUse.lookup(&use) == &web; }
  bool addInputs(const Web &web, Boundary &boundary) const;
  void addOutputs(const Web &web, Boundary &boundary) const;
  std::optional<Frame> choose(const Web &web) const;
  void apply(const Web &web, const Frame &frame);

  std::vector<Web> webs;
  DenseMap<Value, Web *> webOfValue;
  DenseMap<OpOperand *, Web *> webOfUse;
};

} // namespace

/// Adds the smallest webs that `op` forms.
static void addLinks(Operation *op, std::vector<Web> &links) {
  auto add = [&](ArrayRef<Value> values, ArrayRef<OpOperand *> uses) {
    if (isa<VectorType>(values.front().getType()) && hasLanes(values.front().getType()))
      links.push_back({llvm::to_vector(values), llvm::to_vector(uses)});
  };
  if (isElementwise(op)) {
    add(SmallVector<Value>(op->getResults()), {});
    for (OpOperand &use : op->getOpOperands())
      if (isa<VectorType>(use.get().getType()))
        links.back().uses.push_back(&use);
  } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
    for (BlockArgument carried : loop.getRegionIterArgs())
      add({carried, loop.getTiedLoopResult(carried)},
          {loop.getTiedLoopInit(carried), loop.getTiedLoopYieldedValue(carried)});
  } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
    for (auto [index, result] : llvm::enumerate(branch.getResults()))
      add({result},
          {&branch.thenYield()->getOpOperand(index), &branch.elseYield()->getOpOperand(index)});
  } else if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    for (auto [index, carried] : llvm::enumerate(loop.getBeforeArguments()))
      add({carried}, {&loop->getOpOperand(index), &loop.getYieldOp()->getOpOperand(index)});
    for (auto [index, carried] : llvm::enumerate(loop.getAfterArguments()))
      add({carried, loop.getResult(index)}, {&loop.getConditionOp().getArgsMutable()[index]});
  }
}

FrameChooser::FrameChooser(Operation *function) {
  std::vector<Web> links;
  function->walk<WalkOrder::PreOrder>([&](Operation *op) { addLinks(op, links); });
  DenseMap<Value, unsigned> linkOf;
  for (auto [index, link] : llvm::enumerate(links))
    for (Value value : link.values)
      linkOf[value] = index;
  llvm::IntEqClasses classes(links.size());
  for (auto [index, link] : llvm::enumerate(links))
    for (OpOperand *use : link.uses)
      if (auto producer = linkOf.find(use->get()); producer != linkOf.end())
        classes.join(index, producer->second);
  classes.compress();

  webs.resize(classes.getNumClasses());
  for (auto [index, link] : llvm::enumerate(links)) {
    Web &web = webs[classes[index]];
    llvm::append_range(web.values, link.values);
    llvm::append_range(web.uses, link.uses);
    for (Value value : link.values)
      webOfValue[value] = &web;
    for (OpOperand *use : link.uses)
      webOfUse[use] = &web;
  }
}

/// How often a view of `value` runs. It stands just after the definition.
static int64_t getWeight(Value value) {
  int64_t weight = 1;
  int depth = 0;
  for (Operation *op = value.getParentBlock()->getParentOp(); op; op = op->getParentOp())
    if (isa<LoopLikeOpInterface>(op) && depth++ < maxLoopDepth)
      weight *= assumedTripCount;
  return weight;
}

static void addFrame(Boundary &boundary, Frame frame) {
  for (Frame &known : boundary.frames) {
    if (known.shape == frame.shape && known.enter == frame.enter) {
      known.joins |= frame.joins;
      return;
    }
  }
  if (boundary.frames.size() < maxFrames || frame.enter.isIdentity())
    boundary.frames.push_back(std::move(frame));
}

static Frame getPresentFrame(const Web &web) {
  Type type = web.values.front().getType();
  IndexMap identity = IndexMap::identity(countLanes(type));
  return {getShape(type), identity, identity};
}

/// Fails if no other frame can be priced.
bool FrameChooser::addInputs(const Web &web, Boundary &boundary) const {
  DenseSet<Value> seen;
  for (OpOperand *use : web.uses) {
    Value input = use->get();
    if (contains(web, input) || !seen.insert(input).second)
      continue;
    Movement movement = trace(input);
    // A view within the web, or of several sources, is one view in any frame if it is small.
    if (movement.sources.size() != 1 || contains(web, movement.sources.front())) {
      if (!movement.isSmall())
        return false;
      continue;
    }
    Value source = movement.sources.front();
    if (isUniform(movement) || matchPattern(source, m_Constant()))
      continue;
    std::optional<IndexMap> inverse = movement.invert();
    bool isShared = !llvm::all_of(input.getUses(), [&](OpOperand &u) { return contains(web, u); });
    Shape shape = getShape(source.getType());
    boundary.crossings.push_back(
        {movement.map, shape, getWeight(source), true, inverse.has_value(), isShared});
    if (inverse)
      addFrame(boundary, {shape, *inverse, movement.map, webOfValue.contains(source)});
  }
  return true;
}

void FrameChooser::addOutputs(const Web &web, Boundary &boundary) const {
  Frame present = getPresentFrame(web);
  std::vector<Frame> frames;
  for (Value value : web.values) {
    bool escapes = false;
    for (OpOperand &use : value.getUses()) {
      auto view = dyn_cast<ViewOp>(use.getOwner());
      escapes |= !view && !contains(web, use);
      if (!view || view.getSources().size() != 1 ||
          llvm::any_of(view->getUses(), [&](OpOperand &u) { return contains(web, u); }))
        continue;
      Movement movement{{value}, view.getMap().getValue()};
      std::optional<IndexMap> inverse = movement.invert();
      Shape shape = getShape(view.getType());
      boundary.crossings.push_back(
          {movement.map, shape, getWeight(value), false, inverse.has_value()});
      if (inverse)
        frames.push_back({shape, movement.map, *inverse});
    }
    if (escapes) {
      boundary.crossings.push_back({present.enter, present.shape, getWeight(value), false, true});
      addFrame(boundary, present);
    }
  }
  for (Frame &frame : frames)
    addFrame(boundary, std::move(frame));
}

static int64_t getCost(const Crossing &crossing, const Frame &frame) {
  std::optional<IndexMap> map =
      crossing.isInput ? frame.enter.after(crossing.map) : crossing.map.after(frame.leave);
  if (!map)
    return 2 * shuffleCost;
  if (!crossing.permutes || !map->isIdentity())
    return shuffleCost;
  return crossing.shape == frame.shape ? 0 : reshapeCost;
}

std::optional<Frame> FrameChooser::choose(const Web &web) const {
  Frame present = getPresentFrame(web);
  if (present.enter.getSize() == 1)
    return Frame{{}, present.enter, present.leave};
  Boundary boundary;
  if (!addInputs(web, boundary))
    return std::nullopt;
  addOutputs(web, boundary);
  addFrame(boundary, present);
  if (boundary.frames.size() == 1)
    return std::nullopt;

  auto isPresent = [&](const Frame &frame) {
    return frame.shape == present.shape && frame.enter.isIdentity();
  };
  // Among equals, join an earlier web, so that a chain of webs merges in one sweep. Then take the
  // longest rows, then the first frame: none of this depends on which frame is the present one.
  auto rank = [&](const Frame &frame) {
    int64_t cost = 0;
    for (const Crossing &crossing : boundary.crossings)
      if (!crossing.isShared || !isPresent(frame))
        cost += crossing.weight * getCost(crossing, frame);
    const Count &row = frame.shape.back();
    return std::tuple(cost, !frame.joins, row.isFixed(), -row.getCoefficient());
  };
  auto ranks = llvm::map_to_vector(boundary.frames, rank);
  const Frame &best = boundary.frames[llvm::min_element(ranks) - ranks.begin()];
  if (isPresent(best))
    return std::nullopt;
  return best;
}

void FrameChooser::apply(const Web &web, const Frame &frame) {
  OpBuilder builder(web.values.front().getContext());
  SmallVector<OpOperand *> inputs =
      llvm::filter_to_vector(web.uses, [&](OpOperand *use) { return !contains(web, use->get()); });
  for (OpOperand *use : inputs)
    for (Value source : trace(use->get()).sources)
      if (Web *producer = webOfValue.lookup(source))
        producer->isStale = true;
  for (Value value : web.values) {
    Type before = value.getType();
    value.setType(getVectorOrScalarType(frame.shape, getElementTypeOrSelf(before)));
    if (llvm::all_of(value.getUses(), [&](OpOperand &use) { return contains(web, use); }))
      continue;
    builder.setInsertionPointAfterValue(value);
    Value restored = createView(builder, value.getLoc(), {{value}, frame.leave}, before);
    value.replaceUsesWithIf(restored, [&](OpOperand &use) {
      return !contains(web, use) && use.getOwner() != restored.getDefiningOp();
    });
  }
  // Inputs come last: one may be a view of the web itself, and must see the restored value.
  for (OpOperand *use : inputs) {
    builder.setInsertionPoint(use->getOwner());
    use->set(applyMap(builder, use->get(), frame.enter, frame.shape));
  }
}

bool FrameChooser::run() {
  bool changed = false;
  for (const Web &web : webs) {
    if (std::optional<Frame> frame = web.isStale ? std::nullopt : choose(web)) {
      apply(web, *frame);
      changed = true;
    }
  }
  return changed;
}

bool chooseFrames(Operation *function) {
  if (!FrameChooser(function).run())
    return false;
  function->walk(legalizeScalarOp);
  return true;
}

} // namespace pleat::lanes
