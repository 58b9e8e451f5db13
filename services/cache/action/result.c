#include "services/cache/action/result.h"

#include <errno.h>

#include "libs/base/file.h"
#include "services/cache/action/input_set.h"

bool artifact_is_in(const struct artifact *artifact, int fd) {
    struct checksum checksum;
    return checksum_of_file(fd, &checksum) == (int64_t)artifact->size &&
           checksum_equal(checksum, artifact->checksum);
}

struct checked_copy {
    struct checksum_stream checksum;
    struct fd_writer writer;
};

static void copy_piece(void *context, struct span piece) {
    struct checked_copy *copy = context;
    checksum_stream_add(&copy->checksum, piece);
    fd_writer_add(&copy->writer, piece);
}

int artifact_copy(const struct artifact *artifact, int from, int to) {
    struct checked_copy copy;
    copy.writer = (struct fd_writer){.fd = to};
    checksum_stream_start(&copy.checksum);
    int64_t size = fd_scan(from, copy_piece, &copy);
    if (size != (int64_t)artifact->size ||
        !checksum_equal(checksum_stream_finish(&copy.checksum), artifact->checksum))
        return -EBADMSG;
    return copy.writer.result;
}

size_t result_list_artifacts(const struct result *result, struct artifact *ret) {
    size_t count = 0;
    for (size_t i = 0; i < result->output_count; i++)
        if (output_has_artifact(&result->outputs[i]))
            ret[count++] = result->outputs[i].artifact;
    for (int i = 0; i < STREAM_COUNT; i++)
        if (result->streams[i].size > 0)
            ret[count++] = result->streams[i];
    return count;
}

static void artifact_encode(const struct artifact *artifact, struct buffer *out) {
    buffer_put_number(out, artifact->size);
    buffer_append(out, &artifact->digest, sizeof(artifact->digest));
    buffer_append(out, &artifact->checksum, sizeof(artifact->checksum));
}

static void artifact_decode(struct cursor *in, struct artifact *ret) {
    ret->size = cursor_number(in);
    cursor_copy(in, &ret->digest, sizeof(ret->digest));
    cursor_copy(in, &ret->checksum, sizeof(ret->checksum));
}

void result_encode(const struct result *result, struct buffer *out) {
    buffer_put_number(out, result->compile_ns);
    buffer_put_number(out, result->inner_rules);
    buffer_put_number(out, result->exit_status);
    buffer_put_number(out, result->reads_input);
    for (int i = 0; i < STREAM_COUNT; i++)
        artifact_encode(&result->streams[i], out);
    buffer_put_number(out, result->output_count);
    for (size_t i = 0; i < result->output_count; i++) {
        const struct output *output = &result->outputs[i];
        buffer_put_string(out, output->path);
        buffer_put_number(out, output->mode);
        buffer_put_number(out, output->flags);
        stamp_encode(&output->stamp, out);
        artifact_encode(&output->artifact, out);
    }
}

void result_decode(struct cursor *in, struct output *outputs, struct result *ret) {
    struct result result = {.outputs = outputs, .compile_ns = cursor_number(in)};
    result.inner_rules = cursor_number(in);
    result.exit_status = (uint8_t)cursor_number_below(in, UINT8_MAX + 1);
    result.reads_input = cursor_number(in);
    for (int i = 0; i < STREAM_COUNT; i++)
        artifact_decode(in, &result.streams[i]);
    result.output_count = cursor_number_below(in, MAX_OUTPUTS + 1);
    for (size_t i = 0; i < result.output_count && !in->failed; i++) {
        struct output *output = &result.outputs[i];
        output->path = cursor_string(in);
        output->mode = (uint32_t)cursor_number_below(in, 010000);
        output->flags = (uint32_t)cursor_number(in);
        output->stamp = stamp_decode(in);
        artifact_decode(in, &output->artifact);
        in->failed |= output->path[0] != '/';
    }
    if (!in->failed)
        *ret = result;
}
