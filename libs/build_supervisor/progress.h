/* How far a build is, from its log as that grows. */
#pragma once

#include "libs/base/buffer.h"
#include "libs/build_log/log.h"

struct build_progress {
    int64_t elapsed_ns;
    uint64_t running_count; /* of commands */
    uint64_t ended_counts[OUTCOME_COUNT];
    uint64_t saved_ns;
};

/* Set the first two, and leave the rest zero. AUTO(progress_reader) releases one. */
struct progress_reader {
    int log_fd;
    int64_t start_ns; /* on the monotonic clock */

    uint64_t offset;
    struct buffer unread;
    struct build_progress progress;
};
void progress_reader_cleanup(struct progress_reader *reader);

/* Reads what is new in the log. The result belongs to the reader. */
const struct build_progress *progress_reader_read(struct progress_reader *reader);
