#include "services/cache/tools/description.h"

#include <fcntl.h>

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/action/elf.h"

enum {
    MAX_DEPFILE_BYTES = 16 << 20,
};

void describe_command(struct description *description, struct command_start *ret) {
    static const char *const full_debug[] = {"-g",       "-g2",         "-g3",           "-ggdb*",
                                             "-gdwarf*", "debuginfo=2", "-Cdebuginfo=2", NULL};
    static const char *const lto[] = {"-flto*", "lto", "lto=fat", "lto=thin", "-Clto*", NULL};
    const struct command *command = description->command;
    ret->source = description->source;
    ret->output = description->output;
    path_format(description->output, "%s", description->named_output);
    ret->flags =
        (arguments_match_any(command->arguments, full_debug) ? COMMAND_HAS_FULL_DEBUG_INFO : 0) |
        (arguments_match_any(command->arguments, lto) ? COMMAND_HAS_LTO : 0);
    bool makes_nothing = command->is_question || command->reason == REASON_NO_SOURCE ||
                         (command->reason && !command->source && !command->output);
    ret->action = makes_nothing ? ACTION_QUERY : ACTION_COMPILE;
    if (!makes_nothing && command->rules->describe)
        command->rules->describe(description, ret);
}

/* --- Afterwards. */

/* The linker that left its mark in a section, or NULL. */
static const char *linker_marked_in(int fd, const char *name, const Elf64_Shdr *section) {
    if (strcmp(name, ".note.gnu.gold-version") == 0)
        return "gold";
    if (strcmp(name, ".comment") != 0)
        return NULL;
    char comment[1024];
    size_t wanted = section->sh_size < sizeof(comment) ? section->sh_size : sizeof(comment);
    ssize_t size = pread(fd, comment, wanted, (off_t)section->sh_offset);
    struct span text = {comment, size < 0 ? 0 : (size_t)size};
    if (span_contains(text, "Linker: ") && span_contains(text, "LLD"))
        return "lld";
    return span_contains(text, "mold ") ? "mold" : NULL;
}

static bool add_section(void *context, int fd, const char *name, const Elf64_Shdr *section) {
    struct command_end *end = context;
    if (text_after(name, ".debug") || text_after(name, ".rela.debug"))
        end->debug_bytes += section->sh_size;
    const char *linker = linker_marked_in(fd, name, section);
    if (linker)
        end->linker = linker;
    else if (!end->linker && section->sh_addr)
        end->linker = "bfd"; /* which leaves no mark */
    return false;
}

static bool describe_elf(const char *stem, const char *suffix, struct command_end *ret) {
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

void describe_output(const struct description *description, int64_t start_unix_ns,
                     struct command_end *ret) {
    if (!describe_elf(description->output, "", ret) &&
        !describe_elf(description->program_stem, "", ret))
        describe_elf(description->library_stem, ".so", ret);
    char path[PATH_MAX];
    struct stat status;
    if (*description->library_stem &&
        path_format(path, "%s.rmeta", description->library_stem) == 0 && stat(path, &status) == 0 &&
        timespec_to_ns(status.st_mtim) > start_unix_ns)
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

void describe_files(const struct description *description, struct buffer *inputs,
                    struct buffer *outputs) {
    static const char *const suffixes[] = {".rmeta", ".rlib", ".so", ".a"};
    const struct command *command = description->command;
    for (char *const *at = command->arguments; *at; at++) {
        const char *library = strchr(command_option_value(at, "--extern") ?: "", '=');
        if (library || (**at != '-' && *at != command->output))
            add_file(inputs, library ? library + 1 : *at, "");
    }
    char depfile[PATH_MAX];
    if (command->depfile)
        add_prerequisites(inputs, command->depfile);
    else if (command->output && text_ends_with(command->output, ".o") &&
             arguments_match_any(command->arguments, (const char *const[]){"-MD", "-MMD", NULL}) &&
             path_format(depfile, "%.*sd", (int)strlen(command->output) - 1, command->output) == 0)
        add_prerequisites(inputs, depfile);
    add_file(outputs, description->output, "");
    add_file(outputs, description->program_stem, "");
    for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++)
        add_file(outputs, description->library_stem, suffixes[i]);
}

bool incremental_hard_links_fail(const struct description *description) {
    const char *directory = command_last_value(description->command, "-C", "incremental=");
    char trial[PATH_MAX];
    if (!directory || path_format(trial, "%s/.trial-%d", directory, getpid()) < 0)
        return false;
    /* Not with an output: a link changes its ctime, and dependents may be reading it. */
    char source[PATH_MAX];
    if (path_format(source, "%s.trial", description->program_stem) < 0 ||
        mknod(source, S_IFREG | 0600, 0) < 0)
        return false;
    bool fails =
        link(source, trial) < 0 && (errno == EXDEV || errno == EPERM || errno == EOPNOTSUPP);
    unlink(trial);
    unlink(source);
    return fails;
}
