#include "services/cache/launcher/survey.h"

#include <fcntl.h>

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/action/elf.h"

enum {
    MAX_DEPFILE_BYTES = 16 << 20,
};

/* The value of rustc's last `OPTION KEY...`, after the key. */
static const char *find_option(const struct command *command, const char *option, const char *key) {
    const char *found = NULL;
    for (char *const *at = command->arguments; *at; at++) {
        const char *value = command_option_value(at, option);
        found = (value ? text_after(value, key) : NULL) ?: found;
    }
    return found;
}

static bool has_argument(const struct command *command, const char *const *patterns) {
    char *const *at = command->arguments;
    while (*at && !text_matches_any(*at, patterns))
        at++;
    return *at;
}

static void survey_crate(struct survey *survey, struct command_start *ret) {
    const struct command *command = survey->command;
    const char *source = path_basename(command->source ?: "");
    const char *name = find_option(command, "--crate-name", "") ?: source;
    int length = (int)strcspn(name, ".");
    const char *type = find_option(command, "--crate-type", "") ?: "bin";
    const char *package = getenv("CARGO_PKG_NAME");
    if (package && text_after(name, "build_script_")) {
        ret->flags |= COMMAND_IS_BUILD_SCRIPT;
        snprintf(survey->crate, sizeof(survey->crate), "%s (build script)", package);
    } else {
        type = has_argument(command, (const char *const[]){"--test", NULL}) ? "test" : type;
        bool is_plain = strcmp(type, "lib") == 0 || strcmp(type, "rlib") == 0;
        snprintf(survey->crate, sizeof(survey->crate), is_plain ? "%.*s" : "%.*s (%s)", length,
                 name, type);
    }
    ret->crate = survey->crate;
    if ((ret->flags & COMMAND_IS_BUILD_SCRIPT) || getenv("OUT_DIR"))
        ret->package = getenv("CARGO_MANIFEST_DIR");
    char directory[PATH_MAX];
    const char *extra = find_option(command, "-C", "extra-filename=") ?: "";
    if (realpath(command->output_directory ?: ".", directory)) {
        path_format(survey->program_stem, "%s/%.*s%s", directory, length, name, extra);
        path_format(survey->library_stem, "%s/lib%.*s%s", directory, length, name, extra);
    }
}

static void find_default_output(struct survey *survey) {
    const struct command *command = survey->command;
    const char *source = path_basename(command->source ?: "");
    int stem = (int)((strrchr(source, '.') ?: strchr(source, '\0')) - source);
    const char *suffix = has_argument(command, (const char *const[]){"-S", NULL})   ? ".s"
                         : has_argument(command, (const char *const[]){"-c", NULL}) ? ".o"
                                                                                    : NULL;
    char name[PATH_MAX] = "a.out";
    if (command->preprocesses ||
        has_argument(command, (const char *const[]){"-fsyntax-only", NULL}) ||
        (suffix && (stem == 0 || path_format(name, "%.*s%s", stem, source, suffix) < 0)) ||
        file_locate(name, survey->output) < 0)
        survey->output[0] = '\0';
}

void survey_command(struct survey *survey, struct command_start *ret) {
    static const char *const full_debug[] = {"-g",       "-g2",         "-g3",           "-ggdb*",
                                             "-gdwarf*", "debuginfo=2", "-Cdebuginfo=2", NULL};
    static const char *const lto[] = {"-flto*", "lto", "lto=fat", "lto=thin", "-Clto*", NULL};
    const struct command *command = survey->command;
    ret->source = survey->checkout->source;
    ret->output = survey->output;
    path_format(survey->output, "%s", survey->checkout->output);
    ret->flags = (has_argument(command, full_debug) ? COMMAND_HAS_FULL_DEBUG_INFO : 0) |
                 (has_argument(command, lto) ? COMMAND_HAS_LTO : 0);
    if (command->reason == REASON_NO_SOURCE ||
        (command->reason && !command->source && !command->output))
        ret->action = ACTION_QUERY;
    else
        ret->action = command->family == FAMILY_RUST       ? ACTION_CRATE
                      : command->family == FAMILY_ARCHIVER ? ACTION_ARCHIVE
                      : command->source || command->reason == REASON_STANDARD_STREAM
                          ? ACTION_COMPILE
                          : ACTION_LINK;
    if (ret->action == ACTION_CRATE)
        survey_crate(survey, ret);
    else if (!command->output && (ret->action == ACTION_COMPILE || ret->action == ACTION_LINK))
        find_default_output(survey);
}

/* --- Afterwards. */

static bool add_section(void *context, int fd, const char *name, const Elf64_Shdr *section) {
    struct command_end *end = context;
    char comment[1024];
    ssize_t size =
        strcmp(name, ".comment") != 0
            ? 0
            : pread(fd, comment,
                    section->sh_size < sizeof(comment) ? section->sh_size : sizeof(comment),
                    (off_t)section->sh_offset);
    struct span text = {comment, size < 0 ? 0 : (size_t)size};
    if (text_after(name, ".debug") || text_after(name, ".rela.debug"))
        end->debug_bytes += section->sh_size;
    end->linker = span_contains(text, "Linker: ") && span_contains(text, "LLD") ? "lld"
                  : span_contains(text, "mold ")                                ? "mold"
                  : strcmp(name, ".note.gnu.gold-version") == 0                 ? "gold"
                  /* It leaves no mark. */
                  : !end->linker && section->sh_addr ? "bfd"
                                                     : end->linker;
    return false;
}

static bool survey_elf(const char *stem, const char *suffix, struct command_end *ret) {
    char path[PATH_MAX];
    struct stat status;
    if (!*stem || path_format(path, "%s%s", stem, suffix) < 0 || stat(path, &status) < 0 ||
        !S_ISREG(status.st_mode))
        return false;
    AUTO(fd) int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (elf_find_section(fd, add_section, ret) == 0)
        ret->output_bytes = (uint64_t)status.st_size;
    else
        ret->debug_bytes = 0;
    return true;
}

void survey_output(const struct survey *survey, int64_t start_unix_ns, struct command_end *ret) {
    if (!survey_elf(survey->output, "", ret) && !survey_elf(survey->program_stem, "", ret))
        survey_elf(survey->library_stem, ".so", ret);
    char path[PATH_MAX];
    struct stat status;
    if (*survey->library_stem && path_format(path, "%s.rmeta", survey->library_stem) == 0 &&
        stat(path, &status) == 0 && timespec_to_ns(status.st_mtim) > start_unix_ns)
        ret->metadata_ns = (uint64_t)(timespec_to_ns(status.st_mtim) - start_unix_ns);
}

static void add_file(struct buffer *out, const char *stem, const char *suffix) {
    char path[PATH_MAX], real[PATH_MAX];
    struct stat status;
    if (*stem && path_format(path, "%s%s", stem, suffix) == 0 && stat(path, &status) == 0 &&
        S_ISREG(status.st_mode) && realpath(path, real))
        buffer_append(out, real, strlen(real) + 1);
}

/* The prerequisites of its first rule. */
static void add_prerequisites(struct buffer *out, const char *depfile) {
    AUTO(buffer) struct buffer text = {0};
    int r = file_read(AT_FDCWD, depfile, MAX_DEPFILE_BYTES, &text);
    buffer_append(&text, "\n", 2);
    char *at = r < 0 || text.failed ? NULL : strstr((char *)text.data, ": ");
    for (char *word = at ? ++at : NULL, *end = word; word && *at; at++) {
        bool is_escape = *at == '\\' && at[1] && strchr(" #\n", at[1]);
        at += is_escape;
        if (*at != '\n' && (*at != ' ' || is_escape)) {
            *end++ = *at;
            continue;
        }
        bool is_last = *at == '\n' && !is_escape;
        *end = '\0';
        if (!text_after(word, "/usr/include/") && !text_after(word, "/usr/lib"))
            add_file(out, word, "");
        word = end = is_last ? NULL : at + 1;
    }
}

void survey_files(const struct survey *survey, struct buffer *inputs, struct buffer *outputs) {
    static const char *const suffixes[] = {".rmeta", ".rlib", ".so", ".a"};
    const struct command *command = survey->command;
    for (char *const *at = command->arguments; *at; at++) {
        const char *library = strchr(command_option_value(at, "--extern") ?: "", '=');
        if (library || (**at != '-' && *at != command->output))
            add_file(inputs, library ? library + 1 : *at, "");
    }
    char depfile[PATH_MAX];
    if (command->depfile)
        add_prerequisites(inputs, command->depfile);
    else if (command->output && text_ends_with(command->output, ".o") &&
             has_argument(command, (const char *const[]){"-MD", "-MMD", NULL}) &&
             path_format(depfile, "%.*sd", (int)strlen(command->output) - 1, command->output) == 0)
        add_prerequisites(inputs, depfile);
    add_file(outputs, survey->output, "");
    add_file(outputs, survey->program_stem, "");
    for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++)
        add_file(outputs, survey->library_stem, suffixes[i]);
}

bool survey_finds_hard_links_failing(const struct survey *survey) {
    const char *directory = find_option(survey->command, "-C", "incremental=");
    char trial[PATH_MAX];
    if (!directory || path_format(trial, "%s/.trial-%d", directory, getpid()) < 0)
        return false;
    /* Not with an output: a link changes its ctime, and dependents may be reading it. */
    char own[PATH_MAX];
    if (path_format(own, "%s.trial", survey->program_stem) < 0 || mknod(own, S_IFREG | 0600, 0) < 0)
        return false;
    bool fails = link(own, trial) < 0 && (errno == EXDEV || errno == EPERM || errno == EOPNOTSUPP);
    unlink(trial);
    unlink(own);
    return fails;
}
