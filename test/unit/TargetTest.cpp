#include "pleat/Target/Target.h"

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
