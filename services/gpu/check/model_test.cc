// Seeded random use of the runtime, against the model. Nothing waits for a replay: what comes later
// must take its turn by itself.
#include "services/gpu/check/model.hh"

#include <deque>
#include <list>
#include <random>

namespace {

constexpr uint64_t STAGING_BYTES = 64 << 10;

struct Script {
    std::vector<kiln_gpu_node> nodes;
    // What they point to.
    std::deque<std::array<kiln_gpu_view, 2>> bindings;
    std::deque<MixConstants> constants;
    std::deque<uint32_t> after;
    std::set<kiln_gpu_buffer *> buffers;
    Graph graph;
};

class RandomGraphs : public EachProfile {
  protected:
    uint64_t below(uint64_t limit) {
        return random() % limit;
    }

    kiln_gpu_buffer *any_buffer(bool is_host_visible = false) {
        kiln_gpu_buffer *found = buffers[below(buffers.size())];
        return is_host_visible && !gpu_buffer_info(found).is_host_visible ? buffers[0] : found;
    }

    // Of at most `size` bytes. Offset and size are multiples of `unit`.
    kiln_gpu_view any_view(kiln_gpu_buffer *buffer, uint64_t unit = 1, uint64_t size = 0) {
        uint64_t room = kiln_gpu_view_of(buffer).size / unit;
        size = std::min(room, size ? size / unit : 1 + below(room) / (1 + below(3)));
        return {buffer, below(room - size + 1) * unit, size * unit};
    }

    void add_node(Script &script) {
        auto kind = (kiln_gpu_node_kind)(KILN_GPU_UPLOAD + below(5));
        uint64_t unit = kind == KILN_GPU_COMPUTE ? 256 : kind == KILN_GPU_FILL ? 4 : 1;
        kiln_gpu_view source = any_view(any_buffer(kind == KILN_GPU_UPLOAD), unit);
        kiln_gpu_view target = any_view(any_buffer(kind == KILN_GPU_DOWNLOAD), unit, source.size);
        source.size = target.size;
        if (overlap(source, target))
            return;
        kiln_gpu_node node = kind == KILN_GPU_FILL      ? fill(target, random())
                             : kind == KILN_GPU_COMPUTE ? kiln_gpu_node{kind}
                                                        : transfer(kind, source, target);
        if (kind == KILN_GPU_COMPUTE) {
            script.bindings.push_back({source, target});
            script.constants.push_back({(uint32_t)target.size / 4, (uint32_t)random() | 1});
            node.shader = shader;
            node.bindings = script.bindings.back().data();
            node.binding_count = 2;
            node.group_counts[0] = target.size / 256;
            node.constants = &script.constants.back();
            node.constant_bytes = sizeof(MixConstants);
        }
        script.buffers.insert(
            {kind == KILN_GPU_FILL ? target.buffer : source.buffer, target.buffer});
        script.nodes.push_back(node);
    }

    void prepare_one() {
        Script &script = scripts.emplace_back();
        for (size_t count = 1 + below(below(4) ? 12 : 60); script.nodes.size() < count;)
            add_node(script);
        for (uint64_t i = below(3); i > 0; i--) {
            kiln_gpu_node &node = script.nodes[below(script.nodes.size())];
            node.after = &script.after.emplace_back(below(script.nodes.size()));
            node.after_count = 1;
        }
        if (model->prepare(script.nodes)) {
            script.graph = prepare(script.nodes, 1 + below(4));
            return;
        }
        EXPECT_FAILS(try_prepare(script.nodes), EINVAL, "make a cycle");
        scripts.pop_back();
    }

    Script *any_script() {
        return scripts.empty() ? nullptr
                               : &*std::next(scripts.begin(), (long)below(scripts.size()));
    }

    void replay_one() {
        Script *script = any_script();
        Completion completion;
        int result =
            script ? kiln_gpu_submit(script->graph, below(3) ? completion.out() : nullptr) : -EBUSY;
        if (!script || result == -EBUSY)
            return;
        ASSERT_OK(result);
        // Whether it is too late depends on the device, so here the model follows.
        if (completion && below(5) == 0 && kiln_gpu_completion_cancel(completion)) {
            EXPECT_EQ(kiln_gpu_completion_poll(completion), -ECANCELED);
            model->cancel();
            return;
        }
        model->replay(script->nodes);
        if (completion)
            completions.push_back(std::move(completion));
    }

    void settle() {
        for (const Completion &completion : std::exchange(completions, {}))
            ASSERT_OK(kiln_gpu_completion_wait(completion, KILN_GPU_FOREVER));
        eventually([&] {
            return stats().completions == stats().submissions &&
                   stats().live_bytes <= model->stats().live_bytes;
        });
        ASSERT_EQ(counters_of(stats()), counters_of(model->stats()));
    }

    void allocate_one(kiln_gpu_memory memory) {
        // The peak depends on what has been freed by now.
        settle();
        if (memory == KILN_GPU_MEMORY_SHARED && !kiln_gpu_device_of(gpu)->supports_sharing[0])
            memory = KILN_GPU_MEMORY_DEVICE;
        buffers.push_back(buffer(512 + below(below(12) ? 20000 : 6000000), memory));
        model->allocate(buffers.back());
    }

    // The work on it goes on.
    void release(size_t index) {
        scripts.remove_if(
            [&](const Script &script) { return script.buffers.count(buffers[index]); });
        model->free(buffers[index]);
        buffers.erase(buffers.begin() + (long)index);
    }

    void compare(kiln_gpu_view view) {
        Bytes bytes(view.size);
        ASSERT_OK(kiln_gpu_read(view, bytes.data(), KILN_GPU_FOREVER));
        ASSERT_EQ(memcmp(bytes.data(), model->access(view, KILN_GPU_READ), view.size), 0);
    }

    void write_one() {
        kiln_gpu_view view = any_view(any_buffer());
        Bytes bytes = noise(view.size, random());
        ASSERT_OK(kiln_gpu_write(view, bytes.data(), KILN_GPU_FOREVER));
        memcpy(model->access(view, KILN_GPU_WRITE), bytes.data(), view.size);
    }

    // The replays come while the guard is held, and must see what it writes after that.
    void guard_one() {
        kiln_gpu_view view = any_view(any_buffer(true));
        Bytes bytes = noise(view.size, random());
        Guard guard;
        ASSERT_OK(kiln_gpu_guard_take(view, KILN_GPU_WRITE, KILN_GPU_FOREVER, guard.out()));
        memcpy(model->access(view, KILN_GPU_WRITE), bytes.data(), view.size);
        for (int i = 0; i < 3; i++)
            replay_one();
        memcpy(kiln_gpu_guard_data(guard), bytes.data(), view.size);
    }

    // An import takes the place of the buffer that it is of.
    void pass_one_on(size_t index) {
        kiln_gpu_view view = kiln_gpu_view_of(buffers[index]);
        kiln_gpu_handle handle;
        int fd;
        if (kiln_gpu_buffer_export(view.buffer, &handle, &fd) < 0)
            return;
        Bytes bytes = read(view.buffer);
        ASSERT_EQ(memcmp(bytes.data(), model->access(view, KILN_GPU_READ), view.size), 0);
        release(index);
        settle();
        ASSERT_OK(kiln_gpu_buffer_import(gpu, &handle, fd, nullptr, buffers.emplace_back().out()));
        close(fd);
        model->import(buffers.back(), bytes);
    }

    void step() {
        uint64_t dice = below(100);
        if (dice < 8 || buffers.size() < 3)
            allocate_one((kiln_gpu_memory)below(3));
        else if (dice < 14)
            release(1 + below(buffers.size() - 1));
        else if (dice < 18)
            pass_one_on(1 + below(buffers.size() - 1));
        else if (dice < 36)
            prepare_one();
        else if (dice < 74)
            replay_one();
        else if (dice < 84)
            write_one();
        else if (dice < 90)
            guard_one();
        else
            compare(any_view(any_buffer()));
    }

    void play(uint64_t seed) {
        random.seed(seed);
        kiln_gpu_options settings = options();
        settings.staging_bytes = STAGING_BYTES;
        reopen(settings);
        model = std::make_unique<Model>(*kiln_gpu_device_of(gpu), STAGING_BYTES);
        ASSERT_OK(
            kiln_gpu_shader_new(gpu, mix_shader.data, mix_shader.size, nullptr, shader.out()));
        allocate_one(KILN_GPU_MEMORY_HOST);
        for (int i = 0; i < 200 && !HasFailure(); i++)
            step();
        for (const Buffer &buffer : buffers)
            compare(kiln_gpu_view_of(buffer));
        while (!buffers.empty())
            release(buffers.size() - 1);
        settle();
        shader.reset();
        EXPECT_EQ(kiln_gpu_quota_usage(gpu, nullptr).used_bytes, 0U);
    }

    std::mt19937_64 random;
    std::unique_ptr<Model> model;
    Shader shader;
    std::vector<Buffer> buffers; // the first is host-visible
    std::list<Script> scripts;
    std::vector<Completion> completions;
};

TEST_P(RandomGraphs, GiveTheModelsBytesAndCounters) {
    const char *full = getenv("KILN_TEST_FULL");
    std::set<std::string> moved;
    for (uint64_t seed = 1; seed <= (full && *full ? 150 : 10) && !HasFailure(); seed++) {
        SCOPED_TRACE("seed " + std::to_string(seed));
        play(seed);
        for (const auto &[name, value] : counters_of(stats()))
            if (value)
                moved.insert(name);
    }
    // All but `live_bytes`, which is back at 0, have had something to count.
    EXPECT_EQ(moved.size(), kiln_gpu_device_of(gpu)->cache_atom_bytes ? 12U : 11U);
    if (GetParam().features & LAYER_QUEUES) {
        EXPECT_GT(control->overtaking_count, 0U);
    }
}

ON_EACH_PROFILE(RandomGraphs);

} // namespace
