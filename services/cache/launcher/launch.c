#include "services/cache/launcher/launch.h"

#include <fcntl.h>
#include <string.h>
#include <sys/wait.h>

#include "libs/base/clock.h"
#include "libs/base/file.h"
#include "services/cache/common/command.h"
#include "services/cache/launcher/daemon.h"
#include "services/cache/launcher/deliver.h"
#include "services/cache/launcher/notice.h"
#include "services/cache/launcher/run.h"

struct launch {
    int64_t start_ns;
    const char *source;
    struct tool tool;
    struct daemon daemon;
    struct context context;
    struct delivery delivery;
};

static int tell(struct daemon *daemon, enum frame_type type, const struct buffer *body,
                struct error *err) {
    AUTO(buffer) struct buffer answer = {0};
    return body->failed ? -ENOMEM : daemon_ask(daemon, type, buffer_span(body), &answer, err);
}

static void count_uncached(struct launch *launch, enum reason reason) {
    if (reason == REASON_CANNOT_OBSERVE)
        notice_once(launch->daemon.dir,
                    "compiling without the cache: the compiler cannot be observed here, which "
                    "takes /proc, ptrace and seccomp, and no other tracer");
    AUTO(buffer) struct buffer body = {0};
    buffer_put_number(&body, reason);
    tell(&launch->daemon, FRAME_UNCACHED, &body, NULL);
}

static _Noreturn void run_uncached(struct launch *launch, enum reason reason) {
    count_uncached(launch, reason);
    tool_exec(&launch->tool);
}

static _Noreturn void run_without_cache(const struct launch *launch, const struct error *err,
                                        int code) {
    notice_once(launch->daemon.dir, "compiling without the cache: %s", error_text(err, code));
    tool_exec(&launch->tool);
}

/* Returns whether the result was delivered. */
static bool take_hit(struct launch *launch, struct span answer) {
    struct delivery *delivery = &launch->delivery;
    static struct output outputs[MAX_OUTPUTS];
    struct buffer streams[STREAM_COUNT] = {0};
    struct cursor in = cursor_over(answer);
    struct result result = {0};
    result_decode(&in, outputs, &result);

    /* No signal is to leave half of the outputs behind. */
    struct signal_state signals;
    signals_hold(&signals);
    delivery->outcome = DELIVERY_DAMAGED;
    if (cursor_is_done(&in))
        deliver(launch->daemon.dir, &result, launch->context.umask, streams, delivery);
    delivery->compile_ns = result.compile_ns;
    delivery->total_ns = (uint64_t)(clock_monotonic_ns() - launch->start_ns);
    daemon_report_delivery(&launch->daemon, delivery);
    signals_restore(&signals);

    for (int i = 0; i < STREAM_COUNT; i++) {
        if (delivery->outcome == DELIVERY_DONE)
            fd_write_all(i + 1, buffer_span(&streams[i]));
        buffer_cleanup(&streams[i]);
    }
    return delivery->outcome == DELIVERY_DONE;
}

static bool look_up(struct launch *launch) {
    /* An ordinary hit never calls malloc, whose first use costs a twentieth of it. */
    uint8_t storage[2][2048];
    AUTO(buffer) struct buffer request = BUFFER_ON(storage[0]);
    AUTO(buffer) struct buffer answer = BUFFER_ON(storage[1]);
    struct error err;
    err.message[0] = '\0';
    query_encode(&launch->context.query, &request);
    int r = request.failed
                ? -ENOMEM
                : daemon_ask(&launch->daemon, FRAME_LOOKUP, buffer_span(&request), &answer, &err);
    if (r < 0)
        run_without_cache(launch, &err, r);
    return r == FRAME_HIT && take_hit(launch, buffer_span(&answer));
}

static void store(struct launch *launch, const struct run *run) {
    struct record record = {
        .query = launch->context.query,
        .relevant = launch->context.relevant,
        .observation = buffer_span(&run->observation),
        .streams = {buffer_span(&run->captures[0].text), buffer_span(&run->captures[1].text)},
        .compiler_exec_ns = run->wall_ns - run->held_ns,
        .include_scan_ns = run->held_ns,
        .elapsed_ns = (uint64_t)(clock_monotonic_ns() - launch->start_ns),
    };
    AUTO(buffer) struct buffer body = {0};
    record_encode(&record, &body);
    struct error err = {0};
    int r = tell(&launch->daemon, FRAME_STORE, &body, &err);
    if (r < 0)
        notice_once(launch->daemon.dir, "compiling without the cache: %s", error_text(&err, r));
}

/* Runs in the observer. */
static void unshare_file(void *context, const char *path) {
    AUTO(buffer) struct buffer body = {0};
    buffer_put_string(&body, path);
    daemon_tell_if_running(context, FRAME_UNSHARE, buffer_span(&body));
}

static int take_miss(struct launch *launch) {
    struct recorder_options options = {
        .disk = &real_disk,
        .directory = launch->context.directory,
        .source = launch->source,
        .temporary_directory = getenv("TMPDIR"),
        .unshare = unshare_file,
        .context = &launch->daemon,
    };
    /* They stay held to the end: once the tool has exited, no signal changes its status. */
    struct signal_state signals;
    signals_hold(&signals);
    AUTO(run) struct run run;
    if (run_tool(&launch->tool, &launch->context, &options, &signals, &run) < 0 || run.retry_bare) {
        signals_restore(&signals);
        run_uncached(launch, REASON_CANNOT_OBSERVE);
    }
    if (run.reason)
        count_uncached(launch, run.reason);
    else
        store(launch, &run);
    if (WIFSIGNALED(run.wait_status))
        signals_die_of(WTERMSIG(run.wait_status));
    return WEXITSTATUS(run.wait_status);
}

static bool has_standard_streams(void) {
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            return false;
    return true;
}

int launch(char **argv, int64_t start_ns) {
    static struct launch launch;
    launch.start_ns = start_ns;
    /* Inside another launcher, that one observes and caches all that this one would. Without its
     * standard streams, the launcher's own descriptors would take their numbers. */
    if (filter_is_installed() || !has_standard_streams()) {
        tool_find(argv, &launch.tool);
        tool_exec(&launch.tool);
    }
    struct error err;
    err.message[0] = '\0';
    int r = daemon_init(&launch.daemon, &err);

    int64_t mark = clock_monotonic_ns();
    enum reason reason = command_classify(argv, &launch.source);
    launch.delivery.parse_args_ns = clock_lap_ns(&mark);
    tool_find(argv, &launch.tool);
    if (!launch.tool.path[0] || (r < 0 && reason))
        tool_exec(&launch.tool);
    if (r < 0)
        run_without_cache(&launch, &err, r);
    reason = reason ?: context_build(&launch.tool, &launch.context);
    if (reason)
        run_uncached(&launch, reason);
    launch.delivery.build_context_ns = clock_lap_ns(&mark);

    int status = look_up(&launch) ? EXIT_SUCCESS : take_miss(&launch);
    context_cleanup(&launch.context);
    return status;
}
