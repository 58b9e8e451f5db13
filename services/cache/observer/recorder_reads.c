/* Calls by which a run learns of files: they make its inputs. */
#include <fcntl.h>

#include "libs/base/text.h"
#include "services/cache/action/input_set.h"
#include "services/cache/observer/recorder_parts.h"

struct expectation recorder_look(struct recorder *recorder, pid_t pid, struct named_path path) {
    struct path_node *node = recorder_look_at(recorder, pid, path, false);
    return node ? recorder_depend_on(recorder, node) : NO_EXPECTATION;
}

struct expectation recorder_read_link(struct recorder *recorder, struct named_path path) {
    struct path_node *node = recorder_look_at(recorder, 0, path, true);
    return node ? recorder_depend_on(recorder, node) : NO_EXPECTATION;
}

bool recorder_searches_in_vain(struct recorder *recorder, const char *path) {
    /* Any other program depends on all variables. */
    bool is_toolchain = recorder_role(recorder) == ROLE_TOOL || recorder->caller.thread->is_for_lto;
    return is_toolchain && !recorder->caller.is_loader &&
           path_searches_step(&recorder->searches, path);
}

static bool is_look_at_terminal(const struct recorder *recorder, const char *path) {
    return strcmp(path, "/dev/tty") == 0 && !recorder->programs.has_other_program &&
           ANY_TOOL(recorder->programs.notes.tools, run.opens_terminal);
}

/* A tool that names no catalogs may use the locale for its outputs too. */
static bool opens_locale_for_text(const struct recorder *recorder, const char *path) {
    const struct tool *tool = recorder->caller.thread->tool;
    return recorder_role(recorder) == ROLE_TOOL && (!tool || tool->entry.catalogs) &&
           recorder->is_library_open && path_is_of_locale(path);
}

struct expectation recorder_open(struct recorder *recorder, pid_t pid, struct named_path path,
                                 int flags, mode_t mode) {
    path.follow = !(flags & O_NOFOLLOW) && (flags & (O_CREAT | O_EXCL)) != (O_CREAT | O_EXCL);
    if (flags & (O_PATH | O_DIRECTORY))
        return recorder_look(recorder, 0, path);
    bool writes = (flags & O_ACCMODE) != O_RDONLY || (flags & (O_CREAT | O_TRUNC));
    enum access access = writes ? ACCESS_WRITE : ACCESS_READ;
    if ((flags & ~O_CLOEXEC) == (O_RDWR | O_NONBLOCK))
        access = ACCESS_TRY_TERMINAL;
    struct resolution found;
    recorder->is_library_open = flags & O_CLOEXEC;
    if (is_look_at_terminal(recorder, path.path) ||
        !recorder_resolve(recorder, path, access, &found))
        return NO_EXPECTATION;
    if (!writes && recorder->caller.is_loader)
        return recorder_load(recorder, path.path, &found);
    if (!writes && opens_locale_for_text(recorder, path.path)) {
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

/* With no agent in the compiler, any file may have been opened only for its mtime. */
static bool may_be_unread(struct recorder *recorder, const struct path_node *node) {
    if (recorder->programs.unreported_compiler_count > 0)
        return node->read && !(node->flags & INPUT_IS_PROGRAM);
    bool skips_empty = ANY_TOOL(recorder->programs.notes.tools, run.skips_empty_files);
    return (node->stamp.size > 0 || !skips_empty) &&
           id_map_find(&recorder->opened, key_of(&node->stamp)) == false;
}

/* The pragma's warning is not given for a system header. */
static bool may_name_unread(struct recorder *recorder, const struct path_node *node) {
    if (text_after(node->path, "/usr/include/") || text_after(node->path, "/usr/lib/"))
        return false;
    if (recorder->programs.unreported_compiler_count > 0)
        return node->flags & INPUT_IS_UNREAD;
    return id_map_find(&recorder->opened, key_of(&node->stamp)) == true;
}

void recorder_mark_unread(struct recorder *recorder) {
    bool has_unread = false;
    for (struct path_node *node = recorder->tree.root; node; node = node->next) {
        if (path_node_is(node, S_IFREG) && !node->changed_by_run && may_be_unread(recorder, node)) {
            node->flags |= INPUT_IS_UNREAD;
            has_unread = true;
        }
    }
    for (struct path_node *node = recorder->tree.root; node && has_unread; node = node->next)
        if (path_node_is(node, S_IFREG) && !node->changed_by_run && may_name_unread(recorder, node))
            node->flags |= INPUT_MAY_NAME_UNREAD;
}

static void recall_look(struct recorder *recorder, const struct past_call *call) {
    if (recorder_searches_in_vain(recorder, call->path.path)) {
        if (call->stamp)
            recorder_refuse_for(recorder, REASON_INPUT_CHANGED, call->path.path);
        return;
    }
    struct path_node *node =
        recorder_look_at(recorder, recorder->caller.thread->pid, call->path, false);
    if (!node || node->changed_by_run)
        return;
    /* As after a stop, that matters only if the run does not go on to replace the file. */
    node->unstable |= !agrees(call, &(struct resolution){node, .complete = true});
    recorder_note_tools_stat(recorder, node);
    path_node_need(node);
}

void recorder_recall(struct recorder *recorder, const struct past_call *call) {
    if (call->kind == NOTE_VARIABLE) {
        recorder_read_variable(recorder, call->path.path);
        return;
    }
    if (call->kind == NOTE_LOOK) {
        recall_look(recorder, call);
        return;
    }
    if (call->stamp && (call->kind == NOTE_OPEN || call->kind == NOTE_READ) &&
        recorder_caller_rules(recorder)->has_preprocessor)
        note_opened(recorder, call->stamp, call->kind == NOTE_READ);
    if (call->kind == NOTE_READ)
        return;
    bool is_open = call->kind == NOTE_OPEN || call->kind == NOTE_STREAM;
    struct resolution found;
    if (is_look_at_terminal(recorder, call->path.path) ||
        !recorder_resolve(recorder, call->path, is_open ? ACCESS_READ : ACCESS_LOOK, &found))
        return;
    bool counts = !found.node->changed_by_run &&
                  (is_open || !recorder_is_unopened_library(recorder, found.node));
    if (is_open)
        recorder_mark_read(recorder, &found);
    else
        resolution_note_spelling(&found);
    if ((counts || call->kind != NOTE_STAT) && !agrees(call, &found))
        recorder_refuse_for(recorder, REASON_INPUT_CHANGED, found.node->path);
    if (counts)
        path_node_need(found.node);
}

struct expectation recorder_connect(struct recorder *recorder, struct named_path path) {
    /* The C library tries nscd's socket. While that is absent, it is like any absent path. */
    struct resolution found;
    if (!recorder_resolve(recorder, path, ACCESS_WRITE, &found) || found.node->error == 0)
        return recorder_refuse_for(recorder, REASON_SOCKET, path.path);
    return recorder_depend_on(recorder, found.node);
}

void recorder_use_inherited(struct recorder *recorder, bool is_standard_input) {
    /* Any other code could tell a pipe from a file. */
    if (!is_standard_input || !recorder->options.has_keyed_input ||
        recorder_role(recorder) != ROLE_TOOL)
        recorder_refuse(recorder, REASON_STANDARD_STREAM);
    recorder->host_run.has_begun |= recorder_caller_is_host(recorder);
}

void recorder_list(struct recorder *recorder, const char *directory) {
    struct resolution found;
    /* That make lists the working directory for its built-in rules, and uses none of them. */
    if (recorder->programs.has_lto_make ||
        !recorder_resolve(recorder, (struct named_path){NULL, directory, true}, ACCESS_LIST,
                          &found))
        return;
    struct path_node *node = found.node;
    if (recorder_caller_rules(recorder)->scratch_prefix && recorder_has_scratch_in(recorder, node))
        return;
    if (!path_node_is(node, S_IFDIR)) {
        recorder_refuse_for(recorder, REASON_INPUT_CHANGED, node->path);
    } else if (recorder_is_in_host(recorder) && !recorder->host_run.has_begun &&
               node->library_search) {
        node->listed_for_libraries = true;
        path_node_need(node);
    } else if (!node->listed && !node->changed_by_run) {
        path_tree_look(&recorder->tree, node, true);
        node->listed = true;
        path_node_need(node);
    }
}
