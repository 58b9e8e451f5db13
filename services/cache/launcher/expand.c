#include "services/cache/launcher/expand.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/executor/signals.h"
#include "services/cache/observer/agent/unlock.h"
#include "services/cache/observer/agent/watch.h"
#include "services/cache/observer/observer.h"

enum {
    MAX_PART_BYTES = MAX_FRAME_BYTES / 2 - 64,
    MAX_ADDED_FLAGS = 8,
};

/* Only commands with blind flags (blind_flags.h) come here, so these are all that name an output or
 * change what the preprocessor prints. */
static const char *const c_output_flags[] = {"-c",
                                             "-S",
                                             "-E",
                                             "-P",
                                             "-C",
                                             "-o*",
                                             "-M*",
                                             "-Wp,-M*",
                                             "-fsyntax-only",
                                             "-fpch-preprocess",
                                             "-gsplit-dwarf*",
                                             "-fstack-usage",
                                             NULL};
static const char *const rust_output_flags[] = {"-o*", "--emit*", NULL};

/* Two tokens that cannot be pasted are an error wherever the macro is expanded, and no pragma turns
 * that off. */
#define FORBID(name) "-D" name "=/##+"
/* A builtin is no macro, and a source could tell if it became one. */
#define FORBIDDEN_BUILTINS "#pragma GCC poison __builtin_FILE __builtin_source_location\n"

/* A header that is included first, and is removed after the trial. */
static char prelude[] = P_tmpdir "/kiln-trial-XXXXXX";

/* With -Werror and no -w, clang would fail over flags that only later stages use. */
static char *const c_added_flags[][MAX_ADDED_FLAGS] = {
    [EXPANSION_OF_MACROS] = {"-w", "-E"},
    [EXPANSION_TRIAL] = {"-w", "-c", "-o", "/dev/null"},
    [EXPANSION_TRIAL_WITHOUT_PATHS] = {"-w", "-c", "-o", "/dev/null", FORBID("__FILE__"),
                                       FORBID("__BASE_FILE__"), "-include", prelude},
};
static char *const rust_added_flags[MAX_ADDED_FLAGS] = {"-Zunpretty=expanded"};

static char **expanding_arguments(const struct executable *tool, const struct command *command,
                                  enum expansion_kind kind) {
    bool is_rust = command->family == FAMILY_RUST;
    size_t count = 0;
    while (command->arguments[count])
        count++;
    char **words = calloc(count + MAX_ADDED_FLAGS + 2, sizeof(*words));
    if (!words)
        return NULL;
    char **end = words;
    *end++ = tool->argv[0];
    for (char *const *at = command->arguments; *at;) {
        size_t length = at[1] && command_option_takes_value(command->family, *at) ? 2 : 1;
        if (!text_matches_any(*at, is_rust ? rust_output_flags : c_output_flags))
            end = mempcpy(end, at, length * sizeof(*at));
        at += length;
    }
    memcpy(end, is_rust ? rust_added_flags : c_added_flags[kind], MAX_ADDED_FLAGS * sizeof(*end));
    return words;
}

/* The compile has arguments that the expansion lacks, so a macro must not read any at all. */
static void ask_for_watch(const struct roots *roots) {
    AUTO(buffer) struct buffer paths = {0};
    buffer_printf(&paths, "%s:", rust_added_flags[0]);
    for (size_t i = 0; i < roots->count; i++)
        buffer_printf(&paths, "%s:", roots->items[i].path);
    if (!paths.failed)
        setenv(WATCH_VARIABLE, (const char *)paths.data, true);
}

static _Noreturn void become_compiler(const struct executable *tool, enum family family,
                                      const struct roots *roots, int text_fd,
                                      const struct observer *observer) {
    prctl(PR_SET_PDEATHSIG, (unsigned long)SIGKILL, 0UL, 0UL, 0UL);
    dup2(text_fd, STDOUT_FILENO);
    dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO);
    /* The agent then lets a stable rustc take the flag, and the crate compiles as it always does.
     */
    if (family == FAMILY_RUST) {
        setenv(UNLOCK_VARIABLE, UNLOCK_ALONE, true);
        ask_for_watch(roots);
    }
    observer_submit(observer);
    executable_exec(tool);
}

/* Returns whether the compiler succeeded, and all that it did was seen. */
static bool run_observed(const struct executable *tool, enum family family,
                         const struct recorder_options *options, int text_fd,
                         struct buffer *observation) {
    struct observer observer;
    if (observer_start(&observer, options) < 0)
        return false;
    pid_t pid = fork();
    if (pid == 0)
        become_compiler(tool, family, &options->roots, text_fd, &observer);
    fd_cleanup(&observer.tool_fd);
    int status = -1;
    if (pid > 0)
        waitpid(pid, &status, 0);
    struct observer_report report = {0};
    bool is_whole = fd_read_full(observer.report_fd, &report, sizeof(report)) == sizeof(report) &&
                    fd_read_all(observer.report_fd, MAX_PART_BYTES, observation) >= 0;
    fd_cleanup(&observer.report_fd);
    if (!report.still_busy)
        waitpid(observer.pid, NULL, 0);
    return is_whole && status == 0 && !report.reason;
}

static void expand(const struct executable *tool, const struct command *command,
                   const struct search *search, enum expansion_kind kind, struct buffer *out) {
    AUTO(memory) char **argv = expanding_arguments(tool, command, kind);
    AUTO(fd) int text_fd = memfd_create("expansion", MFD_CLOEXEC);
    if (!argv || text_fd < 0)
        return;
    struct executable expander = *tool;
    expander.argv = argv;
    struct recorder_options options = {
        .disk = &real_disk,
        .directory = query_directory(&search->query),
        .source = command->source,
        .roots = search->roots,
        .temporary_directory = getenv("TMPDIR"),
    };
    /* Children must be waitable, but a signal may end the launcher: nothing is half done. */
    struct signal_state signals;
    signals_hold(&signals);
    sigprocmask(SIG_SETMASK, &signals.mask, NULL);
    AUTO(buffer) struct buffer observation = {0};
    bool has_run = run_observed(&expander, command->family, &options, text_fd, &observation);
    signals_restore(&signals);
    AUTO(buffer) struct buffer text = {0};
    if (has_run && lseek(text_fd, 0, SEEK_SET) == 0 &&
        fd_read_all(text_fd, MAX_PART_BYTES, &text) >= 0)
        expansion_encode(&(struct expansion){buffer_span(&observation), buffer_span(&text)}, out);
}

void expand_command(const struct executable *tool, const struct command *command,
                    const struct search *search, enum expansion_kind kind, struct buffer *out) {
    if (kind != EXPANSION_TRIAL_WITHOUT_PATHS) {
        expand(tool, command, search, kind, out);
        return;
    }
    AUTO(fd) int fd = mkostemp(prelude, O_CLOEXEC);
    if (fd < 0)
        return;
    int r = fd_write_all(fd, span_of_text(FORBIDDEN_BUILTINS));
    fd_cleanup(&fd);
    if (r == 0)
        expand(tool, command, search, kind, out);
    unlink(prelude);
}
