#include "cli/build/status_line.h"

#include <inttypes.h>
#include <sys/ioctl.h>

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "libs/base/file.h"
#include "libs/base/text.h"

#define SAVE_CURSOR "\0337"
#define RESTORE_CURSOR "\0338"

enum {
    READ_BYTES = 1 << 18,
    MIN_ROWS = 4,
};

bool status_line_is_possible(void) {
    return isatty(STDERR_FILENO) && strcmp(getenv("TERM") ?: "dumb", "dumb") != 0;
}

static void count_record(struct status_line *line, const struct log_record *record) {
    struct cursor in = cursor_over(record->body);
    line->started_count += record->type == RECORD_START;
    if (record->type != RECORD_END)
        return;
    struct command_end end = build_log_get_end(&in);
    line->ended_counts[in.failed ? OUTCOME_UNFINISHED : end.outcome]++;
    line->saved_ns += end.saved_ns;
}

static void read_log(struct status_line *line) {
    struct buffer *unread = &line->unread;
    for (void *room; (room = buffer_reserve(unread, READ_BYTES));) {
        ssize_t size =
            pread(line->log_fd, room, READ_BYTES, (off_t)(BUILD_LOG_HEAD_BYTES + line->offset));
        if (size <= 0)
            return;
        line->offset += (uint64_t)size;
        unread->size += (size_t)size;
        struct cursor in = cursor_over(buffer_span(unread));
        struct log_record record;
        for (int r; (r = build_log_peek(in.rest, &record)) != 0;
             cursor_take(&in, r > 0 ? record.size : 1))
            if (r > 0)
                count_record(line, &record);
        memmove(unread->data, in.rest.data, unread->size = in.rest.size);
    }
}

void status_line_hide(struct status_line *line) {
    if (MOVE_LEAVING(line->row_count, 0))
        fputs(SAVE_CURSOR "\033[r\033[999;1H\033[K" RESTORE_CURSOR, stderr);
}

void status_line_update(struct status_line *line) {
    struct winsize size;
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) < 0 || size.ws_row < MIN_ROWS || size.ws_col == 0 ||
        (foreground >= 0 && foreground != getpgrp())) {
        status_line_hide(line);
        return;
    }
    read_log(line);
    uint64_t running_count = line->started_count;
    for (size_t i = 0; i < OUTCOME_COUNT; i++)
        running_count -= line->ended_counts[i];
    char text[160];
    int seconds = (int)((clock_monotonic_ns() - line->start_ns) / NS_PER_SECOND);
    snprintf(text, sizeof(text),
             "kiln %d:%02d  running: %" PRIu64 "  hits: %" PRIu64 "  misses: %" PRIu64
             "  uncached: %" PRIu64 "  saved: %s",
             seconds / 60, seconds % 60, running_count, line->ended_counts[OUTCOME_HIT],
             line->ended_counts[OUTCOME_MISS], line->ended_counts[OUTCOME_UNCACHED],
             quantity_of_ns(line->saved_ns).text);
    /* In one write, which no output of the build can come between. Going down a row and up again
     * frees the last one. */
    AUTO(buffer) struct buffer out = {0};
    if (MOVE_LEAVING(line->row_count, size.ws_row) != size.ws_row)
        buffer_printf(&out, "\033D\033M" SAVE_CURSOR "\033[J\033[1;%dr" RESTORE_CURSOR,
                      size.ws_row - 1);
    buffer_printf(&out, SAVE_CURSOR "\033[%d;1H\033[0;7m%.*s\033[0m\033[K" RESTORE_CURSOR,
                  size.ws_row, size.ws_col - 1, text);
    fd_write_all(STDERR_FILENO, buffer_span(&out));
}

void status_line_cleanup(struct status_line *line) {
    status_line_hide(line);
    buffer_cleanup(&line->unread);
}
