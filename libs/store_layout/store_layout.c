#include "libs/store_layout/store_layout.h"

#include <inttypes.h>
#include <stdio.h>

#include "libs/base/sha256.h"

struct instance_suffix instance_suffix_of(struct span name) {
    struct instance_suffix suffix = {""};
    if (name.size == 0)
        return suffix;
    struct digest digest = sha256_of(name);
    snprintf(suffix.text, sizeof(suffix.text), "-%.32s", digest_to_hex(&digest).text);
    return suffix;
}

struct blob_key store_key_of(const char *area, const struct blob_id *id, const char *suffix) {
    struct blob_key key;
    struct digest_hex hex = digest_to_hex(&id->digest);
    snprintf(key.text, sizeof(key.text), "%s/%.2s/%s-%" PRIu64 "%s", area, hex.text, hex.text,
             id->size, suffix);
    return key;
}
