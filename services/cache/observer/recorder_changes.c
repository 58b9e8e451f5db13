/* Calls by which a run changes files: they make its outputs. */
#include <fcntl.h>

#include "libs/base/text.h"
#include "services/cache/action/input_set.h"
#include "services/cache/observer/recorder_parts.h"
#include "services/cache/observer/step_link.h"

static void keep_old_state(struct path_node *node) {
    node->before.counts = true;
    node->before.error = node->error;
    node->before.stamp = node->stamp;
}

/* Where a stamp would not show every change, the file was also hashed when the run first read it.
 */
static bool hash_old_content(const struct recorder *recorder, struct path_node *node) {
    const struct recorder_options *options = &recorder->options;
    struct digest first = node->before.digest;
    if (options->digest(options->context, node->path, &node->stamp, &node->before.digest) < 0)
        return false;
    return digest_equal(&first, &(struct digest){0}) || digest_equal(&first, &node->before.digest);
}

static void keep_old_content(struct recorder *recorder, struct path_node *node) {
    path_tree_settle(&recorder->tree, node);
    keep_old_state(node);
    /* A file that is new gets its mode as any output does. An archive is edited again. */
    node->before.is_edited = !node->error || node == recorder->archive;
    if (node->before.is_edited)
        recorder_use_umask(recorder);
    struct stamp unused;
    if (node->error ? recorder->options.disk->look(node->path, &unused) != -ENOENT
                    : !hash_old_content(recorder, node))
        recorder_refuse_for(recorder, REASON_INPUT_CHANGED, node->path);
}

/* Whether the run may change `node` although it has read it. */
static bool may_edit(const struct recorder *recorder, const struct path_node *node) {
    __auto_type edits = recorder_caller_rules(recorder)->edits;
    return node == recorder->archive ||
           (edits && node->read && !(node->flags & INPUT_IS_PROGRAM) && edits(node->path));
}

static bool has_scratch_name(const struct recorder *recorder, const struct path_node *node) {
    const char *prefix = ANY_TOOL(recorder->programs.notes.tools, run.scratch_prefix);
    return prefix && text_after(path_basename(node->path), prefix);
}

bool recorder_has_scratch_in(const struct recorder *recorder, const struct path_node *directory) {
    for (const struct path_node *node = recorder->tree.root; node; node = node->next)
        if (node->parent == directory && node->changed_by_run && has_scratch_name(recorder, node))
            return true;
    return false;
}

/* The run is about to create, overwrite or remove `node`. */
static struct expectation take_over(struct recorder *recorder, struct path_node *node, pid_t pid) {
    if (node->made.is_final && !recorder_finds_unchanged(recorder, node))
        recorder_refuse_for(recorder, REASON_OUTPUT_CHANGED, node->path);
    bool is_edit = may_edit(recorder, node);
    if (is_edit && !node->changed_by_run)
        keep_old_content(recorder, node);
    else if (node->is_asked_for && !node->changed_by_run)
        keep_old_state(node);
    if (is_edit || (node == recorder->just_opened && recorder_is_in_linker(recorder)))
        node->read = false;
    if (node->read)
        recorder_refuse_for(recorder, REASON_SIDE_EFFECT, node->path);
    if (!node->changed_by_run) {
        step_link_will_change(node->path);
        path_tree_look(&recorder->tree, node, false);
        node->made.existed = node->error == 0;
        if (!node->before.counts)
            node->before.stamp = node->stamp;
        node->made.by_tool =
            recorder_role(recorder) == ROLE_TOOL || recorder->caller.thread->is_for_lto;
        if (node->made.existed && !path_node_is(node, S_IFREG))
            recorder_refuse_for(recorder, REASON_UNUSUAL_OUTPUT, node->path);
    }
    node->changed_by_run = true;
    node->made.is_final = false;
    node->made.removed = false;
    node->made.writer = pid;
    return (struct expectation){EXPECT_CHANGE, node};
}

static struct expectation take_away(struct recorder *recorder, struct path_node *node) {
    struct expectation expectation = take_over(recorder, node, 0);
    node->made.in_place = false;
    node->made.removed = true;
    return expectation;
}

static void unshare_if_linked(const struct recorder *recorder, const struct path_node *node) {
    struct stat status;
    if (recorder->options.unshare && path_node_is(node, S_IFREG) &&
        lstat(node->path, &status) == 0 && status.st_nlink > 1)
        recorder->options.unshare(recorder->options.context, node->path);
}

static bool is_new_lock(const struct recorder *recorder, const struct path_node *node) {
    const char *name = recorder_caller_rules(recorder)->lock_name;
    return name && node->error && !recorder->caller.is_guest &&
           strcmp(path_basename(node->path), name) == 0;
}

struct expectation recorder_write_node(struct recorder *recorder, pid_t pid,
                                       const struct resolution *found, int flags, mode_t mode) {
    struct path_node *node = found->node;
    bool exclusive = (flags & O_CREAT) && (flags & O_EXCL);
    if (node->error && !(flags & O_CREAT))
        return recorder_read_node(recorder, found);
    if (!found->complete || path_node_is(node, S_IFDIR) || (node->error == 0 && exclusive))
        return recorder_depend_on(recorder, node);
    unshare_if_linked(recorder, node);
    if (recorder_caller_is_host(recorder) && !recorder->caller.is_guest &&
        recorder->programs.host->follows_expansion(path_basename(node->path)))
        recorder->host_run.has_expanded = true;
    if (found->followed)
        recorder_refuse_for(recorder, REASON_UNUSUAL_OUTPUT, node->path);
    if (!node->changed_by_run) {
        /* The tool has tried to read it only to see whether the name is free. */
        bool is_scratch = node->error && has_scratch_name(recorder, node);
        node->read &= !is_scratch;
        /* The launcher has checked that a hit can stand for a write only if the command names the
         * file: see tools/in_place.h. */
        bool is_edit = node == recorder->archive ||
                       (may_edit(recorder, node) && !recorder->programs.has_other_program);
        if (node->read && !is_edit && may_edit(recorder, node))
            recorder_refuse_for(recorder, REASON_SIDE_EFFECT, node->path);
        node->made.is_lock = is_new_lock(recorder, node);
        node->is_asked_for |= node->made.is_lock;
        /* What was in the file before would show in what is there after. */
        node->made.kept_old = !exclusive && !(flags & O_TRUNC) && !is_edit && !node->made.is_lock;
        if (node->error == 0 && !(flags & O_CREAT) && !is_edit)
            recorder_refuse_for(recorder, REASON_SIDE_EFFECT, node->path);
        node->made.temporary = exclusive || is_scratch;
        /* A writer that looks first, as the assembler does, removes a file that has content. */
        node->made.in_place = !exclusive && !node->cleared &&
                              (node->prober != pid || recorder_is_in_host(recorder) ||
                               (node->error == 0 && node->stamp.size > 0));
    }
    if (!node->changed_by_run || node->error) {
        node->made.mode = mode & 07777;
        node->made.mode_set = false;
    }
    node->made.size = node->error || (flags & O_TRUNC) ? 0 : -1;
    struct expectation expectation = take_over(recorder, node, pid);
    expectation.kind = node->made.temporary ? EXPECT_CHANGE : EXPECT_OPENED;
    return expectation;
}

void recorder_watch(struct recorder *recorder, const struct path_node *node, bool is_renamed) {
    const struct recorder_options *options = &recorder->options;
    if (!options->watch || recorder->reason)
        return;
    int r = options->watch(options->context, node->path, is_renamed);
    /* Another writer may have come and gone before the watch began. */
    struct stamp now;
    if (options->disk->look(node->path, &now) < 0 ||
        (node->made.size >= 0 && now.size != (uint64_t)node->made.size))
        recorder_refuse_for(recorder, REASON_OUTPUT_CHANGED, node->path);
    if (r < 0)
        recorder_refuse_for(recorder, REASON_CANNOT_WATCH, node->path);
}

struct expectation recorder_make_directory(struct recorder *recorder, struct named_path path,
                                           mode_t mode) {
    struct resolution found;
    if (!recorder_resolve(recorder, path, ACCESS_LOOK, &found))
        return NO_EXPECTATION;
    if (!found.complete || found.node->error == 0)
        return recorder_depend_on(recorder, found.node);
    found.node->made.temporary = true;
    found.node->made.mode = mode & 07777;
    found.node->made.mode_is_hosts = recorder->caller.is_host;
    return take_over(recorder, found.node, 0);
}

struct expectation recorder_remove(struct recorder *recorder, struct named_path path) {
    struct resolution found;
    if (!recorder_resolve(recorder, path, ACCESS_LOOK, &found))
        return NO_EXPECTATION;
    if (!found.complete || (found.node->error && found.node->error != -ENOENT))
        return recorder_depend_on(recorder, found.node);
    if (found.node->error) {
        found.node->cleared = true;
        return recorder_depend_on(recorder, found.node);
    }
    found.node->is_asked_for |= recorder_role(recorder) != ROLE_TOOL;
    return take_away(recorder, found.node);
}

struct expectation recorder_rename(struct recorder *recorder, pid_t pid, struct named_path from,
                                   struct named_path to, bool replaces) {
    struct resolution source;
    struct resolution target;
    if (!recorder_resolve(recorder, from, ACCESS_LOOK, &source) ||
        !recorder_resolve(recorder, to, ACCESS_LOOK, &target) || !source.complete ||
        !target.complete)
        return recorder_refuse_for(recorder, REASON_SIDE_EFFECT, from.path);
    if (!source.node->changed_by_run && target.node->changed_by_run &&
        recorder_is_in_linker(recorder)) {
        if (source.node->error)
            return recorder_remove(recorder, from);
        take_away(recorder, source.node);
        return take_over(recorder, target.node, pid);
    }
    if (!source.node->changed_by_run || !path_node_is(source.node, S_IFREG))
        return recorder_refuse_for(recorder, REASON_SIDE_EFFECT, source.node->path);
    if (!replaces && target.node->error == 0)
        return recorder_depend_on(recorder, target.node);
    target.node->is_asked_for |= !replaces && recorder_role(recorder) != ROLE_TOOL;
    take_away(recorder, source.node);
    struct expectation expectation = take_over(recorder, target.node, pid);
    expectation.kind = EXPECT_RENAMED;
    target.node->made.size = (int64_t)source.node->stamp.size;
    target.node->made.in_place = false;
    target.node->made.mode = source.node->made.mode;
    target.node->made.times_set = source.node->made.times_set;
    target.node->made.mode_set = source.node->made.mode_set;
    return expectation;
}

void recorder_use_umask(struct recorder *recorder) {
    recorder->programs.conditions |= 1U << CONDITION_UMASK;
}

void recorder_set_mode(struct recorder *recorder, struct named_path path) {
    /* The new mode may have been worked out from the old one. */
    recorder_use_umask(recorder);
    struct resolution found;
    if (!recorder_resolve(recorder, path, ACCESS_LOOK, &found))
        return;
    if (!found.node->changed_by_run) {
        recorder_refuse_for(recorder, REASON_SIDE_EFFECT, found.node->path);
        return;
    }
    take_over(recorder, found.node, 0);
    found.node->made.mode_set = true;
    found.node->made.mode_is_hosts = recorder->caller.is_host;
}

/* gcc's LTO empties its temporary files as soon as it has used them. */
struct expectation recorder_truncate(struct recorder *recorder, pid_t pid, struct named_path path) {
    struct resolution found;
    if (!recorder_resolve(recorder, path, ACCESS_WRITE, &found))
        return NO_EXPECTATION;
    if (!found.complete || !found.node->changed_by_run || found.node->made.removed ||
        found.node == recorder->archive)
        return recorder_refuse_for(recorder, REASON_SIDE_EFFECT, found.node->path);
    return take_over(recorder, found.node, pid);
}

/* gcc's LTO does so to its temporary files. A hit gives every output a fresh mtime. */
void recorder_set_times(struct recorder *recorder, struct named_path path) {
    struct resolution found;
    if (!recorder_resolve(recorder, path, ACCESS_LOOK, &found))
        return;
    if (found.node->changed_by_run)
        take_over(recorder, found.node, 0);
    else
        recorder_refuse_for(recorder, REASON_SIDE_EFFECT, found.node->path);
    found.node->made.times_set = true;
}

bool recorder_is_repeatable(const struct recorder *recorder) {
    for (const struct path_node *node = recorder->tree.root; node; node = node->next)
        if (node->changed_by_run && !node->made.temporary &&
            (node->made.kept_old || node->before.counts || node->read))
            return false;
    return true;
}
