#include "services/cache/executor/local_executor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "libs/base/clock.h"
#include "libs/base/error.h"
#include "libs/base/file.h"
#include "services/cache/action/protocol.h"
#include "services/cache/executor/capture.h"
#include "services/cache/observer/step/options.h"
#include "services/cache/observer/step/tracer.h"
#include "services/cache/observer/step_link.h"
#include "services/cache/observer/tracer.h"

enum {
    /* More than a pipe holds, yet a descendant that never pauses cannot keep the launcher. */
    MAX_DRAIN_STEPS = 1024,
};

/* The tool's process, as its parent sees it. */
struct child {
    const struct executor_action *action;
    struct execution *execution;
    struct capture captures[STREAM_COUNT];
    bool has_merged_streams;
    int signal_fd;
    int interruption; /* the signal that asked to end the build, or 0 */
};

static struct child child_of(const struct executor_action *action, struct execution *execution) {
    return (struct child){action, execution, {NO_CAPTURE, NO_CAPTURE}, .signal_fd = -1};
}

static void child_cleanup(struct child *child) {
    for (int i = 0; i < STREAM_COUNT; i++)
        capture_cleanup(&child->captures[i]);
    fd_cleanup(&child->signal_fd);
}

/* `observer` may be NULL. */
static _Noreturn void exec_tool(const struct child *child, const struct observer *observer,
                                pid_t parent) {
    const struct executor_action *action = child->action;
    /* SIGKILL is the one signal that the parent cannot pass on. */
    prctl(PR_SET_PDEATHSIG, (unsigned long)SIGKILL, 0UL, 0UL, 0UL);
    if (getppid() != parent)
        _exit(EXIT_FAILURE);
    for (int i = 0; i < STREAM_COUNT; i++)
        if (child->captures[i].tool_fd >= 0)
            dup2(child->captures[i].tool_fd, i + 1);
    if (child->has_merged_streams)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    if (!observer)
        signals_restore(action->signals);
    if (action->before_exec)
        action->before_exec(action->context);
    if (observer) {
        observer_submit(observer);
        signals_restore(action->signals);
    }
    executable_exec(action->tool);
}

/* Returns the tool's pid, or a negative errno. */
static pid_t start_tool(struct child *child, const struct observer *observer) {
    pid_t parent = getpid();
    pid_t pid = fork();
    if (pid == 0)
        exec_tool(child, observer, parent);
    if (pid < 0)
        pid = negative_errno();
    for (int i = 0; i < STREAM_COUNT; i++)
        fd_cleanup(&child->captures[i].tool_fd);
    return pid;
}

/* A tool whose stdout fails may stop there, and never print what follows on stderr. So stdout goes
 * first, and once it has failed, stderr is held until it is known whether the tool runs again. */
static bool step(struct child *child, struct capture *capture) {
    struct capture *out = &child->captures[0];
    if (capture != out && capture->unsent) {
        for (int steps = 0; out->is_to_file && steps < MAX_DRAIN_STEPS && capture_step(out);)
            steps++;
        capture->is_held = out->error != 0;
    }
    return capture_step(capture);
}

static void forward_signals(struct child *child, pid_t pid, bool even_terminals) {
    int interruption = signals_forward(child->signal_fd, pid, even_terminals);
    if (interruption)
        child->interruption = interruption;
}

static void wait_for_tool(struct child *child, pid_t pid) {
    struct execution *execution = child->execution;
    forward_signals(child, pid, true);
    while (wait4(pid, &execution->wait_status, WNOHANG, &execution->usage) == 0) {
        struct pollfd fds[] = {
            capture_wait(&child->captures[0]),
            capture_wait(&child->captures[1]),
            {.fd = child->signal_fd, .events = POLLIN},
        };
        poll(fds, ARRAY_SIZE(fds), -1);
        for (int i = 0; i < STREAM_COUNT; i++)
            if (fds[i].revents)
                step(child, &child->captures[i]);
        if (fds[STREAM_COUNT].revents)
            forward_signals(child, pid, false);
    }
    forward_signals(child, 0, false);
}

/* Passes on the text that the tool left in a capture. Once the build is interrupted, text that the
 * reader has no room for is dropped: bare, the tool would have died waiting to write it. */
static void drain(struct child *child, struct capture *capture) {
    for (int steps = 0; steps < MAX_DRAIN_STEPS;) {
        struct pollfd fds[] = {capture_wait(capture), {.fd = child->signal_fd, .events = POLLIN}};
        if (capture->unsent)
            poll(fds, ARRAY_SIZE(fds), child->interruption ? 0 : -1);
        if (!capture->unsent || fds[0].revents) {
            if (!step(child, capture))
                return;
            steps++;
        } else if (child->interruption) {
            if (child->execution->wait_status == 0)
                child->execution->wait_status = child->interruption;
            fd_cleanup(&capture->read_fd);
            return;
        } else {
            forward_signals(child, 0, false);
        }
    }
}

static void finish_captures(struct child *child) {
    for (int i = 0; i < STREAM_COUNT; i++) {
        drain(child, &child->captures[i]);
        capture_finish(&child->captures[i]);
    }
}

/* --- Observed runs. */

static int open_captures(struct child *child) {
    child->has_merged_streams = child->action->has_merged_streams;
    for (int i = child->has_merged_streams ? 1 : 0; i < STREAM_COUNT; i++) {
        int r = capture_open(&child->captures[i], i + 1, &child->action->streams[i]);
        if (r < 0)
            return r;
        child->captures[i].is_muted = child->action->is_muted;
        const struct step_options *step = child->action->recording->step;
        child->captures[i].read_count = step ? &step->read_counts[i] : NULL;
    }
    return 0;
}

static struct observer_report collect_report(const struct observer *observer,
                                             struct buffer *observation) {
    AUTO(fd) int fd = observer->report_fd;
    struct observer_report report;
    if (fd_read_full(fd, &report, sizeof(report)) != sizeof(report))
        /* The observer was killed, and took the tool with it. */
        report = (struct observer_report){.reason = REASON_CANNOT_OBSERVE, .disturbed = true};
    else if (fd_read_all(fd, MAX_FRAME_BYTES / 2, observation) < 0)
        report.reason = REASON_TOO_LARGE;
    fd_cleanup(&fd);
    if (!report.still_busy)
        waitpid(observer->pid, NULL, 0);
    return report;
}

static bool knows_what_was_passed_on(const struct capture *capture) {
    return !capture->reason || (capture->error && capture->reason != REASON_LEFT_PROCESS);
}

/* Decides whether the run may be stored, and whether it may or must be repeated. */
static void classify(const struct child *child, const struct observer_report *report) {
    struct execution *execution = child->execution;
    const struct capture *captures = child->captures;
    bool is_interrupted = child->interruption != 0;
    bool has_lost_text = captures[0].error || captures[1].error;
    bool is_spoilt = report->was_stopped || (execution->wait_status != 0 && report->disturbed);
    execution->retry_bare = is_spoilt && !is_interrupted && !has_lost_text;
    execution->has_lasting_effects = report->has_lasting_effects;
    execution->has_crashed = report->saw_crash || WIFSIGNALED(execution->wait_status);
    execution->observer_reason = report->reason;
    execution->is_repeatable = !report->reason && !is_interrupted &&
                               knows_what_was_passed_on(&captures[0]) &&
                               knows_what_was_passed_on(&captures[1]);
    if (is_interrupted)
        execution->reason = REASON_INTERRUPTED;
    else if (has_lost_text)
        execution->reason = REASON_STANDARD_STREAM;
    else if (execution->wait_status != 0 && !execution->retry_bare &&
             (report->reason || !report->may_store_failure))
        execution->reason = REASON_FAILED;
    else if (report->reason)
        execution->reason = report->reason;
    else
        execution->reason = captures[0].reason ?: captures[1].reason;
    if (has_lost_text && !is_interrupted)
        snprintf(execution->culprit, sizeof(execution->culprit), UNWRITABLE_STREAM);
    else if (execution->reason == report->reason || step_link_is_open())
        snprintf(execution->culprit, sizeof(execution->culprit), "%s", report->culprit);
}

static struct stream_outcome take_outcome(struct capture *capture) {
    size_t passed_bytes =
        capture->is_held || capture->is_muted ? capture->passed_bytes : capture->text.size;
    struct stream_outcome outcome = {capture->text, passed_bytes, capture->error};
    capture->text = (struct buffer){0};
    return outcome;
}

static int run_observed(const struct executor *executor, const struct executor_action *action,
                        struct execution *execution) {
    int64_t mark = clock_monotonic_ns();
    AUTO(child) struct child child = child_of(action, execution);
    child.signal_fd = signals_open();
    if (child.signal_fd < 0)
        return child.signal_fd;
    int r = open_captures(&child);
    if (r < 0)
        return r;
    struct observer observer;
    r = observer_start(&observer, action->recording->step ? &step_observer : &tool_observer,
                       action->recording);
    if (r < 0)
        return r;

    pid_t pid = start_tool(&child, &observer);
    fd_cleanup(&observer.tool_fd);
    if (pid > 0)
        wait_for_tool(&child, pid);
    struct observer_report report = collect_report(&observer, &execution->observation);
    if (pid < 0)
        return pid;
    finish_captures(&child);
    execution->wall_ns = clock_lap_ns(&mark);
    execution->held_ns = report.held_ns;
    classify(&child, &report);
    for (int i = 0; i < STREAM_COUNT; i++)
        execution->streams[i] = take_outcome(&child.captures[i]);
    return 0;
}

const struct executor local_executor = {run_observed};

/* --- Unobserved runs. */

static int run_unobserved(struct child *child) {
    child->signal_fd = signals_open();
    if (child->signal_fd < 0)
        return child->signal_fd;
    pid_t pid = start_tool(child, NULL);
    if (pid < 0)
        return pid;
    wait_for_tool(child, pid);
    finish_captures(child);
    return 0;
}

int local_executor_run_bare(const struct executor_action *action, struct execution *execution) {
    AUTO(child) struct child child = child_of(action, execution);
    return run_unobserved(&child);
}

/* Returns a descriptor on which every write fails, with that error where that can be had. */
static int open_failing_stream(int fd, int error) {
    bool is_lasting = error == -EPIPE || error == -EFBIG || error == -EBADF;
    if (is_lasting)
        return fcntl(fd, F_DUPFD_CLOEXEC, 0);
    int full = open("/dev/full", O_WRONLY | O_CLOEXEC);
    return full >= 0 ? full : open("/", O_RDONLY | O_CLOEXEC);
}

static int open_stream_again(struct child *child, int index, const struct stream_outcome *earlier) {
    struct capture *capture = &child->captures[index];
    if (earlier->error) {
        capture->tool_fd = open_failing_stream(index + 1, earlier->error);
        return capture->tool_fd < 0 ? negative_errno() : 0;
    }
    if (earlier->passed_bytes == 0)
        return 0;
    capture->earlier = (struct span){earlier->text.data, earlier->passed_bytes};
    return capture_open(capture, index + 1, &child->action->streams[index]);
}

int local_executor_run_again(const struct executor_action *action,
                             const struct stream_outcome *earlier, struct execution *execution) {
    AUTO(child) struct child child = child_of(action, execution);
    child.has_merged_streams = action->has_merged_streams;
    for (int i = 0; i < STREAM_COUNT; i++) {
        int r = open_stream_again(&child, i, &earlier[i]);
        if (r < 0)
            return r;
    }
    return run_unobserved(&child);
}
