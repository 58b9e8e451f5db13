#undef _FORTIFY_SOURCE /* its headers would define memcpy too */
#include "services/cache/tools/watch.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "services/cache/observer/agent/call.h"

static char roots[4 * PATH_MAX];

__attribute__((constructor)) static void start(void) {
    const char *value = getenv(WATCH_VARIABLE);
    if (!value || strlen(value) >= sizeof(roots))
        _exit(EXIT_FAILURE);
    memmove(roots, value, strlen(value) + 1);
}

/* A literal may escape the rest, so only the start of such a path is looked for. */
static size_t plain_length(const char *path) {
    size_t length = 0;
    while (path[length] >= ' ' && path[length] <= '~' && !strchr(":'\"\\", path[length]))
        length++;
    return length;
}

static bool holds_root(const void *data, size_t size) {
    for (const char *root = roots, *end; (end = strchr(root, ':')); root = end + 1)
        if (memmem(data, size, root, plain_length(root)))
            return true;
    return false;
}

EXPORT_AS(memcpy, __memcpy, void *, (void *to, const void *from, size_t size)) {
    if (is_guest(CALLER) && holds_root(from, size))
        call_observer(AGENT_GUEST_HAS_PATH, NULL, true);
    return memmove(to, from, size);
}
