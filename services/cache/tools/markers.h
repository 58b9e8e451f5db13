/* Finds, in sources and flags, the dependencies that no system call shows. */
#pragma once

#include "libs/base/buffer.h"

enum marker {
    /* A time macro. It counts only where no agent would have seen its expansion. */
    MARKER_TIME = 1 << 0,
    MARKER_PROCESSOR = 1 << 1,   /* -march=native and its kin */
    MARKER_ENVIRONMENT = 1 << 2, /* a plugin, or a spec file's %:getenv */
    MARKER_AST = 1 << 3,         /* is a PCH or a module of clang's */
    MARKER_DEPENDENCY = 1 << 4,  /* #pragma GCC dependency */
    MARKER_WILDCARD =
        1 << 5, /* a question mark, which in a pattern is one character of the locale */
};

unsigned markers_in(struct span text);

/* Whether a run's stdout or stderr holds any of the texts, of which the last is NULL. */
bool streams_have_any(const struct span *streams, const char *const *texts);

/* In each report of LLVM's timers. */
#define LLVM_TIMING_WORDS "Total Execution Time: "

/* Those of a run's stdout and stderr. */
unsigned markers_in_streams(const struct span *streams);

/* The conditions (input_set.h) that a run with these markers depends on. */
unsigned markers_conditions(unsigned markers);

/* The same for those of a file. Words such as "=native" mean nothing in Rust. */
unsigned markers_conditions_of_file(const char *path, unsigned markers);

/* The same search over a file that comes in pieces. Zero is its start. Programs and libraries have
 * no markers: a compiler holds all of those words. */
enum {
    MARKER_OVERLAP_BYTES = 64,
};
struct marker_scan {
    unsigned found;
    bool is_binary;
    size_t tail_size;
    char tail[2 * MARKER_OVERLAP_BYTES];
};
void marker_scan_add(struct marker_scan *scan, struct span piece);
/* Of only the first bytes of a file, which tell whether it is binary. */
struct marker_scan marker_scan_head(int fd);
/* Of a whole file. */
unsigned markers_in_file(const char *path);
