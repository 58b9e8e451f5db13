/* What a program that is about to be executed would make of a preloaded library.
 *
 * Nothing here allocates or takes a lock: it runs between vfork and exec. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#if defined(__x86_64__)
#define OWN_LOADER "/lib64/ld-linux-x86-64.so.2"
#else
#define OWN_LOADER "/lib/ld-linux-aarch64.so.1"
#endif

enum image_kind {
    IMAGE_DYNAMIC,    /* loads it; also what cannot be read */
    IMAGE_STATIC,     /* takes no harm, and passes the variable on */
    IMAGE_PRIVILEGED, /* changes its user or group, so the loader ignores the variable */
    IMAGE_FOREIGN,    /* is for another machine or C library, whose loader complains */
    IMAGE_SANITIZED,  /* AddressSanitizer ends a program in which it is not the first library */
};

struct image_traits {
    enum image_kind kind;
    bool is_unknown; /* it cannot be read, or is neither ELF nor a script */
    bool is_loader;  /* OWN_LOADER itself, which runs the program that its arguments name */
    /* The system calls that it seems to make without a shared C library, as a static program or one
     * in Go does. It is a set of machine_code.h's. */
    unsigned own_calls;
};

/* For a script, those of its interpreter. */
struct image_traits image_traits_of(const char *path);
enum image_kind image_kind_of(const char *path);

static inline bool image_bears_library(enum image_kind kind) {
    return kind != IMAGE_FOREIGN && kind != IMAGE_SANITIZED;
}

bool image_is_executable(const char *path);

/* Gives the file that execvp would run, in PATH_MAX bytes, or returns false. */
bool image_search_path(const char *name, char *ret);
