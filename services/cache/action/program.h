/* The programs of a toolchain, by their names. */
#pragma once

#include <stdbool.h>

enum program {
    PROGRAM_FOREIGN,
    PROGRAM_DRIVER,       /* gcc, c++, x86_64-linux-gnu-g++-12, clang-14 */
    PROGRAM_GCC_COMPILER, /* cc1 and its kin */
    PROGRAM_LINKER,
    PROGRAM_ARCHIVER,
    PROGRAM_RANLIB,
    PROGRAM_RUSTC, /* and clippy-driver */
    PROGRAM_RUSTUP,
    PROGRAM_HELPER, /* the assembler and the like */
};

enum program program_of(const char *path);
