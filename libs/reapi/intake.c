#include "libs/reapi/intake.h"

static int add_plain(void *context, struct span bytes) {
    struct intake *intake = context;
    if (bytes.size > intake->id.size - intake->size)
        return -EOVERFLOW;
    sha256_add(&intake->hash, bytes);
    intake->size += bytes.size;
    return intake->sink(intake->context, bytes);
}

void intake_start(struct intake *intake, const struct blob_id *id, span_sink *sink, void *context) {
    *intake = (struct intake){*id, sink, context, .decompressor = {add_plain, .context = intake}};
    sha256_start(&intake->hash);
}

int intake_add(struct intake *intake, struct span bytes, bool is_compressed, struct error *err) {
    int r = bytes.size == 0 ? 0
            : is_compressed ? decompressor_add(&intake->decompressor, bytes)
                            : add_plain(intake, bytes);
    if (r == -EOVERFLOW)
        return error_set(err, -EINVAL, "the data is longer than %s",
                         blob_name_of(&intake->id).text);
    if (r == -EILSEQ)
        return error_set(err, -EINVAL, "the data is not zstd with a window of 8 MiB at most");
    return r;
}

int intake_finish(struct intake *intake, struct error *err) {
    struct blob_id found = {sha256_finish(&intake->hash), intake->size};
    if (intake->decompressor.is_in_frame)
        return error_set(err, -EINVAL, "the data ends in the middle of a zstd frame");
    if (!blob_id_equal(&found, &intake->id))
        return error_set(err, -EINVAL, "the data is %s, not %s", blob_name_of(&found).text,
                         blob_name_of(&intake->id).text);
    return 0;
}

void intake_cleanup(struct intake *intake) {
    decompressor_cleanup(&intake->decompressor);
    intake->decompressor.is_in_frame = false;
}
