/* Preloads an agent (agent.h), and the heap profiler, into a program that has just been executed.
 *
 * The agents are part of kiln-cc's own file, and reach the loader as files in memory, so there is
 * no file to install or to mismatch. LD_PRELOAD is written onto the new program's stack, so no
 * script, macro or other program of the run ever sees it.
 *
 * The heap profiler goes the same way, and only into programs of the toolchain. A script or a macro
 * that saw it could put that into an output, which is stored under the plain command. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "libs/base/buffer.h"
#include "libs/preload/image.h"
#include "services/cache/observer/start_stack.h"
#include "services/cache/tools/tool.h"

/* A heap profile (libs/heap_ledger/session.h) for the tool to join. Zero is none. */
struct heap_profile {
    const char *session;
    const char *library;
    uint64_t command_id;
    struct buffer variables; /* each NAME=VALUE and a NUL */
};

/* Names a program in the profile if the library cannot see into its kind. */
void heap_profile_note_unseen(const struct heap_profile *profile, enum image_kind kind, pid_t pid,
                              const char *path, char *const *argv);

/* Set `heap`, which may be NULL, and leave the rest zero. */
struct injector {
    const struct heap_profile *heap;
    char paths[AGENT_COUNT][48];
    char heap_path[48];
    pid_t loaders[8]; /* in which the heap library is loading its own libraries; or 0 */
};

/* With an agent, glibc's loader must be about to start. The agent comes after what `environment`
 * preloads already. Nothing is added if anything is amiss. `tool` is the program's path. */
void injector_add(struct injector *injector, struct start_stack *stack, struct span environment,
                  enum agent agent, const char *tool);

/* Whether a thread names the path only for the sake of what is preloaded. It must see each path. */
bool injector_owns(struct injector *injector, pid_t pid, const char *path);
/* At a thread's exec and end. */
void injector_forget(struct injector *injector, pid_t pid);
