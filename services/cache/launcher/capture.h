/* Passes a tool's stdout or stderr on as it comes, and keeps a copy. The tool sees a terminal of
 * the same size where the real stream is one, so it colours and wraps its text as it would bare. */
#pragma once

#include "services/cache/launcher/context.h"

struct capture {
    int target_fd; /* the real stream */
    int read_fd;   /* -1 at its end */
    int tool_fd;
    struct buffer text;
    enum reason reason; /* why `text` is not all that the tool wrote, or was not all passed on */
};

int capture_open(struct capture *capture, int target_fd, const struct stream_context *stream);

/* Passes on what is there, without waiting for more. */
void capture_pump(struct capture *capture);

/* After the tool has exited. If a descendant still holds the stream, leaves a process behind that
 * passes its text on. */
void capture_finish(struct capture *capture);

void capture_cleanup(struct capture *capture);
