/* Preloads an agent (agent.h) into a program that has just been executed.
 *
 * The agents are part of kiln-cc's own file, and reach the loader as files in memory. LD_PRELOAD is
 * written onto the new program's stack, so no other program of the run ever sees it. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

enum agent {
    AGENT_NONE,
    AGENT_PATHS,
    AGENT_RUST, /* paths, variables and the clock */
    AGENT_COUNT,
};

/* Zero is one that has not been used. */
struct injector {
    char paths[AGENT_COUNT][48];
};

/* `pid` is stopped at its exec event, and glibc's loader is about to start. Does nothing if the
 * program preloads something already, or if anything is amiss. */
void injector_add(struct injector *injector, pid_t pid, enum agent agent);

/* Whether the path is that of an agent. */
bool injector_owns(const struct injector *injector, const char *path);
