/* Has XRay log every call, and finds the program that wrote each log. */
#include <fcntl.h>

#include "libs/base/file.h"
#include "libs/base/process.h"
#include "libs/base/text.h"
#include "libs/trace_import/binaries.h"
#include "libs/trace_record/plan.h"
#include "libs/trace_record/program_link.h"

#define LOG_PREFIX "xray-log."
#define LOG_SUFFIX ".XXXXXX"
/* Each exception leaks a level. The levels take 32 bytes each, and only once they are reached. A
 * thread's buffer would be lost unless that thread ends in good order. */
#define BASIC_OPTIONS "func_duration_threshold_us=0:max_stack_depth=1048576:thread_buffer_size=1"

enum {
    HEADER_BYTES = 32,
    /* Of the first process id in a log. */
    BASIC_PROCESS_OFFSET = 52,
    FDR_PROCESS_OFFSET = 81,
};

extern const struct span witness_library;

static const char *links_dir(struct recording *recording) {
    return recording_add_text(recording, NULL, "%s/programs", recording->dir);
}

static int write_witness(struct recording *recording) {
    const char *path = recording_add_text(recording, NULL, "%s/witness.so", recording->dir);
    const char *others = getenv("LD_AUDIT") ?: "";
    AUTO(fd) int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0700);
    int r = fd < 0 ? negative_errno() : fd_write_all(fd, witness_library);
    recording_add_text(recording, &recording->variables, WITNESS_VARIABLE "=%s",
                       links_dir(recording));
    recording_add_text(recording, &recording->variables, "LD_AUDIT=%s%s%s", others,
                       *others ? ":" : "", path);
    return r;
}

/* No witness is loaded into a static program, so the command's own gets its link from here. */
static void witness_command(struct recording *recording) {
    char path[PATH_MAX];
    if (process_find_program(recording->command[0], path, NULL) == 0 && has_xray_map(path))
        witness_leave_link(links_dir(recording), recording->command[0], 0, path, path);
}

/* Of two values for one option, the later holds. */
static int prepare(struct recording *recording, struct error *err) {
    const char *own = getenv("XRAY_BASIC_OPTIONS") ?: "";
    char quote = strchr(recording->dir, '\'') ? '"' : '\'';
    recording_add_text(recording, &recording->variables,
                       "XRAY_OPTIONS=patch_premain=true xray_mode=xray-basic %s "
                       "xray_logfile_base=%c%s/" LOG_PREFIX "%c",
                       getenv("XRAY_OPTIONS") ?: "", quote, recording->dir, quote);
    recording_add_text(recording, &recording->variables, "XRAY_BASIC_OPTIONS=" BASIC_OPTIONS "%s%s",
                       *own ? ":" : "", own);
    recording->order.is_unfiltered = !strstr(own, "threshold") && !strstr(own, "stack_depth");
    if (import_settings.binaries.count > 0)
        return 0;
    /* LD_AUDIT is a list, which has no way to quote. */
    int r = directory_create(AT_FDCWD, links_dir(recording), 0700)
                ?: strchr(recording->dir, ':') ? 0
                                               : write_witness(recording);
    if (r < 0)
        return error_wrap(err, r, "write to %s", recording->dir);
    witness_command(recording);
    return 0;
}

/* --- Afterwards. */

struct findings {
    struct recording *recording;
    VECTOR(struct process {
        const char *name;
        unsigned id;
        const char *stamp;
        const char *path;
    })
    processes;
    VECTOR(const char *) stamps; /* of the order's binaries */
};

static void findings_cleanup(struct findings *findings) {
    vector_cleanup(&findings->processes);
    vector_cleanup(&findings->stamps);
}

static int add_log(void *context, int dir_fd, const char *name, int type) {
    struct recording *recording = context;
    struct stat status;
    if (!text_after(name, LOG_PREFIX) || fstatat(dir_fd, name, &status, 0) < 0 ||
        status.st_size <= HEADER_BYTES)
        return 0;
    return vector_add(&recording->order.files,
                      .path = recording_add_text(recording, NULL, "%s/%s", recording->dir, name));
}

static int add_process(void *context, int dir_fd, const char *link, int type) {
    struct findings *findings = context;
    struct recording *recording = findings->recording;
    char path[PATH_MAX] = "";
    char *rest;
    unsigned id = (unsigned)strtoul(link, &rest, 10);
    const char *name = *rest == ' ' ? strchr(rest + 1, ' ') : NULL;
    if (!name || readlinkat(dir_fd, link, path, sizeof(path) - 1) < 0)
        return 0;
    return vector_add(&findings->processes, recording_add_text(recording, NULL, "%s", name + 1), id,
                      recording_add_text(recording, NULL, "%.*s", (int)(name - rest - 1), rest + 1),
                      recording_add_text(recording, NULL, "%s", path));
}

static bool is_named_for(const char *log, const struct process *process) {
    const char *rest = text_after(path_basename(log) + strlen(LOG_PREFIX), process->name);
    return rest && *rest == '.' && strlen(rest) == strlen(LOG_SUFFIX);
}

static unsigned first_process_id(const char *log) {
    uint8_t head[FDR_PROCESS_OFFSET + 4] = {0};
    AUTO(fd) int fd = open(log, O_RDONLY | O_CLOEXEC);
    fd_read_full(fd, head, sizeof(head));
    struct cursor in = cursor_at((struct span){head, sizeof(head)},
                                 head[2] ? FDR_PROCESS_OFFSET : BASIC_PROCESS_OFFSET);
    return (unsigned)cursor_fixed(&in, 4);
}

static bool is_unchanged(const struct process *process) {
    return strcmp(witness_stamp(process->path).text, process->stamp) == 0;
}

/* Among the processes of the log's name, and of `id` unless that is 0. Returns NULL unless all that
 * may have written it ran one program. */
static const struct process *only_writer(const struct findings *findings, const char *log,
                                         unsigned id) {
    const struct process *found = NULL;
    VECTOR_EACH (process, &findings->processes) {
        if ((id && process->id != id) || !is_named_for(log, process) ||
            (found && strcmp(found->stamp, process->stamp) == 0) ||
            (is_unchanged(process) && !has_xray_map(process->path)))
            continue;
        if (found)
            return NULL;
        found = process;
    }
    return found;
}

/* The first record may be of a forked process, which has no link of its own. */
static int find_writer(struct findings *findings, struct import_file *log) {
    struct import_order *order = &findings->recording->order;
    const struct process *writer = only_writer(findings, log->path, first_process_id(log->path))
                                       ?: only_writer(findings, log->path, 0);
    log->binary_number = -1;
    if (!writer || !is_unchanged(writer))
        return 0;
    size_t i = 0;
    while (i < findings->stamps.count && strcmp(findings->stamps.items[i], writer->stamp) != 0)
        i++;
    log->binary_number = (int32_t)i + 1;
    return i < findings->stamps.count ? 0
                                      : vector_push(&findings->stamps, writer->stamp)
                                            ?: vector_add(&order->binaries, writer->path, writer->name);
}

static int compare_files(const void *a, const void *b) {
    return strcmp(((const struct import_file *)a)->path, ((const struct import_file *)b)->path);
}

static int collect(struct recording *recording, struct error *err) {
    int r = directory_visit(AT_FDCWD, recording->dir, add_log, recording);
    if (r < 0)
        return error_wrap(err, r, "%s", recording->dir);
    if (recording->order.files.count == 0)
        return error_set(err, -ENODATA,
                         "the command wrote no XRay log: build it with clang's -fxray-instrument "
                         "-fxray-instruction-threshold=1; or use --via perf or --via ebpf");
    vector_sort(&recording->order.files, compare_files);
    if (import_settings.binaries.count > 0)
        return 0;
    AUTO(findings) struct findings findings = {.recording = recording};
    r = directory_visit(AT_FDCWD, links_dir(recording), add_process, &findings);
    VECTOR_EACH (log, &recording->order.files)
        r = r ?: find_writer(&findings, log);
    return r < 0 ? error_wrap(err, r, "%s", recording->dir) : 0;
}

const struct recorder xray_recorder = {prepare, collect};
