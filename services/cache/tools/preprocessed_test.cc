#include <gtest/gtest.h>

extern "C" {
#include "services/cache/tools/c/preprocessed.h"
}

namespace {

std::string filter(const std::string &text, bool *is_faithful = nullptr) {
    buffer out = {};
    bool result = preprocessed_filter({text.data(), text.size()}, &out);
    std::string visible(out.data, out.data + out.size);
    buffer_cleanup(&out);
    if (is_faithful)
        *is_faithful = result;
    return visible;
}

bool shows(const std::string &text, const char *word = "/root") {
    return filter(text).find(word) != std::string::npos;
}

const std::string declaration = "extern void __assert_fail (const char *e, const char *f)"
                                " noexcept (true) __attribute__ ((__noreturn__));\n";
const std::string call =
    "void f(int x) { x ? void (0) : __assert_fail (\"x\",\n"
    "# 3 \"/root/m.c\" 3 4\n\"/root/m.c\", 3, __extension__ __PRETTY_FUNCTION__); }\n";

TEST(Preprocessed, LeavesOutLineMarkersOnly) {
    EXPECT_FALSE(shows("# 1 \"/root/m.c\"\nint x;\n# 2 \"/root/m.c\" 2"));
    EXPECT_TRUE(shows("#pragma message \"/root/m.c\"\n"));
    EXPECT_TRUE(shows("char s[] = R\"x(\n# 1 \")x\" \"/root/m.c\"\n;"));
    EXPECT_TRUE(shows("nop # it's \"/root/m.S\"\n"));
}

TEST(Preprocessed, JoinsAndDecodesStrings) {
    EXPECT_TRUE(shows("f(\"/r\"\n# 2 \"m.c\"\n \"\\157\\x6ft\");"));
    EXPECT_TRUE(shows("int n = 1'000; char c = '\"'; f(\"/ro\" \"ot\");"));
}

TEST(Preprocessed, LeavesOutWhatGoesStraightToAnAssertionHandler) {
    EXPECT_FALSE(shows(declaration + call));
    EXPECT_FALSE(shows(declaration + call, "__PRETTY_FUNCTION__"));
    EXPECT_FALSE(shows("inline void __glibcxx_assert_fail() {}" + declaration + call));
    EXPECT_TRUE(shows(declaration + "void f() { __assert_fail(\"x\", \"/root/m.c\" + 1); }"));
    EXPECT_TRUE(shows(declaration + "void f() { __assert_fail(\"x\", g(\"/root/m.c\")); }"));
}

TEST(Preprocessed, KeepsItIfTheUnitMayDefineTheHandler) {
    for (const char *definition : {
             "void __assert_fail(const char *e, const char *f) noexcept { n = strlen(f); }",
             "void __assert_fail(e, f) char *e, *f; {}",
             "void __assert_fail(const char *, const char *) __attribute__((alias(\"mine\")));",
             "void mine(const char *, const char *) asm(\"__assert\" \"_fail\");",
             "struct __assert_fail;",
             "auto __assert_fail = [](auto...) {};",
             "Measure __assert_fail(1);",
             "#pragma redefine_extname mine __assert_fail\n",
         })
        EXPECT_TRUE(shows(std::string(declaration).append(call).append(definition))) << definition;
}

TEST(Preprocessed, TellsWhereAFunctionIsNamedAfterAType) {
    const char *name = "__PRETTY_FUNCTION__";
    EXPECT_TRUE(shows("template<class T> operator T() { f(); { } return __func__; }", name));
    EXPECT_FALSE(shows("operator T() { return 1; } void f() { g(__func__); }", name));
    EXPECT_FALSE(shows("operator T(); void f() { g(__func__); }", name));
    EXPECT_FALSE(shows("int operator()() { g(__func__); }", name));
}

TEST(Preprocessed, IsUnfaithfulAfterAPragmaThatDefinesMacros) {
    bool is_faithful;
    filter("# 1 \"/usr/lib/gcc/x/12/include/immintrin.h\" 3\n#pragma GCC target(\"avx\")\n",
           &is_faithful);
    EXPECT_TRUE(is_faithful);
    filter("# 1 \"m.c\"\n#pragma GCC optimize(\"O2\")\n", &is_faithful);
    EXPECT_FALSE(is_faithful);
}

TEST(Preprocessed, TakesTextThatEndsAnywhere) {
    std::string text = declaration + call + "R\"d(raw)d\" '\\'' \"\\x41\\1\" operator T(){}";
    for (size_t size = 0; size <= text.size(); size++) {
        std::vector<char> exact(text.begin(), text.begin() + static_cast<long>(size));
        buffer out = {};
        preprocessed_filter({exact.data(), size}, &out);
        EXPECT_FALSE(out.failed);
        buffer_cleanup(&out);
    }
}

} // namespace
