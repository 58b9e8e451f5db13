#include "services/cache/observer/decode_queries.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <time.h>

#include "libs/base/text.h"
#include "services/cache/observer/ignored.h"
#include "services/cache/observer/memory_policy.h"
#include "services/cache/observer/tracee.h"

/* Of statx, which musl's headers lack. */
enum {
    MASK_ATIME = 0x20,
    MASK_BASIC = 0x7ff,
};

static enum asker asker_of(const struct syscall *call) {
    char file[PATH_MAX];
    if (call->rule->number == SYS_statx)
        return ASKER_STATX;
    /* Only this role has a use for the answer, which takes a while. */
    bool is_c_library = threads_find(&call->decoder->threads, call->pid)->role == ROLE_UNKNOWN &&
                        tracee_file_at(call->pid, call->code_address, file) &&
                        text_after(path_basename(file), "libc.so.");
    return is_c_library ? ASKER_C_LIBRARY : ASKER_OTHER;
}

/* A pipe or a removed file has no path, and nothing that a later run could find changed. */
struct expectation decode_fstat(const struct syscall *call) {
    char path[PATH_MAX];
    if (recorder_heeds_descriptors(call->recorder) &&
        read_link(proc_path_of(call->pid, (int)argument(call, 1)).text, path))
        recorder_examine_descriptor(call->recorder, path, asker_of(call));
    return NO_EXPECTATION;
}

/* bash's `test -N` goes by a file's atime, with the same call as any other test. However a script
 * makes up that operator, it is a string on the shell's heap during the call. */
static bool may_test_access_time(const struct syscall *call) {
    const struct thread *thread = threads_find(&call->decoder->threads, call->pid);
    return thread->is_bash && thread->just_examined && !recorder_is_refused(call->recorder) &&
           tracee_may_hold_string(call->pid, "-N");
}

struct expectation decode_stat(const struct syscall *call) {
    struct named_path path = call->path;
    uint64_t flags = argument(call, call->rule->flags);
    if (!*path.path)
        return flags & AT_EMPTY_PATH ? decode_fstat(call) : NO_EXPECTATION;
    path.follow &= !(flags & AT_SYMLINK_NOFOLLOW);
    struct expectation expectation = recorder_examine(call->recorder, path);
    if (may_test_access_time(call))
        recorder_read_clock(call->recorder);
    return expectation;
}

/* Reading a file changes its atime, so that cannot be an input. stat(1) and ls ask for no more than
 * they print, where others ask for all. */
struct expectation decode_statx(const struct syscall *call) {
    uint64_t mask = argument(call, 4);
    if ((mask & MASK_ATIME) && (mask & MASK_BASIC) != MASK_BASIC)
        recorder_read_uptime(call->recorder);
    return decode_stat(call);
}

/* It tells how much room is left. */
struct expectation decode_statfs(const struct syscall *call) {
    if (!path_is_ignored(call->path.path, ACCESS_LOOK, false) && access(call->path.path, F_OK) == 0)
        recorder_read_uptime(call->recorder);
    return decode_look(call);
}

struct expectation decode_clock(const struct syscall *call) {
    int clock = call->rule->number == SYS_clock_gettime ? (int)argument(call, 1) : CLOCK_REALTIME;
    if (clock >= 0 && clock != CLOCK_PROCESS_CPUTIME_ID && clock != CLOCK_THREAD_CPUTIME_ID)
        recorder_read_clock(call->recorder);
    return NO_EXPECTATION;
}

struct expectation decode_uptime(const struct syscall *call) {
    recorder_read_uptime(call->recorder);
    return NO_EXPECTATION;
}

/* bash asks for its process group once it has set up its variables. */
struct expectation decode_process_group(const struct syscall *call) {
    recorder_end_shell_start(call->recorder);
    return NO_EXPECTATION;
}

struct expectation decode_getrandom(const struct syscall *call) {
    recorder_take_chance(call->recorder, argument(call, 2), (unsigned)argument(call, 3));
    return NO_EXPECTATION;
}

struct expectation decode_host(const struct syscall *call) {
    recorder_ask_for_host(call->recorder);
    return NO_EXPECTATION;
}

struct expectation decode_getcwd(const struct syscall *call) {
    recorder_ask_for_directory(call->recorder);
    return NO_EXPECTATION;
}

static bool answer_greeting(const struct syscall *call, uint64_t address) {
    struct decoder *decoder = call->decoder;
    struct greeting greeting;
    if (!tracee_read(call->pid, address, &greeting, sizeof(greeting)) ||
        (greeting.journal && !journals_open(&decoder->journals, call->pid, greeting.journal)))
        return false;
    recorder_hear_from_agent(call->recorder);
    const struct tool *tool = threads_find(&decoder->threads, call->pid)->tool;
    /* A heap profile is to show the tool as it is. */
    bool is_profiled = decoder->injector.heap && decoder->injector.heap->session;
    greeting.takes_huge_pages = tool && tool->run.has_large_heap && !is_profiled &&
                                memory_policy_allows_huge_pages(call->pid);
    if (greeting.takes_huge_pages)
        tracee_write(call->pid, address, &greeting, sizeof(greeting));
    return true;
}

static struct expectation decode_agent(const struct syscall *call) {
    uint64_t operand = argument(call, 3);
    char text[PATH_MAX];
    switch (argument(call, 2)) {
    case AGENT_KEEPS_JOURNAL:
        if (!journals_open(&call->decoder->journals, call->pid, operand))
            return refuse(call, REASON_TOO_LARGE);
        break;
    case AGENT_HAS_STARTED:
        if (!answer_greeting(call, operand))
            return refuse(call, REASON_TOO_LARGE);
        break;
    case AGENT_READS_VARIABLE:
        if (!tracee_read_string(call->pid, operand, text))
            return refuse(call, REASON_OPAQUE_CALL);
        recorder_read_variable(call->recorder, text);
        break;
    case AGENT_NEXT_IS_HOSTS:
        threads_find(&call->decoder->threads, call->pid)->next_is_hosts = true;
        break;
    case AGENT_GUEST_HAS_PATH:
        recorder_learn_path(call->recorder);
        break;
    case AGENT_TELLS_TIME:
        recorder_tell_time(call->recorder);
        break;
    case AGENT_NEXT_IS_GUESTS:
        threads_find(&call->decoder->threads, call->pid)->next_is_guests = true;
        break;
    default:
        break;
    }
    return NO_EXPECTATION;
}

/* The kernel's own copy of the auxiliary vector leads to the vDSO, and so to the clock. */
struct expectation decode_prctl(const struct syscall *call) {
    return (uint32_t)argument(call, 1) == AGENT_OPTION ? decode_agent(call) : decode_clock(call);
}
