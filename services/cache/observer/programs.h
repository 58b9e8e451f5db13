/* What a program that a run executes means for the cache. */
#pragma once

#include "libs/base/buffer.h"
#include "services/cache/observer/threads.h"

/* The file that the kernel loads for `program` with no system call to show for it: its ELF loader
 * or its #! interpreter. Writes PATH_MAX bytes at most; returns false if there is none. */
bool program_interpreter(const char *program, char *ret);

/* Whether glibc's loader starts it. */
bool program_uses_glibc(const char *program);

/* Without the vDSO, glibc before 2.22 reads the clock through the vsyscall page, which kernels need
 * not have. */
bool program_needs_vdso(const char *program);

/* What the programs of one run add up to. Zero is none yet. */
struct programs {
    const char *profile_flag; /* as in recorder.h */
    struct run_notes notes;
    unsigned conditions;
    bool has_any;
    bool has_tool;          /* one that is not just a helper */
    bool has_other_program; /* one that is no tool of the table, such as a script */
    bool names_time_macro;  /* in its arguments */
    bool has_lto_make;      /* which a tool runs to compile in parallel */
    /* Of the tools so far. The recorder asks for these at nearly every call. */
    const struct host_rules *host;
    bool has_linker;
    /* Tools whose agent has not yet been heard from, and which so may have read any variable. */
    int unreported_count;
    int unreported_host_count;
    int unreported_compiler_count; /* of C and its kin */
};

/* `thread` has become `image`, a resolved executable, with these NUL-separated arguments. Fills in
 * what that makes of the thread, and returns the agent that suits it. Appends the names, each with
 * its NUL, of the variables that the program uses where no agent sees it. */
enum agent programs_add(struct programs *programs, const char *image, struct span arguments,
                        struct thread *thread, struct buffer *variables);
