// The types of elements, as DLPack numbers them and as NumPy and ml_dtypes name them.

#include "ABI/Signature.h"

using namespace mlir;

namespace pleat {
namespace {

/// DLPack counts an element's bits in one byte.
constexpr unsigned kWidestElement = 128;

/// In the order of their codes.
constexpr std::pair<StringLiteral, APFloat::Semantics> kSmallFloats[] = {
    {"float8_e3m4", APFloat::S_Float8E3M4},
    {"float8_e4m3", APFloat::S_Float8E4M3},
    {"float8_e4m3b11fnuz", APFloat::S_Float8E4M3B11FNUZ},
    {"float8_e4m3fn", APFloat::S_Float8E4M3FN},
    {"float8_e4m3fnuz", APFloat::S_Float8E4M3FNUZ},
    {"float8_e5m2", APFloat::S_Float8E5M2},
    {"float8_e5m2fnuz", APFloat::S_Float8E5M2FNUZ},
    {"float8_e8m0fnu", APFloat::S_Float8E8M0FNU},
    {"float6_e2m3fn", APFloat::S_Float6E2M3FN},
    {"float6_e3m2fn", APFloat::S_Float6E3M2FN},
    {"float4_e2m1fn", APFloat::S_Float4E2M1FN}};
constexpr int kFirstSmallCode = static_cast<int>(TypeCode::FirstSmallFloat);

} // namespace

std::optional<ElementType> ElementType::of(Type type) {
  if (type.isIndex())
    return ElementType{TypeCode::Int, 8};
  if (auto integer = dyn_cast<IntegerType>(type)) {
    unsigned width = integer.getWidth();
    if (width == 0 || width > kWidestElement)
      return std::nullopt;
    TypeCode code = integer.isUnsigned() ? TypeCode::UInt : TypeCode::Int;
    return ElementType{width == 1 ? TypeCode::Bool : code,
                       static_cast<int>(llvm::PowerOf2Ceil(llvm::divideCeil(width, 8)))};
  }
  auto complex = dyn_cast<ComplexType>(type);
  auto real = dyn_cast<FloatType>(complex ? complex.getElementType() : type);
  int bytes = real ? static_cast<int>(real.getWidth()) / 8 : 0;
  if (!real || (complex && !real.isF32() && !real.isF64()))
    return std::nullopt;
  if (complex)
    return ElementType{TypeCode::Complex, 2 * bytes};
  if (real.isBF16() || real.isF16() || real.isF32() || real.isF64())
    return ElementType{real.isBF16() ? TypeCode::BFloat : TypeCode::Float, bytes};
  for (auto [number, small] : llvm::enumerate(kSmallFloats))
    if (small.second == APFloat::SemanticsToEnum(real.getFloatSemantics()))
      return ElementType{static_cast<TypeCode>(kFirstSmallCode + number), 1};
  return std::nullopt;
}

std::string ElementType::name() const {
  constexpr const char *kNames[] = {"int", "uint", "float", "opaque", "bfloat", "complex"};
  if (isSmallFloat())
    return kSmallFloats[static_cast<int>(code) - kFirstSmallCode].first.str();
  if (code == TypeCode::Bool)
    return "bool";
  return kNames[static_cast<int>(code)] + std::to_string(8 * bytes);
}

const llvm::fltSemantics &ElementType::semantics() const {
  if (isSmallFloat())
    return APFloat::EnumToSemantics(kSmallFloats[static_cast<int>(code) - kFirstSmallCode].second);
  if (partBytes() == 2)
    return code == TypeCode::BFloat ? APFloat::BFloat() : APFloat::IEEEhalf();
  return partBytes() == 4 ? APFloat::IEEEsingle() : APFloat::IEEEdouble();
}

APFloat ElementType::readFloat(const char *at) const {
  uint64_t bits = 0;
  std::memcpy(&bits, at, partBytes());
  return {semantics(), APInt(64, bits).trunc(APFloat::getSizeInBits(semantics()))};
}

} // namespace pleat
