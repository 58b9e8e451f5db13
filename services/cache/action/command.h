/* What the cache needs to know of a command line.
 *
 * A hit in the same checkout never depends on it: inputs and outputs are observed. It tells the
 * commands that are worth observing from those that are not, or that observation cannot account
 * for, and finds the files by which people know a command. */
#pragma once

#include <stdbool.h>

#include "libs/base/arena.h"
#include "services/cache/action/reason.h"

enum family {
    FAMILY_C, /* gcc, clang, and linkers */
    FAMILY_RUST,
    FAMILY_ARCHIVER,
};

/* Paths are as the command spells them, or NULL. AUTO(command) releases one. */
struct command {
    struct arena arena;
    char *const *arguments; /* after the tool's name, with response files expanded */
    enum family family;
    enum reason reason;  /* why it cannot be cached */
    const char *culprit; /* the argument that says so */
    const char *source;  /* the first, if it compiles any */
    const char *output;
    const char *output_directory;
    const char *depfile;
    bool preprocesses;
    bool is_linker;        /* called directly, and not through a driver */
    bool has_unclear_file; /* a response file that `arguments` may not render faithfully */
};

void command_parse(char *const *argv, struct command *ret);
void command_cleanup(struct command *command);

/* How many words name the compiler, as in `gcc`, `distcc gcc`, `clippy-driver rustc` and
 * `rustc +nightly`. 0 if it is not known to take more flags there. */
size_t command_count_names(char *const *argv);

/* Why a tool of the family cannot be cached with this one argument, or REASON_NONE. */
enum reason command_argument_reason(enum family family, const char *argument);

/* Whether the option's value is the next argument. */
bool command_option_takes_value(enum family family, const char *option);
/* If the option `name` is at `at`, its value: joined to it, or the next argument. Else NULL. */
const char *command_option_value(char *const *at, const char *name);

/* By its extension, for gcc and clang. */
bool command_is_source(const char *path);
