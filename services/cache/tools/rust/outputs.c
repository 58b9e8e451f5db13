#include "services/cache/tools/rust/outputs.h"

#include <stdio.h>
#include <stdlib.h>

#include "libs/base/text.h"
#include "services/cache/tools/output_allowlist.h"

/* --emit=KIND=PATH,KIND */
static void add_emitted(const char *list, struct buffer *out) {
    char copy[PATH_MAX];
    for (char *rest = path_format(copy, "%s", list) == 0 ? copy : NULL, *item;
         (item = strsep(&rest, ","));)
        if (strsep(&item, "=") && item)
            output_allowlist_add_file(item, "", out);
}

static bool emits(const struct command *command, const char *kind) {
    for (char *const *at = command->arguments; *at; at++) {
        char list[PATH_MAX];
        if (path_format(list, "%s", command_option_value(at, "--emit") ?: "") < 0)
            continue;
        for (char *rest = list, *item; (item = strsep(&rest, ","));)
            if (strcmp(item, kind) == 0)
                return true;
    }
    return false;
}

/* People write files with these extensions too, so they are allowed only where they are asked for.
 */
static void add_listings(const struct command *command, const char *stem, struct buffer *out) {
    if (emits(command, "asm"))
        output_allowlist_add_file(stem, ".s", out);
    if (emits(command, "llvm-ir"))
        output_allowlist_add_file(stem, ".ll", out);
}

static void add_crate(const struct command *command, const char *name, const char *extra,
                      struct buffer *out) {
    const char *directory = command->output_directory ?: ".";
    for (const char *const *prefix = (const char *[]){"", "lib", NULL}; *prefix; prefix++) {
        char path[PATH_MAX];
        if (strchr(name, '/') || strchr(extra, '/') ||
            path_format(path, "%s/%s%s%s", directory, *prefix, name, extra) < 0)
            return;
        output_allowlist_add_stem(path, out);
        if (**prefix)
            continue;
        output_allowlist_add_file(path, "", out);
        add_listings(command, path, out);
    }
}

void rustc_list_outputs(const struct command *command, struct buffer *out) {
    if (command->is_question)
        return;
    /* That is its name for a crate on standard input. */
    char stem[PATH_MAX] = "rust_out";
    if (command->source)
        path_without_extension(path_basename(command->source), stem);
    const char *name = NULL;
    const char *extra = "";
    for (char *const *at = command->arguments; *at; at++) {
        name = command_option_value(at, "--crate-name") ?: name;
        const char *codegen =
            command_option_value(at, "-C") ?: command_option_value(at, "--codegen");
        extra = text_after(codegen ?: "", "extra-filename=") ?: extra;
        add_emitted(command_option_value(at, "--emit") ?: "", out);
    }
    add_crate(command, name ?: stem, extra, out);
    if (!name && strchr(stem, '-')) {
        for (char *dash; (dash = strchr(stem, '-'));)
            *dash = '_';
        add_crate(command, stem, extra, out);
    }
}

void rustc_describe(struct description *description, struct command_start *ret) {
    ret->action = ACTION_CRATE;
    const struct command *command = description->command;
    const char *source = path_basename(command->source ?: "");
    const char *name = command_last_value(command, "--crate-name", "") ?: source;
    int length = (int)strcspn(name, ".");
    const char *type = command_last_value(command, "--crate-type", "") ?: "bin";
    const char *package = getenv("CARGO_PKG_NAME");
    if (package && text_after(name, "build_script_")) {
        ret->flags |= COMMAND_IS_BUILD_SCRIPT;
        snprintf(description->crate, sizeof(description->crate), "%s (build script)", package);
    } else {
        type = arguments_match_any(command->arguments, (const char *const[]){"--test", NULL})
                   ? "test"
                   : type;
        bool is_plain = strcmp(type, "lib") == 0 || strcmp(type, "rlib") == 0;
        snprintf(description->crate, sizeof(description->crate), is_plain ? "%.*s" : "%.*s (%s)",
                 length, name, type);
    }
    ret->crate = description->crate;
    if ((ret->flags & COMMAND_IS_BUILD_SCRIPT) || getenv("OUT_DIR"))
        ret->package = getenv("CARGO_MANIFEST_DIR");
    char directory[PATH_MAX];
    const char *extra = command_last_value(command, "-C", "extra-filename=") ?: "";
    if (realpath(command->output_directory ?: ".", directory)) {
        path_format(description->program_stem, "%s/%.*s%s", directory, length, name, extra);
        path_format(description->library_stem, "%s/lib%.*s%s", directory, length, name, extra);
    }
}
