/* The overview in Prometheus's text format: each number of each instance, named for its field. */
#include <gnutls/x509.h>
#include <inttypes.h>

#include "libs/base/text.h"
#include "services/gateway/farm/figures.h"
#include "services/gateway/http/site.h"

struct page {
    struct buffer out;
    const GATEWAY(Overview) * overview;
};

static void print_label(struct buffer *out, const char *before, const char *value) {
    buffer_printf(out, "%s=\"", before);
    for (const char *c = value; *c; c++)
        buffer_printf(out, *c == '\n' ? "\\n" : *c == '"' || *c == '\\' ? "\\%c" : "%c", *c);
    buffer_printf(out, "\"");
}

/* Up to the last label, with the brace still open. */
static void begin_sample(struct buffer *out, const char *name, const GATEWAY(Instance) * instance) {
    buffer_printf(out, "%s", name);
    print_label(out, "{service", instance->service);
    print_label(out, ",replica", instance->address);
}

static void print_head(struct buffer *out, const char *name, const char *type, const char *help) {
    buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void print_seconds(struct buffer *out, uint64_t ns) {
    buffer_printf(out, "%" PRIu64 ".%09" PRIu64 "\n", ns / 1000000000, ns % 1000000000);
}

/* hit_count is hits_total, object_count is objects, and time_saved_ns is time_saved_seconds_total.
 */
static void name_metric(const char *group, const ProtobufCFieldDescriptor *field, char ret[128]) {
    const char *name = field->name;
    bool is_count = text_ends_with(name, "_count"), is_time = text_ends_with(name, "_ns");
    int length = (int)((is_count || is_time ? strrchr(name, '_') : strchr(name, '\0')) - name);
    const char *plural = text_ends_with(name, "ed_count") ? ""
                         : text_ends_with(name, "s_count") || text_ends_with(name, "x_count") ||
                                 text_ends_with(name, "sh_count")
                             ? "es"
                         : text_ends_with(name, "y_count") ? "ies"
                                                           : "s";
    snprintf(ret, 128, "kiln_%s_%.*s%s%s", group, length - (is_count && *plural == 'i'), name,
             is_count  ? plural
             : is_time ? "_seconds"
                       : "",
             figure_kind_of(field) == FIGURE_COUNTER ? "_total" : "");
}

typedef const ProtobufCMessage *message_finder(GATEWAY(Instance) * instance, enum service service);

static const ProtobufCMessage *find_stats(GATEWAY(Instance) * instance, enum service service) {
    return instance->stats ? *stats_slot(instance->stats, service) : NULL;
}

static const ProtobufCMessage *find_phases(GATEWAY(Instance) * instance, enum service service) {
    return find_stats(instance, SERVICE_CACHE) ? (void *)instance->stats->cache->phase_profile
                                               : NULL;
}

static const ProtobufCMessage *find_server(GATEWAY(Instance) * instance, enum service service) {
    return (const ProtobufCMessage *)instance->server;
}

static void print_field(struct page *page, const char *group, message_finder *find,
                        enum service service, const ProtobufCMessageDescriptor *type,
                        const ProtobufCFieldDescriptor *field) {
    char name[128], help[160];
    name_metric(group, field, name);
    snprintf(help, sizeof(help), "The field %s of %s.", field->name, type->name);
    bool has_head = false;
    for (size_t i = 0; i < page->overview->n_instances; i++) {
        const ProtobufCMessage *message = find(page->overview->instances[i], service);
        uint64_t value;
        if (!message || !figure_read(message, field, &value) || strcmp(field->name, "pid") == 0)
            continue;
        if (!MOVE_LEAVING(has_head, true))
            print_head(&page->out, name,
                       figure_kind_of(field) == FIGURE_COUNTER ? "counter" : "gauge", help);
        begin_sample(&page->out, name, page->overview->instances[i]);
        buffer_printf(&page->out, "} ");
        if (text_ends_with(field->name, "_ns"))
            print_seconds(&page->out, value);
        else
            buffer_printf(&page->out, "%" PRIu64 "\n", value);
    }
}

static void print_fields(struct page *page, const char *group, message_finder *find,
                         enum service service, const ProtobufCMessageDescriptor *type) {
    for (unsigned i = 0; i < type->n_fields; i++)
        print_field(page, group, find, service, type, &type->fields[i]);
}

static void begin_method(struct buffer *out, const char *name, const GATEWAY(Instance) * instance,
                         const Kiln__Service__V1__MethodStats *method) {
    begin_sample(out, name, instance);
    print_label(out, ",method", method->path);
}

static void print_histogram(struct buffer *out, const GATEWAY(Instance) * instance,
                            const Kiln__Service__V1__MethodStats *method) {
    uint64_t count = 0;
    for (size_t i = 0; i < method->n_latency; i++) {
        const Kiln__Service__V1__LatencyBucket *bucket = method->latency[i];
        begin_method(out, "kiln_call_duration_seconds_bucket", instance, method);
        if (bucket->max_ns)
            buffer_printf(out, ",le=\"%.9g\"} ", (double)bucket->max_ns / 1e9);
        else
            buffer_printf(out, ",le=\"+Inf\"} ");
        buffer_printf(out, "%" PRIu64 "\n", count += bucket->count);
    }
    begin_method(out, "kiln_call_duration_seconds_count", instance, method);
    buffer_printf(out, "} %" PRIu64 "\n", count);
    begin_method(out, "kiln_call_duration_seconds_sum", instance, method);
    buffer_printf(out, "} ");
    print_seconds(out, method->total_ns);
}

static void print_errors(struct buffer *out, const GATEWAY(Instance) * instance,
                         const Kiln__Service__V1__MethodStats *method) {
    begin_method(out, "kiln_call_errors_total", instance, method);
    buffer_printf(out, "} %" PRIu64 "\n", method->error_count);
}

static void print_methods(struct page *page, __typeof__(print_errors) *print) {
    for (size_t i = 0; i < page->overview->n_instances; i++) {
        const GATEWAY(Instance) *instance = page->overview->instances[i];
        for (size_t j = 0; instance->server && j < instance->server->n_methods; j++)
            print(&page->out, instance, instance->server->methods[j]);
    }
}

static void print_instances(struct page *page) {
    print_head(&page->out, "kiln_up", "gauge", "Whether the instance answered by the deadline.");
    for (size_t i = 0; i < page->overview->n_instances; i++) {
        begin_sample(&page->out, "kiln_up", page->overview->instances[i]);
        buffer_printf(&page->out, "} %d\n", page->overview->instances[i]->health == HEALTH(UP));
    }
    print_head(&page->out, "kiln_info", "gauge", "The instance's version and machine.");
    for (size_t i = 0; i < page->overview->n_instances; i++) {
        const GATEWAY(Instance) *instance = page->overview->instances[i];
        if (!instance->server)
            continue;
        begin_sample(&page->out, "kiln_info", instance);
        print_label(&page->out, ",version", instance->server->version);
        print_label(&page->out, ",host", instance->server->host);
        buffer_printf(&page->out, "} 1\n");
    }
}

static void print_visitors(struct page *page) {
    const GATEWAY(Visitors) *visitors = page->overview->visitors;
    const struct {
        const char *name;
        double value;
    } rows[] = {
        {"kiln_visitor_builds", (double)visitors->build_count},
        {"kiln_visitor_hits", (double)visitors->phase_profile->hit_count},
        {"kiln_visitor_misses", (double)visitors->phase_profile->miss_count},
        {"kiln_visitor_uncached", (double)visitors->uncached_count},
        {"kiln_visitor_time_saved_seconds", (double)visitors->time_saved_ns / 1e9},
        {"kiln_visitor_partial", visitors->is_partial},
    };
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
        print_head(&page->out, rows[i].name, "gauge",
                   "Of the last 24 hours, from machines whose cache is not watched.");
        buffer_printf(&page->out, "%s %.17g\n", rows[i].name, rows[i].value);
    }
}

static void print_expiry(struct buffer *out, struct MHD_Connection *connection) {
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION);
    const gnutls_datum_t *ours =
        info && info->tls_session ? gnutls_certificate_get_ours(info->tls_session) : NULL;
    gnutls_x509_crt_t certificate;
    if (!ours || gnutls_x509_crt_init(&certificate) < 0)
        return;
    if (gnutls_x509_crt_import(certificate, ours, GNUTLS_X509_FMT_DER) == 0) {
        print_head(out, "kiln_certificate_expiry_seconds", "gauge",
                   "The gateway's, as a Unix time.");
        buffer_printf(out, "kiln_certificate_expiry_seconds %lld\n",
                      (long long)gnutls_x509_crt_get_expiration_time(certificate));
    }
    gnutls_x509_crt_deinit(certificate);
}

enum MHD_Result serve_metrics(struct exchange *exchange) {
    AUTO(overview) struct overview *overview = NULL;
    int r = overviews_get(exchange->site->overviews, 0, &overview);
    if (r < 0)
        return reply_error(exchange, r);
    struct page page = {.overview = overview_message(overview)};
    print_instances(&page);
    print_visitors(&page);
    print_expiry(&page.out, exchange->connection);
    for (enum service service = 0; service < SERVICE_COUNT; service++)
        print_fields(&page, service_name(service), find_stats, service,
                     kiln__gateway__v1__stats__descriptor.fields[service].descriptor);
    print_fields(&page, "cache", find_phases, 0, &kiln__cache__v1__phase_profile__descriptor);
    print_fields(&page, "server", find_server, 0,
                 &kiln__service__v1__get_stats_response__descriptor);
    print_head(&page.out, "kiln_call_duration_seconds", "histogram", "Of calls that have ended.");
    print_methods(&page, print_histogram);
    print_head(&page.out, "kiln_call_errors_total", "counter", "Calls that did not end with OK.");
    print_methods(&page, print_errors);
    enum MHD_Result result =
        reply_bytes(exchange, "text/plain; version=0.0.4; charset=utf-8", &page.out);
    buffer_cleanup(&page.out);
    return result;
}
