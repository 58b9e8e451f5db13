#include "services/cache/tools/root_uses.h"

#include <stdlib.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"

/* Each gives the compiler flags, or names an output, that the command does not show. */
static const char *const flag_variables[] = {
    "BUILD_PATH_PREFIX_MAP",
    "CCC_OVERRIDE_OPTIONS",
    "CXX_MODULE_MAPPER",
    "DEPENDENCIES_OUTPUT",
    "GCC_COMPARE_DEBUG",
    "GCC_EXTRA_DIAGNOSTIC_OUTPUT",
    "GNUTARGET",
    "LLD_REPRODUCE",
    "MOLD_DEBUG",
    "SUNPRO_DEPENDENCIES",
};

/* The tool only opens their values, or copies them as they are. */
static const char *const path_options[] = {
    "-I",         "-L",         "-B",       "-T",        "-o",        "-isystem",
    "-iquote",    "-idirafter", "-include", "-imacros",  "-isysroot", "--sysroot",
    "--sysroot=", "-MF",        "-MT",      "-MQ",       "-Xlinker",  "@",
    "--out-dir",  "--out-dir=", "--extern", "--extern=",
};

/* `option` is that of which `argument` is the value, or NULL. `at` is where a root starts in it. */
static bool is_path_at(const struct command *command, const char *option, const char *argument,
                       const char *at) {
    if (!option &&
        (at == argument || ((text_after(argument, "-Wl,") || text_after(argument, "-Wp,-M")) &&
                            (strchr(",=:", at[-1]) || text_after(at - 3, ",-L")))))
        return true;
    for (size_t i = 0; i < ARRAY_SIZE(path_options); i++) {
        if (option && strcmp(option, path_options[i]) != 0)
            continue;
        const char *value = option ? argument : text_after(argument, path_options[i]);
        if (value == at ||
            (value && command->rules->values_have_kinds && value + strcspn(value, "=/") + 1 == at))
            return true;
    }
    return false;
}

/* `map` is OLD=NEW. Compilers compare OLD as a string, not as a path. */
static void add_map(struct root *root, const char *name, const char *map) {
    const char *equals = strrchr(map, '=');
    size_t length = equals ? (size_t)(equals - map) : 0;
    bool maps_all = strstr(name, "-ffile-") || strstr(name, "--remap-");
    if (!equals || strchr(map, '=') != equals || root_find(root->path, span_of_text(equals)))
        root->uses |= ROOT_IN_FLAG;
    if (length == 0 || !text_after(map, root->path)) {
        if (length == 0 || strncmp(root->path, map, length) == 0)
            root->uses |= ROOT_PART_MAPPED;
        else if (root_find(root->path, span_of_text(map)))
            root->uses |= ROOT_IN_FLAG;
    } else if (length == strlen(root->path)) {
        root->uses &= maps_all ? ~(unsigned)ROOT_PART_MAPPED : ~0U;
        root->uses |= maps_all || strstr(name, "-fmacro-") ? ROOT_MAPPED : 0;
        root->uses |= maps_all || strstr(name, "-fdebug-") ? ROOT_DEBUG_MAPPED : 0;
    }
}

/* Whether the argument names a file that the tool opens, or a target in its depfile. */
static bool may_have_temporary_name(const char *option, const char *argument) {
    static const char *const options[] = {"-o*",       "-MF*",       "-MT*", "-MQ*",
                                          "-Wp,-MD,*", "-Wp,-MMD,*", NULL};
    return text_matches_any(option ?: argument, options) || (!option && !strchr("-@", *argument));
}

static void add_argument(const struct command *command, struct root *root, const char *option,
                         const char *argument) {
    static const char *const maps[] = {
        "-ffile-prefix-map=", "-fdebug-prefix-map=", "-fmacro-prefix-map=", "--remap-path-prefix="};
    if (root_is_name(root)) {
        if (strstr(argument, root->path) && !may_have_temporary_name(option, argument))
            root->uses |= ROOT_IN_FLAG;
        return;
    }
    for (size_t i = 0; i < ARRAY_SIZE(maps); i++) {
        const char *map = option && strcmp(option, "--remap-path-prefix") == 0 && i == 3
                              ? argument
                              : text_after(argument, maps[i]);
        if (map) {
            add_map(root, maps[i], map);
            return;
        }
    }
    /* A make target is not escaped in a depfile, so there is no telling where it ends. */
    bool is_raw_target = text_after(option ?: argument, "-MT") && strchr(root->path, ' ');
    for (const char *at = argument; (at = root_find(root->path, span_of_text(at))); at++)
        if (is_raw_target || !is_path_at(command, option, argument, at) ||
            !strchr("/:,", at[strlen(root->path)]))
            root->uses |= ROOT_IN_FLAG;
}

/* Below such a system root, the system's own absolute paths could lead into the checkout. */
static bool is_sysroot_above(char *const *at, const char *root) {
    char path[PATH_MAX];
    const char *sysroot =
        command_option_value(at, "--sysroot") ?: command_option_value(at, "-isysroot");
    return sysroot && realpath(sysroot, path) && path[1] && path_below(root, path) &&
           strcmp(root, path) != 0;
}

/* A driver splits the value of -Wl and its kin at each comma. */
static bool is_split_in(const char *argument, const char *root) {
    return text_after(argument, "-W") && strchr(root, ',') &&
           root_find(root, span_of_text(argument));
}

static void add_arguments(const struct command *command, const char *directory, struct root *root) {
    const char *option = NULL;
    bool hashes_directory = false;
    for (char *const *at = command->arguments; *at; at++) {
        add_argument(command, root, option, *at);
        root->uses |= is_split_in(*at, root->path) ? ROOT_IN_FLAG : 0;
        root->uses |= is_sysroot_above(at, root->path) ? ROOT_ENTERED : 0;
        hashes_directory |=
            command->rules->hashes_directory && command->rules->hashes_directory(at);
        option = !option && command_option_takes_value(command, *at) ? *at : NULL;
    }
    if (hashes_directory && path_below(directory, root->path) && !(root->uses & ROOT_MAPPED))
        root->uses |= ROOT_IN_OUTPUT;
}

const char *root_uses_add(const struct command *command, const struct command_context *context,
                          struct roots *roots) {
    const char *flag = command->rules->find_path_flag ? command->rules->find_path_flag(command)
                                                      : *command->arguments;
    bool prints_output = command->output_stream || (command->preprocesses && !command->output);
    unsigned uses =
        (flag ? ROOT_UNDER_UNKNOWN_FLAG : 0) |
        (command->preprocesses ? ROOT_ONLY_PREPROCESSED : 0) |
        (prints_output && context->has_merged_streams ? ROOT_PRINTED_AMONG_DIAGNOSTICS : 0);
    bool may_leak = command->has_unclear_file;
    for (size_t i = 0; i < ARRAY_SIZE(flag_variables); i++)
        may_leak |= getenv(flag_variables[i]) != NULL;
    for (struct root *root = roots->items; root < roots->items + roots->count; root++) {
        root->uses |= uses | (may_leak || root_find(root->path, context->input) ? ROOT_IN_FLAG : 0);
        /* With nothing to compile, there is no file name for a map to hide. */
        if ((root->uses & ROOT_IS_HOME) && command->is_question && !command->input_stream)
            root->uses |= ROOT_MAPPED;
        add_arguments(command, context->directory, root);
    }
    return flag;
}

bool root_uses_allow_sharing(const struct command *command, const struct roots *roots,
                             const char *directory) {
    bool records_directory = command->rules->records_directory;
    for (char *const *at = command->arguments; command->source && *at; at++)
        records_directory |= text_after(*at, "-g") && strcmp(*at, "-g0") != 0;
    for (const struct root *root = roots->items; root < roots->items + roots->count; root++)
        if ((root->uses & (ROOT_IN_FLAG | ROOT_UNDER_UNKNOWN_FLAG | ROOT_PART_MAPPED)) ||
            (records_directory && path_below(directory, root->path) && !(root->uses & ROOT_MAPPED)))
            return false;
    return roots->count > 0;
}
