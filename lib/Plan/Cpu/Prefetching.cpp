#include "Plan/Cpu/Prefetching.h"

#include "Formula/Cost.h"
#include "Formula/Loops.h"
#include "Support/Elements.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// Each stream takes an address register, and two instructions in every step.
constexpr size_t kMaxStreams = 3;
/// Stores are fetched this far ahead, which is about as many lines as a core can wait for.
constexpr int64_t kLeadLines = 16;
/// Near the end of a loop the lead points past it, so the loop must be this many leads long.
constexpr int64_t kMinLeads = 6;

bool isFarBuffer(const Planning &planning, const Buffer &buffer) {
  return planning.program.countElements(buffer).getRange().high >
         planning.target().l2Bytes / bytesOf(buffer.element);
}

bool isUniform(const Index &index) {
  return llvm::all_of(index.getTerms(), [](Index::Term term) { return term.atom->vars.empty(); });
}

} // namespace

void findNextBlock(const Planning &planning, ArrayRef<Access> accesses, const Blocks &blocks,
                   SmallVectorImpl<Prefetch> &found) {
  Program &program = planning.program;
  for (const Access &access : accesses) {
    if (found.size() == kMaxStreams || !isFarBuffer(planning, *access.buffer) ||
        (access.load && !access.load->operands.empty()) ||
        llvm::any_of(found, [&](const Prefetch &each) { return each.buffer == access.buffer; }))
      continue;
    Index address = program.addressOf(access),
          pitch = program.slope(address, blocks.along).value_or(0);
    SmallVector<Var> inner;
    address.collectVars(inner);
    llvm::erase_if(inner, [&](Var var) { return llvm::is_contained(blocks.outer, var); });
    int64_t elements = estimate(pitch) * blocks.step;
    bool isDense = pitch.getRange().high > 0 && estimatePoints(inner) * 4 >= estimate(pitch) * 3;
    if (!isDense ||
        elements < countLineElements(planning.target(), access.buffer->element) * kMinLeads ||
        elements > planning.target().l2Bytes / 8 / bytesOf(access.buffer->element))
      continue;
    Substitution first;
    for (Var var : inner)
      first[var] = 0;
    found.push_back({access.buffer, program.substitute(address + pitch * blocks.step, first),
                     real(elements) / real(blocks.work)});
  }
}

SmallVector<Prefetch, 0> findResultLines(const Planning &planning, const Stage &stage, Var row,
                                         Var column) {
  Program &program = planning.program;
  Stage results = epilogueOf(program, stage, stage.accumulators.front().init);
  SmallVector<Prefetch, 0> found;
  for (const Access &access : accessesOf(results)) {
    Index address = program.addressOf(access);
    if (found.size() < kMaxStreams && address.dependsOn(row) && address.strideOf(column) == 1 &&
        (!access.load || access.load->operands.empty()) &&
        program.countElements(*access.buffer).getRange().high >=
            planning.target().l1Bytes / bytesOf(access.buffer->element) &&
        llvm::none_of(found, [&](const Prefetch &each) { return each.buffer == access.buffer; }))
      found.push_back({access.buffer, address});
  }
  return found;
}

StoreLeads findStoreLeads(const Planning &planning, const Stage &stage, const Tile &tile) {
  StoreLeads leads;
  if (!tile.lane || estimatePoints(stage.reduction) > kMaxTileLines)
    return leads;
  for (const Store &store : stage.stores) {
    if (!isFarBuffer(planning, *store.buffer) ||
        llvm::any_of(planning.prefetches, [&](auto &each) { return each.buffer == store.buffer; }))
      continue;
    Index address = planning.program.addressOf(*store.buffer, store.indices);
    int64_t wanted = kLeadLines * countLineElements(planning.target(), store.buffer->element),
            perTrip = 1;
    for (Var var : stage.parallel)
      perTrip *= tile.sizeOf(var);
    for (Var var : llvm::reverse(stage.parallel)) {
      int64_t trips = llvm::divideCeilSigned(estimate(var->extent), tile.sizeOf(var));
      int64_t lead = llvm::divideCeilSigned(wanted, perTrip);
      std::optional<Index> slope = planning.program.slope(address, var);
      if (!slope || !isUniform(*slope) || perTrip > kMaxTileLines * wanted)
        break;
      if (trips >= kMinLeads * lead || !var->extent.getConstant()) {
        leads[store.buffer] = *slope * (lead * tile.sizeOf(var));
        break;
      }
      perTrip *= trips;
    }
  }
  return leads;
}

} // namespace pleat::schedule
