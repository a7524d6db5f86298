#include "Emit/Cpu/Kernels.h"

#include "Algorithms/Invariants.h"
#include "Algorithms/Widening.h"
#include "Emit/Cpu/Bands.h"
#include "Emit/Cpu/Contraction.h"
#include "Emit/Cpu/Nest.h"
#include "Emit/Cpu/Reductions.h"
#include "Emit/Gpu/Grid.h"
#include "Emit/Report.h"
#include "Formula/Cost.h"
#include "Formula/Loops.h"
#include "Plan/Cpu/Layouts.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// Each longer band is analysed afresh, so this bounds a quadratic cost.
constexpr size_t kMaxBandStages = 16;
/// A smaller kernel is left where LLVM can merge it with its surroundings, unless there are many.
constexpr double kMinOutlinedCycles = 1000;
constexpr size_t kManyKernels = 8;
/// Fewer temporaries gain nothing from sharing one allocation.
constexpr size_t kMinArenaBuffers = 3;

struct Kernel {
  ArrayRef<Stage> stages;
  Levels levels;
  /// The temporaries that shrink to a tile, and the others that are first and last used here.
  SmallVector<Buffer *> locals, starting, ending;
};

void emitStage(Emitter &emitter, const Stage &original) {
  if (original.isEmpty())
    return;
  reportStage(emitter, original);
  Stage stage = mergeContiguousLoops(emitter.program, original);
  Setting setting{.run = emitter.run ? emitter.run->position : nullptr};
  if (auto plan = matchContraction(emitter.program, stage, emitter.options, setting))
    emitContraction(emitter, stage, *plan);
  else if (!emitSearch(emitter, stage) && !emitSplitReduction(emitter, stage))
    emitNest(emitter, stage);
}

std::vector<Kernel> partition(Emitter &emitter) {
  ArrayRef<Stage> stages = emitter.program.stages;
  DenseMap<Buffer *, std::pair<const Stage *, const Stage *>> lifetimes;
  for (const Stage &stage : stages)
    for (const Access &access : accessesOf(stage))
      if (!access.buffer->memory)
        lifetimes.try_emplace(access.buffer, &stage, &stage).first->second.second = &stage;
  auto isLocal = [&](Buffer *buffer, ArrayRef<Stage> band) {
    auto [first, last] = lifetimes.lookup(buffer);
    return first && first >= band.begin() && last < band.end();
  };

  std::vector<Kernel> kernels;
  while (!stages.empty()) {
    Kernel &kernel = kernels.emplace_back(Kernel{stages.take_front()});
    for (size_t length = 2; length <= std::min(stages.size(), kMaxBandStages); ++length) {
      ArrayRef<Stage> band = stages.take_front(length);
      Levels levels = findWindows(emitter, band, [&](Buffer *each) { return isLocal(each, band); });
      if (levels.empty())
        levels = findSharedLoops(emitter, band);
      if (levels.empty())
        break;
      kernel = {band, std::move(levels)};
    }
    stages = stages.drop_front(kernel.stages.size());

    SetVector<Buffer *> used;
    for (const Stage &stage : kernel.stages)
      for (const Access &access : accessesOf(stage))
        if (!access.buffer->memory)
          used.insert(access.buffer);
    for (Buffer *buffer : used) {
      if (isLocal(buffer, kernel.stages) && !kernel.levels.empty() &&
          kernel.levels.front().slices.contains(buffer)) {
        kernel.locals.push_back(buffer);
        continue;
      }
      if (lifetimes.at(buffer).first >= kernel.stages.begin())
        kernel.starting.push_back(buffer);
      if (lifetimes.at(buffer).second < kernel.stages.end())
        kernel.ending.push_back(buffer);
    }
  }
  return kernels;
}

/// Places the temporaries of constant size in one allocation, each in the lowest gap that is free
/// during its life, and takes them off the kernels' lists.
std::optional<Buffer> allocateArena(Emitter &emitter, MutableArrayRef<Kernel> kernels) {
  llvm::MapVector<Buffer *, int64_t> offsets;
  std::map<int64_t, int64_t> occupied;
  int64_t total = 0;
  for (const Kernel &kernel : kernels) {
    for (Buffer *buffer : kernel.starting) {
      std::optional<int64_t> count = emitter.program.countElements(*buffer).getConstant();
      if (!count)
        continue;
      auto bytes = static_cast<int64_t>(llvm::alignTo(*count * bytesOf(buffer->element) + 1,
                                                      emitter.options.target.cacheLineBytes));
      int64_t offset = 0;
      for (auto next = occupied.begin(); next != occupied.end() && next->first < offset + bytes;)
        offset = next++->second;
      occupied[offsets[buffer] = offset] = offset + bytes;
      total = std::max(total, offset + bytes);
    }
    for (Buffer *buffer : kernel.ending)
      if (offsets.contains(buffer))
        occupied.erase(offsets[buffer]);
  }
  if (offsets.size() < kMinArenaBuffers)
    return std::nullopt;

  Buffer arena{.element = emitter.builder.getI8Type(), .shape = {total}};
  emitter.allocate(arena);
  for (auto [buffer, offset] : offsets) {
    auto type =
        MemRefType::get({emitter.program.countElements(*buffer).getOffset()}, buffer->element);
    buffer->memory = memref::ViewOp::create(emitter.builder, type, arena.memory,
                                            emitter.valueOf(Index(offset)), ValueRange());
  }
  for (Kernel &kernel : kernels)
    for (SmallVector<Buffer *> *list : {&kernel.starting, &kernel.ending})
      llvm::erase_if(*list, [&](Buffer *buffer) { return offsets.contains(buffer); });
  return arena;
}

void emitKernel(Emitter &emitter, const Kernel &kernel) {
  reportKernel(emitter, kernel.levels, kernel.locals.size());
  emitter.withScratchScope([&] {
    auto emitPart = [&](const Stage &stage) { emitStage(emitter, stage); };
    if (kernel.levels.empty())
      emitPart(kernel.stages.front());
    else
      emitBand(emitter, kernel.stages, kernel.levels, kernel.locals, emitPart);
  });
}

} // namespace

void emitProgram(Emitter &emitter, Outliner *outliner) {
  reportRun(emitter);
  for (const Stage &stage : emitter.program.stages)
    reportFusion(emitter, stage, stage.ops);
  if (emitter.options.target.device)
    return grid::emitProgram(emitter);
  Program &program = emitter.program;
  fuseSmallReductions(program);
  for (Stage &stage : program.stages)
    stage = splitDividedLoops(program, widenHalfSums(program, stage, emitter.options));
  tabulateInvariants(program, emitter.options);
  chooseLayouts(program, emitter.options);

  std::vector<Kernel> kernels = partition(emitter);
  std::optional<Buffer> arena = allocateArena(emitter, kernels);
  for (const Kernel &kernel : kernels) {
    for (Buffer *buffer : kernel.starting)
      emitter.allocate(*buffer);
    bool isLarge = llvm::any_of(kernel.stages, [&](const Stage &stage) {
      return estimateCycles(stage, emitter.options.target) >= kMinOutlinedCycles;
    });
    auto emitApart = [&] {
      auto region = scf::ExecuteRegionOp::create(emitter.builder, TypeRange());
      emitter.withOwnValues(region.getRegion(), [&] { emitKernel(emitter, kernel); });
      return region;
    };
    bool isCrowded = emitter.outliner->isCrowded(emitter.builder.getInsertionBlock());
    if (isCrowded && !isLarge)
      emitter.outliner->outlineWithOffsets(emitApart());
    else if (isCrowded || (outliner && (isLarge || kernels.size() >= kManyKernels)))
      emitter.outliner->outline(emitApart());
    else
      emitKernel(emitter, kernel);
    for (Buffer *buffer : kernel.ending)
      emitter.release(*buffer);
  }
  if (arena)
    emitter.release(*arena);
}

} // namespace pleat::schedule
