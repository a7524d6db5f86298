#include "Tune/Command.h"

#include "Explain/Findings.h"
#include "Plan/PlanFile.h"
#include "Runtime/OutputFiles.h"
#include "Support/Sorting.h"
#include "Tune/Tuner.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"

using namespace llvm;

namespace pleat::tune {
namespace {

/// Such as `mlp.mlir:7: %c = linalg.matmul (i < 64, j < 32; k < 16)`: the main op and the loops of
/// each stage.
std::string describeGroup(const GroupReport &group, const explain::Source &source) {
  std::string text, previous;
  for (const StageReport &stage : group.stages) {
    explain::Mention main;
    for (mlir::Location op : stage.ops)
      if (explain::Mention mention = source.mention(op);
          main.label.empty() || mention.weight > main.weight)
        main = mention;
    if (text.empty() && !main.layer.empty())
      text = main.layer + ": ";
    else if (text.empty() && main.line > 0)
      text = formatv("{0}:{1}: ", sys::path::filename(source.name), main.line);
    else if (!text.empty())
      text += main.label == previous ? "" : ", ";
    text += (main.label == previous ? "" : main.label) + " (" + stage.loops + ")";
    previous = main.label;
  }
  return text;
}

/// The file that `tune` writes, with what it held before.
class Output {
public:
  explicit Output(const Request &request)
      : path(request.outputs.front()), target(keyOfTarget(request.compiler.codegen.target)) {}

  Error open() {
    uint64_t size = 0;
    if (isStream(path) || !sys::fs::is_regular_file(path) || sys::fs::file_size(path, size) ||
        size == 0)
      return Error::success();
    if (Error error = readPlans(path).moveInto(old))
      return make_error<DiagnosedError>(toString(std::move(error)) + path +
                                        ": note: tune replaces only a file of plans\n");
    return Error::success();
  }

  /// What the file has, for a search to go on from. It may well serve other programs too.
  std::shared_ptr<PlanBook> asStart() const {
    auto start = std::make_shared<PlanBook>(old);
    for (PlanBook::Entry &entry : start->entries)
      entry.wasUsed = true;
    return old.entries.empty() ? nullptr : start;
  }

  /// A stream gets only the last plans, from `close`.
  Error keep(ArrayRef<Finding> findings, const explain::Source &source) {
    StringMap<const PlanBook::Entry *> previous;
    for (const PlanBook::Entry &entry : old.entries)
      if (entry.target == target)
        previous[entry.formula] = &entry;
    StringSet<> replaced;
    book.entries.clear();
    for (auto [group, seconds, untunedSeconds, matters] : findings) {
      const PlanBook::Entry *entry = previous.lookup(group->key);
      if (!matters && !entry)
        continue;
      std::string about = describeGroup(*group, source);
      if (seconds > 0)
        about += ": " + explain::formatTime(seconds);
      else if (entry && entry->plan == group->plan)
        about = entry->about;
      if (untunedSeconds > 0 && untunedSeconds != seconds)
        about += ", untuned " + explain::formatTime(untunedSeconds);
      book.entries.push_back({target, group->key, about, group->plan});
      replaced.insert(group->key);
    }
    copy_if(old.entries, std::back_inserter(book.entries), [&](const PlanBook::Entry &entry) {
      return entry.target != target || !replaced.contains(entry.formula);
    });
    return isStream(path) ? Error::success() : write();
  }

  Error close() { return isStream(path) ? write() : Error::success(); }

private:
  Error write() {
    return writeAll({{path, [&](raw_ostream &os) { printPlans(book, os); }}});
  }

  std::string path, target;
  PlanBook old, book;
};

/// Runs nothing, and so serves any target and every function.
Error keepUntimedPlans(Request request, Output &output) {
  std::vector<GroupReport> groups;
  request.compiler.codegen.onGroup = [&](const GroupReport &group) { groups.push_back(group); };
  Session session(request);
  if (Error error = request.entry.empty() ? session.load() : session.loadEntry().takeError())
    return error;
  explain::Source source(session.compiler.program(), session.compiler.source(), false);
  if (Error error = session.compiler.runStages({}, /*last=*/"schedule"))
    return error;
  std::vector<Finding> findings = listFindings(groups);
  sortBy(findings, [](const Finding &finding) { return -finding.report->cycles; });
  Error error = output.keep(findings, source);
  return error ? std::move(error) : output.close();
}

Error keepFastestPlans(const Request &request, double budgetSeconds, raw_ostream &trials,
                       Output &output) {
  Profiler profiler(request);
  if (Error error = profiler.load())
    return error;
  mlir::OwningOpRef<mlir::ModuleOp> program = profiler.session.compiler.program().clone();
  explain::Source source(*program, profiler.session.compiler.source(), false);
  // What the program prints is of no use here, and might go where the plans do.
  std::optional<OutputDiversion> silence;
  if (Expected<OutputDiversion> diversion = OutputDiversion::to("/dev/null"))
    silence.emplace(std::move(*diversion));
  else
    return diversion.takeError();
  bool hasPlans = false;
  Error error = search(profiler, *program,
                       {budgetSeconds, request.compiler.codegen.plans,
                        [&](const GroupReport &group) { return describeGroup(group, source); },
                        [&](ArrayRef<Finding> findings) {
                          hasPlans = true;
                          return output.keep(findings, source);
                        },
                        trials});
  silence.reset();
  return hasPlans ? joinErrors(std::move(error), output.close()) : std::move(error);
}

} // namespace
} // namespace pleat::tune

Error pleat::tuneCommand(const Request &request, double budgetSeconds, StringRef trials) {
  tune::Output output(request);
  if (Error error = output.open())
    return error;
  Request started = request;
  if (!request.compiler.codegen.plans)
    started.compiler.codegen.plans = output.asStart();
  if (budgetSeconds == 0)
    return tune::keepUntimedPlans(started, output);
  if (trials.empty())
    return tune::keepFastestPlans(started, budgetSeconds, nulls(), output);
  std::error_code failure;
  raw_fd_ostream log(trials, failure, sys::fs::OF_Append);
  if (failure)
    return createFileError(trials, failure);
  Error error = tune::keepFastestPlans(started, budgetSeconds, log, output);
  if ((failure = log.error()))
    error = joinErrors(std::move(error), createFileError(trials, failure));
  log.clear_error();
  return error;
}
