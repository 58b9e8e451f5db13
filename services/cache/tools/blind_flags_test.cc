#include <gtest/gtest.h>

#include <iterator>
#include <sstream>

extern "C" {
#include "services/cache/tools/c/blind_flags.h"
#include "services/cache/tools/lookup.h"
}

namespace {

std::string exception_in(const std::string &line) {
    std::istringstream in(line);
    std::vector<std::string> words(std::istream_iterator<std::string>(in), {});
    std::vector<char *> argv(words.size() + 1);
    for (size_t i = 0; i < words.size(); i++)
        argv[i] = words[i].data();
    command parsed;
    command_parse(argv.data(), &parsed);
    const char *flag = parsed.rules->find_path_flag(&parsed);
    std::string result = flag ? flag : "";
    command_cleanup(&parsed);
    return result;
}

TEST(BlindFlags, CoverWhatBuildSystemsPass) {
    for (const char *line : {
             "c++ -DX=1 -I a -isystem b -O2 -g -std=gnu++17 -fPIC -Wall -MD -MT o -MF d -o o -c "
             "m.cc",
             "clang -Xclang -fcolor-diagnostics -fsanitize=address,undefined -x c -c m",
             "cc m.o -Wl,--as-needed -Wl,-O1,-z,now -Wl,-rpath,$ORIGIN -Xlinker --gc-sections -lm",
             "ld -m elf_x86_64 -T x.ld --start-group -lc --end-group -o m m.o",
             "gcc -specs=/usr/lib/rpm/redhat/redhat-hardened-ld m.o -Wl,-dT,notes.ld "
             "-Wl,--package-metadata=%7B%7D -Wl,-retain-symbols-file -Wl,x.exp",
             "clang --config /usr/lib/rpm/redhat/redhat-hardened-clang.cfg -fdebug-macro -c m.c",
             "ar csrDT x.a first.o",
             "ranlib first.a",
             "rustc --crate-name l --edition=2021 l.rs -C opt-level=3 -Cdebug_assertions=off "
             "--cfg -x -C link-arg=-Wl,-z,now --warn=clippy::all -L dependency=d",
         })
        EXPECT_EQ(exception_in(line), "") << line;
}

TEST(BlindFlags, LeaveOutAllOthers) {
    for (auto [command, flag] : std::vector<std::pair<std::string, std::string>>{
             {"gcc -c m.c", "-fflag-of-next-year"},
             {"gcc -c m.c", "--coverage"},
             {"clang -c m.c", "--config=./own.cfg"},
             {"gcc -c m.c", "-fsanitize=address,hwaddress"},
             {"gcc -c m.c", "-Wp,-MD,m.d,-fprofile-use"},
             {"gcc -c m.c", "-Wa,-adhln"},
             {"clang -c m.c -Xclang", "-fsanitize-ignorelist=x"},
             {"gcc m.o", "-Wl,-z,now,--remap-inputs=a=b"},
             {"gcc m.o", "-Wl,@flags"},
             {"gcc m.o", "-l:project/x.a"},
             {"gcc m.o -Xlinker", "--print-map"},
             {"ld m.o", "--format=binary"},
             {"rustc l.rs", "-Zlocation-detail=file"},
             {"rustc l.rs -C", "instrument-coverage"},
             {"rustc l.rs --codegen", "link-arg=-Wl,-M"},
         })
        EXPECT_EQ(exception_in(command.append(" ").append(flag)), flag);
    EXPECT_EQ(exception_in("clang -c m.c -mllvm -x"), "-mllvm");
    EXPECT_EQ(exception_in("ar rcfP x.a m.o"), "rcfP");
}

TEST(BlindFlags, AreFoundInSpecs) {
    EXPECT_TRUE(blind_flags_cover_text(span_of_text("*self_spec:\n+ %{!r:%{!fpie:-fPIE -pie}}")));
    EXPECT_FALSE(blind_flags_cover_text(span_of_text("*cc1:\n+ %{!r:-fprofile-use}")));
    EXPECT_FALSE(blind_flags_cover_text(span_of_text("*cc1:\n+ -f%(other)")));
}

} // namespace
