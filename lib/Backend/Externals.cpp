// Finds the library that defines each of a program's external functions.

#include "Backend/Backend.h"
#include "Backend/Toolchain.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Object/ELFObjectFile.h"
#include "llvm/Support/DynamicLibrary.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/TargetParser/Triple.h"

using namespace llvm;

namespace pleat {
namespace {

Expected<sys::DynamicLibrary> open(const std::string &path) {
  std::string error;
  sys::DynamicLibrary library = sys::DynamicLibrary::getPermanentLibrary(path.c_str(), &error);
  if (!library.isValid())
    return createStringError("cannot load a shared library: " + error);
  return library;
}

/// What a shared library defines, without the libraries that it needs.
Expected<StringSet<>> readSymbols(const Target &target, StringRef path) {
  Expected<object::OwningBinary<object::ObjectFile>> file =
      object::ObjectFile::createObjectFile(path);
  if (!file)
    return createFileError(path, file.takeError());
  const auto *library = dyn_cast<object::ELFObjectFileBase>(file->getBinary());
  if (!library || library->getArch() != Triple(target.triple).getArch())
    return createFileError(path, createStringError("it is not a library for " + target.triple));
  StringSet<> defined;
  for (const object::ELFSymbolRef &symbol : library->getDynamicSymbolIterators()) {
    std::optional<uint32_t> flags = expectedToOptional(symbol.getFlags());
    std::optional<StringRef> name = expectedToOptional(symbol.getName());
    if (flags && name && !(*flags & object::SymbolRef::SF_Undefined))
      defined.insert(*name);
  }
  return defined;
}

bool setsVectorLength(const External &external) {
  return external.name == "setArmVLBits" || external.name == "setArmSVLBits";
}

Error reportUnresolved(const External &external) {
  return createStringError(external.place + "unresolved external @" + external.name +
                           "; name its library with --shared-libs");
}

} // namespace

std::vector<Import> findImports(const Target &target, ArrayRef<External> externals,
                                ArrayRef<std::string> libraries) {
  std::vector<Import> imports;
  // All code must use the allocator of the process.
  std::vector<External> open = externals.vec();
  std::erase_if(open, [](const External &each) { return is_contained(kAllocators, each.name); });
  for (const std::string &path : libraries) {
    // `findLibraries` reports a bad file.
    SmallString<128> absolute;
    std::optional<StringSet<>> defined = expectedToOptional(readSymbols(target, path));
    if (!defined || sys::fs::real_path(path, absolute))
      continue;
    auto isDefined = [&](const External &each) { return defined->contains(each.name); };
    for (const External &external : make_filter_range(open, isDefined))
      imports.push_back({external.name, absolute.str().str()});
    std::erase_if(open, isDefined);
  }
  return imports;
}

Expected<std::vector<std::string>> findLibraries(const Target &target, ArrayRef<External> externals,
                                                 ArrayRef<std::string> given) {
  std::vector<External> missing = externals.vec();
  // Drops the externals that a library defines, and tells whether there were any.
  auto resolveWith = [&](const std::string &path) -> Expected<bool> {
    Expected<sys::DynamicLibrary> library = open(path);
    if (!library)
      return library.takeError();
    return std::erase_if(missing, [&](const External &external) {
             return library->getAddressOfSymbol(external.name.c_str()) != nullptr;
           }) > 0;
  };
  std::vector<std::string> libraries;
  for (const std::string &path : given) {
    SmallString<128> absolute;
    if (std::error_code error = sys::fs::real_path(path, absolute))
      return createFileError(path, error);
    libraries.emplace_back(absolute);
    if (isForeign(target)) {
      Expected<StringSet<>> defined = readSymbols(target, absolute);
      if (!defined)
        return defined.takeError();
      std::erase_if(missing, [&](const External &each) { return defined->contains(each.name); });
    } else if (Error error = resolveWith(libraries.back()).takeError()) {
      return error;
    }
  }
  // This machine's libraries stand in for the target's, which have the same functions.
  if (Error error = resolveWith("libm.so.6").takeError())
    return error;
  if (!Triple(target.triple).isAArch64() || !target.scalableBits)
    if (auto setter = find_if(missing, setsVectorLength); setter != missing.end())
      return reportUnresolved(*setter);
  for (const std::string &path : toolchain().runnerUtilities) {
    if (missing.empty() || !sys::fs::exists(path))
      continue;
    Expected<bool> used = resolveWith(path);
    if (!used)
      return used.takeError();
    if (*used)
      libraries.emplace_back(path);
  }
  if (!missing.empty())
    return reportUnresolved(missing.front());
  return libraries;
}

} // namespace pleat
