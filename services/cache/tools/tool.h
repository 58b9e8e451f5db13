/* What Kiln knows of a tool. The rest of the cache knows actions, and no tool by name.
 *
 * Observation finds what a run read and wrote. It cannot tell that a compiler reads the clock to no
 * effect, or what a flag does with a path. A struct tool answers such questions:
 *
 * 1. Is this program mine? By its name in table.h, and by `marks`.
 * 2. What are this command's subject and outputs? By `command`.
 * 3. Which of its looks and edits are harmless? By `run`.
 * 4. What else must an entry depend on? By `entry`.
 * 5. May an entry move to another checkout? By `move`.
 *
 * One run mixes tools, such as a driver, a compiler and a linker. The observer asks about each
 * program that is executed, and an entry keeps the set of all that took part.
 *
 * Every member but `marks` may be left out. A tool that says nothing else is cached exactly as it
 * is observed, and its entries stay in their checkout. */
#pragma once

#include "services/cache/action/expansion.h"
#include "services/cache/action/result.h"
#include "services/cache/tools/command.h"
#include "services/cache/tools/file_formats.h"
#include "services/cache/tools/path_review.h"
#include "services/cache/tools/table.h"

/* A list of strings that ends in NULL. */
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* The library that the observer preloads into the tool: see observer/agent/agent.h. */
enum agent {
    AGENT_TOOL,     /* reports variables and paths */
    AGENT_COMPILER, /* also a C compiler's uses of time */
    AGENT_HOST,     /* variables, paths, and what guests ask for */
    AGENT_WATCHING, /* takes that one's place in an expansion: see watch.h */
    AGENT_COUNT,
    AGENT_NONE = AGENT_COUNT,
};

/* What the programs of a run have told of themselves so far. */
struct run_notes {
    tool_set tools;
    enum reason reason; /* why it cannot be cached; the first stands */
    bool has_straggler; /* a process of its own may outlive the tool for a moment */
    /* Gives a file that must be absent because of this output, in PATH_MAX bytes. May be NULL. */
    bool (*name_stale_file)(const char *output, char *ret);
};

/* For a host: a tool that searches directories for libraries, and runs some of them, its guests, in
 * its own process. */
struct host_rules {
    const char *guest_name; /* for messages */
    enum tool_id guest_tool;
    /* The next directory that the arguments name after `*at`, which starts as NULL; or NULL. In an
     * indirect one it looks only for the dependencies of other libraries. */
    const char *(*next_search_directory)(struct span arguments, const char **at,
                                         bool *ret_is_indirect);
    bool (*is_library_name)(const char *name);
    /* Whether it writes a file of this name only once all macros have been expanded. */
    bool (*follows_expansion)(const char *name);
    /* A filter tells which names count in such a directory: see input_set.h. */
    void (*filter_add)(struct buffer *filter, const char *name, bool is_indirect);
    void (*filter_exclude)(struct buffer *filter, const char *name);
    bool (*filter_admits)(const char *filter, int dir_fd, const char *name);
    /* Whether the file is a guest, and then whether it can read any variable, the host or
     * the user. */
    bool (*is_guest)(const char *path, bool *ret_reads_all);
    /* Whether a guest can learn more of an open file than its size. */
    bool (*guest_can_stat_descriptor)(const char *path);
};

struct run_rules {
    enum agent agent;
    const struct host_rules *host;
    /* A run of such tools alone is not cached, unless the command itself names one that has rules
     * for its commands. */
    bool is_helper;
    /* Its rules only add checks, so they also apply to a wrapper that has its name. */
    bool counts_by_name;
    /* It runs its jobs through a makefile of its own, in which every target is out of date. */
    bool runs_lto_jobs;
    /* It asks for the real path of each system header, and may then call the header by that. */
    bool resolves_system_headers;
    /* It opens /dev/tty only for the width, which is part of the terminal's condition. */
    bool opens_terminal;
    /* It has C's preprocessor, whose uses of time only its agent can see. */
    bool has_preprocessor;
    /* It makes no call to read an empty file. */
    bool skips_empty_files;
    /* It loads the time zone even for SOURCE_DATE_EPOCH, and its agent reports any other time. */
    bool loads_zone_for_epoch;
    /* It loads the time zone as it starts, and puts no date into anything. */
    bool loads_zone_in_vain;
    /* It reads the clock only where that has an effect, so a run that does is not cached. */
    bool heeds_clock;
    /* It copies any file that its input names, even one of /proc that a compiler only consults. */
    bool prints_files;
    /* An output may get the mode, or hold the mtime, of a file whose status it has checked. */
    bool copies_modes;
    bool records_mtimes;
    /* Whether it may read this file and then replace it. What the file held is then an input. */
    bool (*edits)(const char *path);
    /* The names of its temporary files start so, and go on with its process id. It creates them
     * without O_EXCL, and lists their directory only to remove them. */
    const char *scratch_prefix;
    /* It makes an empty file of this name, and locks that while it writes files that it shares with
     * other runs. */
    const char *lock_name;
    /* These count for each of its runs, whether or not getenv shows that. */
    const char *const *used_variables;
    /* It starts its programs through sh, which may expand those variables: see shell_line.h. */
    bool starts_shell;
    /* It takes some MiB of heap even for a small job: see observer/agent/huge_pages.h. */
    bool has_large_heap;
    /* It chooses the size of its threads' stacks, which else follows `ulimit -s`. */
    bool sizes_thread_stacks;
    /* It puts its homes into these variables for the tool that it starts. */
    const char *const *extends_variables;
    /* With this variable set, it reports its own time or memory. */
    const char *self_profile_variable;
    /* A program of its own has started. `arguments` have their response files expanded. */
    void (*start)(const char *image, char *const *arguments, struct run_notes *notes);
    /* The run has ended. Returns the tools that have turned out to take part too. */
    tool_set (*finish)(tool_set tools, bool has_source, bool has_other_program);
};

/* A run that is about to be stored. */
struct finished_run {
    struct span command;  /* as in a query */
    bool has_blind_flags; /* see root_uses.h */
    const struct result *result;
    const struct span *streams;
    const enum output_kind *output_kinds;
    const unsigned *input_markers; /* of markers.h */
    /* Opens the stored copy of an output, since the build may have changed its own by now. */
    int (*open_output)(void *context, const struct output *output);
    void *context;
};

struct entry_rules {
    /* Its inputs may hold time macros and #pragma once. */
    bool reads_c_text;
    /* A shared library among its inputs may be the project's, rather than a part of the tool. */
    bool reads_libraries;
    /* A line on stderr that starts so is for a build system, and is the same on any terminal. */
    const char *notice_prefix;
    /* Words in the names of its catalogs of messages, of which there may be none. Without this, its
     * entries depend on the locale: see daemon/validate/locale.h. */
    const char *const *catalogs;
    /* A translated word can end up in an object file. */
    bool translates_outputs;
    /* Why a run that has just ended cannot be stored, or REASON_NONE. It finds the effects of
     * flags that came from a file or a variable. The outputs are still in their places. */
    enum reason (*refuse)(const struct input_set *set, const struct result *result,
                          const struct span *streams);
    /* Of a failed run of this tool alone: whether it gave up over a flag that it does not know, so
     * that none of its flags took effect. The answer must not depend on a path or on the locale. */
    bool (*has_refused_flag)(const struct finished_run *run);
    /* Whether even an object file may hold the path of one of the run's temporary files. */
    bool (*may_name_temporary_file)(const struct finished_run *run);
    /* Whether a variable that the run has asked for has turned out to have no effect. */
    bool (*ignores_variable)(const char *name, const struct input_set *set,
                             const struct finished_run *run);
    /* Sets INPUT_MTIME_COUNTS on the inputs whose mtimes it records or checks. */
    void (*count_mtimes)(struct input_set *set, const struct finished_run *run);
    /* Whether KILN_HARD_LINK may take the output into the store as a link. */
    bool (*may_link)(const struct output *output);
    /* Whether a build system derives the flag from others, so that it explains no miss. */
    bool (*is_derived_flag)(const char *flag);
};

/* See daemon/checkouts/path_leaks.h. A function named `leaks_*` sets the review's cause if it
 * returns true. */
struct relocation_rules {
    /* It looks for its settings in every directory above its own, whichever those are. */
    bool searches_upwards;
    /* Every output holds the paths of its sources. */
    bool names_sources_in_output;
    /* Its diagnostics neither escape a path nor quote files from outside the checkout. */
    bool prints_paths_verbatim;
    /* An expansion that fails still has the text up to the error. */
    bool expands_up_to_error;
    /* What a source does with a variable shows in its expansion. */
    bool expansion_shows_variables;
    /* If it fits its diagnostics to a terminal's width: that fact, for the user. */
    const char *wraps_diagnostics;

    /* Whether an output holds an old root in a form of the tool's own. */
    bool (*output_has_root)(const struct roots *roots, int fd);
    /* Whether it has a name or an id that is made from a source's real path or inode. */
    bool (*output_has_hash_of_path)(const char *name, int fd);
    /* Whether it can hold the root where no search finds it. `directory` is the command's. */
    bool (*output_hides_root)(const struct root *root, const char *directory, const char *name,
                              int fd);

    /* Whether a text output is of a kind that neither cuts nor escapes a path of plain ASCII. */
    bool (*keeps_paths_whole)(int fd);
    /* Whether an output has its roots replaced. The run's source then needs an expansion. */
    bool (*is_rewritten)(tool_set tools, int fd);
    /* Appends such an output as it is in the new checkout. Returns false if that is not certain. */
    bool (*rewrite)(const struct relocation *relocation, struct span text, struct buffer *out);

    /* For a tool that makes other paths out of a root's: adds to the relocated set what it would
     * look for in the new checkout. Returns false if that is not known. `directory` is the
     * command's. */
    bool (*add_relocated_searches)(const struct relocation *relocation, const char *directory,
                                   struct input_set *set, struct arena *arena);

    /* Called once, before the next two are called for each input. */
    bool (*leaks_through_command)(struct path_review *review);
    bool (*leaks_through_file)(struct path_review *review, const struct reviewed_file *file);
    bool (*leaks_through_symlink)(struct path_review *review, const struct input *link);

    /* Whether this input may use a path in a way that a prefix map does not hide, and that only an
     * expansion shows. It only withholds advice: see daemon/checkouts/remap_advice.h. */
    bool (*may_evade_prefix_map)(const struct path_review *review,
                                 const struct reviewed_file *file);

    /* Whether the tool itself, and not a source, asked for this input by a root's path. Without
     * this, only a directory is taken for that. */
    bool (*is_sought_by_tool)(const struct input_set *set, const struct input *input,
                              const struct result *result);
    /* Whether a file that only the compile reads, and not its expansion, is harmless. */
    bool (*is_harmless_outside_expansion)(const char *path);
    /* `seen` is what an expansion was observed to depend on. */
    bool (*leaks_in_observation)(struct path_review *review, const struct input_set *seen);
    /* Also sets `needs` if only another kind of expansion can show the rest. Without this, the text
     * is taken for a C preprocessor's. */
    bool (*leaks_in_expansion)(struct path_review *review, struct span text,
                               enum expansion_kind *needs);
};

/* How a compiler takes the flag for a profile of itself, for `kiln build --profile`. */
enum profile_way {
    PROFILE_NONE = 'n',
    PROFILE_AT_PATH = 'p', /* FLAG=PLACE */
    PROFILE_BESIDE = 'b',  /* FLAG alone, and it writes beside its output */
};

struct profile_trial {
    /* Runs the compiler with these arguments. Returns whether it succeeded, and appends all that it
     * printed. For `unlocks`, see unlock.h. */
    bool (*run)(const struct profile_trial *trial, const char *const *arguments, bool unlocks,
                struct buffer *text);
    const char *stem; /* of the files that it may write */
};

struct profile_rules {
    const char *flag;
    bool writes_directory;
    bool may_need_unlocking;
    const char *toolchain_variable; /* it chooses among compilers of one path */
    /* Whether the flag leaves every output of this command as it is. */
    bool (*suits)(const struct command *command, bool *ret_unlocks);
    enum profile_way (*find_way)(const struct profile_trial *trial);
    /* For PROFILE_BESIDE, in PATH_MAX bytes. */
    bool (*name_file_beside)(const struct command *command, char *ret);
};

struct tool {
    /* Strings of its own code, of which its file must hold one: see identity.h. */
    const char *const *marks;
    /* The tools that may be installed under its names. */
    tool_set namesakes;
    /* A project may have a program or a wrapper of its own under such a name. Without a mark, that
     * makes no run worth caching, and `kiln build` leaves it alone. */
    bool has_common_name;
    /* The tools whose rules apply to each of its runs as well. */
    tool_set brings;
    /* It takes a source, and prefix maps can hide that source's path. */
    bool compiles;
    /* It opens or moves its old output on the way to replacing it, and uses none of it. Any text
     * that it reads may be a script, which `move` has to judge. */
    bool links;

    /* Without these, its commands are read as a wrapper's. */
    const struct command_rules *command;
    const struct profile_rules *profile;
    struct run_rules run;
    struct entry_rules entry;
    struct relocation_rules relocation;
};

#define ROW(id, name, ...) extern const struct tool name##_tool;
TOOLS(ROW)
#undef ROW

#define NO_CATALOGS ((const char *const[]){NULL})
#define BINUTILS_CATALOGS WORDS("binutils", "bfd", "opcodes", "gas.mo", "ld.mo")

/* The mark of every program of GNU binutils. */
#define BINUTILS_MARK "%s: supported targets:"
