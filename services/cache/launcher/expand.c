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
#include "services/cache/launcher/redirect/environment.h"
#include "services/cache/observer/tracer.h"

enum {
    MAX_PART_BYTES = MAX_FRAME_BYTES / 2 - 64,
};

/* `prelude` is the path of a header to include first, or NULL. */
static char **expanding_arguments(const struct executable *tool, const struct command *command,
                                  enum expansion_kind kind, char *prelude) {
    const struct expansion_rules *rules = command->rules->expansion;
    size_t added_count = words_count((char *const *)rules->added_flags[kind]);
    char **words = calloc(words_count(command->arguments) + added_count + 4, sizeof(*words));
    if (!words)
        return NULL;
    char **end = words;
    *end++ = tool->argv[0];
    if (prelude) {
        *end++ = (char *)rules->prelude_flag;
        *end++ = prelude;
    }
    for (char *const *at = command->arguments; *at;) {
        size_t length = at[1] && command_option_takes_value(command, *at) ? 2 : 1;
        if (!text_matches_any(*at, rules->output_flags))
            end = mempcpy(end, at, length * sizeof(*at));
        at += length;
    }
    memcpy(end, rules->added_flags[kind], added_count * sizeof(*end));
    return words;
}

static _Noreturn void become_compiler(const struct executable *tool,
                                      const struct expansion_rules *rules,
                                      const struct roots *roots, int text_fd,
                                      const struct observer *observer) {
    prctl(PR_SET_PDEATHSIG, (unsigned long)SIGKILL, 0UL, 0UL, 0UL);
    dup2(text_fd, STDOUT_FILENO);
    dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO);
    if (rules->prepare)
        rules->prepare(roots);
    observer_submit(observer);
    executable_exec(tool);
}

/* Returns whether the compiler came to its own end, and all that it did was seen. */
static bool run_observed(const struct executable *tool, const struct expansion_rules *rules,
                         const struct recorder_options *options, int text_fd,
                         struct buffer *observation) {
    struct observer observer;
    if (observer_start(&observer, &tool_observer, options) < 0)
        return false;
    pid_t pid = fork();
    if (pid == 0)
        become_compiler(tool, rules, &options->roots, text_fd, &observer);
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
    return is_whole && !report.reason && (status == 0 || report.may_store_failure);
}

static void expand(const struct executable *tool, const struct command *command,
                   const struct search *search, enum expansion_kind kind, char *prelude,
                   struct buffer *out) {
    AUTO(memory) char **argv = expanding_arguments(tool, command, kind, prelude);
    AUTO(fd) int text_fd = memfd_create("expansion", MFD_CLOEXEC);
    if (!argv || text_fd < 0)
        return;
    struct executable expander = *tool;
    expander.argv = argv;
    struct recorder_options options = {
        .disk = &real_disk,
        .directory = query_directory(&search->query),
        .source = command->source,
        .has_keyed_input = command->input_stream,
        .roots = search->roots,
        .temporary_directory = getenv("TMPDIR"),
    };
    /* Children must be waitable, but a signal may end the launcher: nothing is half done. */
    struct signal_state signals;
    signals_hold(&signals);
    sigprocmask(SIG_SETMASK, &signals.mask, NULL);
    AUTO(buffer) struct buffer observation = {0};
    bool has_run =
        run_observed(&expander, command->rules->expansion, &options, text_fd, &observation);
    signals_restore(&signals);
    AUTO(buffer) struct buffer text = {0};
    if (has_run && lseek(text_fd, 0, SEEK_SET) == 0 &&
        fd_read_all(text_fd, MAX_PART_BYTES, &text) >= 0)
        expansion_encode(&(struct expansion){buffer_span(&observation), buffer_span(&text)}, out);
}

void expand_command(const struct executable *tool, const struct command *command,
                    const struct search *search, enum expansion_kind kind, struct buffer *out) {
    const struct expansion_rules *rules = command->rules->expansion;
    if (!rules || !rules->added_flags[kind])
        return;
    if (!rules->preludes[kind]) {
        expand(tool, command, search, kind, NULL, out);
        return;
    }
    if (!rules->prelude_comes_first(command))
        return;
    char prelude[] = P_tmpdir "/kiln-trial-XXXXXX";
    AUTO(fd) int fd = mkostemp(prelude, O_CLOEXEC);
    if (fd < 0)
        return;
    int r = fd_write_all(fd, span_of_text(rules->preludes[kind]));
    fd_cleanup(&fd);
    if (r == 0)
        expand(tool, command, search, kind, prelude, out);
    unlink(prelude);
}
