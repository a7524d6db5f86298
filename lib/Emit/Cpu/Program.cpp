#include "Emit/Cpu/Program.h"

#include "Emit/Cpu/CodedProduct.h"
#include "Emit/Cpu/Nest.h"
#include "Emit/Cpu/Prefetch.h"
#include "Emit/Cpu/Product.h"
#include "Emit/Cpu/Search.h"
#include "Emit/Cpu/Threads.h"
#include "Emit/Evaluator.h"
#include "Emit/Group.h"
#include "Emit/Outline.h"
#include "Support/Elements.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// A smaller group is left where LLVM can merge it with its surroundings, unless there are many.
constexpr double kMinOutlinedCycles = 400;
constexpr size_t kManyGroups = 8;
/// Fewer temporaries gain nothing from sharing one allocation.
constexpr size_t kMinArenaBuffers = 3;

/// Places the temporaries of constant size in one allocation, each in the lowest gap that is free
/// during its life, and takes them off the groups' lists.
std::optional<Buffer> allocateArena(Emitter &emitter, MutableArrayRef<Group> groups) {
  llvm::MapVector<Buffer *, int64_t> offsets;
  std::map<int64_t, int64_t> occupied;
  int64_t total = 0;
  for (const Group &group : groups) {
    for (Buffer *buffer : group.starting) {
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
    for (Buffer *buffer : group.ending)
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
  for (Group &group : groups)
    for (SmallVector<Buffer *> *list : {&group.starting, &group.ending})
      llvm::erase_if(*list, [&](Buffer *buffer) { return offsets.contains(buffer); });
  return arena;
}

/// Gives memory to the constants that the scheduler has made for `formulas`.
void followRecipes(Emitter &emitter, ArrayRef<const Node *> formulas) {
  for (const Access &load : loadsUnder(formulas)) {
    if (!load.buffer->recipe || load.buffer->memory)
      continue;
    followRecipes(emitter, load.buffer->recipe->getRoots());
    emitConstant(emitter, *load.buffer->recipe);
  }
}

void followRecipes(Emitter &emitter, const Kernel &kernel) {
  if (kernel.condition.test)
    followRecipes(emitter, kernel.condition.test);
  for (const PlannedStage &planned : kernel.stages) {
    followRecipes(emitter, stageOf(planned).getRoots());
    if (const auto *product = std::get_if<Product>(&planned); product && product->isSmall)
      followRecipes(emitter, product->isSmall);
  }
}

void emitStage(Emitter &emitter, const PlannedStage &planned) {
  const Stage &stage = stageOf(planned);
  if (!stage.ops.empty())
    emitter.builder.setLoc(emitter.program.location = stage.ops.front());
  for (Var var : stage.parallel)
    emitter.compute(var->extent);
  if (const auto *product = std::get_if<Product>(&planned))
    emitProduct(emitter, *product);
  else if (const auto *coded = std::get_if<CodedProduct>(&planned))
    emitCodedProduct(emitter, *coded);
  else if (const auto *search = std::get_if<Search>(&planned))
    emitSearch(emitter, *search);
  else
    emitNest(emitter, std::get<Nest>(planned));
}

void emitKernel(Emitter &emitter, const Kernel &kernel) {
  forEachBlock(emitter, kernel.axes, kernel.work, [&](ArrayRef<Index> positions, Value isFirst) {
    for (auto [unknown, position] : llvm::zip_equal(kernel.positions, positions))
      if (unknown)
        emitter.program.bind(unknown, emitter.valueOf(position));
    emitter.isFirstTile = isFirst;
    for (Buffer *buffer : kernel.shrunk)
      emitter.allocateScratch(*buffer);
    SmallVector<Stream, 0> streams;
    startStreams(emitter, kernel.prefetches, {}, streams);
    for (auto [number, planned] : llvm::enumerate(kernel.stages)) {
      llvm::SaveAndRestore fetching(
          emitter.streams, llvm::is_contained(kernel.pacers, number) ? streams : emitter.streams);
      emitStage(emitter, planned);
    }
  });
}

/// Emits `kernel` here, or as a function that equal kernels share.
void placeKernel(Emitter &emitter, const Kernel &kernel, bool isLarge, bool mayOutline,
                 bool isOneOfMany) {
  auto emitHere = [&] { emitter.withScratchScope([&] { emitKernel(emitter, kernel); }); };
  auto emitApart = [&] {
    auto region = scf::ExecuteRegionOp::create(emitter.builder, TypeRange());
    emitter.withOwnValues(region.getRegion(), emitHere);
    return region;
  };
  bool isCrowded = emitter.outliner->isCrowded(emitter.builder.getInsertionBlock());
  if (isCrowded && !isLarge)
    emitter.outliner->outlineWithOffsets(emitApart());
  else if (isCrowded || (mayOutline && (isLarge || isOneOfMany)))
    emitter.outliner->outline(emitApart());
  else
    emitHere();
}

} // namespace

void emitGroups(Emitter &emitter, MutableArrayRef<Group> groups, bool mayOutline) {
  std::optional<Buffer> arena = allocateArena(emitter, groups);
  for (const Group &group : groups) {
    for (Buffer *buffer : group.starting)
      emitter.allocate(*buffer);
    for (const Kernel &kernel : group.kernels)
      followRecipes(emitter, kernel);
    emitGroup(emitter, group.report, group.stages, [&] {
      for (const Kernel &kernel : group.kernels) {
        const Node *test = kernel.condition.test;
        emitter.when(test ? evaluate(emitter, nullptr, test)[0] : nullptr, [&] {
          placeKernel(emitter, kernel, group.report.cycles >= kMinOutlinedCycles, mayOutline,
                      groups.size() >= kManyGroups);
        });
      }
    });
    for (Buffer *buffer : group.ending)
      emitter.release(*buffer);
  }
  if (arena)
    emitter.release(*arena);
}

} // namespace pleat::schedule
