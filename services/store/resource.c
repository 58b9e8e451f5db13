#include "services/store/resource.h"

#include "libs/base/text.h"

enum {
    MAX_NAME_BYTES = 4096,
    MAX_SIZE_DIGITS = 18,
};

static const char *after_segment(const char *at) {
    const char *slash = strchr(at, '/');
    return slash && slash > at ? slash + 1 : NULL;
}

/* No segment of an instance's name is one of these. */
static bool is_at_keyword(const char *at) {
    return text_after(at, "blobs/") || text_after(at, "uploads/") ||
           text_after(at, "compressed-blobs/");
}

static bool parse_blob(const char *at, bool may_go_on, struct blob_id *ret) {
    if (!digest_from_hex(at, &ret->digest) || !(at = text_after(at + 2 * sizeof(ret->digest), "/")))
        return false;
    size_t length = strspn(at, "0123456789");
    ret->size = strtoull(at, NULL, 10);
    return length > 0 && length <= MAX_SIZE_DIGITS &&
           (!at[length] || (may_go_on && at[length] == '/'));
}

int resource_parse(const char *name, bool is_upload, struct resource *ret, struct error *err) {
    const char *at = strlen(name) <= MAX_NAME_BYTES ? name : NULL;
    while (at && !is_at_keyword(at))
        at = after_segment(at);
    *ret = (struct resource){.instance = {name, at && at > name ? (size_t)(at - name) - 1 : 0}};
    if (at && is_upload && (at = text_after(at, "uploads/")))
        at = after_segment(at);
    const char *blob = at ? text_after(at, "blobs/") : NULL;
    if (at && !blob && (at = text_after(at, "compressed-blobs/"))) {
        ret->is_compressed = true;
        if (!(blob = text_after(at, "zstd/")))
            return error_set(err, -EINVAL, "the only compressor here is zstd");
    }
    if (blob && parse_blob(blob, is_upload, &ret->id))
        return 0;
    return error_set(err, -EINVAL, "\"%.200s\" is not [INSTANCE/]%sblobs/SHA256/SIZE", name,
                     is_upload ? "uploads/UUID/" : "");
}
