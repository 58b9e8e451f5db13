#include "libs/base/clock.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "libs/blobstore/order.h"
#include "libs/rpc/message.h"
#include "services/trace/run/format.h"
#include "services/trace/run/secrets.h"
#include "services/trace/storage/runs_parts.h"

enum {
    SUMMARY_MEMORY_BYTES = 64 << 20,
    TABLE_MEMORY_BYTES = 128 << 20,
};

static void free_summary(void *summary) {
    protobuf_c_message_free_unpacked(summary, NULL);
}

struct runs *runs_new(struct storage *storage, struct retention retention) {
    struct runs *runs = malloc(sizeof(*runs));
    if (runs)
        *runs = (struct runs){storage, retention, memo_new(SUMMARY_MEMORY_BYTES, free_summary),
                              memo_new(TABLE_MEMORY_BYTES, stored_run_free_tables)};
    if (runs && (!runs->summaries || !runs->tables))
        runs_free(MOVE(runs));
    return runs;
}

void runs_free(struct runs *runs) {
    if (!runs)
        return;
    memo_free(runs->summaries);
    memo_free(runs->tables);
    free(runs);
}

/* --- Adding and removing. */

static int put_file(struct blobstore *store, const char *key, int fd, uint64_t size,
                    struct error *err) {
    AUTO(blob_writer) struct blob_writer *writer = NULL;
    AUTO(memory) void *block = malloc(BLOB_BLOCK_BYTES);
    int r = block ? store->create(store, key, size, &writer, err) : -ENOMEM;
    for (uint64_t done = 0, part; done < size && r == 0; done += part) {
        part = size - done < BLOB_BLOCK_BYTES ? size - done : BLOB_BLOCK_BYTES;
        r = fd_read_at(fd, done, block, part)
                ?: writer->write(writer, (struct span){block, part}, err);
    }
    return r ?: writer->commit(writer, err);
}

static int remove_objects(struct runs *runs, const char *id, struct error *err) {
    struct blobstore *store = runs->storage->runs;
    struct blobstore *data = runs->storage->run_data;
    return store->remove(store, blob_key_of(SUMMARIES, id).text, err)
               ?: data->remove(data, blob_key_of(TABLES, id).text, err)
                      ?: data->remove(data, blob_key_of(EVENTS, id).text, err);
}

static int put_summary(struct runs *runs, const struct time_id *id, struct span packed,
                       struct error *err) {
    struct blobstore *store = runs->storage->runs;
    int r = order_prepare(store, SUMMARIES, id, err);
    if (r < 0)
        return r;
    return blobstore_put(store, blob_key_of(SUMMARIES, id->text).text, packed, err);
}

int runs_add(struct runs *runs, TRACE(Run) *summary, struct time_id *id, struct run *run,
             int events_fd, struct error *err) {
    AUTO(buffer) struct buffer tables = {0};
    struct stat events;
    if (fstat(events_fd, &events) < 0)
        return negative_errno();
    secrets_mask_summary(summary);
    secrets_mask_tables(run);
    int r = format_write_tables(run, &tables);
    summary->created_unix_ns = clock_read_ns(CLOCK_REALTIME);
    *id = time_id_new(summary->created_unix_ns);
    summary->id = id->text;
    summary->size_bytes =
        tables.size + (uint64_t)events.st_size + protobuf_c_message_get_packed_size(&summary->base);
    uint64_t max_bytes = runs->retention.max_bytes;
    if (max_bytes && summary->size_bytes > max_bytes)
        return error_set(err, -ENOSPC, "the run takes %s, and --max-runs-size allows %s",
                         quantity_of_bytes(summary->size_bytes).text,
                         quantity_of_bytes(max_bytes).text);
    AUTO(buffer) struct buffer packed = {0};
    buffer_append(&packed, &(uint8_t){RUN_FORMAT_VERSION}, 1);
    rpc_message_pack(&summary->base, &packed);
    struct blobstore *data = runs->storage->run_data;
    if (r < 0 || packed.failed)
        return -ENOMEM;
    r = put_file(data, blob_key_of(EVENTS, id->text).text, events_fd, (uint64_t)events.st_size, err)
            ?: blobstore_put(data, blob_key_of(TABLES, id->text).text, buffer_span(&tables), err)
                   ?: put_summary(runs, id, buffer_span(&packed), err);
    if (r < 0 && r != -EAGAIN)
        remove_objects(runs, id->text, NULL);
    return r;
}

/* --- Finding. */

static int list_ids(struct runs *runs, placed_id_list *ret, struct error *err) {
    return order_list(runs->storage->runs, SUMMARIES, NULL, ret, err);
}

/* Another replica may have removed it, so this always asks the store. */
static int find_id(struct runs *runs, const char *id, struct time_id *ret, struct error *err) {
    struct blobstore *store = runs->storage->runs;
    if (strcmp(id, "latest") == 0) {
        AUTO(vector) placed_id_list ids = {0};
        int r = list_ids(runs, &ids, err);
        if (r < 0 || ids.count == 0)
            return r ?: error_set(err, -ENOENT, "there are no runs yet");
        *ret = ids.items[0].id;
        return 0;
    }
    int r = time_id_is_valid(id)
                ? store->touch(store, blob_key_of(SUMMARIES, id).text, &(uint64_t){0}, err)
                : -ENOENT;
    if (r == 0)
        memcpy(ret->text, id, sizeof(ret->text));
    return r == -ENOENT ? error_set(err, r, "there is no run \"%.64s\"; see `kiln trace list`", id)
                        : r;
}

struct summary_place {
    struct blobstore *store;
    const char *id;
};

static int load_summary(const void *context, void **ret, size_t *ret_bytes, struct error *err) {
    const struct summary_place *place = context;
    AUTO(buffer) struct buffer bytes = {0};
    struct span packed;
    struct quota memory = {.max_bytes = UINT64_MAX};
    int r = blobstore_pour(place->store, blob_key_of(SUMMARIES, place->id).text, buffer_sink, &bytes, err)
                ?: format_open(buffer_span(&bytes), &packed, err)
                       ?: rpc_message_unpack(&kiln__trace__v1__run__descriptor, packed,
                                             &(struct claim){.quota = &memory}, (ProtobufCMessage **)ret);
    if (r < 0)
        return error_wrap(err, r == -EINVAL ? -EBADMSG : r, "run %s", place->id);
    secrets_mask_summary(*ret);
    *ret_bytes = memory.used_bytes;
    return 0;
}

static int get_summary(struct runs *runs, const char *id, struct memo_item **ret,
                       struct error *err) {
    return memo_get(runs->summaries, id, load_summary,
                    &(struct summary_place){runs->storage->runs, id}, ret, err);
}

int runs_open(struct runs *runs, const char *id, struct stored_run *ret, struct error *err) {
    struct time_id found;
    *ret = (struct stored_run){.runs = runs};
    int r =
        find_id(runs, id, &found, err) ?: get_summary(runs, found.text, &ret->summary_item, err);
    ret->summary = r < 0 ? NULL : memo_item_value(ret->summary_item);
    return r;
}

int runs_remove(struct runs *runs, const char *id, struct error *err) {
    struct time_id found;
    return find_id(runs, id, &found, err) ?: remove_objects(runs, found.text, err);
}

static int visit_ids(struct runs *runs, const placed_id_list *ids, const char *after,
                     run_visitor *visit, void *context, struct error *err) {
    int r = 0;
    for (size_t i = order_find_page(ids, after); i < ids->count && r == 0; i++) {
        AUTO(memo_item) struct memo_item *summary = NULL;
        struct error own = {0};
        /* One that has just gone, is damaged or is of a later version must not hide the others. */
        r = get_summary(runs, ids->items[i].id.text, &summary, &own);
        r = r == 0 ? visit(context, &summary, &ids->items[i].place, err)
            : r == -ENOENT || r == -EBADMSG || r == -EBADFD ? 0
                                                            : error_set(err, r, "%s", own.message);
    }
    return r < 0 ? r : 0;
}

int runs_visit(struct runs *runs, const char *after, run_visitor *visit, void *context,
               struct error *err) {
    AUTO(vector) placed_id_list ids = {0};
    return list_ids(runs, &ids, err) ?: visit_ids(runs, &ids, after, visit, context, err);
}

/* --- Retention. */

struct sweep {
    struct runs *runs;
    struct sweeper *sweeper;
    placed_id_list ids;
    uint64_t bytes; /* of the newer runs */
};

static int expire(void *context, struct memo_item **item, const struct time_id *place,
                  struct error *err) {
    struct sweep *sweep = context;
    const TRACE(Run) *summary = memo_item_value(*item);
    const struct retention *retention = &sweep->runs->retention;
    int64_t age_ns =
        clock_read_ns(CLOCK_REALTIME) - order_correct_time(place, summary->created_unix_ns);
    uint64_t max_bytes = retention->max_bytes ?: UINT64_MAX;
    /* One that could never be kept takes no older ones with it. */
    bool fits = summary->size_bytes <= max_bytes;
    sweep->bytes += fits ? summary->size_bytes : 0;
    if (fits && sweep->bytes <= max_bytes &&
        (!retention->max_age_secs || age_ns <= retention->max_age_secs * NS_PER_SECOND))
        return sweeper_keep(sweep->sweeper, summary->size_bytes);
    counter_add(&sweep->runs->storage->counters.expired_run_count, 1);
    return remove_objects(sweep->runs, summary->id, err);
}

static int remove_orphan(void *context, const struct blob_listing *blob, struct error *err) {
    const struct sweep *sweep = context;
    struct blobstore *store = sweep->runs->storage->runs;
    if (blob->age_seconds < ORPHAN_SECONDS || !time_id_is_valid(blob->name) ||
        (sweep->ids.count > 0 && bsearch(blob->name, sweep->ids.items, sweep->ids.count,
                                         sizeof(struct placed_id), time_id_compare)) ||
        store->touch(store, blob_key_of(SUMMARIES, blob->name).text, &(uint64_t){0}, NULL) !=
            -ENOENT)
        return 0;
    return remove_objects(sweep->runs, blob->name, err);
}

int runs_sweep(void *context, struct sweeper *sweeper, struct error *err) {
    struct runs *runs = context;
    struct blobstore *store = runs->storage->runs;
    struct sweep sweep = {.runs = runs, .sweeper = sweeper};
    int r = list_ids(runs, &sweep.ids, err);
    if (r == 0)
        r = visit_ids(runs, &sweep.ids, "", expire, &sweep, err);
    vector_sort(&sweep.ids, time_id_compare);
    if (r == 0)
        r = store->list(store, EVENTS, "", remove_orphan, &sweep, err);
    if (r == 0)
        r = order_sweep(store, SUMMARIES, err);
    vector_cleanup(&sweep.ids);
    return r;
}
