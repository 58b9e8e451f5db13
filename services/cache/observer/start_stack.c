#include "services/cache/observer/start_stack.h"

#include <elf.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "libs/base/cleanup.h"
#include "services/cache/observer/tracee.h"

#if defined(__x86_64__)
#define STACK_POINTER rsp
#else
#define STACK_POINTER sp
#endif

enum {
    WORD_BYTES = sizeof(uint64_t),
    STACK_ALIGNMENT = 16,
    MAX_VECTOR_BYTES = 16 << 20,
    MAX_LOADER_SEGMENTS = 32,
};

static bool exchange_registers(struct start_stack *stack, int request) {
    struct iovec set = {&stack->registers, sizeof(stack->registers)};
    return tracee_request(request, stack->pid, NT_PRSTATUS, (uintptr_t)&set) >= 0 &&
           set.iov_len == sizeof(stack->registers);
}

bool start_stack_read(pid_t pid, struct start_stack *ret) {
    *ret = (struct start_stack){.pid = pid};
    if (!exchange_registers(ret, PTRACE_GETREGSET))
        return false;
    uint64_t address = ret->registers.STACK_POINTER;
    uint64_t head[2]; /* argc, and argv[0], which is the lowest string */
    if (!tracee_read(pid, address, head, sizeof(head)) || head[1] - address > MAX_VECTOR_BYTES)
        return false;
    size_t count = (head[1] - address) / WORD_BYTES;
    ret->words = calloc(count + 1, WORD_BYTES);
    if (!ret->words || !tracee_read(pid, address, ret->words, count * WORD_BYTES))
        return false;
    size_t at = head[0] + 2;
    while (at < count && ret->words[at])
        at++;
    ret->environment_end = at++;
    while (at < count && ret->words[at] != AT_NULL)
        at += 2;
    ret->count = at + 2;
    return ret->count <= count;
}

void start_stack_cleanup(struct start_stack *stack) {
    free(stack->words);
}

/* The index of the pair, or 0. */
static size_t find_pair(const struct start_stack *stack, uint64_t type) {
    for (size_t at = stack->environment_end + 1; at < stack->count; at += 2)
        if (stack->words[at] == type)
            return at;
    return 0;
}

void start_stack_find_loader(const struct start_stack *stack, uint64_t *ret_start,
                             uint64_t *ret_size) {
    size_t pair = find_pair(stack, AT_BASE);
    *ret_start = pair ? stack->words[pair + 1] : 0;
    *ret_size = 0;
    struct {
        Elf64_Ehdr header;
        Elf64_Phdr segments[MAX_LOADER_SEGMENTS];
    } head;
    if (!*ret_start || !tracee_read(stack->pid, *ret_start, &head, sizeof(head)) ||
        head.header.e_phoff != sizeof(head.header))
        return;
    for (size_t i = 0; i < head.header.e_phnum && i < MAX_LOADER_SEGMENTS; i++)
        if (head.segments[i].p_type == PT_LOAD)
            *ret_size = head.segments[i].p_vaddr + head.segments[i].p_memsz;
}

bool start_stack_hide_vdso(struct start_stack *stack) {
    size_t pair = find_pair(stack, AT_SYSINFO_EHDR);
    if (!pair)
        return true;
    stack->words[pair] = AT_IGNORE;
    return tracee_write(stack->pid, stack->registers.STACK_POINTER + pair * WORD_BYTES,
                        &stack->words[pair], WORD_BYTES);
}

bool start_stack_add_variables(struct start_stack *stack, struct span variables) {
    size_t pointer_bytes = 0;
    for (const char *entry = NULL; (entry = strings_next(variables, entry));)
        pointer_bytes += WORD_BYTES;
    size_t padding = -(pointer_bytes + variables.size) % STACK_ALIGNMENT;
    uint64_t strings = stack->registers.STACK_POINTER + stack->count * WORD_BYTES - variables.size;

    AUTO(buffer) struct buffer grown = {0};
    buffer_append(&grown, stack->words, stack->environment_end * WORD_BYTES);
    for (const char *entry = NULL; (entry = strings_next(variables, entry));) {
        uint64_t address = strings + (size_t)(entry - (const char *)variables.data);
        buffer_append(&grown, &address, sizeof(address));
    }
    buffer_append(&grown, stack->words + stack->environment_end,
                  (stack->count - stack->environment_end) * WORD_BYTES);
    buffer_append(&grown, (char[STACK_ALIGNMENT]){0}, padding);
    buffer_append(&grown, variables.data, variables.size);

    /* A write goes upwards, so if there is no room below the stack it changes nothing. */
    stack->registers.STACK_POINTER -= pointer_bytes + padding + variables.size;
    return !grown.failed &&
           tracee_write(stack->pid, stack->registers.STACK_POINTER, grown.data, grown.size) &&
           exchange_registers(stack, PTRACE_SETREGSET);
}
