// `pleat check`.

#include "Runtime/Arguments.h"
#include "Runtime/Check/Trial.h"
#include "Runtime/OutputFiles.h"
#include "Tosa/Lower.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/Format.h"

#include <cmath>

using namespace mlir;

namespace pleat::check {
namespace {

/// Leaves a remainder after whole vectors, and is small enough for any rank.
constexpr int64_t kRandomSize = 19;

std::string subjectOf(Operation *op) {
  if (auto function = dyn_cast<func::FuncOp>(op))
    return ("@" + function.getName() + " ").str();
  return ("'" + op->getName().getStringRef() + "' ").str();
}

/// How closely the numbers of a call are pinned down.
struct Tally {
  explicit Tally(const reference::Outcome &outcome) {
    for (const reference::Output &output : outcome.outputs) {
      if (output.bounds.empty())
        exact += llvm::product_of(output.shape, int64_t{1});
      for (double bound : output.bounds)
        add(bound);
    }
    for (const reference::Transcript::Number &number : outcome.printed.numbers)
      if (number.op)
        add(number.bound);
  }

  void add(double bound) {
    ++(bound < std::numeric_limits<double>::min() ? exact : std::isinf(bound) ? open : bounded);
    widest = std::isinf(bound) ? widest : std::max(widest, bound);
  }

  void print(raw_ostream &os) const {
    os << exact << (exact == 1 ? " number" : " numbers") << " exactly";
    if (bounded > 0)
      os << ", " << bounded << " within their bounds of at most " << llvm::format("%.2g", widest);
    if (open > 0)
      os << ", and " << open << " cannot be judged";
  }

  int64_t exact = 0, bounded = 0, open = 0;
  double widest = 0;
};

class Checker {
public:
  Checker(Session &session, const Signature &entry)
      : session(session), request(session.request), entry(entry),
        source(session.compiler.program().clone()) {}

  llvm::Error checkAll() {
    auto draw = [&](bool areWhole) {
      return completeArguments(request, entry, *source, {kRandomSize, areWhole});
    };
    if (request.inputs.size() >= entry.arguments.size())
      return check(readArguments(entry, request.inputs), "", /*isOptional=*/false);
    if (llvm::Error error = check(draw(/*areWhole=*/false), " on random inputs",
                                  /*isOptional=*/false))
      return error;
    // Sums of small whole numbers are exact in any order, so these pin down far more.
    return isAllExact
               ? llvm::Error::success()
               : check(draw(/*areWhole=*/true), " on random whole numbers", /*isOptional=*/true);
  }

private:
  llvm::Error say(std::function<void(raw_ostream &)> write) {
    return writeAll({{"-", std::move(write)}});
  }

  llvm::Error reportFault(const reference::Fault &fault, const reference::Outcome &outcome,
                          StringRef inputs) {
    using Kind = reference::Fault::Kind;
    const reference::Finding &first = fault.findings.front();
    InFlightDiagnostic error = emitError(first.op->getLoc());
    error << (fault.kind >= Kind::Unsupported ? "cannot check: "
              : fault.kind == Kind::Assertion ? ""
                                              : "undefined behaviour" + inputs.str() + ": ")
          << subjectOf(first.op) << first.message;
    for (const reference::Finding &cause : ArrayRef(fault.findings).drop_front())
      error.attachNote(cause.op->getLoc()) << subjectOf(cause.op) << cause.message;
    if (!inputs.empty() && fault.kind < Kind::Unsupported && fault.kind != Kind::Unknown)
      error.attachNote(Location(UnknownLoc::get(source->getContext())))
          << "if random inputs do not suit the program, give --input files";
    return finish(error, outcome);
  }

  llvm::Error finish(InFlightDiagnostic &error, const reference::Outcome &outcome) {
    if (outcome.fragile)
      error.attachNote(outcome.fragile->getLoc())
          << "rounding may be the cause: " << subjectOf(outcome.fragile)
          << "depends on a value that it can change";
    error.report();
    return session.compiler.takeDiagnostics();
  }

  /// With `isOptional`, arguments on which the program has no meaning are passed over.
  llvm::Error check(llvm::Expected<std::vector<Array>> arguments, StringRef inputs,
                    bool isOptional) {
    if (!arguments)
      return arguments.takeError();
    Trial trial(session, entry, std::move(*arguments));
    reference::Outcome expected = trial.interpret(*source);
    const auto &fault = expected.fault ? expected.fault : expected.undefinedOutput;
    if (isOptional && (fault || expected.fragile))
      return llvm::Error::success();
    if (fault)
      return reportFault(*fault, expected, inputs);

    std::string stage;
    if (request.checksStages) {
      std::string lines;
      llvm::raw_string_ostream os(lines);
      llvm::Error error = findFirstWrongStage(trial, *source, expected, os).moveInto(stage);
      if (llvm::Error both =
              joinErrors(std::move(error), say([&](raw_ostream &out) { out << lines; })))
        return both;
    }
    llvm::Expected<Run> run = trial.run(*source);
    if (!run)
      return run.takeError();
    std::optional<reference::Finding> difference;
    if (!run->failure.empty())
      difference = {nullptr, "fails, but should not: " + run->failure};
    else
      difference =
          findDifference(entry, expected, llvm::map_to_vector(run->outputs, dataOf), run->printed);
    if (difference || !stage.empty())
      return reportDifference(trial, expected, difference, stage, inputs);

    Tally tally(expected);
    isAllExact = tally.bounded == 0 && tally.open == 0;
    return say([&](raw_ostream &os) {
      os << "@" << entry.name << " agrees with the interpreter" << inputs << ": ";
      tally.print(os);
      os << "\n";
    });
  }

  llvm::Error reportDifference(Trial &trial, const reference::Outcome &expected,
                               const std::optional<reference::Finding> &difference, StringRef stage,
                               StringRef inputs) {
    std::optional<Blame> blame = difference ? findFirstWrongOp(trial, *source) : std::nullopt;
    Operation *seenAt = difference && difference->op ? difference->op : trial.findEntry(*source);
    std::string seen =
        subjectOf(seenAt) + (difference ? difference->message : "is right, but only by chance");
    InFlightDiagnostic error = emitError(blame ? blame->place : seenAt->getLoc());
    error << "compiled code differs from the interpreter" << inputs << ": ";
    if (blame) {
      error << "'" << blame->op.getStringRef() << "' " << blame->message;
      error.attachNote(seenAt->getLoc()) << "so " << seen;
    } else {
      error << seen;
    }
    Location nowhere = UnknownLoc::get(source->getContext());
    if (blame && blame->isShy)
      error.attachNote(nowhere) << "the fault goes away if some other values are kept, so it may "
                                   "lie in how ops are fused or share memory";
    if (!stage.empty())
      error.attachNote(nowhere) << "the stage at fault is '" << stage << "'";
    else if (request.checksStages)
      error.attachNote(nowhere) << "the fault lies after the last stage that agrees, or in an "
                                   "external function";
    return finish(error, expected);
  }

  Session &session;
  const Request &request;
  const Signature &entry;
  OwningOpRef<ModuleOp> source;
  bool isAllExact = true;
};

} // namespace
} // namespace pleat::check

llvm::Error pleat::checkCommand(const Request &request) {
  Session session(request);
  llvm::Expected<Signature> entry = session.loadEntry();
  if (!entry)
    return entry.takeError();
  // The interpreter knows only what this makes of `tosa`.
  if (failed(lowerTosa(session.compiler.program())))
    return session.compiler.takeDiagnostics();
  // Each is read once, here.
  llvm::Expected<WeightSource::Replaced> replaced =
      session.weights.embed(session.compiler.program());
  if (!replaced)
    return replaced.takeError();
  WeightSource::restore(*replaced);
  return check::Checker(session, *entry).checkAll();
}
