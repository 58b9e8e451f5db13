// What the tests share: a runtime under the validation layers, on the device as it is or as the
// test layer presents it.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "libs/testing/scratch.hh"

extern "C" {
#include "libs/base/buffer.h"
#include "services/gpu/layer/control.h"
#include "services/gpu/runtime/api.h"

extern const struct span mix_shader;
}

// Some shader: target[i] = target[i] * factor + source[i].
struct MixConstants {
    uint32_t count;
    uint32_t factor;
};

using Bytes = std::vector<uint8_t>;
Bytes noise(size_t size, uint64_t seed = 1);

// Owners. `Buffer buffer; kiln_gpu_buffer_new(..., buffer.out())`.
template <typename T, void (*release)(T *)> class Held {
  public:
    Held() = default;
    Held(Held &&other) noexcept : value_(std::exchange(other.value_, nullptr)) {}
    Held &operator=(Held &&other) noexcept {
        std::swap(value_, other.value_);
        return *this;
    }
    ~Held() {
        reset();
    }
    void reset() {
        release(std::exchange(value_, nullptr));
    }
    T **out() {
        reset();
        return &value_;
    }
    T *take() {
        return std::exchange(value_, nullptr);
    }
    operator T *() const {
        return value_;
    }

  private:
    T *value_ = nullptr;
};
using Buffer = Held<kiln_gpu_buffer, kiln_gpu_buffer_release>;
using Completion = Held<kiln_gpu_completion, kiln_gpu_completion_release>;
using Gpu = Held<kiln_gpu, kiln_gpu_close>;
using Graph = Held<kiln_gpu_graph, kiln_gpu_graph_release>;
using Guard = Held<kiln_gpu_guard, kiln_gpu_guard_release>;
using Link = Held<kiln_gpu_link, kiln_gpu_link_release>;
using Quota = Held<kiln_gpu_quota, kiln_gpu_quota_release>;
using Shader = Held<kiln_gpu_shader, kiln_gpu_shader_release>;

testing::AssertionResult succeeds(int result);
testing::AssertionResult fails(int result, int code, const std::string &words);
#define EXPECT_OK(call) EXPECT_TRUE(succeeds(call))
#define ASSERT_OK(call) ASSERT_TRUE(succeeds(call))
#define EXPECT_FAILS(call, code, words) EXPECT_TRUE(fails(call, -(code), words))

// Whether it came true within a minute.
bool eventually(const std::function<bool()> &condition);

kiln_gpu_node transfer(kiln_gpu_node_kind kind, kiln_gpu_view source, kiln_gpu_view target);
kiln_gpu_node transfer(kiln_gpu_node_kind kind, kiln_gpu_buffer *source, kiln_gpu_buffer *target);
kiln_gpu_node fill(kiln_gpu_view target, uint32_t pattern);

struct Profile {
    const char *name;
    bool has_layer;
    uint32_t features;
    // The validation layers take work that has failed to be still in flight.
    bool has_failures;
};
void PrintTo(const Profile &profile, std::ostream *out);
constexpr Profile AS_IT_IS = {"AsItIs"};
constexpr Profile STEERED = {"Steered", true};
constexpr Profile NOT_COHERENT = {"NotCoherent", true, LAYER_MEMORY | LAYER_NO_FDS};
constexpr Profile DISCRETE = {"Discrete", true, LAYER_QUEUES | LAYER_MEMORY | LAYER_DMA_BUF};
constexpr Profile FAILING = {"Failing", true, 0, true};

// Writes the test layer, its manifest and its file `control` into a directory.
void install_layer(const std::string &directory);

// Each test ends with no word from the validation layers.
class Rig : public testing::Test {
  protected:
    // It may skip the test, so call it in SetUp.
    void arrange(const Profile &profile);
    void TearDown() override;

    kiln_gpu_options options();
    void open(const Profile &profile);
    // Anew, with these.
    void reopen(const kiln_gpu_options &options);

    Buffer buffer(uint64_t size, kiln_gpu_memory memory = KILN_GPU_MEMORY_DEVICE,
                  kiln_gpu_quota *quota = nullptr);
    Buffer buffer_of(const Bytes &bytes, kiln_gpu_memory memory = KILN_GPU_MEMORY_DEVICE);
    Graph prepare(const std::vector<kiln_gpu_node> &nodes, uint32_t slot_count = 0);
    int try_prepare(const std::vector<kiln_gpu_node> &nodes);
    static Completion submit(kiln_gpu_graph *graph);
    void run(const std::vector<kiln_gpu_node> &nodes);
    static Bytes read(kiln_gpu_buffer *buffer);
    kiln_gpu_stats stats() const;
    std::string trace() const;

    std::vector<std::string> take_messages();
    static bool has_validation();

    Scratch scratch;
    volatile layer_control *control = nullptr;
    Gpu gpu;

  private:
    std::mutex mutex_;
    std::vector<std::string> messages_;
};

// For TEST_P on every kind of device.
class EachProfile : public Rig, public testing::WithParamInterface<Profile> {
  protected:
    void SetUp() override {
        open(GetParam());
    }
};
#define ON_EACH_PROFILE(Suite)                                                             \
    INSTANTIATE_TEST_SUITE_P(On, Suite, testing::Values(AS_IT_IS, NOT_COHERENT, DISCRETE), \
                             testing::PrintToStringParamName())

template <const Profile &profile> class On : public Rig {
  protected:
    void SetUp() override {
        open(profile);
    }
};
