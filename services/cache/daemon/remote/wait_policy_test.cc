#include <gtest/gtest.h>

extern "C" {
#include "libs/base/clock.h"
#include "services/cache/daemon/remote/wait_policy.h"
}

namespace {

class WaitPolicy : public testing::Test {
  protected:
    void set_round_trip(int64_t ms) {
        for (int i = 0; i < ROUND_TRIP_SAMPLE_COUNT; i++)
            wait_policy_note_round_trip(&policy, ms * NS_PER_MS);
    }
    static search of(const char *source) {
        search result = {};
        result.query.command = {"\4gcc", 5};
        result.subject = source;
        return result;
    }
    void run(const char *source, int64_t ms) {
        search command = of(source);
        wait_policy_note_run(&policy, &command, ms * NS_PER_MS, true);
    }
    bool asks(const char *source) {
        search command = of(source);
        return wait_policy_forecast(&policy, &command).is_worth_asking;
    }

    wait_policy policy = {PTHREAD_MUTEX_INITIALIZER};
};

TEST_F(WaitPolicy, ANearStoreIsAlwaysAsked) {
    set_round_trip(10);
    run("/none/a.c", 1);
    wait_policy_note_lookup(&policy, 60 * NS_PER_SECOND, 0);
    EXPECT_TRUE(asks("/none/b.c"));
}

TEST_F(WaitPolicy, AFarOneOnlyForWhatTakesLongerOrIsNew) {
    set_round_trip(50);
    run("/none/a.c", 20);
    run("/none/a.cc", 200);
    EXPECT_FALSE(asks("/none/b.c"));
    EXPECT_TRUE(asks("/none/b.cc"));
    EXPECT_TRUE(asks("/none/b.rs"));
}

TEST_F(WaitPolicy, AStoreThatHasNothingCostsLittle) {
    set_round_trip(50);
    int64_t waited_ms = 0;
    for (int i = 0; i < 1000; i++) {
        if (asks("/none/a.c")) {
            wait_policy_note_lookup(&policy, 50 * NS_PER_MS, 0);
            waited_ms += 50;
        }
        run("/none/a.c", 100);
    }
    EXPECT_GT(waited_ms, 4000);
    EXPECT_LT(waited_ms, 6000);
}

TEST_F(WaitPolicy, HitsPayForTheMissesAmongThem) {
    set_round_trip(50);
    run("/none/a.c", 300);
    for (int i = 0; i < 100; i++) {
        ASSERT_TRUE(asks("/none/a.c"));
        bool hits = i % 3 == 0;
        wait_policy_note_lookup(&policy, (hits ? 100 : 50) * NS_PER_MS, hits ? 300 * NS_PER_MS : 0);
    }
}

} // namespace
