#include "services/cache/launcher/miss.h"

#include <sys/wait.h>

#include "libs/base/text.h"
#include "services/cache/launcher/notice.h"
#include "services/cache/launcher/run.h"

void miss_describe(struct launch *launch) {
    checkout_find_files(&launch->command, &launch->checkout);
    launch->miss.tool = path_basename(launch->tool.argv[0]);
    launch->miss.source = launch->checkout.source;
    launch->miss.output = launch->checkout.output;
}

static void count_uncached(struct launch *launch, enum reason reason, const char *culprit) {
    if (reason == REASON_CANNOT_OBSERVE)
        notice_once(launch->daemon.dir,
                    "compiling without the cache: the compiler cannot be observed here, which "
                    "takes /proc, ptrace and seccomp, and no other tracer");
    miss_describe(launch);
    launch->miss.cause = cause_of_reason(reason, culprit);
    AUTO(buffer) struct buffer body = {0};
    miss_encode(&launch->miss, &body);
    daemon_tell(&launch->daemon, FRAME_UNCACHED, &body, NULL);
}

_Noreturn void miss_run_uncached(struct launch *launch, enum reason reason, const char *culprit) {
    count_uncached(launch, reason, culprit);
    tool_exec(&launch->tool);
}

static void store(struct launch *launch, const struct run *run, int64_t start_ns) {
    struct record record = {
        .search = launch->search,
        .miss = launch->miss,
        .start_ns = start_ns,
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
    int r = daemon_tell(&launch->daemon, FRAME_STORE, &body, &err);
    if (r < 0)
        notice_once(launch->daemon.dir, "compiling without the cache: %s", error_text(&err, r));
}

/* These two run in the observer. */

static void unshare_file(void *context, const char *path) {
    AUTO(buffer) struct buffer body = {0};
    AUTO(buffer) struct buffer answer = {0};
    buffer_put_string(&body, path);
    daemon_ask_if_running(context, FRAME_UNSHARE, buffer_span(&body), &answer);
}

static int digest_file(void *context, const char *path, const struct stamp *stamp,
                       struct digest *ret) {
    AUTO(buffer) struct buffer body = {0};
    AUTO(buffer) struct buffer answer = {0};
    buffer_put_string(&body, path);
    stamp_encode(stamp, &body);
    if (daemon_ask_if_running(context, FRAME_DIGEST, buffer_span(&body), &answer) != FRAME_DONE ||
        answer.size != sizeof(*ret))
        return -EIO;
    memcpy(ret, answer.data, sizeof(*ret));
    return 0;
}

int miss_run_and_store(struct launch *launch) {
    const struct command *command = &launch->command;
    struct recorder_options options = {
        .disk = &real_disk,
        .directory = launch->context.directory,
        .source = command->source,
        .depfile = command->depfile,
        .archive = command->family == FAMILY_ARCHIVER ? command->output : NULL,
        .roots = launch->search.roots,
        .temporary_directory = getenv("TMPDIR"),
        .unshare = unshare_file,
        .digest = digest_file,
        .context = &launch->daemon,
    };
    int64_t start_ns = real_disk.now_ns();
    /* They stay held to the end: once the tool has exited, no signal changes its status. */
    struct signal_state signals;
    signals_hold(&signals);
    AUTO(run) struct run run;
    if (run_tool(&launch->tool, &launch->context, &options, &signals, &run) < 0 || run.retry_bare) {
        signals_restore(&signals);
        miss_run_uncached(launch, REASON_CANNOT_OBSERVE, NULL);
    }
    launch->miss.duration_ns = run.wall_ns;
    if (run.reason)
        count_uncached(launch, run.reason, run.culprit);
    else
        store(launch, &run, start_ns);
    if (WIFSIGNALED(run.wait_status))
        signals_die_of(WTERMSIG(run.wait_status));
    return WEXITSTATUS(run.wait_status);
}
