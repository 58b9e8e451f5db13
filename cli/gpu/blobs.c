/* kiln gpu put | get | list | unpin | rm */
#include <inttypes.h>

#include "cli/client.h"
#include "cli/feedback.h"
#include "libs/base/digest_name.h"
#include "libs/base/text.h"
#include "libs/gpu_client/blobs.h"

static bool pins;
static const char *output_path;

static int load(struct rpc_client *client, char *digest, bool pin, GPU(LoadBlobResponse) **ret,
                struct error *err) {
    GPU(LoadBlobRequest) request = GPU_INIT(LOAD_BLOB_REQUEST);
    request.digest = digest;
    request.pins = pin;
    return kiln_gpu_v1_gpu_service_load_blob(client, &request, ret, err);
}

static int show(const struct options *options, const ProtobufCMessage *response,
                const GPU(Blob) *blob) {
    if (options->json)
        return print_json(response);
    puts(blob ? blob->digest : "");
    return 0;
}

static int put_file(const struct options *options, struct rpc_client *client, const char *path,
                    struct error *err) {
    AUTO(rpc_message) GPU(PutBlobResponse) *response = NULL;
    int r =
        gpu_upload_blob(client, &(struct gpu_upload){path, pins, &stderr_feedback}, &response, err);
    if (r < 0)
        return r;
    return show(options, &response->base, response->blob);
}

static int put(const struct options *options, struct error *err) {
    AUTO(rpc_client) struct rpc_client *client = NULL;
    int r = expect_operands(options, 1, 1, "a file or a digest", err);
    if (r < 0)
        return r;
    r = services_connect_gpu(&options->services, &client, err);
    if (r < 0)
        return r;
    char *operand = options->operands[0];
    if (digest_name_parse(operand, &(struct digest_name){0}, NULL) < 0 ||
        access(operand, F_OK) == 0)
        return put_file(options, client, operand, err);
    AUTO(rpc_message) GPU(LoadBlobResponse) *response = NULL;
    r = load(client, operand, pins, &response, err);
    return r < 0 ? r : show(options, &response->base, response->blob);
}

static int get(const struct options *options, struct error *err) {
    int r = expect_operands(options, 1, 1, "a digest", err);
    if (r == 0 && !output_path && isatty(STDOUT_FILENO))
        return error_set(err, -EINVAL, "name a file with -o, or redirect the output");
    AUTO(rpc_client) struct rpc_client *client = NULL;
    if (r < 0 || (r = services_connect_gpu(&options->services, &client, err)) < 0)
        return r;
    char *digest = options->operands[0];
    AUTO(rpc_message) GPU(LoadBlobResponse) *loaded = NULL;
    if (strchr(digest, '/') && (r = load(client, digest, false, &loaded, err)) < 0)
        return r;
    return gpu_download_blob(client, digest, output_path, err);
}

static int list(const struct options *options, struct error *err) {
    AUTO(rpc_client) struct rpc_client *client = NULL;
    AUTO(rpc_message) GPU(ListBlobsResponse) *response = NULL;
    GPU(ListBlobsRequest) request = GPU_INIT(LIST_BLOBS_REQUEST);
    int r = services_connect_gpu(&options->services, &client, err);
    if (r < 0 || (r = kiln_gpu_v1_gpu_service_list_blobs(client, &request, &response, err)) < 0)
        return r;
    if (options->json)
        return print_json(&response->base);
    if (response->n_blobs == 0)
        puts("No blob is resident. `kiln gpu put FILE` uploads one.");
    else
        printf("%-64s %10s %6s %10s\n", "Digest", "Size", "Hits", "Idle");
    for (size_t i = 0; i < response->n_blobs; i++) {
        const GPU(Blob) *blob = response->blobs[i];
        printf("%s %10s %6" PRIu64 " %10s%s%s\n", blob->digest,
               quantity_of_bytes(blob->size_bytes).text, blob->hit_count,
               quantity_of_ns(blob->idle_ns).text, blob->is_pinned ? "  pinned" : "",
               blob->is_in_use ? "  in use" : "");
    }
    return 0;
}

static int unpin(const struct options *options, struct error *err) {
    AUTO(rpc_client) struct rpc_client *client = NULL;
    int r = expect_operands(options, 1, SIZE_MAX, "a digest", err);
    if (r < 0)
        return r;
    r = services_connect_gpu(&options->services, &client, err);
    if (r < 0)
        return r;
    for (char *const *digest = options->operands; r == 0 && *digest; digest++) {
        AUTO(rpc_message) GPU(UnpinBlobResponse) *response = NULL;
        GPU(UnpinBlobRequest) request = GPU_INIT(UNPIN_BLOB_REQUEST);
        request.digest = *digest;
        r = kiln_gpu_v1_gpu_service_unpin_blob(client, &request, &response, err);
    }
    return r;
}

static int delete (const struct options *options, struct error *err) {
    AUTO(rpc_client) struct rpc_client *client = NULL;
    int r = expect_operands(options, 1, SIZE_MAX, "a digest", err);
    if (r < 0)
        return r;
    r = services_connect_gpu(&options->services, &client, err);
    if (r < 0)
        return r;
    for (char *const *digest = options->operands; r == 0 && *digest; digest++) {
        AUTO(rpc_message) GPU(DeleteBlobResponse) *response = NULL;
        GPU(DeleteBlobRequest) request = GPU_INIT(DELETE_BLOB_REQUEST);
        request.digest = *digest;
        r = kiln_gpu_v1_gpu_service_delete_blob(client, &request, &response, err);
    }
    return r;
}

const struct command gpu_blob_commands[] = {
    {"gpu put", "Make a file, or a blob of the shared store, resident. Prints its digest.", true,
     put,
     "kiln gpu put FILE | HASH | HASH/SIZE\n\n"
     "A blob is uploaded once, and stays until its memory is needed. - is standard input.\n\n"
     "  kiln gpu put weights.bin --pin\n"
     "  KILN_REMOTE=grpc://store:8980 kiln gpu put 9f86d081...0a08/1048576",
     (const struct flag[]){
         {"pin", FLAG_SWITCH, &pins, NULL, "Never evict it, until `kiln gpu unpin`."},
         {0},
     }},
    {"gpu get", "Read a resident blob back, and check it against its digest.", false, get,
     "kiln gpu get DIGEST [-o FILE]\n\n  kiln gpu get $(kiln gpu put weights.bin) -o copy.bin",
     (const struct flag[]){
         {"o", FLAG_TEXT, &output_path, "FILE", "Default: standard output."},
         {0},
     }},
    {"gpu list", "List the resident blobs, the next to be evicted first.", true, .run = list},
    {"gpu unpin", "Let blobs be evicted again.", false, unpin, .usage = "kiln gpu unpin DIGEST..."},
    {"gpu rm", "Take blobs off the device, pinned or not.", false, delete,
     .usage = "kiln gpu rm DIGEST..."},
    {0},
};
