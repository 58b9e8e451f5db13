/* One system call at which a thread has stopped, for the files that decode it. */
#pragma once

#include <limits.h>

#include "services/cache/observer/syscalls.h"

struct syscall {
    struct decoder *decoder;
    struct recorder *recorder;
    const struct syscall_rule *rule;
    pid_t pid;
    uint64_t code_address;
    const uint64_t *arguments;
    struct named_path path; /* if the rule has one */
};

struct path_storage {
    char path[PATH_MAX];
    char base[PATH_MAX];
};

static inline struct expectation refuse(const struct syscall *call, enum reason reason) {
    recorder_refuse(call->recorder, reason);
    return NO_EXPECTATION;
}

static inline uint64_t argument(const struct syscall *call, unsigned position) {
    return position ? call->arguments[position - 1] : 0;
}

struct proc_path {
    char text[64];
};

/* Of a descriptor, or of the working directory for AT_FDCWD. */
struct proc_path proc_path_of(pid_t pid, int fd);

bool read_link(const char *link, char *target);

/* Completes a path that is in `storage` with the directory that it is relative to. */
bool anchor_path(const struct syscall *call, int dir_fd, struct path_storage *storage,
                 struct named_path *ret);

bool read_path(const struct syscall *call, unsigned path, unsigned dir_fd,
               struct path_storage *storage, struct named_path *ret);

struct expectation decode_look(const struct syscall *call);

/* In decode_queries.c. */
struct expectation decode_fstat(const struct syscall *call);
struct expectation decode_stat(const struct syscall *call);
struct expectation decode_statx(const struct syscall *call);
struct expectation decode_statfs(const struct syscall *call);
struct expectation decode_clock(const struct syscall *call);
struct expectation decode_uptime(const struct syscall *call);
struct expectation decode_process_group(const struct syscall *call);
struct expectation decode_getrandom(const struct syscall *call);
struct expectation decode_host(const struct syscall *call);
struct expectation decode_getcwd(const struct syscall *call);
struct expectation decode_prctl(const struct syscall *call);
