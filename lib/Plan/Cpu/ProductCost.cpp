#include "Plan/Cpu/ProductCost.h"

#include "Analysis/Shuffles.h"
#include "Formula/Constants.h"
#include "Formula/Cost.h"
#include "Formula/Loops.h"
#include "Target/VectorUnit.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

// These are fitted to the trials of `pleat tune` on drawn shapes: see docs/reference/plans.md.

/// The cycles to transpose one vector, and to store one where any layout may be chosen.
constexpr double kTransposeCycles = 2.6, kFreeLayoutCycles = 1.5;
/// The cycles to start an inner loop, a register tile, a row of a copy, and a block.
constexpr double kInnerLoopCycles = 1, kTileCycles = 4, kCopyRowCycles = 1.1, kBlockCycles = 23;
/// In each step: the instructions of the loop, and the cycles for a register that is spilled, and
/// for a row past those that have address registers.
constexpr double kStepInstructions = 3, kSpillCycles = 8, kAddressCycles = 0.14,
                 kAddressRegisters = 8;
/// A tile with just enough sums to hide their latency loses every delay.
constexpr double kLatencySlack = 1.33;
/// The chance of a spill where a tile leaves no register spare.
constexpr double kCrampedShare = 0.2;
/// The share that delays a step: of its instructions, and of the wait for a packed and a scattered
/// factor.
constexpr double kStepFriction = 0.6, kArrivalFriction = 0.035, kScatteredFriction = 0.29;
/// The share of a wait for memory that arithmetic does not hide: for a factor that is read in
/// place, a constant, one that is fetched ahead, the sums, a copy, and each row that a tile stores
/// to.
constexpr double kLeftWait = 0.19, kRightWait = 0.48, kConstantWait = 0.2, kAheadWait = 0.09,
                 kSumsWait = 0.5, kCopyWait = 0.5, kRowWait = 0.3;
/// The same two for a constant that comes from main memory.
constexpr double kFarWait = 1.2, kFarAheadWait = 0.3;
/// Unknown rows are taken so many at a time. They may well be few, and a constant then weighs more.
constexpr int64_t kUsualRows = 48;
/// What a line of the left factor costs, in lines, where each step needs another.
constexpr double kStridedLines = 1.7;
/// Where no mask suits their type, the elements at an edge are packed, and loaded in place, one by
/// one.
constexpr double kEdgePackCycles = 1.6, kEdgeLoadCycles = 0.32;
/// What a prefetcher needs to get going on each run of memory.
constexpr double kRunUpBytes = 220;
/// A costlier epilogue finds no free registers beside the tile.
constexpr int kRoomyEpilogue = 16;

} // namespace

ProductCost::Operand ProductCost::describe(ArrayRef<Access> accesses, int arithmetic, Var along,
                                           Var other) const {
  Program &program = planning.program;
  const Core &core = planning.core();
  Operand operand;
  double copy = 0, gather = 0;
  SmallVector<Buffer *> seen;
  for (const Access &access : accesses) {
    Index address = program.addressOf(access);
    std::optional<int64_t> stride = address.strideOf(along);
    int64_t bytes = bytesOf(access.buffer->element);
    // The fields of one lane lie side by side.
    bool isWhole = stride == 0 || stride == 1 ||
                   (along != form.column && stride == form.multiply.instruction->countFields());
    isWhole &= !access.load || access.load->operands.empty();
    bool isNear = stride > 1 && stride <= kMaxShuffledStride;
    double oneByOne = 0.75 * real(form.lanes);
    copy += isWhole ? 1 / core.loads : isNear ? real(*stride) : kTransposeCycles;
    gather += isWhole ? 1 / core.loads : isNear ? real(*stride) : oneByOne;
    operand.isContiguous &= isWhole;
    operand.canMask &= stride == 0 || hasMasks(planning.target(), access.buffer->element);
    if (llvm::is_contained(seen, access.buffer))
      continue;
    seen.push_back(access.buffer);
    double all = real(estimateStride(program.countElements(*access.buffer)));
    SmallVector<Var> vars;
    address.collectVars(vars);
    double touched =
        std::min(all, real(estimatePoints(vars)) * real(form.multiply.instruction->countFields()));
    if (touched * real(bytes) > operand.bytes)
      operand.pitch =
          estimateStride(program.slope(address, isWhole ? other : along).value_or(0)) * bytes;
    operand.bytes += touched * real(bytes);
  }
  operand.copy = copy + 1 / core.stores + arithmetic / core.vectorOps;
  operand.inPlace = gather + arithmetic / core.vectorOps;
  return operand;
}

ProductCost::ProductCost(const Planning &planning, const ProductForm &form, bool mayChooseLayout)
    : rows(estimate(form.row->extent)), columns(estimate(form.column->extent)),
      outerDepth(estimate(form.depth.front()->extent)),
      innerDepth(estimatePoints(ArrayRef(form.depth).drop_front())),
      elementBytes(bytesOf(form.left->type)), planning(planning), form(form),
      batch(real(estimatePoints(form.batch))), depth(real(outerDepth) * real(innerDepth)),
      width(form.lanes * (form.scale != 1 ? kUsualVscale : 1)) {
  Program &program = planning.program;
  for (Var var : llvm::reverse(form.depth))
    if (innermostLoop <= kMaxUnrolledPoints)
      innermostLoop *= real(estimate(var->extent));
  auto describeFactor = [&](const Node *factor, Var along, Var other) {
    SmallVector<Access> loads = loadsUnder(factor);
    Operand operand =
        describe(loads, costOf(factor) - static_cast<int>(loads.size()), along, other);
    operand.elementBytes = operand.bytes / real(std::max<int64_t>(estimatePoints(factor->vars), 1));
    return operand;
  };
  left = describeFactor(form.left, form.depth.back(), form.row);
  right = describeFactor(form.right, form.column, form.depth.back());
  isLeftConstant = canPrepare(form.left);
  isRightConstant = canPrepare(form.right);
  for (auto [isBesideConstant, var, count] :
       {std::tuple(isRightConstant, form.row, &rows), {isLeftConstant, form.column, &columns}})
    if (isBesideConstant && isUnknown(var) && planning.positions.empty() &&
        var->extent.getRange().low < kUsualRows && *count > kUsualRows)
      repeats *= real(std::exchange(*count, kUsualRows)) / kUsualRows;
  leftAlongRows =
      !left.isContiguous && llvm::any_of(loadsUnder(form.left), [&](const Access &load) {
        return program.addressOf(load).strideOf(form.row) == 1;
      });

  const Node *init = form.stage.accumulators.front().init;
  Stage stores = epilogueOf(program, form.stage, init);
  epilogueCost = costOf(stores.getRoots());
  result = describe(accessesOf(stores), epilogueCost, form.column, form.row);
  storesAlongColumns = result.isContiguous;
  if (mayChooseLayout && !result.isContiguous) {
    result.copy = result.inPlace = kFreeLayoutCycles + epilogueCost / planning.core().vectorOps;
    result.isContiguous = true;
  }
  firstPerByte = cyclesPerByte(
      planning.target(), std::max(left.bytes + right.bytes + result.bytes, planning.bytesInUse));
}

int64_t ProductCost::levelColumns(const Blocking &blocking) const {
  int64_t unit = blocking.tileVectors * form.lanes;
  // A short tile spans two or four panels, and leaves any others to a full one.
  if (isUnknown(form.row) && blocking.rightPacking == RightPacking::Constant)
    unit *= std::clamp<int64_t>(llvm::bit_floor<uint64_t>(blocking.blockColumns / unit), 1,
                                kMostShortPanels);
  return levelStep(form.column->extent, blocking.blockColumns, unit);
}

/// One point of the depth, in a register tile of so many vectors.
double ProductCost::costStep(const Shape &shape, double vectors, double arriving) const {
  const Core &core = planning.core();
  const MultiplyInstruction &instruction = *form.multiply.instruction;
  double tall = shape.tall, arithmetic = tall * vectors * instruction.cost / core.multipliers;
  if (form.usesMatrixTiles())
    return arithmetic;
  bool isInterleaved = shape.leftPacking == LeftPacking::Interleaved;
  double loads =
      vectors +
      (isInterleaved && form.multipliesByLane ? std::ceil(tall / real(form.lanes)) : tall);
  double instructions =
      tall * vectors * (instruction.accumulates ? 1 : 2) / real(form.getRowUnit()) + loads +
      kStepInstructions + 2 * shape.prefetchesConstant;
  // Where loads are instructions of their own, so are the steps of each row's address.
  if (!isInterleaved && !planning.target().vectorUnit->foldsLoads)
    instructions += 2 * tall;
  if (shape.leftPacking == LeftPacking::InPlace &&
      (form.left->kind != Node::Load || !form.left->guards.empty()))
    arithmetic += tall * (left.inPlace + 1);
  if (shape.rightPacking == RightPacking::InPlace)
    arithmetic += vectors * (right.inPlace - 1 / core.loads);

  // Registers hold the left factor too, and what an instruction leaves to be added.
  double registers = tall * vectors + (tall > 1 ? vectors * real(form.getRowUnit()) : 0) +
                     (isInterleaved && form.multipliesByLane ? loads - vectors : 0) + 1 +
                     !instruction.accumulates + !!instruction.saturatesAt;
  double spare = real(countVectors(planning.target(), form.scale != 1)) - registers,
         spilled = std::max(-spare, 0.0);
  // LLVM keeps masks and the places of scattered stores in registers too, and may spill a sum for
  // them.
  if (instruction.accumulates &&
      spare < (shape.storesFromRegisters && !result.isContiguous ? 2 : 1))
    spilled += kCrampedShare;
  double addresses = isInterleaved || shape.leftPacking == LeftPacking::Constant
                         ? 0
                         : std::max(tall - kAddressRegisters, 0.0);
  double issue = instructions / core.instructions;
  return std::max(
             {arithmetic, loads / core.loads,
              instruction.accumulates ? kLatencySlack * core.latency / real(form.getRowUnit()) : 1,
              issue, arriving}) +
         kStepFriction * issue +
         (shape.rightPacking == RightPacking::InPlace && real(columns) > shape.panel
              ? kScatteredFriction
              : kArrivalFriction) *
             arriving +
         spilled * kSpillCycles + addresses * kAddressCycles;
}

/// Each strip reads the block of the right factor, and each panel the strip of the left.
double ProductCost::costTiles(const Shape &shape) const {
  const Target &target = planning.target();
  const Core &core = planning.core();
  double bytes = real(elementBytes);
  double perVector =
      real(width) * bytes *
      cyclesPerByte(target, shape.blockRoom * (1 + shape.prefetchesRight()) + shape.stripRoom);
  if (shape.rightPacking == RightPacking::InPlace)
    perVector = real(width) * right.elementBytes *
                cyclesPerByte(target, shape.blockRoom + shape.stripRoom) *
                std::max(real(target.cacheLineBytes) / shape.panel / right.elementBytes, 1.0);
  double perStep =
      cyclesPerByte(target, shape.stripRoom + shape.depthPerBlock * shape.panel * bytes) *
      (shape.leftPacking == LeftPacking::InPlace && !left.isContiguous
           ? kStridedLines * real(target.cacheLineBytes)
           : shape.tall * bytes);
  double storing =
      (shape.storesFromRegisters ? result.inPlace * (epilogueCost > kRoomyEpilogue ? 2 : 1)
                                 : 1 / core.stores) +
      (shape.depthBlocks - 1) * (1 / core.loads + 1 / core.stores);
  auto costTile = [&](int64_t vectors) {
    double step = costStep(shape, real(vectors), real(vectors) * perVector + perStep) +
                  kInnerLoopCycles / innermostLoop;
    return vectors == 0 ? 0
                        : depth * step + shape.depthBlocks * kTileCycles +
                              shape.tall * real(vectors) * storing;
  };
  auto [panels, spare] = std::div(llvm::divideCeilSigned(columns, width), shape.tileVectors);
  double cycles = real(panels) * costTile(shape.tileVectors) + costTile(spare);
  if (columns % width != 0 && form.scale == 1) {
    cycles += shape.storesFromRegisters
                  ? shape.tall * (result.canMask ? core.maskedStore : real(2 * width))
                  : 0;
    cycles += shape.rightPacking == RightPacking::InPlace
                  ? depth * (right.canMask ? 1 / core.loads : kEdgeLoadCycles * real(width))
                  : 0;
  }
  double strips = shape.strips;
  if (SmallVector<ShortTile, 2> last = listShortTiles(form, shape); last.size() == 1) {
    // Too few sums wait for each other.
    double sums = std::max(real(last[0].rows * last[0].panels * shape.tileVectors),
                           kLatencySlack * core.latency * core.multipliers);
    strips -= std::max(1 - sums / real(last[0].panels * shape.tileVectors) / shape.tall, 0.0);
  }
  return strips * cycles;
}

/// The wait for each of a constant's `bytes`. Other layers push a model's weights out of the near
/// caches, or out of all.
double ProductCost::waitForConstant(double bytes, bool isAhead) const {
  if (planning.hasFarConstants)
    return (isAhead ? kFarAheadWait : kFarWait) / planning.core().memoryRate;
  bool isFar = bytes > real(planning.target().l2Bytes) / 2;
  return (isAhead ? kAheadWait : kConstantWait) *
         (isFar ? std::max(firstPerByte, 2 / planning.core().l3Rate) : firstPerByte);
}

/// The left factor comes by once for each block of columns.
double ProductCost::costLeft(const Shape &shape) const {
  const Target &target = planning.target();
  double bytes = std::min(real(rows) * depth * left.elementBytes, left.bytes);
  double again = (shape.columnBlocks - 1) * cyclesPerByte(target, bytes + shape.blockRoom);
  if (shape.leftPacking == LeftPacking::Constant)
    return bytes * (waitForConstant(left.bytes, shape.prefetchesLeft()) +
                    (shape.prefetchesLeft() ? kAheadWait : kLeftWait) * again);
  double perByte =
      again + (isLeftConstant ? waitForConstant(left.bytes, false) / kLeftWait : firstPerByte);
  if (shape.depthBlocks > 1 || !left.isContiguous)
    perByte = inRunsOf(target, perByte,
                       left.isContiguous ? shape.depthPerBlock * real(elementBytes)
                                         : real(target.cacheLineBytes),
                       kRunUpBytes);
  if (shape.leftPacking == LeftPacking::InPlace)
    return kLeftWait * bytes * perByte;
  double copy = left.copy;
  // Interleaving transposes just where plain packing does not, and fills only some of the lanes.
  if (shape.leftPacking == LeftPacking::Interleaved)
    copy = std::max(copy + (leftAlongRows ? -kTransposeCycles : kTransposeCycles), 1.0) *
           real(llvm::divideCeilSigned(shape.tileRows, form.lanes) * form.lanes) / shape.tall;
  return kCopyWait * bytes * perByte +
         shape.columnBlocks * real(rows) *
             (depth / real(width) * copy + shape.depthBlocks * kCopyRowCycles);
}

/// The right factor comes by once for each chunk of rows.
double ProductCost::costRight(const Shape &shape) const {
  const Target &target = planning.target();
  double bytes = std::min(depth * real(columns) * right.elementBytes, right.bytes);
  double fetch = planning.hasFarConstants && isRightConstant
                     ? waitForConstant(bytes, false) / kRightWait
                     : firstPerByte;
  double packedVectors = depth * std::ceil(real(columns) / shape.panel) * real(shape.tileVectors),
         vectorBytes = real(width * elementBytes);
  switch (shape.rightPacking) {
  case RightPacking::InPlace:
    return kRightWait * shape.chunks * bytes *
           (real(columns) > shape.panel
                ? inRunsOf(target, fetch, shape.panel * right.elementBytes, kRunUpBytes)
                : fetch);
  case RightPacking::PerBlock: {
    double edge = right.canMask && right.isContiguous ? 0
                  : std::fmod(real(columns), shape.panel) > 0
                      ? depth * shape.panel * kEdgePackCycles
                      : 0;
    double perByte = fetch;
    if ((right.isContiguous ? shape.columnBlocks : shape.depthBlocks) > 1)
      perByte = inRunsOf(target, perByte,
                         right.elementBytes *
                             (right.isContiguous ? shape.columnsPerBlock : shape.depthPerBlock),
                         kRunUpBytes);
    return shape.chunks *
           (edge + kCopyWait * bytes * perByte + depth * shape.columnBlocks * kCopyRowCycles +
            packedVectors * (right.copy + vectorBytes * cyclesPerByte(target, shape.blockRoom)));
  }
  case RightPacking::Kept:
  case RightPacking::Constant:
    break;
  }
  // Blocks of several panels and part of the depth do not lie one after another.
  bool isAhead = shape.prefetchesRight() && shape.strips > 1 &&
                 (shape.depthBlocks == 1 || shape.columnsPerBlock <= shape.panel) &&
                 shape.depthBlocks * shape.columnBlocks * batch > 1;
  double packedBytes = packedVectors * vectorBytes;
  // Nothing fetches the first block, and large ones push each other out.
  if (isAhead && planning.hasFarConstants)
    packedBytes = packedBytes * (1 + 2 * shape.blockRoom / real(target.l2Bytes)) +
                  shape.blockRoom / batch * (kFarWait / kFarAheadWait - 1);
  return shape.chunks * packedBytes *
         (shape.rightPacking == RightPacking::Constant ? waitForConstant(packedBytes, isAhead)
                                                       : kConstantWait * firstPerByte);
}

/// The sums come by once for each block of the depth.
double ProductCost::costResult(const Shape &shape) const {
  const Target &target = planning.target();
  double sums = real(rows) * real(columns) * real(elementBytes),
         run = shape.columnsPerBlock * real(elementBytes);
  double perByte = !result.isContiguous
                       ? inRunsOf(target, firstPerByte, real(target.cacheLineBytes), kRunUpBytes)
                   : shape.columnBlocks > 1 ? inRunsOf(target, firstPerByte, run, kRunUpBytes)
                                            : firstPerByte;
  double cycles =
      (1 + kRowWait * shape.tall) * result.bytes / batch / repeats * perByte +
      kSumsWait * (shape.depthBlocks - 1) * 2 * sums *
          cyclesPerByte(target, sums / shape.columnBlocks / shape.chunks + shape.blockRoom);
  if (!shape.storesFromRegisters)
    cycles +=
        real(rows) * (ceilDiv(columns, width) * result.copy + shape.columnBlocks * kCopyRowCycles);
  return cycles;
}

double ProductCost::cycles(const Blocking &blocking) const {
  const Target &target = planning.target();
  int64_t blockColumns = std::min(levelColumns(blocking), columns);
  Shape shape{blocking,
              real(blocking.tileRows),
              real(blocking.tileVectors * width),
              ceilDiv(rows, blocking.tileRows),
              ceilDiv(outerDepth, blocking.blockDepth),
              ceilDiv(columns, blockColumns)};
  shape.chunks = shape.depthBlocks > 1 ? ceilDiv(rows, kMostChunkRows) : 1;
  shape.depthPerBlock = depth / shape.depthBlocks;
  shape.columnsPerBlock = real(blockColumns);
  double column = shape.tall * real(elementBytes), row = real(blockColumns) * real(elementBytes);
  shape.stripRoom =
      shape.depthPerBlock * (blocking.leftPacking == LeftPacking::InPlace && !left.isContiguous
                                 ? roomOfRun(target, column, left.pitch)
                                 : column);
  shape.blockRoom = shape.depthPerBlock *
                    (blocking.rightPacking == RightPacking::InPlace && right.isContiguous
                         ? roomOfRun(target, real(blockColumns) * right.elementBytes, right.pitch)
                         : row);
  return batch * repeats *
         (costTiles(shape) + costLeft(shape) + costRight(shape) + costResult(shape) +
          shape.depthBlocks * shape.columnBlocks * kBlockCycles);
}

} // namespace pleat::schedule
