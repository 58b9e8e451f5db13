#include "services/cache/daemon/remote/used_list.h"

#include <stdio.h>

#include "libs/base/lock.h"
#include "libs/base/sha256.h"
#include "services/cache/daemon/remote/packed_bytes.h"
#include "services/cache/daemon/remote/remote_entry.h"

#define PACK_HEAD "KILNUSED\1"
#define WORDS_OF(name) ((const char *[]){"kiln-used", "1", (name)->hex.text, NULL})

enum {
    FIRST_PACK_BYTES = 1 << 20,
};

struct list_name used_list_name(const char *job, const char *branch) {
    struct sha256 hash;
    sha256_start(&hash);
    sha256_add(&hash, (struct span){job, strlen(job) + 1});
    sha256_add(&hash, span_of_text(branch));
    struct digest digest = sha256_finish(&hash);
    return (struct list_name){digest_to_hex(&digest)};
}

int used_list_get(struct reapi *reapi, const struct list_name *name, struct result_files *ret,
                  struct error *err) {
    return result_files_get(reapi, WORDS_OF(name), MAX_PACK_COUNT, ret, err);
}

void used_list_read_pack(struct span pack, const struct id_map *retired,
                         struct build_entries *entries) {
    struct cursor in = cursor_over(pack);
    struct span head = cursor_take(&in, strlen(PACK_HEAD));
    uint64_t checked_secs = cursor_fixed(&in, sizeof(checked_secs));
    AUTO(buffer) struct buffer rows = {0};
    if (in.failed || memcmp(head.data, PACK_HEAD, head.size) != 0 ||
        !bytes_unpack(in.rest, 2 * MAX_PACK_BYTES + MAX_REMOTE_ENTRY_BYTES, &rows))
        return;
    for (in = cursor_over(buffer_span(&rows)); in.rest.size > 0 && !in.failed;) {
        struct listed_entry entry = {0};
        cursor_copy(&in, &entry.name, sizeof(entry.name));
        entry.used_secs = cursor_number(&in);
        struct span bytes = cursor_sized(&in);
        if (id_map_find(retired, short_key_of(&entry.name.key)) != ID_NONE)
            continue;
        if (in.failed || build_entries_add(entries, entry, bytes) == ID_NONE)
            break;
    }
    HOLD(&entries->mutex);
    entries->checked_secs = checked_secs;
    pthread_cond_broadcast(&entries->changed);
}

/* Takes rows from `*next` on. Nothing else changes the entries by now. */
static int fill_pack(struct build_entries *entries, const uint32_t **next, const uint32_t *end,
                     size_t max_bytes, struct buffer *out) {
    AUTO(buffer) struct buffer rows = {0};
    for (; *next < end && rows.size < max_bytes; ++*next) {
        const struct listed_entry *entry = &entries->listed.items[**next];
        buffer_append(&rows, &entry->name, sizeof(entry->name));
        buffer_put_number(&rows, entry->used_secs);
        buffer_put_number(&rows, entry->size);
        int r = build_entries_read(entries, **next, &rows);
        if (r < 0)
            return r;
    }
    buffer_append(out, PACK_HEAD, strlen(PACK_HEAD));
    buffer_append(out, &entries->checked_secs, sizeof(entries->checked_secs));
    bytes_pack(buffer_span(&rows), out);
    return rows.failed || out->failed ? -ENOMEM : 0;
}

int used_list_put(struct reapi *reapi, const struct list_name *name, struct build_entries *entries,
                  const uint32_t *indexes, size_t count, uint64_t *bytes, struct error *err) {
    struct result_file files[MAX_PACK_COUNT];
    char names[MAX_PACK_COUNT][16];
    AUTO(buffer) struct buffer first = {0};
    size_t n = 0;
    for (const uint32_t *next = indexes; next < indexes + count && n < MAX_PACK_COUNT; n++) {
        AUTO(buffer) struct buffer later = {0};
        struct buffer *pack = n == 0 ? &first : &later;
        int r = fill_pack(entries, &next, indexes + count,
                          n == 0 ? FIRST_PACK_BYTES : MAX_PACK_BYTES, pack);
        if (r < 0)
            return r;
        struct reapi_blob blob = {blob_id_of(buffer_span(pack)), true, .bytes = buffer_span(pack)};
        r = reapi_upload(reapi, &blob, 1, err);
        if (r < 0)
            return r;
        *bytes += pack->size;
        snprintf(names[n], sizeof(names[n]), "used-%03zu", n);
        files[n] = (struct result_file){names[n], .id = blob.id};
    }
    files[0].copy = buffer_span(&first);
    return result_files_put(reapi, WORDS_OF(name), files, n, err);
}
