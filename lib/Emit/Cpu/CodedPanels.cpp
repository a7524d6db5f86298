#include "Emit/Cpu/CodedPanels.h"

#include "Analysis/Lookups.h"
#include "Emit/Cpu/Multiplies.h"
#include "Emit/Cpu/Nest.h"
#include "Emit/Cpu/Prefetch.h"
#include "Emit/Evaluator.h"
#include "Formula/Cost.h"
#include "Formula/Loops.h"
#include "Support/Elements.h"
#include "Target/VectorUnit.h"

#include <numeric>

using namespace mlir;

namespace pleat::schedule {
namespace {

constexpr int kByteBits = 8;

template <typename Op>
const Node *apply(Program &program, const Node *left, const Node *right) {
  return program.apply(Op::getOperationName(), left, right);
}

} // namespace

CodedPanels::CodedPanels(Emitter &emitter, const CodedProduct &product)
    : emitter(emitter), program(emitter.program), product(product), factor(product.right) {
  for (const Field &field : factor.shared)
    fields[field.value] = packField(field, field.groups * product.getGroupSize());
  if (!factor.packed) {
    fields[factor.code.value] = packField(factor.code, 1);
    return;
  }
  leastNumber = product.scaled ? product.least : intervalOf(factor.getNumber()).least;
  leastCode = factor.lookup ? factor.packed->least : leastNumber;
  for (int bit = 0; bit < factor.packed->bits; bit += planes.back().bits)
    packPlane(static_cast<int>(llvm::bit_floor<unsigned>(factor.packed->bits - bit)), bit);
}

int64_t CodedPanels::getStep() const {
  if (factor.packed)
    return kCodesPerStep;
  Packed codes = fields.lookup(factor.code.value);
  return std::max(codes.turn * codes.streams, factor.shared.empty() ? 4 : product.getGroupSize());
}

const Node *CodedPanels::word(int64_t value) const {
  return program.constant(emitter.builder.getI32IntegerAttr(static_cast<int32_t>(value)));
}

const Node *CodedPanels::inEachField(int64_t value) const {
  int64_t all = 0;
  for (int64_t field : llvm::seq(product.countFields()))
    all |= value << (field * kWordBits / product.countFields());
  return word(all);
}

/// Gives `recipe` its loops and a store with no value, and `depth` the first element of a place.
CodedPanels::Packed CodedPanels::makeBuffer(Type element, int64_t span, Stage &recipe,
                                            Index &depth) {
  int64_t width = product.getPanelWidth();
  Packed packed{nullptr, span};
  // Within a step of the depth, each place's stream is known.
  if (span < kCodesPerStep / 2) {
    int64_t places = std::gcd(product.getDepth(), kCodesPerStep) / span;
    int64_t line = countLineElements(emitter.options.target, element);
    packed.turn = std::clamp<int64_t>(llvm::bit_floor<uint64_t>(line / width), 1, places);
    packed.streams = std::min(product.streams, places / packed.turn);
  }
  int64_t round = span * packed.turn * packed.streams;
  Var panel = program.makeLoop(program.ceilDiv(product.column->extent, width)),
      step = program.makeLoop(llvm::divideCeilSigned(product.getDepth(), round)),
      stream = program.makeLoop(packed.streams), place = program.makeLoop(packed.turn),
      column = program.makeLoop(width);
  recipe.parallel = {panel, step, stream, place, column};
  packed.buffer = program.makeBuffer(element, extentsOf({stream, panel, step, place, column}));
  recipe.stores = {{packed.buffer, {stream, panel, step, place, column}}};
  depth = Index(step) * round + (Index(stream) * packed.turn + place) * span;
  return packed;
}

/// Zero past the last column.
const Node *CodedPanels::sourceAt(const Node *value, const Stage &recipe,
                                  const Index &depth) const {
  int64_t size = product.getGroupSize();
  Index column = Index(recipe.parallel.front()) * product.getPanelWidth() + recipe.parallel.back();
  Index exists = product.column->extent - 1 - column;
  Rewrite place{{{product.column, column},
                 {product.group, program.floorDiv(depth, size)},
                 {product.within, program.mod(depth, size)}}};
  place.protect = exists;
  return program.choose({exists}, program.rewrite(value, place), program.zero(value->type));
}

CodedPanels::Packed CodedPanels::packField(const Field &field, int64_t span) {
  Stage recipe;
  Index depth;
  Packed packed = makeBuffer(field.stored, span, recipe, depth);
  const Node *value = field.value;
  if (isa<IntegerType>(field.stored))
    value = resizeInteger(program, value, field.stored);
  recipe.stores.front().value = sourceAt(value, recipe, depth);
  emitConstant(emitter, recipe);
  return packed;
}

void CodedPanels::packPlane(int bits, int firstBit) {
  Stage recipe;
  Index depth;
  Type type = emitter.builder.getI32Type();
  planes.push_back({makeBuffer(type, kWordBits / bits, recipe, depth), bits, firstBit});
  int64_t count = product.countFields(), fieldBits = kWordBits / count;
  Var element = program.makeLoop(kWordBits / bits);
  const Node *code = apply<arith::SubIOp>(program, resizeInteger(program, factor.code.value, type),
                                          word(leastCode));
  code = apply<arith::AndIOp>(program, apply<arith::ShRUIOp>(program, code, word(firstBit)),
                              word((1 << bits) - 1));
  const Node *number =
      program.convert(arith::IndexCastOp::getOperationName(), program.position(element), type);
  const Node *shift = apply<arith::AddIOp>(
      program,
      apply<arith::MulIOp>(program, apply<arith::AndIOp>(program, number, word(count - 1)),
                           word(fieldBits)),
      apply<arith::MulIOp>(
          program, apply<arith::ShRUIOp>(program, number, word(llvm::Log2_64(count))), word(bits)));
  const Node *self = program.fresh(Node::Accumulator, type);
  const Node *placed =
      apply<arith::ShLIOp>(program, sourceAt(code, recipe, depth + element), shift);
  recipe.reduction = {element};
  recipe.accumulators = {{self, word(0), apply<arith::OrIOp>(program, self, placed)}};
  recipe.stores.front().value = self;
  emitConstant(emitter, splitDividedLoops(program, recipe));
}

Indices CodedPanels::placeOf(const Packed &packed, const PanelSpot &spot) const {
  Index place = program.floorDiv(spot.depth, packed.span),
        turn = program.floorDiv(place, packed.turn);
  return {program.mod(turn, packed.streams), spot.panel, program.floorDiv(turn, packed.streams),
          program.mod(place, packed.turn), spot.column};
}

const Node *CodedPanels::load(const Packed &packed, const PanelSpot &spot) const {
  return program.load(packed.buffer, placeOf(packed, spot));
}

const Node *CodedPanels::loadField(const Field &field, const PanelSpot &spot) const {
  const Node *stored = load(fields.lookup(field.value), spot);
  Type type = field.value->type;
  if (stored->type == type)
    return stored;
  bool isUnsigned = intervalOf(field.value).least >= 0 &&
                    type.getIntOrFloatBitWidth() > stored->type.getIntOrFloatBitWidth();
  return isUnsigned ? program.convert(arith::ExtUIOp::getOperationName(), stored, type)
                    : resizeInteger(program, stored, type);
}

const Node *CodedPanels::sharedAt(const Node *formula, const PanelSpot &spot) const {
  return program.rewrite(formula, {.replace = [&](const Node *node) -> const Node * {
                           const Field *field =
                               llvm::find_if(factor.shared,
                                             [&](const Field &each) { return each.value == node; });
                           return field == factor.shared.end() ? nullptr : loadField(*field, spot);
                         }});
}

const Node *CodedPanels::codesAt(const PanelSpot &spot) const {
  int64_t count = product.countFields();
  const Node *codes = nullptr;
  for (const Plane &plane : planes) {
    const Node *part = load(plane.words, spot);
    int64_t turn = program.mod(spot.depth, plane.words.span).getOffset() / count;
    int64_t shift = turn * plane.bits - plane.firstBit;
    if (shift != 0)
      part = shift > 0 ? apply<arith::ShRUIOp>(program, part, word(shift))
                       : apply<arith::ShLIOp>(program, part, word(-shift));
    if (plane.bits * count < kWordBits)
      part = apply<arith::AndIOp>(program, part,
                                  inEachField(((1 << plane.bits) - 1) << plane.firstBit));
    codes = codes ? apply<arith::OrIOp>(program, codes, part) : part;
  }
  return codes;
}

const Node *CodedPanels::lookUp(const Node *codes, Var lane) const {
  ImplicitLocOpBuilder &builder = emitter.builder;
  const Target &target = emitter.options.target;
  Var entry = program.makeLoop(target.vectorBits / kByteBits);
  const Node *code = program.convert(
      arith::IndexCastOp::getOperationName(),
      program.position(program.mod(entry, kLookupEntries) + leastCode), factor.code.value->type);
  const Node *number = program.rewrite(factor.lookup, {.replace = [&](const Node *node) {
                                         return node == factor.code.value ? code : nullptr;
                                       }});
  number = apply<arith::SubIOp>(program, resizeInteger(program, number, builder.getI32Type()),
                                word(leastNumber));
  Value table = evaluate(emitter, entry, resizeInteger(program, number, builder.getI8Type()))[0];
  Value indices = inFieldsOf(emitter, evaluate(emitter, lane, codes)[0], kByteBits);
  Value bytes = callIntrinsic(emitter, target.vectorUnit->blockLookups.at(target.vectorBits),
                              table.getType(), {table, indices});
  const Node *found = program.known(inFieldsOf(emitter, bytes, kWordBits), lane);
  return apply<arith::AndIOp>(program, found, inEachField(UINT8_MAX));
}

const Node *CodedPanels::operandAt(const PanelSpot &spot) const {
  const Node *number = factor.packed ? codesAt(spot) : loadField(factor.code, spot);
  if (factor.lookup)
    number = lookUp(number, spot.lane);
  if (product.scaled)
    return number;
  if (factor.packed)
    number = resizeInteger(program, apply<arith::AddIOp>(program, number, word(leastNumber)),
                           factor.getNumber()->type);
  const Node *weight = program.rewrite(factor.formula, {.replace = [&](const Node *node) {
                                         return node == factor.getNumber() ? number : nullptr;
                                       }});
  return sharedAt(weight, spot);
}

void CodedPanels::prefetch(const Index &panel, const Index &depth, int64_t count) const {
  int64_t width = product.getPanelWidth();
  auto ahead = static_cast<int64_t>(real(product.ahead * kByteBits) / factor.bits / real(width));
  auto fetch = [&](const Packed &packed) {
    int64_t line = countLineElements(emitter.options.target, packed.buffer->element);
    int64_t lead = llvm::divideCeilSigned(ahead, packed.span * packed.streams) * width;
    for (int64_t element = 0; element < count; element += packed.span * packed.turn)
      for (int64_t column = 0; column < width; column += line) {
        Indices place = placeOf(packed, {panel, depth + element, column});
        prefetchLine(emitter, *packed.buffer, program.addressOf(*packed.buffer, place) + lead,
                     Cache::First);
      }
  };
  if (product.ahead == 0)
    return;
  for (const Plane &plane : planes)
    fetch(plane.words);
  for (const Packed &packed : fields.values())
    fetch(packed);
}

} // namespace pleat::schedule
