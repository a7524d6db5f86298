// Passes a call's arguments in, and its outputs out.

#include "Reference/Machine.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace pleat::reference {
namespace {

View loadElements(Machine &m, Type element, StringRef bytes) {
  int64_t cellBytes = m.format(element).bytes();
  View all = m.allocate(element, std::ssize(bytes) / cellBytes / m.widthOf(element));
  for (int64_t cell = 0; cell < all.storage->size; ++cell)
    all.storage->set(cell, all.format->load(bytes.data() + cell * cellBytes));
  return all;
}

/// `shared` has the memory that earlier arguments are views of.
Datum passArgument(Machine &m, Type type, const Data &data, DenseMap<const char *, View> &shared) {
  Type element = getElementTypeOrSelf(type);
  auto memref = dyn_cast<MemRefType>(type);
  if (data.offset) {
    View &memory = shared[data.bytes.data()];
    if (!memory.storage)
      memory = loadElements(m, element, data.bytes);
    if (!memref || memory.format != &m.format(type) || data.strides.size() != data.shape.size())
      refuse("is given a view that does not suit " + quote(type));
    memory.storage->kind = Storage::Kind::Argument;
    View view = memory;
    view.sizes = Point(Sizes(data.shape));
    view.strides = Point(Sizes(data.strides));
    int64_t stated = memref.getStridesAndOffset().second;
    view.offset = ShapedType::isDynamic(stated) ? 0 : stated;
    view.base = (*data.offset - view.offset) * view.width;
    return view;
  }
  View view = memref ? allocateBuffer(m, memref, data.shape, Storage::Kind::Argument)
                     : m.allocate(element, data.shape);
  if (!data.isBlank)
    view.copyFrom(loadElements(m, element, data.bytes).reshaped(data.shape));
  return type.isIntOrIndexOrFloat() ? Datum(view.get(0)) : Datum(view);
}

/// `what` names the output, as part of a message at `op`.
void addOutput(Machine &m, Type type, const Datum &datum, Operation *op, const Twine &what) {
  View view = datum.view;
  if (type.isIntOrIndexOrFloat()) {
    view = m.allocate(type);
    view.set(0, datum.cell);
  } else {
    m.observe(datum.cell);
  }
  Output &output = m.outcome.outputs.emplace_back(
      Output{getElementTypeOrSelf(type), SmallVector<int64_t>(Sizes(view.sizes))});
  output.bytes.resize(countOf({view.count(), view.width, view.format->bytes()}));
  char *next = output.bytes.data();
  int64_t number = 0;
  view.forEachPosition([&](int64_t position) {
    double bound = 0;
    bool isKnown = true;
    for (int64_t part = 0; part < view.width; ++part, next += view.format->bytes()) {
      Cell cell = view.get(position, part);
      if (cell.isKnown())
        view.format->store(cell, next);
      else if (!m.outcome.undefinedOutput)
        m.outcome.undefinedOutput = m.describeUnknown(
            cell, op,
            what + (view.sizes.empty() ? " that" : ", whose " + nameElement(view.sizes, number)));
      isKnown &= cell.isKnown();
      bound = std::max(bound, cell.isKnown() ? cell.error : kUnbounded);
    }
    output.undefined += !isKnown;
    output.unbounded += isKnown && bound == kUnbounded;
    if (bound != 0) {
      output.bounds.resize(view.count());
      output.bounds[number] = bound;
    }
    ++number;
  });
}

void callEntry(Machine &m, func::FuncOp function, ArrayRef<Data> given) {
  if (function.isExternal() || given.size() != function.getNumArguments())
    refuse("needs a body, and one input for each of its arguments");
  DenseMap<const char *, View> shared;
  Datums arguments;
  for (auto [type, data] : llvm::zip_equal(function.getArgumentTypes(), given)) {
    auto shaped = dyn_cast<ShapedType>(type);
    auto vector = dyn_cast<VectorType>(type);
    Point stated = vector ? m.shapeOf(vector) : Point(shaped ? shaped.getShape() : Sizes());
    if (failed(verifyCompatibleShape(stated, data.shape)))
      refuse("is given sizes " + quote(data.shape) + " for a " + quote(type));
    arguments.push_back(passArgument(m, type, data, shared));
  }
  Datums results = m.call(function, arguments);
  SmallVector<bool> isUpdated(arguments.size());
  for (auto [number, type, result] : llvm::enumerate(function.getResultTypes(), results)) {
    auto updates = function.getResultAttrOfType<IntegerAttr>(number, "pleat.updates");
    size_t state = updates ? updates.getValue().getLimitedValue() : given.size();
    if (state >= given.size()) {
      addOutput(m, type, result, function, "gives result " + Twine(m.outcome.outputs.size()));
      continue;
    }
    if (Sizes(result.view.sizes) != Sizes(given[state].shape))
      stop(Fault::Kind::Assertion,
           "gives argument " + Twine(state) + " a new value of sizes " + quote(result.view.sizes));
    arguments[state] = result;
    isUpdated[state] = true;
  }
  for (auto [number, type, argument] : llvm::enumerate(function.getArgumentTypes(), arguments))
    if (isa<MemRefType>(type) || isUpdated[number])
      addOutput(m, type, argument, function, "leaves argument " + Twine(number));
}

} // namespace

Outcome interpret(Operation *function, ArrayRef<Data> arguments, const Options &options) {
  Machine m(options);
  Step entry{.op = function};
  m.step = &entry;
  try {
    callEntry(m, cast<func::FuncOp>(function), arguments);
  } catch (Fault &fault) {
    fault.findings.front().op = m.step->op;
    m.outcome.fault = std::move(fault);
    m.outcome.outputs.clear();
  }
  return std::move(m.outcome);
}

} // namespace pleat::reference
