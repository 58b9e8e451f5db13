#include <gtest/gtest.h>

extern "C" {
#include "libs/base/clock.h"
#include "services/cache/common/stamp.h"
}

namespace {

constexpr int64_t noon = 1700000000 * NS_PER_SECOND;

int64_t unsettled(int64_t ctime_ns, int64_t now_ns) {
    stamp file = {.ctime_ns = ctime_ns};
    return stamp_unsettled_ns(&file, now_ns, 0);
}

TEST(Stamp, SettlesOnceTheClockHasMovedPastIt) {
    EXPECT_GT(unsettled(noon + 123, noon + 123), 0);
    EXPECT_EQ(unsettled(noon + 123, noon + 124), 0);
    // A fine timestamp can be ahead of the coarse clock.
    EXPECT_GT(unsettled(noon + 123, noon), 0);
}

TEST(Stamp, ARoundOneIsTakenForACoarseFileSystem) {
    EXPECT_EQ(unsettled(noon, noon + NS_PER_SECOND), NS_PER_SECOND);
    EXPECT_EQ(unsettled(noon + 30 * NS_PER_MS, noon + 31 * NS_PER_MS), 9 * NS_PER_MS);
}

TEST(Stamp, OneFromAClockThatWasSetBackIsSettled) {
    EXPECT_EQ(unsettled(noon + 3600 * NS_PER_SECOND, noon), 0);
}

} // namespace
