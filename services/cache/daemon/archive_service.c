#include "services/cache/daemon/archive_service.h"

#include "kiln/cache/v1/archive.rpc.h"
#include "services/cache/daemon/archive/export.h"
#include "services/cache/daemon/archive/import.h"
#include "services/cache/daemon/archive/records.h"

enum {
    MESSAGE_BYTES = 256 << 10,
};

/* An import decides what this user's builds produce, and an export shows their outputs. */
static int admit(struct rpc_call *call, struct archives **ret, struct error *err) {
    if (!rpc_call_is_local(call)) {
        error_set(err, -EACCES, "archives go only through the daemon's unix socket");
        return -EACCES;
    }
    struct cache_service *service = rpc_call_context(call);
    launcher_server_settle(service->launchers);
    *ret = cache_archives(service->cache);
    return 0;
}

static int check_version(uint32_t version, struct error *err) {
    if (version == ARCHIVE_VERSION)
        return 0;
    return error_set(err, -EBADFD,
                     "kiln-cache has archives of version %d, and not %u; run `kiln down`",
                     ARCHIVE_VERSION, version);
}

struct transfer {
    struct rpc_call *call;
    struct error *err;
    struct buffer unsent;
};

static void transfer_cleanup(struct transfer *transfer) {
    buffer_cleanup(&transfer->unsent);
}

static int send_unsent(struct transfer *transfer, Kiln__Cache__V1__ExportSummary *summary) {
    if (transfer->unsent.failed)
        return -ENOMEM;
    Kiln__Cache__V1__ExportResponse response = KILN__CACHE__V1__EXPORT_RESPONSE__INIT;
    response.data = field_of_span(buffer_span(&transfer->unsent));
    response.summary = summary;
    transfer->unsent.size = 0;
    return rpc_call_send(transfer->call, &response.base, transfer->err);
}

static int send_bytes(void *context, struct span bytes) {
    struct transfer *transfer = context;
    for (struct cursor in = cursor_over(bytes); !cursor_is_done(&in);) {
        size_t room = MESSAGE_BYTES - transfer->unsent.size;
        struct span part = cursor_take(&in, in.rest.size < room ? in.rest.size : room);
        buffer_append(&transfer->unsent, part.data, part.size);
        int r = part.size == room ? send_unsent(transfer, NULL) : 0;
        if (r < 0)
            return r;
    }
    return 0;
}

static int export(struct rpc_call *call, const Kiln__Cache__V1__ExportRequest *request,
                  struct error *err) {
    struct archives *archives;
    int r = admit(call, &archives, err);
    if (r < 0)
        return r;
    r = check_version(request->version, err);
    if (r < 0)
        return r;
    AUTO(transfer) struct transfer transfer = {call, .err = err};
    struct export_summary done;
    r = archive_export(archives, send_bytes, &transfer, &done, err);
    if (r < 0)
        return r;
    Kiln__Cache__V1__ExportSummary summary = KILN__CACHE__V1__EXPORT_SUMMARY__INIT;
    summary.entry_count = done.entry_count;
    summary.content_bytes = done.content_bytes;
    summary.kept_local_count = done.kept_local_count;
    summary.gone_count = done.gone_count;
    return send_unsent(&transfer, &summary);
}

static int receive_bytes(void *context, struct span *ret) {
    struct transfer *transfer = context;
    const ProtobufCMessage *message;
    int r = rpc_call_receive(transfer->call, &message, transfer->err);
    if (r <= 0)
        return r;
    const Kiln__Cache__V1__ImportRequest *request = (const void *)message;
    r = check_version(request->version, transfer->err);
    if (r < 0)
        return r;
    *ret = span_of_field(request->data);
    return 1;
}

static int import(struct rpc_call *call, Kiln__Cache__V1__ImportResponse *response,
                  struct error *err) {
    struct archives *archives;
    int r = admit(call, &archives, err);
    if (r < 0)
        return r;
    struct import_summary done;
    r = archive_import(archives, receive_bytes, &(struct transfer){call, .err = err}, &done, err);
    if (r < 0)
        return r;
    response->entry_count = done.entry_count;
    response->content_bytes = done.content_bytes;
    response->no_room_count = done.no_room_count;
    response->retired_count = done.retired_count;
    response->unreadable_count = done.unreadable_count;
    return 0;
}

struct rpc_service archive_service_bind(struct cache_service *service) {
    static const struct kiln_cache_v1_archive_service_handlers handlers = {
        .export = export,
        .import = import,
    };
    return kiln_cache_v1_archive_service_bind(&handlers, service);
}
