#include "Kernels.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/raw_ostream.h"

#include <dlfcn.h>
#include <dlpack/dlpack.h>

using namespace llvm;

namespace pleat::measure {
namespace {

std::vector<Function> allFunctions() {
  constexpr Range kSmall{-10, 10};
  constexpr Range kPositive{0.001, 1000};
  constexpr Range kUnit{-0.999, 0.999};
  return {
      {"exp", "exp", {{-20, 20}}},
      {"exp2", "exp2", {{-20, 20}}},
      {"expm1", "expm1", {kSmall}},
      {"log", "log", {kPositive}},
      {"log2", "log2", {kPositive}},
      {"log10", "log10", {kPositive}},
      {"log1p", "log1p", {{-0.9, 100}}},
      {"powf", "pow", {{0.01, 100}, kSmall}},
      {"cbrt", "cbrt", {{-1000, 1000}}},
      {"rsqrt", "", {kPositive}},
      {"sin", "sin", {{-100, 100}}},
      {"cos", "cos", {{-100, 100}}},
      {"tan", "tan", {{-100, 100}}},
      {"asin", "asin", {kUnit}},
      {"acos", "acos", {kUnit}},
      {"atan", "atan", {kSmall}},
      {"atan2", "atan2", {kSmall, kSmall}},
      {"sinh", "sinh", {kSmall}},
      {"cosh", "cosh", {kSmall}},
      {"tanh", "tanh", {kSmall}},
      {"asinh", "asinh", {kSmall}},
      {"acosh", "acosh", {{1, 100}}},
      {"atanh", "atanh", {kUnit}},
      {"erf", "erf", {{-4, 4}}},
      {"erfc", "erfc", {{-4, 8}}},
      {"sqrt", "sqrt", {kPositive}, true},
      {"floor", "floor", {kSmall}, true},
      {"ceil", "ceil", {kSmall}, true},
      {"trunc", "trunc", {kSmall}, true},
      {"round", "round", {kSmall}, true},
      {"roundeven", "rint", {kSmall}, true},
      {"fma", "fma", {kSmall, kSmall, kSmall}, true},
  };
}

void writeLoop(raw_ostream &out, const Function &function, StringRef element, size_t count,
               size_t lanes) {
  std::string memref = formatv("memref<{0}x{1}>", count, element);
  std::string vector = formatv("vector<{0}x{1}>", lanes, element);
  std::string parameters;
  std::string loads;
  SmallVector<std::string> operands;
  for (size_t i = 0; i < function.ordinary.size(); ++i) {
    parameters += formatv("%in{0}: {1}, ", i, memref);
    loads += formatv("%x{0} = vector.load %in{0}[%i] : {1}, {2}\n", i, memref, vector);
    operands.push_back(formatv("%x{0}", i));
  }
  out << formatv(R"(
func.func @apply_{0}({1}%out: {2}) {{
  %start = arith.constant 0 : index
  %end = arith.constant {3} : index
  %step = arith.constant {4} : index
  scf.for %i = %start to %end step %step {{
    {5}
    %y = math.{0} {6} : {7}
    vector.store %y, %out[%i] : {2}, {7}
  }
  return
})",
                 function.op, parameters, memref, count, lanes, loads, join(operands, ", "),
                 vector);
}

struct TemporaryFile {
  explicit TemporaryFile(StringRef suffix, function_ref<void(raw_ostream &)> write = {}) {
    int descriptor = 0;
    if (std::error_code error =
            sys::fs::createTemporaryFile("pleat-math", suffix, descriptor, path))
      fail("cannot make a temporary file: " + error.message());
    remover.setFile(path);
    raw_fd_ostream out(descriptor, /*shouldClose=*/true);
    if (write)
      write(out);
  }

  SmallString<128> path;
  FileRemover remover;
};

void callPleat(SmallVector<StringRef> command, StringRef flags) {
  SmallString<128> pleat(sys::path::parent_path(sys::fs::getMainExecutable("", nullptr)));
  sys::path::append(pleat, "pleat");
  command.insert(command.begin(), pleat);
  SplitString(flags, command);
  if (sys::ExecuteAndWait(pleat, command) != 0)
    fail("this command failed: " + join(command, " "));
}

} // namespace

void fail(const Twine &message) {
  errs() << "error: " << message << "\n";
  std::exit(2); // NOLINT(concurrency-mt-unsafe): there is one thread.
}

std::vector<Function> selectFunctions(ArrayRef<std::string> names) {
  std::vector<Function> all = allFunctions();
  std::vector<Function> chosen;
  for (const std::string &name : names) {
    auto named = [&](const Function &function) { return function.op == name; };
    if (none_of(all, named))
      fail("no function is called '" + name + "'");
    if (none_of(chosen, named))
      chosen.push_back(*find_if(all, named));
  }
  return names.empty() ? all : chosen;
}

void *findSymbol(const char *library, const Twine &name) {
  void *handle = dlopen(library, RTLD_NOW);
  if (!handle)
    fail(dlerror()); // NOLINT(concurrency-mt-unsafe)
  return dlsym(handle, name.str().c_str());
}

template <typename T>
void Kernel<T>::operator()(const Block<T> *operands, Block<T> &result) const {
  auto count = static_cast<int64_t>(result.size());
  std::array<DLTensor, 4> arguments;
  for (size_t i = 0; i <= arity; ++i)
    arguments[i] = {.data = i < arity ? const_cast<T *>(operands[i].data()) : result.data(),
                    .device = {kDLCPU, 0},
                    .ndim = 1,
                    .dtype = {kDLFloat, 8 * sizeof(T), 1},
                    .shape = &count};
  if (reinterpret_cast<int (*)(const DLTensor *, const DLTensor *)>(entry)(arguments.data(),
                                                                           nullptr))
    fail("a kernel refused its arguments");
}

template <typename T>
std::vector<Kernel<T>> compileKernels(ArrayRef<Function> functions, StringRef flags,
                                      int vectorBits) {
  TemporaryFile source("mlir", [&](raw_ostream &out) {
    for (const Function &function : functions)
      writeLoop(out, function, kTypeName<T>, kBlockBytes / sizeof(T), vectorBits / 8 / sizeof(T));
  });
  TemporaryFile library("so");
  callPleat({"compile", source.path, "-o", library.path, "--threads", "1"}, flags);
  std::vector<Kernel<T>> kernels;
  for (const Function &function : functions)
    kernels.emplace_back(findSymbol(library.path.c_str(), "pleat_apply_" + function.op),
                         function.ordinary.size());
  return kernels;
}

template <typename T>
std::vector<T> runOnCases(const Function &function, StringRef flags,
                          ArrayRef<std::array<T, 3>> cases) {
  TemporaryFile source("mlir", [&](raw_ostream &out) {
    out << formatv("!all = tensor<{0}x3x{1}>\n!one = tensor<{0}x{1}>\n", cases.size(), kTypeName<T>)
        << "func.func @f(%all: !all) -> !one {\n";
    SmallVector<std::string> operands;
    for (size_t i = 0; i < function.ordinary.size(); ++i) {
      operands.push_back(formatv("%x{0}", i));
      out << formatv("%x{0} = tensor.extract_slice %all[0, {0}][{1}, 1][1, 1] : !all to !one\n", i,
                     cases.size());
    }
    out << "%y = math." << function.op << " " << join(operands, ", ")
        << " : !one\nreturn %y : !one }";
  });
  TemporaryFile input("npy", [&](raw_ostream &out) {
    std::string header = formatv("{{'descr': '<f{0}', 'fortran_order': False, 'shape': ({1}, 3)}\n",
                                 sizeof(T), cases.size());
    out << "\x93NUMPY\x01" << '\0' << static_cast<char>(header.size()) << '\0' << header;
    out.write(reinterpret_cast<const char *>(cases.data()), cases.size() * sizeof cases[0]);
  });
  TemporaryFile output("npy");
  callPleat({"run", source.path, "--input", input.path, "--output", output.path}, flags);
  ErrorOr<std::unique_ptr<MemoryBuffer>> written = MemoryBuffer::getFile(output.path);
  if (!written)
    fail("cannot read " + output.path + ": " + written.getError().message());
  std::vector<T> results(cases.size());
  StringRef data = (*written)->getBuffer().take_back(results.size() * sizeof(T));
  std::memcpy(results.data(), data.data(), data.size());
  return results;
}

template std::vector<float> runOnCases(const Function &, StringRef, ArrayRef<std::array<float, 3>>);
template std::vector<double> runOnCases(const Function &, StringRef,
                                        ArrayRef<std::array<double, 3>>);
template class Kernel<float>;
template class Kernel<double>;
template std::vector<Kernel<float>> compileKernels(ArrayRef<Function>, StringRef, int);
template std::vector<Kernel<double>> compileKernels(ArrayRef<Function>, StringRef, int);

} // namespace pleat::measure
