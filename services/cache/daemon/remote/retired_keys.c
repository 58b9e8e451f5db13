#include "services/cache/daemon/remote/retired_keys.h"

#include "services/cache/daemon/remote/remote_entry.h"

#define HEAD "KILNGONE\1"

enum {
    HEAD_BYTES = sizeof(HEAD) - 1,
    KEY_BYTES = sizeof(uint64_t),
    MAX_BYTES = HEAD_BYTES + 4096 * KEY_BYTES,
};

static const char *const words[] = {"kiln-retired", "1", NULL};

/* Appends the keys. */
static int read_keys(struct reapi *reapi, struct buffer *out, struct error *err) {
    AUTO(result_files) struct result_files result = {0};
    int r = result_files_get(reapi, words, 1, &result, err);
    if (r < 0 || result.list.count == 0 || result.list.items[0].id.size > MAX_BYTES)
        return r == -ENOENT ? 0 : r;
    struct span bytes = result.list.items[0].copy;
    AUTO(buffer) struct buffer downloaded = {0};
    if (bytes.size == 0) {
        struct reapi_blob blob = {result.list.items[0].id, .sink = buffer_sink, &downloaded};
        r = reapi_download(reapi, &blob, 1, err);
        if (r < 0)
            return r == -ENOENT ? 0 : r;
        bytes = buffer_span(&downloaded);
    }
    if (bytes.size > HEAD_BYTES && memcmp(bytes.data, HEAD, HEAD_BYTES) == 0)
        buffer_append(out, (const char *)bytes.data + HEAD_BYTES, bytes.size - HEAD_BYTES);
    return out->failed ? -ENOMEM : 0;
}

int retired_keys_add(struct reapi *reapi, const struct digest *key, struct error *err) {
    if (!reapi->abilities.takes_actions)
        return -EACCES;
    int r = remote_manifest_clear(reapi, key, err);
    if (r < 0)
        return r;
    AUTO(buffer) struct buffer file = {0};
    buffer_append(&file, HEAD, HEAD_BYTES);
    buffer_append(&file, key, KEY_BYTES);
    r = read_keys(reapi, &file, err);
    if (r < 0 || file.failed)
        return r < 0 ? r : -ENOMEM;
    struct span bytes = {file.data, file.size < MAX_BYTES ? file.size : MAX_BYTES};
    struct reapi_blob blob = {blob_id_of(bytes), true, .bytes = bytes};
    r = reapi_upload(reapi, &blob, 1, err);
    if (r < 0)
        return r;
    return result_files_put(reapi, words, &(struct result_file){"retired", blob.id, bytes}, 1, err);
}

int retired_keys_get(struct reapi *reapi, struct id_map *ret, struct error *err) {
    AUTO(buffer) struct buffer keys = {0};
    int r = read_keys(reapi, &keys, err);
    for (struct cursor in = cursor_over(buffer_span(&keys)); r >= 0 && in.rest.size >= KEY_BYTES;)
        r = id_map_set(ret, cursor_fixed(&in, KEY_BYTES), 0);
    return r;
}
