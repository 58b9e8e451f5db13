#include "services/cache/observer/injector.h"

#include <elf.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "services/cache/agent/unlock.h"
#include "services/cache/observer/tracee.h"

#if defined(__x86_64__)
#define STACK_POINTER rsp
#else
#define STACK_POINTER sp
#endif

extern const struct span paths_agent;
extern const struct span rust_agent;

/* What is added to the stack: one more pointer, and its string. It keeps the stack aligned. */
enum {
    VARIABLE_BYTES = 72,
    GROWTH_BYTES = VARIABLE_BYTES + sizeof(uint64_t),
    MAX_VECTOR_BYTES = 16 << 20,
};

static const char *publish(struct injector *injector, enum agent agent) {
    char *path = injector->paths[agent];
    if (*path)
        return path;
    struct span image = agent == AGENT_PATHS ? paths_agent : rust_agent;
    AUTO(fd) int fd = memfd_create("kiln-agent", MFD_CLOEXEC);
    if (prctl(PR_GET_DUMPABLE, 0UL, 0UL, 0UL, 0UL) != 1 || fd < 0 || fd_write_all(fd, image) < 0)
        return NULL;
    /* If a security policy forbids this, the loader would complain on the tool's stderr. */
    void *trial = mmap(NULL, image.size, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    if (trial == MAP_FAILED)
        return NULL;
    munmap(trial, image.size);
    snprintf(path, sizeof(injector->paths[agent]), "/proc/%d/fd/%d", getpid(), MOVE_FD(fd));
    return path;
}

static bool preloads_already(pid_t pid) {
    static const char entry[] = "\0LD_PRELOAD=";
    /* An agent does that library's work too, and of two LD_PRELOAD the loader takes the later. */
    static const char unlock[] = "\0" UNLOCK_VARIABLE "=" UNLOCK_ALONE;
    AUTO(buffer) struct buffer variables = {0};
    buffer_append(&variables, "", 1);
    return tracee_read_file(pid, "environ", &variables) < 0 || variables.failed ||
           (memmem(variables.data, variables.size, entry, sizeof(entry) - 1) &&
            !memmem(variables.data, variables.size, unlock, sizeof(unlock)));
}

/* A new stack holds argc, argv, a zero, the environment, a zero, and auxiliary pairs up to AT_NULL;
 * the strings lie above. Gives the same with `variable` as the last of the environment, for a place
 * that is GROWTH_BYTES lower. */
static bool rebuild_stack(pid_t pid, uint64_t stack, const char *variable, struct buffer *ret) {
    uint64_t head[2]; /* argc, and argv[0], which is the lowest string */
    if (!tracee_read(pid, stack, head, sizeof(head)) || head[1] - stack > MAX_VECTOR_BYTES)
        return false;
    size_t count = (head[1] - stack) / sizeof(uint64_t);
    AUTO(memory) uint64_t *words = calloc(count + 1, sizeof(*words));
    if (!words || !tracee_read(pid, stack, words, count * sizeof(*words)))
        return false;
    size_t last = head[0] + 2;
    while (last < count && words[last])
        last++;
    size_t end = last + 1;
    while (end < count && words[end] != AT_NULL)
        end += 2;
    end += 2;
    if (end > count)
        return false;
    uint64_t address = stack + end * sizeof(*words) - VARIABLE_BYTES;
    buffer_append(ret, words, last * sizeof(*words));
    buffer_append(ret, &address, sizeof(address));
    buffer_append(ret, words + last, (end - last) * sizeof(*words));
    buffer_append(ret, variable, VARIABLE_BYTES);
    return !ret->failed;
}

void injector_add(struct injector *injector, pid_t pid, enum agent agent) {
    const char *path = preloads_already(pid) ? NULL : publish(injector, agent);
    struct user_regs_struct registers;
    struct iovec set = {&registers, sizeof(registers)};
    if (!path || tracee_request(PTRACE_GETREGSET, pid, NT_PRSTATUS, (uintptr_t)&set) < 0)
        return;
    char variable[VARIABLE_BYTES] = "";
    snprintf(variable, sizeof(variable), "LD_PRELOAD=%s", path);
    AUTO(buffer) struct buffer stack = {0};
    if (!rebuild_stack(pid, registers.STACK_POINTER, variable, &stack))
        return;
    /* A write goes upwards, so if there is no room below the stack it changes nothing. */
    registers.STACK_POINTER -= GROWTH_BYTES;
    if (tracee_write(pid, registers.STACK_POINTER, stack.data, stack.size))
        tracee_request(PTRACE_SETREGSET, pid, NT_PRSTATUS, (uintptr_t)&set);
}

bool injector_owns(const struct injector *injector, const char *path) {
    for (int agent = AGENT_NONE + 1; agent < AGENT_COUNT; agent++)
        if (*path && strcmp(injector->paths[agent], path) == 0)
            return true;
    return false;
}
