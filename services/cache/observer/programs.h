/* What a program that a run executes means for the cache. */
#pragma once

#include "libs/base/buffer.h"
#include "services/cache/common/reason.h"

/* The file that the kernel loads for `program` with no system call to show for it: its ELF loader
 * or its #! interpreter. Writes PATH_MAX bytes at most; returns false if there is none. */
bool program_interpreter(const char *program, char *ret);

/* What the programs of one run add up to. Zero is none yet. */
struct programs {
    uint64_t driver; /* a hash of the path of the first gcc or clang; 0 if none ran */
    bool has_compiled;
    unsigned conditions;
    enum reason reason;
};

enum program_kind {
    PROGRAM_FOREIGN,
    PROGRAM_TOOLCHAIN,
    PROGRAM_GCC_COMPILER, /* cc1 and its kin */
};

/* `image` is the resolved executable, `arguments` its command line, separated by NULs. */
enum program_kind programs_add(struct programs *programs, const char *image, struct span arguments);
