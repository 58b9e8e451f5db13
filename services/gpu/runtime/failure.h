/* The public interface has no `struct error` among its arguments. Each thread has one instead. */
#pragma once

#include "services/gpu/runtime/api.h"

struct error *failure_of_thread(void);

/* These yield `code`, in a way that the static analyzer can follow. */
#define fail(code, ...) FAIL_THROUGH(error_set, code, __VA_ARGS__)
/* Puts context before the message of a failure that has just been described. */
#define fail_within(code, ...) FAIL_THROUGH(error_wrap, code, __VA_ARGS__)
#define FAIL_THROUGH(describe, code, ...)                         \
    ({                                                            \
        int failure_code = (code);                                \
        describe(failure_of_thread(), failure_code, __VA_ARGS__); \
        failure_code;                                             \
    })

static inline int fail_for_memory(void) {
    return fail(-ENOMEM, "out of memory");
}

/* For a system call. */
int fail_with_errno(const char *what);

/* A later version may give these a meaning, so a value there must not be ignored. */
#define check_reserved(object) check_zeros((object)->reserved, ARRAY_SIZE((object)->reserved))
int check_zeros(const uint64_t *words, size_t count);
