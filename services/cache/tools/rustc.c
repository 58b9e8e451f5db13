/* rustc and clippy, rustup's proxies for them, and the procedural macros that they run. */
#include "services/cache/tools/rustc.h"

#include "libs/base/text.h"
#include "services/cache/tools/expanded_text.h"
#include "services/cache/tools/rust/command.h"
#include "services/cache/tools/rust/crates.h"
#include "services/cache/tools/rust/macro_library.h"
#include "services/cache/tools/watch.h"

/* -L [KIND=]PATH */
static const char *next_search_directory(struct span arguments, const char **at,
                                         bool *ret_is_indirect) {
    const char *path = NULL;
    while (!path && (*at = strings_next(arguments, *at)))
        path = text_after(*at, "-L");
    if (path && !*path)
        path = *at = strings_next(arguments, *at);
    if (!path)
        return NULL;
    *ret_is_indirect = text_after(path, "dependency=");
    bool has_kind = text_matches_any(path, WORDS("dependency=*", "crate=*", "all=*", "native=*"));
    return has_kind ? strchr(path, '=') + 1 : path;
}

static bool is_codegen_unit(const char *name) {
    return text_ends_with(name, ".rcgu.o");
}

const struct host_rules rustc_host = {
    .guest_name = "a procedural macro",
    .guest_tool = TOOL_RUST_MACROS,
    .next_search_directory = next_search_directory,
    .is_library_name = crate_is_file_name,
    .follows_expansion = is_codegen_unit,
    .filter_add = crate_filter_add,
    .filter_exclude = crate_filter_exclude,
    .filter_admits = crate_filter_admits,
    .is_guest = macro_library_is,
    .guest_can_stat_descriptor = macro_library_can_stat_descriptor,
};

/* rustc's outputs are large, and it never writes into an old one. But under cargo's pipelining
 * others are reading an .rmeta by now, and would take its new ctime for a change. */
static bool may_link(const struct output *output) {
    return !(output->flags & ~OUTPUT_EXACT_MODE) && !text_ends_with(output->path, ".rmeta");
}

/* cargo derives them from the other flags, and from the dependencies' flags. */
static bool is_derived_flag(const char *flag) {
    return text_after(flag, "metadata=") || text_after(flag, "extra-filename=") ||
           (strchr(flag, '=') && (text_ends_with(flag, ".rmeta") || text_ends_with(flag, ".rlib") ||
                                  text_ends_with(flag, ".so")));
}

/* --- Other checkouts. */

static bool has_crate_metadata(const void *unused, struct span text) {
    static const char magic[] = "rust\0\0";
    return memmem(text.data, text.size, magic, sizeof(magic));
}

/* A crate's hash covers the working directory. */
static bool output_hides_root(const struct root *root, const char *directory, const char *name,
                              int fd) {
    return path_below(directory, root->path) && !(root->uses & ROOT_MAPPED) &&
           (crate_is_file_name(name) || file_has(fd, has_crate_metadata, NULL));
}

/* rustup's overrides go by the directories above the working one. */
static bool leaks_through_overrides(struct path_review *review, const struct reviewed_file *file) {
    const char *path = file->input->path;
    return text_ends_with(path, "/settings.toml") &&
           file_has_any_word(file->fd, WORDS("\"/", "'/")) &&
           path_leak_found(review->cause, "rustup has overrides in ", path, "");
}

static bool holds_an_output(const char *directory, const struct result *result) {
    for (size_t i = 0; i < result->output_count; i++) {
        const char *rest = path_below(result->outputs[i].path, directory);
        if (rest && (!*rest || !strchr(rest + 1, '/')))
            return true;
    }
    return false;
}

static bool is_searched_for_crates(const struct input *input) {
    return input->kind == INPUT_LISTING && input->filter;
}

/* rustc, its loader and its linker name their directories, crates, libraries and temporary objects
 * by absolute paths. Only a macro can look for a file without reading it. */
static bool is_sought_by_tool(const struct input_set *set, const struct input *input,
                              const struct result *result) {
    if (!tool_set_has(set->tools, TOOL_RUST_MACROS))
        return true;
    if (input->kind == INPUT_DIRECTORY)
        return holds_an_output(input->path, result);
    const char *name = path_basename(input->path);
    return is_searched_for_crates(input) || is_searched_for_crates(&set->inputs[input->parent]) ||
           crate_is_file_name(name) || strstr(name, ".rcgu.");
}

/* clippy reads it for its lints. */
static bool is_manifest(const char *path) {
    return text_ends_with(path, "/Cargo.toml");
}

/* rustc has no trial compile that would show what assembler macros do. */
static bool leaks_in_expansion(struct path_review *review, struct span text,
                               enum expansion_kind *needs) {
    return expanded_text_leaks_root(review, text, "env! or a macro") ||
           (assembly_has_macros(text) && path_leak_in_assembly(review));
}

/* Each of rustup's proxies is rustup itself. */
const char *const rustc_marks[] = {"librustc_driver", "RUSTUP_UPDATE_ROOT", NULL};

const struct tool rustc_tool = {
    .marks = rustc_marks,
    .compiles = true,
    .command = &rustc_command,
    .profile = &rustc_profile,
    .run.agent = AGENT_HOST,
    .run.host = &rustc_host,
    .run.opens_terminal = true,
    .run.sizes_thread_stacks = true,
    .entry.reads_libraries = true,
    /* It tells cargo so of each output that is ready. */
    .entry.notice_prefix = "{\"$message_type\":\"artifact\"",
    .entry.may_link = may_link,
    .entry.is_derived_flag = is_derived_flag,
    .entry.catalogs = NO_CATALOGS,
    .relocation.searches_upwards = true,
    .relocation.names_sources_in_output = true,
    .relocation.prints_paths_verbatim = true,
    .relocation.expansion_shows_variables = true,
    .relocation.output_hides_root = output_hides_root,
    .relocation.leaks_through_file = leaks_through_overrides,
    .relocation.is_sought_by_tool = is_sought_by_tool,
    .relocation.is_harmless_outside_expansion = is_manifest,
    .relocation.leaks_in_expansion = leaks_in_expansion,
    .relocation.may_evade_prefix_map = assembly_may_be_in,
};

const struct tool rustup_tool = {
    .marks = rustc_marks,
    .brings = TOOL_BIT(TOOL_RUSTC),
    .run.agent = AGENT_HOST,
    .run.is_helper = true,
    .run.extends_variables = WORDS("PATH", "LD_LIBRARY_PATH", "RUSTUP_*", "CARGO_HOME"),
    .run.sizes_thread_stacks = true,
    .entry.catalogs = NO_CATALOGS,
};

/* --- Procedural macros. */

static bool leaks_through_macro(struct path_review *review, const struct reviewed_file *file) {
    if (!text_ends_with(file->input->path, ".so"))
        return false;
    unsigned harmful = MACRO_SEES_ARGUMENTS;
    FOR_EACH_RELOCATED(root, review->relocation->to) {
        harmful |= (root->uses & ROOT_IN_SOURCE_PATH ? MACRO_SEES_SPANS : 0) |
                   (root->uses & ROOT_IN_VARIABLE ? MACRO_SEES_EXPANSIONS : 0);
    }
    unsigned abilities = macro_library_abilities(file->fd);
    if (!(abilities & harmful))
        return false;
    /* Only the watch can show what it asks for. */
    review->needs_expansion = true;
    return (abilities & MACRO_EVADES_WATCH) &&
           path_leak_found(review->cause, "a procedural macro could ask for its path: ",
                           path_basename(file->input->path), "");
}

static bool leaks_through_symlink(struct path_review *review, const struct input *link) {
    return roots_index_above(&review->relocation->to, link->target) >= 0 &&
           path_leak_found(review->cause, "a procedural macro could read its path from ",
                           link->path, "");
}

static bool leaks_under_watch(struct path_review *review, const struct input_set *seen) {
    for (size_t i = 0; i < seen->roots.count; i++)
        if (seen->roots.items[i].uses & ROOT_KNOWN_TO_MACRO)
            return path_leak_found(review->cause, "a procedural macro asked for its path", "", "");
    for (size_t i = 0; i < seen->variable_count; i++)
        if (strcmp(seen->variables[i].name, WATCH_VARIABLE) == 0)
            return false;
    return path_leak_found(review->cause, "a procedural macro could ask for its path", "", "");
}

const struct tool rust_macros_tool = {
    .relocation.leaks_through_file = leaks_through_macro,
    .relocation.leaks_through_symlink = leaks_through_symlink,
    .relocation.leaks_in_observation = leaks_under_watch,
};
