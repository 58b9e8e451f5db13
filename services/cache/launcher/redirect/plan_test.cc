#include <gtest/gtest.h>

extern "C" {
#include "services/cache/launcher/redirect/plan.h"
}

namespace {

TEST(Plan, KnowsToolsWithTargetsAndVersions) {
    for (const char *path :
         {"/usr/bin/cc", "c++", "gcc-12", "x86_64-linux-gnu-g++-12", "clang++-14", "rustc",
          "clippy-driver", "ar", "llvm-ar", "aarch64-linux-gnu-ranlib", "gcc-ar", "ld.lld", "mold"})
        EXPECT_TRUE(plan_knows_tool(path)) << path;
}

TEST(Plan, LeavesOtherProgramsAlone) {
    for (const char *path : {"make", "tar", "ldd", "ldconfig", "cc1", "as", "cargo", "rustup",
                             "clang-format", "clang-tidy", "tiny-cc", "kiln-cc", "/gcc/run"})
        EXPECT_FALSE(plan_knows_tool(path)) << path;
}

} // namespace
