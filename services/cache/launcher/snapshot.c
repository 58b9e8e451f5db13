#include "services/cache/launcher/snapshot.h"

#include <fcntl.h>
#include <inttypes.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "services/cache/action/tree.h"
#include "services/cache/launcher/deliver.h"

enum {
    PIECE_BYTES = 32 * 1024,
    SHOWN_BYTES = 16,
};

static const char *const stream_names[STREAM_COUNT] = {"its standard output", "its standard error"};

void snapshot_cleanup(struct snapshot *snapshot) {
    arena_cleanup(&snapshot->arena);
    vector_cleanup(&snapshot->items);
}

static int open_item(const struct snapshot_item *item) {
    return item->file ? file_open_plain(AT_FDCWD, item->file, 0) : -1;
}

/* Up to PIECE_BYTES from `at` on. Returns their number. */
static ssize_t read_piece(const struct snapshot_item *item, int fd, uint64_t at, void *ret) {
    size_t size = item->size - at < PIECE_BYTES ? item->size - at : PIECE_BYTES;
    if (item->file)
        return fd_read_at(fd, item->offset + at, ret, size) < 0 ? -EIO : (ssize_t)size;
    if (size > 0)
        memcpy(ret, (const char *)item->bytes + at, size);
    return (ssize_t)size;
}

static int add_item(struct snapshot *snapshot, struct snapshot_item item) {
    AUTO(fd) int fd = open_item(&item);
    struct checksum_stream checksum;
    checksum_stream_start(&checksum);
    for (uint64_t at = 0; at < item.size; at += PIECE_BYTES) {
        char piece[PIECE_BYTES];
        ssize_t size = read_piece(&item, fd, at, piece);
        if (size < 0)
            return (int)size;
        checksum_stream_add(&checksum, (struct span){piece, (size_t)size});
    }
    item.checksum = checksum_stream_finish(&checksum);
    item.name = arena_strdup(&snapshot->arena, item.name);
    return item.name ? vector_push(&snapshot->items, item) : -ENOMEM;
}

static int add_change(struct snapshot *snapshot, const struct tree *tree,
                      const struct change *change, const char *file) {
    if (change->kind == CHANGE_DIRECTORY_TIME)
        return 0;
    struct snapshot_item item = {change->path, change->kind, change->mode,
                                 change->size, .file = file, change->offset};
    if (change->kind != CHANGE_FILE) {
        bool is_link = change->kind == CHANGE_HARD_LINK;
        item.file = NULL;
        item.bytes =
            arena_strdup(&snapshot->arena,
                         is_link ? tree->changes.items[change->original].path : change->target);
        if (!item.bytes)
            return -ENOMEM;
        item.size = strlen(item.bytes);
    }
    return add_item(snapshot, item);
}

static int add_tree(struct snapshot *snapshot, const char *file) {
    AUTO(fd) int fd = file_open_plain(AT_FDCWD, file, 0);
    AUTO(tree) struct tree tree = {0};
    int r = tree_read(fd, &tree);
    for (size_t i = 0; r == 0 && i < tree.changes.count; i++)
        r = add_change(snapshot, &tree, &tree.changes.items[i], file);
    return r;
}

/* `file` has its bytes. */
static int add_output(struct snapshot *snapshot, const struct output *output, const char *file,
                      uint64_t size) {
    if (!output_has_artifact(output)) {
        unsigned kind = output->flags & OUTPUT_DIRECTORY ? CHANGE_DIRECTORY : CHANGE_REMOVAL;
        return add_item(snapshot, (struct snapshot_item){.name = output->path, kind, output->mode});
    }
    file = arena_strdup(&snapshot->arena, file);
    if (!file)
        return -ENOMEM;
    if (output->flags & OUTPUT_TREE)
        return add_tree(snapshot, file);
    return add_item(snapshot, (struct snapshot_item){output->path, CHANGE_FILE, output->mode, size,
                                                     .file = file});
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const struct snapshot_item *)a)->name, ((const struct snapshot_item *)b)->name);
}

static int add_stored(const struct daemon *daemon, const struct output *output,
                      struct snapshot *snapshot) {
    char path[PATH_MAX];
    int r = stored_path(daemon, &output->artifact, path);
    if (r < 0)
        return r;
    AUTO(fd) int fd = file_open_plain(AT_FDCWD, path, 0);
    if (output->artifact.size > 0 && !artifact_is_in(&output->artifact, fd))
        return -EBADMSG;
    return add_output(snapshot, output, path, output->artifact.size);
}

int snapshot_of_hit(const struct daemon *daemon, const struct result *result, bool has_streams,
                    struct snapshot *snapshot) {
    int r = 0;
    for (size_t i = 0; r == 0 && i < result->output_count; i++)
        r = add_stored(daemon, &result->outputs[i], snapshot);
    for (int i = 0; r == 0 && has_streams && i < STREAM_COUNT; i++)
        r = add_stored(daemon, &(struct output){stream_names[i], .artifact = result->streams[i]},
                       snapshot);
    snapshot->exit_status = result->exit_status;
    vector_sort(&snapshot->items, compare_names);
    return r;
}

int snapshot_of_run(const struct execution *run, const struct result *result, bool has_streams,
                    struct snapshot *snapshot) {
    int r = 0;
    for (size_t i = 0; r == 0 && i < result->output_count; i++) {
        const struct output *output = &result->outputs[i];
        r = add_output(snapshot, output, output->path, output->stamp.size);
    }
    for (int i = 0; r == 0 && has_streams && i < STREAM_COUNT; i++) {
        const struct buffer *text = &run->streams[i].text;
        r = add_item(snapshot, (struct snapshot_item){stream_names[i], CHANGE_FILE,
                                                      .size = text->size, .bytes = text->data});
    }
    snapshot->exit_status = result->exit_status;
    vector_sort(&snapshot->items, compare_names);
    return r;
}

/* --- Differences. */

static void put_bytes(const unsigned char *bytes, size_t size, struct buffer *out) {
    if (size == 0) {
        buffer_printf(out, "its end");
        return;
    }
    buffer_printf(out, "\"");
    for (size_t i = 0; i < size && i < SHOWN_BYTES; i++) {
        if (bytes[i] == '\n')
            buffer_printf(out, "\\n");
        else if (bytes[i] < ' ' || bytes[i] > '~' || strchr("\"\\", bytes[i]))
            buffer_printf(out, "\\x%02x", bytes[i]);
        else
            buffer_printf(out, "%c", bytes[i]);
    }
    buffer_printf(out, "\"");
}

static void describe_bytes(const struct snapshot_item *old, const struct snapshot_item *new,
                           struct buffer *out) {
    AUTO(fd) int old_fd = open_item(old);
    AUTO(fd) int new_fd = open_item(new);
    buffer_printf(out, "%s differs", new->name);
    for (uint64_t at = 0;;) {
        static unsigned char before[PIECE_BYTES];
        static unsigned char after[PIECE_BYTES];
        ssize_t old_size = read_piece(old, old_fd, at, before);
        ssize_t new_size = read_piece(new, new_fd, at, after);
        if (old_size < 0 || new_size < 0 || old_size + new_size == 0)
            return;
        ssize_t same = 0;
        while (same < old_size && same < new_size && before[same] == after[same])
            same++;
        at += (uint64_t)same;
        if (same > 0)
            continue;
        buffer_printf(out, " at byte %" PRIu64 ": ", at);
        put_bytes(after, (size_t)new_size, out);
        buffer_printf(out, " in place of ");
        put_bytes(before, (size_t)old_size, out);
        return;
    }
}

static bool items_differ(const struct snapshot_item *old, const struct snapshot_item *new,
                         struct buffer *out) {
    if (old->kind != new->kind)
        buffer_printf(out, "%s is another kind of file", new->name);
    else if (!checksum_equal(old->checksum, new->checksum))
        describe_bytes(old, new, out);
    else if (old->mode != new->mode)
        buffer_printf(out, "%s has the mode %o in place of %o", new->name, new->mode, old->mode);
    else
        return false;
    return true;
}

bool snapshots_differ(const struct snapshot *old, const struct snapshot *new, struct buffer *out) {
    if (old->exit_status != new->exit_status) {
        buffer_printf(out, "its exit status is %u in place of %u", new->exit_status,
                      old->exit_status);
        return true;
    }
    for (size_t i = 0; i < old->items.count || i < new->items.count; i++) {
        int order = i == old->items.count ? 1 : -1;
        if (i < old->items.count && i < new->items.count)
            order = compare_names(&old->items.items[i], &new->items.items[i]);
        if (order < 0)
            buffer_printf(out, "%s is no longer written", old->items.items[i].name);
        if (order > 0)
            buffer_printf(out, "%s is written too", new->items.items[i].name);
        if (order != 0 || items_differ(&old->items.items[i], &new->items.items[i], out))
            return true;
    }
    return false;
}
