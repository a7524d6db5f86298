#include "Math/Real.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

#include <bit>

using namespace mlir;

namespace pleat::formula {
namespace {

using Float = arith::CmpFPredicate;
using Integer = arith::CmpIPredicate;

Type integerType(const MathSite &e) {
  return withElement(e.type, e.builder.getIntegerType(e.width()));
}

Value valueOf(const MathSite &e, Real x) {
  if (x.value)
    return x.value;
  Type element = getElementTypeOrSelf(e.type);
  return splat(e.builder, e.loc, e.type, e.builder.getFloatAttr(element, x.literal));
}

Value valueOf(const MathSite &e, Int n) {
  if (n.value)
    return n.value;
  APInt bits = APInt(64, n.literal, /*isSigned=*/true).trunc(e.width());
  return splat(e.builder, e.loc, integerType(e),
               e.builder.getIntegerAttr(e.builder.getIntegerType(e.width()), bits));
}

Value valueOf(const MathSite &, Mask mask) { return mask.value; }

template <typename... Operand>
const MathSite &siteOf(Operand... operands) {
  for (const MathSite *site : {operands.site...})
    if (site)
      return *site;
  llvm_unreachable("a formula combines literals alone");
}

template <typename Op, typename Result, typename... Operand>
Result emit(Operand... operands) {
  const MathSite &e = siteOf(operands...);
  // The braces fix the order in which literals become constants.
  std::tuple values{valueOf(e, operands)...};
  Value result =
      std::apply([&](auto... each) { return Op::create(e.builder, e.loc, each...); }, values);
  if constexpr (std::is_same_v<Result, Mask>)
    return {&e, result};
  else
    return {e, result};
}

template <typename Op, typename Predicate, typename Operand>
Mask compare(Predicate predicate, Operand a, Operand b) {
  const MathSite &e = siteOf(a, b);
  Value left = valueOf(e, a);
  return {&e, Op::create(e.builder, e.loc, predicate, left, valueOf(e, b))};
}

/// `pleat.log.v4x8xf32`; a scalable extent has an `s` before it.
std::string helperName(StringRef name, const MathSite &e) {
  Type type = e.type;
  std::string text;
  llvm::raw_string_ostream stream(text);
  stream << "pleat." << name << e.variant << ".";
  if (auto vector = dyn_cast<VectorType>(type)) {
    stream << "v";
    for (auto [extent, scalable] : llvm::zip(vector.getShape(), vector.getScalableDims()))
      stream << (scalable ? "s" : "") << extent << "x";
  }
  stream << getElementTypeOrSelf(type);
  return text;
}

Reals realsOf(const MathSite &e, ValueRange values) {
  return llvm::map_to_vector<4>(values, [&](Value value) { return Real(e, value); });
}

SmallVector<Value> valuesOf(const MathSite &e, Operands reals) {
  return llvm::map_to_vector(reals, [&](Real real) { return valueOf(e, real); });
}

func::FuncOp helperFor(const MathSite &e, StringRef name, size_t arity,
                       function_ref<Real(Operands)> formula) {
  std::string symbol = helperName(name, e);
  if (Operation *made = e.helpers.made.lookup(symbol))
    return cast<func::FuncOp>(made);
  OpBuilder &b = e.builder;
  auto helper = func::FuncOp::create(e.loc, symbol,
                                     b.getFunctionType(SmallVector<Type>(arity, e.type), e.type));
  helper.setPrivate();
  helper.setNoInline(true);
  // LLVM takes a branch to a cold call as unlikely, and keeps its spills off the usual path.
  helper->setAttr("passthrough", b.getStrArrayAttr({"cold", "noinline"}));
  e.helpers.symbols.insert(helper);
  e.helpers.made[symbol] = helper;
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(helper.addEntryBlock());
  func::ReturnOp::create(b, e.loc, formula(realsOf(e, helper.getArguments())).value);
  return helper;
}

} // namespace

bool MathSite::isF32() const { return getElementTypeOrSelf(type).isF32(); }

int64_t MathSite::bitsOf(double value) const {
  return isF32() ? std::bit_cast<int32_t>(static_cast<float>(value))
                 : std::bit_cast<int64_t>(value);
}

MathSite MathSite::withType(Type other) const {
  return {builder, loc, other, instructions, helpers};
}

Value splat(OpBuilder &builder, Location loc, Type type, TypedAttr element) {
  if (auto shaped = dyn_cast<ShapedType>(type))
    element = DenseElementsAttr::get(shaped, Attribute(element));
  return arith::ConstantOp::create(builder, loc, element);
}

Value anyLane(OpBuilder &b, Location loc, Value mask) {
  auto type = dyn_cast<VectorType>(mask.getType());
  if (!type)
    return mask;
  if (type.getRank() == 0)
    return vector::ExtractOp::create(b, loc, mask, ArrayRef<int64_t>());
  if (type.getRank() == 1)
    return vector::ReductionOp::create(b, loc, vector::CombiningKind::OR, mask);
  Value none = arith::ConstantOp::create(b, loc, b.getBoolAttr(false));
  return vector::MultiDimReductionOp::create(
      b, loc, mask, none, SmallVector<bool>(type.getRank(), true), vector::CombiningKind::OR);
}

Real constant(const MathSite &site, double literal) { return {site, valueOf(site, Real(literal))}; }

Real operator+(Real a, Real b) { return emit<arith::AddFOp, Real>(a, b); }
Real operator-(Real a, Real b) { return emit<arith::SubFOp, Real>(a, b); }
Real operator*(Real a, Real b) { return emit<arith::MulFOp, Real>(a, b); }
Real operator/(Real a, Real b) { return emit<arith::DivFOp, Real>(a, b); }
Real operator-(Real a) { return a.value ? emit<arith::NegFOp, Real>(a) : Real(-a.literal); }

Real mulAdd(Real a, Real b, Real c) {
  return siteOf(a, b).instructions.hasFMA ? emit<math::FmaOp, Real>(a, b, c) : a * b + c;
}

Real abs(Real x) { return emit<math::AbsFOp, Real>(x); }
Real sqrt(Real x) { return emit<math::SqrtOp, Real>(x); }
Real copySign(Real magnitude, Real sign) { return emit<math::CopySignOp, Real>(magnitude, sign); }
Real addSign(Real result, Real sign) {
  return fromBits(bitsOf(result) | (bitsOf(sign) & sign->bitsOf(-0.0)));
}
Real flipSign(Real x, Int sign) { return fromBits(bitsOf(x) ^ (sign & x->bitsOf(-0.0))); }

// A comparison and a selection in this order are one instruction on x86; arith.minimumf is four.
Real atMost(Real x, Real limit) { return select(limit < x, limit, x); }
Real atLeast(Real x, Real limit) { return select(limit > x, limit, x); }
Real clamp(Real x, double low, double high) { return atMost(atLeast(x, low), high); }

Real roundEven(Real x) {
  if (x->instructions.hasRounding)
    return emit<math::RoundEvenOp, Real>(x);
  // From this size on there are no bits for a fraction, so adding it rounds.
  double whole = twoTo(x->fractionBits());
  Real size = abs(x);
  return select(size < whole, copySign((size + whole) - whole, x), x);
}

Mask operator<(Real a, Real b) { return compare<arith::CmpFOp>(Float::OLT, a, b); }
Mask operator<=(Real a, Real b) { return compare<arith::CmpFOp>(Float::OLE, a, b); }
Mask operator>(Real a, Real b) { return compare<arith::CmpFOp>(Float::OGT, a, b); }
Mask operator>=(Real a, Real b) { return compare<arith::CmpFOp>(Float::OGE, a, b); }
Mask operator==(Real a, Real b) { return compare<arith::CmpFOp>(Float::OEQ, a, b); }
Mask operator!=(Real a, Real b) { return compare<arith::CmpFOp>(Float::UNE, a, b); }
Mask isNaN(Real x) { return compare<arith::CmpFOp>(Float::UNO, x, x); }
Mask signBit(Real x) { return compare<arith::CmpIOp>(Integer::slt, bitsOf(x), Int(0)); }

Mask outside(Real x, double low, double high) {
  // Encodings of positive numbers are in the numbers' order; all others wrap round to above them.
  int64_t first = x->bitsOf(low);
  return compare<arith::CmpIOp>(Integer::uge, bitsOf(x) - first, Int(x->bitsOf(high) - first));
}

Mask operator&(Mask a, Mask b) { return emit<arith::AndIOp, Mask>(a, b); }
Mask operator|(Mask a, Mask b) { return emit<arith::OrIOp, Mask>(a, b); }
Mask operator^(Mask a, Mask b) { return emit<arith::XOrIOp, Mask>(a, b); }

Mask operator!(Mask a) {
  const MathSite &e = *a.site;
  return a ^ Mask{&e, splat(e.builder, e.loc, a.value.getType(), e.builder.getBoolAttr(true))};
}

Real select(Mask condition, Real yes, Real no) {
  return emit<arith::SelectOp, Real>(condition, yes, no);
}

Int bitsOf(Real x) {
  return {*x.site, arith::BitcastOp::create(x->builder, x->loc, integerType(*x.site), x.value)};
}

Real fromBits(Int bits) {
  return {*bits.site, arith::BitcastOp::create(bits->builder, bits->loc, bits->type, bits.value)};
}

Real toReal(Int n) {
  return {*n.site, arith::SIToFPOp::create(n->builder, n->loc, n->type, n.value)};
}

Int operator+(Int a, Int b) { return !b.value && !b.literal ? a : emit<arith::AddIOp, Int>(a, b); }
Int operator-(Int a, Int b) { return !b.value && !b.literal ? a : emit<arith::SubIOp, Int>(a, b); }
Int operator*(Int a, Int b) { return emit<arith::MulIOp, Int>(a, b); }
Int operator&(Int a, Int b) { return emit<arith::AndIOp, Int>(a, b); }
Int operator|(Int a, Int b) { return emit<arith::OrIOp, Int>(a, b); }
Int operator^(Int a, Int b) { return emit<arith::XOrIOp, Int>(a, b); }
Int operator<<(Int a, int count) { return emit<arith::ShLIOp, Int>(a, Int(count)); }
Int operator>>(Int a, int count) { return emit<arith::ShRUIOp, Int>(a, Int(count)); }
Int shiftRightSigned(Int a, int count) { return emit<arith::ShRSIOp, Int>(a, Int(count)); }
Mask isOdd(Int n) { return compare<arith::CmpIOp>(Integer::ne, n & 1, Int(0)); }

Real polynomial(ArrayRef<Constant> coefficients, Real x) {
  constexpr size_t kLongestChain = 7;
  Reals terms = llvm::map_to_vector<4>(coefficients, [](Constant c) { return Real(c.high); });
  // Horner's rule is one chain of dependent steps, and a CPU overlaps only so many of those. A long
  // polynomial is therefore E(x^2) + x O(x^2), or split further. Unlike Estrin's scheme, this keeps
  // few values live and gives each step just one constant, which can stay in memory.
  size_t chains = 1;
  Reals powers{x};
  for (; terms.size() > kLongestChain * chains; chains *= 2)
    powers.push_back(powers.back() * powers.back());
  for (; chains > 0; chains /= 2) {
    Real power = powers.pop_back_val();
    while (terms.size() > chains) {
      Real higher = terms.pop_back_val();
      Real &lower = terms[terms.size() - chains];
      lower = mulAdd(higher, power, lower);
    }
  }
  return terms.front();
}

Real polynomial(const Table &table, Real x) { return polynomial(x->variantOf(table), x); }

Real rational(const Ratio &ratio, Real x) {
  Real above = polynomial(ratio.above, x);
  return x->variantOf(ratio.below).empty() ? above : above / polynomial(ratio.below, x);
}

Whole Whole::nearest(Real x, double factor, int offset) {
  double shift = Whole{x, offset}.shift();
  return {factor == 1 ? x + shift : mulAdd(x, factor, shift), offset};
}

double Whole::shift() const { return 1.5 * twoTo(shifted->fractionBits()) + offset; }

Real Whole::powerOfTwo(int extra) const {
  return fromBits((lowBits() + (shifted->bias() + extra - offset)) << shifted->fractionBits());
}

Real rarely(Mask rare, Real usual, StringRef name, Operands operands,
            function_ref<Real(Operands)> formula) {
  const MathSite &e = *usual.site;
  func::FuncOp helper = helperFor(e, name, operands.size(), formula);
  auto branch = scf::IfOp::create(
      e.builder, e.loc, anyLane(e.builder, e.loc, rare.value),
      [&](OpBuilder &b, Location loc) {
        Value result = func::CallOp::create(b, loc, helper, valuesOf(e, operands)).getResult(0);
        // The other lanes keep the usual result, so that no lane depends on its neighbours.
        scf::YieldOp::create(b, loc, select(rare, Real(e, result), usual).value);
      },
      [&](OpBuilder &b, Location loc) { scf::YieldOp::create(b, loc, usual.value); });
  return {e, branch.getResult(0)};
}

Real lookUp(StringRef name, Int index, int count, function_ref<double(int)> entry) {
  const MathSite &e = *index.site;
  OpBuilder &b = e.builder;
  Type element = getElementTypeOrSelf(e.type);
  auto type = MemRefType::get(count, element);
  std::string symbol = helperName(name, e.withType(element));
  Operation *&table = e.helpers.made[symbol];
  if (!table) {
    auto entries = llvm::map_to_vector(llvm::seq(count), [&](int each) -> Attribute {
      return b.getFloatAttr(element, entry(each));
    });
    OpBuilder detached(b.getContext());
    table = memref::GlobalOp::create(
        detached, e.loc, symbol, b.getStringAttr("private"), type,
        DenseElementsAttr::get(RankedTensorType::get(count, element), entries),
        /*constant=*/true, /*alignment=*/IntegerAttr());
    e.helpers.symbols.insert(table);
  }
  Value memory = memref::GetGlobalOp::create(b, e.loc, type, SymbolTable::getSymbolName(table));
  auto vector = dyn_cast<VectorType>(e.type);
  if (vector && vector.getRank() > 0) {
    Value start = arith::ConstantIndexOp::create(b, e.loc, 0);
    Value all = splat(b, e.loc, vector.clone(b.getI1Type()), b.getBoolAttr(true));
    return {e, vector::GatherOp::create(b, e.loc, vector, memory, start, index.value, all,
                                        valueOf(e, Real(0)))};
  }
  Value place =
      vector ? vector::ExtractOp::create(b, e.loc, index.value, ArrayRef<int64_t>()) : index.value;
  place = arith::IndexCastOp::create(b, e.loc, b.getIndexType(), place);
  Value found = memref::LoadOp::create(b, e.loc, memory, place);
  return {e, vector ? vector::BroadcastOp::create(b, e.loc, vector, found) : found};
}

Reals forEachIn(const Table &table, Operands state, function_ref<Mask(Operands state)> wanted,
                function_ref<Reals(Real constant, Operands state)> update) {
  const MathSite &e = *state.front().site;
  OpBuilder &b = e.builder;
  ArrayRef<Constant> constants = e.variantOf(table);
  // Selections, because SPIR-V has no vector long enough to index.
  auto constantAt = [&](Value index) {
    MathSite scalar = e.withType(getElementTypeOrSelf(e.type));
    Real chosen = constants.front().high;
    for (int64_t i = 1; i < std::ssize(constants); ++i) {
      Value place = arith::ConstantIndexOp::create(b, e.loc, i);
      Mask here{&scalar, arith::CmpIOp::create(b, e.loc, Integer::eq, index, place)};
      chosen = select(here, constants[i].high, chosen);
    }
    Value value = valueOf(scalar, chosen);
    return Real(e, isa<VectorType>(e.type) ? vector::BroadcastOp::create(b, e.loc, e.type, value)
                                           : value);
  };
  Value end = arith::ConstantIndexOp::create(b, e.loc, std::ssize(constants));
  Value one = arith::ConstantIndexOp::create(b, e.loc, 1);
  SmallVector<Value> start = valuesOf(e, state);
  start.push_back(arith::ConstantIndexOp::create(b, e.loc, 0));
  auto loop = scf::WhileOp::create(
      b, e.loc, ValueRange(start).getTypes(), start,
      [&](OpBuilder &, Location loc, ValueRange carried) {
        Value any = anyLane(b, loc, wanted(realsOf(e, carried.drop_back())).value);
        Value left = arith::CmpIOp::create(b, loc, Integer::ult, carried.back(), end);
        scf::ConditionOp::create(b, loc, arith::AndIOp::create(b, loc, any, left), carried);
      },
      [&](OpBuilder &, Location loc, ValueRange carried) {
        Real each = constantAt(carried.back());
        Reals before = realsOf(e, carried.drop_back());
        Mask active = wanted(before);
        SmallVector<Value> next;
        for (auto [updated, kept] : llvm::zip_equal(update(each, before), before))
          next.push_back(select(active, updated, kept).value);
        next.push_back(arith::AddIOp::create(b, loc, carried.back(), one));
        scf::YieldOp::create(b, loc, next);
      });
  return realsOf(e, loop.getResults().drop_back());
}

} // namespace pleat::formula
