// Finds the stage at fault, by interpreting what each leaves.

#include "Runtime/Check/Trial.h"

#include "Runtime/Supervisor.h"
#include "Support/Steps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace pleat::check {
namespace {

struct Verdict {
  std::string text;
  bool isWrong = false;
};

/// Once it is bufferized, the entry takes a memref for each argument and each result.
Verdict judgeStage(const Trial &trial, func::FuncOp function, const reference::Outcome &expected) {
  std::vector<reference::Data> inputs = trial.inputs();
  size_t arguments = inputs.size(), results = trial.entry.results.size();
  bool isInMemory = function.getNumResults() == 0 &&
                    llvm::all_of(function.getArgumentTypes(), llvm::IsaPred<MemRefType>);
  if (isInMemory && Signature::ofEntry(function).sizing != Sizing::Early)
    return {"is not interpreted: it hands its own memory to the caller"};
  for (size_t number = 0; isInMemory && number < results; ++number)
    inputs.push_back({.shape = expected.outputs[number].shape, .isBlank = true});
  // Only the values count here, as those of one run that the source's bounds must hold.
  reference::Options options = trial.options;
  options.strictFP = true;
  options.allowsStrayViews = true;
  reference::Outcome outcome = reference::interpret(function, inputs, options);
  if (outcome.fault) {
    auto [op, message] = outcome.fault->findings.front();
    std::string what = describePlace(op->getLoc()) + "'" + spell(op->getName()) + "' " + message;
    bool isRefused = outcome.fault->kind >= reference::Fault::Kind::Unsupported;
    return {(isRefused ? "is not interpreted: " : "goes wrong: ") + what, !isRefused};
  }

  SmallVector<const reference::Output *> outputs;
  for (size_t number = 0; number < (isInMemory ? results : outcome.outputs.size()); ++number)
    outputs.push_back(&outcome.outputs[isInMemory ? arguments + number : number]);
  for (auto [number, operand] : llvm::enumerate(trial.entry.arguments))
    if (isInMemory && operand.isWritten())
      outputs.push_back(&outcome.outputs[number]);
  SmallVector<reference::Data> data;
  for (auto [output, wanted] : llvm::zip_equal(outputs, expected.outputs)) {
    if (output->undefined > wanted.undefined + wanted.unbounded)
      return {outcome.undefinedOutput->findings.front().message, true};
    data.push_back(output->data());
  }
  if (auto difference = findDifference(trial.entry, expected, data, outcome.printed.text))
    return {difference->message, true};
  return {"agrees"};
}

} // namespace

llvm::Expected<std::string> findFirstWrongStage(Trial &trial, ModuleOp program,
                                                const reference::Outcome &expected,
                                                raw_ostream &os) {
  std::string first;
  trial.session.compiler.restart(program.clone());
  // The interpreter knows no steps, so here parameters go through the stages as constants.
  if (llvm::Error error = trial.session.weights.embed(trial.session.compiler.program()).takeError())
    return error;
  auto judge = [&](StringRef stage, ModuleOp output) {
    auto functions = output.getOps<func::FuncOp>();
    auto entry = llvm::find_if(functions, [](Operation *op) { return op->hasAttr(kEntryTag); });
    // The last stages leave no `func.func`.
    if (!first.empty() || entry == functions.end())
      return;
    onCrashSay(trial.entry.place + "the interpreter crashed after the stage " + stage, "");
    Verdict verdict = judgeStage(trial, *entry, expected);
    os << "after " << stage << ", the program " << verdict.text << "\n";
    if (verdict.isWrong)
      first = stage;
  };
  if (llvm::Error error = trial.session.compiler.runStages(judge))
    return error;
  return first;
}

} // namespace pleat::check
