/* Kiln's GPU transfer runtime: -lkiln_gpu. docs/gpu-runtime.md is the manual.
 *
 * Any thread may call any function, but no signal handler, and no child after a fork. In each
 * struct of options zero is the default, and NULL stands for all zeros; `reserved` must be zero.
 * Outputs are written only on success. Each _release accepts NULL. Objects may be released in any
 * order: each keeps alive what it needs.
 *
 * A function returns 0 or a negative errno, and kiln_gpu_error then tells the cause:
 *
 *     EINVAL   a wrong argument, a cycle, an object of another runtime
 *     ERANGE   a view outside its buffer       EPERM    a write to a sealed buffer
 *     ENOBUFS  the budget has no such room     EDQUOT   nor has the quota
 *     ENOMEM   nor has the driver              EFBIG    past a limit
 *     EBUSY    it would have to wait           ENOSYS   the device cannot do that
 *     ENODEV   no device, or it is lost        ETIMEDOUT, ECANCELED */
#ifndef KILN_GPU_H
#define KILN_GPU_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* As a timeout. One of 0 refuses to wait, and gives -EBUSY where others give -ETIMEDOUT. */
#define KILN_GPU_FOREVER UINT64_MAX

enum {
    KILN_GPU_MAX_QUEUE_FAMILIES = 16,
    KILN_GPU_MAX_NODES = 65536,
    KILN_GPU_MAX_SLOTS = 64,
    KILN_GPU_MAX_BINDINGS = 16,
    KILN_GPU_MAX_CONSTANT_BYTES = 128,
    /* Submissions that have not ended, of all graphs together. */
    KILN_GPU_MAX_SUBMISSIONS = 4096,
};

/* Of this thread's latest failure. */
const char *kiln_gpu_error(void);

/* --- Devices. */

enum kiln_gpu_lane {
    KILN_GPU_LANE_UPLOAD,
    KILN_GPU_LANE_COMPUTE, /* also device copies and fills */
    KILN_GPU_LANE_DOWNLOAD,
    KILN_GPU_LANE_COUNT,
};

/* How memory passes between processes, the best first. */
enum kiln_gpu_sharing {
    KILN_GPU_SHARING_BEST,
    KILN_GPU_SHARING_DMA_BUF,
    KILN_GPU_SHARING_OPAQUE_FD,   /* for the same device and driver only */
    KILN_GPU_SHARING_HOST_MEMORY, /* a memfd, which any process can also map */
    KILN_GPU_SHARING_COUNT,
};

struct kiln_gpu_queue_family {
    uint32_t queue_count;
    bool has_graphics;
    bool has_compute;
    bool has_transfer;
    bool has_timestamps;
};

struct kiln_gpu_device {
    uint32_t index;
    char name[256];
    char kind[16]; /* "discrete", "integrated", "virtual", "cpu" or "other" */
    char driver[256];
    char api_version[16];
    char uuid[40];
    char driver_uuid[40];
    char problem[128]; /* why the runtime cannot use it, or empty */
    uint64_t memory_bytes;
    uint64_t max_buffer_bytes;
    uint64_t max_binding_bytes;
    uint32_t binding_alignment_bytes;
    /* Host memory is flushed and invalidated in these units; 0 where it is coherent. */
    uint32_t cache_atom_bytes;
    bool supports_sharing[KILN_GPU_SHARING_COUNT]; /* the first: whether there is any way */
    uint32_t queue_family_count;
    struct kiln_gpu_queue_family queue_families[KILN_GPU_MAX_QUEUE_FAMILIES];
    struct kiln_gpu_queue {
        uint32_t family;
        uint32_t index;
    } lanes[KILN_GPU_LANE_COUNT];
    uint64_t reserved[16];
};

/* Describes up to `capacity` devices, and returns how many that is. The ways of sharing are those
 * that a driver offers; an open runtime lists only those that work. */
int kiln_gpu_list_devices(struct kiln_gpu_device *ret, size_t capacity);

/* --- A runtime: one device, with its budget, counters and trace. */

struct kiln_gpu_options {
    /* An index, a UUID or a part of a name. Default: the most capable. */
    const char *device;
    /* For all buffers and reservations. Default: nine tenths of the device's memory. */
    uint64_t budget_bytes;
    /* Each of the two staging rings, which are outside the budget. Default: 32 MiB. */
    uint64_t staging_bytes;
    /* The trace keeps so many of the latest. Default: 65,536. */
    uint32_t trace_event_count;
    /* Gets the warnings and errors of Vulkan's layers, on any thread. */
    void (*log)(void *context, const char *message);
    void *log_context;
    uint64_t reserved[8];
};

struct kiln_gpu;
int kiln_gpu_open(const struct kiln_gpu_options *options, struct kiln_gpu **ret);
/* Cancels what has not started, and waits for the rest. Objects that remain can be released, and
 * anything else that they are asked gives -ENODEV. Accepts NULL. */
void kiln_gpu_close(struct kiln_gpu *gpu);
/* A further reference, which stays good after another thread has closed the runtime. */
struct kiln_gpu *kiln_gpu_retain(struct kiln_gpu *gpu);
void kiln_gpu_release(struct kiln_gpu *gpu);

const struct kiln_gpu_device *kiln_gpu_device_of(const struct kiln_gpu *gpu);

/* Once the device is lost, all work in flight has failed, and its buffers' contents are gone. */
bool kiln_gpu_is_lost(const struct kiln_gpu *gpu);
/* A new runtime on the same device, which shares the old one's budget, quotas, counters and trace.
 * The old one is still to be closed. */
int kiln_gpu_reopen(struct kiln_gpu *old, struct kiln_gpu **ret);

/* All are cumulative, but for `live_bytes`. */
struct kiln_gpu_stats {
    uint64_t native_graphs_prepared;
    uint64_t copy_streams_created;
    uint64_t allocations; /* successful ones */
    uint64_t imports;
    uint64_t submissions;  /* accepted replays, and staged reads and writes */
    uint64_t completions;  /* their ends, cancelled and failed too */
    uint64_t copied_bytes; /* the sum of the next three, of work that succeeded; no fills */
    uint64_t uploaded_bytes;
    uint64_t downloaded_bytes;
    uint64_t device_copied_bytes;
    uint64_t cache_maintenance_bytes; /* extents flushed or invalidated */
    uint64_t live_bytes;              /* the sizes of the buffers that exist */
    uint64_t peak_bytes;
    uint64_t reserved[11];
};

/* Takes no lock. */
void kiln_gpu_read_stats(const struct kiln_gpu *gpu, struct kiln_gpu_stats *ret);

/* Passes the lanes' latest activity to `sink` in pieces, as the trace-event JSON that
 * `kiln trace import` takes. A negative result of the sink ends it, and is passed on. */
int kiln_gpu_export_trace(struct kiln_gpu *gpu,
                          int (*sink)(void *context, const void *data, size_t size), void *context);

/* --- Quotas. They count whole blocks of memory, and no block holds buffers of two quotas. */

struct kiln_gpu_quota;
/* A limit within `parent`, which is NULL for the budget. */
int kiln_gpu_quota_new(struct kiln_gpu *gpu, struct kiln_gpu_quota *parent, uint64_t max_bytes,
                       struct kiln_gpu_quota **ret);
/* A quota whose bytes are taken from the budget now, and kept for it until it is released. */
int kiln_gpu_quota_reserve(struct kiln_gpu *gpu, uint64_t bytes, struct kiln_gpu_quota **ret);
void kiln_gpu_quota_release(struct kiln_gpu_quota *quota);

struct kiln_gpu_usage {
    uint64_t max_bytes;
    uint64_t used_bytes;
};
/* A NULL quota is the budget. */
struct kiln_gpu_usage kiln_gpu_quota_usage(struct kiln_gpu *gpu, struct kiln_gpu_quota *quota);

/* --- Buffers. */

enum kiln_gpu_memory {
    KILN_GPU_MEMORY_DEVICE,
    KILN_GPU_MEMORY_HOST,
    KILN_GPU_MEMORY_SHARED, /* can be exported; on the device, unless shared as host memory */
};

struct kiln_gpu_buffer_options {
    enum kiln_gpu_memory memory;
    enum kiln_gpu_sharing sharing;
    struct kiln_gpu_quota *quota;
    bool is_dedicated; /* it gets a block of its own, as a shared one always does */
    uint64_t reserved[4];
};

struct kiln_gpu_buffer;
/* It holds zeros. On the device that takes a fill, which this waits for. */
int kiln_gpu_buffer_new(struct kiln_gpu *gpu, uint64_t size,
                        const struct kiln_gpu_buffer_options *options,
                        struct kiln_gpu_buffer **ret);
struct kiln_gpu_buffer *kiln_gpu_buffer_retain(struct kiln_gpu_buffer *buffer);
/* Its memory goes when no reference, graph, guard or work in flight is left. */
void kiln_gpu_buffer_release(struct kiln_gpu_buffer *buffer);
/* A release that refuses, with -EBUSY, while work or a guard is on the buffer. */
int kiln_gpu_buffer_free(struct kiln_gpu_buffer *buffer);
/* From now on no guard, write or new graph can change it. Another process that has it still can. */
void kiln_gpu_buffer_seal(struct kiln_gpu_buffer *buffer);

struct kiln_gpu_buffer_info {
    uint64_t size;
    uint64_t block_bytes;
    enum kiln_gpu_memory memory;
    enum kiln_gpu_sharing sharing;
    uint32_t reference_count; /* with those of graphs and guards */
    bool is_host_visible;
    bool is_sealed;
    uint64_t reserved[4];
};
void kiln_gpu_buffer_describe(const struct kiln_gpu_buffer *buffer,
                              struct kiln_gpu_buffer_info *ret);

/* Some bytes of a buffer, at least one. It holds no reference, and is checked wherever used. */
struct kiln_gpu_view {
    struct kiln_gpu_buffer *buffer;
    uint64_t offset;
    uint64_t size;
};
struct kiln_gpu_view kiln_gpu_view_of(struct kiln_gpu_buffer *buffer);
/* `offset` counts from the start of `view`, within which the slice must lie. */
int kiln_gpu_view_slice(struct kiln_gpu_view view, uint64_t offset, uint64_t size,
                        struct kiln_gpu_view *ret);

/* --- Host access. It takes its turn: after all conflicting work and guards that came before it,
 * and before all that come later. */

enum kiln_gpu_access {
    KILN_GPU_READ,
    KILN_GPU_WRITE, /* and read */
};

/* For a host-visible buffer, which has many readers or one writer, whatever their views. */
struct kiln_gpu_guard;
int kiln_gpu_guard_take(struct kiln_gpu_view view, enum kiln_gpu_access access, uint64_t timeout_ns,
                        struct kiln_gpu_guard **ret);
/* The view's first byte. */
void *kiln_gpu_guard_data(const struct kiln_gpu_guard *guard);
void kiln_gpu_guard_release(struct kiln_gpu_guard *guard);

/* For any buffer: through a guard if it is host-visible, and else through a staging ring. They
 * return when the bytes have arrived. The timeout is for their turn. */
int kiln_gpu_write(struct kiln_gpu_view target, const void *data, uint64_t timeout_ns);
int kiln_gpu_read(struct kiln_gpu_view source, void *data, uint64_t timeout_ns);

/* --- Sharing. Nothing orders the work of two processes: wait for yours, then tell the other. */

/* What goes with a descriptor. For a memfd of your own, the first and `size` are enough. */
struct kiln_gpu_handle {
    uint32_t sharing;
    uint32_t memory_type;
    uint64_t size;
    uint64_t allocation_bytes;
    char device_uuid[40];
    char driver_uuid[40];
};

/* The caller closes the descriptor. Whoever gets it can read and write the buffer for good. */
int kiln_gpu_buffer_export(struct kiln_gpu_buffer *buffer, struct kiln_gpu_handle *ret,
                           int *ret_fd);
/* `fd` stays the caller's. A memfd must hold whole pages, and is sealed against shrinking. `quota`
 * may be NULL. */
int kiln_gpu_buffer_import(struct kiln_gpu *gpu, const struct kiln_gpu_handle *handle, int fd,
                           struct kiln_gpu_quota *quota, struct kiln_gpu_buffer **ret);

/* --- Graphs. */

/* A compute shader. It may have storage buffers in set 0, and push constants. A buffer that it
 * declares `readonly` counts as read, and any other as written. The module must be valid, as
 * spirv-val tells. A NULL `entry_point` is "main". */
struct kiln_gpu_shader;
int kiln_gpu_shader_new(struct kiln_gpu *gpu, const void *spirv, size_t size,
                        const char *entry_point, struct kiln_gpu_shader **ret);
struct kiln_gpu_shader *kiln_gpu_shader_retain(struct kiln_gpu_shader *shader);
void kiln_gpu_shader_release(struct kiln_gpu_shader *shader);

enum kiln_gpu_node_kind {
    KILN_GPU_UPLOAD = 1, /* from a host-visible `source` to `target` */
    KILN_GPU_DOWNLOAD,   /* from `source` to a host-visible `target` */
    KILN_GPU_COPY,       /* from `source` to `target` */
    KILN_GPU_FILL,       /* `target`, whose offset and size are multiples of 4, with `pattern` */
    KILN_GPU_COMPUTE,
};

struct kiln_gpu_node {
    enum kiln_gpu_node_kind kind;
    uint32_t pattern;
    struct kiln_gpu_view source;
    struct kiln_gpu_view target;

    struct kiln_gpu_shader *shader;
    const struct kiln_gpu_view *bindings; /* one for each number up to the shader's highest */
    uint32_t binding_count;
    uint32_t group_counts[3]; /* 0 is 1 */
    const void *constants;
    uint32_t constant_bytes;

    /* The indexes of nodes that it follows, beside those that its bytes call for. */
    uint32_t after_count;
    const uint32_t *after;
    uint64_t reserved[4];
};

struct kiln_gpu_graph_options {
    const char *label;   /* in the trace */
    uint32_t slot_count; /* replays that may be in flight or waiting. Default: 4 */
    uint64_t reserved[4];
};

/* Of two nodes that touch the same byte, one of them writing, the one listed first runs first.
 * Others may run together. The graph keeps references to buffers and shaders, not to `nodes`. */
struct kiln_gpu_graph;
int kiln_gpu_graph_prepare(struct kiln_gpu *gpu, const struct kiln_gpu_node *nodes, size_t count,
                           const struct kiln_gpu_graph_options *options,
                           struct kiln_gpu_graph **ret);
struct kiln_gpu_graph *kiln_gpu_graph_retain(struct kiln_gpu_graph *graph);
/* Its replays go on. */
void kiln_gpu_graph_release(struct kiln_gpu_graph *graph);

/* Replays it, after all earlier work and guards that it conflicts with. Never blocks: returns
 * -EBUSY if no slot is free. `ret` may be NULL. */
struct kiln_gpu_completion;
int kiln_gpu_submit(struct kiln_gpu_graph *graph, struct kiln_gpu_completion **ret);

/* These return 0 if it has succeeded, -ECANCELED, or why it failed; and before its end, -EBUSY or
 * -ETIMEDOUT. */
int kiln_gpu_completion_poll(struct kiln_gpu_completion *completion);
int kiln_gpu_completion_wait(struct kiln_gpu_completion *completion, uint64_t timeout_ns);
/* Returns whether it is cancelled, so that none of it runs. What the device has cannot be recalled.
 */
bool kiln_gpu_completion_cancel(struct kiln_gpu_completion *completion);
struct kiln_gpu_completion *kiln_gpu_completion_retain(struct kiln_gpu_completion *completion);
/* Cancels nothing. */
void kiln_gpu_completion_release(struct kiln_gpu_completion *completion);

/* --- Descriptors to and from this machine's kiln-gpu, which must be running. These also return
 * -ENOENT for an unknown name, and -EPIPE once the service has gone. */

/* One thread at a time. A NULL `dir` is KILN_DIR. */
struct kiln_gpu_link;
int kiln_gpu_link_open(const char *dir, struct kiln_gpu_link **ret);
/* The service counts the blobs that it gave as in use until now: release their buffers first. */
void kiln_gpu_link_release(struct kiln_gpu_link *link);

/* `digest` is HASH, or HASH/SIZE to load it from the shared store if need be. The bytes are a copy
 * for this link, unless the service shares directly, and in that way. A copy counts against the
 * reservation in KILN_GPU_RESERVATION, if that is set. An empty blob has the size 0, and the
 * descriptor -1. */
int kiln_gpu_link_receive_blob(struct kiln_gpu_link *link, const char *digest,
                               enum kiln_gpu_sharing sharing, struct kiln_gpu_handle *ret,
                               int *ret_fd);
/* A shared buffer of a gRPC session. */
int kiln_gpu_link_receive_buffer(struct kiln_gpu_link *link, const char *session,
                                 uint64_t buffer_id, struct kiln_gpu_handle *ret, int *ret_fd);
/* Has a gRPC session import one. `fd` stays the caller's. */
int kiln_gpu_link_send_buffer(struct kiln_gpu_link *link, const char *session,
                              const struct kiln_gpu_handle *handle, int fd,
                              uint64_t *ret_buffer_id);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
