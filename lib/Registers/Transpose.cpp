// A transpose of 2^a rows of 2^b lanes permutes the bits of an element's position: the row number
// and the lane number trade places. A round of two-input shuffles takes one bit of the register
// number into the lanes and gives one back, so the depth is at most the log of the row length.
//
// x86 shuffles are cheap within a 128-bit block, or when they move whole blocks. So the rounds are
// interleaves within blocks (unpck), and then exchanges of blocks (perm2f128, shuf32x4).

#include "Registers/Registers.h"

#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;

namespace pleat {
namespace {

constexpr int64_t kBlockBits = 128;

using Rows = SmallVector<Value>;

/// Replaces each two rows that lie `distance` apart by two shuffles of them. `source(half, lane)`
/// is the position, in the two rows joined, from which that lane of that result comes.
void shuffleRound(ImplicitLocOpBuilder &b, MutableArrayRef<Value> rows, int64_t distance,
                  function_ref<int64_t(int64_t, int64_t)> source) {
  auto count = static_cast<int64_t>(rows.size());
  auto mask = [&](int64_t half) {
    return llvm::map_to_vector(llvm::seq(count), [&](int64_t lane) { return source(half, lane); });
  };
  for (int64_t row = 0; row < count; ++row) {
    if (row & distance)
      continue;
    Value first = rows[row];
    Value second = rows[row + distance];
    rows[row] = vector::ShuffleOp::create(b, first, second, mask(0));
    rows[row + distance] = vector::ShuffleOp::create(b, first, second, mask(1));
  }
}

void transposeSquare(ImplicitLocOpBuilder &b, MutableArrayRef<Value> rows, int64_t elementBits) {
  auto lanes = static_cast<int64_t>(rows.size());
  int64_t block = std::clamp<int64_t>(kBlockBits / elementBits, 1, lanes);
  // Interleaving pushes a row bit in at the bottom of the lane number, so the highest goes first.
  for (int64_t distance = block / 2; distance > 0; distance /= 2)
    shuffleRound(b, rows, distance, [&](int64_t half, int64_t lane) {
      return lane % 2 * lanes + lane / block * block + half * block / 2 + lane % block / 2;
    });
  // Deinterleaving blocks pushes one in at the top, so the lowest goes first.
  for (int64_t distance = block; distance < lanes; distance *= 2)
    shuffleRound(b, rows, distance, [&](int64_t half, int64_t lane) {
      return (lane / block * 2 + half) * block + lane % block;
    });
}

Value slice(ImplicitLocOpBuilder &b, Value row, int64_t start, int64_t length) {
  return b.createOrFold<vector::ShuffleOp>(row, row,
                                           llvm::to_vector(llvm::seq(start, start + length)));
}

Value concatenate(ImplicitLocOpBuilder &b, ArrayRef<Value> pieces) {
  if (pieces.size() == 1)
    return pieces.front();
  Value low = concatenate(b, pieces.take_front(pieces.size() / 2));
  Value high = concatenate(b, pieces.drop_front(pieces.size() / 2));
  int64_t lanes = 2 * cast<VectorType>(low.getType()).getNumElements();
  return vector::ShuffleOp::create(b, low, high, llvm::to_vector(llvm::seq(lanes)));
}

/// Works on squares of the shorter side.
LogicalResult lowerTranspose(vector::TransposeOp transpose, PatternRewriter &rewriter) {
  VectorType type = transpose.getSourceVectorType();
  if (type.getRank() != 2 || transpose.getPermutation()[0] != 1 ||
      !llvm::all_of(type.getShape(), [](int64_t n) { return n > 1 && llvm::isPowerOf2_64(n); }))
    return failure();
  ImplicitLocOpBuilder b(transpose.getLoc(), rewriter);
  int64_t height = type.getDimSize(0);
  int64_t width = type.getDimSize(1);
  int64_t side = std::min(height, width);
  Type element = type.getElementType();
  int64_t elementBits =
      element.isIntOrFloat() ? llvm::bit_ceil(element.getIntOrFloatBitWidth()) : 64;

  SmallVector<Rows> pieces(width);
  for (int64_t top = 0; top < height; top += side) {
    for (int64_t left = 0; left < width; left += side) {
      Rows square;
      for (int64_t row = top; row < top + side; ++row)
        square.push_back(
            slice(b, vector::ExtractOp::create(b, transpose.getVector(), row), left, side));
      transposeSquare(b, square, elementBits);
      for (auto [index, column] : llvm::enumerate(square))
        pieces[left + index].push_back(column);
    }
  }
  Value result = ub::PoisonOp::create(b, transpose.getType());
  for (int64_t row = 0; row < width; ++row)
    result = vector::InsertOp::create(b, concatenate(b, pieces[row]), result, row);
  rewriter.replaceOp(transpose, result);
  return success();
}

} // namespace

void populateTransposePatterns(RewritePatternSet &patterns) {
  patterns.add(lowerTranspose, kBeforeUpstream);
}

} // namespace pleat
