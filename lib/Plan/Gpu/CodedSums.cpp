#include "Plan/Gpu/CodedSums.h"

#include "Analysis/CodedProducts.h"
#include "Analysis/Ranges.h"
#include "Analysis/Reordering.h"
#include "Formula/Constants.h"
#include "Plan/Gpu/Multiplies.h"

using namespace mlir;

namespace pleat::schedule::grid {
namespace {

constexpr int64_t kEachByte = 0x01010101;

class CodedSum {
public:
  CodedSum(Program &program, const CodedForm &form)
      : program(program), form(form), b(form.left->type.getContext()) {}

  /// `left` is the byte of the left factor.
  Stage rewrite(const Node *left) {
    const Linear &right = form.scaled->right;
    Interval codes = *form.right.packed;
    int64_t size = form.getGroupSize();
    int64_t bits = std::max<int64_t>(llvm::bit_ceil<unsigned>(codes.bits), kWordBits / size);
    // A whole byte keeps its sign.
    bool keepsSign = bits == 8 && codes.least >= INT8_MIN && codes.most <= INT8_MAX;
    int64_t least = keepsSign ? 0 : codes.least, planes = 8 / bits;
    DeviceMultiply row{DeviceMultiply::I8,
                       bits == 8 && !keepsSign ? DeviceMultiply::U8 : DeviceMultiply::I8};
    Buffer *words = packCodes(right.number, least, bits);

    const Node *products = nullptr, *lefts = nullptr;
    for (int64_t chunk : llvm::seq(size / kWordBytes)) {
      const Node *own = packBytes(program, left, form.within, chunk * kWordBytes);
      const Node *bytes = program.load(words, {form.group, chunk / planes, form.column});
      if (planes > 1)
        bytes = apply<arith::AndIOp>(apply<arith::ShRUIOp>(bytes, word(chunk % planes * bits)),
                                     word(kEachByte * static_cast<int64_t>(llvm::maxUIntN(bits))));
      products = join<arith::AddIOp>(products, dotWords(program, row, own, bytes));
      lefts = join<arith::AddIOp>(lefts, dotWords(program, kDotProducts[0], own, word(kEachByte)));
    }
    if (least != 0)
      products = apply<arith::AddIOp>(products, apply<arith::MulIOp>(lefts, word(least)));
    const Node *term = join<arith::MulFOp>(right.scale, toFloat(products));
    if (right.offset)
      term = apply<arith::AddFOp>(term, apply<arith::MulFOp>(right.offset, toFloat(lefts)));

    DenseMap<const Node *, const Node *> fields;
    for (const Field &field : form.right.shared)
      fields[field.value] = packField(field);
    term =
        program.rewrite(term, {.replace = [&](const Node *node) { return fields.lookup(node); }});
    Stage stage = form.stage;
    stage.isCodedProduct = false;
    stage.reduction.back() = form.group;
    Accumulator &sum = stage.accumulators.front();
    sum.update = combine(program, sum, join<arith::MulFOp>(form.scaled->left.scale, term));
    return stage;
  }

private:
  const Node *word(int64_t value) {
    return program.constant(b.getI32IntegerAttr(static_cast<int32_t>(value)));
  }
  const Node *toFloat(const Node *integer) {
    return program.convert(arith::SIToFPOp::getOperationName(), integer, b.getF32Type());
  }
  template <typename Op>
  const Node *apply(const Node *left, const Node *right) {
    return program.apply(Op::getOperationName(), left, right);
  }
  template <typename Op>
  const Node *join(const Node *optional, const Node *right) {
    return optional ? apply<Op>(optional, right) : right;
  }

  /// `loops` end with one over the columns.
  Buffer *prepare(ArrayRef<Var> loops, const Node *value) {
    Buffer *buffer = program.makeBuffer(value->type, extentsOf(loops));
    tryToPrepare(program, {.parallel = SmallVector<Var>(loops),
                           .stores = {{buffer, Indices(loops.begin(), loops.end()), value}}});
    return buffer;
  }

  Buffer *packCodes(const Node *number, int64_t least, int64_t bits) {
    int64_t perWord = kWordBits / bits;
    Var group = program.makeLoop(form.group->extent),
        column = program.makeLoop(form.column->extent),
        place = program.makeLoop(form.getGroupSize() / perWord);
    const Node *code = apply<arith::AndIOp>(
        apply<arith::SubIOp>(resizeInteger(program, number, b.getI32Type()), word(least)),
        word(static_cast<int64_t>(llvm::maxUIntN(bits))));
    const Node *packed = nullptr;
    for (int64_t each : llvm::seq(perWord)) {
      const Node *one = program.rewrite(code, {{{form.group, group},
                                                {form.column, column},
                                                {form.within, Index(place) * perWord + each}}});
      packed = join<arith::OrIOp>(
          packed,
          apply<arith::ShLIOp>(one, word(each % kWordBytes * 8 + each / kWordBytes * bits)));
    }
    return prepare({group, place, column}, packed);
  }

  /// Gives what reads it.
  const Node *packField(const Field &field) {
    const Node *value = field.value;
    bool isInteger = isa<IntegerType>(field.stored);
    Var run = program.makeLoop(program.ceilDiv(form.group->extent, field.groups)),
        column = program.makeLoop(form.column->extent);
    Buffer *buffer = prepare(
        {run, column},
        program.rewrite(isInteger ? resizeInteger(program, value, field.stored) : value,
                        {{{form.group, Index(run) * field.groups}, {form.column, column}}}));
    const Node *stored =
        program.load(buffer, {program.floorDiv(form.group, field.groups), form.column});
    if (!isInteger)
      return stored;
    bool growsWithZeros =
        IntegerRanges()(value).isAllNonNegative() &&
        field.stored.getIntOrFloatBitWidth() < value->type.getIntOrFloatBitWidth();
    return growsWithZeros ? program.convert(arith::ExtUIOp::getOperationName(), stored, value->type)
                          : resizeInteger(program, stored, value->type);
  }

  Program &program;
  const CodedForm &form;
  Builder b;
};

} // namespace

std::optional<Stage> sumCodesByDots(Program &program, const Stage &stage,
                                    const CodegenOptions &options) {
  if (llvm::all_of(options.target.device->multiplies, std::mem_fn(&DeviceMultiply::isMatrix)))
    return std::nullopt;
  std::optional<CodedForm> form = findCodedForm(program, stage, options);
  if (!form || !form->scaled)
    return std::nullopt;
  Type word = IntegerType::get(form->left->type.getContext(), kWordBits);
  const Node *left = narrowTo(program, resizeInteger(program, form->scaled->left.number, word),
                              DeviceMultiply::I8);
  return left ? std::optional(CodedSum(program, *form).rewrite(left)) : std::nullopt;
}

} // namespace pleat::schedule::grid
