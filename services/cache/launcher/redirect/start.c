#include "services/cache/launcher/redirect/start.h"

#include <alloca.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "libs/build_log/programs.h"
#include "libs/preload/exec_calls.h"
#include "services/cache/launcher/redirect/environment.h"
#include "services/cache/launcher/redirect/plan.h"
#include "services/cache/launcher/redirect/process_clock.h"

static int run_launcher(const struct start *start, const char *launcher, char *const *envp) {
    size_t count = words_count(start->argv);
    if (count > MAX_WORDS)
        return -E2BIG;
    char **argv = alloca((count + 4) * sizeof(*argv));
    argv[0] = "kiln-cc";
    argv[1] = PROGRAM_FLAG;
    argv[2] = (char *)start->path;
    memcpy(argv + 3, start->argv, (count + 1) * sizeof(*argv));
    return start->run(start, launcher, argv, envp);
}

static __attribute__((noinline)) int
run_by_plan(const struct start *start, const struct redirection *redirection, enum plan plan) {
    size_t size = environment_room_size(redirection, start->envp);
    if (size > MAX_WORDS * sizeof(char *))
        return start->run(start, NULL, start->argv, start->envp);
    void *room = alloca(size);
    char **envp = environment_for(redirection, plan, start->envp, room);
    int r = plan == PLAN_REDIRECT ? run_launcher(start, redirection->launcher, envp)
                                  : start->run(start, NULL, start->argv, envp);
    /* What was added may have made the arguments just too long. */
    if (r == 0 || plan == PLAN_BARE || (plan != PLAN_REDIRECT && r != -E2BIG))
        return r;
    return start->run(start, NULL, start->argv,
                      environment_for(redirection, PLAN_BARE, start->envp, room));
}

static __attribute__((noinline)) void note_start(const struct start *start, const char *directory,
                                                 pid_t pid, uint64_t time_ns) {
    struct program_start record = {(uint64_t)pid, (uint64_t)start->parent_pid, time_ns,
                                   .flags = start->is_noted_late ? PROGRAM_IS_NOTED_LATE : 0};
    if (pid == start->parent_pid)
        record.earlier_cpu_ns = process_clock_usage().cpu_ns;
    program_log_add_start(directory, &record, start->path, start->argv, start->envp);
}

int start_by_plan(const struct start *start, const struct redirection *redirection,
                  enum plan plan) {
    if (redirection->is_confined || !*start->path)
        return run_by_plan(start, redirection, plan);
    uint64_t time_ns = process_clock_now_ns();
    if (start->spawned) {
        int r = run_by_plan(start, redirection, plan);
        if (r == 0)
            note_start(start, redirection->directory, *start->spawned, time_ns);
        return r;
    }
    pid_t pid = getpid();
    note_start(start, redirection->directory, pid, time_ns);
    int r = run_by_plan(start, redirection, plan);
    program_log_add_end(
        redirection->directory,
        &(struct program_end){(uint64_t)pid, time_ns, .ending = ENDING_NOT_STARTED});
    return r;
}
