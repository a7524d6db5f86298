// LLVM's YAML parser makes one pass and leaves aliases to its caller. This keeps a document as a
// tree, so that keys may come in any order and each node knows its place.

#ifndef PLEAT_DIALECT_COMPUTE_YAML_H
#define PLEAT_DIALECT_COMPUTE_YAML_H

#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/SourceMgr.h"

#include <deque>

namespace llvm::yaml {
class Node;
} // namespace llvm::yaml

namespace pleat::compute {

struct YamlNode {
  enum class Kind : uint8_t { Null, Scalar, List, Map };

  Kind kind = Kind::Null;
  llvm::SMLoc place;
  /// Of a scalar.
  std::string text;
  /// Whether the file has `text` at `place`, byte for byte.
  bool isVerbatim = false;
  /// The items of a list, or the values of a map.
  std::vector<const YamlNode *> items;
  /// Of a map: distinct scalars.
  std::vector<const YamlNode *> keys;

  /// The value of `key` in a map; null if it is absent or has no value.
  const YamlNode *find(llvm::StringRef key) const;
};

class YamlFile {
public:
  /// `buffer` must outlive this.
  explicit YamlFile(llvm::MemoryBufferRef buffer);

  /// The root of the file's one document.
  llvm::Expected<const YamlNode *> parse();

  llvm::Error makeError(llvm::SMLoc place, const llvm::Twine &cause) const;

private:
  const YamlNode *convert(llvm::yaml::Node *source, llvm::SMLoc near, int depth);
  void fail(llvm::SMLoc place, const llvm::Twine &message);

  llvm::MemoryBufferRef buffer;
  llvm::SourceMgr sources;
  std::deque<YamlNode> nodes;
  llvm::StringMap<const YamlNode *> anchors;
  std::optional<std::pair<llvm::SMLoc, std::string>> firstFault;
};

} // namespace pleat::compute

#endif // PLEAT_DIALECT_COMPUTE_YAML_H
