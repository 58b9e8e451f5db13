#include <gtest/gtest.h>

extern "C" {
#include "services/cache/tools/c/linker_script.h"
}

namespace {

bool is_blind(const std::string &rules) {
    std::string text = "SECTIONS { .x : { " + rules + " } }";
    return linker_script_is_blind({text.data(), text.size()});
}

TEST(LinkerScript, MayPickFilesByTheirOwnNames) {
    for (const char *rules : {
             "*(.text .text.*)",
             "KEEP (*crtbegin?.o(.ctors)) KEEP (*(EXCLUDE_FILE (*crtend.o) .ctors))",
             "*(SORT_BY_INIT_PRIORITY(.init_array.*)) *(.data)",
             "*libc.a:*(.text) boot/*.o(.text)",
             ". = a ? 4*1024 : 2 * b; /* not a *pattern* */ } /DISCARD/ : { *(.comment)",
         })
        EXPECT_TRUE(is_blind(rules)) << rules;
}

TEST(LinkerScript, MayNotPickOrSortThemByTheirDirectories) {
    for (const char *rules : {
             "*/boot/*.o(.text)",
             "*boot*(.text)",
             "*boot/f.o(.text)",
             "*boot?f.o(.text)",
             "\"/*/boot/*\"(.text)",
             "/home/*(.text)",
             "\"*my dir*\"(.text)",
             "*a,b*(.text)",
             "[/]home*(.text)",
             "*vendor*:f.o(.text)",
             "*(EXCLUDE_FILE(*vendor*) .text)",
             "SORT(*)(.text)",
             "KEEP(SORT_BY_NAME ( *.o )(.text))",
         })
        EXPECT_FALSE(is_blind(rules)) << rules;
}

TEST(LinkerScript, OfVersionsHasNoPatternsForFiles) {
    EXPECT_TRUE(linker_script_is_blind(span_of_text("V1 { global: *api*; local: *; };")));
}

TEST(LinkerScript, EntersARootByARelativePathOnly) {
    EXPECT_TRUE(linker_script_may_enter(span_of_text("INPUT(lib/f.o)"), "/home/lib"));
    EXPECT_TRUE(linker_script_may_enter(span_of_text("INPUT(home/lib/f.o)"), "/home/lib"));
    EXPECT_TRUE(linker_script_may_enter(span_of_text("INPUT(\"my lib/f.o\")"), "/home/my lib"));
    EXPECT_FALSE(linker_script_may_enter(span_of_text("GROUP(/usr/lib/libc.a)"), "/home/lib"));
}

} // namespace
