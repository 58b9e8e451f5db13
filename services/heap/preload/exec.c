/* How the profile follows what a program executes. All of this may run between vfork and exec. */
#include <alloca.h>
#include <signal.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "libs/preload/exec_calls.h"
#include "libs/preload/list.h"
#include "services/heap/preload/environment.h"
#include "services/heap/preload/startup.h"
#include "services/heap/preload/stepper.h"
#include "services/heap/preload/tracker.h"

enum {
    NEEDED_STACK_BYTES = 48 * 1024,
    PAGE_BYTES = 4096,
};

struct target {
    const char *path;
    const char *session;
    enum coverage coverage;
    bool takes_library;
};

static int note_unseen(const struct exec_call *call, const struct target *target, pid_t id,
                       char *ret) {
    struct ledger_header header;
    ledger_header_init(&header, id, target->path, NULL);
    ledger_header_set_command(&header, call->argv, call->envp);
    header.parent_id = (uint32_t)(call->spawns ? getpid() : getppid());
    header.command_id = startup.command_id;
    return ledger_note_unseen(target->session, &header, target->coverage, ret);
}

static int pass_on(struct exec_call call) {
    if (call.spawns)
        return exec_call_pass_on(call);
    tracker_set_ending(ENDING_EXEC);
    int r = exec_call_pass_on(call);
    tracker_set_ending(ENDING_NONE);
    return r;
}

/* Names the program in the profile, as it will not do so itself. */
static __attribute__((noinline)) int pass_on_unseen(struct exec_call call,
                                                    const struct target *target) {
    char note[PATH_MAX];
    pid_t id = 0;
    bool is_noted = !call.spawns && note_unseen(&call, target, getpid(), note) == 0;
    call.pid = call.pid ?: &id;
    int r = pass_on(call);
    int saved = errno;
    if (is_noted)
        unlink(note);
    else if (call.spawns && r == 0)
        note_unseen(&call, target, *call.pid, note);
    errno = saved;
    return r;
}

/* A build tool may clear the environment, so what is missing is put back. */
static int pass_on_followed(struct exec_call call, const struct target *target) {
    const char *others = environment_find(call.envp, PRELOAD_PREFIX) ?: "";
    size_t variable_count = exec_count_words(call.envp);
    size_t size = sizeof(PRELOAD_PREFIX ":") + strlen(startup.library) + strlen(others);
    if (variable_count > MAX_WORDS || size > MAX_PRELOAD_BYTES)
        return pass_on(call);
    char *preload = alloca(size);
    char *end = stpcpy(preload, PRELOAD_PREFIX);
    if (target->takes_library && !preload_list_has(others, startup.library) &&
        !strstr(others, HEAP_LIBRARY_FILE))
        end = stpcpy(stpcpy(end, startup.library), *others ? ":" : "");
    stpcpy(end, others);
    if (!target->takes_library && (!*others || !preload_list_remove(preload, startup.library)))
        preload = NULL;

    char **entries = alloca((variable_count + MAX_OWN_VARIABLES + 2) * sizeof(*entries));
    size_t count = 0;
    for (size_t i = 0; i < variable_count; i++)
        if (!text_after(call.envp[i], PRELOAD_PREFIX))
            entries[count++] = call.envp[i];
        else if (preload)
            entries[count++] = MOVE(preload);
    if (preload)
        entries[count++] = preload;
    environment_add_own(entries, &count);
    call.envp = entries;
    return target->coverage == COVERAGE_FULL ? pass_on(call) : pass_on_unseen(call, target);
}

/* A service would outlive the profile, and keep it from being stored. */
static bool is_service(const char *path) {
    return text_after(path_basename(path), "kiln-") && !heap_is_launcher(path);
}

/* A crash handler's stack, or a thread's, may be too small for the paths and the copies. */
static bool has_room(const struct exec_call *call) {
    size_t needed = NEEDED_STACK_BYTES + exec_count_words(call->envp) * sizeof(char *);
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    stack_t other;
    if (sigaltstack(NULL, &other) == 0 && (other.ss_flags & SS_ONSTACK))
        return here - (uintptr_t)other.ss_sp > needed;
    for (size_t depth = PAGE_BYTES; depth <= needed; depth += PAGE_BYTES)
        if (!memory_is_readable(here - depth))
            return false;
    return true;
}

static __attribute__((noinline)) int follow(struct exec_call call, int saved) {
    char path[PATH_MAX];
    if (!exec_call_locate(&call, path) || is_service(path) || !image_is_executable(path)) {
        errno = saved;
        return pass_on(call);
    }
    enum image_kind kind = image_kind_of(path);
    struct target target = {
        .path = path,
        .session = environment_find(call.envp, HEAP_SESSION_VARIABLE "=") ?: startup.session,
        .coverage = kind != IMAGE_DYNAMIC && heap_is_launcher(path) ? COVERAGE_FULL
                                                                    : coverage_of_image(kind),
    };
    /* Another user or another root directory would get the loader's complaint, or no ledger. */
    bool can_join = ledger_is_allowed() && preload_list_can_hold(startup.library) &&
                    access(startup.library, R_OK) == 0 &&
                    (access(target.session, W_OK) == 0 || errno == ENOENT);
    target.takes_library = can_join && image_bears_library(kind);
    if (!can_join)
        tracker_count_unseen_child();
    errno = saved;
    return pass_on_followed(call, &target);
}

int exec_call_handle(struct exec_call call) {
    if (startup.phase == PHASE_OFF || !*startup.session || startup.is_hidden)
        return pass_on(call);
    /* The next program has the filter too. */
    if (startup.is_confined) {
        tracker_count_unseen_child();
        return pass_on_followed(call, &(struct target){.takes_library = false});
    }
    int saved = errno;
    if (has_room(&call))
        return follow(call, saved);
    errno = saved;
    return pass_on(call);
}
