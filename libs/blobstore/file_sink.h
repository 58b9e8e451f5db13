/* Writes a file from its start, in large pieces. Private to this library.
 *
 * Filling the page cache takes nearly as long as hashing, so the first few large files at a time are
 * written by another thread while the caller goes on. */
#pragma once

#include <pthread.h>

#include "libs/base/buffer.h"
#include "libs/base/quota.h"

/* Set the first three, and leave the rest zero. It must not move. */
struct file_sink {
    int fd;
    /* After a failed write, on any thread: returns whether it has made room for another try. */
    bool (*relieve)(void *context, int result);
    void *context;

    uint64_t size; /* of all that it has been given */
    struct buffer filling;
    struct buffer writing;
    uint64_t writing_offset;
    struct claim place; /* among those few */
    bool has_thread;
    pthread_t thread;
    int result;
};

int file_sink_add(struct file_sink *sink, struct span bytes);
/* Returns once all is written. */
int file_sink_finish(struct file_sink *sink);
void file_sink_cleanup(struct file_sink *sink);
