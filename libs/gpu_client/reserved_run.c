/* kiln gpu run */
#include "cli/gpu/client.h"
#include "libs/base/clock.h"
#include "libs/base/mask.h"
#include "libs/base/process.h"
#include "libs/base/secret.h"
#include "libs/base/text.h"
#include "libs/base/utf8.h"

enum {
    /* As env, nice and timeout have it: the failure is the wrapper's, and not the command's. */
    STATUS_NOT_RUN = 125,
    /* The service keeps the time in line. This is for it to open its device, and to say so. */
    MAX_WAIT_GRACE_MS = 10000,
};

static uint64_t reserve_bytes;
static uint64_t max_wait_ns;
static bool is_quiet;

/* The reservation lasts as long as the stream. */
struct claim_on_gpu {
    struct rpc_client *client;
    struct rpc_stream *stream;
};

static void claim_on_gpu_cleanup(struct claim_on_gpu *claim) {
    rpc_stream_free(claim->stream);
    rpc_client_free(claim->client);
}

static void tell_place(const GPU(ReserveResponse) *response) {
    fprintf(stderr,
            "kiln gpu run: waiting for %s of GPU memory: ", quantity_of_bytes(reserve_bytes).text);
    if (response->is_kept_out_by_pins)
        fputs("it cannot fit until a blob is unpinned; see `kiln gpu list`\n", stderr);
    else if (response->ahead_count)
        fprintf(stderr, "%u ahead in line\n", response->ahead_count);
    else
        fprintf(stderr, "%s is free; see `kiln gpu stats`\n",
                quantity_of_bytes(response->available_bytes).text);
}

static int wait_for_turn(struct rpc_stream *stream, struct error *err) {
    const GPU(ReserveResponse) *response;
    int r;
    for (uint32_t told = UINT32_MAX;
         (r = kiln_gpu_v1_gpu_service_reserve_read(stream, &response, err)) > 0;) {
        if (response->is_admitted)
            return 0;
        if (MOVE_LEAVING(told, response->ahead_count) != response->ahead_count && !is_quiet)
            tell_place(response);
    }
    return r ?: error_set(err, -EIO, "kiln-gpu gave no answer");
}

static int join_line(const struct options *options, char *name, struct claim_on_gpu *claim,
                     struct error *err) {
    char label[160];
    struct mask mask;
    mask_init(&mask, environ);
    mask_join_command(&mask, options->operands, label, sizeof(label));
    utf8_repair(label);
    GPU(ReserveRequest) request = GPU_INIT(RESERVE_REQUEST);
    request.size_bytes = reserve_bytes;
    request.label = rpc_own_variable(NULL, "TEST_TARGET") ? getenv("TEST_TARGET") : label;
    request.reservation = name;
    request.max_wait_ns = max_wait_ns;
    int r = connect_to_gpu(options, &claim->client, err);
    if (r < 0)
        return r;
    uint64_t patience_ms = max_wait_ns / NS_PER_MS + MAX_WAIT_GRACE_MS;
    if (max_wait_ns && patience_ms < RPC_NO_TIMEOUT)
        claim->client->stall_timeout_ms = (uint32_t)patience_ms;
    r = kiln_gpu_v1_gpu_service_reserve_start(claim->client, &claim->stream, err);
    /* If this fails, the read tells why. */
    if (r == 0)
        kiln_gpu_v1_gpu_service_reserve_write(claim->stream, &request, NULL);
    return r;
}

static int run_reserved(const struct options *options, struct error *err) {
    struct secret name = secret_new();
    char variable[64];
    snprintf(variable, sizeof(variable), "KILN_GPU_RESERVATION=%s", name.text);
    /* The child is made, and the signals are blocked, before gRPC has threads. */
    sigset_t original;
    process_hold_signals(&original);
    AUTO(fd) int gate = -1;
    pid_t id = process_start_held(options->operands, (char *[]){variable, NULL}, &original, &gate);
    if (id < 0)
        return error_wrap(err, id, "run %s", options->operands[0]);
    AUTO(claim_on_gpu) struct claim_on_gpu claim = {0};
    int r = join_line(options, name.text, &claim, err);
    /* In line, a signal ends this process, and with it the child. */
    sigprocmask(SIG_SETMASK, &original, NULL);
    if (r < 0 || (r = wait_for_turn(claim.stream, err)) < 0) {
        fd_cleanup(&gate);
        process_wait(id);
        return r;
    }
    process_hold_signals(&original);
    process_release(gate);
    process_attend(id);
    return process_wait(id);
}

static int run(const struct options *options, struct error *err) {
    int r = expect_operands(options, 1, SIZE_MAX, "a command after --", err);
    if (r == 0 && reserve_bytes == 0)
        r = error_set(err, -EINVAL, "say how much memory it needs, as in --reserve 8G");
    int status = STATUS_NOT_RUN;
    if (r == 0 && (r = process_find_program(options->operands[0], (char[PATH_MAX]){0}, err)) < 0)
        status = process_status_of_error(r);
    if (r == 0 && (r = run_reserved(options, err)) >= 0)
        return r;
    fprintf(stderr, "kiln gpu run: %s\n", error_text(err, r));
    return status;
}

const struct command gpu_run_commands[] = {
    {"gpu run", "Wait until enough of the GPU's memory is free, and then run a command.", false,
     run,
     "kiln gpu run --reserve SIZE -- COMMAND [ARGUMENT...]\n\n"
     "The memory is kept for it until it ends. Nothing stops it from using more. It exits with\n"
     "the command's status, or with 125 if the command got no turn.\n\n"
     "  kiln gpu run --reserve 8G -- ./train_test\n"
     "  bazel test //... --test_env=KILN_DIR --run_under='/usr/local/bin/kiln gpu run --reserve 8G "
     "--'",
     (const struct flag[]){
         {"reserve", FLAG_SIZE, &reserve_bytes, "SIZE", "The most that the command allocates."},
         {"max-wait", FLAG_TIME, &max_wait_ns, "TIME", "Give up after this long in line, as 600s."},
         {"quiet", FLAG_SWITCH, &is_quiet, NULL, "Do not tell of the wait on standard error."},
         {0},
     }},
    {0},
};
