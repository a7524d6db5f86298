#include "pleat/Target/Target.h"

#include "Target/Host.h"

#include <gtest/gtest.h>

using pleat::Target;

TEST(Target, RegistersFollowTheCpu) {
  EXPECT_EQ(llvm::cantFail(Target::lookup("x86-64")).vectorBits, 128);
  EXPECT_EQ(llvm::cantFail(Target::lookup("x86-64", "znver3")).vectorBits, 256);
  EXPECT_EQ(llvm::cantFail(Target::lookup("x86-64", "skylake-avx512")).vectorRegisters, 32);
  EXPECT_FALSE(llvm::cantFail(Target::lookup("x86-64", "x86-64-v2")).hasFMA);
  EXPECT_TRUE(llvm::cantFail(Target::lookup("x86-64", "x86-64-v3")).hasFMA);
}

TEST(Target, UnknownNamesAreExplained) {
  EXPECT_NE(llvm::toString(Target::lookup("vax").takeError()).find("vax"), std::string::npos);
  EXPECT_NE(llvm::toString(Target::lookup("x86-64", "i386").takeError()).find("i386"),
            std::string::npos);
}

TEST(Target, NativeIsTheBestThatTheMachineRuns) {
  auto arm = [](const llvm::StringMap<bool> &features) {
    return llvm::cantFail(pleat::describeHost("aarch64-unknown-linux-gnu", "generic", features));
  };
  auto named = [](llvm::StringRef name) { return llvm::cantFail(Target::lookup(name)).features; };
  EXPECT_EQ(arm({{"neon", true}, {"sve", false}}).features, named("aarch64-neon"));
  EXPECT_EQ(arm({{"sme", true}}).features, named("aarch64-neon"));
  EXPECT_EQ(arm({{"sve", true}, {"sve2", true}}).features, named("aarch64-sve"));
  EXPECT_EQ(arm({{"sve", true}, {"sve2", true}, {"sme", true}}).features, named("aarch64-sme"));

  auto riscv = [](bool hasVectors) {
    return pleat::describeHost("riscv64-unknown-linux-gnu", "generic", {{"v", hasVectors}});
  };
  EXPECT_EQ(llvm::cantFail(riscv(true)).features, named("riscv64-v"));
  EXPECT_NE(llvm::toString(riscv(false).takeError()).find("V extension"), std::string::npos);
}
