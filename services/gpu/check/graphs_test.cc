// Graphs and their replays.
#include <future>

#include "services/gpu/check/rig.hh"

extern "C" {
#include "services/gpu/bench/raw.h"
}

namespace {

using Graphs = On<AS_IT_IS>;

TEST_F(Graphs, TheValidationLayersWouldTellOfAMissingBarrier) {
    if (!has_validation())
        GTEST_SKIP() << "the validation layers are not installed, so no test here runs under them";
    kiln_gpu_options settings = options();
    struct raw raw = {{settings.log, settings.log_context}};
    raw_open(&raw, settings.device, 256);
    raw_record(&raw, KILN_GPU_LANE_UPLOAD, {0, 0, 256}, 2);
    std::vector<std::string> within = take_messages();
    ASSERT_EQ(within.size(), 1U);
    EXPECT_NE(within[0].find("SYNC-HAZARD-WRITE-AFTER-WRITE"), std::string::npos);
    raw_cleanup(&raw);
}

TEST_F(Graphs, ACycleIsNamed) {
    Buffer a = buffer(64), b = buffer(64);
    std::vector<kiln_gpu_node> nodes = {fill(kiln_gpu_view_of(a), 1), transfer(KILN_GPU_COPY, a, b),
                                        fill(kiln_gpu_view_of(b), 2)};
    uint32_t after = 2;
    nodes[0].after = &after;
    nodes[0].after_count = 1;
    EXPECT_FAILS(try_prepare(nodes), EINVAL, "each to run before the next: 0 -> 1 -> 2 -> 0");
    after = 0;
    EXPECT_FAILS(try_prepare(nodes), EINVAL, ": 0 -> 0");
    after = 3;
    EXPECT_FAILS(try_prepare(nodes), EINVAL, "node 0: it follows node 3");
    EXPECT_EQ(stats().native_graphs_prepared, 0U);
    EXPECT_EQ(gpu_buffer_info(a).reference_count, 1U);
}

TEST_F(Graphs, AWrongNodeIsNamed) {
    Buffer a = buffer(1024), b = buffer(1024);
    kiln_gpu_node good = transfer(KILN_GPU_COPY, a, b);
    EXPECT_FAILS(try_prepare({good, transfer(KILN_GPU_UPLOAD, a, b)}), EINVAL,
                 "node 1: the source of an upload must be host-visible");
    EXPECT_FAILS(try_prepare({transfer(KILN_GPU_DOWNLOAD, a, b)}), EINVAL, "host-visible");
    EXPECT_FAILS(try_prepare({transfer(KILN_GPU_COPY, {a, 0, 9}, {a, 8, 9})}), EINVAL, "overlap");
    EXPECT_FAILS(try_prepare({transfer(KILN_GPU_COPY, {a, 0, 9}, {b, 0, 8})}), EINVAL,
                 "has 9 bytes");
    EXPECT_FAILS(try_prepare({fill({a, 2, 4}, 0)}), EINVAL, "multiples of 4");
    EXPECT_FAILS(try_prepare({{}}), EINVAL, "it is no upload");
    EXPECT_FAILS(try_prepare({}), EINVAL, "at least one node");
    good.reserved[3] = 1;
    EXPECT_FAILS(try_prepare({good}), EINVAL, "reserved");
}

TEST_F(Graphs, ObjectsOfAnotherRuntimeAreRefused) {
    Buffer foreign = buffer(256);
    Shader shader;
    Quota quota;
    ASSERT_OK(kiln_gpu_shader_new(gpu, mix_shader.data, mix_shader.size, "", shader.out()));
    ASSERT_OK(kiln_gpu_quota_new(gpu, nullptr, 1000, quota.out()));
    reopen(options());
    EXPECT_FAILS(try_prepare({fill(kiln_gpu_view_of(foreign), 0)}), EINVAL, "of another runtime");
    kiln_gpu_node compute = {KILN_GPU_COMPUTE, 0, {}, {}, shader};
    EXPECT_FAILS(try_prepare({compute}), EINVAL, "the shader is of another runtime");
    EXPECT_FAILS(kiln_gpu_quota_new(gpu, quota, 1, Quota().out()), EINVAL, "of another runtime");
    EXPECT_FAILS(kiln_gpu_write({foreign, 0, 1}, "", 0), ENODEV, "the runtime is closed");
}

TEST_F(Graphs, AShaderIsHeldToItsInterface) {
    Shader shader;
    EXPECT_FAILS(kiln_gpu_shader_new(gpu, "not a shader, at all", 20, nullptr, shader.out()),
                 EINVAL, "not a SPIR-V module");
    EXPECT_FAILS(
        kiln_gpu_shader_new(gpu, mix_shader.data, mix_shader.size - 2, nullptr, shader.out()),
        EINVAL, "damaged at the offset");
    EXPECT_FAILS(kiln_gpu_shader_new(gpu, mix_shader.data, mix_shader.size, "other", shader.out()),
                 EINVAL, "no compute shader called \"other\"");
    ASSERT_OK(kiln_gpu_shader_new(gpu, mix_shader.data, mix_shader.size, "main", shader.out()));
    Buffer sealed = buffer(512), open = buffer(512);
    kiln_gpu_buffer_seal(sealed);
    kiln_gpu_view views[] = {{sealed, 0, 256}, {open, 0, 256}};
    kiln_gpu_node node = {KILN_GPU_COMPUTE, 0, {}, {}, shader, views, 2};
    EXPECT_OK(try_prepare({node}));
    std::swap(views[0], views[1]);
    EXPECT_FAILS(try_prepare({node}), EPERM, "node 0: binding 1: the buffer is read-only");
    views[0].offset = 1;
    EXPECT_FAILS(try_prepare({node}), EINVAL, "binding 0: on this device the offset");
    node.binding_count = 1;
    EXPECT_FAILS(try_prepare({node}), EINVAL, "the shader has 2 bindings, and the node 1");
}

TEST_F(Graphs, LimitsAreRefusedQuickly) {
    const size_t count = KILN_GPU_MAX_NODES;
    Buffer host = buffer(4 * count, KILN_GPU_MEMORY_HOST), device = buffer(4 * count);
    std::vector<kiln_gpu_node> nested, zigzag;
    for (size_t i = 0; i < count; i++) {
        nested.push_back(fill({device, 0, 4 * (i + 1)}, 0));
        zigzag.push_back(i % 2 ? transfer(KILN_GPU_UPLOAD, host, device)
                               : transfer(KILN_GPU_DOWNLOAD, device, host));
    }
    EXPECT_FAILS(try_prepare(nested), EFBIG, "overlap in more than");
    EXPECT_FAILS(try_prepare(zigzag), EFBIG, "changes lanes more than 1024 times");
    zigzag.push_back(zigzag[0]);
    EXPECT_FAILS(try_prepare(zigzag), EFBIG, "65536 nodes");
}

TEST_F(Graphs, AGuardHoldsReplaysBackUntilTheirSlotsAreFull) {
    Buffer host = buffer(256, KILN_GPU_MEMORY_HOST), device = buffer(256), apart = buffer(256);
    Graph graph = prepare({transfer(KILN_GPU_UPLOAD, host, device)}, 2);
    Guard guard;
    ASSERT_OK(kiln_gpu_guard_take(kiln_gpu_view_of(host), KILN_GPU_WRITE, 0, guard.out()));
    Completion first = submit(graph), second = submit(graph);
    EXPECT_FAILS(kiln_gpu_submit(graph, nullptr), EBUSY, "all 2 of the graph's slots are taken");
    EXPECT_EQ(kiln_gpu_completion_poll(first), -EBUSY);
    EXPECT_EQ(kiln_gpu_completion_wait(first, 1000), -ETIMEDOUT);
    // Other work goes by, on the same queue.
    run({fill(kiln_gpu_view_of(apart), 1)});
    EXPECT_FAILS(kiln_gpu_buffer_free(device), EBUSY, "in use by work in flight");

    EXPECT_TRUE(kiln_gpu_completion_cancel(first));
    EXPECT_FAILS(kiln_gpu_completion_poll(first), ECANCELED, "cancelled");
    EXPECT_OK(kiln_gpu_submit(graph, nullptr));
    memcpy(kiln_gpu_guard_data(guard), noise(256).data(), 256);
    guard.reset();
    EXPECT_OK(kiln_gpu_completion_wait(second, KILN_GPU_FOREVER));
    EXPECT_FALSE(kiln_gpu_completion_cancel(second));
    EXPECT_EQ(read(device), noise(256));
    EXPECT_EQ(stats().uploaded_bytes, 2 * 256U);
    EXPECT_OK(kiln_gpu_buffer_free(device.take()));
}

TEST_F(Graphs, ClosingCancelsWhatWaits) {
    Buffer host = buffer(256, KILN_GPU_MEMORY_HOST);
    Graph graph = prepare({fill(kiln_gpu_view_of(host), 1)});
    Guard guard;
    ASSERT_OK(kiln_gpu_guard_take(kiln_gpu_view_of(host), KILN_GPU_READ, 0, guard.out()));
    Completion completion = submit(graph);
    gpu.reset();
    EXPECT_EQ(kiln_gpu_completion_poll(completion), -ECANCELED);
    EXPECT_FAILS(kiln_gpu_submit(graph, nullptr), ENODEV, "closed");
}

TEST_F(Graphs, TheTraceKeepsTheLatest) {
    kiln_gpu_options settings = options();
    settings.trace_event_count = 5;
    reopen(settings);
    Buffer host = buffer(256, KILN_GPU_MEMORY_HOST);
    kiln_gpu_node node = fill(kiln_gpu_view_of(host), 1);
    for (int i = 0; i < 8; i++) {
        std::string label = "\"step\"\n" + std::to_string(i);
        kiln_gpu_graph_options wish = {label.c_str()};
        Graph graph;
        ASSERT_OK(kiln_gpu_graph_prepare(gpu, &node, 1, &wish, graph.out()));
        ASSERT_OK(kiln_gpu_completion_wait(submit(graph), KILN_GPU_FOREVER));
    }
    std::string text = trace();
    EXPECT_NE(text.find("\"dropped_events\":3"), std::string::npos);
    for (int i = 0; i < 8; i++)
        EXPECT_EQ(text.find("\"?step??" + std::to_string(i)) != std::string::npos, i >= 3) << text;
}

using Threads = On<AS_IT_IS>;

TEST_F(Threads, ShareOneRuntime) {
    const int thread_count = 4, round_count = 100;
    Buffer sum = buffer(256), ones = buffer(256);
    run({fill(kiln_gpu_view_of(ones), 1)});
    Shader shader;
    ASSERT_OK(kiln_gpu_shader_new(gpu, mix_shader.data, mix_shader.size, nullptr, shader.out()));
    kiln_gpu_view views[] = {kiln_gpu_view_of(ones), kiln_gpu_view_of(sum)};
    MixConstants add = {64, 1};
    kiln_gpu_node node = {KILN_GPU_COMPUTE, 0, {}, {}, shader, views, 2, {}, &add, sizeof(add)};
    auto work = [&](int thread) {
        for (int round = 0; round < round_count; round++) {
            Bytes bytes = noise(1 + round * 37, thread);
            Buffer up = buffer_of(bytes, KILN_GPU_MEMORY_HOST), there = buffer(bytes.size());
            submit(prepare({transfer(KILN_GPU_UPLOAD, up, there), node}));
            EXPECT_EQ(read(there), bytes);
        }
    };
    std::vector<std::future<void>> threads(thread_count);
    for (int i = 0; i < thread_count; i++)
        threads[i] = std::async(std::launch::async, work, i);
    threads.clear();
    EXPECT_EQ(*(uint32_t *)read(sum).data(), (uint32_t)thread_count * round_count);
    EXPECT_TRUE(eventually([&] { return stats().live_bytes == 512; }));
}

} // namespace
