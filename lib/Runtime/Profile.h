// Times the fusion groups of a program as it runs, in this process or on a device.
//
//     Profiler profiler(request);
//     profiler.load();
//     auto program = profiler.compile(plans);
//     Profile profile = program->measure(0.1);

#ifndef PLEAT_RUNTIME_PROFILE_H
#define PLEAT_RUNTIME_PROFILE_H

#include "Plan/Report.h"
#include "Runtime/Session.h"

namespace pleat {

/// A function that was compiled with a clock around each group, with its own copy of the arguments.
class ProfiledKernel {
public:
  /// Calls it for about `seconds`, at least three times. The times are medians, or with
  /// `takesBest` the least, which other work on the machine disturbs less.
  llvm::Expected<Profile> measure(double seconds, bool takesBest = false);

  /// It has been called once, and holds what that call left until `measure` calls it again.
  std::unique_ptr<Callee> kernel;
  /// In the order in which they were emitted, which does not depend on the plans.
  std::vector<GroupReport> groups;
  /// The most that it was compiled for.
  int threads = 1;
};

/// Reads a program once, and compiles it as often as needed. It must outlive what it gives, whose
/// locations belong to its context.
class Profiler {
public:
  explicit Profiler(const Request &given);

  /// Reads the program and its arguments, which are random if the request names no inputs. Fails
  /// if the target is emulated.
  llvm::Error load();

  /// Compiles with `plans`, which may be null, in place of the request's. Then makes a first call.
  llvm::Expected<ProfiledKernel> compile(std::shared_ptr<PlanBook> plans);

  Request request;
  Session session;
  Signature entry;
  /// No call changes these. They may be replaced before `compile`.
  std::vector<Array> arguments;

private:
  mlir::OwningOpRef<mlir::ModuleOp> program;
};

} // namespace pleat

#endif // PLEAT_RUNTIME_PROFILE_H
