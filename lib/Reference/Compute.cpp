// The ops of `compute`, from the terms of their definitions. The verifier's analyses say which
// elements an op reads and in which type each term is worked; its lowering plays no part.

#include "Reference/Structured.h"

#include "Dialect/Compute/Formula.h"

#include <map>

using namespace mlir;

namespace pleat::reference {
namespace {

/// A real number, or the two parts of a complex one.
using Parts = std::array<Cell, 2>;
/// Works out a term at one point, given the position of each operand's element.
using Evaluator = std::function<Parts(Sizes, const int64_t *)>;

class TableOp {
public:
  TableOp(Machine &m, compute::ComputeOp op)
      : m(m), structure(compute::Structure::of(op)),
        formula(*compute::Formula::analyze(op, structure)), b(op.getContext()) {}

  void run(compute::ComputeOp op);

private:
  Evaluator termAs(unsigned id, Type type, bool toUnsigned);
  Evaluator term(unsigned id);
  Evaluator call(const compute::Function &function, SmallVector<Evaluator> operands, Type in,
                 Type out, bool isUnsigned);
  Evaluator apply(Scalar op, const SmallVector<Evaluator> &operands, Type in, Type out);
  Evaluator convert(Evaluator value, Type from, Type to, bool isUnsigned);
  Parts number(compute::Number value, Type type);
  Evaluator elementOf(unsigned use);
  Point inferSizes(RankedTensorType result);
  Evaluator lookUp(const compute::Structure::Lookup &lookup);

  Machine &m;
  compute::Structure structure;
  compute::Formula formula;
  Builder b;
  SmallVector<View> views;
  Point extents;
  /// The value of each bound term at the current point.
  std::map<unsigned, Parts> locals;
};

Evaluator always(Parts value) {
  return [value](Sizes, const int64_t *) { return value; };
}

unsigned partsOf(Type type) { return isa<ComplexType>(type) ? 2 : 1; }

StringRef opFor(const compute::Function &function, Type type, bool isUnsigned) {
  return isa<ComplexType>(type)            ? function.complexOp
         : isa<FloatType>(type)            ? function.floatOp
         : isUnsigned || type.isInteger(1) ? function.unsignedOp
                                           : function.signedOp;
}

Evaluator TableOp::elementOf(unsigned use) {
  return [this, use](Sizes, const int64_t *positions) {
    const View &view = views[use];
    return Parts{m.read(view, positions[use]),
                 view.width > 1 ? m.read(view, positions[use], 1) : Cell()};
  };
}

Evaluator TableOp::lookUp(const compute::Structure::Lookup &lookup) {
  SmallVector<Evaluator> indices;
  for (const auto &index : lookup.indices) {
    if (const unsigned *value = std::get_if<unsigned>(&index))
      indices.push_back(termAs(*value, b.getI64Type(), /*toUnsigned=*/false));
    else
      indices.emplace_back([expr = std::get<AffineExpr>(index)](Sizes point, const int64_t *) {
        return Parts{Cell::of(evaluate(expr, point))};
      });
  }
  return [this, indices, view = m.view(lookup.operand),
          &whole = m.format(b.getI64Type())](Sizes point, const int64_t *positions) {
    Point place;
    for (const Evaluator &index : indices)
      place.push_back(m.index(index(point, positions)[0], whole));
    int64_t position = view.locate(place);
    return Parts{m.read(view, position), view.width > 1 ? m.read(view, position, 1) : Cell()};
  };
}

Parts TableOp::number(compute::Number value, Type type) {
  const Format &format = m.format(type);
  double real = std::visit([](auto n) { return static_cast<double>(n); }, value);
  if (format.isFloat())
    return {format.round(real)};
  if (format.width == 1)
    return {Cell::of(real != 0)};
  int64_t whole = std::holds_alternative<int64_t>(value)
                      ? std::get<int64_t>(value)
                      : llvm::APIntOps::RoundDoubleToAPInt(real, 64).getSExtValue();
  return {format.fromBits(APInt(64, whole, /*isSigned=*/true).sextOrTrunc(format.width))};
}

/// The first operand of a `select` is a truth value, whatever `in` is.
Evaluator TableOp::apply(Scalar op, const SmallVector<Evaluator> &operands, Type in, Type out) {
  bool hasCondition = op.rule == &Rules::all().scalars.find("arith.select")->second;
  unsigned parts = partsOf(in), results = partsOf(out);
  op.cells = hasCondition ? 1 + 2 * parts : operands.size() * parts;
  Scalar second = op;
  second.part = 1;
  return [=](Sizes point, const int64_t *positions) {
    std::array<Cell, 6> x;
    Cell *next = x.data();
    for (const Evaluator &operand : operands)
      next = std::copy_n(operand(point, positions).data(),
                         hasCondition && next == x.data() ? 1 : parts, next);
    return Parts{op.apply(x.data()), results > 1 ? second.apply(x.data()) : Cell()};
  };
}

Evaluator TableOp::call(const compute::Function &function, SmallVector<Evaluator> operands, Type in,
                        Type out, bool isUnsigned) {
  StringRef name = opFor(function, in, isUnsigned);
  bool isFloat = isa<FloatType>(in);
  if (function.kind == compute::Function::Kind::Comparison) {
    Scalar comparison = m.scalar(isFloat ? "arith.cmpf" : "arith.cmpi", 2, in, out);
    comparison.predicate = isFloat ? static_cast<uint64_t>(*arith::symbolizeCmpFPredicate(name))
                                   : static_cast<uint64_t>(*arith::symbolizeCmpIPredicate(name));
    return apply(comparison, operands, in, out);
  }
  if (in.isIntOrIndex() && function.name == "abs" && isUnsigned)
    return operands.front();
  if (in.isIntOrIndex() && function.name == "neg")
    operands.insert(operands.begin(), always({}));
  return apply(m.scalar(name, 0, in, out), operands, in, out);
}

/// An `i1` reads as 0 or 1, and anything but 0 converts to true.
Evaluator TableOp::convert(Evaluator value, Type from, Type to, bool isUnsigned) {
  const Format &in = m.format(from), &out = m.format(to);
  if (&in == &out)
    return value;
  if (to.isInteger(1))
    return call(*compute::findFunction("!="), {value, always({})}, from, to, isUnsigned);
  isUnsigned |= in.width == 1;
  StringRef name = in.isFloat() && out.isFloat() ? "arith.truncf"
                   : in.isFloat()                ? (isUnsigned ? "arith.fptoui" : "arith.fptosi")
                   : out.isFloat()               ? (isUnsigned ? "arith.uitofp" : "arith.sitofp")
                   : isUnsigned                  ? "arith.index_castui"
                                                 : "arith.index_cast";
  return [value, cast = m.scalar(name, 1, from, to),
          isComplex = partsOf(from) > 1](Sizes point, const int64_t *positions) {
    Parts parts = value(point, positions);
    return Parts{cast(parts[0]), isComplex ? cast(parts[1]) : Cell()};
  };
}

Evaluator TableOp::termAs(unsigned id, Type type, bool toUnsigned) {
  const auto &typing = formula.getTyping(id);
  if (!typing.type)
    return always(number(structure.getNumber(structure.getDefinition().terms[id]), type));
  return convert(term(id), typing.type, type,
                 typing.type.isInteger() ? typing.isUnsigned : toUnsigned);
}

Evaluator TableOp::term(unsigned id) {
  using Kind = compute::Term::Kind;
  const compute::Term &node = structure.getDefinition().terms[id];
  const auto &typing = formula.getTyping(id);
  if (node.kind == Kind::Read)
    return elementOf(node.id);
  if (node.kind == Kind::Loop)
    return [loop = structure.getLoop(node)](Sizes point, const int64_t *) {
      return Parts{Cell::of(point[loop])};
    };
  if (node.kind == Kind::Extent)
    return always({Cell::of(extents[structure.getLoop(node)])});
  if (node.kind == Kind::Lookup)
    return lookUp(structure.getLookup(id));
  if (node.kind == Kind::Local)
    return [&value = locals[node.id]](Sizes, const int64_t *) { return value; };
  if (node.kind == Kind::Bind)
    return [&local = locals[node.operands[0]], value = term(node.operands[0]),
            body = term(node.operands[1])](Sizes point, const int64_t *positions) {
      local = value(point, positions);
      return body(point, positions);
    };
  if (node.kind != Kind::Call)
    return termAs(node.operands[0], typing.type,
                  typing.isUnsigned || formula.getTyping(node.operands[0]).isUnsigned);
  SmallVector<Evaluator> operands;
  for (auto [place, operand] : llvm::enumerate(node.operands)) {
    bool isCondition = place == 0 && node.function->kind == compute::Function::Kind::Select;
    operands.push_back(
        termAs(operand, isCondition ? b.getI1Type() : typing.operandType, typing.isUnsigned));
  }
  return call(*node.function, operands, typing.operandType, typing.type, typing.isUnsigned);
}

/// A size that nothing states is the greatest with which every read stays inside.
Point TableOp::inferSizes(RankedTensorType result) {
  constexpr int64_t kOpen = ShapedType::kDynamic;
  Point sizes(result.getShape());
  sizes.resize(structure.getNumLoops(), kOpen);
  for (auto [use, view] : llvm::zip(structure.getUses(), views))
    for (auto [loop, size] : llvm::zip(use.spans, view.sizes))
      if (loop && sizes[*loop] == kOpen)
        sizes[*loop] = size;
  Point found(ArrayRef(sizes).take_front(result.getRank()));
  for (auto [operand, dim, index] : structure.getInputDimensions()) {
    auto open = llvm::filter_to_vector(llvm::seq(found.size()), [&](size_t loop) {
      return sizes[loop] == kOpen && index.isFunctionOfDim(loop);
    });
    if (open.size() != 1 || !compute::isIncreasingSum(index))
      continue;
    auto point = llvm::map_to_vector(sizes, [](int64_t n) { return n == kOpen ? 0 : n - 1; });
    int64_t &count = point[open[0]];
    while (evaluate(index, point) < m.view(operand).sizes[dim])
      ++count;
    found[open[0]] = found[open[0]] == kOpen ? count : std::min(found[open[0]], count);
  }
  return found;
}

void TableOp::run(compute::ComputeOp op) {
  const compute::Definition &definition = structure.getDefinition();
  ArrayRef<compute::Structure::Use> uses = structure.getUses();
  Type type = compute::getScalarType(op.getOutput());
  for (const compute::Structure::Use &use : uses.drop_back()) {
    views.push_back(m.lanes(use.operand));
    if (!views.back().storage)
      views.back() = m.allocate(compute::getScalarType(use.operand), views.back().sizes);
  }
  bool isAbstract = op.isInferred() || !m.view(op.getOutput()).storage;
  View output = op.isInferred()
                    ? m.allocate(type, inferSizes(cast<RankedTensorType>(op.getOutput().getType())))
                : isAbstract ? m.allocate(type, m.view(op.getOutput()).sizes)
                             : m.writable(op.getOutput());
  views.push_back(output);

  LoopNest nest(structure.getNumLoops());
  extents.resize(structure.getNumLoops());
  for (auto [use, view] : llvm::zip_equal(uses, views)) {
    for (auto [loop, size] : llvm::zip(use.spans, view.sizes))
      if (loop)
        nest.span(*loop, extents[*loop] = size);
    nest.add(view, use.map, /*spans=*/false);
  }

  bool isUnsigned = formula.combinesUnsigned();
  Evaluator value = termAs(definition.value, type, isUnsigned);
  if (const compute::Function *combiner = definition.combiner) {
    if (type.isInteger(1))
      combiner =
          compute::findFunction(llvm::is_contained({"+", "max"}, combiner->name) ? "or" : "and");
    value = call(*combiner, {elementOf(uses.size() - 1), value}, type, type, isUnsigned);
    Parts start{identityOf(opFor(*combiner, m.format(type).type, isUnsigned), m.format(type))};
    for (int64_t cell = 0; isAbstract && cell < output.storage->size; ++cell)
      output.storage->set(cell, start[cell % output.width]);
  }
  nest.run([&](Sizes point, const int64_t *positions) {
    Parts element = value(point, positions);
    for (int64_t part = 0; part < output.width; ++part)
      output.set(positions[uses.size() - 1], element[part], part);
  });
  closeSums(output);
  if (op->getNumResults() > 0)
    m.define(op->getResult(0), output);
}

} // namespace

void runCompute(Machine &m, Operation *op) {
  TableOp(m, cast<compute::ComputeOp>(op)).run(cast<compute::ComputeOp>(op));
}

} // namespace pleat::reference
