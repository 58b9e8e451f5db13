#include "services/cache/daemon/store/counters.h"

#include <inttypes.h>
#include <string.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "services/cache/action/layout.h"
#include "services/cache/daemon/store/store_files.h"

#define HEADER "kiln-cache-stats 1"

enum {
    MAX_STATS_BYTES = 1 << 20,
};

static uint64_t *find_counter(struct tally *tally, const char *name) {
#define X(field)                   \
    if (strcmp(name, #field) == 0) \
        return &tally->field;
    PHASE_COUNTERS(X)
    OTHER_COUNTERS(X)
#undef X
    return reason_named(name) ? &tally->uncached[reason_named(name)] : NULL;
}

void counters_load(struct counters *counters, int dir_fd) {
    *counters = (struct counters){.mutex = PTHREAD_MUTEX_INITIALIZER};
    AUTO(buffer) struct buffer text = {0};
    int r = file_read(dir_fd, STATS_FILE, MAX_STATS_BYTES, &text);
    buffer_append(&text, "", 1);
    char *rest = (char *)text.data;
    if (r < 0 || text.failed || strcmp(strsep(&rest, "\n"), HEADER) != 0)
        return;
    for (char *line; (line = strsep(&rest, "\n"));) {
        uint64_t *counter = find_counter(&counters->total, strsep(&line, " "));
        if (counter && line)
            *counter = strtoull(line, NULL, 10);
    }
}

int counters_save(struct counters *counters, int dir_fd) {
    pthread_mutex_lock(&counters->mutex);
    struct tally total = counters->total;
    bool unsaved = counters->unsaved;
    counters->unsaved = false;
    pthread_mutex_unlock(&counters->mutex);
    if (!unsaved)
        return 0;

    AUTO(buffer) struct buffer text = {0};
    buffer_printf(&text, HEADER "\n");
#define X(field) buffer_printf(&text, #field " %" PRIu64 "\n", total.field);
    PHASE_COUNTERS(X)
    OTHER_COUNTERS(X)
#undef X
    for (int reason = REASON_NONE + 1; reason < REASON_COUNT; reason++)
        buffer_printf(&text, "%s %" PRIu64 "\n", reason_name(reason), total.uncached[reason]);
    return text.failed ? -ENOMEM : store_files_write(dir_fd, STATS_FILE, buffer_span(&text));
}

void counters_add(struct counters *counters, const struct tally *tally) {
    pthread_mutex_lock(&counters->mutex);
#define X(field) counters->total.field += tally->field;
    PHASE_COUNTERS(X)
    OTHER_COUNTERS(X)
#undef X
    for (int reason = 0; reason < REASON_COUNT; reason++)
        counters->total.uncached[reason] += tally->uncached[reason];
    counters->unsaved = true;
    pthread_mutex_unlock(&counters->mutex);
}

struct tally counters_read(struct counters *counters) {
    pthread_mutex_lock(&counters->mutex);
    struct tally total = counters->total;
    pthread_mutex_unlock(&counters->mutex);
    return total;
}

void counters_zero(struct counters *counters) {
    pthread_mutex_lock(&counters->mutex);
    counters->total = (struct tally){0};
    counters->unsaved = true;
    pthread_mutex_unlock(&counters->mutex);
}
