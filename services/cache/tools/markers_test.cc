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
    for (const char *word : {"__TIME__", "__DATE__", "__TIMESTAMP__", "#pragma GCC \t dependency"})
        for (size_t piece_size = 1; piece_size < 230; piece_size++)
            ASSERT_EQ(scan(std::string(padding).append(word).append(padding), piece_size),
                      MARKER_TIME)
                << word << piece_size;
}

TEST(Markers, TellTheirKind) {
    EXPECT_EQ(scan("-mtune=native"), MARKER_PROCESSOR);
    EXPECT_EQ(scan("%:getenv(A /b)"), MARKER_ENVIRONMENT);
    EXPECT_EQ(scan("CPCH __TIME__"), MARKER_CLANG_AST);
    EXPECT_EQ(scan("std::getenv(); // a dependency of __TIME"), 0U);
    EXPECT_EQ(scan("\177ELF __TIME__"), 0U);
}

} // namespace
