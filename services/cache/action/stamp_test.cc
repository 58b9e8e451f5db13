#include <fcntl.h>
#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include "libs/testing/scratch.hh"

extern "C" {
#include "libs/base/clock.h"
#include "services/cache/action/stamp.h"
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

// The signal that a lease sends by default would end this process.
TEST(Stamp, ArmingHarmsNeitherItselfNorAWriter) {
    Scratch scratch;
    scratch.write("v.h", "1");
    std::string path = scratch / "v.h";
    int fd = open(path.c_str(), O_RDONLY);
    struct stat status;
    ASSERT_EQ(fstat(fd, &status), 0);
    stamp file = stamp_from_stat(&status);
    std::atomic<bool> is_done = false;
    std::thread writer([&] {
        for (int i = 0; i < 20000; i++)
            EXPECT_EQ(close(open(path.c_str(), O_WRONLY)), 0);
        is_done = true;
    });
    while (!is_done)
        stamp_arm(fd, &file, file.ctime_ns, true);
    writer.join();
    EXPECT_EQ(fcntl(fd, F_GETLEASE), F_UNLCK);
    close(fd);
}

} // namespace
