#include "Dialect/Compute/Yaml.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/YAMLParser.h"

using namespace llvm;

namespace pleat::compute {
namespace {

constexpr int kMaxDepth = 16;

/// A longer line is not quoted in a message.
constexpr size_t kLongestQuote = 400;

/// The first byte that is zero or is not UTF-8, or null.
const char *findBadByte(StringRef text) {
  StringRef checked = text.take_until([](char c) { return c == 0; });
  const UTF8 *at = checked.bytes_begin();
  isLegalUTF8String(&at, checked.bytes_end());
  return at == text.bytes_end() ? nullptr : text.begin() + (at - text.bytes_begin());
}

/// What the quoted line would not show.
StringRef describeInvisibleFault(StringRef line) {
  if (line.take_while([](char c) { return c == ' ' || c == '\t'; }).contains('\t'))
    return " (this line is indented with a tab, and YAML needs spaces)";
  if (line.contains("\u00A0"))
    return " (this line has a non-breaking space)";
  return "";
}

} // namespace

const YamlNode *YamlNode::find(StringRef key) const {
  for (auto [name, value] : zip(keys, items))
    if (name->text == key && value->kind != Kind::Null)
      return value;
  return nullptr;
}

YamlFile::YamlFile(MemoryBufferRef buffer) : buffer(buffer) {
  sources.AddNewSourceBuffer(MemoryBuffer::getMemBuffer(buffer, false), SMLoc());
  sources.setDiagHandler(
      [](const SMDiagnostic &diagnostic, void *self) {
        static_cast<YamlFile *>(self)->fail(diagnostic.getLoc(),
                                            "this is not valid YAML: " + diagnostic.getMessage());
      },
      this);
}

void YamlFile::fail(SMLoc place, const Twine &message) {
  if (!firstFault)
    firstFault = {place, message.str()};
}

Error YamlFile::makeError(SMLoc place, const Twine &cause) const {
  std::string line = sources.GetMessage(place, SourceMgr::DK_Error, "").getLineContents().str();
  std::string message = (cause + describeInvisibleFault(line)).str();
  SMDiagnostic diagnostic = sources.GetMessage(place, SourceMgr::DK_Error, message);
  if (line.size() > kLongestQuote || findBadByte(line))
    return createStringError(diagnostic.getFilename() + ":" + Twine(diagnostic.getLineNo()) + ":" +
                             Twine(diagnostic.getColumnNo() + 1) + ": error: " + message + "\n");
  std::string text;
  raw_string_ostream os(text);
  diagnostic.print(nullptr, os, /*ShowColors=*/false);
  return createStringError(text);
}

const YamlNode *YamlFile::convert(yaml::Node *source, SMLoc near, int depth) {
  YamlNode &node = nodes.emplace_back(YamlNode{.place = near});
  if (!source || firstFault || isa<yaml::NullNode>(source))
    return &node;
  if (source->getSourceRange().isValid())
    node.place = source->getSourceRange().Start;
  if (depth > kMaxDepth) {
    fail(node.place, "the YAML is nested more than " + Twine(kMaxDepth) + " levels deep");
  } else if (auto *alias = dyn_cast<yaml::AliasNode>(source)) {
    if (const YamlNode *target = anchors.lookup(alias->getName()))
      return target;
    fail(near, "there is no anchor '" + alias->getName() + "'");
  } else if (auto *scalar = dyn_cast<yaml::ScalarNode>(source)) {
    SmallString<128> storage;
    StringRef raw = scalar->getRawValue();
    if (!is_contained({"~", "null"}, raw))
      node.kind = YamlNode::Kind::Scalar;
    node.text = scalar->getValue(storage);
    size_t start = raw.find(node.text);
    node.isVerbatim = start != StringRef::npos;
    node.place = SMLoc::getFromPointer(raw.data() + (node.isVerbatim ? start : 0));
  } else if (auto *block = dyn_cast<yaml::BlockScalarNode>(source)) {
    node.kind = YamlNode::Kind::Scalar;
    node.text = block->getValue();
  } else if (auto *list = dyn_cast<yaml::SequenceNode>(source)) {
    node.kind = YamlNode::Kind::List;
    for (yaml::Node &item : *list) {
      node.items.push_back(convert(&item, node.place, depth + 1));
      // Stepping past an item that was not read would recurse into it without a limit.
      if (firstFault)
        break;
    }
  } else if (auto *map = dyn_cast<yaml::MappingNode>(source)) {
    node.kind = YamlNode::Kind::Map;
    StringSet<> seen;
    for (yaml::KeyValueNode &pair : *map) {
      const YamlNode *key = convert(pair.getKey(), node.place, depth + 1);
      if (key->kind != YamlNode::Kind::Scalar)
        fail(key->place, "expected a name as the key");
      else if (!seen.insert(key->text).second)
        fail(key->place, "the key '" + key->text + "' appears twice");
      if (firstFault)
        break;
      node.keys.push_back(key);
      node.items.push_back(convert(pair.getValue(), key->place, depth + 1));
      if (firstFault)
        break;
    }
  }
  if (!source->getAnchor().empty())
    anchors[source->getAnchor()] = &node;
  return &node;
}

Expected<const YamlNode *> YamlFile::parse() {
  if (const char *bad = findBadByte(buffer.getBuffer()))
    return makeError(SMLoc::getFromPointer(bad), "the file is not UTF-8 text; save it as UTF-8");
  SMLoc start = SMLoc::getFromPointer(buffer.getBufferStart());
  const YamlNode *root = convert(nullptr, start, 0);
  yaml::Stream stream(buffer, sources, /*ShowColors=*/false);
  for (yaml::Document &document : stream) {
    const YamlNode *next = convert(document.getRoot(), start, 0);
    if (next->kind != YamlNode::Kind::Null && root->kind != YamlNode::Kind::Null)
      fail(next->place, "a table is one YAML document, but a second one starts here");
    if (firstFault)
      break;
    if (next->kind != YamlNode::Kind::Null)
      root = next;
  }
  if (firstFault)
    return makeError(firstFault->first, firstFault->second);
  return root;
}

} // namespace pleat::compute
