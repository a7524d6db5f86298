#include "Runtime/Safetensors.h"

#include "Support/Places.h"

#include "llvm/Support/Endian.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/Path.h"

#include <fcntl.h>
#include <set>
#include <sys/stat.h>
#include <unistd.h>

using namespace llvm;

namespace pleat {
namespace {

/// The format's own limit.
constexpr uint64_t kMostHeaderBytes = 100'000'000;
/// The parser recurses, and no header has more than three levels.
constexpr int kMostHeaderDepth = 32;

struct StoredType {
  StringLiteral stored, name;
  int64_t bytes;
};
constexpr StoredType kStoredTypes[] = {
    {"BOOL", "bool", 1},
    {"I8", "int8", 1},
    {"U8", "uint8", 1},
    {"I16", "int16", 2},
    {"U16", "uint16", 2},
    {"I32", "int32", 4},
    {"U32", "uint32", 4},
    {"I64", "int64", 8},
    {"U64", "uint64", 8},
    {"F16", "float16", 2},
    {"BF16", "bfloat16", 2},
    {"F32", "float32", 4},
    {"F64", "float64", 8},
    {"C64", "complex64", 8},
    {"C128", "complex128", 16},
    {"F8_E4M3", "float8_e4m3fn", 1},
    {"F8_E4M3FNUZ", "float8_e4m3fnuz", 1},
    {"F8_E5M2", "float8_e5m2", 1},
    {"F8_E5M2FNUZ", "float8_e5m2fnuz", 1},
    {"F8_E8M0", "float8_e8m0fnu", 1},
};

Error refuseFile(StringRef path, const Twine &fault) {
  return createStringError("'" + asPlainText(path) + "' " + fault);
}

Expected<std::shared_ptr<OpenFile>> openRegularFile(StringRef path, int64_t &size) {
  // Opening a pipe would otherwise wait for its writer.
  int descriptor = open(path.str().c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0)
    return createFileError(asPlainText(path), errnoAsErrorCode());
  auto file = std::make_shared<OpenFile>(path.str(), descriptor);
  struct stat status{};
  if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode))
    return refuseFile(path, "is not a regular file");
  size = status.st_size;
  return file;
}

bool nestsTooDeeply(StringRef text) {
  int depth = 0;
  bool isInString = false;
  for (size_t at = 0; at < text.size() && depth <= kMostHeaderDepth; ++at) {
    if (isInString && text[at] == '\\')
      ++at;
    else if (text[at] == '"')
      isInString = !isInString;
    else if (!isInString)
      depth += StringRef("[{").contains(text[at]) - StringRef("]}").contains(text[at]);
  }
  return depth > kMostHeaderDepth;
}

Expected<json::Object> readObject(const OpenFile &file, uint64_t bytes, int64_t position) {
  if (bytes > kMostHeaderBytes)
    return refuseFile(file.path, "is damaged: its header is too long");
  std::string text(bytes, ' ');
  if (Error error = file.read(text.data(), std::ssize(text), position))
    return error;
  std::optional<json::Value> value =
      nestsTooDeeply(text) ? std::nullopt : expectedToOptional(json::parse(text));
  if (!value || !value->getAsObject())
    return refuseFile(file.path, "is damaged: its header is no JSON object");
  return std::move(*value->getAsObject());
}

bool readCounts(const json::Array *list, std::vector<int64_t> &counts) {
  if (!list)
    return false;
  for (const json::Value &each : *list)
    counts.push_back(each.getAsInteger().value_or(-1));
  return all_of(counts, [](int64_t count) { return count >= 0; });
}

/// The file's data starts at `start`. Gives what is wrong with `entry`, or null.
const char *describeStored(const json::Object *entry, int64_t start, int64_t size,
                           StoredTensor &tensor) {
  std::vector<int64_t> ends;
  if (!entry || !entry->getString("dtype") || !readCounts(entry->getArray("shape"), tensor.shape) ||
      !readCounts(entry->getArray("data_offsets"), ends) || ends.size() != 2 || ends[0] > ends[1])
    return "lacks a proper type, shape or place";
  if (ends[1] > size - start)
    return "lies past the end of the file";
  tensor.position = start + ends[0];
  tensor.bytes = ends[1] - ends[0];
  StringRef stored = *entry->getString("dtype");
  const auto *known = find_if(kStoredTypes, [&](auto &each) { return each.stored == stored; });
  if (known == std::end(kStoredTypes)) {
    tensor.type = "'" + asPlainText(stored) + "'";
    return nullptr;
  }
  tensor.type = known->name;
  uint64_t bytes = known->bytes;
  for (int64_t count : tensor.shape)
    bytes = SaturatingMultiply<uint64_t>(bytes, count);
  return std::cmp_equal(bytes, tensor.bytes) ? nullptr : "has other bytes than its shape needs";
}

Error addShard(StringRef path, StringMap<StoredTensor> &tensors) {
  int64_t size = 0;
  Expected<std::shared_ptr<OpenFile>> file = openRegularFile(path, size);
  if (!file)
    return file.takeError();
  char length[sizeof(uint64_t)];
  if (Error error = (*file)->read(length, sizeof length, 0))
    return error;
  uint64_t bytes = support::endian::read64le(length);
  if (bytes > size - sizeof length)
    return refuseFile(path, "is no safetensors file, or is cut short");
  Expected<json::Object> header = readObject(**file, bytes, sizeof length);
  if (!header)
    return header.takeError();
  if (const json::Object *about = header->getObject("__metadata__");
      about && about->getString("format") == "pleat-weights")
    return refuseFile(path, "has the weights of one library, and not a program's parameters");
  header->erase("__metadata__");
  for (const auto &[name, entry] : *header) {
    StoredTensor tensor{.file = *file};
    if (const char *fault =
            describeStored(entry.getAsObject(), sizeof length + bytes, size, tensor))
      return refuseFile(path, "is damaged: '" + asPlainText(name) + "' " + fault);
    if (!tensors.try_emplace(name, std::move(tensor)).second)
      return refuseFile(path, "has '" + asPlainText(name) + "', and so has another shard");
  }
  return Error::success();
}

Expected<std::set<std::string>> listIndexed(StringRef path) {
  int64_t size = 0;
  Expected<std::shared_ptr<OpenFile>> file = openRegularFile(path, size);
  Expected<json::Object> index = file ? readObject(**file, size, 0) : file.takeError();
  if (!index)
    return index.takeError();
  const json::Object *places = index->getObject("weight_map");
  if (!places)
    return refuseFile(path, "has no 'weight_map'");
  std::set<std::string> shards;
  for (const auto &place : *places) {
    StringRef name = place.second.getAsString().value_or("/");
    if (name.contains('/') || name.contains('\0'))
      return refuseFile(path, "names a shard that is not in its folder");
    SmallString<128> shard = sys::path::parent_path(path);
    sys::path::append(shard, name);
    shards.emplace(shard);
  }
  return shards;
}

Expected<std::set<std::string>> listShards(StringRef path) {
  if (!sys::fs::is_directory(path))
    return path.ends_with(".json") ? listIndexed(path) : std::set<std::string>{path.str()};
  std::set<std::string> shards, indices;
  std::error_code error;
  for (sys::fs::directory_iterator file(path, error), end; !error && file != end;
       file.increment(error)) {
    if (StringRef(file->path()).ends_with(".safetensors"))
      shards.insert(file->path());
    if (StringRef(file->path()).ends_with(".safetensors.index.json"))
      indices.insert(file->path());
  }
  if (error)
    return createFileError(path, error);
  if (indices.size() == 1)
    return listIndexed(*indices.begin());
  if (shards.empty())
    return refuseFile(path, "has no .safetensors file");
  return shards;
}

} // namespace

OpenFile::~OpenFile() { close(descriptor); }

Error OpenFile::read(char *data, int64_t bytes, int64_t position) const {
  for (int64_t done = 0, count = 0; done < bytes; done += count)
    if ((count = pread(descriptor, data + done, bytes - done, position + done)) <= 0)
      return count == 0 ? refuseFile(path, "is cut short")
                        : createFileError(asPlainText(path), errnoAsErrorCode());
  return Error::success();
}

Expected<StringMap<StoredTensor>> listSafetensors(StringRef path) {
  Expected<std::set<std::string>> shards = listShards(path);
  if (!shards)
    return shards.takeError();
  StringMap<StoredTensor> tensors;
  for (const std::string &shard : *shards)
    if (Error error = addShard(shard, tensors))
      return error;
  return tensors;
}

} // namespace pleat
