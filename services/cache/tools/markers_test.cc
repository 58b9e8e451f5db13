#include <gtest/gtest.h>

extern "C" {
#include "services/cache/tools/markers.h"
}

namespace {

unsigned scan(const std::string &text, size_t piece_size = 4096) {
    marker_scan state = {};
    for (size_t at = 0; at < text.size(); at += piece_size)
        marker_scan_add(&state, {&text[at], std::min(piece_size, text.size() - at)});
    return state.found;
}

TEST(Markers, AreFoundWhereverAPieceEnds) {
    std::string padding(200, ' ');
    const std::pair<const char *, unsigned> cases[] = {
        {"__TIME__", MARKER_TIME},
        {"__DATE__", MARKER_TIME},
        {"__TIMESTAMP__", MARKER_TIME},
        {"#pragma GCC \t dependency", MARKER_DEPENDENCY},
        {"#pragma clang dependency", MARKER_DEPENDENCY},
        {"?", MARKER_WILDCARD},
    };
    for (auto [word, marker] : cases)
        for (size_t piece_size = 1; piece_size < 230; piece_size++)
            ASSERT_EQ(scan(std::string(padding).append(word).append(padding), piece_size), marker)
                << word << piece_size;
}

TEST(Markers, TellTheirKind) {
    EXPECT_EQ(scan("-mtune=native"), MARKER_PROCESSOR);
    EXPECT_EQ(scan("%:getenv(A /b)"), MARKER_ENVIRONMENT);
    EXPECT_EQ(scan("global: f?o;"), MARKER_WILDCARD);
    EXPECT_EQ(scan("#pragma GCC dependency __DATE__"), MARKER_DEPENDENCY | MARKER_TIME);
    EXPECT_EQ(scan("GCCdependency"), 0U);
    EXPECT_EQ(scan("CPCH __TIME__"), MARKER_AST);
    EXPECT_EQ(scan("std::getenv(); // a dependency of __TIME"), 0U);
    EXPECT_EQ(scan("\177ELF __TIME__ ? GCC dependency"), 0U);
}

TEST(Markers, FindTheProcessorsNameInAVersion) {
    span streams[2] = {span_of_text("LLVM version 14\n"), {}};
    EXPECT_EQ(markers_in_streams(streams), 0U);
    streams[1] = span_of_text("  Host CPU: znver3\n");
    EXPECT_EQ(markers_in_streams(streams), unsigned{MARKER_PROCESSOR});
}

} // namespace
