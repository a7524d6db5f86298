#include "Backend/Support/WeightsFile.h"

#include "Runtime/Vulkan/Host.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace llvm;

namespace pleat::vulkan {
namespace {

using namespace pleat::support;

int64_t inLines(int64_t bytes) { return static_cast<int64_t>(alignTo(bytes, kLineBytes)); }

struct Heading {
  Heading(const Description &description, bool isPrepared) {
    for (const Description::Weight &weight : description.weights)
      if (isPrepared ? weight.isKept : !weight.preparation)
        bytes += inLines(weight.bytes);
    formatHeader(text.data(), description.fingerprint, isPrepared, bytes);
  }

  std::string text = std::string(kHeaderBytes, ' ');
  int64_t bytes = 0;
};

} // namespace

Error loadWeightsFile(Host &host, StringRef path) {
  auto refuse = [&](const Twine &fault) {
    return createStringError(make_error_code(kBadWeights), "'" + path + "' " + fault);
  };
  auto file = MemoryBuffer::getFile(path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!file)
    return refuse("cannot be read: " + file.getError().message());
  StringRef rest = (*file)->getBuffer();
  bool isPrepared = rest.starts_with(Heading(host.description, true).text);
  Heading heading(host.description, isPrepared);
  if (!rest.consume_front(heading.text))
    return refuse("is damaged, or was made for another module");
  if (std::ssize(rest) != heading.bytes + kChecksumBytes)
    return refuse("is damaged: it has the wrong size");
  Checksum checksum{};
  addToChecksum(&checksum, rest.begin(), heading.bytes);
  if (finishChecksum(&checksum) != llvm::support::endian::read64le(rest.begin() + heading.bytes))
    return refuse("is damaged: its checksum is wrong");
  return host.loadWeights(
      [&](const Description::Weight &weight, MutableArrayRef<char> room) {
        std::copy_n(rest.begin(), weight.bytes, room.data());
        rest = rest.drop_front(inLines(weight.bytes));
        return Error::success();
      },
      isPrepared);
}

Error saveWeightsFile(Host &host, int descriptor) {
  raw_fd_ostream os(descriptor, /*shouldClose=*/false, /*unbuffered=*/true);
  scope_exit forgive([&] { os.clear_error(); });
  os << Heading(host.description, /*isPrepared=*/true).text;
  Checksum checksum{};
  for (const Description::Weight &weight : host.description.weights) {
    if (!weight.isKept)
      continue;
    auto room = WritableMemoryBuffer::getNewMemBuffer(inLines(weight.bytes));
    if (!room)
      return createStringError(std::errc::not_enough_memory, "cannot allocate the weights");
    if (Error error = host.readWeight(weight, room->getBuffer().take_front(weight.bytes)))
      return error;
    addToChecksum(&checksum, room->getBufferStart(), inLines(weight.bytes));
    os.write(room->getBufferStart(), room->getBufferSize());
  }
  uint64_t sum = finishChecksum(&checksum);
  os.write(reinterpret_cast<const char *>(&sum), sizeof sum);
  return os.has_error() ? createStringError(make_error_code(kBadWeights),
                                            "cannot write the weights: " + os.error().message())
                        : Error::success();
}

} // namespace pleat::vulkan
