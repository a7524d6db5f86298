#include "Emit/Gpu/Invocation.h"

#include "Emit/Evaluator.h"
#include "Emit/Gpu/Launch.h"
#include "Support/Elements.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numeric>
#include <set>

using namespace mlir;

namespace pleat::schedule::grid {
namespace {

/// Divides out common factors. `4a + lane - 8 >= 0` becomes `a - 2 >= 0`, which is one test for
/// all lanes.
void normalize(Program &program, Guards &guards) {
  for (Index &guard : guards) {
    int64_t common = 0;
    for (auto [atom, factor] : guard.getTerms())
      if (atom->vars.empty())
        common = std::gcd(common, factor);
    if (common <= 1)
      continue;
    Index divided = program.floorDiv(guard, common);
    if (llvm::all_of(divided.getTerms(), [](Index::Term term) { return term.atom->vars.empty(); }))
      guard = divided;
  }
  simplify(guards);
}

void substitute(Program &program, MutableArrayRef<Index> indices, const Substitution &position) {
  for (Index &index : indices)
    index = program.substitute(index, position);
}

llvm::MaybeAlign alignmentOf(VectorType type) {
  return llvm::MaybeAlign(type.getNumElements() * bytesOf(type.getElementType()));
}

} // namespace

Guards Point::getGuards() const {
  Guards guards = wanted;
  llvm::append_range(guards, llvm::make_second_range(bounds));
  return guards;
}

void Point::bind(ArrayRef<Accumulator> accumulators, ArrayRef<const Node *> state) {
  for (auto [accumulator, value] : llvm::zip_equal(accumulators, state))
    values[accumulator.self] = value;
}

Point operator+(Point left, const Point &right) {
  left.position.insert(right.position.begin(), right.position.end());
  left.bounds.append(right.bounds);
  left.wanted.append(right.wanted);
  left.values.insert(right.values.begin(), right.values.end());
  return left;
}

Nodes instantiate(Program &program, ArrayRef<const Node *> formulas, const Point &point) {
  DenseMap<const Node *, const Node *> results = point.values;
  auto visit = [&](auto &self, const Node *formula) -> const Node * {
    if (const Node *done = results.lookup(formula))
      return done;
    Node node = *formula;
    substitute(program, node.indices, point.position);
    substitute(program, node.guards, point.position);
    // An operand may be an accumulator, which names no loop.
    if (node.kind == Node::Load || node.canTrap())
      for (const auto &[var, bound] : point.bounds)
        if (formula->dependsOn(var) || !node.operands.empty())
          node.guards.push_back(bound);
    normalize(program, node.guards);
    for (const Node *&operand : node.operands)
      operand = self(self, operand);
    const Node *result = program.make(std::move(node));
    return results[formula] = result;
  };
  return llvm::map_to_vector(formulas, [&](const Node *each) { return visit(visit, each); });
}

Stores instantiate(Program &program, ArrayRef<Store> stores, const Point &point) {
  Stores results(stores);
  Nodes values = instantiate(
      program, llvm::map_to_vector(stores, [](const Store &each) { return each.value; }), point);
  for (auto [store, value] : llvm::zip_equal(results, values)) {
    substitute(program, store.indices, point.position);
    substitute(program, store.guards, point.position);
    store.guards.append(point.getGuards());
    store.value = value;
  }
  return results;
}

SmallVector<Point, 1> pointsOf(Emitter &emitter, const Tiling &tiling, const Index &number,
                               Var lane) {
  Program &program = emitter.program;
  Substitution origin;
  SmallVector<Tiling::Digit> digits = tiling.getDigits(program);
  Index rest = number;
  for (const Tiling::Digit &digit : llvm::reverse(digits)) {
    Index slower = &digit == digits.begin() ? 0 : divide(emitter, rest, digit.count);
    Index place = assumeWithin(emitter, rest - program.multiply(slower, digit.count),
                               (digit.count - 1).getRange().high);
    origin[digit.var] = origin[digit.var] + place * digit.step;
    rest = slower;
  }

  SmallVector<Point, 1> points(1);
  for (Var var : tiling.loops) {
    SmallVector<Point, 1> longer;
    for (const Point &point : points) {
      for (int64_t copy : llvm::seq(tiling.copiesOf(var))) {
        Index index =
            origin[var] + copy * tiling.widthOf(var) + (tiling.widthOf(var) > 1 ? Index(lane) : 0);
        longer.emplace_back(point).position[var] = index;
        if (!var->extent.isMultipleOf(tiling.spanOf(var)))
          longer.back().bounds.emplace_back(var, var->extent - 1 - index);
      }
    }
    points = std::move(longer);
  }
  return points;
}

SmallVector<Point, 1> pointsNear(Emitter &emitter, const Tiling &tiling, const Index &number,
                                 Var lane) {
  Index count = tiling.countTiles(emitter.program);
  SmallVector<Point, 1> points =
      pointsOf(emitter, tiling, clampBelow(emitter, number, count), lane);
  for (Point &point : points)
    point.wanted.push_back(count - 1 - number);
  return points;
}

Var makeLane(Program &program, int64_t lanes) {
  return lanes > 1 ? program.makeLoop(lanes) : nullptr;
}

Nodes knownNodes(Program &program, ValueRange values, Var lane) {
  return llvm::map_to_vector(values, [&](Value value) {
    return program.known(value, isa<VectorType>(value.getType()) ? lane : nullptr);
  });
}

Nodes splitLanes(Emitter &emitter, Value value) {
  auto type = dyn_cast<VectorType>(value.getType());
  if (!type)
    return {emitter.program.known(value)};
  return llvm::map_to_vector(llvm::seq(type.getNumElements()), [&](int64_t lane) {
    return emitter.program.known(vector::ExtractOp::create(emitter.builder, value, lane));
  });
}

/// A load is worth a vector if it uses two of its lanes. A store needs all of them.
std::vector<Invocation::Chunk> Invocation::gather(MutableArrayRef<Element> elements,
                                                  bool needsWhole) {
  auto startOf = [](const Element &element, int64_t width) {
    return element.address - llvm::mod(element.address.getOffset(), width);
  };
  std::map<std::tuple<Buffer *, Index, int64_t>, std::set<int64_t>> used;
  for (const Element &element : elements)
    for (int64_t width = vectorWidthAt(element.buffer->element, element.address); width > 1;
         width /= 2)
      used[{element.buffer, startOf(element, width), width}].insert(element.address.getOffset());

  std::vector<Chunk> chunks;
  std::map<std::tuple<Buffer *, Index, int64_t>, size_t> numbers;
  for (Element &element : elements) {
    int64_t width = vectorWidthAt(element.buffer->element, element.address);
    while (width > 1 && std::ssize(used[{element.buffer, startOf(element, width), width}]) <
                            (needsWhole ? width : 2))
      width /= 2;
    Index start = startOf(element, width);
    auto [place, isNew] = numbers.try_emplace({element.buffer, start, width}, chunks.size());
    if (isNew)
      chunks.push_back({start, width});
    chunks[place->second].elements.push_back(&element);
  }
  return chunks;
}

void Invocation::appendElements(std::vector<Element> &all, const Element &whole, Var lane) {
  for (int64_t number : llvm::seq(lane ? lane->extent.getOffset() : 1)) {
    Element &element = all.emplace_back(whole);
    substitute(program, element.address, {{lane, number}});
    substitute(program, element.guards, {{lane, number}});
    normalize(program, element.guards);
    element.source.lane = number;
  }
}

std::vector<Invocation::Element> Invocation::elementsOf(const Node &load, Var lane) {
  std::vector<Element> elements;
  appendElements(elements,
                 {load.buffer, program.addressOf(*load.buffer, load.indices), load.guards},
                 load.dependsOn(lane) ? lane : nullptr);
  for (auto [operand, dim] : llvm::zip_equal(load.operands, load.dims)) {
    Value steps =
        schedule::evaluate(emitter, operand->dependsOn(lane) ? lane : nullptr, operand)[0];
    for (Element &element : elements)
      element.address = element.address +
                        program.multiply(program.makeSymbol(scalarOf({steps, element.source.lane})),
                                         load.buffer->strides[dim]);
  }
  return elements;
}

Value Invocation::scalarOf(Source source) {
  if (!isa<VectorType>(source.value.getType()))
    return source.value;
  return vector::ExtractOp::create(emitter.builder, source.value, source.lane);
}

Value Invocation::assemble(ArrayRef<Source> sources) {
  if (sources.size() == 1)
    return scalarOf(sources.front());
  SetVector<Value> values;
  for (Source source : sources)
    values.insert(source.value);
  auto type = dyn_cast<VectorType>(values.front().getType());
  if (!type || values.size() > 2 || values.back().getType() != type) {
    Values scalars = llvm::map_to_vector(sources, [&](Source each) { return scalarOf(each); });
    return vector::FromElementsOp::create(
        emitter.builder, VectorType::get(std::ssize(scalars), scalars[0].getType()), scalars);
  }
  auto picks = llvm::map_to_vector(sources, [&](Source each) {
    return each.lane + (each.value == values.front() ? 0 : type.getNumElements());
  });
  if (llvm::equal(picks, llvm::seq(type.getNumElements())))
    return values.front();
  return vector::ShuffleOp::create(emitter.builder, values.front(), values.back(), picks);
}

/// Where no element is wanted, this reads the start of the buffer, which costs less than a branch.
Value Invocation::load(const Chunk &chunk) {
  Buffer *buffer = chunk.elements.front()->buffer;
  std::set<Guards> cases;
  for (const Element *element : chunk.elements)
    cases.insert(element->guards);
  if (cases.begin()->empty())
    cases.clear();
  Value &result = loaded[{buffer, chunk.start, chunk.width, {cases.begin(), cases.end()}}];
  if (result)
    return result;

  ImplicitLocOpBuilder &builder = emitter.builder;
  Value any;
  for (const Guards &guards : cases) {
    Value holds = emitter.allHold(guards);
    any = any ? arith::OrIOp::create(builder, any, holds) : holds;
  }
  Index start = chunk.start;
  if (any) {
    Values operands{any, emitter.valueOf(program.floorDiv(start, chunk.width)),
                    emitter.valueOf(Index(0))};
    start = program.makeSymbol(arith::SelectOp::create(builder, operands)) * chunk.width;
  }
  Value address = emitter.valueOf(start);
  if (chunk.width == 1)
    return result = memref::LoadOp::create(builder, buffer->memory, address);
  auto type = VectorType::get(chunk.width, buffer->element);
  return result = vector::LoadOp::create(builder, type, buffer->memory, address,
                                         /*nontemporal=*/false, alignmentOf(type));
}

Values Invocation::evaluate(Var lane, ArrayRef<const Node *> roots) {
  Nodes formulas(roots);
  // Each round makes the loads whose addresses wait for no other.
  while (true) {
    Nodes loads;
    DenseSet<const Node *> waiting;
    for (const Node *node : reachableFrom(formulas)) {
      bool waits = llvm::any_of(node->operands, [&](auto *each) { return waiting.contains(each); });
      if (waits || node->kind == Node::Load)
        waiting.insert(node);
      if (!waits && node->kind == Node::Load)
        loads.push_back(node);
    }
    if (loads.empty())
      return schedule::evaluate(emitter, lane, formulas);

    std::vector<Element> elements;
    SmallVector<size_t> ends;
    for (const Node *node : loads) {
      llvm::append_range(elements, elementsOf(*node, lane));
      ends.push_back(elements.size());
    }
    for (const Chunk &chunk : gather(elements, /*needsWhole=*/false)) {
      Value value = load(chunk);
      for (Element *element : chunk.elements)
        element->source = {value, (element->address - chunk.start).getOffset()};
    }
    Point done;
    size_t next = 0;
    for (auto [node, end] : llvm::zip_equal(loads, ends)) {
      SmallVector<Source> sources;
      for (; next < end; ++next)
        sources.push_back(elements[next].source);
      done.values[node] = knownNodes(program, assemble(sources), lane)[0];
    }
    formulas = instantiate(program, formulas, done);
  }
}

void Invocation::store(const Chunk &chunk) {
  ImplicitLocOpBuilder &builder = emitter.builder;
  Value memory = chunk.elements.front()->buffer->memory;
  auto storeEach = [&] {
    for (const Element *element : chunk.elements)
      emitter.when(emitter.allHold(element->guards), [&] {
        Value value = scalarOf(element->source);
        memref::StoreOp::create(builder, value, memory, emitter.valueOf(element->address));
      });
    return Values();
  };
  if (chunk.width == 1 || std::ssize(chunk.elements) != chunk.width) {
    storeEach();
    return;
  }
  SmallVector<Source> sources(chunk.width);
  Guards all;
  for (const Element *element : chunk.elements) {
    sources[(element->address - chunk.start).getOffset()] = element->source;
    all.append(element->guards);
  }
  simplify(all);
  auto storeWhole = [&] {
    Value value = assemble(sources);
    vector::StoreOp::create(builder, value, memory, emitter.valueOf(chunk.start),
                            /*nontemporal=*/false, alignmentOf(cast<VectorType>(value.getType())));
    return Values();
  };
  if (llvm::all_of(chunk.elements, [&](const Element *each) { return each->guards == all; }))
    emitter.branch(emitter.allHold(all), {}, storeWhole);
  else
    emitter.branch(emitter.allHold(all), {}, storeWhole, storeEach);
}

void Invocation::store(Var lane, ArrayRef<Store> stores) {
  Values values =
      evaluate(lane, llvm::map_to_vector(stores, [](const Store &each) { return each.value; }));
  std::vector<Element> elements;
  for (auto [each, value] : llvm::zip_equal(stores, values))
    appendElements(
        elements,
        {each.buffer, program.addressOf(*each.buffer, each.indices), each.guards, {value}}, lane);
  for (const Chunk &chunk : gather(elements, /*needsWhole=*/true))
    store(chunk);
}

} // namespace pleat::schedule::grid
