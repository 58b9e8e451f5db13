/* A build's progress, on the last row of a terminal. The rows above it scroll as ever, so the
 * build's own output, and its own status line, are not disturbed. */
#pragma once

#include "libs/build_supervisor/progress.h"

/* Whether stderr is a terminal that can show it. */
bool status_line_is_possible(void);

void status_line_show(const struct build_progress *progress);
/* Gives the row back, until the line is shown again. */
void status_line_hide(void);
