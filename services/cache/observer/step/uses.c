#include "services/cache/observer/step/uses.h"

#include <unistd.h>

#include "libs/base/clock.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/observer/call.h"
#include "services/cache/observer/programs.h"
#include "services/cache/tools/configurers.h"
#include "services/cache/tools/time_logs.h"

enum {
    MAX_INTERPRETERS = 6, /* as the kernel */
    EMPTY_LOG_BYTES = 16,
};

/* Some programs copy whole seconds. */
void step_note_set_time(struct step_recorder *step, int64_t mtime_ns) {
    if (id_map_set(&step->set_times, (uint64_t)(mtime_ns / NS_PER_SECOND), 0) < 0 ||
        id_map_set(&step->set_times, (uint64_t)mtime_ns, 0) < 0)
        step_refuse(step, REASON_TOO_LARGE, NULL);
}

void step_compare_own_file(struct step_recorder *step, const struct path_node *node) {
    if (node->error || node->stamp.mtime_ns >= step->start_ns)
        return;
    step_note_set_time(step, node->stamp.mtime_ns);
    step->has_compared_set_time = true;
}

/* The loader and the C library examine those in any program. */
static bool is_examined_by_runtime(const struct step_recorder *step, const struct path_node *node) {
    static const char *const settings[] = {"/etc/nsswitch.conf", "/etc/resolv.conf",
                                           "/usr/share/zoneinfo/*", "/etc/localtime", NULL};
    return text_matches_any(node->path, settings) || node == step->tree.root ||
           (path_node_is(node, S_IFDIR) && step_is_system_path(step, node->path));
}

/* Interpreters go over their modules, whose bytecode has the time of its installation. */
static bool is_library(const struct step_recorder *step, const struct path_node *node) {
    return step_is_system_path(step, node->path) && !strstr(node->path, "bin/") &&
           !strstr(node->path, "/include/");
}

/* An mtime stands for the content, so where it is compared the content counts too. Programs examine
 * directories, links and libraries all the time, and few for their times. */
static void learn_time(struct step_recorder *step, struct path_node *node, enum time_use use) {
    bool is_certain = use >= TIME_USE_CERTAIN;
    bool is_system = is_certain ? is_examined_by_runtime(step, node) : is_library(step, node);
    if (node->error || (!path_node_is(node, S_IFREG) && (is_system || !is_certain)))
        return;
    if (path_node_is(node, S_IFDIR) && access(node->path, R_OK) == 0)
        step_list(step, node);
    if (!node_is_in_first_state(node)) {
        step_compare_own_file(step, node);
        return;
    }
    step_learn(step, node, KNOWS_CONTENT);
    node->step.time_looks += !is_system;
    node->step.is_compared |= is_certain;
    if (use >= TIME_USE_EXACT && !is_system)
        node->flags |= INPUT_MTIME_COUNTS;
}

static void discount_looks(struct path_node *node, int count) {
    node->step.time_looks -= count < node->step.time_looks ? count : node->step.time_looks;
}

void step_open_directory(struct step_recorder *step, struct path_node *node) {
    step_learn(step, node, KNOWS_PRESENCE);
    node->flags |= INPUT_MODE_COUNTS;
    /* make examines a directory to see whether it has listed that one before. */
    if (MOVE(step->thread->just_examined) == node &&
        step->thread->step.time_use == TIME_USE_CERTAIN)
        discount_looks(node, 1);
}

void step_open_bytecode(struct step_recorder *step, struct named_path named, bool writes) {
    const char *directory = strstr(named.path, "/__pycache__/");
    const char *name = path_basename(named.path);
    char source[PATH_MAX];
    if (!directory || path_format(source, "%.*s/%.*s.py", (int)(directory - named.path), named.path,
                                  (int)strcspn(name, "."), name) < 0)
        return;
    struct path_node *node =
        step_resolve(step, (struct named_path){named.base, source, true}, ACCESS_LOOK);
    if (node && !node->step.is_compared)
        discount_looks(node, writes ? 1 : 2);
}

/* Every shell goes over the directories that lead to its own. */
static bool is_on_shells_way(const struct step_recorder *step, const struct path_node *node) {
    return path_below(step->directory->path, node->path) || node == step->tree.root ||
           step_is_system_path(step, node->path);
}

/* `test A -nt B` is two calls of stat in a row. A search along PATH makes many such pairs. */
static void examine_for_shell(struct step_recorder *step, struct path_node *node,
                              struct path_node *previous) {
    if (!previous || previous == node ||
        (is_on_shells_way(step, previous) &&
         (is_on_shells_way(step, node) || path_node_is(node, S_IFDIR))) ||
        !time_use_has_operator(step->thread->pid))
        return;
    learn_time(step, previous, TIME_USE_CERTAIN);
    learn_time(step, node, TIME_USE_CERTAIN);
}

static enum time_use find_time_use(struct step_recorder *step) {
    struct thread *thread = step->thread;
    if (!thread->step.time_use)
        thread->step.time_use = time_use_of(&step->time_uses, thread->pid);
    bool is_like_others = thread->step.time_use == TIME_USE_BY_SCRIPT && step->script_uses_status;
    return is_like_others ? TIME_USE_POSSIBLE : (enum time_use)thread->step.time_use;
}

void step_examine(struct step_recorder *step, struct path_node *node) {
    struct path_node *previous = MOVE(step->thread->just_examined);
    enum time_use use = node->error ? TIME_USE_NONE : find_time_use(step);
    /* Meson is written in Python, which goes by the times of its modules. */
    if (use == TIME_USE_BY_SCRIPT && text_ends_with(node->path, ".py"))
        use = TIME_USE_POSSIBLE;
    step_learn(step, node, use == TIME_USE_BY_SCRIPT ? KNOWS_PRESENCE : KNOWS_SIZE);
    if (node->error)
        return;
    step->thread->just_examined = node;
    if (node_is_in_first_state(node) && !is_on_shells_way(step, node)) {
        node->flags |= INPUT_MODE_COUNTS;
        node->step.is_measured |= !path_node_is(node, S_IFREG);
    }
    if (use == TIME_USE_BY_OPERATOR)
        examine_for_shell(step, node, previous);
    else if (use == TIME_USE_BY_SCRIPT)
        node->step.is_configured = true;
    else if (use != TIME_USE_NONE)
        learn_time(step, node, use);
}

/* From now on a program of tools/configurers.h is as any other, also for what it has examined. */
static void heed_configurers(struct step_recorder *step) {
    step->script_uses_status = true;
    for (struct path_node *node = step->tree.root; node; node = node->next)
        if (node->step.is_configured)
            learn_time(step, node, TIME_USE_POSSIBLE);
}

/* make compares files with the members of an archive, and ninja with its log. */
static bool holds_times(const struct path_node *node) {
    return text_ends_with(node->path, ".a") ||
           (time_log_is_named(node->path) && node->stamp.size > EMPTY_LOG_BYTES);
}

void step_read(struct step_recorder *step, struct path_node *node) {
    step_learn(step, node, KNOWS_CONTENT);
    if (!path_node_is(node, S_IFREG)) {
        if (!node->error && node_is_in_first_state(node) && !path_node_is(node, S_IFDIR) &&
            !path_node_is(node, S_IFLNK))
            step_stop_first(step, REASON_SPECIAL_FILE, node->path);
        return;
    }
    bool is_projects = node_is_in_first_state(node) && !step_is_system_path(step, node->path);
    if (!step->script_uses_status && (is_projects || configurer_is_script(node->path)) &&
        !text_matches(strrchr(node->path, '.') ?: "", ".py*") &&
        find_time_use(step) == TIME_USE_BY_SCRIPT && configurer_script_uses_status(node->path))
        heed_configurers(step);
    if (!node_is_in_first_state(node))
        return;
    if (is_projects && find_time_use(step) == TIME_USE_EXACT_OF_ALL)
        learn_time(step, node, TIME_USE_EXACT);
    if (holds_times(node) && find_time_use(step) == TIME_USE_CERTAIN)
        step->has_compared_set_time = true;
    /* Whoever copies a file may copy its mode, with no call that names it. */
    node->flags |= INPUT_MODE_COUNTS;
}

/* --- Programs. */

void step_read_standard_input(struct step_recorder *step) {
    struct stat status;
    if (stat(proc_path_of(step->thread->pid, STDIN_FILENO).text, &status) < 0 ||
        !S_ISREG(status.st_mode) || find_time_use(step) != TIME_USE_EXACT_OF_ALL)
        return;
    /* The key has only the content of the step's own. */
    if (file_is_same(&status, &step->streams[STDIN_FILENO]))
        step_refuse(step, REASON_TIME, "standard input");
    struct path_node *node =
        step_resolve(step, (struct named_path){.path = "/dev/stdin", true}, ACCESS_LOOK);
    if (node)
        learn_time(step, node, TIME_USE_EXACT);
}

struct path_node *step_execute(struct step_recorder *step, struct named_path path) {
    struct path_node *program = NULL;
    char interpreter[PATH_MAX];
    for (int depth = 0; depth < MAX_INTERPRETERS; depth++) {
        struct path_node *node = step_resolve(step, path, ACCESS_READ);
        if (!node)
            break;
        step_read(step, node);
        program = program ?: node;
        bool is_new = !(node->flags & INPUT_IS_PROGRAM) || node->changed_by_run;
        if (!path_node_is(node, S_IFREG) || !is_new)
            break;
        node->flags |= INPUT_IS_PROGRAM;
        if (!program_interpreter(node->path, interpreter))
            break;
        path.path = interpreter;
    }
    return program;
}
