/* The programs of a build while its log is read: libs/build_log/programs.h has the records.
 *
 * Records name processes by their ids, which come round again, so an id stands for the latest
 * program that had it. A record of a process that is not known yet gets a blank program, which a
 * start from an earlier time then fills in. */
#pragma once

#include "libs/base/id_map.h"
#include "libs/base/vector.h"
#include "libs/build_log/programs.h"

#define TINY_PROGRAM_NS UINT64_C(20000000)

enum {
    /* Further ones are only counted. */
    MAX_PROGRAMS = 1 << 22,
    /* In a run, beside its commands. */
    MAX_KEPT_PROGRAMS = 100000,
};

enum process_state {
    PROCESS_RUNNING,
    PROCESS_EXITED,
    PROCESS_REAPED,
};

/* Programs are named by their index plus 1, and 0 is none. */
struct logged_program {
    uint64_t start_ns;
    uint64_t end_ns;
    uint64_t cpu_ns; /* while it runs, what its process had used before */
    char *words;     /* NULL if it is blank, or sure to be folded */
    uint32_t parent;
    uint32_t first;   /* of its process */
    uint32_t command; /* the index of the one that it is, plus 1 */
    uint32_t peak_kib;
    uint16_t words_size;
    uint8_t state;
    uint8_t exit_status;
    bool is_command;
    bool is_known; /* neither blank, nor taken back */
};

/* Zero is none. AUTO(processes) releases one. */
struct processes {
    VECTOR(struct logged_program) programs;
    struct id_map latest; /* by process id */
    uint32_t top;         /* the build's command */
    uint64_t dropped_count;
    /* Of the programs that have ended and still have their words, apart from commands. */
    uint64_t worded_count;
    /* 0 while there are few programs. After that, all shorter ones are sure to be folded. */
    uint64_t fold_below_ns;
};
void processes_cleanup(struct processes *processes);

static inline struct logged_program *processes_at(const struct processes *processes,
                                                  uint32_t program) {
    return &processes->programs.items[program - 1];
}

/* The records' times must be those since the build's start. */
int processes_add_start(struct processes *processes, const struct program_start *start);
int processes_add_end(struct processes *processes, const struct program_end *end);

/* Gives the program that a process runs at that time, which may be blank; or 0 if there is no room
 * for one. */
int64_t processes_find(struct processes *processes, uint64_t pid, uint64_t time_ns);

/* Ends a program that still runs, and those before it in its process. */
void processes_end(struct processes *processes, uint32_t program, const struct program_end *end);
