#include <gtest/gtest.h>

#include <atomic>
#include <thread>

extern "C" {
#include "libs/base/clock.h"
#include "services/cache/daemon/remote/shared_batch.h"
}

namespace {

std::atomic<int> call_count;

// It has only the blobs of an even size.
int download_each(reapi *, reapi_blob *blobs, size_t count, error *) {
    call_count++;
    for (size_t i = 0; i < count; i++)
        blobs[i].result = blobs[i].id.size % 2 ? -ENOENT : 0;
    return 0;
}

class SharedBatch : public testing::Test {
  protected:
    int download(uint64_t size, int64_t pause_ns) {
        reapi client = {.backend = &backend};
        reapi_blob blob = {.id = {.size = size}, .sink = buffer_sink};
        EXPECT_EQ(shared_batch_download(&batch, pause_ns, &client, &blob, 1, nullptr), 0);
        return blob.result;
    }
    bool is_open() {
        pthread_mutex_lock(&batch.mutex);
        bool result = batch.members;
        pthread_mutex_unlock(&batch.mutex);
        return result;
    }

    reapi_backend backend = {.download_each = download_each};
    shared_batch batch = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
};

TEST_F(SharedBatch, LookUpsShareACallAndEachGetsItsOwnResult) {
    // On a busy machine the second may come too late.
    int64_t pause_ns = 10 * NS_PER_MS;
    do {
        ASSERT_LT(pause_ns *= 2, 30 * NS_PER_SECOND);
        call_count = 0;
        std::thread first([&] { EXPECT_EQ(download(1, pause_ns), -ENOENT); });
        while (!is_open() && call_count == 0)
            std::this_thread::yield();
        EXPECT_EQ(download(2, 0), 0);
        first.join();
    } while (call_count > 1);
}

TEST_F(SharedBatch, ALargeBlobWaitsForNobody) {
    EXPECT_EQ(download(1 << 20, 3600 * NS_PER_SECOND), 0);
}

} // namespace
