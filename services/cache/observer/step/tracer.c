#include "services/cache/observer/step/tracer.h"

#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "libs/base/clock.h"
#include "services/cache/observer/step/calls.h"
#include "services/cache/observer/step/changes.h"
#include "services/cache/observer/step/nested.h"
#include "services/cache/observer/step/redirect.h"
#include "services/cache/observer/step/stream_files.h"
#include "services/cache/observer/step/summary.h"
#include "services/cache/observer/step/undo.h"
#include "services/cache/observer/step_link.h"
#include "services/cache/observer/tracee.h"

/* A process that is on its way out, such as the writer of a pipe that nobody reads any more. */
#define STRAGGLER_NS (50 * NS_PER_MS)

struct tracer {
    struct step_recorder step;
    bool filter_works;
    bool was_hindered;
    bool is_ending;  /* each process is killed as it turns up */
    bool is_over;    /* what is still running is left alone */
    int wait_status; /* of the first process */
    uint64_t held_ns;
};

static void add_process(struct step_recorder *step, pid_t pid) {
    if (id_map_find(&step->processes, (uint64_t)pid) == ID_NONE &&
        id_map_set(&step->processes, (uint64_t)pid, false) < 0)
        step_refuse(step, REASON_TOO_LARGE, NULL);
}

/* Returns the request that resumes the thread. */
static int handle_syscall(struct tracer *tracer) {
    struct step_recorder *step = &tracer->step;
    struct thread *thread = step->thread;
    struct __ptrace_syscall_info info;
    /* It has been killed meanwhile, and the call is not made. */
    if (tracee_request(PTRACE_GET_SYSCALL_INFO, thread->pid, sizeof(info), (uintptr_t)&info) <= 0)
        return PTRACE_CONT;
    struct expectation pending = MOVE_LEAVING(thread->step.pending, NO_EXPECTATION);
    if (info.op == PTRACE_SYSCALL_INFO_EXIT &&
        !step_answer_for_stream(step, pending, info.exit.rval))
        step_confirm(step, pending, info.exit.rval);
    if (info.op != PTRACE_SYSCALL_INFO_SECCOMP)
        return PTRACE_CONT;
    tracer->filter_works = true;
    if (info.seccomp.nr == SYS_prctl && (uint32_t)info.seccomp.args[0] == STEP_LINK_OPTION)
        return step_take_message(step, info.seccomp.args[1]) ? PTRACE_DETACH : PTRACE_CONT;
    thread->step.pending = step_decode(step, &info);
    return thread->step.pending.kind == EXPECT_NOTHING ? PTRACE_CONT : PTRACE_SYSCALL;
}

/* A thread that executes a program takes the id of its process. */
static void handle_exec(struct tracer *tracer, pid_t former_pid) {
    struct step_recorder *step = &tracer->step;
    if (!tracer->filter_works)
        step_refuse(step, REASON_CANNOT_OBSERVE, NULL);
    for (int i = 0; i < (int)ARRAY_SIZE(step->streams); i++)
        if (!step->streams[i].st_mode)
            stat(proc_path_of(step->thread->pid, i).text, &step->streams[i]);
    if (former_pid != step->thread->pid) {
        step->thread->step = threads_find(&step->decoder.threads, former_pid)->step;
        threads_remove(&step->decoder.threads, former_pid);
    }
    step_start_program(step);
}

static pid_t read_event_pid(pid_t pid) {
    unsigned long message;
    return tracee_request(PTRACE_GETEVENTMSG, pid, 0, (uintptr_t)&message) == 0 ? (pid_t)message
                                                                                : pid;
}

/* A script may well go on, and succeed, after a watchdog has ended one of its programs. */
static void judge_signal(struct step_recorder *step, pid_t pid, int number) {
    siginfo_t info;
    if (number == SIGCONT || number == SIGSTOP || number == SIGTSTP || number == SIGWINCH ||
        number == SIGURG || number == SIGCHLD ||
        tracee_request(PTRACE_GETSIGINFO, pid, 0, (uintptr_t)&info) < 0)
        return;
    bool has_sender =
        info.si_code == SI_USER || info.si_code == SI_QUEUE || info.si_code == SI_TKILL;
    bool is_foreign = has_sender ? id_map_find(&step->processes, (uint64_t)info.si_pid) == ID_NONE
                                 : number == SIGINT || number == SIGHUP || number == SIGQUIT;
    if (is_foreign || number == SIGXFSZ || number == SIGXCPU)
        step_refuse(step, REASON_INTERRUPTED, "one of its processes got a signal");
}

static void handle_stop(struct tracer *tracer, pid_t pid, int status) {
    struct step_recorder *step = &tracer->step;
    int event = status >> 16;
    int signal_number = WSTOPSIG(status);
    int request = PTRACE_CONT;
    int64_t mark = clock_monotonic_ns();
    step->thread = threads_find(&step->decoder.threads, pid);
    add_process(step, pid);
    if (event == PTRACE_EVENT_SECCOMP || signal_number == SYSCALL_STOP) {
        request = handle_syscall(tracer);
    } else if (event == PTRACE_EVENT_EXEC) {
        handle_exec(tracer, read_event_pid(pid));
    } else if (event == PTRACE_EVENT_STOP) {
        request = signal_number == SIGTRAP ? PTRACE_CONT : PTRACE_LISTEN;
    } else if (event != 0) {
        pid_t child = read_event_pid(pid);
        /* One that has turned up by itself may have left again. */
        if (id_map_find(&step->processes, (uint64_t)child) == ID_NONE)
            threads_add_child(&step->decoder.threads, pid, child);
        add_process(step, child);
    } else {
        judge_signal(step, pid, signal_number);
    }
    /* This ends the step before it has gone another way than it would bare. */
    if (step->decoder.disturbed && !tracer->is_over && !MOVE_LEAVING(tracer->was_hindered, true))
        tracer->is_ending = step_can_be_undone(step);
    if (MOVE_LEAVING(step->must_stop, false) && !tracer->is_ending) {
        tracer->is_ending = !tracer->is_over && step_has_done_nothing(step);
        step->is_irreversible = !tracer->is_ending;
    }
    if (tracer->is_ending) {
        kill(pid, SIGKILL);
        return;
    }
    if (request == PTRACE_DETACH)
        threads_remove(&step->decoder.threads, pid);
    tracer->held_ns += clock_lap_ns(&mark);
    bool is_signal = event == 0 && signal_number != SYSCALL_STOP;
    tracee_request(request, pid, 0, is_signal ? (uintptr_t)signal_number : 0);
}

/* Handles one event. Returns the pid that ended, 0 for any other event, -EAGAIN if `flags` forbid
 * waiting and there is none, or -ECHILD when no process is left. */
static pid_t handle_event(struct tracer *tracer, int flags) {
    struct step_recorder *step = &tracer->step;
    int status;
    pid_t pid = waitpid(-1, &status, __WALL | flags);
    if (pid <= 0)
        return pid == 0 ? -EAGAIN : errno == EINTR ? 0 : -ECHILD;
    if (WIFSTOPPED(status)) {
        handle_stop(tracer, pid, status);
        return 0;
    }
    /* For want of memory, which the step may take for an answer. */
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL &&
        id_map_find(&step->processes, (uint64_t)pid) != true)
        step_refuse(step, REASON_INTERRUPTED, "one of its processes was killed");
    if (pid == step->first_process)
        tracer->wait_status = status;
    threads_remove(&step->decoder.threads, pid);
    return pid;
}

static bool has_survivors(struct tracer *tracer) {
    int64_t deadline_ns = clock_monotonic_ns() + STRAGGLER_NS;
    for (pid_t ended; (ended = handle_event(tracer, WNOHANG)) != -ECHILD;) {
        if (clock_monotonic_ns() > deadline_ns)
            return true;
        if (ended == -EAGAIN)
            clock_sleep_ns(NS_PER_MS / 10);
    }
    return false;
}

static void wait_for_all(struct tracer *tracer) {
    while (handle_event(tracer, 0) != -ECHILD)
        continue;
}

/* The launcher takes the step's changes back, and runs it again. */
static void end_hindered(struct tracer *tracer) {
    struct step_recorder *step = &tracer->step;
    for (const struct thread *thread = step->decoder.threads.table; thread;
         thread = thread->hh.next)
        if (tracee_status_field(thread->pid, "\nTracerPid:", 10) == getpid())
            kill(thread->pid, SIGKILL);
    wait_for_all(tracer);
    step_clear_swapped_paths(step);
    step_write_undo(step, step->options->step->undo_path);
}

static void end(struct tracer *tracer, struct buffer *observation) {
    struct step_recorder *step = &tracer->step;
    const struct step_options *options = step->options->step;
    if (has_survivors(tracer))
        step_refuse(step, REASON_LEFT_PROCESS, NULL);
    if (!step->reason)
        step_finish(step, tracer->wait_status, observation);
    if (options->wants_undo && !step->reason && !step_may_share_changes(step))
        step_write_undo(step, options->undo_path);
}

static void trace(const struct recorder_options *options, const struct filter *filter, pid_t tool,
                  int report_fd) {
    static struct tracer tracer;
    struct step_recorder *step = &tracer.step;
    if (step_recorder_init(step, options) < 0)
        return;
    step->decoder.inherited = &filter->inherited;
    step->first_process = tool;
    /* Up to its first execve it is a copy of the step's own launcher. */
    threads_find(&step->decoder.threads, tool)->step.launcher = tool;
    for (pid_t ended = 0; ended != tool && ended != -ECHILD && !tracer.is_ending;)
        ended = handle_event(&tracer, 0);

    tracer.is_over = true;

    /* Closing an inotify instance takes a while. */
    struct observer_report report = {.still_busy = true};
    AUTO(buffer) struct buffer observation = {0};
    if (tracer.is_ending)
        end_hindered(&tracer);
    else
        end(&tracer, &observation);
    appenders_leave(&step->appenders);
    report.disturbed = tracer.was_hindered;
    report.was_stopped = tracer.is_ending;
    report.has_lasting_effects = step->has_lasting_effects;
    report.reason = step->reason;
    report.held_ns = tracer.held_ns;
    snprintf(report.culprit, sizeof(report.culprit), "%s", step->culprit ?: "");
    observer_send_report(report_fd, &report, buffer_span(&observation));
    wait_for_all(&tracer);
}

const struct observer_kind step_observer = {step_make_filter, 0, trace};
