/* How the Remote Execution API names bytes, and short names for its generated types. */
#pragma once

#include "build/bazel/remote/execution/v2/remote_execution.rpc.h"
#include "libs/base/digest.h"

#define RE(type) Build__Bazel__Remote__Execution__V2__##type
#define RE_CONSTANT(name) BUILD__BAZEL__REMOTE__EXECUTION__V2__##name
#define RE_INIT(type, name) ((RE(type))BUILD__BAZEL__REMOTE__EXECUTION__V2__##name##__INIT)
#define RE_DESCRIPTOR(name) (&build__bazel__remote__execution__v2__##name##__descriptor)
#define RE_RPC(name) build_bazel_remote_execution_v2_##name

#define RE_SHA256 RE_CONSTANT(DIGEST_FUNCTION__VALUE__SHA256)
#define RE_ZSTD RE_CONSTANT(COMPRESSOR__VALUE__ZSTD)

/* In ByteStream's ReadResponse and WriteRequest. */
#define BYTESTREAM_DATA_FIELD 10

struct blob_id {
    struct digest digest;
    uint64_t size;
};

struct blob_id blob_id_of(struct span bytes);
bool blob_id_equal(const struct blob_id *a, const struct blob_id *b);
/* That one exists in every store. */
bool blob_id_is_empty(const struct blob_id *id);

/* `message` may be NULL, which is -EINVAL like any other fault. */
int blob_id_parse(const RE(Digest) *message, struct blob_id *ret, struct error *err);

/* HASH/SIZE */
struct blob_name {
    char text[88];
};
struct blob_name blob_name_of(const struct blob_id *id);

/* A Digest message with room for its text. */
struct wire_digest {
    RE(Digest) message;
    struct digest_hex hex;
};
RE(Digest) *wire_digest_init(struct wire_digest *wire, const struct blob_id *id);

bool compressors_have_zstd(const RE(Compressor__Value) *compressors, size_t count);
