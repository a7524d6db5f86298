#include "pleat/Dialect/Abstract/Abstract.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Verifier.h"

#include <gtest/gtest.h>

using namespace mlir;

namespace pleat {
namespace {

template <typename T>
concept HasShape = requires(T type) { type.getShape(); };
static_assert(HasShape<RankedShaped> && HasShape<abstract::RankedType>);
static_assert(!HasShape<Shaped> && !HasShape<abstract::UnrankedType>);
static_assert(!std::is_convertible_v<Extent, int64_t> && !std::is_convertible_v<int64_t, Extent>);

constexpr Extent kFour = Extent::fixed(4);
constexpr Extent kUnknown = Extent::dynamic();
constexpr Extent kScalable = Extent::scalable(4);

/// Makes a type that Pleat has never heard of into a list of unknown length.
struct ListModel : Shaped::ExternalModel<ListModel, TupleType> {
  static Type getElementType(Type type) { return cast<TupleType>(type).getType(0); }
  static FailureOr<Shaped> cloneWith(Type, std::optional<ArrayRef<Extent>>, Type) {
    return failure();
  }
  static Value buildDim(Type, OpBuilder &builder, Location loc, Value list, Value) {
    return UnrealizedConversionCastOp::create(builder, loc, builder.getIndexType(), list)
        .getResult(0);
  }
};

struct RankedListModel : RankedShaped::ExternalModel<RankedListModel, TupleType> {
  static Shape getShape(Type) { return {kUnknown}; }
};

class ShapedTest : public testing::Test {
public:
  ShapedTest() {
    context.loadDialect<abstract::AbstractDialect>();
    builder.setInsertionPointToEnd(module->getBody());
  }

  Type type(StringRef text) { return parseType(text, &context); }

  Value value(StringRef text) {
    return UnrealizedConversionCastOp::create(builder, loc, type(text), ValueRange()).getResult(0);
  }

  Type clone(StringRef text, std::optional<ArrayRef<Extent>> shape, StringRef element = "i8") {
    return cast<Shaped>(type(text)).cloneWith(shape, type(element)).value_or(Shaped());
  }

  static StringRef maker(Value result) { return result.getDefiningOp()->getName().getStringRef(); }

  MLIRContext context;
  OpBuilder builder{&context};
  Location loc = builder.getUnknownLoc();
  OwningOpRef<ModuleOp> module = ModuleOp::create(loc);
};

TEST(Extent, KeepsItsKindsApart) {
  EXPECT_EQ(kFour.tryGetSize(), 4);
  EXPECT_EQ(kScalable.tryGetMultiplier(), 4);
  EXPECT_FALSE(kScalable.tryGetSize() || kUnknown.tryGetSize() || kFour.tryGetMultiplier());
  EXPECT_FALSE(kUnknown == Extent::fixed(0));
  EXPECT_FALSE(kFour.isCompatibleWith(kScalable));
  EXPECT_TRUE(kUnknown.isCompatibleWith(kScalable));
  EXPECT_FALSE(toBuiltinShape({kFour, kScalable}));
}

TEST(ShapedModels, ComeWithARegistry) {
  DialectRegistry registry;
  registerShapedModels(registry);
  MLIRContext with(registry), without;
  EXPECT_TRUE(isa<RankedShaped>(parseType("vector<4xf32>", &with)));
  EXPECT_FALSE(isa<Shaped>(parseType("vector<4xf32>", &without)));
}

TEST_F(ShapedTest, OnlyRankedTypesHaveAShape) {
  for (StringRef text : {"tensor<*xf32>", "memref<*xf32>", "!abstract.tensor<*xf32>"}) {
    EXPECT_FALSE(isa<RankedShaped>(type(text)));
    EXPECT_FALSE(cast<Shaped>(type(text)).tryGetShape());
    EXPECT_TRUE(cast<Shaped>(type(text)).getElementType().isF32());
  }
  for (StringRef text : {"tensor<?x4xf32>", "memref<?x4xf32>", "!abstract.tensor<?x4xf32>"}) {
    EXPECT_TRUE(cast<Shaped>(type(text)).tryGetShape() == Shape({kUnknown, kFour}));
    EXPECT_EQ(cast<RankedShaped>(type(text)).getRank(), 2);
    EXPECT_TRUE(cast<RankedShaped>(type(text)).getElementType().isF32());
  }
  EXPECT_TRUE(cast<RankedShaped>(type("vector<4x[4]xf32>")).getDimSize(1) == kScalable);
  EXPECT_FALSE(isa<Shaped>(type("f32")));
  EXPECT_FALSE(isa<ShapedType>(type("!abstract.tensor<4xf32>")));
}

TEST_F(ShapedTest, CloneKeepsTheKindOfContainer) {
  EXPECT_TRUE(clone("tensor<*xf32>", std::nullopt) == type("tensor<*xi8>"));
  EXPECT_TRUE(clone("tensor<2xf32, 7>", {{kUnknown}}) == type("tensor<?xi8, 7>"));
  EXPECT_TRUE(clone("memref<*xf32, 3>", {{kFour}}) == type("memref<4xi8, 3>"));
  EXPECT_TRUE(clone("memref<2xf32>", {{kFour, kFour}}) == type("memref<4x4xi8>"));
  EXPECT_TRUE(clone("memref<2xf32, strided<[3]>>", {{kFour}}) ==
              type("memref<4xi8, strided<[3]>>"));
  EXPECT_TRUE(clone("vector<[2]xf32>", std::nullopt) == type("vector<[2]xi8>"));
  EXPECT_TRUE(clone("vector<2xf32>", {{kFour, kScalable}}) == type("vector<4x[4]xi8>"));
  EXPECT_TRUE(clone("!abstract.tensor<*xf32>", {{kFour}}) == type("!abstract.tensor<4xi8>"));
  EXPECT_TRUE(clone("!abstract.tensor<?xf32>", std::nullopt) == type("!abstract.tensor<?xi8>"));
}

TEST_F(ShapedTest, CloneFailsWhereThereIsNoSuchType) {
  EXPECT_FALSE(clone("vector<2xf32>", {{kUnknown}}));
  EXPECT_FALSE(clone("vector<2xf32>", {{Extent::fixed(0)}}));
  EXPECT_FALSE(clone("vector<2xf32>", std::nullopt, "complex<f32>"));
  EXPECT_FALSE(clone("tensor<2xf32>", {{kScalable}}));
  EXPECT_FALSE(clone("!abstract.tensor<2xf32>", {{kScalable}}));
  EXPECT_FALSE(clone("memref<2xf32, strided<[3]>>", {{kFour, kFour}}));
}

TEST_F(ShapedTest, EachTypeGetsItsOwnOps) {
  for (std::string dialect : {"tensor", "memref", "abstract"}) {
    std::string name = dialect == "abstract" ? "!abstract.tensor" : dialect;
    Value ranked = value(name + "<?x4xf32>");
    Value unranked = value(name + "<*xf32>");
    EXPECT_EQ(maker(createDimOp(builder, loc, ranked, 0)), dialect + ".dim");
    EXPECT_EQ(maker(createDimOp(builder, loc, unranked, 1)), dialect + ".dim");
    EXPECT_EQ(maker(createRankOp(builder, loc, unranked)), dialect + ".rank");
    EXPECT_EQ(getConstantIntValue(createDimOp(builder, loc, ranked, 1)), 4);
    EXPECT_EQ(getConstantIntValue(createRankOp(builder, loc, ranked)), 2);
  }
  EXPECT_TRUE(succeeded(verify(*module)));
}

TEST_F(ShapedTest, AVectorHasConstantAndScalableSizes) {
  Value vector = value("vector<3x[8]xf32>");
  EXPECT_EQ(getConstantIntValue(createDimOp(builder, loc, vector, 0)), 3);
  auto product = createDimOp(builder, loc, vector, 1).getDefiningOp<arith::MulIOp>();
  ASSERT_TRUE(product);
  EXPECT_EQ(maker(product.getLhs()), "vector.vscale");
  EXPECT_EQ(getConstantIntValue(product.getRhs()), 8);
  EXPECT_EQ(maker(createDimOp(builder, loc, vector, value("index"))), "arith.select");
  EXPECT_TRUE(succeeded(verify(*module)));
}

TEST_F(ShapedTest, SizesFold) {
  Value size = value("index");
  Value made = abstract::MakeOp::create(
      builder, loc, ArrayRef<OpFoldResult>{builder.getIndexAttr(4), size}, builder.getF32Type());
  SmallVector<OpFoldResult> sizes = createSizes(builder, loc, cast<TypedValue<RankedShaped>>(made));
  EXPECT_TRUE(sizes == SmallVector<OpFoldResult>({builder.getIndexAttr(4), size}));
}

TEST_F(ShapedTest, AClientsDimOpIsItsOwn) {
  Value tensor = value("tensor<?x4xf32>");
  Value mine = value("index");
  auto custom = [&](OpBuilder &, Location, Value shaped, Value) {
    return isa<TensorType>(shaped.getType()) ? mine : Value();
  };
  EXPECT_TRUE(createDimOp(builder, loc, tensor, 0, custom) == mine);
  EXPECT_EQ(getConstantIntValue(createDimOp(builder, loc, tensor, 1, custom)), 4);
  EXPECT_EQ(maker(createDimOp(builder, loc, value("memref<?xf32>"), 0, custom)), "memref.dim");
  EXPECT_EQ(maker(createDimOp(builder, loc, tensor, 0)), "tensor.dim");
}

TEST_F(ShapedTest, OtherTypesCanJoin) {
  TupleType::attachInterface<ListModel, RankedListModel>(context);
  Value list = value("tuple<i8>");
  EXPECT_EQ(getConstantIntValue(createRankOp(builder, loc, list)), 1);
  EXPECT_TRUE(createDimOp(builder, loc, list, 0).getDefiningOp()->getOperand(0) == list);
  EXPECT_TRUE(abstract::getAbstractType(list.getType()) == type("!abstract.tensor<?xi8>"));
}

} // namespace
} // namespace pleat
