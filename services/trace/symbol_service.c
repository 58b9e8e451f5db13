#include "kiln/trace/v1/symbols.rpc.h"
#include "services/trace/queries/locations.h"
#include "services/trace/services.h"

enum {
    DATA_FIELD = 3,
    MAX_ADDRESSES = 1 << 16,
};

static struct trace_services *services_of(const struct rpc_call *call) {
    return rpc_call_context(call);
}

static int parse_digest(const char *text, struct digest *ret, struct error *err) {
    if (!text_is_hex(text, 64, 64) || !digest_from_hex(text, ret))
        return error_set(err, -EINVAL, "\"%.80s\" is no SHA-256 in lower-case hexadecimal", text);
    return 0;
}

/* Sends the response, whose `*field` is the binary. */
static int send_binary(struct rpc_call *call, struct binary *binary,
                       const ProtobufCMessage *response, TRACE(BinaryInfo) **field,
                       struct error *err) {
    const struct binary_facts *facts = &binary->index->facts;
    TRACE(BinaryInfo) info = TRACE_INIT(BINARY_INFO);
    info.id = binary->id.text;
    info.build_id = strcmp(info.id, binary->sha256.text) == 0 ? "" : info.id;
    info.sha256 = binary->sha256.text;
    /* Its index may have outlasted it, and stacks are unwound by the file itself. */
    struct digest file;
    digest_from_hex(info.sha256, &file);
    info.has_code = facts->code_file != UINT32_MAX &&
                    binaries_has_file(services_of(call)->binaries, &file, NULL) > 0;
    info.has_debug_info = facts->has_debug_info != 0;
    info.missing_file_count = facts->missing_file_count;
    info.code_bytes = facts->code_bytes;
    info.instrumented_function_count = facts->xray_function_count;
    *field = &info;
    int r = rpc_call_send_last(call, response, err);
    *field = NULL;
    return r;
}

static int get_binary(struct rpc_call *call, const TRACE(GetBinaryRequest) *request,
                      TRACE(GetBinaryResponse) *response, struct error *err) {
    AUTO(binary) struct binary binary = {0};
    return binaries_open(services_of(call)->binaries, request->id, &binary, err)
               ?: send_binary(call, &binary, &response->base, &response->binary, err);
}

static int check_file_count(size_t count, struct error *err) {
    return count > 0 && count <= MAX_FILES_OF_BINARY
               ? 0
               : error_set(err, -EINVAL, "name from 1 to %d files", MAX_FILES_OF_BINARY);
}

static int find_missing_files(struct rpc_call *call, const TRACE(FindMissingFilesRequest) *request,
                              TRACE(FindMissingFilesResponse) *response, struct error *err) {
    int r = check_file_count(request->n_sha256, err);
    if (r == 0 && !(response->sha256 = rpc_call_allocate(call, request->n_sha256, sizeof(char *))))
        r = -ENOBUFS;
    for (size_t i = 0; i < request->n_sha256 && r >= 0; i++) {
        struct digest digest;
        r = rpc_call_check(call, err) ?: parse_digest(request->sha256[i], &digest, err)
                ?: binaries_has_file(services_of(call)->binaries, &digest, err);
        if (r == 0)
            response->sha256[response->n_sha256++] = request->sha256[i];
    }
    return r < 0 ? r : 0;
}

static int upload_file(struct rpc_call *call, TRACE(UploadFileResponse) *response,
                       struct error *err) {
    const struct rpc_bulk *data = rpc_call_set_bulk(call, DATA_FIELD);
    const TRACE(UploadFileRequest) *request;
    int r = kiln_trace_v1_symbol_service_upload_file_receive(call, &request, err);
    if (r <= 0)
        return r ?: error_set(err, -EINVAL, "the stream has no request");
    if (request->size_bytes > services_of(call)->options.max_import_bytes)
        return error_set(err, -EFBIG, "the file is larger than --max-import-size");
    struct digest digest;
    AUTO(file_upload) struct file_upload upload = {0};
    r = parse_digest(request->sha256, &digest, err)
            ?: file_upload_start(services_of(call)->binaries, &digest, request->size_bytes, &upload,
                                 err);
    while (r >= 0 && (r = rpc_bulk_pour(data, file_upload_add, &upload)) == 0 &&
           (r = kiln_trace_v1_symbol_service_upload_file_receive(call, &request, err)) > 0)
        continue;
    return r ?: file_upload_commit(&upload);
}

static int add_binary(struct rpc_call *call, const TRACE(AddBinaryRequest) *request,
                      TRACE(AddBinaryResponse) *response, struct error *err) {
    if (!text_is_hex(request->build_id, *request->build_id ? 2 : 0, 2 * MAX_BUILD_ID_BYTES))
        return error_set(err, -EINVAL, "the build id is not in lower-case hexadecimal");
    struct digest *files = rpc_call_allocate(call, request->n_sha256 + 1, sizeof(*files));
    int r = files ? check_file_count(request->n_sha256, err) : -ENOBUFS;
    for (size_t i = 0; i < request->n_sha256 && r == 0; i++)
        r = parse_digest(request->sha256[i], &files[i], err);
    AUTO(binary) struct binary binary = {0};
    return r ?: binaries_add(services_of(call)->binaries, files, request->n_sha256, request->build_id, &binary, err)
                    ?: send_binary(call, &binary, &response->base, &response->binary, err);
}

static int send_table(struct rpc_call *call, const struct locations *found, struct error *err) {
    TRACE(LocationTable) table = TRACE_INIT(LOCATION_TABLE);
    table.frame_counts = found->frame_counts.items;
    table.n_frame_counts = found->frame_counts.count;
    table.frames = (uint32_t *)found->frames.items;
    table.n_frames = found->frames.count * sizeof(struct location_frame) / sizeof(uint32_t);
    table.strings = found->strings.items;
    table.n_strings = found->strings.count;
    TRACE(SymbolizeResponse) response = TRACE_INIT(SYMBOLIZE_RESPONSE);
    response.table = &table;
    return rpc_call_send_last(call, &response.base, err);
}

static int send_locations(struct rpc_call *call, const uint64_t *addresses,
                          const struct locations *found, struct error *err) {
    TRACE(SymbolizeResponse) response = TRACE_INIT(SYMBOLIZE_RESPONSE);
    size_t count = found->frame_counts.count;
    TRACE(Location) *locations = rpc_call_allocate(call, count + 1, sizeof(*locations));
    TRACE(Frame) *frames = rpc_call_allocate(call, found->frames.count + 1, sizeof(*frames));
    TRACE(Frame) **list = rpc_call_allocate(call, found->frames.count + 1, sizeof(void *));
    if (!locations || !frames || !list ||
        !(response.locations = rpc_call_allocate(call, count + 1, sizeof(void *))))
        return -ENOBUFS;
    for (size_t i = 0; i < found->frames.count; i++) {
        const struct location_frame *frame = &found->frames.items[i];
        *(list[i] = &frames[i]) = (TRACE(Frame))TRACE_INIT(FRAME);
        frames[i].function = found->strings.items[frame->function];
        frames[i].file = found->strings.items[frame->file];
        frames[i].line = frame->line;
        frames[i].column = frame->column;
    }
    for (size_t i = 0; i < count; list += locations[i++].n_frames) {
        *(response.locations[response.n_locations++] = &locations[i]) =
            (TRACE(Location))TRACE_INIT(LOCATION);
        locations[i].address = addresses[i];
        locations[i].frames = list;
        locations[i].n_frames = found->frame_counts.items[i];
    }
    return rpc_call_send_last(call, &response.base, err);
}

static int symbolize(struct rpc_call *call, const TRACE(SymbolizeRequest) *request,
                     TRACE(SymbolizeResponse) *response, struct error *err) {
    if (request->n_addresses > MAX_ADDRESSES)
        return error_set(err, -EINVAL, "a call has %d addresses at most", MAX_ADDRESSES);
    AUTO(binary) struct binary binary = {0};
    int r = binaries_open(services_of(call)->binaries, request->binary_id, &binary, err);
    AUTO(locations)
    struct locations found = {binary.index, request->keep_mangled ? NULL : binary.names,
                              .counts_repeats = !request->as_table};
    if (r < 0 || (r = locations_find(&found, request->addresses, request->n_addresses)) < 0)
        return r;
    counter_add(&services_of(call)->storage.counters.symbolized_address_count,
                found.frame_counts.count);
    return request->as_table ? send_table(call, &found, err)
                             : send_locations(call, request->addresses, &found, err);
}

struct rpc_service symbol_service_bind(struct trace_services *services) {
    static const struct kiln_trace_v1_symbol_service_handlers handlers = {
        get_binary, find_missing_files, upload_file, add_binary, symbolize,
    };
    return kiln_trace_v1_symbol_service_bind(&handlers, services);
}
