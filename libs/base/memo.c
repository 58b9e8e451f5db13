#include "libs/base/memo.h"

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

#include "libs/base/lock.h"

struct memo_item {
    UT_hash_handle hh;
    struct memo *memo;
    size_t hold_count;
    uint64_t used_at;
    size_t bytes;
    pthread_mutex_t loading; /* guards `value` until it is set */
    void *value;
    char key[];
};

struct memo {
    size_t max_bytes;
    void (*free_value)(void *value);
    pthread_mutex_t mutex; /* guards all below, and the items' counts */
    struct memo_item *items;
    uint64_t clock;
    size_t bytes;
};

struct memo *memo_new(size_t max_bytes, void (*free_value)(void *value)) {
    struct memo *memo = malloc(sizeof(*memo));
    if (memo)
        *memo = (struct memo){max_bytes, free_value, .mutex = PTHREAD_MUTEX_INITIALIZER};
    return memo;
}

static void drop(struct memo *memo, struct memo_item *item) {
    HASH_DEL(memo->items, item);
    memo->bytes -= item->bytes;
    if (item->value)
        memo->free_value(item->value);
    pthread_mutex_destroy(&item->loading);
    free(item);
}

void memo_free(struct memo *memo) {
    while (memo && memo->items)
        drop(memo, memo->items);
    free(memo);
}

static struct memo_item *hold(struct memo *memo, const char *key) {
    size_t length = strlen(key);
    HOLD(&memo->mutex);
    struct memo_item *item;
    HASH_FIND(hh, memo->items, key, length, item);
    if (!item && (item = malloc(sizeof(*item) + length))) {
        *item = (struct memo_item){.memo = memo, .loading = PTHREAD_MUTEX_INITIALIZER};
        memcpy(item->key, key, length);
        HASH_ADD(hh, memo->items, key[0], length, item);
        if (!item->hh.tbl)
            free(MOVE(item));
    }
    if (item) {
        item->hold_count++;
        item->used_at = ++memo->clock;
    }
    return item;
}

void *memo_item_value(const struct memo_item *item) {
    return item->value;
}

/* The one that was just used stays, however large: its next use is likely. */
static struct memo_item *find_oldest(const struct memo *memo, const struct memo_item *spared) {
    struct memo_item *oldest = NULL;
    for (struct memo_item *item = memo->items; item; item = item->hh.next)
        if (item != spared && item->hold_count == 0 && (!oldest || item->used_at < oldest->used_at))
            oldest = item;
    return oldest;
}

void memo_item_free(struct memo_item *item) {
    if (!item)
        return;
    struct memo *memo = item->memo;
    HOLD(&memo->mutex);
    for (struct memo_item *old; memo->bytes > memo->max_bytes && (old = find_oldest(memo, item));)
        drop(memo, old);
    if (--item->hold_count == 0 && !item->value)
        drop(memo, item);
}

static int fill(struct memo_item *item, memo_loader *load, const void *context, struct error *err) {
    HOLD(&item->loading);
    size_t bytes = 0;
    int r = item->value ? 0 : load(context, &item->value, &bytes, err);
    pthread_mutex_lock(&item->memo->mutex);
    item->bytes += bytes;
    item->memo->bytes += bytes;
    pthread_mutex_unlock(&item->memo->mutex);
    return r;
}

int memo_get(struct memo *memo, const char *key, memo_loader *load, const void *context,
             struct memo_item **ret, struct error *err) {
    AUTO(memo_item) struct memo_item *item = hold(memo, key);
    int r = item ? fill(item, load, context, err) : -ENOMEM;
    if (r == 0)
        *ret = MOVE(item);
    return r;
}
