#include "libs/gpu_client/reserved_run.h"

#include <stdio.h>

#include "libs/base/clock.h"
#include "libs/base/mask.h"
#include "libs/base/process.h"
#include "libs/base/secret.h"
#include "libs/base/signal_forwarder.h"
#include "libs/base/utf8.h"

enum {
    /* The service keeps the time in line. This is for it to open its device, and to say so. */
    MAX_WAIT_GRACE_MS = 10000,
};

struct reservation {
    struct rpc_client *client;
    struct rpc_stream *stream;
};

static void reservation_cleanup(struct reservation *reservation) {
    rpc_stream_free(reservation->stream);
    rpc_client_free(reservation->client);
}

static int join_line(const struct gpu_run_options *options, char *name,
                     struct reservation *reservation, struct error *err) {
    char label[160];
    struct mask mask;
    mask_init(&mask, environ);
    mask_join_command(&mask, options->command, label, sizeof(label));
    utf8_repair(label);
    GPU(ReserveRequest) request = GPU_INIT(RESERVE_REQUEST);
    request.size_bytes = options->reserve_bytes;
    request.label = rpc_own_variable(NULL, "TEST_TARGET") ? getenv("TEST_TARGET") : label;
    request.reservation = name;
    request.max_wait_ns = options->max_wait_ns;
    int r = services_connect_gpu(&options->services, &reservation->client, err);
    if (r < 0)
        return r;
    uint64_t timeout_ms = options->max_wait_ns / NS_PER_MS + MAX_WAIT_GRACE_MS;
    if (options->max_wait_ns && timeout_ms < RPC_NO_TIMEOUT)
        reservation->client->stall_timeout_ms = (uint32_t)timeout_ms;
    r = kiln_gpu_v1_gpu_service_reserve_start(reservation->client, &reservation->stream, err);
    if (r < 0)
        return r;
    /* If this fails, the read tells why. */
    kiln_gpu_v1_gpu_service_reserve_write(reservation->stream, &request, NULL);
    return 0;
}

static int wait_for_turn(const struct gpu_run_options *options, struct rpc_stream *stream,
                         struct error *err) {
    uint32_t ahead_count = UINT32_MAX;
    for (;;) {
        const GPU(ReserveResponse) *response;
        int r = kiln_gpu_v1_gpu_service_reserve_read(stream, &response, err);
        if (r < 0)
            return r;
        if (r == 0)
            return error_set(err, -EIO, "kiln-gpu gave no answer");
        if (response->is_admitted)
            return 0;
        if (response->ahead_count != ahead_count && options->on_wait)
            options->on_wait(response);
        ahead_count = response->ahead_count;
    }
}

int gpu_run_reserved(const struct gpu_run_options *options, struct error *err) {
    struct secret name = secret_new();
    char variable[64];
    snprintf(variable, sizeof(variable), "KILN_GPU_RESERVATION=%s", name.text);
    /* The child is made, and the signals are blocked, before gRPC has threads. */
    struct signal_forwarder signals = {0};
    signal_forwarder_hold(&signals);
    AUTO(fd) int gate = -1;
    pid_t child = process_start_held(options->command, (char *[]){variable, NULL},
                                     &signals.original_mask, &gate);
    if (child < 0)
        return error_wrap(err, child, "run %s", options->command[0]);
    AUTO(reservation) struct reservation reservation = {0};
    int r = join_line(options, name.text, &reservation, err);
    signal_forwarder_release(&signals);
    if (r == 0)
        r = wait_for_turn(options, reservation.stream, err);
    if (r < 0) {
        fd_cleanup(&gate);
        process_wait(child);
        return r;
    }
    signal_forwarder_hold(&signals);
    process_release(gate);
    signal_forwarder_wait(&signals, child);
    return process_wait(child);
}
