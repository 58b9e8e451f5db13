#include "libs/base/file.h"
#include "libs/rpc/message.h"
#include "services/trace/run/format.h"
#include "services/trace/run/secrets.h"
#include "services/trace/storage/runs_parts.h"

enum {
    SUMMARY_MEMORY_BYTES = 64 << 20,
    TABLE_MEMORY_BYTES = 128 << 20,
};

/* --- Summaries. */

static void free_summary(void *summary) {
    protobuf_c_message_free_unpacked(summary, NULL);
}

struct summary_request {
    struct catalog *catalog;
    const char *id;
};

static int read_summary(const struct summary_request *request, struct quota *memory,
                        ProtobufCMessage **ret, struct error *err) {
    AUTO(buffer) struct buffer bytes = {0};
    int r = catalog_read_summary(request->catalog, request->id, &bytes, err);
    if (r < 0)
        return r;
    struct span packed;
    r = format_open(buffer_span(&bytes), &packed, err);
    if (r < 0)
        return r;
    return rpc_message_unpack(&kiln__trace__v1__run__descriptor, packed,
                              &(struct claim){.quota = memory}, ret);
}

static int load_summary(const void *context, void **ret, size_t *ret_bytes, struct error *err) {
    const struct summary_request *request = context;
    struct quota memory = {.max_bytes = UINT64_MAX};
    int r = read_summary(request, &memory, (ProtobufCMessage **)ret, err);
    if (r < 0)
        return error_wrap(err, r == -EINVAL ? -EBADMSG : r, "run %s", request->id);
    secrets_mask_summary(*ret);
    *ret_bytes = memory.used_bytes;
    return 0;
}

int runs_get_summary(struct runs *runs, const char *id, struct memo_item **ret, struct error *err) {
    struct summary_request request = {runs->catalog, id};
    return memo_get(runs->summaries, id, load_summary, &request, ret, err);
}

/* --- The catalog. */

static int read_facts(void *runs, const char *id, struct catalog_facts *ret, struct error *err) {
    AUTO(memo_item) struct memo_item *item = NULL;
    int r = runs_get_summary(runs, id, &item, err);
    if (r < 0)
        return r;
    const TRACE(Run) *summary = memo_item_value(item);
    *ret = (struct catalog_facts){summary->created_unix_ns, summary->size_bytes};
    return 0;
}

static int remove_parts(void *context, const char *id, struct error *err) {
    const struct runs *runs = context;
    struct blobstore *data = runs->storage->run_data;
    int r = data->remove(data, blob_key_of(TABLES, id).text, err);
    if (r < 0)
        return r;
    return data->remove(data, blob_key_of(EVENTS, id).text, err);
}

static const struct catalog_kind run_kind = {
    .noun = "run",
    .list_command = "kiln trace list",
    .list_method = "ListRuns",
    .empty_message = "there are no runs yet",
    .part_area = EVENTS,
    .read_facts = read_facts,
    .remove_parts = remove_parts,
};

DEFINE_AUTO(runs)

int runs_new(struct storage *storage, struct retention retention, struct runs **ret) {
    AUTO(runs) struct runs *runs = calloc(1, sizeof(*runs));
    if (!runs)
        return -ENOMEM;
    runs->storage = storage;
    runs->max_run_bytes = retention.max_bytes;
    runs->summaries = memo_new(SUMMARY_MEMORY_BYTES, free_summary);
    runs->tables = memo_new(TABLE_MEMORY_BYTES, stored_run_free_tables);
    if (!runs->summaries || !runs->tables)
        return -ENOMEM;
    struct catalog_options options = {
        .kind = &run_kind,
        .context = runs,
        .store = storage->stores.durable,
        .retention = retention,
        .expired_count = &storage->counters.expired_run_count,
    };
    int r = catalog_new(&options, &runs->catalog);
    if (r < 0)
        return r;
    *ret = MOVE(runs);
    return 0;
}

void runs_free(struct runs *runs) {
    if (!runs)
        return;
    catalog_free(runs->catalog);
    memo_free(runs->summaries);
    memo_free(runs->tables);
    free(runs);
}

struct catalog *runs_catalog(const struct runs *runs) {
    return runs->catalog;
}

/* --- Adding. */

static int put_file(struct blobstore *store, const char *key, int fd, uint64_t size,
                    struct error *err) {
    AUTO(memory) void *block = malloc(BLOB_BLOCK_BYTES);
    if (!block)
        return -ENOMEM;
    AUTO(blob_writer) struct blob_writer *writer = NULL;
    int r = store->create(store, key, size, &writer, err);
    if (r < 0)
        return r;
    for (uint64_t done = 0, part; done < size; done += part) {
        part = size - done < BLOB_BLOCK_BYTES ? size - done : BLOB_BLOCK_BYTES;
        r = fd_read_at(fd, done, block, part);
        if (r < 0)
            return r;
        r = writer->write(writer, (struct span){block, part}, err);
        if (r < 0)
            return r;
    }
    return writer->commit(writer, err);
}

struct run_objects {
    int events_fd;
    uint64_t events_bytes;
    struct span tables;
    struct span summary;
};

static int put_objects(struct runs *runs, const struct time_id *id,
                       const struct run_objects *objects, struct error *err) {
    struct blobstore *data = runs->storage->run_data;
    int r = put_file(data, blob_key_of(EVENTS, id->text).text, objects->events_fd,
                     objects->events_bytes, err);
    if (r < 0)
        return r;
    r = blobstore_put(data, blob_key_of(TABLES, id->text).text, objects->tables, err);
    if (r < 0)
        return r;
    return catalog_add(runs->catalog, id, objects->summary, err);
}

int runs_add(struct runs *runs, TRACE(Run) *summary, struct time_id *id, struct run *run,
             int events_fd, struct error *err) {
    struct stat events;
    if (fstat(events_fd, &events) < 0)
        return negative_errno();
    secrets_mask_summary(summary);
    secrets_mask_tables(run);
    AUTO(buffer) struct buffer tables = {0};
    if (format_write_tables(run, &tables) < 0)
        return -ENOMEM;

    summary->created_unix_ns = clock_read_ns(CLOCK_REALTIME);
    *id = time_id_new(summary->created_unix_ns);
    summary->id = id->text;
    summary->size_bytes =
        tables.size + (uint64_t)events.st_size + protobuf_c_message_get_packed_size(&summary->base);
    if (runs->max_run_bytes && summary->size_bytes > runs->max_run_bytes)
        return error_set(err, -ENOSPC, "the run takes %s, and --max-runs-size allows %s",
                         quantity_of_bytes(summary->size_bytes).text,
                         quantity_of_bytes(runs->max_run_bytes).text);
    AUTO(buffer) struct buffer packed = {0};
    buffer_append(&packed, &(uint8_t){RUN_FORMAT_VERSION}, 1);
    rpc_message_pack(&summary->base, &packed);
    if (packed.failed)
        return -ENOMEM;

    struct run_objects objects = {events_fd, (uint64_t)events.st_size, buffer_span(&tables),
                                  buffer_span(&packed)};
    int r = put_objects(runs, id, &objects, err);
    /* A bucket that is away would only keep the client waiting again. A sweep cleans up there. */
    if (r < 0 && r != -EAGAIN)
        catalog_remove(runs->catalog, id->text, NULL);
    return r;
}

/* --- Opening and removing. */

/* A summary may still be in memory after another replica has removed its run. */
static int check_stored(struct runs *runs, const struct time_id *id, struct error *err) {
    int r = catalog_contains(runs->catalog, id->text, err);
    if (r < 0)
        return r;
    return r > 0 ? 0 : -ENOENT;
}

static int open_by_id(void *context, const struct time_id *id, struct error *err) {
    struct stored_run *stored = context;
    int r = check_stored(stored->runs, id, err);
    if (r < 0)
        return r;
    r = runs_get_summary(stored->runs, id->text, &stored->summary_item, err);
    if (r < 0)
        return r;
    stored->summary = memo_item_value(stored->summary_item);
    return 0;
}

int runs_open(struct runs *runs, const char *id, struct stored_run *ret, struct error *err) {
    *ret = (struct stored_run){.runs = runs};
    return catalog_find(runs->catalog, id, open_by_id, ret, err);
}

static int remove_by_id(void *context, const struct time_id *id, struct error *err) {
    struct runs *runs = context;
    int r = check_stored(runs, id, err);
    if (r < 0)
        return r;
    return catalog_remove(runs->catalog, id->text, err);
}

int runs_remove(struct runs *runs, const char *id, struct error *err) {
    return catalog_find(runs->catalog, id, remove_by_id, runs, err);
}
