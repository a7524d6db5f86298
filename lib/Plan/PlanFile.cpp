#include "Plan/PlanFile.h"

#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/SourceMgr.h"

#include <map>

using namespace mlir;

namespace pleat {
namespace {

constexpr int64_t kFileVersion = 1;
constexpr size_t kMostFileBytes = 8 << 20;
constexpr int kMostFileNesting = 16;
/// A longer line is not quoted in a message.
constexpr size_t kLongestQuotedLine = 400;
constexpr size_t kMostUnusedWarnings = 8;

/// Where a JSON value lies, which `llvm::json` does not keep.
struct Span {
  StringRef text;
  FilePlace place;
  /// The items of a list, or the names and the values of an object in turn.
  std::vector<Span> items;

  llvm::json::Value value() const { return llvm::cantFail(llvm::json::parse(text)); }
};

struct NamedSpan {
  std::string name;
  const Span *key, *value;
};

class PlanReader {
public:
  PlanReader(StringRef path, StringRef text) : path(path), text(text), rest(text) {}

  llvm::Expected<PlanBook> read() {
    PlanBook book{.path = path.str()};
    if (text.contains('\0') || !llvm::json::isUTF8(text))
      checkEncoding();
    // This comes first, as the parser recurses without a limit.
    Span root = outline(1);
    if (fault.empty())
      checkSyntax();
    if (fault.empty())
      readBook(root, book);
    if (!fault.empty())
      return llvm::createStringError(fault);
    return book;
  }

private:
  /// Keeps the first fault, which is where `at` starts.
  void fail(StringRef at, const Twine &cause) {
    if (!fault.empty())
      return;
    llvm::SourceMgr sources;
    sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(text, path, false), {});
    llvm::SMDiagnostic message =
        sources.GetMessage(SMLoc::getFromPointer(at.begin()), llvm::SourceMgr::DK_Error, cause);
    StringRef line = message.getLineContents();
    llvm::raw_string_ostream os(fault);
    if (line.size() > kLongestQuotedLine || line.contains('\0') || !llvm::json::isUTF8(line))
      os << path << ":" << message.getLineNo() << ":" << message.getColumnNo() + 1
         << ": error: " << cause << "\n";
    else
      message.print(nullptr, os, /*ShowColors=*/false);
  }

  void checkEncoding() {
    size_t offset = text.size();
    (void)llvm::json::isUTF8(text, &offset);
    fail(text.substr(std::min(offset, text.find('\0'))),
         "the file is not UTF-8 text; save it as UTF-8");
  }

  void checkSyntax() {
    std::string message = llvm::toString(llvm::json::parse(text).takeError());
    if (message.empty())
      return;
    // The error tells its place only in its text: `[1:2, byte=3]: Cause`.
    auto [where, cause] = StringRef(message).split("]: ");
    size_t offset = 0;
    llvm::to_integer(where.split('=').second, offset);
    // The parser has mostly read the character that it objects to.
    offset -= offset > 0 && offset < text.size() && cause != "Text after end of document";
    bool hasOddSpace = text.substr(offset).starts_with("\u00A0");
    fail(text.substr(offset),
         "this is not valid JSON: " + (hasOddSpace ? "a non-breaking space" : cause.lower()));
  }

  void advance(size_t count) {
    for (char c : rest.take_front(count))
      here = c == '\n' ? FilePlace{here.line + 1, 1} : FilePlace{here.line, here.column + 1};
    rest = rest.substr(count);
  }

  /// Takes any text, and is right for JSON.
  Span outline(int depth) {
    constexpr StringLiteral kGaps = " \t\r\n,:";
    advance(rest.find_first_not_of(kGaps));
    Span span{rest, here};
    if (rest.starts_with("{") || rest.starts_with("[")) {
      if (depth > kMostFileNesting)
        fail(rest, "brackets nest more than " + Twine(kMostFileNesting) + " deep");
      advance(1);
      while (fault.empty() && rest.ltrim(kGaps).find_first_not_of("]}") == 0)
        span.items.push_back(outline(depth + 1));
      advance(rest.size() - rest.ltrim(kGaps).size() + 1);
    } else if (rest.starts_with("\"")) {
      size_t end = 1;
      while (end < rest.size() && rest[end] != '"')
        end += rest[end] == '\\' ? 2 : 1;
      advance(end + 1);
    } else {
      advance(rest.find_first_of(" \t\r\n,:[]{}\"", 1));
    }
    span.text = span.text.drop_back(rest.size());
    return span;
  }

  ArrayRef<Span> itemsOf(const Span &list, StringRef what) {
    if (list.text.starts_with("["))
      return list.items;
    fail(list.text, what + " must be a list in [ ]");
    return {};
  }

  SmallVector<NamedSpan> fieldsOf(const Span &object, StringRef what) {
    if (!object.text.starts_with("{")) {
      fail(object.text, what + " must be an object in { }");
      return {};
    }
    SmallVector<NamedSpan> fields;
    llvm::StringSet<> seen;
    for (size_t at = 0; at < object.items.size(); at += 2) {
      const Span &key = object.items[at];
      fields.push_back({key.value().getAsString()->str(), &key, &object.items[at + 1]});
      if (!seen.insert(fields.back().name).second)
        fail(key.text, key.text + " appears twice");
    }
    return fields;
  }

  /// The values for `names`, of which only those from `required` on may be missing, and then null.
  SmallVector<const Span *> recordOf(const Span &object, StringRef what, ArrayRef<StringRef> names,
                                     size_t required) {
    SmallVector<const Span *> values(names.size());
    for (const NamedSpan &field : fieldsOf(object, what)) {
      if (const auto *known = llvm::find(names, field.name); known != names.end())
        values[known - names.begin()] = field.value;
      else
        fail(field.key->text, field.key->text + " is no field of " + what + ", which has " +
                                  llvm::join(names, ", "));
    }
    for (auto [name, value] : llvm::zip(names.take_front(required), values))
      if (!value)
        fail(object.text, what + " needs the field \"" + name + "\"");
    return values;
  }

  std::string stringOf(const Span *span, StringRef name) {
    if (span && !span->text.starts_with("\""))
      fail(span->text, "\"" + name + "\" must be a string in quotes");
    return span ? span->value().getAsString().value_or("").str() : "";
  }

  /// What is legal is for the planner to say.
  Plan readPlan(const Span &object) {
    Plan plan{.place = object.place};
    for (const NamedSpan &field : fieldsOf(object, "a plan")) {
      if (field.name != "parts") {
        plan.settings.push_back(
            {.name = field.name, .value = field.value->value(), .place = field.key->place});
        continue;
      }
      for (const Span &part : itemsOf(*field.value, "\"parts\""))
        plan.parts.push_back(readPlan(part));
    }
    return plan;
  }

  void checkVersion(const Span &version) {
    int64_t number = version.value().getAsInteger().value_or(0);
    if (number > kFileVersion)
      fail(version.text,
           llvm::formatv("this file has version {0}, and needs a newer Pleat; this one reads {1}",
                         number, kFileVersion));
    else if (number < 1)
      fail(version.text, "\"version\" must be the number " + Twine(kFileVersion));
  }

  void readBook(const Span &root, PlanBook &book) {
    constexpr StringLiteral kWhat = "a file of plans";
    // A newer version may have other fields.
    for (const NamedSpan &field : fieldsOf(root, kWhat))
      if (field.name == "version")
        checkVersion(*field.value);
    const Span *plans = recordOf(root, kWhat, {"version", "plans"}, 2)[1];
    if (!plans)
      return;
    std::map<std::pair<std::string, std::string>, unsigned> lines;
    for (const Span &item : itemsOf(*plans, "\"plans\"")) {
      auto fields = recordOf(item, "an entry", {"target", "formula", "plan", "about"}, 3);
      if (!fault.empty())
        return;
      book.entries.push_back({.target = stringOf(fields[0], "target"),
                              .formula = stringOf(fields[1], "formula"),
                              .about = stringOf(fields[3], "about"),
                              .plan = readPlan(*fields[2]),
                              .place = item.place});
      const PlanBook::Entry &entry = book.entries.back();
      auto [first, isNew] = lines.try_emplace({entry.target, entry.formula}, item.place.line);
      if (!isNew)
        fail(item.text,
             "the entry on line " + Twine(first->second) + " has the same target and formula");
    }
  }

  StringRef path, text;
  /// What `outline` has yet to read, and where that starts.
  StringRef rest;
  FilePlace here{1, 1};
  std::string fault;
};

} // namespace

llvm::Expected<PlanBook> readPlans(StringRef path) {
  auto refuse = [&](const Twine &cause) {
    return llvm::createStringError(path + ": error: " + cause + "\n");
  };
  // A pipe has no size to ask for, and may have no end.
  auto buffer = llvm::WritableMemoryBuffer::getNewUninitMemBuffer(kMostFileBytes + 1);
  std::unique_ptr<FILE, int (*)(FILE *)> file(std::fopen(path.str().c_str(), "rb"), std::fclose);
  size_t size = file ? std::fread(buffer->getBufferStart(), 1, kMostFileBytes + 1, file.get()) : 0;
  if (!file || std::ferror(file.get()))
    return refuse("cannot read the plans: " + llvm::errnoAsErrorCode().message());
  if (size > kMostFileBytes)
    return refuse("a file of plans has at most " + Twine(kMostFileBytes >> 20) + " MiB");
  StringRef text = buffer->getMemBufferRef().getBuffer().take_front(size);
  text.consume_front("\xEF\xBB\xBF");
  return PlanReader(path, text).read();
}

void printPlans(const PlanBook &book, raw_ostream &os) {
  os << "{\n  \"version\": " << kFileVersion << ",\n  \"plans\": [";
  llvm::ListSeparator comma(",");
  for (const PlanBook::Entry &entry : book.entries) {
    os << comma << "\n    {\n";
    if (!entry.about.empty())
      os << "      \"about\": " << printValue(llvm::json::fixUTF8(entry.about)) << ",\n";
    os << "      \"target\": " << printValue(entry.target)
       << ", \"formula\": " << printValue(entry.formula)
       << ",\n      \"plan\": " << printPlan(entry.plan, "      ") << "\n    }";
  }
  os << "\n  ]\n}\n";
}

void warnOfUnusedPlans(PlanBook &book, const Target &target, MLIRContext *context) {
  std::string ours = keyOfTarget(target);
  // A file may have a plan for each of several machines.
  llvm::StringSet<> served;
  for (const PlanBook::Entry &entry : book.entries)
    if (entry.wasUsed && entry.target == ours)
      served.insert(entry.formula);
  SmallVector<const PlanBook::Entry *> unused;
  for (PlanBook::Entry &entry : book.entries)
    if (!std::exchange(entry.wasUsed, true) && !served.contains(entry.formula))
      unused.push_back(&entry);
  for (auto [number, entry] : llvm::enumerate(unused)) {
    InFlightDiagnostic warning = emitWarning(
        FileLineColLoc::get(context, book.path, entry->place.line, entry->place.column));
    if (number == kMostUnusedWarnings && unused.size() > number + 1) {
      warning << "this plan and " << unused.size() - number - 1 << " more are ignored too";
      break;
    }
    warning << "this plan is ignored: ";
    if (entry->target != ours)
      warning << "it is for the target " << printValue(entry->target) << ", not "
              << printValue(ours);
    else
      warning << "no fusion group of the program has the formula " << printValue(entry->formula);
  }
}

} // namespace pleat
