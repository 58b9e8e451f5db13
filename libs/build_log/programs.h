/* The programs that a build starts, in its log.
 *
 * No tracer watches them, so each record comes from whichever process knows:
 *
 * 1. A program's start is noted by the one that executes it, just before. If that fails, an end
 *    takes it back. After posix_spawn it is noted afterwards, so the new program's own records may
 *    come first.
 * 2. Where the starter could not, the program notes that itself, as PROGRAM_IS_NOTED_LATE.
 * 3. Its end is noted by itself as it exits, and again by the parent that waits for it. The first
 *    has the true time. The second has the status, and covers programs that are static or killed.
 *
 * A fork that executes nothing is no program: what it starts counts as started by the program that
 * forked. One that replaces another in the same process is that one's child, and they end together.
 *
 * The writers neither allocate nor take a lock, and they need little stack: they run between vfork
 * and exec, and in signal handlers. A log that cannot be written costs only its report. */
#pragma once

#include "libs/base/buffer.h"

enum {
    MAX_PROGRAM_WORDS_BYTES = 400,
};

enum program_flag {
    PROGRAM_IS_NOTED_LATE = 1 << 0,
};

struct program_start {
    uint64_t pid;
    uint64_t parent_pid; /* of the program that started it; 0 for the build's command */
    uint64_t time_ns;
    uint64_t flags;
    uint64_t earlier_cpu_ns; /* that the process had used for other programs */
    /* Its path and its first arguments, each ending in NUL. "..." stands for what was too long. */
    struct span words;
};

/* These numbers are stored. */
enum program_ending {
    ENDING_NOT_STARTED,
    ENDING_EXITED,
    ENDING_REAPED,
    ENDING_COUNT,
};

struct program_end {
    uint64_t pid;
    uint64_t time_ns;
    uint64_t ending;
    uint64_t exit_status; /* as a shell gives it */
    /* With the children that it has waited for. */
    uint64_t cpu_ns;
    uint64_t peak_bytes;
};

/* Takes the words from `path` and `argv`, with the secrets of `envp` masked. */
void program_log_add_start(const char *directory, const struct program_start *start,
                           const char *path, char *const *argv, char *const *envp);
void program_log_add_end(const char *directory, const struct program_end *end);

/* These read a body. */
struct program_start program_log_get_start(struct cursor *in);
struct program_end program_log_get_end(struct cursor *in);
