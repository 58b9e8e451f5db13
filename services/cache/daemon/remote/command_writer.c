#define HASH_NONFATAL_OOM 1

#include "services/cache/daemon/remote/command_writer.h"

#include <uthash.h>

#include "libs/base/lock.h"
#include "services/cache/daemon/remote/recent_commands.h"

#define GATHER_NS (5 * NS_PER_SECOND)
#define POLL_NS NS_PER_SECOND

enum {
    THREAD_COUNT = 8,
    MAX_PENDING_BYTES = 32 << 20,
};

struct pending {
    struct digest key;
    struct buffer list;
    int64_t due_ns;
    UT_hash_handle hh; /* by the key, and in the order of `due_ns` */
};

struct command_writer {
    struct remote *remote;
    pthread_mutex_t mutex; /* guards all below */
    pthread_cond_t changed;
    struct pending *pending;
    size_t pending_bytes;
    size_t writing_count;
    size_t flusher_count;
    bool is_stopping;
    size_t thread_count;
    pthread_t threads[THREAD_COUNT];
};

int command_writer_new(struct remote *remote, struct command_writer **ret) {
    struct command_writer *writer = malloc(sizeof(*writer));
    if (!writer)
        return -ENOMEM;
    *writer = (struct command_writer){remote, PTHREAD_MUTEX_INITIALIZER,
                                      .changed = PTHREAD_COND_INITIALIZER};
    *ret = writer;
    return 0;
}

static void pending_free(struct pending *pending) {
    buffer_cleanup(&pending->list);
    free(pending);
}

/* With the mutex held. */
static struct pending *take_first(struct command_writer *writer) {
    struct pending *first = writer->pending;
    HASH_DEL(writer->pending, first);
    writer->pending_bytes -= first->list.size;
    return first;
}

static struct pending *await_due(struct command_writer *writer) {
    HOLD(&writer->mutex);
    while (!writer->is_stopping) {
        if (!writer->pending) {
            pthread_cond_wait(&writer->changed, &writer->mutex);
        } else if (writer->flusher_count == 0 && clock_monotonic_ns() < writer->pending->due_ns) {
            condition_wait_until(&writer->changed, &writer->mutex, writer->pending->due_ns);
        } else if (remote_is_away(writer->remote)) {
            condition_wait_until(&writer->changed, &writer->mutex, clock_monotonic_ns() + POLL_NS);
        } else {
            writer->writing_count++;
            return take_first(writer);
        }
    }
    return NULL;
}

static void *work(void *argument) {
    struct command_writer *writer = argument;
    for (struct pending *pending; (pending = await_due(writer));) {
        struct reapi reapi;
        if (remote_begin(writer->remote, &reapi, &(struct error){0}) >= 0 &&
            reapi.abilities.takes_actions)
            recent_commands_add(&reapi, &pending->key, buffer_span(&pending->list));
        pending_free(pending);
        HOLD(&writer->mutex);
        if (--writer->writing_count == 0 && !writer->pending)
            pthread_cond_broadcast(&writer->changed);
    }
    return NULL;
}

/* With the mutex held. NULL when out of memory. */
static struct pending *pending_of(struct command_writer *writer, const struct digest *key) {
    struct pending *pending;
    HASH_FIND(hh, writer->pending, key, sizeof(*key), pending);
    if (pending)
        return pending;
    pending = malloc(sizeof(*pending));
    if (!pending)
        return NULL;
    *pending = (struct pending){*key, .due_ns = clock_monotonic_ns() + GATHER_NS};
    HASH_ADD(hh, writer->pending, key, sizeof(*key), pending);
    if (!pending->hh.tbl) {
        free(pending);
        return NULL;
    }
    if (writer->pending == pending)
        pthread_cond_broadcast(&writer->changed);
    return pending;
}

void command_writer_add(struct command_writer *writer, const struct search *search) {
    struct digest key;
    AUTO(buffer) struct buffer item = {0};
    if (!recent_commands_describe(search, &key, &item))
        return;
    AUTO(buffer) struct buffer newest = {0};
    buffer_put_sized(&newest, buffer_span(&item));
    HOLD(&writer->mutex);
    if (writer->thread_count < THREAD_COUNT && writer->thread_count <= HASH_COUNT(writer->pending))
        writer->thread_count +=
            pthread_create(&writer->threads[writer->thread_count], NULL, work, writer) == 0;
    if (newest.failed || writer->thread_count == 0 || writer->pending_bytes > MAX_PENDING_BYTES)
        return;
    struct pending *pending = pending_of(writer, &key);
    if (!pending)
        return;
    AUTO(buffer) struct buffer older = pending->list;
    pending->list = (struct buffer){0};
    recent_commands_merge(buffer_span(&newest), buffer_span(&older), &pending->list);
    writer->pending_bytes += pending->list.size - older.size;
}

bool command_writer_flush(struct command_writer *writer, int64_t deadline_ns) {
    HOLD(&writer->mutex);
    writer->flusher_count++;
    pthread_cond_broadcast(&writer->changed);
    while ((writer->pending || writer->writing_count > 0) &&
           condition_wait_until(&writer->changed, &writer->mutex, deadline_ns))
        continue;
    writer->flusher_count--;
    return writer->pending || writer->writing_count > 0;
}

void command_writer_free(struct command_writer *writer) {
    if (!writer)
        return;
    pthread_mutex_lock(&writer->mutex);
    writer->is_stopping = true;
    pthread_cond_broadcast(&writer->changed);
    pthread_mutex_unlock(&writer->mutex);
    for (size_t i = 0; i < writer->thread_count; i++)
        pthread_join(writer->threads[i], NULL);
    while (writer->pending)
        pending_free(take_first(writer));
    free(writer);
}
