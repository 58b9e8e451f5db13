// The service's core, with real processes as its clients. integration_tests/ covers its gRPC.
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include "services/gpu/check/rig.hh"

extern "C" {
#include "libs/base/sha256.h"
#include "libs/local/local.h"
#include "services/gpu/core/handoff.h"
#include "services/gpu/runtime/failure.h"
}

namespace {

std::string hash_of(const Bytes &bytes) {
    struct digest digest = sha256_of({bytes.data(), bytes.size()});
    return digest_to_hex(&digest).text;
}

// See client.hh.
class Client {
  public:
    Client(const std::string &directory, const std::string &digest) {
        int in[2] = {}, out[2] = {};
        EXPECT_EQ(pipe2(in, O_CLOEXEC) | pipe2(out, O_CLOEXEC), 0);
        posix_spawn_file_actions_t actions;
        posix_spawn_file_actions_init(&actions);
        posix_spawn_file_actions_adddup2(&actions, in[0], STDIN_FILENO);
        posix_spawn_file_actions_adddup2(&actions, out[1], STDOUT_FILENO);
        const char *words[] = {"kiln-gpu-check", "client", directory.c_str(), digest.c_str(),
                               nullptr};
        EXPECT_EQ(posix_spawn(&id_, "/proc/self/exe", &actions, nullptr, (char **)words, environ),
                  0);
        posix_spawn_file_actions_destroy(&actions);
        close(in[0]);
        close(out[1]);
        input_ = in[1];
        char line[65] = {};
        EXPECT_EQ(::read(out[0], line, 64), 64);
        close(out[0]);
        hash = line;
    }
    ~Client() {
        kill(id_, SIGKILL);
        waitpid(id_, nullptr, 0);
        close(input_);
    }

    std::string hash; // of what it read

  private:
    pid_t id_ = 0;
    int input_;
};

class Core : public Rig, public testing::WithParamInterface<Profile> {
  protected:
    void SetUp() override {
        arrange(GetParam());
    }

    void start(bool shares_directly) {
        arbiter_options settings = {options(), 0, 0, shares_directly, {pour, this}};
        arbiter_init(&core, &settings);
        ASSERT_OK(arbiter_gpu(&core, &device, err()));
        run_fd = local_open_run_dir(scratch.root().c_str(), err());
        ASSERT_OK(handoff_new(&core, run_fd, &socket, err()));
    }

    void TearDown() override {
        handoff_free(socket);
        kiln_gpu_release(device);
        arbiter_cleanup(&core);
        fd_cleanup(&run_fd);
        Rig::TearDown();
    }

    static struct error *err() {
        return failure_of_thread();
    }

    static int pour(void *context, const digest_name *, span_sink *sink, void *target,
                    struct error *) {
        const Bytes &bytes = ((Core *)context)->blob;
        return sink(target, {bytes.data(), bytes.size()});
    }

    std::string put() {
        std::string name = hash_of(blob) + "/" + std::to_string(blob.size());
        blob_use use = {};
        EXPECT_OK(arbiter_use_blob(&core, device, name.c_str(), false, &use, err()));
        blob_use_cleanup(&use);
        return hash_of(blob);
    }

    kiln_gpu_stats counters() {
        kiln_gpu_stats stats;
        kiln_gpu_read_stats(device, &stats);
        return stats;
    }

    Bytes blob = noise(9000001);
    arbiter core = {};
    kiln_gpu *device = nullptr;
    int run_fd = -1;
    handoff *socket = nullptr;
};
ON_EACH_PROFILE(Core);

TEST_P(Core, EachProcessReadsItsOwnCopyAndAKilledOneLeavesNothing) {
    start(false);
    std::string digest = put();
    {
        Client first(scratch.root(), digest), second(scratch.root(), digest);
        EXPECT_EQ(first.hash, digest);
        EXPECT_EQ(second.hash, digest);
        EXPECT_EQ(counters().live_bytes, 3 * blob.size());
    }
    EXPECT_TRUE(eventually([&] { return counters().live_bytes == blob.size(); }));
    EXPECT_EQ(counters().uploaded_bytes, blob.size());
    EXPECT_EQ(counters().device_copied_bytes, 2 * blob.size());
    EXPECT_EQ(counters().downloaded_bytes, 0U);
}

TEST_P(Core, DirectSharingGivesTheBlobItself) {
    start(true);
    std::string digest = put();
    {
        Client first(scratch.root(), digest), second(scratch.root(), digest);
        EXPECT_EQ(first.hash, digest);
        // Which is why it is not the default.
        EXPECT_EQ(second.hash, hash_of(Bytes(blob.size())));
        EXPECT_EQ(counters().live_bytes, blob.size());
        EXPECT_EQ(blobs_totals(&core.blobs).evictable_bytes, 0U);
    }
    EXPECT_TRUE(eventually([&] { return blobs_totals(&core.blobs).evictable_bytes > 0; }));
    EXPECT_EQ(counters().device_copied_bytes, 0U);
}

TEST_P(Core, ASessionKnowsOnlyItsOwnBuffers) {
    start(false);
    session *sessions[2];
    for (session *&one : sessions) {
        kiln_gpu_quota *quota = nullptr;
        ASSERT_OK(arbiter_new_quota(&core, device, "", 0, &quota, err()));
        ASSERT_OK(sessions_open(&core.sessions, quota, &one, err()));
    }
    kiln_gpu_buffer_options wish = {KILN_GPU_MEMORY_SHARED, KILN_GPU_SHARING_BEST,
                                    sessions[0]->quota};
    kiln_gpu_buffer *buffer = nullptr;
    uint64_t id = 0;
    ASSERT_OK(blobs_allocate(&core.blobs, device, 100, &wish, &buffer, err()));
    ASSERT_OK(session_add(sessions[0], device, OBJECT_BUFFER, buffer, 1, &id, err()));
    Link link;
    kiln_gpu_handle handle;
    int fd = -1;
    ASSERT_OK(kiln_gpu_link_open(scratch.root().c_str(), link.out()));
    EXPECT_FAILS(kiln_gpu_link_receive_buffer(link, sessions[1]->name.text, id, &handle, &fd),
                 ENOENT, "this session has no buffer");
    EXPECT_FAILS(kiln_gpu_link_receive_buffer(link, "", id, &handle, &fd), ENOENT,
                 "no such session");
    EXPECT_FAILS(session_free_buffer(sessions[1], id, err()), ENOENT, "no buffer");
    // Its owner can pass it on.
    ASSERT_OK(kiln_gpu_link_receive_buffer(link, sessions[0]->name.text, id, &handle, &fd));
    EXPECT_OK(kiln_gpu_link_send_buffer(link, sessions[1]->name.text, &handle, fd, &id));
    close(fd);
    EXPECT_EQ(counters().imports, 1U);
    for (session *one : sessions)
        session_close(one);
    EXPECT_EQ(counters().live_bytes, 0U);
}

} // namespace
