#include "services/cache/daemon/store/hint_list.h"

#include <pthread.h>

#include "libs/base/cleanup.h"
#include "services/cache/daemon/store/checksummed_file.h"

static const struct file_format format = {"KILNLIST", 1};

void hint_list_load(int dir_fd, const char *area, const struct digest *key, struct hint_list *ret) {
    *ret = (struct hint_list){0};
    struct cursor in;
    if (checksummed_file_load(dir_fd, area, &format, key, &ret->file, &in) < 0)
        return;
    while (ret->count < MAX_HINTS && !cursor_is_done(&in) && !in.failed)
        ret->items[ret->count++] = cursor_sized(&in);
    ret->count = in.failed ? 0 : ret->count;
}

void hint_list_cleanup(struct hint_list *hints) {
    buffer_cleanup(&hints->file);
}

void hint_list_set(int dir_fd, const char *area, const struct digest *key, struct span item) {
    AUTO(buffer) struct buffer file = {0};
    file_format_put_header(&format, key, &file);
    buffer_put_sized(&file, item);
    checksummed_file_save(dir_fd, area, key, &file);
}

static size_t add(int dir_fd, const char *area, const struct digest *key, struct span item) {
    AUTO(hint_list) struct hint_list old;
    hint_list_load(dir_fd, area, key, &old);
    if (old.count > 0 && span_equal(old.items[0], item))
        return 0;
    AUTO(buffer) struct buffer file = {0};
    file_format_put_header(&format, key, &file);
    buffer_put_sized(&file, item);
    for (size_t i = 0, count = 1; i < old.count && count < MAX_HINTS; i++) {
        if (!span_equal(old.items[i], item)) {
            buffer_put_sized(&file, old.items[i]);
            count++;
        }
    }
    return checksummed_file_save(dir_fd, area, key, &file) < 0 ? 0 : file.size;
}

size_t hint_list_add(int dir_fd, const char *area, const struct digest *key, struct span item) {
    static pthread_mutex_t mutexes[16] = {[0 ... 15] = PTHREAD_MUTEX_INITIALIZER};
    pthread_mutex_t *mutex = &mutexes[key->bytes[0] % ARRAY_SIZE(mutexes)];
    pthread_mutex_lock(mutex);
    size_t size = add(dir_fd, area, key, item);
    pthread_mutex_unlock(mutex);
    return size;
}
