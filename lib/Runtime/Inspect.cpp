// `pleat bench` and `pleat explain`.

#include "Explain/Findings.h"
#include "Runtime/Bench.h"
#include "Runtime/OutputFiles.h"
#include "Runtime/Profile.h"
#include "Runtime/Roof.h"
#include "Runtime/Supervisor.h"
#include "Runtime/Work.h"
#include "Upstream/Rewrite.h"

#include "mlir/Pass/PassManager.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace pleat {
namespace {

constexpr double kBenchSeconds = 0.5;
/// Where the clocks take more of a call than this, what is left after subtracting them is noise.
constexpr double kMostClockShare = 0.25;

/// Makes `profile` add up to the time of `plain`. The groups that were timed well keep their times.
void fitTo(const Profile &plain, Profile &profile) {
  double clear = 0;
  for (const GroupProfile &group : profile.groups)
    clear += group.isRough ? 0 : group.seconds;
  double kept = std::min(clear, plain.seconds), blurred = profile.seconds - clear;
  for (GroupProfile &group : profile.groups)
    if (group.seconds > 0)
      group.seconds *= !group.isRough ? kept / clear
                       : blurred > 0  ? (plain.seconds - kept) / blurred
                                      : 0;
  profile.seconds = plain.seconds;
  profile.bestSeconds = plain.bestSeconds;
  profile.calls = plain.calls;
}

/// One compilation, and all that is heard of it.
class Inspection {
public:
  /// With `mustShow`, the source will be shown beside the findings.
  Inspection(const Request &request, bool hearsMovements, bool mustShow)
      : profiler(listenTo(request, hearsMovements, mustShow)) {
    profiler.request.compiler.codegen.profile = request.compiler.codegen.profile;
    session.compiler.codegen().profile = request.compiler.codegen.profile;
  }

  /// Times the whole call, and gives the line that tells of it.
  Expected<std::string> bench();
  /// Leaves that line in `heading`.
  Expected<explain::Findings> profile();
  Expected<explain::Findings> estimate();

  Profiler profiler;
  Session &session = profiler.session;
  std::optional<explain::Source> source;
  std::string heading;

private:
  Request listenTo(Request request, bool hearsMovements, bool mustShow);
  void startRecording();
  Work countWrittenWork(const Signature &entry, ArrayRef<Array> arguments);

  /// The program before its transform script, if that is applied.
  mlir::OwningOpRef<mlir::ModuleOp> written;
  std::optional<explain::Recorder> recorder;
};

Request Inspection::listenTo(Request request, bool hearsMovements, bool mustShow) {
  CodegenOptions &codegen = request.compiler.codegen;
  request.compiler.onParsed = [this, mustShow](mlir::ModuleOp program) {
    source.emplace(program, session.compiler.source(), mustShow);
    if (session.request.compiler.applyTransforms)
      written = program.clone();
  };
  codegen.onGroup = [this](const GroupReport &report) {
    if (recorder)
      recorder->add(report);
  };
  if (hearsMovements)
    codegen.onMovement = [this, other = codegen.onMovement](const MovementReport &report) {
      recorder->add(report);
      if (other)
        other(report);
    };
  return request;
}

void Inspection::startRecording() {
  // What the entry does not reach is not compiled.
  mlir::PassManager pm(session.compiler.program().getContext());
  pm.addPass(upstream::createEraseUnusedSymbolsPass());
  if (session.request.compiler.codegen.profile || !session.request.entry.empty())
    (void)pm.run(session.compiler.program());
  recorder.emplace(session.compiler.program(), *source);
}

/// A script may pad the work, or cut it into parts that are hard to count.
Work Inspection::countWrittenWork(const Signature &entry, ArrayRef<Array> arguments) {
  auto own = session.compiler.program().lookupSymbol<mlir::FunctionOpInterface>(entry.name);
  auto first = written ? written->lookupSymbol<mlir::FunctionOpInterface>(entry.name) : nullptr;
  bool isKept = first && first.getFunctionType() == own.getFunctionType();
  return countWork(isKept ? *written : session.compiler.program(), entry, arguments);
}

std::string describeCalls(const Signature &entry, const Callee &callee, Work work,
                          const Profile &times) {
  double bytes = 0;
  for (const Array &array : concat<const Array>(callee.arguments, callee.results))
    bytes += static_cast<double>(array.bytes().size());
  std::string line = formatv("@{0}: {1} (median of {2} calls; best {3})", entry.name,
                             explain::formatTime(times.seconds), times.calls,
                             explain::formatTime(times.bestSeconds));
  if (times.seconds > 0 && work.floatOps + work.integerOps > 0)
    line += formatv(work.floatOps >= work.integerOps ? ", {0:F2} GFLOP/s" : ", {0:F2} GOP/s",
                    std::max(work.floatOps, work.integerOps) / times.seconds / 1e9);
  if (times.seconds > 0)
    line += formatv(", {0:F2} GB/s", bytes / times.seconds / 1e9);
  return line + "\n";
}

Expected<std::string> Inspection::bench() {
  if (Error error = checkHasClock(session.request))
    return error;
  Expected<Signature> entry = session.loadEntry();
  if (!entry)
    return entry.takeError();
  Expected<std::vector<Array>> arguments =
      argumentsToTime(session.request, *entry, session.compiler.program());
  if (!arguments)
    return arguments.takeError();
  Work work = countWrittenWork(*entry, *arguments);
  Expected<Artifact> artifact = session.compileToRun();
  if (!artifact)
    return artifact.takeError();
  auto kernel = session.loadKernel(*entry, *artifact, std::move(*arguments));
  if (!kernel)
    return kernel.takeError();
  Callee &callee = **kernel;
  if (Error error = callee.rememberStates(*entry))
    return error;
  // The first call pays for page faults and for starting the threads.
  if (Error error = callee.call())
    return error;
  Profile times;
  std::vector<double> samples;
  if (Error error = sampleCalls([&](int64_t calls) { return callee.time(calls); }, kBenchSeconds,
                                [&](int64_t calls, double seconds) {
                                  times.calls += calls;
                                  samples.push_back(seconds / static_cast<double>(calls));
                                }))
    return error;
  times.seconds = medianOf(samples);
  times.bestSeconds = *min_element(samples);
  return describeCalls(*entry, callee, work, times);
}

Expected<explain::Findings> Inspection::profile() {
  const CodegenOptions &options = profiler.request.compiler.codegen;
  if (Error error = profiler.load())
    return error;
  Work work = countWrittenWork(profiler.entry, profiler.arguments);
  startRecording();
  // What the program prints in its many calls would bury the report.
  Expected<OutputDiversion> silence = OutputDiversion::to("/dev/null");
  if (!silence)
    return silence.takeError();
  Expected<ProfiledKernel> compiled = profiler.compile(options.plans);
  if (!compiled)
    return compiled.takeError();
  Expected<Profile> measured = compiled->measure(kBenchSeconds);
  if (!measured)
    return measured.takeError();
  if (measured->clockSeconds > kMostClockShare * measured->seconds) {
    session.compiler.codegen().profile = false;
    session.compiler.codegen().onMovement = nullptr;
    profiler.request.compiler.codegen.onGroup = nullptr;
    Expected<ProfiledKernel> unprobed = profiler.compile(options.plans);
    Expected<Profile> plain =
        unprobed ? unprobed->measure(kBenchSeconds / 2) : unprobed.takeError();
    if (!plain)
      return plain.takeError();
    fitTo(*plain, *measured);
  }
  heading = describeCalls(profiler.entry, *compiled->kernel, work, *measured);
  onCrashSay("the measurement of this machine's roof crashed", "");
  if (Error error = measureRoofs(*measured, options.target, *compiled->kernel))
    return error;
  return recorder->finish(options, std::move(*measured));
}

Expected<explain::Findings> Inspection::estimate() {
  if (Error error =
          session.request.entry.empty() ? session.load() : session.loadEntry().takeError())
    return error;
  startRecording();
  profiler.request.format = Format::Mlir;
  if (Error error = session.compile().takeError())
    return error;
  return recorder->finish(session.request.compiler.codegen, std::nullopt);
}

} // namespace

Error benchCommand(const Request &request) {
  Inspection inspection(request, /*hearsMovements=*/false, /*mustShow=*/false);
  if (!request.compiler.codegen.profile) {
    Expected<std::string> line = inspection.bench();
    return line ? printAfterProgram([&](raw_ostream &os) { os << *line; }) : line.takeError();
  }
  Expected<explain::Findings> findings = inspection.profile();
  if (!findings)
    return findings.takeError();
  return printAfterProgram([&](raw_ostream &os) {
    if (request.printsJson)
      return printJson(os, *findings);
    printRanking(os << inspection.heading << "\n", *findings, request.printsAll);
  });
}

Error explainCommand(const Request &request) {
  bool isPage = !request.outputs.empty();
  Inspection inspection(request, /*hearsMovements=*/true, isPage);
  Expected<explain::Findings> findings =
      request.compiler.codegen.profile ? inspection.profile() : inspection.estimate();
  if (!findings)
    return findings.takeError();
  auto print = [&](raw_ostream &os) {
    if (isPage)
      printPage(os, *findings, *inspection.source, inspection.heading);
    else if (request.printsJson)
      printJson(os, *findings);
    else
      printText(os << inspection.heading << (findings->profile ? "\n" : ""), *findings,
                request.printsAll);
  };
  return writeAll({{isPage ? request.outputs[0] : "-", print}});
}

} // namespace pleat
