#include "services/cache/observer/tracer.h"

#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "libs/base/clock.h"
#include "services/cache/observer/decoder.h"
#include "services/cache/observer/syscalls.h"
#include "services/cache/observer/tracee.h"

enum {
    MAX_PENDING = 256,
};

/* A thread that has made a call that the recorder wants confirmed. */
struct pending {
    pid_t pid;
    struct expectation expectation;
};

struct tracer {
    struct decoder decoder;
    bool filter_works;
    int latest_status; /* of the process that ended last */
    uint64_t held_ns;
    size_t pending_count;
    struct pending pending[MAX_PENDING];
};

static void take_journal(struct tracer *tracer, pid_t pid) {
    if (journals_take(&tracer->decoder.journals, pid) < 0)
        recorder_refuse(tracer->decoder.recorder, REASON_CANNOT_OBSERVE);
}

static void confirm(struct tracer *tracer, pid_t pid, int64_t result) {
    for (size_t i = 0; i < tracer->pending_count; i++) {
        if (tracer->pending[i].pid == pid) {
            recorder_confirm(tracer->decoder.recorder, tracer->pending[i].expectation, result);
            tracer->pending[i] = tracer->pending[--tracer->pending_count];
            return;
        }
    }
}

/* Returns the request that resumes the thread. */
static int handle_syscall(struct tracer *tracer, pid_t pid) {
    struct __ptrace_syscall_info info;
    if (tracee_request(PTRACE_GET_SYSCALL_INFO, pid, sizeof(info), (uintptr_t)&info) <= 0) {
        recorder_refuse(tracer->decoder.recorder, REASON_CANNOT_OBSERVE);
        return PTRACE_CONT;
    }
    confirm(tracer, pid, info.op == PTRACE_SYSCALL_INFO_EXIT ? info.exit.rval : -EINTR);
    if (info.op != PTRACE_SYSCALL_INFO_SECCOMP || info.seccomp.ret_data != FILTER_OF_TOOL)
        return PTRACE_CONT;
    tracer->filter_works = true;
    take_journal(tracer, pid);
    /* Its notes can wait until the thread is on its way again. */
    if (info.seccomp.nr == SYS_prctl && info.seccomp.args[1] == AGENT_JOURNAL_IS_FULL)
        return PTRACE_CONT;
    decoder_replay_journal(&tracer->decoder, pid);

    struct expectation expectation = decoder_enter(&tracer->decoder, pid, &info);
    if (expectation.kind == EXPECT_NOTHING)
        return PTRACE_CONT;
    if (tracer->pending_count == MAX_PENDING) {
        recorder_refuse(tracer->decoder.recorder, REASON_TOO_LARGE);
        return PTRACE_CONT;
    }
    tracer->pending[tracer->pending_count++] = (struct pending){pid, expectation};
    return expectation.kind == EXPECT_QUIET_DIRECTORY ? PTRACE_CONT : PTRACE_SYSCALL;
}

/* Only root can start a setuid program under a filter. */
static bool is_hindered(const struct decoder *decoder) {
    return decoder->disturbed || recorder_reaches_stream(decoder->recorder) ||
           (recorder_saw_setuid(decoder->recorder) && geteuid() != 0);
}

static void handle_stop(struct tracer *tracer, pid_t pid, int status) {
    struct decoder *decoder = &tracer->decoder;
    int event = status >> 16;
    int signal_number = WSTOPSIG(status);
    int request = PTRACE_CONT;
    int deliver = 0;
    int64_t mark = clock_monotonic_ns();
    bool was_clean = !recorder_is_refused(decoder->recorder);
    if (event == PTRACE_EVENT_SECCOMP || signal_number == SYSCALL_STOP) {
        request = handle_syscall(tracer, pid);
    } else if (event == PTRACE_EVENT_EXEC) {
        if (!tracer->filter_works)
            recorder_refuse(decoder->recorder, REASON_CANNOT_OBSERVE);
        confirm(tracer, pid, 0);
        journals_close(&decoder->journals, pid);
        decoder_program_started(decoder, pid);
    } else if (event == PTRACE_EVENT_EXIT) {
        if (tracee_has_passed_usual_limits(pid))
            recorder_depend_on_limits(decoder->recorder);
        injector_forget(&decoder->injector, pid);
        take_journal(tracer, pid);
        journals_release(&decoder->journals, pid);
        journals_close(&decoder->journals, pid);
        decoder_replay_journal(decoder, pid);
    } else if (event == PTRACE_EVENT_FORK || event == PTRACE_EVENT_VFORK ||
               event == PTRACE_EVENT_CLONE) {
        /* The child may change what the notes tell of. It starts stopped, and makes no change
         * without a stop. */
        take_journal(tracer, pid);
        unsigned long child = 0;
        if (tracee_request(PTRACE_GETEVENTMSG, pid, 0, (uintptr_t)&child) == 0)
            threads_add_child(&decoder->threads, pid, (pid_t)child);
        if (event == PTRACE_EVENT_CLONE)
            recorder_start_thread(decoder->recorder, threads_find(&decoder->threads, pid));
    } else if (event == PTRACE_EVENT_STOP && signal_number != SIGTRAP) {
        request = PTRACE_LISTEN; /* job control: it stays stopped until SIGCONT */
    } else if (event == 0) {
        deliver = signal_number;
        recorder_take_signal(decoder->recorder, signal_number);
    }
    /* This ends the whole run before it has gone another way than it would bare, and the launcher
     * starts it again. After a side effect it is too late for that. */
    if (was_clean && is_hindered(decoder) && recorder_is_repeatable(decoder->recorder))
        _exit(EXIT_FAILURE);
    tracer->held_ns += clock_lap_ns(&mark);
    tracee_request(request, pid, 0, (uintptr_t)deliver);
    decoder_replay_journal(decoder, pid);
}

/* Handles one event. Returns the pid that ended, 0 for any other event, -EAGAIN if `flags` forbid
 * waiting and there is none, or -ECHILD when no process is left. */
static pid_t step(struct tracer *tracer, int flags) {
    int status;
    pid_t pid = waitpid(-1, &status, __WALL | flags);
    if (pid == 0)
        return -EAGAIN;
    if (pid < 0)
        return errno == EINTR ? 0 : -ECHILD;
    if (WIFSTOPPED(status)) {
        handle_stop(tracer, pid, status);
        return 0;
    }
    confirm(tracer, pid, -EINTR);
    /* It was killed, and its last notes are lost. */
    if (journals_close(&tracer->decoder.journals, pid))
        recorder_refuse(tracer->decoder.recorder, REASON_CANNOT_OBSERVE);
    recorder_process_ended(tracer->decoder.recorder, pid, status);
    tracer->latest_status = status;
    threads_remove(&tracer->decoder.threads, pid);
    return pid;
}

/* Whether any process outlives the tool. Those that have ended may still wait to be collected. */
static bool has_survivors(struct tracer *tracer) {
    pid_t ended;
    bool waits = recorder_expects_straggler(tracer->decoder.recorder);
    while ((ended = step(tracer, waits ? 0 : WNOHANG)) > 0 || (waits && ended == 0))
        continue;
    return ended != -ECHILD;
}

static void watch(struct tracer *tracer, pid_t tool, int report_fd) {
    pid_t ended;
    do
        ended = step(tracer, 0);
    while (ended != tool && ended != -ECHILD);

    int wait_status = tracer->latest_status;
    struct recorder *recorder = tracer->decoder.recorder;
    struct observer_report report = {.still_busy = has_survivors(tracer)};
    if (report.still_busy)
        recorder_refuse(recorder, REASON_LEFT_PROCESS);
    AUTO(buffer) struct buffer observation = {0};
    report.reason = recorder_finish(recorder, wait_status, &observation);
    report.may_store_failure = recorder_may_store_failure(recorder);
    report.saw_crash = recorder_saw_crash(recorder);
    snprintf(report.culprit, sizeof(report.culprit), "%s", recorder_culprit(recorder));
    report.disturbed = is_hindered(&tracer->decoder);
    report.held_ns = tracer->held_ns;
    observer_send_report(report_fd, &report, buffer_span(&observation));
    while (step(tracer, 0) != -ECHILD)
        continue;
}

static void make_filter(const struct recorder_options *options, struct filter *filter) {
    filter->owner = FILTER_OF_TOOL;
    filter->rules = syscall_rules;
    filter->rule_count = syscall_rule_count;
}

static void trace(const struct recorder_options *options, const struct filter *filter, pid_t tool,
                  int report_fd) {
    static struct tracer tracer;
    tracer.decoder.injector.heap = options->heap;
    tracer.decoder.inherited = &filter->inherited;
    tracer.decoder.umask = umask(0);
    if (recorder_new(options, &tracer.decoder.recorder) == 0)
        watch(&tracer, tool, report_fd);
}

const struct observer_kind tool_observer = {make_filter, PTRACE_O_TRACEEXIT, trace};
