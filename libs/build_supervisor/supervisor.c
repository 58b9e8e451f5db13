#include "libs/build_supervisor/supervisor.h"

#include <pthread.h>
#include <sys/mman.h>

#include "libs/base/clock.h"
#include "libs/base/file.h"
#include "libs/base/mask.h"
#include "libs/base/process.h"
#include "libs/base/signal_forwarder.h"
#include "libs/base/text.h"
#include "libs/build_log/session.h"
#include "libs/build_log/step_rules.h"
#include "libs/build_supervisor/build_dir.h"
#include "libs/build_supervisor/job_name.h"
#include "libs/build_supervisor/labels.h"
#include "libs/build_supervisor/machine.h"
#include "libs/build_supervisor/project_file.h"
#include "libs/heap_client/pending_profile.h"
#include "libs/local/local.h"

#define PROGRESS_INTERVAL_NS (NS_PER_SECOND / 4)

struct build {
    const struct build_options *options;
    struct import_options import; /* loses its gateway if that fails */
    char kiln_dir[PATH_MAX];
    struct project_file project;
    struct buffer first_records;
    struct build_dir dir;
    struct progress_reader progress;
    struct pending_profile heap;
    bool has_heap; /* it was asked for, and could be begun */
    bool has_store;
    struct job_name name;
    uint64_t earlier_oom_kill_count;
};

void build_free(struct build *build) {
    if (!build)
        return;
    project_file_cleanup(&build->project);
    buffer_cleanup(&build->first_records);
    build_dir_cleanup(&build->dir);
    progress_reader_cleanup(&build->progress);
    pending_profile_cleanup(&build->heap);
    free(build);
}

const char *build_kiln_dir(const struct build *build) {
    return build->kiln_dir;
}

struct services build_services(const struct build *build) {
    return build->import.services;
}

/* --- The start. */

static void put_begin(struct build *build, const char *directory) {
    const struct build_options *options = build->options;
    AUTO(memory) char *command = mask_copy_command(options->command);
    struct build_begin begin = {
        .command = command ?: "",
        .directory = directory,
        .core_count = machine_count_cores(),
        .memory_bytes = options->memory_bytes ?: machine_memory_bytes(),
        .is_profiled = options->is_profiled,
    };
    build->progress.start_ns = clock_monotonic_ns();
    begin.time_ns = (uint64_t)build->progress.start_ns;
    begin.unix_ns = (uint64_t)clock_read_ns(CLOCK_REALTIME);
    build_log_put_begin(&build->first_records, &begin);
}

int build_new(const struct build_options *options, struct build **ret, struct error *err) {
    AUTO(build) struct build *build = malloc(sizeof(*build));
    if (!build)
        return -ENOMEM;
    *build = (struct build){
        .options = options,
        .import = {.services = options->services, .feedback = options->feedback},
        .dir.log_fd = -1,
        .heap = NO_PENDING_PROFILE,
        .earlier_oom_kill_count = machine_count_oom_kills(),
    };
    AUTO(memory) char *directory = getcwd(NULL, 0);
    int r = directory ? project_file_load(&build->project, directory, err) : 0;
    if (r < 0)
        return r;
    put_begin(build, directory);
    r = labels_put_given(&build->first_records, &options->labels, err);
    if (r < 0)
        return r;
    *ret = MOVE(build);
    return 0;
}

/* The launchers hand the library on to their tools. A build goes on without it. */
static void begin_heap_profile(struct build *build) {
    const struct build_options *options = build->options;
    struct error err = {0};
    int r = pending_profile_begin(&build->heap, &options->services, options->command, &err);
    if (r == 0)
        r = pending_profile_offer_library(&build->heap, &(struct heap_sampling){0}, &err);
    if (r < 0) {
        feedback_notice(options->feedback, "building without a heap profile: %s",
                        error_text(&err, r));
        pending_profile_cleanup(&build->heap);
        return;
    }
    build_log_put_label(&build->first_records, HEAP_PROFILE_LABEL,
                        pending_profile_id(&build->heap));
    build->has_heap = true;
}

static int apply_project_file(const struct build *build, struct error *err) {
    if (build->project.remaps)
        setenv("KILN_REMAP", "1", false);
    int r = build_dir_add_file(&build->dir, BUILD_STEPS_FILE, buffer_span(&build->project.rules));
    if (r == 0)
        return 0;
    directory_remove(build->dir.path);
    return error_wrap(err, r, "cannot write to KILN_DIR (%s)", build->kiln_dir);
}

static int make_directories(struct build *build, struct error *err) {
    const struct build_options *options = build->options;
    int r = local_find_dir(options->services.dir, build->kiln_dir, err);
    if (r < 0)
        return r;
    if (options->services.dir)
        setenv("KILN_DIR", build->kiln_dir, true);
    /* Before anything is written to what may be another user's. */
    AUTO(fd) int run_fd = local_open_run_dir(build->kiln_dir, err);
    if (run_fd < 0)
        return run_fd;
    if (options->has_heap)
        begin_heap_profile(build);
    r = build_dir_create(&build->dir, build->kiln_dir, options->is_profiled, &build->first_records,
                         err);
    if (r < 0)
        return r;
    build->progress.log_fd = build->dir.log_fd;
    return apply_project_file(build, err);
}

/* --- The command. */

/* The launcher puts the redirection in place, and then becomes the command. */
static pid_t start_command(const struct build *build, const char *launcher,
                           const int fallback_fds[2], const sigset_t *mask) {
    char fallbacks[2][64];
    for (size_t i = 0; i < ARRAY_SIZE(fallbacks); i++)
        snprintf(fallbacks[i], sizeof(fallbacks[i]), "/proc/%d/fd/%d", getpid(), fallback_fds[i]);
    const char *const start[] = {launcher, "--build", build->dir.path, fallbacks[0], fallbacks[1]};
    size_t count = 0;
    while (build->options->command[count])
        count++;
    AUTO(memory) char **words = calloc(ARRAY_SIZE(start) + count + 1, sizeof(*words));
    if (!words)
        return -ENOMEM;
    memcpy(mempcpy(words, start, sizeof(start)), build->options->command, count * sizeof(*words));
    return process_start(words, build->heap.variables.items, mask);
}

/* See build_log/session.h. */
static void tell_cache(const struct build *build, const char *launcher, const char *event) {
    if (!build->has_store)
        return;
    const char *const words[] = {launcher,
                                 BUILD_NOTICE_FLAG,
                                 event,
                                 build->dir.path,
                                 build->name.job.text,
                                 build->name.branch,
                                 NULL};
    AUTO(buffer) struct buffer cause = {0};
    process_capture((char *const *)words, STDOUT_FILENO, &cause);
    if (cause.size > 0 && strcmp(event, "begin") == 0)
        feedback_notice(build->options->feedback, "building without a prefetch: %.*s",
                        (int)cause.size, (const char *)cause.data);
}

/* What the end needs, done while the command runs. */
static void *prepare_end(void *context) {
    const struct build *build = context;
    AUTO(buffer) struct buffer records = {0};
    labels_put_found(&records);
    build_log_append(build->dir.path, &records);
    if (!build->options->services.gateway_url)
        local_start(build->kiln_dir, "trace", NULL);
    if (build->has_heap)
        local_start(build->kiln_dir, "heap", NULL);
    return NULL;
}

static void show_progress(void *context) {
    struct build *build = context;
    build->options->show_progress(progress_reader_read(&build->progress));
}

static void hide_progress(void *context) {
    const struct build *build = context;
    if (build->options->hide_progress)
        build->options->hide_progress();
}

static struct build_finish wait_for_command(struct build *build, struct signal_forwarder *signals,
                                            pid_t child, int *ret_wait_status) {
    signal_forwarder_wait(signals, child);
    struct rusage usage = {0};
    *ret_wait_status = 0;
    wait4(child, ret_wait_status, 0, &usage);
    struct build_finish finish = {0};
    finish.time_ns = (uint64_t)clock_monotonic_ns();
    signal_forwarder_drop_pending(signals);
    finish.cpu_ns = process_cpu_ns(&usage);
    finish.exit_status = (uint64_t)process_status_of_wait(*ret_wait_status);
    finish.is_interrupted = signals->was_asked_to_end && finish.exit_status != 0;
    finish.oom_kill_count = machine_count_oom_kills() - build->earlier_oom_kill_count;
    hide_progress(build);
    return finish;
}

static int run_command(struct build *build, const char *launcher, const sigset_t *mask,
                       int *ret_wait_status) {
    struct signal_forwarder signals = {
        .skips_ignored = true,
        .on_idle = build->options->show_progress ? show_progress : NULL,
        .idle_ns = PROGRESS_INTERVAL_NS,
        .on_stop = hide_progress,
        .context = build,
    };
    signal_forwarder_hold(&signals);
    AUTO(fd) int library_fd = memfd_create("kiln-redirect", MFD_CLOEXEC);
    AUTO(fd) int auditor_fd = memfd_create("kiln-redirect", MFD_CLOEXEC);
    pid_t child = start_command(build, launcher, (int[]){library_fd, auditor_fd}, mask);
    if (child < 0) {
        signal_forwarder_release(&signals);
        return child;
    }
    pthread_t thread;
    bool has_thread = pthread_create(&thread, NULL, prepare_end, build) == 0;
    struct build_finish finish = wait_for_command(build, &signals, child, ret_wait_status);
    if (has_thread)
        pthread_join(thread, NULL);
    else
        prepare_end(build);
    tell_cache(build, launcher, "end");
    AUTO(buffer) struct buffer record = {0};
    build_log_put_finish(&record, &finish);
    build_log_append(build->dir.path, &record);
    signal_forwarder_release(&signals);
    return 0;
}

static void report_unmatched_rules(const struct build *build) {
    const struct project_file *project = &build->project;
    for (size_t i = 0; i < project->origins.count; i++)
        if (!step_rules_was_matched(build->dir.path, i))
            feedback_notice(build->options->feedback,
                            "%s:%zu: the rule \"%s\" matched nothing in this build", project->path,
                            project->origins.items[i].line, project->origins.items[i].pattern);
}

int build_run(struct build *build, const sigset_t *mask, int *ret_wait_status, struct error *err) {
    char name[PATH_MAX], launcher[PATH_MAX];
    local_find_program("cc", name);
    int r = process_find_program(name, launcher, err);
    if (r < 0)
        return r;
    r = make_directories(build, err);
    if (r < 0)
        return r;
    build->has_store = *(getenv("KILN_REMOTE") ?: "") && !text_is_on(getenv("KILN_DISABLE"));
    if (build->has_store)
        build->name = job_name_find(build->options->command, &build->options->labels);
    tell_cache(build, launcher, "begin");
    r = run_command(build, launcher, mask, ret_wait_status);
    if (r < 0)
        return r;
    /* A build that fails may not have come so far. */
    if (*ret_wait_status == 0)
        report_unmatched_rules(build);
    return 0;
}

/* --- The end. */

static int store_log(struct build *build, TRACE(ImportResponse) **ret, struct error *err) {
    if (!build->import.services.gateway_url)
        return build_dir_store(&build->dir, &build->import, ret, err);
    struct error own = {0};
    int r = build_dir_store(&build->dir, &build->import, ret, &own);
    if (r == 0)
        return 0;
    feedback_notice(build->options->feedback,
                    "the build is stored on this machine, since KILN_GATEWAY failed: %s",
                    error_text(&own, r));
    build->import.services.gateway_url = NULL;
    return build_dir_store(&build->dir, &build->import, ret, err);
}

/* `run_id` may be NULL. */
static void store_heap_profile(struct build *build, const char *run_id) {
    struct error err = {0};
    if (run_id)
        heap_session_describe(build->heap.dir, HEAP_ABOUT_RUN, run_id);
    int r = pending_profile_finish(&build->heap, &build->import.services, NULL, NULL, &err);
    if (r < 0)
        build->options->feedback->notice(error_text(&err, r));
}

int build_store(struct build *build, TRACE(ImportResponse) **ret, struct error *err) {
    /* First, so that this one is the latest run. */
    build_dir_store_abandoned(build->kiln_dir, &build->import);
    int r = store_log(build, ret, err);
    if (build->has_heap)
        store_heap_profile(build, r < 0 ? NULL : (*ret)->run->id);
    return r;
}
