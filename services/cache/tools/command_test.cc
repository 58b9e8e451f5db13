#include <gtest/gtest.h>

#include <sstream>

#include "libs/testing/scratch.hh"

extern "C" {
#include "libs/base/cleanup.h"
#include "services/cache/tools/lookup.h"
}

namespace {

// "SOURCE>OUTPUT", or the name of the reason.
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
    return std::string(parsed.source ?: "") + ">" + (parsed.output ?: "");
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
    };
    for (auto [line, files] : cases)
        EXPECT_EQ(classify(line), files) << line;
}

TEST(Command, SaysWhyNot) {
    const std::pair<const char *, const char *> cases[] = {
        {"gcc", "no_source"},
        {"gcc -c -x", "no_source"},
        {"rustc -vV", "no_source"},
        {"ar x x.a", "no_source"},
        {"ar rc", "no_source"},
        {"clang -c -ftime-trace m.c", "self_profile"},
        {"rustc -Z self-profile m.rs", "self_profile"},
        {"rustc -C incremental=d m.rs", "incremental"},
        {"rustc -Cincremental=d m.rs", "incremental"},
        {"rustc - --print=cfg", "standard_stream"},
        {"gcc -c -Wp,-MD,/dev/stderr m.c", "standard_stream"},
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
