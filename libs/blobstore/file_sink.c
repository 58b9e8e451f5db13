#include "libs/blobstore/file_sink.h"

#include "libs/base/cleanup.h"
#include "libs/base/file.h"

enum {
    /* Whole, aligned writes let the kernel use large pages. */
    PIECE_BYTES = 128 * 1024,
    FAST_PIECE_BYTES = 1 << 20,
    FAST_AFTER_BYTES = 2 * FAST_PIECE_BYTES,
    MAX_FAST_SINKS = 8,
};

static struct quota fast_places = {.max_bytes = MAX_FAST_SINKS};

static void *write_out(void *argument) {
    struct file_sink *sink = argument;
    while ((sink->result = fd_write_all(sink->fd, buffer_span(&sink->writing))) < 0 &&
           sink->relieve(sink->context, sink->result))
        lseek(sink->fd, (off_t)sink->writing_offset, SEEK_SET);
    sink->writing_offset += MOVE_LEAVING(sink->writing.size, 0);
    return NULL;
}

static int settle(struct file_sink *sink) {
    if (MOVE_LEAVING(sink->has_thread, false))
        pthread_join(sink->thread, NULL);
    return sink->result;
}

static void swap_buffers(struct file_sink *sink) {
    struct buffer other = sink->writing;
    sink->writing = sink->filling;
    sink->filling = other;
}

static int flush(struct file_sink *sink) {
    if (settle(sink) < 0)
        return sink->result;
    swap_buffers(sink);
    sink->has_thread = sink->place.bytes && pthread_create(&sink->thread, NULL, write_out, sink) == 0;
    if (sink->has_thread)
        return 0;
    write_out(sink);
    swap_buffers(sink);
    sink->place.quota = &fast_places;
    if (!sink->place.bytes && sink->size >= FAST_AFTER_BYTES && sink->size % FAST_PIECE_BYTES == 0)
        claim_add(&sink->place, 1);
    return sink->result;
}

int file_sink_add(struct file_sink *sink, struct span bytes) {
    int r = 0;
    for (size_t done = 0, part; done < bytes.size && r == 0; done += part) {
        size_t room = (sink->place.bytes ? FAST_PIECE_BYTES : PIECE_BYTES) - sink->filling.size;
        part = room < bytes.size - done ? room : bytes.size - done;
        buffer_append(&sink->filling, (const char *)bytes.data + done, part);
        sink->size += part;
        r = sink->filling.failed ? -ENOMEM : part == room ? flush(sink) : 0;
    }
    return r;
}

int file_sink_finish(struct file_sink *sink) {
    return flush(sink) ?: settle(sink);
}

void file_sink_cleanup(struct file_sink *sink) {
    settle(sink);
    claim_cleanup(&sink->place);
    buffer_cleanup(&sink->filling);
    buffer_cleanup(&sink->writing);
}
