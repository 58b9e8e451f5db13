#include "services/trace/probe/recording.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/syscall.h>

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "libs/base/file.h"
#include "libs/base/process.h"
#include "libs/base/signal_forwarder.h"
#include "services/trace/probe/call_log.h"
#include "services/trace/probe/links.h"

enum {
    READ_INTERVAL_MS = 100,
};

struct recording {
    const struct recording_options *options;
    struct binary binary;
    struct plan plan;
    struct tracer tracer;
    struct links links;
    struct call_log log;
    int log_result;
    pid_t command_id;
    int process_fd;
    int signal_fd;
    struct signal_forwarder signals;
};

static void recording_cleanup(struct recording *recording) {
    links_cleanup(&recording->links);
    tracer_cleanup(&recording->tracer);
    call_log_cleanup(&recording->log);
    plan_cleanup(&recording->plan);
    binary_cleanup(&recording->binary);
    fd_cleanup(&recording->process_fd);
    fd_cleanup(&recording->signal_fd);
}

static int watch_process(struct recording *recording, uint32_t id, struct error *err) {
    recording->process_fd = (int)syscall(SYS_pidfd_open, id, 0);
    if (recording->process_fd >= 0)
        return 0;
    int r = errno == EINVAL || errno == ENOENT ? -ESRCH : negative_errno();
    return error_wrap(err, r, "process %u", id);
}

static int watch_signals(struct recording *recording, struct error *err) {
    recording->signal_fd = signal_forwarder_open(&recording->signals);
    if (recording->signal_fd < 0)
        return error_wrap(err, recording->signal_fd, "watch for signals");
    return 0;
}

static int open_binary(struct recording *recording, struct error *err) {
    const struct recording_options *options = recording->options;
    char path[32];
    snprintf(path, sizeof(path), "/proc/%u/exe", options->process_id);
    recording->binary.debug_dirs = &options->debug_dirs;
    int r = binary_open(&recording->binary, options->binary_path ?: path, err);
    if (r == -EACCES && !options->binary_path)
        return error_set(err, r,
                         "finding the program of another user's process takes root or "
                         "CAP_SYS_PTRACE; or name it with --binary");
    struct stat log;
    struct stat binary;
    if (r == 0 && stat(options->log_path, &log) == 0 && fstat(recording->binary.fd, &binary) == 0 &&
        file_is_same(&log, &binary))
        return error_set(err, -EINVAL, "the log would overwrite %s", recording->binary.path);
    return r;
}

static int place_probes(struct recording *recording, struct error *err) {
    const struct recording_options *options = recording->options;
    const struct binary *binary = &recording->binary;
    struct plan *plan = &recording->plan;
    int r = plan_make(plan, binary, &options->globs, err);
    if (r < 0)
        return r;
    struct tracer_options tracer_options = {options->buffer_bytes, options->process_id,
                                            call_log_add, &recording->log};
    if ((r = tracer_load(&recording->tracer, &tracer_options, err)) < 0)
        return r;
    r = links_attach(&recording->links, &recording->tracer, binary, plan,
                     options->wants_single_links, err);
    if (r < 0)
        return error_wrap(err, r, "probe %s", binary->path);
    uint32_t probed_count = plan->function_count - recording->links.refused_count;
    uint32_t skipped_count = plan->skipped_count + recording->links.refused_count;
    if (skipped_count > 0)
        fprintf(stderr,
                "kiln-probe: skipped %u of %u functions, whose code cannot be probed safely\n",
                skipped_count, skipped_count + probed_count);
    if (probed_count == 0)
        return error_set(err, -ENOENT, "no function of %s is left to probe", binary->path);
    r = call_log_open(&recording->log, options->log_path, binary, plan, probed_count);
    return r < 0 ? error_wrap(err, r, "write %s", options->log_path) : 0;
}

/* Returns whether more is waiting. If the log fails, a command still runs to its end. */
static bool read_events(struct recording *recording) {
    int r = recording->log_result ?: tracer_read(&recording->tracer);
    if (r < 0) {
        recording->log_result = r;
        recording->tracer.control->is_stopped = true;
    }
    return r > 0;
}

static void follow(struct recording *recording) {
    int64_t duration_ns = recording->options->duration_secs * NS_PER_SECOND;
    int64_t deadline_ns = duration_ns ? clock_monotonic_ns() + duration_ns : INT64_MAX;
    for (int64_t left_ns; (left_ns = deadline_ns - clock_monotonic_ns()) > 0;) {
        struct pollfd fds[] = {
            {.fd = recording->process_fd, .events = POLLIN},
            {.fd = recording->signal_fd, .events = POLLIN},
            {.fd = recording->log_result ? -1 : tracer_fd(&recording->tracer), .events = POLLIN},
        };
        int64_t left_ms = left_ns / NS_PER_MS + 1;
        poll(fds, ARRAY_SIZE(fds), left_ms < READ_INTERVAL_MS ? (int)left_ms : READ_INTERVAL_MS);
        if (fds[0].revents)
            return;
        if (fds[1].revents && signal_forwarder_take(recording->signal_fd, recording->command_id))
            return;
        read_events(recording);
        if (recording->log_result && !recording->command_id)
            return;
    }
}

static int finish_log(struct recording *recording, struct error *err) {
    recording->tracer.control->is_stopped = true;
    while (read_events(recording)) {
    }
    int r = recording->log_result
                ?: call_log_finish(&recording->log, recording->tracer.control->lost_count);
    if (r < 0)
        return error_wrap(err, r, "write %s", recording->options->log_path);
    if (recording->log.lost_count > 0)
        fprintf(stderr,
                "kiln-probe: lost %" PRIu64 " events; raise --buffer-size, or choose fewer "
                "functions with --function\n",
                recording->log.lost_count);
    return 0;
}

static int follow_command(struct recording *recording, struct error *err) {
    pid_t id = process_start(recording->options->command, NULL, &recording->signals.original_mask);
    if (id < 0)
        return error_wrap(err, id, "start %s", recording->options->command[0]);
    recording->command_id = id;
    int r = watch_process(recording, (uint32_t)id, err);
    if (r == 0) {
        follow(recording);
        r = finish_log(recording, err);
    }
    int status = process_wait(id);
    return r ?: status;
}

int recording_run(const struct recording_options *options, struct error *err) {
    AUTO(recording)
    struct recording recording = {options, .binary.fd = -1, .tracer.faults_fd = -1,
                                  .process_fd = -1, .signal_fd = -1};
    int r = options->command ? 0 : watch_process(&recording, options->process_id, err);
    if (r < 0)
        return r;
    r = open_binary(&recording, err);
    if (r < 0)
        return r;
    r = place_probes(&recording, err);
    if (r < 0)
        return r;
    r = watch_signals(&recording, err);
    if (r < 0)
        return r;
    if (options->command)
        return follow_command(&recording, err);
    fprintf(stderr, "kiln-probe: attached to process %u\n", options->process_id);
    follow(&recording);
    return finish_log(&recording, err);
}
