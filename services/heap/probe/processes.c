#include "services/heap/probe/processes.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/syscall.h>

#include "libs/base/clock.h"
#include "libs/base/file.h"
#include "libs/base/text.h"

enum {
    MAX_PROC_BYTES = 8 << 20,
    MAX_WORDS = 256,
    START_TIME_FIELD = 22,
};

static int read_proc(uint32_t id, const char *name, struct buffer *out) {
    char path[64];
    snprintf(path, sizeof(path), "/proc/%u/%s", id, name);
    return file_read(AT_FDCWD, path, MAX_PROC_BYTES, out) ?: buffer_sink(out, (struct span){"", 1});
}

/* --- Programs. */

static struct ledger_header *header_of(struct process *process) {
    return process->program.ledger.header ?: &process->program.header;
}

struct ledger *process_find_ledger(const struct processes *processes, struct process *process) {
    struct program *program = &process->program;
    if (!process->is_held && !MOVE_LEAVING(program->has_tried_ledger, true))
        ledger_open(&program->ledger, processes->session, &program->header,
                    processes->max_ledger_bytes, program->start_ns);
    return program->ledger.header ? &program->ledger : NULL;
}

static void begin_program(const struct processes *processes, struct process *process,
                          uint32_t parent_id, int64_t time_ns) {
    struct ledger_header *header = &process->program.header;
    process->program.start_ns = time_ns;
    ledger_header_init(header, (pid_t)process->id, "", NULL);
    header->start_unix_ns -= clock_monotonic_ns() - time_ns;
    header->parent_id = parent_id;
    header->coverage = COVERAGE_NO_SYMBOLS;
    header->flags = LEDGER_IS_PROBED;
    header->sample_bytes = processes->kernel->options.sample_bytes;
}

static void end_program(const struct processes *processes, struct process *process,
                        enum ledger_ending ending, int64_t time_ns) {
    struct program *program = &process->program;
    if (program->ledger.header) {
        ledger_touch(&program->ledger, time_ns);
        program->ledger.header->ending = ending;
        ledger_save_header(&program->ledger);
    }
    /* After an exec, an address may be the next program's by now. */
    for (size_t i = 0; ending == ENDING_EXIT && i < program->blocks.size; i++)
        if (program->blocks.slots[i].address)
            kernel_forget_block(processes->kernel, process->id, program->blocks.slots[i].address);
    VECTOR_EACH (thread, &program->threads) {
        kernel_set_stack_top(processes->kernel, process->id, thread->id, 0);
        buffer_cleanup(&thread->stack);
    }
    ledger_cleanup(&program->ledger);
    blocks_cleanup(&program->blocks);
    regions_cleanup(&program->regions);
    vector_cleanup(&program->code);
    vector_cleanup(&program->threads);
    memset(program, 0, sizeof(*program));
}

/* It is empty for a moment after an exec, and once the process has ended. */
static void read_command(struct process *process) {
    AUTO(buffer) struct buffer text = {0};
    char link[32], program[PATH_MAX] = "";
    snprintf(link, sizeof(link), "/proc/%u/exe", process->id);
    if (process->program.has_command || read_proc(process->id, "cmdline", &text) < 0 ||
        text.size < 2 ||
        (readlink(link, program, sizeof(program) - 1) > 0 &&
         !text_after(program, header_of(process)->program)))
        return;
    char *words[MAX_WORDS + 1] = {0};
    for (size_t count = 0, at = 0; count < MAX_WORDS && at < text.size - 1;
         at += strlen(words[count++]) + 1)
        words[count] = (char *)text.data + at;
    AUTO(buffer) struct buffer variables = {0};
    AUTO(buffer) struct buffer storage = {0};
    read_proc(process->id, "environ", &variables);
    char **environment = strings_to_array(buffer_span(&variables), &storage);
    if (!environment)
        return;
    ledger_header_set_command(header_of(process), words, environment);
    process->program.has_command = true;
}

static void name_program(struct process *process, const char *path) {
    struct ledger_header *header = header_of(process);
    memcpy(header->program, path, strnlen(path, sizeof(header->program) - 1));
    if (!process->program.has_command)
        ledger_header_set_command(header, (char *[]){(char *)path, NULL}, environ);
}

/* --- Probes. */

/* Gives when they were in place, or 0. */
static int attach(struct processes *processes, struct process *process, const struct binary *binary,
                  int64_t *ret_time_ns, struct error *err) {
    VECTOR_EACH (attachment, &process->attachments)
        if (attachment->binary == binary)
            return *ret_time_ns = attachment->time_ns, 0;
    if (!vector_reserve(&process->attachments, 1))
        return *ret_time_ns = 0, -ENOMEM;
    int r = kernel_attach(processes->kernel, binary, process->id, &process->links, err);
    *ret_time_ns = r < 0 ? 0 : clock_monotonic_ns();
    process->attachments.items[process->attachments.count++] =
        (struct attachment){binary, *ret_time_ns};
    return r;
}

/* Probes come while a process runs on, so they may be late for code that is there since `time_ns`.
 */
static int add_code(struct processes *processes, struct process *process, struct code code,
                    int64_t time_ns, struct error *err) {
    struct program *program = &process->program;
    size_t count = 0;
    VECTOR_EACH (old, &program->code)
        if (old->start < code.start || old->end > code.end)
            program->code.items[count++] = *old;
    program->code.count = count;
    int64_t placed_ns;
    int r = vector_push(&program->code, code);
    if (code.binary && code.binary->is_checker)
        header_of(process)->coverage = COVERAGE_SANITIZED;
    if (r < 0 || !code.binary || code.binary->sites.count == 0)
        return r;
    r = attach(processes, process, code.binary, &placed_ns, err);
    struct ledger_header *header = header_of(process);
    if (header->coverage != COVERAGE_MISSED && header->coverage != COVERAGE_SANITIZED)
        header->coverage = placed_ns ? COVERAGE_FULL : COVERAGE_MISSED;
    if (placed_ns > time_ns && (uint64_t)(placed_ns - program->start_ns) > header->late_ns)
        header->late_ns = (uint64_t)(placed_ns - program->start_ns);
    return r;
}

static int add_mapping(struct processes *processes, struct process *process,
                       const struct process_event *mapping, struct error *err) {
    struct code code = {mapping->start, mapping->end,
                        .binary = binaries_open(&processes->binaries, process->id, mapping->path,
                                                mapping->start, mapping->end)};
    if (code.binary)
        code.bias = binary_find_bias(code.binary, code.start, code.end, mapping->offset);
    return add_code(processes, process, code, mapping->time_ns, err);
}

/* --- Processes. */

struct process *processes_find(const struct processes *processes, uint32_t id) {
    VECTOR_EACH (process, &processes->list)
        if ((*process)->id == id)
            return *process;
    return NULL;
}

static struct process *add_process(struct processes *processes, uint32_t id) {
    struct process *process =
        vector_reserve(&processes->list, 1) ? calloc(1, sizeof(*process)) : NULL;
    if (!process)
        return NULL;
    process->id = id;
    process->fd = (int)syscall(SYS_pidfd_open, id, 0);
    return processes->list.items[processes->list.count++] = process;
}

static void remove_process(struct processes *processes, size_t index, enum ledger_ending ending) {
    struct process *process = processes->list.items[index];
    end_program(processes, process, ending, clock_monotonic_ns());
    kernel_detach(processes->kernel, &process->links, 0);
    vector_cleanup(&process->links);
    vector_cleanup(&process->attachments);
    fd_cleanup(&process->fd);
    free(process);
    processes->list.items[index] = processes->list.items[--processes->list.count];
}

static void add_child(struct processes *processes, struct process *parent,
                      const struct process_event *fork) {
    struct process *child = add_process(processes, fork->process_id);
    if (!child)
        return;
    if (processes->c_library)
        attach(processes, child, processes->c_library, &(int64_t){0}, NULL);
    begin_program(processes, child, parent->id, fork->time_ns);
    memcpy(child->program.header.program, header_of(parent)->program,
           sizeof(child->program.header.program));
    memcpy(child->program.header.command, header_of(parent)->command,
           sizeof(child->program.header.command));
    child->program.has_command = true;
    VECTOR_EACH (code, &parent->program.code)
        add_code(processes, child,
                 (struct code){code->start, code->end, code->bias, code->binary, 0}, fork->time_ns,
                 NULL);
}

void processes_take_event(void *context, const struct process_event *event) {
    struct processes *processes = context;
    bool is_fork = event->kind == PROCESS_EVENT_FORK;
    struct process *process =
        processes_find(processes, is_fork ? event->parent_id : event->process_id);
    if (!process || event->time_ns < process->program.start_ns)
        return;
    if (is_fork) {
        if (!processes_find(processes, event->process_id))
            add_child(processes, process, event);
    } else if (event->kind == PROCESS_EVENT_EXEC) {
        uint32_t parent_id = header_of(process)->parent_id;
        end_program(processes, process, ENDING_EXEC, event->time_ns);
        begin_program(processes, process, parent_id, event->time_ns);
        if ((process->program.has_command = MOVE_LEAVING(process->is_held, false)))
            ledger_header_set_command(header_of(process), processes->command, environ);
    } else {
        /* The kernel maps the program first. */
        if (process->program.code.count == 0)
            name_program(process, event->path);
        add_mapping(processes, process, event, NULL);
        read_command(process);
        process_find_ledger(processes, process);
    }
}

void processes_reap(struct processes *processes, uint64_t lost_count) {
    for (size_t i = processes->list.count; i-- > 0;) {
        header_of(processes->list.items[i])->lost_count += lost_count - processes->lost_count;
        ledger_save_header(&processes->list.items[i]->program.ledger);
        if (processes->list.items[i]->has_ended)
            remove_process(processes, i, ENDING_EXIT);
    }
    processes->lost_count = lost_count;
}

void processes_cleanup(struct processes *processes) {
    while (processes->list.count > 0)
        remove_process(processes, 0, ENDING_DETACH);
    vector_cleanup(&processes->list);
    binaries_cleanup(&processes->binaries);
}

/* --- The first. */

struct start {
    struct processes *processes;
    struct process *process;
    struct error *err;
    int result;
};

static int begin(struct start *start, uint32_t id) {
    struct processes *processes = start->processes;
    Dl_info library;
    char path[PATH_MAX];
    const struct binary *binary = dladdr(getauxval, &library) && realpath(library.dli_fname, path)
                                      ? binaries_open(&processes->binaries, 0, path, 0, 0)
                                      : NULL;
    processes->c_library = binary && binary->sites.count > 0 ? binary : NULL;
    if (!(start->process = add_process(processes, id)))
        return -ENOMEM;
    if (start->process->fd < 0)
        return error_wrap(start->err,
                          errno == EINVAL || errno == ENOENT ? -ESRCH : negative_errno(),
                          "process %u", id);
    begin_program(processes, start->process, 0, clock_monotonic_ns());
    return 0;
}

static int attach_ahead(void *context, const char *path) {
    struct start *start = context;
    const struct binary *binary = binaries_open(&start->processes->binaries, 0, path, 0, 0);
    return binary && binary->sites.count > 0
               ? attach(start->processes, start->process, binary, &(int64_t){0}, start->err)
               : 0;
}

int processes_add_held(struct processes *processes, uint32_t id, const char *program,
                       struct error *err) {
    struct start start = {processes, .err = err};
    char path[PATH_MAX];
    int r = begin(&start, id);
    if (r < 0 || !realpath(program, path))
        return r ?: error_wrap(err, negative_errno(), "%s", program);
    start.process->is_held = true;
    start.process->program.header.parent_id = (uint32_t)getpid();
    r = attach_ahead(&start, processes->c_library ? processes->c_library->path : "");
    r = r ?: attach_ahead(&start, path);
    return r ?: binaries_visit_libraries(path, attach_ahead, &start);
}

static void add_present(void *context, const struct process_event *mapping) {
    struct start *start = context;
    start->result =
        start->result ?: add_mapping(start->processes, start->process, mapping, start->err);
}

static void read_status(struct process *process) {
    AUTO(buffer) struct buffer text = {0};
    const char *at =
        read_proc(process->id, "stat", &text) == 0 ? strrchr((char *)text.data, ')') : NULL;
    for (int field = 3; at && (at = strchr(at + 1, ' ')) && field <= START_TIME_FIELD; field++) {
        int64_t value = strtoll(at, NULL, 10);
        if (field == 4)
            header_of(process)->parent_id = (uint32_t)value;
        if (field == START_TIME_FIELD)
            header_of(process)->late_ns =
                (uint64_t)(clock_read_ns(CLOCK_BOOTTIME) -
                           value * (NS_PER_SECOND / sysconf(_SC_CLK_TCK)));
    }
}

int processes_add_running(struct processes *processes, uint32_t id, struct error *err) {
    struct start start = {processes, .err = err};
    char link[32], program[PATH_MAX] = "";
    int r = begin(&start, id);
    if (r < 0)
        return r;
    snprintf(link, sizeof(link), "/proc/%u/exe", id);
    if (readlink(link, program, sizeof(program) - 1) < 0)
        return errno == EACCES
                   ? error_set(err, -EACCES,
                               "to look into another user's process takes root or CAP_SYS_PTRACE")
                   : error_set(err, -ESRCH,
                               "process %u or its main thread has ended, or it is the kernel's",
                               id);
    if (text_ends_with(program, " (deleted)"))
        *strrchr(program, ' ') = '\0';
    name_program(start.process, program);
    read_command(start.process);
    if ((r = process_events_visit_mappings(id, add_present, &start) ?: start.result) < 0)
        return error_wrap(err, r, "process %u", id);
    if (header_of(start.process)->coverage == COVERAGE_SANITIZED)
        return error_set(
            err, -EPERM,
            "the allocator of %s is a sanitizer's or Valgrind's, which probes would disturb",
            program);
    if (header_of(start.process)->coverage != COVERAGE_FULL)
        return error_set(
            err, -ENOENT,
            "%s has no symbol of an allocator that Kiln knows; it may be static and stripped",
            program);
    read_status(start.process);
    return process_find_ledger(processes, start.process)
               ? 0
               : error_set(err, -EIO, "cannot write to %s", processes->session);
}
