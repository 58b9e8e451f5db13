#include "services/cache/tools/time_logs.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "libs/base/buffer.h"
#include "libs/base/text.h"

#define COMMAND_LOG_HEAD "# ninja log v"
#define DEPS_LOG_HEAD "# ninjadeps\n\4\0\0\0"

enum {
    TIME_DIGITS = 19, /* in nanoseconds, from 2001 to 2262 */
    TIME_COLUMN = 2,
};

bool time_log_is_named(const char *path) {
    return text_ends_with(path, "/.ninja_log") || text_ends_with(path, "/.ninja_deps");
}

/* Each line has fields between tabs. */
static void rewrite_command_log(char *bytes, size_t size, time_map *map, const void *context) {
    int column = 0;
    for (char *at = bytes; at + TIME_DIGITS + 1 < bytes + size; at++) {
        column = *at == '\n' ? 0 : column + (*at == '\t');
        if (*at != '\t' || column != TIME_COLUMN || at[TIME_DIGITS + 1] != '\t')
            continue;
        char text[TIME_DIGITS + 2] = "";
        char *end;
        int64_t time_ns = strtoll(memcpy(text, at + 1, TIME_DIGITS), &end, 10);
        if (!*end && snprintf(text, sizeof(text), "%" PRId64, map(context, time_ns)) == TIME_DIGITS)
            memcpy(at + 1, text, TIME_DIGITS);
    }
}

/* A record starts with its size. If that has its top bit set, an output's id and its time follow.
 */
static void rewrite_deps_log(char *bytes, size_t size, time_map *map, const void *context) {
    struct cursor in = cursor_at((struct span){bytes, size}, sizeof(DEPS_LOG_HEAD) - 1);
    while (!in.failed) {
        uint64_t head = cursor_fixed(&in, sizeof(uint32_t));
        struct span record = cursor_take(&in, head & INT32_MAX);
        int64_t time_ns;
        if (head <= INT32_MAX || record.size < sizeof(uint32_t) + sizeof(time_ns))
            continue;
        char *field = (char *)record.data + sizeof(uint32_t);
        memcpy(&time_ns, field, sizeof(time_ns));
        time_ns = map(context, time_ns);
        memcpy(field, &time_ns, sizeof(time_ns));
    }
}

void time_log_rewrite(char *bytes, size_t size, time_map *map, const void *context) {
    if (size < sizeof(DEPS_LOG_HEAD))
        return;
    if (memcmp(bytes, COMMAND_LOG_HEAD, sizeof(COMMAND_LOG_HEAD) - 1) == 0)
        rewrite_command_log(bytes, size, map, context);
    else if (memcmp(bytes, DEPS_LOG_HEAD, sizeof(DEPS_LOG_HEAD) - 1) == 0)
        rewrite_deps_log(bytes, size, map, context);
}
