#include "Runtime/WeightSource.h"

#include "Backend/Backend.h"
#include "Backend/Support/WeightsFile.h"
#include "Runtime/Emulator.h"
#include "Support/Places.h"

#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/IR/AsmState.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/xxhash.h"

#include <dlfcn.h>
#include <random>
#include <sys/mman.h>

using namespace llvm;

namespace pleat {
namespace {

constexpr size_t kMostListedFaults = 20;
/// Random elements repeat after so many, a prime, as drawing each would take seconds.
constexpr int64_t kDrawnElements = 8191;

bool fitsParameter(const StoredTensor &tensor, const Operand &operand) {
  std::string bits = std::to_string(8 * operand.element.bytes);
  bool isInteger = tensor.type == "int" + bits || tensor.type == "uint" + bits;
  // The format has no name for some small floats.
  return tensor.shape == operand.shape &&
         (tensor.type == operand.element.name() || (operand.signless && isInteger) ||
          (operand.element.isSmallFloat() && tensor.type == "uint8"));
}

/// A matrix keeps the scale of what it multiplies. A vector is positive, as a variance must be.
void drawParameter(const Parameter &parameter, char *data) {
  const Operand &operand = parameter.operand;
  ElementType element = operand.element;
  std::mt19937_64 random(xxh3_64bits(parameter.name));
  bool isSigned = operand.shape.size() > 1 && APFloat::semanticsHasSignedRepr(element.semantics());
  double reach = 1 / std::sqrt(std::max<double>(
                         isSigned ? product_of(drop_begin(operand.shape), int64_t{1}) : 1, 1));
  std::uniform_real_distribution<double> numbers(isSigned ? -reach : 0.5, reach);
  int64_t width = element.partBytes(), drawn = std::min(parameter.bytes, kDrawnElements * width);
  for (int64_t at = 0; at < drawn; at += width) {
    APFloat number(numbers(random));
    bool inexact = false;
    number.convert(element.semantics(), APFloat::rmNearestTiesToEven, &inexact);
    StoreIntToMemory(element.isInteger() ? APInt(8 * width, random() % 2)
                                         : number.bitcastToAPInt().zext(8 * width),
                     reinterpret_cast<uint8_t *>(data + at), width);
  }
  for (int64_t at = drawn; at < parameter.bytes; at += drawn)
    std::copy_n(data, std::min(drawn, parameter.bytes - at), data + at);
}

/// Null if this process cannot load it.
void *openLibrary(StringRef code) {
  // A temporary folder may be mounted `noexec`.
  int descriptor = memfd_create("pleat-program", MFD_CLOEXEC);
  if (descriptor < 0)
    return nullptr;
  raw_fd_ostream file(descriptor, /*shouldClose=*/true, /*unbuffered=*/true);
  file << code;
  bool isWhole = !file.has_error();
  file.clear_error();
  return isWhole ? dlopen(("/proc/self/fd/" + std::to_string(descriptor)).c_str(), RTLD_LAZY)
                 : nullptr;
}

} // namespace

/// The context of the callback of one call into compiled code.
struct WeightSource::Transfer {
  static int fetch(void *data, int64_t, const char *, void *context) {
    auto &self = *static_cast<Transfer *>(context);
    if (Error error =
            self.source.read(self.parameters.list[self.next++], static_cast<char *>(data)))
      self.fault = toString(std::move(error));
    return !self.fault.empty();
  }

  Error finish(int status, const char *(*explain)()) const {
    return status == 0 ? Error::success()
                       : createStringError(Twine(fault.empty() ? explain() : fault.c_str()));
  }

  const WeightSource &source;
  const Parameters &parameters;
  size_t next = 0;
  std::string fault;
};

Error WeightSource::open(StringRef file) {
  draws = false;
  path = file;
  return listSafetensors(file).moveInto(tensors);
}

Error WeightSource::check(ArrayRef<Parameter> parameters) const {
  if (draws || parameters.empty())
    return Error::success();
  if (path.empty())
    return createStringError("the program has parameters, such as '" +
                             asPlainText(parameters.front().name) +
                             "'; name a file of them with --weights");
  std::vector<std::string> faults;
  for (const Parameter &parameter : parameters) {
    std::string subject = "'" + asPlainText(parameter.name) + "' (" + parameter.operand.type + ")";
    auto found = tensors.find(parameter.name);
    if (found == tensors.end())
      faults.push_back(subject + " is missing");
    else if (const StoredTensor &given = found->second; !fitsParameter(given, parameter.operand))
      faults.push_back(formatv("{0} was given {1} of shape [{2}]", subject, given.type,
                               make_range(given.shape.begin(), given.shape.end())));
  }
  if (faults.empty())
    return Error::success();
  sort(faults);
  if (size_t count = faults.size(); count > kMostListedFaults) {
    faults.resize(kMostListedFaults);
    faults.push_back(formatv("and {0} more", count - kMostListedFaults));
  }
  return createStringError("the weights in '" + path + "' do not suit the program:\n  " +
                           join(faults, "\n  "));
}

Error WeightSource::read(const Parameter &parameter, char *data) const {
  if (draws) {
    drawParameter(parameter, data);
    return Error::success();
  }
  const StoredTensor &tensor = tensors.at(parameter.name);
  return tensor.file->read(data, parameter.bytes, tensor.position);
}

Error WeightSource::feed(const Parameters &parameters, PrepareWeights *prepare,
                         const char *(*explain)()) const {
  if (Error error = check(parameters.list))
    return error;
  Transfer transfer{*this, parameters};
  return transfer.finish(prepare(Transfer::fetch, &transfer), explain);
}

Error WeightSource::writeUnprepared(const Parameters &parameters, int descriptor) const {
  using namespace pleat::support;
  if (Error error = check(parameters.list))
    return error;
  raw_fd_ostream os(descriptor, /*shouldClose=*/false, /*unbuffered=*/true);
  scope_exit forgive([&] { os.clear_error(); });
  int64_t total = 0;
  for (const Parameter &parameter : parameters.list)
    total += static_cast<int64_t>(alignTo(parameter.bytes, kLineBytes));
  char header[kHeaderBytes];
  formatHeader(header, parameters.fingerprint, /*isPrepared=*/false, total);
  os.write(header, sizeof header);
  Checksum checksum{};
  for (const Parameter &parameter : parameters.list) {
    std::unique_ptr<WritableMemoryBuffer> data =
        WritableMemoryBuffer::getNewMemBuffer(alignTo(parameter.bytes, kLineBytes));
    if (!data)
      return createStringError("cannot allocate the parameter '" + asPlainText(parameter.name) +
                               "'");
    if (Error error = read(parameter, data->getBufferStart()))
      return error;
    addToChecksum(&checksum, data->getBufferStart(), data->getBufferSize());
    os.write(data->getBufferStart(), data->getBufferSize());
  }
  uint64_t sum = finishChecksum(&checksum);
  os.write(reinterpret_cast<const char *>(&sum), sizeof sum);
  return errorCodeToError(os.error());
}

Error WeightSource::writeFile(const Artifact &artifact, Format format, const Target &target,
                              int descriptor) const {
  const Parameters &parameters = *artifact.parameters;
  if (Error error = check(parameters.list))
    return error;
  void *library = nullptr;
  if (format == Format::SharedLibrary && !needsEmulator(target, std::nullopt))
    library = openLibrary(artifact.bytes);
  if (format == Format::Object && !needsEmulator(target, std::nullopt))
    if (auto linked = expectedToOptional(
            linkSharedLibrary(target, artifact.bytes, {}, artifact.hasExternals)))
      library = openLibrary(*linked);
  if (!library)
    return writeUnprepared(parameters, descriptor);
  scope_exit unload([&] { dlclose(library); });
  auto find = [&](StringRef suffix) {
    return dlsym(library, artifact.functions.front().symbol(suffix).c_str());
  };
  Transfer transfer{*this, parameters};
  int status =
      reinterpret_cast<SaveWeights *>(find("_save"))(descriptor, Transfer::fetch, &transfer);
  if (status == static_cast<int>(Status::UnsupportedCpu))
    return writeUnprepared(parameters, descriptor);
  return transfer.finish(status, reinterpret_cast<const char *(*)()>(find("_error")));
}

Expected<WeightSource::Replaced> WeightSource::embed(mlir::ModuleOp program) {
  StringSet<> used;
  program.walk([&](mlir::Operation *op) {
    if (auto name = op->getAttrOfType<mlir::SymbolRefAttr>("global"))
      used.insert(name.getLeafReference());
  });
  Replaced replaced;
  SmallVector<mlir::ShapedType> types;
  std::vector<Parameter> parameters;
  for (auto global : program.getOps<mlir::ml_program::GlobalOp>()) {
    auto outside = dyn_cast_if_present<mlir::ml_program::ExternAttr>(global.getValueAttr());
    if (!outside || !used.contains(global.getSymName()))
      continue;
    mlir::Type type = isa<mlir::NoneType>(outside.getType()) ? global.getType() : outside.getType();
    // The `load` stage reports a type that no parameter can have.
    if (auto parameter = expectedToOptional(Parameter::describe(global.getSymName(), type))) {
      parameters.push_back(std::move(*parameter));
      types.push_back(cast<mlir::ShapedType>(type));
      replaced.emplace_back(global, outside);
    }
  }
  if (Error error = check(parameters))
    return error;
  for (auto [parameter, type, old] : zip_equal(parameters, types, replaced)) {
    mlir::Attribute &value = embedded[parameter.name];
    if (!value) {
      auto blob = mlir::HeapAsmResourceBlob::allocate(parameter.bytes, support::kLineBytes);
      if (Error error = read(parameter, blob.getMutableData().data()))
        return error;
      value = mlir::DenseResourceElementsAttr::get(type, "parameter", std::move(blob));
    }
    cast<mlir::ml_program::GlobalOp>(old.first).setValueAttr(value);
  }
  return replaced;
}

void WeightSource::restore(const Replaced &replaced) {
  for (auto [global, value] : replaced)
    cast<mlir::ml_program::GlobalOp>(global).setValueAttr(value);
}

} // namespace pleat
