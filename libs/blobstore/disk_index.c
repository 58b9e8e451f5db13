#include "libs/blobstore/disk_index.h"

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

#include "libs/base/lock.h"

enum {
    MARK_INTERVAL_SECS = 2,
};

struct object {
    UT_hash_handle hh; /* its list is the order of use */
    uint64_t bytes;
    uint32_t marked_secs;
    char key[];
};

struct disk_index {
    struct blob_counters *counters;
    pthread_mutex_t mutex;
    struct object *objects;
    uint64_t bytes;
};

struct disk_index *disk_index_new(struct blob_counters *counters) {
    struct disk_index *index = malloc(sizeof(*index));
    if (index)
        *index = (struct disk_index){counters, .mutex = PTHREAD_MUTEX_INITIALIZER};
    return index;
}

static struct object *take_out(struct disk_index *index, const char *key) {
    struct object *object;
    HASH_FIND_STR(index->objects, key, object);
    if (!object)
        return NULL;
    HASH_DEL(index->objects, object);
    index->bytes -= object->bytes;
    counter_add(&index->counters->size_bytes, -object->bytes);
    counter_add(&index->counters->object_count, -1);
    return object;
}

void disk_index_free(struct disk_index *index) {
    while (index && index->objects)
        free(take_out(index, index->objects->key));
    free(index);
}

bool disk_index_use(struct disk_index *index, const char *key, uint64_t size, uint32_t now_secs) {
    size_t length = strlen(key);
    HOLD(&index->mutex);
    struct object *object = take_out(index, key);
    if (!object && !(object = calloc(1, sizeof(*object) + length + 1)))
        return true;
    memcpy(object->key, key, length);
    object->bytes = disk_footprint(size);
    HASH_ADD(hh, index->objects, key[0], length, object);
    if (!object->hh.tbl) {
        free(object);
        return true;
    }
    index->bytes += object->bytes;
    counter_add(&index->counters->size_bytes, object->bytes);
    counter_add(&index->counters->object_count, 1);
    bool is_due = now_secs - object->marked_secs >= MARK_INTERVAL_SECS;
    object->marked_secs = is_due ? now_secs : object->marked_secs;
    return is_due;
}

void disk_index_forget(struct disk_index *index, const char *key) {
    HOLD(&index->mutex);
    free(take_out(index, key));
}

static int compare_marks(const struct object *a, const struct object *b) {
    return (a->marked_secs > b->marked_secs) - (a->marked_secs < b->marked_secs);
}

void disk_index_sort(struct disk_index *index) {
    HOLD(&index->mutex);
    HASH_SORT(index->objects, compare_marks);
}

uint64_t disk_index_take_oldest(struct disk_index *index, char *ret_key) {
    HOLD(&index->mutex);
    AUTO(memory)
    struct object *object = index->objects ? take_out(index, index->objects->key) : NULL;
    if (!object)
        return 0;
    memcpy(ret_key, object->key, strlen(object->key) + 1);
    return object->bytes;
}

uint64_t disk_index_bytes(struct disk_index *index) {
    HOLD(&index->mutex);
    return index->bytes;
}
