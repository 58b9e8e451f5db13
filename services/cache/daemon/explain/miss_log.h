/* The latest misses and their causes. Safe for any thread.
 *
 * Records are appended to MISSES_FILE, which at 4 MiB becomes MISSES_FILE.old. A record is
 * "KILNMISS", the format's version (1), a sized body and an XXH3-128 of that, so damage loses only
 * the records that it touches. The body is the time, a miss (protocol.h) and its
 * further outputs. */
#pragma once

#include <pthread.h>

#include "services/cache/action/protocol.h"

struct miss_log {
    int dir_fd; /* KILN_DIR */
    pthread_mutex_t mutex;
    pthread_cond_t released;
    size_t held_count;
};

enum {
    MAX_LOGGED_OUTPUTS = 16,
};

struct logged_miss {
    uint64_t time_ns; /* since 1970 */
    struct miss miss;
    size_t output_count;
    const char *outputs[MAX_LOGGED_OUTPUTS + 1]; /* the miss's own among them */
};

/* `result` may be NULL. A record that cannot be written is dropped. */
void miss_log_add(struct miss_log *log, const struct miss *miss, const struct result *result);

/* The same in two steps, for a miss whose cause is still being looked for. Each that is held must
 * be released. Those who read or clear the log wait for that, for some seconds at most. */
void miss_log_hold(struct miss_log *log, const struct miss *miss, const struct result *result,
                   struct buffer *ret_held);
void miss_log_release(struct miss_log *log, struct span held_body, const struct cause *cause);

void miss_log_clear(struct miss_log *log);

/* Calls `visit` for each, the oldest first, until it returns a negative number. */
typedef int miss_visitor(void *context, const struct logged_miss *logged);
int miss_log_visit(struct miss_log *log, miss_visitor *visit, void *context);
