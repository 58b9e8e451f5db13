#include "services/gateway/farm/listing.h"

#include <sys/param.h>

#include "libs/base/parallel.h"
#include "libs/base/text.h"
#include "libs/base/utf8.h"

enum {
    DEFAULT_PAGE_ROWS = 100,
    MAX_PAGE_BYTES = 3 << 20,
    MAX_ASKERS = 64,
};

struct row {
    ProtobufCMessage *message;
    char *place; /* in the order: see catalog/order.h */
};

/* Both responses have their rows as the first field, and each row has its id as its first. */
struct listing {
    struct relays *relays;
    const struct rpc_method *method;
    const ProtobufCMessage *request;
    struct replicas replicas;
    struct part {
        struct relay relay;
        const ProtobufCMessage *page;
        int result;
        struct error err;
    } * parts;
    VECTOR(struct row) rows;
    VECTOR(char *) warnings;
    /* Below the last row of a page that has a next, some replica may have more. */
    const char *floor;
};

static void listing_cleanup(struct listing *listing) {
    for (size_t i = 0; listing->parts && i < listing->replicas.list.count; i++)
        relay_cleanup(&listing->parts[i].relay);
    free(listing->parts);
    vector_cleanup(&listing->rows);
    vector_cleanup(&listing->warnings);
    replicas_cleanup(&listing->replicas);
}

static const struct rpc_method *listing_method(enum service service) {
    return api_method(service_api(service), service == SERVICE_TRACE ? "ListRuns" : "ListProfiles");
}

bool method_is_listing(const struct rpc_method *method) {
    return strcmp(method->path, listing_method(SERVICE_TRACE)->path) == 0 ||
           strcmp(method->path, listing_method(SERVICE_HEAP)->path) == 0;
}

static char *id_of(const ProtobufCMessage *row) {
    return FIELD(char *, row, row->descriptor->fields);
}

static int compare_rows(const void *a, const void *b) {
    const struct row *first = a, *second = b;
    return strcmp(second->place, first->place)
               ?: strcmp(id_of(second->message), id_of(first->message));
}

static int read_page(struct part *part, const ProtobufCMessage *request) {
    int r = relay_prepare(&part->relay, request, &part->err);
    if (r < 0)
        return r;
    r = relay_connect(&part->relay, &part->err);
    if (r < 0)
        return r;
    r = relay_read(&part->relay, &part->page, &part->err);
    return r == 0 ? -EIO : r;
}

static int ask(void *context, size_t index, struct error *unused) {
    const struct listing *listing = context;
    struct replica *replica = listing->replicas.list.items[index];
    struct part *part = &listing->parts[index];
    bool is_one_of_many = listing->replicas.list.count > 1;
    part->relay = (struct relay){listing->relays, replica->service, listing->method,
                                 .address = replica->address, .is_one_of_many = is_one_of_many};
    if (replica_health(replica, &part->err) == HEALTH(SLOW) || !replica->client) {
        part->result = replica_blame(replica, -EAGAIN, &part->err);
        return 0;
    }
    part->err = (struct error){0};
    part->result = read_page(part, listing->request);
    return 0;
}

static int add_page(struct listing *listing, const ProtobufCMessage *page) {
    const ProtobufCFieldDescriptor *field = page->descriptor->fields;
    const ProtobufCFieldDescriptor *places =
        protobuf_c_message_descriptor_get_field_by_name(page->descriptor, "places");
    for (size_t i = 0; i < FIELD_COUNT(page, field); i++) {
        struct row row = {.message = FIELD(ProtobufCMessage **, page, field)[i]};
        row.place =
            i < FIELD_COUNT(page, places) ? FIELD(char **, page, places)[i] : id_of(row.message);
        if (vector_push(&listing->rows, row) < 0)
            return -ENOMEM;
    }
    const char *token = *message_text(page, "next_page_token");
    listing->floor = strcmp(token, listing->floor) > 0 ? token : listing->floor;
    return 0;
}

/* Leaves the rows in order, with twins next to each other. */
static int gather(struct listing *listing, enum service service, struct error *err) {
    listing->method = listing_method(service);
    listing->floor = "";
    if (farm_list(listing->relays->farm, service, &listing->replicas) < 0)
        return -ENOMEM;
    size_t count = listing->replicas.list.count;
    if (!(listing->parts = calloc(count + 1, sizeof(*listing->parts))))
        return -ENOMEM;
    parallel_for(count, MAX_ASKERS, ask, listing, NULL);
    int r = error_set(err, -EAGAIN, "the gateway knows of no kiln-%s", service_name(service));
    for (struct part *part = listing->parts; part < listing->parts + count; part++) {
        if (part->page && (r = add_page(listing, part->page)) < 0)
            return r;
        if (part->page)
            continue;
        if (r == -EAGAIN)
            r = error_set(err, part->result, "%s", part->err.message);
        error_wrap(&part->err, part->result, "the list may not be whole");
        utf8_repair(part->err.message);
        if (vector_push(&listing->warnings, part->err.message) < 0)
            return -ENOMEM;
    }
    vector_sort(&listing->rows, compare_rows);
    if (r == 0 && err)
        *err->message = '\0';
    return r;
}

int listing_merge(struct relays *relays, enum service service, const ProtobufCMessage *request,
                  ProtobufCMessage **ret, struct error *err) {
    AUTO(listing) struct listing listing = {relays, .request = request};
    AUTO(arena) struct arena arena = {0};
    int r = gather(&listing, service, err);
    ProtobufCMessage *page = r == 0 ? message_new(&arena, listing.method->response) : NULL;
    if (!page)
        return r ?: -ENOMEM;
    size_t wanted =
        FIELD(uint32_t, request,
              protobuf_c_message_descriptor_get_field_by_name(request->descriptor, "page_size"))
            ?: DEFAULT_PAGE_ROWS;
    size_t kept = 0, size = 0;
    bool has_more = *listing.floor;
    ProtobufCMessage **rows = arena_new_array(&arena, listing.rows.count + 1, sizeof(void *));
    if (!rows)
        return -ENOMEM;
    const struct row *last = NULL;
    VECTOR_EACH (row, &listing.rows) {
        if (last && compare_rows(row, last) == 0)
            continue;
        if (kept == wanted || size > MAX_PAGE_BYTES || strcmp(row->place, listing.floor) < 0) {
            has_more = true;
            break;
        }
        last = row;
        size += protobuf_c_message_get_packed_size(rows[kept++] = row->message);
    }
    FIELD(void *, page, page->descriptor->fields) = rows;
    FIELD_COUNT(page, page->descriptor->fields) = kept;
    const ProtobufCFieldDescriptor *warnings =
        protobuf_c_message_descriptor_get_field_by_name(page->descriptor, "warnings");
    FIELD(char **, page, warnings) = listing.warnings.items;
    FIELD_COUNT(page, warnings) = listing.warnings.count;
    if (has_more && last)
        *message_text(page, "next_page_token") = last->place;
    AUTO(buffer) struct buffer bytes = {0};
    rpc_message_pack(page, &bytes);
    return bytes.failed ? -ENOMEM
                        : rpc_message_unpack(page->descriptor, buffer_span(&bytes), NULL, ret);
}

int listing_find_newest(struct relays *relays, enum service service, struct arena *arena, char **id,
                        struct error *err) {
    ProtobufCMessage *request = message_new(arena, listing_method(service)->request);
    if (!request)
        return -ENOMEM;
    FIELD(uint32_t, request,
          protobuf_c_message_descriptor_get_field_by_name(request->descriptor, "page_size")) = 1;
    AUTO(listing) struct listing listing = {relays, .request = request};
    int r = gather(&listing, service, err);
    if (r < 0 || listing.rows.count == 0)
        return r;
    char *newest = arena_strdup(arena, id_of(listing.rows.items[0].message));
    if (!newest)
        return -ENOMEM;
    *id = newest;
    return 0;
}
