/* Calls by which a run learns of files: they make its inputs. */
#include <fcntl.h>

#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/action/crates.h"
#include "services/cache/action/input_set.h"
#include "services/cache/observer/recorder_parts.h"

#define QUIET_NS (60 * NS_PER_SECOND)

enum {
    MAX_INTERPRETERS = 6, /* as the kernel */
};

bool recorder_finds_unchanged(const struct recorder *recorder, const struct path_node *node) {
    struct stamp now;
    return recorder->options.disk->look(node->path, &now) == 0 && stamp_equal(&now, &node->stamp);
}

struct expectation recorder_depend_on(const struct recorder *recorder, struct path_node *node) {
    if (node->own)
        return NO_EXPECTATION;
    path_node_need(node);
    node->is_asked_for |= recorder_role(recorder) != ROLE_TOOL;
    if (node->error != -ENOENT)
        return NO_EXPECTATION;
    /* An absent path has no stamp to show that it came and went. That of a directory that has long
     * been left alone does, and is cheaper than stopping the tool again for the call's result. The
     * working directory is left out: other compiles are about to write there. */
    const struct path_node *directory = node->parent;
    bool quiet = stamp_unsettled_ns(&directory->stamp, recorder->start_ns, QUIET_NS) == 0 &&
                 !text_after(directory->path, recorder->directory->path) && !directory->own &&
                 !directory->listed && recorder_finds_unchanged(recorder, directory);
    return (struct expectation){quiet ? EXPECT_QUIET_DIRECTORY : EXPECT_ABSENT, node};
}

/* rustc looks at crates that it never opens, which may or may not have been written yet. */
static bool is_idle_crate(const struct recorder *recorder, const struct path_node *node) {
    return recorder_is_in_rustc(recorder) && !recorder->programs.has_foreign &&
           node->parent->crate_search && path_node_is(node, S_IFREG) &&
           crate_is_file_name(path_basename(node->path));
}

static void note_spelling(const struct resolution *found) {
    if (found->spelled)
        found->node->flags |= INPUT_IS_SPELLED;
}

/* realpath goes over a relative path by absolute ones, which are then no spelling of the tool's.
 * gcc asks it about each system header, and about its source for another reason. */
static void note_link_test(const struct recorder *recorder, const struct resolution *found) {
    const struct path_node *node = found->node;
    if (node->error || path_node_is(node, S_IFLNK))
        note_spelling(found);
    else if (found->spelled && recorder->caller.thread->program == PROGRAM_GCC_COMPILER &&
             path_node_is(node, S_IFREG) && node != recorder->source && !node->own)
        found->spelled->uses |= ROOT_RESOLVED;
}

/* Returns NULL if there is nothing to record. */
static struct path_node *look(struct recorder *recorder, pid_t pid, struct named_path path,
                              bool reads_link) {
    struct resolution found;
    if (!recorder_resolve(recorder, path, ACCESS_LOOK, &found))
        return NULL;
    if (recorder_role(recorder) == ROLE_TOOL) {
        /* Where temporary files go changes no output, and often differs from job to job. */
        const char *temporary = recorder->options.temporary_directory;
        if (temporary && strcmp(path.path, temporary) == 0 && path_node_is(found.node, S_IFDIR))
            return NULL;
        if (is_idle_crate(recorder, found.node))
            return NULL;
    }
    if (reads_link)
        note_link_test(recorder, &found);
    else
        note_spelling(&found);
    found.node->prober = pid ?: found.node->prober;
    return found.node;
}

struct expectation recorder_look(struct recorder *recorder, pid_t pid, struct named_path path) {
    struct path_node *node = look(recorder, pid, path, false);
    return node ? recorder_depend_on(recorder, node) : NO_EXPECTATION;
}

struct expectation recorder_read_link(struct recorder *recorder, struct named_path path) {
    struct path_node *node = look(recorder, 0, path, true);
    return node ? recorder_depend_on(recorder, node) : NO_EXPECTATION;
}

struct expectation recorder_examine(struct recorder *recorder, struct named_path path) {
    struct path_node *node = look(recorder, recorder->caller.thread->pid, path, false);
    if (!node)
        return NO_EXPECTATION;
    recorder_examine_node(recorder, node, path.path);
    return recorder_depend_on(recorder, node);
}

/* Returns whether the run gets to read a file that it did not make. */
static bool mark_read(struct recorder *recorder, const struct resolution *found) {
    struct path_node *node = found->node;
    recorder->just_opened = NULL;
    note_spelling(found);
    if (!found->complete || node->own || node->cleared || path_node_is(node, S_IFDIR) ||
        path_node_is(node, S_IFLNK))
        return false;
    bool is_first = !node->read;
    recorder->just_opened = is_first ? node : NULL;
    /* Even if it is absent: should the run go on to create it, the next would read that. */
    node->read = true;
    if (node->error)
        return false;
    if (!path_node_is(node, S_IFREG))
        recorder_refuse_for(recorder, REASON_SPECIAL_FILE, node->path);
    if (is_first && recorder_is_in_rustc(recorder) && recorder->rust.has_begun)
        rust_run_add_file(&recorder->rust, node);
    recorder->rust.has_begun |= node == recorder->source;
    if (found->spelled && !node->is_crate && !(recorder->programs.traits & TRAIT_LINKER))
        found->spelled->uses |= ROOT_SPELLED;
    return true;
}

/* The daemon hashes a file after the run, and must know that the tool has read those bytes. An
 * equal stamp shows that if the file is armed now (stamp.h). Else it is hashed now as well. */
static void guard_content(const struct recorder *recorder, struct path_node *node) {
    const struct recorder_options *options = &recorder->options;
    if (node->is_guarded || !path_node_is(node, S_IFREG))
        return;
    node->is_guarded = true;
    AUTO(fd) int fd = file_open_plain(AT_FDCWD, node->path, 0);
    if (fd >= 0 && options->disk->arm(fd, &node->stamp, options->disk->now_ns(), false))
        return;
    /* A writer could change the file and change it back. */
    if (fd < 0 || stamp_has_writer(fd))
        node->unstable = true;
    else if (options->digest)
        node->unstable |=
            options->digest(options->context, node->path, &node->stamp, &node->before.digest) < 0;
}

struct expectation recorder_read_node(struct recorder *recorder, const struct resolution *found) {
    if (mark_read(recorder, found)) {
        guard_content(recorder, found->node);
        if (recorder_role(recorder) == ROLE_SHELL)
            found->node->flags |= INPUT_IS_SCRIPT;
        /* A directory above it may have been swapped for a while, which leaves its stamp alone. */
        found->node->unstable |= !recorder_finds_unchanged(recorder, found->node);
    }
    return recorder_depend_on(recorder, found->node);
}

/* It fits its diagnostics to that terminal's width, which is part of the terminal's condition. */
static bool is_rustcs_look_at_terminal(const struct recorder *recorder, const char *path) {
    return (recorder->programs.traits & TRAIT_RUST) && !recorder->programs.has_foreign &&
           strcmp(path, "/dev/tty") == 0;
}

struct expectation recorder_open(struct recorder *recorder, pid_t pid, struct named_path path,
                                 int flags, mode_t mode) {
    path.follow = !(flags & O_NOFOLLOW) && (flags & (O_CREAT | O_EXCL)) != (O_CREAT | O_EXCL);
    if (flags & (O_PATH | O_DIRECTORY))
        return recorder_look(recorder, 0, path);
    bool writes = (flags & O_ACCMODE) != O_RDONLY || (flags & (O_CREAT | O_TRUNC));
    enum access access = !writes                                         ? ACCESS_READ
                         : (flags & ~O_CLOEXEC) == (O_RDWR | O_NONBLOCK) ? ACCESS_TRY_TERMINAL
                                                                         : ACCESS_WRITE;
    struct resolution found;
    recorder->is_library_open = flags & O_CLOEXEC;
    if (is_rustcs_look_at_terminal(recorder, path.path) ||
        !recorder_resolve(recorder, path, access, &found))
        return NO_EXPECTATION;
    if (!writes && recorder->caller.is_loader)
        return recorder_load(recorder, path.path, &found);
    if (!writes && recorder_role(recorder) == ROLE_TOOL && recorder->is_library_open &&
        path_is_of_locale(path.path)) {
        found.node->is_locale = true;
        found.node->read |= path_node_is(found.node, S_IFREG);
        return NO_EXPECTATION;
    }
    return writes ? recorder_write_node(recorder, pid, &found, flags, mode)
                  : recorder_read_node(recorder, &found);
}

/* Whether the call would come out now as it did then. */
static bool agrees(const struct past_call *call, const struct resolution *found) {
    const struct path_node *node = found->node;
    if (!call->stamp)
        return node->error == -ENOENT;
    if (!found->complete || node->error || !stamp_same_file(call->stamp, &node->stamp))
        return false;
    if (call->kind == NOTE_REALPATH)
        return strcmp(call->resolved, node->path) == 0;
    return path_node_is(node, S_IFDIR) || stamp_equal(call->stamp, &node->stamp);
}

static uint64_t key_of(const struct stamp *stamp) {
    return stamp->inode ^ stamp->device << 44;
}

static void note_opened(struct recorder *recorder, const struct stamp *stamp, bool is_read) {
    uint32_t *state = id_map_at(&recorder->opened, key_of(stamp));
    if (!state)
        recorder_refuse(recorder, REASON_TOO_LARGE);
    else if (*state == ID_NONE || is_read)
        *state = is_read;
}

void recorder_mark_unread(struct recorder *recorder) {
    /* clang makes no call to read an empty file. */
    uint64_t min_size = recorder->programs.traits & TRAIT_CLANG ? 1 : 0;
    bool has_unread = false;
    for (struct path_node *node = recorder->tree.root; node; node = node->next) {
        if (path_node_is(node, S_IFREG) && !node->own && node->stamp.size >= min_size &&
            id_map_find(&recorder->opened, key_of(&node->stamp)) == false) {
            node->flags |= INPUT_IS_UNREAD;
            has_unread = true;
        }
    }
    /* The pragma's warning is not given for a system header. */
    for (struct path_node *node = recorder->tree.root; node && has_unread; node = node->next)
        if (path_node_is(node, S_IFREG) && !node->own && !text_after(node->path, "/usr/include/") &&
            !text_after(node->path, "/usr/lib/") &&
            id_map_find(&recorder->opened, key_of(&node->stamp)) == true)
            node->flags |= INPUT_MAY_NAME_UNREAD;
}

void recorder_recall(struct recorder *recorder, const struct past_call *call) {
    if (call->kind == NOTE_VARIABLE) {
        recorder_read_variable(recorder, call->path.path);
        return;
    }
    if (call->stamp && (call->kind == NOTE_OPEN || call->kind == NOTE_READ) &&
        !recorder_is_in_rustc(recorder))
        note_opened(recorder, call->stamp, call->kind == NOTE_READ);
    if (call->kind == NOTE_READ)
        return;
    bool is_open = call->kind == NOTE_OPEN;
    struct resolution found;
    if (is_rustcs_look_at_terminal(recorder, call->path.path) ||
        !recorder_resolve(recorder, call->path, is_open ? ACCESS_READ : ACCESS_LOOK, &found))
        return;
    bool counts = !found.node->own && (is_open || !is_idle_crate(recorder, found.node));
    if (is_open)
        mark_read(recorder, &found);
    else
        note_spelling(&found);
    if ((counts || call->kind != NOTE_STAT) && !agrees(call, &found))
        recorder_refuse_for(recorder, REASON_INPUT_CHANGED, found.node->path);
    if (counts)
        path_node_need(found.node);
}

struct expectation recorder_execute(struct recorder *recorder, struct named_path path) {
    struct expectation first = NO_EXPECTATION;
    const struct path_node *newest = recorder->tree.last;
    char interpreter[PATH_MAX];
    for (int depth = 0; depth < MAX_INTERPRETERS; depth++) {
        struct resolution found;
        if (!recorder_resolve(recorder, path, ACCESS_READ, &found))
            break;
        struct expectation expectation = recorder_read_node(recorder, &found);
        first = depth == 0 ? expectation : first;
        struct path_node *node = found.node;
        if (!found.complete || !path_node_is(node, S_IFREG))
            break;
        node->flags |= INPUT_IS_PROGRAM;
        for (struct path_node *link = newest->next; link; link = link->next)
            link->flags |= INPUT_IS_PROGRAM;
        recorder->saw_setuid |= (node->stamp.mode & (S_ISUID | S_ISGID)) != 0;
        if (!program_interpreter(node->path, interpreter))
            break;
        path.path = interpreter;
    }
    return first;
}

struct expectation recorder_connect(struct recorder *recorder, struct named_path path) {
    /* The C library tries nscd's socket. While that is absent, it is like any absent path. */
    struct resolution found;
    if (!recorder_resolve(recorder, path, ACCESS_WRITE, &found) || found.node->error == 0)
        return recorder_refuse_for(recorder, REASON_SOCKET, path.path);
    return recorder_depend_on(recorder, found.node);
}

void recorder_list(struct recorder *recorder, const char *directory) {
    struct resolution found;
    /* That make lists the working directory for its built-in rules, and uses none of them. */
    if (recorder->programs.has_lto_make ||
        !recorder_resolve(recorder, (struct named_path){NULL, directory, true}, ACCESS_LIST,
                          &found))
        return;
    struct path_node *node = found.node;
    if (!path_node_is(node, S_IFDIR)) {
        recorder_refuse_for(recorder, REASON_INPUT_CHANGED, node->path);
    } else if (recorder_is_in_rustc(recorder) && !recorder->rust.has_begun && node->crate_search) {
        node->listed_for_crates = true;
        path_node_need(node);
    } else if (!node->listed && !node->own) {
        path_tree_look(&recorder->tree, node, true);
        node->listed = true;
        path_node_need(node);
    }
}
