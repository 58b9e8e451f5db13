#include "services/cache/launcher/run.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "libs/base/clock.h"
#include "libs/base/error.h"
#include "libs/base/file.h"
#include "services/cache/launcher/stream.h"

enum {
    /* More than a pipe holds, yet a descendant that never pauses cannot keep the launcher. */
    MAX_DRAIN_STEPS = 1024,
};

static int open_captures(const struct context *context, struct capture *captures) {
    for (int i = context->streams_merged ? 1 : 0; i < STREAM_COUNT; i++) {
        int r = capture_open(&captures[i], i + 1, &context->streams[i]);
        if (r < 0)
            return r;
    }
    return 0;
}

/* `observer` may be NULL. */
static _Noreturn void become_tool(const struct executable *tool, const struct profiler *profiler,
                                  const struct run *run, const struct observer *observer,
                                  const struct signal_state *signals, pid_t launcher) {
    /* SIGKILL is the one signal that the launcher cannot pass on. */
    prctl(PR_SET_PDEATHSIG, (unsigned long)SIGKILL, 0UL, 0UL, 0UL);
    if (getppid() != launcher)
        _exit(EXIT_FAILURE);
    profiler_enter(profiler);
    for (int i = 0; i < STREAM_COUNT; i++)
        if (run->captures[i].tool_fd >= 0)
            dup2(run->captures[i].tool_fd, i + 1);
    if (run->has_merged_streams)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    if (observer)
        observer_submit(observer);
    signals_restore(signals);
    executable_exec(profiler->is_on ? &profiler->tool : tool);
}

/* A tool whose stdout fails may stop there, and never print what follows on stderr. So stdout goes
 * first, and once it has failed, stderr is held until it is known whether the tool runs again. */
static bool step(struct run *run, struct capture *capture) {
    struct capture *out = &run->captures[0];
    if (capture != out && capture->unsent) {
        for (int steps = 0; out->is_to_file && steps < MAX_DRAIN_STEPS && capture_step(out);)
            steps++;
        capture->is_held = out->error != 0;
    }
    return capture_step(capture);
}

/* Returns the signal that interrupted the build, or 0. */
static int attend(pid_t pid, int signal_fd, struct run *run) {
    int interruption = signals_forward(signal_fd, pid, true);
    while (wait4(pid, &run->wait_status, WNOHANG, &run->usage) == 0) {
        struct pollfd fds[] = {
            capture_wait(&run->captures[0]),
            capture_wait(&run->captures[1]),
            {.fd = signal_fd, .events = POLLIN},
        };
        poll(fds, ARRAY_SIZE(fds), -1);
        for (int i = 0; i < STREAM_COUNT; i++)
            if (fds[i].revents)
                step(run, &run->captures[i]);
        if (fds[STREAM_COUNT].revents)
            interruption = signals_forward(signal_fd, pid, false) ?: interruption;
    }
    return signals_forward(signal_fd, 0, false) ?: interruption;
}

/* Passes on the text that the tool left in a capture. Once the build is interrupted, text that the
 * reader has no room for is dropped: bare, the tool would have died waiting to write it. */
static void drain(struct capture *capture, int signal_fd, int *interruption, struct run *run) {
    for (int steps = 0; steps < MAX_DRAIN_STEPS;) {
        struct pollfd fds[] = {capture_wait(capture), {.fd = signal_fd, .events = POLLIN}};
        if (capture->unsent)
            poll(fds, ARRAY_SIZE(fds), *interruption ? 0 : -1);
        if (!capture->unsent || fds[0].revents) {
            if (!step(run, capture))
                return;
            steps++;
        } else if (*interruption) {
            run->wait_status = run->wait_status ?: *interruption;
            fd_cleanup(&capture->read_fd);
            return;
        } else {
            *interruption = signals_forward(signal_fd, 0, false);
        }
    }
}

static struct observer_report collect_report(const struct observer *observer, struct run *run) {
    AUTO(fd) int fd = observer->report_fd;
    struct observer_report report;
    if (fd_read_full(fd, &report, sizeof(report)) != sizeof(report))
        /* The observer was killed, and took the tool with it. */
        report = (struct observer_report){.reason = REASON_CANNOT_OBSERVE, .disturbed = true};
    else if (fd_read_all(fd, MAX_FRAME_BYTES / 2, &run->observation) < 0)
        report.reason = REASON_TOO_LARGE;
    fd_cleanup(&fd);
    if (!report.still_busy)
        waitpid(observer->pid, NULL, 0);
    return report;
}

#define NO_RUN \
    ((struct run){.captures = {{.read_fd = -1, .tool_fd = -1}, {.read_fd = -1, .tool_fd = -1}}})

static int run_unobserved(const struct executable *tool, const struct profiler *profiler,
                          const struct heap_offer *heap, const struct signal_state *signals,
                          struct run *run) {
    AUTO(fd) int signal_fd = signals_open();
    pid_t launcher = getpid();
    pid_t pid = signal_fd < 0 ? -1 : fork();
    if (pid == 0) {
        heap_offer_give_back(heap, tool->path, tool->argv);
        become_tool(tool, profiler, run, NULL, signals, launcher);
    }
    if (pid < 0)
        return negative_errno();
    for (int i = 0; i < STREAM_COUNT; i++)
        fd_cleanup(&run->captures[i].tool_fd);
    int interrupted = attend(pid, signal_fd, run);
    for (int i = 0; i < STREAM_COUNT; i++) {
        drain(&run->captures[i], signal_fd, &interrupted, run);
        capture_finish(&run->captures[i]);
    }
    return 0;
}

int run_tool_unobserved(const struct executable *tool, const struct profiler *profiler,
                        const struct heap_offer *heap, const struct signal_state *signals,
                        struct run *run) {
    *run = NO_RUN;
    return run_unobserved(tool, profiler, heap, signals, run);
}

/* Returns a descriptor on which every write fails, with that error where that can be had. */
static int open_failing_stream(int fd, int error) {
    bool is_lasting = error == -EPIPE || error == -EFBIG || error == -EBADF;
    if (is_lasting)
        return fcntl(fd, F_DUPFD_CLOEXEC, 0);
    int full = open("/dev/full", O_WRONLY | O_CLOEXEC);
    return full >= 0 ? full : open("/", O_RDONLY | O_CLOEXEC);
}

static int open_stream_again(const struct context *context, int index,
                             const struct stream_fate *fate, struct capture *capture) {
    if (fate->error) {
        capture->tool_fd = open_failing_stream(index + 1, fate->error);
        return capture->tool_fd < 0 ? negative_errno() : 0;
    }
    capture->earlier = fate->text;
    return fate->text.size > 0 ? capture_open(capture, index + 1, &context->streams[index]) : 0;
}

int run_tool_again(const struct executable *tool, const struct heap_offer *heap,
                   const struct context *context, const struct stream_fate *streams,
                   const struct signal_state *signals, struct run *run) {
    static const struct profiler no_profiler;
    *run = NO_RUN;
    run->has_merged_streams = context->streams_merged;
    for (int i = 0; i < STREAM_COUNT; i++) {
        int r = open_stream_again(context, i, &streams[i], &run->captures[i]);
        if (r < 0)
            return r;
    }
    return run_unobserved(tool, &no_profiler, heap, signals, run);
}

static bool knows_what_was_passed_on(const struct capture *capture) {
    return !capture->reason || (capture->error && capture->reason != REASON_LEFT_PROCESS);
}

int run_tool(const struct executable *tool, const struct profiler *profiler,
             const struct context *context, const struct recorder_options *options,
             const struct signal_state *signals, struct run *run) {
    *run = NO_RUN;
    run->has_merged_streams = context->streams_merged;
    int64_t mark = clock_monotonic_ns();
    AUTO(fd) int signal_fd = signals_open();
    int r = signal_fd < 0 ? signal_fd : open_captures(context, run->captures);
    struct observer observer;
    if (r < 0 || (r = observer_start(&observer, options)) < 0)
        return r;

    pid_t launcher = getpid();
    pid_t pid = fork();
    if (pid == 0)
        become_tool(tool, profiler, run, &observer, signals, launcher);
    r = pid < 0 ? negative_errno() : 0;
    fd_cleanup(&observer.tool_fd);
    for (int i = 0; i < STREAM_COUNT; i++)
        fd_cleanup(&run->captures[i].tool_fd);

    int interrupted = r == 0 ? attend(pid, signal_fd, run) : 0;
    struct observer_report report = collect_report(&observer, run);
    for (int i = 0; i < STREAM_COUNT; i++) {
        drain(&run->captures[i], signal_fd, &interrupted, run);
        capture_finish(&run->captures[i]);
    }
    run->wall_ns = clock_lap_ns(&mark);
    run->held_ns = report.held_ns;
    bool has_lost_text = run->captures[0].error || run->captures[1].error;
    run->retry_bare = run->wait_status != 0 && report.disturbed && !interrupted && !has_lost_text;
    run->is_repeatable = !report.reason && !interrupted &&
                         knows_what_was_passed_on(&run->captures[0]) &&
                         knows_what_was_passed_on(&run->captures[1]);
    if (interrupted)
        run->reason = REASON_INTERRUPTED;
    else if (has_lost_text)
        run->reason = REASON_STANDARD_STREAM;
    else if (run->wait_status != 0 && !run->retry_bare)
        run->reason = REASON_FAILED;
    else
        run->reason = report.reason ?: run->captures[0].reason ?: run->captures[1].reason;
    if (has_lost_text && !interrupted)
        snprintf(run->culprit, sizeof(run->culprit), UNWRITABLE_STREAM);
    else if (run->reason == report.reason)
        snprintf(run->culprit, sizeof(run->culprit), "%s", report.culprit);
    return r;
}

void run_cleanup(struct run *run) {
    buffer_cleanup(&run->observation);
    for (int i = 0; i < STREAM_COUNT; i++)
        capture_cleanup(&run->captures[i]);
}
