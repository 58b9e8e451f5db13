// What takes a device that stalls, has queues of its own, or gets lost.
#include <future>

#include "services/gpu/check/rig.hh"

extern "C" {
#include "libs/base/clock.h"
#include "services/gpu/runtime/lanes.h"
}

namespace {

std::string lanes_on(const std::vector<kiln_gpu_queue_family> &families) {
    struct kiln_gpu_device device = {};
    device.queue_family_count = families.size();
    std::copy(families.begin(), families.end(), device.queue_families);
    if (!lanes_assign(&device))
        return "none";
    std::string text;
    for (const auto &queue : device.lanes)
        text += std::to_string(queue.family) + "." + std::to_string(queue.index) + " ";
    return text;
}

TEST(Lanes, GetTheMostDedicatedQueues) {
    auto general = [](uint32_t count) { return kiln_gpu_queue_family{count, true, true, true}; };
    auto compute = [](uint32_t count) { return kiln_gpu_queue_family{count, false, true, true}; };
    auto copying = [](uint32_t count) { return kiln_gpu_queue_family{count, false, false, true}; };
    kiln_gpu_queue_family video = {3};
    EXPECT_EQ(lanes_on({general(16), copying(2), compute(8), video}), "1.0 2.0 1.1 ");
    EXPECT_EQ(lanes_on({general(1), compute(4), copying(1)}), "2.0 1.0 1.1 ");
    EXPECT_EQ(lanes_on({general(1), copying(1)}), "1.0 0.0 1.0 ");
    EXPECT_EQ(lanes_on({general(1), video}), "0.0 0.0 0.0 ");
    EXPECT_EQ(lanes_on({copying(2)}), "none");
}

using Discrete = On<DISCRETE>;

TEST_F(Discrete, StreamsAreMadeWhenFirstUsed) {
    Buffer a = buffer(256, KILN_GPU_MEMORY_HOST), b = buffer(256, KILN_GPU_MEMORY_HOST);
    uint64_t expected = 0;
    for (auto kind : {KILN_GPU_DOWNLOAD, KILN_GPU_COPY, KILN_GPU_UPLOAD}) {
        EXPECT_EQ(stats().copy_streams_created, expected++);
        run({transfer(kind, a, b)});
        run({transfer(kind, b, a)});
    }
    EXPECT_EQ(stats().copy_streams_created, 3U);
    EXPECT_EQ(control->submit_counts[LAYER_FAMILY_GENERAL], 0U);
    EXPECT_EQ(control->submit_counts[LAYER_FAMILY_COMPUTE], 2U);
    EXPECT_EQ(control->submit_counts[LAYER_FAMILY_TRANSFER], 4U);
}

TEST_F(Discrete, TransfersGoOnWhileComputeIsStuck) {
    Buffer stuck = buffer(256);
    control->held_families = 1 << LAYER_FAMILY_COMPUTE;
    Completion completion = submit(prepare({fill({stuck, 0, 128}, 0x01010101)}));
    EXPECT_EQ(read(buffer_of(noise(1000))), noise(1000));
    // Also to other bytes of the same buffer.
    EXPECT_OK(kiln_gpu_write({stuck, 128, 128}, Bytes(128, 1).data(), 0));
    EXPECT_FAILS(kiln_gpu_write({stuck, 127, 1}, "", 0), EBUSY, "in use");
    EXPECT_EQ(kiln_gpu_completion_poll(completion), -EBUSY);
    control->held_families = 0;
    EXPECT_EQ(read(stuck), Bytes(256, 1));
}

TEST_F(Discrete, ALaneWaitsForTheOneThatItFollows) {
    Buffer device = buffer(256), back = buffer(256, KILN_GPU_MEMORY_HOST);
    control->held_families = 1 << LAYER_FAMILY_COMPUTE;
    Completion completion = submit(prepare(
        {fill(kiln_gpu_view_of(device), 0x07070707), transfer(KILN_GPU_DOWNLOAD, device, back)}));
    // All of it is on the device, and the other queue for transfers has had its turn.
    EXPECT_EQ(control->submit_counts[LAYER_FAMILY_TRANSFER], 2U);
    buffer(1);
    control->held_families = 0;
    EXPECT_EQ(read(back), Bytes(256, 7));
}

TEST_F(Discrete, TheLanesOfOneGraphOverlap) {
    const uint64_t part = 4 << 20;
    Bytes bytes = noise(3 * part);
    Buffer host = buffer_of(bytes, KILN_GPU_MEMORY_HOST), device = buffer(3 * part),
           copy = buffer(3 * part);
    std::vector<kiln_gpu_node> nodes;
    for (uint64_t at = 0; at < bytes.size(); at += part) {
        nodes.push_back(transfer(KILN_GPU_UPLOAD, {host, at, part}, {device, at, part}));
        nodes.push_back(transfer(KILN_GPU_COPY, {device, at, part}, {copy, at, part}));
    }
    Graph graph = prepare(nodes);
    // Each copy is a pass of its own, and so waits only for its own upload.
    control->held_families = ~0U;
    Completion completion = submit(graph);
    EXPECT_EQ(control->submit_counts[LAYER_FAMILY_COMPUTE], 3U);
    control->held_families = 0;
    EXPECT_OK(kiln_gpu_completion_wait(completion, KILN_GPU_FOREVER));
    EXPECT_TRUE(read(copy) == bytes);
}

TEST_F(Discrete, AWayOfSharingThatFailsIsPassedOver) {
    control->features |= LAYER_BROKEN_DMA_BUF;
    reopen(options());
    EXPECT_FALSE(kiln_gpu_device_of(gpu)->supports_sharing[KILN_GPU_SHARING_DMA_BUF]);
    EXPECT_EQ(gpu_buffer_info(buffer(1, KILN_GPU_MEMORY_SHARED)).sharing,
              KILN_GPU_SHARING_OPAQUE_FD);
}

TEST_F(Discrete, ChunksOverlap) {
    Bytes bytes = noise(40 << 20);
    Buffer device = buffer(bytes.size());
    uint32_t before = control->submit_counts[LAYER_FAMILY_TRANSFER];
    control->held_families = ~0U;
    auto writing = std::async(std::launch::async, kiln_gpu_write, kiln_gpu_view_of(device),
                              bytes.data(), KILN_GPU_FOREVER);
    // The host has filled the whole ring, although the device has not begun.
    EXPECT_TRUE(
        eventually([&] { return control->submit_counts[LAYER_FAMILY_TRANSFER] == before + 4; }));
    control->held_families = 0;
    EXPECT_EQ(writing.get(), 0);
    uint32_t block_count = control->allocation_count;
    EXPECT_OK(kiln_gpu_write(kiln_gpu_view_of(device), bytes.data(), 0));
    EXPECT_EQ(control->allocation_count, block_count);
    EXPECT_TRUE(read(device) == bytes);
}

TEST_F(Discrete, TheTraceHasTheDevicesTimesOnTheHostsClock) {
    Buffer device = buffer(8 << 20), back = buffer(8 << 20, KILN_GPU_MEMORY_HOST);
    run({fill(kiln_gpu_view_of(device), 1)});
    control->held_families = 1 << LAYER_FAMILY_COMPUTE;
    Completion completion = submit(
        prepare({fill(kiln_gpu_view_of(device), 1), transfer(KILN_GPU_DOWNLOAD, device, back)}));
    EXPECT_EQ(kiln_gpu_completion_wait(completion, 200 * NS_PER_MS), -ETIMEDOUT);
    double released_us = (double)clock_monotonic_ns() / 1000;
    control->held_families = 0;
    ASSERT_OK(kiln_gpu_completion_wait(completion, KILN_GPU_FOREVER));
    // The host alone would take each to have started when it was submitted, 200 ms earlier.
    std::string text = trace();
    for (const char *lane : {"2", "3"}) {
        std::string start = std::string("\"tid\":") + lane + R"(,"name":"graph","ts":)";
        double start_us = std::stod(text.substr(text.rfind(start) + start.size()));
        EXPECT_GT(start_us, released_us - 199000) << text;
        EXPECT_LT(start_us, (double)clock_monotonic_ns() / 1000) << text;
    }
}

TEST_F(Discrete, OnlyAViewsAtomsAreMaintained) {
    uint64_t atom = kiln_gpu_device_of(gpu)->cache_atom_bytes;
    Buffer host = buffer(1 << 20, KILN_GPU_MEMORY_HOST);
    EXPECT_EQ(stats().cache_maintenance_bytes, 1U << 20);
    ASSERT_OK(kiln_gpu_write({host, atom - 1, 2}, "ab", 0));
    EXPECT_EQ(stats().cache_maintenance_bytes, (1U << 20) + 2 * 2 * atom);
}

using Stalling = On<STEERED>;

TEST_F(Stalling, BuffersLiveUntilTheirWorkEnds) {
    Buffer source = buffer_of(noise(1000)), target = buffer(1000, KILN_GPU_MEMORY_HOST);
    control->held_families = ~0U;
    Completion completion = submit(prepare({transfer(KILN_GPU_DOWNLOAD, source, target)}));
    EXPECT_FALSE(kiln_gpu_completion_cancel(completion));
    EXPECT_FAILS(kiln_gpu_buffer_free(source), EBUSY, "in flight");
    EXPECT_FAILS(kiln_gpu_guard_take({target, 0, 1}, KILN_GPU_READ, 0, Guard().out()), EBUSY,
                 "use");
    source.reset();
    completion.reset();
    EXPECT_EQ(stats().live_bytes, 2000U);
    control->held_families = 0;
    // With no call that would look.
    EXPECT_TRUE(eventually([&] { return stats().live_bytes == 1000; }));
    EXPECT_EQ(read(target), noise(1000));
}

using Failure = On<FAILING>;

TEST_F(Failure, ASubmissionThatTheDriverRefusesFailsAlone) {
    Buffer host = buffer_of(noise(2 << 20), KILN_GPU_MEMORY_HOST), device = buffer(2 << 20),
           back = buffer(2 << 20, KILN_GPU_MEMORY_HOST);
    Graph graph = prepare(
        {transfer(KILN_GPU_UPLOAD, host, device), transfer(KILN_GPU_DOWNLOAD, device, back)});
    for (uint32_t nth : {1, 2}) {
        control->failing_submit = nth;
        EXPECT_FAILS(kiln_gpu_completion_wait(submit(graph), KILN_GPU_FOREVER), ENOMEM, "memory");
    }
    EXPECT_EQ(stats().copied_bytes, 0U);
    EXPECT_OK(kiln_gpu_completion_wait(submit(graph), KILN_GPU_FOREVER));
    EXPECT_TRUE(read(back) == noise(2 << 20));
    EXPECT_EQ(stats().completions, 3U);
}

TEST_F(Failure, ALossFailsAllThatIsInFlightAndANewRuntimeGoesOn) {
    Buffer host = buffer(256, KILN_GPU_MEMORY_HOST), device = buffer(256), apart = buffer(256);
    Graph graph = prepare({transfer(KILN_GPU_DOWNLOAD, device, host)});
    Quota reservation;
    ASSERT_OK(kiln_gpu_quota_reserve(gpu, 1 << 20, reservation.out()));
    control->held_families = ~0U;
    Completion running = submit(graph), waiting = submit(graph);
    Bytes landing(256), other(256);
    auto guarded = std::async(std::launch::async, kiln_gpu_read, kiln_gpu_view_of(host),
                              landing.data(), KILN_GPU_FOREVER);
    auto staged = std::async(std::launch::async, kiln_gpu_read, kiln_gpu_view_of(apart),
                             other.data(), KILN_GPU_FOREVER);
    EXPECT_TRUE(eventually([&] { return stats().submissions == 3; }));
    control->loss_count++;
    EXPECT_TRUE(eventually([&] { return kiln_gpu_is_lost(gpu); }));
    EXPECT_FAILS(kiln_gpu_completion_wait(running, KILN_GPU_FOREVER), ENODEV, "the device is lost");
    EXPECT_FAILS(kiln_gpu_completion_poll(waiting), ENODEV, "the device is lost");
    EXPECT_EQ(guarded.get(), -ENODEV);
    EXPECT_EQ(staged.get(), -ENODEV);
    EXPECT_FAILS(kiln_gpu_submit(graph, nullptr), ENODEV, "the device is lost");
    EXPECT_FAILS(kiln_gpu_buffer_new(gpu, 1, nullptr, Buffer().out()), ENODEV,
                 "the device is lost");

    control->held_families = 0;
    Gpu next;
    ASSERT_OK(kiln_gpu_reopen(gpu, next.out()));
    gpu = std::move(next);
    graph.reset();
    for (Buffer *buffer : {&host, &device, &apart})
        buffer->reset();
    EXPECT_EQ(stats().completions, 3U);
    EXPECT_EQ(stats().copied_bytes, 0U);
    EXPECT_EQ(stats().live_bytes, 0U);
    EXPECT_EQ(kiln_gpu_quota_usage(gpu, nullptr).used_bytes, 1U << 20);
    EXPECT_EQ(read(buffer(9, KILN_GPU_MEMORY_DEVICE, reservation)), Bytes(9));
}

TEST_F(Failure, ALossThatSignalsEverythingIsNoSuccess) {
    Buffer device = buffer(256);
    control->features |= LAYER_SILENT_LOSS;
    control->held_families = ~0U;
    Bytes landing(256);
    auto reading = std::async(std::launch::async, kiln_gpu_read, kiln_gpu_view_of(device),
                              landing.data(), KILN_GPU_FOREVER);
    EXPECT_TRUE(eventually([&] { return control->waiting_count > 0; }));
    control->loss_count++;
    EXPECT_EQ(reading.get(), -ENODEV);
    EXPECT_EQ(stats().downloaded_bytes, 0U);
}

TEST_F(Failure, ALossIsMetByTheNextSubmission) {
    Buffer device = buffer(256);
    Graph graph = prepare({fill(kiln_gpu_view_of(device), 1)});
    control->loss_count++;
    EXPECT_FAILS(kiln_gpu_completion_poll(submit(graph)), ENODEV, "the device is lost");
    EXPECT_TRUE(kiln_gpu_is_lost(gpu));
}

} // namespace
