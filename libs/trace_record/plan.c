#include "libs/trace_record/plan.h"

#include <stdarg.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "libs/base/process.h"
#include "libs/base/text.h"

void recording_cleanup(struct recording *recording) {
    arena_cleanup(&recording->arena);
    vector_cleanup(&recording->arguments);
    vector_cleanup(&recording->variables);
    vector_cleanup(&recording->observer);
    import_order_cleanup(&recording->order);
}

const char *recording_add_text(struct recording *recording, struct flag_list *list,
                               const char *format, ...) {
    AUTO(memory) char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    const char *copy = vasprintf(&text, format, arguments) < 0
                           ? (text = NULL)
                           : arena_strdup(&recording->arena, text);
    va_end(arguments);
    recording->is_out_of_memory |= !copy || (list && vector_push(list, copy) < 0);
    return copy ?: "";
}

static void add_flag(struct recording *recording, struct flag_list *list, const char *name,
                     const char *value) {
    if (value)
        recording_add_text(recording, list, "--%s=%s", name, value);
}

static const char *add_file(struct recording *recording, const char *name) {
    const char *path = recording_add_text(recording, NULL, "%s/%s", recording->dir, name);
    recording->is_out_of_memory |= vector_add(&recording->order.files, .path = path) < 0;
    return path;
}

/* A recorder that could not start has said why. */
static int check_file(const struct recording *recording, const char *recorder, struct error *err) {
    struct stat status;
    if (stat(recording->order.files.items[0].path, &status) < 0 || status.st_size == 0)
        return error_set(err, -ESRCH, "%s recorded nothing", recorder);
    return 0;
}

/* --- perf. */

static bool has_build_ids_in_mappings(void) {
    struct utsname system;
    return uname(&system) == 0 && strverscmp(system.release, "5.12") >= 0;
}

/* perf only observes a command. One that it started itself would get perf's PATH and other
 * variables, its signal mask, and a SIGTERM after Ctrl-C. */
static int prepare_perf(struct recording *recording, struct error *err) {
    const struct record_settings *settings = recording->settings;
    char path[PATH_MAX];
    if (process_find_program("perf", path, NULL) < 0)
        return error_set(err, -ENOENT, "perf is not installed (Debian's linux-perf); or see --via");
    struct flag_list *list = settings->pid ? &recording->arguments : &recording->observer;
    const char *const words[] = {path,
                                 "record",
                                 "--quiet",
                                 "--no-buildid-cache",
                                 "--no-bpf-event",
                                 has_build_ids_in_mappings() ? "--buildid-mmap" : "--buildid-all"};
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        recording_add_text(recording, list, "%s", words[i]);
    add_flag(recording, list, "event", settings->event ?: "cpu-clock");
    add_flag(recording, list, "freq", settings->frequency ?: "999");
    add_flag(recording, list, "call-graph", settings->call_graph ?: "dwarf,16384");
    add_flag(recording, list, "output", add_file(recording, "perf.data"));
    add_flag(recording, list, "pid", settings->pid);
    if (settings->duration_secs) {
        recording_add_text(recording, list, "sleep");
        recording_add_text(recording, list, "%s", settings->duration_secs);
    }
    recording->order.starts_at_exec = !settings->pid;
    return 0;
}

static int collect_perf(struct recording *recording, struct error *err) {
    return check_file(recording, "perf", err);
}

const struct recorder perf_recorder = {prepare_perf, collect_perf};

/* --- eBPF. */

static int prepare_ebpf(struct recording *recording, struct error *err) {
    const struct record_settings *settings = recording->settings;
    struct flag_list *list = &recording->arguments;
    if (import_settings.binaries.count > 1)
        return error_set(err, -EINVAL, "--via ebpf probes one --binary at a time");
    char path[PATH_MAX] = "";
    if (readlink("/proc/self/exe", path, sizeof(path) - 1) < 0 || !path_go_up(path) ||
        access(recording_add_text(recording, list, "%s/kiln-probe", path), X_OK) < 0)
        return error_wrap(err, negative_errno(), "%s/kiln-probe", path);
    recording_add_text(recording, list, "-o");
    recording_add_text(recording, list, "%s", add_file(recording, "probes.log"));
    VECTOR_EACH (binary, &import_settings.binaries)
        add_flag(recording, list, "binary", *binary);
    VECTOR_EACH (dir, &import_settings.debug_dirs)
        add_flag(recording, list, "debug-dir", *dir);
    VECTOR_EACH (pattern, &settings->functions)
        add_flag(recording, list, "function", *pattern);
    add_flag(recording, list, "buffer-size", settings->buffer_size);
    add_flag(recording, list, "duration-secs", settings->duration_secs);
    add_flag(recording, list, "pid", settings->pid);
    recording_add_text(recording, list, "--");
    return 0;
}

static int collect_ebpf(struct recording *recording, struct error *err) {
    return check_file(recording, "kiln-probe", err);
}

const struct recorder ebpf_recorder = {prepare_ebpf, collect_ebpf};
