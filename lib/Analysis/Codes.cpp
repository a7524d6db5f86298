#include "Analysis/Codes.h"

#include "Analysis/Ranges.h"
#include "Formula/Cost.h"

#include <numeric>

using namespace mlir;

namespace pleat::schedule {
namespace {

/// Sums and products of two such numbers neither wrap in a word nor are rounded in an f32.
constexpr int kSmallBits = 12;
constexpr double kNotStorable = 1e9;
/// The bits for each element that are worth one op less for each group.
constexpr double kBitsPerOp = 0.01;

Type wordLike(const Node *node) { return IntegerType::get(node->type.getContext(), kWordBits); }

const Node *toFloat(Program &program, const Node *integer) {
  return program.convert(arith::SIToFPOp::getOperationName(), integer,
                         Float32Type::get(integer->type.getContext()));
}

bool isSmall(const Node *integer) {
  return IntegerRanges()(integer).getMinSignedBits() <= kSmallBits;
}

class IntegerFinder {
public:
  IntegerFinder(Program &program, Var within) : program(program), within(within) {}

  /// The `i32` whose value the float `node` has, or null.
  const Node *operator()(const Node *node) {
    if (auto found = known.find(node); found != known.end())
      return found->second;
    const Node *integer = node->type.isF32() ? find(node) : nullptr;
    return known[node] = integer;
  }

private:
  const Node *fromConstant(const Node *node) {
    double real = cast<FloatAttr>(node->attribute).getValueAsDouble();
    bool isWhole = std::abs(real) < (1 << (kSmallBits - 1)) && real == std::trunc(real) &&
                   (real != 0 || !std::signbit(real));
    return isWhole ? program.constant(IntegerAttr::get(wordLike(node), static_cast<int64_t>(real)))
                   : nullptr;
  }

  const Node *fromConversion(const Node *node) {
    const Node *source = node->operands[0];
    unsigned bits = source->type.getIntOrFloatBitWidth();
    if (node->is<arith::UIToFPOp>() && bits < kWordBits)
      return program.convert(arith::ExtUIOp::getOperationName(), source, wordLike(node));
    llvm::ConstantRange range = IntegerRanges()(source);
    bool fits = range.getMinSignedBits() <= kWordBits &&
                (node->is<arith::SIToFPOp>() || range.isAllNonNegative());
    return fits ? resizeInteger(program, source, wordLike(node)) : nullptr;
  }

  const Node *find(const Node *node) {
    if (node->kind == Node::Constant)
      return fromConstant(node);
    if (!node->dependsOn(within))
      return nullptr;
    if (node->is<arith::SIToFPOp, arith::UIToFPOp>())
      return fromConversion(node);
    if (!node->is<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::SelectOp>())
      return nullptr;
    const Node *left = (*this)(node->operands.end()[-2]), *right = (*this)(node->operands.back());
    if (!left || !right || !isSmall(left) || !isSmall(right))
      return nullptr;
    if (node->is<arith::SelectOp>())
      return program.select(node->operands[0], left, right);
    // Any other product may be -0.
    if (node->is<arith::MulFOp>())
      return intervalOf(left).least > 0 || intervalOf(right).least > 0
                 ? program.apply(arith::MulIOp::getOperationName(), left, right)
                 : nullptr;
    return program.apply(node->is<arith::AddFOp>() ? arith::AddIOp::getOperationName()
                                                   : arith::SubIOp::getOperationName(),
                         left, right);
  }

  Program &program;
  Var within;
  DenseMap<const Node *, const Node *> known;
};

/// The nodes through which alone `formula` depends on `within`, from itself down.
SmallVector<const Node *> findBottlenecks(const Node *formula, Var within) {
  SmallVector<const Node *> found;
  llvm::SmallPtrSet<const Node *, 8> open{formula};
  SmallVector<const Node *> nodes = reachableFrom(formula);
  for (const Node *node : llvm::reverse(nodes)) {
    if (!open.erase(node))
      continue;
    if (open.empty())
      found.push_back(node);
    if (node->kind != Node::Apply)
      break;
    for (const Node *operand : node->operands)
      if (operand->dependsOn(within))
        open.insert(operand);
  }
  return found;
}

/// The narrowest type of whole bytes that holds `node`, or null.
Type findStorage(const Node *node) {
  if (isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(node->type))
    return node->type;
  if (!node->type.isSignlessInteger() || node->type.getIntOrFloatBitWidth() > 64)
    return nullptr;
  llvm::ConstantRange range = IntegerRanges()(node);
  unsigned bits = range.isAllNonNegative() ? range.getActiveBits() : range.getMinSignedBits();
  return IntegerType::get(node->type.getContext(), std::max(llvm::bit_ceil(bits), 8U));
}

std::optional<Interval> findPacking(const Node *node) {
  if (!node->type.isSignlessInteger() || IntegerRanges()(node).getMinSignedBits() > kWordBits)
    return std::nullopt;
  Interval interval = intervalOf(node);
  // Planes of 4, 2 and 1 bits would take longer to join than a byte takes to arrive.
  interval.bits += interval.bits == kMostPackedBits - 1;
  return interval.bits <= kMostPackedBits ? std::optional(interval) : std::nullopt;
}

double bitsOfCode(const Node *node) {
  if (std::optional<Interval> packing = findPacking(node))
    return packing->bits;
  Type stored = findStorage(node);
  return stored ? stored.getIntOrFloatBitWidth() : kNotStorable;
}

/// The nodes under `top` that `isLeaf`, and that no other such hides.
SmallVector<const Node *> findLeaves(const Node *top, function_ref<bool(const Node *)> isLeaf) {
  SetVector<const Node *> seen;
  seen.insert(top);
  for (size_t next = 0; next < seen.size(); ++next)
    if (const Node *node = seen[next]; !isLeaf(node))
      seen.insert_range(node->operands);
  return llvm::filter_to_vector(seen, isLeaf);
}

/// Cuts the formulas that a group shares where they take the fewest bits.
class FieldFinder {
public:
  FieldFinder(Program &program, Var group, Var within, ArrayRef<const Node *> tops)
      : program(program), group(group), within(within) {
    SmallVector<const Node *> nodes = reachableFrom(tops);
    for (const Node *node : nodes)
      for (const Node *operand : node->operands)
        ++readers[operand];
    for (const Node *node : nodes)
      weigh(node);
  }

  void collect(const Node *top, SmallVectorImpl<Field> &all) const {
    for (const Node *node : findLeaves(top, [&](const Node *each) { return cuts.contains(each); }))
      if (llvm::none_of(all, [&](const Field &field) { return field.value == node; }))
        all.push_back(cuts.at(node));
  }

  double bitsOf(const Field &field) const {
    return field.stored ? field.stored.getIntOrFloatBitWidth() /
                              static_cast<double>(field.groups * within->extent.getOffset())
                        : kNotStorable;
  }

private:
  int64_t countSharingGroups(const Node *node) {
    constexpr int64_t kMostGroups = 16;
    if (!node->dependsOn(group))
      return group->extent.getOffset();
    int64_t count = 1;
    for (; count < kMostGroups; count *= 2) {
      Var inner = program.makeLoop(2 * count);
      Index both = Index(program.makeLoop(program.ceilDiv(group->extent, 2 * count))) * (2 * count);
      if (program.rewrite(node, {{{group, both + inner}}})->dependsOn(inner))
        break;
    }
    return count;
  }

  void weigh(const Node *node) {
    if (node->kind == Node::Constant)
      return;
    Field field{node, findStorage(node)};
    double computed = kNotStorable;
    if (node->kind == Node::Apply) {
      computed = kBitsPerOp * costOf(*node->name);
      field.groups = group->extent.getOffset();
      for (const Node *operand : node->operands) {
        computed += bits.lookup(operand) / readers.at(operand);
        field.groups = std::gcd(field.groups, spans.lookup(operand));
      }
    } else {
      field.groups = countSharingGroups(node);
    }
    spans[node] = field.groups;
    bits[node] = std::min(computed, bitsOf(field));
    if (bitsOf(field) <= computed)
      cuts[node] = field;
  }

  Program &program;
  Var group, within;
  DenseMap<const Node *, int> readers;
  DenseMap<const Node *, int64_t> spans;
  DenseMap<const Node *, double> bits;
  DenseMap<const Node *, Field> cuts;
};

/// The first of `candidates` before `code` that is a byte, and reads nothing else.
const Node *findLookup(ArrayRef<const Node *> candidates, const Node *code, Var within) {
  auto isLeaf = [&](const Node *node) { return node == code || !node->dependsOn(within); };
  for (const Node *node : candidates.take_until([&](const Node *each) { return each == code; }))
    if (findPacking(node) && llvm::all_of(findLeaves(node, isLeaf), [&](const Node *leaf) {
          return leaf == code || leaf->kind == Node::Constant;
        }))
      return node;
  return nullptr;
}

bool keepsValue(const Node *node) {
  IntegerRanges ranges;
  if (node->is<arith::ExtUIOp>())
    return ranges(node->operands[0]).isAllNonNegative();
  if (node->is<arith::TruncIOp>())
    return ranges(node->operands[0]).getMinSignedBits() <= node->type.getIntOrFloatBitWidth();
  if (!node->is<arith::AddIOp, arith::SubIOp>())
    return node->is<arith::ExtSIOp, arith::SIToFPOp>();
  llvm::ConstantRange left = ranges(node->operands[0]), right = ranges(node->operands[1]);
  return (node->is<arith::AddIOp>() ? left.signedAddMayOverflow(right)
                                    : left.signedSubMayOverflow(right)) ==
         llvm::ConstantRange::OverflowResult::NeverOverflows;
}

} // namespace

Interval intervalOf(const Node *integer) {
  llvm::ConstantRange range = IntegerRanges()(integer);
  Interval interval{range.getSignedMin().getSExtValue(), range.getSignedMax().getSExtValue()};
  interval.bits = std::max(llvm::bit_width<uint64_t>(interval.most - interval.least), 1);
  return interval;
}

const Node *resizeInteger(Program &program, const Node *integer, Type type) {
  if (integer->type == type)
    return integer;
  bool grows = integer->type.getIntOrFloatBitWidth() < type.getIntOrFloatBitWidth();
  return program.convert(grows ? arith::ExtSIOp::getOperationName()
                               : arith::TruncIOp::getOperationName(),
                         integer, type);
}

const Node *exposeIntegers(Program &program, const Node *formula, Var group, Var within) {
  // Apart, so that what a group subtracts from its codes does not widen them.
  IntegerFinder ofElements(program, within), ofGroups(program, group);
  return program.rewrite(formula, {.replace = [&](const Node *node) -> const Node * {
                           const Node *integer = node->dependsOn(within)  ? ofElements(node)
                                                 : node->dependsOn(group) ? ofGroups(node)
                                                                          : nullptr;
                           return integer ? toFloat(program, integer) : nullptr;
                         }});
}

std::optional<CodedFactor> findCodes(Program &program, const Node *formula, Var group, Var within,
                                     bool mayLookUp) {
  if (!formula->dependsOn(within))
    return std::nullopt;
  SmallVector<const Node *> candidates = findBottlenecks(formula, within);
  const Node *code = *llvm::min_element(
      candidates, [](const Node *a, const Node *b) { return bitsOfCode(a) < bitsOfCode(b); });
  CodedFactor factor{formula, {code, findStorage(code)}, findPacking(code)};
  factor.bits = bitsOfCode(code);
  if (mayLookUp && factor.bits <= kLookupBits)
    factor.lookup = findLookup(candidates, code, within);

  SmallVector<const Node *> tops = findLeaves(
      formula, [&](const Node *node) { return node == code || !node->dependsOn(within); });
  llvm::erase(tops, code);
  FieldFinder finder(program, group, within, tops);
  for (const Node *top : tops)
    finder.collect(top, factor.shared);
  for (const Field &field : factor.shared)
    factor.bits += finder.bitsOf(field);
  return factor.bits < kNotStorable ? std::optional(factor) : std::nullopt;
}

std::optional<Linear> findLinear(Program &program, const Node *formula, Var within,
                                 const Node *number) {
  bool isInteger = formula->type.isSignlessInteger();
  if (number ? formula == number : isInteger)
    return Linear{formula};
  auto varying = llvm::filter_to_vector(formula->operands,
                                        [&](const Node *each) { return each->dependsOn(within); });
  bool isFloatOp = formula->type.isF32() &&
                   formula->is<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp>();
  if (varying.size() != 1 || !(isFloatOp || keepsValue(formula)) ||
      !(isInteger || formula->type.isF32()))
    return std::nullopt;
  std::optional<Linear> linear = findLinear(program, varying.front(), within, number);
  if (!linear || formula->operands.size() == 1)
    return linear;
  bool isFirst = formula->operands[0] == varying.front();
  const Node *other = formula->operands[isFirst];
  if (isInteger)
    other = toFloat(program, other);
  if (formula->is<arith::MulFOp, arith::DivFOp>()) {
    if (!isFirst && formula->is<arith::DivFOp>())
      return std::nullopt;
    StringRef name = formula->name->getStringRef();
    const Node *one = program.constant(FloatAttr::get(formula->type, 1));
    linear->scale = !linear->scale && formula->is<arith::MulFOp>()
                        ? other
                        : program.apply(name, linear->scale ? linear->scale : one, other);
    linear->offset = linear->offset ? program.apply(name, linear->offset, other) : nullptr;
    return linear;
  }
  if (formula->is<arith::SubFOp, arith::SubIOp>()) {
    if (!isFirst)
      return std::nullopt;
    other = program.apply(arith::NegFOp::getOperationName(), other);
  }
  linear->offset = linear->offset
                       ? program.apply(arith::AddFOp::getOperationName(), linear->offset, other)
                       : other;
  return linear;
}

} // namespace pleat::schedule
