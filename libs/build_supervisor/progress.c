#include "libs/build_supervisor/progress.h"

#include <string.h>
#include <unistd.h>

#include "libs/base/clock.h"

enum {
    READ_BYTES = 1 << 18,
};

void progress_reader_cleanup(struct progress_reader *reader) {
    buffer_cleanup(&reader->unread);
}

static void count_record(struct build_progress *progress, const struct log_record *record) {
    if (record->type == RECORD_START)
        progress->running_count++;
    if (record->type != RECORD_END)
        return;
    struct cursor in = cursor_over(record->body);
    struct command_end end = build_log_get_end(&in);
    progress->running_count--;
    progress->ended_counts[in.failed ? OUTCOME_UNFINISHED : end.outcome]++;
    progress->saved_ns += end.saved_ns;
}

/* Skips damage byte by byte, and keeps a record that is not whole yet for the next time. */
static void count_unread(struct progress_reader *reader) {
    struct cursor in = cursor_over(buffer_span(&reader->unread));
    struct log_record record;
    for (int r; (r = build_log_peek(in.rest, &record)) != 0;) {
        if (r > 0)
            count_record(&reader->progress, &record);
        cursor_take(&in, r > 0 ? record.size : 1);
    }
    memmove(reader->unread.data, in.rest.data, in.rest.size);
    reader->unread.size = in.rest.size;
}

const struct build_progress *progress_reader_read(struct progress_reader *reader) {
    for (void *room; (room = buffer_reserve(&reader->unread, READ_BYTES));) {
        ssize_t size =
            pread(reader->log_fd, room, READ_BYTES, (off_t)(BUILD_LOG_HEAD_BYTES + reader->offset));
        if (size <= 0)
            break;
        reader->offset += (uint64_t)size;
        reader->unread.size += (size_t)size;
        count_unread(reader);
    }
    reader->progress.elapsed_ns = clock_monotonic_ns() - reader->start_ns;
    return &reader->progress;
}
