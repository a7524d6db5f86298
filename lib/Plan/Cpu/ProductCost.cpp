#include "Plan/Cpu/ProductCost.h"

#include "Analysis/Shuffles.h"
#include "Formula/Cost.h"
#include "Formula/Loops.h"
#include "Target/VectorUnit.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// The cycles to transpose one vector, and what is added where a layout is free only in theory.
constexpr double kTransposeCycles = 3, kLayoutDoubt = 1.5;
/// The cycles to start a register tile, a row of a copy, and a block.
constexpr double kTileCycles = 12, kCopyRowCycles = 3, kBlockCycles = 20;
constexpr double kStepInstructions = 3, kSpillCycles = 2, kAddressRegisters = 8;
/// The share of the other work that delays the busiest port, and of a wait that arithmetic does not
/// hide.
constexpr double kStepFriction = 0.12, kUnhidden = 0.5;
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
                   (stride && *stride * bytes == elementBytes && along != form.column);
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
    double all = real(estimate(program.countElements(*access.buffer)));
    SmallVector<Var> vars;
    address.collectVars(vars);
    double touched =
        std::min(all, real(estimatePoints(vars)) * real(form.multiply.instruction->countFields()));
    if (touched * real(bytes) > operand.bytes)
      operand.pitch = estimate(program.slope(address, isWhole ? other : along).value_or(0)) * bytes;
    operand.bytes += touched * real(bytes);
  }
  operand.move = copy + 1 / core.stores + arithmetic / core.multipliers;
  operand.inPlace = gather + arithmetic / core.multipliers;
  return operand;
}

ProductCost::ProductCost(const Planning &planning, const ProductForm &form, bool mayChooseLayout)
    : rows(estimate(form.row->extent)), columns(estimate(form.column->extent)),
      outerDepth(estimate(form.depth.front()->extent)),
      innerDepth(estimatePoints(ArrayRef(form.depth).drop_front())),
      elementBytes(bytesOf(form.left->type)), planning(planning), form(form),
      batch(real(estimatePoints(form.batch))),
      width(form.lanes * (form.scale != 1 ? kUsualVscale : 1)) {
  Program &program = planning.program;
  auto describeFactor = [&](const Node *factor, Var along, Var other) {
    SmallVector<Access> loads = loadsUnder(factor);
    Operand operand =
        describe(loads, costOf(factor) - static_cast<int>(loads.size()), along, other);
    operand.elementBytes = operand.bytes / real(std::max<int64_t>(estimatePoints(factor->vars), 1));
    return operand;
  };
  left = describeFactor(form.left, form.depth.back(), form.row);
  right = describeFactor(form.right, form.column, form.depth.back());
  leftAlongRows = llvm::any_of(loadsUnder(form.left), [&](const Access &load) {
    return program.addressOf(load).strideOf(form.row) == 1;
  });

  const Node *init = form.stage.accumulators.front().init;
  Stage stores = epilogueOf(program, form.stage, init);
  epilogueCost = costOf(stores.getRoots());
  result = describe(accessesOf(stores), epilogueCost, form.column, form.row);
  storesAlongColumns = result.isContiguous;
  if (mayChooseLayout && !result.isContiguous) {
    result.move = result.inPlace = kLayoutDoubt + epilogueCost / planning.core().multipliers;
    result.isContiguous = true;
  }
  firstPerByte = cyclesPerByte(planning.target(), left.bytes + right.bytes + result.bytes);
}

int64_t ProductCost::levelColumns(const Blocking &blocking) const {
  return levelStep(form.column->extent, blocking.blockColumns, blocking.tileVectors * form.lanes);
}

/// One point of the depth, in a register tile of so many vectors.
double ProductCost::costStep(const Blocking &blocking, int64_t vectors, double rightPerByte,
                             double leftPerByte) const {
  const Core &core = planning.core();
  const MultiplyInstruction &instruction = *form.multiply.instruction;
  double tall = real(blocking.tileRows), wide = real(vectors);
  double arithmetic = tall * wide * instruction.cost / core.multipliers;
  if (form.usesMatrixTiles())
    return arithmetic;
  bool isInterleaved = blocking.leftPacking == LeftPacking::Interleaved;
  double leftLoads =
      isInterleaved && form.multipliesByLane ? std::ceil(tall / real(form.lanes)) : tall;
  double instructions = tall * wide * (instruction.accumulates ? 1 : 2) + leftLoads + wide +
                        kStepInstructions + 2 * blocking.prefetchesConstant;
  // Where loads are instructions of their own, so are the steps of each row's address.
  if (!isInterleaved && !planning.target().vectorUnit->foldsLoads)
    instructions += tall;
  if (blocking.leftPacking == LeftPacking::InPlace)
    arithmetic +=
        tall * (form.left->kind == Node::Load && form.left->guards.empty() ? 0 : left.inPlace + 1);
  if (blocking.rightPacking == RightPacking::InPlace)
    arithmetic += wide * (right.inPlace - 1 / core.loads);

  // One register holds the broadcast, and others what an instruction leaves to be added.
  double registers = tall * wide + (tall > 1 ? wide : 0) + 1 + !instruction.accumulates +
                     !!instruction.saturatesAt;
  double spilled =
      std::max(registers - real(countVectors(planning.target(), form.scale != 1)), 0.0);
  // Each row needs an address register.
  double addresses = isInterleaved ? 0 : std::max(tall - kAddressRegisters, 0.0);
  double arriving = wide * real(width * elementBytes) * rightPerByte + leftPerByte;
  double busiest = std::max({arithmetic, (leftLoads + wide + addresses) / core.loads,
                             instruction.accumulates ? core.latency : 1,
                             instructions / core.instructions, arriving});
  return busiest + kStepFriction * (instructions / core.instructions + arriving) +
         spilled * kSpillCycles;
}

double ProductCost::cycles(const Blocking &blocking) const {
  const Target &target = planning.target();
  const Core &core = planning.core();
  int64_t blockColumns = std::min(levelColumns(blocking), columns),
          vectors = llvm::divideCeilSigned(columns, width);
  double depth = real(outerDepth) * real(innerDepth),
         depthBlocks = ceilDiv(outerDepth, blocking.blockDepth);
  double blockDepth = depth / depthBlocks, columnBlocks = ceilDiv(columns, blockColumns),
         strips = ceilDiv(rows, blocking.tileRows);
  double bytes = real(elementBytes), line = real(target.cacheLineBytes),
         tall = real(blocking.tileRows);
  bool isLeftInPlace = blocking.leftPacking == LeftPacking::InPlace,
       isRightInPlace = blocking.rightPacking == RightPacking::InPlace;

  // Each strip reads the block of the right factor, and each panel the strip of the left.
  auto spread = [&](double run, int64_t pitch) {
    return std::max({run, line, real(std::min<int64_t>(pitch & -pitch, kPageBytes))});
  };
  double stripRoom = isLeftInPlace && !left.isContiguous
                         ? blockDepth * spread(tall * bytes, left.pitch)
                         : blockDepth * tall * bytes;
  double blockRoom =
      blockDepth * (isRightInPlace ? spread(real(blockColumns) * right.elementBytes, right.pitch)
                                   : real(blockColumns) * bytes);
  double panelRoom = blockDepth * real(blocking.tileVectors * width) * bytes;
  double rightPerByte =
      cyclesPerByte(target, blockRoom * (1 + blocking.prefetchesConstant) + stripRoom);
  if (isRightInPlace)
    rightPerByte *= right.elementBytes / bytes *
                    (1 + kRunUpBytes / real(blocking.tileVectors * width) / bytes *
                             (blockColumns > blocking.tileVectors * width || columnBlocks > 1));
  double leftPerByte = cyclesPerByte(target, stripRoom + panelRoom) *
                       (isLeftInPlace && !left.isContiguous ? 2 * line : tall * bytes);

  double perVector = blocking.storesFromRegisters
                         ? result.inPlace * (epilogueCost > kRoomyEpilogue ? 2 : 1)
                         : 1 / core.stores;
  auto costTile = [&](int64_t wide) {
    if (wide == 0)
      return 0.0;
    return depth * costStep(blocking, wide, rightPerByte, leftPerByte) + depthBlocks * kTileCycles +
           tall * real(wide) * (perVector + (depthBlocks - 1) * (1 / core.loads + 1 / core.stores));
  };
  int64_t panels = vectors / blocking.tileVectors;
  double cycles = strips * (real(panels) * costTile(blocking.tileVectors) +
                            costTile(vectors % blocking.tileVectors));
  bool isRagged = columns % width != 0 && form.scale == 1;
  if (isRagged && blocking.storesFromRegisters)
    cycles += strips * tall * (result.canMask ? core.maskedStore : real(2 * width));
  if (isRagged && isRightInPlace && !right.canMask)
    cycles += strips * depth * real(2 * width);
  if (!blocking.storesFromRegisters)
    cycles += real(rows) * (real(vectors) * result.move + columnBlocks * kCopyRowCycles);

  // Copies wait for memory, where the tiles hide most of that behind their arithmetic.
  double leftBytes = real(rows) * depth * left.elementBytes,
         rightBytes = depth * real(columns) * right.elementBytes;
  double leftFetch = leftBytes * (firstPerByte + (columnBlocks - 1) *
                                                     cyclesPerByte(target, leftBytes + blockRoom));
  if (depthBlocks > 1 && left.isContiguous)
    leftFetch *= 1 + kRunUpBytes / (blockDepth * bytes);
  cycles += isLeftInPlace ? kUnhidden * leftFetch : leftFetch;
  if (!isLeftInPlace) {
    bool isAcross = blocking.leftPacking == LeftPacking::Interleaved;
    double move = isAcross && !leftAlongRows ? left.move + kTransposeCycles
                  : isAcross                 ? 2
                                             : left.move;
    cycles +=
        columnBlocks * real(rows) * (depth / real(width) * move + depthBlocks * kCopyRowCycles);
  }
  double rightFetch = rightBytes * firstPerByte;
  double run = right.elementBytes * (right.isContiguous ? real(blockColumns) : blockDepth);
  double chunks = depthBlocks > 1 ? ceilDiv(rows, kMostChunkRows) : 1;
  if (blocking.rightPacking == RightPacking::PerBlock)
    cycles +=
        chunks *
        (depth * std::ceil(real(vectors) / real(blocking.tileVectors)) *
             real(blocking.tileVectors) * (right.move + real(width) * bytes * rightPerByte) +
         rightFetch *
             (1 + ((right.isContiguous ? columnBlocks : depthBlocks) > 1 ? kRunUpBytes / run : 0)));
  else if (isRightInPlace)
    cycles += kUnhidden * rightFetch *
              (1 + (vectors > blocking.tileVectors
                        ? kRunUpBytes * 2 / (real(blocking.tileVectors * width) * bytes)
                        : 0));
  else if (blocking.rightPacking == RightPacking::Constant)
    // Other layers push a model's weights out of the near caches. Blocks of several panels and part
    // of the depth do not lie one after another, and so cannot be fetched ahead.
    cycles += chunks * depth * real(vectors * width) * bytes *
              (rightBytes > real(target.l2Bytes) / 2 ? std::max(firstPerByte, 1 / core.l3Rate)
                                                     : firstPerByte) *
              (blocking.prefetchesConstant &&
                       (depthBlocks == 1 || blockColumns <= blocking.tileVectors * width) &&
                       rows > 2 * blocking.tileRows
                   ? kUnhidden / 4
                   : kUnhidden);
  double sumBytes = real(rows) * real(columns) * bytes;
  cycles +=
      kUnhidden * (result.bytes / batch * firstPerByte *
                       (1 + (columnBlocks > 1 ? kRunUpBytes / (real(blockColumns) * bytes) : 0)) +
                   (depthBlocks - 1) * 2 * sumBytes *
                       cyclesPerByte(target, sumBytes / columnBlocks / chunks + blockRoom));
  return batch * (cycles + depthBlocks * columnBlocks * kBlockCycles);
}

} // namespace pleat::schedule
