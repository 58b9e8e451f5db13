#include "services/cache/launcher/redirect/start.h"

#include <alloca.h>
#include <errno.h>
#include <string.h>

#include "libs/preload/exec_calls.h"
#include "services/cache/launcher/redirect/environment.h"
#include "services/cache/launcher/redirect/plan.h"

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

int start_by_plan(const struct start *start, const struct redirection *redirection,
                  enum plan plan) {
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
