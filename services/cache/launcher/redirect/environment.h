/* What a plan adds to a program's environment, and how that is taken out again.
 *
 * Nothing here allocates or takes a lock. Each list of words ends in NULL, or is NULL. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The values of libs/build_log/session.h's variables. */
struct redirection {
    const char *directory;
    const char *launcher;
    const char *library;
    /* If it ends in "-", the loader is to append its name for the processor. The "$" that asks for
     * this is not kept in a variable, where a build tool might expand it. */
    const char *auditor;
    /* Whether the next program's environment has them too. One that was cleared stays so: there a
     * plan adds them only for the library or the launcher, which take them out again. */
    bool is_handed_on;
    /* A program has installed a seccomp filter, which may punish a write to the build's log. */
    bool is_confined;
};

/* See plan.h. */
enum plan {
    PLAN_BARE,
    PLAN_PRELOAD,
    PLAN_AUDIT,
    /* The library sets LD_AUDIT, after this program's own loader has looked for it. */
    PLAN_PRELOAD_THEN_AUDIT,
    /* As `kiln-cc --program PATH ARGUMENTS...`. */
    PLAN_REDIRECT,
};

size_t words_count(char *const *words);

/* Returns false unless `envp` has all of a build's variables. The values stay where they are. */
bool environment_read(char *const *envp, struct redirection *ret);

/* Whether the user has taken out the build's directory alone, to keep Kiln away. */
bool environment_shuts_out(char *const *envp);

/* Gives `envp` without what an earlier plan added, and with what this one does. The list and its
 * new entries are in `room`, which is aligned and of environment_room_size bytes. */
char **environment_for(const struct redirection *redirection, enum plan plan, char *const *envp,
                       void *room);
size_t environment_room_size(const struct redirection *redirection, char *const *envp);

/* For the preloaded library, in the environment that the kernel gave. Programs find the auxiliary
 * vector behind the list's end, and they still do. */
void environment_hide_library(const struct redirection *redirection, char **envp);
