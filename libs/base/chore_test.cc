#include <gtest/gtest.h>

#include <atomic>
#include <thread>

using std::atomic_bool;

extern "C" {
#include "libs/base/chore.h"
}

namespace {

// Each run lasts until the test allows it to end, or the chore is to stop.
struct Work {
    std::atomic_int started_count = 0;
    std::atomic_int allowed_count = 0;

    static void run(void *context, const atomic_bool *stop) {
        Work *work = static_cast<Work *>(context);
        int number = ++work->started_count;
        while (work->allowed_count < number && !*stop)
            std::this_thread::yield();
    }

    chore *start(int64_t interval_ns) {
        chore_options options = {run, this, interval_ns, interval_ns};
        chore *made = nullptr;
        EXPECT_EQ(chore_new(&options, &made), 0);
        return made;
    }

    void await_start(int number) {
        while (started_count < number)
            std::this_thread::yield();
    }
};

TEST(Chore, RequestsDuringARunBringOneMoreAndItIsBusyUntilThatEnds) {
    Work work;
    chore *on_request = work.start(CHORE_NEVER_NS);
    EXPECT_FALSE(chore_is_busy(on_request));
    chore_hasten(on_request);
    EXPECT_TRUE(chore_is_busy(on_request));
    work.await_start(1);
    EXPECT_TRUE(chore_is_busy(on_request));
    chore_hasten(on_request);
    chore_hasten(on_request);
    work.allowed_count = 100;
    while (chore_is_busy(on_request))
        std::this_thread::yield();
    EXPECT_EQ(work.started_count, 2);
    chore_free(on_request);
}

TEST(Chore, ItRepeatsByItselfAndFreeingStopsTheRunInProgress) {
    Work work;
    work.allowed_count = 2;
    chore *repeating = work.start(1);
    work.await_start(3);
    chore_free(repeating);
    EXPECT_EQ(work.started_count, 3);
}

} // namespace
