/* For a preloaded library: stands in for the functions that execute a program, and brings each of
 * their calls to the library's own exec_call_handle.
 *
 * `system` and `popen` are not among them: their shell gets `environ` as it is. Nothing here
 * allocates or takes a lock, since it runs between vfork and exec. */
#pragma once

#include <spawn.h>
#include <stdbool.h>

#define EXPORT __attribute__((visibility("default")))

enum {
    /* Copies are on the stack, which may be a thread's. Past these a call is best left alone. */
    MAX_WORDS = 1 << 17,
    MAX_PRELOAD_BYTES = 1 << 15,
};

struct exec_call {
    const char *file;
    char *const *argv;
    char *const *envp;
    bool searches;
    /* Of posix_spawn. */
    bool spawns;
    pid_t *pid;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

/* These two return what the function that was called is to return. */
int exec_call_handle(struct exec_call call);
int exec_call_pass_on(struct exec_call call);

/* The function that this library stands in for. A library may bring its own way to find it. */
void *exec_call_find_next(const char *name);

/* Gives the file that it would run, in PATH_MAX bytes, or returns false. */
bool exec_call_locate(const struct exec_call *call, char *ret);

/* Up to a NULL. Accepts NULL. */
size_t exec_count_words(char *const *words);
