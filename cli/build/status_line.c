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
    MIN_ROWS = 4,
};

static unsigned short row_count; /* of the terminal, while the line is shown; else 0 */

bool status_line_is_possible(void) {
    return isatty(STDERR_FILENO) && strcmp(getenv("TERM") ?: "dumb", "dumb") != 0;
}

void status_line_hide(void) {
    if (MOVE_LEAVING(row_count, 0))
        fputs(SAVE_CURSOR "\033[r\033[999;1H\033[K" RESTORE_CURSOR, stderr);
}

void status_line_show(const struct build_progress *progress) {
    struct winsize size;
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) < 0 || size.ws_row < MIN_ROWS || size.ws_col == 0 ||
        (foreground >= 0 && foreground != getpgrp())) {
        status_line_hide();
        return;
    }
    char text[160];
    int seconds = (int)(progress->elapsed_ns / NS_PER_SECOND);
    snprintf(text, sizeof(text),
             "kiln %d:%02d  running: %" PRIu64 "  hits: %" PRIu64 "  misses: %" PRIu64
             "  uncached: %" PRIu64 "  saved: %s",
             seconds / 60, seconds % 60, progress->running_count,
             progress->ended_counts[OUTCOME_HIT], progress->ended_counts[OUTCOME_MISS],
             progress->ended_counts[OUTCOME_UNCACHED], quantity_of_ns(progress->saved_ns).text);
    /* In one write, which no output of the build can come between. Going down a row and up again
     * frees the last one. */
    AUTO(buffer) struct buffer out = {0};
    if (MOVE_LEAVING(row_count, size.ws_row) != size.ws_row)
        buffer_printf(&out, "\033D\033M" SAVE_CURSOR "\033[J\033[1;%dr" RESTORE_CURSOR,
                      size.ws_row - 1);
    buffer_printf(&out, SAVE_CURSOR "\033[%d;1H\033[0;7m%.*s\033[0m\033[K" RESTORE_CURSOR,
                  size.ws_row, size.ws_col - 1, text);
    fd_write_all(STDERR_FILENO, buffer_span(&out));
}
