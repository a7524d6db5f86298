// Records which entries of the list apply, so that a fuzzer can tell which it has covered.

#include "Upstream/List.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Process.h"

#include <mutex>

using namespace mlir;

namespace pleat::upstream {
namespace {

const std::optional<std::string> &logPath() {
  static const std::optional<std::string> path = llvm::sys::Process::GetEnv("PLEAT_REWRITE_LOG");
  return path;
}

} // namespace

bool isLogging() { return logPath().has_value(); }

void log(StringRef name) {
  if (!isLogging())
    return;
  static std::mutex lock;
  static llvm::StringSet<> logged;
  std::scoped_lock guard(lock);
  if (!logged.insert(name).second)
    return;
  std::error_code error;
  llvm::raw_fd_ostream file(*logPath(), error, llvm::sys::fs::OF_Append);
  if (error)
    llvm::errs() << "warning: cannot write " << *logPath() << ": " << error.message() << "\n";
  else
    file << name << "\n";
}

void addLogged(RewritePatternSet &patterns, StringRef name, function_ref<void()> add) {
  size_t before = patterns.getNativePatterns().size();
  add();
  for (auto &pattern : llvm::drop_begin(patterns.getNativePatterns(), before))
    pattern->addDebugLabels(name);
}

void log(const Pattern &pattern) {
  if (!pattern.getDebugLabels().empty())
    log(pattern.getDebugLabels().back());
}

std::vector<std::string> listRewrites() {
  std::vector<std::string> names;
  for (const Rule &rule : rules())
    names.push_back(rule.name);
  for (const auto &group : expansions())
    names.push_back(group.name.str());
  for (const auto &group : conversions())
    names.push_back(group.name.str());
  for (StringRef name : transforms())
    names.push_back(name.str());
  return names;
}

} // namespace pleat::upstream
