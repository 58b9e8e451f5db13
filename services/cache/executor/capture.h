/* Passes a tool's stdout or stderr on as it comes, and keeps a copy. The tool sees a terminal of
 * the same size where the real stream is one, so it colours and wraps its text as it would bare. */
#pragma once

#include <limits.h>
#include <poll.h>

#include "services/cache/action/read_count.h"
#include "services/cache/action/reason.h"
#include "services/cache/executor/stream.h"

struct capture {
    int target_fd; /* the real stream */
    int read_fd;   /* -1 at its end */
    int tool_fd;
    char piece[PIPE_BUF];
    size_t unsent; /* the size of `piece`, while it waits for room in the target */
    struct buffer text;
    enum reason reason; /* why `text` is not all that the tool wrote, or was not all passed on */
    int error;          /* of the write that failed, after which no more is passed on */
    bool is_to_file;    /* so the target never stalls */
    bool is_held;       /* further text is kept, and not passed on */
    bool is_muted;      /* the same, from the start, until there is too much of it */
    size_t passed_bytes;
    struct read_count *read_count; /* may be NULL */
    /* What an earlier run has passed on. The lines that this run repeats from its start are not. */
    struct span earlier;
    size_t repeated_bytes;
};

#define NO_CAPTURE \
    { .read_fd = -1, .tool_fd = -1 }

int capture_open(struct capture *capture, int target_fd, const struct stream_context *stream);

/* What to wait for before the next step. No step blocks, so a stalled reader delays no signal. */
struct pollfd capture_wait(const struct capture *capture);

/* Reads a piece, or passes the last one on. Returns false if there was nothing to read. */
bool capture_step(struct capture *capture);

/* After the tool has exited and its text is through. If a descendant still holds the stream, leaves
 * a process behind that passes its text on. */
void capture_finish(struct capture *capture);

void capture_cleanup(struct capture *capture);
