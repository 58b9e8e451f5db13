#include "cli/trace/recorders.h"

#include <fcntl.h>
#include <stdarg.h>
#include <sys/utsname.h>

#include "cli/trace/binaries.h"
#include "cli/trace/witness.h"
#include "libs/base/file.h"
#include "libs/base/process.h"
#include "libs/base/text.h"

#define XRAY_LOG_PREFIX "xray-log."
#define XRAY_LOG_SUFFIX ".XXXXXX"
/* Each exception leaks a level. The levels take 32 bytes each, and only once they are reached. */
#define XRAY_BASIC_OPTIONS "func_duration_threshold_us=0:max_stack_depth=1048576"

extern const struct span witness_library;

void recording_cleanup(struct recording *recording) {
    arena_cleanup(&recording->arena);
    vector_cleanup(&recording->arguments);
    vector_cleanup(&recording->variables);
    vector_cleanup(&recording->order.files);
    vector_cleanup(&recording->order.binaries);
}

/* The text lasts as long as the recording. */
__attribute__((format(printf, 3, 4))) static const char *
add_text(struct recording *recording, struct flag_list *list, const char *format, ...) {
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

static void add_flag(struct recording *recording, const char *name, const char *value) {
    if (value)
        add_text(recording, &recording->arguments, "--%s=%s", name, value);
}

/* --- XRay. */

static int write_witness(struct recording *recording, struct error *err) {
    const char *path = add_text(recording, NULL, "%s/witness.so", recording->dir);
    const char *links = add_text(recording, NULL, "%s/programs", recording->dir);
    const char *others = getenv("LD_AUDIT") ?: "";
    AUTO(fd) int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0700);
    int r = fd < 0 ? negative_errno() : fd_write_all(fd, witness_library) ?: directory_create(AT_FDCWD, links, 0700);
    add_text(recording, &recording->variables, WITNESS_VARIABLE "=%s", links);
    add_text(recording, &recording->variables, "LD_AUDIT=%s%s%s", others, *others ? ":" : "", path);
    return r < 0 ? error_wrap(err, r, "write to %s", recording->dir) : 0;
}

/* Of two values for one option, the later holds. */
static int prepare_xray(struct recording *recording, struct error *err) {
    const char *own_basic = getenv("XRAY_BASIC_OPTIONS") ?: "";
    char quote = strchr(recording->dir, '\'') ? '"' : '\'';
    add_text(recording, &recording->variables,
             "XRAY_OPTIONS=patch_premain=true xray_mode=xray-basic %s "
             "xray_logfile_base=%c%s/" XRAY_LOG_PREFIX "%c",
             getenv("XRAY_OPTIONS") ?: "", quote, recording->dir, quote);
    add_text(recording, &recording->variables, "XRAY_BASIC_OPTIONS=" XRAY_BASIC_OPTIONS "%s%s",
             *own_basic ? ":" : "", own_basic);
    recording->order.is_unfiltered = !*own_basic;
    return import_settings.binaries.count > 0 || strchr(recording->dir, ':')
               ? 0
               : write_witness(recording, err);
}

static int add_log(void *context, int dir_fd, const char *name, int type) {
    struct recording *recording = context;
    struct stat status;
    if (text_after(name, XRAY_LOG_PREFIX) && fstatat(dir_fd, name, &status, 0) == 0 &&
        status.st_size > 0)
        add_text(recording, &recording->order.files, "%s/%s", recording->dir, name);
    return 0;
}

static bool has_log(const struct recording *recording, const char *program) {
    VECTOR_EACH (path, &recording->order.files) {
        const char *rest = text_after(path_basename(*path) + strlen(XRAY_LOG_PREFIX), program);
        if (rest && *rest == '.' && strlen(rest) == strlen(XRAY_LOG_SUFFIX))
            return true;
    }
    return false;
}

/* One that has been replaced since it ran would give wrong names. */
static int add_program(void *context, int dir_fd, const char *link, int type) {
    struct recording *recording = context;
    const char *inode = strrchr(link, '.') ?: link;
    const char *name = add_text(recording, NULL, "%.*s", (int)(inode - link), link);
    char path[PATH_MAX] = "";
    struct stat status;
    if (!has_log(recording, name) || readlinkat(dir_fd, link, path, sizeof(path) - 1) < 0 ||
        stat(path, &status) < 0 || status.st_ino != strtoull(inode + 1, NULL, 10) ||
        !has_xray_map(path))
        return 0;
    return vector_add(&recording->order.binaries, add_text(recording, NULL, "%s", path), name);
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static int collect_xray(struct recording *recording, struct error *err) {
    int r = directory_visit(AT_FDCWD, recording->dir, add_log, recording);
    if (r < 0)
        return error_wrap(err, r, "%s", recording->dir);
    if (recording->order.files.count == 0)
        return error_set(err, -ENODATA,
                         "the command wrote no XRay log: build it with clang's -fxray-instrument "
                         "-fxray-instruction-threshold=1, and let it end by exit; or use --via "
                         "perf or --via ebpf");
    vector_sort(&recording->order.files, compare_paths);
    r = directory_visit(AT_FDCWD, add_text(recording, NULL, "%s/programs", recording->dir),
                        add_program, recording);
    /* No witness is loaded into a static program. */
    char path[PATH_MAX];
    const char *name = path_basename(recording->command[0]);
    if (import_settings.binaries.count + recording->order.binaries.count == 0 &&
        has_log(recording, name) && process_find_program(recording->command[0], path, NULL) == 0 &&
        has_xray_map(path))
        r = vector_add(&recording->order.binaries, add_text(recording, NULL, "%s", path), name);
    return r == -ENOENT ? 0 : r;
}

const struct recorder xray_recorder = {prepare_xray, collect_xray};

/* --- perf and eBPF. */

static bool has_build_ids_in_mappings(void) {
    struct utsname system;
    return uname(&system) == 0 && strverscmp(system.release, "5.12") >= 0;
}

static int prepare_perf(struct recording *recording, struct error *err) {
    const struct record_settings *settings = recording->settings;
    char path[PATH_MAX];
    if (process_find_program("perf", path, NULL) < 0)
        return error_set(err, -ENOENT, "perf is not installed (Debian's linux-perf); or see --via");
    const char *const words[] = {path,
                                 "record",
                                 "--quiet",
                                 "--no-buildid-cache",
                                 "--no-bpf-event",
                                 has_build_ids_in_mappings() ? "--buildid-mmap" : "--buildid-all"};
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        add_text(recording, &recording->arguments, "%s", words[i]);
    add_flag(recording, "event", settings->event ?: "cpu-clock");
    add_flag(recording, "freq", settings->frequency ?: "999");
    add_flag(recording, "call-graph", settings->call_graph ?: "dwarf,16384");
    add_flag(recording, "output",
             add_text(recording, &recording->order.files, "%s/perf.data", recording->dir));
    add_flag(recording, "pid", settings->pid);
    add_text(recording, &recording->arguments, "--");
    if (settings->duration_secs) {
        add_text(recording, &recording->arguments, "sleep");
        add_text(recording, &recording->arguments, "%s", settings->duration_secs);
    }
    return 0;
}

static int prepare_ebpf(struct recording *recording, struct error *err) {
    const struct record_settings *settings = recording->settings;
    if (import_settings.binaries.count > 1)
        return error_set(err, -EINVAL, "--via ebpf probes one --binary at a time");
    char path[PATH_MAX] = "";
    if (readlink("/proc/self/exe", path, sizeof(path) - 1) < 0 || !path_go_up(path) ||
        access(add_text(recording, &recording->arguments, "%s/kiln-probe", path), X_OK) < 0)
        return error_wrap(err, negative_errno(), "%s/kiln-probe", path);
    add_text(recording, &recording->arguments, "-o");
    add_text(recording, &recording->arguments, "%s",
             add_text(recording, &recording->order.files, "%s/probes.log", recording->dir));
    VECTOR_EACH (binary, &import_settings.binaries)
        add_flag(recording, "binary", *binary);
    VECTOR_EACH (dir, &import_settings.debug_dirs)
        add_flag(recording, "debug-dir", *dir);
    VECTOR_EACH (pattern, &settings->functions)
        add_flag(recording, "function", *pattern);
    add_flag(recording, "buffer-size", settings->buffer_size);
    add_flag(recording, "duration-secs", settings->duration_secs);
    add_flag(recording, "pid", settings->pid);
    add_text(recording, &recording->arguments, "--");
    return 0;
}

/* A recorder that could not start has said why. */
static int collect_file(struct recording *recording, struct error *err) {
    struct stat status;
    if (stat(recording->order.files.items[0], &status) < 0 || status.st_size == 0)
        return error_set(err, -ESRCH, "%s recorded nothing",
                         path_basename(recording->arguments.items[0]));
    return 0;
}

const struct recorder perf_recorder = {prepare_perf, collect_file};
const struct recorder ebpf_recorder = {prepare_ebpf, collect_file};
