/* kiln trace record */
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "cli/run_bare.h"
#include "libs/base/file.h"
#include "libs/base/process.h"
#include "libs/base/text.h"
#include "libs/local/local.h"
#include "libs/trace_import/binaries.h"
#include "libs/trace_record/attached_perf.h"
#include "libs/trace_record/plan.h"

/* In the order of --via. */
static const struct recorder *const recorders[] = {&xray_recorder, &perf_recorder, &ebpf_recorder};
enum via {
    VIA_UNSET = -1,
    VIA_XRAY,
    VIA_PERF,
    VIA_EBPF,
};

enum {
    /* Enough for any recorder to start. */
    MIN_ROOM_BYTES = 256 * 1024,
};

static int via = VIA_UNSET;
static struct record_settings settings;

static bool names_instrumented_program(char *const *command) {
    char path[PATH_MAX];
    bool is_found = false;
    for (; *command && !is_found; command++)
        is_found = process_find_program(*command, path, NULL) == 0 && has_xray_map(path);
    VECTOR_EACH (binary, &import_settings.binaries)
        is_found |= has_xray_map(*binary);
    return is_found;
}

static int choose_recorder(char *const *command, struct error *err) {
    bool has_perf_flags = settings.event || settings.frequency || settings.call_graph;
    bool has_ebpf_flags = settings.functions.count > 0 || settings.buffer_size;
    if (!settings.pid == !*command)
        return error_set(err, -EINVAL, "name either a command after --, or a --pid; see --help");
    if (settings.duration_secs && !settings.pid)
        return error_set(err, -EINVAL, "--duration-secs goes with --pid");
    if (via == VIA_UNSET && !has_ebpf_flags && !has_perf_flags && !settings.pid) {
        via = names_instrumented_program(command) ? VIA_XRAY : VIA_PERF;
        if (via == VIA_PERF)
            fprintf(stderr, "kiln: %s is not built for XRay, so perf samples it; see --via\n",
                    *command);
    }
    via = via != VIA_UNSET ? via : has_ebpf_flags ? VIA_EBPF : VIA_PERF;
    if (has_perf_flags && via != VIA_PERF)
        return error_set(err, -EINVAL, "--event, --frequency and --call-graph go with --via perf");
    if (has_ebpf_flags && via != VIA_EBPF)
        return error_set(err, -EINVAL, "--function and --buffer-size go with --via ebpf");
    if (settings.pid && via == VIA_XRAY)
        return error_set(err, -EINVAL,
                         "XRay cannot attach to a process; use --via perf or --via ebpf");
    return 0;
}

/* What would fail the import is better known before the command has run. */
static int check_import_settings(struct arena *arena, struct error *err) {
    VECTOR_EACH (binary, &import_settings.binaries)
        if (access(*binary, R_OK) < 0)
            return error_wrap(err, negative_errno(), "%s", *binary);
    return parse_labels(&import_settings.labels, arena, &(TRACE(Label) **){NULL}, &(size_t){0},
                        err);
}

static int check_room(const char *dir) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < MIN_ROOM_BYTES)
        return -EFBIG;
    AUTO(fd) int fd = file_create_nameless(dir);
    return fd < 0 ? fd : -posix_fallocate(fd, 0, MIN_ROOM_BYTES);
}

/* Beside the runs, since a recording can be too large for a /tmp in memory. */
static int make_dir(const struct options *options, struct recording *recording, struct error *err) {
    char dir[PATH_MAX];
    int r = local_find_dir(options->dir, dir, err);
    if (r < 0)
        return r;
    r = path_format(recording->dir, "%s/trace/recordings", dir) ?: directory_create(AT_FDCWD, recording->dir, 0700)
        ?: path_format(recording->dir, "%s/trace/recordings/XXXXXX", dir);
    if (r < 0 || !mkdtemp(recording->dir))
        return error_wrap(err, r ?: negative_errno(), "make a directory in %s", dir);
    r = check_room(recording->dir);
    if (r == 0)
        return 0;
    rmdir(recording->dir);
    return error_wrap(err, r, "cannot write to KILN_DIR (%s)", dir);
}

static pid_t start_command(struct recording *recording, const sigset_t *mask,
                           struct observer *observer, struct error *err) {
    AUTO(fd) int gate = -1;
    pid_t child = process_start_held((char *const *)recording->arguments.items,
                                     (char *const *)recording->variables.items, mask, &gate);
    if (child < 0)
        return error_wrap(err, child, "start the command");
    int r = recording->observer.count > 0
                ? observer_start(&recording->observer, child, mask, observer, err)
                : 0;
    if (r == 0) {
        process_release(gate);
        return child;
    }
    kill(child, SIGKILL);
    process_wait(child);
    return r;
}

/* Returns its exit status as a shell gives it. */
static int run_command(struct recording *recording, struct error *err) {
    for (char *const *word = recording->command; *word; word++)
        recording->is_out_of_memory |= vector_push(&recording->arguments, *word) < 0;
    if (vector_push(&recording->arguments, NULL) < 0 ||
        vector_push(&recording->variables, NULL) < 0 || recording->is_out_of_memory)
        return -ENOMEM;
    sigset_t original;
    process_hold_signals(&original);
    struct observer observer = {0};
    pid_t child = start_command(recording, &original, &observer, err);
    if (child > 0)
        process_attend(child);
    observer_cleanup(&observer);
    process_release_signals(&original);
    return child < 0 ? child : process_wait(child);
}

/* Leaves the directory's name empty if it is to be kept. */
static int store(const struct options *options, struct recording *recording, struct error *err) {
    int r = recorders[via]->collect(recording, err) ?: recording->is_out_of_memory ? -ENOMEM : 0;
    if (r < 0)
        return r;
    AUTO(rpc_message) TRACE(ImportResponse) *result = NULL;
    if ((r = import_recordings(options, &recording->order, &result, err)) < 0) {
        fprintf(stderr, "kiln: the recording is kept for `kiln trace import`, in %s\n",
                recording->dir);
        *recording->dir = '\0';
        return r;
    }
    fprintf(stderr, "kiln: recorded run %s\n", result->run->id);
    return 0;
}

static int record(const struct options *options, struct error *err) {
    AUTO(recording)
    struct recording recording = {&settings, options->operands, .order.is_recorder = true};
    char path[PATH_MAX];
    int r = *recording.command ? process_find_program(*recording.command, path, err) : 0;
    if (r < 0) {
        fprintf(stderr, "kiln trace record: %s\n", error_text(err, r));
        return process_status_of_error(r);
    }
    r = choose_recorder(recording.command, err) ?: check_import_settings(&recording.arena, err);
    if (r < 0)
        return r;
    r = make_dir(options, &recording, err);
    if (r < 0)
        return settings.pid ? r : run_bare(recording.command, "a recording", error_text(err, r));
    int status = recorders[via]->prepare(&recording, err) ?: run_command(&recording, err);
    /* A disk that has filled up meanwhile costs the recording, and is no failure of the command. */
    bool is_disk_full = status >= 0 && check_room(recording.dir) < 0;
    r = status < 0 ? status : store(options, &recording, err);
    is_disk_full |= r == -ENOSPC || r == -ENOBUFS;
    if (*recording.dir)
        directory_remove(recording.dir);
    /* With --pid there is no command, and being told to stop is how the recording ends. */
    if (settings.pid || status < 0 || (!is_disk_full && (r == -ESRCH || status == 0)))
        return r;
    if (r < 0)
        fprintf(stderr, "kiln trace record: %s\n", error_text(err, r));
    return status;
}

static const struct flag flags[] = {
    {"via", FLAG_CHOICE, &via, "xray|perf|ebpf",
     "Default: xray for a program that is built for it, ebpf with --function, and else perf."},
    {"", FLAG_TABLE, (void *)import_flags, NULL, NULL},
    {"pid", FLAG_TEXT, &settings.pid, "PID",
     "perf and ebpf: attach to a running process, until it ends or Ctrl-C."},
    {"duration-secs", FLAG_TEXT, &settings.duration_secs, "N", "With --pid: stop after this time."},
    {"function", FLAG_LIST, &settings.functions, "GLOB",
     "ebpf: probe only functions whose symbol or path matches. May be repeated."},
    {"buffer-size", FLAG_TEXT, &settings.buffer_size, "SIZE", "ebpf: raise it if events are lost."},
    {"event", FLAG_TEXT, &settings.event, "NAME,...",
     "perf: what to sample by. Default: cpu-clock."},
    {"frequency", FLAG_TEXT, &settings.frequency, "N", "perf: samples a second. Default: 999."},
    {"call-graph", FLAG_TEXT, &settings.call_graph, "fp|dwarf[,SIZE]",
     "perf: fp is cheaper, and needs frame pointers. Default: dwarf,16384."},
    {0},
};

const struct command trace_record_commands[] = {
    {"trace record", "Run a command, and store which functions ran, when and on which thread.",
     false, record,
     "  kiln trace record [--via xray|perf|ebpf] -- COMMAND...\n\n"
     "It exits with the command's status, and names the run in its last line on stderr.\n\n"
     "  kiln trace record -- ./app --input big.txt && kiln trace top\n"
     "  kiln trace record --via ebpf --function 'shop::*' --pid 4711 --duration-secs 10",
     flags},
    {0},
};
