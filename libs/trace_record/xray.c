/* Has XRay log every call, and finds the program that wrote each log. */
#include <fcntl.h>

#include "libs/base/file.h"
#include "libs/base/mapping.h"
#include "libs/base/process.h"
#include "libs/base/text.h"
#include "libs/symbols/elf_file.h"
#include "libs/trace_record/methods.h"
#include "libs/trace_record/program_link.h"

#define LOG_PREFIX "xray-log."
#define LOG_SUFFIX ".XXXXXX"
/* Each exception leaks a level. The levels take 32 bytes each, and only once they are reached. A
 * thread's buffer would be lost unless that thread ends in good batch. */
#define BASIC_OPTIONS "func_duration_threshold_us=0:max_stack_depth=1048576:thread_buffer_size=1"

enum {
    HEADER_BYTES = 32,
    /* Of the first process id in a log. */
    BASIC_PROCESS_OFFSET = 52,
    FDR_PROCESS_OFFSET = 81,
};

extern const struct span xray_auditor_library;

bool has_xray_map(const char *path) {
    AUTO(mapping) struct mapping mapping = {0};
    AUTO(elf_file) struct elf_file file = {0};
    return mapping_of_path(path, &mapping) == 0 && elf_file_open(mapping.bytes, &file, NULL) == 0 &&
           elf_file_section(&file, "xray_instr_map").handle;
}

static const char *links_dir(struct plan *plan) {
    return plan_add_text(plan, NULL, "%s/programs", plan->dir);
}

static int write_auditor(struct plan *plan) {
    /* LD_AUDIT is a list, which has no way to quote. */
    if (strchr(plan->dir, ':'))
        return 0;
    const char *path = plan_add_text(plan, NULL, "%s/witness.so", plan->dir);
    const char *others = getenv("LD_AUDIT") ?: "";
    plan_add_text(plan, &plan->variables, PROGRAM_LINKS_VARIABLE "=%s", links_dir(plan));
    plan_add_text(plan, &plan->variables, "LD_AUDIT=%s%s%s", others, *others ? ":" : "", path);
    AUTO(fd) int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0700);
    return fd < 0 ? negative_errno() : fd_write_all(fd, xray_auditor_library);
}

/* No auditor is loaded into a static program, so the command's own gets its link from here. */
static void link_command(struct plan *plan) {
    char path[PATH_MAX];
    if (process_find_program(plan->options->command[0], path, NULL) == 0 && has_xray_map(path))
        program_link_create(links_dir(plan), plan->options->command[0], 0, path, path);
}

/* Of two values for one option, the later holds. */
static int prepare(struct plan *plan, struct error *err) {
    const char *own = getenv("XRAY_BASIC_OPTIONS") ?: "";
    char quote = strchr(plan->dir, '\'') ? '"' : '\'';
    plan_add_text(plan, &plan->variables,
                  "XRAY_OPTIONS=patch_premain=true xray_mode=xray-basic %s "
                  "xray_logfile_base=%c%s/" LOG_PREFIX "%c",
                  getenv("XRAY_OPTIONS") ?: "", quote, plan->dir, quote);
    plan_add_text(plan, &plan->variables, "XRAY_BASIC_OPTIONS=" BASIC_OPTIONS "%s%s",
                  *own ? ":" : "", own);
    plan->batch.is_unfiltered = !strstr(own, "threshold") && !strstr(own, "stack_depth");
    if (plan->options->import.binaries.count > 0)
        return 0;
    int r = directory_create(AT_FDCWD, links_dir(plan), 0700);
    if (r == 0)
        r = write_auditor(plan);
    if (r < 0)
        return error_wrap(err, r, "write to %s", plan->dir);
    link_command(plan);
    return 0;
}

/* --- Afterwards. */

struct findings {
    struct plan *plan;
    VECTOR(struct process {
        const char *name;
        unsigned id;
        const char *stamp;
        const char *path;
    })
    processes;
    VECTOR(const char *) stamps; /* of the batch's binaries */
};

static void findings_cleanup(struct findings *findings) {
    vector_cleanup(&findings->processes);
    vector_cleanup(&findings->stamps);
}

static int add_log(void *context, int dir_fd, const char *name, int type) {
    struct plan *plan = context;
    struct stat status;
    if (!text_after(name, LOG_PREFIX) || fstatat(dir_fd, name, &status, 0) < 0 ||
        status.st_size <= HEADER_BYTES)
        return 0;
    return vector_add(&plan->batch.files,
                      .path = plan_add_text(plan, NULL, "%s/%s", plan->dir, name));
}

static int add_process(void *context, int dir_fd, const char *link, int type) {
    struct findings *findings = context;
    struct plan *plan = findings->plan;
    char path[PATH_MAX] = "";
    char *rest;
    unsigned id = (unsigned)strtoul(link, &rest, 10);
    const char *name = *rest == ' ' ? strchr(rest + 1, ' ') : NULL;
    if (!name || readlinkat(dir_fd, link, path, sizeof(path) - 1) < 0)
        return 0;
    return vector_add(&findings->processes, plan_add_text(plan, NULL, "%s", name + 1), id,
                      plan_add_text(plan, NULL, "%.*s", (int)(name - rest - 1), rest + 1),
                      plan_add_text(plan, NULL, "%s", path));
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
    return strcmp(program_stamp(process->path).text, process->stamp) == 0;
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
    struct import_batch *batch = &findings->plan->batch;
    const struct process *writer = only_writer(findings, log->path, first_process_id(log->path))
                                       ?: only_writer(findings, log->path, 0);
    log->binary_number = -1;
    if (!writer || !is_unchanged(writer))
        return 0;
    size_t i = 0;
    while (i < findings->stamps.count && strcmp(findings->stamps.items[i], writer->stamp) != 0)
        i++;
    log->binary_number = (int32_t)i + 1;
    if (i < findings->stamps.count)
        return 0;
    if (vector_push(&findings->stamps, writer->stamp) < 0)
        return -ENOMEM;
    return vector_add(&batch->binaries, writer->path, writer->name);
}

static int find_writers(struct plan *plan) {
    AUTO(findings) struct findings findings = {.plan = plan};
    int r = directory_visit(AT_FDCWD, links_dir(plan), add_process, &findings);
    if (r < 0)
        return r;
    VECTOR_EACH (log, &plan->batch.files) {
        r = find_writer(&findings, log);
        if (r < 0)
            return r;
    }
    return 0;
}

static int compare_files(const void *a, const void *b) {
    return strcmp(((const struct import_file *)a)->path, ((const struct import_file *)b)->path);
}

static int collect(struct plan *plan, struct error *err) {
    int r = directory_visit(AT_FDCWD, plan->dir, add_log, plan);
    if (r < 0)
        return error_wrap(err, r, "%s", plan->dir);
    if (plan->batch.files.count == 0)
        return error_set(err, -ENODATA,
                         "the command wrote no XRay log: build it with clang's -fxray-instrument "
                         "-fxray-instruction-threshold=1; or use --via perf or --via ebpf");
    vector_sort(&plan->batch.files, compare_files);
    if (plan->options->import.binaries.count > 0)
        return 0;
    r = find_writers(plan);
    return r < 0 ? error_wrap(err, r, "%s", plan->dir) : 0;
}

const struct method xray_method = {prepare, collect};
