#include "Emit/Cpu/Threads.h"

#include "Support/ParallelLoops.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// Gives `body` the first block of a piece, and the one past its last.
void forEachPiece(Emitter &emitter, const Index &blocks, const Workload &work,
                  function_ref<void(const Index &, const Index &)> body) {
  if (!usesThreads(emitter, work) || blocks.getRange().high <= 1)
    return body(0, blocks);
  Program &program = emitter.program;
  ImplicitLocOpBuilder &builder = emitter.builder;
  Index parts =
      emitter.max(program.floorDiv(work.cycles, emitter.options.target.core->pieceCycles), 1);
  Index most = emitter.max(emitter.min(parts, blocks), 1);
  Index threads = emitter.min(program.makeSymbol(countThreads(builder, emitter.valueOf(parts)),
                                                 {1, emitter.options.threads}),
                              most);
  Index each = emitter.max(emitter.min(emitter.floorDiv(most, threads), work.piecesPerThread), 1);
  Index pieces = emitter.select(threads - 2, program.multiply(threads, each), 1);
  Value zero = emitter.valueOf(Index(0)), count = emitter.valueOf(pieces),
        one = emitter.valueOf(Index(1));
  auto parallel = scf::ParallelOp::create(builder, zero, count, one);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(parallel.getBody());
  emitter.withScratchScope([&] {
    Index piece =
        program.makeSymbol(parallel.getInductionVars().front(), {0, pieces.getRange().high - 1});
    auto boundary = [&](const Index &number) {
      Values operands{emitter.valueOf(program.multiply(number, blocks)), count};
      return program.makeSymbol(arith::DivUIOp::create(builder, operands),
                                {0, blocks.getRange().high});
    };
    Index begin = boundary(piece);
    body(begin, boundary(piece + 1));
  });
}

Indices countBlocks(Emitter &emitter, ArrayRef<Axis> axes) {
  return llvm::map_to_vector<4>(axes, [&](const Axis &axis) {
    return emitter.floorDiv(axis.extent + axis.step - 1, axis.step);
  });
}

Index productOf(Program &program, ArrayRef<Index> counts) {
  Index product = 1;
  for (const Index &count : counts)
    product = program.multiply(product, count);
  return product;
}

Indices locateBlock(Emitter &emitter, Index block, ArrayRef<Index> counts) {
  Indices positions(counts.size());
  for (size_t dim = counts.size(); dim-- > 0;) {
    if (counts[dim] == 1)
      continue;
    Values operands{emitter.valueOf(block), emitter.valueOf(counts[dim])};
    positions[dim] = emitter.program.makeSymbol(arith::RemUIOp::create(emitter.builder, operands),
                                                {0, (counts[dim] - 1).getRange().high});
    block = dim ? emitter.floorDiv(block, counts[dim]) : 0;
  }
  return positions;
}

} // namespace

bool usesThreads(const Emitter &emitter, const Workload &work) {
  return emitter.options.threads > 1 && work.mostThreads > 1;
}

void forEachBlock(Emitter &emitter, ArrayRef<Axis> axes, const Workload &work,
                  function_ref<void(ArrayRef<Index>, Value)> body) {
  Indices counts = countBlocks(emitter, axes);
  forEachPiece(
      emitter, productOf(emitter.program, counts), work, [&](const Index &begin, const Index &end) {
        emitter.loop(begin, end, 1, {}, [&](const Index &block, ValueRange) {
          Indices positions = locateBlock(emitter, block, counts);
          body(positions, axes.empty()
                              ? nullptr
                              : emitter.allHold(emitter.max(begin - block, positions.back() * -1)));
          return Values();
        });
      });
}

void forEachStripe(Emitter &emitter, ArrayRef<Axis> axes, const Workload &work,
                   function_ref<void(ArrayRef<Span>)> body) {
  Program &program = emitter.program;
  const Axis &last = axes.back();
  Indices counts = countBlocks(emitter, axes);
  Index length = counts.pop_back_val(), lines = productOf(program, counts),
        blocks = program.multiply(lines, length);
  forEachPiece(emitter, blocks, work, [&](const Index &begin, const Index &end) {
    bool isWhole = length == 1 || (begin == 0 && end == blocks);
    auto visit = [&](const Index &line, ValueRange) {
      SmallVector<Span> spans;
      for (auto [position, axis] : llvm::zip(locateBlock(emitter, line, counts), axes))
        spans.push_back(emitter.spanAt(program.multiply(position, axis.step), axis));
      Span &stripe = spans.emplace_back(Span{0, last.extent});
      if (!isWhole) {
        Index start = program.multiply(line, length), first = emitter.max(begin - start, 0);
        Index count = emitter.max(emitter.min(emitter.min(end - start, length) - first, length), 0);
        stripe = {program.multiply(first, last.step), program.multiply(count, last.step)};
        if (!last.extent.isMultipleOf(last.step))
          stripe.size = emitter.max(
              emitter.min(emitter.min(stripe.size, last.extent - stripe.origin), last.extent), 0);
      }
      body(spans);
      return Values();
    };
    if (lines == 1)
      visit(0, {});
    else if (isWhole)
      emitter.loop(begin, length == 1 ? end : lines, 1, {}, visit);
    else
      emitter.loop(emitter.floorDiv(begin, emitter.max(length, 1)),
                   emitter.ceilDiv(end, emitter.max(length, 1)), 1, {}, visit);
  });
}

} // namespace pleat::schedule
