#include "services/cache/daemon/store/imported_list.h"

#include "libs/base/lock.h"
#include "services/cache/action/layout.h"
#include "services/cache/daemon/store/checksummed_file.h"

static const struct file_format format = {"KILNIMPS", 1};

enum {
    /* A look-up reads the whole file, so older items make way beyond this. */
    MAX_LIST_BYTES = 32 << 20,
};

/* An import that has read a list must not write it back over a retirement. */
static pthread_mutex_t writing = PTHREAD_MUTEX_INITIALIZER;

void imported_list_cleanup(struct imported_list *list) {
    buffer_cleanup(&list->file);
}

const struct imported_item *imported_list_find(const struct imported_list *list,
                                               struct checksum id) {
    for (size_t i = 0; i < list->count; i++)
        if (checksum_equal(list->items[i].id, id))
            return &list->items[i];
    return NULL;
}

void imported_list_load(int dir_fd, const struct digest *key, struct imported_list *ret) {
    *ret = (struct imported_list){0};
    struct cursor in;
    if (checksummed_file_load(dir_fd, IMPORTED_DIR, &format, key, &ret->file, &in) < 0)
        return;
    ret->is_retired = cursor_number(&in);
    while (ret->count < MAX_ENTRIES && !cursor_is_done(&in) && !in.failed) {
        struct imported_item *item = &ret->items[ret->count++];
        item->kind = cursor_number(&in);
        cursor_copy(&in, &item->id, sizeof(item->id));
        item->bytes = cursor_sized(&in);
    }
    if (in.failed)
        ret->count = 0;
}

static void put_head(const struct digest *key, bool is_retired, struct buffer *file) {
    file_format_put_header(&format, key, file);
    buffer_put_number(file, is_retired);
}

static void put_item(const struct imported_item *item, struct buffer *file) {
    buffer_put_number(file, item->kind);
    buffer_append(file, &item->id, sizeof(item->id));
    buffer_put_sized(file, item->bytes);
}

int64_t imported_list_add(int dir_fd, const struct digest *key, const struct imported_item *item) {
    HOLD(&writing);
    AUTO(imported_list) struct imported_list old;
    imported_list_load(dir_fd, key, &old);
    if (old.is_retired)
        return -EKEYREVOKED;
    AUTO(buffer) struct buffer file = {0};
    put_head(key, false, &file);
    put_item(item, &file);
    for (size_t i = 0, count = 1; i < old.count && count < MAX_ENTRIES; i++) {
        if (checksum_equal(old.items[i].id, item->id) ||
            file.size + old.items[i].bytes.size > MAX_LIST_BYTES)
            continue;
        put_item(&old.items[i], &file);
        count++;
    }
    int r = checksummed_file_save(dir_fd, IMPORTED_DIR, key, &file);
    return r < 0 ? r : (int64_t)file.size;
}

int imported_list_retire(int dir_fd, const struct digest *key) {
    HOLD(&writing);
    /* The items go even if a full disk cannot take the note, and so does a cold copy of them. */
    struct stored_path path = stored_path_of(IMPORTED_DIR, key);
    char cold[sizeof(path.text) + sizeof(COLD_SUFFIX)];
    snprintf(cold, sizeof(cold), "%s" COLD_SUFFIX, path.text);
    unlinkat(dir_fd, path.text, 0);
    unlinkat(dir_fd, cold, 0);
    AUTO(buffer) struct buffer file = {0};
    put_head(key, true, &file);
    return checksummed_file_save(dir_fd, IMPORTED_DIR, key, &file);
}
