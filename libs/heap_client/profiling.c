/* kiln heap run, attach and report. */
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

#include "cli/run_bare.h"
#include "libs/base/process.h"
#include "libs/heap_client/pending_profile.h"
#include "libs/heap_client/runner.h"
#include "libs/local/local.h"
#include "libs/preload/list.h"

enum via {
    VIA_PRELOAD,
    VIA_EBPF,
};

enum {
    DEFAULT_ATTACH_SECS = 30,
    SUMMARY_DEPTH = 12,
    SUMMARY_ROWS = 5,
};

static struct {
    int via;
    struct sampling sampling;
    uint64_t buffer_bytes;
    uint32_t duration_secs;
    uint32_t pid;
    bool is_quiet;
    bool wants_single_links;
} settings = {.duration_secs = DEFAULT_ATTACH_SECS, .sampling.sample_bytes = DEFAULT_SAMPLE_BYTES};

struct job {
    const struct options *options;
    struct heap_session session;
    VECTOR(char *) arguments;
    int stop_fd;
    int wait_status;
};

static void job_cleanup(struct job *job) {
    heap_session_cleanup(&job->session);
    vector_cleanup(&job->arguments);
    fd_cleanup(&job->stop_fd);
}

/* --- The two ways. */

static int prepare_preload(struct job *job, const char *path, struct error *err) {
    struct heap_session *session = &job->session;
    int r = heap_session_offer_library(session, &settings.sampling, err);
    enum image_kind kind = image_kind_of(path);
    const char *others = getenv("LD_PRELOAD") ?: "";
    /* First, so that it is in front of an allocator that is preloaded too. */
    if (r < 0 || !image_bears_library(kind) || strstr(others, HEAP_LIBRARY_FILE))
        return r;
    return heap_session_add_variable(session, PRELOAD_PREFIX "%s%s%s", session->library,
                                     *others ? ":" : "", others);
}

static void note_if_unseen(const struct job *job, const char *path, pid_t id) {
    enum coverage coverage = coverage_of_image(image_kind_of(path));
    if (coverage == COVERAGE_FULL || heap_is_launcher(path))
        return;
    struct ledger_header header;
    char note[PATH_MAX];
    ledger_header_init(&header, id, path, job->options->operands);
    header.parent_id = (uint32_t)getpid();
    ledger_note_unseen(job->session.dir, &header, coverage, note);
}

static int add_argument(struct job *job, const char *flag, uint64_t value) {
    char text[64];
    snprintf(text, sizeof(text), "--%s=%" PRIu64, flag, value);
    char *copy = arena_strdup(&job->session.arena, text);
    return value == 0 ? 0 : copy ? vector_push(&job->arguments, copy) : -ENOMEM;
}

static int prepare_probe(struct job *job, struct error *err) {
    char name[PATH_MAX], path[PATH_MAX];
    local_find_program("heap-probe", name);
    int r = process_find_program(name, path, err);
    char *program = r < 0 ? NULL : arena_strdup(&job->session.arena, path);
    if (!program)
        return r ?: -ENOMEM;
    return vector_push(&job->arguments, program) ?: vector_push(&job->arguments, "--session")
           ?: vector_push(&job->arguments, job->session.dir)
           ?: add_argument(job, "sample-bytes", settings.sampling.sample_bytes)
           ?: add_argument(job, "max-ledger-size", settings.sampling.max_ledger_bytes)
           ?: add_argument(job, "buffer-size", settings.buffer_bytes)
           ?: add_argument(job, "single-links", settings.wants_single_links)
           ?: add_argument(job, "pid", settings.pid)
           ?: add_argument(job, "duration-secs", settings.pid ? settings.duration_secs : 0)
           ?: vector_push(&job->arguments, "--");
}

/* --- Running. */

static void *run_runner(void *context) {
    const struct job *job = context;
    /* Meanwhile it recovers what a crash left, and indexes the binaries. */
    local_start(job->session.kiln_dir, "heap", NULL);
    runner_run(job->options, heap_session_id(&job->session), 0, job->stop_fd);
    return NULL;
}

/* `path` is the program that is to load the library, or NULL. */
static int run_command(struct job *job, const char *path, struct error *err) {
    int r = vector_push(&job->arguments, NULL);
    if (r < 0 || (job->stop_fd = eventfd(0, EFD_CLOEXEC)) < 0)
        return r ?: negative_errno();
    sigset_t original;
    process_hold_signals(&original);
    pid_t child = process_start(job->arguments.items, job->session.variables.items, &original);
    if (child < 0) {
        process_release_signals(&original);
        return error_wrap(err, child, "start the command");
    }
    signal(SIGPIPE, SIG_IGN);
    if (path)
        note_if_unseen(job, path, child);
    pthread_t runner;
    bool has_runner = pthread_create(&runner, NULL, run_runner, job) == 0;
    process_attend(child);
    waitpid(child, &job->wait_status, 0);
    process_release_signals(&original);
    eventfd_write(job->stop_fd, 1);
    if (has_runner)
        pthread_join(runner, NULL);
    return 0;
}

static int print_troubles(void *context, const void *page, struct error *err) {
    const HEAP(TopResponse) *response = page;
    uint32_t *shown_count = context;
    for (size_t i = 0; i < response->n_processes; i++) {
        const HEAP(Process) *process = response->processes[i];
        bool is_unseen = process->coverage != HEAP_ENUM(COVERAGE, FULL) && process->n_warnings > 0;
        bool is_killed = process->state == HEAP_ENUM(STATE, KILLED);
        if ((!is_unseen && !is_killed && process->n_refused_stacks == 0) ||
            ++*shown_count > SUMMARY_ROWS)
            continue;
        fprintf(stderr, "kiln: process %" PRIu32 ", ", process->pid);
        print_short_name(path_basename(process->program), stderr);
        if (is_killed)
            fprintf(stderr, ", was killed with %s retained and %s mapped",
                    quantity_of_bytes(process->retained_bytes).text,
                    quantity_of_bytes(process->mapped_retained_bytes).text);
        fputs(is_unseen ? ": " : "", stderr);
        print_name(is_unseen ? process->warnings[0] : "", stderr);
        fputc('\n', stderr);
        print_refusals(process, stderr);
    }
    return 0;
}

static int print_summary(void *context, struct rpc_client *client, const HEAP(Profile) * profile,
                         struct error *err) {
    /* The probe, or the start of the command, has said why. */
    if (profile->process_count == 0 && ((const struct job *)context)->wait_status != 0)
        return 0;
    if (profile->process_count == 0)
        return error_set(err, -ENOENT, "no process was profiled");
    if (settings.is_quiet)
        return 0;
    HEAP(View) view = HEAP_INIT(VIEW);
    HEAP(TopRequest) request = HEAP_INIT(TOP_REQUEST);
    view.depth = SUMMARY_DEPTH;
    view.expand_frames = runner_options.expand_frames;
    request.profile_id = profile->id;
    request.view = &view;
    request.limit = SUMMARY_ROWS;
    request.only_totals = profile->refused_count == 0;
    int r = profile->refused_count + profile->killed_count + profile->unseen_count == 0
                ? 0
                : read_pages(client, kiln_heap_v1_heap_service_top_start, &request.base,
                             print_troubles, &(uint32_t){0}, err);
    fprintf(stderr, "kiln: heap profile %s has %" PRIu32 " process%s", profile->id,
            profile->process_count, profile->process_count == 1 ? "" : "es");
    if (profile->peak_bytes > 0)
        fprintf(stderr, ", with a peak of %s", quantity_of_bytes(profile->peak_bytes).text);
    fprintf(stderr, "%s; see `kiln heap top`\n",
            profile->is_live ? ", and goes on while any runs" : "");
    return r;
}

/* `path` is the command's program, or NULL without a command. */
static int profile(const struct options *options, const char *path, struct error *err) {
    if (settings.sampling.sample_bytes == 0 || settings.sampling.sample_bytes > UINT32_MAX)
        return error_set(err, -EINVAL, "--sample-bytes is at least 1, and below 4G");
    AUTO(job) struct job job = {options, .session = {-1, .library_fd = -1}, .stop_fd = -1};
    char *const *command = path ? options->operands : (char *const[]){NULL};
    bool is_preloaded = settings.via == VIA_PRELOAD;
    int r = runner_prepare(err);
    if (r < 0)
        return r;
    r = heap_session_begin(options, command, &job.session, err);
    if (r < 0)
        return path ? run_bare(command, "a heap profile", error_text(err, r)) : r;
    r = is_preloaded && path ? prepare_preload(&job, path, err) : prepare_probe(&job, err);
    for (; *command && r == 0; command++)
        r = vector_push(&job.arguments, *command);
    if (r < 0 || (r = run_command(&job, is_preloaded ? path : NULL, err)) < 0)
        return r;
    /* Nothing from here on changes the command's status. */
    if ((r = heap_session_finish(options, &job.session, print_summary, &job, err)) < 0)
        fprintf(stderr, "kiln: %s\n", error_text(err, r));
    /* A shell goes on with its script unless Ctrl-C has ended the program that it waits for. */
    if (WIFSIGNALED(job.wait_status) && WTERMSIG(job.wait_status) == SIGINT)
        raise(SIGINT);
    int status = process_status_of_wait(job.wait_status);
    return path ? status : status != 0 || r < 0;
}

static int run(const struct options *options, struct error *err) {
    char path[PATH_MAX];
    int r = expect_operands(options, 1, SIZE_MAX, "a command after --", err);
    if (r < 0)
        return r;
    if (settings.via == VIA_EBPF &&
        (settings.sampling.max_allocation_bytes || settings.sampling.seed))
        return error_set(
            err, -EINVAL,
            "--max-allocation and --seed do not go with --via ebpf, which only watches");
    if (settings.via == VIA_PRELOAD && (settings.buffer_bytes || settings.wants_single_links))
        return error_set(err, -EINVAL, "--buffer-size and --single-links go with --via ebpf");
    if ((r = process_find_program(*options->operands, path, err)) < 0) {
        fprintf(stderr, "kiln heap run: %s\n", error_text(err, r));
        return process_status_of_error(r);
    }
    return profile(options, path, err);
}

static int attach(const struct options *options, struct error *err) {
    int r = expect_operands(options, 1, 1, "a process id", err);
    if (r < 0)
        return r;
    char *end;
    const char *text = *options->operands;
    unsigned long id = strtoul(text, &end, 10);
    if (*end || id == 0 || id > INT32_MAX)
        return error_set(err, -EINVAL, "\"%s\" is no process id", text);
    settings.pid = (uint32_t)id;
    settings.via = VIA_EBPF;
    return profile(options, NULL, err);
}

static int take_id(void *id, const void *page, struct error *err) {
    const HEAP(Profile) *found = ((const HEAP(TopResponse) *)page)->profile;
    if (found)
        snprintf(id, sizeof(struct time_id), "%s", found->id);
    return !found || found->is_live
               ? 0
               : error_set(err, -EBADFD, "profile %s has ended; see `kiln heap top`", found->id);
}

static int report(const struct options *options, struct error *err) {
    HEAP(TopRequest) request = HEAP_INIT(TOP_REQUEST);
    request.only_totals = true;
    request.process_limit = 1;
    AUTO(fd) int process_fd = settings.pid ? (int)syscall(SYS_pidfd_open, settings.pid, 0) : -1;
    /* A program that started its own runner may have ended already. */
    if (settings.pid && process_fd < 0 && errno == ESRCH)
        return 0;
    AUTO(rpc_client) struct rpc_client *client = NULL;
    struct time_id id = {""};
    int r = find_profile_operand(options, &request.profile_id, err);
    r = r ?: runner_prepare(err);
    r = r ?: connect_to_local(options, "heap", &client, err);
    r = r
            ?: read_pages(client, kiln_heap_v1_heap_service_top_start, &request.base, take_id, &id,
                          err);
    if (r < 0)
        return r == -EBADFD && settings.pid ? 0 : r;
    rpc_client_free(MOVE(client));
    runner_run(options, id.text, settings.pid, process_fd);
    return 0;
}

static const struct flag common_flags[] = {
    {"sample-bytes", FLAG_SIZE, &settings.sampling.sample_bytes, "SIZE",
     "The mean distance between samples; 1 takes every allocation. Default: 512K."},
    {"max-ledger-size", FLAG_SIZE, &settings.sampling.max_ledger_bytes, "SIZE",
     "For each process's stacks, up to 4G. Default: 7M, and 1G with --sample-bytes up to 64K."},
    {"buffer-size", FLAG_SIZE, &settings.buffer_bytes, "SIZE",
     "ebpf: raise it if events are lost. Default: 64M, and 256M with --sample-bytes up to 4K."},
    {"single-links", FLAG_SWITCH, &settings.wants_single_links, NULL,
     "ebpf: attach each probe by itself, as on kernels before 6.10."},
    {"quiet", FLAG_SWITCH, &settings.is_quiet, NULL, "Say nothing of the profile at its end."},
    {"", FLAG_TABLE, (void *)runner_flags, NULL, NULL},
    {0},
};

static const struct flag run_flags[] = {
    {"via", FLAG_CHOICE, &settings.via, "preload|ebpf",
     "ebpf also sees static programs and their own allocators, at a far higher cost. Default: "
     "preload."},
    {"max-allocation", FLAG_SIZE, &settings.sampling.max_allocation_bytes, "SIZE",
     "Log the stack of any larger allocation, and make it fail."},
    {"seed", FLAG_NUMBER, &settings.sampling.seed, "N", "Draw the same samples each time."},
    {"", FLAG_TABLE, (void *)common_flags, NULL, NULL},
    {0},
};

static const struct flag attach_flags[] = {
    {"duration-secs", FLAG_NUMBER, &settings.duration_secs, "N",
     "Stop after this long; 0 for when the process ends, or at Ctrl-C. Default: 30."},
    {"", FLAG_TABLE, (void *)common_flags, NULL, NULL},
    {0},
};

static const struct flag report_flags[] = {
    {"pid", FLAG_NUMBER, &settings.pid, "PID", "Only this process, and until it ends."},
    {"", FLAG_TABLE, (void *)runner_flags, NULL, NULL},
    {0},
};

const struct command heap_run_commands[] = {
    {"heap run", "Run a command, and profile the allocations of all its processes.", false, run,
     "  kiln heap run -- COMMAND...\n\nIt exits with the command's status, and names the profile "
     "on stderr.\n\n"
     "  kiln heap run -- make -j8 && kiln heap top --by peak\n"
     "  kiln heap run --check-interval-secs 60 --gen-flamegraphs -- ./server",
     run_flags},
    {"heap attach", "Profile the allocations of a running process for a while, with eBPF.", false,
     attach,
     "  kiln heap attach PID\n\nIt needs root, or CAP_BPF and CAP_PERFMON.\n\n"
     "  kiln heap attach 4711 --duration-secs 10 && kiln heap top",
     attach_flags},
    {"heap report", "Report on a live profile whenever it has grown or shrunk, as `heap run` does.",
     false, report,
     "  kiln heap report [PROFILE]\n\nFor a program that was started with the library by other "
     "means.",
     report_flags},
    {0},
};
