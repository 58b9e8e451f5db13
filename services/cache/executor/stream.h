/* The launcher's own stdout and stderr, to which it writes on the tool's behalf. */
#pragma once

#include <sys/ioctl.h>
#include <sys/stat.h>

#include "libs/base/buffer.h"

/* What `kiln cache why` blames. */
#define UNWRITABLE_STREAM "stdout or stderr cannot be written"

struct stream_context {
    bool is_terminal;
    struct winsize size;
};

/* Whether it is plain that a write would fail: a full disk or device, a pipe without a reader, or a
 * descriptor that is not open for writing. */
bool stream_is_broken(int fd);

/* Some file systems report a failed write only at a close. Returns that error, or 0. */
int stream_flush(int fd);

/* Writes and flushes. A failure is returned, and raises no signal. */
int stream_write(int fd, struct span text);

bool stream_is_null_device(const struct stat *status);
