#include "Formula/Folding.h"

#include "Support/Elements.h"

#include "llvm/ADT/StringSwitch.h"

#include <bit>

using namespace mlir;

namespace pleat::schedule {
namespace {

/// A number as it lies in memory, with zeros above.
using Bits = uint64_t;
/// Is given the operands, and the width of the first.
using Arithmetic = Bits (*)(Bits, Bits, Bits, unsigned);

float asFloat(Bits bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits)); }
Bits asBits(float number) { return std::bit_cast<uint32_t>(number); }

Arithmetic findArithmetic(const Node *node) {
  llvm::StringSwitch<Arithmetic> ops(node->name->getStringRef());
  if (node->is<arith::BitcastOp, arith::ExtUIOp, arith::TruncIOp>())
    return [](Bits a, Bits, Bits, unsigned) { return a; };
  if (node->type.isF32())
    return ops
        .Case("arith.addf",
              [](Bits a, Bits b, Bits, unsigned) { return asBits(asFloat(a) + asFloat(b)); })
        .Case("arith.subf",
              [](Bits a, Bits b, Bits, unsigned) { return asBits(asFloat(a) - asFloat(b)); })
        .Case("arith.mulf",
              [](Bits a, Bits b, Bits, unsigned) { return asBits(asFloat(a) * asFloat(b)); })
        .Case("math.fma",
              [](Bits a, Bits b, Bits c, unsigned) {
                return asBits(std::fma(asFloat(a), asFloat(b), asFloat(c)));
              })
        .Default(nullptr);
  return ops.Case("arith.addi", [](Bits a, Bits b, Bits, unsigned) { return a + b; })
      .Case("arith.subi", [](Bits a, Bits b, Bits, unsigned) { return a - b; })
      .Case("arith.andi", [](Bits a, Bits b, Bits, unsigned) { return a & b; })
      .Case("arith.ori", [](Bits a, Bits b, Bits, unsigned) { return a | b; })
      .Case("arith.shli",
            [](Bits a, Bits b, Bits, unsigned width) { return b < width ? a << b : 0; })
      .Case("arith.maxui", [](Bits a, Bits b, Bits, unsigned) { return std::max(a, b); })
      .Case("arith.extsi",
            [](Bits a, Bits, Bits, unsigned width) {
              return static_cast<Bits>(llvm::SignExtend64(a, width));
            })
      .Default(nullptr);
}

class Folder {
public:
  Folder(Program &program, const Stage &stage)
      : program(program), stage(stage),
        loops(llvm::to_vector(llvm::concat<const Var>(stage.parallel, stage.reduction))),
        point(loops.size()), width(bytesOf(stage.stores[0].buffer->element)),
        result(program.countElements(*stage.stores[0].buffer).getOffset() * width) {
    for (const Accumulator &accumulator : stage.accumulators) {
      starts.push_back(compile(accumulator.init, starting));
      updates.push_back(compile(accumulator.update, updating));
      selves.push_back(compile(accumulator.self, updating));
    }
    for (const Store &store : stage.stores)
      stores.emplace_back(program.addressOf(*store.buffer, store.indices),
                          compile(store.value, storing));
  }

  std::vector<char> run() {
    forEachPoint(0, stage.parallel.size(), [&] {
      assign(starting, starts);
      if (!selves.empty())
        forEachPoint(stage.parallel.size(), loops.size(), [&] { assign(updating, updates); });
      evaluate(storing);
      for (const auto &[address, slot] : stores)
        std::memcpy(&result[valueOf(address) * width], &values[slot], width);
    });
    return std::move(result);
  }

private:
  struct Step {
    const Node *node;
    size_t slot;
    std::array<size_t, 3> operands{};
    Arithmetic arithmetic = nullptr;
    unsigned bits = 0, operandBits = 0;
    Index address;
  };
  using Steps = llvm::MapVector<const Node *, Step>;

  /// Gives the place of the value of `root` among `values`.
  size_t compile(const Node *root, Steps &steps) {
    for (const Node *node : reachableFrom(root)) {
      Step step{node, slots.try_emplace(node, slots.size()).first->second};
      values.resize(slots.size());
      step.bits = node->type.getIntOrFloatBitWidth();
      for (auto [place, operand] : llvm::zip(step.operands, node->operands))
        place = slots.at(operand);
      if (node->kind == Node::Load) {
        step.address = program.addressOf(*node->buffer, node->indices);
      } else if (node->kind == Node::Apply) {
        step.arithmetic = findArithmetic(node);
        step.operandBits = node->operands[0]->type.getIntOrFloatBitWidth();
      } else if (node->kind == Node::Constant) {
        auto real = dyn_cast<FloatAttr>(node->attribute);
        values[step.slot] = (real ? real.getValue().bitcastToAPInt()
                                  : cast<IntegerAttr>(node->attribute).getValue())
                                .getZExtValue();
      }
      if (node->kind != Node::Constant && node->kind != Node::Accumulator)
        steps.try_emplace(node, std::move(step));
    }
    return slots.at(root);
  }

  int64_t valueOf(const Index &index) const {
    int64_t sum = index.getOffset();
    for (auto [atom, factor] : index.getTerms()) {
      if (atom->kind == Atom::Loop)
        sum += factor * point[llvm::find(loops, atom) - loops.begin()];
      else if (atom->kind == Atom::Product)
        sum += factor * valueOf(atom->left) * valueOf(atom->right);
      else
        sum += factor * llvm::divideFloorSigned(valueOf(atom->left), atom->right.getOffset());
    }
    return sum;
  }

  void evaluate(const Steps &steps) {
    for (const auto &[node, step] : steps) {
      auto [first, second, third] = step.operands;
      Bits &value = values[step.slot];
      if (step.arithmetic) {
        value = step.arithmetic(values[first], values[second], values[third], step.operandBits) &
                llvm::maskTrailingOnes<Bits>(step.bits);
        continue;
      }
      bool holds =
          llvm::all_of(node->guards, [&](const Index &guard) { return valueOf(guard) >= 0; });
      if (node->kind == Node::Choose) {
        value = values[holds ? first : second];
        continue;
      }
      // A program may slice past the end of its constant.
      auto offset = static_cast<uint64_t>(valueOf(step.address)) * (step.bits / 8);
      value = 0;
      if (holds && offset < node->buffer->bytes.size())
        std::memcpy(&value, &node->buffer->bytes[offset], step.bits / 8);
    }
  }

  /// Gives the accumulators the values at `sources`.
  void assign(const Steps &steps, ArrayRef<size_t> sources) {
    evaluate(steps);
    auto next = llvm::map_to_vector(sources, [&](size_t slot) { return values[slot]; });
    for (auto [slot, value] : llvm::zip_equal(selves, next))
      values[slot] = value;
  }

  void forEachPoint(size_t level, size_t end, function_ref<void()> body) {
    if (level == end)
      return body();
    for (point[level] = 0; point[level] < loops[level]->extent.getOffset(); ++point[level])
      forEachPoint(level + 1, end, body);
  }

  Program &program;
  const Stage &stage;
  SmallVector<Var> loops;
  SmallVector<int64_t> point;
  int64_t width;
  std::vector<char> result;
  DenseMap<const Node *, size_t> slots;
  std::vector<Bits> values;
  Steps starting, updating, storing;
  SmallVector<size_t> selves, starts, updates;
  SmallVector<std::pair<Index, size_t>, 1> stores;
};

} // namespace

bool canFold(const Node *node) {
  return node->type.isIntOrFloat() && node->type.getIntOrFloatBitWidth() <= 64 &&
         (node->kind != Node::Apply || (!node->operands.empty() && findArithmetic(node)));
}

std::vector<char> foldStage(Program &program, const Stage &stage) {
  return Folder(program, stage).run();
}

} // namespace pleat::schedule
