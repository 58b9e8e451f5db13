#include "services/cache/observer/step/reads.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>

#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/action/listing.h"
#include "services/cache/observer/call.h"
#include "services/cache/observer/content_guard.h"
#include "services/cache/observer/jobserver.h"

/* --- Descriptors. */

int step_find_inherited(const struct step_recorder *step, int fd) {
    const struct inherited *inherited = step->decoder.inherited;
    struct stat status;
    if (inherited->count == 0 || stat(proc_path_of(step->thread->pid, fd).text, &status) < 0)
        return -1;
    struct stamp used = stamp_from_stat(&status);
    for (size_t i = 0; i < inherited->count; i++)
        if (stamp_same_file(&used, &inherited->stamps[i]))
            return (int)i;
    return -1;
}

bool step_ask_descriptor(struct step_recorder *step, int fd) {
    int index = step_find_inherited(step, fd);
    if (index < 0)
        return false;
    bool is_device = S_ISCHR(step->decoder.inherited->stamps[index].mode);
    step_refuse(step,
                is_device && step->decoder.inherited->fds[index] == STDIN_FILENO
                    ? REASON_TERMINAL
                    : REASON_STANDARD_STREAM,
                NULL);
    return true;
}

static bool is_exhausted_pipe(const char *link) {
    AUTO(fd) int fd = open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct pollfd state = {.fd = fd, .events = POLLIN};
    return poll(&state, 1, 0) == 1 && state.revents == POLLHUP;
}

/* A user can type again. The mode of a link in /proc is that of the opening. */
static bool may_give_input(const char *link) {
    struct stat opening;
    struct stat file;
    return lstat(link, &opening) == 0 && (opening.st_mode & S_IRUSR) && stat(link, &file) == 0 &&
           !S_ISCHR(file.st_mode) && !(S_ISFIFO(file.st_mode) && is_exhausted_pipe(link));
}

bool step_has_inherited_input(const struct step_recorder *step) {
    const struct inherited *inherited = step->decoder.inherited;
    for (size_t i = 0; i < inherited->count; i++) {
        struct stat status;
        struct proc_path link = proc_path_of(step->thread->pid, inherited->fds[i]);
        if (step_find_inherited(step, inherited->fds[i]) >= 0 && lstat(link.text, &status) == 0 &&
            (status.st_mode & S_IRUSR) && !S_ISCHR(inherited->stamps[i].mode))
            return true;
    }
    return false;
}

void step_use_descriptor(struct step_recorder *step, int fd) {
    if (!step_ask_descriptor(step, fd) || step->is_irreversible)
        return;
    if (may_give_input(proc_path_of(step->thread->pid, fd).text))
        step_stop_first(step, REASON_STANDARD_STREAM, NULL);
    else
        step->has_lasting_effects |= fd != STDIN_FILENO;
}

/* --- /dev, /proc and /sys. */

/* The rest of a path that leads into the directory of one of the step's processes, or NULL. */
static const char *below_own_process(const struct step_recorder *step, const char *path) {
    const char *rest = path_below(path, "/proc/self") ?: path_below(path, "/proc/thread-self");
    const char *number = text_after(path, "/proc/");
    if (rest || !number)
        return rest;
    char *end;
    uint64_t pid = strtoull(number, &end, 10);
    return id_map_find(&step->processes, pid) == ID_NONE ? NULL : end;
}

int step_descriptor_named(const struct step_recorder *step, const char *path) {
    static const char *const streams[] = {"/dev/stdin", "/dev/stdout", "/dev/stderr"};
    for (int fd = 0; fd < (int)ARRAY_SIZE(streams); fd++)
        if (strcmp(path, streams[fd]) == 0)
            return fd;
    char own[64];
    snprintf(own, sizeof(own), "/proc/%d/fd/", step->thread->pid);
    const char *number =
        text_after(path, "/dev/fd/") ?: text_after(path, "/proc/self/fd/") ?: text_after(path, own);
    if (!number || !*number || number[strspn(number, "0123456789")])
        return -1;
    return (int)strtol(number, NULL, 10);
}

/* To end a child with all of its own, CMake stops it and then reads each process's parent. */
static bool is_looking_for_descendants(const struct step_recorder *step, const char *path) {
    return step->thread->step.has_stopped_child &&
           (strcmp(path, "/proc") == 0 || text_ends_with(path, "/stat"));
}

/* What is left tells of the host, or is chance. */
static enum reason judge_virtual_path(const struct step_recorder *step, const char *path,
                                      enum access access) {
    static const char *const devices[] = {"/dev/null",   "/dev/zero",    "/dev/full",
                                          "/dev/random", "/dev/urandom", NULL};
    static const char *const ways_to_files[] = {"/root/*", "/cwd/*", "/fd/*", "/map_files/*", NULL};
    const char *own = below_own_process(step, path);
    /* realpath takes what such a link says for a name. Java sets the others. */
    if (own && text_matches_any(own, WORDS("/fd/pipe:*", "/fd/socket:*", "/coredump_filter",
                                           "/oom_score_adj", "/comm")))
        return REASON_NONE;
    if (strstr(path, "/..") || text_after(path, "/dev/fd/") ||
        (own && text_matches_any(own, ways_to_files)))
        return REASON_SPECIAL_FILE;
    if (!own && ((text_after(path, "/proc/") && isdigit((unsigned char)path[strlen("/proc/")])) ||
                 (strcmp(path, "/proc") == 0 && access == ACCESS_LIST)))
        return is_looking_for_descendants(step, path) ? REASON_NONE : REASON_OTHER_PROCESS;
    if (text_matches_any(path, WORDS("/dev/tty*", "/dev/pts/*", "/dev/ptmx", "/dev/console")))
        return access & (ACCESS_LOOK | ACCESS_TRY_TERMINAL) ? REASON_NONE : REASON_TERMINAL;
    if (text_matches_any(path, devices) || (access & (ACCESS_LOOK | ACCESS_LIST)))
        return REASON_NONE;
    bool is_plain_read = access == ACCESS_READ && !text_after(path, "/dev/");
    return is_plain_read ? REASON_NONE : REASON_SPECIAL_FILE;
}

/* --- Paths. */

static bool walk(struct step_recorder *step, struct named_path named, struct resolution *ret) {
    struct path_tree *tree = &step->tree;
    char whole[PATH_MAX];
    int r = 0;
    if (named.base && named.path[0] != '/') {
        r = path_format(whole, "%s/%s", named.base, named.path);
        named.path = whole;
    }
    if (r == 0)
        r = path_tree_resolve(tree, step->directory, named.path, named.follow, ret);
    if (r < 0)
        step_refuse(step, REASON_TOO_LARGE, NULL);
    return r == 0;
}

/* A pipe or a removed file has no path, and is the step's own unless it was inherited. */
static bool walk_from_descriptor(struct step_recorder *step, int fd, enum access access,
                                 struct resolution *ret) {
    char path[PATH_MAX];
    if (access != ACCESS_LOOK && !step->thread->step.launcher)
        step_use_descriptor(step, fd);
    return read_link(proc_path_of(step->thread->pid, fd).text, path) &&
           walk(step, (struct named_path){.path = path}, ret) && ret->node;
}

struct path_node *step_resolve(struct step_recorder *step, struct named_path named,
                               enum access access) {
    struct resolution found;
    if (!named.path[0] || jobserver_owns_path(named.path) || !walk(step, named, &found))
        return NULL;
    int fd = found.node ? -1 : step_descriptor_named(step, found.virtual_path);
    if (fd >= 0 && (!named.follow || !walk_from_descriptor(step, fd, access, &found)))
        return NULL;
    if (!found.node) {
        enum reason reason = judge_virtual_path(step, found.virtual_path, access);
        if (reason)
            step_refuse(step, reason, found.virtual_path);
        return NULL;
    }
    /* It can tell that this is its own output, and on the next run the file may be another. Its
     * latest text may not be there yet. */
    if (step_is_stream_file(step, found.node) && access == ACCESS_READ)
        step_hinder(step, NEEDS_FILE_FOR_STREAM);
    else if (step_is_stream_file(step, found.node))
        step_refuse(step, REASON_OUTPUT_CHANGED, found.node->path);
    if (found.node->changed_by_run && step->announcements.count == 0)
        step_check_left_state(step, found.node);
    if (found.complete && (!found.node->error || found.node->error == -ENOENT))
        return found.node;
    step_learn(step, found.node, KNOWS_PRESENCE);
    return NULL;
}

void step_take_digest(struct step_recorder *step, struct path_node *node) {
    const struct recorder_options *options = step->options;
    if (step->reason || !digest_equal(&node->before.digest, &(struct digest){0}))
        return;
    const struct stamp *stamp = node_first_state(node).stamp;
    if (options->digest(options->context, node->path, stamp, &node->before.digest) < 0)
        step_refuse(step, REASON_INPUT_CHANGED, node->path);
}

static void learn_content(struct step_recorder *step, struct path_node *node) {
    /* Its mode is all that a file tells if it cannot be read. */
    if (!node->read && node_is_in_first_state(node) && access(node->path, R_OK) < 0)
        return;
    bool is_first = !MOVE_LEAVING(node->read, true);
    if (node->changed_by_run)
        step_take_digest(step, node);
    else if (is_first && !step->reason)
        content_guard(step->options, node);
}

void step_learn_first_state(struct step_recorder *step, struct path_node *node,
                            enum knowledge knowledge) {
    path_tree_settle(&step->tree, node);
    path_node_need(node);
    node->step.is_known = true;
    if (!state_is(node_first_state(node), S_IFREG))
        return;
    node->step.is_measured |= knowledge >= KNOWS_SIZE;
    if (knowledge == KNOWS_CONTENT)
        learn_content(step, node);
}

void step_learn(struct step_recorder *step, struct path_node *node, enum knowledge knowledge) {
    if (!node_is_in_first_state(node))
        return;
    /* A step runs for long, and an absent path has no stamp to show that it came and went. */
    struct stamp unused;
    if (node->step.is_known && node->error == -ENOENT && !node->changed_by_run)
        node->unstable |= step->options->disk->look(node->path, &unused) != -ENOENT;
    step_learn_first_state(step, node, knowledge);
}

/* --- Listings. */

struct first_names {
    const struct path_node *directory;
    struct digest digest;
};

static int add_unchanged_name(void *context, int dir_fd, const char *name, int type) {
    struct first_names *names = context;
    struct path_node *child;
    HASH_FIND(hh, names->directory->children, name, strlen(name), child);
    if (!child || !child->changed_by_run)
        listing_toggle(&names->digest, name, type);
    return 0;
}

/* Whatever the step is doing to the directory, these are the names that it had at first. */
static bool read_first_names(const struct path_node *directory, struct digest *ret) {
    struct first_names names = {.directory = directory};
    if (directory_visit(AT_FDCWD, directory->path, add_unchanged_name, &names) < 0)
        return false;
    for (const struct path_node *child = directory->children; child; child = child->hh.next)
        if (child->changed_by_run && child->before.error == 0)
            listing_toggle(&names.digest, path_basename(child->path),
                           IFTODT(child->before.stamp.mode));
    *ret = names.digest;
    return true;
}

void step_list(struct step_recorder *step, struct path_node *node) {
    if (!path_node_is(node, S_IFDIR) || step->reason)
        return;
    /* One that the step has made had none. */
    bool is_known = node->listed || !state_is(node_first_state(node), S_IFDIR);
    struct digest names;
    if (!read_first_names(node, &names) || (is_known && !digest_equal(&names, &node->step.names))) {
        step_refuse(step, REASON_INPUT_CHANGED, node->path);
        return;
    }
    node->listed = true;
    node->step.names = names;
    step_learn_first_state(step, node, KNOWS_PRESENCE);
}
