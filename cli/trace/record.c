/* kiln trace record */
#include "cli/trace/import_flags.h"
#include "cli/wrapped_command.h"
#include "libs/base/process.h"
#include "libs/trace_record/recording.h"

enum {
    NO_METHOD = -1,
};

static int via = NO_METHOD; /* or an enum record_method */
static struct record_options settings;

static int choose_method(struct error *err) {
    bool has_perf_flags = settings.event || settings.frequency || settings.call_graph;
    bool has_ebpf_flags = settings.functions.count > 0 || settings.buffer_size;
    if (!settings.pid == !*settings.command)
        return error_set(err, -EINVAL, "name either a command after --, or a --pid; see --help");
    if (settings.duration_secs && !settings.pid)
        return error_set(err, -EINVAL, "--duration-secs goes with --pid");
    if (via == NO_METHOD && !has_ebpf_flags && !has_perf_flags && !settings.pid) {
        via = recording_can_use_xray(&settings) ? RECORD_METHOD_XRAY : RECORD_METHOD_PERF;
        if (via == RECORD_METHOD_PERF)
            fprintf(stderr, "kiln: %s is not built for XRay, so perf samples it; see --via\n",
                    *settings.command);
    }
    if (via == NO_METHOD)
        via = has_ebpf_flags ? RECORD_METHOD_EBPF : RECORD_METHOD_PERF;
    if (has_perf_flags && via != RECORD_METHOD_PERF)
        return error_set(err, -EINVAL, "--event, --frequency and --call-graph go with --via perf");
    if (has_ebpf_flags && via != RECORD_METHOD_EBPF)
        return error_set(err, -EINVAL, "--function and --buffer-size go with --via ebpf");
    if (settings.pid && via == RECORD_METHOD_XRAY)
        return error_set(err, -EINVAL,
                         "XRay cannot attach to a process; use --via perf or --via ebpf");
    settings.method = (enum record_method)via;
    return 0;
}

static int run_and_store(struct recording *recording, struct error *err) {
    int status = recording_run(recording, err);
    if (status < 0)
        return status;
    AUTO(rpc_message) TRACE(ImportResponse) *result = NULL;
    int r = recording_store(recording, &result, err);
    if (r == 0)
        fprintf(stderr, "kiln: recorded run %s\n", result->run->id);
    /* With --pid there is no command, and being told to stop is how the recording ends. */
    if (settings.pid)
        return r;
    /* A disk that has filled up meanwhile costs the recording, and is no failure of the command. */
    if (!recording_ran_out_of_room(recording) && (r == -ESRCH || status == 0))
        return r;
    if (r < 0)
        fprintf(stderr, "kiln trace record: %s\n", error_text(err, r));
    return status;
}

static int record(const struct options *options, struct error *err) {
    settings.command = options->operands;
    settings.import = import_options_of_flags(options);
    char path[PATH_MAX];
    int r = *settings.command ? process_find_program(*settings.command, path, err) : 0;
    if (r < 0) {
        fprintf(stderr, "kiln trace record: %s\n", error_text(err, r));
        return process_status_of_error(r);
    }
    r = choose_method(err);
    if (r < 0)
        return r;
    r = recording_check_options(&settings, err);
    if (r < 0)
        return r;
    AUTO(recording) struct recording *recording = NULL;
    r = recording_begin(&settings, &recording, err);
    if (r < 0)
        return settings.pid ? r : run_bare(settings.command, "a recording", error_text(err, r));
    return run_and_store(recording, err);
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
