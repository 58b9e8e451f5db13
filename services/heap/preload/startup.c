#include "services/heap/preload/startup.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/syscall.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "libs/local/local.h"
#include "services/heap/preload/environment.h"
#include "services/heap/preload/libraries.h"
#include "services/heap/preload/operators.h"
#include "services/heap/preload/sampler.h"
#include "services/heap/preload/stepper.h"
#include "services/heap/preload/tracker.h"

struct startup startup = {.library = ""};

/* What each ledger of this program starts as. */
static struct ledger_header model;

void startup_log(const char *format, ...) {
    /* The cache would store it as the tool's. */
    if (startup.is_hidden)
        return;
    int saved = errno;
    char line[1024] = "kiln-heap: ";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + strlen(line), sizeof(line) - strlen(line) - 1, format, arguments);
    va_end(arguments);
    syscall(SYS_write, (long)STDERR_FILENO, line, stpcpy(line + strlen(line), "\n") - line);
    errno = saved;
}

void startup_describe(struct ledger_header *header) {
    ledger_header_init(header, getpid(), startup.program, NULL);
    memcpy(header->command, model.command, sizeof(header->command));
    header->parent_id = (uint32_t)getppid();
    header->coverage = model.coverage;
    header->flags = model.flags;
    header->command_id = startup.command_id;
    header->sample_bytes = startup.sampling.sample_bytes;
}

int startup_replace_session(void) {
    static char dir[PATH_MAX];
    /* A KILN_DIR that was removed is to stay so, and an observed tool to leave no trace. */
    if (startup.is_hidden || heap_session_find_kiln_dir(startup.session, dir) < 0 ||
        access(dir, W_OK) < 0)
        return -ENOENT;
    return heap_session_create(dir, startup.session, NULL);
}

/* --- Starting. */

static void learn_program(void) {
    /* Under `ld.so PROGRAM` the kernel knows only of the loader. */
    const char *name = (const char *)getauxval(AT_EXECFN) ?: "";
    if (!getauxval(AT_BASE) || readlink("/proc/self/exe", startup.program, PATH_MAX - 1) < 0)
        if (!realpath(name, startup.program))
            path_format(startup.program, "%s", name);
    if (!*model.command)
        ledger_header_set_command(&model, (char *[]){program_invocation_name, NULL}, environ);
    libraries_check_allocators(&model);
}

static void apply(const struct kiln_heap_options *options) {
    startup.sampling.sample_bytes = options->sample_bytes ?: DEFAULT_SAMPLE_BYTES;
    startup.sampling.max_allocation_bytes = options->max_allocation_bytes;
    environment_prepare();
}

static void mark(const char *name) {
    char path[PATH_MAX];
    if (startup.is_hidden && path_format(path, "%s/%s", startup.session, name) == 0)
        syscall(SYS_access, path, (long)F_OK);
}

static void load_unwinder(void) {
    static bool is_tried;
    if (startup.is_inert || MOVE_LEAVING(is_tried, true))
        return;
    mark(HEAP_LOADING_MARK);
    model.flags |= stepper_load() ? 0 : LEDGER_LACKS_UNWINDER;
    mark(HEAP_LOADED_MARK);
}

/* Joins `session` unless that is NULL. */
static int turn_on(const char *session, const struct kiln_heap_options *options,
                   struct error *err) {
    /* A checker would take this library's locks and frames for the program's. */
    startup.is_inert = model.coverage == COVERAGE_SANITIZED;
    char dir[PATH_MAX];
    int r = session ? path_format(startup.session, "%s", session)
                    : local_find_dir(options->dir, dir, err);
    AUTO(fd) int lock = r < 0 || session ? -1 : heap_session_create(dir, startup.session, err);
    if (r < 0 || (!session && lock < 0))
        return r ?: lock;
    load_unwinder();
    startup.sampling.max_ledger_bytes = options->max_ledger_bytes;
    apply(options);
    r = tracker_start();
    environment_prepare(); /* it may have had to replace the session */
    return r < 0 ? error_wrap(err, r, "write to %s", startup.session) : 0;
}

static void enter_phase(enum phase phase) {
    sampler_configure(phase == PHASE_ON ? startup.sampling.sample_bytes : 0,
                      phase == PHASE_ON ? startup.sampling.max_allocation_bytes : 0,
                      startup.sampling.seed);
    this_thread.is_inside = false;
    startup.phase = phase;
}

static bool leave_phase(enum phase phase) {
    if (this_thread.is_inside ||
        !atomic_compare_exchange_strong(&startup.phase, &phase, PHASE_BUSY))
        return false;
    return this_thread.is_inside = true;
}

static void report_bad_size(const char *name, const char *text) {
    startup_log("%s: \"%s\" is not a size, such as 4096 or 500M; it is left out", name, text);
}

static void start_by_environment(void) {
    if (!leave_phase(PHASE_EARLY))
        return;
    int saved = errno;
    startup.library = library_of(&startup)->l_name;
    operators_resolve();
    learn_program();
    const char *session = getenv(HEAP_SESSION_VARIABLE);
    if (!session && !strstr(getenv("LD_PRELOAD") ?: "", path_basename(startup.library))) {
        enter_phase(PHASE_OFF);
        errno = saved;
        return;
    }
    startup.is_hidden = getenv(HEAP_HIDDEN_VARIABLE) != NULL;
    struct heap_sampling wanted = heap_sampling_from_environment(report_bad_size);
    struct kiln_heap_options options = {
        .sample_bytes = wanted.sample_bytes,
        .max_allocation_bytes = wanted.max_allocation_bytes,
        .max_ledger_bytes = wanted.max_ledger_bytes,
    };
    startup.sampling.seed = wanted.seed;
    startup.command_id = strtoull(getenv(HEAP_COMMAND_VARIABLE) ?: "", NULL, 16);
    struct error err = {0};
    /* Whoever runs a setuid program must not choose where it writes. */
    int r = getauxval(AT_SECURE) ? -EPERM : turn_on(session, &options, &err);
    /* In a session, many programs would say the same, and those who read their output not expect
     * it. */
    if (r < 0 && !session)
        startup_log("%s is not profiled: %s", program_invocation_short_name, error_text(&err, r));
    enter_phase(r < 0 && !session ? PHASE_OFF : PHASE_ON);
    errno = saved;
}

/* Starting calls dlopen, which must not happen inside the loader, nor under a lock of the C
 * library's. Behind another library's malloc, there is no telling who the caller is. */
void startup_try(const void *caller) {
    const struct link_map *library =
        environ && library_of(malloc) == library_of(&startup) ? library_of(caller) : NULL;
    if (library && _r_debug.r_state == RT_CONSISTENT && library->l_addr != _r_debug.r_ldbase &&
        library != library_of(getauxval) && !this_thread.is_allocating)
        start_by_environment();
}

__attribute__((constructor)) static void construct(int count, char **arguments) {
    ledger_header_set_command(&model, arguments, environ);
    start_by_environment();
    struct ledger_header *header = tracker_header();
    if (header)
        memcpy(header->command, model.command, sizeof(header->command));
    tracker_save_header();
    if (startup.is_hidden)
        environment_hide();
    else if (startup.phase == PHASE_ON)
        environment_publish();
}

int startup_start(const struct kiln_heap_options *options) {
    start_by_environment();
    if (!leave_phase(PHASE_OFF))
        return -EALREADY;
    int r = model.coverage != COVERAGE_FULL         ? -ENOTSUP
            : getauxval(AT_SECURE) && !options->dir ? -EPERM
                                                    : turn_on(NULL, options, NULL);
    enter_phase(r < 0 ? PHASE_OFF : PHASE_ON);
    return r;
}

int startup_configure(const struct kiln_heap_options *options) {
    if (!leave_phase(PHASE_ON))
        return startup.phase == PHASE_BUSY ? -EBUSY : -ESRCH;
    apply(options);
    struct ledger_header *header = tracker_header();
    if (header && header->sample_bytes < startup.sampling.sample_bytes)
        header->sample_bytes = startup.sampling.sample_bytes;
    tracker_save_header();
    enter_phase(PHASE_ON);
    return 0;
}
