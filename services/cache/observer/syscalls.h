/* The system calls that are observed, as one table that both the filter and the decoder follow. */
#pragma once

#include <linux/audit.h>
#include <sys/ptrace.h>

#include "services/cache/observer/cpu_pinning.h"
#include "services/cache/observer/filter.h"
#include "services/cache/observer/journals.h"

#if defined(__x86_64__)
#define NATIVE_AUDIT_ARCH AUDIT_ARCH_X86_64
#elif defined(__aarch64__) && !defined(__AARCH64EB__)
#define NATIVE_AUDIT_ARCH AUDIT_ARCH_AARCH64
#else
#error "Kiln observes system calls on x86-64 and AArch64 only"
#endif

/* What the decoder keeps about a whole process tree. */
struct decoder {
    struct recorder *recorder;
    const struct inherited *inherited;
    bool left_directory; /* some process has changed its working directory */
    bool used_umask;     /* some process may have changed its umask */
    mode_t umask;        /* the run's own */
    bool disturbed;      /* some process tried what cannot work while it is observed */
    bool is_confined;    /* some process has given up rights */
    struct cpu_pinning cpu_pinning;
    struct injector injector;
    struct journals journals;
    struct threads threads;
};

struct syscall;

/* Arguments count from 1, so that 0 is none. */
struct syscall_rule {
    uint32_t number;
    struct expectation (*decode)(const struct syscall *call);
    uint8_t path;
    uint8_t dir_fd;
    uint8_t flags;
    bool keeps_link; /* does not follow a symbolic link at the path's end */
    enum {
        WHEN_ALWAYS,
        WHEN_FLAG_SET,  /* `flag` in the argument `flags` */
        WHEN_EQUAL,     /* the argument `flags` is `flag` */
        WHEN_INHERITED, /* the first argument is the number of an inherited descriptor */
    } when;
    uint32_t flag;
};

extern const struct syscall_rule syscall_rules[];
extern const size_t syscall_rule_count;

/* Tells the recorder of the call that `pid` is about to make. */
struct expectation decoder_enter(struct decoder *decoder, pid_t pid,
                                 const struct __ptrace_syscall_info *info);

/* Tells the recorder of the notes that were last taken from the journal of `pid`. */
void decoder_replay_journal(struct decoder *decoder, pid_t pid);

/* Tells the recorder of the program that `pid` has just become, and gives that its agent. */
void decoder_program_started(struct decoder *decoder, pid_t pid);
