#include "Plan/Cpu/CodedProduct.h"

#include "Formula/Cost.h"
#include "Formula/Loops.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

constexpr int64_t kTallestTile = 16, kWidestTile = 4, kLargestTile = 32;
/// A panel fills a line of the cache with results.
constexpr int64_t kUsualPanel = 16;
/// Fewer rows would mostly wait for their panels, and more gain nothing.
constexpr int64_t kShortestChunk = 48, kUsualChunk = 192, kLongestChunk = 1024;
constexpr int64_t kUsualAhead = 2048, kMostAhead = 1 << 16;

/// Each instruction that sums a group's integers exactly.
SmallVector<CodedProduct, 0> listInstructions(const Planning &planning, const CodedForm &form) {
  Program &program = planning.program;
  const Target &target = planning.target();
  SmallVector<CodedProduct, 0> all;
  if (!form.scaled) {
    for (Multiply multiply :
         findMultiplies(form.left, form.right.formula, target.vectorBits, target))
      all = {{form, multiply}};
    return all;
  }
  Type word = IntegerType::get(form.left->type.getContext(), kWordBits);
  const Node *left = resizeInteger(program, form.scaled->left.number, word),
             *number = resizeInteger(program, form.right.getNumber(), word);
  Interval lefts = intervalOf(left), numbers = intervalOf(number);
  // Only a whole byte keeps its sign as it is cut from a word.
  for (int64_t least : {int64_t(0), numbers.least}) {
    const Node *right = program.apply(arith::SubIOp::getOperationName(), number,
                                      program.constant(IntegerAttr::get(word, least)));
    bool keepsSign = least != numbers.least;
    for (Multiply multiply : findMultiplies(left, right, target.vectorBits, target)) {
      const MultiplyInstruction &row = *multiply.instruction;
      bool isListed = llvm::any_of(all, [&](const CodedProduct &other) {
        return other.multiply.instruction->name == row.name;
      });
      if (isListed || multiply.maySaturate ||
          (keepsSign && (row.first.bits != kMostPackedBits ||
                         (!form.right.lookup && form.right.packed->bits != kMostPackedBits))))
        continue;
      CodedProduct &product = all.emplace_back(CodedProduct{form, multiply, least});
      int64_t pair = 2 * std::max(-lefts.least, lefts.most) *
                     std::max(least - numbers.least, numbers.most - least);
      if (row.saturatesAt)
        product.run = std::min<int64_t>(
            llvm::bit_floor<uint64_t>(llvm::maxIntN(row.saturatesAt) / std::max<int64_t>(pair, 1)),
            form.getGroupSize() / row.countFields());
    }
  }
  return all;
}

/// The ops on vectors that one row takes for each element of the depth.
double countOps(const CodedProduct &product) {
  constexpr double kOpsPerGroup = 4;
  if (!product.scaled)
    return 1;
  const MultiplyInstruction &row = *product.multiply.instruction;
  double each = row.saturatesAt ? 2 + 1 / real(product.run) : row.cost + !row.accumulates;
  return each / real(row.countFields()) + kOpsPerGroup / real(product.getGroupSize());
}

void chooseTile(const Planning &planning, CodedProduct &product, Choices &choices) {
  int64_t lanes = product.lanes, registers = planning.target().vectorRegisters;
  auto tileOf = [&](int64_t vectors) {
    // Sums of integers and of floats are alive together. With few registers, the floats spill.
    int64_t sums =
        !product.scaled ? registers - 2 - vectors : std::max<int64_t>(registers * 3 / 8, 8);
    return llvm::json::Array{std::clamp<int64_t>(sums / vectors, 1, kTallestTile * 3 / 4),
                             vectors * lanes};
  };
  int64_t usual = std::clamp<int64_t>(kUsualPanel / lanes, 2, kWidestTile);
  SmallVector<Candidate> candidates{{tileOf(usual), 1}};
  for (int64_t vectors : {1, 2, 4})
    if (vectors != usual)
      candidates.push_back({tileOf(vectors), 1.1});
  SmallVector<int64_t> tile =
      choices.pickNumbers("tile", {{.most = kTallestTile}, {lanes, kWidestTile * lanes, lanes}},
                          kLargestTile * lanes, candidates);
  product.tileRows = tile[0];
  product.tileVectors = tile[1] / lanes;
}

void chooseChunk(const Planning &planning, CodedProduct &product, Choices &choices) {
  int64_t tile = product.tileRows,
          rowBytes = product.getDepth() * kWordBytes / product.countFields();
  int64_t fitting =
      std::clamp(planning.target().l2Bytes / 2 / rowBytes, kShortestChunk, kUsualChunk);
  int64_t best = std::max<int64_t>(fitting / kShortestChunk * kShortestChunk / tile, 1) * tile;
  Numbers legal{tile, kLongestChunk / tile * tile, tile};
  product.chunkRows =
      choices.pickNumber("rows", legal, preferring(best, {best / 2, 2 * best}, legal));
}

} // namespace

CodedProduct planCodedProduct(const Planning &planning, const CodedForm &form, Choices &choices) {
  Program &program = planning.program;
  const Core &core = planning.core();
  SmallVector<CodedProduct, 0> all = listInstructions(planning, form);
  CodedProduct product =
      all[choices.pick("instruction", llvm::map_to_vector(all, [](const CodedProduct &each) {
                         return Candidate{each.multiply.instruction->name, countOps(each)};
                       }))];
  product.lanes = planning.target().vectorBits / kWordBits;
  chooseTile(planning, product, choices);
  chooseChunk(planning, product, choices);
  // A core's own prefetcher brings half as much again from four streams as from one.
  product.streams =
      std::array{4, 2, 8, 1}[choices.pick("streams", {{4, 1}, {2, 1.1}, {8, 1.1}, {1, 1.5}})];
  Numbers legal{0, kMostAhead};
  product.ahead = choices.pickNumber("ahead", legal, preferring(0, {kUsualAhead}, legal));

  double elements = real(estimate(form.column->extent) * form.getDepth());
  double perRow = elements / real(product.lanes) * countOps(product) /
                  (product.scaled ? core.vectorOps : core.multipliers);
  double fetching = kStreamingWait * elements * form.right.bits / 8 / core.memoryRate;
  SmallVector<Var> rows = form.outer;
  rows.push_back(form.row);
  product.cycles = perRow * real(estimatePoints(rows)) + fetching;
  Index cycles = scaleCycles(program, product.cycles - fetching, rows) + std::llround(fetching);
  Index blocks = program.ceilDiv(form.row->extent, product.chunkRows) *
                 llvm::divideCeilSigned(estimate(form.column->extent), product.getPanelWidth());
  for (Var var : form.outer)
    blocks = program.multiply(blocks, var->extent);
  // Each piece packs its rows again.
  if (planning.mayThread && pickFlag(choices, "threads", countPieces(planning, cycles) > 1))
    product.work = planWorkload(planning, choices, cycles, blocks, 1);
  return product;
}

} // namespace pleat::schedule
