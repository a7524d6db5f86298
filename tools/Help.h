// The examples under `--help`, and the line of `--version`.

#ifndef PLEAT_TOOLS_HELP_H
#define PLEAT_TOOLS_HELP_H

#include "Driver/Version.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/CommandLine.h"

namespace pleat {

/// The same for every tool, and in place of LLVM's own.
inline void printVersion(llvm::raw_ostream &os) {
  os << "pleat " PLEAT_VERSION " (MLIR " LLVM_VERSION_STRING ")\n";
}

/// For a command of `pleat`, another tool, or else `pleat` as a whole.
inline llvm::StringRef examplesOf(llvm::StringRef command) {
  return llvm::StringSwitch<llvm::StringRef>(command)
      .Case("run", R"(
EXAMPLES:
  pleat run dot.mlir --input a.npy --input b.npy
      Prints the result.
  pleat run dot.mlir --input a.npy --input b.npy --output sum.npy
      Saves it, and makes an access that is out of range an error.
)")
      .Case("bench", R"(
EXAMPLES:
  pleat bench dot.mlir
      Times the function on random data.
  pleat bench dot.mlir --input a.npy --input b.npy --threads 1
      Times it on your data, on one thread.
  pleat bench dot.mlir --profile
      Ranks its fusion groups by time, each with its share of this machine's roof.
)")
      .Case("check", R"(
EXAMPLES:
  pleat check dot.mlir
      Compares compiled code with the interpreter, on random data.
  pleat check dot.mlir --input a.npy --input b.npy --strict-fp --stages
      Asks for the same bits on your data, and names the stage at fault.
)")
      .Case("compile", R"(
EXAMPLES:
  pleat compile dot.mlir -o libdot.so --header dot.h
      Makes a library for this machine, and its C header.
  pleat compile dot.mlir -o dot.s --cpu x86-64-v4
      Writes assembly for any CPU with AVX-512.
  pleat compile dot.mlir -o dot.spv --target vulkan
      Makes a module for a GPU, and dot.spv.json, which tells a host how to run it.
)")
      .Case("explain", R"(
EXAMPLES:
  pleat explain dot.mlir
      Prints the costliest fusion groups and their plans, shuffles, layouts and scalar code.
  pleat explain dot.mlir -o report.html --target aarch64-neon
      Draws them beside the source, for another target.
  pleat explain dot.mlir -o report.html --profile
      Also runs the function, and ranks the groups by time.
)")
      .Case("tune", R"(
EXAMPLES:
  pleat tune dot.mlir -o plans.json --budget 2
      Times other plans for two seconds, and saves the fastest for --plans.
  pleat tune dot.mlir -o plans.json --budget 0 --target aarch64-neon
      Runs nothing, and writes the cost model's plans for you to edit.
)")
      .Case("ops", R"(
EXAMPLES:
  pleat ops --ops ops.yaml
      Lists the built-in ops, and then yours.
)")
      .Case("target", R"(
EXAMPLES:
  pleat target
      Shows what Pleat knows of this machine.
  pleat target --cpu x86-64-v4
      Also tells whether this machine runs code for that CPU.
)")
      .Case("devices", R"(
EXAMPLES:
  pleat devices
      Lists the Vulkan devices, the default first.
  pleat devices --device 0
      Shows the features and limits of one, as --device-limits spells them.
)")
      .Case("pleat-opt", R"(
EXAMPLES:
  pleat-opt dot.mlir --pleat-load --pleat-normalize --pleat-group
      Shows the program after three stages.
  pleat-opt ops.mlir --ops ops.yaml --pleat-lower-compute
      Rewrites the ops of your table to linalg.
)")
      .Case("pleat-lsp-server", R"(
EXAMPLES:
  pleat-lsp-server --ops ops.yaml
      Serves an editor on standard input and output, and knows the ops of your table.
)")
      .Default(R"(
EXAMPLES:
  pleat run dot.mlir --input a.npy --input b.npy
  pleat bench dot.mlir
  pleat check dot.mlir
  pleat compile dot.mlir -o libdot.so --header dot.h
  pleat explain dot.mlir -o report.html
)");
}

} // namespace pleat

#endif // PLEAT_TOOLS_HELP_H
