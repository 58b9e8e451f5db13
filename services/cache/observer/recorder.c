#include "services/cache/observer/recorder.h"

#include <fcntl.h>
#include <string.h>

#include "libs/base/clock.h"
#include "libs/base/text.h"
#include "services/cache/common/crates.h"
#include "services/cache/common/program.h"
#include "services/cache/observer/ignored.h"
#include "services/cache/observer/path_tree.h"
#include "services/cache/observer/programs.h"
#include "services/cache/observer/rust_run.h"
#include "services/cache/observer/summary.h"

#define QUIET_NS (60 * NS_PER_SECOND)

enum {
    MAX_INTERPRETERS = 6, /* as the kernel */
};

struct recorder {
    struct recorder_options options;
    struct path_tree tree;
    struct path_node *directory;
    struct path_node *source;
    struct path_node *archive;
    struct path_node *just_opened; /* for the first time, by the latest open */
    struct programs programs;
    struct rust_run rust;
    int64_t start_ns;
    enum reason reason;
    const char *culprit;
    bool saw_setuid;
    bool has_read_time_zone;
};

static const struct expectation no_expectation = {EXPECT_NOTHING, NULL};

void recorder_refuse(struct recorder *recorder, enum reason reason) {
    recorder->reason = recorder->reason ?: reason;
}

static struct expectation refuse_for(struct recorder *recorder, enum reason reason,
                                     const char *path) {
    if (!recorder->reason)
        recorder->culprit = arena_strdup(&recorder->tree.arena, path);
    recorder_refuse(recorder, reason);
    return no_expectation;
}

/* Returns false if there is nothing more to record: the path is ignored, or the run is refused. */
static bool resolve(struct recorder *recorder, struct named_path named, enum access access,
                    struct resolution *ret) {
    recorder->has_read_time_zone |= path_tells_time(named.path);
    if (!named.path[0] || path_is_ignored(named.path, access))
        return false;
    struct path_tree *tree = &recorder->tree;
    ret->node = recorder->directory;
    int r = 0;
    if (named.base && named.path[0] != '/')
        r = path_tree_resolve(tree, tree->root, named.base, true, ret);
    else
        named.base = NULL;
    if (r >= 0 && ret->node)
        r = path_tree_resolve(tree, ret->node, named.path, named.follow, ret);
    else if (r >= 0)
        r = path_format(ret->virtual_path, "%s/%s", named.base, named.path);

    if (r < 0)
        recorder_refuse(recorder, REASON_TOO_LARGE);
    else if (!ret->node && !path_is_ignored(ret->virtual_path, access))
        refuse_for(recorder, REASON_SPECIAL_FILE, ret->virtual_path);
    return r >= 0 && ret->node;
}

static struct path_node *find_named(struct recorder *recorder, const char *path) {
    struct resolution found;
    struct named_path named = {NULL, path, true};
    return path && resolve(recorder, named, ACCESS_LOOK, &found) && found.complete ? found.node
                                                                                   : NULL;
}

int recorder_new(const struct recorder_options *options, struct recorder **ret) {
    AUTO(recorder) struct recorder *recorder = calloc(1, sizeof(*recorder));
    if (!recorder)
        return -ENOMEM;
    recorder->options = *options;
    recorder->start_ns = options->disk->now_ns();
    int r = path_tree_init(&recorder->tree, options->disk);
    if (r < 0 || (r = path_tree_set_roots(&recorder->tree, &options->roots)) < 0)
        return r;
    recorder->directory = recorder->tree.root;
    struct resolution found;
    if (resolve(recorder, (struct named_path){NULL, options->directory, true}, ACCESS_READ, &found))
        recorder->directory = found.node;
    path_node_need(recorder->directory);
    recorder->source = find_named(recorder, options->source);
    recorder->archive = find_named(recorder, options->archive);
    *ret = MOVE(recorder);
    return 0;
}

void recorder_free(struct recorder *recorder) {
    if (!recorder)
        return;
    rust_run_cleanup(&recorder->rust);
    path_tree_cleanup(&recorder->tree);
    free(recorder);
}

/* rustc's linker comes last, so until then whatever happens is rustc's doing. */
static bool is_in_rustc(const struct recorder *recorder) {
    return (recorder->programs.traits & (TRAIT_RUST | TRAIT_LINKER)) == TRAIT_RUST;
}

/* lld and mold open or move their old output on the way to replacing it, and use none of it. */
static bool is_in_linker(const struct recorder *recorder) {
    return (recorder->programs.traits & TRAIT_LINKER) && !recorder->programs.has_foreign;
}

/* Whether the path still names the file that `node` describes, untouched. */
static bool is_as_recorded(const struct recorder *recorder, const struct path_node *node) {
    struct stamp now;
    return recorder->options.disk->look(node->path, &now) == 0 && stamp_equal(&now, &node->stamp);
}

/* The run has learnt what is at `node`. */
static struct expectation depend_on(const struct recorder *recorder, struct path_node *node) {
    if (node->own)
        return no_expectation;
    path_node_need(node);
    if (node->error != -ENOENT)
        return no_expectation;
    /* An absent path has no stamp to show that it came and went. That of a directory that has long
     * been left alone does, and is cheaper than stopping the tool again for the call's result. The
     * working directory is left out: other compiles are about to write there. */
    const struct path_node *directory = node->parent;
    bool quiet = stamp_unsettled_ns(&directory->stamp, recorder->start_ns, QUIET_NS) == 0 &&
                 !text_after(directory->path, recorder->directory->path) && !directory->own &&
                 !directory->listed && is_as_recorded(recorder, directory);
    return (struct expectation){quiet ? EXPECT_QUIET_DIRECTORY : EXPECT_ABSENT, node};
}

/* rustc looks at crates that it never opens, which may or may not have been written yet. */
static bool is_idle_crate(const struct recorder *recorder, const struct path_node *node) {
    return is_in_rustc(recorder) && !recorder->programs.has_foreign && node->parent->crate_search &&
           path_node_is(node, S_IFREG) && crate_is_file_name(path_basename(node->path));
}

struct expectation recorder_look(struct recorder *recorder, pid_t pid, struct named_path path) {
    struct resolution found;
    if (!resolve(recorder, path, ACCESS_LOOK, &found))
        return no_expectation;
    /* Where temporary files go changes no output, and often differs from job to job. */
    const char *temporary = recorder->options.temporary_directory;
    if (temporary && strcmp(path.path, temporary) == 0 && path_node_is(found.node, S_IFDIR))
        return no_expectation;
    if (is_idle_crate(recorder, found.node))
        return no_expectation;
    found.node->prober = pid ?: found.node->prober;
    return depend_on(recorder, found.node);
}

/* Returns whether the run gets to read a file that it did not make. */
static bool mark_read(struct recorder *recorder, const struct resolution *found) {
    struct path_node *node = found->node;
    recorder->just_opened = NULL;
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
        refuse_for(recorder, REASON_SPECIAL_FILE, node->path);
    if (is_first && is_in_rustc(recorder) && recorder->rust.has_begun)
        rust_run_add_file(&recorder->rust, node);
    recorder->rust.has_begun |= node == recorder->source;
    if (found->spelled && !node->is_crate && !(recorder->programs.traits & TRAIT_LINKER))
        found->spelled->uses |= ROOT_SPELLED;
    return true;
}

static struct expectation read_node(struct recorder *recorder, const struct resolution *found) {
    /* A directory above it may have been swapped for a while, which leaves its stamp alone. */
    if (mark_read(recorder, found))
        found->node->unstable |= !is_as_recorded(recorder, found->node);
    return depend_on(recorder, found->node);
}

static void keep_old_archive(struct recorder *recorder, struct path_node *node) {
    const struct recorder_options *options = &recorder->options;
    node->before.counts = true;
    node->before.error = node->error;
    node->before.stamp = node->stamp;
    struct stamp unused;
    if (node->error
            ? options->disk->look(node->path, &unused) != -ENOENT
            : options->digest(options->context, node->path, &node->stamp, &node->before.digest) < 0)
        refuse_for(recorder, REASON_INPUT_CHANGED, node->path);
}

/* The run is about to create, overwrite or remove `node`. */
static struct expectation take_over(struct recorder *recorder, struct path_node *node, pid_t pid) {
    if (node->made.sealed && !is_as_recorded(recorder, node))
        refuse_for(recorder, REASON_OUTPUT_CHANGED, node->path);
    if (node == recorder->archive && !node->own)
        keep_old_archive(recorder, node);
    if (node == recorder->archive || (node == recorder->just_opened && is_in_linker(recorder)))
        node->read = false;
    if (node->read)
        refuse_for(recorder, REASON_SIDE_EFFECT, node->path);
    if (!node->own) {
        path_tree_look(&recorder->tree, node, false);
        node->made.existed = node->error == 0;
        if (node->made.existed && !path_node_is(node, S_IFREG))
            refuse_for(recorder, REASON_UNUSUAL_OUTPUT, node->path);
    }
    node->own = true;
    node->made.sealed = false;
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

static struct expectation write_node(struct recorder *recorder, pid_t pid,
                                     const struct resolution *found, int flags, mode_t mode) {
    struct path_node *node = found->node;
    bool exclusive = (flags & O_CREAT) && (flags & O_EXCL);
    if (node->error && !(flags & O_CREAT))
        return read_node(recorder, found);
    if (!found->complete || path_node_is(node, S_IFDIR) || (node->error == 0 && exclusive))
        return depend_on(recorder, node);
    unshare_if_linked(recorder, node);
    if (found->followed)
        refuse_for(recorder, REASON_UNUSUAL_OUTPUT, node->path);
    if (!node->own) {
        /* What was in the file before would show in what is there after. */
        node->made.kept_old = !exclusive && !(flags & O_TRUNC) && node != recorder->archive;
        if (node->error == 0 && !(flags & O_CREAT) && node != recorder->archive)
            refuse_for(recorder, REASON_SIDE_EFFECT, node->path);
        node->made.temporary = exclusive;
        /* A writer that looks first, as the assembler does, removes a file that has content. */
        node->made.in_place = !exclusive && !node->cleared &&
                              (node->prober != pid || is_in_rustc(recorder) ||
                               (node->error == 0 && node->stamp.size > 0));
    }
    if (!node->own || node->error) {
        node->made.mode = mode & 07777;
        node->made.mode_set = false;
    }
    return take_over(recorder, node, pid);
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
    if (is_rustcs_look_at_terminal(recorder, path.path) || !resolve(recorder, path, access, &found))
        return no_expectation;
    return writes ? write_node(recorder, pid, &found, flags, mode) : read_node(recorder, &found);
}

/* Whether the call would come out now as it did then. */
static bool agrees(const struct past_call *call, const struct resolution *found) {
    const struct path_node *node = found->node;
    if (!call->stamp)
        return node->error == -ENOENT;
    if (!found->complete || node->error || !stamp_same_file(call->stamp, &node->stamp))
        return false;
    if (!call->is_open)
        return strcmp(call->resolved, node->path) == 0;
    return path_node_is(node, S_IFDIR) || stamp_equal(call->stamp, &node->stamp);
}

void recorder_recall(struct recorder *recorder, const struct past_call *call) {
    struct resolution found;
    if (is_rustcs_look_at_terminal(recorder, call->path.path) ||
        !resolve(recorder, call->path, call->is_open ? ACCESS_READ : ACCESS_LOOK, &found))
        return;
    if (call->is_open)
        mark_read(recorder, &found);
    if (!agrees(call, &found))
        refuse_for(recorder, REASON_INPUT_CHANGED, found.node->path);
    if (!found.node->own && (call->is_open || !is_idle_crate(recorder, found.node)))
        path_node_need(found.node);
}

struct expectation recorder_execute(struct recorder *recorder, struct named_path path) {
    struct expectation first = no_expectation;
    const struct path_node *newest = recorder->tree.last;
    char interpreter[PATH_MAX];
    for (int depth = 0; depth < MAX_INTERPRETERS; depth++) {
        struct resolution found;
        if (!resolve(recorder, path, ACCESS_READ, &found))
            break;
        struct expectation expectation = read_node(recorder, &found);
        first = depth == 0 ? expectation : first;
        struct path_node *node = found.node;
        if (!found.complete || !path_node_is(node, S_IFREG))
            break;
        node->is_program = true;
        for (struct path_node *link = newest->next; link; link = link->next)
            link->is_program = true;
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
    if (!resolve(recorder, path, ACCESS_WRITE, &found) || found.node->error == 0)
        return refuse_for(recorder, REASON_SOCKET, path.path);
    return depend_on(recorder, found.node);
}

struct expectation recorder_make_directory(struct recorder *recorder, struct named_path path,
                                           mode_t mode) {
    struct resolution found;
    if (!resolve(recorder, path, ACCESS_LOOK, &found))
        return no_expectation;
    if (!found.complete || found.node->error == 0)
        return depend_on(recorder, found.node);
    found.node->made.temporary = true;
    found.node->made.mode = mode & 07777;
    return take_over(recorder, found.node, 0);
}

struct expectation recorder_remove(struct recorder *recorder, struct named_path path) {
    struct resolution found;
    if (!resolve(recorder, path, ACCESS_LOOK, &found))
        return no_expectation;
    if (!found.complete || (found.node->error && found.node->error != -ENOENT))
        return depend_on(recorder, found.node);
    if (found.node->error) {
        found.node->cleared = true;
        return depend_on(recorder, found.node);
    }
    return take_away(recorder, found.node);
}

struct expectation recorder_rename(struct recorder *recorder, pid_t pid, struct named_path from,
                                   struct named_path to, bool replaces) {
    struct resolution source;
    struct resolution target;
    if (!resolve(recorder, from, ACCESS_LOOK, &source) ||
        !resolve(recorder, to, ACCESS_LOOK, &target) || !source.complete || !target.complete)
        return refuse_for(recorder, REASON_SIDE_EFFECT, from.path);
    if (!source.node->own && target.node->own && is_in_linker(recorder)) {
        if (source.node->error)
            return recorder_remove(recorder, from);
        take_away(recorder, source.node);
        return take_over(recorder, target.node, pid);
    }
    if (!source.node->own || !path_node_is(source.node, S_IFREG))
        return refuse_for(recorder, REASON_SIDE_EFFECT, source.node->path);
    if (!replaces && target.node->error == 0)
        return depend_on(recorder, target.node);
    take_away(recorder, source.node);
    struct expectation expectation = take_over(recorder, target.node, pid);
    target.node->made.in_place = false;
    target.node->made.mode = source.node->made.mode;
    target.node->made.mode_set = source.node->made.mode_set;
    return expectation;
}

void recorder_list(struct recorder *recorder, const char *directory) {
    struct resolution found;
    if (!resolve(recorder, (struct named_path){NULL, directory, true}, ACCESS_LIST, &found))
        return;
    struct path_node *node = found.node;
    if (!path_node_is(node, S_IFDIR)) {
        refuse_for(recorder, REASON_INPUT_CHANGED, node->path);
    } else if (is_in_rustc(recorder) && !recorder->rust.has_begun && node->crate_search) {
        node->listed_for_crates = true;
        path_node_need(node);
    } else if (!node->listed && !node->own) {
        path_tree_look(&recorder->tree, node, true);
        node->listed = true;
        path_node_need(node);
    }
}

void recorder_use_umask(struct recorder *recorder) {
    recorder->programs.conditions |= 1U << CONDITION_UMASK;
}

void recorder_set_mode(struct recorder *recorder, struct named_path path) {
    /* The new mode may have been worked out from the old one. */
    recorder_use_umask(recorder);
    struct resolution found;
    if (!resolve(recorder, path, ACCESS_LOOK, &found))
        return;
    if (!found.node->own) {
        refuse_for(recorder, REASON_SIDE_EFFECT, found.node->path);
        return;
    }
    take_over(recorder, found.node, 0);
    found.node->made.mode_set = true;
}

void recorder_confirm(struct recorder *recorder, struct expectation expectation, int64_t result) {
    struct path_node *node = expectation.node;
    if ((expectation.kind == EXPECT_ABSENT && result != -ENOENT) ||
        (expectation.kind == EXPECT_QUIET_DIRECTORY && !is_as_recorded(recorder, node->parent)))
        node->unstable = true;
    if (expectation.kind != EXPECT_CHANGE)
        return;
    if (result < 0)
        refuse_for(recorder, REASON_SIDE_EFFECT, node->path);
    if (node->made.pin_fd > 0)
        close(node->made.pin_fd);
    node->made.pin_fd = open(node->path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
}

enum agent recorder_program_started(struct recorder *recorder, const char *image,
                                    struct span arguments) {
    /* Most often this was just recorded; not so an interpreter that binfmt_misc chose. */
    recorder_execute(recorder, (struct named_path){NULL, image, true});
    enum agent agent = programs_add(&recorder->programs, image, arguments);
    recorder_refuse(recorder, recorder->programs.reason);
    if (program_of(image) == PROGRAM_RUSTC &&
        rust_run_add_search_paths(&recorder->tree, recorder->directory, arguments) < 0)
        recorder_refuse(recorder, REASON_TOO_LARGE);
    return agent && !recorder->saw_setuid && program_uses_glibc(image) ? agent : AGENT_NONE;
}

void recorder_process_ended(struct recorder *recorder, pid_t pid) {
    for (struct path_node *node = recorder->tree.root; node; node = node->next) {
        if (node->own && node->made.writer == pid && !node->made.sealed) {
            path_tree_look(&recorder->tree, node, false);
            node->made.sealed = node->error == 0;
        }
    }
}

bool recorder_saw_setuid(const struct recorder *recorder) {
    return recorder->saw_setuid;
}

void recorder_hear_from_agent(struct recorder *recorder) {
    recorder->programs.unreported_count--;
}

void recorder_read_variable(struct recorder *recorder, const char *name) {
    if (rust_run_add_variable(&recorder->rust, &recorder->tree.arena, name) < 0)
        recorder_refuse(recorder, REASON_TOO_LARGE);
}

void recorder_read_clock(struct recorder *recorder, const char *caller) {
    for (const struct path_node *node = recorder->tree.root; node; node = node->next)
        if (node->is_macro && strcmp(node->path, caller) == 0)
            refuse_for(recorder, REASON_TIME, caller);
}

/* mold reports success from a parent process, while its child is still letting go of its memory. */
bool recorder_expects_straggler(const struct recorder *recorder) {
    return recorder->programs.has_mold && !recorder->programs.has_foreign;
}

/* gcc notes the time in a module, for people who look into it. */
static bool has_written_gcc_module(const struct recorder *recorder) {
    for (const struct path_node *node = recorder->tree.root; node; node = node->next)
        if (node->own && recorder->programs.has_gcc_modules && text_ends_with(node->path, ".gcm"))
            return true;
    return false;
}

static struct input_set describe_run(const struct recorder *recorder) {
    const struct programs *programs = &recorder->programs;
    struct input_set set = {
        .relevant = programs->conditions,
        .traits = programs->traits | (recorder->rust.has_macros ? TRAIT_MACROS : 0),
        .variables = (struct variable *)recorder->rust.variables.data,
        .variable_count = (uint32_t)(recorder->rust.variables.size / sizeof(struct variable)),
    };
    /* clang is its own front end. */
    bool only_links = (set.traits & TRAIT_LINKER) && !programs->has_foreign &&
                      (!recorder->options.source || (set.traits & TRAIT_RUST));
    if ((set.traits & TRAIT_CLANG) && !only_links)
        set.traits |= TRAIT_C;
    if (programs->unreported_count > 0 || recorder->rust.walks_environment)
        set.relevant |= 1U << CONDITION_ENVIRONMENT;
    if (recorder->archive)
        set.relevant |= 1U << CONDITION_UMASK;
    return set;
}

enum reason recorder_finish(struct recorder *recorder, struct buffer *observation) {
    if (recorder->has_read_time_zone && !has_written_gcc_module(recorder))
        recorder_refuse(recorder, REASON_TIME);
    if (!recorder->programs.has_tool)
        recorder_refuse(recorder, REASON_UNSUPPORTED_TOOL);
    if (rust_run_set_filters(&recorder->tree) < 0)
        recorder_refuse(recorder, REASON_TOO_LARGE);
    struct summary_options options = {
        .source = recorder->source,
        .depfile = find_named(recorder, recorder->options.depfile),
        .set = describe_run(recorder),
        .is_toolchain_only = !recorder->programs.has_foreign && !recorder->rust.has_macros,
    };
    const char *culprit = "";
    if (!recorder->reason) {
        enum reason reason = summary_encode(&recorder->tree, &options, observation, &culprit);
        refuse_for(recorder, reason, culprit);
    }
    return recorder->reason;
}

const char *recorder_culprit(const struct recorder *recorder) {
    return recorder->culprit ?: "";
}
