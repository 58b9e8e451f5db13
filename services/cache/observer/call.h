/* One system call at which a thread has stopped, for the files that decode it. */
#pragma once

#include <limits.h>

#include "services/cache/observer/decoder_state.h"

struct syscall;
struct step_recorder;

/* Arguments count from 1, so that 0 is none. */
struct syscall_rule {
    uint32_t number;
    struct expectation (*decode)(const struct syscall *call);
    uint8_t path;
    uint8_t dir_fd;
    uint8_t flags;
    bool keeps_link; /* does not follow a symbolic link at the path's end */
    bool may_search; /* a search along PATH may be made of such calls */
    enum {
        WHEN_ALWAYS,
        WHEN_FLAG_SET,  /* `flag` in the argument `flags` */
        WHEN_EQUAL,     /* the argument `flags` is `flag` */
        WHEN_INHERITED, /* the first argument is the number of an inherited descriptor */
    } when;
    uint32_t flag;
};

struct syscall {
    struct decoder *decoder;
    struct recorder *recorder;
    struct step_recorder *step; /* in the place of that one, for a step */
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

/* Of a connect. Returns false unless its address is a path. */
bool read_socket_path(const struct syscall *call, struct path_storage *storage,
                      struct named_path *ret);

/* Of a setresuid or a setresgid. make's posix_spawn sets the ids to what they are. */
bool keeps_ids(const struct syscall *call);

struct expectation decode_look(const struct syscall *call);
