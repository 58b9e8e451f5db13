#include "services/cache/daemon/remote/result_files.h"

#include "libs/base/arena.h"
#include "services/cache/daemon/remote/packed_bytes.h"

#define COPIES_TYPE "kiln/kiln.cache.v1.Copies"
#define COPIES_HEAD "KILNCOPY\1"

enum {
    /* With the rest, that stays below the 4 MiB that gRPC servers take by default. */
    MAX_COPY_BYTES = 3 << 20,
};

void result_files_cleanup(struct result_files *files) {
    vector_cleanup(&files->list);
    rpc_message_cleanup(&files->message);
    buffer_cleanup(&files->copies);
}

static void take_copies(struct result_files *files, struct span value) {
    struct cursor in = cursor_over(value);
    struct span head = cursor_take(&in, strlen(COPIES_HEAD));
    if (in.failed || memcmp(head.data, COPIES_HEAD, head.size) != 0 ||
        !bytes_unpack(in.rest, MAX_COPY_BYTES, &files->copies))
        return;
    in = cursor_over(buffer_span(&files->copies));
    for (size_t i = 0; i < files->list.count && !cursor_is_done(&in) && !in.failed; i++) {
        struct span copy = cursor_sized(&in);
        struct blob_id id = blob_id_of(copy);
        VECTOR_EACH (file, &files->list) {
            if (blob_id_equal(&file->id, &id))
                file->copy = copy;
        }
    }
}

int result_files_get(struct reapi *reapi, const char *const *words, size_t max_count,
                     struct result_files *ret, struct error *err) {
    int r = reapi_get_result(reapi, words, &ret->message, err);
    if (r < 0)
        return r;
    const RE(ActionResult) *message = ret->message;
    for (size_t i = 0; i < message->n_output_files && i < max_count; i++) {
        struct result_file file = {.name = message->output_files[i]->path};
        if (blob_id_parse(message->output_files[i]->digest, &file.id, NULL) == 0 &&
            vector_push(&ret->list, file) < 0)
            return -ENOMEM;
    }
    const RE(ExecutedActionMetadata) *metadata = message->execution_metadata;
    for (size_t i = 0; metadata && i < metadata->n_auxiliary_metadata && !ret->copies.size; i++)
        if (strcmp(metadata->auxiliary_metadata[i]->type_url, COPIES_TYPE) == 0)
            take_copies(ret, span_of_field(metadata->auxiliary_metadata[i]->value));
    return 0;
}

static void encode_copies(const struct result_file *files, size_t count, struct buffer *out) {
    AUTO(buffer) struct buffer copies = {0};
    for (const struct result_file *file = files; file < files + count; file++)
        if (file->copy.size > 0 && copies.size + file->copy.size + 10 <= MAX_COPY_BYTES)
            buffer_put_sized(&copies, file->copy);
    buffer_append(out, COPIES_HEAD, strlen(COPIES_HEAD));
    out->failed |= copies.failed;
    bytes_pack(buffer_span(&copies), out);
}

int result_files_put(struct reapi *reapi, const char *const *words, const struct result_file *files,
                     size_t count, struct error *err) {
    AUTO(arena) struct arena arena = {0};
    AUTO(buffer) struct buffer copies = {0};
    encode_copies(files, count, &copies);
    RE(ActionResult) result = RE_INIT(ActionResult, ACTION_RESULT);
    result.output_files = arena_new_array(&arena, count + 1, sizeof(void *));
    RE(OutputFile) *outputs = arena_new_array(&arena, count + 1, sizeof(*outputs));
    struct wire_digest *digests = arena_new_array(&arena, count + 1, sizeof(*digests));
    if (!result.output_files || !outputs || !digests || copies.failed)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++) {
        outputs[i] = RE_INIT(OutputFile, OUTPUT_FILE);
        outputs[i].path = (char *)files[i].name;
        outputs[i].digest = wire_digest_init(&digests[i], &files[i].id);
        result.output_files[result.n_output_files++] = &outputs[i];
    }
    RE(AuxiliaryMetadata) item = RE_INIT(AuxiliaryMetadata, AUXILIARY_METADATA);
    item.type_url = (char *)COPIES_TYPE;
    item.value = (ProtobufCBinaryData){copies.size, copies.data};
    RE(ExecutedActionMetadata) metadata = RE_INIT(ExecutedActionMetadata, EXECUTED_ACTION_METADATA);
    metadata.auxiliary_metadata = (RE(AuxiliaryMetadata) *[]){&item};
    metadata.n_auxiliary_metadata = 1;
    result.execution_metadata = &metadata;
    return reapi_put_result(reapi, words, &result, err);
}
