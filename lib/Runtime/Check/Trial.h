// One call, made both by the interpreter and by compiled code. See docs/reference/checking.md.

#ifndef PLEAT_RUNTIME_CHECK_TRIAL_H
#define PLEAT_RUNTIME_CHECK_TRIAL_H

#include "Reference/Interpreter.h"
#include "Runtime/Session.h"

namespace pleat::check {

/// What compiled code did.
struct Run {
  /// The results, and then the memref arguments.
  std::vector<Array> outputs;
  std::string printed;
  /// Its message, if it failed.
  std::string failure;
};

reference::Data dataOf(const Array &array);

/// Tries any version of a program on one set of arguments.
class Trial {
public:
  Trial(Session &session, const Signature &entry, std::vector<Array> arguments);

  mlir::Operation *findEntry(mlir::ModuleOp program) const;
  std::vector<reference::Data> inputs() const;

  reference::Outcome interpret(mlir::ModuleOp program, int64_t maxSteps = 0) const;
  /// Leaves `program` as it is. Fails only if it cannot be compiled.
  llvm::Expected<Run> run(mlir::ModuleOp program);

  Session &session;
  const Signature &entry;
  reference::Options options;

private:
  std::vector<Array> arguments;
};

/// The first way in which the outputs or the printed text differ, as the end of a sentence about
/// the entry, or about the op that printed.
std::optional<reference::Finding> findDifference(const Signature &entry,
                                                 const reference::Outcome &expected,
                                                 llvm::ArrayRef<reference::Data> outputs,
                                                 llvm::StringRef printed);

struct Blame {
  mlir::Location place;
  mlir::OperationName op;
  std::string message;
  /// Whether the fault went away when some earlier values were looked at.
  bool isShy = false;
};

/// Finds the first op of `program` whose value differs, by compiling it with its values exposed.
std::optional<Blame> findFirstWrongOp(Trial &trial, mlir::ModuleOp program);

/// Interprets `program` after each stage, and prints a line for each. Gives the first whose output
/// differs from `expected`, or nothing.
llvm::Expected<std::string> findFirstWrongStage(Trial &trial, mlir::ModuleOp program,
                                                const reference::Outcome &expected,
                                                llvm::raw_ostream &os);

} // namespace pleat::check

#endif // PLEAT_RUNTIME_CHECK_TRIAL_H
