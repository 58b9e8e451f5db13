/* Finds out whether another step appends to the same file.
 *
 * Two steps that start together wait for each other's write, and so close the file in the same
 * microsecond a few times in a thousand. inotify then reports one closing (writers.h). So steps
 * also tell each other, through a table in the cache's directory with a slot for each path:
 *
 * 1. A step holds a shared lock on the slot for as long as it runs. Another's lock is an earlier
 *    step that may still be writing.
 * 2. It puts its own mark into the slot. Another's mark, at the end, is a later step. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Zero is for a step that has appended to nothing. */
struct appenders {
    int fd;
    uint64_t mark;
};

/* Before the step opens the file. Returns false if another step may be writing it. */
bool appenders_join(struct appenders *appenders, const char *directory, const char *path);
/* Whether no other step has joined since. */
bool appenders_is_latest(const struct appenders *appenders, const char *path);
/* The step writes no more. */
void appenders_leave(struct appenders *appenders);
