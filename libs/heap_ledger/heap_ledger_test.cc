#include "libs/testing/scratch.hh"

extern "C" {
#include "libs/heap_ledger/allocators.h"
#include "libs/heap_ledger/session.h"
}

namespace {

using namespace std::string_literals;

TEST(Sampling, NumbersSurviveTheEnvironmentAndWrongOnesAreReported) {
    static std::string reported;
    auto report = [](const char *name, const char *text) { reported += name + ": "s + text; };
    heap_sampling given = {4096, 0, 1 << 20, UINT64_MAX};
    static char entries[HEAP_SAMPLING_VARIABLE_COUNT][HEAP_SAMPLING_ENTRY_BYTES];
    std::string all;
    for (size_t i = 0; i < HEAP_SAMPLING_VARIABLE_COUNT; i++) {
        if (heap_sampling_format(&given, i, entries[i]))
            putenv(entries[i]);
        all += entries[i] + ","s;
    }
    EXPECT_EQ(all, "KILN_HEAP_SAMPLE_BYTES=4096,,KILN_HEAP_MAX_LEDGER_SIZE=1048576,"
                   "KILN_HEAP_SEED=18446744073709551615,");
    setenv("KILN_HEAP_MAX_ALLOCATION", "lots", true);
    heap_sampling read = heap_sampling_from_environment(report);
    EXPECT_EQ(memcmp(&read, &given, sizeof(read)), 0);
    EXPECT_EQ(reported, "KILN_HEAP_MAX_ALLOCATION: lots");
    setenv("KILN_HEAP_MAX_ALLOCATION", "2K", true);
    EXPECT_EQ(heap_sampling_from_environment(report).max_allocation_bytes, 2048u);
}

TEST(Allocators, EachShowsByItsSymbolsOrItsLibrary) {
    EXPECT_STREQ(allocator_skip_prefix("_rjem_sdallocx"), "sdallocx");
    EXPECT_STREQ(allocator_skip_prefix("realloc"), "realloc");
    EXPECT_TRUE(allocator_is_entry_point("mi_malloc_aligned"));
    EXPECT_FALSE(allocator_is_entry_point("xmalloc"));
    EXPECT_STREQ(allocator_mark_of_library("libtcmalloc_minimal.so.4"), "tc_malloc");
    EXPECT_EQ(allocator_mark_of_library("libc.so.6"), nullptr);
    std::string plain = "malloc\0mi_free_list\0"s, own = plain + "sdallocx\0"s;
    EXPECT_FALSE(allocator_api_is_named_in({plain.data(), plain.size()}));
    EXPECT_TRUE(allocator_api_is_named_in({own.data(), own.size()}));
}

TEST(Unseen, OnlyAProgramThatWritesNoLedgerGetsANoteWithoutItsSecrets) {
    Scratch session;
    const char *arguments[] = {"tool", "hunter2hunter2", nullptr};
    const char *environment[] = {"MY_TOKEN=hunter2hunter2", nullptr};
    started_program program = {"/absent/tool",
                               IMAGE_DYNAMIC,
                               (char *const *)arguments,
                               (char *const *)environment,
                               7,
                               5,
                               3};
    EXPECT_FALSE(ledger_note_if_unseen(session.root().c_str(), &program, nullptr));
    program.kind = IMAGE_STATIC;
    started_program launcher = program;
    launcher.path = "/absent/kiln-cc";
    EXPECT_FALSE(ledger_note_if_unseen(session.root().c_str(), &launcher, nullptr));
    EXPECT_TRUE(std::filesystem::is_empty(session.root()));

    char path[PATH_MAX];
    ASSERT_TRUE(ledger_note_if_unseen(session.root().c_str(), &program, path));
    ledger_header header = {};
    std::ifstream(path).read(reinterpret_cast<char *>(&header), sizeof(header));
    EXPECT_EQ(header.coverage, COVERAGE_STATIC);
    EXPECT_STREQ(header.command, "tool ***");
    EXPECT_EQ(header.process_id, 7u);
    EXPECT_EQ(header.parent_id, 5u);
    EXPECT_EQ(header.command_id, 3u);
}

} // namespace
