// How a kernel's blocks are shared among threads. The blocks, and so the results, follow from the
// sizes alone. Only how they are gathered into pieces depends on the threads, which are counted at
// run time. A piece is a run of consecutive blocks with scratch memory of its own, and any thread
// may claim it.

#include "Emit/Emitter.h"
#include "Emit/Report.h"
#include "Support/ParallelLoops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// Handing work to a thread costs a few microseconds; a piece should take several times that.
constexpr int64_t kMinPieceCycles = 25'000;

} // namespace

Index Emitter::countParts(const Index &cycles, int64_t most) {
  return mayShare ? max(min(program.floorDiv(cycles, kMinPieceCycles), most), 1) : 1;
}

int64_t Emitter::mostParts(const Index &cycles) const {
  return mayShare ? std::max<int64_t>(cycles.getRange().high / kMinPieceCycles, 1) : 1;
}

bool Emitter::usesThreads(const Index &cycles) const {
  return options.threads > 1 && mostParts(cycles) > 1;
}

void Emitter::forEachPiece(const Index &blocks, const Workload &work,
                           function_ref<void(const Index &, const Index &)> body) {
  auto mostThreads =
      std::min<int64_t>({options.threads, mostParts(work.cycles), blocks.getRange().high});
  llvm::SaveAndRestore nested(mayShare, mayShare && blocks == 1);
  if (mostThreads <= 1)
    return body(0, blocks);
  reportDecision(*this, "shared among " + Twine(mostThreads) + " threads at most");
  Index parts = max(program.floorDiv(work.cycles, kMinPieceCycles), 1);
  Index most = max(min(parts, blocks), 1);
  Index threads =
      min(program.makeSymbol(countThreads(builder, valueOf(parts)), {1, options.threads}), most);
  Index each = max(min(floorDiv(most, threads), work.piecesPerThread), 1);
  Index pieces = select(threads - 2, program.multiply(threads, each), 1);
  Value zero = valueOf(Index(0)), count = valueOf(pieces), one = valueOf(Index(1));
  auto parallel = scf::ParallelOp::create(builder, zero, count, one);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(parallel.getBody());
  withScratchScope([&] {
    Index piece =
        program.makeSymbol(parallel.getInductionVars().front(), {0, pieces.getRange().high - 1});
    auto boundary = [&](const Index &number) {
      Values operands{valueOf(program.multiply(number, blocks)), count};
      return program.makeSymbol(arith::DivUIOp::create(builder, operands),
                                {0, blocks.getRange().high});
    };
    Index begin = boundary(piece);
    body(begin, boundary(piece + 1));
  });
}

Indices Emitter::countBlocks(ArrayRef<Axis> axes) {
  return llvm::map_to_vector<4>(
      axes, [&](const Axis &axis) { return floorDiv(axis.extent + axis.step - 1, axis.step); });
}

Indices Emitter::locateBlock(Index block, ArrayRef<Index> counts) {
  Indices positions(counts.size());
  for (size_t dim = counts.size(); dim-- > 0;) {
    if (counts[dim] == 1)
      continue;
    Values operands{valueOf(block), valueOf(counts[dim])};
    positions[dim] = program.makeSymbol(arith::RemUIOp::create(builder, operands),
                                        {0, (counts[dim] - 1).getRange().high});
    block = dim ? floorDiv(block, counts[dim]) : 0;
  }
  return positions;
}

SmallVector<Span> Emitter::spansAt(ArrayRef<Index> positions, ArrayRef<Axis> axes) {
  SmallVector<Span> spans;
  for (auto [position, axis] : llvm::zip_equal(positions, axes))
    spans.push_back(computed(program.spanAt(program.multiply(position, axis.step), axis)));
  return spans;
}

void Emitter::forEachBlock(ArrayRef<Axis> axes, const Workload &work,
                           function_ref<void(ArrayRef<Span>)> body) {
  Indices counts = countBlocks(axes);
  Index blocks = 1;
  for (const Index &count : counts)
    blocks = program.multiply(blocks, count);
  forEachPiece(blocks, work, [&](const Index &begin, const Index &end) {
    loop(begin, end, 1, {}, [&](const Index &block, ValueRange) {
      Indices positions = locateBlock(block, counts);
      std::optional<Run> latest;
      if (!axes.empty() && counts.back() != 1)
        latest = {positions.back().getTerms()[0].atom,
                  allHold(max(begin - block, positions.back() * -1))};
      llvm::SaveAndRestore inside(run, latest);
      body(spansAt(positions, axes));
      return Values();
    });
  });
}

void Emitter::forEachStripe(ArrayRef<Axis> axes, const Workload &work,
                            function_ref<void(ArrayRef<Span>)> body) {
  const Axis &last = axes.back();
  Indices counts = countBlocks(axes);
  Index length = counts.pop_back_val(), lines = 1;
  for (const Index &count : counts)
    lines = program.multiply(lines, count);
  Index blocks = program.multiply(lines, length);
  llvm::SaveAndRestore<std::optional<Run>> inside(run, std::nullopt);
  forEachPiece(blocks, work, [&](const Index &begin, const Index &end) {
    bool isWhole = length == 1 || (begin == 0 && end == blocks);
    auto visit = [&](const Index &line, ValueRange) {
      SmallVector<Span> spans = spansAt(locateBlock(line, counts), axes.drop_back());
      Span &stripe = spans.emplace_back(Span{0, last.extent});
      if (!isWhole) {
        Index start = program.multiply(line, length), first = max(begin - start, 0);
        Index count = max(min(min(end - start, length) - first, length), 0);
        stripe = {program.multiply(first, last.step), program.multiply(count, last.step)};
        if (!last.extent.isMultipleOf(last.step))
          stripe.size = max(min(min(stripe.size, last.extent - stripe.origin), last.extent), 0);
      }
      body(spans);
      return Values();
    };
    if (lines == 1)
      visit(0, {});
    else if (isWhole)
      loop(begin, length == 1 ? end : lines, 1, {}, visit);
    else
      loop(floorDiv(begin, max(length, 1)), ceilDiv(end, max(length, 1)), 1, {}, visit);
  });
}

void Emitter::withoutThreads(function_ref<void()> body) {
  llvm::SaveAndRestore single(mayShare, false);
  body();
}

} // namespace pleat::schedule
