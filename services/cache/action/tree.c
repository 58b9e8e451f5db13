#include "services/cache/action/tree.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/sendfile.h>

#include "libs/base/cleanup.h"
#include "libs/base/error.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/action/ownership.h"

#define MAGIC "KILNTREE\1"

enum {
    MAGIC_BYTES = sizeof(MAGIC) - 1,
    HEAD_BYTES = MAGIC_BYTES + sizeof(uint64_t),
    MAX_MANIFEST_BYTES = 256 << 20,
};

void tree_cleanup(struct tree *tree) {
    vector_cleanup(&tree->changes);
    buffer_cleanup(&tree->manifest);
}

static void change_encode(const struct change *change, struct buffer *out) {
    buffer_put_string(out, change->path);
    buffer_put_number(out, change->kind);
    buffer_put_number(out, change->mode);
    buffer_put_number(out, change->rank);
    buffer_put_number(out, change->turn);
    buffer_put_number(out, (uint64_t)change->mtime_ns);
    buffer_put_number(out, change->size);
    buffer_put_string(out, change->target ?: "");
    buffer_put_number(out, change->original);
    buffer_put_number(out, change->old);
    if (change->old == OLD_CONTENT)
        buffer_append(out, &change->old_content, sizeof(change->old_content));
}

int tree_write_head(const struct tree *tree, int fd) {
    AUTO(buffer) struct buffer head = {0};
    buffer_append(&head, MAGIC, MAGIC_BYTES);
    buffer_append(&head, &(uint64_t){0}, sizeof(uint64_t));
    buffer_put_number(&head, (uint64_t)tree->start_ns);
    VECTOR_EACH (change, &tree->changes) {
        change_encode(change, &head);
    }
    if (head.failed)
        return -ENOMEM;
    memcpy(head.data + MAGIC_BYTES, &(uint64_t){head.size - HEAD_BYTES}, sizeof(uint64_t));
    return fd_write_all(fd, buffer_span(&head));
}

static bool is_normal_path(const char *path) {
    return *path == '/' && strlen(path) < PATH_MAX && !strstr(path, "//") && !strstr(path, "/./") &&
           !strstr(path, "/../") && !text_ends_with(path, "/") && !text_ends_with(path, "/.") &&
           !text_ends_with(path, "/..");
}

static struct change change_decode(struct cursor *in, const struct tree *tree) {
    struct change change = {.path = cursor_string(in)};
    change.kind = (enum change_kind)cursor_number_below(in, CHANGE_KIND_COUNT);
    change.mode = (uint32_t)cursor_number_below(in, 010000);
    change.rank = (uint32_t)cursor_number_below(in, MAX_CHANGES + 1);
    change.turn = (uint32_t)cursor_number(in);
    change.mtime_ns = (int64_t)cursor_number(in);
    change.size = cursor_number_below(in, change.kind == CHANGE_FILE ? UINT64_C(1) << 44 : 1);
    change.target = cursor_string(in);
    bool is_link = change.kind == CHANGE_HARD_LINK;
    change.original = (uint32_t)cursor_number_below(in, is_link ? tree->changes.count : 1);
    change.old = (enum old_state)cursor_number_below(in, OLD_STATE_COUNT);
    if (change.old == OLD_CONTENT)
        cursor_copy(in, &change.old_content, sizeof(change.old_content));
    in->failed |= !is_normal_path(change.path);
    if (is_link && !in->failed)
        in->failed = tree->changes.items[change.original].kind != CHANGE_FILE;
    return change;
}

static int read_manifest(int fd, struct buffer *ret) {
    char head[HEAD_BYTES];
    uint64_t size;
    if (fd_read_at(fd, 0, head, sizeof(head)) < 0 || memcmp(head, MAGIC, MAGIC_BYTES) != 0)
        return -EBADMSG;
    memcpy(&size, head + MAGIC_BYTES, sizeof(size));
    void *room = size <= MAX_MANIFEST_BYTES ? buffer_reserve(ret, size) : NULL;
    if (!room || fd_read_at(fd, HEAD_BYTES, room, size) < 0)
        return -EBADMSG;
    ret->size = size;
    return 0;
}

int tree_read(int fd, struct tree *ret) {
    AUTO(tree) struct tree tree = {0};
    int r = read_manifest(fd, &tree.manifest);
    if (r < 0)
        return r;
    uint64_t offset = HEAD_BYTES + tree.manifest.size;
    struct cursor in = cursor_over(buffer_span(&tree.manifest));
    tree.start_ns = (int64_t)cursor_number(&in);
    while (!cursor_is_done(&in)) {
        struct change change = change_decode(&in, &tree);
        if (in.failed || tree.changes.count == MAX_CHANGES)
            return -EBADMSG;
        change.offset = offset;
        offset += change.size;
        r = vector_push(&tree.changes, change);
        if (r < 0)
            return r;
    }
    *ret = MOVE_LEAVING(tree, (struct tree){0});
    return 0;
}

/* A hook or a setting there runs commands. Some file systems ignore case. */
static bool is_in_git(const char *path) {
    for (const char *at = path; (at = strcasestr(at, "/.git")); at++)
        if (strchr("/", at[strlen("/.git")]))
            return true;
    return false;
}

static bool is_within(const char *path, const struct confinement *confinement) {
    const char *rest = confinement->directory[1] ? path_below(path, confinement->directory) : NULL;
    if (rest && *rest)
        return true;
    for (const char *output = NULL; (output = strings_next(confinement->outputs, output));)
        if (path_below(path, output))
            return true;
    return false;
}

const char *tree_find_escape(const struct tree *tree, const struct confinement *confinement) {
    VECTOR_EACH (change, &tree->changes) {
        bool gives_rights = change->kind == CHANGE_FILE && (change->mode & ~0777U);
        if (change->kind == CHANGE_DIRECTORY_TIME && change->rank &&
            strcmp(change->path, confinement->directory) == 0)
            continue;
        if (gives_rights || is_in_git(change->path) || !is_within(change->path, confinement))
            return change->path;
    }
    return NULL;
}

bool tree_can_reproduce(const char *path, const struct stat *status) {
    char directory[PATH_MAX];
    struct stat parent;
    path_format(directory, "%s", path);
    path_go_up(directory);
    if (status->st_uid != geteuid() || lstat(directory, &parent) < 0 ||
        status->st_gid != (parent.st_mode & S_ISGID ? parent.st_gid : getegid()))
        return false;
    return !file_has_attributes(path);
}

struct checksum tree_checksum_content(int fd) {
    struct checksum_stream stream;
    checksum_stream_start(&stream);
    char piece[1 << 16];
    ssize_t count;
    for (off_t at = 0; (count = pread(fd, piece, sizeof(piece), at)) > 0; at += count)
        checksum_stream_add(&stream, (struct span){piece, (size_t)count});
    return count < 0 ? (struct checksum){0} : checksum_stream_finish(&stream);
}

int tree_copy_content(int from, uint64_t offset, uint64_t size, int to) {
    for (off_t at = (off_t)offset; (uint64_t)at < offset + size;) {
        ssize_t count = sendfile(to, from, &at, offset + size - (uint64_t)at);
        if (count <= 0)
            return count < 0 ? negative_errno() : -ENODATA;
    }
    return 0;
}

bool tree_is_sparse(const char *path, const struct stat *status) {
    enum {
        MAX_HOLE_BYTES = 16 << 20
    };
    if (status->st_size < MAX_HOLE_BYTES + status->st_blocks * 512)
        return false;
    AUTO(fd) int fd = file_open_plain(AT_FDCWD, path, 0);
    return lseek(fd, 0, SEEK_HOLE) < status->st_size;
}
