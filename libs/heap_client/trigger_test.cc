#include <gtest/gtest.h>

#include <set>
#include <tuple>
#include <vector>

extern "C" {
#include "libs/heap_client/trigger.h"
}

namespace {

constexpr int64_t kInterval = 300;
constexpr uint64_t kUnreadable = UINT64_MAX - 1;

// When, the bytes, and those of the report before.
using Reports = std::vector<std::tuple<int64_t, uint64_t, uint64_t>>;

// A clock that moves only when it is waited for, and a profile with one size for each check.
struct World {
    std::vector<uint64_t> sizes;
    uint32_t percent = 10;
    int64_t report_ns = 0;
    std::set<int64_t> failing_times;
    int64_t now = 0;
    size_t checks = 0;
    Reports reports;

    static World &of(void *context) {
        return *static_cast<World *>(context);
    }

    Reports run() {
        trigger rule = {kInterval, percent, this};
        rule.now_ns = [](void *context) { return of(context).now; };
        rule.wait_until = [](void *context, int64_t deadline) {
            EXPECT_GT(deadline, of(context).now);
            of(context).now = deadline;
            return of(context).checks < of(context).sizes.size();
        };
        rule.measure = [](void *context, uint64_t *bytes) {
            return (*bytes = of(context).sizes[of(context).checks++]) != kUnreadable;
        };
        rule.report = [](void *context, uint64_t bytes, uint64_t reported) {
            World &world = of(context);
            if (world.failing_times.count(world.now))
                return false;
            world.reports.emplace_back(world.now, bytes, reported);
            world.now += world.report_ns;
            return true;
        };
        trigger_run(&rule);
        return reports;
    }
};

TEST(Trigger, TheFirstCheckThatFindsAnythingReports) {
    EXPECT_EQ((World{{0, 0, 1, 1}}.run()), (Reports{{900, 1, 0}}));
}

TEST(Trigger, ExactlyThePercentageIsNotEnough) {
    EXPECT_EQ((World{{1000, 1100, 900, 1101}}.run()),
              (Reports{{300, 1000, 0}, {1200, 1101, 1000}}));
}

TEST(Trigger, AFallReportsToo) {
    EXPECT_EQ((World{{1000, 899, 0, 0}}.run()),
              (Reports{{300, 1000, 0}, {600, 899, 1000}, {900, 0, 899}}));
}

TEST(Trigger, SlowGrowthAddsUpFromTheLastReport) {
    EXPECT_EQ((World{{1000, 1040, 1080, 1120, 1160}}.run()),
              (Reports{{300, 1000, 0}, {1200, 1120, 1000}}));
}

TEST(Trigger, ThePercentageIsTheCallers) {
    EXPECT_EQ((World{{1000, 1000, 1001}, 0}.run()), (Reports{{300, 1000, 0}, {900, 1001, 1000}}));
    EXPECT_EQ((World{{1000, 0, 3000, 3001}, 200}.run()),
              (Reports{{300, 1000, 0}, {1200, 3001, 1000}}));
}

TEST(Trigger, HugeSizesDoNotOverflow) {
    EXPECT_EQ((World{{1ULL << 63, (1ULL << 63) + (1ULL << 59), UINT64_MAX}}.run().size()), 2U);
}

TEST(Trigger, AFailureIsTriedAgainAtTheNextCheck) {
    EXPECT_EQ((World{{1000, kUnreadable, 2000, 2000}, 10, 0, {900}}.run()),
              (Reports{{300, 1000, 0}, {1200, 2000, 1000}}));
}

TEST(Trigger, ASlowReportSkipsChecksAndKeepsTheBeat) {
    EXPECT_EQ((World{{1000, 2000}, 10, 700}.run()), (Reports{{300, 1000, 0}, {1200, 2000, 1000}}));
}

TEST(ReportName, HasTheTimeInIso8601AndTheSize) {
    EXPECT_STREQ(report_name_of(1700000000123456789, 4096).text,
                 "kiln-heap-2023-11-14T22:13:20.123Z-4096B");
}

} // namespace
