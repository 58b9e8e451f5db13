/* What the service tells of itself. */
#include "libs/base/clock.h"
#include "libs/base/counter.h"
#include "libs/base/utf8.h"
#include "services/gpu/service.h"

enum {
    MAX_DEVICES = 64,
};

/* A Device, with room for all that it points to. */
struct device_message {
    GPU(Device) message;
    GPU(Sharing) sharing[KILN_GPU_SHARING_COUNT];
    GPU(QueueFamily) families[KILN_GPU_MAX_QUEUE_FAMILIES];
    GPU(QueueFamily) *family_list[KILN_GPU_MAX_QUEUE_FAMILIES];
    GPU(Lane) lanes[KILN_GPU_LANE_COUNT];
    GPU(Lane) *lane_list[KILN_GPU_LANE_COUNT];
};

static void describe_queues(const struct kiln_gpu_device *device, struct device_message *out) {
    out->message.queue_families = out->family_list;
    out->message.n_queue_families = device->queue_family_count;
    for (uint32_t i = 0; i < device->queue_family_count; i++) {
        const struct kiln_gpu_queue_family *family = &device->queue_families[i];
        GPU(QueueFamily) *message = out->family_list[i] = &out->families[i];
        *message = (GPU(QueueFamily))GPU_INIT(QUEUE_FAMILY);
        message->queue_count = family->queue_count;
        message->has_graphics = family->has_graphics;
        message->has_compute = family->has_compute;
        message->has_transfer = family->has_transfer;
        message->has_timestamps = family->has_timestamps;
    }
    out->message.lanes = out->lane_list;
    out->message.n_lanes = *device->problem ? 0 : KILN_GPU_LANE_COUNT;
    for (int lane = 0; lane < KILN_GPU_LANE_COUNT; lane++) {
        GPU(Lane) *message = out->lane_list[lane] = &out->lanes[lane];
        *message = (GPU(Lane))GPU_INIT(LANE);
        message->name = (char *)gpu_lane_name(lane);
        message->queue_family = device->lanes[lane].family;
        message->queue_index = device->lanes[lane].index;
    }
}

static GPU(Device) *describe_device(struct kiln_gpu_device *device, struct device_message *out) {
    GPU(Device) *message = &out->message;
    *message = (GPU(Device))GPU_INIT(DEVICE);
    utf8_repair(device->name);
    utf8_repair(device->driver);
    message->index = device->index;
    message->name = device->name;
    message->kind = device->kind;
    message->driver = device->driver;
    message->api_version = device->api_version;
    message->uuid = device->uuid;
    message->problem = device->problem;
    message->memory_bytes = device->memory_bytes;
    message->max_buffer_bytes = device->max_buffer_bytes;
    message->max_binding_bytes = device->max_binding_bytes;
    message->binding_alignment_bytes = device->binding_alignment_bytes;
    message->cache_atom_bytes = device->cache_atom_bytes;
    message->sharing = out->sharing;
    for (int sharing = KILN_GPU_SHARING_BEST + 1; sharing < KILN_GPU_SHARING_COUNT; sharing++)
        if (device->supports_sharing[sharing])
            out->sharing[message->n_sharing++] = (GPU(Sharing))sharing;
    describe_queues(device, out);
    return message;
}

UNARY(handle_get_info, GetInfo) {
    const struct gpu_service *service = rpc_call_context(call);
    response->allows_spirv = service->allows_spirv;
    response->shares_directly = service->arbiter.options.shares_directly;
    struct error *problem = rpc_call_allocate(call, 1, sizeof(*problem));
    struct kiln_gpu_device *devices = rpc_call_allocate(call, MAX_DEVICES, sizeof(*devices));
    struct device_message *messages = rpc_call_allocate(call, MAX_DEVICES, sizeof(*messages));
    response->devices = rpc_call_allocate(call, MAX_DEVICES, sizeof(void *));
    if (!problem || !devices || !messages || !response->devices)
        return -ENOMEM;
    AUTO(kiln_gpu) struct kiln_gpu *gpu = NULL;
    arbiter_gpu(arbiter_of(call), &gpu, problem);
    utf8_repair(response->problem = problem->message);
    int count = kiln_gpu_list_devices(devices, MAX_DEVICES);
    for (int i = 0; i < count; i++) {
        bool is_in_use = gpu && strcmp(kiln_gpu_device_of(gpu)->uuid, devices[i].uuid) == 0;
        if (is_in_use)
            devices[i] = *kiln_gpu_device_of(gpu);
        GPU(Device) *message = describe_device(&devices[i], &messages[i]);
        message->is_in_use = is_in_use;
        response->devices[response->n_devices++] = message;
    }
    return 0;
}

static void add_counters(struct kiln_gpu *gpu, GPU(GetStatsResponse) *response) {
    struct kiln_gpu_stats stats;
    kiln_gpu_read_stats(gpu, &stats);
    response->native_graphs_prepared = stats.native_graphs_prepared;
    response->copy_streams_created = stats.copy_streams_created;
    response->allocations = stats.allocations;
    response->imports = stats.imports;
    response->submissions = stats.submissions;
    response->completions = stats.completions;
    response->copied_bytes = stats.copied_bytes;
    response->uploaded_bytes = stats.uploaded_bytes;
    response->downloaded_bytes = stats.downloaded_bytes;
    response->device_copied_bytes = stats.device_copied_bytes;
    response->cache_maintenance_bytes = stats.cache_maintenance_bytes;
    response->live_bytes = stats.live_bytes;
    response->peak_bytes = stats.peak_bytes;
    struct kiln_gpu_usage usage = kiln_gpu_quota_usage(gpu, NULL);
    response->budget_bytes = usage.max_bytes;
    response->free_bytes = usage.max_bytes - usage.used_bytes;
}

static int add_reservations(struct rpc_call *call, GPU(GetStatsResponse) *response) {
    AUTO(vector) ticket_list tickets = {0};
    int r = admission_list(&arbiter_of(call)->admission, &tickets, &response->admitted_count);
    struct row {
        GPU(Reservation) message;
        struct ticket_info info;
    } *rows = rpc_call_allocate(call, tickets.count + 1, sizeof(*rows));
    response->reservations = rpc_call_allocate(call, tickets.count + 1, sizeof(void *));
    if (r < 0 || !rows || !response->reservations)
        return -ENOMEM;
    VECTOR_EACH (ticket, &tickets) {
        struct row *row = &rows[response->n_reservations];
        *row = (struct row){GPU_INIT(RESERVATION), *ticket};
        row->message.label = row->info.label;
        row->message.size_bytes = ticket->bytes;
        row->message.is_admitted = ticket->is_admitted;
        row->message.age_ns = (uint64_t)(clock_monotonic_ns() - ticket->since_ns);
        response->reservations[response->n_reservations++] = &row->message;
        response->reserved_bytes += ticket->is_admitted ? ticket->bytes : 0;
    }
    return 0;
}

UNARY(handle_get_stats, GetStats) {
    struct arbiter *arbiter = arbiter_of(call);
    response->session_count = sessions_count(&arbiter->sessions);
    response->device_loss_count = counter_read(&arbiter->loss_count);
    struct blob_totals blobs = blobs_totals(&arbiter->blobs);
    response->blob_hit_count = blobs.hit_count;
    response->blob_load_count = blobs.load_count;
    response->blob_eviction_count = blobs.eviction_count;
    response->blob_bytes = blobs.bytes;
    response->pinned_bytes = blobs.pinned_bytes;
    response->blob_count = blobs.count;
    int r = add_reservations(call, response);
    AUTO(kiln_gpu) struct kiln_gpu *gpu = arbiter_peek(arbiter);
    if (gpu)
        add_counters(gpu, response);
    return r;
}

static int send_trace(void *context, const void *data, size_t size) {
    const struct outlet *outlet = context;
    GPU(ExportTraceResponse) response = GPU_INIT(EXPORT_TRACE_RESPONSE);
    response.data = field_of_span((struct span){data, size});
    return kiln_gpu_v1_gpu_service_export_trace_send(outlet->call, &response, outlet->err);
}

SENDING(handle_export_trace, ExportTrace) {
    AUTO(kiln_gpu) struct kiln_gpu *gpu = arbiter_peek(arbiter_of(call));
    int r = gpu ? 0 : arbiter_gpu(arbiter_of(call), &gpu, err);
    return r ?: kiln_gpu_export_trace(gpu, send_trace, &(struct outlet){call, err});
}
