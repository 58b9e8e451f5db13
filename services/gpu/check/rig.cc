#include "services/gpu/check/rig.hh"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <vulkan/vulkan.h>

#include <random>
#include <thread>

extern "C" const struct span test_layer;

static const std::string VALIDATION = "VK_LAYER_KHRONOS_validation";

Bytes noise(size_t size, uint64_t seed) {
    std::mt19937_64 random(seed);
    Bytes bytes(size + 8);
    for (size_t i = 0; i < size; i += 8) {
        uint64_t word = random();
        memcpy(&bytes[i], &word, 8);
    }
    bytes.resize(size);
    return bytes;
}

testing::AssertionResult succeeds(int result) {
    return result >= 0 ? testing::AssertionSuccess()
                       : testing::AssertionFailure() << result << ": " << kiln_gpu_error();
}

testing::AssertionResult fails(int result, int code, const std::string &words) {
    if (result == code && std::string(kiln_gpu_error()).find(words) != std::string::npos)
        return testing::AssertionSuccess();
    return testing::AssertionFailure() << "it gave " << result << ": " << kiln_gpu_error();
}

bool eventually(const std::function<bool()> &condition) {
    auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
    while (!condition()) {
        if (std::chrono::steady_clock::now() > deadline)
            return false;
        std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
    return true;
}

kiln_gpu_node transfer(kiln_gpu_node_kind kind, kiln_gpu_view source, kiln_gpu_view target) {
    return {kind, 0, source, target};
}

kiln_gpu_node transfer(kiln_gpu_node_kind kind, kiln_gpu_buffer *source, kiln_gpu_buffer *target) {
    return transfer(kind, kiln_gpu_view_of(source), kiln_gpu_view_of(target));
}

kiln_gpu_node fill(kiln_gpu_view target, uint32_t pattern) {
    return {KILN_GPU_FILL, pattern, {}, target};
}

void PrintTo(const Profile &profile, std::ostream *out) {
    *out << profile.name;
}

void install_layer(const std::string &directory) {
    std::string place = directory + "/vulkan/explicit_layer.d";
    std::filesystem::create_directories(place);
    std::ofstream(place + "/kiln_test.so")
        .write((const char *)test_layer.data, (long)test_layer.size);
    std::ofstream(place + "/kiln_test.json")
        << R"({"file_format_version": "1.1.0", "layer": {"name": ")" LAYER_NAME
           R"(", "type": "GLOBAL", "library_path": "./kiln_test.so", "api_version": "1.3.239",)"
           R"( "implementation_version": "1", "description": "A discrete GPU, for tests"}})";
    std::ofstream(directory + "/control") << std::string(sizeof(layer_control), '\0');
}

bool Rig::has_validation() {
    void *loader = dlopen("libvulkan.so.1", RTLD_NOW);
    auto enumerate =
        (PFN_vkEnumerateInstanceLayerProperties)dlsym(loader, "vkEnumerateInstanceLayerProperties");
    std::vector<VkLayerProperties> layers(64);
    uint32_t count = layers.size();
    return enumerate && enumerate(&count, layers.data()) >= 0 &&
           std::any_of(layers.begin(), layers.begin() + count,
                       [](const auto &layer) { return layer.layerName == VALIDATION; });
}

// The one that the tests run on, or why there is none.
static const kiln_gpu_device &probe() {
    static const kiln_gpu_device device = [] {
        kiln_gpu_options options = {getenv("KILN_GPU_DEVICE")};
        Gpu gpu;
        kiln_gpu_device none = {};
        if (kiln_gpu_open(&options, gpu.out()) == 0)
            return *kiln_gpu_device_of(gpu);
        snprintf(none.problem, sizeof(none.problem), "%s", kiln_gpu_error());
        return none;
    }();
    return device;
}

// Once for the process.
static volatile layer_control *load_layer() {
    static const Scratch place;
    static layer_control *const control = [] {
        install_layer(place.root());
        setenv(LAYER_CONTROL_VARIABLE, (place / "control").c_str(), 1);
        // Found last, and so beneath the validation layers, which then judge by what it presents.
        std::string others = getenv("XDG_DATA_DIRS") ?: "/usr/local/share:/usr/share";
        setenv("XDG_DATA_DIRS", (others + ":" + place.root()).c_str(), 1);
        int fd = open((place / "control").c_str(), O_RDWR | O_CLOEXEC);
        void *map = mmap(nullptr, sizeof(layer_control), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        close(fd);
        return (layer_control *)map;
    }();
    return control;
}

void Rig::arrange(const Profile &profile) {
    if (*probe().problem)
        GTEST_SKIP() << probe().problem;
    if (profile.features && std::string(probe().kind) != "cpu")
        GTEST_SKIP() << "this machine lacks lavapipe as its device, which the test layer needs";
    static const bool is_validated = has_validation();
    std::string layers = is_validated && !profile.has_failures ? VALIDATION : "";
    // Across queues it would have to follow timeline semaphores, which it does not.
    bool has_one_queue = !(profile.features & LAYER_QUEUES) && probe().queue_family_count == 1;
    setenv("VK_LAYER_ENABLES",
           has_one_queue ? "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT:"
                           "VALIDATION_CHECK_ENABLE_SYNCHRONIZATION_VALIDATION_QUEUE_SUBMIT"
                         : "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",
           1);
    setenv("VK_LAYER_DISABLES", "VK_VALIDATION_FEATURE_DISABLE_SHADER_VALIDATION_CACHE_EXT", 1);
    if (profile.has_layer) {
        control = load_layer();
        memset((void *)control, 0, sizeof(*control));
        control->features = profile.features;
        layers += (layers.empty() ? "" : ":") + std::string(LAYER_NAME);
    }
    setenv("VK_INSTANCE_LAYERS", layers.c_str(), 1);
}

void Rig::TearDown() {
    if (control)
        control->held_families = 0;
    gpu.reset();
    unsetenv("VK_INSTANCE_LAYERS");
    EXPECT_EQ(take_messages(), std::vector<std::string>());
    if (control) {
        EXPECT_EQ(control->allocation_count, 0U);
    }
}

std::vector<std::string> Rig::take_messages() {
    std::lock_guard lock(mutex_);
    return std::exchange(messages_, {});
}

kiln_gpu_options Rig::options() {
    kiln_gpu_options options = {probe().uuid};
    options.log_context = this;
    options.log = [](void *context, const char *message) {
        std::lock_guard lock(((Rig *)context)->mutex_);
        ((Rig *)context)->messages_.emplace_back(message);
    };
    return options;
}

void Rig::open(const Profile &profile) {
    arrange(profile);
    if (!IsSkipped())
        reopen(options());
}

void Rig::reopen(const kiln_gpu_options &options) {
    ASSERT_OK(kiln_gpu_open(&options, gpu.out()));
}

Buffer Rig::buffer(uint64_t size, kiln_gpu_memory memory, kiln_gpu_quota *quota) {
    kiln_gpu_buffer_options options = {memory, KILN_GPU_SHARING_BEST, quota};
    Buffer buffer;
    EXPECT_OK(kiln_gpu_buffer_new(gpu, size, &options, buffer.out()));
    return buffer;
}

Buffer Rig::buffer_of(const Bytes &bytes, kiln_gpu_memory memory) {
    Buffer made = buffer(bytes.size(), memory);
    EXPECT_OK(kiln_gpu_write(kiln_gpu_view_of(made), bytes.data(), KILN_GPU_FOREVER));
    return made;
}

Graph Rig::prepare(const std::vector<kiln_gpu_node> &nodes, uint32_t slot_count) {
    kiln_gpu_graph_options options = {nullptr, slot_count};
    Graph graph;
    EXPECT_OK(kiln_gpu_graph_prepare(gpu, nodes.data(), nodes.size(), &options, graph.out()));
    return graph;
}

int Rig::try_prepare(const std::vector<kiln_gpu_node> &nodes) {
    return kiln_gpu_graph_prepare(gpu, nodes.data(), nodes.size(), nullptr, Graph().out());
}

Completion Rig::submit(kiln_gpu_graph *graph) {
    Completion completion;
    EXPECT_OK(kiln_gpu_submit(graph, completion.out()));
    return completion;
}

void Rig::run(const std::vector<kiln_gpu_node> &nodes) {
    EXPECT_OK(kiln_gpu_completion_wait(submit(prepare(nodes)), KILN_GPU_FOREVER));
}

Bytes Rig::read(kiln_gpu_buffer *buffer) {
    Bytes bytes(kiln_gpu_view_of(buffer).size);
    EXPECT_OK(kiln_gpu_read(kiln_gpu_view_of(buffer), bytes.data(), KILN_GPU_FOREVER));
    return bytes;
}

kiln_gpu_stats Rig::stats() const {
    kiln_gpu_stats stats;
    kiln_gpu_read_stats(gpu, &stats);
    return stats;
}

std::string Rig::trace() const {
    std::string text;
    auto append = [](void *context, const void *data, size_t size) {
        ((std::string *)context)->append((const char *)data, size);
        return 0;
    };
    EXPECT_OK(kiln_gpu_export_trace(gpu, append, &text));
    return text;
}
