// Printing, and the external functions whose meaning is known: libm's and the runner utilities.

#include "Reference/Machine.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/Format.h"

using namespace mlir;

namespace pleat::reference {
namespace {

constexpr size_t kLongestTranscript = size_t{1} << 27;
/// What libm's functions are taken to err by.
constexpr double kLibmUlps = 6;

class Printer {
public:
  explicit Printer(Machine &m) : m(m), printed(m.outcome.printed) {}

  void text(StringRef words) {
    if (printed.text.size() > kLongestTranscript)
      stop(Fault::Kind::TooLong, "prints more than the interpreter keeps");
    printed.text += words;
  }

  /// A number that the program does not decide, such as an address.
  void anyNumber(StringRef words) {
    number(words, 0, kUnbounded);
    printed.numbers.back().op = nullptr;
  }

  void cell(const Format &format, const Cell &cell, bool isUnsigned = false) {
    if (!cell.isKnown()) {
      if (!m.outcome.undefinedOutput)
        m.outcome.undefinedOutput = m.describeUnknown(cell, m.step->op, "prints a value that");
      return anyNumber("0");
    }
    if (!format.isFloat()) {
      isUnsigned |= format.width == 1 || format.type.isIndex() || format.type.isUnsignedInteger();
      return number(llvm::toString(format.toBits(cell), 10, !isUnsigned), 0, cell.error);
    }
    std::string digits;
    llvm::raw_string_ostream(digits) << llvm::format("%g", format.toDouble(cell));
    number(digits, format.toDouble(cell), cell.error);
  }

  void vector(const View &lanes, size_t dim = 0, int64_t position = 0) {
    if (dim > 0 && dim >= lanes.sizes.size())
      return cell(*lanes.format, lanes.get(position));
    text("( ");
    for (int64_t index = 0; index < (lanes.sizes.empty() ? 1 : lanes.sizes[dim]); ++index) {
      text(index > 0 ? ", " : "");
      vector(lanes, dim + 1, lanes.sizes.empty() ? 0 : position + index * lanes.strides[dim]);
    }
    text(" )");
  }

  void memref(const View &buffer, bool isUnranked, bool withData) {
    bool hasOwnLayout = buffer.storage->kind > Storage::Kind::Borrowed;
    auto layout = [&](int64_t value) {
      hasOwnLayout ? text(std::to_string(value)) : anyNumber(std::to_string(value));
    };
    text(isUnranked ? "Unranked Memref base@ = " : "Memref base@ = ");
    anyNumber("0x0");
    text(" rank = " + std::to_string(buffer.sizes.size()) + " offset = ");
    layout(buffer.offset);
    text(" sizes = " + quote(buffer.sizes) + " strides = [");
    llvm::interleave(buffer.strides, layout, [&] { text(", "); });
    text("]");
    if (withData) {
      text(buffer.sizes.empty() ? " data = \n[" : " data = \n");
      Point point;
      rows(buffer, point);
      text(buffer.sizes.empty() ? "]" : "");
    }
    text("\n");
  }

private:
  void number(StringRef digits, double value, double bound) {
    size_t begin = printed.text.size();
    text(digits);
    printed.numbers.push_back({m.step->op, begin, printed.text.size(), value, bound});
  }

  void rows(const View &buffer, Point &point) {
    size_t dim = point.size(), rank = buffer.sizes.size();
    if (dim == rank)
      return element(buffer, buffer.locate(point));
    text("[");
    for (point.push_back(0); point[dim] < buffer.sizes[dim]; ++point[dim]) {
      if (point[dim] > 0)
        text((dim + 1 < rank ? ", \n" : ", ") + std::string(dim + 1, ' '));
      rows(buffer, point);
    }
    point.pop_back();
    text("]");
  }

  void element(const View &buffer, int64_t position) {
    Cell first = m.read(buffer, position);
    if (buffer.format->type.isInteger(8) && first.isKnown())
      return text(std::string(1, static_cast<char>(first.bits)));
    if (buffer.width == 1)
      return cell(*buffer.format, first);
    text("(");
    cell(*buffer.format, first);
    text(",");
    cell(*buffer.format, m.read(buffer, position, 1));
    text(")");
  }

  Machine &m;
  Transcript &printed;
};

StringRef spellPunctuation(vector::PrintPunctuation mark) {
  using enum vector::PrintPunctuation;
  return mark == NewLine ? "\n"
         : mark == Comma ? ", "
         : mark == Open  ? "( "
         : mark == Close ? " )"
                         : "";
}

void printValue(Machine &m, vector::PrintOp op) {
  Printer printer(m);
  if (op.getStringLiteral())
    return printer.text(*op.getStringLiteral());
  if (!op.getSource())
    return printer.text(spellPunctuation(op.getPunctuation()));
  View lanes = m.lanes(op.getSource());
  auto type = dyn_cast<VectorType>(op.getPrintType());
  if (!type && (!lanes.sizes.empty() || lanes.width > 1))
    refuse("prints a value that is neither a real number nor a vector");
  // With two scalable dimensions, each row takes a line.
  size_t outer = type && type.getNumScalableDims() > 1 ? type.getRank() - 1 : 0;
  int64_t row = countOf(Sizes(lanes.sizes).drop_front(outer));
  for (int64_t position = 0; position < lanes.storage->size; position += row) {
    if (type)
      printer.vector(lanes, outer, position);
    else
      printer.cell(*lanes.format, lanes.get(0));
    printer.text(spellPunctuation(op.getPunctuation()));
  }
}

/// The op that computes what the C function does, or nothing.
std::string findLibmOp(func::FuncOp function) {
  FunctionType type = function.getFunctionType();
  StringRef name = function.getName();
  if (type.getNumResults() != 1 ||
      !llvm::all_equal(llvm::concat<const Type>(type.getInputs(), type.getResults())))
    return "";
  Type number = type.getResult(0);
  if (number.isInteger() && llvm::is_contained({"abs", "labs", "llabs"}, name))
    return type.getNumInputs() == 1 ? "math.absi" : "";
  if (!number.isF64() && !(number.isF32() && name.consume_back("f")))
    return "";
  constexpr StringLiteral kUnary[] = {
      "acos",  "acosh",     "asin", "asinh", "atan",  "atanh", "cbrt", "ceil",  "cos",   "cosh",
      "erf",   "erfc",      "exp",  "exp2",  "expm1", "floor", "log",  "log10", "log1p", "log2",
      "round", "roundeven", "sin",  "sinh",  "sqrt",  "tan",   "tanh", "trunc"};
  if (type.getNumInputs() == 1 && llvm::is_contained(kUnary, name))
    return ("math." + name).str();
  return llvm::StringSwitch<std::string>((name + Twine(type.getNumInputs())).str())
      .Case("fabs1", "math.absf")
      .Cases({"rint1", "nearbyint1"}, "math.roundeven")
      .Case("atan22", "math.atan2")
      .Case("copysign2", "math.copysign")
      .Case("fmax2", "arith.maxnumf")
      .Case("fmin2", "arith.minnumf")
      .Case("fmod2", "arith.remf")
      .Case("pow2", "math.powf")
      .Case("fma3", "math.fma")
      .Default("");
}

/// The elements that differ, or -1 if the layouts do. Floats may differ by a small part.
Cell countMismatches(Machine &m, const View &actual, const View &expected) {
  if (!actual.sizes.empty() &&
      (actual.sizes != expected.sizes || actual.strides != expected.strides ||
       actual.offset != expected.offset))
    return Cell::of(-1);
  const Format &format = *actual.format;
  double tolerance = actual.width > 1 || format.width < 32 ? 0 : format.width == 32 ? 1e-6 : 1e-12;
  Cell count;
  expected.forEachPosition([&](int64_t position) {
    actual.requireMemory(position, position);
    bool matches = true;
    for (int64_t part = 0; part < actual.width; ++part) {
      Cell a = m.read(actual, position, part), b = m.read(expected, position, part);
      if (!a.isKnown() || !b.isKnown() || a.error != 0 || b.error != 0)
        count.error = kUnbounded;
      else if (format.isFloat() && format.width >= 32)
        matches &= std::abs(format.toDouble(a) - format.toDouble(b)) <=
                       tolerance * std::abs(format.toDouble(b)) &&
                   std::isfinite(format.toDouble(b));
      else
        matches &= a.bits == b.bits;
    }
    count.bits += !matches;
  });
  return count;
}

/// Carries out a function that gives nothing back, if it is one of the runner utilities.
bool callUtility(Machine &m, func::FuncOp function, const Datums &arguments) {
  Printer printer(m);
  StringRef name = function.getName();
  if (arguments.empty()) {
    StringRef text = llvm::StringSwitch<StringRef>(name)
                         .Case("printNewline", "\n")
                         .Case("printComma", ", ")
                         .Case("printOpen", "( ")
                         .Case("printClose", " )")
                         .Default("");
    printer.text(text);
    return !text.empty();
  }
  Type type = function.getArgumentTypes().front();
  const Datum &given = arguments.front();
  if (arguments.size() > 1)
    return false;
  if (name.starts_with("printMemref") && isa<BaseMemRefType, TensorType>(type)) {
    m.observe(given.cell);
    if (isa<VectorType>(cast<ShapedType>(type).getElementType()))
      return false;
    printer.memref(given.view, !cast<ShapedType>(type).hasRank(), !name.contains("Shape"));
    return true;
  }
  if (!type.isIntOrIndexOrFloat())
    return false;
  if (name == "printI64" && type.isIndex())
    type = IntegerType::get(type.getContext(), 64);
  if (llvm::is_contained({"printI64", "printU64", "printF16", "printBF16", "printF32", "printF64"},
                         name))
    printer.cell(m.format(type), given.cell, name == "printU64");
  else if (name == "setArmVLBits" || name == "setArmSVLBits")
    m.vscale = std::max<int64_t>(m.index(given.cell, m.format(type)) / 128, 1);
  else
    return name == "printFlops";
  return true;
}

} // namespace

Datums callExternal(Machine &m, Operation *callee, const Datums &arguments) {
  auto function = cast<func::FuncOp>(callee);
  StringRef name = function.getName();
  if (function.getNumResults() == 0 && callUtility(m, function, arguments))
    return {};
  if (function.getNumResults() == 1 && arguments.empty() &&
      llvm::is_contained({"rtclock", "nanoTime"}, name))
    return {Cell{.error = kUnbounded}};
  if (name.starts_with("verifyMemRef") && function.getNumResults() == 1 && arguments.size() == 2 &&
      arguments[0].view.storage && arguments[0].view.format == arguments[1].view.format)
    return {countMismatches(m, arguments[0].view, arguments[1].view)};
  std::string op = findLibmOp(function);
  if (op.empty())
    refuse("calls @" + name + ", an external function whose meaning the interpreter does not know");
  Scalar compute = m.scalar(op, arguments.size(), function.getResultTypes().front());
  compute.mathUlps = kLibmUlps;
  compute.isLoose = false;
  SmallVector<Cell, 3> cells;
  for (const Datum &argument : arguments)
    cells.push_back(argument.cell);
  return {compute.apply(cells.data())};
}

void addLibraryRules(Rules &rules) {
  rules.add<vector::PrintOp>([](Machine &m, auto op) { printValue(m, op); });
}

} // namespace pleat::reference
