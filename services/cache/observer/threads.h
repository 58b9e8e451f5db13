/* What is known of each thread of a run. A thread or a forked process starts as a copy of the one
 * that made it, and a program starts anew. */
#pragma once

#include <stdint.h>
#include <sys/types.h>
#include <uthash.h>

#include "services/cache/observer/expectation.h"
#include "services/cache/tools/identity.h"
#include "services/cache/tools/tool.h"

struct thread {
    pid_t pid;
    const char *image; /* its executable; may be NULL */
    enum role role;
    const struct tool *tool; /* NULL for any other program, and for a nested launcher */
    bool is_for_lto;         /* a tool that runs LTO jobs, or a descendant of that */
    bool is_bash;
    bool is_starting_shell; /* bash, before it has seen any command */
    bool names_plugin;      /* in its arguments */
    bool next_is_guests;
    bool next_is_hosts;

    /* Where the code of glibc's loader lies, and whether any other code has made a call yet. */
    uint64_t loader_start;
    uint64_t loader_size;
    bool has_started;

    /* See recorder_status.c. */
    struct path_node *just_examined; /* by a stat that was its latest call */
    /* A series of stat calls that bash makes for itself, and that the thread may be in. */
    enum stat_series {
        SERIES_NONE,
        SERIES_PATH_SEARCH, /* ".", and then the directories of PATH */
        SERIES_CHDIR_WALK,  /* each directory on the way, before a chdir */
    } stat_series;
    size_t stat_series_start; /* among the run's comparisons */

    /* For a step. */
    struct {
        pid_t launcher;         /* the nested one that it is, or is a copy of; or 0 */
        bool keeps_tools;       /* it descends from a tool that runs uncached */
        bool has_stopped_child; /* and has sent no signal since */
        const char *program;    /* that it meant to start, if it is redirected */
        unsigned time_use;      /* of step/time_use.h; 0 until that is needed */
        /* These three are for step/stream_files.c. */
        unsigned question_counts[2];
        int stream_fd;
        uint64_t answer_address;
        struct expectation pending;
    } step;
    UT_hash_handle hh;
};

/* Zero is none. */
struct threads {
    struct thread *table;
    struct thread spare; /* stands in when out of memory */
};

/* The first is the launcher's own child, which counts as a tool. A thread may stop before the one
 * that made it has told of that. */
struct thread *threads_find(struct threads *threads, pid_t pid);
void threads_add_child(struct threads *threads, pid_t parent, pid_t child);
void threads_remove(struct threads *threads, pid_t pid);
