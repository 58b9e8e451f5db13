/* How the profile follows what a program executes. All of this may run between vfork and exec. */
#include <alloca.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "libs/preload/exec_calls.h"
#include "libs/preload/list.h"
#include "services/heap/preload/environment.h"
#include "services/heap/preload/exec_space.h"
#include "services/heap/preload/startup.h"
#include "services/heap/preload/tracker.h"

/* It is made on a side stack, and carried out on the caller's, with the caller's signal mask. */
struct plan {
    struct exec_call call;
    const char *session;
    enum image_kind kind;
    pid_t child;
    bool is_unseen;
    bool is_noted;
    char path[PATH_MAX];
    char note[PATH_MAX];
    char *environment[];
};

static int pass_on(const struct exec_call *call) {
    if (call->spawns)
        return exec_call_pass_on(*call);
    tracker_set_ending(ENDING_EXEC);
    int r = exec_call_pass_on(*call);
    tracker_set_ending(ENDING_NONE);
    return r;
}

/* --- The environment. */

static size_t count_entries(char *const *variables) {
    return exec_count_words(variables) + MAX_OWN_VARIABLES + 2;
}

/* For the list, and after it for LD_PRELOAD. */
static size_t environment_bytes(char *const *variables) {
    const char *others = environment_find(variables, PRELOAD_PREFIX) ?: "";
    return count_entries(variables) * sizeof(char *) + sizeof(PRELOAD_PREFIX ":") +
           strlen(startup.library) + strlen(others);
}

/* A build tool may clear the environment, so what is missing is put back. */
static char **copy_environment(char *const *variables, bool takes_library, char **entries) {
    const char *others = environment_find(variables, PRELOAD_PREFIX) ?: "";
    char *preload = (char *)(entries + count_entries(variables));
    char *end = stpcpy(preload, PRELOAD_PREFIX);
    if (takes_library && !preload_list_has(others, startup.library) &&
        !strstr(others, HEAP_LIBRARY_FILE))
        end = stpcpy(stpcpy(end, startup.library), *others ? ":" : "");
    stpcpy(end, others);
    if (!takes_library && (!*others || !preload_list_remove(preload, startup.library)))
        preload = NULL;

    size_t count = 0;
    for (; variables && *variables; variables++)
        if (!text_after(*variables, PRELOAD_PREFIX))
            entries[count++] = *variables;
        else if (preload)
            entries[count++] = MOVE(preload);
    if (preload)
        entries[count++] = preload;
    environment_add_own(entries, &count);
    return entries;
}

/* --- On the side stack. */

/* Names the program in the profile, as it will not do so itself. */
static bool note_program(struct plan *plan, pid_t id) {
    struct started_program program = {
        .path = plan->path,
        .kind = plan->kind,
        .arguments = plan->call.argv,
        .environment = plan->call.envp,
        .process_id = id,
        .parent_id = plan->call.spawns ? getpid() : getppid(),
        .command_id = startup.command_id,
    };
    return ledger_note_if_unseen(plan->session, &program, plan->note);
}

static void note_spawned(void *context) {
    struct plan *plan = context;
    note_program(plan, *plan->call.pid);
}

/* A service would outlive the profile, and keep it from being stored. */
static bool is_service(const char *path) {
    return text_after(path_basename(path), "kiln-") && !heap_is_launcher(path);
}

static void make_plan(void *context) {
    struct plan *plan = context;
    struct exec_call *call = &plan->call;
    const char *path = plan->path;
    if (!exec_call_locate(call, plan->path) || is_service(path) || !image_is_executable(path))
        return;
    plan->kind = image_kind_of(path);
    plan->is_unseen = heap_is_unseen(path, plan->kind);
    plan->session = environment_find(call->envp, HEAP_SESSION_VARIABLE "=") ?: startup.session;
    /* Another user or another root directory would get the loader's complaint, or no ledger. */
    bool can_join = ledger_is_allowed() && preload_list_can_hold(startup.library) &&
                    access(startup.library, R_OK) == 0 &&
                    (access(plan->session, W_OK) == 0 || errno == ENOENT);
    if (!can_join)
        tracker_count_unseen_child();
    call->envp = copy_environment(call->envp, can_join && image_bears_library(plan->kind),
                                  plan->environment);
    call->pid = call->pid ?: &plan->child;
    if (plan->is_unseen && !call->spawns)
        plan->is_noted = note_program(plan, getpid());
}

/* --- On the caller's stack. */

static int follow(const struct exec_call *call, struct exec_space *space) {
    struct plan *plan = (struct plan *)space->room;
    plan->call = *call;
    plan->is_unseen = false;
    plan->is_noted = false;
    int saved = errno;
    side_stack_run(&space->stack, make_plan, plan);
    errno = saved;
    int r = pass_on(&plan->call);
    saved = errno;
    if (plan->is_noted)
        unlink(plan->note);
    else if (plan->is_unseen && call->spawns && r == 0)
        side_stack_run(&space->stack, note_spawned, plan);
    errno = saved;
    return r;
}

/* The next program has the filter too, and is to run without the library. No system call is safe,
 * so a copy of the environment has no other place than the stack. */
static int pass_on_confined(struct exec_call call, size_t size) {
    tracker_count_unseen_child();
    if (environment_find(call.envp, PRELOAD_PREFIX) && size <= MAX_WORDS * sizeof(char *))
        call.envp = copy_environment(call.envp, false, alloca(size));
    return pass_on(&call);
}

int exec_call_handle(struct exec_call call) {
    if (startup.phase == PHASE_OFF || !*startup.session || startup.is_hidden)
        return pass_on(&call);
    size_t size = environment_bytes(call.envp);
    if (startup.is_confined)
        return pass_on_confined(call, size);
    struct exec_space *space = exec_space_take(sizeof(struct plan) + size);
    if (!space)
        return pass_on(&call);
    int r = follow(&call, space);
    exec_space_release(space);
    return r;
}
