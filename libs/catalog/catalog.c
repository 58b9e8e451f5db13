#include "libs/catalog/catalog.h"

#include "libs/base/chore.h"
#include "libs/catalog/catalog_private.h"

#define SUMMARIES "summaries"

enum {
    MAX_REMEMBERED_FACTS = 200000,
};

int catalog_new(const struct catalog_options *options, struct catalog **ret) {
    AUTO(memory) struct catalog *catalog = calloc(1, sizeof(*catalog));
    if (!catalog)
        return -ENOMEM;
    catalog->options = *options;
    catalog->options.read_clock = options->read_clock ?: clock_read_ns;
    catalog->order = (struct order){options->store, SUMMARIES, catalog->options.read_clock};
    catalog->facts = memo_new(MAX_REMEMBERED_FACTS * sizeof(struct catalog_facts), free);
    if (!catalog->facts)
        return -ENOMEM;
    *ret = MOVE(catalog);
    return 0;
}

void catalog_free(struct catalog *catalog) {
    if (!catalog)
        return;
    catalog->is_stopping = true;
    chore_free(catalog->sweeper);
    memo_free(catalog->facts);
    free(catalog);
}

/* --- One entry. */

int catalog_add(struct catalog *catalog, const struct time_id *id, struct span summary,
                struct error *err) {
    int r = order_prepare(&catalog->order, id, err);
    if (r < 0)
        return r;
    r = blobstore_put(catalog->options.store, blob_key_of(SUMMARIES, id->text).text, summary, err);
    if (r < 0)
        return r;
    catalog->has_new_entry = true;
    return 0;
}

int catalog_remove(struct catalog *catalog, const char *id, struct error *err) {
    const struct catalog_options *options = &catalog->options;
    int r = options->store->remove(options->store, blob_key_of(SUMMARIES, id).text, err);
    if (r < 0)
        return r;
    return options->kind->remove_parts(options->context, id, err);
}

int catalog_contains(struct catalog *catalog, const char *id, struct error *err) {
    struct blobstore *store = catalog->options.store;
    struct error own = {0};
    int r = store->touch(store, blob_key_of(SUMMARIES, id).text, &(uint64_t){0}, &own);
    if (r == -ENOENT)
        return 0;
    if (r < 0)
        return error_set(err, r, "%s", error_text(&own, r));
    return 1;
}

int catalog_read_summary(struct catalog *catalog, const char *id, struct buffer *out,
                         struct error *err) {
    return blobstore_read(catalog->options.store, blob_key_of(SUMMARIES, id).text, buffer_sink, out,
                          err);
}

/* --- All entries. */

/* The pending ones are listed first, so that one which is being stored is in one list or both. */
int catalog_list_all(struct catalog *catalog, catalog_entry_list *ret, struct error *err) {
    const struct catalog_options *options = &catalog->options;
    AUTO(vector) time_id_list pending = {0};
    if (options->kind->list_pending) {
        int r = options->kind->list_pending(options->context, &pending);
        if (r < 0)
            return r;
    }
    return order_list(&catalog->order, &pending, ret, err);
}

static bool is_unreadable(int result) {
    return result == -ENOENT || result == -EBADMSG || result == -EBADFD;
}

int catalog_list(struct catalog *catalog, const char *page_token, catalog_visitor *visit,
                 void *context, struct error *err) {
    if (*page_token && !time_id_is_valid(page_token))
        return error_set(err, -EINVAL, "the page token is none that %s gave",
                         catalog->options.kind->list_method);
    AUTO(vector) catalog_entry_list entries = {0};
    int r = catalog_list_all(catalog, &entries, err);
    if (r < 0)
        return r;
    for (size_t i = order_find_page(&entries, page_token); i < entries.count; i++) {
        struct error own = {0};
        r = visit(context, &entries.items[i], &own);
        if (r > 0)
            break;
        if (r < 0 && !is_unreadable(r))
            return error_set(err, r, "%s", error_text(&own, r));
    }
    return 0;
}

struct facts_request {
    const struct catalog_options *options;
    const char *id;
};

static int load_facts(const void *context, void **ret, size_t *ret_bytes, struct error *err) {
    const struct facts_request *request = context;
    AUTO(memory) struct catalog_facts *facts = malloc(sizeof(*facts));
    if (!facts)
        return -ENOMEM;
    int r = request->options->kind->read_facts(request->options->context, request->id, facts, err);
    if (r < 0)
        return r;
    *ret_bytes = sizeof(*facts);
    *ret = MOVE(facts);
    return 0;
}

int catalog_visit_facts(struct catalog *catalog, facts_visitor *visit, void *context,
                        struct error *err) {
    AUTO(vector) catalog_entry_list entries = {0};
    int r = order_list(&catalog->order, &(time_id_list){0}, &entries, err);
    if (r < 0)
        return r;
    VECTOR_EACH (entry, &entries) {
        AUTO(memo_item) struct memo_item *facts = NULL;
        struct facts_request request = {&catalog->options, entry->id.text};
        struct error own = {0};
        r = memo_get(catalog->facts, request.id, load_facts, &request, &facts, &own);
        if (is_unreadable(r))
            continue;
        if (r < 0)
            return error_set(err, r, "%s", error_text(&own, r));
        r = visit(context, entry, memo_item_value(facts), err);
        if (r < 0)
            return r;
    }
    return 0;
}

/* --- Finding an entry by its name. */

int catalog_report_missing(const struct catalog *catalog, const char *name, struct error *err) {
    const struct catalog_kind *kind = catalog->options.kind;
    return error_set(err, -ENOENT, "there is no %s \"%.64s\"; see `%s`", kind->noun, name,
                     kind->list_command);
}

static int find_latest(struct catalog *catalog, catalog_opener *open, void *context,
                       struct error *err) {
    AUTO(vector) catalog_entry_list entries = {0};
    int r = catalog_list_all(catalog, &entries, err);
    if (r < 0)
        return r;
    VECTOR_EACH (entry, &entries) {
        struct error own = {0};
        r = open(context, &entry->id, &own);
        if (r >= 0)
            return 0;
        if (r != -ENOENT)
            return error_set(err, r, "%s", error_text(&own, r));
    }
    return error_set(err, -ENOENT, "%s", catalog->options.kind->empty_message);
}

int catalog_find(struct catalog *catalog, const char *name, catalog_opener *open, void *context,
                 struct error *err) {
    if (strcmp(name, "latest") == 0)
        return find_latest(catalog, open, context, err);
    if (!time_id_is_valid(name))
        return catalog_report_missing(catalog, name, err);
    struct time_id id;
    memcpy(id.text, name, sizeof(id.text));
    int r = open(context, &id, err);
    return r == -ENOENT ? catalog_report_missing(catalog, name, err) : r;
}
