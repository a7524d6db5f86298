#include "Algorithms/Padding.h"

#include "Formula/Cost.h"
#include "Formula/Loops.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// A loop of the stage that pads runs through `low` points, the source's `size`, and `high` more.
struct Margin {
  Var var;
  Index size;
  int64_t low, high;
};

/// None unless `pad` reads `source` just where that exists, and pads no dimension along memory.
SmallVector<Margin> findMargins(const Stage &pad, const Node &source) {
  const Store &store = pad.stores.front();
  if (!source.operands.empty() || source.indices.size() != store.indices.size())
    return {};
  SmallVector<Margin> margins;
  Guards inside, possible;
  for (auto [read, size, pitch, written, stride] :
       llvm::zip_equal(source.indices, source.buffer->shape, source.buffer->strides, store.indices,
                       store.buffer->strides)) {
    if (written == 0 && read == 0 && size == 1)
      continue;
    const Var *var = llvm::find(pad.parallel, written);
    if (var == pad.parallel.end())
      return {};
    int64_t low = (written - read).getConstant().value_or(-1);
    int64_t high = ((*var)->extent - size - low).getConstant().value_or(-1);
    if (low < 0 || high < 0 || (stride == 1 && (low + high > 0 || pitch != 1)))
      return {};
    margins.push_back({*var, size, low, high});
    possible.append({read, size - 1 - read});
    if (low > 0)
      inside.push_back(read);
    if (high > 0)
      inside.push_back(size - 1 - read);
  }
  simplify(inside);
  const Guards &guards = store.value->guards;
  auto isAmong = [](const Guards &some, const Guards &all) {
    return llvm::all_of(some, [&](const Index &guard) { return llvm::is_contained(all, guard); });
  };
  return isAmong(inside, guards) && isAmong(guards, possible) ? margins : SmallVector<Margin>();
}

void addBorders(Program &program, Stage pad, const Margin &margin, std::vector<Stage> &stages) {
  pad.stores.front().value = pad.stores.front().value->operands[1];
  auto strip = [&](const Index &origin, int64_t width) {
    Var var = margin.var;
    return program.confine(pad, var, origin, width);
  };
  Stage before = strip(0, margin.low), after = strip(margin.size + margin.low, margin.high);
  if (margin.low == margin.high) {
    size_t dim = llvm::find(pad.stores.front().indices, Index(margin.var)) -
                 pad.stores.front().indices.begin();
    Store mirrored = before.stores.front();
    mirrored.indices[dim] = mirrored.indices[dim] + margin.size + margin.low;
    before.stores.push_back(mirrored);
  }
  if (margin.low > 0)
    stages.push_back(withOwnLoops(program, before));
  if (margin.high > 0 && margin.high != margin.low)
    stages.push_back(withOwnLoops(program, after));
}

class Padder {
public:
  explicit Padder(Program &program) : program(program) {
    for (const Stage &stage : program.stages)
      for (const Access &access : accessesOf(stage))
        ++(access.load ? loads : stores)[access.buffer];
  }

  void run() {
    for (Stage &stage : std::exchange(program.stages, {})) {
      size_t first = program.stages.size();
      if (!tryToPad(stage))
        program.stages.push_back(std::move(stage));
      for (size_t number : llvm::seq(first, program.stages.size()))
        for (const Store &store : program.stages[number].stores)
          writers[store.buffer] = number;
    }
  }

private:
  bool fillsTemporary(const Stage &stage) const {
    const Store &store = stage.stores.front();
    return stage.stores.size() == 1 && !store.buffer->memory && store.guards.empty() &&
           stores.lookup(store.buffer) == 1 && fillsBuffer(stage);
  }
  bool tryToPad(const Stage &pad);

  Program &program;
  DenseMap<Buffer *, int> loads, stores;
  /// The number of the last stage so far that stores to each buffer.
  DenseMap<Buffer *, size_t> writers;
};

bool Padder::tryToPad(const Stage &pad) {
  const Store &store = pad.stores.front();
  if (!pad.reduction.empty() || !fillsTemporary(pad) || store.value->kind != Node::Choose ||
      store.value->operands[1]->kind != Node::Constant)
    return false;
  // The formula moves up to the last stage that it waits for.
  auto made = llvm::filter_to_vector(
      loadsUnder(store.value), [&](const Access &load) { return writers.contains(load.buffer); });
  if (made.empty())
    return false;
  Access source = *llvm::max_element(made, [&](const Access &left, const Access &right) {
    return writers.at(left.buffer) < writers.at(right.buffer);
  });
  Stage &producer = program.stages[writers.at(source.buffer)];
  SmallVector<Margin> margins = findMargins(pad, *source.load);
  if (margins.empty() || !fillsTemporary(producer) ||
      llvm::count_if(made, [&](const Access &each) { return each.buffer == source.buffer; }) > 1)
    return false;

  const Store plain = producer.stores.front();
  Rewrite move{
      .replace = [&](const Node *node) { return node == source.load ? plain.value : nullptr; }};
  for (const Margin &margin : margins) {
    size_t dim = llvm::find(store.indices, Index(margin.var)) - store.indices.begin();
    move.substitution[margin.var] = plain.indices[dim] + margin.low;
  }
  for (const Index &guard : store.value->guards)
    move.assume.push_back(program.substitute(guard, move.substitution));
  if (--loads[source.buffer] == 0)
    producer.stores.clear();
  producer.stores.append(program.rewrite(pad, move).stores);
  producer.ops = program.keep(llvm::to_vector(llvm::concat<const Location>(pad.ops, producer.ops)));
  writers[store.buffer] = &producer - program.stages.data();
  for (const Margin &margin : margins)
    addBorders(program, pad, margin, program.stages);
  return true;
}

} // namespace

void padInPlace(Program &program) { Padder(program).run(); }

std::optional<Stage> absorbPadding(Program &program, const Stage &pad, const Stage &reader) {
  constexpr int kMostCost = 2;
  const Store &store = pad.stores.front();
  auto isInTheWay = [&](const Access &access) {
    if (access.buffer == store.buffer)
      return !access.load || !access.load->operands.empty() || !access.load->guards.empty();
    return !access.load && llvm::any_of(loadsUnder(store.value), [&](const Access &source) {
      return source.buffer == access.buffer;
    });
  };
  if (!pad.reduction.empty() || pad.stores.size() != 1 || !fillsBuffer(pad) ||
      store.value->kind != Node::Choose || costOf(store.value) > kMostCost ||
      llvm::any_of(accessesOf(reader), isInTheWay))
    return std::nullopt;
  auto absorb = [&](const Node *load) -> const Node * {
    if (load->buffer != store.buffer)
      return nullptr;
    Rewrite place;
    for (auto [own, index] : llvm::zip_equal(store.indices, load->indices))
      if (!own.getConstant())
        place.substitution[own.getTerms().front().atom] = index;
    return program.rewrite(store.value, place);
  };
  return program.rewrite(reader, {.replace = absorb});
}

} // namespace pleat::schedule
