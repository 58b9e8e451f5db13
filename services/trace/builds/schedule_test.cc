#include <gtest/gtest.h>

#include <vector>

extern "C" {
#include "services/trace/builds/schedule.h"
}

namespace {

class Schedule : public testing::Test {
  protected:
    std::vector<build_command> commands;
    std::vector<need> needs;
    struct run build = {};
    schedule made = {};

    ~Schedule() override {
        schedule_cleanup(&made);
    }

    void add(uint64_t lane, uint64_t start_ns, uint64_t duration_ns, std::vector<need> own = {}) {
        commands.push_back({.start_ns = start_ns,
                            .duration_ns = duration_ns,
                            .lane = lane,
                            .peak_bytes = 100,
                            .first_need = needs.size(),
                            .need_count = own.size()});
        needs.insert(needs.end(), own.begin(), own.end());
    }

    /* Two compiles side by side, and their link after a pause. */
    void add_program() {
        add(1, 0, 100);
        add(2, 0, 70);
        add(1, 110, 20, {{0, 100}, {1, 70}});
    }

    std::vector<uint32_t> critical_path() {
        build.commands = {commands.data(), commands.size()};
        build.needs = {needs.data(), needs.size()};
        EXPECT_EQ(schedule_make(&build, 150, &made), 0);
        return {made.critical_path.items, made.critical_path.items + made.critical_path.count};
    }

    uint64_t saving(std::vector<uint64_t> cuts_ns) {
        uint64_t ns = 0;
        EXPECT_EQ(schedule_bound_saving(&made, cuts_ns.data(), &ns), 0);
        return ns;
    }
};

TEST_F(Schedule, TheCriticalPathLeavesOutPausesAndShorterBranches) {
    add_program();
    EXPECT_EQ(critical_path(), (std::vector<uint32_t>{0, 2}));
    EXPECT_EQ(made.critical_ns, 120U);
    EXPECT_EQ(made.work_ns, 190U);
    EXPECT_EQ(made.busy_ns, 120U);
    EXPECT_EQ(made.alone_ns.items[0], 30U);
    EXPECT_EQ(made.peak_bytes, 200U);
    EXPECT_EQ(made.tight_ns, 70U);
}

TEST_F(Schedule, ADependentOfMetadataWaitsOnlyForThat) {
    add(1, 0, 100);
    add(2, 30, 90, {{0, 30}});
    EXPECT_EQ(critical_path(), (std::vector<uint32_t>{0, 1}));
    EXPECT_EQ(made.critical_ns, 120U);
}

TEST_F(Schedule, ASavingEndsWhereAnotherPathBecomesCritical) {
    add_program();
    critical_path();
    EXPECT_EQ(saving({90, 0, 0}), 30U);
    EXPECT_EQ(saving({0, 70, 0}), 0U);
    EXPECT_EQ(saving({0, 0, 15}), 15U);
    EXPECT_EQ(saving({500, 500, 500}), 120U);
}

TEST_F(Schedule, AnEmptyBuildHasNoPath) {
    EXPECT_TRUE(critical_path().empty());
    EXPECT_EQ(saving({}), 0U);
}

} // namespace
