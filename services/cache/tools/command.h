/* What the cache needs to know of a command line.
 *
 * A hit in the same checkout never depends on it: inputs and outputs are observed. It tells the
 * commands that are worth observing from those that are not, or that observation cannot account
 * for, and finds the files by which people know a command. command_parse is in lookup.h. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "libs/base/arena.h"
#include "services/cache/action/expansion.h"
#include "services/cache/action/reason.h"
#include "services/cache/action/root.h"

struct command_start;
struct description;

/* Paths are as the command spells them, or NULL. AUTO(command) releases one. */
struct command {
    struct arena arena;
    char *const *arguments; /* after the tool's name, with response files expanded */
    const struct command_rules *rules;
    enum reason reason;  /* why it cannot be cached */
    const char *culprit; /* the argument that says so */
    const char *source;  /* the first, if it has any */
    const char *operand; /* the first file that it is given, if that is no source */
    const char *output;
    const char *output_directory;
    const char *depfile;
    /* The arguments that stand for standard input as a source, and for stdout as its output. */
    const char *input_stream;
    const char *output_stream;
    bool is_question; /* it has nothing to compile or link, as with --version */
    bool preprocesses;
    bool has_unclear_file; /* a response file that `arguments` may not render faithfully */
};

/* A tool's homes: see action/root.h. Of two that nest, the first counts. */
struct homes {
    size_t count;
    struct home {
        char path[PATH_MAX]; /* without symbolic links */
        const char *alias;   /* its fixed name in the outputs */
    } items[MAX_HOMES];
    bool hold_source; /* the source is a dependency's, whatever its directory looks like */
};

/* How a tool expands its macros, or makes a trial compile: see action/expansion.h. */
struct expansion_rules {
    /* They name an output or change what is printed, and are left out. Only commands with blind
     * flags are expanded, so the list can be whole. */
    const char *const *output_flags;
    const char *const *added_flags[EXPANSION_KIND_COUNT];
    /* The text of a header to include first, or NULL. */
    const char *preludes[EXPANSION_KIND_COUNT];
    /* With a prelude: the option that names it, and whether nothing can get ahead of it. */
    const char *prelude_flag;
    bool (*prelude_comes_first)(const struct command *command);
    /* In the tool's process, before exec. May be NULL. */
    void (*prepare)(const struct roots *roots);
};

/* How to read a tool's commands. Lists end in NULL. Every member but `parse` may be left out. */
struct command_rules {
    /* Fills in the command's files, or its reason. */
    void (*parse)(struct command *command);
    /* Options whose value is the next argument, which could pass for a source. */
    const char *const *options_with_value;
    /* Why a command with this argument cannot be cached, or REASON_NONE. */
    enum reason (*refuse_argument)(const char *previous, const char *argument);
    /* They make the tool load other code. */
    const char *const *plugin_flags;
    /* A response file has an argument on each line, and names no other. Else it has words. */
    bool has_lines_in_response_files;
    /* The output is an input too, and the command is known by its tool rather than by a source. */
    bool edits_output;

    /* Whether the command is a part of the work of a driver that Kiln does not know, and so would
     * be another each time. `kiln build` then leaves it alone. */
    bool (*serves_driver)(const struct command *command);

    /* An argument that starts so counts only for a run that prints something. */
    const char *width_flag;
    /* With this argument, only flags decide whether the diagnostics have colour. */
    const char *json_flag;
    /* It fits its diagnostics to its controlling terminal, wherever they go. */
    bool uses_controlling_terminal;

    /* Adds what it may write beside its output and its depfile: see output_allowlist.h. */
    void (*list_outputs)(const struct command *command, struct buffer *allowlist);
    /* Fills in the action, and what the command leaves to the tool: see description.h. Without
     * this, it is a compile. */
    void (*describe)(struct description *description, struct command_start *ret);

    /* The first argument that is not known to be blind to paths, or NULL: see root_uses.h. Without
     * this, its commands stay in their checkouts. */
    const char *(*find_path_flag)(const struct command *command);
    /* Whether the name of an output can reach the outputs only as it is, where a search finds it.
     * Without this, no entry serves a command whose output has another name. */
    bool (*is_blind_to_output_name)(const struct command *command);
    /* An option's value may be KIND=PATH. */
    bool values_have_kinds;
    /* Its outputs hold the working directory even without debug information. */
    bool records_directory;
    /* Whether the argument at `at` puts a hash of that directory into the output. */
    bool (*hashes_directory)(char *const *at);
    /* Files that mark a working directory whose sources belong to no checkout. */
    const char *const *registry_files;
    /* Adds the homes that the command uses. `program` is the tool's path. */
    void (*find_homes)(const struct command *command, const char *program, const char *directory,
                       struct homes *ret);
    /* Sets the variables for the homes that the tool would else derive from HOME. */
    void (*name_homes)(const char *program);
    /* The options that hide the root's path from the outputs, each as OPTION=OLD=NEW. */
    const char *const *(*remap_options)(const struct command *command, const char *root);
    /* It takes those options for any source on standard input, and never warns of them. */
    bool remaps_standard_input;
    const struct expansion_rules *expansion;
};

void command_cleanup(struct command *command);

/* How many words name the compiler, as in `gcc`, `distcc gcc`, `clippy-driver rustc` and
 * `rustc +nightly`. 0 if it is not known to take more flags there. */
size_t command_count_names(char *const *argv);

/* `at` points into the command's arguments. */
enum reason command_argument_reason(const struct command *command, char *const *at);

/* Whether the option's value is the next argument. */
bool command_option_takes_value(const struct command *command, const char *option);

/* If the option `name` is at `at`, its value: joined to it, or the next argument. Else NULL. */
const char *command_option_value(char *const *at, const char *name);

/* Of the last `OPTION KEY...`, the value after the key; or NULL. */
const char *command_last_value(const struct command *command, const char *option, const char *key);

/* Of the last of these options, each as command_option_value takes it, the value; or NULL. */
const char *command_value_of_any(const struct command *command, const char *const *options);

/* The first argument after `previous`, which starts as NULL, that is neither an option nor an
 * option's value. NULL if there is none. */
char *const *command_next_operand(const struct command *command, char *const *previous);

/* Whether its one argument is among those. */
bool command_is_only(const struct command *command, const char *const *arguments);

/* Whether any argument matches one of the patterns, as text_matches_any has them. */
bool arguments_match_any(char *const *arguments, const char *const *patterns);

/* Whether an argument is OPTION=ROOT=... */
bool arguments_map_root(char *const *arguments, const char *option, const char *root);

/* With its dot, or "". */
const char *path_extension(const char *path);
