#include "services/cache/daemon/archive/export.h"

#include "services/cache/daemon/archive/record_writer.h"
#include "services/cache/daemon/remote/outgoing_entry.h"
#include "services/cache/daemon/remote/remote_entry.h"

struct export {
    struct archives *archives;
    struct record_writer writer;
    struct export_summary summary;
    /* For each step inside which the job has used anything, the names of those records. */
    struct id_map step_indexes;
    VECTOR(struct buffer) contents;
    struct id_map listed; /* each pair of a step and a name in those */
};

static void export_cleanup(struct export *export) {
    record_writer_cleanup(&export->writer);
    id_map_cleanup(&export->step_indexes);
    VECTOR_EACH (names, &export->contents)
        buffer_cleanup(names);
    vector_cleanup(&export->contents);
    id_map_cleanup(&export->listed);
}

/* --- What is inside the steps that have run. */

static int add_to_step(struct export *export, uint64_t step_id, const struct record_name *name) {
    uint64_t pair = step_id ^ checksum_short((struct span){name, sizeof(*name)});
    if (id_map_find(&export->listed, pair) != ID_NONE)
        return 0;
    uint32_t *index = id_map_at(&export->step_indexes, step_id);
    if (!index || id_map_set(&export->listed, pair, 0) < 0)
        return -ENOMEM;
    if (*index == ID_NONE) {
        if (vector_push(&export->contents, (struct buffer){0}) < 0)
            return -ENOMEM;
        *index = (uint32_t)(export->contents.count - 1);
    }
    struct buffer *names = &export->contents.items[*index];
    buffer_append(names, name, sizeof(*name));
    return names->failed ? -ENOMEM : 0;
}

/* That record is in the archive for the sake of `use`. */
static int add_to_outer_steps(struct export *export, const struct logged_use *use,
                              const struct record_name *name) {
    for (size_t i = 0; i < MAX_OUTER_STEPS && use->outer_steps[i]; i++) {
        int r = add_to_step(export, use->outer_steps[i], name);
        if (r < 0)
            return r;
    }
    return 0;
}

static struct span used_inside(const struct export *export, uint64_t step_id) {
    uint32_t index = id_map_find(&export->step_indexes, step_id);
    return index == ID_NONE ? (struct span){0} : buffer_span(&export->contents.items[index]);
}

/* --- Records. These return 1 if it is in the archive now, or 0 if it is gone. */

static int put_imported(struct export *export, const struct record_name *name) {
    AUTO(imported_list) struct imported_list list;
    local_store_load_imported(export->archives->store, &name->key, &list);
    const struct imported_item *item = imported_list_find(&list, name->id);
    if (!item)
        return 0;
    if (item->kind == RECORD_CONTENTS)
        return record_writer_put_contents(&export->writer, name, item->bytes);
    AUTO(entry) struct entry *entry = remote_entry_decode(&name->key, item->bytes);
    return entry ? record_writer_put_entry(&export->writer, name, entry, item->bytes) : 0;
}

/* Fills in the name's id. */
static int put_local(struct export *export, const struct entry_use *use, struct record_name *name) {
    AUTO(buffer) struct buffer encoded = {0};
    AUTO(entry) struct entry *entry = NULL;
    int r = remote_entry_prepare(export->archives->store, export->archives->validator, use, &entry,
                                 &encoded);
    if (r < 0)
        return r == -ESTALE ? 0 : r;
    /* A later run with the same inputs has taken its place, and may not leave under that key. */
    if (!digest_equal(&entry->shared.key, &use->shared.key))
        return 0;
    name->id = checksum_of(entry->result);
    return record_writer_put_entry(&export->writer, name, entry, buffer_span(&encoded));
}

/* Whether the entry has the very result of an imported one, whose id it then fills in. */
static bool find_original(const struct export *export, const struct entry_use *use,
                          struct record_name *name) {
    struct local_store *store = export->archives->store;
    AUTO(imported_list) struct imported_list imported;
    local_store_load_imported(store, &name->key, &imported);
    AUTO(entry_list) struct entry_list *local = NULL;
    if (imported.count == 0 || local_store_load_entries(store, &use->key, &local) < 0)
        return false;
    for (size_t i = 0; i < local->count; i++) {
        if (!digest_equal(&local->entries[i]->identity, &use->identity))
            continue;
        name->id = checksum_of(local->entries[i]->result);
        return imported_list_find(&imported, name->id) != NULL;
    }
    return false;
}

/* Preparing an entry reads all of its headers again, which takes longer than its hit did. So one
 * that has come in an archive, and needed no other paths, goes on as it came. */
static int put_used(struct export *export, const struct logged_use *use, struct record_name *name) {
    *name = (struct record_name){use->entry.shared.key, use->imported_id};
    if (!checksum_equal(name->id, (struct checksum){0}))
        return put_imported(export, name);
    int r = find_original(export, &use->entry, name) ? put_imported(export, name) : 0;
    return r != 0 ? r : put_local(export, &use->entry, name);
}

/* --- Uses. */

/* Gives the entry's id, or zero if it is left out. */
static int export_entry(struct export *export, const struct logged_use *use, struct checksum *ret) {
    *ret = (struct checksum){0};
    if (!shared_name_is_set(&use->entry.shared)) {
        export->summary.kept_local_count++;
        return 0;
    }
    struct record_name name;
    int r = put_used(export, use, &name);
    export->summary.gone_count += r == 0;
    if (r <= 0)
        return r;
    *ret = name.id;
    return add_to_outer_steps(export, use, &name);
}

static int carry_over(struct export *export, const struct logged_use *use, struct span names) {
    for (struct cursor in = cursor_over(names); in.rest.size >= sizeof(struct record_name);) {
        struct record_name name;
        cursor_copy(&in, &name, sizeof(name));
        int r = put_imported(export, &name);
        if (r > 0)
            r = add_to_outer_steps(export, use, &name);
        if (r < 0)
            return r;
    }
    return 0;
}

/* The three cases of export.h. It gives NULL for the second, and for a command that is no step. */
static const struct imported_item *choose_imported(const struct imported_list *list,
                                                   struct checksum id, bool has_run) {
    bool has_entry = !checksum_equal(id, (struct checksum){0});
    const struct imported_item *own = has_entry ? imported_list_find(list, id) : NULL;
    if (own)
        return own;
    return has_run || list->count == 0 ? NULL : &list->items[0];
}

static int export_contents(struct export *export, const struct logged_use *use,
                           struct checksum id) {
    struct record_name name = {contents_key(use->step_id), id};
    AUTO(imported_list) struct imported_list list;
    local_store_load_imported(export->archives->store, &name.key, &list);
    struct span names = used_inside(export, use->step_id);
    const struct imported_item *imported = choose_imported(&list, id, names.size > 0);
    if (imported) {
        names = imported->bytes;
        int r = carry_over(export, use, names);
        if (r < 0)
            return r;
    }
    int r = names.size > 0 ? record_writer_put_contents(&export->writer, &name, names) : 0;
    return r > 0 ? add_to_outer_steps(export, use, &name) : r;
}

static size_t depth_of(const struct logged_use *use) {
    size_t depth = 0;
    while (depth < MAX_OUTER_STEPS && use->outer_steps[depth])
        depth++;
    return depth;
}

static int export_uses_at(struct export *export, const logged_uses *uses, size_t depth) {
    VECTOR_EACH (use, uses) {
        if (depth_of(use) != depth)
            continue;
        struct checksum id;
        int r = export_entry(export, use, &id);
        if (r < 0)
            return r;
        r = export_contents(export, use, id);
        if (r < 0)
            return r;
    }
    return 0;
}

int archive_export(struct archives *archives, span_sink *sink, void *context,
                   struct export_summary *ret, struct error *err) {
    AUTO(vector) logged_uses uses = {0};
    int r = use_log_read(&archives->uses, &uses);
    if (r < 0)
        return error_wrap(err, r, "read the log of this job's uses");
    AUTO(export)
    struct export export = {archives, .writer = {archives->store, sink, context, .err = err}};
    /* The innermost come first, so that a step's contents are known when it is reached. */
    for (size_t depth = MAX_OUTER_STEPS + 1; depth-- > 0;) {
        r = export_uses_at(&export, &uses, depth);
        if (r < 0)
            return r;
    }
    r = record_writer_end(&export.writer);
    if (r < 0)
        return r;
    *ret = export.summary;
    ret->entry_count = export.writer.entry_count;
    ret->content_bytes = export.writer.content_bytes;
    return 0;
}
