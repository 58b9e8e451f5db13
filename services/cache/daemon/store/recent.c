#include "services/cache/daemon/store/recent.h"

#include <pthread.h>

#include "libs/base/cleanup.h"
#include "services/cache/daemon/store/sealed_file.h"

static const struct file_format format = {"KILNLIST", 1};

void recent_load(int dir_fd, const char *area, const struct digest *key, struct recent *ret) {
    *ret = (struct recent){0};
    struct cursor in;
    if (sealed_file_load(dir_fd, area, &format, key, &ret->file, &in) < 0)
        return;
    while (ret->count < MAX_RECENT && !cursor_is_done(&in) && !in.failed)
        ret->items[ret->count++] = cursor_sized(&in);
    ret->count = in.failed ? 0 : ret->count;
}

void recent_cleanup(struct recent *recent) {
    buffer_cleanup(&recent->file);
}

void recent_set(int dir_fd, const char *area, const struct digest *key, struct span item) {
    AUTO(buffer) struct buffer file = {0};
    sealed_file_begin(&format, key, &file);
    buffer_put_sized(&file, item);
    sealed_file_save(dir_fd, area, key, &file);
}

static size_t add(int dir_fd, const char *area, const struct digest *key, struct span item) {
    AUTO(recent) struct recent old;
    recent_load(dir_fd, area, key, &old);
    if (old.count > 0 && span_equal(old.items[0], item))
        return 0;
    AUTO(buffer) struct buffer file = {0};
    sealed_file_begin(&format, key, &file);
    buffer_put_sized(&file, item);
    for (size_t i = 0, count = 1; i < old.count && count < MAX_RECENT; i++) {
        if (!span_equal(old.items[i], item)) {
            buffer_put_sized(&file, old.items[i]);
            count++;
        }
    }
    return sealed_file_save(dir_fd, area, key, &file) < 0 ? 0 : file.size;
}

size_t recent_add(int dir_fd, const char *area, const struct digest *key, struct span item) {
    static pthread_mutex_t mutexes[16] = {[0 ... 15] = PTHREAD_MUTEX_INITIALIZER};
    pthread_mutex_t *mutex = &mutexes[key->bytes[0] % ARRAY_SIZE(mutexes)];
    pthread_mutex_lock(mutex);
    size_t size = add(dir_fd, area, key, item);
    pthread_mutex_unlock(mutex);
    return size;
}
