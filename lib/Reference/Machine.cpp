#include "Reference/Machine.h"

#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;

namespace pleat::reference {
namespace {

/// Each call takes some of the interpreter's own stack.
constexpr int kDeepestCalls = 10000;

Type numberTypeOf(Type type) {
  while (auto shaped = dyn_cast<ShapedType>(type))
    type = shaped.getElementType();
  auto complex = dyn_cast<ComplexType>(type);
  return complex ? complex.getElementType() : type;
}

bool isPlain(Type type) { return type.isIntOrIndexOrFloat(); }

} // namespace

void requireSameSizes(Sizes given, Sizes wanted) {
  if (given != wanted)
    undefined("is given sizes " + quote(given) + " where it needs " + quote(wanted));
}

Datum Machine::take(Value value) {
  unsigned slot = slots.find(value)->second;
  if (llvm::is_contained(step->movable, slot))
    return std::move(frame[slot]);
  return frame[slot];
}

Datums Machine::take(ValueRange values) {
  Datums data;
  for (Value value : values)
    data.push_back(take(value));
  return data;
}

const View &Machine::view(Value value) {
  const Datum &datum = at(value);
  observe(datum.cell);
  return datum.view;
}

View Machine::lanes(Value value) {
  if (!isPlain(value.getType()))
    return view(value);
  View one = allocate(value.getType(), {});
  one.set(0, at(value).cell);
  return one;
}

View Machine::writable(Value value) {
  observe(at(value).cell);
  View target = take(value).view;
  if (isa<BaseMemRefType>(value.getType()))
    return target.requireWritable(), target;
  return target.storage->UseCount() == 1 ? target : copyOf(target);
}

void Machine::define(Value value, Datum datum) {
  Type type = value.getType();
  if (isPlain(type)) {
    at(value).cell = datum.view.storage ? datum.view.get(0) : datum.cell;
    return;
  }
  auto shaped = dyn_cast<ShapedType>(type);
  auto suits = [](int64_t stated, int64_t size) {
    return stated == size || ShapedType::isDynamic(stated);
  };
  if (shaped && !isa<VectorType>(type) && shaped.hasRank() && datum.cell.isKnown() &&
      !std::ranges::equal(shaped.getShape(), datum.view.sizes, suits))
    undefined("gives sizes " + quote(datum.view.sizes) + " to a " + quote(type));
  at(value) = std::move(datum);
}

void Machine::define(ValueRange values, Datums data) {
  for (auto [value, datum] : llvm::zip_equal(values, data))
    define(value, std::move(datum));
}

void Machine::observeUnsure(const Cell &cell) {
  if (!cell.isKnown())
    throw describeUnknown(cell, step->op, "depends on a value that"); // NOLINT(bugprone-std-*)
  if (!outcome.fragile)
    outcome.fragile = step->op;
}

APInt Machine::integer(Value value) {
  const Cell &cell = at(value).cell;
  observe(cell);
  return format(value.getType()).toBits(cell);
}

int64_t Machine::index(const Cell &cell, const Format &format) {
  observe(cell);
  APInt number = format.toBits(cell);
  if (format.type.isUnsignedInteger())
    return static_cast<int64_t>(number.getLimitedValue(INT64_MAX));
  return number.trySExtValue().value_or(INT64_MAX);
}

int64_t Machine::index(Value value) {
  const Cell &cell = at(value).cell;
  if (!value.getType().isIndex())
    return index(cell, format(value.getType()));
  observe(cell);
  return static_cast<int64_t>(cell.bits);
}

Point Machine::indices(ValueRange values) {
  Point point;
  for (Value value : values)
    point.push_back(index(value));
  return point;
}

Point Machine::indices(Sizes fixed, ValueRange values) {
  Point point(fixed);
  size_t next = 0;
  for (int64_t &entry : point)
    if (ShapedType::isDynamic(entry))
      entry = index(values[next++]);
  return point;
}

Point Machine::indices(const View &view) {
  Point point;
  view.forEachPosition([&](int64_t at) { point.push_back(index(read(view, at), *view.format)); });
  return point;
}

const Format &Machine::format(Type type) {
  type = numberTypeOf(type);
  std::unique_ptr<Format> &known = formats[type];
  if (!known)
    known = std::make_unique<Format>(type);
  return *known;
}

Point Machine::shapeOf(VectorType type) const {
  Point shape(type.getShape());
  for (auto [size, isScalable] : llvm::zip_equal(shape, type.getScalableDims()))
    size *= isScalable ? vscale : 1;
  return shape;
}

int64_t Machine::widthOf(Type element) const {
  if (auto vector = dyn_cast<VectorType>(element))
    return countOf(shapeOf(vector));
  return isa<ComplexType>(element) ? 2 : 1;
}

View Machine::allocate(Type element, Sizes sizes) {
  View fresh;
  fresh.format = isa<BaseMemRefType, TensorType>(element)
                     ? handles = &format(NoneType::get(element.getContext()))
                     : &format(element);
  fresh.width = widthOf(element);
  fresh.sizes = Point(sizes);
  fresh.strides = rowMajorStrides(sizes);
  fresh.storage = new Storage(countOf({countOf(sizes), fresh.width}), numberOf(step->op));
  return fresh;
}

View Machine::allocate(Type type) {
  if (auto vector = dyn_cast<VectorType>(type))
    return allocate(vector.getElementType(), shapeOf(vector));
  auto shaped = dyn_cast<ShapedType>(type);
  return shaped ? allocate(shaped.getElementType(), shaped.getShape()) : allocate(type, {});
}

View Machine::copyOf(const View &source) {
  View copy;
  copy.format = source.format;
  copy.width = source.width;
  copy.sizes = source.sizes;
  copy.strides = rowMajorStrides(source.sizes);
  copy.storage = new Storage(countOf({source.count(), source.width}), numberOf(step->op));
  int64_t next = 0;
  source.forEachPosition([&](int64_t from) { copy.copyElement(next++, source, from); });
  return copy;
}

View Machine::constant(ElementsAttr elements) {
  View result = allocate(elements.getType());
  const Format &numbers = *result.format;
  Storage &cells = *result.storage;
  auto dense = dyn_cast<DenseIntOrFPElementsAttr>(elements);
  auto resource = dyn_cast<DenseResourceElementsAttr>(elements);
  if (resource || (dense && result.width == 2 && numbers.width == 8 * numbers.bytes())) {
    ArrayRef<char> bytes = resource ? resource.getData() : dense.getRawData();
    int64_t given = dense && dense.isSplat() ? 2 : cells.size;
    int64_t packed = (numbers.width + 7) / 8;
    if (std::cmp_not_equal(bytes.size(), given * packed))
      refuse("lacks the data of its constant");
    for (int64_t at = 0; at < cells.size; ++at)
      cells.set(at, numbers.load(&bytes[at % given * packed]));
    return result;
  }
  auto fill = [&](auto next, auto toBits) {
    if (!next || result.width != 1)
      refuse("has a kind of constant that the interpreter cannot read");
    for (int64_t at = 0; at < cells.size; ++at)
      cells.set(at,
                at > 0 && elements.isSplat() ? cells.get(0) : numbers.fromBits(toBits(*(*next)++)));
  };
  if (numbers.isFloat())
    fill(elements.try_value_begin<APFloat>(), [](const APFloat &x) { return x.bitcastToAPInt(); });
  else
    fill(elements.try_value_begin<APInt>(), [](const APInt &x) { return x; });
  return result;
}

Datum Machine::readElement(const View &view, int64_t position, Type element) {
  if (isPlain(element))
    return read(view, position);
  if (view.format == handles) {
    Cell handle = read(view, position);
    return handle.isKnown() ? nested[handle.bits] : handle;
  }
  View parts = allocate(element);
  for (int64_t part = 0; part < view.width; ++part)
    parts.storage->set(part, read(view, position, part));
  return parts;
}

int64_t Machine::locateIndexed(const View &view) {
  Point point;
  for (unsigned slot : ArrayRef(step->operands).take_back(view.sizes.size())) {
    observe(frame[slot].cell);
    point.push_back(static_cast<int64_t>(frame[slot].cell.bits));
  }
  return view.locate(point);
}

void Machine::loadElement() {
  const Datum &source = frame[step->operands.front()];
  observe(source.cell);
  int64_t position = locateIndexed(source.view);
  Type type = step->op->getResult(0).getType();
  if (type == source.view.format->type)
    frame[step->firstResult].cell = read(source.view, position);
  else
    frame[step->firstResult] = readElement(source.view, position, type);
}

void Machine::writeElement(const View &view, int64_t position, const Datum &element) {
  if (!element.view.storage)
    return view.set(position, element.cell);
  if (view.format == handles) {
    nested.push_back(element);
    return view.set(position, Cell::of(std::ssize(nested) - 1));
  }
  for (int64_t part = 0; part < view.width; ++part)
    view.set(position, element.view.storage->get(part), part);
}

uint32_t Machine::numberOf(Operation *op) {
  auto [entry, isNew] = opNumbers.try_emplace(op, numberedOps.size());
  if (isNew)
    numberedOps.push_back(op);
  return entry->second;
}

Fault Machine::describeUnknown(const Cell &cell, Operation *op, const Twine &what) const {
  bool isPoison = cell.state == Cell::State::Poison;
  Fault fault{Fault::Kind::Unknown,
              {{op, (what + (isPoison ? " is poison" : " is uninitialized")).str()}}};
  if (Operation *reader = numberedOps[cell.bits >> 32]; reader && !isPoison)
    fault.findings.push_back({reader, "read it before anything had written it"});
  if (Operation *maker = numberedOps[static_cast<uint32_t>(cell.bits)])
    fault.findings.push_back({maker, isPoison ? "made the poison" : "left it uninitialized"});
  return fault;
}

void Machine::run(const Plan &plan) {
  if (++blocksRun == options.maxSteps)
    stop(Fault::Kind::TooLong, "runs past the limit of " + Twine(options.maxSteps) + " steps");
  const Step *owner = step;
  for (const Step &next : ArrayRef(plan.steps).drop_back()) {
    step = &next;
    if (!next.rule) {
      const unsigned *in = next.operands.data();
      size_t count = next.operands.size();
      const Cell x[] = {frame[in[0]].cell, frame[in[count / 2]].cell, frame[in[count - 1]].cell};
      frame[next.firstResult].cell = next.scalars.front().apply(x);
      continue;
    }
    next.rule(*this, next.op);
    for (unsigned slot : next.dying)
      frame[slot].view.storage = nullptr;
  }
  step = owner;
}

Datums Machine::run(Region &region, Datums arguments) {
  const Step *owner = step;
  for (Block *block = &region.front(); block;) {
    const Plan &steps = plan(*block);
    for (auto [slot, argument] : llvm::zip_equal(steps.arguments, arguments))
      frame[slot] = std::move(argument);
    run(steps);
    step = &steps.steps.back();
    block = chooseSuccessor(*this, step->op, arguments);
    if (!block)
      arguments = take(step->op->getOperands());
    for (unsigned slot : step->dying)
      frame[slot].view.storage = nullptr;
    step = owner;
  }
  return arguments;
}

Datums Machine::call(Operation *function, Datums arguments) {
  if (function->getRegion(0).empty())
    return callExternal(*this, function, arguments);
  if (++depth > kDeepestCalls)
    refuse("nests more than " + Twine(kDeepestCalls) + " calls");
  std::vector<Datum> own(frameSizeOf(function));
  Datum *callers = std::exchange(frame, own.data());
  inStackScope([&] { arguments = run(function->getRegion(0), std::move(arguments)); });
  frame = callers;
  --depth;
  return arguments;
}

void Machine::inStackScope(function_ref<void()> body) {
  size_t height = stack.size();
  body();
  for (; stack.size() > height; stack.pop_back())
    stack.back()->release();
}

Operation *Machine::lookUp(Operation *user, StringAttr name) {
  return symbols.lookupNearestSymbolFrom(user, name);
}

} // namespace pleat::reference
