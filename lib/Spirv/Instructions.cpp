#include "Spirv/Instructions.h"

#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pleat::vulkan {
namespace {

struct Instruction {
  StringLiteral op;
  StringLiteral name;
  /// What it is for truth values, if that differs.
  StringLiteral logical = "";
};

// clang-format off
constexpr Instruction kInstructions[] = {
  {"arith.addi", "IAdd"},                    {"arith.addf", "FAdd"},
  {"arith.subi", "ISub"},                    {"arith.subf", "FSub"},
  {"arith.muli", "IMul"},                    {"arith.mulf", "FMul"},
  {"arith.divsi", "SDiv"},                   {"arith.divf", "FDiv"},
  {"arith.divui", "UDiv"},                   {"arith.negf", "FNegate"},
  {"arith.remui", "UMod"},                   {"arith.extf", "FConvert"},
  {"arith.minsi", "GL.SMin"},                {"arith.truncf", "FConvert"},
  {"arith.maxsi", "GL.SMax"},                {"arith.sitofp", "ConvertSToF"},
  {"arith.minui", "GL.UMin"},                {"arith.uitofp", "ConvertUToF"},
  {"arith.maxui", "GL.UMax"},                {"arith.fptosi", "ConvertFToS"},
  {"arith.shli", "ShiftLeftLogical"},        {"arith.fptoui", "ConvertFToU"},
  {"arith.shrui", "ShiftRightLogical"},      {"math.absf", "GL.FAbs"},
  {"arith.shrsi", "ShiftRightArithmetic"},   {"math.sqrt", "GL.Sqrt"},
  {"arith.andi", "BitwiseAnd", "LogicalAnd"},      {"math.floor", "GL.Floor"},
  {"arith.ori", "BitwiseOr", "LogicalOr"},         {"math.ceil", "GL.Ceil"},
  {"arith.xori", "BitwiseXor", "LogicalNotEqual"}, {"math.roundeven", "GL.RoundEven"},
  {"arith.select", "Select"},                {"math.isnan", "IsNan"},
  {"math.absi", "GL.SAbs"},                  {"math.fma", "GL.Fma"},
  {"math.ctpop", "BitCount"},                {"vector.fma", "GL.Fma"},
  // Comparisons, by their predicates.
  {"cmpi.eq", "IEqual"},                     {"cmpi.ne", "INotEqual"},
  {"cmpi.slt", "SLessThan"},                 {"cmpi.ult", "ULessThan"},
  {"cmpi.sle", "SLessThanEqual"},            {"cmpi.ule", "ULessThanEqual"},
  {"cmpi.sgt", "SGreaterThan"},              {"cmpi.ugt", "UGreaterThan"},
  {"cmpi.sge", "SGreaterThanEqual"},         {"cmpi.uge", "UGreaterThanEqual"},
  {"cmpf.oeq", "FOrdEqual"},                 {"cmpf.ueq", "FUnordEqual"},
  {"cmpf.one", "FOrdNotEqual"},              {"cmpf.une", "FUnordNotEqual"},
  {"cmpf.olt", "FOrdLessThan"},              {"cmpf.ult", "FUnordLessThan"},
  {"cmpf.ole", "FOrdLessThanEqual"},         {"cmpf.ule", "FUnordLessThanEqual"},
  {"cmpf.ogt", "FOrdGreaterThan"},           {"cmpf.ugt", "FUnordGreaterThan"},
  {"cmpf.oge", "FOrdGreaterThanEqual"},      {"cmpf.uge", "FUnordGreaterThanEqual"},
};
// clang-format on

bool needsSign(OpOperand &use) {
  if (auto loop = dyn_cast<scf::ForOp>(use.getOwner()))
    return !loop.getUnsignedCmp() && use.getOperandNumber() < loop.getNumControlOperands();
  return takesSigned(use.getOwner());
}

class Computation {
public:
  Computation(ModuleWriter &b, Operation *op, ValueRange operands, Type type)
      : b(b), op(op), operands(operands), type(type), element(getElementTypeOrSelf(type)) {}

  Values translate() {
    if (isa<arith::MulSIExtendedOp, arith::MulUIExtendedOp>(op)) {
      Value pair = b.emit(isa<arith::MulSIExtendedOp>(op) ? "SMulExtended" : "UMulExtended",
                          spirv::StructType::get({type, type}), operands);
      return {extract(pair, 0), extract(pair, 1)};
    }
    Value result = op->getNumResults() == 1 ? translateOne() : Value();
    return result ? Values{result} : Values();
  }

private:
  Value lookUp(const Twine &key) {
    std::string text = key.str();
    const auto *found =
        llvm::find_if(kInstructions, [&](const Instruction &each) { return each.op == text; });
    // A float that is carried as bits cannot be computed with.
    auto isCarried = [&](Type each) {
      return isa<FloatType>(getElementTypeOrSelf(each)) &&
             !isNative(b.device, getElementTypeOrSelf(each));
    };
    if (found == std::end(kInstructions) ||
        (!isa<arith::SelectOp>(op) &&
         (llvm::any_of(op->getOperandTypes(), isCarried) || isCarried(op->getResultTypes()[0]))))
      return nullptr;
    SmallVector<NamedAttribute> decorations;
    // Unless told not to, a driver may fuse and reorder at will, and take inf * 0 for 0. Mesa
    // also drops a rounding that is followed by a widening.
    if (isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp, arith::NegFOp, math::FmaOp,
            vector::FMAOp, arith::ExtFOp, arith::TruncFOp>(op))
      decorations.emplace_back("no_contraction", b.getUnitAttr());
    bool isLogical = element.isInteger(1) && !found->logical.empty();
    return b.emit(isLogical ? found->logical : found->name, type, operands, decorations);
  }

  /// Null for an index that needs more than 32 bits, with its sign if that is looked at. The ends
  /// of its range stay the ends.
  Attribute convertNumber(Attribute number) const {
    auto real = dyn_cast<FloatAttr>(number);
    if (isa<FloatType>(element))
      return number;
    APInt bits = real ? real.getValue().bitcastToAPInt() : cast<IntegerAttr>(number).getValue();
    if (cast<TypedAttr>(number).getType().isIndex()) {
      if (bits.isMaxSignedValue() || bits.isMinSignedValue())
        bits = bits.ashr(32);
      if (!bits.isSignedIntN(32) && (!bits.isIntN(32) || llvm::any_of(op->getUses(), needsSign)))
        return nullptr;
    }
    return IntegerAttr::get(element, bits.zextOrTrunc(widthOf(element)));
  }

  Value constant(Attribute value) {
    SmallVector<Attribute> lanes{value};
    if (auto parts = dyn_cast<ArrayAttr>(value))
      lanes.assign(parts.begin(), parts.end());
    else if (auto elements = dyn_cast<ElementsAttr>(value))
      lanes = llvm::to_vector(elements.getValues<Attribute>());
    for (Attribute &lane : lanes)
      if (!(lane = convertNumber(lane)))
        return nullptr;
    auto vector = dyn_cast<VectorType>(type);
    return b.constant(type, vector ? DenseElementsAttr::get(vector, lanes) : lanes.front());
  }

  Value with(const Twine &name, Value left, int64_t right, Type result = {}) {
    return b.emit(name, result ? result : left.getType(), {left, b.integer(left.getType(), right)});
  }

  Value resize(bool isSigned) {
    Value value = operands[0];
    int64_t from = widthOf(op->getOperand(0).getType());
    int64_t to = widthOf(op->getResult(0).getType());
    int64_t carrier = widthOf(value.getType());
    if (from == 1)
      return b.emit("Select", type,
                    {value, b.integer(type, isSigned ? -1 : 1), b.integer(type, 0)});
    if (to == 1)
      return with("INotEqual", with("BitwiseAnd", value, 1), 0, type);
    if (from < to && from < carrier)
      value = isSigned ? with("ShiftRightArithmetic",
                              with("ShiftLeftLogical", value, carrier - from), carrier - from)
                       : with("BitwiseAnd", value, static_cast<int64_t>(llvm::maxUIntN(from)));
    return value.getType() == type ? value
                                   : b.emit(isSigned ? "SConvert" : "UConvert", type, value);
  }

  Value recast() {
    Type from = op->getNumOperands() == 1 ? op->getOperand(0).getType() : Type();
    if (!from || isa<ComplexType>(from) || isa<ComplexType>(op->getResult(0).getType()) ||
        countLanes(from) * widthOf(from) != countLanes(type) * widthOf(op->getResult(0).getType()))
      return nullptr;
    return operands[0].getType() == type ? operands[0] : b.emit("Bitcast", type, operands[0]);
  }

  Value extract(Value whole, int64_t lane) {
    Type part = isa<VectorType>(whole.getType()) ? element : type;
    return whole.getType() == part
               ? whole
               : b.emit("CompositeExtract", part, whole,
                        {{"indices", b.getI32ArrayAttr(static_cast<int32_t>(lane))}});
  }

  Value construct(ValueRange lanes) {
    return lanes.size() == 1 ? lanes.front() : b.emit("CompositeConstruct", type, lanes);
  }

  /// A poison lane takes the first, as does a position that is out of range.
  static int32_t laneOf(int64_t position) { return std::max<int64_t>(position, 0); }

  Value shuffle(ArrayRef<int64_t> mask) {
    auto lanes = llvm::map_to_vector(mask, laneOf);
    if (isa<VectorType>(type) && llvm::all_of(operands.getTypes(), llvm::IsaPred<VectorType>))
      return b.emit("VectorShuffle", type, operands, {{"components", b.getI32ArrayAttr(lanes)}});
    int64_t first = countLanes(operands[0].getType());
    return construct(llvm::map_to_vector(lanes, [&](int64_t lane) {
      return lane < first ? extract(operands[0], lane) : extract(operands[1], lane - first);
    }));
  }

  Value extractLane(vector::ExtractOp source) {
    if (operands[0].getType() == type)
      return operands[0];
    if (source.getSourceVectorType().getRank() != 1)
      return nullptr;
    return source.hasDynamicPosition()
               ? b.emit("VectorExtractDynamic", type, operands)
               : extract(operands[0], laneOf(source.getStaticPosition()[0]));
  }

  Value insertLane(vector::InsertOp source) {
    if (operands[0].getType() == type)
      return operands[0];
    if (source.getDestVectorType().getRank() != 1)
      return nullptr;
    if (source.hasDynamicPosition())
      return b.emit("VectorInsertDynamic", type, {operands[1], operands[0], operands[2]});
    return b.emit("CompositeInsert", type, operands,
                  {{"indices", b.getI32ArrayAttr(laneOf(source.getStaticPosition()[0]))}});
  }

  Value translateOne() {
    return TypeSwitch<Operation *, Value>(op)
        .Case<arith::ConstantOp, complex::ConstantOp>(
            [&](auto source) { return constant(source.getValue()); })
        .Case([&](ub::PoisonOp) { return b.constant(type, b.getZeroAttr(type)); })
        .Case<arith::ExtSIOp, arith::IndexCastOp>([&](auto) { return resize(/*isSigned=*/true); })
        .Case<arith::ExtUIOp, arith::IndexCastUIOp, arith::TruncIOp>(
            [&](auto) { return resize(/*isSigned=*/false); })
        .Case<arith::BitcastOp, vector::BitCastOp, vector::ShapeCastOp, UnrealizedConversionCastOp>(
            [&](auto) { return recast(); })
        .Case<arith::CmpIOp, arith::CmpFOp>([&](auto source) {
          return lookUp(op->getName().stripDialect() + "." + stringifyEnum(source.getPredicate()));
        })
        // The search for a bit gives -1 if there is none.
        .Case([&](math::CountLeadingZerosOp) {
          return b.emit("ISub", type, {b.integer(type, 31), b.emit("GL.FindUMsb", type, operands)});
        })
        .Case([&](math::CountTrailingZerosOp) {
          return with("GL.UMin", b.emit("GL.FindILsb", type, operands), 32);
        })
        .Case<vector::FromElementsOp, complex::CreateOp>([&](auto) { return construct(operands); })
        .Case<complex::ReOp, complex::ImOp>(
            [&](auto) { return extract(operands[0], isa<complex::ImOp>(op)); })
        .Case([&](vector::BroadcastOp) -> Value {
          if (isa<VectorType>(operands[0].getType()))
            return recast();
          return construct(Values(countLanes(type), operands[0]));
        })
        .Case([&](vector::ShuffleOp source) {
          return source.getType().getRank() == 1 ? shuffle(source.getMask()) : Value();
        })
        .Case([&](vector::ExtractOp source) { return extractLane(source); })
        .Case([&](vector::InsertOp source) { return insertLane(source); })
        .Default([&](Operation *) { return lookUp(op->getName().getStringRef()); });
  }

  ModuleWriter &b;
  Operation *op;
  ValueRange operands;
  Type type;
  Type element;
};

} // namespace

Values translateComputation(ModuleWriter &b, Operation *op, ValueRange operands, Type type) {
  return Computation(b, op, operands, type).translate();
}

} // namespace pleat::vulkan
