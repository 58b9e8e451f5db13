/* Turns what a process tree does to paths into its inputs and outputs. It knows nothing of ptrace.
 *
 * Each event is reported before the kernel acts on it. Where the outcome matters, the event returns
 * an expectation, to be passed back with the call's result. */
#pragma once

#include <sys/types.h>

#include "libs/base/buffer.h"
#include "libs/base/cleanup.h"
#include "libs/base/digest.h"
#include "services/cache/action/cause.h"
#include "services/cache/action/root.h"
#include "services/cache/action/stamp.h"
#include "services/cache/observer/agent/agent.h"
#include "services/cache/observer/injector.h"
#include "services/cache/observer/threads.h"

struct step_options;

struct recorder_options {
    /* For a declared step, which has a recorder of its own: see step/recorder.h. Else NULL. */
    const struct step_options *step;
    const struct disk *disk;
    const char *directory; /* the run's working directory, without symbolic links */
    /* As the command spells them, or NULL. */
    const char *source;
    const char *depfile;
    const char *archive;  /* the one file that the run may both read and change */
    bool has_keyed_input; /* standard input is a source, and its bytes are part of the key */
    struct roots roots;
    const char *temporary_directory; /* $TMPDIR, or NULL */
    /* If the launcher has added a flag for a profile: where that goes, and a library that it takes.
     * They are neither inputs nor outputs. */
    const char *profile_flag;
    const char *profile_path;
    const char *profile_library;
    const struct heap_profile *heap; /* may be NULL. Its session is no input or output either */
    /* Called before the run writes into a file that has other names, one of which may be the
     * store's. May be NULL. */
    void (*unshare)(void *context, const char *path);
    /* Called once the run has opened an output for writing, or renamed a file to one, so that
     * other writers are noticed from then on. May be NULL. */
    int (*watch)(void *context, const char *path, bool is_renamed);
    /* Gives the SHA-256 of the file with that stamp. Needed only with an archive. */
    int (*digest)(void *context, const char *path, const struct stamp *stamp, struct digest *ret);
    void *context;
};

struct recorder;
int recorder_new(const struct recorder_options *options, struct recorder **ret);
void recorder_free(struct recorder *recorder);
DEFINE_AUTO(recorder)

/* Who makes the calls that follow. At first it is a tool. */
struct caller {
    struct thread *thread;
    bool is_loader; /* the code of glibc's loader */
    bool is_guest;  /* that of a macro, inside rustc */
    bool is_host;   /* rustc's own, as its agent has said */
};

void recorder_set_caller(struct recorder *recorder, const struct caller *caller);

/* A path as a process named it. */
struct named_path {
    const char *base; /* the directory that it is relative to; NULL for the run's own */
    const char *path;
    bool follow; /* a symbolic link at its end */
};

/* `pid` is 0 where the call only resolves the path. */
struct expectation recorder_look(struct recorder *recorder, pid_t pid, struct named_path path);
struct expectation recorder_read_link(struct recorder *recorder, struct named_path path);
/* The same for a call that also gives times, the owner and the inode, as stat does. */
struct expectation recorder_examine(struct recorder *recorder, struct named_path path);
struct expectation recorder_open(struct recorder *recorder, pid_t pid, struct named_path path,
                                 int flags, mode_t mode);
struct expectation recorder_execute(struct recorder *recorder, struct named_path path);
struct expectation recorder_connect(struct recorder *recorder, struct named_path path);
struct expectation recorder_make_directory(struct recorder *recorder, struct named_path path,
                                           mode_t mode);
struct expectation recorder_remove(struct recorder *recorder, struct named_path path);
struct expectation recorder_rename(struct recorder *recorder, pid_t pid, struct named_path from,
                                   struct named_path to, bool replaces);
/* A call on a descriptor that the run has inherited. */
void recorder_use_inherited(struct recorder *recorder, bool is_standard_input);
/* Call it first, for a path that is only tested or executed. Returns true if that is a step of a
 * search along PATH which finds nothing, and then there is no more to record. */
bool recorder_searches_in_vain(struct recorder *recorder, const char *path);
void recorder_change_directory(struct recorder *recorder);
void recorder_list(struct recorder *recorder, const char *directory);
void recorder_set_mode(struct recorder *recorder, struct named_path path);
struct expectation recorder_truncate(struct recorder *recorder, pid_t pid, struct named_path path);
void recorder_set_times(struct recorder *recorder, struct named_path path);
/* A process has read or changed its umask. */
void recorder_use_umask(struct recorder *recorder);

/* `result` is the call's return value, or a negative errno. */
void recorder_confirm(struct recorder *recorder, struct expectation expectation, int64_t result);

/* A call that an agent made unobserved, some time ago. */
struct past_call {
    struct named_path path;
    enum note_kind kind;
    const struct stamp *stamp; /* of what it found; NULL for nothing */
    const char *resolved;      /* by realpath */
};
void recorder_recall(struct recorder *recorder, const struct past_call *call);

/* The caller now runs `image` with these NUL-separated arguments. Returns the agent for it. */
enum agent recorder_program_started(struct recorder *recorder, const char *image,
                                    struct span arguments);
/* That program's variables, each with its NUL, may name libraries to preload. */
void recorder_add_environment(struct recorder *recorder, struct span environment);
void recorder_process_ended(struct recorder *recorder, pid_t pid, int wait_status);
/* A process is about to get that signal. */
void recorder_take_signal(struct recorder *recorder, int signal_number);

/* A stat of an open file. Where it is heeded, the recorder wants the file's path. */
enum asker {
    ASKER_C_LIBRARY, /* fstat, in that library's code */
    ASKER_STATX,
    ASKER_OTHER,
};
bool recorder_heeds_descriptors(const struct recorder *recorder);
void recorder_examine_descriptor(struct recorder *recorder, const char *path, enum asker asker);

void recorder_read_clock(struct recorder *recorder);
/* Until then, bash has read the clock and examined directories only for itself. */
void recorder_end_shell_start(struct recorder *recorder);
/* Or another figure that changes by itself, such as free memory. */
void recorder_read_uptime(struct recorder *recorder);
/* As getrandom's arguments say. */
void recorder_take_chance(struct recorder *recorder, uint64_t size, unsigned flags);
/* For its name, or for the user. */
void recorder_ask_for_host(struct recorder *recorder);
/* It opens a message queue or a semaphore. */
void recorder_use_ipc(struct recorder *recorder);
/* It has needed more of something than another run may be allowed. */
void recorder_depend_on_limits(struct recorder *recorder);
/* `parent` has started a thread. */
void recorder_start_thread(struct recorder *recorder, const struct thread *parent);
/* For the path of its working directory. */
void recorder_ask_for_directory(struct recorder *recorder);

/* What an agent reports. */
void recorder_hear_from_agent(struct recorder *recorder);
void recorder_read_variable(struct recorder *recorder, const char *name);
/* A macro has got hold of a root's path. */
void recorder_learn_path(struct recorder *recorder);
/* It reads a link of /proc that leads to its working directory or to an open file. */
void recorder_read_own_link(struct recorder *recorder);
/* It turns a time into a date. */
void recorder_tell_time(struct recorder *recorder);

/* Whether a descendant that outlives the tool is about to end, and should be waited for. */
bool recorder_expects_straggler(const struct recorder *recorder);

/* The run cannot be cached. The first reason stands. */
void recorder_refuse(struct recorder *recorder, enum reason reason);
bool recorder_is_refused(const struct recorder *recorder);

/* Whether what the run has done to files so far would do no harm if it were done again. */
bool recorder_is_repeatable(const struct recorder *recorder);

/* Whether it ran a setuid or setgid program, which does not gain its rights while observed. */
bool recorder_saw_setuid(const struct recorder *recorder);

/* Whether it has gone for its stdout or stderr by a path, and so finds the launcher's pipe. */
bool recorder_reaches_stream(const struct recorder *recorder);

/* After the last process: appends an input set and a result, or returns why there are none.
 * Inside a step it may do both, if the reason is one that the step has been declared free of. */
enum reason recorder_finish(struct recorder *recorder, int wait_status, struct buffer *observation);
/* Whether a failure of the run would be the tools' own verdict on their inputs, as far as the run's
 * processes show. The rest is up to tools/failure.h. */
bool recorder_may_store_failure(const struct recorder *recorder);
/* Whether one of its processes has got a signal, or ended with a status that no plain error has. */
bool recorder_saw_crash(const struct recorder *recorder);
/* The path that goes with that reason, or "". */
const char *recorder_culprit(const struct recorder *recorder);
