/* The library's stand-ins for `system` and `popen`.
 *
 * The C library starts their shell with `environ`, which other threads may be reading. So that
 * stays as it is, and the command is wrapped: the shell exports what the plan adds, and becomes a
 * second shell that runs the command. */
#include <stdio.h>
#include <string.h>

#include "libs/base/cleanup.h"
#include "libs/preload/exec_calls.h"
#include "services/cache/launcher/redirect/environment.h"
#include "services/cache/launcher/redirect/plan.h"
#include "services/cache/launcher/redirect/preload.h"
#include "services/cache/launcher/redirect/wrapped_shell.h"

enum {
    MAX_ARGUMENT_BYTES = 128 * 1024, /* the kernel's limit */
    MAX_QUOTED_BYTES = 4,            /* of one byte */
};

static char *put_quoted(char *end, const char *text) {
    *end++ = '\'';
    for (; *text; text++)
        end = *text == '\'' ? stpcpy(end, "'\\''") : mempcpy(end, text, 1);
    return stpcpy(end, "'");
}

/* Returns NULL if the command is to run as it is. */
static char *wrap(const char *command) {
    struct redirection redirection;
    char **envp = environ;
    if (!command || !preload_find_build(envp, &redirection))
        return NULL;
    enum plan plan = plan_for(&redirection, _PATH_BSHELL, NULL, envp);
    if (plan == PLAN_BARE)
        return NULL;
    size_t size = environment_room_size(&redirection, envp);
    AUTO(memory) char *room = malloc(size);
    AUTO(memory) char *wrapped = malloc((size + strlen(command)) * MAX_QUOTED_BYTES);
    if (!room || !wrapped)
        return NULL;
    char *end = stpcpy(wrapped, "export");
    for (char **entry = environment_for(&redirection, plan, envp, room); *entry; entry++)
        if (*entry >= room && *entry < room + size)
            end = put_quoted(stpcpy(end, " "), *entry);
    end = stpcpy(put_quoted(stpcpy(end, BEFORE_COMMAND), command), AFTER_COMMAND);
    return end - wrapped < MAX_ARGUMENT_BYTES ? MOVE(wrapped) : NULL;
}

static __typeof__(system) *next_system;
static __typeof__(popen) *next_popen;

__attribute__((constructor)) static void resolve(void) {
    if (next_system)
        return;
    next_popen = exec_call_find_next("popen");
    next_system = exec_call_find_next("system");
}

EXPORT int system(const char *command) {
    resolve();
    AUTO(memory) char *wrapped = wrap(command);
    return next_system(wrapped ?: command);
}

EXPORT FILE *popen(const char *command, const char *modes) {
    resolve();
    AUTO(memory) char *wrapped = wrap(command);
    return next_popen(wrapped ?: command, modes);
}
