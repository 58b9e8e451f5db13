#include "services/cache/observer/step/descriptors.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "libs/base/file.h"
#include "services/cache/observer/step/reads.h"
#include "services/cache/observer/tracee.h"

enum {
    /* Shells keep copies of their standard input among these descriptors, and seldom read them. So
     * calls on these are stopped too, and only a copy to another number counts as a use. */
    FIRST_SPARE_FD = 5,
    LAST_SPARE_FD = 15,
};

/* It gets no stamp, and so is no file. */
static void add_number(struct inherited *inherited, int fd) {
    if (inherited->count == MAX_INHERITED)
        return;
    inherited->fds[inherited->count] = fd;
    inherited->stamps[inherited->count++] = (struct stamp){0};
}

void step_choose_descriptors(const struct recorder_options *options, struct inherited *inherited) {
    if (options->has_keyed_input)
        inherited_remove(inherited, STDIN_FILENO);
    struct stamp null = {0};
    options->disk->look("/dev/null", &null);
    for (size_t i = inherited->count; i-- > 0;)
        if (stamp_same_file(&inherited->stamps[i], &null))
            inherited_remove(inherited, inherited->fds[i]);
    for (int fd = FIRST_SPARE_FD; inherited->count > 0 && fd <= LAST_SPARE_FD; fd++)
        add_number(inherited, fd);
    if (isatty(STDERR_FILENO)) {
        add_number(inherited, STDIN_FILENO);
        add_number(inherited, STDERR_FILENO);
    }
}

static bool is_captured_terminal(const struct syscall *call, int fd) {
    const struct stat *stream = &call->step->streams[STDERR_FILENO];
    struct stat status;
    return S_ISCHR(stream->st_mode) && stat(proc_path_of(call->pid, fd).text, &status) == 0 &&
           file_is_same(&status, stream);
}

/* A pager reads keys from stderr, and none come through the launcher's terminal. */
static void wait_for_input(const struct syscall *call, int fd) {
    if (is_captured_terminal(call, fd))
        step_hinder(call->step, "it reads keys from stderr");
    step_ask_descriptor(call->step, fd);
}

/* The C library's is another. */
struct kernel_termios {
    uint32_t flags[4];
    uint8_t line_and_characters[20];
};

/* Node.js sets them again as it exits, though it has changed none. */
struct expectation step_decode_terminal_settings(const struct syscall *call) {
    int fd = (int)argument(call, 1);
    if (step_find_inherited(call->step, fd) < 0)
        return NO_EXPECTATION;
    struct kernel_termios present = {0};
    struct kernel_termios wanted;
    AUTO(fd)
    int terminal = open(proc_path_of(call->pid, fd).text, O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (ioctl(terminal, TCGETS, &present) < 0 ||
        !tracee_read(call->pid, argument(call, 3), &wanted, sizeof(wanted)) ||
        memcmp(&present, &wanted, sizeof(wanted)) != 0)
        step_ask_descriptor(call->step, fd);
    return NO_EXPECTATION;
}

struct expectation step_decode_use(const struct syscall *call) {
    if (call->rule->number == SYS_read || call->rule->number == SYS_readv)
        wait_for_input(call, (int)argument(call, 1));
    step_use_descriptor(call->step, (int)argument(call, 1));
    return NO_EXPECTATION;
}

static struct expectation copy_descriptor_to(const struct syscall *call, int fd) {
    const struct inherited *inherited = call->decoder->inherited;
    for (size_t i = 0; i < inherited->count; i++)
        if (inherited->fds[i] == fd)
            return NO_EXPECTATION;
    return step_decode_use(call);
}

struct expectation step_decode_copy(const struct syscall *call) {
    return copy_descriptor_to(call, (int)argument(call, 2));
}

struct expectation step_decode_control(const struct syscall *call) {
    int command = (int)argument(call, 2);
    if (command == F_SETLK || command == F_OFD_SETLK)
        return (struct expectation){.kind = EXPECT_LOCKED};
    if ((command != F_DUPFD && command != F_DUPFD_CLOEXEC) ||
        step_find_inherited(call->step, (int)argument(call, 1)) < 0)
        return NO_EXPECTATION;
    int fd = (int)argument(call, 3);
    struct stat unused;
    while (lstat(proc_path_of(call->pid, fd).text, &unused) == 0)
        fd++;
    return copy_descriptor_to(call, fd);
}

struct expectation step_decode_poll(const struct syscall *call) {
    struct pollfd wait;
    for (uint32_t i = 0; i < (uint32_t)argument(call, 2); i++) {
        if (!tracee_read(call->pid, argument(call, 1) + i * sizeof(wait), &wait, sizeof(wait)))
            break;
        if (wait.fd >= 0 && (wait.events & POLLIN))
            wait_for_input(call, wait.fd);
    }
    return NO_EXPECTATION;
}

struct expectation step_decode_select(const struct syscall *call) {
    uint64_t fds = 0;
    tracee_read(call->pid, argument(call, 2), &fds, sizeof(fds));
    for (int fd = 0; fd < (int)argument(call, 1) && fds; fd++, fds >>= 1)
        if (fds & 1)
            wait_for_input(call, fd);
    return NO_EXPECTATION;
}

struct expectation step_decode_epoll(const struct syscall *call) {
    int fd = (int)argument(call, 3);
    uint32_t events = 0;
    tracee_read(call->pid, argument(call, 4), &events, sizeof(events));
    if (events & EPOLLIN)
        wait_for_input(call, fd);
    else
        step_ask_descriptor(call->step, fd);
    return NO_EXPECTATION;
}
