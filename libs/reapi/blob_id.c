#include "libs/reapi/blob_id.h"

#include <inttypes.h>
#include <stdio.h>

#include "libs/base/sha256.h"

struct blob_id blob_id_of(struct span bytes) {
    return (struct blob_id){sha256_of(bytes), bytes.size};
}

bool blob_id_equal(const struct blob_id *a, const struct blob_id *b) {
    return a->size == b->size && digest_equal(&a->digest, &b->digest);
}

bool blob_id_is_empty(const struct blob_id *id) {
    if (id->size > 0)
        return false;
    struct blob_id empty = blob_id_of((struct span){0});
    return blob_id_equal(id, &empty);
}

int blob_id_parse(const RE(Digest) *message, struct blob_id *ret, struct error *err) {
    if (!message)
        return error_set(err, -EINVAL, "a digest is missing");
    if (!digest_from_hex(message->hash, &ret->digest) || message->hash[2 * sizeof(ret->digest)])
        return error_set(err, -EINVAL, "the hash \"%.80s\" is not SHA-256 in lower-case hex",
                         message->hash);
    if (message->size_bytes < 0)
        return error_set(err, -EINVAL, "the size of %s is negative", message->hash);
    ret->size = (uint64_t)message->size_bytes;
    return 0;
}

struct blob_name blob_name_of(const struct blob_id *id) {
    struct blob_name name;
    snprintf(name.text, sizeof(name.text), "%s/%" PRIu64, digest_to_hex(&id->digest).text,
             id->size);
    return name;
}

RE(Digest) *wire_digest_init(struct wire_digest *wire, const struct blob_id *id) {
    *wire = (struct wire_digest){RE_INIT(Digest, DIGEST), digest_to_hex(&id->digest)};
    wire->message.hash = wire->hex.text;
    wire->message.size_bytes = (int64_t)id->size;
    return &wire->message;
}

bool compressors_have_zstd(const RE(Compressor__Value) *compressors, size_t count) {
    while (count > 0 && compressors[count - 1] != RE_ZSTD)
        count--;
    return count > 0;
}
