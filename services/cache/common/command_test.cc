#include <gtest/gtest.h>

#include <sstream>

extern "C" {
#include "services/cache/common/command.h"
}

namespace {

// The source, or the name of the reason.
std::string classify(const std::string &line) {
    std::istringstream stream(line);
    std::vector<std::string> words;
    for (std::string word; stream >> word;)
        words.push_back(word);
    std::vector<char *> argv(words.size() + 1);
    for (size_t i = 0; i < words.size(); i++)
        argv[i] = words[i].data();
    const char *source = nullptr;
    reason why = command_classify(argv.data(), &source);
    return why ? reason_name(why) : source;
}

TEST(Command, KnowsDriversByName) {
    for (const char *name :
         {"gcc", "/usr/bin/c++", "x86_64-linux-gnu-g++-12", "clang-14.0", "clang++",
          "arm-linux-gcc-12.3.0.br_real", "x86_64-w64-mingw32-gcc-12-posix"})
        EXPECT_TRUE(command_is_driver(name)) << name;
    for (const char *name : {"", "-", "gcc-ar-12", "clang-tidy", "clang-cl", "ccache", "gcc/ld"})
        EXPECT_FALSE(command_is_driver(name)) << name;
}

TEST(Command, FindsTheSourceAmongTheValuesOfOptions) {
    EXPECT_EQ(classify("gcc -include x.h -MT a.c -MF b.c -o out.s -S m.c"), "m.c");
    EXPECT_EQ(classify("clang -Xclang -include -Xclang x.h -c m.cc"), "m.cc");
    EXPECT_EQ(classify("gcc -xc++ -c table.h"), "table.h");
    EXPECT_EQ(classify("gcc -x c-header -x none -c m.S"), "m.S");
    EXPECT_EQ(classify("./any-wrapper -c m.c"), "m.c");
}

TEST(Command, SaysWhyNot) {
    const std::pair<const char *, const char *> cases[] = {
        {"gcc", "no_source"},
        {"gcc -c -x", "no_source"},
        {"gcc -c m.f90 -o", "no_source"},
        {"gcc m.o", "link"},
        {"gcc -c -E m.c", "preprocess"},
        {"gcc m.h", "precompiled"},
        {"clang -c m.cppm", "precompiled"},
        {"clang -c -fmodule-file=a.pcm m.cc", "precompiled"},
        {"clang -c -ftime-trace m.c", "self_profile"},
        {"gcc -c -Wp,-MD,/dev/stderr m.c", "standard_stream"},
        {"rustc --crate-type lib l.rs", "unsupported_tool"},
    };
    for (auto [line, why] : cases)
        EXPECT_EQ(classify(line), why) << line;
}

} // namespace
