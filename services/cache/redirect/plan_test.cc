#include <gtest/gtest.h>

#include <string>

extern "C" {
#include "services/cache/redirect/plan.h"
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

std::string without_library(const std::string &list) {
    std::string entry = PRELOAD_PREFIX + list;
    return plan_remove_library(entry.data(), "/k.so") ? entry.c_str() + strlen(PRELOAD_PREFIX)
                                                      : "(unset)";
}

TEST(Plan, RemovesOnlyItsOwnLibrary) {
    EXPECT_EQ(without_library("/k.so"), "(unset)");
    EXPECT_EQ(without_library(":/k.so"), "");
    EXPECT_EQ(without_library("a.so:/k.so"), "a.so");
    EXPECT_EQ(without_library("/k.so a.so"), "a.so");
    EXPECT_EQ(without_library("a.so:/k.so:/k.so:b.so"), "a.so:b.so");
    EXPECT_EQ(without_library("/x/k.so:/k.so.1"), "/x/k.so:/k.so.1");
}

TEST(Plan, SearchesPathAsExecvpDoes) {
    char path[PATH_MAX];
    setenv("PATH", "/absent:/:/bin", true);
    ASSERT_TRUE(plan_search_path("sh", path));
    EXPECT_STREQ(path, "/bin/sh");
    EXPECT_FALSE(plan_search_path("etc", path));
    EXPECT_FALSE(plan_search_path(std::string(PATH_MAX, '/').c_str(), path));
}

} // namespace
