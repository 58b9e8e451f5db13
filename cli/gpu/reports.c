/* kiln gpu info | stats | trace */
#include <inttypes.h>

#include "cli/client.h"
#include "cli/feedback.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "libs/gpu_client/messages.h"
#include "libs/trace_import/importer.h"

#define BYTES(count) quantity_of_bytes(count).text

static const char *output_path;

static void print_queues(const GPU(Device) *device) {
    for (size_t i = 0; i < device->n_queue_families; i++) {
        const GPU(QueueFamily) *family = device->queue_families[i];
        printf("  Family %-3zu %u %s%s%s%s%s\n", i, family->queue_count,
               family->queue_count == 1 ? "queue" : "queues",
               family->has_graphics ? ", graphics" : "", family->has_compute ? ", compute" : "",
               family->has_transfer ? ", transfer" : "",
               family->has_timestamps ? ", timestamps" : "");
    }
    for (size_t i = 0; i < device->n_lanes; i++)
        printf("  %-10s %s on queue %u of family %u\n", i ? "" : "Lanes", device->lanes[i]->name,
               device->lanes[i]->queue_index, device->lanes[i]->queue_family);
}

static void print_device(const GPU(Device) *device) {
    static const char *const sharings[] = {"?", "dma-buf", "opaque fd", "host memory"};
    printf("Device %u: %s%s\n", device->index, device->name, device->is_in_use ? " (in use)" : "");
    printf("  Kind       %s, Vulkan %s, %s\n", device->kind, device->api_version, device->driver);
    if (*device->problem) {
        printf("  Unusable   %s\n", device->problem);
        return;
    }
    printf("  UUID       %s\n", device->uuid);
    printf("  Memory     %s; a buffer has up to %s; host memory is %scoherent\n",
           BYTES(device->memory_bytes), BYTES(device->max_buffer_bytes),
           device->cache_atom_bytes ? "not " : "");
    printf("  Sharing    %s", device->n_sharing ? "" : "none");
    for (size_t i = 0; i < device->n_sharing; i++)
        printf(
            "%s%s", i ? ", " : "",
            sharings[(size_t)device->sharing[i] < ARRAY_SIZE(sharings) ? device->sharing[i] : 0]);
    putchar('\n');
    print_queues(device);
}

static int info(const struct options *options, struct error *err) {
    AUTO(rpc_client) struct rpc_client *client = NULL;
    AUTO(rpc_message) GPU(GetInfoResponse) *response = NULL;
    GPU(GetInfoRequest) request = GPU_INIT(GET_INFO_REQUEST);
    int r = services_connect_gpu(&options->services, &client, err);
    if (r < 0 || (r = kiln_gpu_v1_gpu_service_get_info(client, &request, &response, err)) < 0)
        return r;
    if (options->json)
        return print_json(&response->base);
    for (size_t i = 0; i < response->n_devices; i++) {
        print_device(response->devices[i]);
        putchar('\n');
    }
    if (*response->problem)
        puts(response->problem);
    else
        printf("Clients' shaders are %s. A local client gets %s.\n",
               response->allows_spirv ? "allowed" : "refused",
               response->shares_directly ? "a blob's own memory" : "its own copy of a blob");
    return 0;
}

static void print_stats(const GPU(GetStatsResponse) *stats) {
    if (stats->budget_bytes)
        printf("Budget     %s: %s free, %s reserved\n", BYTES(stats->budget_bytes),
               BYTES(stats->free_bytes), BYTES(stats->reserved_bytes));
    else
        puts("Budget     none, since there is no device: see `kiln gpu info`");
    printf("Buffers    %s live, %s at the peak; %" PRIu64 " allocated, %" PRIu64 " imported\n",
           BYTES(stats->live_bytes), BYTES(stats->peak_bytes), stats->allocations, stats->imports);
    printf("Blobs      %u resident (%s, %s pinned); %" PRIu64 " hits, %" PRIu64 " loaded, %" PRIu64
           " evicted\n",
           stats->blob_count, BYTES(stats->blob_bytes), BYTES(stats->pinned_bytes),
           stats->blob_hit_count, stats->blob_load_count, stats->blob_eviction_count);
    printf("Work       %" PRIu64 " submitted, %" PRIu64 " ended; %" PRIu64
           " graphs prepared, %" PRIu64 " copy streams\n",
           stats->submissions, stats->completions, stats->native_graphs_prepared,
           stats->copy_streams_created);
    printf("Copied     %s: %s up, %s down, %s on the device; %s flushed or invalidated\n",
           BYTES(stats->copied_bytes), BYTES(stats->uploaded_bytes), BYTES(stats->downloaded_bytes),
           BYTES(stats->device_copied_bytes), BYTES(stats->cache_maintenance_bytes));
    printf("Clients    %u sessions open; %" PRIu64 " jobs admitted; the device was lost %" PRIu64
           " times\n",
           stats->session_count, stats->admitted_count, stats->device_loss_count);
    for (size_t i = 0; i < stats->n_reservations; i++) {
        const GPU(Reservation) *row = stats->reservations[i];
        printf("%s%-8s %10s %10s  ", i ? "" : "\n", row->is_admitted ? "running" : "waiting",
               BYTES(row->size_bytes), quantity_of_ns(row->age_ns).text);
        print_short_name(row->label, stdout);
        putchar('\n');
    }
}

static int stats(const struct options *options, struct error *err) {
    AUTO(rpc_client) struct rpc_client *client = NULL;
    AUTO(rpc_message) GPU(GetStatsResponse) *response = NULL;
    GPU(GetStatsRequest) request = GPU_INIT(GET_STATS_REQUEST);
    int r = services_connect_gpu(&options->services, &client, err);
    if (r < 0 || (r = kiln_gpu_v1_gpu_service_get_stats(client, &request, &response, err)) < 0)
        return r;
    if (options->json)
        return print_json(&response->base);
    print_stats(response);
    return 0;
}

static int write_trace_page(void *context, const void *page, struct error *err) {
    const GPU(ExportTraceResponse) *response = page;
    return export_file_write(context, span_of_field(response->data), err);
}

static int save_trace(const struct options *options, const char *path, struct error *err) {
    AUTO(rpc_client) struct rpc_client *client = NULL;
    AUTO(export_file) struct export_file file = {path, -1};
    GPU(ExportTraceRequest) request = GPU_INIT(EXPORT_TRACE_REQUEST);
    int r = services_connect_gpu(&options->services, &client, err);
    if (r < 0)
        return r;
    return read_pages(client, kiln_gpu_v1_gpu_service_export_trace_start, &request.base,
                      write_trace_page, &file, err);
}

static int import_trace(const struct options *options, const char *directory, struct error *err) {
    char path[PATH_MAX];
    int r = path_format(path, "%s/gpu-lanes.json", directory);
    if (r < 0)
        return r;
    r = save_trace(options, path, err);
    if (r < 0)
        return r;
    AUTO(import_batch) struct import_batch batch = {0};
    if (vector_add(&batch.files, .path = path) < 0)
        return -ENOMEM;
    AUTO(rpc_message) TRACE(ImportResponse) *response = NULL;
    r = import_recordings(&(struct import_options){options->services, .feedback = &stderr_feedback},
                          &batch, &response, err);
    if (r < 0)
        return r;
    puts(response->run->id);
    return 0;
}

static int trace(const struct options *options, struct error *err) {
    int r = expect_operands(options, 0, 0, "", err);
    if (r < 0)
        return r;
    if (output_path)
        return save_trace(options, output_path, err);
    char directory[PATH_MAX];
    r = path_format(directory, "%s/kiln-gpu-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    if (r < 0)
        return error_wrap(err, r, "create %s", directory);
    if (!mkdtemp(directory))
        return error_wrap(err, negative_errno(), "create %s", directory);
    r = import_trace(options, directory, err);
    directory_remove(directory);
    return r;
}

const struct command gpu_commands[] = {
    {"gpu info", "List the Vulkan devices, their queues, and what each supports.", true,
     .run = info},
    {"gpu stats", "Show the GPU's memory, transfers, blobs and reservations.", true, .run = stats},
    {"gpu trace", "Store the lanes' latest activity as a run, and print its id.", false, trace,
     "  kiln trace top $(kiln gpu trace)\n"
     "  kiln gpu trace -o lanes.json",
     (const struct flag[]){
         {"o", FLAG_TEXT, &output_path, "FILE",
          "Write trace-event JSON here instead; - is standard output."},
         {0},
     }},
    {0},
};
