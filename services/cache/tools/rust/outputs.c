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

static void add_crate(const char *directory, const char *name, const char *extra,
                      struct buffer *out) {
    for (const char *const *prefix = (const char *[]){"", "lib", NULL}; *prefix; prefix++) {
        char path[PATH_MAX];
        if (strchr(name, '/') || strchr(extra, '/') ||
            path_format(path, "%s/%s%s%s", directory, *prefix, name, extra) < 0)
            return;
        output_allowlist_add_stem(path, out);
        if (!**prefix)
            output_allowlist_add_file(path, "", out);
    }
}

void rustc_list_outputs(const struct command *command, struct buffer *out) {
    char stem[PATH_MAX] = "";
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
    const char *directory = command->output_directory ?: ".";
    add_crate(directory, name ?: stem, extra, out);
    if (!name && strchr(stem, '-')) {
        for (char *dash; (dash = strchr(stem, '-'));)
            *dash = '_';
        add_crate(directory, stem, extra, out);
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
