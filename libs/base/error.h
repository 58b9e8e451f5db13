/* The error convention: a function returns a negative errno, and describes the failure in the
 * caller's `struct error`. Only a program's edge logs it or turns it into a gRPC status.
 * `err` may always be NULL. */
#pragma once

#include <errno.h>

struct error {
    char message[1024]; /* empty while there is no error; cut short if too long */
};

/* Replaces the message. Returns `code`. */
int error_set(struct error *err, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Puts context before the message, or before the text of `code` if there is none yet:
 * "open run 12: Permission denied". Returns `code`. */
int error_wrap(struct error *err, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* The message, or the text of `code` if there is none. */
const char *error_text(const struct error *err, int code);

/* -errno, as a value that is sure to be negative. */
static inline int negative_errno(void) {
    return errno > 0 ? -errno : -EIO;
}
