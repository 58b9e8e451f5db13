/* A build's progress, on the last row of a terminal. The rows above it scroll as ever, so the
 * build's own output, and its own status line, are not disturbed. */
#pragma once

#include "libs/base/buffer.h"
#include "libs/build_log/log.h"

/* Set the first two, and leave the rest zero. AUTO(status_line) releases one, and hides it. */
struct status_line {
    int log_fd;
    int64_t start_ns;

    /* Private. */
    unsigned short row_count; /* of the terminal, while the line is shown; else 0 */
    uint64_t offset;
    struct buffer unread;
    uint64_t started_count;
    uint64_t ended_counts[OUTCOME_COUNT];
    uint64_t saved_ns;
};
void status_line_cleanup(struct status_line *line);

/* Whether stderr is a terminal that can show it. */
bool status_line_is_possible(void);

/* Reads what is new in the log, and draws the line. */
void status_line_update(struct status_line *line);
/* Gives the row back, until the next update. */
void status_line_hide(struct status_line *line);
