/* How the processes of one heap profile, and its collector, find each other.
 *
 * A profile is the directory KILN_DIR/heap/sessions/ID until kiln-heap has stored it:
 *
 *     about   optional: the byte 1, and then keys and values, each of which ends in NUL
 *     ID      a ledger (format.h), locked for as long as its process has it mapped
 *
 * A process makes its own ledger, and the collector hands out nothing. So no program waits for the
 * collector, and a crash of both loses nothing.
 *
 * Whoever is about to add a ledger, or to start what will, holds a shared lock on the directory.
 * When no lock is held, the collector renames it to ID.ended; a process that comes later starts a
 * profile of its own. Locks tell the living from the dead in any namespace, and after any crash.
 *
 * Nothing here allocates, so it can run inside malloc, and between vfork and exec. */
#pragma once

#include <limits.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "libs/base/error.h"
#include "libs/heap_ledger/format.h"
#include "libs/heap_ledger/sampling.h"
#include "libs/preload/image.h"

#define HEAP_SESSIONS_DIR "heap/sessions"
#define HEAP_ENDED_SUFFIX ".ended"
#define HEAP_ABOUT_FILE "about"
#define HEAP_ABOUT_COMMAND "command"
#define HEAP_ABOUT_RUN "run"
#define HEAP_LIBRARY_FILE "libkiln_heap.so"

/* A hidden library looks for these two in its session before and after it loads its own copy of
 * libunwind, so that an observer can tell those files from the program's. */
#define HEAP_LOADING_MARK "loading"
#define HEAP_LOADED_MARK "loaded"

/* The signs of a program whose allocator is a checker's, and is best left alone. */
#define HEAP_SANITIZER_SYMBOL "__sanitizer_get_allocated_size"
#define HEAP_VALGRIND_PREFIX "vgpreload_"

/* sampling.h has the variables that are numbers. */
#define HEAP_VARIABLE_PREFIX "KILN_HEAP_"
#define HEAP_SESSION_VARIABLE "KILN_HEAP_SESSION"
#define HEAP_LIBRARY_VARIABLE "KILN_HEAP_LIBRARY" /* as it would stand in LD_PRELOAD */
#define HEAP_COMMAND_VARIABLE "KILN_HEAP_COMMAND" /* its id in a build's log, in hexadecimal */
/* The library takes itself and all these variables out of the environment, and follows no exec. */
#define HEAP_HIDDEN_VARIABLE "KILN_HEAP_HIDDEN"

enum {
    HEAP_ABOUT_VERSION = 1,
    LEDGER_MODE = 0600,
    /* In the mode of a ledger that could no longer be written. It stands for LEDGER_IS_CUT_OFF. */
    LEDGER_CUT_OFF_BIT = S_ISVTX,
    DEFAULT_SAMPLE_BYTES = 512 * 1024,
};

/* Makes one in `kiln_dir`, and gives its path in PATH_MAX bytes. Returns its locked descriptor. */
int heap_session_create(const char *kiln_dir, char *ret, struct error *err);
/* Gives the KILN_DIR that a session lies in, in PATH_MAX bytes. */
int heap_session_find_kiln_dir(const char *session, char *ret);
int heap_session_describe(const char *session, const char *key, const char *value);

/* For a program that starts now. */
void ledger_header_init(struct ledger_header *header, pid_t process_id, const char *program,
                        char *const *arguments);
/* Masks its secrets. ledger_header_init goes by this process's environment. */
void ledger_header_set_command(struct ledger_header *header, char *const *arguments,
                               char *const *environment);

/* Whether `ulimit -f` allows a header. A write past it would end the process. */
bool ledger_is_allowed(void);
/* Writes the header into a new ledger, and gives its path in PATH_MAX bytes. Returns its locked
 * descriptor, or -ENOENT if the session has ended. */
int ledger_create(const char *session, const struct ledger_header *header, char *ret);

/* Whether it is kiln-cc, or a link to it. That is static, but hands a profile on to its tool. */
bool heap_is_launcher(const char *path);
/* Whether the program will write no ledger itself, as a static or a setuid one does not. */
bool heap_is_unseen(const char *path, enum image_kind kind);

/* A program that is being started in a profile. An id that is not known is 0. */
struct started_program {
    const char *path;
    enum image_kind kind;
    char *const *arguments;
    char *const *environment; /* whose secrets are masked in the arguments */
    pid_t process_id;
    pid_t parent_id;
    uint64_t command_id;
};

/* If the program is unseen, writes a ledger that names it and says why. Returns whether it has.
 * `ret_path` is NULL, or takes that ledger's path in PATH_MAX bytes. */
bool ledger_note_if_unseen(const char *session, const struct started_program *program,
                           char *ret_path);
