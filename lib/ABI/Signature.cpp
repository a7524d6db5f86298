#include "ABI/Signature.h"

#include "Support/Steps.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/Support/DynamicLibrary.h"
#include "llvm/Support/Regex.h"
#include "llvm/TargetParser/Triple.h"

using namespace mlir;

namespace pleat {
namespace {

/// DLPack counts an element's bits in one byte.
constexpr unsigned kWidestElement = 128;

LogicalResult describeElement(Type type, Operand &operand) {
  if (type.isIndex())
    type = IntegerType::get(type.getContext(), 64);
  if (auto integer = dyn_cast<IntegerType>(type)) {
    unsigned width = integer.getWidth();
    if (width == 0 || width > kWidestElement)
      return failure();
    TypeCode code = integer.isUnsigned() ? TypeCode::UInt : TypeCode::Int;
    operand.element = {width == 1 ? TypeCode::Bool : code,
                       static_cast<int>(llvm::PowerOf2Ceil(llvm::divideCeil(width, 8)))};
    operand.valueBits = static_cast<int>(width);
    operand.signless = integer.isSignless();
    return success();
  }
  auto complex = dyn_cast<ComplexType>(type);
  Type real = complex ? complex.getElementType() : type;
  if (!real.isF32() && !real.isF64() && (complex || !(real.isF16() || real.isBF16())))
    return failure();
  TypeCode code = real.isBF16() ? TypeCode::BFloat : TypeCode::Float;
  operand.valueBits = static_cast<int>(real.getIntOrFloatBitWidth()) * (complex ? 2 : 1);
  operand.element = {complex ? TypeCode::Complex : code, operand.valueBits / 8};
  return success();
}

std::optional<Operand> describeOperand(Type type, bool isArgument) {
  Operand operand{.type = spell(type)};
  if (failed(describeElement(getElementTypeOrSelf(type), operand)))
    return std::nullopt;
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

std::string ElementType::name() const {
  constexpr const char *kNames[] = {"int", "uint", "float", "opaque", "bfloat", "complex"};
  if (code == TypeCode::Bool)
    return "bool";
  return kNames[static_cast<int>(code)] + std::to_string(8 * bytes);
}

bool Operand::hasStaticShape() const {
  return !llvm::is_contained(shape, kDynamic) && !llvm::is_contained(strides, kDynamic);
}

bool Operand::accepts(ElementType given) const {
  bool isInteger = given.code == TypeCode::Int || given.code == TypeCode::UInt;
  return given == element || (signless && isInteger && given.bytes == element.bytes);
}

llvm::Expected<Signature> Signature::describe(StringRef name, FunctionType type) {
  Signature signature{.name = name.str()};
  if (llvm::Error error = describeOperands(type.getInputs(), true, signature.arguments))
    return error;
  if (llvm::Error error = describeOperands(type.getResults(), false, signature.results))
    return error;
  return signature;
}

Signature Signature::ofEntry(Operation *entry) {
  auto tag = entry->getAttrOfType<DictionaryAttr>(kEntryTag);
  Signature signature = llvm::cantFail(describe(
      tag.getAs<StringAttr>("name"), cast<FunctionType>(tag.getAs<TypeAttr>("type").getValue())));
  signature.place = describePlace(entry->getLoc());
  for (int32_t index : tag.getAs<DenseI32ArrayAttr>("shapes_read").asArrayRef())
    signature.arguments[index].givesShapes = true;
  return signature;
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
