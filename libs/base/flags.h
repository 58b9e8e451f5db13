/* Command-line flags from a table.
 *
 * `--max-calls N` is also `--max-calls=N` and the variable KILN_MAX_CALLS; the command line wins,
 * and an empty variable is unset. A switch is `--name`, or takes `=true` or `=false`. A flag that
 * is not given keeps the value that its target has. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "libs/base/error.h"

enum flag_type {
    FLAG_SWITCH, /* bool */
    FLAG_TEXT,   /* const char *, which points into argv or the environment */
    FLAG_NUMBER, /* uint32_t */
    FLAG_SIZE,   /* uint64_t bytes, as 4096, 500M, 1.5G or 10GiB; the units are powers of 1024 */
    FLAG_TIME,   /* uint64_t nanoseconds, as 800, 250us, 1.5ms or 2s */
    FLAG_CHOICE, /* an enum: the index of the word in `value_name`, "text|json" */
    FLAG_LIST,   /* struct flag_list: a text that may be given again and again */
    FLAG_TABLE,  /* `target` is another table, included here */
    /* The same, for flags that would be out of place as variables, and have none. */
    FLAG_BARE_TABLE,
};

/* AUTO(vector) releases one. */
struct flag_list {
    const char **items;
    size_t count;
    size_t capacity;
};

/* A table ends with a row of zeros. A name of one letter takes one dash, and has no variable. */
struct flag {
    const char *name;
    enum flag_type type;
    void *target;
    const char *value_name;
    const char *help;
};

enum {
    FLAGS_HELP = 1,
    FLAGS_VERSION,
};

/* Parses `arguments`, which end in NULL and must all be flags. Returns 0, FLAGS_HELP,
 * FLAGS_VERSION or -EINVAL. */
int flags_parse(const struct flag *flags, char *const *arguments, struct error *err);

/* Moves what is neither a flag nor a flag's value, and all after "--", out of `arguments` into a
 * new array that ends in NULL. Returns NULL when out of memory. */
char **flags_take_operands(const struct flag *flags, char **arguments);

/* Reads a FLAG_SIZE. Returns 0 or -EINVAL. */
int flags_parse_size(const char *text, uint64_t *ret);

void flags_print(const struct flag *flags, FILE *out);

/* flags_parse for a main function: prints the help, the version or the error. Returns the status
 * to exit with, or -1 to go on. */
int flags_handle(const char *program, const char *summary, const struct flag *flags,
                 char *const *arguments);
