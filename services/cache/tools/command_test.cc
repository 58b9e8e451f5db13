#include <gtest/gtest.h>

#include <sstream>

#include "libs/testing/scratch.hh"

extern "C" {
#include "libs/base/cleanup.h"
#include "services/cache/tools/lookup.h"
}

namespace {

// "SOURCE>OUTPUT", "question", or the name of the reason.
std::string classify(const std::string &line) {
    std::istringstream stream(line);
    std::vector<std::string> words;
    for (std::string word; stream >> word;)
        words.push_back(word);
    std::vector<char *> argv(words.size() + 1);
    for (size_t i = 0; i < words.size(); i++)
        argv[i] = words[i].data();
    AUTO(command) command parsed;
    command_parse(argv.data(), &parsed);
    if (parsed.reason)
        return reason_name(parsed.reason);
    if (parsed.is_question)
        return "question";
    return std::string(parsed.input_stream ? "(stdin)" : "") + (parsed.source ?: "") + ">" +
           (parsed.output_stream ? "(stdout)" : "") + (parsed.output ?: "");
}

TEST(Command, FindsSourceAndOutputAmongTheValuesOfOptions) {
    const std::pair<const char *, const char *> cases[] = {
        {"gcc -include x.h -MT a.c -MF b.c -o out.s -S m.c", "m.c>out.s"},
        {"clang -Xclang -include -Xclang x.h -c m.cc", "m.cc>"},
        {"gcc -xc++ -c table -otable.o", "table>table.o"},
        {"gcc -x c-header -x none -c m.S", "m.S>"},
        {"gcc m.o -o m", ">m"},
        {"./any-wrapper -c m.c", "m.c>"},
        {"./any-wrapper m.o -o m", ">m"},
        {"rustc --crate-name a --cfg b.rs src/lib.rs -C opt-level=3", "src/lib.rs>"},
        {"clippy-driver /bin/rustc m.rs -o m", "m.rs>m"},
        {"./any-wrapper rustc m.rs", "m.rs>"},
        {"ar rcs x.a m.o", ">x.a"},
        {"ar --plugin p.so -r -b n.o x.a m.o", ">x.a"},
        {"ranlib -D x.a", ">x.a"},
        {"objcopy -O binary m m.bin", "m>m.bin"},
        {"objcopy -R .comment m.o", ">m.o"},
        {"strip -K main m -o n", "m>n"},
        {"as -I include --defsym a=1 m.s", "m.s>a.out"},
        {"gfortran -J a.f -c m.F90 -o m.o", "m.F90>m.o"},
        {"nvcc -odir out -ccbin g++ -c k.cu -o=k.o", "k.cu>k.o"},
        {"clang-tidy -p build m.cc -- -include x.h -o m.o", "m.cc>"},
        {"protoc -I a.proto b.proto -oset", "b.proto>set"},
        {"bison -p x g.y --output=g.c", "g.y>g.c"},
    };
    for (auto [line, files] : cases)
        EXPECT_EQ(classify(line), files) << line;
}

TEST(Command, KnowsAQuestion) {
    for (const char *line : {"gcc", "gcc -c -x", "gcc --version", "clang -print-search-dirs",
                             "gcc -I include -dumpmachine", "ld -v", "rustc -vV",
                             "rustc - --print=cfg", "ar --version", "ranlib -V"})
        EXPECT_EQ(classify(line), "question") << line;
    EXPECT_EQ(classify("gcc -v m.c"), "m.c>");
    EXPECT_EQ(classify("gcc -v m.o"), ">");
    EXPECT_EQ(classify("gcc -lm -o m"), ">m");
    EXPECT_EQ(classify("rustc --print=cfg m.rs"), "m.rs>");
}

TEST(Command, FindsTheStreamsThatStandForFiles) {
    const std::pair<const char *, const char *> cases[] = {
        {"gcc -xc -c - -o m.o", "(stdin)>m.o"},    {"gcc -E -", "(stdin)>"},
        {"gcc -S m.c -o -", "m.c>(stdout)"},       {"clang -E m.c -o-", "m.c>(stdout)"},
        {"gcc -xc -S -o - -", "(stdin)>(stdout)"}, {"rustc - -o m", "(stdin)>m"},
    };
    for (auto [line, files] : cases)
        EXPECT_EQ(classify(line), files) << line;
}

TEST(Command, SaysWhyNot) {
    const std::pair<const char *, const char *> cases[] = {
        {"ar", "no_source"},
        {"ar t x.a", "no_source"},
        {"ar x x.a", "no_source"},
        {"ar rc", "no_source"},
        {"clang -c -ftime-trace m.c", "self_profile"},
        {"rustc -Z self-profile m.rs", "self_profile"},
        {"rustc -C incremental=d m.rs", "incremental"},
        {"rustc -Cincremental=d m.rs", "incremental"},
        {"gcc -c m.c -o -", "standard_stream"},
        {"gcc -E m.c -MD -MF -", "standard_stream"},
        {"gcc -xc -E - -", "standard_stream"},
        {"./any-wrapper -S m.c -o -", "standard_stream"},
        {"./any-wrapper --version", "unsupported_tool"},
        {"gcc -c -Wp,-MD,/dev/stderr m.c", "standard_stream"},
        {"as -o m.o", "standard_stream"},
        {"as -alg=list m.s", "time_macros"},
        {"nvcc --run k.cu", "side_effect"},
        {"ptxas k.ptx", "unsupported_tool"},
        {"clang-tidy --enable-check-profile m.c", "self_profile"},
        {"cat m.c", "unsupported_tool"},
    };
    for (auto [line, why] : cases)
        EXPECT_EQ(classify(line), why) << line;
}

TEST(Command, ReadsResponseFilesAsItsToolDoes) {
    Scratch scratch;
    const std::tuple<const char *, const char *, const char *> cases[] = {
        {"gcc", "-c 'a b.c' -o \"c 'd\"", "a b.c>c 'd"},
        {"gcc", "\xef\xbb\xbf-o\r\na\\ b\r\nm.c\r\n", "m.c>a b"},
        {"gcc", "'unended.c", "unended.c>"},
        {"rustc", "-o\r\n'a b'\r\nm.rs", "m.rs>'a b'"},
    };
    for (auto [tool, text, files] : cases) {
        scratch.write("flags", text);
        EXPECT_EQ(classify(std::string(tool) + " @" + (scratch / "flags")), files) << text;
    }
}

} // namespace
