#include "services/gpu/core/blob_load.h"

#include <inttypes.h>
#include <sys/param.h>

/* A source keeps up if it is never this far behind a megabyte a second. */
#define SLACK_NS (2 * NS_PER_SECOND)
#define NS_PER_BYTE 1000

bool blob_load_keeps_up(const struct blob_load *load, int64_t now_ns) {
    int64_t due_ns = __atomic_load_n(&load->due_ns, __ATOMIC_RELAXED);
    return due_ns == 0 || now_ns < due_ns;
}

/* Nothing is evicted until the source has shown that it has the blob. */
static int write_piece(struct blob_load *load, struct span piece) {
    struct kiln_gpu_view *view = &load->inflow.view;
    struct kiln_gpu_buffer_options options = {load->blobs->memory, .is_dedicated = true};
    int r = 0;
    if (!view->buffer && view->size)
        r = blobs_allocate(load->blobs, load->gpu, view->size, &options, &view->buffer, load->err);
    sha256_add(&load->hash, piece);
    return r ?: inflow_add(&load->inflow, piece);
}

/* The device's time is not the source's fault. */
static int take_piece(void *context, struct span piece) {
    struct blob_load *load = context;
    int64_t slack_ns =
        __atomic_exchange_n(&load->due_ns, 0, __ATOMIC_RELAXED) - clock_monotonic_ns();
    int r = write_piece(load, piece);
    slack_ns = MIN(MAX(slack_ns, 0) + (int64_t)piece.size * NS_PER_BYTE, SLACK_NS);
    __atomic_store_n(&load->due_ns, clock_monotonic_ns() + slack_ns, __ATOMIC_RELAXED);
    return r;
}

int blob_load_run(struct blob_load *load, const struct blob_source *source,
                  struct kiln_gpu_buffer **ret) {
    const struct digest_name *key = load->key;
    load->inflow = (struct inflow){{.size = key->size}, STREAM_PATIENCE_NS, .err = load->err};
    sha256_start(&load->hash);
    __atomic_store_n(&load->due_ns, clock_monotonic_ns() + SLACK_NS, __ATOMIC_RELAXED);
    int r = source->pour(source->context, key, take_piece, load, load->err);
    __atomic_store_n(&load->due_ns, 0, __ATOMIC_RELAXED);
    r = r ?: inflow_flush(&load->inflow);
    inflow_cleanup(&load->inflow);
    AUTO(kiln_gpu_buffer) struct kiln_gpu_buffer *buffer = load->inflow.view.buffer;
    struct digest digest = sha256_finish(&load->hash);
    if (r < 0)
        return r;
    if (load->inflow.size != key->size || !digest_equal(&digest, &key->digest))
        return error_set(load->err, -EINVAL,
                         "the bytes are not the blob: they have the digest %s/%" PRIu64,
                         digest_to_hex(&digest).text, load->inflow.size);
    if (buffer)
        kiln_gpu_buffer_seal(buffer);
    *ret = MOVE(buffer);
    return 0;
}
