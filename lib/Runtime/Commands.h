// What the commands of `pleat` do; see docs/reference/command-line.md.

#ifndef PLEAT_RUNTIME_COMMANDS_H
#define PLEAT_RUNTIME_COMMANDS_H

#include "Driver/Compiler.h"

namespace pleat {

namespace vulkan {
struct PhysicalDevice;
} // namespace vulkan

/// What `compile` adds to the name of a SPIR-V module, for the files beside it.
constexpr const char *kDescriptionSuffix = ".json";
constexpr const char *kDataSuffix = ".bin";

struct Request {
  std::string file;
  /// The path of the program that was made of `file`, if that is a model.
  std::string imported;
  CompilerOptions compiler;
  bool timing = false;
  /// Whether `check` also interprets the program after each stage.
  bool checksStages = false;
  /// Whether `bench` and `explain` print data, and whether their lists are whole.
  bool printsJson = false, printsAll = false;
  std::string entry;
  std::vector<std::string> inputs;
  /// Of random arguments, each as `NAME=N`.
  std::vector<std::string> sizes;
  /// The results of `run`, or the one file of `compile` or `explain`.
  std::vector<std::string> outputs;
  Format format = Format::Jit;
  std::string header;
  /// The length of the emulated machine's scalable registers, if one was asked for.
  std::optional<int> vectorBits;
  std::string signatures;
  /// Starts the name of each function that `compile` exports.
  std::string prefix;
  /// The safetensors that hold the program's parameters, and whether random ones will do instead.
  std::string weights;
  bool drawsWeights = false;
  /// The GPU that `useDevice` found.
  std::shared_ptr<const vulkan::PhysicalDevice> device;
};

/// These run under `supervise`.
/// Makes the target the Vulkan device that `choice` names, lowered to `limits`.
llvm::Error useDevice(Request &request, llvm::StringRef choice, llvm::ArrayRef<std::string> limits);
llvm::Error devicesCommand(llvm::StringRef choice);
llvm::Error runCommand(const Request &request);
llvm::Error benchCommand(const Request &request);
llvm::Error checkCommand(const Request &request);
llvm::Error compileCommand(const Request &request);
llvm::Error explainCommand(const Request &request);
llvm::Error opsCommand(const compute::OpTable &table);
llvm::Error targetCommand(const Request &request);

} // namespace pleat

#endif // PLEAT_RUNTIME_COMMANDS_H
