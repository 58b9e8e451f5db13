#include "libs/testing/scratch.hh"

#include <sstream>
#include <vector>

extern "C" {
#include "services/cache/tools/lookup.h"
#include "services/cache/tools/output_allowlist.h"
}

namespace {

class OutputAllowlist : public testing::Test {
  protected:
    void SetUp() override {
        scratch.write("out/keep", "");
        std::filesystem::current_path(scratch.root());
        std::filesystem::create_directory_symlink("out", "link");
    }

    // Those of the paths that the command admits.
    std::string admitted(const std::string &line, const std::string &paths, uint32_t mode = 0666,
                         uint32_t flags = 0) {
        std::vector<std::string> words = split(line);
        std::vector<char *> argv;
        argv.reserve(words.size() + 1);
        for (std::string &word : words)
            argv.push_back(word.data());
        argv.push_back(nullptr);
        struct command command;
        command_parse(argv.data(), &command);
        struct buffer output_allowlist = {};
        output_allowlist_encode(&command, &output_allowlist);
        std::string found;
        for (const std::string &path : split(paths)) {
            std::string absolute = scratch / path;
            struct output output = {absolute.c_str(), mode, flags};
            if (output_allowlist_contains(buffer_span(&output_allowlist), &output))
                found += (found.empty() ? "" : " ") + path;
        }
        buffer_cleanup(&output_allowlist);
        command_cleanup(&command);
        return found;
    }

    static std::vector<std::string> split(const std::string &text) {
        std::istringstream in(text);
        return {std::istream_iterator<std::string>(in), {}};
    }

    Scratch scratch;
};

TEST_F(OutputAllowlist, SiblingsShareTheOutputsStemAndDirectory) {
    EXPECT_EQ(admitted("gcc -c m.c -o out/m.c.o",
                       "out/m.c.o out/m.c.dwo out/m.c out/m.d m.c.o out/m.c. out/m.c.d/x"),
              "out/m.c.o out/m.c.dwo");
}

TEST_F(OutputAllowlist, ASourceIsNoSibling) {
    EXPECT_EQ(admitted("gcc -c m.c -o m.o", "m.c m.h m.inc m.sh m.ld m.s m.rs m.d m.pcm"),
              "m.d m.pcm");
    EXPECT_EQ(admitted("gcc -S m.c", "m.c m.s"), "m.s");
    EXPECT_EQ(admitted("rustc m.rs", "m.rs m m.d libm.rlib lib"), "m m.d libm.rlib");
}

TEST_F(OutputAllowlist, ADotAtTheStartIsNoExtension) {
    EXPECT_EQ(admitted("gcc m.c -o .app", ".app .app.map .bashrc .. ."), ".app .app.map");
}

TEST_F(OutputAllowlist, PathsAreThoseWithoutLinks) {
    EXPECT_EQ(admitted("gcc -c m.c -o link/m.o", "link/m.o out/m.o out/../out/m.o"), "out/m.o");
}

TEST_F(OutputAllowlist, OtherNamedOutputsHaveNoSiblings) {
    EXPECT_EQ(admitted("gcc m.c -o app -MF a.d -Wl,-Map=b.map,--dependency-file,c.d -Xlinker -Map "
                       "-Xlinker d.map -include e.d",
                       "a.d a.x b.map c.d d.map e.d a.out"),
              "a.d b.map c.d d.map");
}

TEST_F(OutputAllowlist, ACratesFilesHaveItsWholeName) {
    EXPECT_EQ(
        admitted(
            "rustc l.rs --crate-name x -Cextra-filename=-1 --out-dir out "
            "--emit=link,dep-info=l.dep",
            "out/libx-1.rlib out/x-1.d out/x-1 out/libx-12.rlib out/liby-1.rlib libx-1.rlib l.dep"),
        "out/libx-1.rlib out/x-1.d out/x-1 l.dep");
}

TEST_F(OutputAllowlist, ACrateMayHaveNoSourceFile) {
    EXPECT_EQ(admitted("rustc -", "rust_out librust_out.rlib m"), "rust_out librust_out.rlib");
    EXPECT_EQ(admitted("rustc -vV", "rust_out lib.rlib"), "");
}

TEST_F(OutputAllowlist, ACratesListingsMustBeAskedFor) {
    EXPECT_EQ(admitted("rustc m.rs --emit=link,asm", "m.s m.ll libm.s"), "m.s");
    EXPECT_EQ(admitted("rustc m.rs --emit llvm-ir,asm=x.s", "m.s m.ll x.s"), "m.ll x.s");
}

TEST_F(OutputAllowlist, GccsModulesAreThoseOfItsMapperFile) {
    scratch.write("map", "$root .\na out/a.gcm\nb b.c\n");
    EXPECT_EQ(admitted("g++ -fmodule-mapper=map -c m.cc -o m.o", "out/a.gcm b.c m.gcm m.ddi"),
              "out/a.gcm m.ddi");
    EXPECT_EQ(admitted("g++ -E m.cc -fdeps-file=x.json -o m.i", "x.json"), "x.json");
}

TEST_F(OutputAllowlist, NeitherSetuidNorDirectories) {
    EXPECT_EQ(admitted("gcc m.c -o app", "app", 04755), "");
    EXPECT_EQ(admitted("gcc m.c -o app", "app", 0755, OUTPUT_DIRECTORY), "");
    EXPECT_EQ(admitted("gcc m.c -o app", "app", 0755), "app");
}

} // namespace
