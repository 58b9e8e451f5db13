/* How a library tells its caller's user of work under way. The library prints nothing itself. */
#pragma once

#include <stdint.h>

/* Every member is set. They may be called from any thread of the library, and keep no text. */
struct feedback {
    /* One sentence without a newline, about something that does not fail the call. */
    void (*notice)(const char *text);
    /* A service's warning about the user's data. It may hold control characters. */
    void (*warning)(const char *text);
    /* Such as "uploading" and a file's name. `total` is 0 if it is not known; `done` then counts
     * bytes. It may be called very often. */
    void (*progress)(const char *verb, const char *subject, uint64_t done, uint64_t total);
    /* The work that `progress` told of is over. It may be called when there was none. */
    void (*progress_end)(void);
};

/* Formats a notice. */
void feedback_notice(const struct feedback *feedback, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
