/* A resident blob, against uploading it again. */
#include <stdio.h>

#include "libs/base/sha256.h"
#include "libs/local/local.h"
#include "services/gpu/bench/bench.h"
#include "services/gpu/core/handoff.h"
#include "services/gpu/runtime/failure.h"

struct setting {
    struct bench *bench;
    struct arbiter arbiter;
    struct kiln_gpu *gpu; /* the arbiter's */
    char digest[96];
};

static int pour(void *context, const struct digest_name *key, span_sink *sink, void *sink_context,
                struct error *err) {
    return sink(sink_context, (struct span){context, LARGE_BYTES});
}

/* All that a job without the service must do. A blob's first upload also takes a hash. */
static void upload_again(void *context) {
    const struct bench *bench = ((struct setting *)context)->bench;
    AUTO(kiln_gpu_buffer) struct kiln_gpu_buffer *buffer = NULL;
    must(kiln_gpu_buffer_new(bench->gpu, LARGE_BYTES, NULL, &buffer));
    must(kiln_gpu_write(kiln_gpu_view_of(buffer), bench->bytes, KILN_GPU_FOREVER));
}

static void check_last_word(const struct bench *bench, struct kiln_gpu_buffer *buffer) {
    uint64_t word;
    struct kiln_gpu_view view = {buffer, LARGE_BYTES - sizeof(word), sizeof(word)};
    must(kiln_gpu_read(view, &word, KILN_GPU_FOREVER));
    if (memcmp(&word, bench->bytes + view.offset, sizeof(word)) != 0)
        must(fail(-EIO, "the blob's bytes are wrong"));
}

static void hit_within(void *context) {
    struct setting *setting = context;
    AUTO(blob_use) struct blob_use use = {0};
    must(arbiter_use_blob(&setting->arbiter, setting->gpu, setting->digest, false, &use,
                          failure_of_thread()));
    check_last_word(setting->bench, use.buffer);
}

static void hit_by_descriptor(void *context) {
    const struct setting *setting = context;
    AUTO(kiln_gpu_link) struct kiln_gpu_link *link = NULL;
    AUTO(kiln_gpu_buffer) struct kiln_gpu_buffer *buffer = NULL;
    AUTO(fd) int fd = -1;
    struct kiln_gpu_handle handle;
    must(kiln_gpu_link_open(setting->bench->directory, &link));
    must(kiln_gpu_link_receive_blob(link, setting->digest, KILN_GPU_SHARING_BEST, &handle, &fd));
    must(kiln_gpu_buffer_import(setting->bench->gpu, &handle, fd, NULL, &buffer));
    check_last_word(setting->bench, buffer);
}

static void compare(struct setting *setting, const char *what, void (*hit)(void *context),
                    double target) {
    bench_report(setting->bench, what, "uploading it",
                 bench_compare(setting->bench, (struct contender){hit, setting},
                               (struct contender){upload_again, setting}, 1),
                 target);
}

static void bench_service(struct setting *setting, bool shares_directly) {
    struct bench *bench = setting->bench;
    struct arbiter_options options = {.runtime.device = kiln_gpu_device_of(bench->gpu)->uuid,
                                      .shares_directly = shares_directly,
                                      .store = {pour, bench->bytes}};
    arbiter_init(&setting->arbiter, &options);
    must(arbiter_gpu(&setting->arbiter, &setting->gpu, failure_of_thread()));
    AUTO(fd) int run_fd = must(local_open_run_dir(bench->directory, failure_of_thread()));
    struct handoff *handoff = NULL;
    must(handoff_new(&setting->arbiter, run_fd, &handoff, failure_of_thread()));
    if (shares_directly) {
        compare(setting, "a hit by fd, shared directly", hit_by_descriptor, 50);
    } else {
        compare(setting, "a hit within the service", hit_within, 50);
        compare(setting, "a hit by fd, as a private copy", hit_by_descriptor, 0);
    }
    handoff_free(handoff);
    kiln_gpu_release(setting->gpu);
    arbiter_cleanup(&setting->arbiter);
}

void bench_blobs(struct bench *bench) {
    struct setting setting = {.bench = bench};
    struct digest digest = sha256_of((struct span){bench->bytes, LARGE_BYTES});
    snprintf(setting.digest, sizeof(setting.digest), "%s/%ju", digest_to_hex(&digest).text,
             (uintmax_t)LARGE_BYTES);
    puts("\nA resident blob of 256 MiB, until its last bytes are read");
    bench_service(&setting, false);
    bench_service(&setting, true);
}
