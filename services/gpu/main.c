#include "libs/base/counter.h"
#include "libs/base/log.h"
#include "libs/base/text.h"
#include "libs/rpc/program.h"
#include "services/gpu/core/handoff.h"
#include "services/gpu/core/streams.h"
#include "services/gpu/remote.h"
#include "services/gpu/service.h"

struct state {
    struct arbiter_options options;
    const char *remote_url;
    struct remote remote;
    struct gpu_service service;
    struct handoff *handoff;
    uint64_t logged_loss_count;
};

static void log_vulkan(void *context, const char *message) {
    log_warning("Vulkan: %s", message);
}

static int start(void *context, const struct rpc_host *host, struct error *err) {
    struct state *state = context;
    struct arbiter *arbiter = &state->service.arbiter;
    state->options.runtime.log = log_vulkan;
    /* So that the chunks of each batch overlap. */
    state->options.runtime.staging_bytes = stream_batch_bytes(UINT64_MAX);
    state->options.store = remote_source(&state->remote);
    arbiter_init(arbiter, &state->options);

    AUTO(kiln_gpu) struct kiln_gpu *gpu = NULL;
    struct error problem = {0};
    if (arbiter_gpu(arbiter, &gpu, &problem) < 0)
        log_warning("%s", problem.message);
    else
        log_info("runs on %s, with a budget of %s", kiln_gpu_device_of(gpu)->name,
                 quantity_of_bytes(kiln_gpu_quota_usage(gpu, NULL).max_bytes).text);
    int r = state->remote_url ? remote_open(&state->remote, state->remote_url, err) : 0;
    return r ?: handoff_new(arbiter, host->run_fd, &state->handoff, err)
                    ?: rpc_server_add(host->server, gpu_service_bind(&state->service), err);
}

static bool tick(void *context) {
    struct state *state = context;
    struct arbiter *arbiter = &state->service.arbiter;
    AUTO(kiln_gpu) struct kiln_gpu *current = arbiter_peek(arbiter);
    AUTO(kiln_gpu) struct kiln_gpu *recovered = NULL;
    if (current)
        arbiter_gpu(arbiter, &recovered, NULL);
    uint64_t loss_count = counter_read(&arbiter->loss_count);
    if (MOVE_LEAVING(state->logged_loss_count, loss_count) != loss_count)
        log_warning("the device was lost, with all buffers and blobs on it");
    return handoff_was_busy(state->handoff) || blobs_totals(&arbiter->blobs).pinned_count > 0;
}

static void stop(void *context) {
    struct state *state = context;
    remote_abort(&state->remote);
    handoff_free(state->handoff);
    arbiter_cleanup(&state->service.arbiter);
    remote_cleanup(&state->remote);
}

int main(int argc, char **argv) {
    static struct state state;
    struct arbiter_options *options = &state.options;
    const struct flag flags[] = {
        {"gpu-device", FLAG_TEXT, &options->runtime.device, "DEVICE",
         "An index, a UUID or a part of a name, from `kiln gpu info`. Default: the most capable."},
        {"gpu-budget", FLAG_SIZE, &options->runtime.budget_bytes, "SIZE",
         "For buffers, blobs and reservations together. Default: 90% of the device's memory."},
        {"gpu-client-quota", FLAG_SIZE, &options->client_quota_bytes, "SIZE",
         "For each client that has no reservation. Default: half of the budget."},
        {"gpu-pin-limit", FLAG_SIZE, &options->max_pinned_bytes, "SIZE",
         "For all pinned blobs. Default: half of the budget."},
        {"gpu-allow-spirv", FLAG_SWITCH, &state.service.allows_spirv, NULL,
         "Run clients' shaders. One can hang the device, or change a blob."},
        {"gpu-share-directly", FLAG_SWITCH, &options->shares_directly, NULL,
         "Give local clients a blob's own memory, not a copy. One can then change it for all."},
        {"remote", FLAG_TEXT, &state.remote_url, "URL", "The shared store, for blobs by digest."},
        {0},
    };
    struct rpc_program program = {
        .name = "gpu",
        .summary = "Shares one GPU's memory among jobs, keeps their inputs resident, and runs "
                   "their copies.\n"
                   "`kiln gpu` starts it when needed.\n"
                   "\n"
                   "  kiln-gpu --gpu-device 1 --dir /tmp/second-gpu\n"
                   "  kiln-gpu --listen 0.0.0.0:8994 --gpu-budget 60G \\\n"
                   "      --tls-cert tls.crt --tls-key tls.key --auth-tokens tokens",
        .flags = flags,
        .context = &state,
        .start = start,
        .tick = tick,
        .stop = stop,
    };
    return rpc_program_main(&program, argv);
}
