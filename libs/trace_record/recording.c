#include "libs/trace_record/recording.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "libs/base/file.h"
#include "libs/base/process.h"
#include "libs/base/signal_forwarder.h"
#include "libs/base/text.h"
#include "libs/local/local.h"
#include "libs/trace_import/labels.h"
#include "libs/trace_record/attached_perf.h"
#include "libs/trace_record/methods.h"

enum {
    /* Enough for any method to start. */
    MIN_ROOM_BYTES = 256 * 1024,
};

static const struct method *const methods[] = {
    [RECORD_METHOD_XRAY] = &xray_method,
    [RECORD_METHOD_PERF] = &perf_method,
    [RECORD_METHOD_EBPF] = &ebpf_method,
};

struct recording {
    const struct method *method;
    struct plan plan;
    bool removes_dir;
    bool ran_out_of_room;
};

bool recording_can_use_xray(const struct record_options *options) {
    char path[PATH_MAX];
    for (char *const *word = options->command; *word; word++)
        if (process_find_program(*word, path, NULL) == 0 && has_xray_map(path))
            return true;
    VECTOR_EACH (binary, &options->import.binaries)
        if (has_xray_map(*binary))
            return true;
    return false;
}

int recording_check_options(const struct record_options *options, struct error *err) {
    VECTOR_EACH (binary, &options->import.binaries)
        if (access(*binary, R_OK) < 0)
            return error_wrap(err, negative_errno(), "%s", *binary);
    AUTO(arena) struct arena arena = {0};
    return parse_labels(&options->import.labels, &arena, &(TRACE(Label) **){NULL}, &(size_t){0},
                        err);
}

/* --- The directory. */

static int check_room(const char *dir) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < MIN_ROOM_BYTES)
        return -EFBIG;
    AUTO(fd) int fd = file_create_nameless(dir);
    return fd < 0 ? fd : -posix_fallocate(fd, 0, MIN_ROOM_BYTES);
}

/* It is beside the runs, since a recording can be too large for a /tmp in memory. */
static int make_dir(const char *kiln_dir, char *ret) {
    int r = path_format(ret, "%s/trace/recordings", kiln_dir);
    if (r < 0)
        return r;
    r = directory_create(AT_FDCWD, ret, 0700);
    if (r < 0)
        return r;
    r = path_format(ret, "%s/trace/recordings/XXXXXX", kiln_dir);
    if (r < 0)
        return r;
    return mkdtemp(ret) ? 0 : negative_errno();
}

void recording_free(struct recording *recording) {
    if (!recording)
        return;
    if (recording->removes_dir)
        directory_remove(recording->plan.dir);
    plan_cleanup(&recording->plan);
    free(recording);
}

int recording_begin(const struct record_options *options, struct recording **ret,
                    struct error *err) {
    char kiln_dir[PATH_MAX];
    int r = local_find_dir(options->import.services.dir, kiln_dir, err);
    if (r < 0)
        return r;
    AUTO(recording) struct recording *recording = calloc(1, sizeof(*recording));
    if (!recording)
        return -ENOMEM;
    recording->method = methods[options->method];
    recording->plan.options = options;
    recording->plan.batch.is_from_this_boot = true;
    r = make_dir(kiln_dir, recording->plan.dir);
    if (r < 0)
        return error_wrap(err, r, "make a directory in %s", kiln_dir);
    recording->removes_dir = true;
    r = check_room(recording->plan.dir);
    if (r < 0)
        return error_wrap(err, r, "cannot write to KILN_DIR (%s)", kiln_dir);
    *ret = MOVE(recording);
    return 0;
}

/* --- The command. */

/* Appends the user's command, and ends the lists. */
static int complete_plan(struct plan *plan) {
    for (char *const *word = plan->options->command; *word; word++)
        if (vector_push(&plan->arguments, *word) < 0)
            return -ENOMEM;
    if (vector_push(&plan->arguments, NULL) < 0 || vector_push(&plan->variables, NULL) < 0)
        return -ENOMEM;
    return plan->is_out_of_memory ? -ENOMEM : 0;
}

static pid_t start_command(struct plan *plan, const sigset_t *mask, struct attached_perf *perf,
                           struct error *err) {
    AUTO(fd) int gate = -1;
    pid_t child = process_start_held((char *const *)plan->arguments.items,
                                     (char *const *)plan->variables.items, mask, &gate);
    if (child < 0)
        return error_wrap(err, child, "start the command");
    int r = plan->perf_arguments.count > 0
                ? attached_perf_start(perf, &plan->perf_arguments, child, mask, err)
                : 0;
    if (r < 0) {
        kill(child, SIGKILL);
        process_wait(child);
        return r;
    }
    process_release(gate);
    return child;
}

int recording_run(struct recording *recording, struct error *err) {
    int r = recording->method->prepare(&recording->plan, err);
    if (r < 0)
        return r;
    r = complete_plan(&recording->plan);
    if (r < 0)
        return r;
    struct signal_forwarder signals = {0};
    signal_forwarder_hold(&signals);
    struct attached_perf perf = {0};
    pid_t child = start_command(&recording->plan, &signals.original_mask, &perf, err);
    if (child > 0)
        signal_forwarder_wait(&signals, child);
    attached_perf_cleanup(&perf);
    signal_forwarder_drop_pending(&signals);
    signal_forwarder_release(&signals);
    return child < 0 ? child : process_wait(child);
}

/* --- The import. */

static int collect_and_import(struct recording *recording, TRACE(ImportResponse) **ret,
                              struct error *err) {
    struct plan *plan = &recording->plan;
    int r = recording->method->collect(plan, err);
    if (r < 0)
        return r;
    if (plan->is_out_of_memory)
        return -ENOMEM;
    r = import_recordings(&plan->options->import, &plan->batch, ret, err);
    if (r < 0) {
        recording->removes_dir = false;
        feedback_notice(plan->options->import.feedback,
                        "the recording is kept for `kiln trace import`, in %s", plan->dir);
    }
    return r;
}

int recording_store(struct recording *recording, TRACE(ImportResponse) **ret, struct error *err) {
    recording->ran_out_of_room = check_room(recording->plan.dir) < 0;
    int r = collect_and_import(recording, ret, err);
    recording->ran_out_of_room |= r == -ENOSPC || r == -ENOBUFS;
    return r;
}

bool recording_ran_out_of_room(const struct recording *recording) {
    return recording->ran_out_of_room;
}
