/* The entry points of a libFuzzer program with several targets: fuzzer --target=NAME [OPTION...].
 * Without a target it lists them. */
#pragma once

#include "libs/base/buffer.h"

struct fuzz_target {
    const char *name;
    void (*run)(struct span input);
    const void *context;
};

/* The program defines this, and ends it with a row of zeros. */
extern const struct fuzz_target fuzz_targets[];

/* Of the target that runs. */
const void *fuzz_context(void);
/* The value of --NAME=VALUE, given "--NAME="; or NULL. */
const char *fuzz_option(const char *prefix);
