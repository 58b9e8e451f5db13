#include <gtest/gtest.h>

extern "C" {
#include "services/cache/tools/names.h"
}

namespace {

TEST(Names, RedirectToolsWithTargetsAndVersions) {
    for (const char *path :
         {"/usr/bin/cc", "c++", "gcc-12", "x86_64-linux-gnu-g++-12", "clang++-14", "rustc",
          "clippy-driver", "ar", "llvm-ar", "aarch64-linux-gnu-ranlib", "gcc-ar", "ld.lld", "mold",
          "as", "arm-none-eabi-strip", "gfortran-12", "clang-tidy-14", "protoc-3.21.12.0"})
        EXPECT_TRUE(tool_name_is_redirected(path)) << path;
}

TEST(Names, LeaveOtherProgramsAlone) {
    for (const char *path : {"make", "tar", "ldd", "ldconfig", "cc1", "cargo", "rustup",
                             "clang-format", "gen.m4", "ptxas", "tiny-cc", "kiln-cc", "/gcc/run"})
        EXPECT_FALSE(tool_name_is_redirected(path)) << path;
}

TEST(Names, LeadToTools) {
    const std::pair<tool_id, std::vector<const char *>> cases[] = {
        {TOOL_GCC,
         {"gcc", "/usr/bin/c++", "x86_64-linux-gnu-g++-12", "arm-linux-gcc-12.3.0.br_real",
          "x86_64-w64-mingw32-gcc-12-posix"}},
        {TOOL_CLANG, {"clang-14.0", "clang++"}},
        {TOOL_LINKER, {"gcc/ld", "x86_64-linux-gnu-ld.bfd", "ld.lld-14", "rust-lld", "mold"}},
        {TOOL_AR, {"ar", "gcc-ar-12", "llvm-ar"}},
        {TOOL_RUSTC, {"rustc", "clippy-driver"}},
        {TOOL_NONE, {"", "-", "protoc-gen-go", "clang-cl", "ccache", "tar", "ldd", "rustfmt"}},
    };
    for (const auto &[expected, names] : cases)
        for (const char *name : names)
            EXPECT_EQ(tool_id_named(name), expected) << name;
}

TEST(Names, OfTheTwoDriversAgree) {
    EXPECT_TRUE(tool_names_agree("cc", "/usr/bin/clang"));
    EXPECT_FALSE(tool_names_agree("ld", "/usr/bin/clang"));
}

} // namespace
