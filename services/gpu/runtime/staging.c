#include "services/gpu/runtime/staging.h"

#include <string.h>
#include <sys/param.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "libs/base/lock.h"
#include "services/gpu/runtime/buffer.h"

enum {
    MIN_STREAMED_BYTES = 32 << 20,
    LINE_BYTES = 64,
    PREFETCH_BYTES = 2048,
};

struct transfer {
    struct kiln_gpu *gpu;
    struct ring *ring;
    struct kiln_gpu_view view;
    bool is_write;
    uint8_t *data;
};

/* One chunk's worth of a transfer. */
struct piece {
    struct recording *recording;
    uint64_t offset; /* in the view */
    uint64_t ring_offset;
    uint64_t size;
};

void ring_cleanup(struct kiln_gpu *gpu, struct ring *ring) {
    for (size_t i = 0; i < RING_CHUNK_COUNT; i++)
        recording_cleanup(gpu, &ring->chunks[i]);
    placement_cleanup(gpu, &ring->placement);
}

static int ring_open(struct kiln_gpu *gpu, struct ring *ring, const char *label) {
    ring->chunk_bytes =
        round_up(gpu->staging_bytes, RING_CHUNK_COUNT * MEMORY_GRAIN_BYTES) / RING_CHUNK_COUNT;
    struct memory_order order = {.is_for_host = true, .is_dedicated = true};
    int r = placement_create(gpu, &ring->placement, ring->chunk_bytes * RING_CHUNK_COUNT, 0)
                ?: placement_bind(gpu, &ring->placement, &order);
    for (size_t i = 0; i < RING_CHUNK_COUNT && r == 0; i++) {
        ring->chunks[i].label = trace_label_of(label);
        r = recording_init(&ring->chunks[i], 1);
    }
    if (r < 0)
        ring_cleanup(gpu, ring);
    return r;
}

static struct piece piece_at(const struct transfer *transfer, uint64_t index) {
    struct ring *ring = transfer->ring;
    uint64_t offset = index * ring->chunk_bytes;
    return (struct piece){&ring->chunks[index % RING_CHUNK_COUNT], offset,
                          index % RING_CHUNK_COUNT * ring->chunk_bytes,
                          MIN(ring->chunk_bytes, transfer->view.size - offset)};
}

static struct pass_plan plan_for(struct kiln_gpu_buffer *const *buffer, enum kiln_gpu_lane lane,
                                 uint64_t size) {
    return (struct pass_plan){lane, size, .writes_for_host = lane == KILN_GPU_LANE_DOWNLOAD,
                              .shared = buffer,
                              .shared_count = (*buffer)->memory == KILN_GPU_MEMORY_SHARED};
}

/* A transfer that is larger than the host's cache passes it by. The C library would do that for the
 * whole, but sees only a chunk. */
static void copy_piece(const struct transfer *transfer, uint8_t *to, const uint8_t *from,
                       size_t size) {
    size_t done = 0;
#ifdef __SSE2__
    if (transfer->view.size >= MIN_STREAMED_BYTES && size >= LINE_BYTES) {
        done = -(uintptr_t)to % LINE_BYTES;
        memcpy(to, from, done);
        for (; done + LINE_BYTES <= size; done += LINE_BYTES) {
            __m128i line[LINE_BYTES / sizeof(__m128i)];
            /* The device writes to the ring sooner if no cache has kept its lines. */
            if (!transfer->is_write)
                __builtin_prefetch(from + done + PREFETCH_BYTES, 0, 0);
            memcpy(line, from + done, LINE_BYTES);
#pragma GCC unroll 4
            for (size_t i = 0; i < ARRAY_SIZE(line); i++)
                _mm_stream_si128((__m128i *)(to + done) + i, line[i]);
        }
        _mm_sfence();
    }
#endif
    memcpy(to + done, from + done, size - done);
}

static int start_piece(const struct transfer *transfer, struct piece piece) {
    struct kiln_gpu *gpu = transfer->gpu;
    const struct placement *ring = &transfer->ring->placement;
    struct pass *pass = piece.recording->passes;
    struct pass_plan plan =
        plan_for(&transfer->view.buffer,
                 transfer->is_write ? KILN_GPU_LANE_UPLOAD : KILN_GPU_LANE_DOWNLOAD, piece.size);
    int r = pass_begin(gpu, piece.recording, pass, &plan);
    if (r < 0)
        return r;
    VkBuffer buffer = transfer->view.buffer->placement.buffer;
    uint64_t offset = transfer->view.offset + piece.offset;
    if (transfer->is_write) {
        copy_piece(transfer, placement_data(ring) + piece.ring_offset,
                   transfer->data + piece.offset, piece.size);
        gpu->vk.CmdCopyBuffer(pass->commands, ring->buffer, buffer, 1,
                              &(VkBufferCopy){piece.ring_offset, offset, piece.size});
    } else {
        gpu->vk.CmdCopyBuffer(pass->commands, buffer, ring->buffer, 1,
                              &(VkBufferCopy){offset, piece.ring_offset, piece.size});
    }
    pass->copied_bytes = piece.size;
    r = pass_end(gpu, piece.recording, pass, &plan);
    if (r == 0 && transfer->is_write)
        r = placement_flush(gpu, ring, piece.ring_offset, piece.size);
    return r ?: errand_submit(gpu, piece.recording);
}

static int finish_piece(const struct transfer *transfer, struct piece piece) {
    const struct placement *ring = &transfer->ring->placement;
    int r = errand_wait(transfer->gpu, piece.recording);
    if (r < 0 || transfer->is_write ||
        (r = placement_invalidate(transfer->gpu, ring, piece.ring_offset, piece.size)) < 0)
        return r;
    copy_piece(transfer, transfer->data + piece.offset, placement_data(ring) + piece.ring_offset,
               piece.size);
    return 0;
}

static int run(const struct transfer *transfer) {
    struct ring *ring = transfer->ring;
    HOLD(&ring->lock);
    int r = ring->placement.buffer
                ? 0
                : ring_open(transfer->gpu, ring, transfer->is_write ? "write" : "read");
    if (r < 0)
        return r;
    uint64_t count = round_up(transfer->view.size, ring->chunk_bytes) / ring->chunk_bytes;
    /* What has started is finished even after a failure, since the next transfer takes the ring. */
    for (uint64_t started = 0, finished = 0; finished < started || (r == 0 && started < count);) {
        if (r == 0 && started < count && started - finished < RING_CHUNK_COUNT) {
            r = start_piece(transfer, piece_at(transfer, started));
            started += r == 0;
        } else {
            r = finish_piece(transfer, piece_at(transfer, finished++)) ?: r;
        }
    }
    return r;
}

int staging_transfer(struct kiln_gpu_view view, enum kiln_gpu_access access, void *data,
                     uint64_t timeout_ns) {
    struct kiln_gpu *gpu = view.buffer->gpu;
    struct transfer transfer = {gpu, &gpu->rings[access], view, access == KILN_GPU_WRITE, data};
    struct turn turn;
    int r = turn_begin(gpu, &turn, touch_of(view, transfer.is_write), timeout_ns);
    if (r < 0)
        return r;
    counter_add(&gpu->books->stats.submissions, 1);
    r = run(&transfer);
    __atomic_fetch_add(&gpu->books->stats.completions, 1, __ATOMIC_RELEASE);
    turn_end(gpu, &turn);
    return r;
}

int staging_zero(struct kiln_gpu_buffer *buffer) {
    struct kiln_gpu *gpu = buffer->gpu;
    struct recording recording = {.label = trace_label_of("zero")};
    /* That lane is the least likely to be behind a long shader. */
    struct pass_plan plan = plan_for(&buffer, KILN_GPU_LANE_UPLOAD, buffer->placement.size);
    int r = recording_init(&recording, 1) ?: pass_begin(gpu, &recording, recording.passes, &plan);
    if (r == 0) {
        gpu->vk.CmdFillBuffer(recording.passes->commands, buffer->placement.buffer, 0,
                              buffer->placement.size, 0);
        r = pass_end(gpu, &recording, recording.passes, &plan)
                ?: errand_submit(gpu, &recording)
                ?: errand_wait(gpu, &recording);
    }
    recording_cleanup(gpu, &recording);
    return r;
}
