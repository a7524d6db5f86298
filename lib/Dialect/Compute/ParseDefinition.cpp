// definition := (name "=" value ";")* name indices? assignment value ("over" name indices,+)?
// assignment := "=" | "+=" | "*=" | "max=" | "min="
// indices    := "[" ("..." | "at" "(" value ")" | sum),* "]"
// value      := sum (comparison sum)?
// sum        := product (("+" | "-") product)*
// product    := unary (("*" | "/" | "%") unary)*
// unary      := "-" unary | "(" value ")" | number | name "(" value,+ ")" | name indices?

#include "Dialect/Compute/Definition.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SaveAndRestore.h"

#include <cmath>

using namespace llvm;

namespace pleat::compute {
namespace {

/// Bounds the recursion of everything that walks a formula.
constexpr size_t kMaxTerms = 1024;
constexpr int kMaxNesting = 64;

bool isWordChar(char c) { return isAlnum(c) || c == '_'; }

/// The token that `text` starts with.
StringRef firstToken(StringRef text) {
  for (StringRef symbol : {"...", "+=", "*=", "<=", ">=", "==", "!="})
    if (text.starts_with(symbol))
      return text.take_front(symbol.size());
  if (text.empty() || (!isWordChar(text[0]) && text[0] != '.'))
    return text.take_front(1);
  if (!isDigit(text[0]) && text[0] != '.')
    return text.take_while(isWordChar);
  size_t end = 1;
  while (end < text.size() && (isWordChar(text[end]) || text[end] == '.' ||
                               (is_contained("+-", text[end]) && toLower(text[end - 1]) == 'e')))
    ++end;
  return text.take_front(end);
}

template <typename Named>
std::optional<unsigned> findNamed(const std::vector<Named> &items, StringRef name) {
  auto found = find_if(items, [&](const Named &item) { return item.name == name; });
  return found == items.end() ? std::nullopt : std::optional<unsigned>(found - items.begin());
}

/// After the first fault every token is the end of the text, so the descent unwinds by itself.
class Parser {
public:
  Parser(StringRef text, Definition &result, FindEntry findEntry)
      : text(text), result(result), findEntry(findEntry) {}

  std::optional<Fault> parse() {
    // The output comes first, as its indices are the first loops.
    size_t lastStatement = text.rfind(';') + 1;
    token = firstToken(text.substr(lastStatement).ltrim());
    parseOutput();
    parseAssignment();
    SmallVector<unsigned> bound = parseLocals(text.begin() + lastStatement);
    result.value = bind(bound, parseValue());
    if (accept("over")) {
      do {
        StringRef name = expectName("an input");
        parseAccess(name, /*isRead=*/false);
      } while (accept(","));
    }
    if (!token.empty())
      expected("an operator or the end of the formula");
    checkLoops();
    return fault;
  }

private:
  using Kind = Term::Kind;

  StringRef take() {
    StringRef taken = token;
    if (!fault)
      token = firstToken(text.substr(token.end() - text.begin()).ltrim());
    return taken;
  }

  bool accept(StringRef wanted) { return token == wanted && !take().empty(); }

  /// Gives a term, which is never used.
  unsigned fail(StringRef where, const Twine &message) {
    if (!fault)
      fault = Fault{where.begin(), message.str()};
    token = text.drop_front(text.size());
    result.terms.push_back({Kind::Literal});
    return result.terms.size() - 1;
  }

  unsigned expected(const Twine &what) {
    if (token.empty())
      return fail(token, "expected " + what + ", but the formula ends");
    if (!isASCII(token))
      return fail(token, "expected " + what + ", but found a character that is not ASCII");
    return fail(token, "expected " + what + ", but found '" + token + "'");
  }

  void expect(StringRef wanted) {
    if (!accept(wanted))
      expected("'" + wanted + "'");
  }

  StringRef expectName(StringRef what) {
    if (!isIdentifier(token))
      expected(what);
    return take();
  }

  unsigned add(Term term) {
    if (result.terms.size() >= kMaxTerms)
      return fail(token, "a formula has at most " + Twine(kMaxTerms) + " terms");
    result.terms.push_back(std::move(term));
    return result.terms.size() - 1;
  }

  unsigned addLoop(StringRef name) {
    auto id = static_cast<unsigned>(find(result.loops, name) - result.loops.begin());
    if (id == result.loops.size()) {
      result.loops.emplace_back(name);
      loopPlaces.push_back(name);
    }
    return add({.kind = Kind::Loop, .id = id});
  }

  template <typename ParseItem>
  void parseBracketed(ParseItem parseItem) {
    if (!accept("[") || accept("]"))
      return;
    do {
      parseItem();
    } while (accept(","));
    if (!accept("]"))
      expected("',' or ']'");
  }

  void parseOutput() {
    result.output = expectName("the output, as in 'C[m, n]'");
    parseBracketed([&] {
      StringRef name = token == kEllipsis ? take() : expectName("the name of an index");
      if (is_contained(result.loops, name) || findNamed(result.parameters, name) ||
          (!token.empty() && findFunction(token)))
        fail(name, "the indices of the output must be distinct names");
      addLoop(name);
    });
    result.numOutputLoops = result.loops.size();
  }

  void parseAssignment() {
    if (accept("="))
      return;
    if (!is_contained({"+=", "*=", "max", "min"}, token)) {
      expected("'=', '+=', '*=', 'max=' or 'min='");
      return;
    }
    StringRef name = take();
    if (!name.consume_back("="))
      expect("=");
    result.combiner = findFunction(name);
  }

  /// Reads the statements before `end`, and then goes on where it was.
  SmallVector<unsigned> parseLocals(const char *end) {
    SmallVector<unsigned> bound;
    if (fault || end == text.begin())
      return bound;
    StringRef resume = std::exchange(token, firstToken(text.ltrim()));
    while (token.begin() < end && !fault) {
      StringRef name = expectName("a name for a value");
      expect("=");
      bound.push_back(parseValue());
      if (name == result.output || findNamed(result.parameters, name) ||
          findNamed(result.inputs, name) || !locals.try_emplace(name, bound.back()).second)
        fail(name, "'" + name + "' already has a meaning");
      expect(";");
    }
    token = fault ? token : resume;
    return bound;
  }

  bool isLeaf(unsigned id) const { return result.terms[id].operands.empty(); }

  /// A use of a value that `bind` will compute.
  unsigned refer(unsigned value) {
    return add(isLeaf(value) ? result.terms[value] : Term{.kind = Kind::Local, .id = value});
  }

  unsigned bind(ArrayRef<unsigned> values, unsigned body) {
    for (unsigned value : reverse(values))
      if (!isLeaf(value) && !result.terms[body].isNumber())
        body = add({.kind = Kind::Bind, .operands = {value, body}});
    return body;
  }

  /// Copies a term of `callee`. `copies` has those that are done.
  unsigned instantiate(const Definition &callee, unsigned id, ArrayRef<unsigned> arguments,
                       DenseMap<unsigned, unsigned> &copies) {
    Term term = callee.terms[id];
    if (fault)
      return 0;
    if (term.kind == Kind::Read)
      return refer(arguments[callee.accesses[term.id].input]);
    if (term.kind == Kind::Local)
      return refer(copies.at(term.id));
    if (term.kind == Kind::Parameter)
      return add({.kind = Kind::Literal,
                  .number = callee.parameters[term.id].defaults[std::get<int64_t>(term.number)]});
    for (unsigned &operand : term.operands) {
      unsigned copy = instantiate(callee, operand, arguments, copies);
      copies[operand] = copy;
      operand = copy;
    }
    return term.kind == Kind::Bind ? bind(term.operands[0], term.operands[1]) : add(term);
  }

  unsigned call(StringRef name, ArrayRef<unsigned> operands) {
    return add({.kind = Kind::Call,
                .function = findFunction(name),
                .operands = {operands.begin(), operands.end()}});
  }
  unsigned literal(int64_t number) { return add({.kind = Kind::Literal, .number = number}); }
  unsigned asWord(unsigned value) {
    return add({.kind = Kind::Convert, .typeName = "i32", .operands = {value}});
  }

  /// Horner's rule. The first argument is the variable, and the constant term follows.
  unsigned expandPolynomial(StringRef name, ArrayRef<unsigned> arguments) {
    if (arguments.size() < 2)
      return fail(name, "'poly' takes a value and its coefficients");
    unsigned sum = arguments.back();
    for (unsigned coefficient : reverse(arguments.drop_front().drop_back()))
      sum = call("+", {call("*", {sum, refer(arguments.front())}), coefficient});
    return bind(arguments.front(), sum);
  }

  unsigned expandPick(StringRef name, ArrayRef<unsigned> arguments) {
    if (arguments.size() < 3)
      return fail(name, "'pick' takes a position and two or more choices");
    unsigned position = asWord(arguments.front()), chosen = arguments.back();
    for (size_t place = arguments.size() - 2; place-- > 0;)
      chosen = call("select", {call("==", {refer(position), literal(static_cast<int64_t>(place))}),
                               arguments[place + 1], chosen});
    return bind(position, chosen);
  }

  unsigned expandBits(StringRef name, ArrayRef<unsigned> arguments) {
    constexpr int64_t kMostBits = 31;
    const Term &last = result.terms[arguments.back()];
    const int64_t *given =
        last.kind == Kind::Literal ? std::get_if<int64_t>(&last.number) : nullptr;
    int64_t count = given ? *given : 0;
    if (arguments.size() != 3 || count < 1 || count > kMostBits)
      return fail(name, "'bits' takes an integer, the position of a bit, and a count from 1 to " +
                            Twine(kMostBits));
    unsigned shifted = call("shr", {arguments[0], asWord(arguments[1])});
    return call("and", {asWord(add({.kind = Kind::Unsigned, .operands = {shifted}})),
                        literal((int64_t(1) << count) - 1)});
  }

  bool dependsOnLoop(unsigned id) const {
    const Term &term = result.terms[id];
    return term.kind == Kind::Loop ||
           any_of(term.operands, [&](unsigned operand) { return dependsOnLoop(operand); });
  }

  unsigned parseBinary(ArrayRef<StringRef> operators, unsigned (Parser::*parseOperand)()) {
    unsigned left = (this->*parseOperand)();
    while (is_contained(operators, token)) {
      StringRef symbol = take();
      unsigned right = (this->*parseOperand)();
      if (inIndex && symbol == "*" && dependsOnLoop(left) && dependsOnLoop(right))
        fail(symbol, "an index cannot multiply two loops; declare a stride under 'attrs'");
      if (inIndex && (symbol == "/" || symbol == "%") && dependsOnLoop(right))
        fail(symbol, "an index cannot divide by a loop; declare the divisor under 'attrs'");
      left = call(symbol, {left, right});
    }
    return left;
  }

  unsigned parseProduct() { return parseBinary({"*", "/", "%"}, &Parser::parseUnary); }
  unsigned parseSum() { return parseBinary({"+", "-"}, &Parser::parseProduct); }

  unsigned parseValue() {
    unsigned left = parseSum();
    const Function *comparison = findFunction(token);
    if (inIndex || !comparison || comparison->kind != Function::Kind::Comparison)
      return left;
    take();
    return add({.kind = Kind::Call, .function = comparison, .operands = {left, parseSum()}});
  }

  unsigned parseUnary() {
    SaveAndRestore deeper(nesting, nesting + 1);
    if (nesting > kMaxNesting)
      return fail(token, "a formula is nested at most " + Twine(kMaxNesting) + " levels deep");
    bool isNegative = accept("-");
    if (!token.empty() && token != kEllipsis && (isDigit(token[0]) || token[0] == '.'))
      return parseLiteral(isNegative);
    if (isNegative)
      return call("neg", parseUnary());
    if (accept("(")) {
      unsigned inner = parseValue();
      expect(")");
      return inner;
    }
    StringRef name = expectName(inIndex ? "an index" : "a value");
    if (std::optional<unsigned> parameter = findNamed(result.parameters, name))
      return parseParameter(name, *parameter);
    if (inIndex && (token == "(" || token == "["))
      return fail(name,
                  "an index must be affine, and '" + name + "' is not declared under 'attrs'");
    if (inIndex)
      return addLoop(name);
    if (accept("("))
      return parseCall(name);
    if (auto local = locals.find(name); local != locals.end())
      return refer(local->second);
    return add(parseAccess(name, /*isRead=*/true));
  }

  unsigned parseLiteral(bool isNegative) {
    StringRef digits = take();
    std::optional<Number> number = parseNumber((isNegative ? "-" : "") + digits.str());
    if (!number)
      return fail(digits, "'" + digits + "' is not a number that fits 64 bits");
    if (inIndex && std::holds_alternative<double>(*number))
      return fail(digits, "an index must be an integer");
    return add({.kind = Kind::Literal, .number = *number});
  }

  unsigned parseParameter(StringRef name, unsigned id) {
    const Parameter &parameter = result.parameters[id];
    if (inIndex && parameter.isReal())
      return fail(name, "an index must be an integer, but '" + name + "' is not");
    if (parameter.isList != accept("["))
      return fail(name, "'" + name +
                            (parameter.isList ? "' is a list: choose one of its elements"
                                              : "' is an attribute, and not a list"));
    size_t element = 0;
    if (parameter.isList) {
      if (token.getAsInteger(10, element) || element >= parameter.defaults.size())
        return expected("a position from 0 to " + Twine(parameter.defaults.size() - 1));
      take();
      expect("]");
    }
    return add({.kind = Kind::Parameter, .id = id, .number = static_cast<int64_t>(element)});
  }

  unsigned parseCall(StringRef name) {
    if (name == "index" || name == "size") {
      unsigned loop = addLoop(expectName("the name of an index"));
      result.terms[loop].kind = name == "size" ? Kind::Extent : Kind::Loop;
      expect(")");
      return loop;
    }
    Term term{.kind = Kind::Call, .function = findFunction(name)};
    // Tables from before a function was added may have an op of its name.
    bool yields = is_contained({"asfloat", "bits", "pick"}, name);
    const Definition *callee = yields ? findEntry(name) : nullptr;
    auto expand = name == "poly"   ? &Parser::expandPolynomial
                  : name == "pick" ? &Parser::expandPick
                  : name == "bits" ? &Parser::expandBits
                                   : nullptr;
    if (callee)
      term.function = nullptr;
    else if (name == kUnsignedAttr)
      term.kind = Kind::Unsigned;
    else if (name == "cast" || isTypeName(name))
      term = {.kind = Kind::Convert, .typeName = name == "cast" ? "" : name.str()};
    else if (!term.function && !expand && !(callee = findEntry(name)))
      return fail(name, "there is no function or type '" + name + "'");
    if (callee && !callee->isElementwise())
      return fail(name, "'" + name + "' cannot be called, as it is not elementwise");
    do {
      term.operands.push_back(parseValue());
    } while (accept(","));
    expect(")");
    if (expand && !callee)
      return (this->*expand)(name, term.operands);
    size_t arity = term.function ? term.function->arity : callee ? callee->inputs.size() : 1;
    if (term.operands.size() != arity)
      return fail(name, "'" + name + "' takes " + Twine(arity) +
                            (arity == 1 ? " argument" : " arguments") + ", but has " +
                            Twine(term.operands.size()));
    if (!callee)
      return add(std::move(term));
    DenseMap<unsigned, unsigned> copies;
    return bind(term.operands, instantiate(*callee, callee->value, term.operands, copies));
  }

  unsigned parseIndex() {
    if (token != "at" || firstToken(text.substr(token.end() - text.begin()).ltrim()) != "(") {
      SaveAndRestore indexing(inIndex, true);
      return parseSum();
    }
    take();
    take();
    unsigned value = parseValue();
    expect(")");
    return add({.kind = Kind::At, .operands = {value}});
  }

  Term parseAccess(StringRef name, bool isRead) {
    if (name == result.output)
      fail(name, "the output '" + name + "' cannot be read; '+=' accumulates into it");
    IndexedOperand access{.input = findNamed(result.inputs, name).value_or(result.inputs.size())};
    if (access.input == result.inputs.size()) {
      result.inputs.push_back({.name = name.str()});
      inputPlaces.push_back(name);
    }
    result.inputs[access.input].isRead |= isRead;

    bool hasEllipsis = false;
    parseBracketed([&] {
      if (token == kEllipsis && std::exchange(hasEllipsis, true))
        fail(token, "an operand can have only one '...'");
      access.indices.push_back(token == kEllipsis ? addLoop(take()) : parseIndex());
    });
    if (any_of(access.indices, [&](unsigned id) { return result.terms[id].kind == Kind::At; })) {
      if (!isRead)
        fail(name, "a window cannot be indexed with 'at'");
      return {.kind = Kind::Lookup,
              .id = access.input,
              .operands = {access.indices.begin(), access.indices.end()}};
    }

    std::string spelling(name.begin(), std::max(name.begin(), token.begin()));
    erase_if(spelling, isSpace);
    auto id = static_cast<unsigned>(find(spellings, spelling) - spellings.begin());
    if (id == spellings.size()) {
      spellings.push_back(std::move(spelling));
      result.accesses.push_back(std::move(access));
    }
    return {.kind = Kind::Read, .id = id};
  }

  /// Whether some input has `loop`, by itself, as an index.
  bool hasExtent(unsigned loop) const {
    return any_of(result.accesses, [&](const IndexedOperand &access) {
      return any_of(access.indices, [&](unsigned index) {
        return result.terms[index].kind == Kind::Loop && result.terms[index].id == loop;
      });
    });
  }

  void checkLoops() {
    for (StringRef name : inputPlaces)
      if (is_contained(result.loops, name))
        fail(name, "'" + name + "' is an index; write index(" + name + ") for its value");
    for (unsigned loop = result.numOutputLoops; loop < result.loops.size(); ++loop) {
      StringRef name = loopPlaces[loop];
      if (!result.combiner)
        fail(name, "'" + name +
                       "' is not an index of the output; reduce over it with '+=', '*=', " +
                       "'max=' or 'min=', or declare it under 'attrs'");
      if (!hasExtent(loop))
        fail(name, "no operand gives the extent of '" + name + "'; add a window, as in 'over W[" +
                       name + "]', or declare it under 'attrs'");
    }
  }

  StringRef text;
  Definition &result;
  FindEntry findEntry;
  /// The term that each name stands for.
  DenseMap<StringRef, unsigned> locals;
  /// The next one; empty at the end.
  StringRef token;
  std::optional<Fault> fault;
  bool inIndex = false;
  int nesting = 0;
  /// Where each loop and input first appears.
  SmallVector<StringRef> loopPlaces, inputPlaces;
  /// Of each access, without spaces.
  SmallVector<std::string> spellings;
};

} // namespace

bool isIdentifier(StringRef text) {
  return !text.empty() && !isDigit(text[0]) && all_of(text, isWordChar);
}

std::optional<Number> parseNumber(StringRef text) {
  text.consume_front("+");
  if (int64_t integer = 0; !text.getAsInteger(10, integer))
    return integer;
  double real = 0;
  if (text.find_first_of(".eE") != StringRef::npos && !text.getAsDouble(real) &&
      std::isfinite(real))
    return real;
  return std::nullopt;
}

bool Definition::isElementwise() const {
  // With no other loop, each access is to `X[...]`, to a scalar or to a fixed place.
  auto isPlain = [&](const IndexedOperand &access) {
    return all_of(access.indices, [&](unsigned id) { return terms[id].kind == Term::Kind::Loop; });
  };
  return !combiner && loops.size() == 1 && loops[0] == kEllipsis && all_of(accesses, isPlain) &&
         none_of(terms, [](const Term &term) { return term.kind == Term::Kind::Lookup; });
}

std::optional<Fault> parseDefinition(StringRef text, Definition &definition, FindEntry findEntry) {
  return Parser(text, definition, findEntry).parse();
}

} // namespace pleat::compute
