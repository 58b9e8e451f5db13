#include <poll.h>

#include "libs/base/clock.h"
#include "libs/base/flags.h"
#include "libs/base/process.h"
#include "libs/base/signal_forwarder.h"
#include "services/heap/probe/samples.h"

enum {
    STATUS_OWN_FAILURE = 125,
    DEFAULT_BUFFER_BYTES = 64 << 20,
    DENSE_BUFFER_BYTES = 256 << 20,
    MAX_DENSE_SAMPLE_BYTES = 4096,
    MAX_BUFFER_BYTES = 1 << 30,
    READ_INTERVAL_MS = 20,
    OWN_NICENESS = -10,
};

static const char summary[] =
    "Profiles allocations with eBPF, for `kiln heap attach` and `kiln heap run --via ebpf`. It is "
    "a\n"
    "program of its own so that only it needs the privilege: root, or CAP_BPF and CAP_PERFMON.\n"
    "\n"
    "  kiln-heap-probe --session DIR --pid 4242 --duration-secs 10\n"
    "  kiln-heap-probe --session DIR -- ./server\n"
    "\n"
    "The status is the command's; or 125 if kiln-heap-probe failed.";

struct probe {
    uint32_t process_id;
    uint32_t duration_secs;
    int signal_fd;
    struct signal_forwarder signals;
    struct kernel_options options;
    struct kernel kernel;
    struct process_events process_events;
    struct processes processes;
    VECTOR(struct pollfd) fds;
    int64_t read_ns; /* the time of the latest event */
};

static void probe_cleanup(struct probe *probe) {
    processes_cleanup(&probe->processes);
    kernel_cleanup(&probe->kernel);
    process_events_cleanup(&probe->process_events);
    vector_cleanup(&probe->fds);
    fd_cleanup(&probe->signal_fd);
}

static void catch_up(struct probe *probe, int64_t until_ns) {
    process_events_visit(&probe->process_events, until_ns, processes_take_event, &probe->processes);
}

static void take_event(void *context, const struct event *event) {
    struct probe *probe = context;
    probe->read_ns = (int64_t)event->time_ns;
    catch_up(probe, probe->read_ns);
    samples_take(&probe->processes, event);
}

/* Takes all that has happened up to now, in order. Busy threads may never let the buffer run empty.
 */
static void read_all(struct probe *probe) {
    int64_t now_ns = clock_monotonic_ns();
    while (!kernel_read(&probe->kernel) && probe->read_ns < now_ns)
        continue;
    catch_up(probe, now_ns);
    processes_reap(&probe->processes,
                   probe->kernel.control->lost_count + probe->process_events.lost_count);
}

/* Marks the processes that have ended. Returns whether a signal has come. */
static bool wait_for_news(struct probe *probe) {
    struct processes *processes = &probe->processes;
    probe->fds.count = 0;
    if (!vector_reserve(&probe->fds, processes->list.count + probe->process_events.bands.count + 2))
        return clock_sleep_ns(READ_INTERVAL_MS * NS_PER_MS), false;
    struct pollfd *fds = probe->fds.items, *next = fds;
    VECTOR_EACH (process, &processes->list)
        *next++ = (struct pollfd){(*process)->fd, POLLIN, 0};
    VECTOR_EACH (band, &probe->process_events.bands)
        *next++ = (struct pollfd){band->fd, POLLIN, 0};
    *next++ = (struct pollfd){probe->kernel.events_fd, POLLIN, 0};
    *next++ = (struct pollfd){probe->signal_fd, POLLIN, 0};
    poll(fds, (nfds_t)(next - fds), READ_INTERVAL_MS);
    for (size_t i = 0; i < processes->list.count; i++)
        processes->list.items[i]->has_ended = fds[i].fd < 0 || fds[i].revents;
    return next[-1].revents;
}

static void follow(struct probe *probe) {
    int64_t deadline_ns = probe->duration_secs
                              ? clock_monotonic_ns() + probe->duration_secs * NS_PER_SECOND
                              : INT64_MAX;
    /* Each process takes descriptors, and its probes are to be in place before it has done much. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    setpriority(PRIO_PROCESS, 0, OWN_NICENESS);
    pid_t command_id = probe->processes.command ? (pid_t)probe->process_id : 0;
    while (processes_find(&probe->processes, probe->process_id) &&
           clock_monotonic_ns() < deadline_ns) {
        if (wait_for_news(probe) && signal_forwarder_take(probe->signal_fd, command_id))
            break;
        read_all(probe);
    }
    probe->kernel.control->is_stopped = true;
    read_all(probe);
}

static int watch_signals(struct probe *probe, struct error *err) {
    probe->signal_fd = signal_forwarder_open(&probe->signals);
    if (probe->signal_fd < 0)
        return error_wrap(err, probe->signal_fd, "watch for signals");
    return 0;
}

static int follow_command(struct probe *probe, struct error *err) {
    char program[PATH_MAX];
    int r = process_find_program(*probe->processes.command, program, err);
    if (r < 0)
        return r;
    AUTO(fd) int gate = -1;
    pid_t id =
        process_start_held(probe->processes.command, NULL, &probe->signals.original_mask, &gate);
    if (id < 0)
        return error_wrap(err, id, "start %s", program);
    probe->process_id = (uint32_t)id;
    if ((r = processes_add_held(&probe->processes, probe->process_id, program, err)) == 0) {
        process_release(gate);
        follow(probe);
    }
    fd_cleanup(&gate);
    int status = process_wait(id);
    return r ?: status;
}

static int run(struct probe *probe, struct error *err) {
    if (!probe->processes.session || !probe->processes.command == !probe->process_id)
        return error_set(
            err, -EINVAL,
            "give a --session, and either a command after \"--\" or a --pid; see --help");
    if (probe->options.sample_bytes - 1 >= UINT32_MAX ||
        probe->options.buffer_bytes > MAX_BUFFER_BYTES)
        return error_set(err, -EINVAL,
                         "--sample-bytes is from 1 to below 4G, and --buffer-size at most 1G");
    if (!probe->options.buffer_bytes)
        probe->options.buffer_bytes = probe->options.sample_bytes <= MAX_DENSE_SAMPLE_BYTES
                                          ? DENSE_BUFFER_BYTES
                                          : DEFAULT_BUFFER_BYTES;
    int r = kernel_load(&probe->kernel, &probe->options, err);
    if (r < 0)
        return r;
    r = process_events_open(&probe->process_events, err);
    if (r < 0)
        return r;
    r = watch_signals(probe, err);
    if (r < 0)
        return r;
    if (probe->processes.command)
        return follow_command(probe, err);
    r = processes_add_running(&probe->processes, probe->process_id, err);
    if (r < 0)
        return r;
    fprintf(stderr, "kiln: attached to process %u\n", probe->process_id);
    follow(probe);
    return 0;
}

int main(int argc, char **argv) {
    AUTO(probe)
    struct probe probe = {
        .signal_fd = -1,
        .options = {DEFAULT_SAMPLE_BYTES, .sink = take_event, .context = &probe},
        .processes.kernel = &probe.kernel,
    };
    const struct flag own[] = {
        {"session", FLAG_TEXT, &probe.processes.session, "DIR",
         "The profile's directory, for the ledgers."},
        {"pid", FLAG_NUMBER, &probe.process_id, "PID",
         "Attach to this process, until it ends or a signal comes."},
        {"duration-secs", FLAG_NUMBER, &probe.duration_secs, "N",
         "With --pid, stop after this long."},
        {"sample-bytes", FLAG_SIZE, &probe.options.sample_bytes, "SIZE",
         "The mean distance between samples."},
        {"max-ledger-size", FLAG_SIZE, &probe.processes.max_ledger_bytes, "SIZE",
         "For each process's stacks."},
        {"buffer-size", FLAG_SIZE, &probe.options.buffer_bytes, "SIZE",
         "The room for events in the kernel."},
        {"single-links", FLAG_SWITCH, &probe.options.wants_single_links, NULL,
         "Attach each probe by itself."},
        {0},
    };
    const struct flag flags[] = {{"", FLAG_BARE_TABLE, (void *)own, NULL, NULL}, {0}};
    char **end = argv + (argc > 0);
    while (*end && strcmp(*end, "--") != 0)
        end++;
    probe.processes.command = *end && end[1] ? end + 1 : NULL;
    *end = NULL;
    int status = flags_handle("kiln-heap-probe", summary, flags, argv + (argc > 0));
    if (status >= 0)
        return status > 0 ? STATUS_OWN_FAILURE : 0;
    struct error err = {0};
    int r = run(&probe, &err);
    if (r < 0)
        fprintf(stderr, "kiln-heap-probe: %s\n", error_text(&err, r));
    return r < 0 ? STATUS_OWN_FAILURE : r;
}
