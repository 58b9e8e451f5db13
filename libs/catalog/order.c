#include "libs/catalog/order.h"

#include <stdio.h>

enum {
    /* The finest time that an id tells. */
    ID_STEP_NS = 1000,
};

/* Reads ID, whose place is its own, or ID-PLACE. */
static bool parse_name(const char *name, struct catalog_entry *ret) {
    size_t length = strlen(name);
    if (length != TIME_ID_LENGTH &&
        (length != 2 * TIME_ID_LENGTH + 1 || name[TIME_ID_LENGTH] != '-'))
        return false;
    *ret = (struct catalog_entry){0};
    memcpy(ret->id.text, name, TIME_ID_LENGTH);
    memcpy(ret->place.text, name + length - TIME_ID_LENGTH, TIME_ID_LENGTH);
    return time_id_is_valid(ret->id.text) && time_id_is_valid(ret->place.text);
}

static bool is_moved(const struct catalog_entry *entry) {
    return strcmp(entry->id.text, entry->place.text) != 0;
}

static bool is_ahead(const struct time_id *time, int64_t now_ns) {
    return time_id_unix_ns(time) > now_ns;
}

static int compare_ids(const void *a, const void *b) {
    const struct catalog_entry *first = a, *second = b;
    return time_id_compare(&first->id, &second->id)
               ?: time_id_compare(&first->place, &second->place);
}

static int compare_places(const void *a, const void *b) {
    const struct catalog_entry *first = a, *second = b;
    return time_id_compare(&first->place, &second->place)
               ?: time_id_compare(&first->id, &second->id);
}

static int add_name(void *context, const struct blob_listing *blob, struct error *err) {
    catalog_entry_list *list = context;
    struct catalog_entry entry;
    return parse_name(blob->name, &entry) ? vector_push(list, entry) : 0;
}

/* Leaves one entry for each object, in the order of their places. */
static void merge(catalog_entry_list *list) {
    vector_sort(list, compare_ids);
    size_t count = 0;
    VECTOR_EACH (entry, list) {
        if (count > 0 && time_id_compare(&list->items[count - 1].id, &entry->id) == 0)
            list->items[count - 1].place = entry->place;
        else if (!is_moved(entry))
            list->items[count++] = *entry;
    }
    list->count = count;
    vector_sort(list, compare_places);
}

/* Puts those that lie in the future just before `unix_ns`, and returns their number. They are the
 * first of the list, which is no longer in order. */
static size_t move_back(catalog_entry_list *list, int64_t now_ns, int64_t unix_ns) {
    size_t count = 0;
    for (; count < list->count && is_ahead(&list->items[count].place, now_ns); count++) {
        unix_ns = unix_ns > ID_STEP_NS ? unix_ns - ID_STEP_NS : 0;
        list->items[count].place = time_id_new(unix_ns);
    }
    return count;
}

static struct blob_key key_of_place(const char *directory, const struct catalog_entry *entry) {
    char name[2 * sizeof(struct time_id)];
    snprintf(name, sizeof(name), "%s-%s", entry->id.text, entry->place.text);
    return blob_key_of(directory, name);
}

int order_prepare(const struct order *order, const struct time_id *id, struct error *err) {
    AUTO(vector) catalog_entry_list list = {0};
    struct time_id present = time_id_new(order->read_clock(CLOCK_REALTIME));
    int r = order->store->list(order->store, order->directory, present.text, add_name, &list, err);
    if (r < 0)
        return r;
    merge(&list);
    /* The clock is read again, since others may have been added during the listing. */
    int64_t now_ns = order->read_clock(CLOCK_REALTIME);
    bool is_early = is_ahead(id, now_ns);
    list.count = move_back(&list, now_ns, is_early ? now_ns : time_id_unix_ns(id));
    if (is_early && vector_add(&list, *id, time_id_new(now_ns)) < 0)
        return -ENOMEM;
    /* The oldest first, so that they keep their order if this is cut short. */
    for (size_t i = list.count; i-- > 0;) {
        struct blob_key key = key_of_place(order->directory, &list.items[i]);
        r = blobstore_put(order->store, key.text, span_of_text(""), err);
        if (r < 0)
            return r;
    }
    return 0;
}

int order_list(const struct order *order, const time_id_list *pending, catalog_entry_list *ret,
               struct error *err) {
    int r = order->store->list(order->store, order->directory, "", add_name, ret, err);
    if (r < 0)
        return r;
    int64_t now_ns = order->read_clock(CLOCK_REALTIME);
    int64_t newest_pending_ns = 0;
    VECTOR_EACH (id, pending) {
        if (vector_add(ret, *id, *id) < 0)
            return -ENOMEM;
        if (!is_ahead(id, now_ns) && time_id_unix_ns(id) > newest_pending_ns)
            newest_pending_ns = time_id_unix_ns(id);
    }
    merge(ret);
    /* This gives the order that there will be once the newest pending one is stored. */
    if (newest_pending_ns && move_back(ret, now_ns, newest_pending_ns) > 0)
        vector_sort(ret, compare_places);
    return 0;
}

size_t order_find_page(const catalog_entry_list *list, const char *token) {
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i].id.text, token) == 0)
            return i + 1;
    return *token ? COUNT_LEADING(i, list->count, strcmp(list->items[i].place.text, token) >= 0)
                  : 0;
}

/* A new place may be that of an object which is about to be written. */
static int add_unless_new_place(void *context, const struct blob_listing *blob, struct error *err) {
    bool is_new_place = strchr(blob->name, '-') && blob->age_seconds < MAX_WRITE_SECONDS;
    return is_new_place ? 0 : add_name(context, blob, err);
}

int order_remove_unused_places(const struct order *order, struct error *err) {
    struct blobstore *store = order->store;
    AUTO(vector) catalog_entry_list list = {0};
    int r = store->list(store, order->directory, "", add_unless_new_place, &list, err);
    if (r < 0)
        return r;
    vector_sort(&list, compare_ids);
    const char *object = "";
    VECTOR_EACH (entry, &list) {
        if (!is_moved(entry))
            object = entry->id.text;
        if (strcmp(entry->id.text, object) == 0)
            continue;
        r = store->remove(store, key_of_place(order->directory, entry).text, err);
        if (r < 0)
            return r;
    }
    return 0;
}
