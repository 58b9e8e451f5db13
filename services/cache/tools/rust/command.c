#include "services/cache/tools/rust/command.h"

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "services/cache/tools/c/blind_flags.h"
#include "services/cache/tools/names.h"
#include "services/cache/tools/rust/homes.h"
#include "services/cache/tools/rust/outputs.h"
#include "services/cache/tools/unlock.h"
#include "services/cache/tools/watch.h"

/* clang-format off */
static const char *const options_with_value[] = {
    "-o", "-L", "-l", "-C", "-Z", "-A", "-W", "-D", "-F", "--out-dir", "--extern", "--cfg",
    "--check-cfg", "--crate-name", "--crate-type", "--edition", "--emit", "--print", "--target",
    "--cap-lints", "--sysroot", "--codegen", "--remap-path-prefix", "--explain",
    NULL,
};

static const char *const blind_flags[] = {
    "-o*", "-L*", "-l*", "-A*", "-W*", "-D*", "-F*", "-O", "-g", "--allow*", "--warn*",
    "--force-warn*", "--deny*", "--forbid*", "--cap-lints*", "--out-dir*", "--extern*", "--cfg*",
    "--check-cfg*", "--crate-name*", "--crate-type*", "--edition*", "--emit*", "--target*",
    "--sysroot*", "--test", "--error-format*", "--json*", "--color*", "--diagnostic-width*",
    "--remap-path-prefix*", "-", "-vV", "-V", "--version", "--verbose", "--print*",
    NULL,
};

/* After -C, without the value. */
static const char *const blind_codegen_options[] = {
    "code-model", "codegen-units", "collapse-macro-debuginfo", "debug-assertions", "debuginfo",
    "default-linker-libraries", "dwarf-version", "embed-bitcode", "extra-filename",
    "force-frame-pointers", "force-unwind-tables", "link-dead-code", "link-self-contained",
    "linker", "linker-features", "linker-flavor", "linker-plugin-lto", "lto", "metadata",
    "no-redzone", "no-vectorize-loops", "no-vectorize-slp", "opt-level", "overflow-checks", "panic",
    "prefer-dynamic", "relocation-model", "relro-level", "split-debuginfo", "strip",
    "symbol-mangling-version", "target-cpu", "target-feature", "control-flow-guard",
    "inline-threshold", "jump-tables", "soft-float",
    NULL,
};
/* clang-format on */

static void parse(struct command *command) {
    for (char *const *at = command->arguments; *at; at++) {
        if (**at != '-') {
            /* clippy-driver's first argument is rustc. */
            if (tool_id_named(*at) != TOOL_RUSTC)
                command->source = *at;
            continue;
        }
        if (strcmp(*at, "-") == 0 && !command->input_stream)
            command->input_stream = *at;
        command->output = command_option_value(at, "-o") ?: command->output;
        command->output_directory =
            command_option_value(at, "--out-dir") ?: command->output_directory;
        if (at[1] && command_option_takes_value(command, *at))
            at++;
    }
    command->is_question =
        !command->source &&
        (!command->input_stream || arguments_match_any(command->arguments, WORDS("--print*")));
}

/* These options come after -C or -Z, joined or not. */
static enum reason refuse_argument(const char *previous, const char *argument) {
    static const char *const profiles[] = {"self-profile*", "time-passes*", "time-llvm-passes*",
                                           "llvm-time-trace*", NULL};
    const char *option = text_after(argument, "-C") ?: text_after(argument, "-Z");
    if (!option)
        option = text_after(argument, "--codegen=") ?: argument;
    if (text_after(option, "incremental="))
        return REASON_INCREMENTAL;
    return text_matches_any(option, profiles) ? REASON_SELF_PROFILE : REASON_NONE;
}

/* --- Other checkouts. */

static bool is_blind_codegen_option(const char *option) {
    const char *link = text_after(option, "link-arg=") ?: text_after(option, "link-args=");
    if (link)
        return blind_flags_cover_link(link);
    char name[PATH_MAX];
    if (path_format(name, "%.*s", (int)strcspn(option, "="), option) < 0)
        return false;
    for (char *c = name; (c = strchr(c, '_'));)
        *c = '-';
    return text_matches_any(name, blind_codegen_options);
}

static const char *find_path_flag(const struct command *command) {
    for (char *const *at = command->arguments; *at; at++) {
        const char *option =
            command_option_value(at, "-C") ?: command_option_value(at, "--codegen");
        if (option ? !is_blind_codegen_option(option)
                   : (**at == '-' || **at == '@') && !text_matches_any(*at, blind_flags))
            return option ?: *at;
        at += at[1] && command_option_takes_value(command, *at);
    }
    return NULL;
}

/* rustc hashes its debug information into the names of symbols, which outlast a strip. */
static bool asks_for_debug_info(char *const *at) {
    static const char *const none[] = {"0", "none", NULL};
    const char *option = command_option_value(at, "-C") ?: command_option_value(at, "--codegen");
    const char *level = option ? text_after(option, "debuginfo=") : NULL;
    return strcmp(*at, "-g") == 0 || (level && !text_matches_any(level, none));
}

static const char *const *remap_options(const struct command *command, const char *root) {
    static const char *const options[] = {"--remap-path-prefix", NULL};
    return options;
}

#define EXPANDING_FLAG "-Zunpretty=expanded"

static void prepare_expansion(const struct roots *roots) {
    /* The agent then lets a stable rustc take the flag, and the crate compiles as it
     * always does. */
    setenv(UNLOCK_VARIABLE, UNLOCK_ALONE, true);
    /* The compile has arguments that the expansion lacks, so a macro must not read any at all. */
    AUTO(buffer) struct buffer watched = {0};
    buffer_printf(&watched, EXPANDING_FLAG ":");
    for (size_t i = 0; i < roots->count; i++)
        buffer_printf(&watched, "%s:", roots->items[i].path);
    if (!watched.failed)
        setenv(WATCH_VARIABLE, (const char *)watched.data, true);
}

static const struct expansion_rules expansion = {
    .output_flags = WORDS("-o*", "--emit*"),
    .added_flags[EXPANSION_OF_MACROS] = WORDS(EXPANDING_FLAG),
    .prepare = prepare_expansion,
};

const struct command_rules rustc_command = {
    .parse = parse,
    .options_with_value = options_with_value,
    .refuse_argument = refuse_argument,
    .has_lines_in_response_files = true,
    /* cargo passes it on a terminal, and not in a CI job. */
    .width_flag = "--diagnostic-width=",
    .json_flag = "--error-format=json",
    .uses_controlling_terminal = true,
    .list_outputs = rustc_list_outputs,
    .describe = rustc_describe,
    .find_path_flag = find_path_flag,
    .values_have_kinds = true,
    .records_directory = true,
    .hashes_directory = asks_for_debug_info,
    /* A crate from a registry is the same for all checkouts. */
    .registry_files = rustc_registry_files,
    .find_homes = rustc_find_homes,
    .name_homes = rustc_name_homes,
    .remap_options = remap_options,
    /* So build scripts give it their probes. */
    .remaps_standard_input = true,
    .expansion = &expansion,
};

/* --- Profiles. */

#define PROFILE_FLAG "-Zself-profile"

/* Debug info for Windows records the command line. */
static bool suits_profile(const struct command *command, bool *ret_unlocks) {
    *ret_unlocks = true;
    for (char *const *at = command->arguments; *at; at++) {
        const char *target = command_option_value(at, "--target") ?: "";
        if (strcmp(*at, "--") == 0 || strstr(target, "windows") || strstr(target, "uefi"))
            return false;
        /* If its compiler refuses that flag, it must go on doing so. */
        *ret_unlocks &= !text_after(*at, "-Z");
    }
    return true;
}

/* A rustc that takes itself for a nightly one has more settings to print. */
static enum profile_way find_profile_way(const struct profile_trial *trial) {
    char flag[PATH_MAX];
    AUTO(buffer) struct buffer plain = {0};
    AUTO(buffer) struct buffer unlocked = {0};
    if (path_format(flag, PROFILE_FLAG "=%s.d", trial->stem) < 0 ||
        !trial->run(trial, WORDS("--print=cfg"), false, &plain) ||
        !trial->run(trial, WORDS("--print=cfg", flag), true, &unlocked))
        return PROFILE_NONE;
    return span_equal(buffer_span(&plain), buffer_span(&unlocked)) ? PROFILE_AT_PATH : PROFILE_NONE;
}

const struct profile_rules rustc_profile = {
    .flag = PROFILE_FLAG,
    .writes_directory = true,
    .may_need_unlocking = true,
    .toolchain_variable = "RUSTUP_TOOLCHAIN",
    .suits = suits_profile,
    .find_way = find_profile_way,
};
