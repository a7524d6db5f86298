#include "Dialect/Compute/Functions.h"

#include "llvm/ADT/STLExtras.h"

namespace pleat::compute {
namespace {

using enum Function::Kind;

// Negation and the absolute value of an unsigned integer have no op; see Formula.cpp.
constexpr Function kFunctions[] = {
    {"+", 2, "arith.addf", "complex.add", "arith.addi", "arith.addi"},
    {"-", 2, "arith.subf", "complex.sub", "arith.subi", "arith.subi"},
    {"*", 2, "arith.mulf", "complex.mul", "arith.muli", "arith.muli"},
    {"/", 2, "arith.divf", "complex.div", "arith.divsi", "arith.divui"},
    {"%", 2, "arith.remf", "", "arith.remsi", "arith.remui"},
    {"<", 2, "olt", "", "slt", "ult", Comparison},
    {"<=", 2, "ole", "", "sle", "ule", Comparison},
    {">", 2, "ogt", "", "sgt", "ugt", Comparison},
    {">=", 2, "oge", "", "sge", "uge", Comparison},
    {"==", 2, "oeq", "", "eq", "eq", Comparison},
    {"!=", 2, "une", "", "ne", "ne", Comparison},
    {"select", 3, "arith.select", "arith.select", "arith.select", "arith.select", Select},
    {"neg", 1, "arith.negf", "complex.neg", "arith.subi", "arith.subi"},
    {"abs", 1, "math.absf", "complex.abs", "math.absi", "math.absi", ComplexToReal},
    {"max", 2, "arith.maximumf", "", "arith.maxsi", "arith.maxui"},
    {"min", 2, "arith.minimumf", "", "arith.minsi", "arith.minui"},
    {"and", 2, "", "", "arith.andi", "arith.andi", Bitwise},
    {"or", 2, "", "", "arith.ori", "arith.ori", Bitwise},
    {"xor", 2, "", "", "arith.xori", "arith.xori", Bitwise},
    {"shl", 2, "", "", "arith.shli", "arith.shli"},
    {"shr", 2, "", "", "arith.shrsi", "arith.shrui"},
    {"ctlz", 1, "", "", "math.ctlz", "math.ctlz", Bitwise},
    {"cttz", 1, "", "", "math.cttz", "math.cttz", Bitwise},
    {"ctpop", 1, "", "", "math.ctpop", "math.ctpop", Bitwise},
    {"asfloat", 1, "", "", "arith.bitcast", "arith.bitcast", BitsToFloat},
    {"re", 1, "", "complex.re", "", "", ComplexToReal},
    {"im", 1, "", "complex.im", "", "", ComplexToReal},
    {"complex", 2, "complex.create", "", "", "", RealToComplex},
    {"ipow", 2, "", "", "math.ipowi", "math.ipowi"},
    {"conj", 1, "", "complex.conj"},
    {"pow", 2, "math.powf", "complex.pow"},
    {"atan2", 2, "math.atan2", "complex.atan2"},
    {"copysign", 2, "math.copysign"},
    {"fma", 3, "math.fma"},
    {"sqrt", 1, "math.sqrt", "complex.sqrt"},
    {"rsqrt", 1, "math.rsqrt", "complex.rsqrt"},
    {"cbrt", 1, "math.cbrt"},
    {"exp", 1, "math.exp", "complex.exp"},
    {"exp2", 1, "math.exp2"},
    {"expm1", 1, "math.expm1", "complex.expm1"},
    {"log", 1, "math.log", "complex.log"},
    {"log2", 1, "math.log2"},
    {"log10", 1, "math.log10"},
    {"log1p", 1, "math.log1p", "complex.log1p"},
    {"sin", 1, "math.sin", "complex.sin"},
    {"cos", 1, "math.cos", "complex.cos"},
    {"tan", 1, "math.tan", "complex.tan"},
    {"asin", 1, "math.asin"},
    {"acos", 1, "math.acos"},
    {"atan", 1, "math.atan"},
    {"sinh", 1, "math.sinh"},
    {"cosh", 1, "math.cosh"},
    {"tanh", 1, "math.tanh", "complex.tanh"},
    {"asinh", 1, "math.asinh"},
    {"acosh", 1, "math.acosh"},
    {"atanh", 1, "math.atanh"},
    {"erf", 1, "math.erf"},
    {"erfc", 1, "math.erfc"},
    {"ceil", 1, "math.ceil"},
    {"floor", 1, "math.floor"},
    {"trunc", 1, "math.trunc"},
    {"round", 1, "math.round"},
    {"roundeven", 1, "math.roundeven"},
};

} // namespace

const Function *findFunction(llvm::StringRef name) {
  const auto *found = llvm::find_if(kFunctions, [&](const Function &f) { return f.name == name; });
  return found == std::end(kFunctions) ? nullptr : found;
}

bool isTypeName(llvm::StringRef name) {
  return llvm::is_contained({"i1", "i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64"}, name);
}

} // namespace pleat::compute
