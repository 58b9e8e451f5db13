/* Finds out whether anyone but the step has written one of its files, as happens when two steps
 * append to one log.
 *
 * inotify reports each closing of a file after writing, and there must be no more of those than the
 * step has made openings. A watch stays with its inode, so a file that another process has put in
 * an output's place has none. truncate(2) closes nothing, and shows by an mtime that is later than
 * the step's last closing. The daemon does the same for tools (output_watch.h). A step has too
 * many files for that, and can afford the 10 ms that an inotify instance takes to close. */
#pragma once

#include "libs/base/id_map.h"
#include "libs/base/vector.h"
#include "services/cache/action/reason.h"

struct writers {
    int fd;
    VECTOR(struct watched_file {
        uint32_t closings_left;
        int64_t latest_change_ns; /* by the step, or a time after that */
        bool has_other_writer;
    }) files;
    struct id_map indexes; /* of those, by watch */
    enum reason reason;    /* once another writer is seen, or could not be */
};

#define NO_WRITERS ((struct writers){.fd = -1})

/* The step has just changed the file, and has opened it for writing so many times. */
void writers_watch(struct writers *writers, const char *path, unsigned opening_count);
/* A nested launcher is to write it, and looks out for others by itself. */
void writers_forget(struct writers *writers, const char *path);
/* Whether another process has written it too. */
bool writers_is_shared(struct writers *writers, const char *path);
/* At the end: sets the reason unless the file is one that was watched, and nobody has it open. */
void writers_check(struct writers *writers, const char *path);
