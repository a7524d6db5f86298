// Some ops work on one register at a time, in the order of memory or of bits. Each is cut into
// such ops, with views to bring them their operands and to join their results.

#include "Registers/Steps.h"
#include "Registers/VectorAccess.h"
#include "Support/Steps.h"
#include "Upstream/Fold.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::vector;

namespace pleat::registers {
namespace {

/// Calls `visit` with the start of each register's worth of `order`, and with its elements, padded
/// with -1. The vectors that it returns are entered in `lanes`.
void forEachRegister(ArrayRef<int64_t> order, int64_t native, MutableArrayRef<Lane> lanes,
                     function_ref<Value(int64_t, ArrayRef<int64_t>)> visit) {
  for (int64_t start = 0; start < std::ssize(order); start += native) {
    ArrayRef<int64_t> some = order.drop_front(start).take_front(native);
    SmallVector<int64_t> padded(some);
    padded.resize(std::max<size_t>(2, llvm::PowerOf2Ceil(some.size())), -1);
    if (Value result = visit(start, padded))
      for (auto [lane, element] : llvm::enumerate(some))
        lanes[element] = {result, static_cast<int64_t>(lane)};
  }
}

void finish(VectorBuilder &b, Operation *op, ArrayRef<Lane> lanes) {
  for (Value result : op->getResults())
    result.replaceAllUsesWith(b.view(lanes, result.getType()));
  op->erase();
}

/// Splits a gather, scatter, expanding load or compressing store.
template <typename Op>
void splitIndexed(Op op, const Target &target) {
  int native = getNativeLanes(target, op.getVectorType());
  constexpr bool isIndexed = llvm::is_one_of<Op, GatherOp, ScatterOp>::value;
  if constexpr (isIndexed)
    native = std::min(native, getNativeLanes(target, op.getIndexVectorType()));
  if (isRegister(target, op.getVectorType()) && op.getVectorType().getNumElements() <= native)
    return;
  VectorBuilder b(op);
  Value no = b.zero(b.getI1Type());
  auto order = llvm::to_vector(llvm::seq(op.getVectorType().getNumElements()));
  SmallVector<Lane> lanes(order.size());
  Op last;
  forEachRegister(order, native, lanes, [&](int64_t, ArrayRef<int64_t> elements) {
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      return isa<VectorType>(operand.getType())
                 ? b.pick(operand, elements, operand == op.getMask() ? no : Value())
                 : operand;
    });
    if constexpr (!isIndexed)
      if (last)
        operands[op.getIndices().size()] =
            arith::AddIOp::create(b, last.getIndices().back(), b.countSet(last.getMask()));
    last = cast<Op>(b.clone(*op));
    last->setOperands(operands);
    last.setAlignment(std::nullopt);
    for (Value result : last->getResults())
      result.setType(vectorOrScalar(std::ssize(elements), result.getType()));
    return last->getNumResults() > 0 ? last->getResult(0) : Value();
  });
  finish(b, op, lanes);
}

class MaskedAccess {
public:
  MaskedAccess(const VectorAccess &access, const Target &target)
      : b(access.op), access(access), addresses(access), target(target),
        maskLanes(lanes::trace(access.mask).getLanes()), lanes(maskLanes.size()) {
    if (!access.stored)
      others = isa<VectorType>(access.passThrough.getType())
                   ? access.passThrough
                   : b.splat(access.passThrough, access.type);
  }

  void split() {
    if (addresses.elementAt.size() < lanes.size() ||
        (lanes.size() > 1 && addresses.stretches.size() == lanes.size()))
      return gather();
    for (Stretch stretch : addresses.stretches)
      forEachRegister(
          ArrayRef(addresses.elementAt).slice(stretch.begin, stretch.end - stretch.begin),
          getNativeLanes(target, access.type), lanes,
          [&](int64_t start, ArrayRef<int64_t> elements) {
            return accessRegister(stretch.begin + static_cast<int>(start), elements);
          });
    finish(b, access.op, lanes);
  }

private:
  void gather() {
    Value offsets = addresses.getOffsets(b);
    Box start = addresses.locate(b, 0);
    if (access.stored)
      ScatterOp::create(b, Type(), start.memory, start.indices, offsets, access.mask,
                        access.stored);
    else
      access.op->replaceAllUsesWith(GatherOp::create(b, access.type, start.memory, start.indices,
                                                     offsets, access.mask, others));
    access.op->erase();
  }

  /// The enabled lanes, if they are known and side by side.
  std::optional<Stretch> getKnownRun(ArrayRef<int64_t> elements) const {
    Stretch run{0, 0};
    for (auto [lane, element] : llvm::enumerate(elements)) {
      auto known =
          element < 0 ? nullptr : dyn_cast_if_present<IntegerAttr>(getConstant(maskLanes[element]));
      if (element < 0 || (known && known.getValue().isZero()))
        continue;
      if (!known || (run.end > 0 && std::cmp_not_equal(run.end, lane)))
        return std::nullopt;
      run = {run.end > 0 ? run.begin : static_cast<int>(lane), static_cast<int>(lane) + 1};
    }
    return run;
  }

  Value accessRun(int position, ArrayRef<int64_t> elements, Stretch run) {
    int length = run.end - run.begin;
    Value loaded;
    if (length > 0) {
      Box place = addresses.locate(b, position + run.begin);
      if (access.stored)
        place.write(b, b.pick(access.stored, elements.slice(run.begin, length)));
      else
        loaded = place.read(b, length);
    }
    if (access.stored)
      return {};
    SmallVector<Lane> all;
    for (int lane : llvm::seq<int>(elements.size()))
      all.push_back(run.begin <= lane && lane < run.end ? Lane{loaded, lane - run.begin}
                    : elements[lane] < 0                ? Lane{}
                                                        : Lane{others, elements[lane]});
    return b.view(all, vectorOrScalar(std::ssize(all), access.type));
  }

  Value accessRegister(int position, ArrayRef<int64_t> elements) {
    int count = elements.size();
    bool isOneInstruction =
        target.maskedElementBits && getLaneBits(access.type) >= target.maskedElementBits;
    // Masked stores are slow even on many machines that have them.
    if (std::optional<Stretch> run = getKnownRun(elements);
        run && (access.stored || !isOneInstruction || llvm::isPowerOf2_32(run->end - run->begin) ||
                run->end == 0))
      return accessRun(position, elements, *run);
    Box place = addresses.locate(b, position);
    Value mask = b.pick(access.mask, elements, b.zero(b.getI1Type()));
    Value data = b.pick(access.stored ? access.stored : others, elements);
    auto masked = [&]() -> Operation * {
      if (access.stored)
        return MaskedStoreOp::create(b, place.memory, place.indices, mask, data);
      return MaskedLoadOp::create(b, data.getType(), place.memory, place.indices, mask, data);
    };
    if (isOneInstruction || elements.back() < 0 || count < 4) {
      Operation *op = masked();
      return access.stored ? Value() : op->getResult(0);
    }
    // LLVM branches on each lane. Most masks are full, but for the last of a loop.
    SmallVector<Type> types(access.stored ? 0 : 1, data.getType());
    auto branch = scf::IfOp::create(b, types, ReductionOp::create(b, CombiningKind::AND, mask),
                                    /*withElseRegion=*/true);
    b.setInsertionPointToStart(branch.thenBlock());
    if (access.stored)
      place.write(b, data);
    else
      scf::YieldOp::create(b, place.read(b, count));
    b.setInsertionPointToStart(branch.elseBlock());
    if (Operation *op = masked(); !access.stored)
      scf::YieldOp::create(b, op->getResults());
    b.setInsertionPointAfter(branch);
    return access.stored ? Value() : branch.getResult(0);
  }

  VectorBuilder b;
  VectorAccess access;
  Addresses addresses;
  const Target &target;
  std::vector<Lane> maskLanes;
  SmallVector<Lane> lanes;
  Value others;
};

//===--- Bit casts ---===//

/// The same bits as elements of another type of their width.
Value recast(VectorBuilder &b, Value value, Type element) {
  VectorType type = cast<VectorType>(value.getType()).clone(element);
  if (getElementTypeOrSelf(value).isIndex() || element.isIndex())
    return b.castInteger(value, element);
  return folded<BitCastOp>(b, type, value);
}

/// The fields of `op`'s source, each extended in place of its container, in the shape of the
/// result.
Value unpackFields(VectorBuilder &b, BitCastOp op, bool isSigned) {
  int64_t whole = getElementBits(op.getSourceVectorType());
  int64_t field = getElementBits(op.getType());
  Value source = recast(b, op.getSource(), b.getIntegerType(whole));
  auto number = [&](int64_t value) { return b.integers(source.getType(), value); };
  SmallVector<Value> fields;
  for (int64_t low = 0; low < whole; low += field) {
    Value top = folded<arith::ShLIOp>(b, source, number(whole - low - field));
    fields.push_back(isSigned ? folded<arith::ShRSIOp>(b, top, number(whole - field))
                              : folded<arith::ShRUIOp>(b, top, number(whole - field)));
  }
  auto count = std::ssize(fields);
  return b.view(
      llvm::map_to_vector(llvm::seq(countElements(op.getType())),
                          [&](int64_t lane) { return Lane{fields[lane % count], lane / count}; }),
      op.getResultVectorType().clone(b.getIntegerType(whole)));
}

/// Extensions read the fields in their containers, so that no vector of the narrow type is made.
void splitIntoFields(VectorBuilder &b, BitCastOp op) {
  for (Operation *user : llvm::make_early_inc_range(op->getUsers())) {
    if (!isa<arith::ExtUIOp, arith::ExtSIOp, arith::UIToFPOp, arith::SIToFPOp>(user))
      continue;
    Value fields = unpackFields(b, op, isa<arith::ExtSIOp, arith::SIToFPOp>(user));
    Type to = user->getResult(0).getType();
    if (isa<arith::ExtUIOp, arith::ExtSIOp>(user) &&
        getElementBits(to) <= getElementBits(fields.getType()))
      user->getResult(0).replaceAllUsesWith(b.castInteger(fields, getElementTypeOrSelf(to)));
    else
      user->setOperand(0, fields);
  }
  Value fields =
      b.castInteger(unpackFields(b, op, false), b.getIntegerType(getElementBits(op.getType())));
  replaceOp(op, recast(b, fields, op.getType().getElementType()));
}

/// For any two widths: each element of the result is an `or` of shifted elements of the source.
void assembleBits(VectorBuilder &b, BitCastOp op) {
  int64_t from = getElementBits(op.getSourceVectorType());
  int64_t to = getElementBits(op.getType());
  int64_t count = countElements(op.getType());
  Type wide =
      b.getIntegerType(std::max(getLaneBits(op.getType()), getLaneBits(op.getSourceVectorType())));
  Value source = recast(b, op.getSource(), b.getIntegerType(from));
  if (getElementBits(wide) > from)
    source = arith::ExtUIOp::create(b, op.getSourceVectorType().clone(wide), source);
  Type type = vectorOrScalar(count, wide);
  Value bits = b.zero(type);
  for (int64_t piece = 0;; ++piece) {
    SmallVector<int64_t> elements;
    SmallVector<int64_t> down;
    SmallVector<int64_t> up;
    for (int64_t lane = 0; lane < count; ++lane) {
      int64_t element = lane * to / from + piece;
      int64_t distance = element * from - lane * to;
      elements.push_back(distance < to ? element : -1);
      down.push_back(std::max<int64_t>(-distance, 0));
      up.push_back(distance < to ? std::max<int64_t>(distance, 0) : 0);
    }
    if (*llvm::max_element(elements) < 0)
      break;
    Value part =
        folded<arith::ShRUIOp>(b, b.pick(source, elements, b.zero(wide)), b.integers(type, down));
    bits = folded<arith::OrIOp>(b, folded<arith::ShLIOp>(b, part, b.integers(type, up)), bits);
  }
  bits = recast(b, b.castInteger(bits, b.getIntegerType(to)), op.getType().getElementType());
  replaceOp(op, b.reshape(bits, op.getType()));
}

void splitBitCast(BitCastOp op, const Target &target) {
  VectorType source = op.getSourceVectorType();
  int64_t from = getElementBits(source);
  int64_t to = getElementBits(op.getType());
  if (from == to)
    return;
  VectorBuilder b(op);
  auto isWhole = [&](Type type) {
    return getElementBits(type) == 1 ||
           (getElementBits(type) == getLaneBits(type) && getElementBits(type) <= 64);
  };
  int64_t bits =
      std::min(getNativeLanes(target, source) * from, getNativeLanes(target, op.getType()) * to);
  if (!isWhole(source) || !isWhole(op.getType()) || bits < std::max(from, to))
    return from % to == 0 ? splitIntoFields(b, op) : assembleBits(b, op);
  if (isRegister(target, source) && isRegister(target, op.getType()))
    return;
  SmallVector<Lane> lanes;
  forEachRegister(llvm::to_vector(llvm::seq(source.getNumElements())), bits / from, {},
                  [&](int64_t, ArrayRef<int64_t> elements) {
                    elements = elements.take_front(bits / from);
                    int64_t count = std::ssize(elements) * from / to;
                    Value part = BitCastOp::create(b, vectorOrScalar(count, op.getType()),
                                                   b.pick(op.getSource(), elements));
                    for (int64_t lane = 0; lane < count; ++lane)
                      lanes.push_back({part, lane});
                    return Value();
                  });
  finish(b, op, ArrayRef(lanes).take_front(countElements(op.getType())));
}

} // namespace

void splitIntoRegisters(ModuleOp module, const Target &target) {
  for (Operation *op : collect<Operation *>(module))
    if (std::optional<VectorAccess> access = VectorAccess::of(op);
        access && access->mask && !touchesScalable(op))
      MaskedAccess(*access, target).split();
  for (Operation *each : collect<Operation *>(module))
    if (!touchesScalable(each))
      TypeSwitch<Operation *>(each)
          .Case<GatherOp, ScatterOp, ExpandLoadOp, CompressStoreOp>(
              [&](auto op) { splitIndexed(op, target); })
          .Case([&](BitCastOp op) { splitBitCast(op, target); });
}

} // namespace pleat::registers
