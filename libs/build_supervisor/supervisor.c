/* kiln build */
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "cli/build/heap.h"
#include "cli/build/report.h"
#include "cli/build/status_line.h"
#include "cli/gateway.h"
#include "libs/base/clock.h"
#include "libs/base/mask.h"
#include "libs/base/process.h"
#include "libs/base/text.h"
#include "libs/build_supervisor/build_dir.h"
#include "libs/build_supervisor/labels.h"
#include "libs/build_supervisor/machine.h"
#include "libs/heap_client/pending_profile.h"
#include "libs/local/local.h"

#define REDRAW_NS (NS_PER_SECOND / 4)

enum {
    REPORT_ROWS = 3,
    MAX_OWN_LABELS = 60,
    MAX_LABEL_BYTES = 1024,
};

static struct {
    bool is_profiled;
    bool has_heap;
    bool is_quiet;
    uint64_t memory_bytes;
    struct flag_list labels;
} settings;

struct build {
    const struct options *options;
    char kiln_dir[PATH_MAX];
    struct session session;
    struct heap_session heap;
    int64_t start_ns;
    uint64_t oom_kill_count;
    sigset_t command_mask; /* the signals that were blocked at the start */
    int wait_status;
};

/* --- The start. */

static int put_own_labels(struct buffer *out, struct error *err) {
    AUTO(arena) struct arena arena = {0};
    TRACE(Label) **labels = NULL;
    size_t count = 0;
    int r = parse_labels(&settings.labels, &arena, &labels, &count, err);
    for (size_t i = 0; i < count; i++) {
        if (i == MAX_OWN_LABELS || strlen(settings.labels.items[i]) > MAX_LABEL_BYTES)
            return error_set(err, -EINVAL, "--label: a build takes up to %d, of up to %d bytes",
                             MAX_OWN_LABELS, MAX_LABEL_BYTES);
        build_log_put_label(out, labels[i]->key, labels[i]->value);
    }
    build_log_put_label(out, "build", "");
    return r;
}

static int put_begin(struct build *build, struct buffer *out, struct error *err) {
    AUTO(memory) char *command = mask_copy_command(build->options->operands);
    AUTO(memory) char *directory = getcwd(NULL, 0);
    build->oom_kill_count = machine_count_oom_kills();
    struct build_begin begin = {
        .command = command ?: "",
        .directory = directory,
        .core_count = machine_count_cores(),
        .memory_bytes = settings.memory_bytes ?: machine_memory_bytes(),
        .is_profiled = settings.is_profiled,
    };
    begin.time_ns = (uint64_t)(build->start_ns = clock_monotonic_ns());
    begin.unix_ns = (uint64_t)clock_read_ns(CLOCK_REALTIME);
    build_log_put_begin(out, &begin);
    return put_own_labels(out, err);
}

/* The launchers hand the library on to their tools. A build goes on without it. */
static void begin_heap_profile(struct build *build, struct buffer *records) {
    struct error err = {0};
    int r = heap_session_begin(build->options, build->options->operands, &build->heap, &err)
                ?: heap_session_offer_library(&build->heap, &(struct sampling){0}, &err);
    if (r == 0) {
        build_log_put_label(records, HEAP_PROFILE_LABEL, heap_session_id(&build->heap));
        return;
    }
    fprintf(stderr, "kiln: building without a heap profile: %s\n", error_text(&err, r));
    heap_session_cleanup(&build->heap);
    settings.has_heap = false;
}

/* The launcher puts the redirection in place, and then becomes the command. */
static pid_t start_command(const struct build *build, const char *launcher,
                           const int fallback_fds[2]) {
    char fallbacks[2][64];
    for (size_t i = 0; i < ARRAY_SIZE(fallbacks); i++)
        snprintf(fallbacks[i], sizeof(fallbacks[i]), "/proc/%d/fd/%d", getpid(), fallback_fds[i]);
    const char *const start[] = {launcher, "--build", build->session.dir, fallbacks[0],
                                 fallbacks[1]};
    size_t count = 0;
    while (build->options->operands[count])
        count++;
    AUTO(memory) char **words = calloc(ARRAY_SIZE(start) + count + 1, sizeof(*words));
    if (!words)
        return -ENOMEM;
    memcpy(mempcpy(words, start, sizeof(start)), build->options->operands, count * sizeof(*words));
    return process_start(words, build->heap.variables.items, &build->command_mask);
}

/* What the end needs, done while the command runs. */
static void *prepare_end(void *context) {
    const struct build *build = context;
    AUTO(buffer) struct buffer records = {0};
    labels_put_found(&records);
    build_log_append(build->session.dir, &records);
    if (!find_gateway())
        local_start(build->kiln_dir, "trace", NULL);
    if (settings.has_heap)
        local_start(build->kiln_dir, "heap", NULL);
    return NULL;
}

/* --- The command. */

static void stop_self(struct status_line *line) {
    status_line_hide(line);
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    raise(SIGTSTP);
    pthread_sigmask(SIG_UNBLOCK, &stop, NULL);
    pthread_sigmask(SIG_BLOCK, &stop, NULL);
}

/* A signal ends the command and not this program: a terminal sends its own to both, and any other
 * is passed on. */
static struct build_finish attend(struct build *build, pid_t child, const sigset_t *awaited) {
    AUTO(status_line)
    struct status_line line = {build->session.log_fd, .start_ns = build->start_ns};
    bool shows_progress = !settings.is_quiet && status_line_is_possible();
    struct timespec pause = timespec_from_ns(REDRAW_NS);
    struct build_finish finish = {0};
    struct rusage usage = {0};
    while (wait4(child, &build->wait_status, WNOHANG, &usage) == 0) {
        siginfo_t info;
        int number = sigtimedwait(awaited, &info, shows_progress ? &pause : NULL);
        if (number < 0 && shows_progress) {
            status_line_update(&line);
        } else if (number == SIGTSTP) {
            stop_self(&line);
        } else if (number > 0 && number != SIGCHLD) {
            finish.is_interrupted = true;
            if (info.si_code != SI_KERNEL)
                kill(child, number);
        }
    }
    finish.time_ns = (uint64_t)clock_monotonic_ns();
    for (int number; (number = sigtimedwait(awaited, NULL, &(struct timespec){0})) > 0;)
        finish.is_interrupted |= number != SIGCHLD && number != SIGTSTP;
    finish.cpu_ns = process_cpu_ns(&usage);
    finish.exit_status = (uint64_t)process_status_of_wait(build->wait_status);
    finish.is_interrupted &= finish.exit_status != 0;
    finish.oom_kill_count = machine_count_oom_kills() - build->oom_kill_count;
    return finish;
}

/* Returns the command's status as a shell gives it, or an error if it never ran. */
static int run_command(struct build *build, const char *launcher) {
    static const int numbers[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};
    sigset_t awaited, original;
    sigemptyset(&awaited);
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
        /* As under nohup. */
        struct sigaction action;
        if (numbers[i] == SIGCHLD || sigaction(numbers[i], NULL, &action) < 0 ||
            action.sa_handler != SIG_IGN)
            sigaddset(&awaited, numbers[i]);
    }
    sigprocmask(SIG_BLOCK, &awaited, &original);
    AUTO(fd) int library_fd = memfd_create("kiln-redirect", MFD_CLOEXEC);
    AUTO(fd) int auditor_fd = memfd_create("kiln-redirect", MFD_CLOEXEC);
    pid_t child = start_command(build, launcher, (int[]){library_fd, auditor_fd});
    if (child < 0) {
        sigprocmask(SIG_SETMASK, &original, NULL);
        return child;
    }
    pthread_t helper;
    bool has_helper = pthread_create(&helper, NULL, prepare_end, build) == 0;
    struct build_finish finish = attend(build, child, &awaited);
    has_helper ? (void)pthread_join(helper, NULL) : (void)prepare_end(build);
    AUTO(buffer) struct buffer record = {0};
    build_log_put_finish(&record, &finish);
    build_log_append(build->session.dir, &record);
    sigprocmask(SIG_SETMASK, &original, NULL);
    return (int)finish.exit_status;
}

/* --- The end. Nothing here changes the exit status. */

static int store(const struct build *build, TRACE(ImportResponse) **ret, struct error *err) {
    int r = session_store(build->options, &build->session, ret, err);
    if (r == 0 || !find_gateway())
        return r;
    fprintf(stderr, "kiln: the build is stored on this machine, since KILN_GATEWAY failed: %s\n",
            error_text(err, r));
    unsetenv("KILN_GATEWAY");
    *err = (struct error){0};
    return session_store(build->options, &build->session, ret, err);
}

/* `run_id` may be NULL. */
static void store_heap_profile(struct build *build, const char *run_id) {
    struct error err = {0};
    if (run_id)
        heap_session_describe(build->heap.dir, HEAP_ABOUT_RUN, run_id);
    int r = heap_session_finish(build->options, &build->heap, NULL, NULL, &err);
    if (r < 0)
        fprintf(stderr, "kiln: %s\n", error_text(&err, r));
}

static void conclude(struct build *build) {
    const struct options *options = build->options;
    struct error err = {0};
    int r = getenv("KILN_REMOTE") && local_is_running(build->kiln_dir, "cache")
                ? flush_cache(&(struct options){.dir = options->dir}, &err)
                : 0;
    if (r < 0)
        fprintf(stderr, "kiln: the uploads were not flushed: %s\n", error_text(&err, r));
    /* First, so that this one is the latest run. */
    session_store_abandoned(options, build->kiln_dir);
    AUTO(rpc_message) TRACE(ImportResponse) *result = NULL;
    err = (struct error){0};
    r = store(build, &result, &err);
    if (settings.has_heap)
        store_heap_profile(build, r < 0 ? NULL : result->run->id);
    if (r < 0) {
        fprintf(stderr, "kiln: the build is not stored yet, and a later one will try again: %s\n",
                error_text(&err, r));
        return;
    }
    /* In one piece, and with few writes. */
    AUTO(memory) char *text = NULL;
    size_t size = 0;
    FILE *out = settings.is_quiet ? NULL : open_memstream(&text, &size);
    if (!out)
        return;
    r = report_print(options, result->run->id, options->json ? 0 : REPORT_ROWS, out, &err);
    if (r < 0)
        fprintf(out, "kiln: no report of run %s: %s\n", result->run->id, error_text(&err, r));
    if (!options->json)
        print_link(options, "builds", result->run->id, out);
    fclose(out);
    fwrite(text, 1, size, stderr);
}

/* A write of this program's own is only to fail: past `ulimit -f`, or to a closed pipe. */
static sigset_t write_signals(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGXFSZ);
    sigaddset(&set, SIGPIPE);
    return set;
}

static int run_bare(const struct build *build, struct error *err, int code) {
    const struct options *options = build->options;
    fprintf(stderr, "kiln: building without Kiln: %s\n", error_text(err, code));
    sigset_t writes = write_signals();
    while (sigtimedwait(&writes, NULL, &(struct timespec){0}) > 0)
        continue;
    sigprocmask(SIG_SETMASK, &build->command_mask, NULL);
    execvp(*options->operands, options->operands);
    code = negative_errno();
    fprintf(stderr, "kiln build: run %s: %s\n", *options->operands, strerror(-code));
    return process_status_of_error(code);
}

static int prepare(struct build *build, struct buffer *records, char *ret_launcher,
                   struct error *err) {
    char name[PATH_MAX];
    local_find_program("cc", name);
    int r = process_find_program(name, ret_launcher, err);
    if (r < 0)
        return r;
    r = local_find_dir(build->options->dir, build->kiln_dir, err);
    if (r < 0)
        return r;
    if (build->options->dir)
        setenv("KILN_DIR", build->kiln_dir, true);
    /* Before anything is written to what may be another user's. */
    AUTO(fd) int run_fd = local_open_run_dir(build->kiln_dir, err);
    if (run_fd < 0)
        return run_fd;
    if (settings.has_heap)
        begin_heap_profile(build, records);
    return session_create(build->kiln_dir, settings.is_profiled, records, &build->session, err);
}

static int run_build(const struct options *options, struct error *err) {
    char launcher[PATH_MAX], path[PATH_MAX];
    int r = expect_operands(options, 1, SIZE_MAX, "a command after --", err);
    if (r < 0)
        return r;
    if ((r = process_find_program(*options->operands, path, err)) < 0) {
        fprintf(stderr, "kiln build: %s\n", error_text(err, r));
        return process_status_of_error(r);
    }
    struct build build = {options, .session.log_fd = -1, .heap = {-1, .library_fd = -1}};
    AUTO(buffer) struct buffer records = {0};
    if ((r = put_begin(&build, &records, err)) < 0)
        return r;
    sigset_t writes = write_signals();
    sigprocmask(SIG_BLOCK, &writes, &build.command_mask);
    r = prepare(&build, &records, launcher, err);
    if (r == 0)
        r = run_command(&build, launcher);
    if (r < 0)
        return run_bare(&build, err, r);
    conclude(&build);
    session_cleanup(&build.session);
    heap_session_cleanup(&build.heap);
    /* A shell goes on with its script unless Ctrl-C has ended the program that it waits for. */
    if (WIFSIGNALED(build.wait_status) && WTERMSIG(build.wait_status) == SIGINT)
        raise(SIGINT);
    return r;
}

static const struct flag flags[] = {
    {"profile", FLAG_SWITCH, &settings.is_profiled, NULL,
     "Have clang and rustc profile each compile that runs."},
    {"heap", FLAG_SWITCH, &settings.has_heap, NULL,
     "Profile the allocations of each tool that runs."},
    {"label", FLAG_LIST, &settings.labels, "KEY=VALUE",
     "Label the run, beside its commit, branch and CI job. May be repeated."},
    {"memory", FLAG_SIZE, &settings.memory_bytes, "SIZE",
     "What the build may use, for advice. Default: what is available at its start."},
    {"quiet", FLAG_SWITCH, &settings.is_quiet, NULL, "Show no progress and no report."},
    {0},
};

const struct command build_commands[] = {
    {"build", "Run a build through the cache, and tell why it is slow and what to change.", true,
     run_build,
     "  kiln build [--profile] [--heap] -- COMMAND...\n\n"
     "It exits with the command's status. The report, also as JSON, goes to stderr.\n\n"
     "  kiln build -- make -j8\n"
     "  kiln build --profile -- cargo build",
     flags},
    {0},
};
