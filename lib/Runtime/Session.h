#ifndef PLEAT_RUNTIME_SESSION_H
#define PLEAT_RUNTIME_SESSION_H

#include "Runtime/Callee.h"
#include "Runtime/Commands.h"
#include "Runtime/WeightSource.h"

namespace pleat {

/// One command's compiler, and the ways of running what it makes.
class Session {
public:
  explicit Session(const Request &request);

  /// Reads the program, and the list of its weights.
  llvm::Error load();
  llvm::Expected<Signature> loadEntry();

  llvm::Expected<Artifact> compile();
  /// Fails first if nothing here can run the code.
  llvm::Expected<Artifact> compileToRun();

  /// In this process or on the device.
  llvm::Expected<std::unique_ptr<Callee>>
  loadKernel(const Signature &entry, const Artifact &artifact, std::vector<Array> arguments) const;

  /// Calls the entry once, here, under an emulator or on the device, and gives its results.
  /// `arguments` are then as the call left them.
  llvm::Expected<std::vector<Array>> call(const Signature &entry, const Artifact &artifact,
                                          std::vector<Array> &arguments) const;

  const Request &request;
  Compiler compiler;
  WeightSource weights;
};

} // namespace pleat

#endif // PLEAT_RUNTIME_SESSION_H
