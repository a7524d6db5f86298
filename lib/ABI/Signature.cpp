#include "ABI/Signature.h"

#include "Support/Places.h"
#include "Support/States.h"
#include "Support/Steps.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/Support/DynamicLibrary.h"
#include "llvm/Support/Regex.h"
#include "llvm/TargetParser/Triple.h"

using namespace mlir;

namespace pleat {
namespace {

std::optional<Operand> describeOperand(Type type, bool isArgument) {
  Type scalar = getElementTypeOrSelf(type);
  std::optional<ElementType> element = ElementType::of(scalar);
  if (!element)
    return std::nullopt;
  Operand operand{.element = *element,
                  .valueBits = scalar.isIntOrFloat()
                                   ? static_cast<int>(scalar.getIntOrFloatBitWidth())
                                   : 8 * element->bytes,
                  .signless = scalar.isSignlessIntOrIndex(),
                  .type = spell(type)};
  auto shaped = dyn_cast<ShapedType>(type);
  if (!shaped)
    return operand;
  if (!shaped.hasRank())
    return std::nullopt;
  operand.shape = shaped.getShape().vec();
  if (auto vector = dyn_cast<VectorType>(type)) {
    operand.kind = Operand::Kind::Vector;
    return vector.isScalable() ? std::nullopt : std::optional(operand);
  }
  auto memref = dyn_cast<MemRefType>(type);
  operand.kind = memref ? Operand::Kind::MemRef : Operand::Kind::Tensor;
  if (memref && isArgument && !memref.getLayout().isIdentity() && memref.isStrided()) {
    auto [strides, offset] = memref.getStridesAndOffset();
    operand.strides.assign(strides.begin(), strides.end());
    operand.offset = ShapedType::isDynamic(offset) ? 0 : offset;
  }
  return operand;
}

llvm::Error describeOperands(TypeRange types, bool areArguments, std::vector<Operand> &operands) {
  for (Type type : types) {
    std::optional<Operand> operand = describeOperand(type, areArguments);
    if (!operand)
      return llvm::createStringError("a DLPack tensor cannot hold '" + spell(type) + "'");
    operands.push_back(std::move(*operand));
  }
  return llvm::Error::success();
}

Attribute findAttribute(ArrayAttr attributes, size_t number, StringRef name) {
  return attributes ? cast<DictionaryAttr>(attributes[number]).get(name) : nullptr;
}

llvm::Error readNames(ArrayAttr attributes, bool areArguments, std::vector<Operand> &operands) {
  llvm::StringSet<> taken;
  for (auto [number, operand] : llvm::enumerate(operands)) {
    Attribute name = findAttribute(attributes, number, kNameAttr);
    if (name && !isa<StringAttr>(name))
      return llvm::createStringError("'" + kNameAttr + "' must be a string");
    operand.name = name ? cast<StringAttr>(name).str() : "";
    if (areArguments && !operand.name.empty() && !taken.insert(operand.name).second)
      return llvm::createStringError("two arguments are named '" + asPlainText(operand.name) + "'");
  }
  return llvm::Error::success();
}

/// Marks the arguments that are updated, and drops the results that update them.
llvm::Error readUpdates(FunctionType type, ArrayAttr attributes, Signature &signature) {
  std::vector<Operand> all = std::exchange(signature.results, {});
  for (auto [number, result] : llvm::enumerate(type.getResults())) {
    Attribute updates = findAttribute(attributes, number, kUpdatesAttr);
    if (!updates) {
      signature.results.push_back(std::move(all[number]));
      continue;
    }
    std::string subject = "result " + std::to_string(number);
    auto target = dyn_cast<IntegerAttr>(updates);
    if (!target || target.getValue().uge(type.getNumInputs()))
      return llvm::createStringError("'" + kUpdatesAttr + "' of " + subject +
                                     " must be the number of an argument");
    size_t index = target.getValue().getZExtValue();
    Type state = type.getInput(index);
    subject += " cannot update " + signature.describeArgument(index);
    if (!isa<TensorType>(state) || !isa<TensorType>(result) ||
        getElementTypeOrSelf(state) != getElementTypeOrSelf(result) ||
        failed(verifyCompatibleShape(state, result)))
      return llvm::createStringError(subject + ": '" + spell(result) + "' and '" + spell(state) +
                                     "' must be tensors of one shape and type");
    if (std::exchange(signature.arguments[index].isUpdated, true))
      return llvm::createStringError(subject + ": an earlier result does");
  }
  return llvm::Error::success();
}

/// A symbol of such a name would replace the C library's, in compiled code and its caller alike.
bool isCLibraryName(StringRef name) {
  // This machine's libraries stand in for the target's. Opening libm also gives libc.
  static auto loaded = llvm::sys::DynamicLibrary::getPermanentLibrary("libm.so.6");
  static const llvm::TargetLibraryInfoImpl known{llvm::Triple()};
  // What is linked statically: by the C compiler, and as Pleat's support routines.
  static const llvm::Regex linked("^(_[A-Z_].*|_(start|init|fini|e?(data|text|nd))|data_start|"
                                  "at_quick_exit|pthread_atfork|(GOMP|omp)_.*|memrefCopy|"
                                  "print([IUF]64|F32|B?F16|String|Open|Close|Comma|Newline))$");
  llvm::LibFunc function{};
  return loaded.getAddressOfSymbol(name.str().c_str()) || known.getLibFunc(name, function) ||
         linked.match(name);
}

} // namespace

bool Operand::hasStaticShape() const {
  return !llvm::is_contained(shape, kDynamic) && !llvm::is_contained(strides, kDynamic);
}

bool Operand::accepts(ElementType given) const {
  bool isInteger = given.code == TypeCode::Int || given.code == TypeCode::UInt;
  return given == element || (signless && isInteger && given.bytes == element.bytes);
}

llvm::Expected<Signature> Signature::describe(StringRef name, FunctionType type,
                                              ArrayAttr argumentAttrs, ArrayAttr resultAttrs) {
  Signature signature{.name = name.str()};
  if (llvm::Error error = describeOperands(type.getInputs(), true, signature.arguments))
    return error;
  if (llvm::Error error = describeOperands(type.getResults(), false, signature.results))
    return error;
  if (llvm::Error error = readNames(argumentAttrs, true, signature.arguments))
    return error;
  if (llvm::Error error = readNames(resultAttrs, false, signature.results))
    return error;
  if (llvm::Error error = readUpdates(type, resultAttrs, signature))
    return error;
  return signature;
}

Signature Signature::ofEntry(Operation *entry) {
  auto tag = entry->getAttrOfType<DictionaryAttr>(kEntryTag);
  Signature signature = llvm::cantFail(describe(
      tag.getAs<StringAttr>("name"), cast<FunctionType>(tag.getAs<TypeAttr>("type").getValue()),
      tag.getAs<ArrayAttr>("arg_attrs"), tag.getAs<ArrayAttr>("res_attrs")));
  if (auto sizing = tag.getAs<IntegerAttr>("sizing"))
    signature.sizing = static_cast<Sizing>(sizing.getInt());
  signature.place = describePlace(entry->getLoc());
  for (int32_t index : tag.getAs<DenseI32ArrayAttr>("shapes_read").asArrayRef())
    signature.arguments[index].givesShapes = true;
  return signature;
}

std::string Signature::describeArgument(size_t number) const {
  const std::string &own = arguments[number].name;
  return "argument " + std::to_string(number) + (own.empty() ? "" : " '" + asPlainText(own) + "'");
}

bool Signature::hasBareSymbol() const {
  return llvm::all_of(llvm::concat<const Operand>(arguments, results),
                      [](const Operand &operand) { return operand.hasStaticShape(); }) &&
         isLinkable(name) && !isCLibraryName(name);
}

std::string Signature::symbol(StringRef suffix) const {
  return "pleat_" + asIdentifier(name) + suffix.str();
}

bool isLinkable(StringRef symbol) {
  // An `@` starts a symbol's version, and the prefixes mark raw names, labels and intrinsics.
  return !symbol.empty() && !symbol.contains('\0') && !symbol.contains('@') &&
         !symbol.starts_with("\1") && !symbol.starts_with(".") && !symbol.starts_with("llvm.");
}

bool isExported(Operation *function) {
  return function->hasAttr(kEntryTag) || function->hasAttr(kShapesTag) ||
         function->hasAttr(kCInterfaceTag);
}

} // namespace pleat
